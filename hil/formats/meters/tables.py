"""Reads meter tables in CSV, workbooks, Parquet or DataFrames, with a column or else rows for each meter."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from hil.errors import InputError
from hil.formats.delimited import Table, UnreadForm, either_way
from hil.formats.headings import words
from hil.formats.in_memory import DataFrame, as_polars
from hil.formats.labels import are_labels, mistaken_labels
from hil.formats.meters import header, hourly, registers, times
from hil.formats.meters.headings import may_be_power, stated_unit, unit_size, with_unit
from hil.formats.meters.layout import ColumnGroup, MeterFile, TableLayout
from hil.messages import Floats
from hil.tabular import TimeStyle

_WITH_UNIT = r"^(.*\d)\s*([^\d\s.,:]{1,10})$"
_HOUR = ("hour", "hour ending", "hour of day", "stunde", "hora", "heure")
_PERIOD = ("period", "settlement period", "trading period", "period number", "half hour", "hh", "interval")
_WAVEFORM_STEP = 0.02  # samples of a waveform are closer than a mains cycle
_OUTAGE = r"(?i)^(unavailable|unknown|error)$"  # unlike a blank or NaN, a meter's own report
_FORMULA_ERROR = r"^#\W?\p{Lu}[\p{Lu}/0_]*[!?]?$"  # in a spreadsheet's language: #N/A, #WERT!
_TIMED = r"^(?:[^a-zA-Z]*\d|.*\d:\d\d|.*\d,? \d{4}$)"
_NUMERIC = r"^[-+\u2212]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?[^\d\s:/]{0,10}$"


def open_text(path: Path, layout: TableLayout) -> MeterFile:
    with header.open_readings(path) as table:
        frame = _frame(table, table.lines)
    return _meter_file(frame, table, table.form, layout)


def open_parquet(path: Path, layout: TableLayout) -> MeterFile:
    with path.open("rb") as file:
        return _meter_file(pl.read_parquet(file), None, "Parquet", layout)


def open_frame(frame: DataFrame, layout: TableLayout) -> MeterFile:
    return _meter_file(as_polars(frame), None, "DataFrame", layout)


def holds_readings(path: Path) -> bool:
    """Return whether the file's first rows are meter readings, and not samples of a waveform."""
    try:
        with header.open_readings(path) as table:
            lines = list(islice(table.lines, 200))
    except InputError as error:
        return isinstance(error, UnreadForm)
    lines = [table.separator.join(f'"{c}"' for c in row.cells) + "\n" for row in table.split(lines)]
    return _are_readings(table.header.cells, lambda: _frame(table, lines), table)


def frame_holds_readings(frame: DataFrame) -> bool:
    """Return whether the frame's first rows are meter readings, as `holds_readings` does of a file."""
    head = as_polars(frame, 200)
    return "mains" in map(words, head.columns) or (
        bool(_time_columns(head)) and _are_readings(head.columns, head.clone, None)
    )


def _are_readings(names: Sequence[str], rows: Callable[[], pl.DataFrame], table: Table | None) -> bool:
    if not any(may_be_power(name) and not times.is_time(name) for name in names):
        return False
    for layout in (TableLayout(), TableLayout(date_order="dmy")):  # either order shows the step
        with suppress(InputError, pl.exceptions.PolarsError):
            stamps, _ = _read_stamps(rows(), table, layout)
            break
    else:
        return True  # so that the table's reader says what is wrong with it
    steps = np.diff(np.unique(times.unix_seconds(stamps) if stamps.dtype.is_temporal() else stamps))
    return not len(steps) or bool(np.median(steps) > _WAVEFORM_STEP)


