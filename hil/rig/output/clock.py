"""Maps a meter's own clock to the output's, from the readings that the meter sends of it."""

from collections import deque
from itertools import pairwise

from hil.errors import RigError

WINDOW = 60.0
"""Seconds of readings from which offset and drift are found, since drift changes with temperature."""
_MOST_SLOPE = 0.5  # beyond any oscillator, so a wrong unit
_COARSEST = 3.0  # seconds for which a clock may give the same reading
_LEAST_SPAN = 2.0  # seconds of readings, below which their jitter would pass for drift


class MeterClock:
    """A reading never arrives early, so the truest line lies under all of them, as near to them as it can."""

    def __init__(self) -> None:
        self.readings = 0
        self._latest = 0.0
        self._offsets: deque[tuple[float, float]] = deque()

    def add(self, reading: float, arrived: float | None) -> None:
        """Take a reading, which arrived at this time of the output, or while that was not playing."""
        if reading < self._latest:
            raise RigError(
                f"its clock went back from {self._latest:g} s to {reading:g} s, as after a restart"
            )
        self._latest, self.readings = reading, self.readings + 1
        if arrived is None:
            return
        if self._offsets and self._offsets[-1][0] == reading:
            if arrived - sum(self._offsets[-1]) > _COARSEST:
                raise RigError(f"its clock stands still at {reading:g} s")
            return
        self._offsets.append((reading, arrived - reading))
        while len(self._offsets) > 2 and self._offsets[1][0] < reading - WINDOW:
            self._offsets.popleft()

    def check(self) -> None:
        """Raise unless it has been seen to count seconds, as a meter that found nothing may be dead."""
        if not self._offsets:
            raise RigError("it sent no reading of its clock while the signal played")
        self._line()

    @property
    def drift(self) -> float:
        """The share by which the meter's clock runs fast."""
        return 1 / (1 + self._line()[2]) - 1

    def on_output(self, time: float) -> float:
        if not self._offsets:
            raise RigError("it sent an event before any reading of its clock; raise `output.settle`")
        reading, offset, slope = self._line()
        return time + offset + slope * (time - reading)

    def _line(self) -> tuple[float, float, float]:
        """Return a point and the slope of the lower convex hull's edge at the mean of the readings."""
        hull: list[tuple[float, float]] = []
        for point in self._offsets:
            while len(hull) > 1 and _slope(hull[-2], hull[-1]) >= _slope(hull[-1], point):
                hull.pop()
            hull.append(point)
        if hull[-1][0] - hull[0][0] < _LEAST_SPAN:
            return *min(hull, key=lambda point: point[1]), 0.0
        mean = sum(reading for reading, _ in self._offsets) / len(self._offsets)
        before, after = next(edge for edge in pairwise(hull) if edge[1][0] >= mean)
        slope = _slope(before, after)
        if abs(slope) > _MOST_SLOPE:
            raise RigError(
                f"its clock counts {1 / max(1 + slope, 1e-9):.3g} a second, and should count seconds"
            )
        return *before, slope


def _slope(first: tuple[float, float], second: tuple[float, float]) -> float:
    return (second[1] - first[1]) / (second[0] - first[0])
