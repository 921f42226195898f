"""The tracker's evidence in waveform runs: labelled edges, held against the power level."""

from collections.abc import Mapping, Sequence
from math import hypot, inf, log
from operator import itemgetter
from typing import NamedTuple

from hil.nilm.disaggregate.belief import DROWNED, FURTHEST_SWING, RUN_UP, WANDER, Belief, LatestChange, absorb
from hil.nilm.disaggregate.changes import PowerChange
from hil.nilm.disaggregate.labels import IN_A_GAP, NO_LABEL, OTHER_STAGE, UNNAMED, LabelCosts, read_label
from hil.nilm.disaggregate.tracker import Proposal, SuperState

MARGIN = 4.0
"""An explanation that costs this much more than the best is dropped."""

# Shares of a load's watts:
_NAMED_SPREAD = 0.12  # between one start and another
_UNNAMED_SPREAD = 0.05  # the same, where watts are all there is to go by
_DRIFT = 0.02  # across a gap
_MISJUDGED = 0.06  # the error in believed watts, which shows when another load stops
_SWING = 0.4  # what a load such as a laptop does within one stage
_TAIL = 0.04  # what it may still shed within `_TAIL_SECONDS` of a start
_SETTLES = 0.3  # what a motor may still shed after its first half second
_CEILING, _FADED = 1.6, 0.15

_NOISE_WATTS = 0.4
_IDLE_WATTS = 1.0  # a stage that draws less is as good as off
_TAIL_SECONDS = 0.8
_DISTINCT = 3.0  # times the noise; a smaller appliance is not known by its watts alone
_LULL = 4.0  # a variable load is at times this much calmer, and no more
_SWINGS = 3.9  # the cost of such a swing: between an unnamed appliance and an untaught one
_STANDING_FALLS = 2.0  # `other` falls by a step by which it never rose
_UNKNOWN_LOADS = 8  # untaught loads remembered
_PATHS = 8  # kept between the changes of one reading
_STOPS_TRIED = (4, 2, 1, 1, 1)  # of the best-fitting appliances, as a change's first stop, its second...
_OTHER = -1

_Move = tuple[int, int, float]  # a load, the stage that it enters, and its watts there


class Observation(NamedTuple):
    change: PowerChange
    label: LabelCosts


def _huber(deviations: float) -> float:
    size = abs(deviations)
    return size * size / 2 if size < 1 else size - 0.5


def _misfit(watts: float, expected: float, spread: float, noise: float) -> float:
    """Judges large loads by their ratio and those near the noise by their difference."""
    if watts <= 0:
        return inf
    offset = noise / spread
    return _huber(log((watts + offset) / (expected + offset)) / spread)


