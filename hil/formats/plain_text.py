"""Opens a user's file as lines of text: in its own encoding, gzipped, or as the sheets of a workbook."""

import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from hil.errors import InputError
from hil.formats.suffixes import WORKBOOKS

# A heading's few letters cannot tell code pages apart, so each opens as the Western one.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]
_SAMPLE = 2**18


@contextmanager
def open_texts(path: Path) -> Iterator[dict[str, IO[str]]]:
    """Open a workbook's sheets by name as CSV, longest first, or any other file under the name ""."""
    import charset_normalizer

    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        if path.suffix.lower() in WORKBOOKS:
            yield _sheets(path)
            return
        sample = file.read(_SAMPLE) + file.readline(_SAMPLE)
        sample += file.read(len(sample) % 2)  # so that it ends on a whole character
        match = charset_normalizer.from_bytes(sample, threshold=1, cp_isolation=_ENCODINGS).best()
        if match is None:
            raise InputError(f"{path}: is not text; save it as CSV")
        file.seek(0)
        yield {"": io.TextIOWrapper(file, match.encoding, errors="replace")}


def _sheets(path: Path) -> dict[str, IO[str]]:
    import polars as pl
    from fastexcel import FastExcelError

    try:
        sheets = pl.read_excel(
            path,
            sheet_id=0,
            has_header=False,
            infer_schema_length=0,
            drop_empty_rows=False,
            raise_if_empty=False,
        )
    except FastExcelError as error:
        raise InputError(f"{path}: is damaged, locked or no workbook; save it as CSV") from error
    # A workbook gives each time of day a date, and each date a time of day.
    cells = pl.all().cast(pl.String).str.replace(r"^(1899-12-3[01]|1904-01-01) ", "")
    timed = cells.str.contains(r"^\d{4}-\d\d-\d\d ") & ~cells.str.ends_with(" 00:00:00")
    cells = pl.when(timed.any()).then(cells).otherwise(cells.str.strip_suffix(" 00:00:00"))
    return {
        name: io.StringIO(sheet.select(cells).write_csv(include_header=False))
        for name, sheet in sorted(sheets.items(), key=lambda each: -len(each[1]))
    }
