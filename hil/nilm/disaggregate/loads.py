"""A running load, and what is expected of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from hil.messages import READING_PERIOD, Floats
from hil.nilm.bus import IDENTITY, SIZE, harmonic_squares, norm, pair_sums, voltage_exponent
from hil.nilm.disaggregate.parameters import DisaggregatorParameters, Likeness
from hil.nilm.identify import parameters as identification
from hil.nilm.identify.distance import start_to_start
from hil.nilm.identify.transitions import TaughtStage

RISING = 1.5
"""Seconds after its edge in which a stage may still be rising to its level."""


@dataclass(frozen=True, eq=False)
class StageModel:
    """A taught stage of the appliance in a `column`, as the Kalman filter expects it to behave."""

    column: int
    taught: TaughtStage
    parameters: DisaggregatorParameters
    left: "StageModel | None" = None
    """The stage from which it was entered in teaching."""

    def started(self, time: float, volts: float) -> "Load":
        """Return the load of a start at this time and voltage."""
        gain = (volts / self.taught.volts) ** self.exponent
        return Load(self, time, gain * self.taught.level, self.wander, gain)

    def step_from(self, left: "StageModel | None", volts: float) -> Floats | None:
        """Return the current that it adds to another stage, unless less than that runs on through both."""
        if not left or left.taught.number == self.taught.number:
            return None
        step = (level := self.started(0, volts).level) - left.started(0, volts).level
        return step if norm(step) <= norm(level) else None

    @cached_property
    def step(self) -> Floats | None:
        """The current that it added in teaching, unless less than that ran on through its edge."""
        return self.step_from(self.left, self.taught.volts)

    @cached_property
    def exponent(self) -> float:
        """The voltage exponent that its shape suggests."""
        return float(voltage_exponent(self.taught.level))

    @cached_property
    def transient(self) -> Floats:
        """Its taught course less its level, with a last row of zeros for all later readings."""
        return np.vstack([self.taught.course - self.taught.level, np.zeros(SIZE)])

    @cached_property
    def wander(self) -> Floats:
        rules, taught = self.parameters, self.taught
        share = min(rules.rise_wander, rules.rise_amperes / (norm(taught.rise) + 1e-9))
        return max(taught.wander, rules.least_wander * taught.level, share * taught.rise, key=norm)

    @cached_property
    def reach(self) -> Floats:
        """The covariance of a jump within the stage, as when a charger is turned down."""
        if not self.taught.varies:
            return self.parameters.jump**2 * np.outer(self.wander, self.wander)
        return 4 * self.taught.covariance + self.settings + 0.01 * self._spreads[1]

    @cached_property
    def settings(self) -> Floats:
        """The covariance of its current over the levels to which it may be set."""
        return np.outer(self.taught.rise, self.taught.rise) / 4

    @cached_property
    def range(self) -> Floats:
        """The covariance of its current about its taught level, in any run and at any time."""
        rules, level = self.parameters, self.taught.level
        share = min(rules.roam * norm(self.wander) / norm(level), rules.reach)
        return self.spread(rules.likenesses[0]) + share**2 * self._spreads[0] + self.modulation

    @cached_property
    def modulation(self) -> Floats:
        """The part of that by which a variable load moves of itself."""
        return np.outer(rise := self.parameters.reach * self.taught.rise, rise)

    def may_be_set_to(self, current: Floats) -> bool:
        """Return whether it is a variable load that has this current at one of its settings."""
        rules, apart = self.parameters, current - self.taught.level
        if not self.taught.varies or current[0] < rules.lowest_setting * self.taught.level[0]:
            return False
        return bool(apart @ np.linalg.solve(self.range + self.settings, apart) < rules.recognised * SIZE)

    @cached_property
    def shape_precision(self) -> Floats:
        """What gives the squared deviation of a current from its taught shape, whatever its size."""
        precision = np.linalg.inv(self.range)
        along = precision @ self.taught.level
        shape: Floats = precision - np.outer(along, along) / (along @ self.taught.level)
        return shape

    def spread(self, likeness: Likeness, step: Floats | None = None) -> Floats:
        """Return the covariance of its level, or of a `step` into it, from one start to another."""
        size, shape, wander = self._spreads if step is None else _spreads(step, self.wander)
        return likeness.size**2 * size + likeness.shape**2 * shape + wander

    @cached_property
    def _spreads(self) -> tuple[Floats, Floats, Floats]:
        return _spreads(self.taught.level, self.wander)


def unknown_spread(current: Floats) -> Floats:
    """Return the covariance of an unknown load that may explain this current."""
    spread: Floats = IDENTITY * (current @ current + 1e-6)
    return spread


def _spreads(current: Floats, wander: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the covariances of a current's size, shape and wander."""
    variances = start_to_start(current, identification.PARAMETERS)
    variances[:2] = (0.02 * norm(current)) ** 2 * np.array([0.1, 1])
    # A slow sensor lacks the higher harmonics, which may be as large as the last that it has.
    lacking = (squares := harmonic_squares(current)) == 0
    unseen = np.diag(lacking * 2 * squares[~lacking][-1:].sum())
    return np.outer(current, current), np.diag(variances), 4 * np.outer(wander, wander) + unseen


