"""Joins the pipelines of a supply's phases, so that a load on several lines is one event and one column."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hil.messages import (
    READING_PERIOD,
    Block,
    Direction,
    Edge,
    Estimate,
    Event,
    Floats,
    Frame,
    Gap,
    edge_stage,
)
from hil.nilm.bus import LEAST_EXPORT
from hil.nilm.identify.library import Library
from hil.pipeline.look_alikes import LookAlikes
from hil.pipeline.steps import end_of_slice

COINCIDENT = 0.03
"""Seconds within which edges on different lines may be one load's. Their cycles start apart."""
_SLOWEST_LINE = 0.3  # seconds for which an appliance's edge waits for those on its other lines
_BALANCED = 4.0  # the factor by which an unknown load's watts may differ between its lines
_INDUCED = {COINCIDENT: 0.1, 0.5: 0.02}  # the share of a step on another line, by the seconds after it
_MOST_INDUCED = 0.1  # the share of its line's volt-amperes by which a sag can move the loads there
_REMEMBERED = 30.0  # seconds of each line's edges and volt-amperes
_RIVAL = 0.02  # of the named appliance's probability, from which the lines may decide for a candidate
_DEAD = 130.0  # seconds without a cycle, after which no disaggregator still holds a line's readings


class EventJoiner:
    """Joins coincident events. One waits only for the labels of edges that are found by its `_due` time.

    Unless an identifier has `measured` their watts, they may be of an inrush or of a part of a cycle.
    The `foreign` detectors of a user may answer for their lines much further apart than ours.
    """

    def __init__(self, rate: float, library: Library, measured: bool = True, foreign: bool = False) -> None:
        self._rate, self._lines, self._measured, self._foreign = rate, library.lines(), measured, foreign
        self._unlabelled: dict[tuple[str, float], Edge] = {}
        self._waiting: list[list[Event]] = []
        self._recent: list[Event] = []
        self._found: list[Event] = []
        """Each line's latest edges, labelled or not."""
        self._drawn: dict[str, Floats] = {}
        """Each line's latest cycles, as a row of their ends and one of their volt-amperes."""
        self._first_export: dict[str, float] = {}

    def join(self, frames: Sequence[Frame]) -> tuple[tuple[Event, ...], list[Frame]]:
        """Return the whole supply's events, and each phase's frame with its own part of them."""
        self._unlabelled |= {(frame.phase, edge.time): edge for frame in frames for edge in frame.edges}
        self._remember(frames)
        events = [replace(event, phases=(frame.phase,)) for frame in frames for event in frame.events]
        for event in sorted(events, key=lambda event: event.labelled_at):
            self._unlabelled.pop((event.phases[0], event.time), None)
            if load := next((parts for parts in self._waiting if self._belongs(event, parts)), None):
                load.append(event)
            else:
                self._waiting.append([event])
        samples = frames[0].samples
        now = (samples.stop - 1) / self._rate if isinstance(samples, Block | Gap) else math.inf
        loads = [
            parts for parts in self._waiting if self._due(parts) <= now and not self._awaits_label(parts)
        ]
        self._waiting = [parts for parts in self._waiting if parts not in loads]
        dated = (
            [replace(part, labelled_at=self._due(parts)) for part in parts]
            for parts in sorted(loads, key=self._due)
        )
        named = map(self._named_alike, map(self._own, dated))
        loads = [parts for parts in named if not self._is_induced(_sum(parts))]
        every = [part for parts in loads for part in parts]
        own = [replace(f, events=tuple(part for part in every if part.phases == (f.phase,))) for f in frames]
        return tuple(map(_sum, loads)), own

    def _due(self, parts: Sequence[Event]) -> float:
        """Return when a load's event can be sent: labelled, once the other lines could have found it."""
        names = [name for part in parts for name in self._names(part)] if self._foreign else []
        lacks_a_line = names and all(self._lines[name] > _phases(parts) for name in names)
        wait = _SLOWEST_LINE if lacks_a_line else COINCIDENT
        return max(end_of_slice(parts[0].detected_at + wait), *(part.labelled_at for part in parts))

    def _own(self, parts: Sequence[Event]) -> list[Event]:
        """Return a load's parts without the slight ones that only answer its sag, as their labels show."""
        return [part for part in parts if self._may_span(part, _phases(parts)) or not _is_slight(part, parts)]

    def _is_induced(self, event: Event) -> bool:
        """Return whether an event is only the answer of a load across two lines to the other line's sag."""
        self._recent = [each for each in self._recent if each.time > event.time - max(_INDUCED)] + [event]
        if event.appliance is not None or abs(event.delta_watts) > _MOST_INDUCED * self._volt_amperes(event):
            return False
        # Unlabelled watts may be of an inrush, and so count only for an opposite step at the same moment.
        found = (
            each
            for each in self._found
            if each.detected_at <= event.labelled_at and abs(each.time - event.time) <= COINCIDENT
            if each.delta_watts * event.delta_watts < 0
        )
        return _is_slight(
            event, [*self._recent, *(each for each in found if each.phases[0] not in event.phases)]
        )

    def _remember(self, frames: Sequence[Frame]) -> None:
        for frame in frames:
            if len(cycles := frame.cycles):
                first = cycles.start[0] - _REMEMBERED
                drawn = self._drawn.get(frame.phase, np.empty((2, 0)))
                new = cycles.end, np.abs(cycles.voltage[:, 1] * cycles.current[:, 1])
                self._drawn[frame.phase] = np.hstack([drawn[:, drawn[0].searchsorted(first) :], new])
                self._found = [each for each in self._found if each.time > first]
                if len(exporting := cycles.end[cycles.watts < -LEAST_EXPORT]):
                    self._first_export.setdefault(frame.phase, exporting[0])
            self._found += (replace(edge.named(None), phases=(frame.phase,)) for edge in frame.edges)

    def _volt_amperes(self, event: Event) -> float:
        """Return what an event's lines drew just before it. Beside a generator, that may be anything."""
        if any(self._first_export.get(line, math.inf) < event.time - COINCIDENT for line in event.phases):
            return math.inf
        drawn = (self._drawn[line] for line in event.phases if line in self._drawn)
        return sum(float(own[1, max(own[0].searchsorted(event.time) - 3, 0)]) for own in drawn)

    def _awaits_label(self, parts: Sequence[Event]) -> bool:
        return any(
            phase not in _phases(parts) and abs(edge.time - parts[0].time) <= COINCIDENT
            for (phase, _), edge in self._unlabelled.items()
            if edge.detected_at <= self._due(parts)
        )

    def _belongs(self, event: Event, parts: Sequence[Event]) -> bool:
        first, lines = parts[0], _phases([*parts, event])
        if abs(first.time - event.time) > COINCIDENT or len(lines) == len(parts):
            return False
        if event.detected_at > self._due(parts):
            return False
        if any(self._may_span(part, lines) for part in (*parts, event)):
            return True
        low, high = sorted([abs(first.delta_watts), abs(event.delta_watts)])
        alike = first.direction == event.direction and first.appliance == event.appliance
        return alike and (high <= _BALANCED * low or not self._measured)

    def _may_span(self, event: Event, lines: set[str]) -> bool:
        return any(lines <= self._lines[name] for name in self._names(event))

    def _names(self, event: Event) -> dict[str, float]:
        """Return the appliances that an event may well be, with their probabilities."""
        if event.appliance is None:
            return {}
        rivals = (each for each in reversed(event.candidates) if each.probability > _RIVAL * event.confidence)
        return {each.appliance: each.probability for each in rivals} | {event.appliance: event.confidence}

    def _named_alike(self, parts: Sequence[Event]) -> list[Event]:
        """Return a load's parts under one name: the likeliest of those that were taught on just its lines."""
        votes = Counter[str]()
        for part in parts:
            votes.update(self._names(part))
        if not votes:
            return list(parts)
        name = max(votes, key=lambda name: (self._lines[name] in (_phases(parts), set()), votes[name]))
        way = _sum(parts).direction  # a reactive load across two lines may export on one of them
        named = (part if part.appliance == name else _renamed(part, name, way) for part in parts)
        rivals = {other for other, lines in self._lines.items() if lines == self._lines[name]}
        return [
            replace(part, candidates=tuple(each for each in part.candidates if each.appliance in rivals))
            for part in named
        ]


