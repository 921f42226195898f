"""Says why an appliance was not learned, from what its submeter and the mains show."""

import numpy as np
from numpy.typing import NDArray

from hil.messages import Floats, Integers
from hil.nilm.homes.household import Household, clock_offset, generates, lag_of
from hil.scoring.energy import FLICKER, UsageScore

UNTESTED = "it did not run on the held-out days, so it is untested"
_GOOD_ENOUGH = 0.6
_FEWEST_RUNS = 10
_ALIKE = 0.3  # the share by which two appliances' watts may differ and still be confused


def why_not_learned(
    household: Household,
    column: int,
    estimated: Floats,
    score: UsageScore,
    split: tuple[Integers, Integers],
) -> str | None:
    """Return why an appliance was not learned, or None. `estimated` and `score` are of the held-out rows."""
    if min(score.f1 or 0, score.energy_accuracy or 0) >= _GOOD_ENOUGH:
        return None
    watts, (learned, held_out) = household.watts[:, column], split
    if (missing := float(np.isnan(watts).mean())) > 0.5:
        return f"its submeter is missing for {missing:.0%} of the readings"
    if np.isnan(watts[held_out]).all():
        return "its submeter is missing on the held-out days, so it is untested"
    if generates(watts):
        return (
            UNTESTED
            if score.f1 is None
            else "what it generates is small beside the swings of the unmetered load"
        )
    size, on = _running(watts)
    if not size:
        standby = float(np.nanmedian(watts))
        return f"it never switched: it drew a steady {standby:.0f} W" if standby > FLICKER else "it never ran"
    if unseen := _unseen(household, watts, size):
        return unseen
    runs = _starts(on[learned])
    if runs < _FEWEST_RUNS:
        return f"too few runs to learn from: {runs}"
    if not on[held_out].any():
        return UNTESTED
    if similar := _confused_with(household, column, estimated - household.watts[held_out], size):
        return f"it looks like {similar}, which draws nearly its {size:,.0f} W"
    unmetered = household.mains.watts - np.nansum(household.watts, axis=1)
    rivals = np.count_nonzero(np.diff(unmetered) > size / 2) / max(_starts(on), 1)
    if rivals >= 3:
        return (
            f"its {size:,.0f} W are too small beside the unmetered load, "
            f"which makes such steps {rivals:,.0f} times as often"
        )
    excess = np.nan_to_num(estimated[:, column] - watts[held_out])
    borrowed = np.minimum(excess, unmetered[held_out] - np.median(unmetered)).clip(0)
    if borrowed.sum() > np.abs(excess).sum() / 3:
        return f"it looks like an unmetered load: both draw about {size:,.0f} W"
    return "no single cause stands out; more days of readings may help"


def _running(watts: Floats) -> tuple[float, NDArray[np.bool_]]:
    """Return an appliance's working watts above standby, and the rows in which it draws a fair part."""
    known = watts[np.isfinite(watts)]
    standby = np.quantile(known, 0.05) if len(known) else 0
    above = np.sort(known[known > 1.1 * standby + FLICKER] - standby)
    size = float(above[np.searchsorted(above.cumsum(), 0.75 * above.sum())]) if len(above) else 0.0
    return size, watts > standby + max(size / 4, FLICKER)


def _starts(on: NDArray[np.bool_]) -> int:
    return int(np.count_nonzero(on[1:] & ~on[:-1]))


def _unseen(household: Household, watts: Floats, size: float) -> str | None:
    """Return a reason if the mains does not follow the submeter's steps, or follows at another time."""
    own, mains = np.nan_to_num(np.diff(watts)), np.diff(household.mains.watts)
    own = np.sign(own) * (np.abs(own) > size / 3) * np.minimum(np.abs(own), size)
    rows = np.flatnonzero(own)
    if not len(rows):
        return None
    mains = np.clip(mains, -size, size)

    def shown(lag: int) -> float:
        """Return the share of a typical step that the mains repeats within a reading."""
        near = sum(np.take(mains, rows + lag + shift, mode="clip") for shift in (-1, 0, 1))
        # In a run of a reading or two, the steps up and down would cancel.
        exact = np.take(mains, rows + lag, mode="clip")
        return float(max(np.median(each / own[rows]) for each in (near, exact)))

    if shown(0) >= 0.4:
        return None
    if len(rows) >= _FEWEST_RUNS and shown(lag := lag_of(own, mains)) >= 0.7:
        return f"its submeter is out of step: {clock_offset(lag, household.mains.period)}"
    return "its steps do not show in the mains; is it on another circuit?"


def _confused_with(household: Household, column: int, errors: Floats, size: float) -> str | None:
    """Return an appliance of similar watts that is given a fair part of this one's errors, if any."""
    errors = np.nan_to_num(errors)
    own = errors[:, column]
    for other, name in enumerate(household.appliances):
        if other != column and abs(_running(household.watts[:, other])[0] - size) <= _ALIKE * size:
            swapped = np.minimum(np.abs(own), np.abs(errors[:, other]))[own * errors[:, other] < 0]
            if swapped.sum() >= 0.25 * np.abs(own).sum():
                return name
    return None
