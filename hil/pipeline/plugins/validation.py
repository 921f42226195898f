"""Checks what a plug-in answers, and rebuilds it from plain values with the bench's own dates."""

import math
import reprlib
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count
from numbers import Integral, Real
from typing import Any

import numpy as np

from hil.errors import PluginError
from hil.messages import (
    READING_PERIOD,
    Block,
    Candidate,
    Direction,
    Edge,
    Estimate,
    Event,
    Frame,
    Statistic,
    sign_fault,
)

MOST_WATTS = 1e9
MOST_STAGES = 1000
MOST_DECISIONS = 1000
"""The most edges or events in one answer."""


@dataclass(frozen=True)
class Naming:
    """A program's label for its edge of this number: the arguments of `Edge.named`."""

    edge: int
    delta_watts: float
    label: tuple[str | None, int, float]


class EstimateValidator:
    """Checks one stream's estimates: the form of each as it comes, and the values of many at once."""

    _appliances: tuple[str, ...] | None = None

    def copied(self, answer: object, period: float) -> Estimate | None:
        if answer is None:
            return None
        if not isinstance(answer, Estimate):
            raise wrong("its answer", "a hil.Estimate or None", answer)
        if tuple(answer.appliances) != (names := self._appliances) or names is None:
            names = tuple(map(_name, answer.appliances))
            if len(set(names)) < len(names) or self._appliances is not None:
                raise wrong("`appliances`", "distinct names, the same in every estimate", names)
            self._appliances = names
        if answer.period != period:
            raise wrong("`period`", str(period), answer.period)
        rows = np.size(answer.time)
        time, other = _shaped("time", answer.time, (rows,)), _shaped("other", answer.other, (rows,))
        if not rows:
            return None
        shape = rows, len(names)
        watts, stages = _shaped("watts", answer.watts, shape), _shaped("stages", answer.stages, shape)
        return Estimate(time, period, names, watts, stages, other)

    def checked(self, estimate: Estimate) -> Estimate:
        _finite("time", estimate.time, sys.float_info.max)
        for key in ("watts", "stages", "other"):
            _finite(key, getattr(estimate, key))
        if (odd := (estimate.stages < 0) | (estimate.stages % 1 > 0)).any():
            raise wrong("`stages`", "whole numbers from 0", estimate.stages[odd].tolist())
        return replace(estimate, stages=estimate.stages.astype(np.int64))


class OutputValidator:
    """Checks one stream's answers. `now` dates a decision, and `given` is where the samples end so far."""

    def __init__(self) -> None:
        self.now = self.given = 0.0
        self._detected: dict[tuple[float, str], float] = {}
        self._unlabelled: dict[tuple[float, str], None] = {}
        self._unnamed: dict[int, Edge] = {}
        self._numbers = count()
        self._estimates = EstimateValidator()
        self._last_reading = -1

    def blocks(self, frame: Frame, answer: object) -> list[Block]:
        given = frame.samples
        assert isinstance(given, Block)
        if not isinstance(answer, Block):
            raise wrong("its answer", "a hil.Block", answer)
        if answer.start != given.start:
            raise wrong("`start`", f"that of its block, {given.start}", answer.start)
        voltage, current = (
            _array(key, getattr(answer, key), given.voltage.shape) for key in ("voltage", "current")
        )
        return [Block(given.start, voltage, current, given.clipped)]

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

    def edges_and_events(self, frame: Frame, answer: list[Edge | Naming]) -> list[Edge | Event]:
        """Return a program's edges, and the events that it made of those or earlier ones."""
        edges, events = list[Edge](), list[Event]()
        for each in _each(answer, Edge | Naming):
            if isinstance(each, Edge):
                edges.append(self._edge(each))
                self._unnamed[next(self._numbers)] = edges[-1]
            elif edge := self._unnamed.pop(each.edge, None):
                measured = replace(edge, delta_watts=each.delta_watts)
                events.append(self._labelled(measured.named(*each.label), edge.detected_at))
            else:
                raise PluginError(f"it has no edge {each.edge} to name; edges count from 0, and get one name")
        if frame.samples is None and self._unnamed:
            number, edge = next(iter(self._unnamed.items()))
            raise PluginError(
                f"it did not name edge {number}, at {edge.time:.3f} s; "
                "write `name EDGE WATTS` for an edge that it does not know"
            )
        return [*sorted(edges, key=lambda edge: edge.time), *events]

    def estimates(self, frame: object, answer: object) -> list[Estimate]:
        if not (copied := self._estimates.copied(answer, READING_PERIOD)):
            return []
        estimate, time = self._estimates.checked(copied), copied.time
        readings = np.rint(time / READING_PERIOD)
        self._time(readings.max() * READING_PERIOD)
        rising = (np.diff(readings, prepend=self._last_reading) > 0).all()
        # They may have been single precision.
        if not (rising and np.allclose(readings * READING_PERIOD, time, rtol=2e-7, atol=1e-6)):
            raise wrong("`time`", "multiples of 0.1 that rise and never repeat", time.tolist())
        self._last_reading = int(readings[-1])
        return [replace(estimate, time=readings * READING_PERIOD)]

    def statistics(self, answer: object, role: str) -> tuple[list[Statistic], object]:
        """Return the statistics in a detector's or identifier's answer, and the rest of that answer."""
        if not (isinstance(answer, list | tuple) and any(isinstance(each, Statistic) for each in answer)):
            return [], answer
        rest = [each for each in answer if not isinstance(each, Statistic)]
        given = _each([each for each in answer if isinstance(each, Statistic)], Statistic)
        return [_statistic(each, role) for each in given], rest

    def _edge(self, edge: Edge) -> Edge:
        time, direction = self._time(edge.time), _direction(edge.direction)
        return Edge(time, direction, _watts(edge.delta_watts, time, direction), self.now)

    def _event(self, event: Event) -> Event:
        time, direction = _number("time", event.time, 0, math.inf), _direction(event.direction)
        if (detected_at := self._detected.get((time, direction))) is None:
            raise PluginError(f"it was given no {direction}-edge at {time:g} s; use `edge.named(...)`")
        self._unlabelled.pop((time, direction), None)
        return self._labelled(event, detected_at)

    def _labelled(self, event: Event, detected_at: float) -> Event:
        time, direction = float(event.time), _direction(event.direction)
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


