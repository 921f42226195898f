"""Reads meter tables in CSV, Parquet or a DataFrame, with a column or else rows for each meter."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from hil.errors import InputError
from hil.formats.delimited import Row, Table, open_table
from hil.formats.headings import words
from hil.formats.in_memory import DataFrame, as_polars
from hil.formats.meters import times
from hil.formats.meters.headings import may_be_power, stated_unit
from hil.formats.meters.layout import ColumnGroup, MeterFile, TableLayout
from hil.messages import Floats
from hil.tabular import TimeStyle

_WITH_UNIT = r"(?i)^(.*\d)\s*(k?wh?)$"
_MISSING = re.compile(r"(?i)unavailable|unknown|undefined|missing|error|n/?a|nan|null|none|\\N|#.*|[^\w]*")
_METER = ("entity id", "statistic id", "entity", "sensor", "channel", "meter", "appliance", "device", "name")
_VALUE = ("state", "value", "mean", "reading")
_UNIT = ("unit", "units", "unit of measurement")
_ANY_UNIT = re.compile(r"(?i)-*|k?wh?|watts|m?s|v|a|k?va|k?var|hz|%|utc|[ymdhs]{2,4}([-/.: t][ymdhs]{2,4})+")
_WAVEFORM_STEP = 0.02  # samples of a waveform are closer than a mains cycle
_OUTAGE = r"(?i)^(unavailable|unknown|error)$"  # unlike a blank or NaN, a meter's own report
_NUMERIC = r"^[+-]?[.,]?\d[^:/]*$"


def open_text(path: Path, layout: TableLayout) -> MeterFile:
    with _open(path) as table:
        frame = _frame(table, table.text())
    return _meter_file(frame, table, table.form, layout)


def open_parquet(path: Path, layout: TableLayout) -> MeterFile:
    with path.open("rb") as file:
        return _meter_file(pl.read_parquet(file), None, "Parquet", layout)


def open_frame(frame: DataFrame, layout: TableLayout) -> MeterFile:
    return _meter_file(as_polars(frame), None, "DataFrame", layout)


def holds_readings(path: Path) -> bool:
    """Return whether the file's first rows are meter readings, and not samples of a waveform."""
    try:
        with _open(path) as table:
            rows = [row.cells for row in islice(table.rows, 200)]
    except InputError:
        return False
    text = "\n".join(table.separator.join(f'"{cell}"' for cell in row) for row in rows)
    return _are_readings(table.header.cells, lambda: _frame(table, text), table)


def frame_holds_readings(frame: DataFrame) -> bool:
    """Return whether the frame's first rows are meter readings, as `holds_readings` does of a file."""
    head = as_polars(frame).head(200)
    timed = len(head) and times.time_columns(head.columns, [str(cell) for cell in head.row(0)])
    return "mains" in map(words, head.columns) or (
        bool(timed) and _are_readings(head.columns, head.clone, None)
    )


def _are_readings(names: Sequence[str], rows: Callable[[], pl.DataFrame], table: Table | None) -> bool:
    if not any(may_be_power(name) and not times.is_time(name) for name in names):
        return False
    for layout in (TableLayout(), TableLayout(date_order="dmy")):  # either order shows the step
        with suppress(InputError):
            stamps, _ = _read_stamps(rows(), table, layout)
            break
    else:
        return True  # so that the table's reader says what is wrong with it
    seconds = stamps.dt.epoch("us") / 1e6 if stamps.dtype.is_temporal() else stamps
    steps = np.diff(np.unique(seconds.to_numpy()))
    return not len(steps) or bool(np.median(steps) > _WAVEFORM_STEP)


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
    """Return a cell's number in the column's unit. A dashboard writes `950 W` and `1.2 kW` in one column."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if not unit or not (parts := re.match(_WITH_UNIT, cell)):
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


def _meter_file(frame: pl.DataFrame, table: Table | None, form: str, layout: TableLayout) -> MeterFile:
    """Return the meters in the cells of a CSV `table` or, without one, in typed columns."""
    stamps, used = _read_stamps(frame, table, layout)
    zone = layout.timezone or getattr(stamps.dtype, "time_zone", None)
    if "utc" in words(used[0]).split():
        stamps = stamps.dt.replace_time_zone("UTC") if stamps.dtype == pl.Datetime("us", None) else stamps
        zone = zone or "UTC"
    style = TimeStyle(True, zone) if stamps.dtype.is_temporal() else TimeStyle()
    if style.dates:
        form += f", dates in {zone}" if zone else ", dates without a time zone"
    rest = [name for name in frame.columns if name not in used and not times.is_time(name)]
    names = [name for name in rest if _has_numbers(frame[name])]

    def group(names: Sequence[str], stamps: pl.Series, cells: Sequence[pl.Series], held: bool) -> ColumnGroup:
        values = np.column_stack([cell_numbers(table, column) for column in cells])
        time = times.from_dates(stamps, zone, values) if style.dates else stamps.to_numpy()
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
            return _by_clock(group(names, stamps, cells, False), cells)

        return MeterFile(form, tuple(names), read_columns, style)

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
        return [group([n], meters[n]["stamp"], [meters[n]["value"].alias(n)], True) for n in names]

    return MeterFile(f"{form}, a row per {meter}", tuple(meters), read, style)


def _read_stamps(
    frame: pl.DataFrame, table: Table | None, layout: TableLayout
) -> tuple[pl.Series, list[str]]:
    """Return the rows' times, as dates or seconds, and the columns that they came from."""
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
        stamps = times.parse_dates(cells, layout.date_order, layout.timezone)
    else:
        stamps = pl.Series(cell_numbers(table, cells), nan_to_null=True)
    if stamps.has_nulls():
        raise InputError(f"{cells.filter(stamps.is_null())[0] or ''!r} in {used[0]!r} is not a date or time")
    if stamps.dtype.is_temporal():
        return stamps.dt.cast_time_unit("us"), used
    return pl.Series(times.from_numbers(stamps.to_numpy(), used[0])), used


