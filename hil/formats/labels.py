"""The true edges of recordings, as CSV. docs/recordings.md describes it for users."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import dropwhile, islice, starmap
from pathlib import Path
from typing import cast

from hil.errors import InputError, in_file, option
from hil.formats.atomic import replacing
from hil.formats.delimited import Row, Table, as_text, open_table
from hil.formats.headings import parse_unit, split_unit
from hil.formats.in_memory import DataFrame, as_polars, name_of
from hil.messages import LINES, Direction, TrueEdge, TrueEdges
from hil.tabular import Columns

_COLUMNS = ("time", "direction", "appliance", "stage", "earliest", "latest", "phases", "scored", "file")
_DIRECTIONS: dict[str, Direction] = {"on": "on", "off": "off"}
_SCORED = dict.fromkeys(("yes", "y", "true", "1", "1.0"), True) | dict.fromkeys(
    ("no", "n", "false", "0", "0.0"), False
)
_HIGHEST_STAGE = 99
_MOST_MISTAKES = 20
_HEADER = "the columns `time`, in seconds, and `direction`"
AnyLabels = str | Path | DataFrame | Sequence[TrueEdge]


@dataclass(frozen=True)
class Label:
    """A true edge from a labels file, with its line."""

    line: int
    edge: TrueEdge
    file: str | None
    """The path of its recording, relative to the labels, where they cover several."""


def write_labels(path: Path, truth: Sequence[TrueEdge], with_lines: bool = False) -> None:
    """Write the edges, with their windows and lines where those say anything."""
    columns = list(_COLUMNS[: 6 if any(edge.earliest != edge.latest for edge in truth) else 4])
    columns += ["phases"] if with_lines or any(set(edge.phases) - {LINES[0]} for edge in truth) else []
    columns += [] if all(edge.scored for edge in truth) else ["scored"]
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        for edge in truth:
            time, *window = (round(time, 6) for time in (edge_time(edge), edge.earliest, edge.latest))
            cells = (
                time,
                edge.direction,
                as_text(edge.appliance or ""),
                edge.stage,
                *window,
                "+".join(edge.phases),
                str(edge.scored).lower(),
            )
            writer.writerow(dict(zip(_COLUMNS, cells, strict=False)))


def holds_labels(path: Path) -> bool:
    with suppress(InputError), open_table(path, _is_header, _HEADER) as table:
        return are_labels(table.header.cells, (row.cells for row in islice(table.rows, 30)))
    return False


def mistaken_labels() -> str:
    """Return what to say of labels that were given in place of a recording or a meter table."""
    return f"holds labels, and no samples or readings; labels go with their recording, as {option('truth')}"


def are_labels(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> bool:
    """Return whether a table's first rows are labels, unlike a meter's whose `direction` is `import`."""
    if not _is_header(headings):
        return False
    at = list(map(_column, headings)).index("direction")
    directions = {str(cell).casefold() for row in rows for cell in row[at : at + 1]}
    return not directions or not directions.isdisjoint(_DIRECTIONS)


@contextmanager
def _opened(given: AnyLabels) -> Iterator[Table]:
    """Open a file, or give labels in memory the form of one whose lines count from 0."""
    path = name_of(given, "truth")
    if isinstance(given, DataFrame):
        with in_file(path):
            columns: Columns = as_polars(given).fill_nan(None).to_dict(as_series=False)
    elif isinstance(given, str | os.PathLike):
        remedy = "put the labels on one sheet, with a `file` column if they are of several recordings"
        with open_table(path, _is_header, _HEADER, one_sheet=remedy) as table:
            yield table
        return
    elif isinstance(given, Sequence) and all(isinstance(edge, TrueEdge) for edge in given):
        columns = TrueEdges(cast(Sequence[TrueEdge], given)).columns()
    else:
        raise InputError(f"`truth` should be a path, a DataFrame or a list of TrueEdge, not {given!r:.60}")
    if not _is_header(list(columns)):
        raise InputError(f"{path}: needs {_HEADER}")
    texts = (list(map(_text, row)) for row in zip(*columns.values(), strict=True))
    yield Table(Row(0, list(columns)), starmap(Row, enumerate(texts)), ",", ".", iter(()), ())


def _text(cell: object) -> str:
    """Return a DataFrame's cell as a file would hold it. Its whole numbers may have become floats."""
    return "" if cell is None else str(cell).removesuffix(".0" * isinstance(cell, float))


