"""The stand-in's analogue outputs. As on the device, they hold their last sample whatever stops them."""

import threading
import time

import numpy as np

FIFO = 8191


class Outputs:
    """Plays one timed task. `listener` is given what has left, by channel, on a thread of its own.

    With a `step`, the clock moves so many seconds once the listener returns, and waits for the writer.
    It stands until it is first read, or it could play seconds before the call that starts it has returned.
    """

    def __init__(self, device, count, step):
        self.names = [f"ao{n}" for n in range(count)]
        self.listener = lambda volts: None
        self.task = self.first = None
        """The task that holds the outputs, and its first sample on the device's clock, once it plays."""
        self.generated = self.written = 0
        self.underflowed, self.was_read, self.most_ahead = False, False, 0
        self._device, self._step = device, step
        self._volts = dict.fromkeys(self.names, 0.0)
        self._waiting, self._played, self._heard = np.empty((0, 0)), [], 0
        self._channels, self._closed = [], False
        self._thread = threading.Thread(target=self._run, name="outputs", daemon=True)

    @property
    def volts(self):
        with self._device.lock:
            self.advance()
            return dict(self._volts)

    @property
    def played(self):
        """All that the last timed task has played, by channel."""
        with self._device.lock:
            rows = np.hstack([np.empty((len(self._channels), 0)), *self._played])
            return dict(zip(self._channels, rows, strict=True))

    def hold(self, volts):
        self._volts.update(volts)

    def arm(self, task):
        self.task, self.first, self._channels, self._waiting = task, None, list(task.channels), task.preloaded
        self.generated, self.written, self.underflowed = 0, task.preloaded.shape[1], False
        self._played, self._heard, self.was_read = [], 0, False
        if not self._thread.ident:
            self._thread.start()

    def room(self):
        return self.task.buffer + FIFO // len(self._channels) - self._waiting.shape[1]

    def write(self, volts):
        self._waiting = np.hstack([self._waiting, volts])
        self.written += volts.shape[1]
        self.most_ahead = max(self.most_ahead, self.written - self.generated)

    def advance(self):
        if self._is_playing() and not self._step:
            self._play(int(self._device.now() * self.task.rate) - self.first - self.generated)

    def close(self):
        self._closed = True
        if self._thread.ident:
            self._thread.join(10)

    def _is_playing(self):
        return self.task and self.first is not None and not self.underflowed

    def _play(self, count):
        self.underflowed = count > self._waiting.shape[1]
        part, self._waiting = self._waiting[:, :count], self._waiting[:, count:]
        if part.size:
            self.generated += part.shape[1]
            self._played.append(part)
            self.hold(zip(self._channels, part[:, -1].tolist(), strict=True))

    def _run(self):
        while not self._closed:
            with self._device.lock:
                self.advance()
                step = round(self._step * self.task.rate) if self._step and self._is_playing() else None
                if step and self.was_read and step < self._waiting.shape[1]:
                    self._play(step)
                parts, self._heard, names = self._played[self._heard :], len(self._played), self._channels
            if parts:
                self.listener(dict(zip(names, np.hstack(parts), strict=True)))
            if not (parts and self._step):
                time.sleep(0.005)
