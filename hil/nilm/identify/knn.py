"""The default identifier: weighted nearest neighbours on the current that an edge adds or removes."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import exp
from typing import Annotated

import numpy as np
from annotated_types import Gt, Le

from hil.messages import Block, Candidate, Edge, Event, Floats, Frame, Statistic
from hil.nilm.bus import GUARD, SIZE, BusHistory, Noise, at_voltage, harmonic_squares
from hil.nilm.identify import parameters
from hil.nilm.identify.distance import differences, distances, start_to_start
from hil.nilm.identify.evidence import EDGE_DOUBT, LATEST_DETECTION, LEAST_WATTS
from hil.nilm.identify.library import Library
from hil.nilm.identify.signature import SPANS, Signature, measure
from hil.nilm.identify.transitions import Transition, transitions

_CHECKS = SPANS[2:].tolist()  # cycles after which a label may be given
_BEFORE = 40  # cycles, which reach back beyond a fade
_NEAREST = 24  # neighbours by their size and shape alone, which are then compared in full
_CANDIDATES = 5
_NEGLIGIBLE = 2e-3
_UNKNOWN_LOADS = 8
_DELAY_FACTOR = 2.0  # a stage's duration varies by less than this
_LONGEST_DELAY = 4.0  # seconds; a longer stage lasts as long as a person or a programme wants
_PAIR_FIT = 0.1  # sums are so many that one must fit closely, as a share of the fundamental
_PAIR_SHARE = 0.1  # a smaller partner hides in the larger one's spread


@dataclass(frozen=True, slots=True)
class _Explanation:
    """One transition or two at once, with its cost in nats and the active amperes that it fits."""

    transitions: tuple[Transition, ...]
    cost: float
    amperes: float
    probability: float = 0.0


@dataclass(frozen=True, slots=True)
class _Running:
    stage: int
    stop: Transition | None
    """The off-edge that would remove what it was seen to add."""
    confidence: float
    since: float
    due: tuple[float, ...]
    """The seconds after which its examples went on from this stage by themselves."""
    rivals: tuple[Candidate, ...]


class WeightedKnn:
    """The default identifier. It names an edge within `unknown_distance` nats of its nearest example."""

    def __init__(
        self,
        rate: float,
        library: Library,
        *,
        unknown_distance: Annotated[float, Gt(0), Le(100)] = parameters.PARAMETERS.unknown_distance,
    ) -> None:
        self._rate, self._parameters = rate, replace(parameters.PARAMETERS, unknown_distance=unknown_distance)
        every = list(transitions(library, self._parameters))
        self._taught = {way: [each for each in every if each.direction == way] for way in ("on", "off")}
        self._currents = {way: _currents(own) for way, own in self._taught.items()}
        self._delays: dict[tuple[str | None, str, int], tuple[float, ...]] = defaultdict(tuple)
        for first, second in pairwise(library.examples):
            lasted = float(first.evidence.after.end.max(initial=0) - first.evidence.time)
            if second.before and first.direction == second.direction and 0 < lasted < _LONGEST_DELAY:
                self._delays[first.appliance, first.direction, first.after] += (lasted,)
        self._history = BusHistory()
        self._waiting: deque[Edge] = deque()
        self._running: dict[str | None, _Running] = {}
        self._unknown_loads: deque[Transition] = deque(maxlen=_UNKNOWN_LOADS)
        self._now = self._labelled_at = 0.0
        self._checked = 0
        self._noise: Noise | None = None
        self._nearest: dict[float, list[_Explanation]] = {}

    def identify(self, frame: Frame) -> list[Event]:
        history, flowing = self._history, isinstance(frame.samples, Block)
        self._nearest.clear()
        if len(frame.cycles):
            oldest = min([self._now - LATEST_DETECTION, *(edge.time for edge in self._waiting)])
            history.extend(frame.cycles, self._cycle_at(oldest))
        if isinstance(frame.samples, Block):
            self._now = (frame.samples.stop - 1) / self._rate
        self._waiting += frame.edges
        events: list[Event] = []
        while self._waiting and (named := self._check(self._waiting[0], flowing)) is not None:
            events += named
        return events

    def statistics(self) -> Iterator[Statistic]:
        """Yield the distances of the nearest examples to each edge that it named in the last frame."""
        for time, nearest in self._nearest.items():
            for each in nearest:
                changes = (
                    f"{name or 'an unknown load'}, stage {a} to {b}"
                    for name, a, b in map(_change, each.transitions)
                )
                yield Statistic(
                    f"distance to {' with '.join(changes)}",
                    time,
                    each.cost,
                    self._parameters.unknown_distance,
                )

    def _cycle_at(self, time: float) -> int:
        """Return the first cycle that an edge at this time may have touched."""
        return self._history.start + int(self._history.times[:, 1].searchsorted(time - EDGE_DOUBT, "right"))

    def _check(self, edge: Edge, flowing: bool) -> list[Event] | None:
        """Return the oldest edge's events if its next span makes it sure, or None until that span ends."""
        history, onset = self._history, self._cycle_at(edge.time)
        times = history.times[onset - history.start :][: SPANS[-1]].tolist()
        unbroken = next((n for n in range(1, len(times)) if times[n][0] != times[n - 1][1]), len(times))
        earliest = max(edge.detected_at, self._labelled_at)
        known = sum(time[2] <= earliest for time in times[:unbroken])
        wanted = max(
            next(count for count in _CHECKS if count > self._checked),
            *(n for n in (0, *_CHECKS) if n <= known),
        )
        due = max(times[wanted - 1][2] if wanted <= unbroken else edge.time + 0.025 * (wanted + 2), earliest)
        count, last = min(wanted, unbroken), wanted == SPANS[-1] or wanted > unbroken
        following = self._waiting[1] if len(self._waiting) > 1 else None
        if (
            following
            and following.detected_at <= due
            and (apart := self._cycle_at(following.time) - onset) <= count
        ):
            count, last, due = max(apart, 0), True, max(following.detected_at, earliest)
        if flowing and due > self._now:
            return None
        since = history.since(min(onset, history.stop - 1)) if onset > history.start else onset
        before = history.between(max(onset - _BEFORE, since), onset)
        if not self._checked:
            noise = history.noise(onset - 1) if len(before) else None
            self._noise = noise if noise and noise.samples[0] >= 16 else None
        measurable = len(before) > 1 or edge.time <= 0
        after = history.between(onset, onset + count)
        signature = measure(before, after, edge.direction, self._noise) if measurable else None
        ranked = self._explain(signature, edge) if signature else []
        names = bool(self._taught["on"]) or edge.direction == "on"
        if (
            not last
            and names
            and not (ranked and _votes(ranked, ranked[0].transitions[0]) >= self._parameters.sure)
        ):
            self._checked = count
            self._nearest.pop(edge.time, None)
            return []
        self._waiting.popleft()
        self._checked, self._labelled_at = 0, max(min(due, self._now), edge.detected_at)
        history.mark_edge(onset - 1, onset + GUARD + 1)
        event = replace(edge.named(None), labelled_at=self._labelled_at)
        return list(self._label(event, signature, ranked)) if signature else [event]

    def _explain(self, signature: Signature, edge: Edge) -> list[_Explanation]:
        """Return the likely explanations, best first. Only the nearest example of each change votes."""
        rules, options, currents = (
            self._parameters,
            self._taught[edge.direction],
            self._currents[edge.direction],
        )
        if edge.direction == "off":
            stops = [*(each.stop for each in self._running.values() if each.stop), *self._unknown_loads]
            options, currents = options + stops, np.vstack([currents, _currents(stops)])
        if not options:
            return []
        steady = signature.steady
        spread = start_to_start(steady, rules) + 0.01 * harmonic_squares(steady)
        apart = currents - steady
        misses = (apart @ np.linalg.inv(signature.covariance + np.diag(spread)) * apart).sum(axis=1)
        nearest = [(options[row],) for row in np.argsort(misses, kind="stable")[:_NEAREST].tolist()]
        found = self._compare(signature, nearest)
        if min(each.cost for each in found) > rules.pair and signature.spans > 2:
            found += self._compare(signature, list(self._pairs(steady, options, currents)))
        best: dict[object, _Explanation] = {}
        for each in sorted(found, key=lambda each: each.cost):
            best.setdefault(frozenset(map(_change, each.transitions)), each)
        self._nearest[edge.time] = list(best.values())[:_CANDIDATES]
        odds = [exp(rules.unknown_distance - each.cost) for each in best.values()]
        total = sum(odds) + 1
        weighed = zip(best.values(), odds, strict=True)
        return [replace(each, probability=own / total) for each, own in weighed if own > _NEGLIGIBLE * total]

    def _compare(self, signature: Signature, options: Sequence[tuple[Transition, ...]]) -> list[_Explanation]:
        if not options:
            return []
        neighbours = [
            a.signature.with_other(rest[0].signature) if rest else a.signature for a, *rest in options
        ]
        found = differences(signature, neighbours, self._parameters)
        costs = distances(found, self._parameters).tolist()
        return [
            _Explanation(
                parts, cost + (self._parameters.pair if len(parts) > 1 else self._surprise(parts[0])), amperes
            )
            for parts, cost, amperes in zip(options, costs, found.amperes.tolist(), strict=True)
        ]

    def _pairs(
        self, steady: Floats, options: list[Transition], currents: Floats
    ) -> Iterator[tuple[Transition, ...]]:
        """Yield the expected changes of two appliances whose fundamentals add up to the signature's."""
        fundamentals, wanted = currents[:, 0] + 1j * currents[:, 1], complex(*steady[:2])
        large = np.flatnonzero((abs(fundamentals) > _PAIR_SHARE * abs(wanted)) & (currents[:, 0] < steady[0]))
        expected = {_change(options[row]): row for row in large.tolist() if self._surprise(options[row]) < 1}
        rows = list(expected.values())
        misses = np.abs(fundamentals[rows, None] + fundamentals[rows] - wanted)
        for first, second in np.argwhere(np.triu(misses < _PAIR_FIT * abs(wanted)))[:_NEAREST].tolist():
            if (pair := (options[rows[first]], options[rows[second]]))[0].appliance != pair[1].appliance:
                yield pair

    def _surprise(self, transition: Transition) -> float:
        """Return what a change costs, given the stage that its appliance is believed to be in."""
        if transition.appliance is None:
            return transition.surprise
        running = self._running.get(transition.appliance)
        if transition.before != (running.stage if running else 0):
            return transition.surprise + self._parameters.wrong_stage
        if running is None or transition.surprise > self._parameters.implied:
            return transition.surprise
        lasted = self._waiting[0].time - running.since if self._waiting else 0
        on_time = any(1 / _DELAY_FACTOR < lasted / delay < _DELAY_FACTOR for delay in running.due)
        return transition.surprise + (self._parameters.on_time if on_time else self._parameters.next_stage)

    def _label(self, event: Event, signature: Signature, ranked: list[_Explanation]) -> Iterator[Event]:
        known = ranked and ranked[0].cost <= self._parameters.unknown_distance
        parts = ranked[0].transitions if known else ()
        watts = (ranked[0].amperes if known else float(signature.steady[0])) * signature.volts
        if watts >= LEAST_WATTS:  # or nothing of the step lasted, and the detector's figure stays
            event = replace(event, delta_watts=watts if event.direction == "on" else -watts)
        if not parts:
            if event.direction == "on":
                self._unknown_loads.append(
                    Transition(None, "off", 1, 0, _as_level(signature), self._parameters.implied)
                )
            yield replace(event, candidates=_candidates(ranked))
        total = sum(part.signature.steady[0] for part in parts)
        for part in parts:
            own = event
            if len(parts) > 1:
                own = replace(event, delta_watts=float(event.delta_watts * part.signature.steady[0] / total))
            own = replace(own, candidates=_candidates(ranked, part if len(parts) > 1 else None))
            yield self._name(own, part, signature if len(parts) == 1 else None, _votes(ranked, part))

    def _name(self, event: Event, transition: Transition, seen: Signature | None, confidence: float) -> Event:
        """Return the event under a transition's name, and believe that it happened."""
        if (name := transition.appliance) is None:
            self._unknown_loads.remove(transition)
            return event
        if (running := self._running.pop(name, None)) and running.stage == transition.before:
            confidence = min(confidence, max(running.confidence, confidence * (event.direction == "on")))
        if running is None and transition.before:
            self._reclaim(name, transition.before, event.time)
        if transition.after:
            due = self._delays[name, event.direction, transition.after]
            stop = _stop_of(transition, seen) if seen and not transition.before else None
            self._running[name] = _Running(
                transition.after, stop, confidence, event.time, due, event.candidates
            )
        stage = transition.after if event.direction == "on" else transition.before
        return replace(event, appliance=name, stage=stage, confidence=confidence)

    def _reclaim(self, name: str, stage: int, time: float) -> None:
        """Forget a recent start that went to a look-alike, since a later stage shows whose it was."""
        longest = _DELAY_FACTOR * max(self._delays[name, "on", stage], default=0)
        for other, running in self._running.items():
            if time - running.since < longest and any(
                (c.appliance, c.after) == (name, stage) for c in running.rivals
            ):
                del self._running[other]
                return


