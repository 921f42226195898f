"""Describes one stage as circuits: its steady current, and those of other shapes that it starts with."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.optimize import nnls

from hil.fitting.half_cycles import evened, half_cycles
from hil.fitting.switching import StageSegment, size
from hil.messages import Floats, Phasors
from hil.nilm.identify.library import IDLE_WATTS

Keys = dict[str, Any]
"""A part of a model, as it is written in the file."""

_LEAST_WATTS = 0.01
_STEEPEST = np.radians(89)
_FAINTEST = 0.005  # of the fundamental: a smaller harmonic is not worth its line
_RESISTIVE = 0.01  # a current this near to a copy of the voltage is one
_TOLERANCE = 0.01  # of the power, by which a course may deviate
_UNEXPLAINED = 0.06  # of the current, beyond which a start needs another shape
_MOST_SHAPES = 3
_ROUGH = 0.05  # of its current: smaller harmonics of a passing shape are left out
_VARIABLE_LOAD = 0.03  # the slow variability above which a load counts as variable
_WATTS_WEIGHT = 4  # of the active current beside the rest, so that a compromise keeps the power
_SPIKE_ENERGY = 1.6  # the mean over closing angles, in units of `hold_up`
_PATTERN_CYCLES = 100  # the last, in which a pattern of half cycles is looked for
_GROWTH = 1.2  # from one span of a course to the next


@dataclass(frozen=True)
class Variability:
    """The rms fluctuations of a load's power, as shares of its steady power."""

    noise: float
    """The fluctuation that the sensor and the standing load add to each cycle."""
    flutter: float
    slow: float
    """The variation over tenths of a second to seconds: a model's `restless`."""
    wanders: bool = False
    """Whether it varies about one level, unlike a load that is still on its way to one."""
    repeat: int = 1
    """The cycles in which its `half_cycles` repeat."""

    def settled(self, count: int) -> slice:
        """Return the cycles of a stage that give its level. A variable load needs more of them."""
        return _most_of(count) if self.wanders else steady_part(count)


