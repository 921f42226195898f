"""Writes readings as CSV."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.formats.atomic import replacing
from hil.formats.delimited import as_text
from hil.messages import Floats
from hil.tabular import TimeStyle


def write_table(
    path: Path, time: Floats, columns: Mapping[str, Floats], clock: TimeStyle | None = None
) -> None:
    """Write `time` and the columns, to a thousandth, with NaN as an empty cell. A name in .gz is gzipped."""
    import polars as pl

    names = list(map(as_text, columns))
    if len({"time", *names}) <= len(names):
        raise InputError(f"{path}: two columns would have the same name, among time, {', '.join(names)}")
    whole = bool((time == np.rint(time)).all())
    times = pl.Series("time", time.astype(np.int64) if whole else time)
    if clock and clock.dates:
        times = pl.Series("time", np.rint(time * 1e6).astype(np.int64)).cast(pl.Datetime("us", clock.zone))
    values = (
        pl.Series(name, np.round(column, 3) + 0.0, nan_to_null=True)  # adding zero turns -0.0 into 0.0
        for name, column in zip(names, columns.values(), strict=True)
    )
    with replacing(path) as temporary, temporary.open("wb") as file:
        pl.DataFrame([times, *values]).write_csv(
            file,
            datetime_format="%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if clock and clock.zone else ""),
            compression="gzip" if path.suffix.lower() == ".gz" else "uncompressed",
        )
