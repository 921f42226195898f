"""Checks what a plug-in answers, and rebuilds it from plain values with the bench's own dates."""

import math
import reprlib
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from hil.errors import PluginError
from hil.messages import READING_PERIOD, Block, Candidate, Direction, Edge, Estimate, Event, Frame, sign_fault

MOST_WATTS = 1e9
MOST_STAGES = 1000
MOST_DECISIONS = 1000
"""The most edges or events in one answer."""

_Answer = TypeVar("_Answer", Edge, Event, Candidate)


class OutputValidator:
    """Checks one stream's answers. `now` dates a decision, and `given` is where the samples end so far."""

    def __init__(self, period: float = READING_PERIOD, max_lag: float = math.inf) -> None:
        """Expect estimates with a row for each `period`, at most `max_lag` rows late."""
        self._period, self._max_lag = period, max_lag
        self.now = self.given = 0.0
        self._detected: dict[tuple[float, str], float] = {}
        self._unlabelled: dict[tuple[float, str], None] = {}
        self._appliances: tuple[str, ...] | None = None
        self._last_reading = -1

    def blocks(self, frame: Frame, answer: object) -> list[Block]:
        given = frame.samples
        assert isinstance(given, Block)
        if not isinstance(answer, Block):
            raise _wrong("its answer", "a hil.Block", answer)
        if answer.start != given.start:
            raise _wrong("`start`", f"that of its block, {given.start}", answer.start)
        voltage, current = (
            _array(key, getattr(answer, key), given.voltage.shape) for key in ("voltage", "current")
        )
        return [Block(given.start, voltage, current)]

    def edges(self, frame: Frame, answer: object) -> list[Edge]:
        return sorted(map(self._edge, _each(answer, Edge)), key=lambda edge: edge.time)

    def events(self, frame: Frame, answer: object) -> list[Event]:
        for edge in frame.edges:
            self._detected.setdefault((edge.time, edge.direction), edge.detected_at)
            self._unlabelled[edge.time, edge.direction] = None
        events = [self._event(event) for event in _each(answer, Event)]
        if frame.samples is None and self._unlabelled:
            time, direction = next(iter(self._unlabelled))
            raise PluginError(
                f"it gave no event for the {direction}-edge at {time:.3f} s; "
                "answer `edge.named(None)` for an edge that it cannot name"
            )
        return events

    def estimates(self, frame: object, answer: object) -> list[Estimate]:
        if answer is None:
            return []
        if not isinstance(answer, Estimate):
            raise _wrong("its answer", "a hil.Estimate or None", answer)
        names = tuple(map(_name, answer.appliances))
        if len(set(names)) < len(names) or self._appliances not in (None, names):
            raise _wrong("`appliances`", "distinct names, the same in every estimate", names)
        self._appliances = names
        if _number("period", answer.period, 0, math.inf) != self._period:
            raise _wrong("`period`", str(self._period), answer.period)
        rows = np.size(answer.time)
        time, other = (_array(key, getattr(answer, key), (rows,)) for key in ("time", "other"))
        if not rows:
            return []
        watts, stages = (_array(key, getattr(answer, key), (rows, len(names))) for key in ("watts", "stages"))
        if (stages < 0).any() or (stages % 1).any():
            raise _wrong("`stages`", "whole numbers from 0", stages.tolist())
        self._time(time.max())
        if self.given - time.min() > (self._max_lag + 0.5) * self._period:
            raise PluginError(f"its row for {time.min():g} s is more than {self._max_lag} readings late")
        readings = np.rint(time / self._period)
        rising = (np.diff(readings, prepend=self._last_reading) > 0).all()
        if not rising or np.abs(readings * self._period - time).max() > 1e-6:
            raise _wrong("`time`", f"multiples of {self._period:g} that rise and never repeat", time.tolist())
        self._last_reading = int(readings[-1])
        return [Estimate(time, self._period, names, watts, stages.astype(np.int64), other)]

    def _edge(self, edge: Edge) -> Edge:
        time, direction = self._time(edge.time), _direction(edge.direction)
        return Edge(time, direction, _watts(edge.delta_watts, time, direction), self.now)

    def _event(self, event: Event) -> Event:
        time, direction = _number("time", event.time, 0, math.inf), _direction(event.direction)
        if (detected_at := self._detected.get((time, direction))) is None:
            raise PluginError(f"it was given no {direction}-edge at {time:g} s; use `edge.named(...)`")
        self._unlabelled.pop((time, direction), None)
        return Event(
            time,
            direction,
            None if event.appliance is None else _name(event.appliance),
            None if event.stage is None else _stage(event.stage, 1),
            _share("confidence", event.confidence),
            _watts(event.delta_watts, time, direction),
            detected_at,
            max(self.now, detected_at),
            tuple(map(_candidate, _each(event.candidates, Candidate))),
        )

    def _time(self, value: object) -> float:
        time = _number("time", value, 0, math.inf)
        if time > max(self.given, self.now) + 1e-9:
            raise PluginError(f"`time` is {time:g} s, in the future: its samples end at {self.given:g} s")
        return min(time, self.now)


def _each(answer: object, kind: type[_Answer]) -> list[_Answer]:
    if answer is None:
        return []
    if not isinstance(answer, list | tuple) or not all(isinstance(each, kind) for each in answer):
        raise _wrong("its answer", f"a list of hil.{kind.__name__}", answer)
    if len(answer) > MOST_DECISIONS:
        raise PluginError(f"it gave more than {MOST_DECISIONS} decisions in one answer")
    return list(answer)


def _candidate(given: Candidate) -> Candidate:
    probability = _share("probability", given.probability)
    return Candidate(_name(given.appliance), _stage(given.before, 0), _stage(given.after, 0), probability)


def _number(key: str, value: object, least: float, most: float) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise _wrong(f"`{key}`", "a finite number", value)
    if not least <= float(value) <= most:
        raise _wrong(f"`{key}`", f"at least {least:g}" if value < least else f"at most {most:g}", value)
    return float(value)


def _share(key: str, value: object) -> float:
    return min(_number(key, value, 0, 1 + 1e-9), 1.0)


def _watts(value: object, time: float, direction: Direction) -> float:
    watts = _number("delta_watts", value, -MOST_WATTS, MOST_WATTS)
    if fault := sign_fault(time, direction, watts):
        raise PluginError(fault)
    return watts


def _stage(value: object, least: int) -> int:
    if not isinstance(value, Integral):
        raise _wrong("a stage", "a whole number", value)
    return int(_number("stage", value, least, MOST_STAGES))


def _direction(value: object) -> Direction:
    if not isinstance(value, str) or value not in ("on", "off"):
        raise _wrong("`direction`", "'on' or 'off'", value)
    return "on" if value == "on" else "off"


def _name(value: object) -> str:
    if not (isinstance(value, str) and value[:1].isalnum() and value.isprintable()):
        raise _wrong("an appliance", "a name that starts with a letter or digit", value)
    return str(value)


def _array(key: str, value: Iterable[Any], shape: tuple[int, ...]) -> Any:
    array = np.array(value, float)
    if array.shape != shape:
        raise _wrong(f"the shape of `{key}`", str(shape), array.shape)
    if not (np.abs(array) <= MOST_WATTS).all():
        raise _wrong(f"`{key}`", "finite numbers", array.tolist())
    return array


def _wrong(what: str, wanted: str, value: object) -> PluginError:
    plain = value.item() if isinstance(value, np.generic) else value
    return PluginError(f"{what} should be {wanted}, not {reprlib.repr(plain)}")
