"""The one CSV reader, under recordings, meter tables and labels.

It takes delimited text as people and spreadsheets save it: any usual separator, a title, decimal commas.
"""

import csv
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice, product
from pathlib import Path
from string import ascii_letters
from typing import IO, TYPE_CHECKING

from hil.errors import InputError
from hil.formats.atomic import readable
from hil.formats.plain_text import open_texts
from hil.formats.suffixes import HTML

if TYPE_CHECKING:
    import polars as pl

_SEPARATORS = ",;\t| "
_FORMULA = tuple("=+-@\t\r")
_HEAD = 200  # lines in which the header and the decimal mark are looked for
_WRAPPED = 50  # lines that a header may take, as a spreadsheet saves the line breaks in its cells
_CELLS = 500_000  # parsed at a time
_PADDING = ' \t"\N{NO-BREAK SPACE}'
_GROUPING = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_NUMBER = re.compile(
    rf"(?P<whole>[+-]?(\d*|[1-9]\d{{0,2}}(?P<group>[.,{_GROUPING}])\d{{3}}((?P=group)\d{{3}})*))"
    r"((?(group)(?!(?P=group)))(?P<mark>[.,])(?P<fraction>\d*))?(?P<power>[eE][+-]?\d{1,2})?"
)
_COMMENT = re.compile(r"#+( |$)")  # unlike a spreadsheet's #VALUE!, or a column headed #
_BARE = re.compile(r"[-+.\d][-+.\deE,;|\s]*")
_HEADING = re.compile(
    r"(?i)(time(stamp)?|t|volt(age|s)|current|amps|[vui][abc]?|power|watts|mains|aggregate)(?![a-z])"
)
_MARKUP = re.compile(r"(?i)\s*<(\?xml|!doctype|[\w:]+( [^<>]*=|>\s*<))|\s*\[?\s*\{\s*\"")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")


class UnreadForm(InputError):
    """A file in a form of meter data that is known, and not read."""


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]
    """The cells, without the space around them and without the empty ones at the end."""


