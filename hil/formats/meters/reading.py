"""The one place that reads meter data, whatever its format. polars loads only once a file is opened."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from hil.errors import InputError, in_file, option
from hil.formats.in_memory import DataFrame, is_path, name_of
from hil.formats.meters import spans, units
from hil.formats.meters.headings import Columns, choose
from hil.formats.meters.layout import ColumnGroup, MeterFile, MeterTable, TableLayout
from hil.messages import Floats, Readings
from hil.nilm.homes.household import Household
from hil.tabular import TimeStyle

_PARQUET, _HDF5 = (".parquet", ".pq"), (".h5", ".hdf5", ".hdf")
_TEXT = (".csv", ".tsv", ".txt", ".dat", ".gz")
_AMPERES = "A"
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
    if path.suffix.lower() not in _TEXT:
        return path.suffix.lower() in _PARQUET + _HDF5
    from hil.formats.meters.tables import holds_readings

    return holds_readings(path)


def read_table(table: AnyTable, layout: TableLayout | None = None) -> MeterTable:
    from polars.exceptions import PolarsError

    layout, path = layout or TableLayout(), name_of(table, "table")
    try:
        with in_file(path):
            if isinstance(table, Household):
                return _as_it_is(table, layout)
            file = _open(table if isinstance(table, DataFrame) else path, layout)
            return _table(file, choose(file, layout), layout)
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
    from hil.formats.meters import datasets, tables, times

    if layout.timezone:
        times.check_zone(layout.timezone)
    if not isinstance(path, Path):
        return tables.open_frame(path, layout)
    if path.is_dir():
        return datasets.open_folder(path)
    if path.suffix.lower() in _PARQUET:
        return tables.open_parquet(path, layout)
    if path.suffix.lower() in _HDF5:
        return datasets.open_nilmtk(path, layout)
    return tables.open_text(path, layout)


def _table(file: MeterFile, columns: Columns, layout: TableLayout) -> MeterTable:
    names = [*columns.mains, *columns.appliances, *filter(None, [columns.current])]
    groups = [group.ordered() for group in file.read(names)]
    unit = _units(groups, columns, layout)
    found = dict(
        place for group in groups for place in _spans(group, unit, columns, layout.negative == "export")
    )
    leading, _ = found[columns.mains[0]]
    if not len(leading.start):
        raise InputError(f"{columns.mains[0]!r} has no readings")
    time, period = leading.clock(), leading.period

    def aligned(name: str) -> Floats:
        own, column = found[name]
        return own.means(column, time, period)

    legs = [aligned(name) for name in columns.mains]
    kept = np.isfinite(legs).all(axis=0)
    if not kept.any():
        raise InputError("has no reading of the mains that can be used")
    amperes = aligned(columns.current)[kept] if columns.current else None
    legs, watts = [leg[kept] for leg in legs], np.empty((kept.sum(), len(columns.appliances)))
    for column, name in enumerate(columns.appliances):
        watts[:, column] = aligned(name)[kept]
    negative = layout.negative or ("export" if units.shows_export(legs, watts) else None)
    mains = np.sum(
        [units.signed_watts(*leg, negative) for leg in zip(columns.mains, legs, strict=True)], axis=0
    )
    for column, name in enumerate(columns.appliances):
        watts[:, column] = units.signed_watts(name, watts[:, column], negative, mains)
        if unit[name] != "W" and np.nansum(np.abs(watts[:, column])) > 5 * np.abs(mains).sum():
            raise InputError(
                f"in {_in_words(unit[name])}, {name!r} far exceeds the mains; "
                f"put its right unit in its heading, or leave it out of {option('appliances')}"
            )
    readings = Readings(time[kept], period, mains, amperes)
    clock = TimeStyle(file.clock.dates, file.clock.zone or layout.timezone)
    household = Household(readings, tuple(columns.appliances.values()), watts, clock=clock)

    irregular = leading.irregularity
    said = [
        file.form,
        f"{len(readings):,} readings every {period:g} s" + (f", from {irregular}" if irregular else ""),
        _gaps(readings),
        f"mains {' + '.join(map(repr, columns.mains))} in {_in_words(unit[columns.mains[0]])}",
        "reversed clamps turned round" if layout.negative == "reversed" else "",
        f"{(mains < 0).sum():,} readings of export" if negative == "export" else "",
        f"current {columns.current!r}" if columns.current else "",
        f"submeters {', '.join(household.appliances)}" if household.appliances else "no submeters",
    ]
    return MeterTable(household, "; ".join(filter(None, said)))


def _units(groups: list[ColumnGroup], columns: Columns, layout: TableLayout) -> dict[str, str]:
    of = {name: group for group in groups for name in group.names}
    if any(np.isfinite(of[name].column(name)).sum() < 2 for name in columns.mains):
        raise InputError("needs at least two readings of the mains")
    unit = {n: units.mains_unit(n, of[n].time, of[n].column(n), layout.unit) for n in columns.mains}
    for name in columns.appliances:
        unit[name] = units.submeter_unit(name, of[name].time, of[name].column(name), unit[columns.mains[0]])
    return unit | ({columns.current: _AMPERES} if columns.current else {})


def _spans(
    group: ColumnGroup, unit: dict[str, str], columns: Columns, export: bool
) -> Iterator[tuple[str, tuple[spans.Spans, int]]]:
    """Yield each column's name, with its spans in watts or amperes and its index in them."""
    group = replace(group, values=group.values * [1000 if unit[n][0] == "k" else 1 for n in group.names])
    counters = [name for name in group.names if unit[name].endswith("counter")]
    intervals = [name for name in group.names if unit[name].endswith("h")]
    powers = [name for name in group.names if name not in counters + intervals]
    found = [([name], spans.counter_spans(group.only([name]), export)) for name in counters]
    if intervals:
        found.append((intervals, spans.interval_spans(group.only(intervals))))
    if powers:
        submeter = powers[0] not in columns.mains
        found.append((powers, spans.power_spans(group.only(powers), submeter=submeter)))
    for names, own in found:
        yield from ((name, (own, column)) for column, name in enumerate(names))


def _gaps(readings: Readings) -> str:
    steps = np.diff(readings.time)
    lost = steps[steps > 1.5 * readings.period] - readings.period
    if not len(lost):
        return ""
    share = lost.sum() / (steps.sum() + readings.period)
    count = "1 gap" if len(lost) == 1 else f"{len(lost):,} gaps"
    return f"{count} ({share:.0%} of the time)" if share >= 0.01 else count


def _in_words(unit: str) -> str:
    return f"{unit} per interval" if unit.endswith("h") else unit.replace("-counter", ", as a counter")
