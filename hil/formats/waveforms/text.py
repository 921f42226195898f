"""Reads CSV and other text from oscilloscopes, loggers and spreadsheets, once, into temporary files."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import polars as pl

from hil.formats.delimited import Row, Table, open_table
from hil.formats.headings import parse_unit
from hil.formats.meters import times
from hil.formats.meters.tables import cell_numbers
from hil.formats.waveforms.channels import Channels, Lazy
from hil.formats.waveforms.naming import is_time, unit_of
from hil.messages import Floats
from hil.nilm.homes.household import DAY

_HEADER = "voltage and current, or with a meter's times and power, above plain numbers"
_VALUE = re.compile(r"(?i)[-+\N{MINUS SIGN}]?([\d.,]*\d[.,]?(e[-+]?\d+)?|nan|inf)|")
_NUMERIC = re.compile(r"[^a-zA-Z:/]*\d([eE].\d+)?\.?")
_CLOCK = r"^(?:(?P<d>\d+)d - )?(?:(?P<h>\d\d?):)?(?P<m>\d\d):(?P<s>\d\d(?:[.,]\d+)?)(?: ?(?P<half>[AP])M)?$"
_CHANNEL_UNIT = re.compile(r"CH\d:(\S+)")
_SPLIT_STAMP = re.compile(r":\d\d,(0\d\d+|\d{6,}),")  # a decimal comma between commas


@dataclass
class _Columns:
    names: list[str]
    units: dict[str, str]
    rate: float | None = None
    stamps: str | None = None
    """The column that holds dates or times of day."""
    first_stamp: float | None = None


@contextmanager
def open_channels(path: Path) -> Iterator[Channels]:
    with ExitStack() as stack:
        with open_table(path, lambda cells: len(cells) > 1, _HEADER, _heads) as table:
            columns, lines = _columns(table)
            files = {name: stack.enter_context(TemporaryFile()) for name in columns.names}
            length = 0
            for text in table.pieces(filter(str.strip, lines), len(files)):
                frame = table.frame(columns.names, text, partial(_sample_rows, columns))
                length += len(frame)
                for name, file in files.items():
                    file.write(_values(table, columns, frame[name]).tobytes())
        samples = {name: Lazy(length, partial(_read, file)) for name, file in files.items()}
        if columns.rate:
            del samples[columns.names[0]]  # it counts the rows
        rates = dict.fromkeys(samples, columns.rate) if columns.rate else {}
        yield Channels(table.form, samples, rates, columns.units, current_first=columns.names == ["1", "2"])


def _read(file: IO[bytes], start: int, stop: int) -> Floats:
    file.seek(8 * start)
    return np.frombuffer(file.read(8 * (stop - start)))


def _is_stamp(cell: str) -> bool:
    clock = re.match(_CLOCK, cell)
    return ":" in cell and bool((clock and (clock["h"] or len(clock["s"]) > 2)) or times.is_date(cell))


def _is_samples(cells: Sequence[str]) -> bool:
    """Return whether a row holds samples. Its last cell may be a comment."""
    known = [bool(_VALUE.fullmatch(cell)) or _is_stamp(cell) or times.is_date(cell) for cell in cells]
    return len(cells) > 1 and all(known[: max(2, len(cells) - 1)])


def _is_blank(cells: Sequence[str]) -> bool:
    """Return whether a row holds a time, and no sample."""
    return _is_samples([cells[0], ""]) and all(map(times.MISSING.fullmatch, cells[1:]))


def _is_units(cells: Sequence[str]) -> bool:
    stated = any(map(parse_unit, cells)) or set(cells) == {"-"}
    return stated and not (_is_samples(cells) or _is_blank(cells) or "time" in map(str.casefold, cells))


def _heads(header: Row, below: Iterator[Row]) -> bool:
    """Return whether samples follow, after a row of units at most. A file may also start with them."""
    rows = list(islice((row.cells for row in below if not _is_blank(row.cells)), 6))
    if not _is_samples(header.cells):
        units = rows[0] if rows and _is_units(rows[0]) else None
        heads_units = units and len(units) <= len(header.cells) and is_time(header.cells[0], None)
        numbered = any(cell and _VALUE.fullmatch(cell) for cell in header.cells)
        if (numbered and not heads_units) or all(map(_is_stamp, header.cells[1:])):
            return False
        if units and (heads_units or len(units) >= len(header.cells) or not units[0]):
            del rows[0]
    valid = list(map(_is_samples, rows))
    if len(rows) > 2 and all(valid[1:]) and len(rows[0]) == len(rows[1]) == len(header.cells):
        return valid[0] or any(map(times.is_number, rows[0]))  # one bad cell does not cost the header
    return bool(rows) and valid[0] and 2 * sum(valid) > len(rows)


def _columns(table: Table) -> tuple[_Columns, Iterator[str]]:
    """Return the table's columns, and the lines that hold their samples."""
    header, lines = table.header.cells, table.lines
    if bare := _is_samples(header):
        lines = chain([table.separator.join(header) + "\n"], lines)
    head = list(islice(lines, 50))
    if table.separator == "," and any(map(_SPLIT_STAMP.search, head)):
        join = partial(re.compile(r"(:\d\d),(?=\d)").sub, r"\1.", count=1)
        head, lines = list(map(join, head)), map(join, lines)
    first, *rows = table.split(head)
    if bare:
        header = [str(number + 1) for number in range(len(first.cells))]
    names = table.names(header)
    columns = _Columns(names, _units_above(table.preamble, names))
    if _is_units(first.cells):
        below = zip(names, first.cells, strict=False)  # in which Siglent has `Value`
        columns.units |= {name: unit for name, unit in below if parse_unit(unit) or name not in columns.units}
        head, first = head[first.line :], rows[0]
        if names[-2:] == ["Start", "Increment"]:  # Rigol's way to state the rate
            columns.rate, columns.names = float(f"{1 / float(columns.units['Increment']):.9g}"), names[:-2]
    columns.stamps = next((n for n, cell in zip(names, first.cells, strict=False) if _is_stamp(cell)), None)
    if columns.stamps:
        columns.units[columns.stamps] = "s"
    elif bare and len(names) > 2:
        starts = _values(table, columns, pl.Series([row.cells[0] for row in rows]))
        if np.ptp(steps := np.diff(starts)) < 0.1 * abs(steps.mean()):
            columns.units["1"] = "s"
    return columns, chain(head, lines)