def _is_slight(event: Event, others: Sequence[Event]) -> bool:
    """Return whether an event is so small that the sag of one of the others may have caused it."""
    return any(
        abs(event.delta_watts) < share * abs(each.delta_watts) and each.phases != event.phases
        for within, share in _INDUCED.items()
        for each in others
        if -COINCIDENT <= event.time - each.time < within
    )


def _phases(parts: Sequence[Event]) -> set[str]:
    return {part.phases[0] for part in parts}


def _renamed(event: Event, name: str, way: Direction) -> Event:
    own = tuple(each for each in event.candidates if each.appliance == name and way == event.direction)
    stage = edge_stage(way, own[0].before, own[0].after) if own else 1
    confidence = min(event.confidence + sum(each.probability for each in own), 1.0)
    return replace(event, direction=way, appliance=name, stage=stage, confidence=confidence, candidates=own)


def _sum(parts: Sequence[Event]) -> Event:
    surest, watts = max(parts, key=lambda part: part.confidence), sum(part.delta_watts for part in parts)
    return replace(
        surest,
        time=min(part.time for part in parts),
        direction="on" if watts > 0 else "off" if watts < 0 else surest.direction,
        delta_watts=watts,
        detected_at=min(part.detected_at for part in parts),
        phases=tuple(sorted(_phases(parts))),
    )


