"""The current that an edge adds or removes, and how well the noise lets it be known."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hil.messages import Cycles, Direction, Floats, Phasors
from hil.nilm.identify.evidence import DEADLINE, Evidence
from hil.nilm.identify.variable_load import VariableLoad
from hil.nilm.power.cycles import HARMONICS

SPANS = np.array([0.03, 0.07, 0.12, 0.18, 0.25, 0.32, 0.39, DEADLINE])
"""Bounds, in seconds from the edge, of the spans over which a start's course is averaged."""

ORDERS = np.arange(1, HARMONICS + 1)
UNMEASURED = 1e12
"""The variance of what was not seen."""

_STEADY_CYCLES = 6
_NOISY = 0.05  # with more relative error than this, averaging longer beats waiting for the load to settle
_SAG_DOUBT = 0.6  # standing currents go as a power of the voltage, which is known to this much
_WANDER = 0.003  # of a running load, too slowly for a few cycles to show
_UNREPORTED = 0.15  # seconds before the deadline in which the detector may not have found the next edge yet
_STAGGER = 0.1  # seconds between two starts that give one edge
_INRUSH_CYCLES = 4
_HEATER_WATTS = 200
_HEATER_IMPURITY = 0.15  # a current clamp alone can turn the phase by several degrees


@dataclass(frozen=True, slots=True, eq=False)
class Level:
    """Mean phasors from harmonic 1 up, with the variance of the current's."""

    voltage: Phasors
    current: Phasors
    variance: Floats


@dataclass(frozen=True, slots=True, eq=False)
class Signature:
    """An appliance's own current, positive for either direction, with a row of `course` for each span."""

    course: Phasors
    course_variance: Floats
    """Of each span's fundamental. A span that was not seen repeats its predecessor, and is `UNMEASURED`."""
    steady_weights: Floats
    """Which spans make up the steady current."""
    variance: Floats
    """Of each harmonic of the steady current."""
    volts: float
    watts: float
    inrush: float
    """Power above the steady level, summed over the first cycles."""
    inrush_variance: float
    variation: VariableLoad | None = None
    """A variable load's swing, which is still in `course` but is not counted in its variances."""

    @property
    def steady(self) -> Phasors:
        return self.steady_weights @ self.course

    @property
    def whole_variance(self) -> Floats:
        """With the swing counted in."""
        return self.variance + (
            self.variation.variance * power(self.variation.direction) if self.variation else 0
        )


def measure(
    evidence: Evidence, direction: Direction, variation: VariableLoad | None = None
) -> Signature | None:
    """Return an edge's signature; None if another edge, a gap or an end left too few cycles."""
    after = _before_next_edge(evidence)
    age = (after.start + after.end) / 2 - evidence.time
    members = (age >= SPANS[:-1, None]) & (age < SPANS[1:, None])
    counts = members.sum(axis=1)
    before = standing_level(evidence, variation)
    if before is None or counts.sum() < 2:
        return None
    current = after.current[:, 1:]
    calm = variation.detrended(current) if variation else current
    noise = _cycle_variance(calm[age >= SPANS[0]])
    later = np.cumsum(counts[::-1])[::-1] - counts
    chosen = counts * (later < min(_STEADY_CYCLES, counts.sum() / 2))
    last = (chosen > 0) @ members / chosen.sum()
    if noise[0] / chosen.sum() > _NOISY**2 * power(last @ current - before.current).sum():
        chosen[1:] = counts[1:]
    rows = (chosen > 0) @ members / chosen.sum()
    settled = Level(rows @ after.voltage[:, 1:], rows @ current, noise / chosen.sum())

    sign = 1 if direction == "on" else -1
    loaded, standing = (settled, before) if direction == "on" else (before, settled)
    sag, sag_variance = _sag(standing, loaded)
    steps = sign * (current - before.current) - sag
    course = members @ steps / np.maximum(counts, 1)[:, None]
    seen = np.flatnonzero(counts)
    course = course[seen[np.maximum(seen.searchsorted(np.arange(len(counts)), "right") - 1, 0)]]
    watts = (steps @ loaded.voltage.conj()).real
    volts, steady_watts = abs(loaded.voltage[0]), float(last @ watts)

    doubt = before.variance + sag_variance
    aliasing = _aliasing(rows @ steps, evidence.rate * (after.end[-1] - after.start[-1]))
    is_start = direction == "on"
    swing = variation.variance * abs(variation.direction[0]) ** 2 if variation else 0.0
    return Signature(
        course=course,
        course_variance=np.where(
            is_start & (counts > 0), noise[0] / np.maximum(counts, 1) + doubt[0], UNMEASURED
        ),
        steady_weights=chosen / chosen.sum(),
        variance=settled.variance + doubt + aliasing,
        volts=volts,
        watts=steady_watts,
        inrush=float(np.maximum(watts[:_INRUSH_CYCLES] - rows @ watts, 0).sum()),
        inrush_variance=volts**2 * (2 * noise[0] + 4 * doubt[0] + 12 * swing) if is_start else UNMEASURED,
        variation=variation,
    )


def steady_signature(current: Phasors, variance: Floats, volts: float) -> Signature:
    """The signature of a current whose start was not seen."""
    spans = len(SPANS) - 1
    course, unseen = np.tile(current, (spans, 1)), np.full(spans, UNMEASURED)
    return Signature(
        course, unseen, np.full(spans, 1 / spans), variance, volts, volts * current[0].real, 0, UNMEASURED
    )