def cell_numbers(table: Table | None, cells: pl.Series) -> Floats:
    """Return the cells as numbers, with NaN where one is missing. Only unusual ones are read one by one."""
    plain = cells
    if table and table.decimal_mark == ",":
        plain = cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    numbers = plain.cast(pl.Float64, strict=False)
    odd, unit = {}, stated_unit(cells.name)
    unread = numbers.null_count() > cells.null_count()
    for cell in cells.filter(numbers.is_null()).drop_nulls().unique(maintain_order=True) if unread else ():
        try:
            odd[cell] = (
                np.nan
                if times.MISSING.fullmatch(cell)
                else _in_unit(cell, unit, table.number if table else _plain_number)
            )
        except ValueError as error:
            raise InputError(f"{cell!r} in {cells.name!r} {error}") from error
    if odd:
        numbers = numbers.fill_null(cells.replace_strict(odd, default=None, return_dtype=pl.Float64))
    if table and cells.dtype == pl.String and (cell := table.grouped(cells, numbers)):
        raise InputError(f"{cell!r} in {cells.name!r} {either_way(cell)}")
    values = numbers.to_numpy()
    return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values


def _in_unit(cell: str, unit: str | None, number: Callable[[str], float]) -> float:
    """Return a cell's number in the column's unit. A dashboard writes `950 W` and `1.2 kW` in one column."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if not unit or not (parts := re.match(_WITH_UNIT, cell)) or not (own := stated_unit(f"({parts[2]})")):
        return number(cell)
    if own.endswith("h") != unit.endswith("h"):
        raise ValueError("mixes energy and power")
    return number(parts[1]) * unit_size(own) / unit_size(unit)


def _plain_number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        raise ValueError("is not a number") from None


def _meter_file(frame: pl.DataFrame, table: Table | None, form: str, layout: TableLayout) -> MeterFile:
    """Return the meters in the cells of a CSV `table` or, without one, in typed columns."""
    if are_labels(frame.columns, frame.head(30).iter_rows()):
        raise InputError(mistaken_labels())
    stamps, used = _read_stamps(frame, table, layout)
    zone = layout.timezone or getattr(stamps.dtype, "time_zone", None)
    if _is_utc(used[0]):
        stamps = stamps.dt.replace_time_zone("UTC") if stamps.dtype == pl.Datetime("us", None) else stamps
        zone = zone or "UTC"
    style = TimeStyle(True, zone) if stamps.dtype.is_temporal() else TimeStyle()
    if style.dates:
        form += f", dates in {zone}" if zone else ", dates without a time zone"
    ends = any(map(times.is_end, _time_columns(frame)))
    for name in used:
        frame.drop_in_place(name)  # which frees its text

    def group(stamps: pl.Series, cells: Sequence[pl.Series], held: bool) -> ColumnGroup:
        values, faults = np.full((len(stamps), len(cells)), np.nan, order="F"), {}
        for column, own in enumerate(cells):
            try:
                values[:, column] = cell_numbers(table, own)
            except InputError as error:
                faults[own.name] = str(error)
        time = times.from_dates(stamps, zone, values, ends) if style.dates else stamps.to_numpy()
        return ColumnGroup(tuple(own.name for own in cells), time, values, held, faults)

    names = [column.name for column in frame if _has_numbers(column)]
    if keys := registers.key_columns(frame, stamps, names, layout.mains or ()):
        channels = registers.channels(frame, stamps, names, keys)

        def read_rows(names: Sequence[str]) -> list[ColumnGroup]:
            found = [group(channels[name][0], [channels[name][1].alias(name)], True) for name in names]
            is_history = [*map(words, [*keys, *used])] == hourly.HEADINGS
            return hourly.with_statistics_counted(found) if is_history else found

        names = [name for name, (_, cells) in channels.items() if _has_numbers(cells)]
        unread = _unread(cells.alias(name) for name, (_, cells) in channels.items() if name not in names)
        form += f", a row per {' and '.join(keys)}"
        return MeterFile(form, tuple(names), read_rows, style, unread=unread, ends=ends)

    columns = {column.name: column for column in registers.with_unit_column(frame, names)}

    def read_columns(names: Sequence[str]) -> list[ColumnGroup]:
        cells = [columns[name] for name in names]
        return _by_clock(group(stamps, cells, False), cells)

    known = (*names, registers.unit_column(frame))
    unread = _unread(cells for cells in frame if cells.name not in known)
    return MeterFile(form, tuple(columns), read_columns, style, unread=unread, ends=ends)


def _read_stamps(
    frame: pl.DataFrame, table: Table | None, layout: TableLayout
) -> tuple[pl.Series, list[str]]:
    """Return the rows' times, as dates or seconds, and the columns that they came from."""
    if frame.is_empty():
        raise InputError("has no readings")
    if not (used := _time_columns(frame)):
        raise InputError(f"has no column of times among {', '.join(frame.columns)}; head one `time`")
    parts = [own for own in frame if words(own.name) in _HOUR + _PERIOD and own.name not in used]
    parts = [own for own in parts if not own.has_nulls() and _has_numbers(own)]
    frame = pl.DataFrame([times.starts(own) if own.dtype == pl.String else own for own in frame[used]])
    cells = frame[used[0]]
    if cells.dtype == pl.Datetime:
        stamps = cells
    elif times.is_date(str(cells[0]), used[0]):
        cells = frame.select(pl.concat_str(used, separator=" ", ignore_nulls=True)).to_series()
        stamps = times.parse_dates(cells, layout.date_order, layout.timezone)
    else:
        stamps = pl.Series(cell_numbers(table, cells), nan_to_null=True)
    if stamps.has_nulls():
        raise InputError(f"{cells.filter(stamps.is_null())[0] or ''!r} in {used[0]!r} is not a date or time")
    if stamps.dtype.is_temporal():
        stamps = times.past_midnight(stamps) if used[1:] else stamps
        for part in parts if (stamps == stamps.dt.truncate("1d")).all() else ():
            numbers, zone = cell_numbers(table, part), "UTC" if _is_utc(used[0]) else layout.timezone
            if words(part.name) in _HOUR and numbers.max() != 25:
                hours = numbers - (times.is_end(part.name) or (numbers.max() >= 24 and numbers.min() >= 1))
                starts = stamps + pl.Series(hours * 3.6e9).cast(pl.Duration("us"))
            elif (starts := times.period_starts(stamps, numbers, zone)).is_empty():
                continue
            return starts.dt.cast_time_unit("us"), [*used, part.name]
        return stamps.dt.cast_time_unit("us"), used
    return pl.Series(times.from_numbers(stamps.to_numpy(), used[0])), used


