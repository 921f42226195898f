"""The changes of stage that may explain an edge, or a step in the mains that has no edge."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import log

import numpy as np

from hil.messages import Event, Floats
from hil.nilm.bus import SIZE, norm
from hil.nilm.disaggregate.belief import NOTHING, Belief, Innovation, Move, stop
from hil.nilm.disaggregate.loads import Load, StageModel, unknown_spread
from hil.nilm.disaggregate.parameters import DisaggregatorParameters, Likeness
from hil.nilm.identify.library import IDLE_WATTS, Library
from hil.nilm.identify.transitions import switchings

Explanation = tuple[float, Move | None]
"""A cost in nats, and what moved, if anything did."""

_Named = tuple[float, int, int | None]  # a cost, a column, and the stage entered; None is any

_MOST_UNKNOWN = 4  # loads that are followed apart from `other`
_NEAREST = 3  # of the examples that a label allows, and of all
_RISING = 1.5  # seconds after its edge in which a stage may still be rising to its level
_LONGEST_DELAY = 10.0  # seconds; a longer stage lasts as long as a person or a programme wants


@dataclass(frozen=True, slots=True, eq=False)
class Change:
    """A step in the mains at a `time`, to be explained."""

    time: float
    step: Floats
    volts: float
    event: Event | None
    exports: bool
    """Whether the mains has been negative."""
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
        self.models = [
            StageModel(self._columns[stage.appliance], stage, parameters)
            for stages in switchings(library)
            for stage in stages
            if stage.number and stage.example.watts >= IDLE_WATTS
        ]
        self._indices = {model: index for index, model in enumerate(self.models)}
        self._following = {
            left: entered
            for left, entered in pairwise(self.models)
            if (left.column, left.taught.number) == (entered.column, entered.taught.example.before)
        }
        self._levels = np.array([model.taught.level for model in self.models]).reshape(-1, SIZE)
        self._starts = np.array([model.taught.course[:3][-1] for model in self.models]).reshape(-1, SIZE)
        self._column_of, self._stage_of = (
            np.array([(model.column, model.taught.number) for model in self.models], np.int64)
            .reshape(-1, 2)
            .T
        )

    def explanations(self, belief: Belief, change: Change) -> Iterator[Explanation]:
        """Yield no change, then the changes of taught appliances, of variable loads, and of unknown loads."""
        event = change.event
        unnamed = bool(event and event.appliance not in self._columns)
        yield self.parameters.false_edge * bool(event), None
        named = list(self._named(event))
        yield from self._switched(belief, change, named, unnamed)
        yield from self._moved(belief, change, named, unnamed)
        yield from self._risen(belief, change, unnamed)
        yield self._unknown(belief, change, unnamed)

    def _switched(
        self, belief: Belief, change: Change, named: list[_Named], unnamed: bool
    ) -> Iterator[Explanation]:
        """Yield the changes of stage that the label names, and the nearest others."""
        rules, event = self.parameters, change.event
        rows = belief.loads.rows
        running = np.zeros((len(self.appliances), SIZE))
        running[list(rows)] = belief.currents[list(rows.values())]
        wanted = running[self._column_of] + change.step
        misses = np.minimum(*(change.squares(each - wanted) for each in (self._levels, self._starts)))
        off = bool(event and event.direction == "off")
        possible = (self._levels[:, 0] < 0.97 * running[self._column_of, 0]) | (not off)
        for cost, label, stage in named:
            column = self._running_look_alike(belief, label) if off and label not in rows else label
            allowed = possible if stage is None else self._stage_of == stage
            own = np.flatnonzero((self._column_of == column) & allowed)
            if column in rows and (left := belief.loads[rows[column]].model) and left.taught.varies:
                # A variable load moves within the stage that it is in, and does not start it anew.
                own = own[own != self._indices[left]]
            for index in own[misses[own].argsort()[:_NEAREST]].tolist():
                load = self.models[index].started(change.time, change.volts)
                for likeness in rules.likenesses[: 2 if unnamed or cost else None]:
                    move = _entering(belief, load, change.volts, likeness)
                    yield cost + rules.rejected * unnamed + likeness.cost, move
            if column in rows and (stage == 0 or not len(own) or (stage is None and change.step[0] < 0)):
                yield cost + rules.rejected * unnamed / 2, stop(rows[column])
        possible &= misses < change.squares(change.step[None])
        for index in misses.argsort()[:_NEAREST].tolist():
            row = rows.get((model := self.models[index]).column)
            if possible[index] and not (row and belief.loads[row].model is model):
                load = model.started(change.time, change.volts)
                yield rules.unnamed, _entering(belief, load, change.volts, rules.likenesses[1])
        stops = change.squares(belief.currents[1:] + change.step)
        for row in (stops.argsort()[: _NEAREST if off or not event else 0] + 1).tolist():
            free = unnamed and not belief.loads[row].model
            yield 0.0 if free else rules.unnamed / (2 if off else 1.6), stop(row)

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
        fallen = change.likeliest if event and event.direction == "off" else None
        for row, load in enumerate(belief.loads):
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
        for row, load in enumerate(belief.loads):
            if not (model := load.model) or (event and model.taught.appliance != likeliest):
                continue
            age = change.time - load.since
            due = age < rules.pace * model.taught.ages[-1] < _LONGEST_DELAY
            goal = (due and self._following.get(model)) or (age < _RISING and model)
            if not goal:
                continue
            transient = load.transient([change.time])[0][0]
            reached, gained = belief.currents[row, 0] + transient[0] + step[0], step
            if reached < 1.2 * goal.taught.level[0]:
                if goal is not model and reached > 0.6 * goal.taught.level[0]:
                    load = goal.started(change.time, change.volts)
                    gained = step + transient
                cost = 0.0 if unnamed else rules.moved + rules.rejected * bool(event)
                yield cost, Move(row, load, gained, unknown_spread(step) / 400, True)

    def _unknown(self, belief: Belief, change: Change, unnamed: bool) -> Explanation:
        """Return the start of an unknown load, or a move of `other`."""
        rules, event, step, other = self.parameters, change.event, change.step, belief.currents[0]
        taught = sum(each.probability for each in event.candidates) if event else 0
        cost, spread = -log(max(1 - taught, 0.1)) if unnamed else rules.unknown, unknown_spread(step)
        if (
            event
            and event.direction == "on"
            and sum(not load.model for load in belief.loads) <= _MOST_UNKNOWN
        ):
            return cost, Move(None, Load(None, change.time, step, rules.unknown_wander * step), step, spread)
        if not change.exports and step[0] < 0 and other[0] + step[0] < -norm(step) / 4:
            cost = rules.unknown + rules.unnamed  # only a generator takes it below zero
        elif min(norm(step), norm(other + step)) < norm(other):
            cost = rules.other if unnamed or not event else cost
        else:
            cost += rules.unnamed * unnamed
        return cost, Move(0, belief.loads[0], step, spread, added=True)

    def most_saved(self, seen: Innovation) -> float:
        """Return the most squared deviation that one load's stop or start would save."""
        steps = np.concatenate([-seen.belief.currents[1:], self._levels])
        return float(np.vecdot(steps @ seen.precision, 2 * seen.step - steps).max(initial=0))

    def _named(self, event: Event | None) -> Iterator[_Named]:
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
                yield abs(cost), self._columns[candidate.appliance], candidate.after
        if event.appliance in self._columns:
            stage = event.stage if event.direction == "on" and not own else None
            yield 2.0 * bool(own), self._columns[event.appliance], stage


def _entering(belief: Belief, load: Load, volts: float, likeness: Likeness) -> Move:
    """Return the move by which an appliance, idle or running, becomes this load."""
    assert load.model
    model, row = load.model, belief.loads.rows.get(load.model.column)
    if row and (left := belief.loads[row].model) and left.taught.number != model.taught.number:
        step = load.level - left.started(load.since, volts).level
        if norm(step) <= norm(load.level):
            # What runs on through the change keeps its current, as far as that is known.
            varied = 4 * np.outer(left.wander, left.wander)
            return Move(row, load, step, model.spread(likeness, step) + varied, added=True)
    return Move(row, load, load.level, model.spread(likeness))
