"""A Kalman filter of the current vector of each running load, whose sum is the mains."""

from dataclasses import dataclass, replace
from math import exp, expm1

import numpy as np

from hil.messages import Floats
from hil.nilm.bus import CURRENT, IDENTITY, SIZE, harmonic_squares, norm
from hil.nilm.disaggregate.habits import Habits
from hil.nilm.disaggregate.intervals import DEEP_SAG, Interval
from hil.nilm.disaggregate.loads import Load, Loads
from hil.nilm.disaggregate.parameters import DisaggregatorParameters

NOTHING = np.zeros(SIZE)
_EXPONENT, _STATE = SIZE, SIZE + 1  # the last column of a load's state, and their number
_MOST_EXPONENT = 1.2  # a load's own moves sag the voltage, which would pass for a larger one
_SWING = np.array([1, 1, -1, -1]) / 8**0.5  # has the white noise of two readings' mean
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
    likeness: int | None = None
    """For a start, which of the `likenesses` it assumes."""


def stop(row: int) -> Move:
    return Move(row, None, NOTHING, 0 * IDENTITY)


@dataclass(frozen=True, slots=True, eq=False)
class Belief:
    """The settled currents of the running loads, a row each. Row 0 is `other`, which never stops."""

    loads: Loads
    states: Floats
    """Each load's current vector and its voltage exponent, the power of the voltage that it goes as."""
    covariance: Floats
    """Indexed by load, column, load and column."""
    usual: Floats
    """The current about which each load wanders, which follows it slowly."""
    wander_gains: Floats
    """The factors that have been learned on the variance of each load's wander, and of its flutter."""
    other_wander: Floats
    """The covariance by which `other` wanders in a second."""
    habits: Habits

    @classmethod
    def at_start(cls, mains: Floats, parameters: DisaggregatorParameters) -> "Belief":
        loads, covariance = Loads([Load(None, -np.inf, mains, NOTHING)]), np.zeros((1, _STATE, 1, _STATE))
        covariance[0, _EXPONENT, 0, _EXPONENT] = 1
        wander = IDENTITY * parameters.unknown_wander**2 * harmonic_squares(mains)
        return cls(
            loads,
            np.append(mains, 0)[None],
            covariance,
            mains[None],
            np.ones((1, 2)),
            wander,
            Habits(parameters),
        )

    @property
    def currents(self) -> Floats:
        return self.states[:, CURRENT]

    @property
    def exponents(self) -> Floats:
        return self.states[:, _EXPONENT:]

    def covariance_of(self, *rows: int) -> Floats:
        """Return that of these rows' whole current."""
        covariance: Floats = self.covariance.take(rows, 0).sum(axis=0).take(rows, 1).sum(axis=1)
        return covariance[CURRENT, CURRENT]

    @property
    def wander(self) -> Floats:
        """The current by which each load moves in a second."""
        wander: Floats = self.loads.wanders * np.sqrt(self.wander_gains[:, :1])
        return wander

    def process_noise(self, interval: Interval, parameters: DisaggregatorParameters) -> Floats:
        """Return the covariance by which each load has moved since the last interval."""
        wander, seconds, sag = self.wander, interval.seconds, interval.sag
        drift = parameters.creep**2 * seconds + (parameters.sag * min(abs(sag), DEEP_SAG)) ** 2
        noise: Floats = wander[:, None] * (wander * seconds)[:, :, None]
        if abs(sag) > DEEP_SAG:
            noise += self.currents[:, None] * (self.currents * sag**2)[:, :, None]
        noise[0] += self.other_wander * seconds
        alone = harmonic_squares(self.currents) * drift
        alone[0] = 9 * alone[0] + (_QUIET / 10) ** 2 * seconds
        for row in self.loads.unknown:
            current, age = self.currents[row], max(interval.time[0] - self.loads[row].since, 0)
            inrush = parameters.unknown_inrush * exp(-2 * age)
            alone[row] += (harmonic_squares(current) + current @ current / 100) * inrush**2
        np.einsum("iaa->ia", noise)[:] += alone
        return noise

    def predicted(self, noise: Floats, interval: Interval, parameters: DisaggregatorParameters) -> "Belief":
        """Return the belief at an interval. The more a load wanders, the sooner it is back at its usual."""
        wander, usual, states = self.wander, self.usual, self.states.copy()
        seconds, sag = interval.seconds, interval.sag
        reach = np.vecdot(usual, usual) * (2 * parameters.reach**2 / seconds) + 1e-12
        kept = np.exp(-np.vecdot(wander, wander) / reach)[:, None]
        transition = np.eye(_STATE) * kept[:, None]
        transition[:, CURRENT, _EXPONENT], transition[:, _EXPONENT, _EXPONENT] = self.currents * sag, 1
        half = (transition @ self.covariance.reshape(len(kept), _STATE, -1)).reshape(-1, *states.shape)
        covariance = (transition @ half.transpose(1, 2, 0)).reshape(self.covariance.shape)
        np.einsum("iaib->iab", covariance)[:, CURRENT, CURRENT] += noise
        exponents = states[:, _EXPONENT:]
        follows = (1 + sag) ** np.maximum(
            np.minimum(exponents, _MOST_EXPONENT), -_MOST_EXPONENT, out=exponents
        )
        apart, usual = (self.currents - usual) * follows, usual * follows
        states[:, CURRENT] = usual + kept * apart
        usual -= apart * expm1(-seconds / parameters.usual_seconds)
        usual[1:] -= (self.loads.levels - usual)[1:] * expm1(-seconds / parameters.level_seconds)
        return Belief(
            self.loads, states, covariance, usual, self.wander_gains, self.other_wander, self.habits
        )

    def after(self, move: Move) -> "Belief":
        """Return the belief once a load has changed."""
        loads, count, row = list(self.loads), len(self.loads), move.row
        kept = [each for each in range(count) if each != row or move.added]
        rows = kept + [0] * bool(move.load and not move.added)
        states, usual, wander_gains = (
            each.take(rows, 0) for each in (self.states, self.usual, self.wander_gains)
        )
        loads, covariance = [loads[each] for each in rows], self.covariance.take(rows, 0).take(rows, 2)
        if move.load:
            own = row if move.added and row is not None else -1
            if not move.added:
                states[own] = usual[own] = covariance[own] = covariance[:, :, own] = 0
            states[own, CURRENT] += move.current
            usual[own] += move.current
            covariance[own, CURRENT, own, CURRENT] += move.covariance
            # What is new brings its own exponent, which its shape suggests to within 1.
            new = min(norm(move.current) / (norm(states[own, CURRENT]) + 1e-9), 1)
            for each in (
                states[own, _EXPONENT:],
                covariance[own, _EXPONENT],
                covariance[..., own, _EXPONENT],
            ):
                each *= 1 - new
            states[own, _EXPONENT] += new * move.load.model.exponent if move.load.model else 0
            covariance[own, _EXPONENT, own, _EXPONENT] += new**2
            wander_gains[own], loads[own] = wander_gains[own] if move.load is loads[own] else 1, move.load
        return Belief(Loads(loads), states, covariance, usual, wander_gains, self.other_wander, self.habits)

    def switched(self, move: Move) -> "Belief":
        """Return it after a move that happened and so forms a habit, unlike one that corrects it."""
        left, belief = self.loads[move.row or 0], self.after(move)
        column = (move.load or left).column
        if column is None or (move.load and move.likeness is None):
            return belief
        entered = move.load.stage if move.load else 0
        return replace(belief, habits=self.habits.after(column, left.stage, entered, move.likeness))


