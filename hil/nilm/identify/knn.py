"""The default identifier: weighted nearest neighbours on the current that an edge adds or removes."""

from dataclasses import dataclass, replace
from math import exp
from typing import Annotated

import numpy as np
from annotated_types import Gt, Le

from hil.messages import Candidate, Edge, Event, Frame
from hil.nilm.identify.beliefs import Beliefs
from hil.nilm.identify.distance import Neighbours, compensated
from hil.nilm.identify.evidence import EdgeWindow, EvidenceCutter
from hil.nilm.identify.library import IDLE_WATTS, Library
from hil.nilm.identify.signature import Signature, combine, measure
from hil.nilm.identify.transitions import Transition, transitions
from hil.nilm.identify.variable_load import variable_load_around

_PAIR = 2.5  # nats; two appliances seldom switch at once
_PLAIN = 1.0  # no pair can rival a single appliance that costs less
_PAIR_FIT = 0.06  # sums are so many that one must fit closely, as a fraction of the fundamental
_PAIR_SHARE = 0.04  # a smaller partner hides in the larger one's variation
_CLEAR_SHARE, _FAINT = 0.15, 1.5  # and up to this share it may be that variation, at up to this many nats
_SURE_PARTNER = 0.7  # a pair's starts overlie each other, so a doubtful part is left unknown
_PAIR_SURPRISE = 1.0  # only changes that are expected make up pairs
_CAUTION = 1.3  # the features are not independent, so their summed costs overstate the odds
_CANDIDATES = 5
_NEGLIGIBLE = 2e-3
_RIVAL = 0.1
_FADE_WATTS = 10.0  # more than a variable load adds to the detector's figure


@dataclass(frozen=True, slots=True)
class _Explanation:
    """One transition or two at once, with its cost in nats and, once all are weighed, its probability."""

    transitions: tuple[Transition, ...]
    cost: float
    probability: float = 0.0


class WeightedKnn:
    """The default identifier. It names an edge within `unknown_distance` nats of its nearest example."""

    def __init__(
        self, rate: float, library: Library, *, unknown_distance: Annotated[float, Gt(0), Le(100)] = 6.6
    ) -> None:
        self._cutter = EvidenceCutter(rate)
        self._unknown_distance = unknown_distance
        every = list(transitions(library))
        self._beliefs = Beliefs(every)
        self._taught = {way: [each for each in every if each.direction == way] for way in ("on", "off")}
        self._starts = Neighbours([each.signature for each in self._taught["on"]])

    def identify(self, frame: Frame) -> list[Event]:
        return [event for cut in self._cutter.cut(frame) for event in self._label(cut)]

    def _label(self, cut: EdgeWindow) -> list[Event]:
        edge = cut.edge
        event = cut.unnamed()
        signature = measure(cut.evidence, edge.direction, variable_load_around(cut.evidence, edge.direction))
        if signature is None:
            return [event]
        event = replace(event, delta_watts=_delta_watts(cut, signature))
        self._beliefs.reconsider(edge.time)
        ranked = self._weigh(self._explain(signature, edge))
        if not ranked or ranked[0].cost > self._unknown_distance:
            if edge.direction == "on":
                self._beliefs.note_unknown_load(signature)
            return [replace(event, candidates=_candidates(ranked))]
        best = ranked[0].transitions
        if len(best) == 1:
            signature = compensated(signature, best[0].signature)
            event = replace(event, delta_watts=_delta_watts(cut, signature), candidates=_candidates(ranked))
            return [self._name(event, best[0], signature, ranked)]
        scale = event.delta_watts / sum(part.signature.watts for part in best)
        parts = (
            replace(event, delta_watts=scale * part.signature.watts, candidates=_candidates(ranked, part))
            for part in best
        )
        return [
            self._name(each, part, part.signature, ranked) for each, part in zip(parts, best, strict=True)
        ]

    def _name(
        self, event: Event, transition: Transition, signature: Signature, ranked: list[_Explanation]
    ) -> Event:
        name, is_on = transition.appliance, event.direction == "on"
        if name is None:
            self._beliefs.forget_unknown_load(transition)
            return event
        # An explanation with a partner that is not reported is a vote against.
        votes = sum(
            each.probability
            for each in ranked
            if len(each.transitions) <= len(ranked[0].transitions)
            and any(t.appliance == name for t in each.transitions)
        )
        if len(ranked[0].transitions) > 1 and votes < _SURE_PARTNER:
            return event
        confidence = min(votes, 1.0 if is_on else self._beliefs.confidence(name))
        self._beliefs.note(transition, signature, event.time, confidence, _rival(ranked))
        stage = transition.after if is_on else transition.before
        return replace(event, appliance=name, stage=stage, confidence=confidence)

    def _explain(self, signature: Signature, edge: Edge) -> list[_Explanation]:
        options, neighbours = self._taught[edge.direction], self._starts
        if edge.direction == "off":
            options = options + self._beliefs.endings
            neighbours = Neighbours([each.signature for each in options])
        surprises = [self._beliefs.surprise(each, edge.time) for each in options]
        costs = (neighbours.distances(signature) + surprises).tolist()
        singles = [_Explanation((each,), cost) for each, cost in zip(options, costs, strict=True)]
        if min(costs, default=0) < _PLAIN:
            return singles
        # A pair shares the step by its parts' watts, so each part must draw some.
        expected = [
            each
            for each, surprise in zip(options, surprises, strict=True)
            if surprise < _PAIR_SURPRISE and each.signature.watts > IDLE_WATTS
        ]
        return singles + _pairs(signature, expected)

    def _weigh(self, explanations: list[_Explanation]) -> list[_Explanation]:
        """Best first. Only the nearest example of each change votes, so that many cannot outvote one."""
        nearest: dict[object, _Explanation] = {}
        for each in sorted(explanations, key=lambda each: each.cost):
            nearest.setdefault(frozenset(map(_change, each.transitions)), each)
        total = sum(exp(-each.cost / _CAUTION) for each in nearest.values()) + exp(
            -self._unknown_distance / _CAUTION
        )
        return [
            _Explanation(each.transitions, each.cost, probability)
            for each in nearest.values()
            if (probability := exp(-each.cost / _CAUTION) / total) > _NEGLIGIBLE
        ]