def _currents(options: Sequence[Transition]) -> Floats:
    return np.array([each.signature.steady for each in options]).reshape(-1, SIZE)


def _as_level(signature: Signature) -> Signature:
    return Signature.of_level(signature.steady, signature.covariance, signature.volts, signature.asymmetry)


def _stop_of(start: Transition, seen: Signature) -> Transition:
    """Return the stop of a load as it was seen to start, once it has settled as its example did."""
    level = _as_level(seen)
    if (stage := start.entered) and not start.surprise:
        taught = at_voltage(stage.level, np.float64(seen.volts / stage.volts))
        early = start.signature.course[min(seen.spans, start.signature.spans) - 1]
        settled = seen.course[seen.spans - 1] + (
            taught - at_voltage(early, np.float64(seen.volts / start.signature.volts))
        )
        level = Signature.of_level(settled, seen.covariance + stage.covariance, seen.volts, seen.asymmetry)
    return Transition(start.appliance, "off", start.after, 0, level)


def _change(transition: Transition) -> tuple[str | None, int, int]:
    return transition.appliance, transition.before, transition.after


def _votes(ranked: list[_Explanation], part: Transition) -> float:
    """Return the probability of an appliance. An explanation with more parts than the best is against it."""
    return sum(
        each.probability
        for each in ranked
        if len(each.transitions) <= len(ranked[0].transitions)
        and any(transition.appliance == part.appliance for transition in each.transitions)
    )


def _candidates(ranked: list[_Explanation], part: Transition | None = None) -> tuple[Candidate, ...]:
    """Return the likeliest single explanations or, for a part of a pair, its appliance's changes."""
    found: dict[tuple[str, int, int], float] = {}
    for explanation in ranked:
        for name, before, after in map(_change, explanation.transitions):
            if name and (name == part.appliance if part else len(explanation.transitions) == 1):
                found[name, before, after] = found.get((name, before, after), 0.0) + explanation.probability
    likeliest = sorted(found, key=found.__getitem__, reverse=True)[:_CANDIDATES]
    return tuple(Candidate(*change, found[change]) for change in likeliest)
