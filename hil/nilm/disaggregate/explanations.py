"""The changes of stage that may explain an edge, or a step in the mains that has no edge."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, log

import numpy as np
from numpy.typing import NDArray

from hil.messages import Event, Floats, Integers
from hil.nilm.bus import SIZE, norm
from hil.nilm.disaggregate.belief import NOTHING, Belief, Innovation, Move, stop
from hil.nilm.disaggregate.intervals import Interval
from hil.nilm.disaggregate.loads import RISING, Load, StageModel, unknown_spread
from hil.nilm.disaggregate.parameters import DisaggregatorParameters
from hil.nilm.identify.library import IDLE_WATTS, Library
from hil.nilm.identify.transitions import switchings

Explanation = tuple[float, Move | None]
"""A cost in nats, and what moved, if anything did."""

Mask = NDArray[np.bool_]
_Named = tuple[float, int, int | None]  # a cost, a column, and the stage entered; None is any

_MOST_UNKNOWN = 4  # loads that are followed apart from `other`
_NEAREST = 3  # of the examples that a label allows, and of all
_SOFT_START = 10.0  # seconds in which an unknown load may go on rising
_SETTLING = 0.3, 3.0  # seconds after a start in which its course may show another name
_LONGEST_DELAY = 10.0  # seconds; a longer stage lasts as long as a person or a programme wants


@dataclass(frozen=True, slots=True, eq=False)
class Change:
    """A step in the mains at a `time`, to be explained."""

    time: float
    step: Floats
    event: Event | None
    interval: Interval
    precision: Floats
    """The inverse of the step's covariance, with room for a load's spread."""

    @property
    def likeliest(self) -> str | None:
        """The appliance that its event names, or else the first candidate."""
        if not (event := self.event):
            return None
        return event.appliance or next((each.appliance for each in event.candidates), None)

    def squares(self, currents: Floats) -> Floats:
        squares: Floats = np.vecdot(currents @ self.precision, currents)
        return squares


class Explainer:
    def __init__(self, library: Library, parameters: DisaggregatorParameters) -> None:
        self.appliances, self.parameters = library.appliances, parameters
        self._columns = {name: column for column, name in enumerate(self.appliances)}
        self.models: list[StageModel] = []
        for stages in switchings(library):
            left = None
            for stage in stages:
                if stage.number and stage.example.watts >= IDLE_WATTS:
                    left = left if left and left.taught.number == stage.example.before else None
                    self.models.append(
                        left := StageModel(self._columns[stage.appliance], stage, parameters, left)
                    )
        self._following = {model.left: model for model in self.models if model.left}
        self._levels = np.array([model.taught.level for model in self.models]).reshape(-1, SIZE)
        self._starts = np.array([model.taught.course[:3][-1] for model in self.models]).reshape(-1, SIZE)
        changes = [(model.column, model.taught.example.before, model.taught.number) for model in self.models]
        self._column_of, self._before_of, self._stage_of = np.array(changes, np.int64).reshape(-1, 3).T
        self._entered = self._stage_of * len(self.appliances) + self._column_of
        self._runs_on = np.zeros_like(self._levels)
        """The current that ran on through each example's edge, if that was more than its step."""
        for index, model in enumerate(self.models):
            if model.step is not None:
                self._runs_on[index] = model.taught.level - model.step
        self._near = parameters.same_stage**2 * np.vecdot(self._runs_on, self._runs_on)

    def explanations(self, belief: Belief, change: Change) -> Iterator[Explanation]:
        """Yield no change, then the changes of taught appliances, of variable loads, and of unknown loads."""
        event = change.event
        unnamed = bool(event and event.appliance not in self._columns)
        yield self.parameters.false_edge * bool(event), None
        named = list(self._named(event, belief))
        yield from self._switched(belief, change, named, unnamed)
        yield from self._moved(belief, change, named, unnamed)
        yield from self._risen(belief, change, unnamed)
        yield from self._renamed(belief, change)
        yield from self._unknown(belief, change, unnamed)

    def _switched(
        self, belief: Belief, change: Change, named: list[_Named], unnamed: bool
    ) -> Iterator[Explanation]:
        """Yield the changes of stage that the label names, and the nearest others."""
        rules, event, rows = self.parameters, change.event, belief.loads.rows
        off, stages = bool(event and event.direction == "off"), np.zeros(len(self.appliances), np.int64)
        stages[list(rows)] = [load.stage for load in belief.loads if load.model]
        usable, adds, before = self._examples(belief, stages)
        wanted = before + change.step
        misses = np.minimum(*(change.squares(each - wanted) for each in (self._levels, self._starts)))
        possible = usable & ((self._levels[:, 0] < 0.97 * before[:, 0]) | (not off))
        changes = adds | (self._stage_of != stages[self._column_of])
        costs: dict[tuple[int, int], float] = {}  # by example and likeness
        for cost, label, stage in named:
            column = self._running_look_alike(belief, label) if off and label not in rows else label
            allowed = possible & changes if stage is None else usable & (self._stage_of == stage)
            if column in rows and belief.loads[rows[column]].varies:
                allowed &= changes  # it moves within the stage that it is in, and does not start it anew
            own = np.flatnonzero((self._column_of == column) & allowed)
            likenesses = belief.habits.likeness_costs(column)[: 2 if unnamed or cost else None]
            for index in own[misses[own].argsort()[:_NEAREST]].tolist():
                for likeness, more in enumerate(likenesses):
                    key = index, likeness
                    costs[key] = min(cost + rules.rejected * unnamed + more, costs.get(key, inf))
            if column in rows and (stage == 0 or not len(own) or (stage is None and change.step[0] < 0)):
                rarity = belief.habits.change_cost(column, stages[column], 0)
                yield cost + rules.rejected * unnamed / 2 + rarity, stop(rows[column])
        possible &= changes & (misses < change.squares(change.step[None]))
        cost = rules.unnamed - rules.blind * (not event and change.interval.follows_edge)
        for index in np.where(usable, misses, inf).argsort()[:_NEAREST].tolist():
            if possible[index]:
                column, stage = self._column_of[index], self._stage_of[index]
                habit = 0 if event else belief.habits.unseen_saving(column, stages[column], stage)
                costs[index, 1] = min(cost - habit, costs.get((index, 1), inf))
        for index in dict.fromkeys(index for index, _ in costs):
            likely = {likeness: cost for (own, likeness), cost in costs.items() if own == index}
            yield from _entering(belief, self.models[index], change, likely, adds[index])
        stops = change.squares(belief.currents[1:] + change.step)
        for row in (stops.argsort()[: _NEAREST if off or not event else 0] + 1).tolist():
            model, cost = belief.loads[row].model, rules.unnamed / (2 if off else 1.6)
            rarity = belief.habits.change_cost(model.column, model.taught.number, 0) if model else 0
            yield 0.0 if unnamed and not model else cost + rarity, stop(row)

    def _examples(self, belief: Belief, stages: Integers) -> tuple[Mask, Mask, Floats]:
        """Return which examples may show the next change, which of them add a step, and to what current."""
        own, follows = self._running(belief), stages[self._column_of] == self._before_of
        # Stages that differ by a small circuit are easily confused, so the current may say which one runs.
        adds = np.vecdot(own - self._runs_on, own - self._runs_on) < self._near
        adds |= follows & (self._near > 0)
        # An example of this very change stands for the other ways into its stage.
        follows |= adds
        usable = follows | (np.bincount(self._entered, follows)[self._entered] == 0)
        return usable, adds, np.where(adds[:, None], self._runs_on, own)

    def _running(self, belief: Belief) -> Floats:
        """Return the current that each example's appliance draws now."""
        running, rows = np.zeros((len(self.appliances), SIZE)), belief.loads.rows
        running[list(rows)] = belief.currents[list(rows.values())]
        own: Floats = running[self._column_of]
        return own

    def _running_look_alike(self, belief: Belief, column: int) -> int:
        """Return the column of a running appliance that is just like this idle one, or else its own."""
        for load in belief.loads:
            if model := load.model:
                own = self._levels[(self._column_of == column) & (self._stage_of == model.taught.number)]
                level = model.taught.level
                if (np.linalg.norm(own - level, axis=1) < self.parameters.look_alike * norm(level)).any():
                    return model.column
        return column

    def _moved(
        self, belief: Belief, change: Change, named: list[_Named], unnamed: bool
    ) -> Iterator[Explanation]:
        """Yield running appliances' moves within their stage."""
        rules, event, amperes = self.parameters, change.event, change.step[0]
        stops = event and event.direction == "off" and not any(each.after for each in event.candidates[:1])
        fallen = change.likeliest if stops else None
        under_way = event and event.delta_watts < 1.2 * amperes * change.interval.volts < 0
        for row, load in enumerate(belief.loads):
            if under_way and (own := load.model or load.part_of) and own.taught.appliance == fallen:
                # A dimmer changes its shape as it fades.
                yield rules.fading, Move(row, load, change.step, unknown_spread(change.step), True)
            if not (model := load.model):
                continue
            taught, reach = model.taught, model.reach
            costs = [
                cost for cost, *stage in named if taught.varies and stage == [model.column, taught.number]
            ]
            within = reach[0, 0] > (amperes / 3) ** 2
            # Any load may be turned down, or wind down with no edge where `other` has too little to lose.
            fades = not (event or within) and max(belief.currents[0, 0], 0) < -amperes < load.level[0]
            if fades or (not costs and taught.appliance == fallen):
                costs = [rules.moved + rules.rejected * fades]
                reach = reach + np.outer(load.level, load.level) / 4
            elif within:
                costs.append(rules.moved + rules.rejected * bool(event and not unnamed))
            if not costs:
                continue
            # Most are taught at their highest setting.
            too_high = taught.varies and amperes > 2 * max(load.level[0] - belief.currents[row, 0], 0)
            # A wider spread would explain any small step, and lose what is known of the load's level.
            spread = reach * min((3 * amperes) ** 2 / reach[0, 0], 1)
            yield min(costs) + rules.rejected * too_high, Move(row, load, NOTHING, spread, True)

    def _risen(self, belief: Belief, change: Change, unnamed: bool) -> Iterator[Explanation]:
        """Yield running appliances' rises towards their level, or towards the next stage when that is due."""
        rules, event, step, likeliest = self.parameters, change.event, change.step, change.likeliest
        if step[0] <= 0:
            return
        for row in () if event or change.interval.previous is None else belief.loads.unknown:
            if change.time - belief.loads[row].since < _SOFT_START:
                yield rules.other, Move(row, belief.loads[row], step, unknown_spread(step), True)
        for row, load in enumerate(belief.loads):
            if not (model := load.model) or (event and model.taught.appliance != likeliest):
                continue
            age = change.time - load.since
            due = age < max(rules.pace * model.taught.ages[-1], RISING) < _LONGEST_DELAY
            if not (goal := (due and self._following.get(model)) or (age < RISING and model)):
                continue
            transient = load.transient([change.time])[0][0]
            reached, gained = belief.currents[row, 0] + transient[0] + step[0], step
            # Only a start from little rises to its level, and without an edge only as far as that.
            beyond = not event and reached > model.taught.level[0] + step[0] / 2
            if goal is model and (beyond or model.step is not None):
                continue
            if reached < 1.2 * goal.taught.level[0]:
                if goal is not model and reached > 0.6 * goal.taught.level[0]:
                    load = goal.started(change.time, change.interval.volts)
                    gained = step + transient
                cost = 0.0 if unnamed else rules.moved + rules.rejected * bool(event)
                yield cost, Move(row, load, gained, unknown_spread(step) / 400, True)

    def _renamed(self, belief: Belief, change: Change) -> Iterator[Explanation]:
        """Yield the idle appliances whose start the latest one may have been, now that its inrush is over."""
        rules, row, load = self.parameters, len(belief.loads) - 1, belief.loads[-1]
        started = load.model and not load.model.taught.example.before
        if change.event or not started or not _SETTLING[0] < change.time - load.since < _SETTLING[1]:
            return
        apart = self._levels - belief.currents[row] - load.transient([change.time])[0][0] - change.step
        near = np.vecdot(apart, apart) < (2 * rules.look_alike) ** 2 * np.vecdot(self._levels, self._levels)
        for index in np.flatnonzero(near & (self._before_of == 0)).tolist():
            if (model := self.models[index]).column not in belief.loads.rows:
                rival = model.started(load.since, change.interval.volts)
                yield rules.renamed, Move(row, rival, rival.level, model.spread(rules.likenesses[0]))

    def _unknown(self, belief: Belief, change: Change, unnamed: bool) -> Iterator[Explanation]:
        """Yield the start of an unknown load, or moves of `other`."""
        rules, event, step, other = self.parameters, change.event, change.step, belief.currents[0]
        taught = sum(each.probability for each in event.candidates) if event else 0
        cost, spread = -log(max(1 - taught, 0.1)) if unnamed else rules.unknown, unknown_spread(step)
        if generates := change.interval.exports and not event:
            # A generator moves by any amount, but only in the shape that it has shown.
            own = belief.other_wander * step[0] ** 2 / (belief.other_wander[0, 0] + 1e-18)
            yield rules.other, Move(0, belief.loads[0], NOTHING, own + rules.generator**2 * spread, True)
        if event and event.direction == "on" and len(belief.loads.unknown) < _MOST_UNKNOWN:
            part_of = self._surely_started(belief, event)
            load = Load(None, change.time, step, rules.unknown_wander * step, part_of=part_of)
            yield cost, Move(None, load, step, spread)
            return
        if not change.interval.exports and step[0] < 0 and other[0] + step[0] < -norm(step) / 4:
            cost = rules.unknown + rules.unnamed  # only a generator takes it below zero
        elif min(norm(step), norm(other + step)) < norm(other):
            cost = rules.other if unnamed or not (event or generates) else cost
        else:
            cost += rules.unnamed * unnamed
        yield cost, Move(0, belief.loads[0], step, spread, added=True)

    def _surely_started(self, belief: Belief, event: Event) -> StageModel | None:
        """Return the idle appliance's stage that a sure label names, as at a setting that was not taught."""
        # An identifier that leaves no chance for an unknown is as sure of what it was never taught.
        doubts = 0 < sum(each.probability for each in event.candidates) < 1 - 1e-9
        sure = doubts and (event.confidence or 0) >= self.parameters.sure
        if not sure or self._columns.get(event.appliance or "") in belief.loads.rows:
            return None
        named = event.appliance, event.stage
        return next(
            (each for each in self.models if (each.taught.appliance, each.taught.number) == named), None
        )

    def is_surprised(self, seen: Innovation) -> bool:
        """Return whether the mains is far off, or evidently by one load's stop, start or change of stage."""
        rules = self.parameters
        if not rules.evident <= seen.deviation < rules.surprise:
            return seen.deviation >= rules.evident
        steps = np.concatenate([-seen.belief.currents[1:], self._levels - self._running(seen.belief)])
        return bool(np.vecdot(steps @ seen.precision, 2 * seen.step - steps).max(initial=0) >= rules.evident)

    def _named(self, event: Event | None, belief: Belief) -> Iterator[_Named]:
        """Yield each change that a label names."""
        if event is None:
            return
        candidates = [
            each for each in event.candidates if each.appliance in self._columns and each.probability > 0
        ]
        own = [each.probability for each in candidates if each.appliance == event.appliance]
        for candidate in candidates:
            cost = log(max(own or [candidates[0].probability]) / candidate.probability)
            if cost < self.parameters.unnamed:
                row = belief.loads.rows.get(column := self._columns[candidate.appliance])
                # From another stage than it is in, a change shows only what step the appliance made.
                left = belief.loads[row].model if row and candidate.before else None
                known = not left or left.taught.number == candidate.before
                yield abs(cost), column, candidate.after if known else None
        if event.appliance in self._columns:
            stage = event.stage if event.direction == "on" and not own else None
            yield 2.0 * bool(own), self._columns[event.appliance], stage


def _entering(
    belief: Belief, model: StageModel, change: Change, costs: dict[int, float], adds: bool
) -> Iterator[Explanation]:
    """Yield an appliance's move into a stage for each likeness, by the taught step if it `adds` that."""
    volts, row = change.interval.volts, belief.loads.rows.get(model.column)
    load, left = model.started(change.time, volts), belief.loads[row].model if row else None
    # What runs on through the change keeps its current, as far as that is known.
    step = model.step_from(model.left if adds else left, volts) if left else None
    varied = 0 if step is None else 4 * np.outer(wander := belief.wander[row], wander)
    rarity = belief.habits.change_cost(model.column, left.taught.number, model.taught.number) if left else 0
    for likeness, cost in costs.items():
        spread = model.spread(model.parameters.likenesses[likeness], step) + varied
        yield (
            cost + rarity,
            Move(row, load, load.level if step is None else step, spread, step is not None, likeness),
        )
