"""What a user may say of a meter table, what every format comes down to, and what reading it gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hil.errors import InputError
from hil.messages import Floats
from hil.nilm.homes.household import Household

Unit = Literal["W", "kW", "Wh", "kWh", "Wh-counter", "kWh-counter"]
DateOrder = Literal["dmy", "mdy"]
Negative = Literal["reversed", "export"]


@dataclass(frozen=True)
class TableLayout:
    """Each field is the command-line option of that name. None leaves it to the file."""

    mains: tuple[str, ...] | None = None
    """Columns that add up to the mains."""
    appliances: tuple[str, ...] | None = None
    """None is every other column of power or energy."""
    current: str | None = None
    """A column of amperes."""
    unit: Unit | None = None
    """Of the mains, and of the columns whose heading names none. Wh and kWh are per interval."""
    timezone: str | None = None
    """Of dates that name none, such as Europe/London."""
    date_order: DateOrder | None = None
    negative: Negative | None = None
    """Why the mains is below zero: a `reversed` clamp is turned round, and times of `export` become gaps."""


@dataclass(frozen=True)
class TimeStyle:
    """How a file writes its times: as seconds, or as dates, which have a zone if one is known."""

    dates: bool = False
    zone: str | None = None


@dataclass(frozen=True, eq=False)
class MeterTable:
    household: Household
    understood: str
    """How the file was read, in one line."""
    clock: TimeStyle
    """With it, `write_table` gives times back in the user's form."""


@dataclass(frozen=True, eq=False)
class ColumnGroup:
    """Columns that share a clock, in the file's units, with NaN where a cell is empty."""

    names: tuple[str, ...]
    time: Floats
    values: Floats
    held: bool = False
    """Whether the format may leave out readings for as long as they stay the same."""

    def column(self, name: str) -> Floats:
        return self.values[:, self.names.index(name)]

    def only(self, names: Sequence[str]) -> "ColumnGroup":
        return replace(self, names=tuple(names), values=self.values[:, [*map(self.names.index, names)]])

    def ordered(self) -> "ColumnGroup":
        """With rising times. The few rows that may differ though they share a time are averaged."""
        if (np.diff(self.time) > 0).all():
            return self
        order = np.argsort(self.time, kind="stable")
        time, values = self.time[order], self.values[order]
        first = np.flatnonzero(np.diff(time, prepend=-np.inf))
        low, high = np.fmin.reduceat(values, first), np.fmax.reduceat(values, first)
        if (low < high).any(axis=1).sum() > max(len(first) / 10, 2):
            raise InputError(
                f"many rows of {self.names[0]!r} have the same time and different values; "
                "save the times in full, with their seconds, and give each meter a column"
            )
        with np.errstate(invalid="ignore"):
            means = np.add.reduceat(np.nan_to_num(values), first) / np.add.reduceat(~np.isnan(values), first)
        return replace(self, time=time[first], values=np.where(low < high, means, low))


@dataclass(frozen=True)
class MeterFile:
    form: str
    """In words, for the user."""
    names: tuple[str, ...]
    """Of the columns or channels that hold numbers."""
    read: Callable[[Sequence[str]], list[ColumnGroup]]
    """Reads only the named ones."""
    clock: TimeStyle
    mains: tuple[str, ...] | None = None
    """Where the format itself settles it."""


def numbered(labels: dict[int, str]) -> dict[str, int]:
    """Channels by name. Those that share a label get their number after it."""
    every = list(labels.values())
    return {label if every.count(label) == 1 else f"{label}_{n}": n for n, label in labels.items()}
