"""The current that an edge adds or removes, and how well the noise lets it be known."""

from dataclasses import dataclass, field, replace

import numpy as np

from hil.messages import Direction, Floats
from hil.nilm.bus import (
    CURRENT,
    EVEN,
    IDENTITY,
    LEAST_VARIANCE,
    ORDERS,
    SIZE,
    VOLTS,
    Noise,
    harmonic_squares,
    voltage_exponent,
)

SPANS = np.array([2, 4, 6, 10, 16, 22])
"""Bounds of the spans over which a start's course is averaged, in cycles from the one that holds the edge.

Each span is even, so that a load that alternates from cycle to cycle cancels.
"""
LEVEL_CYCLES = 8
"""The cycles over which the level before an edge is averaged."""
UNMEASURED = 1e6
"""The variance of what was not seen."""

INRUSH_CYCLES = 4
_SPIKE = slice(EVEN.start + 2, None)  # the even harmonics from the 4th
_INDEPENDENT = 0.05  # of each harmonic's variance, since a measured covariance is too sure of its directions
_MOVING = 0.05  # of a step, by which the level before it may move towards the level after
_HALF_WAVE = 0.42  # its second harmonic over its fundamental


@dataclass(frozen=True, slots=True, eq=False)
class Signature:
    """A load's own current vector, which is positive whether it comes or goes."""

    course: Floats
    """A row for each span. One that was not seen repeats the one before."""
    spans: int
    """How many were seen."""
    covariance: Floats
    """Of the mean of a few spans."""
    volts: float
    first_cycles: Floats | None = None
    """A row for each cycle of the inrush. None for a stop, or a start that was not seen."""
    first_covariance: Floats = field(default_factory=lambda: np.zeros((SIZE, SIZE)))
    """Of their sum."""
    spike: float = 0.0
    """The high even harmonics of the first cycles, which a capacitor's spike has and running loads lack."""
    spike_variance: float = UNMEASURED
    asymmetry: float = 0.0
    """From 0 for equal half-cycles to 1 for a half-wave."""

    @property
    def steady(self) -> Floats:
        return steady_of(self.course, self.spans)

    @classmethod
    def of_level(
        cls, current: Floats, covariance: Floats, volts: float, asymmetry: float = 0.0
    ) -> "Signature":
        """Return the signature of a current whose start was not seen."""
        spans = len(SPANS) - 1
        return cls(np.tile(current, (spans, 1)), spans, covariance, volts, asymmetry=asymmetry)

    def with_other(self, other: "Signature") -> "Signature":
        """Return the signature of two loads that switch within a few cycles, in either order."""
        course, covariance = self.course + other.course, self.covariance + other.covariance
        return replace(
            self, course=course, covariance=covariance, first_cycles=None, spike_variance=UNMEASURED
        )


def steady_of(course: Floats, spans: int) -> Floats:
    """Return the mean of the last two of so many spans, but never the first, which holds the inrush."""
    steady: Floats = (course[..., spans - 1, :] + course[..., spans - 1 - (spans > 2), :]) / 2
    return steady


