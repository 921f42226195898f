"""A Kalman filter of the current vector of each running load, whose sum is the mains."""

from dataclasses import dataclass, replace

import numpy as np

from hil.messages import Floats
from hil.nilm.bus import IDENTITY, SIZE, harmonic_squares
from hil.nilm.disaggregate.loads import Load
from hil.nilm.disaggregate.parameters import DisaggregatorParameters

NOTHING = np.zeros(SIZE)
_QUIET = 2e-3  # amperes by which `other` may wander in a second, however little it draws


@dataclass(frozen=True, slots=True, eq=False)
class Move:
    """One load's change. Row `row` of the belief stops or becomes `load`; without a row, `load` starts."""

    row: int | None
    load: Load | None
    current: Floats
    """The new load's settled current or, if `added`, what the row gains."""
    covariance: Floats
    added: bool = False


def stop(row: int) -> Move:
    return Move(row, None, NOTHING, 0 * IDENTITY)


@dataclass(frozen=True, slots=True, eq=False)
class Belief:
    """The settled currents of the running loads, a row each. Row 0 is `other`, which never stops."""

    loads: tuple[Load, ...]
    currents: Floats
    covariance: Floats
    """Indexed by load, harmonic, load and harmonic."""
    usual: Floats
    """The current about which each load wanders, which follows it slowly."""
    wander_gains: Floats
    """The factor that has been learned on the variance of each load's wander."""
    other_wander: Floats
    """The covariance by which `other` wanders in a second."""

    @classmethod
    def at_start(cls, mains: Floats, parameters: DisaggregatorParameters) -> "Belief":
        other, currents = Load(None, -np.inf, np.zeros(SIZE), np.zeros(SIZE)), mains[None]
        wander = IDENTITY * parameters.unknown_wander**2 * harmonic_squares(mains)
        return cls((other,), currents, np.zeros((1, SIZE, 1, SIZE)), currents, np.ones(1), wander)

    @property
    def wander(self) -> Floats:
        """The current by which each load moves in a second."""
        wander: Floats = np.array([load.wander for load in self.loads]) * np.sqrt(self.wander_gains)[:, None]
        return wander

    def process_noise(self, seconds: float, sag: float, parameters: DisaggregatorParameters) -> Floats:
        """Return each load's covariance over a time in which the voltage has moved by the share `sag`."""
        creep = parameters.least_wander * seconds**0.5
        levels = np.array([self.currents[0], *(load.level for load in self.loads[1:])])
        axes = np.stack([self.wander * seconds**0.5, levels * np.hypot(sag, creep)], axis=1)
        noise: Floats = axes.transpose(0, 2, 1) @ axes
        mains = harmonic_squares(self.currents.sum(axis=0)) * (np.arange(SIZE) > 1)
        floor = harmonic_squares(levels[0]) * (4 * creep**2 + sag**2) + mains * (
            parameters.mains_shape**2 * seconds
        )
        noise[0] += self.other_wander * seconds + IDENTITY * (floor + (_QUIET / 10) ** 2 * seconds)
        return noise

    def transients(self, times: Floats, parameters: DisaggregatorParameters) -> tuple[Floats, Floats]:
        """Return how far each load lies from its level in each reading, and each one's covariance of that."""
        transients = np.zeros((len(times), len(self.loads), SIZE))
        noise = IDENTITY * harmonic_squares(self.wander * parameters.shape)[:, None]
        for row, load in enumerate(self.loads):
            if own := load.transient(times):
                transients[:, row] = own[0]
                noise[row] += own[1]
        return transients, noise

    def expected(self, transients: Floats, readings: int) -> Floats:
        """Return the mean current of the mains in the last one or two readings."""
        mains: Floats = (self.currents + (transients[-1] + transients[-readings]) / 2).sum(axis=0)
        return mains

    def predicted(self, noise: Floats, seconds: float, parameters: DisaggregatorParameters) -> "Belief":
        """Return the belief some time later. The more a load wanders, the sooner it is back at its usual."""
        reach = 2 * parameters.reach**2 * (self.usual**2).sum(axis=1) + 1e-12
        kept, rows = np.exp(-seconds * (self.wander**2).sum(axis=1) / reach), np.arange(len(noise))
        covariance = self.covariance * np.outer(kept, kept)[:, None, :, None]
        covariance[rows, :, rows] += noise
        apart = self.currents - self.usual
        usual = self.usual - apart * np.expm1(-seconds / parameters.usual_seconds)
        return replace(self, currents=self.usual + kept[:, None] * apart, covariance=covariance, usual=usual)

    def sum_after(self, move: Move, cross: Floats) -> tuple[Floats, Floats]:
        """Return by how much a move changes the sum of the currents, and its covariance.

        `cross` is each load's covariance with that sum.
        """
        if (row := move.row) is None or move.added:
            return move.current, move.covariance
        lost = cross[row] + cross[row].T - self.covariance[row, :, row]
        return move.current - self.currents[row], move.covariance - lost

    def after(self, move: Move) -> "Belief":
        """Return the belief once a load has changed."""
        loads, count, row = list(self.loads), len(self.loads), move.row
        kept = [each for each in range(count) if each != row or move.added]
        rows = kept + [0] * bool(move.load and not move.added)
        currents, usual, wander_gains = self.currents[rows], self.usual[rows], self.wander_gains[rows]
        loads, covariance = [loads[each] for each in rows], self.covariance[rows][:, :, rows]
        if move.load:
            own = row if move.added and row is not None else -1
            if not move.added:
                currents[own] = usual[own] = covariance[own] = covariance[:, :, own] = 0
            currents[own] += move.current
            usual[own] += move.current
            covariance[own, :, own] += move.covariance
            wander_gains[own], loads[own] = wander_gains[own] if move.load is loads[own] else 1, move.load
        return Belief(tuple(loads), currents, covariance, usual, wander_gains, self.other_wander)

    def deviation(self, residual: Floats, noise: Floats) -> float:
        """Return the squared deviation of a residual of the mains, whose own covariance is `noise`."""
        return float(residual @ np.linalg.solve(self.covariance.sum(axis=(0, 2)) + noise, residual))

    def updated(
        self,
        residual: Floats,
        noise: Floats,
        process: Floats,
        seconds: float,
        parameters: DisaggregatorParameters,
    ) -> "Belief":
        """Return the belief once the mains has shown this `residual`, whose own covariance is `noise`.

        It also learns how far each load wanders, from how much of the residual lies in its direction.
        """
        cross = self.covariance.sum(axis=2)
        precision = np.linalg.inv(cross.sum(axis=0) + noise)
        weights, flat = precision @ residual, cross.reshape(-1, SIZE)
        covariance = self.covariance - (flat @ precision @ flat.T).reshape(self.covariance.shape)
        wander = self.wander
        seen = np.minimum((wander @ weights) ** 2 / (((wander @ precision) * wander).sum(axis=1) + 1e-18), 9)
        wander_gains = self.wander_gains * (1 + parameters.learning * (seen - 1))
        wander_gains = np.minimum(
            np.maximum(wander_gains, parameters.most_wander**-1), parameters.most_wander**2
        )
        moved = process[0] @ weights
        other = (
            self.other_wander
            + parameters.learning
            * (np.outer(moved, moved) - process[0] @ precision @ self.other_wander * seconds)
            / seconds
        )
        other = (other + other.T) / 2
        most = (0.3 * np.sqrt(self.currents[0] @ self.currents[0]) + _QUIET) ** 2
        other *= min(most / (np.trace(other) + 1e-18), 1)
        return Belief(
            self.loads,
            self.currents + cross @ weights,
            (covariance + covariance.transpose(2, 3, 0, 1)) / 2,
            self.usual,
            wander_gains,
            other,
        )
