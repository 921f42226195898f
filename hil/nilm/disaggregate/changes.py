"""Finds where something may have switched: at an event, a step in the level or the end of a gap."""

from bisect import insort
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, floor, inf
from operator import attrgetter, sub
from statistics import median

from hil.messages import READING_PERIOD, Event, Frame
from hil.nilm.disaggregate.readings import ReadingGrid, Stretch

SMEAR = 0.025
"""Seconds by which an edge shows early or late in per-cycle power."""

_INRUSH = 0.2  # seconds after a start in which the level says little
_LEVEL_READINGS = 3  # a level is the median of this many
_EARLY = 0.55  # seconds after an edge by which its new level is read
_LABELLING = 0.6  # the end of the look-ahead may hold edges whose labels have yet to come
_LEAST_STEP_WATTS, _LEAST_STEP_SHARE = 2.0, 0.015
_VARIABILITY_READINGS = 8  # the fewest that show it
_VARIABILITY_PER_MOVE = 3.0  # a variable level strays further than it moves between two readings
_MORE_VARIABLE = 1.3  # a level that gets this much more variable is looked at again
_CREEP = 0.25  # a level that creeps away by this share is looked at again


@dataclass(frozen=True, slots=True)
class PowerChange:
    """A change in the mains. A level `before` or `after` is missing if another change or a gap is near."""

    time: float
    before: float | None
    after: tuple[float, ...]
    """The level just after the change and, if there is time, once it has settled."""
    variability: float
    """The watts by which the level strays after the change."""
    event: Event | None = None
    unseen: bool = False
    """It happened during a gap."""


@dataclass(frozen=True, slots=True)
class Segment:
    """Consecutive readings from number `first`. All are calm but the first, if there are `changes`."""

    first: int
    watts: list[float]
    changes: list[PowerChange]


def _reading_of(time: float) -> int:
    """The first reading that an edge at this time can touch."""
    return floor((time - SMEAR) / READING_PERIOD)


def _reading_after(time: float) -> int:
    return ceil((time + SMEAR) / READING_PERIOD)


def _least_step(level: float) -> float:
    return _LEAST_STEP_WATTS + _LEAST_STEP_SHARE * abs(level)


