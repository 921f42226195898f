"""Measures a step in standard deviations of all else that moves the bus's current."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hil.messages import Floats
from hil.nilm.bus import (
    CURRENT,
    EVEN,
    GUARD,
    IDENTITY,
    ORDERS,
    SCALES,
    SIZE,
    VOLTS,
    BusHistory,
    Noise,
    harmonic_squares,
    norm,
    pair_sums,
    white_variance,
)
from hil.nilm.detect.parameters import DetectorParameters

_HIGH = slice(4, SIZE)  # from the 5th harmonic, which only rectifiers draw much of
_PLAIN = 10.0  # times the white noise, from which a variance is plainly a load's
_SHRUNK = np.repeat(ORDERS > 1, 2) + 0.1


@dataclass(frozen=True, slots=True, eq=False)
class HeavyTailedNoise:
    """The measured noise, widened where it is a variable load's. Each array has a row for each scale."""

    measured: Noise
    covariance: Floats
    variable: Floats
    """The variable loads' part of the measured covariance."""
    floored: Floats
    """The measured covariance, with a floor."""

    @classmethod
    def of(cls, noise: Noise, current: Floats, parameters: DetectorParameters) -> "HeavyTailedNoise":
        measured = noise.covariance
        floored = measured + IDENTITY * (_PLAIN * noise.white)[:, None, None]
        high, variances = measured[:, _HIGH], measured.diagonal(0, 1, 2)
        variable = high.mT @ np.linalg.solve(floored[:, _HIGH, _HIGH], high)
        if parameters.variable:
            excess = np.maximum(variances.sum(axis=1) - 2 * SIZE * noise.white, 0)
            share = excess / (excess + parameters.variable**2 * (current @ current) + SIZE * noise.white)
            variable += (measured - variable) * share[:, None, None]
        independent = parameters.shrinkage * pair_sums(np.abs(variances)) * _SHRUNK
        covariance = measured + parameters.tails * variable + IDENTITY * independent[:, None]
        return cls(noise, covariance, variable, floored)


