"""The standard deviation multiple as printed: on the power itself (SDM) or on its approximation (WDSDM)."""

from functools import partial
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Gt, Le

from hil.messages import Edge, Floats, Statistic
from hil.nilm.baselines.power_detector import PowerDetector, window_sums
from hil.nilm.detect.wavelet import Approximation

POINT_RATE = 6250 / 2**5
"""Points a second in the paper's approximation."""
CONSECUTIVE = 10

_ROUNDING_WATTS = 1e-3  # a noiseless signal's deviation is rounding error, which depends on the blocks

Wavelet = Literal["haar", "db2", "db3", "db4", "db6", "db8", "sym4", "sym8", "coif1", "coif2"]
WindowSeconds = Annotated[float, Gt(0), Le(10)]
_Count = Annotated[int, Ge(1), Le(100_000)]
Multiple = Annotated[float, Gt(0)]


class Wdsdm(PowerDetector):
    """The wavelet standard-deviation detector as printed. `level` defaults to the paper's: 5 at 6250 Hz."""

    def __init__(
        self,
        rate: float,
        *,
        wavelet: Wavelet = "db2",
        level: Annotated[int, Ge(0), Le(16)] | None = None,
        window: WindowSeconds = 0.5,
        consecutive: _Count = CONSECUTIVE,
        threshold: Multiple = 3.0,
    ) -> None:
        level = round(np.log2(rate / POINT_RATE)) if level is None else level
        super().__init__(rate, partial(_Deviations, rate, wavelet, level, window, consecutive, threshold))


class Sdm(Wdsdm):
    """The standard-deviation detector. By default, `consecutive` lasts as long as WDSDM's ten points."""

    def __init__(
        self,
        rate: float,
        *,
        window: WindowSeconds = 0.2,
        consecutive: _Count | None = None,
        threshold: Multiple = 3.0,
    ) -> None:
        consecutive = consecutive or round(CONSECUTIVE * rate / POINT_RATE)
        super().__init__(rate, level=0, window=window, consecutive=consecutive, threshold=threshold)


class _Deviations:
    """Finds runs of points that all lie beyond the threshold, on one side of the window before them."""

    def __init__(
        self,
        rate: float,
        wavelet: str,
        level: int,
        window: float,
        consecutive: int,
        threshold: float,
        origin: int,
    ) -> None:
        self._rate = rate
        self._approximation = Approximation(wavelet, level)
        self._window = max(round(window * rate / self._approximation.span), 2)
        self._consecutive = consecutive
        self._threshold = threshold
        self._origin = origin
        self._points: Floats = np.empty(0)
        self._dropped = 0
        self._resume = 0
        self.statistics: list[Statistic] = []

    def extend(self, watts: Floats) -> list[Edge]:
        window, run = self._window, self._consecutive
        points = np.concatenate([self._points, self._approximation.push(watts) / self._approximation.gain])
        count, first = max(len(points) - window - run + 1, 0), self._dropped + window
        self._points, self._dropped = points[count:], self._dropped + count
        if not count:
            return []
        points = points - points[0]
        mean = window_sums(points[:-run], window) / window
        variance = (window_sums(points[:-run] ** 2, window) - window * mean**2) / (window - 1)
        beyond = np.maximum(_lowest(points[window:], run) - mean, _lowest(-points[window:], run) + mean)
        multiples = np.maximum(beyond, 0) / np.sqrt(np.maximum(variance, _ROUNDING_WATTS**2))
        ready = self._origin + self._approximation.span * (first + np.arange(count) + 1) - 1
        time = (ready - self._approximation.delay) / self._rate
        self.statistics.append(Statistic("power, in standard deviations", time, multiples, self._threshold))
        edges = []
        for row in np.flatnonzero(multiples > self._threshold).tolist():
            if first + row >= self._resume:
                self._resume = first + row + max(window, run)  # until the window is clear of the old level
                edges.append(self._edge(first + row, float(points[row + window + run - 1] - mean[row])))
        return edges

    def _edge(self, point: int, watts: float) -> Edge:
        span = self._approximation.span
        ready = self._origin + span * (point + 1) - 1
        time = (ready - self._approximation.delay) / self._rate
        detected_at = (ready + span * (self._consecutive - 1)) / self._rate
        return Edge(min(time, detected_at), "on" if watts > 0 else "off", watts, detected_at)


def _lowest(values: Floats, length: int) -> Floats:
    """The least of every `length` consecutive values, by doubling the stretch that each covers."""
    covered = 1
    while covered < length:
        step = min(covered, length - covered)
        values = np.minimum(values[:-step], values[step:])
        covered += step
    return values