def _is_utc(heading: str) -> bool:
    return "utc" in words(heading).split() and not re.search(r"(?i)utc ?[-+\u2212] ?[0:]*[1-9]", heading)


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
        time, values = group.time[rows], group.values[rows, column, None]
        groups.append(ColumnGroup((name,), time, values, True, group.faults))
    return groups


def _has_numbers(cells: pl.Series) -> bool:
    """Return whether a column holds numbers, unlike notes of which a few start with one."""
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric() and bool(cells.cast(pl.Float64).is_not_nan().any())
    for part in (cells[:1000], cells):
        if numbers := part.str.contains(_NUMERIC).sum():
            return bool(4 * numbers >= _filled(part))
    return False


def _filled(cells: pl.Series) -> int:
    return int((~cells.cast(pl.String).str.contains(f"^(?:{times.MISSING.pattern})$")).sum())


def _unread(columns: Iterable[pl.Series]) -> dict[str, Literal["empty", "text"]]:
    """Return what each of these columns without numbers holds, if its heading may be meant for power."""
    kinds = (pl.String, pl.Null, pl.Boolean, pl.Categorical, pl.Enum)
    plain = (cells for cells in columns if cells.dtype in kinds or cells.dtype.is_numeric())
    meant = (cells for cells in plain if may_be_power(cells.name) and not times.is_time(cells.name))
    return {cells.name: "text" if _filled(cells) else "empty" for cells in meant}


