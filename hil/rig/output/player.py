"""Keeps the analogue outputs fed from a thread of its own. To the guard it is a switch, whose off is 0 V."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from hil.errors import RigError, describe
from hil.messages import Floats
from hil.rig.output.ramps import RAMP
from hil.rig.protocols import AnalogueOutput, Clock, UnderflowError
from hil.rig.settings import Output

BLOCK_SECONDS = 0.1
PERIOD = 0.02
"""Seconds between looks at the device, and so the longest that an underflow goes unseen."""
_RATE_TOLERANCE = 1e-3
_HUNG = 10.0  # seconds, more than a call may take


class Player:
    """Writes what it is given `lead` seconds ahead of the device. Rows are `Output.channels`, in volts."""

    delay = 0.0

    def __init__(self, settings: Output, device: AnalogueOutput, clock: Clock) -> None:
        self.device, self._settings, self._clock = device, settings, clock
        self.generated = 0
        """The samples that had left the device when the writer last looked."""
        self.rate = 0.0
        """The device's own rate, once it has started."""
        self._most = np.array([[each.most] for each in settings.channels.values()])
        self._queue: deque[Floats] = deque()
        self._queued = self._written = 0
        self._asked, self._triggered, self._finished = 0.0, False, False
        self._fault: RigError | None = None
        self._off = threading.Event()
        self._lock = threading.Lock()

    def prepare(self, rate: float, triggered: bool = False) -> None:
        """Set the rate, before it is turned on. If `triggered`, it starts when the inputs do."""
        self._asked, self._triggered = rate, triggered

    @property
    def has_room(self) -> bool:
        return self._queued - self.generated < (self._settings.lead + 5 * BLOCK_SECONDS) * self._asked

    def put(self, volts: Floats) -> None:
        step = math.ceil(BLOCK_SECONDS * self._asked)
        self._queue += [volts[:, start : start + step] for start in range(0, volts.shape[1], step)]
        self._queued += volts.shape[1]

    def finish(self) -> None:
        """Follow what has been put with 0 V, for as long as it is on."""
        self._finished = True

    def position(self) -> int | None:
        """Return how many samples have left the device by now, or None unless it plays. For any thread."""
        if not self.rate or self._off.is_set():
            return None
        try:
            return self.device.generated()
        except Exception as error:  # an answer without a time would be lost silently
            if not self._off.is_set():
                self._fail(error)
            return None

    def connect(self) -> None:
        self.device.connect()

    def turn_on(self, limit: float, unless_halted: Callable[[], None]) -> None:
        self._off.clear()
        self._clock.start("output", self._keep_writing())

    def turn_off(self) -> bool:
        self._off.set()
        with self._held():
            self.device.zero()
        return True

    def check(self) -> None:
        if self._fault:
            raise self._fault

    def close(self) -> None:
        self._off.set()
        with self._held():
            self.device.close()

    @contextmanager
    def _held(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=_HUNG):
            raise RigError("the driver hangs")
        try:
            yield
        finally:
            self._lock.release()

    def _keep_writing(self) -> Iterator[float]:
        try:
            while True:
                with self._held():
                    if self._off.is_set():
                        return
                    self._write()
                yield PERIOD
        except Exception as error:  # the guard must hear of it, whatever it is
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        time, lead = self.generated / self._asked - RAMP - self._settings.settle, self._settings.lead
        when = f"at {time:z.1f} s" if time > -PERIOD else "before the start"
        remedy = f"free the computer, or raise `output.lead` from {lead:g} s"
        cause = f"underflow {when}: {remedy}" if isinstance(error, UnderflowError) else describe(error)
        self._fault = self._fault or RigError(cause)

    def _write(self) -> None:
        lead = round(self._settings.lead * self._asked)
        if self.rate:
            self.generated = self.device.generated()
            if self.generated >= self._written:  # the driver tells only at the next write
                raise UnderflowError
        elif self._queued < lead and not self._finished:
            return
        if not (volts := self._take(self.generated + lead - self._written)).size:
            return
        if self.rate:
            self.device.write(volts)
        else:
            rate = self.device.start(self._asked, volts, 2 * lead, self._triggered)
            if abs(rate / self._asked - 1) > _RATE_TOLERANCE:
                raise RigError(
                    f"the device plays at {rate:g} Hz, not {self._asked:g} Hz: choose another rate"
                )
            self.rate = rate
            # Until now `position` has given None, so the meter's answers had no time.
            if (late := self.device.generated() / rate) > RAMP + self._settings.settle:
                raise RigError(
                    f"the driver took {late:.1f} s to confirm the start, so the first answers could not be "
                    f"timed: free the computer, or raise `output.settle` from {self._settings.settle:g} s"
                )
        self._written += volts.shape[1]

    def _take(self, room: int) -> Floats:
        """Return the whole blocks that fit. Every sample that reaches the device has passed through here."""
        parts, finished = [np.empty((len(self._most), 0))], self._finished
        while self._queue and self._queue[0].shape[1] <= room:
            parts.append(self._queue.popleft())
            room -= parts[-1].shape[1]
        if finished and not self._queue and room >= BLOCK_SECONDS * self._asked:
            parts.append(np.zeros((len(self._most), room)))
        volts = np.hstack(parts)
        for row, column in np.argwhere(~(np.abs(volts) <= self._most))[:1]:
            name, channel = list(self._settings.channels.items())[row]
            raise RigError(
                f"a sample of {volts[row, column]:.4g} V for the {name} was not sent, as "
                f"{channel.channel} may give at most {channel.most:g} V"
            )
        return volts
