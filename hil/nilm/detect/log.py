"""What the default detector weighed in one frame, for a report to say why it missed an edge."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hil.messages import Floats, Statistic
from hil.nilm.bus import SCALES, BusHistory

NAME = "step, in standard deviations"


class DetectorLog:
    """Holds references only, and makes statistics of them if asked, so that a plain run pays nothing."""

    def __init__(self) -> None:
        self.scans: list[tuple[int, Floats, NDArray[np.bool_]]] = []
        """Each scan's first cycle, its deviations by scale and cycle, and which of them count."""
        self.deviations: dict[tuple[int, int], float] = {}
        """Those that were measured again in the present noise, by level and last cycle."""
        self.slow_starts: list[Statistic] = []
        self.rejections: list[tuple[int, int, str]] = []
        """The level and last cycle of each step that was no edge, and the reason."""

    def statistics(self, history: BusHistory, threshold: float, thresholds: Floats) -> Iterator[Statistic]:
        """Yield the deviations at their steps' times, scaled so that one threshold serves all scales."""
        yield from self.slow_starts
        if not self.scans:
            return
        first, stop = self.scans[0][0], max(start + each.shape[1] for start, each, _ in self.scans)
        values = np.full((len(SCALES), stop - first), np.nan)
        for start, deviations, counted in self.scans:  # after an edge, a later scan replaces the rest of one
            own = values[:, start - first : start - first + deviations.shape[1]]
            own[:] = np.where(counted, deviations, np.nan)
        for (level, cycle), deviation in self.deviations.items():
            values[level, cycle - first] = deviation
        values *= threshold / thresholds[:, None]
        time = history.times[np.maximum(np.arange(first, stop) - SCALES[:, None] - history.start, 0), 0]
        ahead = history.times[np.arange(first, stop) - history.start, 2] - time

        def of(where: NDArray[np.bool_] | tuple[int, int], remark: str = "") -> Statistic:
            return Statistic(NAME, time[where], values[where], threshold, remark, ahead=ahead[where])

        yield of(np.isfinite(values))
        yield from (of((level, cycle - first), reason) for level, cycle, reason in self.rejections)
