"""How unlike two signatures are, in nats: each feature's difference over its spread and its noise.

A spread is what one setting of an appliance varies by from start to start. A large difference costs only its
logarithm, since another setting changes one feature a lot, and another appliance changes several.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hil.messages import Floats, Phasors
from hil.nilm.identify.signature import ORDERS, UNMEASURED, Signature, is_heater, power, voltage_exponent

_SIZE = 0.08  # natural logarithm of the current
_HEATER_SIZE = 0.04  # heaters differ in nothing else, but each repeats its size closely
_OTHER_SETTING = np.log(2.2)  # settings rarely differ by more
_EXPONENT_DOUBT = 0.7  # of the power of the voltage that the current goes as
_LAG = 0.06  # radians
_RIPPLE = 0.15  # of the distortion; a rectifier's pulses move with its load
_HARMONIC = 0.10 + 0.02 * ORDERS[2::2]  # of the harmonic itself; a shift in time turns the high ones most
_MAINS_DISTORTION = 0.012  # of the whole current, in each harmonic
_LEAKAGE = 0.03  # of the distortion, in each harmonic
_HALF_WAVE = 0.42  # its second harmonic over its fundamental
_ASYMMETRY = 0.15  # from 0 for equal half-cycles to 1 for a half-wave
_COURSE = np.array(
    [0.15, 0.08, 0.06, 0.05, 0.05, 0.05, 0.05]
)  # logarithm of each span over the steady current
_COURSE_DEPTH = 0.2  # of that logarithm
_INRUSH = 0.15  # logarithm of the overshoot
_INRUSH_DEPTH = 0.25  # of that logarithm; the phase at which the switch closes decides much of it
_VAGUE = 0.15  # an example with this much relative error fits too much
_REPEATS = np.append(_SIZE, 2 * _HARMONIC)  # loosely, so that a misfit is not taken for a swing
_TINY = 1e-12


@dataclass(frozen=True, slots=True, eq=False)
class _Side:
    """One side of the comparison, with a row for each neighbour."""

    size: Floats
    shape: Phasors
    """Odd harmonics over `size`: the V-I trajectory, whichever way round the plug is."""
    noise: Floats
    asymmetry: Floats
    course: Floats
    course_noise: Floats


class Neighbours:
    """Signatures stacked, so that one query meets them all at once."""

    def __init__(self, signatures: Sequence[Signature]) -> None:
        self._course = np.array([each.course for each in signatures])
        self._course_variance = np.array([each.course_variance for each in signatures])
        self._variance = np.array([each.variance for each in signatures])
        self._volts = np.array([each.volts for each in signatures])
        self._heaters = is_heater(self._course[:, 1], self._volts) if signatures else np.empty(0, bool)
        self._inrush = np.array([each.inrush for each in signatures])
        self._inrush_variance = np.array([each.inrush_variance for each in signatures])

    def distances(self, query: Signature) -> Floats:
        if not len(self._volts):
            return np.empty(0)
        carried = ((query.variance < UNMEASURED) & (self._variance < UNMEASURED))[:, ::2].astype(float)
        # Both are averaged over the same spans, so that a start cut short meets its like.
        spans = query.steady_weights
        course, variance, swing_cost = self._without_swing(query)
        own = _side(course, query.course_variance, variance, spans, carried)
        taught = _side(self._course, self._course_variance, self._variance, spans, carried)

        # A matched filter finds the size where noise would swell a plain rms.
        taught_power = power(taught.shape)
        weights = 1 / (_SIZE**2 + own.noise + taught.noise)
        information = (weights * taught_power).sum(axis=1) + _TINY
        gain = np.maximum((weights * (own.shape * taught.shape.conj()).real).sum(axis=1) / information, 0.01)
        gain_variance = (weights**2 * taught_power * own.noise).sum(axis=1) / 2 / information**2
        distortion = taught_power[:, 1:].sum(axis=1)

        voltage = np.log(query.volts / self._volts)
        diode = (1 + taught.asymmetry) / (1 + own.asymmetry)
        expected = np.exp(voltage_exponent(distortion) * voltage) * diode * taught.size / own.size
        size_variance = (
            np.where(self._heaters, _HEATER_SIZE, _SIZE) ** 2
            + (_EXPONENT_DOUBT * voltage) ** 2
            + gain_variance / np.maximum(gain, expected) ** 2
        )
        excess = np.abs(np.log(gain / expected))

        own_watts, taught_watts = gain * own.size * query.volts, taught.size * self._volts
        own_peak, taught_peak = query.inrush + own_watts, self._inrush + taught_watts
        own_overshoot, overshoot = np.log(own_peak / own_watts), np.log(taught_peak / taught_watts)
        overshoot_spread = _INRUSH + _INRUSH_DEPTH * (own_overshoot + overshoot) / 2
        overshoot_noise = query.inrush_variance / own_peak**2 + self._inrush_variance / taught_peak**2

        distance: Floats = (
            np.where(self._heaters, 3, 1) * _cost(excess**2 / size_variance)
            + np.maximum(excess - _OTHER_SETTING, 0) ** 2 / size_variance / 2
            + _trajectory_cost(own, taught, gain, distortion)
            + 0.4 * _cost(((own.asymmetry - taught.asymmetry) / _ASYMMETRY) ** 2)
            + _course_cost(own, taught)
            + 2.5 * _cost((own_overshoot - overshoot) ** 2 / (overshoot_spread**2 + overshoot_noise))
            + 1.5 * np.log1p(taught.noise.sum(axis=1) / (_VAGUE**2 + own.noise.sum(axis=1)))
            + swing_cost
        )
        return distance

    def _without_swing(self, query: Signature) -> tuple[Phasors, Floats, Floats]:
        """The query's course and variance if it were each neighbour, and what the swing costs.

        The new load may be a rectifier too, so only what the neighbour would not draw is put down to a swing.
        """
        if query.variation is None:
            return query.course[None], query.variance[None], np.zeros(1)
        direction, prior = query.variation.direction, query.variation.variance
        taught, along = self._course[:, :, ::2], direction[::2]
        powers = power(taught)
        spread = _REPEATS**2 * powers + _MAINS_DISTORTION**2 * powers[:, :, :1]
        weights = 2 / (spread + (query.variance + self._variance)[:, None, ::2] + _TINY)
        doubt = 1 / (weights @ power(along) + 1 / prior)
        swing = doubt * ((weights * (query.course[:, ::2] - taught)) @ along.conj()).real
        spans = query.steady_weights
        return (
            query.course - swing[:, :, None] * direction,
            query.variance + np.outer(doubt @ spans, power(direction)),
            2 * _cost((swing @ spans) ** 2 / prior / 2),
        )


def compensated(query: Signature, like: Signature) -> Signature:
    """The query without a variable load's swing, given that it is the same appliance as `like`."""
    if query.variation is None or query.variation.is_own:
        return query
    [course], [variance], _ = Neighbours([like])._without_swing(query)
    swing = float(query.volts * query.steady_weights @ (query.course - course)[:, 0].real)
    return replace(query, course=course, variance=variance, watts=query.watts - swing, variation=None)


