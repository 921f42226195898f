"""What a home is learned from: its mains, and submeters on the appliances of interest."""

from dataclasses import dataclass

import numpy as np

from hil.messages import Floats, Integers, Readings

DAY = 86_400.0


@dataclass(frozen=True, eq=False)
class Household:
    """A home's mains readings with its submeters."""

    mains: Readings
    appliances: tuple[str, ...]
    watts: Floats
    """A row per reading and a column per appliance; NaN where a submeter gave nothing."""

    def __getitem__(self, rows: slice | Integers) -> "Household":
        return Household(self.mains[rows], self.appliances, self.watts[rows])

    def split(self) -> tuple[Integers, Integers]:
        """The rows to learn from, and those held out: every fourth day, or eighth of a shorter stretch."""
        block = max(min(round(DAY / self.mains.period), len(self.mains) // 8), 1)
        held_out = np.arange(len(self.mains)) // block % 4 == 3
        return np.flatnonzero(~held_out), np.flatnonzero(held_out)
