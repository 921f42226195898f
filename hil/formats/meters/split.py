"""Which of a table's readings are held out of training."""

from contextlib import suppress
from datetime import UTC, date, datetime
from numbers import Real
from zoneinfo import ZoneInfo

import numpy as np

from hil.errors import InputError, option
from hil.messages import Integers
from hil.nilm.homes.household import Household

Split = float | str | date
"""The last share of the readings, or the time from which they are held out."""
_FEWEST = 25


def split_rows(household: Household, split: Split | None) -> tuple[Integers, Integers]:
    """Return the rows to learn from, and those held out."""
    if split is None:
        return household.split()
    time, clock, given = household.mains.time, household.clock, _parsed(split)
    zone = ZoneInfo(clock.zone) if clock.zone else UTC
    if isinstance(given, datetime):
        first = int(time.searchsorted((given if given.tzinfo else given.replace(tzinfo=zone)).timestamp()))
    elif 0 < given < 1:
        first = round((1 - given) * len(time))
    elif clock.dates:
        raise InputError(f"{option('split')} should be a share between 0 and 1, or a date, not {split!r}")
    else:
        first = int(time.searchsorted(given))
    if min(first, len(time) - first) < _FEWEST:
        start, end = (
            f"{datetime.fromtimestamp(each, zone):%Y-%m-%d %H:%M}" if clock.dates else f"{each:.0f} s"
            for each in time[[0, -1]]
        )
        raise InputError(
            f"{option('split', str(split))} leaves {first:,} readings to learn from and "
            f"{len(time) - first:,} to score, but each takes {_FEWEST} or more; "
            f"the table runs from {start} to {end}"
        )
    return np.arange(first), np.arange(first, len(time))


def _parsed(split: object) -> float | datetime:
    if isinstance(split, Real | str | date) and not isinstance(split, bool):
        text = str(split).strip()
        with suppress(ValueError):
            if text.endswith("%") and 0 < (percent := float(text[:-1])) < 100:
                return percent / 100
            if np.isfinite(number := float(text)):
                return number
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    raise InputError(
        f"{option('split')} should be a share such as 0.25 or 25%, a time such as 2024-03-01 or "
        f"'2024-03-01 18:00', or the table's own seconds, not {split!r}"
    )
