"""Finds a table's times and dates, however people spell them, and turns them into seconds since 1970."""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any, TypeVar

import numpy as np
import polars as pl

from hil.errors import InputError, option
from hil.formats.headings import names_time, words
from hil.formats.meters.headings import stated_unit
from hil.formats.meters.layout import DateOrder
from hil.messages import Floats, Integers
from hil.nilm.homes.household import DAY

_DAY = (
    r"(?:[a-z]{3,9},? )??(?P<day>\d{1,4}[-/. ]+(?:\d\d?|[a-z]{3,9})[-/., ]+\d{1,4}"
    r"|[a-z]{3,9}\.? \d\d?,? \d{4}|(?:19|20)\d{6})"
)
_CLOCK = (
    r"(?P<hour>\d\d?)(?:[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))?\s*(?P<half>[ap]\.?m\.?)?"
    r"|\s*(?P<half_alone>[ap]\.?m\.?))"
)
_OFFSET = r"(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
_DATE = rf"(?i)^{_DAY}(?:(?:t|,?\s+(?:at )?|_)?{_CLOCK}\s*{_OFFSET}\s*(?P<zone>[a-z]{{3,4}})?)?$"
_INTERVAL = r"(?i)(:\d\d(?: ?[ap]m)?) (?:[-\u2013]|to) .*:\d\d.*$|^(\d\d?:\d\d)[-\u2013]\d\d?:\d\d$"
_CLOCK_PARTS = ("hour", "minute", "second", "hours", "minutes")
_DAY_FORMATS = {
    "dmy": ("%d %m %y", "%d %m %Y", "%d %b %y", "%d %b %Y", "%b %d %Y"),
    "mdy": ("%m %d %y", "%m %d %Y", "%d %b %y", "%d %b %Y", "%b %d %Y"),
    "ymd": ("%Y %m %d", "%Y %b %d", "%Y%m%d"),
}
_TIME = re.compile(
    r"\b(date|unix|unixtime|epoch|last (changed|updated)|zeit|datum|zeitstempel|tijd|fecha|horodate)\b"
    r"|^(t|ts|utc|seconds)( (s|ms|utc))?$|^(interval|period) (start|begin|end)"
)
_END = re.compile(r"\b(end(s|ing|time|date|e|zeit)?|until|bis|fin|eind(e|tijd)?|tot)\b|\bto$|^horodate$")
_START = re.compile(r"\b(start|begin|from\b|von\b|van\b|d[eé]but)")
_NUMBER = re.compile(r"[+-]?\d[\d.,' ]*([eE][+-]?\d+)?")
MISSING = re.compile(r"(?i)unavailable|unknown|undefined|missing|error|n/?a|nan|null|none|\\N|#.*|[^\w]*")
_SCALES = {"ms": 1e-3, "milliseconds": 1e-3, "min": 60, "minutes": 60, "h": 3600, "hours": 3600}
_DAYS = re.compile(r"\b(date|datum|fecha|period)\b|^(day|week|month)$")
_CLOCK_HEADING = re.compile(
    r"((start|end|local|interval) )*(time|hour|(uhr)?zeit|tijd|start|end)( utc| ending)?"
)
_SPREADSHEET_1970, _FIRST_DAY, _LAST_DAY = 25_569, 36_526, 73_051  # the years 2000 to 2100
_PIECE = 100_000  # dates that are taken apart at a time, since each part is a column of text
_Cells = TypeVar("_Cells", pl.Series, pl.Expr)


def parse_dates(cells: pl.Series, order: DateOrder | None, zone: str | None) -> pl.Series:
    """Return the cells as dates: in UTC if they state an offset, else without a zone. Null if no date."""
    for zoned in ("%#z", ""):
        for between in "T ":
            iso = f"%Y-%m-%d{between}%H:%M:%S%.f{zoned}"
            if re.match(r"\d{4}-", cells[0]) and _parse(cells[:1], iso)[0]:
                parsed = _parse(cells, iso)
                if not parsed.has_nulls():
                    return parsed
    parts = pl.concat(_day_and_clock(piece) for piece in cells.to_frame().iter_slices(_PIECE))
    stated = parts["stated"]
    if (parts["zone"].is_not_null() & ~stated).any():  # beside BST, GMT is a zone's name
        stated &= ~parts["gmt"]
    if stated.any() and (odd := parts["timed"] & ~stated).any():
        raise InputError(f"{cells.filter(odd)[0]!r} has no offset from UTC, and other times have one")
    if not stated.any() and zone is None and parts["zone"].n_unique() > 1:
        raise InputError(
            f"the times change their time zone; give it, as in {option('timezone', 'Europe/London')}"
        )
    days = _days(parts["day"].drop_nulls().unique(maintain_order=True).cast(pl.String), order)
    midnight = pl.col("day").replace_strict(days, default=None, return_dtype=pl.Date)
    dates = midnight.cast(pl.Datetime("us", "UTC" if stated.any() else None)) + pl.col("clock")
    return pl.concat(piece.select(dates).to_series() for piece in parts.iter_slices(_PIECE)).rename(
        cells.name
    )