def _each(answer: object, kind: Any) -> list[Any]:
    if answer is None:
        return []
    if not isinstance(answer, list | tuple) or not all(isinstance(each, kind) for each in answer):
        raise wrong("its answer", f"a list of hil.{kind.__name__}", answer)
    if len(answer) > MOST_DECISIONS:
        raise PluginError(f"it gave more than {MOST_DECISIONS} decisions in one answer")
    return list(answer)


def _statistic(given: Statistic, role: str) -> Statistic:
    time = _array("time", np.atleast_1d(given.time), (np.size(given.time),))
    value = _shaped("value", np.atleast_1d(given.value), time.shape)
    threshold = (
        None if given.threshold is None else _number("threshold", given.threshold, -math.inf, math.inf)
    )
    known = np.isfinite(value)  # a statistic may well be undefined for a while
    return Statistic(
        str(given.name)[:100], time[known], value[known], threshold, str(given.remark)[:200], role
    )


def _candidate(given: Candidate) -> Candidate:
    probability = _share("probability", given.probability)
    return Candidate(_name(given.appliance), _stage(given.before, 0), _stage(given.after, 0), probability)


def _number(key: str, value: object, least: float, most: float) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise wrong(f"`{key}`", "a finite number", value)
    if not least <= float(value) <= most:
        raise wrong(f"`{key}`", f"at least {least:g}" if value < least else f"at most {most:g}", value)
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
        raise wrong("a stage", "a whole number", value)
    return int(_number("stage", value, least, MOST_STAGES))


def _direction(value: object) -> Direction:
    if not isinstance(value, str) or value not in ("on", "off"):
        raise wrong("`direction`", "'on' or 'off'", value)
    return "on" if value == "on" else "off"


def _name(value: object) -> str:
    if not (isinstance(value, str) and value[:1].isalnum() and value.isprintable()):
        raise wrong("an appliance", "a name that starts with a letter or digit", value)
    return str(value)


def _array(key: str, value: Iterable[Any], shape: tuple[int, ...]) -> Any:
    return _finite(key, _shaped(key, value, shape))


def _shaped(key: str, value: Iterable[Any], shape: tuple[int, ...]) -> Any:
    array = np.array(value, float)
    if array.shape != shape:
        raise wrong(f"the shape of `{key}`", str(shape), array.shape)
    return array


def _finite(key: str, array: Any, most: float = MOST_WATTS) -> Any:
    if not (fine := np.abs(array) <= most).all():
        raise wrong(f"`{key}`", "finite numbers", array[~fine].tolist())
    return array


def wrong(what: str, wanted: str, value: object) -> PluginError:
    plain = value.item() if isinstance(value, np.generic) else value
    return PluginError(f"{what} should be {wanted}, not {reprlib.repr(plain)}")
