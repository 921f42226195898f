"""Writes readings as CSV."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.formats.atomic import replacing
from hil.formats.delimited import as_text
from hil.messages import Floats
from hil.tabular import TimeStyle

_ROWS = 200_000  # written at a time
_SECONDS = TimeStyle()

Watts = Mapping[str, Floats]


def write_table(path: Path, time: Floats, columns: Watts, clock: TimeStyle = _SECONDS) -> None:
    """Write `time` and the columns, to a thousandth, with NaN as an empty cell. A name in .gz is gzipped."""
    write_in_pieces(path, time, lambda rows: {name: own[rows] for name, own in columns.items()}, clock)


def write_in_pieces(path: Path, time: Floats, columns_of: Callable[[slice], Watts], clock: TimeStyle) -> None:
    """Write a table as `write_table` does, asking for the columns of one stretch of rows after another."""
    import polars as pl

    names = list(map(as_text, columns_of(slice(1))))
    if len({"time", *names}) <= len(names):
        raise InputError(f"{path}: two columns would have the same name, among time, {', '.join(names)}")
    pieces = [slice(start, start + _ROWS) for start in range(0, max(len(time), 1), _ROWS)]
    whole = not any((time[rows] % 1).any() for rows in pieces)
    with replacing(path) as temporary, temporary.open("wb") as file:
        for rows in pieces:
            times = pl.Series("time", time[rows].astype(np.int64) if whole else time[rows])
            if clock.dates:
                times = pl.Series("time", clock.column(time[rows])).cast(pl.Datetime("us", clock.zone))
            # Adding zero turns -0.0 into 0.0.
            rounded = (np.round(column, 3) + 0.0 for column in columns_of(rows).values())
            values = (pl.Series(*column, nan_to_null=True) for column in zip(names, rounded, strict=True))
            pl.DataFrame([times, *values]).write_csv(
                file,
                include_header=not rows.start,
                datetime_format="%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if clock.zone else ""),
                compression="gzip" if path.suffix.lower() == ".gz" else "uncompressed",
            )
