"""CSV and other delimited text, plain or gzipped."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from hil.errors import InputError
from hil.formats.delimited import Row, Table, open_table
from hil.formats.meters import times
from hil.formats.meters.frames import WITH_UNIT, cell_numbers, frame_source, read_stamps
from hil.formats.meters.headings import may_be_power, stated_unit
from hil.formats.meters.layout import MeterFile, TableLayout

_UNIT = re.compile(r"(?i)-*|k?wh?|watts|m?s|v|a|k?va|k?var|hz|%|utc|[ymdhs]{2,4}([-/.: t][ymdhs]{2,4})+")
_WAVEFORM_STEP = 0.02  # samples of a waveform are closer than a mains cycle


def open_text(path: Path, layout: TableLayout) -> MeterFile:
    with _open(path) as table:
        frame = _frame(table, table.text())
    return frame_source(frame, table.form, partial(cell_numbers, table), layout)


def holds_readings(path: Path) -> bool:
    """Judged by the first rows."""
    try:
        with _open(path) as table:
            rows = [row.cells for row in islice(table.rows, 200)]
    except InputError:
        return False
    if not any(may_be_power(name) and not times.names_time(name) for name in table.header.cells):
        return False
    text = "\n".join(table.separator.join(f'"{cell}"' for cell in row) for row in rows)
    for layout in (TableLayout(), TableLayout(date_order="dmy")):  # either order shows the step
        with suppress(InputError):
            stamps, _ = read_stamps(_frame(table, text), partial(cell_numbers, table), layout)
            break
    else:
        return True  # so that the table's reader says what is wrong with it
    seconds = stamps.dt.epoch("us") / 1e6 if stamps.dtype.is_temporal() else stamps
    steps = np.diff(np.unique(seconds.to_numpy()))
    return not len(steps) or bool(np.median(steps) > _WAVEFORM_STEP)


def _open(path: Path) -> AbstractContextManager[Table]:
    return open_table(path, _is_header, "a column of times and one of power, above the readings", _heads)


def _is_header(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and not (times.is_number(cells[0]) or any(map(times.is_date, cells)))


def _heads(header: Row, below: Iterator[Row]) -> bool:
    """Readings follow, after a row of units at most, and no other header comes soon after them."""
    rows = [row.cells for row in islice(below, 30) if row.cells != header.cells]
    if rows and _is_units(rows[0]) and any(map(times.names_time, header.cells)):
        del rows[0]
    if not rows or _is_units(header.cells) or not times.time_columns(header.cells, rows[0]):
        return False
    return not any(_is_header(row) and times.names_time(row[0]) for row in rows)


def _is_units(cells: Sequence[str | None]) -> bool:
    return any(cells) and all(_UNIT.fullmatch(cell.strip("()[]")) for cell in cells if cell)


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
    """The column's heading."""
    units = cells.drop_nulls()[:1000].str.extract(WITH_UNIT, 2).drop_nulls()
    return f"{cells.name} ({units[0]})" if len(units) and not stated_unit(cells.name) else cells.name