def _by_clock(group: ColumnGroup, cells: Sequence[pl.Series]) -> list[ColumnGroup]:
    """Split the columns if their meters report at different moments, with one cell filled in each row."""
    given = ~np.isnan(group.values)
    mains, others = given[:, 0], given[:, 1:].any(axis=1)
    if (others & ~mains).sum() <= min(len(given) / 4, (others & mains).sum()):
        return [group]
    groups = []
    for column, name in enumerate(group.names):
        rows = given[:, column]
        if cells[column].dtype == pl.String:
            rows = rows | cells[column].str.contains(_OUTAGE).fill_null(False).to_numpy()
        groups.append(ColumnGroup((name,), group.time[rows], group.values[rows, column, None], held=True))
    return groups


def _first(names: Sequence[str], wanted: Sequence[str]) -> str | None:
    return next((name for word in wanted for name in names if words(name) == word), None)


def _has_numbers(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric()
    return any(part.str.contains(_NUMERIC).any() for part in (cells[:100], cells[100:]))


def _open(path: Path) -> AbstractContextManager[Table]:
    return open_table(path, _is_header, "a column of times and one of power, above the readings", _heads)


def _is_header(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and not (times.is_number(cells[0]) or any(map(times.is_date, cells)))


def _heads(header: Row, below: Iterator[Row]) -> bool:
    """Return whether readings follow, after a row of units at most, with no other header soon after."""
    rows = [row.cells for row in islice(below, 30) if row.cells != header.cells]
    if rows and _is_units(rows[0]) and any(map(times.is_time, header.cells)):
        del rows[0]
    if not rows or _is_units(header.cells) or not times.time_columns(header.cells, rows[0]):
        return False
    return not any(_is_header(row) and times.is_time(row[0]) for row in rows)


def _is_units(cells: Sequence[str | None]) -> bool:
    return any(cells) and all(_ANY_UNIT.fullmatch(cell.strip("()[]")) for cell in cells if cell)


def _frame(table: Table, text: str) -> pl.DataFrame:
    """Return the rows of readings, as text."""
    frame = table.frame(table.names(table.header.cells), text, _reading_rows)
    cut_short = len(frame) > 1 and not any(frame.row(-1)[1:])
    frame = frame[: len(frame) - cut_short]
    frame.columns = [_with_unit_of_cells(column) for column in frame]
    return frame


def _reading_rows(frame: pl.DataFrame) -> pl.DataFrame:
    """Move a row of units into the headings, and leave out a repeated header, a total or a note."""
    frame = frame.filter(
        pl.any_horizontal(pl.all().is_not_null()), ~pl.nth(0).str.starts_with("#").fill_null(False)
    )
    if len(frame) and _is_units(units := frame.row(0)):
        bare = ((unit or "").strip("()[]-") for unit in units)
        frame.columns = [f"{n} ({unit})" if unit else n for n, unit in zip(frame.columns, bare, strict=True)]
        frame = frame[1:]
    if len(frame) and (timed := times.time_columns(frame.columns, [cell or "" for cell in frame.row(0)])):
        return frame.filter(pl.nth(timed[0]).str.contains(r"^(?:[^a-zA-Z]*\d|.*\d:\d\d|.*\d,? \d{4}$)"))
    return frame


def _with_unit_of_cells(cells: pl.Series) -> str:
    """Return the column's heading, with the unit that its cells state if it has none."""
    units = cells.drop_nulls()[:1000].str.extract(_WITH_UNIT, 2).drop_nulls()
    return f"{cells.name} ({units[0]})" if len(units) and not stated_unit(cells.name) else cells.name
