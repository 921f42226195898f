"""Tables with a row for each register or device: which columns name a row's channel, value and unit."""

from collections.abc import Sequence

import polars as pl

from hil.formats.headings import words
from hil.formats.meters.headings import bare, is_unit, may_be_power, role, stated_unit, with_unit

_METER = (
    *("entity id", "statistic id", "entity", "sensor", "channel", "meter", "appliance", "device", "name"),
    *("sensor id", "device id", "device name", "channel name", "circuit", "register", "topic", "series"),
)
_KIND = ("type", "code", "direction", "flow", "field", "measurement", "metric", "quantity", "obis", "id")
_VALUE = ("state", "value", "mean", "reading")
_UNIT = ("unit", "units", "unit of measurement", "unit of measure", "uom", "einheit", "eenheid", "unité")
_MOST_CHANNELS = 2000
_TIME = "\ntime"  # no heading has a line break at its start


def key_columns(
    frame: pl.DataFrame, stamps: pl.Series, numeric: Sequence[str], mains: Sequence[str]
) -> list[str]:
    """Return the columns that name each row's channel, or none if the table has a column for each."""
    keys = []
    if not any(role(name) == "mains" for name in numeric):
        keys = [name for name in _headed(frame.columns, _METER) if _values(frame, numeric, [name])][:1]
        kinds = (name for name in frame.columns if words(name).rpartition(" ")[2] in _KIND)
        keys += [name for name in kinds if name not in [*numeric, *keys] and _alternates(frame[name])]
    if not (stamps[1:] > stamps[:-1]).all():
        rows = frame.with_columns(stamps.alias(_TIME))
        while key := _tells_apart(rows, numeric, keys):
            keys.append(key)
    if varied := [name for name in keys if frame[name].drop_nulls().n_unique() > 1]:
        return varied
    values = _values(frame, numeric, keys)
    unnamed = len(values) == 1 and words(values[0]) in set(_VALUE) - set(map(words, mains))
    return [name for name in keys if unnamed and frame[name].count()]


def channels(
    frame: pl.DataFrame, stamps: pl.Series, numeric: Sequence[str], keys: Sequence[str]
) -> dict[str, tuple[pl.Series, pl.Series]]:
    """Return each channel's times and cells, under a name that ends in its unit if the table states one."""
    values, unit, found = _values(frame, numeric, keys), unit_column(frame), {}
    for value in values:
        stated = pl.lit(stated_unit(value), pl.String)
        if unit and not stated_unit(value):
            frame = frame.with_columns(_spelt_alike(pl.col(unit)))
            stated = pl.col(unit) if unit in keys else pl.col(unit).forward_fill().backward_fill().over(keys)
        parts = [_spelt_alike(pl.col(key).cast(pl.String)) for key in keys if key != unit]
        parts += [pl.lit(bare(value))] if (len(values) > 1 and not is_unit(value)) or not parts else []
        name = pl.concat_str(*parts, "(" + stated + ")", separator=" ", ignore_nulls=True)
        rows = frame.select(name=name, value=pl.col(value)).with_columns(stamp=stamps)
        for (label,), own in rows.partition_by("name", as_dict=True).items():
            found[label or "unnamed"] = own["stamp"], own["value"]
    return found


def with_unit_column(frame: pl.DataFrame, numeric: Sequence[str]) -> list[pl.Series]:
    """Return the columns of numbers. A column of units is for those that may be power and state none."""
    unit, columns = unit_column(frame), []
    units = frame[unit].drop_nulls().unique(maintain_order=True) if unit else pl.Series()
    for cells in (frame[name] for name in numeric):
        if unit and len(units) and may_be_power(cells.name) and not stated_unit(cells.name):
            if len(units) > 1:
                cells = (cells.cast(pl.String) + " " + frame[unit].forward_fill()).alias(cells.name)
            cells = cells.alias(with_unit(cells.name, units[0]))
        columns.append(cells)
    return columns


def _spelt_alike(names: pl.Expr) -> pl.Expr:
    return names.first().over(names.str.to_lowercase().str.strip_chars_end("."))


def _headed(names: Sequence[str], wanted: Sequence[str]) -> list[str]:
    return [name for word in wanted for name in names if words(name) == word]


def unit_column(frame: pl.DataFrame) -> str | None:
    """Return the one column that is headed as units, or else holds them."""
    texts = [cells for cells in frame if cells.dtype == pl.String and cells.count()]
    found = _headed([cells.name for cells in texts], _UNIT) or [
        cells.name for cells in texts if stated_unit(first := cells[0] or "") and is_unit(first)
    ]
    return found[0] if len(found) == 1 else None


def _values(frame: pl.DataFrame, numeric: Sequence[str], keys: Sequence[str]) -> list[str]:
    """Return the columns that hold the channels' readings."""
    free = [name for name in numeric if name not in keys]
    if named := _headed(free, _VALUE)[:1]:
        return named
    if any(key in numeric and frame[key].n_unique() > len(frame) / 2 for key in keys):
        return []  # a column of readings that is headed `meter`
    free = [name for name in free if may_be_power(name)]
    return [name for name in free if len(free) == 1 or frame[name].n_unique() > 1]


def _alternates(cells: pl.Series) -> bool:
    """Return whether a few values take turns, as registers do that are read moments apart."""
    return cells.n_unique() < min(len(cells) / 4, 20) and (cells != cells.shift()).sum() > len(cells) / 2


def _tells_apart(rows: pl.DataFrame, numeric: Sequence[str], keys: Sequence[str]) -> str | None:
    """Return the column that best tells apart the rows that share a time and their `keys`."""
    shares = pl.struct(_TIME, *keys).is_duplicated()
    shared = rows.filter(shares).unique().filter(shares)
    clashes, found = len(shared) - shared.n_unique([_TIME, *keys]), []
    for name in rows.columns if clashes > 1 else ():
        if name in (_TIME, *keys) or not _values(rows, numeric, [*keys, name]):
            continue
        if name in numeric and (stated_unit(name) or words(name) in _VALUE or shared[name].has_nulls()):
            continue
        left = len(shared) - shared.n_unique([_TIME, *keys, name])
        counts = rows[name].alias("key").value_counts()
        if left > 0.6 * clashes or len(counts) > min(_MOST_CHANNELS, len(rows) / 2):
            continue
        # A register shares most of its times. A flag for summer time shares an hour's.
        counts = counts.join(shared[name].alias("key").value_counts(), "key", nulls_equal=True)
        mostly = 2 * counts["count_right"] > counts["count"]
        if mostly.any() and (name not in numeric or left <= 0.1 * clashes):
            found.append((name in numeric, left, words(name) in _UNIT, name))
    return min(found, key=lambda each: each[:3])[3] if found else None
