"""Feeds a plug-in's method a smart meter's readings, and checks its answers and its model."""

import json
import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from hil.errors import PluginError
from hil.messages import Estimate, Floats, Integers, Readings
from hil.nilm.homes.protocols import LONGEST_DELAY, StageWatts
from hil.pipeline.plugins.source import plugin_errors
from hil.pipeline.plugins.validation import EstimateValidator, wrong


class CheckedMethod:
    """A plug-in's method that gives each reading a row. Values are checked a block at a time, for speed.

    With a model's `loads`, its estimates have their columns, and stages that the model knows.
    """

    def __init__(
        self, method: Any, alive: Callable[[], None], loads: dict[str, tuple[float, ...]] | None = None
    ) -> None:
        self._method, self._alive, self._loads = method, alive, loads
        self._validator = EstimateValidator()
        self._open = Readings(np.empty(0), 0, np.empty(0))  # the readings that have no row yet

    def estimate(self, readings: Readings | None) -> Estimate | None:
        known = len(self._open)
        if readings is not None:
            time, watts = (
                np.append(self._open.time, readings.time),
                np.append(self._open.watts, readings.watts),
            )
            self._open = Readings(time, readings.period, watts)
        parts, latest, waiting = list[Estimate](), list[int](), self._open
        try:
            with plugin_errors():
                for row, reading in enumerate([None] if readings is None else _singly(readings), known):
                    if part := self._validator.copied(self._method.estimate(reading), waiting.period):
                        parts.append(part)
                        latest += [row - (reading is None)] * len(part.time)
                    self._alive()
        except PluginError as error:
            moment = "the end" if readings is None else f"{waiting.time[row]:.2f} s"
            raise PluginError(f"at {moment}, {error}") from error.__cause__
        given = self._validator.checked(Estimate.joined(parts)) if parts else None
        rows = self._rows_of(given.time, np.array(latest)) if given else np.empty(0, np.int64)
        final = max(len(waiting) - (0 if readings is None else LONGEST_DELAY), int(rows.max(initial=-1)) + 1)
        self._open = waiting[final:]
        return self._filled(waiting[:final], given, rows)

    def _filled(self, final: Readings, given: Estimate | None, rows: Integers) -> Estimate | None:
        """Return a row for each reading, of which the plug-in gave `rows`."""
        names = tuple(self._loads or (given.appliances if given else ()))
        if not (len(final) and names):
            return None
        watts, stages = np.zeros((len(final), len(names))), np.zeros((len(final), len(names)), np.int64)
        if given:
            if strays := [name for name in given.appliances if name not in names]:
                raise wrong("an appliance", f"one that it learned, of {', '.join(names)}", strays[0])
            cells = np.ix_(rows, np.array([names.index(name) for name in given.appliances], np.int64))
            watts[cells], stages[cells] = given.watts, given.stages
        other = final.watts - watts.sum(axis=1)
        return self._staged(Estimate(final.time, final.period, names, watts, stages, other))

    def _rows_of(self, time: Floats, latest: Any) -> Any:
        """Return the open reading of each row, which was answered when the `latest` had been given."""
        times, doubt = self._open.time, 1e-3 * self._open.period
        rows = times.searchsorted(time - doubt)
        faults = {
            "is in the future": rows > latest,
            f"is more than {LONGEST_DELAY} readings late, or comes twice": (latest - rows > LONGEST_DELAY)
            | (time < np.append(times, math.inf)[0] - doubt),
            "has the `time` of no reading": np.append(times, math.inf)[rows] > time + doubt,
            "comes twice, or after a later one": np.diff(rows, prepend=-1) <= 0,
        }
        for fault, found in faults.items():
            if found.any():
                raise PluginError(f"its row for {time[found.argmax()]:.2f} s {fault}")
        return rows

    def _staged(self, estimate: Estimate) -> Estimate:
        if self._loads is None:
            return estimate
        if getattr(self._method, "stage_watts", None) is None:
            columns = zip(estimate.watts.T, self._loads.values(), strict=True)
            nearest = [np.abs(watts[:, None] - np.array(levels)).argmin(axis=1) for watts, levels in columns]
            return replace(estimate, stages=np.column_stack(nearest))
        for (name, levels), stage in zip(self._loads.items(), estimate.stages.max(axis=0), strict=True):
            if stage >= len(levels):
                raise wrong(f"the stage of {name}", f"at most {len(levels) - 1}, as in `stage_watts`", stage)
        return estimate

    def saved(self, appliances: int) -> tuple[Any, StageWatts | None]:
        """Return the method's model as a file will give it back, and its own stages, if it has any."""
        with plugin_errors():
            saved, levels = self._method.save(), getattr(self._method, "stage_watts", None)
        if isinstance(saved, bytes | bytearray | memoryview):
            return bytes(saved), _levels(levels, appliances)
        try:
            stored = json.loads(json.dumps(saved, allow_nan=False))
            _check_keys(saved)
            return stored, _levels(levels, appliances)
        except (TypeError, ValueError) as error:
            raise PluginError(f"`save` should return bytes, or data for JSON: {error}") from None


class OfflineMethod(CheckedMethod):
    """A plug-in's method that is given all of a file's readings in one call."""

    def estimate(self, readings: Readings | None) -> Estimate | None:
        assert readings is not None
        self._open = readings
        with plugin_errors():
            given = self._validator.copied(self._method.estimate_all(deepcopy(readings)), readings.period)
        if not given:
            return self._filled(readings, None, np.empty(0, np.int64))
        given = self._validator.checked(given)
        own = readings.time.searchsorted(given.time).clip(max=len(readings) - 1)  # so that no row is late
        return self._filled(readings, given, self._rows_of(given.time, own))


def _check_keys(saved: object) -> None:
    """Refuse a key that JSON would give back as text, under which the method would not find it."""
    for key in saved if isinstance(saved, dict) else ():
        if not isinstance(key, str):
            raise TypeError(f"its keys must be text, not {key!r}")
    for each in (
        saved.values() if isinstance(saved, dict) else saved if isinstance(saved, list | tuple) else ()
    ):
        _check_keys(each)


def _singly(readings: Readings) -> Iterator[Readings]:
    """Yield a copy of each reading, since a view would lead to the later ones."""
    amperes = repeat(None) if readings.amperes is None else map(np.ndarray.copy, readings.amperes[:, None])
    for time, watts, current in zip(readings.time[:, None], readings.watts[:, None], amperes, strict=False):
        yield Readings(time.copy(), readings.period, watts.copy(), current)


def _levels(given: Any, appliances: int) -> StageWatts | None:
    if given is None:
        return None
    try:
        levels = tuple(tuple(map(float, each)) for each in given)
    except (TypeError, ValueError):
        levels = ()
    rise = all(each and all(a < b for a, b in pairwise((-math.inf, *each, math.inf))) for each in levels)
    if len(levels) != appliances or not rise:
        raise wrong("`stage_watts`", "a list for each appliance, of watts that rise from stage 0", given)
    return levels