def _frame(table: Table, lines: Iterable[str]) -> pl.DataFrame:
    """Return the rows of readings, as text but for a long table's columns of plain numbers."""
    names = table.names(table.header.cells)
    pieces = table.pieces(lines, len(names))
    frame = table.frame(names, next(pieces, ""), _first_rows)
    timed = _time_columns(frame)
    keep = partial(_reading_rows, timed=timed)
    if later := [_compact(table, table.frame(frame.columns, text, keep), timed) for text in pieces]:
        frame = pl.concat([_compact(table, frame, timed), *later], how="vertical_relaxed")
    cut_short = len(frame) > 1 and all(cell in (None, "") for cell in frame.row(-1)[1:])
    frame = frame[: len(frame) - cut_short]
    frame.columns = [_with_unit_of_cells(column) for column in frame]
    return frame


def _first_rows(frame: pl.DataFrame) -> pl.DataFrame:
    """Return the readings among a table's first rows, with any row of units moved into the headings."""
    frame = _reading_rows(frame)
    if len(frame) and header.is_units(units := frame.row(0)):
        bare = ((unit or "").strip("()[]-") for unit in units)
        frame.columns = list(map(with_unit, frame.columns, bare))
        frame = frame[1:]
    return _reading_rows(frame, _time_columns(frame))


def _reading_rows(frame: pl.DataFrame, timed: Sequence[str] = ()) -> pl.DataFrame:
    """Leave out blank rows and comments and, by the `timed` columns, a repeated header, a total or a note."""
    return frame.filter(
        pl.any_horizontal(pl.all().is_not_null()),
        ~(pl.nth(0).str.starts_with("#") & ~pl.nth(0).str.contains(_FORMULA_ERROR)).fill_null(False),
        *(pl.nth(frame.columns.index(name)).str.contains(_TIMED) for name in timed[:1]),
    )


def _time_columns(frame: pl.DataFrame) -> list[str]:
    first = (["" if cell is None else str(cell) for cell in row] for row in frame.head(30).iter_rows())
    found = [frame.columns[n] for n in times.time_columns(frame.columns, first)]
    whole = len(found) == 1 and not any(words(name) in _HOUR + _PERIOD for name in frame.columns)
    if whole and frame.width > 2 and _is_one_moment(frame[found[0]]):  # such as the export's start
        other = _time_columns(frame.drop(found))
        if len(other) == 1 and times.is_date(str(frame[other[0]][0])) and not _is_one_moment(frame[other[0]]):
            return other
    return found


def _is_one_moment(cells: pl.Series) -> bool:
    return len(cells) > 2 and cells[:30].n_unique() == 1 and cells.n_unique() == 1


def _compact(table: Table, frame: pl.DataFrame, timed: Sequence[str]) -> pl.DataFrame:
    """Return the rows with each column of plain numbers as numbers, which take half the memory of text."""

    def plain(cells: pl.Series) -> pl.Series:
        numbers = cells.cast(pl.Float64, strict=False)
        if not cells.count() or numbers.is_finite().sum() < cells.count():
            return cells if cells.count() else cells.cast(pl.Null)
        if cells.str.contains(".", literal=True).any():
            return cells if table.grouped(cells, numbers) else numbers
        # Whole numbers may name channels, and must then be spelt as they were.
        whole = cells.cast(pl.Int64, strict=False)
        return whole if whole.cast(pl.String).equals(cells) else cells

    if table.decimal_mark == ",":
        return frame
    return pl.DataFrame([cells if cells.name in timed else plain(cells) for cells in frame])


def _with_unit_of_cells(cells: pl.Series) -> str:
    """Return the column's heading, with the unit that its cells state if it has none."""
    first = cells.drop_nulls()[:1000].cast(pl.String)
    units = first.filter(first.str.contains(_NUMERIC)).str.extract(_WITH_UNIT, 2).drop_nulls()
    if stated_unit(cells.name) or not len(units):
        return cells.name
    usual = stated_unit(f"({units[0]})") or 2 * (units == units[0]).sum() > len(first)
    return with_unit(cells.name, units[0]) if usual else cells.name