def _day_and_clock(cells: pl.DataFrame) -> pl.DataFrame:
    """Return each cell's day and zone as spelt, and the time since midnight less any offset from UTC."""
    hour, minute, second, hours, minutes = (pl.col(part).fill_null("0").str.zfill(2) for part in _CLOCK_PARTS)
    half = pl.coalesce("half", "half_alone").str.head(1) + "m"
    twelve_hour = half.is_not_null() & (hour <= pl.lit("12"))
    clock = pl.format(
        "1970-01-01 {}:{}:{} {}{}{}",
        pl.when(twelve_hour).then(hour.replace("00", "12")).otherwise(hour.replace("24", "00")),
        minute,
        second.str.replace(",", ".", literal=True),
        pl.col("sign").fill_null("+"),
        hours,
        minutes,
    )
    moment_12, moment_24 = _parse(clock + half, "%F %I:%M:%S%.f %z%P"), _parse(clock, "%F %H:%M:%S%.f %z")
    moment = pl.when(twelve_hour).then(moment_12).otherwise(moment_24)
    return (cells.to_series().str.to_lowercase().str.extract_groups(_DATE).struct.unnest()).select(
        pl.col("day", "zone").cast(pl.Categorical),
        clock=pl.duration(days=(hour == "24").cast(pl.Int8), microseconds=moment.dt.epoch("us")),
        stated=pl.col("utc").is_not_null() | pl.col("sign").is_not_null(),
        gmt=pl.col("utc").eq_missing("gmt") & pl.col("sign").is_null(),
        timed=pl.col("hour").is_not_null(),
    )


def _parse(cells: _Cells, spelling: str) -> _Cells:
    return cells.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)


def _days(spelt: pl.Series, order: DateOrder | None) -> dict[str, date | None]:
    """Return the day that each spelling means, in the one order of day and month that fits."""
    day_first, month_first = (dict(zip(spelt, _read_days(spelt, way), strict=True)) for way in ("dmy", "mdy"))
    if order:
        return day_first if order == "dmy" else month_first
    misfits = [list(days.values()).count(None) for days in (day_first, month_first)]
    if misfits[0] != misfits[1]:
        return day_first if misfits[0] < misfits[1] else month_first
    # Nobody puts the month first between dots.
    if doubtful := [text for text in spelt if day_first[text] != month_first[text] and "." not in text]:
        raise InputError(
            f"is the day or the month first in {doubtful[0]}? Give {option('date_order', 'dmy')} or mdy"
        )
    return day_first


def _read_days(spelt: pl.Series, order: str) -> pl.Series:
    day = pl.nth(0).str.replace_all(r"[^a-z\d]+", " ").str.replace(r"([a-z]{3})[a-z]+", "${1}")
    year_first, other = (
        pl.coalesce(day.str.to_date(form, strict=False) for form in _DAY_FORMATS[way])
        for way in ("ymd", order)
    )
    chosen = pl.when(day.str.contains(r"^\d{4}")).then(year_first).otherwise(other)
    return spelt.to_frame().select(chosen).to_series()


def is_date(cell: str, heading: str = "") -> bool:
    """Return whether a cell is a date. Digits alone need a time of day or the heading, unlike Unix time."""
    lengths = (8, 12, 14) if _DAYS.fullmatch(words(heading)) else (12, 14)
    return bool(re.match(_DATE, cell)) and not (
        re.fullmatch(r"\d+([.,]\d*)?", cell) and len(cell) not in lengths
    )


def _is_clock(cell: str, heading: str) -> bool:
    """Return whether a cell is a time of day. `0015`, `00.15` and `1 AM` need the heading."""
    if re.fullmatch(r"(?i)\d\d\.?\d\d|[\d.]+ ?[ap]\.?m\.?", cell):
        return bool(_CLOCK_HEADING.fullmatch(words(heading)))
    return ":" in cell and bool(re.match(rf"(?i){_CLOCK}", cell))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_time(heading: str) -> bool:
    return names_time(heading, _TIME) and not stated_unit(heading)