def settled_signature(evidence: Evidence, standing: Level) -> Signature:
    """All that is drawn above `standing` at the end of the evidence."""
    cycles = evidence.after[-_STEADY_CYCLES:]
    loaded = _level_at_end(cycles)
    sag, sag_variance = _sag(standing, loaded)
    current = loaded.current - standing.current - sag
    aliasing = _aliasing(current, evidence.rate * (cycles.end[-1] - cycles.start[-1]))
    variance = loaded.variance + standing.variance + sag_variance + aliasing
    return steady_signature(current, variance, abs(loaded.voltage[0]))


def combine(first: Signature, second: Signature) -> Signature:
    """Two loads that switch within a few cycles, in either order, so that the first spans say nothing."""
    return replace(
        first,
        course=first.course + second.course,
        course_variance=np.where(
            SPANS[:-1] < _STAGGER, UNMEASURED, first.course_variance + second.course_variance
        ),
        variance=first.variance + second.variance,
        watts=first.watts + second.watts,
        inrush_variance=UNMEASURED,
    )


def standing_level(evidence: Evidence, variation: VariableLoad | None = None) -> Level | None:
    """The load just before the edge. A recording that starts at the edge has none, so it is zero."""
    if len(evidence.before) >= 2:
        return _level_at_end(evidence.before, variation)
    if evidence.time > 0 or not len(evidence.after):
        return None
    nothing = np.zeros(HARMONICS)
    return Level(evidence.after.voltage[-1, 1:], nothing.astype(complex), nothing)


def _level_at_end(cycles: Cycles, variation: VariableLoad | None = None) -> Level:
    """The mean of all cycles where only noise moves them, and of the last few where the load drifts."""
    current, voltage = cycles.current[:, 1:], cycles.voltage[:, 1:]
    if variation:
        current = variation.detrended(current)
    noise = _cycle_variance(current)
    count = min(_STEADY_CYCLES, (len(current) + 1) // 2)
    # The edge's time may be late, so that the very last cycles already belong to it.
    recent = _median(current[-count - 1 :].view(np.float64)).view(np.complex128)
    whole = current.mean(axis=0)
    drift = power(recent - whole)
    drifting = drift > 3 * noise / count
    variance = np.where(drifting, noise / count + drift, noise / len(current) + drift / 2)
    volts = voltage[-count - 1 if drifting[0] else 0 :].mean(axis=0)
    return Level(volts, np.where(drifting, recent, whole), variance)


def is_heater(current: Phasors, volts: Floats | float) -> NDArray[np.bool_]:
    """Whether each current is large, undistorted and in phase with the voltage, as a heating element's is."""
    active = current[..., 0].real
    rest = np.sqrt(power(current).sum(axis=-1) - active**2 + 1e-12)
    heats: NDArray[np.bool_] = (active * volts > _HEATER_WATTS) & (rest < _HEATER_IMPURITY * active)
    return heats


def voltage_exponent(distortion: Floats) -> Floats:
    """The power of the voltage that a current goes as, from the harmonics' share of its square.

    Heaters and motors follow the voltage; rectifiers hold their watts.
    """
    return np.maximum(1 - 3 * distortion, -1)


def _sag(standing: Level, loaded: Level) -> tuple[Phasors, Floats]:
    """How the standing current changes at the voltage that the appliance leaves, and the variance of that."""
    change = abs(loaded.voltage[0]) / abs(standing.voltage[0]) - 1
    powers = power(standing.current)
    exponent = voltage_exponent(powers[1:].sum() / (powers.sum() + 1e-12))
    return exponent * change * standing.current, ((_SAG_DOUBT * change) ** 2 * ORDERS + _WANDER**2) * powers


def _aliasing(current: Phasors, cycle_samples: float) -> Floats:
    """Harmonics above half the sample rate are lost, and fold onto those below."""
    carried = min(HARMONICS, int(cycle_samples / 2 - 0.75))
    folded = np.maximum(cycle_samples - ORDERS, carried)
    return np.where(
        carried >= ORDERS, power(current[1:carried][-2:]).sum() * (carried / folded) ** 4, UNMEASURED
    )


def _before_next_edge(evidence: Evidence) -> Cycles:
    """The cycles up to the deadline, less any after a late jump, which is an edge yet to be reported."""
    after = evidence.after
    stop = int(after.end.searchsorted(evidence.time + DEADLINE, "right"))
    late = int(after.end.searchsorted(evidence.time + DEADLINE - _UNREPORTED))
    if _STEADY_CYCLES < late < stop:
        jumps = power(np.diff(after.current[late - _STEADY_CYCLES : stop, 1]))
        sudden = np.flatnonzero(jumps[_STEADY_CYCLES - 1 :] > 25 * jumps[: _STEADY_CYCLES - 1].max())
        stop = late + int(sudden[0]) if len(sudden) else stop
    return after[:stop]


def _cycle_variance(current: Phasors) -> Floats:
    """Per harmonic. Second differences ignore a run-up, and their median ignores a spike."""
    order = min(2, len(current) - 1)
    if order < 1:
        return np.zeros(HARMONICS)
    variance = _median(power(np.diff(current, order, axis=0))) / ((6 if order == 2 else 2) * np.log(2))
    white = _median(variance[variance > 0]) if variance.any() else 0.0
    floored: Floats = np.maximum(variance, white)
    return floored


def _median(values: Floats) -> Floats:
    """Down the rows; several times quicker than `np.median` on a few cycles."""
    ordered = np.sort(values, axis=0)
    middle: Floats = (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2
    return middle


def power(phasors: Phasors) -> Floats:
    squares: Floats = phasors.real**2 + phasors.imag**2
    return squares
