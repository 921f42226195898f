"""Turns rows and columns of cells into meters: a column for each, or a row for each meter and time."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from hil.errors import InputError
from hil.formats.delimited import Table
from hil.formats.meters import times
from hil.formats.meters.headings import stated_unit, words
from hil.formats.meters.layout import ColumnGroup, MeterFile, TableLayout, TimeStyle
from hil.formats.meters.times import parse_dates
from hil.messages import Floats

WITH_UNIT = r"(?i)^(.*\d)\s*(k?wh?)$"
_MISSING = re.compile(r"(?i)unavailable|unknown|undefined|missing|error|n/?a|nan|null|none|\\N|#.*|[^\w]*")
Numbers = Callable[[pl.Series], Floats]
"""Reads a column of cells; NaN where one is missing."""

_METER = ("entity id", "statistic id", "entity", "sensor", "channel", "meter", "appliance", "device", "name")
_VALUE = ("state", "value", "mean", "reading")
_UNIT = ("unit", "units", "unit of measurement")
_OUTAGE = r"(?i)^(unavailable|unknown|error)$"  # unlike a blank or NaN, a meter's own report
_NUMERIC = r"^[+-]?[.,]?\d[^:/]*$"


def cell_numbers(table: Table | None, cells: pl.Series) -> Floats:
    """Return the cells as numbers, with NaN where one is missing. Only unusual ones are read one by one."""
    plain = cells
    if table and table.decimal_mark == ",":
        plain = cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    numbers = plain.cast(pl.Float64, strict=False)
    odd, unit = {}, stated_unit(cells.name)
    for cell in cells.filter(numbers.is_null()).drop_nulls().unique(maintain_order=True):
        try:
            odd[cell] = (
                np.nan
                if _MISSING.fullmatch(cell)
                else _in_unit(cell, unit, table.number if table else _plain_number)
            )
        except ValueError as error:
            raise InputError(f"{cell!r} in {cells.name!r} {error}") from error
    if odd:
        numbers = numbers.fill_null(cells.replace_strict(odd, default=None, return_dtype=pl.Float64))
    values = numbers.to_numpy()
    return np.where(np.isfinite(values), values, np.nan)


def _in_unit(cell: str, unit: str | None, number: Callable[[str], float]) -> float:
    """A dashboard writes `950 W` and `1.2 kW` in one column."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if not unit or not (parts := re.match(WITH_UNIT, cell)):
        return number(cell)
    own = parts[2].lower()
    if own.endswith("h") != unit.endswith("h"):
        raise ValueError("mixes energy and power")
    return number(parts[1]) * 1000.0 ** (own.startswith("k") - unit.startswith("k"))


def _plain_number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        raise ValueError("is not a number") from None