def is_end(heading: str) -> bool:
    """Return whether a heading is that of an interval's end, unlike `Start - End`."""
    return bool(_END.search(words(heading))) and not _START.search(words(heading))


def starts(cells: pl.Series) -> pl.Series:
    """Return the cells with each interval, such as `00:00 - 00:15`, cut down to its start."""
    return cells.str.replace(_INTERVAL, "${1}${2}") if re.search(_INTERVAL, cells[0] or "") else cells


def past_midnight(dates: pl.Series) -> pl.Series:
    """Return the dates with each 00:00 a day later, if the rows' order shows that it ends its day."""
    later = dates.dt.offset_by("1d").zip_with(dates == dates.dt.truncate("1d"), dates)
    return min(dates, later, key=lambda own: min((own[1:] < own[:-1]).sum(), (own[1:] > own[:-1]).sum()))


def period_starts(days: pl.Series, numbers: Floats, zone: str | None) -> pl.Series:
    """Return the starts of periods that are numbered from midnight, or none if these number no day's."""
    counts = [count for count in (24, 48, 96, 288) if abs(numbers.max() - count) <= count / 24]
    if not counts or numbers.min() not in (0, 1) or days.is_unique().all():
        return days.clear()
    days = days if getattr(days.dtype, "time_zone", None) else days.dt.replace_time_zone(zone)
    elapsed = (numbers - numbers.min()) * DAY / counts[0]
    starts = days + pl.Series(elapsed * 1e6).cast(pl.Duration("us"))
    if (beyond := starts.dt.date() != days.dt.date()).any():
        raise InputError(
            f"{days.filter(beyond)[0]:%Y-%m-%d} has no period {numbers[beyond.to_numpy()][0]:g} "
            f"{f'in {zone}' if zone else 'unless the clocks go back'}; give the time zone in which the "
            f"periods are counted, as in {option('timezone', 'Europe/London')} or UTC"
        )
    return starts


