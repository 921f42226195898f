"""The bilateral CUSUM over sliding windows, which the WDSDM paper takes as its baseline."""

import math
from functools import partial
from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt

from hil.messages import Edge, Floats, Statistic
from hil.nilm.baselines.power_detector import PowerDetector, window_sums
from hil.nilm.baselines.sdm import WindowSeconds
from hil.nilm.power.cycles import LOWEST_HERTZ


class Cusum(PowerDetector):
    """The CUSUM detector, which sums how far a window's mean lies beyond that of the window before it.

    `drift` is the watts of that difference that are let pass, and `threshold` the joules that make an edge.
    """

    def __init__(
        self,
        rate: float,
        *,
        window: WindowSeconds = 0.4,
        detection_window: WindowSeconds = 0.05,
        drift: Annotated[float, Ge(0)] = 2.0,
        threshold: Annotated[float, Gt(0)] = 0.35,
    ) -> None:
        super().__init__(rate, partial(_Sums, rate, window, detection_window, drift, threshold))


class _Sums:
    """The two running sums. They stay a cycle behind the power, so that a large step's size shows."""

    def __init__(
        self, rate: float, window: float, detection: float, drift: float, threshold: float, origin: int
    ) -> None:
        self._rate = rate
        self._window, self._detection = (max(round(seconds * rate), 1) for seconds in (window, detection))
        self._lag = math.ceil(rate / LOWEST_HERTZ)
        self._drift, self._threshold = drift, threshold
        self._watts: Floats = np.empty(0)
        self._stop = origin - self._lag
        self.statistics: list[Statistic] = []
        self._restart(origin)

    def extend(self, watts: Floats) -> list[Edge]:
        self._stop += len(watts)
        watts = np.concatenate([self._watts, watts])
        self._watts = watts[1 - self._window - self._detection - self._lag :]
        if self._stop <= self._next:
            return []
        earlier = window_sums(watts[: -self._lag - self._detection], self._window) / self._window
        shifts = window_sums(watts[self._window : -self._lag], self._detection) / self._detection - earlier
        steps = watts[-len(earlier) :] - earlier
        edges = []
        while self._next < self._stop:
            edges += self._accumulate(shifts[self._next - self._stop :], steps[self._next - self._stop :])
        return edges

    def _restart(self, sample: int) -> None:
        """Begin the sums again once both windows hold only samples from this one on."""
        self._next = sample + self._window + self._detection - 1
        self._sums = np.zeros((2, 1))
        self._onsets = [self._next, self._next]

    def _accumulate(self, shifts: Floats, steps: Floats) -> list[Edge]:
        """Sum up to the first alarm. Page's g = max(0, g + x) is a running total less its lowest value."""
        totals = self._sums + np.cumsum(np.stack([shifts, -shifts]) - self._drift, axis=1)
        sums = totals - np.minimum(np.minimum.accumulate(totals, axis=1), 0)
        alarms = np.flatnonzero((sums > self._threshold * self._rate).any(axis=0))
        last = int(alarms[0]) if len(alarms) else len(shifts) - 1
        time, joules = (
            (self._next + np.arange(last + 1)) / self._rate,
            sums[:, : last + 1].max(axis=0) / self._rate,
        )
        self.statistics.append(Statistic("cumulative sum, in joules", time, joules, self._threshold))
        for side, empty in enumerate(sums[:, : last + 1] == 0):
            if empty.any():
                self._onsets[side] = self._next + int(np.flatnonzero(empty)[-1]) + 1
        if not len(alarms):
            self._sums, self._next = sums[:, -1:], self._stop
            return []
        side, alarm = int(sums[:, last].argmax()), self._next + last
        onset = self._onsets[side]
        self._restart(alarm + 1)
        detected_at = (alarm + self._lag) / self._rate
        # A spike may be over a cycle later; the shift that raised the alarm always has the alarm's sign.
        lasted = (-steps[last] if side else steps[last]) > self._drift
        watts = float(steps[last] if lasted else shifts[last])
        return [Edge(onset / self._rate, "off" if side else "on", watts, detected_at)]
