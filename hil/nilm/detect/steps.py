"""Measures a step in the load against everything else that moves it, in standard-deviation multiples.

Running loads fluctuate along their own signatures, so a small step in any other direction stands out even
where the active power hides it.

A point is one row. It holds the real and imaginary parts of the current's odd harmonics (`LOAD`), then of
some even ones, which carry little but the sensor's noise, and last the mains voltage.
"""

import math
from dataclasses import dataclass

import numpy as np

from hil.messages import Cycles, Floats

_ODD, _EVEN = [1, 3, 5, 7, 9, 11, 13], [4, 6, 8]
_CHANNELS = 2 * len(_ODD)
LOAD, NOISE, VOLTS = slice(0, _CHANNELS), slice(_CHANNELS, -1), -1
DISTORTION, HIGH = slice(2, _CHANNELS), slice(8, _CHANNELS)  # from the 3rd, and from the 9th
BASELINE_POINTS = 4

_REFERENCE_VOLTS = 230.0
_LEAST_NOISE = 2e-4  # amperes; a noiseless signal still has rounding
_PLAIN_AMPERES = 0.25  # a step this large is no small rectifier's
_SOURCE_OHMS = 1.5  # no socket is weaker, so a larger voltage change came from the grid
_ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)
_SYNTHESIS = np.exp(-1j * np.outer(_ANGLES, _ODD[1:])).view(np.float64)


def points_of(cycles: Cycles) -> Floats:
    """Return currents at a reference voltage, so that a heater looks the same whatever the mains does."""
    orders, volts = _ODD + _EVEN, cycles.voltage[:, 1:2].real
    current = np.ascontiguousarray(cycles.current[:, orders])
    current[:, 1:] -= cycles.voltage[:, orders[1:]] * (current[:, :1].real / volts)
    return np.hstack([current.view(np.float64) * (_REFERENCE_VOLTS / volts), volts])


def size(currents: Floats) -> float:
    return math.sqrt(currents @ currents)


def amplitudes(currents: Floats) -> Floats:
    """Each harmonic's amplitude, in both of its channels."""
    return np.repeat(np.hypot(currents[::2], currents[1::2]), 2)


@dataclass(frozen=True, slots=True)
class CurrentStep:
    baseline: Floats
    """The load before the step."""
    change: Floats
    volts: float
    weights: Floats
    """Takes a change of the load to its deviation multiple along this step."""
    active_noise: float
    """The standard deviation of the active current's change."""
    grid: float
    """The share by which the grid, not this step, has moved the voltage."""

    def multiples(self, points: Floats) -> Floats:
        return (points[:, LOAD] - self.baseline) @ self.weights

    @property
    def watts(self) -> float:
        return float(self.change[0] * self.volts**2 / _REFERENCE_VOLTS)

    @property
    def most_watts(self) -> float:
        """The largest step in power that the noise could hide. No load has a power factor above one."""
        active = min(abs(self.change[0]) + self.active_noise, size(self.change))
        return float(active * self.volts**2 / _REFERENCE_VOLTS)

    @property
    def rises(self) -> bool:
        distortion = self.change[DISTORTION]
        if abs(self.change[0]) > min(3 * self.active_noise, 4 * size(distortion), _PLAIN_AMPERES):
            return bool(self.change[0] > 0)
        # The active power cannot tell, but a rectifier's current peaks have the sign of the voltage.
        return bool((_SYNTHESIS @ self.weights[DISTORTION]) ** 3 @ np.cos(_ANGLES) > 0)

    @property
    def is_reactive(self) -> bool:
        """No appliance has so low a power factor; a running one changed its phase."""
        return bool(abs(self.change[0]) + 2 * self.active_noise < 0.12 * size(self.change))


def fluctuation(points: Floats) -> Floats:
    """The covariance of the load, widened the more the fewer points show it."""
    centred = points[:, LOAD] - points[:, LOAD].sum(axis=0) / len(points)
    covariance: Floats = centred.T @ centred / (len(points) - 1)
    covariance.flat[:: _CHANNELS + 1] *= 1.1 + 8 / len(points)
    return covariance


def scatter(values: Floats) -> float:
    """The standard deviation from point to point, which a trend does not raise."""
    return size(values[2:] - 2 * values[1:-1] + values[:-2]) / math.sqrt(6 * (len(values) - 2))


