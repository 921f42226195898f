"""The one place that reads meter data, whatever its format. polars loads only once a file is opened."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hil.errors import InputError, in_file, option
from hil.formats.in_memory import DataFrame, is_path, name_of
from hil.formats.meters.layout import MeterFile, MeterTable, TableLayout
from hil.formats.suffixes import HDF5, MARKUP, PARQUET, RECORDINGS, TEXT, WORKBOOKS
from hil.nilm.homes.household import Household

AnyTable = str | Path | DataFrame | Household


def is_table(given: object) -> bool:
    """Return whether this is meter data and not a waveform recording."""
    path = name_of(given, "recording")
    if isinstance(given, DataFrame):
        from hil.formats.meters.tables import frame_holds_readings

        with in_file(path):
            return frame_holds_readings(given)
    if not is_path(given):
        return isinstance(given, Household)
    if path.is_dir():
        return (path / "labels.dat").is_file()
    if path.suffix.lower() not in TEXT + WORKBOOKS + MARKUP:  # markup is opened only to say what it is
        return path.suffix.lower() in PARQUET + HDF5
    from hil.formats.meters.tables import holds_readings

    return holds_readings(path)


def read_table(
    table: AnyTable,
    layout: TableLayout | None = None,
    uses: Callable[[str], bool] = lambda appliance: True,
    known: Sequence[str] = (),
) -> MeterTable:
    """Return a table's readings. A fault in a submeter that the caller never `uses` only leaves it out.

    `known` are the appliances of a model, whatever else their names may mean as headings.
    """
    from polars.exceptions import PolarsError

    from hil.formats.meters.assembly import Assembly
    from hil.formats.meters.times import zone_name

    layout, path = layout or TableLayout(), name_of(table, "table")
    try:
        with in_file(path):
            if isinstance(table, Household):
                return _as_it_is(table, layout)
            if layout.timezone:
                layout = replace(layout, timezone=zone_name(layout.timezone))
            source = table if isinstance(table, DataFrame) else path
            return Assembly(_open(source, layout), layout, uses, known).table()
    except (OSError, UnicodeError, PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"{path}: cannot be read: {cause}") from error


def _as_it_is(household: Household, layout: TableLayout) -> MeterTable:
    mains, names = household.mains, household.appliances
    if given := [option(name) for name, value in vars(layout).items() if value is not None]:
        raise InputError(f"a Household is read already, so it takes no {' or '.join(given)}")
    shapes = np.shape(mains.time), np.shape(mains.watts), np.shape(household.watts)
    if shapes != ((len(mains),), (len(mains),), (len(mains), len(names))):
        raise InputError(f"needs a row of watts for each time, and a column for each appliance, not {shapes}")
    if not (
        len(mains) and mains.period > 0 and (np.diff(mains.time) > 0).all() and np.isfinite(mains.watts).all()
    ):
        raise InputError("needs readings of the mains at rising times. One that was lost has no row")
    return MeterTable(household, f"Household; {len(mains):,} readings every {mains.period:g} s")


def _open(path: Path | DataFrame, layout: TableLayout) -> MeterFile:
    from hil.formats.meters import datasets, tables

    if not isinstance(path, Path):
        return tables.open_frame(path, layout)
    if path.is_dir():
        return datasets.open_folder(path)
    if path.suffix.lower() in PARQUET:
        return tables.open_parquet(path, layout)
    if path.suffix.lower() in HDF5:
        return datasets.open_nilmtk(path, layout)
    if RECORDINGS.get(path.suffix.lower(), "text") != "text":
        raise InputError(
            "is named as a waveform recording, not a meter table; see `hil teach` and `hil detect`"
        )
    return tables.open_text(path, layout)
