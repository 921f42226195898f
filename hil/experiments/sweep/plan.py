"""Every combination of a sweep, loaded and checked before any is played."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import PurePath

import numpy as np

from hil.errors import ErrorCollector, InputError, option
from hil.experiments.suite import check_size
from hil.formats.document import parse_setting
from hil.scenario.loading import Scenario
from hil.text import value_text

MOST_COMBINATIONS = 1_000


@dataclass(frozen=True)
class SweepPlan:
    varied: Mapping[str, tuple[object, ...]]
    fixed: Mapping[str, object]
    seeds: tuple[int, ...]
    combinations: tuple[tuple[Mapping[str, object], Scenario], ...]


def parse_varied(options: Iterable[str]) -> dict[str, list[object]]:
    """Split each `KEY=A,B`. The values are YAML, so a comma within braces or quotes parts nothing."""
    varied: dict[str, list[object]] = {}
    for text in options:
        key, _, listed = text.partition("=")
        try:
            key, values = parse_setting(f"{key}=[{listed}]")
        except InputError:
            values = None
        if not (values and isinstance(values, list)):
            raise InputError(f"{option('vary', text)}: should be KEY=A,B,... as in sensor.snr_db=40,30,20")
        if key in varied:
            raise InputError(f"{option('vary', key)}: is given twice; list its values once, as in {key}=A,B")
        varied[key] = values
    return varied


def plan_sweep(
    load: Callable[[Mapping[str, object]], Scenario],
    vary: Mapping[str, Iterable[object]],
    fixed: Mapping[str, object],
    seeds: int,
) -> SweepPlan:
    """Return the checked plan of a sweep. `load` reads the scenario with some keys replaced."""
    varied = {key: _values(key, values) for key, values in vary.items()}
    fixed = {key: _plain(option("set", key), value) for key, value in fixed.items()}
    if both := [key for key in varied if key in fixed]:
        raise InputError(f"{both[0]} is both set and varied")
    _check_size(prod(map(len, varied.values())), seeds)

    combinations, mistakes = [], ErrorCollector()
    for chosen in product(*varied.values()):
        values = dict(zip(varied, chosen, strict=True))
        # Outer keys first, or choosing a detector would drop the settings that are given for it.
        overrides = dict(sorted((fixed | values).items(), key=lambda item: item[0].count(".")))
        with mistakes.collecting():
            try:
                combinations.append((values, load(overrides)))
            except InputError as error:
                raise _blame_varied(error, values) from error
    mistakes.raise_any()
    first = combinations[0][1].settings.seed
    return SweepPlan(varied, fixed, tuple(range(first, first + seeds)), tuple(combinations))


def _values(key: str, given: Iterable[object]) -> tuple[object, ...]:
    if key == "seed":
        remedy = f"use {option('seeds', 'N')}, and {option('set', 'seed=N')} for the first"
        raise InputError(f"{option('vary', 'seed')}: {remedy}")
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"{option('vary', key)}: needs a list of values")
    values = tuple(_plain(option("vary", key), value) for value in given)
    if not values:
        raise InputError(f"{option('vary', key)}: has no values")
    _check_size(len(values), 1)
    for index, value in enumerate(values):
        if value in values[:index]:
            raise InputError(f"{option('vary', key)}: has {value_text(value)} twice")
    return values


def _plain(where: str, value: object) -> object:
    """Return a value as JSON would hold it, so that the values of `numpy.linspace` can be stored too."""

    def convert(inner: object) -> object:
        if isinstance(inner, np.generic | np.ndarray):
            return inner.tolist()
        if isinstance(inner, PurePath):
            return str(inner)
        raise TypeError

    try:
        return json.loads(json.dumps(value, default=convert, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InputError(f"{where}: {value} is not text, a finite number, a list or a mapping") from error


def _check_size(combinations: int, seeds: int) -> None:
    if combinations > MOST_COMBINATIONS:
        raise InputError(f"{combinations:,} combinations are too many; a sweep takes {MOST_COMBINATIONS:,}")
    check_size(combinations, seeds)


def _blame_varied(error: InputError, values: Mapping[str, object]) -> InputError:
    """Return the error with `--vary` named for varied keys, which the loader takes for `--set`."""
    lines = str(error).split("\n")
    for key, value in values.items():
        blamed = option("vary", f"{key}={value_text(value)}")
        setting = re.escape(option("set", f"{key}@")).replace("@", r"(?:\.([^:]*?))?")
        for index, line in enumerate(lines):
            if found := re.match(f"{setting}: ", line):
                inside = f"{found[1]}: " if found[1] else ""
                lines[index] = f"{blamed}: {inside}{line[found.end() :]}"
    return InputError("\n".join(lines))