def read_labels(given: AnyLabels) -> list[Label]:
    """Return a file's labels in order of time. A faulty file is refused with its mistakes."""
    lines: dict[tuple[TrueEdge, str | None], int] = {}
    path, labels, mistakes = name_of(given, "truth"), [], []
    with _opened(given) as table:
        columns = list(map(_column, table.header.cells))
        if twice := [column for column in _COLUMNS if columns.count(column) > 1]:
            raise InputError(f"{path}:{table.header.line}: two columns give the {twice[0]}")
        for row in dropwhile(_is_units, table.rows):
            try:
                label = _label(table, columns, row)
            except ValueError as error:
                mistakes.append((row.line, str(error)))
                continue
            labels.append(label)
            first = lines.setdefault((label.edge, label.file), row.line)
            if first != row.line and label.edge.appliance:
                mistakes.append((row.line, f"repeats line {first}"))
    refuse_lines(path, mistakes)
    return sorted(labels, key=lambda label: edge_time(label.edge))


def refuse_lines(path: Path, mistakes: Iterable[tuple[int, str]]) -> None:
    """Raise `InputError` if there are mistakes, each with its line."""
    messages = [f"{path}:{line}: {message}" for line, message in sorted(mistakes)]
    if len(messages) > _MOST_MISTAKES:
        messages[_MOST_MISTAKES:] = [f"{path}: and {len(messages) - _MOST_MISTAKES:,} more"]
    if messages:
        raise InputError("\n".join(messages))


def edge_time(edge: TrueEdge) -> float:
    """Return the one time that stands for an edge's window."""
    return (edge.earliest + edge.latest) / 2


def _column(heading: str) -> str:
    """Return the column that a heading stands for. It may state seconds as its unit."""
    bare, unit = split_unit(heading)
    name = (bare.rstrip("_ ") if parse_unit(unit) == ("s", 1) else heading).casefold()
    return "appliance" if name == "device" else name


def _is_header(cells: Sequence[str]) -> bool:
    columns = set(map(_column, cells))
    if any(column[:1] in ("(", "[") for column in columns):
        return False  # a unit that a space has parted from its column
    return {"direction", "time"} <= columns or {"direction", "earliest", "latest"} <= columns


def _is_units(row: Row) -> bool:
    return any(row.cells) and all(cell in ("", "-") or parse_unit(cell) == ("s", 1) for cell in row.cells)


def _label(table: Table, columns: Sequence[str], row: Row) -> Label:
    if any(table.separator in cell.partition("\n")[2] for cell in row.cells):  # it swallowed later rows
        raise ValueError("a cell runs on over several lines; close its quotation mark")
    if len(row.cells) > len(columns):
        raise ValueError(f"has {len(row.cells)} cells, but the header has {len(columns)}")
    cells = {column: cell for column, cell in zip(columns, row.cells, strict=False) if cell}

    def number(column: str, default: float | None = None) -> float | None:
        try:
            return table.number(cells[column]) if column in cells else default
        except ValueError as error:
            hint = "; times are seconds from the first sample" if ":" in cells[column] else ""
            raise ValueError(f"{column} {cells[column]!r} {error}{hint}") from error

    time, stage = number("time"), number("stage")
    earliest, latest = number("earliest", time), number("latest", time)
    if earliest is None or latest is None:
        raise ValueError("needs a time, or both earliest and latest")
    if not earliest <= (earliest if time is None else time) <= latest:
        raise ValueError("earliest, time and latest should come in that order")
    if (direction := _DIRECTIONS.get(cells.get("direction", "").casefold())) is None:
        raise ValueError(f"direction should be on or off, not {cells.get('direction', '')!r}")
    if stage is not None and stage not in range(1, _HIGHEST_STAGE + 1):
        raise ValueError(f"stage should be a whole number from 1 to {_HIGHEST_STAGE}, not {cells['stage']!r}")
    if "file" in columns and "file" not in cells:
        raise ValueError("names no file")
    phases = tuple(sorted(set(re.findall(r"\w+", cells.get("phases", "").upper()))))
    if not set(phases) <= set(LINES):
        raise ValueError(f"phases should be lines, as in L2 or L1+L2+L3, not {cells['phases']!r}")
    if (scored := _SCORED.get(cells.get("scored", "yes").casefold())) is None:
        raise ValueError(f"scored should be true or false, not {cells['scored']!r}")
    edge = TrueEdge(
        earliest, latest, direction, cells.get("appliance"), int(stage) if stage else None, phases, scored
    )
    return Label(row.line, edge, cells.get("file"))
