"""Mean power on the grid of readings, from mains cycles."""

from collections import deque
from dataclasses import dataclass, field

from hil.messages import READING_PERIOD, Frame, Gap

_TOUCHING = 1e-6  # seconds


@dataclass(slots=True)
class Stretch:
    """The watts of consecutive readings, from reading number `first`."""

    first: int
    watts: list[float] = field(default_factory=list)

    @property
    def stop(self) -> int:
        return self.first + len(self.watts)

    def between(self, start: int, stop: int) -> list[float]:
        return self.watts[max(start - self.first, 0) : max(stop - self.first, 0)]

    def forget_before(self, reading: int) -> None:
        if reading > self.first:
            del self.watts[: reading - self.first]
            self.first = reading


class ReadingGrid:
    """Averages cycles into readings. One that reaches into a gap is left out, so a gap holds no energy.

    No whole cycle covers the very start or end of a stream: there, half a reading is enough.
    """

    def __init__(self) -> None:
        self.stretches: deque[Stretch] = deque()
        self.now = 0.0
        """The end of the last cycle."""
        self._reading = 0
        self._joules = 0.0
        self._covered = 0.0
        self._needed = READING_PERIOD / 2

    def add(self, frame: Frame) -> None:
        cycles = frame.cycles
        # Adding cycle by cycle gives the same bits whatever the block size.
        now, joules, covered = self.now, self._joules, self._covered
        boundary = (self._reading + 1) * READING_PERIOD
        for start, end, watts in zip(
            cycles.start.tolist(), cycles.end.tolist(), cycles.watts.tolist(), strict=True
        ):
            if start - now > _TOUCHING and start >= boundary:
                self._reading = int(start / READING_PERIOD)
                boundary, joules, covered = (self._reading + 1) * READING_PERIOD, 0.0, 0.0
                self._needed = READING_PERIOD - _TOUCHING
            while end >= boundary:
                self._close(joules + watts * (boundary - start), covered + boundary - start)
                start, joules, covered = boundary, 0.0, 0.0
                boundary = (self._reading + 1) * READING_PERIOD
            joules += watts * (end - start)
            covered += end - start
            now = end
        self.now, self._joules, self._covered = now, joules, covered
        if isinstance(frame.samples, Gap):
            self._covered = -READING_PERIOD
        elif frame.samples is None:
            self._needed = READING_PERIOD / 2
            self._close(joules, covered)
            self._joules = self._covered = 0.0

    def _close(self, joules: float, covered: float) -> None:
        if covered >= self._needed:
            if not self.stretches or self.stretches[-1].stop != self._reading:
                self.stretches.append(Stretch(self._reading))
            self.stretches[-1].watts.append(joules / covered)
        self._reading += 1
        self._needed = READING_PERIOD - _TOUCHING
