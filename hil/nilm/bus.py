"""The statistical model of the bus that the default detector, identifier and disaggregator share.

A cycle's current is a vector: the real and imaginary parts of its odd harmonics, in amperes. The loads'
vectors add up. A step is a Haar detail of that vector, and its noise is measured from the earlier details.
"""

from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.messages import Cycles, Floats, Integers, Phasors

ORDERS = np.arange(1, 14, 2)
"""The harmonics in a current vector."""
SIZE = 2 * len(ORDERS)
CURRENT, VOLTS, EVEN = slice(SIZE), SIZE, slice(SIZE + 1, None)
"""A point's columns: its current vector, the voltage, and the current's even harmonics from the 2nd."""
IDENTITY = np.eye(SIZE)
SCALES = np.array([2, 4, 8, 16])
"""The cycles on each side of a detail."""
GUARD = 2
"""The cycles between its sides, in which a switch closes and a capacitor charges."""
LEAST_VARIANCE = 4e-8
"""Of a cycle's amperes, since a signal without noise still has rounding."""
LEAST_EXPORT = 10.0
"""Watts beyond a sensor's error, which show a generator."""

_PAIRS = np.kron(np.eye(len(ORDERS)), np.ones((2, 2)))
_LEVELS, _REACH = np.arange(len(SCALES)), 2 * int(SCALES[-1]) + GUARD
_EXPORT_LAGS = np.arange(4)[:, None]  # an export lasts, unlike noise or a capacitor's spike
_COARSER = 2 / SCALES[1:, None, None]


@dataclass(frozen=True)
class NoiseParameters:
    """How the noise is measured. docs/detection.md says where each value came from."""

    memory: int = 256
    """Cycles from which the lasting noise is measured."""
    recent: int = 8
    """Scales since the last edge from which the present noise is measured."""
    outlier: float = 6.0
    """Upper quartiles of a detail's size, beyond which it counts no more in the lasting noise, as a spark."""
    quieter: float = 20.0
    """The factor by which the white noise must fall at an edge for all noise before it to be forgotten."""
    finest: float = 0.4
    """The share of the finest scale's noise that is added to the others, whose own samples are few."""
    walk: float = 1.5
    """Times the next finer scale's variance that stands in for one that has yet to be measured."""
    trend_cycles: int = 16
    """Cycles over which a generator's trend is measured."""
    trend_doubt: float = 6.0
    """Standard deviations of a cycle's move by which it must have risen in those, to count by half."""
    follows_voltage: bool = True
    """Whether the part of the noise that follows the voltage's wander is taken out."""


PARAMETERS = NoiseParameters()


def points_of(cycles: Cycles) -> Floats:
    """Return a point for each cycle."""
    even = cycles.current.take(ORDERS[:-1] + 1, axis=1).view(np.float64)
    return np.concatenate([vectors_of(cycles.current), cycles.voltage[:, 1:2].real, even], axis=1)


def vectors_of(phasors: Phasors) -> Floats:
    """Return the vectors of currents or voltages that are given as harmonics from 0."""
    return phasors.take(ORDERS, axis=-1).view(np.float64)


def norm(vector: Floats) -> float:
    return sqrt(vector.dot(vector))


def pair_sums(values: Floats) -> Floats:
    """Return the sum of each harmonic's two columns, in both."""
    sums: Floats = values.dot(_PAIRS)
    return sums


def harmonic_squares(currents: Floats) -> Floats:
    """Return each harmonic's squared amplitude, in both of its columns."""
    return pair_sums(currents * currents)


def voltage_exponent(currents: Floats) -> Floats:
    """Return the power of the voltage that a current goes as: 1 for a heater, -1 for a rectifier."""
    squares = currents * currents
    exponent: Floats = np.maximum(1 - 3 * squares[..., 2:].sum(axis=-1) / (squares.sum(axis=-1) + 1e-12), -1)
    return exponent


def at_voltage(currents: Floats, ratio: Floats | float) -> Floats:
    """Return the currents as they would be at so many times the voltage."""
    scaled: Floats = currents * (ratio ** voltage_exponent(currents))[..., None]
    return scaled