class Innovation:
    """What the mains shows in an interval beyond what a belief expects."""

    def __init__(self, belief: Belief, interval: Interval, parameters: DisaggregatorParameters) -> None:
        self.belief, self.interval, self._parameters = belief, interval, parameters
        count, times = len(belief.loads), interval.time.tolist()
        self.transients = np.zeros((len(times), count, SIZE))
        """How far each load lies from its level in each reading."""
        flutter = belief.loads.wanders * np.sqrt(belief.wander_gains[:, 1:] * parameters.flutter)
        self.noise = flutter[:, None] * flutter[:, :, None]
        """Each load's covariance about that."""
        np.einsum("iaa->ia", self.noise)[:] += harmonic_squares(belief.wander * parameters.shape)
        for row, settled_at in enumerate(belief.loads.settled_at):
            if times[0] <= settled_at:
                self.transients[:, row], noise = belief.loads[row].transient(times)
                self.noise[row] += noise
        self.cross = (
            belief.covariance[:, CURRENT].sum(axis=0).reshape(SIZE, -1).T.reshape(count, _STATE, SIZE)
        )
        """Each load's covariance with the sum of all."""
        expected = belief.currents + interval.mean(self.transients)
        self.step = interval.current - expected.sum(axis=0)
        self._white = self.noise.sum(axis=0) + interval.noise
        self.covariance = self.cross[:, CURRENT].sum(axis=0) + self._white
        precision = np.linalg.inv(self.covariance)
        self.precision = (precision + precision.T) / 2
        self.weights = self.precision @ self.step
        self.deviation = float(self.weights @ self.step)
        """The step's squared deviation."""

    def updated(self, process: Floats | None = None) -> Belief:
        """Return the belief once it has seen this. It learns too, given the `process` noise that led here."""
        belief, flat = self.belief, self.cross.reshape(-1, SIZE)
        covariance = (flat @ -self.precision @ flat.T).reshape(belief.covariance.shape)
        covariance += belief.covariance
        states = belief.states + (flat @ self.weights).reshape(-1, _STATE)
        gains, other = (
            (belief.wander_gains, belief.other_wander) if process is None else self._learned(process)
        )
        return Belief(belief.loads, states, covariance, belief.usual, gains, other, belief.habits)

    def _learned(self, process: Floats) -> tuple[Floats, Floats]:
        """Return the next `wander_gains` and `other_wander`.

        A load's wander shows in how much of the step lies in its direction, and its flutter in the swing
        between the last two pairs of readings.
        """
        belief, rules, precision, weights = self.belief, self._parameters, self.precision, self.weights
        seconds, wander = self.interval.seconds, belief.wander
        filters, seen, rows = wander @ precision, np.ones_like(belief.wander_gains), self.interval.currents
        seen[:, 0] = (wander @ weights) ** 2 / (np.vecdot(filters, wander) + 1e-18)
        if len(rows) >= len(_SWING) and not self.interval.events:
            swings = filters @ (_SWING @ rows[-len(_SWING) :])
            seen[:, 1] = swings**2 / (np.vecdot(filters @ self._white, filters) + 1e-18)
        gains = belief.wander_gains * (1 - rules.learning + rules.learning * np.minimum(seen, 9))
        gains = np.minimum(np.maximum(gains, rules.wander_range[0] ** 2), rules.wander_range[1] ** 2)
        # A step of expectation maximisation, which keeps the covariance positive.
        moved, other = process[0] @ weights, belief.other_wander
        learned = (moved / seconds)[:, None] * moved - other @ precision @ other * seconds
        other = other + (learned + learned.T) * (rules.learning / 2)
        other *= min((0.3 * norm(belief.currents[0]) + _QUIET) ** 2 / (other.trace() + 1e-18), 1)
        return gains, other