class EdgeEvidence:
    def __init__(self, stage_watts: Mapping[str, Sequence[Sequence[float]]]) -> None:
        self.appliances = tuple(sorted(stage_watts))
        self._columns = {name: column for column, name in enumerate(self.appliances)}
        self._taught = [
            {
                stage: levels
                for stage, seen in enumerate(stage_watts[name], 1)
                if (levels := sorted({watts for watts in seen if watts > _IDLE_WATTS}))
            }
            for name in self.appliances
        ]

    def at_rest(self) -> tuple[SuperState, Belief]:
        count = len(self.appliances)
        return (0,) * count, Belief((0.0,) * (count + 1), (LatestChange(),) * (count + 1))

    def observation(self, change: PowerChange) -> Observation:
        if change.event:
            return Observation(change, read_label(change.event, self._columns, self._taught))
        return Observation(change, IN_A_GAP if change.unseen else NO_LABEL)

    def propose(
        self, state: SuperState, belief: Belief, observations: Sequence[Observation]
    ) -> list[Proposal[Belief]]:
        """Explains, one after the other, the changes that fall in one reading."""
        paths = self._explain(state, belief, observations[0])
        for observation in observations[1:]:
            longer = [
                (so_far + cost, reached, believed)
                for so_far, state, belief in paths
                for cost, reached, believed in self._explain(state, belief, observation)
            ]
            paths = sorted(longer, key=itemgetter(0))[:_PATHS]
        return paths

    def _explain(self, state: SuperState, belief: Belief, observation: Observation) -> list[Proposal[Belief]]:
        change = observation.change
        if change.event is None:
            belief = _learn_variability(belief, change)
        if change.before is not None:
            watts = absorb(belief.watts, belief.switches, change.before - sum(belief.watts), change.time)
            belief = Belief(tuple(watts), belief.switches, belief.unknown_loads)
        search = _Search(self._taught, state, belief, change)
        return [
            (cost, *self._apply(state, belief, moves, rest, change))
            for cost, moves, rest in search.run(observation.label)
        ]

    def _apply(
        self, state: SuperState, belief: Belief, moves: tuple[_Move, ...], rest: float, change: PowerChange
    ) -> tuple[SuperState, Belief]:
        stages, watts, switches = list(state), list(belief.watts), list(belief.switches)
        unknown_loads, time = belief.unknown_loads, change.time
        if rest:
            for load, _, _ in moves:
                watts[load], switches[load] = 0.0, LatestChange()
            watts = absorb(watts, switches, rest, time)
        for load, stage, level in moves:
            before = belief.watts[load]
            if load == _OTHER:
                unknown_loads = _note_unknown_load(unknown_loads, level - before)
                switches[load] = LatestChange(
                    time, 0, before, inf, _own_variability(belief, load, level, change)
                )
            else:
                taught = self._taught[load][stage][-1] if stage else 0.0
                ceiling = _CEILING * max(level, taught) if stage else 0.0
                variability = _own_variability(belief, load, level, change)
                switches[load] = LatestChange(time, state[load], before, ceiling, variability, taught)
                stages[load] = stage
            watts[load] = level
        for load, stage in enumerate(stages):
            if stage and watts[load] < _FADED * self._taught[load][stage][0]:
                watts[_OTHER] += watts[load]
                switches[load], stages[load], watts[load] = (
                    LatestChange(time, stage, watts[load], 0.0),
                    0,
                    0.0,
                )
        return tuple(stages), Belief(tuple(watts), tuple(switches), unknown_loads)


def _own_variability(belief: Belief, load: int, level: float, change: PowerChange) -> float:
    """Return the variability after a load switched to `level`, unless the others account for it."""
    others = [
        switch.variability + WANDER * watts
        for switch, watts in zip(belief.switches, belief.watts, strict=True)
    ]
    others[load] = _NOISE_WATTS + WANDER * level
    if change.variability < 2 * hypot(*others):
        return 0.0
    return min(change.variability, _SWING * max(level, 0.0))


def _learn_variability(belief: Belief, change: PowerChange) -> Belief:
    """A variable load may have started calmly. Suspect one that is known to be, or else the newest."""
    switches = list(belief.switches)
    running = [load for load, watts in enumerate(belief.watts) if watts > change.variability]
    if not running:
        return belief
    load = max(running, key=lambda load: (switches[load].variability, switches[load].time))
    variability = max(switches[load].variability, _own_variability(belief, load, belief.watts[load], change))
    switches[load] = switches[load]._replace(variability=variability)
    return belief._replace(switches=tuple(switches))


def _note_unknown_load(unknown_loads: tuple[float, ...], step: float) -> tuple[float, ...]:
    if step > 0:
        return (*unknown_loads[1 - _UNKNOWN_LOADS :], step)
    for k, unknown_load in enumerate(unknown_loads):
        if _misfit(-step, unknown_load, _NAMED_SPREAD, _NOISE_WATTS) < 1:
            return unknown_loads[:k] + unknown_loads[k + 1 :]
    return unknown_loads