def steady_part(count: int) -> slice:
    """Return the last cycles of a stage."""
    return slice(-max(count // 4, 3), None)


def _most_of(count: int) -> slice:
    return slice(count // 4, None)


def fit_circuits(segment: StageSegment, before: Phasors, volts: float) -> tuple[list[Keys], Variability]:
    """Return a stage's circuits, the steady one first, and its variability.

    `before` is how the current varied around the standing load before the switch-on.
    """
    cycles = segment.cycles
    regulated = _is_rectifier(cycles.current[steady_part(len(cycles))].mean(axis=0))
    current = cycles.current * (volts / np.abs(cycles.voltage[:, 1:2])) ** (-1 if regulated else 1)
    ages = np.maximum((cycles.start + cycles.end) / 2 - segment.start, 0)
    pattern = half_cycles(current[len(current) // 2 :][-_PATTERN_CYCLES:])
    current = evened(current, repeat := len(pattern) // 2 or 1)
    if repeat > 1:  # the pattern makes the mean and the even harmonics
        current[:, ::2] = 0
    variability = replace(_variability(current, ages, before), repeat=repeat)
    settled = variability.settled(len(cycles))
    steady = _consuming(current[settled].mean(axis=0))
    watts = max(volts * steady[1].real, _LEAST_WATTS)

    bounds = _spans(ages, [fall - segment.start for fall in segment.falls])
    counts = np.diff(bounds)
    means = np.array([current[start:stop].mean(axis=0) for start, stop in pairwise(bounds)])
    times = np.add.reduceat(ages, bounds[:-1]) / counts
    hold_up = 0.0
    if regulated and len(means) > 2:
        spike = np.maximum(means[:2, 1].real - means[2, 1].real, 0).sum() * volts * (ages[1] - ages[0])
        hold_up = min(spike / watts / _SPIKE_ENERGY, 1)
        means[:2] = means[2] * np.clip(means[:2, 1:2].real / max(means[2, 1].real, 1e-9), 0, 1)

    scatter = float(np.median(size(np.diff(current[settled], axis=0)))) / np.sqrt(2)
    allowed = np.hypot(_UNEXPLAINED * size(means), 2 * scatter / np.sqrt(counts)) + 1e-6
    shapes = _shapes(steady, means, allowed) if watts >= IDLE_WATTS else [steady]
    amounts = _fewest_amounts(shapes, means, allowed / 2)
    slow = variability.slow * np.minimum(size(means) / size(steady), 1)  # less, early in a ramp
    doubt = np.sqrt((variability.noise**2 + variability.flutter**2) / counts + slow**2)
    slack = np.maximum(_TOLERANCE * len(shapes) * size(means), 3 * doubt * size(steady))
    copy = cycles.voltage[settled].mean(axis=0)
    circuits = []
    for shape, amount in zip(shapes, amounts.T, strict=True):
        is_steady, scale = shape is steady, volts * shape[1].real
        noise = 3 * scatter / np.sqrt(len(shape) * len(current[settled]))
        faint = noise if is_steady else max(noise, _ROUGH * float(size(shape)))
        keys: Keys = {
            "kind": "traced_rectifier" if regulated else "traced",
            "watts": rounded(watts, 4) if is_steady else _LEAST_WATTS,
        }
        if regulated:
            keys["hold_up"] = rounded(hold_up, 2) if is_steady else 0
        if is_steady:
            shares = {"flutter": variability.flutter, "restless": variability.slow}
            keys |= {name: rounded(share, 2) for name, share in shares.items() if share >= 0.001}
            keys |= {"half_cycles": [rounded(round(share, 2), 2) for share in pattern]} if repeat > 1 else {}
        keys |= _waveform(shape, copy, faint)
        final = scale if is_steady else 0
        if course := _course(times, amount * scale, final, slack / size(shape) * scale):
            keys["course"] = course
        if is_steady or course:
            circuits.append(keys)
    return circuits, variability


def rounded(value: float, digits: int) -> float:
    """Return the value to significant digits, as an int if it is whole, so that the file reads well."""
    number = float(f"{value:.{digits}g}")
    return int(number) if number.is_integer() else number


def _is_rectifier(current: Phasors) -> bool:
    """Return whether the current is narrow pulses in both half cycles. A dimmer's would lag."""
    first, second, third = np.abs(current[1:4])
    return bool(third > 0.58 * first > 3 * second and np.angle(current[1]) > -0.2)


def _consuming(current: Phasors) -> Phasors:
    """Return the current, rotated just enough to draw power, since a circuit is sized by its watts."""
    turned = current.copy()
    turned[1] = max(abs(current[1]), 1e-6) * np.exp(1j * np.clip(np.angle(current[1]), -_STEEPEST, _STEEPEST))
    return turned


def _variability(current: Phasors, ages: Floats, before: Phasors) -> Variability:
    """Return a stage's variability. Noise moves the fundamental every way, a load only along itself."""
    late, ages = current[len(current) // 2 :, 1], ages[len(current) // 2 :]
    level = late.mean()
    if len(late) < 6 or not level:
        return Variability(0, 0, 0)
    shares = late / level
    long = ages[-1] - ages[0] > 1

    def variances(values: Floats) -> Floats:
        """Return the cycle-to-cycle and the slower variance, about a trend that is part of the course."""
        time = np.linspace(-1, 1, len(values))
        rest = values - np.polyval(np.polyfit(time, values, 1 if long else 2), time)
        quick = (np.median(np.abs(np.diff(rest))) / 0.6745) ** 2 / 2
        whole = np.minimum(rest**2, 25 * np.median(rest**2)).mean()  # a spike is no slow variation
        return np.array([quick, max(whole - quick, 0)])

    noise = variances(shares.imag)
    if len(before) >= 6:
        noise = np.maximum(noise, variances((before[:, 1] / level).real))
    flutter, slow = np.sqrt(np.maximum(variances(shares.real) - noise, 0))
    if long:  # the end of a ramp is no straight line either, but a variable load still varies after it
        slow = min(slow, 3 * np.sqrt(max(variances(shares.real[len(shares) // 2 :])[1] - noise[1], 0)))
    slow = min(slow, 0.5) if long else 0
    most, last = (current[part, 1].mean() for part in (_most_of(len(current)), steady_part(len(current))))
    wanders = slow > _VARIABLE_LOAD and abs(most - last) < 3 * slow * abs(level)
    return Variability(float(np.sqrt(noise.sum())), min(flutter, 0.1), slow, bool(wanders))


def _spans(ages: Floats, falls: list[float]) -> list[int]:
    """Return the bounds of spans of cycles that grow with age, and start afresh at each fall."""
    restarts = sorted({0, len(ages), *ages.searchsorted(falls).tolist()})
    bounds = [0]
    for start, stop in pairwise(restarts):
        while bounds[-1] < stop:
            length = min(round((bounds[-1] - start) * (_GROWTH - 1)), (stop - bounds[-1]) // 2)
            fine = stop < len(ages) or stop - bounds[-1] > len(ages) // 4
            bounds.append(bounds[-1] + max(length, 1) if fine else stop)
    return bounds


def _amounts(shapes: list[Phasors], means: Phasors) -> Floats:
    """Return how much of each shape (columns) makes up each mean (rows)."""

    def weighed(currents: Phasors) -> Floats:
        return np.hstack([currents[:, 1:].real, currents[:, 1:].imag, _WATTS_WEIGHT * currents[:, 1:2].real])

    basis = weighed(np.array(shapes)).T
    return np.array([nnls(basis, mean)[0] for mean in weighed(means)])


def _fewest_amounts(shapes: list[Phasors], means: Phasors, allowed: Floats) -> Floats:
    """Return the amounts of the fewest shapes that fit, or similar shapes would swap places at random."""
    amounts = _amounts(shapes, means)
    allowed = np.hypot(allowed, size(means - amounts @ np.array(shapes)))
    for count in range(len(shapes) - 1, 0, -1):
        fewer = _amounts(shapes[:count], means)
        enough = size(means - fewer @ np.array(shapes[:count])) <= allowed
        amounts[enough] = np.pad(fewer, ((0, 0), (0, len(shapes) - count)))[enough]
    return amounts


def _shapes(steady: Phasors, means: Phasors, allowed: Floats) -> list[Phasors]:
    """Return the steady current, and those of the spans that best explain the rest of the start."""
    # The first cycle's shape depends on the closing angle, so it counts only for the power of an inrush.
    first = int(means[0, 1].real < 2 * means[1:, 1].real.max(initial=0))

    def misfit(shapes: list[Phasors]) -> float:
        left = (size(means - _amounts(shapes, means) @ np.array(shapes)) / allowed) ** 2
        return float(np.log(np.maximum(left[first:], 1)).sum())

    shapes = [steady]
    candidates = [_consuming(mean) for mean in means[first:60] if size(mean) > 0.2 * size(steady)]
    while candidates and len(shapes) < _MOST_SHAPES and (present := misfit(shapes)) > 3:
        best = min(candidates, key=lambda shape: misfit([*shapes, shape]))
        if misfit([*shapes, best]) > present - 3:
            break
        shapes.append(best)
    return shapes


def _waveform(current: Phasors, voltage: Phasors, faint: float) -> Keys:
    """Return the keys that describe the current's shape, without harmonics under `faint` amperes."""
    first = abs(current[1])
    if size(current - voltage * first / abs(voltage[1])) < _RESISTIVE * first:
        return {}
    orders = np.arange(len(current))
    phases = (np.degrees(np.angle(current)) - 90 * (orders - 1) + 180) % 360 - 180
    keys: Keys = {"lag": rounded(-phases[1], 4 if abs(phases[1]) > 60 else 3)}
    if (np.abs(current[2]) ** 2) > 0.15**2 * first**2:  # with like half cycles, a mean is the sensor's
        keys["direct"] = rounded(np.clip(current[0].real / first / np.sqrt(2), -2, 2), 2)
    harmonics = {
        order: {"share": min(round(float(abs(current[order]) / first), 3), 2), "phase": round(phases[order])}
        for order in range(2, len(current))
        if abs(current[order]) > max(_FAINTEST * first, 0.01 * size(current) * (order % 2 == 0), faint)
    }
    return keys | ({"harmonics": harmonics} if harmonics else {})


def _course(times: Floats, watts: Floats, steady: float, slack: Floats) -> dict[float, float]:
    """Return a few points whose straight lines pass within `slack` of each span, up to where it settles."""
    unsettled = np.flatnonzero(np.abs(watts - steady) > slack)
    if not len(unsettled):
        return {}
    last = min(int(unsettled[-1]) + 1, len(times) - 1)
    watts = np.append(watts[:last], steady)
    times, slack, kept = times[: last + 1], slack[: last + 1], sorted({0, last})

    def errors(points: list[int]) -> Floats:
        return np.abs(watts - np.interp(times, times[points], watts[points])) / np.maximum(slack, 1e-9)

    while errors(kept).max() > 1:
        kept = sorted([*kept, int(errors(kept).argmax())])
    for point in kept[:-1]:
        if errors(fewer := [other for other in kept if other != point]).max() <= 1:
            kept = fewer
    return {rounded(round(times[n], 3), 4): rounded(round(watts[n], 2), 4) for n in kept}
