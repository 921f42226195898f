"""The disaggregator of waveform runs: a search over super-states, with a Kalman filter on each path."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from heapq import nsmallest
from math import inf
from operator import attrgetter, itemgetter
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from hil.messages import READING_PERIOD, Estimate, Floats, Frame, Integers
from hil.nilm.bus import SIZE
from hil.nilm.disaggregate import parameters
from hil.nilm.disaggregate.belief import Belief, Innovation, Move
from hil.nilm.disaggregate.checks import Checker
from hil.nilm.disaggregate.explanations import Explainer
from hil.nilm.disaggregate.intervals import SMEAR, Interval, IntervalCutter
from hil.nilm.disaggregate.loads import Loads
from hil.nilm.disaggregate.ranking import Ranked, misfit, ranked
from hil.nilm.disaggregate.remixing import Remixer
from hil.nilm.disaggregate.tracker import Decision, Proposal, SuperState, Tracker
from hil.nilm.identify.library import Library

_Moved = list[tuple[float, int | None]]  # each move's time and column
_MOST_UNSEEN = 4  # changes in one interval that had no edge
_CHECKED_EVERY = 5.0  # seconds


@dataclass(frozen=True, slots=True, eq=False)
class _Path:
    """What a path believes after an interval, and that interval's watts and stages."""

    interval: Interval
    belief: Belief
    watts: Floats
    stages: Integers