def frame_source(frame: pl.DataFrame, form: str, numbers: Numbers, layout: TableLayout) -> MeterFile:
    stamps, used = read_stamps(frame, numbers, layout)
    zone = layout.timezone or getattr(stamps.dtype, "time_zone", None)
    if "utc" in words(used[0]).split():
        stamps = stamps.dt.replace_time_zone("UTC") if stamps.dtype == pl.Datetime("us", None) else stamps
        zone = zone or "UTC"
    clock = TimeStyle(True, zone) if stamps.dtype.is_temporal() else TimeStyle()
    if clock.dates:
        form += f", dates in {zone}" if zone else ", dates without a time zone"
    rest = [name for name in frame.columns if name not in used and not times.names_time(name)]
    names = [name for name in rest if _has_numbers(frame[name])]

    def trace(names: Sequence[str], stamps: pl.Series, cells: Sequence[pl.Series], held: bool) -> ColumnGroup:
        values = np.column_stack([numbers(column) for column in cells])
        time = times.from_dates(stamps, zone, values) if clock.dates else stamps.to_numpy()
        return ColumnGroup(tuple(names), time, values, held)

    meter, unit = _first(rest, _METER), _first(rest, _UNIT)
    value = _first(names, _VALUE)
    if value is None and len(others := [name for name in names if name != meter]) == 1:
        value = others[0]
    if meter is None or value is None or (meter in names and words(value) not in _VALUE):
        if unit and value and frame[unit].drop_nulls().n_unique() == 1:
            names[names.index(value)] = named = f"{value} ({frame[unit].drop_nulls()[0]})"
            frame = frame.rename({value: named})

        def read_columns(names: Sequence[str]) -> list[ColumnGroup]:
            cells = [frame[name] for name in names]
            return _by_clock(trace(names, stamps, cells, False), cells)

        return MeterFile(form, tuple(names), read_columns, clock)

    stated = pl.col(unit).drop_nulls().first().over(meter) if unit else pl.lit(None, pl.String)
    if words(value) not in _VALUE:
        stated = stated.fill_null(pl.lit(stated_unit(value), pl.String))
    label = pl.concat_str(pl.col(meter).cast(pl.String), " (" + stated + ")", ignore_nulls=True)
    long = frame.select(meter=label, value=pl.col(value)).with_columns(stamp=stamps)
    meters = {
        str(key[0]): rows
        for key, rows in long.partition_by("meter", as_dict=True).items()
        if _has_numbers(rows["value"])
    }

    def read(names: Sequence[str]) -> list[ColumnGroup]:
        return [trace([n], meters[n]["stamp"], [meters[n]["value"].alias(n)], True) for n in names]

    return MeterFile(f"{form}, a row per {meter}", tuple(meters), read, clock)


def read_stamps(frame: pl.DataFrame, numbers: Numbers, layout: TableLayout) -> tuple[pl.Series, list[str]]:
    """Dates or seconds, and the columns that they came from."""
    if frame.is_empty():
        raise InputError("has no readings")
    first = ["" if cell is None else str(cell) for cell in frame.row(0)]
    used = [frame.columns[n] for n in times.time_columns(frame.columns, first)]
    if not used:
        raise InputError(f"has no column of times among {', '.join(frame.columns)}; head one `time`")
    cells = frame[used[0]]
    if cells.dtype == pl.Datetime:
        stamps = cells
    elif times.is_date(str(cells[0])):
        cells = frame.select(pl.concat_str(used, separator=" ", ignore_nulls=True)).to_series()
        stamps = parse_dates(cells, layout.date_order, layout.timezone)
    else:
        stamps = pl.Series(numbers(cells), nan_to_null=True)
    if stamps.has_nulls():
        raise InputError(f"{cells.filter(stamps.is_null())[0] or ''!r} in {used[0]!r} is not a date or time")
    if stamps.dtype.is_temporal():
        return stamps.dt.cast_time_unit("us"), used
    return pl.Series(times.from_numbers(stamps.to_numpy(), used[0])), used


def _by_clock(trace: ColumnGroup, cells: Sequence[pl.Series]) -> list[ColumnGroup]:
    """Meters that report at different moments may share a table, with one cell filled in each row."""
    given = ~np.isnan(trace.values)
    mains, others = given[:, 0], given[:, 1:].any(axis=1)
    if (others & ~mains).sum() <= min(len(given) / 4, (others & mains).sum()):
        return [trace]
    traces = []
    for column, name in enumerate(trace.names):
        rows = given[:, column]
        if cells[column].dtype == pl.String:
            rows = rows | cells[column].str.contains(_OUTAGE).fill_null(False).to_numpy()
        traces.append(ColumnGroup((name,), trace.time[rows], trace.values[rows, column, None], held=True))
    return traces


def _first(names: Sequence[str], wanted: Sequence[str]) -> str | None:
    return next((name for word in wanted for name in names if words(name) == word), None)


def _has_numbers(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric()
    return any(part.str.contains(_NUMERIC).any() for part in (cells[:100], cells[100:]))


def open_parquet(path: Path, layout: TableLayout) -> MeterFile:
    with path.open("rb") as file:
        return frame_source(pl.read_parquet(file), "Parquet", partial(cell_numbers, None), layout)
