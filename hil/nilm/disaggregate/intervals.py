"""Cuts the readings into intervals, each of which is one step of the Kalman filter."""

from bisect import insort
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, floor, inf
from operator import attrgetter

import numpy as np

from hil.messages import READING_PERIOD, Event, Floats, Frame, Integers
from hil.nilm.bus import (
    CURRENT,
    EVEN,
    IDENTITY,
    LEAST_EXPORT,
    LEAST_VARIANCE,
    SIZE,
    VOLTS,
    points_of,
    vectors_of,
    white_variance,
)
from hil.nilm.disaggregate.readings import ReadingGrid

SMEAR = 0.025
"""Seconds by which an edge shows early or late in whole cycles."""
DEEP_SAG = 0.15
"""The share of the voltage beyond which no exponent holds, as regulated loads give up."""
_LONGEST, _SHORTEST = 10, 4  # readings
_BLIND, _LONGEST_SAG = 1.5, 60.0  # seconds
_POINT = 2 * SIZE - 1  # columns of a reading, ahead of its voltage vector and its watts


@dataclass(frozen=True, slots=True, eq=False)
class Interval:
    """Consecutive readings. Its `events` fall in the first ones, and if possible none in the last."""

    time: Floats
    currents: Floats
    voltages: Floats
    watts: Floats
    events: tuple[Event, ...]
    observed: int
    """How many of the last readings make the observation: two, in which an alternating load cancels."""
    current: Floats
    volts: float
    previous: Floats | None
    """The current of the reading before, unless there is a gap."""
    seconds: float
    """Since the last interval's end."""
    sag: float
    """The share by which the voltage has moved since then."""
    held: float
    """In a deep sag, through which `volts` is held, the share of that which is left. Otherwise 1."""
    noise: Floats
    """The sensor's covariance in a reading."""
    follows_edge: bool
    """Whether it starts so soon after an event that the detector could miss another."""
    exports: bool
    """Whether the mains has ever been negative."""

    def mean(self, values: Floats) -> Floats:
        """Return the mean in the observed readings of what has a row for each reading."""
        mean: Floats = (values[-1] + values[-2]) / 2 if self.observed > 1 else values[-1]
        return mean

    @property
    def jump_time(self) -> float:
        """When the current moved most, or the start if a gap came before."""
        if self.previous is None:
            return float(self.time[0] - READING_PERIOD)
        jumps = np.linalg.norm(np.diff(np.vstack([self.previous, self.currents]), axis=0), axis=1)
        earlier = jumps[: jumps.argmax()][-1:].sum() / (jumps.max() + 1e-12)
        return float(self.time[jumps.argmax()] - earlier * READING_PERIOD / 2)


class IntervalCutter:
    """Gives each interval `look_ahead` seconds after its start, whatever the block size."""

    def __init__(self, look_ahead: float) -> None:
        self._longest = min(_LONGEST, int(0.4 * look_ahead / READING_PERIOD))
        self._look_ahead, self._horizon = look_ahead, look_ahead - (self._longest + 1) * READING_PERIOD
        self._grid = ReadingGrid(_POINT + SIZE + 1)
        self._numbers: Integers = np.empty(0, np.int64)
        self._rows = np.empty((0, _POINT + SIZE + 1))
        self._events: list[Event] = []
        self._last: Interval | None = None
        self._last_event = 0
        self._white = self._held_until = 0.0

    def cut(self, frame: Frame) -> Iterator[Interval]:
        cycles = frame.cycles
        for event in frame.events:
            if event.labelled_at <= event.time + self._horizon:
                insort(self._events, event, key=attrgetter("time"))
        if not len(cycles) and frame.samples is not None:
            return
        numbers, rows = self._grid.add(
            frame, np.column_stack([points_of(cycles), vectors_of(cycles.voltage), cycles.watts])
        )
        self._numbers, self._rows = np.append(self._numbers, numbers), np.vstack([self._rows, rows])
        now = inf if frame.samples is None else cycles.end[-1]
        while (
            len(self._numbers) and (first := int(self._numbers[0])) * READING_PERIOD + self._look_ahead <= now
        ):
            ahead = self._numbers[: self._longest].tolist()
            limit = first + sum(number == first + row for row, number in enumerate(ahead))
            clean, events = first, []
            while self._events and _first_touched(self._events[0]) <= min(clean, limit - 1):
                events.append(self._events.pop(0))
                clean, self._last_event = max(clean, ceil((events[-1].time + SMEAR) / READING_PERIOD)), first
            stop = min(limit, clean + (2 if events else max(first - self._last_event, _SHORTEST)))
            if self._events:
                stop = min(stop, _first_touched(self._events[0]))
            yield self._take(stop - first, tuple(events), min(max(stop - clean, 0), 2))

    def _take(self, count: int, events: tuple[Event, ...], observed: int) -> Interval:
        time, rows, last = (
            self._numbers[:count].astype(float) * READING_PERIOD,
            self._rows[:count],
            self._last,
        )
        self._numbers, self._rows = self._numbers[count:], self._rows[count:]
        point = (rows[-1] + rows[-max(observed, 1)]) / 2
        if observed > 1:
            white = white_variance((rows[-1, EVEN.start : _POINT] - rows[-2, EVEN.start : _POINT]) ** 2) / 2
            self._white = max(white, 0.7 * self._white)
        volts, held = float(point[VOLTS]), 1.0
        share = volts / last.volts if last else 1.0
        if last and share < (1 - DEEP_SAG if time[-1] < self._held_until else 0.5):
            # The loads are as they were, once the voltage is back.
            observed, volts, held = 0, last.volts, share
        else:
            self._held_until = time[-1] + _LONGEST_SAG
        follows = last and time[0] - last.time[-1] < 1.5 * READING_PERIOD
        self._last = Interval(
            time,
            rows[:, CURRENT],
            rows[:, _POINT:-1],
            rows[:, -1],
            events,
            observed,
            point[CURRENT],
            volts,
            previous=last.currents[-1] if last and follows else None,
            seconds=float(time[-1] - (last.time[-1] if last else -READING_PERIOD)),
            sag=volts / last.volts - 1 if last else 0.0,
            held=held,
            noise=IDENTITY * (self._white + LEAST_VARIANCE),
            follows_edge=time[0] - self._last_event * READING_PERIOD < _BLIND,
            exports=bool((last and last.exports) or rows[-1, -1] < -LEAST_EXPORT),
        )
        return self._last


def _first_touched(event: Event) -> int:
    return floor((event.time - SMEAR) / READING_PERIOD)
