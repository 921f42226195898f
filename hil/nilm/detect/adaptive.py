"""The default detector: WDSDM on the harmonics and the power, with a noise estimate that follows the load.

Abrupt steps show from cycle to cycle, faint and gradual ones in the wavelet approximation. At either level
a step is an edge when consecutive points all lie `threshold` standard deviations from those before.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import numpy as np
from annotated_types import Gt

from hil.messages import Block, Cycles, Edge, Floats, Frame
from hil.nilm.detect import steps
from hil.nilm.detect.series import Series
from hil.nilm.detect.steps import CurrentStep, size
from hil.nilm.detect.transients import LastEdge, VariableLoadModel, variation
from hil.nilm.detect.wavelet import Approximation

_CONSECUTIVE = 3
_LEAST_WATTS = 2.0  # below this lie sensor drift and standby circuits
_RAMP_AMPERES = 0.12  # a rise this large counts while it is still under way
_SAG = 0.02
_SHORT_WINDOW = 40  # cycles; too few to show how far the running loads vary
_HISTORY = 160  # points


@dataclass(frozen=True)
class _Scale:
    """One way of looking for a step."""

    coarse: bool
    guard: int
    """Points left out between before and after, for the step itself."""
    window: int
    """The most points that the noise estimate is taken from."""
    drift: float
    """The share by which running loads may shift over such a span."""


_ABRUPT = _Scale(coarse=False, guard=1, window=100, drift=0.0015)
_SCALES = (
    _ABRUPT,
    _Scale(coarse=True, guard=1, window=32, drift=0.004),
    _Scale(coarse=True, guard=4, window=32, drift=0.02),
    _Scale(coarse=True, guard=12, window=32, drift=0.04),
)


class AdaptiveWdsdm:
    def __init__(self, rate: float, *, threshold: Annotated[float, Gt(0)] = 5.5) -> None:
        self._threshold = threshold
        self._stretch = _Stretch(threshold)
        self._end = np.nan

    def detect(self, frame: Frame) -> list[Edge]:
        if not isinstance(frame.samples, Block):
            return self._interrupt()
        cycles, edges = frame.cycles, []
        if len(cycles):
            breaks = np.flatnonzero(cycles.start != np.append(self._end, cycles.end[:-1])).tolist()
            self._end = cycles.end[-1]
            for first, stop in pairwise(sorted({0, *breaks, len(cycles)})):
                if first in breaks:
                    self._stretch = _Stretch(self._threshold)  # the mains failed: nothing switched
                edges += self._stretch.extend(cycles[first:stop])
        return edges

    def _interrupt(self) -> list[Edge]:
        ended, self._stretch = self._stretch, _Stretch(self._threshold)
        return ended.finish()


class _Stretch:
    """Finds the edges in an unbroken run of cycles."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._wavelet = Approximation("haar", level=2)
        self._fine, self._coarse, self._times = Series(_HISTORY), Series(_HISTORY), Series(_HISTORY)
        self._calm_since = 0
        self._last: LastEdge | None = None
        self._variable_load = VariableLoadModel()

    def extend(self, cycles: Cycles) -> list[Edge]:
        points = steps.points_of(cycles)
        seen = self._fine.stop, self._coarse.stop
        self._fine.extend(points)
        self._coarse.extend(self._wavelet.push(points) / self._wavelet.gain)
        self._times.extend(np.column_stack([cycles.start, cycles.end, cycles.known_at]))
        suspects = []
        for rank, scale in enumerate(_SCALES):
            series, span = self._level(scale)
            first = seen[scale.coarse]
            if first < series.stop:
                recent = series.between(first - steps.screen_reach(scale.guard, _CONSECUTIVE), series.stop)
                stands_out = steps.screen(recent, scale.guard, _CONSECUTIVE, scale.drift) > self._threshold
                suspects += [((first + 1 + new) * span, rank) for new in np.flatnonzero(stands_out).tolist()]
        edges = (self._judge(_SCALES[rank], stop, _CONSECUTIVE) for stop, rank in sorted(suspects))
        return [edge for edge in edges if edge]

    def finish(self) -> list[Edge]:
        """An edge in the last cycles, judged on what there is."""
        edges = (self._judge(_ABRUPT, self._fine.stop, points) for points in range(_CONSECUTIVE - 1, 0, -1))
        return [edge for edge in edges if edge]

    def _level(self, scale: _Scale) -> tuple[Series, int]:
        return (self._coarse, self._wavelet.span) if scale.coarse else (self._fine, 1)

    def _judge(self, scale: _Scale, stop: int, points: int) -> Edge | None:
        """The edge, if any, just before the `points` that end at cycle `stop`."""
        series, span = self._level(scale)
        end = stop // span - points - scale.guard
        calm = (end * span - self._calm_since) // span
        if calm < steps.BASELINE_POINTS:
            return None
        # The older half of the time since the last edge holds its transient.
        before = series.between(end - min(calm, max(calm // 2, 6), scale.window), end)
        after = series.between(end + scale.guard, stop // span)
        step = self._measure(scale, before, after, end * span)
        if not self._stands_out(step, after) or not _has_arrived(scale, step, before, after):
            if step.grid > _SAG and not scale.coarse:
                self._calm_since = stop - 1  # or the sag would blunt the noise estimate for seconds
            return None
        lately = self._fine.between(max(end * span - 75, 0), end * span)
        if len(before) * span < _SHORT_WINDOW:
            wary = self._measure(scale, before, after, end * span, variation(lately))
            if not self._stands_out(wary, after):
                return None
        self._variable_load.watch(lately, stop)
        if self._variable_load.explains(step, lately, stop):
            return None
        first, time = self._locate(step, end * span, stop)
        self._calm_since = (end + scale.guard) * span if scale.coarse else first + 2
        if step.is_reactive or (self._last and self._last.explains(step, before, after, first, scale.coarse)):
            return None
        self._last = LastEdge(first, step)
        known_at = float(self._times.at(stop - 1)[2])
        watts = max(abs(step.watts), _LEAST_WATTS)  # noise can hide the power of a step found in harmonics
        if step.rises:
            return Edge(time, "on", watts, known_at)
        return Edge(time, "off", -(watts + steps.faded_watts(lately[-calm * span :], step)), known_at)

    def _measure(
        self, scale: _Scale, before: Floats, after: Floats, cycle: int, more: Floats | float = 0
    ) -> CurrentStep:
        covariance = self._variable_load.limit(steps.fluctuation(before) + more, before[-1], cycle)
        unsettled = self._last.unsettled(cycle) if self._last else 0.0
        return steps.measure(before, after, covariance, unsettled, scale.drift)

    def _stands_out(self, step: CurrentStep, after: Floats) -> bool:
        multiples = step.multiples(after)
        if multiples.min() < self._threshold * (_CONSECUTIVE / len(after)) ** 0.5:
            return False
        lasting = min(multiples[-1] / multiples[-2:].mean(), 1)  # not of a spike's tail
        return bool(step.most_watts * lasting >= _LEAST_WATTS)

    def _locate(self, step: CurrentStep, start: int, stop: int) -> tuple[int, float]:
        """The cycle in which the step begins, and the time."""
        multiples = step.multiples(self._fine.between(start, stop))
        height = max(multiples[-_CONSECUTIVE:].mean(), 1e-9)
        # From there on, the points lie above a low bar more than they lie below it.
        bar = min(max(3.0, 0.1 * height), height / 2)
        first = int(np.argmax(np.cumsum(np.minimum(multiples - bar, bar)[::-1])[::-1]))
        share = multiples[first] / max(multiples[min(first + 1, len(multiples) - 1)], bar)
        begins, ends, _ = self._times.at(start + first)
        return start + first, float(ends - (ends - begins) * min(max(share, 0.05), 0.95))


def _has_arrived(scale: _Scale, step: CurrentStep, before: Floats, after: Floats) -> bool:
    """Whether the load has reached a new level. Only a large rise counts while it is still under way."""
    if not scale.coarse and step.rises and size(step.change) > min(0.1 * size(step.baseline), _RAMP_AMPERES):
        return True
    earlier, multiples = step.multiples(before), step.multiples(after)
    chance = 3.5 * steps.scatter(earlier)
    if scale.coarse:
        return bool(np.ptp(multiples) < 0.3 * multiples.max() / scale.guard + chance * (scale.guard == 1))
    # The scatter of a few points can be far below the sensor's noise.
    chance = max(chance, 3.5 * steps.sensor_variance(before) ** 0.5 * size(step.weights))
    creep = max(multiples[-1] - multiples[0], earlier[-2] - earlier[-6:].mean())
    return bool(creep < 0.05 * multiples[-1] + chance)