@dataclass(frozen=True)
class Table:
    """An open CSV file, whose header has been found."""

    header: Row
    rows: Iterator[Row]
    """The rows below the header that are not blank, a `# comment` or the header again."""
    separator: str
    decimal_mark: str | None
    """The decimal mark, if the first rows leave no doubt of it."""
    lines: Iterator[str]
    """The lines below the header, for `frame` to take in place of `rows`."""
    preamble: Sequence[Row]
    """The rows above the header."""
    sheet: str = ""
    """Which sheet of a workbook this is, in words."""

    @property
    def form(self) -> str:
        form = self.sheet or "CSV" + ("" if self.separator == "," else f" separated by {self.separator!r}")
        return form + (" with decimal commas" if self.decimal_mark == "," else "")

    def names(self, cells: Sequence[str]) -> list[str]:
        """Return these headings as the columns' names. One that is blank or repeated gets its number."""
        return [
            f"{name} #{number}" if name and cells.count(name) > 1 else name or f"unnamed {number}"
            for number, name in enumerate(cells, 1)
        ]

    def pieces(self, lines: Iterable[str], width: int) -> Iterator[str]:
        """Yield the text of as many rows of this width at a time as `frame` parses in little memory."""
        lines = iter(lines)
        while text := "".join(islice(lines, _CELLS // width)):
            yield text + "".join(lines) if text.count('"') % 2 else text  # it may end within a quoted cell

    def frame(
        self, names: Sequence[str], text: str, keep: Callable[["pl.DataFrame"], "pl.DataFrame"]
    ) -> "pl.DataFrame":
        """Return the rows that `keep` leaves, as text. One with too many cells is refused."""
        import polars as pl

        if self.separator == " ":
            text = re.sub("  +", " ", text).replace("\n ", "\n").removeprefix(" ")
        columns = [*names, "\n"]  # the last one takes whatever a row has too much
        frame = pl.read_csv(
            f"{self.separator.join('x' * len(columns))}\n{text}".encode(),
            separator=self.separator,
            infer_schema=False,
            truncate_ragged_lines=True,
            comment_prefix="# ",
        )
        if any(mark in text for mark in _PADDING if mark != self.separator):
            frame = frame.select(pl.all().str.strip_chars(_PADDING).replace("", None))
        frame.columns = columns
        frame = keep(frame)
        if len(long := frame.filter(pl.nth(-1).is_not_null())):
            row = self.separator.join(cell or "" for cell in long.row(0))
            raise InputError(f"the row that starts {row!r} has more cells than the header")
        return frame[:, :-1]

    def split(self, lines: Iterable[str]) -> Iterator[Row]:
        return _rows(lines, self.separator)

    def grouped(self, cells: "pl.Series", numbers: "pl.Series") -> str | None:
        """Return a cell whose mark, read as a decimal one in `numbers`, may group thousands instead.

        That is so of `2.051` beside `994`: all marks have three digits, and leave far less than several whole
        numbers. One or two of those may be error codes, unless they fill most rows.
        """
        if self.decimal_mark or not (marked := cells.str.contains("[.,]")).any():
            return None
        whole, rest = (
            numbers.filter(rows).abs().drop_nans().drop_nulls().to_numpy() for rows in (~marked, marked)
        )
        above = whole[whole > 2 * rest.max(initial=0)]
        if whole.max(initial=0) >= 1000 or (len(set(above)) < 3 and 2 * len(above) <= len(cells)):
            return None
        doubtful = cells.filter(marked).str.extract(rf"^({_EITHER_WAY.pattern})\D*$")
        return None if doubtful.has_nulls() else str(doubtful[0])

    def number(self, cell: str) -> float:
        """Return the cell as a number, or raise `ValueError` with the words that follow it in a message."""
        if doubtful := _EITHER_WAY.fullmatch(cell):
            mark, usual = doubtful[1], ".," if self.separator == ";" else "."
            if self.decimal_mark is None and mark not in usual:
                raise ValueError(either_way(cell))
            return float(cell.replace(mark, "." if self.decimal_mark in (None, mark) else ""))
        if not (parts := _parts(cell)):
            raise ValueError("is not a number")
        whole = parts["whole"].replace(parts["group"] or " ", "")
        return float(f"{whole}.{parts['fraction'] or ''}{parts['power'] or ''}")


@contextmanager
def open_table(
    path: Path,
    is_header: Callable[[Sequence[str]], bool],
    wanted: str,
    heads: Callable[[Row, Iterator[Row]], bool] = lambda header, below: True,
    one_sheet: str = "",
) -> Iterator[Table]:
    """Open a CSV file or workbook at the first row that `is_header` accepts under some separator.

    `wanted` describes such a row. Where names cannot tell it from a title, `heads` judges the rows below.
    Of several sheets with such a row the longest is read, unless `one_sheet` gives the advice for a refusal.
    """
    try:
        with readable(path), open_texts(path) as texts:
            tables = _tables(path, texts, is_header, heads)
            if table := next(tables, None):
                if one_sheet and (other := next(filter(_has_numbers, tables), None)):
                    sheets = " and ".join(each.sheet.rpartition(", one of")[0] for each in (table, other))
                    raise InputError(f"{path}: {sheets} both have {wanted}; {one_sheet}")
                yield table
                return
            raise InputError(f"{path}: needs a header row with {wanted}")
    except (EOFError, zlib.error) as error:
        raise InputError(f"{path}: is damaged or cut short") from error
    except csv.Error as error:
        raise InputError(f"{path}: is not CSV: {error}") from error


def _has_numbers(table: Table) -> bool:
    """Return whether a table is more than a header with units or notes. This uses up its rows."""
    return any(re.search(r"\d", cell) for row in table.rows for cell in row.cells)


def _tables(
    path: Path,
    texts: Mapping[str, IO[str]],
    is_header: Callable[[Sequence[str]], bool],
    heads: Callable[[Row, Iterator[Row]], bool],
) -> Iterator[Table]:
    """Yield the table of each text that has a header."""
    for sheet, file in texts.items():
        head = [line.removeprefix("\N{BYTE ORDER MARK}") for line in islice(file, _HEAD)]
        _uncomment_header(head)
        headers = (
            (row, separator)
            for row, separator in _possible_headers(head)
            if is_header(row.cells) and heads(row, _rows(head[row.line :], separator))
        )
        # A page's scripts may hold lines that pass for a table.
        if path.suffix.lower() not in HTML and (found := next(headers, None)):
            header, separator = found
            below = head[header.line :]
            rows = _rows(chain(below, file), separator, header.line)
            yield Table(
                header,
                _without(header, rows),
                separator,
                _decimal_mark(_rows(below, separator)),
                chain(below, file),
                list(_rows(head[: header.line - 1], separator)),
                sheet and f"sheet {sheet!r}" + (f", one of {len(texts)}" if len(texts) > 1 else ""),
            )
        elif _MARKUP.match("".join(head[:3])):
            raise UnreadForm(f"{path}: is XML, HTML or JSON, not a table; export it as CSV")


def _uncomment_header(head: list[str]) -> None:
    """Make a header of the comment above bare numbers that names their columns, as `numpy.savetxt` writes."""
    first = next((row for row, line in enumerate(head) if line.strip() and not _COMMENT.match(line)), 0)
    if not first or re.search("[:=]", head[first - 1]) or not _BARE.fullmatch(numbers := head[first].strip()):
        return
    separator = next((each for each in ";\t,|" if each in numbers), " ")
    count = len(next(_rows([numbers], separator)).cells)
    for between in ("[;\t,|]", r"\s+(?![\s(\[])"):
        names = [name.strip() for name in re.split(between, head[first - 1].lstrip("#").strip())]
        known = _HEADING.match(names[0]) and any(
            _HEADING.match(n) or n[:2].lower() == "ch" for n in names[1:2]
        )
        if known and len(names) == count:
            head[first - 1] = separator.join(f'"{name}"' for name in names) + "\n"
            return


def _possible_headers(head: Sequence[str]) -> Iterator[tuple[Row, str]]:
    """Yield the row from each line on, under each separator, with the number of its last line."""
    for start, separator in product(range(len(head)), _SEPARATORS):
        reader = csv.reader(head[start : start + _WRAPPED], delimiter=separator, skipinitialspace=True)
        if cells := _cells((re.sub(r"\r?\n", " ", cell) for cell in next(reader)), separator):
            yield Row(start + reader.line_num, cells), separator


def _rows(lines: Iterable[str], separator: str, skipped: int = 0) -> Iterator[Row]:
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), skipped + 1
    for written in reader:
        if cells := _cells(written, separator):
            yield Row(line, cells)
        line = skipped + reader.line_num + 1


def _without(header: Row, rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if row.cells != header.cells)


def _cells(written: Iterable[str], separator: str) -> list[str]:
    cells = [cell.strip() for cell in written]
    while cells and not cells[-1]:
        cells.pop()
    return [] if _COMMENT.match(separator.join(cells)) else cells


def _parts(cell: str) -> re.Match[str] | None:
    parts = _NUMBER.fullmatch(cell)
    return parts if parts and (parts["whole"].strip("+-") or parts["fraction"]) else None


def _decimal_mark(rows: Iterable[Row]) -> str | None:
    cells = (cell.rstrip(ascii_letters).rstrip() for row in rows for cell in row.cells)  # without a unit
    numbers = (_parts(cell) for cell in cells if not _EITHER_WAY.fullmatch(cell))
    marks = {parts["mark"] for parts in numbers if parts and parts["fraction"]}
    return marks.pop() if len(marks) == 1 else None


def either_way(cell: str) -> str:
    return f"may mean {cell.replace(',', '.')} or {re.sub('[.,]', '', cell)}; write one"


def as_text(cell: str) -> str:
    """Return the cell in a form that no spreadsheet takes for a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA) else cell
