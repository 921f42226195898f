"""Joins the pipelines of a supply's phases, so that a load on several lines is one event and one column."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hil.messages import READING_PERIOD, Edge, Estimate, Event, Frame
from hil.nilm.identify.library import Library

COINCIDENT = 0.03
"""Seconds within which edges on different lines may be one load's. Their cycles start apart."""
_BALANCED = 4.0  # the factor by which an unknown load's watts may differ between its lines
_DEAD = 130.0  # seconds without a cycle, after which no disaggregator still holds a line's readings


class PhaseJoiner:
    """Takes a frame of each phase at a time, and returns them with the whole supply's events and estimate."""

    def __init__(self, phases: Sequence[str], library: Library) -> None:
        self._events, self._estimates = EventJoiner(library), EstimateJoiner(phases)

    def join(self, frames: Sequence[Frame]) -> list[Frame]:
        *others, last = (replace(frame, events=(), estimate=None) for frame in frames)
        return [
            *others,
            replace(last, events=self._events.join(frames), estimate=self._estimates.join(frames)),
        ]


class EventJoiner:
    """Joins coincident events. One waits only for the label of an edge that is known by then."""

    def __init__(self, library: Library) -> None:
        self._taught = {(example.appliance, example.phase) for example in library.examples}
        self._unlabelled: list[tuple[str, Edge]] = []
        self._waiting: list[Event] = []

    def join(self, frames: Sequence[Frame]) -> tuple[Event, ...]:
        self._unlabelled += [(frame.phase, edge) for frame in frames for edge in frame.edges]
        events = [replace(event, phases=(frame.phase,)) for frame in frames for event in frame.events]
        joined: list[Event] = []
        for event in sorted(events, key=lambda event: event.labelled_at):
            now = event.labelled_at
            self._unlabelled = [
                (phase, edge)
                for phase, edge in self._unlabelled
                if ((phase,), edge.time) != (event.phases, event.time)
            ]
            partner = next((each for each in self._waiting if self._are_one(each, event)), None)
            self._waiting = [each for each in self._waiting if each is not partner]
            self._waiting.append(_sum(partner, event) if partner else event)
            due = [each for each in self._waiting if not self._awaits_label(each, now)]
            self._waiting = [each for each in self._waiting if each not in due]
            joined += (replace(each, labelled_at=now) for each in due)
        if frames[0].samples is None:
            joined, self._waiting = joined + self._waiting, []
        return tuple(joined)

    def _awaits_label(self, event: Event, now: float) -> bool:
        return any(
            phase not in event.phases
            and abs(edge.time - event.time) <= COINCIDENT
            and edge.detected_at <= now
            for phase, edge in self._unlabelled
        )

    def _are_one(self, first: Event, second: Event) -> bool:
        if abs(first.time - second.time) > COINCIDENT or set(first.phases) & set(second.phases):
            return False
        for named, other in ((first, second), (second, first)):
            if named.appliance and all((named.appliance, phase) in self._taught for phase in other.phases):
                return True
        if first.direction != second.direction or first.appliance != second.appliance:
            return False
        low, high = sorted(abs(event.delta_watts) / len(event.phases) for event in (first, second))
        return high <= _BALANCED * low


def _sum(first: Event, second: Event) -> Event:
    """Return one load's events on different lines as one, named by the surer."""
    surer = max(first, second, key=lambda event: (event.appliance is not None, event.confidence))
    watts = first.delta_watts + second.delta_watts
    return replace(
        surer,
        time=min(first.time, second.time),
        direction="on" if watts > 0 else "off" if watts < 0 else surer.direction,
        delta_watts=watts,
        detected_at=min(first.detected_at, second.detected_at),
        phases=tuple(sorted(first.phases + second.phases)),
    )


class EstimateJoiner:
    """Adds up the phases' estimates of each reading, once no phase has yet to give its own."""

    def __init__(self, phases: Sequence[str]) -> None:
        self._parts: list[Estimate] = []
        self._appliances: dict[str, None] = {}
        self._estimated = dict.fromkeys(phases, 0.0)
        self._measured = dict.fromkeys(phases, -math.inf)

    def join(self, frames: Sequence[Frame]) -> Estimate | None:
        for frame in frames:
            if len(frame.cycles):
                self._measured[frame.phase] = float(frame.cycles.end[-1])
            if (estimate := frame.estimate) is not None and len(estimate.time):
                self._parts.append(estimate)
                self._appliances |= dict.fromkeys(estimate.appliances)
                self._estimated[frame.phase] = float(estimate.time[-1]) + estimate.period
        newest = max(self._measured.values())
        live = [phase for phase, end in self._measured.items() if end > newest - _DEAD]
        until = min(self._estimated[phase] for phase in live or self._estimated)
        return self._take(math.inf if frames[0].samples is None else until - READING_PERIOD / 2)

    def _take(self, until: float) -> Estimate | None:
        due = [part[: part.time.searchsorted(until)] for part in self._parts if part.time[0] < until]
        self._parts = [
            part[part.time.searchsorted(until) :] for part in self._parts if part.time[-1] >= until
        ]
        if not due:
            return None
        numbers = [np.rint(part.time / READING_PERIOD) for part in due]
        readings, names = np.unique(np.concatenate(numbers)), sorted(self._appliances)
        watts, other = np.zeros((len(readings), len(names))), np.zeros(len(readings))
        stages = np.zeros(watts.shape, np.int64)
        for part, own in zip(due, numbers, strict=True):
            rows = readings.searchsorted(own)
            cells = np.ix_(rows, np.array([names.index(name) for name in part.appliances], np.int64))
            watts[cells] += part.watts
            stages[cells] = np.maximum(stages[cells], part.stages)
            other[rows] += part.other
        return Estimate(readings * READING_PERIOD, READING_PERIOD, tuple(names), watts, stages, other)
