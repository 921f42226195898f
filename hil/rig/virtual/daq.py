"""A virtual DAQ, with the lines, scales and ranges of a rig file."""

import math
from collections import deque

import numpy as np

from hil.errors import RigError
from hil.messages import Block, Gap, LineSamples
from hil.rig.ni.sampling import BLOCK_SECONDS, FULL_SCALE
from hil.rig.settings import Daq
from hil.rig.virtual.bench import Bench
from hil.rig.virtual.failures import DAQ

_UNPACED_SECONDS = 2.0  # in a block, since the analysis of short ones is mostly fixed costs
_RESTART = 0.2  # seconds that are lost to an overrun


class VirtualDaq:
    """One acquisition. Each probe has the ratio that the file gives it, and no channel lags."""

    skew = 0.0

    def __init__(self, settings: Daq, rate: float, bench: Bench, rehearsal: bool) -> None:
        self.rate, self.phases = rate, settings.phases
        self.clipped_samples = 0
        self.clipped = np.zeros((len(self.phases), 2), np.int64)
        self._device, self._bench = settings.device, bench
        pairs = zip(settings.current, settings.voltage, strict=True)
        self._limits = np.array([[[each.range * abs(each.scale)] for each in pair] for pair in pairs])
        self._first, self._next, self._begun = int(bench.now() * rate), 0, False
        if not rehearsal:
            bench.begin_run(self._first / rate)
        self._lost = self._index(bench.failures.since("lost", DAQ))
        overruns = map(self._index, bench.failures.times("overrun", DAQ))
        self._overruns = deque([*(index for index in overruns if index >= 0), math.inf])
        bench.room.sample_at(rate, dict(zip(self.phases, self._limits[:, 0, 0].tolist(), strict=True)))

    def now(self) -> float:
        return self._bench.now() - self._first / self.rate

    async def read(self) -> LineSamples:
        short = self._bench.clock.paced or not self._begun  # commands wait for the first block
        stop = self._stop(BLOCK_SECONDS if short else _UNPACED_SECONDS)
        await self._bench.clock.wait(max(stop / self.rate - self.now(), 0))
        return self._take(stop)

    def read_blocking(self) -> LineSamples:
        stop = self._stop(BLOCK_SECONDS)
        self._bench.clock.sleep(max(stop / self.rate - self.now(), 0))
        return self._take(stop)

    def _index(self, time: float) -> float:
        return round(time * self.rate) - self._first if math.isfinite(time) else time

    def _stop(self, seconds: float) -> int:
        """Return the end of the next block or gap. A block ends where a failure sets in."""
        if (failure := min(self._lost, self._overruns[0])) <= self._next:
            return self._next + round(_RESTART * self.rate)
        return int(min(self._next + round(seconds * self.rate), failure))

    def _take(self, stop: int) -> LineSamples:
        start, self._next = self._next, stop
        if self._lost <= start:
            raise RigError(f"the DAQ was lost: {self._device} does not answer: check its connection")
        if self._overruns[0] <= start:
            self._overruns.popleft()
            return (Gap(start, stop, "the DAQ's buffer overran"),) * len(self.phases)
        self._begun = True
        blocks = self._bench.room.measure(self._first + start, self._first + stop)
        values = np.zeros((len(self.phases), 2, stop - start))  # a line that the mains lacks is dead
        for own, line in zip(values, self.phases, strict=True):
            if block := blocks.get(line):
                own[:] = block.current, block.voltage
            if (turned := self._index(self._bench.failures.since("reversed", line))) < stop:
                own[0, int(max(turned - start, 0)) :] *= -1
        clipped = np.abs(values) >= FULL_SCALE * self._limits
        self.clipped_samples += int(clipped.any(axis=1).sum())
        self.clipped += clipped.sum(axis=2)
        limited = np.clip(values, -self._limits, self._limits)
        return tuple(
            Block(start, voltage, current, start + np.flatnonzero(marks))
            for (current, voltage), marks in zip(limited, clipped[:, 0], strict=True)
        )