def _variability(watts: list[float]) -> float | None:
    """How far the level strays by itself. A run-up, or a start among the readings, does not count."""
    if len(watts) < _VARIABILITY_READINGS:
        return None
    moves = sorted(map(sub, watts[1:], watts))
    trend = moves[len(moves) // 2]
    sizes = sorted([abs(move - trend) for move in moves])[: len(moves) * 2 // 3]
    return _VARIABILITY_PER_MOVE * sum(sizes) / len(sizes)


class ChangeFinder:
    """Judges each reading on exactly what is known `look_ahead` seconds after it, whatever the block size."""

    def __init__(self, look_ahead: float) -> None:
        self._look_ahead = look_ahead
        self._grid = ReadingGrid()
        self._events: list[Event] = []
        self._next = -1  # the reading that would follow the last one judged; none has been
        self._steady_from = 0  # the first reading that the last change has left in peace
        self._anchor = 0.0  # the level after that change
        self._variability = 0.0  # as last measured
        self._reported_variability = 0.0  # the most since the last event
        self._last_level: float | None = None

    def find(self, frame: Frame) -> Iterator[Segment]:
        self._grid.add(frame)
        for event in frame.events:
            if self._known(event, _reading_of(event.time)):
                insort(self._events, event, key=attrgetter("time"))
        due = inf if frame.samples is None else (self._grid.now - self._look_ahead) / READING_PERIOD - 1
        stretches = self._grid.stretches
        while stretches:
            stretch = stretches[0]
            stop = int(min(stretch.stop, due))
            if stop <= stretch.first:
                return
            yield from self._passages(stretch, stop)
            if stop < stretch.stop:
                stretch.forget_before(stop - _LEVEL_READINGS)
                return
            self._last_level = self._level_before(stretch, stop)
            stretches.popleft()

    def _known(self, event: Event, reading: int) -> bool:
        return event.labelled_at <= reading * READING_PERIOD + self._look_ahead

    def _passages(self, stretch: Stretch, stop: int) -> Iterator[Segment]:
        start, changes = self._next, []
        if start < stretch.first:
            start = stretch.first
            changes = self._resume(stretch)
        reading = start + bool(changes)
        while (reading := self._next_doubt(stretch, reading, stop)) < stop:
            if found := self._labelled(stretch, reading) or self._unlabelled(stretch, reading):
                if reading > start:
                    yield Segment(start, stretch.between(start, reading), changes)
                start, changes = reading, found
            reading += 1
        if stop > start:
            yield Segment(start, stretch.between(start, stop), changes)
            self._next = stop

    def _next_doubt(self, stretch: Stretch, reading: int, stop: int) -> int:
        """The first reading from this one that holds an event, a jump or a level that has crept away."""
        if self._events:
            stop = max(reading, min(stop, _reading_of(self._events[0].time)))
        watts, anchor = stretch.watts, self._anchor
        jump = _least_step(anchor) / 2
        creep = _LEAST_STEP_WATTS + _CREEP * abs(anchor)
        for k in range(max(reading, self._steady_from + 1) - stretch.first, stop - stretch.first):
            if abs(watts[k] - watts[k - 1]) > jump or abs(watts[k] - anchor) > creep:
                return k + stretch.first
        return stop

    def _resume(self, stretch: Stretch) -> list[PowerChange]:
        """What happened around a gap. At the very start the level is nobody's: it stands."""
        reading, time = stretch.first, stretch.first * READING_PERIOD
        changes = []
        self._steady_from = reading
        before = self._last_level
        while self._events and _reading_of(self._events[0].time) < reading:
            event = self._events.pop(0)
            changes.append(PowerChange(event.time, None, (), 0.0, event))
            before = None
        after, variability = self._levels_after(stretch, reading, time - 2 * SMEAR)
        if self._next < 0 and not changes:
            before = after[0] if after else stretch.watts[0]
        if after or before is not None:
            changes.append(PowerChange(time, before, after, variability, unseen=True))
        self._anchor = after[0] if after else stretch.watts[0]
        return changes + self._labelled(stretch, reading)

    def _labelled(self, stretch: Stretch, reading: int) -> list[PowerChange]:
        changes = []
        while self._events and _reading_of(self._events[0].time) <= reading:
            event = self._events.pop(0)
            before = self._level_before(stretch, reading)
            after, variability = self._levels_after(stretch, reading, event.time)
            changes.append(PowerChange(event.time, before, after, variability, event))
            self._note(changes[-1], rising=event.direction == "on")
        return changes

    def _unlabelled(self, stretch: Stretch, reading: int) -> list[PowerChange]:
        time = reading * READING_PERIOD
        before = self._level_before(stretch, reading)
        after, variability = self._levels_after(stretch, reading, time + SMEAR)
        if before is None or not after:
            return []
        step, watts = after[0] - before, stretch.watts[reading - stretch.first]
        if abs(step) > _least_step(before) + 2 * variability:
            done = (watts - before) / step
            if done < 0.2:
                return []
            variability = max(variability, self._reported_variability)
            change = PowerChange(time + max(1 - done, 0) * READING_PERIOD, before, after, variability)
            self._note(change, rising=step > 0)
            return [change]
        if abs(before - self._anchor) > _CREEP * abs(self._anchor) + _LEAST_STEP_WATTS:
            self._anchor = before
        elif variability <= _MORE_VARIABLE * self._reported_variability:
            return []
        self._reported_variability = max(self._reported_variability, variability)
        return [PowerChange(time, before, (before,), variability)]

    def _note(self, change: PowerChange, rising: bool) -> None:
        self._steady_from = _reading_after(change.time + (_INRUSH if rising else 0))
        if change.event:
            self._reported_variability = change.variability
        if change.after:
            self._anchor = change.after[0]

    def _level_before(self, stretch: Stretch, reading: int) -> float | None:
        watts = stretch.between(max(reading - _LEVEL_READINGS, self._steady_from), reading)
        return median(watts) if watts else None

    def _levels_after(self, stretch: Stretch, reading: int, time: float) -> tuple[tuple[float, ...], float]:
        start = _reading_after(time)
        stop = min(reading + int((self._look_ahead - _LABELLING) / READING_PERIOD), stretch.stop)
        for event in self._events:
            if self._known(event, reading):
                stop = min(stop, _reading_of(event.time))
                break
            if _reading_of(event.time) >= stop:
                break
        early_stop = min(stop, _reading_after(time + _EARLY - READING_PERIOD))
        early = stretch.between(max(start, early_stop - _LEVEL_READINGS), early_stop)
        if not early:
            return (), self._variability
        variability = _variability(stretch.between(early_stop - _LEVEL_READINGS + 1, stop))
        if variability is not None:
            self._variability = variability
        if stop == early_stop:
            return (median(early),), self._variability
        return (
            median(early),
            median(stretch.between(max(start, stop - _LEVEL_READINGS), stop)),
        ), self._variability