class EstimateJoiner:
    """Adds up the phases' estimates of each reading, once no phase has yet to give its own."""

    def __init__(self, phases: Sequence[str], library: Library | None = None) -> None:
        library = library or Library()
        self._phases, self._look_alikes = phases, LookAlikes(phases, library)
        self._parts: list[tuple[int, Estimate]] = []
        self._taught, self._named = library.appliances, set[str]()
        self._estimated = dict.fromkeys(phases, 0.0)
        self._measured = dict.fromkeys(phases, -math.inf)
        self._taken = np.full(len(phases), -np.inf)  # the number of each line's last reading

    def join(self, frames: Sequence[Frame]) -> Estimate | None:
        for frame in frames:
            if len(frame.cycles):
                self._measured[frame.phase] = float(frame.cycles.end[-1])
            if (estimate := frame.estimate) is not None and len(estimate.time):
                self._parts.append((self._phases.index(frame.phase), estimate))
                self._named.update(estimate.appliances)
                self._estimated[frame.phase] = float(estimate.time[-1]) + estimate.period
        newest = max(self._measured.values())
        live = [phase for phase, end in self._measured.items() if end > newest - _DEAD]
        until = min(self._estimated[phase] for phase in live or self._estimated)
        return self._take(math.inf if frames[0].samples is None else until - READING_PERIOD / 2)

    def _take(self, until: float) -> Estimate | None:
        cuts = [(line, part, part.time.searchsorted(until)) for line, part in self._parts]
        self._parts = [(line, part[cut:]) for line, part, cut in cuts if cut < len(part.time)]
        if not (due := [(line, part[:cut]) for line, part, cut in cuts if cut]):
            return None
        numbers = [np.rint(part.time / READING_PERIOD) for _, part in due]
        readings = np.unique(np.concatenate(numbers))
        names = (*self._taught, *sorted(self._named.difference(self._taught)))  # a plug-in may have its own
        other = np.full((len(readings), len(self._phases)), np.nan)
        watts = np.zeros((*other.shape, len(names)))
        stages = np.zeros(watts.shape, np.int64)
        for (line, part), own in zip(due, numbers, strict=True):
            rows = readings.searchsorted(own)
            cells = rows[:, None], line, np.array([names.index(name) for name in part.appliances], np.int64)
            watts[cells], stages[cells], other[rows, line] = part.watts, part.stages, part.other
        if not (kept := self._on_every_live_line(readings, ~np.isnan(other))).all():
            readings, watts, stages, other = readings[kept], watts[kept], stages[kept], other[kept]
        if not len(readings):
            return None
        self._look_alikes.trade(watts, stages, other)
        whole = watts.sum(axis=1), stages.max(axis=1), np.nansum(other, axis=1)
        return Estimate(readings * READING_PERIOD, READING_PERIOD, names, *whole)

    def _on_every_live_line(self, readings: Floats, given: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return which readings no line lacks that has the one beside it, as at the end of a gap."""
        kept = np.ones(len(readings), bool)
        for line, own in enumerate(given.T):
            if not own.all():
                later = [round(part.time[0] / READING_PERIOD) for each, part in self._parts if each == line]
                near = np.r_[self._taken[line], readings[own], later]
                kept &= own | ~(np.isin(readings - 1, near) | np.isin(readings + 1, near))
            self._taken[line] = readings[own].max(initial=self._taken[line])
        return kept