def time_columns(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[int]:
    """Return the column of times, or those of a date and a time of day, or none.

    The first row with a time decides. Readings above it may have a blank there, or a word such as `n/a`.
    """
    above: list[Sequence[str]] = []
    for row in rows:
        if found := _time_columns(headings, row):
            cells = (cell for own in above for cell in own[found[0] :][:1])
            return [] if any(re.search(r"\d", cell) for cell in cells) else found
        if not any(is_number(cell) or MISSING.fullmatch(cell) for cell in row):
            break  # it may be the header
        above.append(row)
    return []


def _time_columns(headings: Sequence[str], row: Sequence[str]) -> list[int]:
    row = [re.sub(_INTERVAL, r"\1\2", cell) for cell in row]
    cells = sorted(enumerate(zip(headings, row, strict=False)), key=lambda each: is_end(each[1][0]))
    numbers = [n for n, (name, cell) in cells if is_time(name) and is_number(cell)]
    unix = [n for n, (name, cell) in cells if _is_unix(cell) and (n in numbers or name == "start")]
    dates = [n for n, (_, cell) in cells if is_date(cell)]
    if not dates and all(is_date(row[n], headings[n]) or _is_clock(row[n], headings[n]) for n in numbers):
        dates = [n for n, (name, cell) in cells if is_date(cell, name)]
    dates.sort(key=lambda n: (is_end(headings[n]), not is_time(headings[n])))
    if dates and not unix:
        clocks = [n for n, (name, cell) in cells if _is_clock(cell, name) and n not in dates]
        return dates[:1] + ([] if ":" in row[dates[0]] else clocks[:1])
    days = [
        n for n, (name, cell) in cells if _DAYS.fullmatch(words(name)) and re.fullmatch(r"[45]\d{4}", cell)
    ]
    return (unix or numbers or days)[:1] or ([0] if _is_unix(row[0]) else [])


def from_numbers(numbers: Floats, heading: str) -> Floats:
    """Return seconds from Unix time in any unit, a spreadsheet's days, or time from the start."""
    usual = np.median(numbers)
    for least, per_second in ((1e17, 1e9), (1e14, 1e6), (1e11, 1e3)):
        if usual > least:
            return numbers / per_second
    if scale := _SCALES.get(words(heading).rpartition(" ")[2]):
        return numbers * scale
    if _FIRST_DAY <= numbers.min() < numbers.max() < _LAST_DAY and (
        _DAYS.search(words(heading)) or np.median(np.abs(np.diff(numbers))) < 0.05  # or they may be seconds
    ):
        return np.rint((numbers - _SPREADSHEET_1970) * DAY)
    return numbers


def from_dates(dates: pl.Series, zone: str | None, values: Floats, ends: bool) -> Floats:
    """Return Unix seconds for one meter's rows, whose order tells the passes of a repeated hour apart."""
    wall = unix_seconds(dates)
    if getattr(dates.dtype, "time_zone", None):
        return wall
    way = -1 if (wall[1:] < wall[:-1]).sum() > (wall[1:] > wall[:-1]).sum() else 1
    if zone is None:
        orders: list[slice | Integers] = [slice(None, None, way)]
        if (np.diff(wall[::way]) < -3600).any():  # rows in no order show a repeated hour once they are sorted
            orders.append(wall.argsort(kind="stable"))
        for order in orders:
            if (row := _clock_change(wall[order], values[order])) is not None:
                raise InputError(
                    f"the hour around {dates[order][row]} comes twice, as when the clocks go back; "
                    f"give the time zone, as in {option('timezone', 'Europe/London')}"
                )
        return wall
    time = _in_zone(dates, zone, values, way)
    if ends:  # An interval that ends as the clocks change may have its end on the old clock.
        on_old = _in_zone(dates.dt.offset_by("-1s"), zone, values, way) + 1
        if not np.array_equal(time, on_old):
            time = max(time, on_old, key=lambda own: (np.isfinite(own).all(), len(np.unique(own))))
    if (skipped := np.isnan(time)).any():
        raise InputError(f"clocks in {zone} skip {dates.filter(skipped)[0]}; check {option('timezone')}")
    return time


def _in_zone(dates: pl.Series, zone: str, values: Floats, way: int) -> Floats:
    """Return Unix seconds, or NaN for a time that the clocks skip."""
    time = unix_seconds(dates.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")).copy()
    late = unix_seconds(dates.dt.replace_time_zone(zone, ambiguous="latest", non_existent="null"))
    twice = np.flatnonzero(time < late)[::way]
    early, cells = time[twice], np.nan_to_num(values[twice])
    _, first, same, counts = np.unique(early, return_index=True, return_inverse=True, return_counts=True)
    # Of the rows of one time, the second pass has those that differ from the first, or else the later ones.
    differs = (cells != cells[first[same]]).any(axis=1)
    second = np.where(np.isin(same, same[differs]), differs, np.arange(len(twice)) != first[same])
    back = np.maximum.accumulate(early) - early
    again = twice[np.where(counts[same] > 1, second, (back > 0) & (back < DAY))]
    time[again] = late[again]
    return time


def zone_name(zone: str) -> str:
    """Return a zone's name in the tz database, such as Etc/GMT-1 for +01:00."""
    try:
        zoned: Any = pl.Series([0]).cast(pl.Datetime("us")).dt.replace_time_zone(zone).dtype
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"unknown time zone {zone!r}; write {option('timezone')} like Europe/London"
        ) from error
    return str(zoned.time_zone)


def _is_unix(cell: str) -> bool:
    return bool(re.fullmatch(r"1\d{9,}([.,]\d*)?", cell))


def unix_seconds(dates: pl.Series) -> Floats:
    return np.asarray(dates.dt.epoch("us").to_numpy() / 1e6, dtype=np.float64)


def _clock_change(wall: Floats, values: Floats) -> int | None:
    """Return a row that goes back up to an hour, with new values, on a Sunday night in spring or autumn."""
    step = np.diff(wall)
    back: Integers = np.flatnonzero((step <= 0) & (step >= -3600)) + 1
    month = wall[back].astype("datetime64[s]").astype("datetime64[M]").astype(int) % 12 + 1
    since_saturday_23 = (wall[back] - 3 * DAY + 3600) % (7 * DAY)
    for row in back[np.isin(month, (3, 4, 9, 10, 11)) & (since_saturday_23 < 5 * 3600)][:200]:
        for later in range(row, min(row + 10, len(wall))):
            same = values[:row][wall[:row] == wall[later]]
            if len(same) and not np.array_equal(same[0], values[later], equal_nan=True):
                return int(row)
        if step[row - 1] < -1800 and wall[row] not in wall[:row]:
            return int(row)
    return None
