"""What a home is learned from: its mains, and submeters on the appliances of interest."""

from dataclasses import dataclass, field, replace

import numpy as np

from hil.messages import Floats, Integers, Readings
from hil.tabular import Columns, Tabular, TimeStyle, beside

DAY = 86_400.0
BELOW_ZERO = -20.0
"""Watts; less than a meter's offset explains."""


def exports(mains: Floats) -> bool:
    """Return whether the mains is below zero for more than a glitch."""
    return bool(np.count_nonzero(mains < BELOW_ZERO) > 0.002 * len(mains))


def generates(submeter: Floats) -> bool:
    """Return whether a submeter is below zero on average, and not only by its offset."""
    return is_negative(submeter) and exports(submeter[~np.isnan(submeter)])


def is_negative(submeter: Floats) -> bool:
    """Return whether a submeter is below zero on average."""
    return bool(np.nansum(submeter) < BELOW_ZERO / 10 * np.count_nonzero(~np.isnan(submeter)))


def lag_of(steps: Floats, mains_steps: Floats) -> int:
    """Return the readings after which the mains best repeats a submeter's steps."""
    length = 2 * len(steps)
    match = np.fft.irfft(np.fft.rfft(mains_steps, length) * np.fft.rfft(steps, length).conj(), length)
    return (int(match.argmax()) + len(steps)) % length - len(steps)


def clock_offset(lag: int, period: float) -> str:
    return f"its clock is {abs(lag) * period:,.0f} s {'behind' if lag > 0 else 'ahead of'} the mains'"


@dataclass(frozen=True, eq=False)
class Household(Tabular):
    """A home's mains readings with its submeters."""

    mains: Readings
    appliances: tuple[str, ...]
    watts: Floats
    """A row per reading and a column per appliance; NaN where a submeter gave nothing."""
    most_generated: float = 0.0
    """The watts by which the loads may exceed the mains, as far as training has found."""
    clock: TimeStyle = field(default=TimeStyle(), kw_only=True)
    """The form of times in the table that it was read from."""

    def __getitem__(self, rows: int | slice | Integers) -> "Household":
        rows = np.array([rows]) if isinstance(rows, int | np.integer) else rows
        return replace(self, mains=self.mains[rows], watts=self.watts[rows])

    def columns(self) -> Columns:
        own = {"time": self.clock.column(self.mains.time), "mains": self.mains.watts}
        own |= {} if self.mains.amperes is None else {"current (A)": self.mains.amperes}
        return own | dict(beside(own, self.appliances, self.watts))

    def split(self) -> tuple[Integers, Integers]:
        """The rows to learn from, and those held out: every fourth day, or two eighths of fewer days."""
        day = max(round(DAY / self.mains.period), 1)
        block = max(min(day, len(self.mains) // 8), 1)
        part = np.arange(len(self.mains)) // block
        # Eighths that are half of two or four days apart would be the same hours.
        held_out = part % 4 == 3 if block == day else np.isin(part % 8, (2, 7))
        return np.flatnonzero(~held_out), np.flatnonzero(held_out)