def sensor_variance(points: Floats) -> float:
    """What all channels share: most of them carry nothing but the sensor's noise."""
    differences = points[1:, :VOLTS] - points[:-1, :VOLTS]
    squares = (differences**2).sum(axis=0) / (2 * len(differences))
    squares = np.sort(squares[squares > 0])  # a slow sensor lacks the higher harmonics
    skew = (1 - 2 / (9 * len(differences))) ** 3  # the median of a chi-square over its mean
    return max(float(squares[len(squares) // 2]) / skew if len(squares) else 0, _LEAST_NOISE**2)


def measure(
    before: Floats, after: Floats, covariance: Floats, allowance: Floats | float, drift: float
) -> CurrentStep:
    """The step between two runs of points.

    `allowance` is a further standard deviation per channel, and `drift` one as a share of the running load.
    """
    baseline = before[-BASELINE_POINTS:].sum(axis=0) / BASELINE_POINTS
    settled = after[-2:]
    running, volts = baseline[LOAD], float(baseline[VOLTS])
    change = settled[:, LOAD].sum(axis=0) / len(settled) - running

    # Heaters and motors hold their shape; rectifiers and saturated iron move many times as much.
    sizes = amplitudes(running)
    nonlinear = size(running[DISTORTION]) * np.sqrt(sizes / max(sizes[0], _LEAST_NOISE))
    own_sag = _SOURCE_OHMS * size(change[:2]) * volts / _REFERENCE_VOLTS
    grid = np.maximum(np.abs(after[:, VOLTS] - volts) - own_sag, 0) / volts
    allowance = allowance + grid.max() * (sizes + 4 * nonlinear) + drift * (sizes / 2 + 2 * nonlinear)

    noise = sensor_variance(before)
    if len(settled) > 1:
        noise = max(noise, sensor_variance(settled) - noise)  # a burst counts in full, chance hardly
    covariance = covariance + np.outer(running, running * drift**2)
    covariance.flat[:: _CHANNELS + 1] += noise / 2 + allowance**2
    weights = np.linalg.solve(covariance, change)
    weights /= max(float(weights @ change), 1e-24) ** 0.5
    return CurrentStep(running, change, volts, weights, float(covariance[0, 0] / 2) ** 0.5, float(grid.min()))


def faded_watts(points: Floats, drop: CurrentStep) -> float:
    """What a fade had already shed when the drop that ends it began. Zero if it left no level."""
    active = points[:, 0]
    falling = active[:-2] - active[2:] > max(-0.01 * drop.change[0], 6 * sensor_variance(points) ** 0.5)
    level = np.flatnonzero(~falling[:-1])  # the last point may hold part of the drop itself
    if not len(level) or level[-1] >= len(falling) - 3:
        return 0.0
    top = active[max(level[-1] - 7, 0) : max(level[-1] - 3, 1)].mean()  # a fade sets in gently
    return float(max(top - drop.baseline[0], 0) * drop.volts**2 / _REFERENCE_VOLTS)


def screen(points: Floats, guard: int, after: int, drift: float) -> Floats:
    """A cheap, generous measure of the step that ends at each point, to spare most of them `measure`.

    The result is shorter than `points` by `screen_reach`.
    """
    currents = np.ascontiguousarray(points[:, LOAD].T)
    count = len(points) - screen_reach(guard, after)
    squares = np.diff(currents[:, : count + 8]) ** 2
    pairs = squares[:, 1:] + squares[:, :-1]
    fours = pairs[:, 2:] + pairs[:, :-2]
    variance = np.minimum((fours[:, 4:] + fours[:, :-4]) / 16, fours[:, 4:] / 4)
    baseline = (currents[:, 6 : count + 6] + currents[:, 7 : count + 7] + currents[:, 8 : count + 8]) / 3
    lowest = highest = currents[:, -count:]
    for back in range(1, after):
        lowest = np.minimum(lowest, currents[:, -count - back : -back])
        highest = np.maximum(highest, currents[:, -count - back : -back])
    sustained = np.maximum(np.maximum(lowest - baseline, baseline - highest), 0)
    variance += _LEAST_NOISE**2 + (drift * baseline / 2) ** 2
    multiples: Floats = np.sqrt((sustained**2 / variance).sum(axis=0))
    return multiples


def screen_reach(guard: int, after: int) -> int:
    return 8 + guard + after