def white_variance(squares: Floats) -> float:
    """Return the sensor's noise, from the mean squares of the even harmonics, which few loads draw."""
    carried = sorted(filter(None, squares.tolist()))  # a slow sensor lacks the higher ones
    return max(carried[len(carried) // 2] if carried else 0.0, LEAST_VARIANCE)


@dataclass(frozen=True, slots=True, eq=False)
class Noise:
    """The noise of a detail, with a row for each scale."""

    covariance: Floats
    """Of the current, once `slope` times the voltage's change has been taken out."""
    white: Floats
    """The sensor's part of each variance."""
    slope: Floats
    """Amperes per volt."""
    wander: Floats
    """The standard deviation of the voltage."""
    samples: Integers


class BusHistory:
    """The latest points of a stream, numbered from its first cycle, and where edges and gaps part them."""

    def __init__(self) -> None:
        self.start = self.stop = 0
        self.points = np.empty((0, 2 * SIZE - 1))
        self.times = np.empty((0, 3))
        """Each cycle's start, end and `known_at`."""
        self.steady_since = np.empty(0, np.int64)
        """For each cycle, the first after the last edge or gap."""
        self._exported = np.empty(0)
        self._details, self._trends = np.empty((0, len(SCALES), VOLTS + 1)), np.empty((0, VOLTS + 1))
        self._counts = np.empty((0, len(SCALES)), np.int64)
        self._measured = 0
        """The cycle up to which those hold. They are measured when they are asked for."""

    def extend(self, cycles: Cycles, keep: int) -> None:
        """Add cycles, and forget those that lie beyond the noise's memory before the cycle `keep`."""
        spent = max(keep - PARAMETERS.memory - 4 * int(SCALES[-1]) - self.start, 0)
        ended, since = (self.times[-1, 1], self.steady_since[-1]) if self.stop else (np.nan, 0)
        times = np.array([cycles.start, cycles.end, cycles.known_at]).T
        resumed = (cycles.start != np.concatenate([[ended], cycles.end[:-1]])) * np.arange(
            self.stop, self.stop + len(cycles)
        )
        self.steady_since = np.concatenate(
            [self.steady_since[spent:], np.maximum.accumulate(np.maximum(resumed, since))]
        )
        self.points = np.concatenate([self.points[spent:], points_of(cycles)])
        self.times = np.concatenate([self.times[spent:], times])
        rows = np.arange(len(self.points) - len(cycles), len(self.points))
        lasting = -self.points[:, 0].take(rows - _EXPORT_LAGS, mode="clip").max(axis=0)
        exported = lasting * (lasting * self.points[rows, VOLTS] > LEAST_EXPORT)
        self._exported = np.maximum.accumulate(np.concatenate([self._exported, exported]))[spent:]
        self._details, self._trends, self._counts = (
            _moved_on(rows, spent, len(cycles)) for rows in (self._details, self._trends, self._counts)
        )
        self.start, self.stop = self.start + spent, self.stop + len(cycles)

    def between(self, start: int, stop: int) -> Floats:
        return self.points[max(start - self.start, 0) : max(stop - self.start, 0)]

    def detrended(self, start: int, stop: int, cycle: int) -> Floats:
        """Return these points as they would be at an earlier or later `cycle`, by the trend up to that."""
        points = self.between(start, stop)
        if (trend := self.trend(cycle)) is None:
            return points
        points, first = points.copy(), max(start, self.start) - cycle
        points[:, : VOLTS + 1] -= np.outer(np.arange(first, first + len(points)), trend)
        return points

    def trend(self, cycle: int) -> Floats | None:
        """Return how far a generator moved the current and the voltage in each cycle up to this one."""
        if cycle < self.start or not self.exported(cycle):
            return None
        self._measure(cycle + 1)
        trend: Floats = self._trends[cycle - self.start]
        return trend

    def exported(self, cycle: int) -> float:
        """Return the most active amperes that were exported up to this cycle. Loads may hide as many."""
        return float(self._exported[cycle - self.start])

    def since(self, cycle: int) -> int:
        """Return the first cycle after the last edge or gap before this one."""
        return int(self.steady_since[cycle - self.start])

    def follows_gap(self, cycle: int) -> bool:
        row = cycle - self.start
        return bool(0 < row < len(self.times) and self.times[row, 0] != self.times[row - 1, 1])

    def mark_edge(self, onset: int, steady: int) -> None:
        """Note an edge from the cycle `onset` up to `steady`, so that no detail across it counts as noise."""
        later = self.steady_since[max(onset - self.start, 0) :]
        np.maximum(later, steady, out=later)
        self._measured = min(self._measured, onset)

    def details(self, first: int, stop: int) -> tuple[Floats, Integers]:
        """Return each scale's details that end with these cycles, and the cycles on their first side.

        That side reaches back no further than to the last edge or gap.
        """
        self._measure(stop)
        rows = slice(first - self.start, stop - self.start)
        return self._details[rows].swapaxes(0, 1), self._counts[rows].T

    def _measure(self, until: int) -> None:
        if self._measured >= until:
            return
        first, stop, self._measured = max(self._measured - self.start, 0), until - self.start, until
        origin = max(first - _REACH, 0)
        sums = np.zeros((stop - origin + 1, VOLTS + 1))
        self.points[origin:stop, : VOLTS + 1].cumsum(axis=0, out=sums[1:])
        ends = np.arange(first - origin + 1, stop - origin + 1)[:, None]
        middles = np.maximum(ends - SCALES, 0)
        guards = np.maximum(middles - GUARD, 0)
        since = np.maximum(self.steady_since[first:stop, None] - self.start - origin, 0)
        counts = self._counts[first:stop] = np.minimum(np.maximum(guards - since, 0), SCALES)
        before = (sums.take(guards, 0) - sums.take(guards - counts, 0)) / np.maximum(counts, 1)[..., None]
        self._details[first:stop] = (sums.take(ends, 0) - sums.take(middles, 0)) / SCALES[:, None] - before
        if self._exported[stop - 1] and PARAMETERS.trend_cycles:
            self._trends[first:stop] = self._measure_trends(first, stop)
            trends = self._trends.take(origin + guards - 1, 0, mode="clip")
            self._details[first:stop] -= trends * (GUARD + (SCALES + counts) / 2)[..., None]

    def _measure_trends(self, first: int, stop: int) -> Floats:
        """Return the slope up to each of these rows, shrunk where noise or one step may have made it."""
        span = PARAMETERS.trend_cycles
        rows = np.arange(first - span, stop)
        steady = rows - 2 >= np.maximum(self.steady_since.take(rows, mode="clip") - self.start, 0)
        moves = (self.points.take(rows, 0, mode="clip") - self.points.take(rows - 2, 0, mode="clip")) / 2
        sums = (np.column_stack([moves[:, : VOLTS + 1], moves[:, 0] ** 2, steady]) * steady[:, None]).cumsum(
            0
        )
        sums = sums[span:] - sums[:-span]
        slopes, square = np.split(sums[:, :-1] / np.maximum(sums[:, -1:], span / 2), [-1], axis=1)
        risen, scatter = sums[:, :1] ** 2, PARAMETERS.trend_doubt**2 * (square - slopes[:, :1] ** 2)
        trends: Floats = slopes * risen * (self._exported[first:stop, None] > 0) / (risen + scatter + 1e-30)
        return trends

    def noise(self, stop: int, lasting: bool = False) -> Noise:
        """Return the noise before the cycle `stop`: the `lasting`, or its mean with the present."""
        last = max(stop - 1, self.start)
        first = last - (last - max(stop - PARAMETERS.memory, self.start)) // 2 * 2
        details, counts = self.details(first, last + 1)
        moves, valid, age = details[:, ::2].copy(), counts[:, ::2] == SCALES[:, None], stop - self.since(last)
        ages, evens = np.arange(stop - first, stop - last - 1, -2), self._even_squares(first, last + 1)
        if age > 2 * SCALES[-1]:
            whites = evens.sum(axis=1) * valid[0]
            since_edge = whites[ages <= age]
            if whites.sum() / len(whites) > PARAMETERS.quieter * since_edge.sum() / len(since_edge) > 0:
                valid &= ages <= age
        samples, squares = valid.sum(axis=1), np.vecdot(moves[:, :, CURRENT], moves[:, :, CURRENT]) * valid
        cap = PARAMETERS.outlier**2 * np.sort(squares)[_LEVELS, -1 - samples // 4]
        weights = valid * np.minimum(cap[:, None] / (squares + 1e-18), 1) / np.maximum(samples, 1)[:, None]
        white = white_variance(weights[0] @ evens)
        moments = (moves.mT * weights[:, None]) @ moves
        if not lasting:
            recent = valid & (ages <= np.minimum(PARAMETERS.recent * SCALES, age)[:, None])
            count = recent.sum(axis=1)
            weights = recent / np.maximum(count, 1)[:, None]
            white = max(white, white_variance(weights[0] @ evens))
            present = (moves.mT * weights[:, None]) @ moves
            for level, known in enumerate((count / (1.5 * SCALES)).tolist()[1:], 1):
                if known < 1:
                    present[level] += (1 - known) * (PARAMETERS.walk * present[level - 1] - present[level])
            moments = moments / 2 + present * (1 - min(age / PARAMETERS.memory, 1) / 2)
        wander = moments[:, VOLTS, VOLTS] + 1e-6
        trust = PARAMETERS.follows_voltage * samples / (samples + SCALES)
        slope = moments[:, CURRENT, VOLTS] * (trust / wander)[:, None]
        covariance = moments[:, CURRENT, CURRENT] - slope[:, :, None] * (slope * wander[:, None])[:, None]
        covariance[1:] += PARAMETERS.finest * covariance[0] * _COARSER
        return Noise(covariance, white * 2 / SCALES, slope, wander**0.5, 2 * samples)

    def _even_squares(self, first: int, stop: int) -> Floats:
        """Return the finest details of the even harmonics, squared, for every other one of these cycles."""
        rows = np.maximum(np.arange(first - GUARD - 2, stop, 2) - self.start, 0)
        pairs = (self.points.take(rows, 0) + self.points.take(rows - 1, 0))[:, EVEN]
        squares: Floats = ((pairs[2:] - pairs[:-2]) / 2) ** 2
        return squares


def _moved_on(rows: NDArray[Any], spent: int, added: int) -> NDArray[Any]:
    """Return the rows after the `spent` ones, with room for more."""
    return np.concatenate([rows[spent:], np.zeros((added, *rows.shape[1:]), rows.dtype)])