class SuperStateDisaggregator:
    """Shares the mains among the taught appliances and `other`, about `look_ahead` + `lag` seconds late."""

    reads_only_cycles = True

    def __init__(
        self,
        library: Library,
        *,
        look_ahead: Annotated[float, Ge(1), Le(60)] = 2.5,
        lag: Annotated[float, Ge(0), Le(60)] = 1.0,
        beam: Annotated[int, Ge(1), Le(1000)] = 4,
    ) -> None:
        self._parameters = parameters.PARAMETERS
        self._cutter, self._explainer = IntervalCutter(look_ahead), Explainer(library, self._parameters)
        self._lag, self._beam, self._remixer = lag, beam, Remixer(self._explainer.models, self._parameters)
        self._checker = Checker(self._explainer.models, self._remixer, self._parameters)
        self._tracker: Tracker[Interval, _Path | None] = Tracker(
            self._propose,
            (0,) * len(library.appliances),
            None,
            beam=beam,
            lag=sys.maxsize,
            margin=self._parameters.margin,
        )
        self._open: list[Interval] = []

    def disaggregate(self, frame: Frame) -> Estimate | None:
        decisions: list[Decision[_Path | None]] = []
        for interval in self._cutter.cut(frame):
            self._open.append(interval)
            self._tracker.step(interval)
            if (
                self._tracker.is_settled
                or interval.time[-1] - self._open[len(decisions)].time[0] >= self._lag
            ):
                decisions += self._tracker.settle()
        if frame.samples is None:
            decisions += self._tracker.settle()
        if not (paths := [decision.memory for decision in decisions if decision.memory]):
            return None
        intervals, self._open = self._open[: len(paths)], self._open[len(paths) :]
        time, mains = (
            np.concatenate([getattr(each, key) for each in intervals]) for key in ("time", "watts")
        )
        watts, stages = np.vstack([path.watts for path in paths]), np.vstack([path.stages for path in paths])
        return Estimate(
            time, READING_PERIOD, self._explainer.appliances, watts, stages, mains - watts.sum(axis=1)
        )

    def _propose(
        self, state: SuperState, path: _Path | None, interval: Interval
    ) -> list[Proposal[_Path | None]]:
        rules = self._parameters
        if path is None:
            nothing = np.zeros((1, len(state)))
            path = _Path(interval, Belief.at_start(interval.currents[0], rules), nothing, nothing.astype(int))
        proposals = list(self._follow(path, path.belief, interval, 0))
        if interval.events and min(cost for cost, *_ in proposals) > rules.renamed:
            revised = self._remixer.revised(path.belief, interval.events[0], path.interval)
            if revised is not path.belief:
                revised = Innovation(revised, path.interval, rules).updated()
                proposals += self._follow(path, revised, interval, rules.renamed)
        return proposals

    def _follow(
        self, path: _Path, before: Belief, interval: Interval, so_far: float
    ) -> Iterator[Proposal[_Path | None]]:
        """Yield where a path may go in an interval, from a belief that has cost `so_far`."""
        rules = self._parameters
        usual = before.process_noise(interval, rules)
        predicted = before.predicted(usual, interval, rules)
        for cost, seen, moved in self._explain(Innovation(predicted, interval, rules)):
            process = seen.belief.process_noise(interval, rules) if moved else usual
            belief = (
                self._checker.with_part(seen.updated(process), seen) if interval.observed else seen.belief
            )
            expected, watts, stages = self._share(belief, seen, seen.noise + process / 2)
            for time, column in moved:
                # The reading that holds an edge is the mean of its two sides.
                done = np.minimum(np.maximum((interval.time - time) / READING_PERIOD + 1, 0), 1)
                held, own = interval.time < time + SMEAR, watts.copy()
                watts[held] = path.watts[-1]
                if column is not None:
                    stages[done < 0.5, column] = path.stages[-1, column]
                    own[held] = expected[held]
                    watts[:, column] = done * own[:, column] + (1 - done) * path.watts[-1, column]
            due = interval.time[-1] % _CHECKED_EVERY < interval.seconds or interval.previous is None
            if due and interval.observed:
                if interval.previous is None:
                    checked = self._checker.resumed(belief, before.currents[0], interval)
                else:
                    checked = self._checker.checked(belief, interval)
                if checked is not belief:  # the loads that may have held what changed now give it up
                    belief = Innovation(checked, interval, rules).updated()
            yield (
                so_far + cost,
                tuple(stage * (n in belief.loads.rows) for n, stage in enumerate(stages[-1].tolist())),
                _Path(interval, belief, np.maximum(watts, 0), stages),
            )

    def _explain(self, seen: Innovation) -> Iterator[tuple[float, Innovation, _Moved]]:
        """Yield the cheap explanations of an interval: the cost, what it leaves, and what moved.

        Only the sum of its events shows. So all but the last are taken at their word, or nearly so.
        """
        earlier = [(0.0, seen, _Moved())]
        for event in seen.interval.events[:-1]:
            tried = []
            for so_far, own, moved in earlier:
                options = ranked(self._explainer, own, event, by_label=True)
                for option in options[: self._beam if seen.interval.observed else 1]:
                    if (cost := so_far + option.alone - options[0].alone) <= self._parameters.margin:
                        tried.append(
                            (cost, self._moved(own, option.move, event.time, moves := [*moved]), moves)
                        )
            earlier = nsmallest(self._beam, tried, itemgetter(0))
        for so_far, own, moved in earlier:
            for cost, left, moves in self._explain_last(own, moved):
                yield so_far + cost, left, moves

    def _explain_last(self, seen: Innovation, moved: _Moved) -> Iterator[tuple[float, Innovation, _Moved]]:
        """Yield those of its last event or, without one, of its step."""
        rules, explainer, interval = self._parameters, self._explainer, seen.interval
        events = interval.events
        if events:
            options = ranked(explainer, seen, events[-1], by_label=not interval.observed)
        elif interval.observed and explainer.is_surprised(seen):
            options = ranked(explainer, seen)
        else:
            # Within the noise, a closer fit says only that a path is vaguer.
            yield misfit(seen.deviation - SIZE / 2) * bool(interval.observed), seen, moved
            return
        best, time = options[0].alone, events[-1].time if events else interval.jump_time
        for option in [options[0], *sorted(options[1:], key=attrgetter("least"))][: self._beam]:
            if option.least > best + rules.margin:
                return
            moves = list(moved)
            cost, own = self._completed(option, self._moved(seen, option.move, time, moves), moves)
            if cost <= (best := min(best, cost)) + rules.margin:
                yield cost, own, moves

    def _completed(self, option: Ranked, seen: Innovation, moved: _Moved) -> tuple[float, Innovation]:
        """Return an explanation's whole cost and what it leaves, after the changes that it had hidden."""
        rules, interval, cost, deviation = self._parameters, seen.interval, option.cost, option.deviation
        label = interval.events[-1].appliance if interval.events else None
        named = bool(interval.events) and cost < rules.unnamed / 2
        for _ in range(_MOST_UNSEEN if interval.observed and (interval.events or option.move) else 0):
            unseen = ranked(self._explainer, seen) if deviation >= rules.evident else []
            if not (unseen and (move := (more := min(unseen, key=attrgetter("least"))).move)):
                break
            if not named and move.load and move.load.model and move.load.model.taught.appliance == label:
                cost, named = cost + more.cost - rules.unnamed + rules.blind, True
            else:  # `other` fits any rest, so it says nothing for a change that no label names
                cost += max(more.cost, rules.unnamed / 2) if move.row != 0 or named else inf
            seen, deviation = self._moved(seen, move, interval.jump_time, moved), more.deviation
        return min(cost + misfit(deviation), option.alone), seen

    def _moved(self, seen: Innovation, move: Move | None, time: float, moved: _Moved) -> Innovation:
        if move is None:
            return seen
        moved.append((time, (move.load or seen.belief.loads[move.row or 0]).column))
        return Innovation(seen.belief.switched(move), seen.interval, self._parameters)

    def _share(self, belief: Belief, seen: Innovation, noise: Floats) -> tuple[Floats, Floats, Integers]:
        """Return each appliance's expected watts, those with its share of each reading's rest, and its stage.

        Loads share that rest by their `noise`.
        """
        interval, currents = seen.interval, seen.transients + belief.currents
        if interval.held < 1:
            currents = currents * np.minimum(interval.held**belief.exponents, 2)
            noise = noise + currents[-1][:, None] * currents[-1][:, :, None]
        expected = np.vecdot(currents, interval.voltages[:, None])
        rests = np.linalg.solve(
            noise.sum(axis=0) + interval.noise, (interval.currents - currents.sum(axis=1)).T
        )
        columns, stages = _columns(belief.loads, len(self._explainer.appliances))
        stages = stages.repeat(len(expected), 0)
        return expected @ columns, (expected + (interval.voltages[-1] @ noise @ rests).T) @ columns, stages


@lru_cache(maxsize=16)
def _columns(loads: Loads, appliances: int) -> tuple[Floats, Integers]:
    """Return the matrix that takes the loads' watts to the appliances', and a row of their stages."""
    matrix, stages = np.zeros((len(loads), appliances)), np.zeros((1, appliances), np.int64)
    for row, load in enumerate(loads):
        if model := load.model or load.part_of:
            matrix[row, model.column] = 1
            if load.model or model.column not in loads.rows:
                stages[0, model.column] = model.taught.number
    return matrix, stages
