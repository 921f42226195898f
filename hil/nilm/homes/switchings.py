"""The steps in a meter's readings."""

from dataclasses import dataclass

import numpy as np

from hil.messages import Floats, Integers, Readings
from hil.nilm.homes.household import exports

SMALLEST_STEP = 30.0
_STIR = 8.0  # watts between two readings that are more than drift
_INRUSH = 10.0  # seconds in which a start's overshoot dies away
_HICCUP = 60.0  # seconds of lost readings that hide no appliance's run


@dataclass(frozen=True, eq=False)
class Switchings:
    time: Floats
    """To a fraction of a reading, since a reading that holds a step shows part of it."""
    watts: Floats
    before: Integers
    """The last row that the step left untouched."""
    after: Integers
    """The first row at the new level."""


def unbroken(mains: Readings) -> Integers:
    """For each reading, the number of its stretch without a gap."""
    return np.cumsum(np.diff(mains.time, prepend=mains.time[:1]) > max(1.5 * mains.period, _HICCUP))


def switchings(mains: Readings) -> Switchings:
    """Return the mains' steps. Changes in one direction are one step, and an overshoot is part of it."""
    watts, change, stretch = mains.watts, np.diff(mains.watts), unbroken(mains)
    direction = np.sign(change) * (np.abs(change) > _STIR) * (np.diff(stretch) == 0)
    turns = np.flatnonzero(np.diff(direction, prepend=0, append=0))
    moving = direction[turns[:-1]] != 0
    before, after = turns[:-1][moving], turns[1:][moving]
    size = watts[after] - watts[before]

    soon = mains.time[before[1:] + 1] - mains.time[after[:-1]] <= _INRUSH
    settles = soon & (size[1:] < 0) & (size[:-1] + size[1:] > SMALLEST_STEP)
    overshot = np.flatnonzero(settles & (stretch[before[1:]] == stretch[before[:-1]]))
    total = np.concatenate([[0], np.cumsum(watts)])
    risen = (total[after] - total[before + 1] - (after - before - 1) * watts[before]) / size
    time = mains.time[after] - risen * mains.period
    after[overshot] = after[overshot + 1]
    size = watts[after] - watts[before]
    kept = np.abs(size) >= SMALLEST_STEP
    kept[overshot + 1] = False
    return Switchings(time[kept], size[kept], before[kept], after[kept])


def base_load(mains: Readings) -> float:
    """The watts that the home hardly ever falls below. Of one that exports, it is only a guess."""
    watts = mains.watts
    if exports(watts) and (watts > 0).any():
        watts = watts[watts > 0]
    return float(np.quantile(watts, 0.05))
