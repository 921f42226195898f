"""How unlike two signatures are, in nats: each feature's difference over its spread and its measured noise.

A large difference costs only its logarithm, since another setting changes one feature a lot, and another
appliance changes several.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hil.messages import Floats
from hil.nilm.bus import IDENTITY, ORDERS, SIZE, at_voltage, harmonic_squares
from hil.nilm.identify.parameters import Feature, IdentifierParameters
from hil.nilm.identify.signature import INRUSH_CYCLES, LEVEL_CYCLES, SPANS, UNMEASURED, Signature, steady_of

_HEATER_WATTS = 200
_HEATER_IMPURITY = 0.15  # a current clamp alone can turn the phase by several degrees
_LEAST_SPIKE = 0.2  # of the current; a switch that closes within a cycle makes as much
_USUAL_LAG = 0.05  # radians by which one start differs from another
_NO_CYCLES = np.zeros((INRUSH_CYCLES, SIZE))
_RECTIFIER = 0.3  # the harmonics' least share of its squared current
_ORDERS = np.repeat(ORDERS, 2)
_SHIFT = np.kron(np.diag(ORDERS * (ORDERS > 1)), [[0, 1], [-1, 0]])
_WIDTH = (_ORDERS**2 - 1) / _ORDERS[-1] ** 2
_SPAN_CYCLES = np.diff(SPANS)


@dataclass(frozen=True, slots=True, eq=False)
class Differences:
    """How a query differs from each of some neighbours. A name that ends in `noise` is a variance."""

    gain: Floats
    """The query over the neighbour, without what the noise's usual directions explain."""
    amperes: Floats
    """The active current that this gain stands for in the last spans."""
    gain_noise: Floats
    vagueness: Floats
    """The part of `gain_noise` that is the neighbour's."""
    heater: NDArray[np.bool_]
    lag: Floats
    lag_noise: Floats
    harmonics: Floats
    chance: Floats
    asymmetry: Floats
    courses: Floats
    """The logarithm of each span over the steady current: the query's, and the neighbour's."""
    course_noise: Floats
    overshoots: Floats
    overshoot_noise: Floats
    unseen: NDArray[np.bool_]
    """Whether only the query has a start."""
    spikes: Floats
    spike_noise: Floats


def is_heater(current: Floats, volts: float) -> NDArray[np.bool_]:
    """Return whether each current is large, undistorted and in phase with the voltage."""
    active, rest = current[..., 0], (current[..., 1:] ** 2).sum(axis=-1)
    heats: NDArray[np.bool_] = (active * volts > _HEATER_WATTS) & (rest < (_HEATER_IMPURITY * active) ** 2)
    return heats


def start_to_start(currents: Floats, parameters: IdentifierParameters) -> Floats:
    """Return the variance by which a load's harmonics differ from one start to another."""
    squares = harmonic_squares(currents)
    distortion = squares[..., 2::2].sum(axis=-1, keepdims=True)
    variance: Floats = (
        (parameters.harmonic_spread + parameters.harmonic_turn * _ORDERS) ** 2 * squares
        + parameters.mains_distortion**2 * (squares[..., :1] + distortion)
        + parameters.leakage**2 * distortion
    )
    return variance / 2