@dataclass(frozen=True, slots=True, eq=False)
class Load:
    """A load that runs `since` a time. Its `model` is None if it is unknown."""

    model: StageModel | None
    since: float
    level: Floats
    """Its settled current, as it was expected at its start. That of `other` is the first mains."""
    wander: Floats
    """The current by which it is first expected to move in a second."""
    gain: float = 1.0
    """Its taught transient is scaled by this."""
    part_of: StageModel | None = None
    """For an unknown load, the taught start of which it has proved to be a circuit, or another setting."""

    @property
    def column(self) -> int | None:
        return self.model.column if self.model else None

    @property
    def stage(self) -> int:
        return self.model.taught.number if self.model else 0

    @property
    def varies(self) -> bool:
        return bool(self.model and self.model.taught.varies)

    @property
    def was_seen(self) -> bool:
        """Whether its start is known. If not, its name is no more than the best fit."""
        return self.since > -inf

    @property
    def settled_at(self) -> float:
        """When even a slow start has run its taught course."""
        model = self.model
        return self.since + model.parameters.pace * len(model.transient) * READING_PERIOD if model else -inf

    def transient(self, times: Sequence[float]) -> tuple[Floats, Floats]:
        """Return how far it lies from its level in these readings, and the last one's covariance."""
        if not (model := self.model):
            return np.zeros((len(times), SIZE)), 0 * IDENTITY
        last, pace = len(model.transient) - 1, model.parameters.pace
        ages = [(time - self.since) / READING_PERIOD for time in times]
        ages += ages[-1] / pace - 1, ages[-1], ages[-1] * pace + 1
        course = model.transient.take([min(max(round(age), 0), last) for age in ages], 0) * self.gain
        near = course[-3:] * model.parameters.course
        covariance = near.T @ near
        covariance.flat[:: SIZE + 1] += model.parameters.shape**2 * pair_sums(covariance.diagonal())
        return course[:-3], covariance


class Loads(tuple[Load, ...]):
    """The loads that run, with what every step of the filter asks of them."""

    @cached_property
    def wanders(self) -> Floats:
        return np.array([load.wander for load in self])

    @cached_property
    def levels(self) -> Floats:
        return np.array([load.level for load in self])

    @cached_property
    def settled_at(self) -> list[float]:
        return [load.settled_at for load in self]

    @cached_property
    def unknown(self) -> list[int]:
        """The rows of the unknown loads, without `other`."""
        return [row for row, load in enumerate(self) if row and not load.model]

    @cached_property
    def rows(self) -> dict[int, int]:
        """The row of each running appliance, by its column."""
        return {load.model.column: row for row, load in enumerate(self) if load.model}