class Step:
    """The detail of one scale that ends before the cycle `stop`."""

    def __init__(self, history: BusHistory, level: int, stop: int, detail: Floats) -> None:
        self.level, self.scale, self.stop, self._history = level, int(SCALES[level]), stop, history
        self.detail, self.before_stop = detail, stop - self.scale - GUARD
        self.earlier = self.points(
            max(self.before_stop - self.scale, history.since(stop - 1)), self.before_stop
        )
        self.later = self.points(stop - self.scale, stop)

    def points(self, start: int, stop: int) -> Floats:
        """Return these cycles without the trend that came before it."""
        return self._history.detrended(start, stop, self.before_stop - 1)

    @cached_property
    def before(self) -> Floats:
        before: Floats = self.earlier.sum(axis=0) / len(self.earlier)
        return before

    @cached_property
    def after(self) -> Floats:
        """The mean of its later half. If that is one cycle, an alternation on both sides is taken out."""
        after: Floats = self.later[self.scale // 2 :].sum(axis=0) * (2 / self.scale)
        if not self.level:
            was, now = self.earlier[-1] - self.before, (self.later[1] - self.later[0]) / 2
            after -= was.clip(np.minimum(now, 0), np.maximum(now, 0))
        return after

    @property
    def volts(self) -> float:
        return float(self.before[VOLTS])

    @property
    def standing(self) -> Floats:
        return min(self.before[CURRENT], self.after[CURRENT], key=norm)

    @property
    def adds_current(self) -> bool:
        """Whether the loads draw more after it, whatever a generator gives."""
        exported = self._history.exported(self.stop - 1)
        return bool(self.detail[CURRENT].dot(self.later[-1, CURRENT]) + self.detail[0] * exported > 0)

    def halves(self, weights: Floats) -> list[float]:
        """Return the median of each half of each side, along these weights and from the level before."""
        sides = [side[:, CURRENT].dot(weights).tolist() for side in (self.earlier, self.later)]
        base, medians = sum(sides[0]) / len(sides[0]), []
        for along in sides:
            for half in (sorted(along[: len(along) // 2]), sorted(along[len(along) // 2 :])):
                medians.append((half[len(half) // 2] + half[(len(half) - 1) // 2]) / 2 - base)
        return medians

    def change(self, noise: Noise) -> Floats:
        """Return the step in the current, without what the voltage's usual wander explains."""
        usual = 3 * noise.wander[self.level]
        change: Floats = self.detail[CURRENT] - noise.slope[self.level] * min(
            max(self.detail[VOLTS], -usual), usual
        )
        return change

    def covariance(self, noise: HeavyTailedNoise, jump: float, parameters: DetectorParameters) -> Floats:
        """Return its covariance if nothing switched. `jump` is what is left of the latest one, in amperes."""
        level, measured = self.level, noise.measured
        few = parameters.few_samples / max(measured.samples[level] / self.scale, 1)
        lull, short = self._lull(noise, parameters), (1 + self.scale / len(self.earlier)) / 2
        white = measured.white[level]
        moved = self.after[VOLTS] - self.volts
        own = max(-parameters.impedance * (self.after[0] - self.before[0]) * np.sign(moved), 0)
        unusual = max(abs(moved) - own - 3 * measured.wander[level], 0) / self.volts
        covariance: Floats = noise.covariance[level] * (lull * short * (1 + few / 2))
        covariance.flat[:: SIZE + 1] += (
            max(white * (1.3 - lull + few), parameters.burst * self._white() - 2 * white)
            + (parameters.sag * unusual) ** 2 * harmonic_squares(self.standing)
            + (parameters.settling * jump) ** 2
        )
        covariance[0, 0] += (parameters.alternating * norm((self.earlier[-1] - self.earlier[-2])[EVEN])) ** 2
        if (trend := self._history.trend(self.before_stop - 1)) is not None:
            covariance += np.outer(doubt := parameters.trend * (self.scale + GUARD) * trend[CURRENT], doubt)
        return covariance

    def _lull(self, noise: HeavyTailedNoise, parameters: DetectorParameters) -> float:
        """Return the share of the noise that a fall leaves: a variable load's stops with it."""
        if not parameters.lull or self.scale < SCALES[-1] or self.detail[0] >= 0:
            return 1.0
        earlier = self._history.between(
            max(self.before_stop - 2 * self.scale, self._history.since(self.stop - 1)), self.before_stop
        )
        along = np.linalg.solve(noise.floored[self.level], self.detail[CURRENT])
        was, now = (np.var(side[:, CURRENT] @ along) for side in (earlier, self.later[1:]))
        return float(min(parameters.lull * now / (was + 1e-18), 1))

    def _white(self) -> float:
        """Return the white noise on the later side. A load's even harmonics either step or move."""
        even = self.later[:, EVEN]
        # A hob's alternation cancels in a pair of cycles, whose mean has about two thirds of the variance.
        stepped = white_variance(((even[-1] + even[-2]) / 2 - self.before[EVEN]) ** 2) * 1.5
        moving = white_variance(((even[1:] - even[:-1]) ** 2).sum(axis=0)) / (2 * self.scale - 2)
        return min(stepped, moving) * 2 / self.scale


def _load_shapes() -> Floats:
    """Return the current vectors of one active ampere of heaters, motors, rectifiers and magnetrons."""
    angles = np.linspace(-90, 90, 180, endpoint=False)
    sines = [np.cos(np.radians(angles - lag)) for lag in (-80, -20, 0, 25, 50, 70)]
    pulses = [
        np.cos(np.pi * np.clip((angles + lead) / width, -0.5, 0.5))
        for lead in (0, 8, 16, 24)
        for width in (20, 35, 55, 90)
    ]
    peaked = [
        np.cos(np.radians(angles - lag)) + 0.3 * np.cos(np.radians(3 * angles - lag)) for lag in (0, 15, 35)
    ]
    phasors = np.array([*sines, *pulses, *peaked]) @ np.exp(-1j * np.outer(np.radians(angles), ORDERS))
    shapes: Floats = phasors.view(np.float64) / phasors[:, :1].real
    return shapes


_SHAPES = _load_shapes().T.copy()


class MatchedFilters:
    """Weights that measure a change in standard deviations, for each shape of load and each `covariance`."""

    def __init__(self, covariance: Floats) -> None:
        self.precision = np.linalg.inv(covariance)
        weights = self.precision @ _SHAPES
        self.amperes = (weights * _SHAPES).sum(axis=-2) ** -0.5
        """The active current of one standard deviation of each shape."""
        self.weights = weights * self.amperes[..., None, :]