def _pairs(signature: Signature, options: list[Transition]) -> list[_Explanation]:
    """Two appliances whose currents add up to the signature."""
    fundamentals = np.array([signature.steady_weights @ each.signature.course[:, 0] for each in options])
    wanted = signature.steady[0]
    shares = np.abs(fundamentals) / (abs(wanted) + 1e-12)
    large, faintness = shares > _PAIR_SHARE, _FAINT * np.maximum(1 - shares / _CLEAR_SHARE, 0)
    misses = np.abs(fundamentals[:, None] + fundamentals - wanted) / (_PAIR_FIT * abs(wanted) + 1e-12)
    pairs = [
        ((options[a], options[b]), _PAIR + faintness[a] + faintness[b] + misses[a, b] ** 2 / 2)
        for a, b in np.argwhere(np.triu((misses < 3) & large & large[:, None]))
        if options[a].appliance != options[b].appliance
    ]
    distances = Neighbours([combine(a.signature, b.signature) for (a, b), _ in pairs]).distances(signature)
    return [
        _Explanation(pair, float(cost + distance))
        for (pair, cost), distance in zip(pairs, distances, strict=True)
    ]


def _change(transition: Transition) -> tuple[str | None, int, int]:
    return transition.appliance, transition.before, transition.after


def _rival(ranked: list[_Explanation]) -> Transition | None:
    """Another appliance whose start explains the edge nearly as well."""
    for explanation in ranked[1:]:
        first, *partner = explanation.transitions
        is_other = all(first.appliance != each.appliance for each in ranked[0].transitions)
        if is_other and first.before == 0 and not partner and explanation.probability > _RIVAL:
            return first
    return None


def _delta_watts(cut: EdgeWindow, signature: Signature) -> float:
    # The cycles before an off-edge show only the end of a fade, which the detector has followed from its top.
    faded = cut.edge.direction == "off" and -cut.edge.delta_watts > 1.2 * signature.watts + _FADE_WATTS
    return cut.edge.delta_watts if faded else cut.delta_watts(signature.watts)


def _candidates(ranked: list[_Explanation], part: Transition | None = None) -> tuple[Candidate, ...]:
    """The likeliest single explanations or, for one part of a pair, that appliance's changes in any."""
    found: dict[tuple[str, int, int], float] = {}
    for explanation in ranked:
        for name, before, after in map(_change, explanation.transitions):
            if name and (name == part.appliance if part else len(explanation.transitions) == 1):
                found[name, before, after] = found.get((name, before, after), 0.0) + explanation.probability
    likeliest = sorted(found, key=found.__getitem__, reverse=True)[:_CANDIDATES]
    return tuple(Candidate(*change, found[change]) for change in likeliest)
