"""Continuous acquisition from an NI DAQ. Each sample ends in a block or a gap, so the clock stays true."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from hil.errors import RigError
from hil.messages import Block, Gap, LineSamples
from hil.rig.ni.device import DEADLINE, DeviceError
from hil.rig.ni.sampling import Sampling, ShortReadError
from hil.rig.settings import Daq

QUEUED_BLOCKS = 600
RETRIES = 3
SILENCE_TIMEOUT = 5.0
"""Seconds without a sample after which the device is lost, whatever the driver is doing."""

_WAITS = 5  # in which that is counted, so that a stall of this computer uses up only one
_PAUSE = 0.2  # seconds more before each further retry
_COUNTS = 5
_OVERRUNS = (-200279, -200361, -200010)


@contextmanager
def open_daq(settings: Daq, rate: float) -> Iterator["NiAcquisition"]:
    acquisition = NiAcquisition(settings, rate)
    try:
        yield acquisition
    finally:
        acquisition.close()


class _SampleClock:
    """Carries the device's count of samples forward on the wall clock, and so across a restart.

    A count is old by the time it arrives, so of the recent ones the furthest ahead is the truest.
    """

    def __init__(self, rate: float) -> None:
        self._pace = rate
        self._counts: deque[tuple[float, int]] = deque([(time.monotonic(), 0)], maxlen=10)
        self._latest = 0.0
        self._lock = threading.Lock()

    def update(self, first: int, acquired: int, started_after: float) -> None:
        with self._lock:
            wall = time.monotonic()
            # A simulated device may outrun the wall. A tick of slack, as that clock can be coarse.
            elapsed = wall - started_after + time.get_clock_info("monotonic").resolution
            self._pace = max(self._pace, acquired / elapsed)
            self._counts.append((wall, first + acquired))

    def samples(self) -> float:
        with self._lock:
            wall = time.monotonic()
            ahead = max(count + (wall - seen) * self._pace for seen, count in self._counts)
            self._latest = max(self._latest, ahead)
            return self._latest


class NiAcquisition:
    def __init__(self, settings: Daq, rate: float) -> None:
        self._settings, self._asked_rate = settings, rate
        sampling = Sampling(settings, rate)
        self.rate, self.skew, self.phases = sampling.rate, sampling.skew, settings.phases
        self.clipped_samples = 0
        self.clipped = np.zeros((len(self.phases), 2), np.int64)
        """The clipped samples of each line's current and voltage."""
        self._clock = _SampleClock(self.rate)
        self._first = self._next = 0  # the index of this task's first sample, and of the next to be read
        self._failures = self._silent_waits = 0
        self._queue: deque[LineSamples] = deque()
        self._lock = threading.Lock()
        self._wake: Callable[[], object] = lambda: None
        self._lost: RigError | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(sampling,), name="daq", daemon=True)
        self._thread.start()

    def now(self) -> float:
        return self._clock.samples() / self.rate

    async def read(self) -> LineSamples:
        loop = asyncio.get_running_loop()
        while True:
            arrived = asyncio.Event()
            if samples := self._pop(partial(loop.call_soon_threadsafe, arrived.set)):
                return samples
            try:
                async with asyncio.timeout(SILENCE_TIMEOUT / _WAITS):
                    await arrived.wait()
            except TimeoutError:
                self._lose_if_silent()

    def read_blocking(self) -> LineSamples:
        """Return the next samples as `read` does, for callers without an event loop."""
        while True:
            arrived = threading.Event()
            if samples := self._pop(arrived.set):
                return samples
            if not arrived.wait(SILENCE_TIMEOUT / _WAITS):
                self._lose_if_silent()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(0.1 if self._lost else 2 * DEADLINE)

    def _pop(self, wake: Callable[[], object]) -> LineSamples | None:
        """Return the next samples. If there are none yet, return None, and call `wake` when there are."""
        with self._lock:
            if self._queue:
                self._silent_waits = 0
                return self._queue.popleft()
            if self._lost:
                raise self._lost
            self._wake = wake
            return None

    def _lose_if_silent(self) -> None:
        self._silent_waits += 1
        if self._silent_waits >= _WAITS and not self._queue:
            self._lose(
                f"{self._settings.device} sent nothing for {SILENCE_TIMEOUT:g} s: check its connection"
            )

    def _run(self, sampling: Sampling | None) -> None:
        cause = ""
        try:
            while not self._closing.is_set():
                try:
                    if sampling is None:
                        sampling = Sampling(self._settings, self._asked_rate, resuming=True)
                        self._resume(sampling, cause)
                    self._take(sampling)
                except ShortReadError as error:
                    self._skip_to(self._next + (error.samples_read or 0), "a read timed out")
                    self._count_failure(error)
                except DeviceError as error:
                    cause = "the DAQ's buffer overran" if error.code in _OVERRUNS else str(error)
                    self._count_failure(error)
                    if sampling:
                        sampling.close()
                    sampling = None
                    self._closing.wait(_PAUSE * (self._failures - 1))
            self._lose("it was closed")
        except Exception as error:  # the reader must hear of it, whatever it is
            self._lose(str(error))
        finally:
            if sampling:
                sampling.close()

    def _take(self, sampling: Sampling) -> None:
        values, clipped = sampling.read()
        self.clipped_samples += int(clipped.any(axis=1).sum())
        self.clipped += clipped.sum(axis=2)
        blocks = tuple(
            Block(self._next, voltage, current, self._next + np.flatnonzero(marks))
            for (current, voltage), marks in zip(values, clipped[:, 0], strict=True)
        )
        try:
            self._clock.update(self._first, sampling.acquired(), sampling.started_after)
        finally:
            if len(self._queue) < QUEUED_BLOCKS:
                self._put(blocks)
            else:
                self._skip_to(blocks[0].stop, "the analysis fell behind the DAQ")
        self._failures = 0

    def _resume(self, sampling: Sampling, cause: str) -> None:
        if sampling.rate != self.rate:
            raise RigError(f"it came back at {sampling.rate:g} Hz, not {self.rate:g} Hz")
        # A count that is slow to arrive makes the start seem late, so the earliest of a few is the truest.
        first = min(-sampling.acquired() + round(self._clock.samples()) for _ in range(_COUNTS))
        self._first = max(first, self._next + 1)
        self._skip_to(self._first, cause)

    def _count_failure(self, error: DeviceError) -> None:
        self._failures += 1
        if self._failures > RETRIES:
            raise RigError(str(error))

    def _skip_to(self, index: int, cause: str) -> None:
        if index > self._next:
            self._put((Gap(self._next, index, cause),) * len(self.phases))

    def _put(self, samples: LineSamples) -> None:
        self._next = samples[0].stop
        with self._lock:
            last = self._queue[-1][0] if self._queue else None
            if isinstance(samples[0], Gap) and isinstance(last, Gap):
                self._queue[-1] = (replace(last, stop=self._next),) * len(samples)
            elif not self._lost:
                self._queue.append(samples)
        self._wake_reader()

    def _lose(self, cause: str) -> None:
        self._lost = self._lost or RigError(f"the DAQ was lost: {cause}")
        self._closing.set()
        self._wake_reader()

    def _wake_reader(self) -> None:
        with self._lock, suppress(RuntimeError):  # the reader's loop has closed
            self._wake()