def differences(
    query: Signature, neighbours: Sequence[Signature], parameters: IdentifierParameters
) -> Differences:
    """Fit the query as each neighbour with a gain and a lag, by generalised least squares."""
    volts, spike, spike_variance, asymmetry = np.array(
        [(each.volts, each.spike, each.spike_variance, each.asymmetry) for each in neighbours]
    ).T
    spans, ratio = query.spans, query.volts / volts
    courses = np.array([each.course for each in neighbours])
    diode = (1 + asymmetry) / (1 + query.asymmetry)
    taught = at_voltage(steady_of(courses, spans), ratio) * diode[:, None]
    own, squares = query.steady, (taught * taught).sum(axis=1) + 1e-12
    theirs = np.array([each.covariance for each in neighbours])
    spread = start_to_start(taught, parameters) * np.clip(own @ own / squares, 0.25, 1)[:, None]
    spread[:, :2] /= 100  # the gain and the lag are the fundamental's
    # A rectifier's pulse comes earlier or later, and grows narrower or wider, with the mains' own shape.
    pulse = taught * np.minimum(4 * (1 - (taught[:, :2] ** 2).sum(axis=1) / squares), 1)[:, None]
    moves = np.stack(
        [parameters.pulse_shift * pulse @ _SHIFT, parameters.pulse_width * pulse * _WIDTH], axis=1
    )
    precision = np.linalg.inv(
        query.covariance + theirs + IDENTITY * spread[:, None] + moves.transpose(0, 2, 1) @ moves
    )
    axes = np.zeros((len(taught), 3, len(own)))
    axes[:, 0], axes[:, 1, 0], axes[:, 1, 1], axes[:, 2] = taught, taught[:, 1], -taught[:, 0], own
    weights = axes @ precision
    products = weights @ axes.transpose(0, 2, 1)
    free = np.linalg.inv(products[:, :2, :2] + 1e-9 * np.eye(2))
    free_gain, turn = (free @ products[:, :2, 2:])[:, :, 0].T
    residual = products[:, 2, 2] - free_gain * products[:, 0, 2] - turn * products[:, 1, 2]
    both_noises = query.covariance + theirs
    by_chance = (precision * both_noises * (both_noises < UNMEASURED)).sum(axis=(1, 2))
    # The gain is surer with the usual lag, as the reactive current then shows how far a motor has moved.
    errors = np.linalg.inv(products[:, :2, :2] + np.diag([1e-9, _USUAL_LAG**-2]))
    matched = (errors @ weights[:, :2])[:, 0]
    gain = np.maximum(matched @ own, 0.02)
    vagueness = ((matched[:, None] @ theirs)[:, 0] * matched).sum(axis=1)
    noise = ((matched @ query.covariance) * matched).sum(axis=1)

    # A start's course is its gain in each span, over the steady gain.
    size = np.hypot(taught[:, 0], taught[:, 1]) + 1e-9
    levels = (courses[:, :spans] @ matched[:, :, None])[:, :, 0]
    level = np.maximum(steady_of(levels[:, :, None], spans)[:, 0], 1e-9)
    both = np.array([matched @ query.course[:spans].T / gain[:, None], levels / level[:, None]])
    both = np.maximum(both, 0) + 0.1  # a late start must have a logarithm
    unseen = np.array([each.first_cycles is None or query.first_cycles is None for each in neighbours])
    noises = np.array([noise / gain**2 + UNMEASURED * unseen, vagueness])
    firsts = np.array([[_first_cycles(query)] * len(neighbours), list(map(_first_cycles, neighbours))])
    # A motor's inrush has its own shape. A rectifier's has not, and shows best in the active current.
    distortion = 1 - size**2 / squares
    filters = np.where(distortion[:, None] < _RECTIFIER, matched, IDENTITY[0] / (taught[:, :1] + 1e-9))
    along = (firsts @ filters[:, :, None])[..., 0] / np.array([gain, level])[..., None]
    overshoots = 1 + np.maximum(along - (both[:, :, min(2, spans - 1), None] - 0.1), 0).sum(axis=2)
    first_noises = np.array(
        [[query.first_covariance] * len(neighbours), [each.first_covariance for each in neighbours]]
    )
    inrush_noise = ((first_noises @ filters[:, :, None])[..., 0] * filters).sum(axis=2) / np.array(
        [gain, level]
    ) ** 2
    sizes = np.array([gain, level]) * np.sqrt(squares)
    spikes = _LEAST_SPIKE + np.array([np.full(len(spike), query.spike), spike]) / sizes
    spike_noises = (
        np.array([np.full(len(spike), query.spike_variance), spike_variance]) / (sizes * spikes) ** 2
    )
    # By the last spans, an inrush has fallen in proportion, and a ramp has risen by what was taught.
    early, late = (np.maximum(steady_of(courses, count)[:, 0], 1e-9) for count in (spans, len(SPANS) - 1))
    amperes = gain * taught[:, 0] + (errors @ products[:, :2, 2:])[:, 1, 0] * taught[:, 1]
    return Differences(
        spikes=np.log(spikes / _LEAST_SPIKE),
        spike_noise=spike_noises.sum(axis=0),
        chance=by_chance,
        gain=gain,
        amperes=amperes * np.minimum(late / early, 1) + np.maximum(late - early, 0),
        gain_noise=errors[:, 0, 0] + (0.7 * np.log(ratio)) ** 2,
        vagueness=vagueness,
        heater=is_heater(taught, query.volts),
        lag=np.arctan(turn / np.maximum(free_gain, gain)),
        lag_noise=free[:, 1, 1] / np.maximum(gain, 0.5) ** 2,
        harmonics=np.maximum(residual, 0),
        asymmetry=asymmetry - query.asymmetry,
        courses=np.log(both / 1.1),
        course_noise=(noises[:, :, None] / both**2).sum(axis=0) * (LEVEL_CYCLES / _SPAN_CYCLES[:spans]),
        overshoots=np.log(overshoots),
        overshoot_noise=(inrush_noise / overshoots**2).sum(axis=0) + UNMEASURED * unseen,
        unseen=unseen & (query.first_cycles is not None),
    )


