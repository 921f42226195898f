"""The time of day at each second of a home's readings or of a simulated day."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.tabular import TimeStyle

_UNIX = 3e8, 1e10  # the years 1979 to 2286; a table that counts from its start begins far lower
_QUARTER = 900  # clocks change on the quarter hour


@dataclass(frozen=True)
class WallClock:
    """Unix seconds in a `zone`, or without one as they are; or, unless `dated`, seconds from `first`."""

    dated: bool
    zone: str | None = None
    first: float = 0.0
    """The seconds from midnight to time 0."""

    @classmethod
    def of_table(cls, style: TimeStyle, start: float) -> "WallClock | None":
        """Return the clock of a table that begins at `start`, unless its times tell no time of day."""
        if style.dates:
            return cls(True, style.zone)
        return cls(True, style.zone or "UTC") if _UNIX[0] < start < _UNIX[1] else None

    def ahead(self, seconds: ArrayLike) -> NDArray[np.float64]:
        """Return by how many seconds the clock is ahead of each time."""
        if not self.zone:
            return np.full(np.shape(seconds), self.first)
        quarters, rows = np.unique(np.asarray(seconds) // _QUARTER, return_inverse=True)
        offsets = (self._moment(_QUARTER * each).utcoffset() or timedelta() for each in quarters.tolist())
        return np.array([offset.total_seconds() for offset in offsets])[rows]

    def hours(self, seconds: NDArray[np.float64]) -> NDArray[np.int64]:
        return ((seconds + self.ahead(seconds)) // 3600 % 24).astype(np.int64)

    def stretches(self, start: float, stop: float) -> list[tuple[float, float, str]]:
        """Return each stretch between changes of the clock: its start, the seconds ahead and the zone."""
        if not self.zone:
            return [(start, self.first, "")]
        days, starts = np.arange(start - start % _QUARTER, stop + 86_400, 86_400), [start]
        for day in days[:-1][np.diff(self.ahead(days)) != 0]:
            quarters = day + _QUARTER * np.arange(97)
            starts += quarters[1:][np.diff(self.ahead(quarters)) != 0].tolist()
        return [(at, float(self.ahead([at])[0]), self._moment(at).tzname() or "") for at in starts]

    def text(self, seconds: float) -> str:
        """Return a time to the minute, such as `2024-03-01 07:30` or `day 2 07:30`."""
        local = int(seconds + self.ahead([seconds])[0])
        day, hour = str(np.datetime64(local, "s"))[:-3].split("T")
        return f"{day if self.dated else f'day {local // 86_400 + 1}'} {hour}"

    def _moment(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(seconds, ZoneInfo(self.zone or "UTC"))