class _Search:
    """The cheap explanations of one change on one path.

    Each is some appliances that stop, and then one account of the step that is left: an appliance enters a
    stage, `other` moves, or the running loads absorb it.
    """

    def __init__(
        self, taught: list[dict[int, list[float]]], state: SuperState, belief: Belief, change: PowerChange
    ) -> None:
        self._taught = taught
        self._state = state
        self._belief = belief
        self._change = change
        self._noise = _NOISE_WATTS + change.variability
        self._variability = [
            min(switch.variability, _LULL * change.variability) for switch in belief.switches
        ]
        self._found: list[tuple[float, tuple[_Move, ...], float]] = []
        self._limit = inf

    def run(self, label: LabelCosts) -> list[tuple[float, tuple[_Move, ...], float]]:
        """Each explanation's cost, its moves, and the watts that it leaves to the running loads."""
        change = self._change
        level = sum(self._belief.watts)
        steps = [after - level for after in change.after]
        if change.event and (change.before is None or not steps):
            steps.insert(0, change.event.delta_watts)
            self._noise += _UNNAMED_SPREAD * abs(steps[0])
        elif change.event and abs(change.event.delta_watts - steps[0]) < FURTHEST_SWING * max(
            self._variability
        ):
            steps.insert(0, change.event.delta_watts)  # the identifier has taken the swing out
        self._account(0.0, (), steps or [0.0], label)
        return [found for found in self._found if found[0] <= self._limit]

    def _offer(self, cost: float, moves: tuple[_Move, ...], rest: float = 0.0) -> None:
        if cost < self._limit:
            self._found.append((cost, moves, rest))
            self._limit = min(self._limit, cost + MARGIN)

    def _account(self, cost: float, stops: tuple[_Move, ...], steps: list[float], label: LabelCosts) -> None:
        watts = list(self._belief.watts)
        variability = [
            own + (_TAIL * load if self._change.time - switch.time < _TAIL_SECONDS else 0.0)
            for own, load, switch in zip(self._variability, watts, self._belief.switches, strict=True)
        ]
        for load, _, _ in stops:
            watts[load] = variability[load] = 0.0
        running = hypot(*watts[:-1])
        doubt = _DRIFT if self._change.unseen else _MISJUDGED if stops else WANDER
        noise = hypot(self._noise, doubt * running, WANDER * watts[_OTHER], *variability)
        step = steps[0]
        swing = _SWING * hypot(running, *(0.25 * self._belief.watts[load] for load, _, _ in stops))
        drift = min(_huber(step / noise), _SWINGS + (step / (swing + noise)) ** 2)
        self._offer(cost + label.nothing + drift, stops, step)
        for load, entries in label.named.items():
            self._named(load, entries, steps, noise, label)
        if cost + label.untaught < self._limit or self._belief.unknown_loads:
            self._untaught(cost, stops, step, noise, label)
        if cost + label.unnamed_start < self._limit and abs(step) > noise:
            self._unnamed(cost + label.unnamed_start, stops, steps, noise)
        # Only in a gap is it worth asking whether a stop hides behind a rise.
        if len(stops) < len(_STOPS_TRIED) and (
            step < -noise or (self._change.unseen and not stops and step > noise)
        ):
            self._unnamed_stops(cost + label.unnamed_stop, stops, steps)
        if not stops and step < 0:
            self._inrush_ends(step, noise)

    def _fit(
        self, load: int, stage: int, levels: list[float], spread: float, noise: float
    ) -> tuple[float, float, float]:
        """The least misfit between a measured and a taught level, with the two."""
        return min(
            (_misfit(level, taught, spread, noise), level, taught)
            for level in levels
            for taught in self._taught[load][stage]
        )

    def _named(
        self,
        load: int,
        entries: dict[int, tuple[float, int]],
        steps: list[float],
        noise: float,
        label: LabelCosts,
    ) -> None:
        watts, stages = self._belief.watts, self._taught[load]
        fallback = (min(entries.values())[0] + OTHER_STAGE, 0)
        if self._state[load]:
            cost = entries.get(0, fallback)[0] + _misfit(-steps[0], watts[load], _NAMED_SPREAD, noise)
            if cost < min(self._limit, UNNAMED):
                self._stop(cost, (), load, steps, NO_LABEL)
        for stage in stages:
            cost, left = entries.get(stage, fallback)
            if stage == self._state[load]:
                cost = max(cost, fallback[0]) + label.nothing
            if cost > self._limit:
                continue
            misfit, level, taught = self._fit(
                load, stage, [watts[load] + s for s in steps], _NAMED_SPREAD, noise
            )
            # Under a large, variable load the taught watts say more than the measured step.
            rest = level - taught
            if max(self._variability) < DROWNED * taught or abs(rest) > _SETTLES * taught:
                rest *= noise**2 / (noise**2 + (_NAMED_SPREAD * taught) ** 2)
            self._offer(cost + misfit, ((load, stage, level - rest),), rest)
            if not self._state[load] and left in stages:
                # It was running all along, counted as `other`.
                hidden = min(stages[left][0], watts[_OTHER])
                misfit, level, _ = self._fit(load, stage, [hidden + s for s in steps], _NAMED_SPREAD, noise)
                misfit += _misfit(hidden, stages[left][0], _NAMED_SPREAD, noise)
                moves = ((load, stage, level), (_OTHER, 0, watts[_OTHER] - hidden))
                self._offer(cost + OTHER_STAGE / 2 + misfit, moves)

    def _unnamed(self, cost: float, stops: tuple[_Move, ...], steps: list[float], noise: float) -> None:
        stopped = [load for load, _, _ in stops]
        # A calm spell understates how far a variable load can go.
        swing = FURTHEST_SWING * max(
            s.variability for load, s in enumerate(self._belief.switches) if load not in stopped
        )
        reach = 1 + (self._limit - cost + 1) * _UNNAMED_SPREAD * 2
        low, high, slack = min(steps), max(steps), noise * (self._limit - cost + 1)
        for load, stages in enumerate(self._taught):
            now = self._belief.watts[load]
            for stage, taught in stages.items():
                near = now + high + slack > taught[0] / reach and now + low - slack < taught[-1] * reach
                if near and stage != self._state[load] and load not in stopped:
                    misfit, level, expected = self._fit(
                        load, stage, [now + s for s in steps], _UNNAMED_SPREAD, noise
                    )
                    if abs(expected - now) > max(_DISTINCT * noise, swing):
                        self._offer(cost + misfit, (*stops, (load, stage, level)))

    def _unnamed_stops(self, cost: float, stops: tuple[_Move, ...], steps: list[float]) -> None:
        label = IN_A_GAP if self._change.unseen else NO_LABEL
        if cost >= self._limit:
            return
        stopped = [load for load, _, _ in stops]
        running = [load for load, stage in enumerate(self._state) if stage and load not in stopped]
        running.sort(key=lambda load: abs(steps[0] + self._belief.watts[load]))
        for load in running[: _STOPS_TRIED[len(stops)]]:
            self._stop(cost, stops, load, steps, label)

    def _stop(
        self, cost: float, stops: tuple[_Move, ...], load: int, steps: list[float], label: LabelCosts
    ) -> None:
        freed = self._belief.watts[load]
        self._account(cost, (*stops, (load, 0, 0.0)), [step + freed for step in steps], label)

    def _untaught(
        self, cost: float, stops: tuple[_Move, ...], step: float, noise: float, label: LabelCosts
    ) -> None:
        other = self._belief.watts[_OTHER]
        price = label.untaught
        if step < 0:
            leaves = min(
                (_misfit(-step, s, _NAMED_SPREAD, noise) for s in self._belief.unknown_loads), default=inf
            )
            price = min(price + _STANDING_FALLS, min(price, UNNAMED - 0.5) + leaves)
        # Below zero there is nothing left to fall, unless the home exports and nothing taught is on.
        short = min(other + step, 0.0) if other >= 0 and any(self._state) else 0.0
        price += _huber(short / hypot(noise, _UNNAMED_SPREAD * other))
        self._offer(cost + price, (*stops, (_OTHER, 0, other + step - short)), short)

    def _inrush_ends(self, step: float, noise: float) -> None:
        """A load that has just started falls to its taught watts."""
        for load, stage in enumerate(self._state):
            if stage and self._change.time - self._belief.switches[load].time < RUN_UP:
                watts = self._belief.watts[load]
                if watts > (1 + 2 * _NAMED_SPREAD) * self._taught[load][stage][-1]:
                    misfit, level, _ = self._fit(load, stage, [watts + step], _NAMED_SPREAD, noise)
                    self._offer(misfit, ((load, stage, level),))
