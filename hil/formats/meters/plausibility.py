"""Refuses the values that no home has: a meter's error codes, and submeters that do not fit their mains."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError, option
from hil.messages import Floats
from hil.nilm.homes.household import BELOW_ZERO, clock_offset, lag_of

MOST_WATTS = 1e7
"""More is an error code beyond doubt, and so a gap."""
_HOME_WATTS = 100_000
_MOST_LAG = 14 * 3600  # seconds, as of a time zone
_MOST_OUTAGES = 5  # a meter of import alone under solar panels, or a coarse one, is at 0 W far more often
_FEWEST_OUT = 10  # readings, which no difference of clocks explains
_CODE = re.compile(r"9{3,}|3276[78]|6553[456]|16777215|214748364[78]|429496729[56]")


class MisfitError(InputError):
    """A submeter that cannot be part of the mains, so that either of them may be the wrong one."""


def error_codes(values: Floats, watts_each: float) -> list[float]:
    """Return a column's extremes that are usual error codes, or far beyond both a home and the others."""
    codes: list[float] = np.unique(values[abs(values) * watts_each > MOST_WATTS]).tolist()
    for sign in (1, -1):
        rest, suspects = sign * values[sign * values > 0], list[float]()
        rest = rest[rest * watts_each <= MOST_WATTS]
        while len(rest) and len(suspects) < 5:
            top = float(rest.max())
            coded = _CODE.fullmatch(f"{top:.10g}".replace(".", "").strip("0"))
            if not (coded and top * watts_each > (5000 if sign > 0 else 900)) and not (
                top * watts_each > _HOME_WATTS and top > 20 * np.quantile(rest, 0.9)
            ):
                break
            suspects.append(top)
            rest = rest[rest < top]
        codes += [sign * top for top in suspects if top > 1.5 * rest.max(initial=0)]
    return codes


def check_level(name: str, unit: str, watts: Floats) -> None:
    """Refuse a mains that is a thousand times a home's."""
    if (mean := np.nanmean(watts)) > _HOME_WATTS:
        raise InputError(
            f"in {unit}, {name!r} averages {mean / 1000:,.0f} kW, which is no home's; "
            f"give its unit with {option('unit')}"
        )


def check_current(name: str, amperes: Floats, watts: Floats) -> None:
    """Refuse a current that would give the mains' watts at a few volts."""
    if np.nansum(abs(amperes)) > abs(watts).sum() / 2:
        raise InputError(
            f"{name!r} is too large for the amperes of this mains; head it `{name} (mA)` if it is mA"
        )


def step_ratio(mains: Floats, submeter: Floats) -> float:
    """Return the mains' steps over the submeter's large ones, or NaN unless most of them agree."""
    own, whole = np.diff(submeter), np.diff(mains)
    moves = np.flatnonzero((abs(own) > 0) & np.isfinite(whole))
    if len(moves) < 2:
        return np.nan
    sizes = abs(own[moves])
    large = moves[sizes >= np.sort(sizes)[-1 - min(len(moves) // 4, 5)] / 3]
    ratios = whole[large] / own[large]
    usual = float(np.median(ratios))
    return usual if (abs(ratios - usual) < abs(usual) / 2).mean() > 0.6 else np.nan


def exceeds(watts: Floats, mains: Floats, generation: bool) -> bool:
    """Return whether a submeter is above the mains by more than clocks, meters or `generation` explain."""
    known = ~np.isnan(watts)
    own, whole = watts[known], abs(mains[known])
    if generation:
        return bool(abs(own).sum() > 5 * whole.sum())
    above = np.flatnonzero(own > whole)
    near = whole[np.clip(above[:, None] + np.arange(-2, 3), 0, len(whole) - 1)].max(axis=1)
    excess = np.maximum(own[above] - near, 0).sum()
    return bool(own.sum() > 1.1 * whole.sum() or excess > max(own.sum() / 2, whole.sum() / 100))


def check_submeter(
    name: str, unit: str, watts: Floats, mains: Floats, period: float, generation: bool
) -> None:
    """Refuse a submeter that exceeds the mains, or is a thousandth of what the mains shows of it."""
    remedy = f"put its right unit in its heading, or leave it out of {option('appliances')}"
    if exceeds(watts, mains, generation):
        lag = lag_of(np.nan_to_num(np.diff(watts)), np.diff(mains)) if len(mains) > 1 else 0
        if abs(lag) * period <= _MOST_LAG and _fits_closely(np.roll(watts, lag), mains):
            raise MisfitError(
                f"{name!r} exceeds the mains, as {clock_offset(lag, period)}; shift its times, "
                f"or leave it out of {option('appliances')}"
            )
        raise MisfitError(
            f"in {unit}, {name!r} exceeds the mains; name the right column with {option('mains')}, "
            f"or {remedy}"
        )
    if np.fmax.reduce(abs(watts)) < 50 and 500 < step_ratio(mains, watts) < 2000:
        raise MisfitError(
            f"the mains steps a thousand times as far as {name!r}, which seems to be in k{unit}; {remedy}"
        )


def _fits_closely(watts: Floats, mains: Floats) -> bool:
    return not exceeds(watts, mains, False) and 0.5 < step_ratio(mains, watts) < 2


def mains_outage(mains: Floats, submeters: Iterable[Floats]) -> NDArray[np.bool_]:
    """Return the rows in which a mains with a base load stays at 0 W, if the submeters go on in them."""
    zero: NDArray[np.bool_] = mains == 0
    bounds = np.flatnonzero(np.diff(zero, prepend=False, append=False)).reshape(-1, 2)
    rare = 0 < len(bounds) <= _MOST_OUTAGES and zero.mean() < 0.5
    if not (rare and np.quantile(mains[~zero], 0.01) > -BELOW_ZERO):
        return np.zeros_like(zero)
    drawn = sum((np.nan_to_num(each) for each in submeters), 0 * mains)
    for start, stop in bounds:
        zero[start:stop] = stop - start >= _FEWEST_OUT and drawn[start + 2 : stop - 2].mean() > -BELOW_ZERO
    return zero


def is_numbering(values: Floats) -> bool:
    """Return whether a column holds long serial numbers, or numbers the rows."""
    first, steps = values[:1000], np.diff(values[:1000])
    return len(steps) > 0 and bool(
        ((first >= 1e5).all() and not steps.any()) or (len(steps) > 9 and (steps == 1).all())
    )


def is_like_power(values: Floats, mains: Floats) -> bool:
    """Return whether a column steps with the mains or is switched off, unlike a pressure or a serial."""
    known = values[~np.isnan(values)]
    rests = len(known) > 0 and (abs(known) < 0.02 * abs(known).max()).mean() > 0.1
    return bool(rests or step_ratio(mains, values) > 0 or step_ratio(values, mains) > 0)