def distances(found: Differences, parameters: IdentifierParameters) -> Floats:
    """Return each neighbour's distance."""
    size, heater = parameters.size, parameters.heater_size
    spread, weight = np.where(
        found.heater[:, None], [heater.spread, heater.weight], [size.spread, size.weight]
    ).T
    excess, noise = np.abs(np.log(found.gain)), found.gain_noise / np.maximum(found.gain, 1) ** 2
    variance = spread**2 + 2 * noise
    sharpest = np.maximum(variance - 2 * found.vagueness / np.maximum(found.gain, 1) ** 2, spread**2)
    depth = parameters.course_depth**2 * (found.courses**2).sum(axis=0) / 2
    course = (found.courses[0] - found.courses[1]) ** 2 / (
        parameters.course.spread**2 + depth + 2 * found.course_noise
    )
    inrush = parameters.inrush.spread + parameters.inrush_depth * found.overshoots.sum(axis=0) / 2
    overshoot = (found.overshoots[0] - found.overshoots[1]) ** 2 / (inrush**2 + 2 * found.overshoot_noise)
    lag_noise = 2 * found.lag_noise
    total: Floats = (
        weight * np.log1p(excess**2 / variance)
        + np.maximum(excess - np.where(found.heater, 2 * heater.spread, parameters.other_setting), 0) ** 2
        / variance
        + parameters.unseen_start * found.unseen
        + np.log(variance / sharpest) / 2  # or a vague example would match everything
        + np.where(
            found.heater,
            *(_cost(each, found.lag**2, lag_noise) for each in (parameters.heater_lag, parameters.lag)),
        )
        + _cost(parameters.harmonics, found.harmonics, parameters.chance * found.chance)
        + _cost(parameters.asymmetry, found.asymmetry**2)
        + parameters.course.weight * np.log1p(course.sum(axis=1))
        + _cost(
            parameters.spike,
            (found.spikes[0] - found.spikes[1]) ** 2,
            2 * found.spike_noise + parameters.spike_depth**2 * (found.spikes**2).sum(axis=0) / 2,
        )
        + parameters.inrush.weight * np.log1p(overshoot)
    )
    return total


def _first_cycles(signature: Signature) -> Floats:
    return _NO_CYCLES if signature.first_cycles is None else signature.first_cycles


def _cost(feature: Feature, squares: Floats, noise: Floats | float = 0.0) -> Floats:
    return feature.weight * np.log1p(squares / (feature.spread**2 + noise))
