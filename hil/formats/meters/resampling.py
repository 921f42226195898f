"""Averages readings to a longer period."""

from pathlib import Path

import numpy as np

from hil.errors import InputError, option
from hil.messages import Floats, Readings
from hil.nilm.homes.household import Household


def resample(household: Household, period: float) -> Household:
    """Return the means over each multiple of `period`. One that is half lost, or more, has no row."""
    mains = household.mains
    slots, slot, counts = np.unique(mains.time // period, return_inverse=True, return_counts=True)
    kept = counts * mains.period > period / 2

    def means(values: Floats) -> Floats:
        known = np.isfinite(values)
        with np.errstate(invalid="ignore"):
            return (np.bincount(slot, np.where(known, values, 0)) / np.bincount(slot, known))[kept]

    watts = np.empty((kept.sum(), len(household.appliances)))
    for column in range(watts.shape[1]):
        watts[:, column] = means(household.watts[:, column])
    amperes = None if mains.amperes is None else means(mains.amperes)
    readings = Readings(slots[kept] * period, period, means(mains.watts), amperes)
    return Household(readings, household.appliances, watts, clock=household.clock)


def at_period(path: Path, household: Household, period: float, by: str) -> tuple[Household, tuple[str, ...]]:
    """Return the readings at the period that `by` needs, with a note if they had to be averaged."""
    given = household.mains.period
    if abs(given - period) <= 0.05 * period:
        return household, ()
    if given > period:
        raise InputError(
            f"{path}: readings every {given:g} s are too coarse for {by}, which needs one every "
            f"{period:g} s; train with {option('period', round(given, 6) if given % 1 else int(given))}"
        )
    household = resample(household, period)
    if not len(household.mains):
        raise InputError(f"{path}: the readings do not fill one period of {period:g} s, which {by} needs")
    return household, (f"Averaged to one reading every {period:g} s, for {by}.",)
