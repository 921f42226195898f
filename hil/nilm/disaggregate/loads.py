"""A running load, and what is expected of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hil.messages import READING_PERIOD, Floats
from hil.nilm.bus import IDENTITY, SIZE, at_voltage, harmonic_squares, norm
from hil.nilm.disaggregate.parameters import DisaggregatorParameters, Likeness
from hil.nilm.identify import parameters as identification
from hil.nilm.identify.distance import start_to_start
from hil.nilm.identify.transitions import TaughtStage


@dataclass(frozen=True, eq=False)
class StageModel:
    """A taught stage of the appliance in a `column`, as the Kalman filter expects it to behave."""

    column: int
    taught: TaughtStage
    parameters: DisaggregatorParameters

    def level(self, volts: float) -> Floats:
        return at_voltage(self.taught.level, np.float64(volts / self.taught.volts))

    @cached_property
    def transient(self) -> Floats:
        """Its taught course less its level, with a last row of zeros for all later readings."""
        return np.vstack([self.taught.course - self.taught.level, np.zeros(SIZE)])

    @cached_property
    def wander(self) -> Floats:
        return max(self.taught.wander, self.parameters.least_wander * self.taught.level, key=norm)

    @cached_property
    def reach(self) -> Floats:
        """The covariance of a jump within the stage, as when a charger is turned down: twice its range."""
        return 4 * self.taught.covariance + _spread(self.taught.level, 0, 0.01)

    def spread(self, current: Floats, likeness: Likeness) -> Floats:
        """Return the covariance of a current of its kind, from one start to another."""
        return _spread(current, likeness.size, likeness.shape**2) + 4 * np.outer(self.wander, self.wander)


def unknown_spread(current: Floats) -> Floats:
    """Return the covariance of an unknown load that may explain this current."""
    spread: Floats = IDENTITY * (current @ current + 1e-6)
    return spread


def _spread(current: Floats, size: float, shape: float) -> Floats:
    variances = shape * start_to_start(current, identification.PARAMETERS)
    variances[:2] = (0.02 * norm(current)) ** 2 * shape * np.array([0.1, 1])
    spread: Floats = size**2 * np.outer(current, current) + np.diag(variances)
    return spread


@dataclass(frozen=True, slots=True, eq=False)
class Load:
    """A load that runs `since` a time. Its `model` is None if it is unknown."""

    model: StageModel | None
    since: float
    level: Floats
    """Its settled current, as it was expected at its start."""
    wander: Floats
    """The current by which it is first expected to move in a second."""
    gain: float = 1.0
    """Its taught transient is scaled by this."""

    def transient(self, times: Floats) -> tuple[Floats, Floats] | None:
        """Return how far it lies from its level in these readings, and the last one's covariance."""
        if self.model is None:
            return None
        course, rules = self.model.transient, self.model.parameters
        readings = (times - self.since) / READING_PERIOD
        if readings[0] > rules.pace * len(course):
            return None
        last = len(course) - 1
        near = course[
            [
                min(max(round(readings[-1] * pace + shift), 0), last)
                for pace, shift in ((1 / rules.pace, -1), (1, 0), (rules.pace, 1))
            ]
        ]
        near = near * (rules.course * self.gain)
        covariance = near.T @ near + np.diag(rules.shape**2 * harmonic_squares(near).sum(axis=0))
        return self.gain * course[
            np.minimum(np.maximum(np.rint(readings), 0), last).astype(np.intp)
        ], covariance