def _side(
    course: Phasors, course_variance: Floats, variance: Floats, spans: Floats, carried: Floats
) -> _Side:
    steady = spans @ course
    powers = power(steady)
    size = np.sqrt((powers[:, ::2] * carried).sum(axis=1) + _TINY)
    scale = carried / size[:, None]
    second = np.maximum(powers[:, 1] - 4 * variance[:, 1], 0) / (powers[:, 0] + variance[:, 0] + _TINY)
    fundamental = np.sqrt(powers[:, :1] + _TINY)
    levels = np.abs(course[:, :, 0]) + 0.1 * fundamental  # a late start must not make the logarithm endless
    return _Side(
        size=size,
        shape=steady[:, ::2] * scale,
        noise=variance[:, ::2] * scale**2,
        asymmetry=np.minimum(np.sqrt(second) / _HALF_WAVE, 1),
        course=np.log(levels / fundamental),
        course_noise=course_variance / levels**2,
    )


def _trajectory_cost(own: _Side, taught: _Side, gain: Floats, distortion: Floats) -> Floats:
    """The lag of the fundamental, and the harmonics."""
    noise = own.noise + taught.noise
    spread = (power(taught.shape) + np.maximum(power(own.shape) - noise, 0)) / 2
    spread[:, 0] *= _LAG**2 + _RIPPLE**2 * distortion
    spread[:, 1:] = _HARMONIC**2 * spread[:, 1:] + _MAINS_DISTORTION**2 + _LEAKAGE**2 * distortion[:, None]
    misfit = power(own.shape - gain[:, None] * taught.shape) / (spread + noise + _TINY)
    return _cost(misfit[:, 0]) + 2.5 * _cost(misfit[:, 1:].sum(axis=1) / 4)


def _course_cost(own: _Side, taught: _Side) -> Floats:
    spread = _COURSE**2 + _COURSE_DEPTH**2 * (own.course**2 + taught.course**2) / 2
    misfit = (own.course - taught.course) ** 2 / (spread + own.course_noise + taught.course_noise)
    return 1.5 * _cost(misfit.sum(axis=1) / 2)


def _cost(squared_deviations: Floats) -> Floats:
    return np.log1p(squared_deviations / 2)