def _units_above(preamble: Sequence[Row], names: Sequence[str]) -> dict[str, str]:
    """Return the volts and amperes that an oscilloscope states above each channel, as in `VUnit,V,A`."""
    units = dict[str, str]()
    for label, *cells in (row.cells for row in preamble if "unit" in row.cells[0].casefold()):
        # Tektronix repeats the label for each channel, and Siglent writes `CH1:V CH2:V`.
        stated = [each for cell in cells if cell != label for each in _CHANNEL_UNIT.findall(cell) or [cell]]
        for own in (stated, list(filter(None, stated))):
            if len(own) == len(names) - 1 > 1:
                units |= dict(zip(names[1:], own, strict=True))
    return {
        name: unit
        for name, unit in units.items()
        if unit_of("", unit)[0] in ("V", "A") and not unit_of(name, None)[0]
    }


def _sample_rows(columns: _Columns, frame: pl.DataFrame) -> pl.DataFrame:
    """Leave out a repeated header, a total or a note. Without times, an empty row is a missing sample."""
    first = columns.names[0]
    timed = [name for name in columns.names if is_time(name, columns.units.get(name))]
    worded = pl.nth(0).str.contains(r"^\D+$") & ~pl.nth(0).str.contains("(?i)^(nan?|n/a|inf|#.*)$")
    skipped = (pl.nth(0) == first) & (not first.isdigit())
    if timed:
        skipped |= pl.all_horizontal(pl.all().is_null()) | (worded & (timed[0] == first))
    return frame.filter(~skipped.fill_null(False))


def _values(table: Table, columns: _Columns, cells: pl.Series) -> Floats:
    if cells.name == columns.stamps:
        return _seconds(columns, cells)
    head = [cell for cell in cells.head(100).to_list() if cell is not None]
    if not any(map(_NUMERIC.fullmatch, head)) or times.is_date(head[0]):  # perhaps comments, or the date
        return cells.cast(pl.Float64, strict=False).to_numpy()
    values = cell_numbers(table, cells)
    if is_time(cells.name, None) and (values > 1e11).all() and not re.search(r"[(\[_]", cells.name):
        return times.from_numbers(values, cells.name)
    return values


def _seconds(columns: _Columns, cells: pl.Series) -> Floats:
    known = cells.drop_nulls()
    if known.is_empty():
        return np.full(len(cells), np.nan)
    if re.match(_CLOCK, known[0]):
        parts = cells.str.replace(",", ".", literal=True).str.extract_groups(_CLOCK).struct.unnest()
        days, hours, minutes, rest = parts.drop("half").cast(pl.Float64).to_numpy().T
        if parts["half"].count():
            hours = hours % 12 + 12 * parts["half"].eq_missing("P").to_numpy()
        seconds = np.nan_to_num(days) * DAY + np.nan_to_num(hours) * 3600 + minutes * 60 + rest
        turn = 3600 if np.isnan(hours).all() else DAY  # a spreadsheet saves times as `mm:ss.0`
        if columns.first_stamp is None:
            columns.first_stamp = seconds[np.isfinite(seconds)][0]
        return np.asarray(seconds + turn * (seconds < columns.first_stamp - turn / 2), dtype=np.float64)
    # The order of day and month matters only at midnight, where the wrong one is refused as a leap.
    dates = times.parse_dates(cells.fill_null(""), "dmy", None)
    if dates.null_count() > cells.null_count():
        dates = dates.fill_null(times.parse_dates(cells.fill_null(""), "mdy", None))
    return times.unix_seconds(dates)