def measure(
    before: Floats, after: Floats, direction: Direction, noise: Noise | None = None
) -> Signature | None:
    """Return an edge's signature from the points on either side, or None if those after it are too few.

    Without points before it, as in a triggered clip, nothing ran. Without the bus's `noise`, only these
    points show it.
    """
    spans = int(SPANS[1:].searchsorted(len(after) + (len(after) == 3), "right"))
    if not spans:
        return None
    sums = np.add.reduceat(after[: SPANS[spans]], SPANS[:spans])
    means = sums / np.diff(np.minimum(SPANS[: spans + 1], len(after)))[:, None]
    later = steady_of(means, spans)
    earlier = standing(before, later) if len(before) else np.where(np.arange(len(later)) == VOLTS, later, 0)
    variance, earlier_variance = cycle_variance(after[SPANS[0] :]), cycle_variance(before)
    fine, coarse = IDENTITY * earlier_variance * 2, IDENTITY * earlier_variance * 2 / LEVEL_CYCLES
    if noise:
        fine, coarse = noise.covariance[0], noise.covariance[2] + noise.covariance[3]
        coarse += IDENTITY * (
            _INDEPENDENT * harmonic_squares(np.abs(coarse.diagonal()) ** 0.5) + noise.white[2]
        )
    # The load that stays is compared at the voltage of the side that has both.
    alone, both = (earlier, later) if direction == "on" else (later, earlier)
    slope, doubt = _voltage_slope(alone, coarse, noise)
    volts, sag = both[VOLTS], both[VOLTS] - alone[VOLTS]
    stays = alone[CURRENT] + slope * sag
    course = (means[:, CURRENT] if direction == "on" else np.tile(earlier[CURRENT], (spans, 1))) - stays
    course = course[np.minimum(np.arange(len(SPANS) - 1), spans - 1)]
    steady, count = steady_of(course, spans), SPANS[spans] - SPANS[max(spans - 1 - (spans > 2), 0)]
    added = np.maximum(variance - 3 * earlier_variance, LEAST_VARIANCE)
    lacking = UNMEASURED * (harmonic_squares(after[-1, CURRENT]) == 0)
    covariance = coarse * max(1, 6 / count) + doubt * sag**2 + IDENTITY * (added / count + lacking)
    second = (later - earlier)[EVEN][:2]
    excess = max(second @ second - 8 * covariance[4, 4], 0) / (steady[:2] @ steady[:2] + covariance[0, 0])
    signature = Signature(course, spans, covariance, float(volts), asymmetry=min(excess**0.5 / _HALF_WAVE, 1))
    if direction == "off":
        return signature
    swings = np.diff(before[-LEVEL_CYCLES:, CURRENT], axis=0)
    evens = np.vstack([before[-LEVEL_CYCLES:], after[INRUSH_CYCLES:]])[:, _SPIKE]
    usual = float(np.median(((evens - later[_SPIKE]) ** 2).mean(axis=1))) if len(evens) else 0.0
    spike = ((after[:INRUSH_CYCLES, _SPIKE] - later[_SPIKE]) ** 2).mean(axis=1).sum() - INRUSH_CYCLES * usual
    return replace(
        signature,
        first_cycles=after[np.minimum(np.arange(INRUSH_CYCLES), len(after) - 1), CURRENT] - stays,
        first_covariance=6 * fine + IDENTITY * 4 * added + swings.T @ swings / max(len(swings), 1),
        spike=max(spike, 0) ** 0.5,
        spike_variance=2 * usual,
    )


def _voltage_slope(level: Floats, covariance: Floats, noise: Noise | None) -> tuple[Floats, Floats]:
    """Return the amperes per volt of a running load, and their covariance.

    Its shape suggests them, but a charger looks like a heater. The voltage's wander measures them.
    """
    per_volt = level[CURRENT] / level[VOLTS]
    slope, doubt = per_volt * voltage_exponent(per_volt), IDENTITY * 2 * per_volt**2
    doubt += IDENTITY * harmonic_squares(per_volt) * np.repeat(ORDERS - 0.9, 2)
    if noise is None or noise.samples[2] < 4 * LEVEL_CYCLES:
        return slope, doubt
    error = covariance * (LEVEL_CYCLES / noise.samples[2] / noise.wander[2] ** 2)
    gain = np.linalg.solve(doubt + error, doubt).T
    return slope + gain @ (noise.slope[2] - slope), doubt - gain @ doubt


def standing(before: Floats, after: Floats) -> Floats:
    """Return the mean of the last points before an edge, or of earlier ones if those were on their way."""
    stop = len(before)

    def level(stop: int) -> Floats:
        points = before[max(stop - LEVEL_CYCLES, stop % 2 if stop > 1 else 0) : stop]
        mean: Floats = points.sum(axis=0) / len(points)
        return mean

    found, scatter = level(stop), 2 * cycle_variance(before)[0] ** 0.5
    while stop > LEVEL_CYCLES:
        earlier, step = level(stop := stop - 4), found[0] - after[0]
        if (earlier[0] - found[0]) * np.sign(step) < max(_MOVING * abs(step), scatter):
            break
        found = earlier
    return found


def cycle_variance(points: Floats) -> Floats:
    """Return each column's variance from cycle to cycle, but for a run-up, a spike and an alternation."""
    if len(points) < 6:
        return np.zeros(SIZE)
    current = points[-32:, CURRENT]
    bends = np.sort(harmonic_squares(current[4:] - 2 * current[2:-2] + current[:-4]), axis=0)
    variance: Floats = bends[(len(bends) - 1) // 2] / (12 * np.log(2))
    return variance
