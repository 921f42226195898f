"""Decides a column's unit and sign."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hil.errors import InputError, option
from hil.formats.meters.counters import Counter
from hil.formats.meters.headings import (
    Role,
    is_energy,
    role,
    says_counter,
    stated_unit,
    unit_size,
    unknown_unit,
)
from hil.formats.meters.layout import Negative
from hil.formats.meters.spans import usual_step
from hil.messages import Floats
from hil.nilm.homes.household import BELOW_ZERO, DAY, generates, is_negative

_METERED_INTERVAL = 300  # seconds, from which a utility's export is energy more often than power
_HOME_WATTS = 50, 10_000  # the least and most that a home averages
_LONG_RISE = 24  # rises, which a morning or a season does not last


def _counts_up(values: Floats, least_rises: int = 50, per_fall: int = 15) -> bool:
    """Return whether the values rise as an energy counter's do, but for its resets and faults."""
    steps = np.diff(values[~np.isnan(values)])
    return bool((steps > 0).sum() >= max(least_rises, per_fall * (steps < 0).sum()))


def mains_unit(name: str, time: Floats, values: Floats, submetered: bool, export: bool) -> str:
    """Return the unit that the heading states, or else W if nothing speaks against it."""
    unit = stated_unit(name)
    if unit and unit.endswith("h"):
        return unit + "-counter" * _mains_counts(name, time, values, export)
    if unit and not (unit == "W" and role(name) != "appliance" and _like_kilowatts(time, values)):
        return unit
    if odd := unknown_unit(name):
        raise InputError(
            f"{odd!r} in {name!r} is no unit of power or energy that hil knows; convert it, or give "
            f"{option('unit', 'W')}, kW, Wh or kWh if it is one of those"
        )
    if _counts_up(values):
        raise InputError(
            f"{name!r} keeps rising like an energy counter; give {option('unit', 'kWh-counter')} or "
            "Wh-counter, or W if it is power"
        )
    if is_energy(name):
        raise InputError(
            f"{name!r} is energy in no stated unit; give {option('unit', 'Wh')} or kWh, per interval"
        )
    if _like_kilowatts(time, values):
        raise InputError(
            f"{name!r} is too small for a home's watts; give {option('unit', 'kW')} or W, or kWh for energy "
            "per interval"
        )
    if is_energy(name) is None and _like_intervals(time, values, role(name), submetered):
        raise InputError(
            f"{name!r} states no unit, and a reading every {usual_step(time):g} s may be energy or power; "
            f"give {option('unit', 'Wh')} or kWh, per interval, or W"
        )
    return "W"


def submeter_unit(name: str, time: Floats, values: Floats, of_mains: str) -> str:
    if unit := stated_unit(name):
        return unit + "-counter" * (unit.endswith("h") and _submeter_counts(name, time, values, of_mains))
    if role(name) == "other" and (odd := unknown_unit(name)):
        raise InputError(f"{name!r} is in {odd}, and so is no power; leave it out of {option('appliances')}")
    if not of_mains.endswith("counter") and _counts_up(values, 500):
        raise InputError(
            f"{name!r} keeps rising like an energy counter; put its unit in its heading, "
            f"or leave it out of {option('appliances')}"
        )
    return of_mains


def shows_export(legs: Sequence[Floats], submeters: Sequence[Floats]) -> bool:
    """Return whether the submeters show that what is negative is generation, and no reversed clamp."""
    generators = [own for own in submeters if generates(own)]
    if not generators and not any(map(_falls_below_zero, legs)):
        return False
    loads, mains = [own for own in submeters if not generates(own)], np.sum(legs, axis=0)
    return (
        len(loads) >= max(len(generators), 1)
        and all((leg > -BELOW_ZERO).any() for leg in legs)
        and all(follows(mains, own) for own in (np.nansum(loads, axis=0), *generators))
    )


def follows(mains: Floats, submeter: Floats) -> bool:
    """Return whether the mains repeats the submeter's steps, and with their sign."""
    own = np.diff(submeter)
    return bool(np.nansum(np.diff(mains) * own) > 0.2 * np.nansum(own * own))


def _falls_below_zero(mains: Floats) -> bool:
    known = mains[~np.isnan(mains)]
    return bool(len(known) and (known.min() < BELOW_ZERO or known.mean() < -1))


def signed_watts(name: str, watts: Floats, negative: Negative | None, mains: Floats | None = None) -> Floats:
    """Return the watts of a leg or, given its `mains`, a submeter, with a reversed clamp turned round.

    Others are refused if they are negative, but for export.
    """
    if mains is not None and np.fmax.reduce(watts) > -BELOW_ZERO > -np.fmin.reduce(watts):
        return watts  # a load, whose meter may have an offset
    if negative == "reversed" and np.nansum(watts) < 0:
        watts = 0.0 - watts
    reverse, export = option("negative", "reversed"), option("negative", "export")
    if mains is None and negative != "export" and _falls_below_zero(watts):
        raise InputError(
            f"{name!r} is negative in {(watts < 0).sum():,} of {np.isfinite(watts).sum():,} readings; "
            f"give {reverse} for a reversed clamp, or {export} for solar export"
        )
    if mains is not None and is_negative(watts) and (negative != "export" or follows(mains, -watts)):
        remedy = f"give {reverse} for a reversed clamp, or {export} for a generator"
        if negative:
            remedy = f"the mains steps the other way, so negate it, or leave it out of {option('appliances')}"
        raise InputError(f"{name!r} is negative on average; {remedy}")
    return watts


def check_forwards(name: str, count: Floats, unit: str) -> None:
    """Refuse a counter that keeps falling. A reset, or a fault, falls for a step or a few."""
    steps = np.diff(count[~np.isnan(count)])
    falls = steps[steps != 0] < 0
    if (falls[3:] & falls[2:-1] & falls[1:-2] & falls[:-3]).sum() >= max(2, len(falls) / 1000):
        raise InputError(
            f"{name!r} is a counter that falls in {falls.sum():,} of {len(steps):,} steps; give "
            f"{option('negative', 'export')} if it runs backwards as the home exports, or "
            f"{option('unit', unit.removesuffix('-counter'))} if it is energy per interval"
        )


@dataclass(frozen=True)
class _Energy:
    """A column of energy that may be a counter's, or per interval."""

    name: str
    time: Floats
    values: Floats
    export: bool = False

    @cached_property
    def counter(self) -> Counter:
        return Counter(self.time, self.values * self._size, self.export)

    @property
    def valid(self) -> Floats:
        """The readings that are valid as a counter's."""
        return self.counter.count[self.counter.valid]

    @property
    def counted(self) -> float:
        """The mean watts as a counter."""
        seen, used, possible = self.counter.steps()
        return float(used[possible].sum() * 3600 / max(np.diff(seen)[possible].sum(), 1))

    @property
    def per_interval(self) -> float:
        """The mean watts as energy per interval."""
        return float(np.nanmean(self.values)) * self._size * 3600 / usual_step(self.time)

    @property
    def _size(self) -> float:
        return unit_size(stated_unit(self.name) or "Wh")

    def is_counter(self) -> bool | None:
        """Return whether it is a counter's, or None if it may be either."""
        said, known = says_counter(self.name, usual_step(self.time)), self.values[~np.isnan(self.values)]
        steps = np.diff(known)
        if not _counts_up(known, 1 if said else 2, 4):
            # A net register does not keep rising, but its steps are tiny and tend to keep their direction.
            drifts = 40 * abs(steps).sum() < abs(known).sum() and steps[1:] @ steps[:-1] > 0
            if not drifts or self.per_interval <= _HOME_WATTS[1]:
                return False
            return None if said is None and role(self.name) == "net" else bool(said)
        falls = 0 if self.export else _ordinary_falls(known)
        if said or (said is None and (steps > 0).sum() >= max(_LONG_RISE, 15 * falls)):
            return True
        if self.per_interval > max(_HOME_WATTS[1], 10 * self.counted):
            return True
        return False if said is False or (falls and _ordinary_falls(self.valid)) else None


def _ordinary_falls(values: Floats) -> int:
    """Return how many falls are too large for rounding, and end too high for a reset or a rollover."""
    steps = np.diff(values)
    rise = steps.max(initial=0)
    return int(((steps < -rise / 20) & (values[1:] > np.minimum(values[:-1] / 2, 2 * rise))).sum())


def _mains_counts(name: str, time: Floats, values: Floats, export: bool) -> bool:
    """Return whether the mains' energy is a counter's. Refuse it if it may as well be per interval."""
    energy = _Energy(name, time, values, export)
    if (counts := energy.is_counter()) is not None:
        return counts
    per_interval, counted, unit = energy.per_interval, energy.counted, stated_unit(name)
    if (energy.valid == 0).sum() == 1:  # where it started, or was reset
        return True
    # A plug's counter may move as little, but its heading names no home, or its steps are far smaller.
    if role(name) in ("mains", "home", "import") and counted < _HOME_WATTS[0] < per_interval < 100 * counted:
        return False
    raise InputError(
        f"{name!r} averages {per_interval:,.0f} W as energy per interval or "
        f"{counted:,.0f} W as a counter; give {option('unit', unit)} or {unit}-counter"
    )


def _submeter_counts(name: str, time: Floats, values: Floats, of_mains: str) -> bool:
    """Return whether a submeter is a counter. One that runs too seldom to tell is taken as the mains is."""
    counts, steps = _Energy(name, time, values).is_counter(), np.diff(values[~np.isnan(values)])
    if of_mains.endswith("counter"):
        resets_daily = bool((steps < 0).sum() <= np.ptp(time) / DAY + 2)
        return says_counter(name, usual_step(time)) is not False and (counts is not False or resets_daily)
    if counts is not None:
        return counts
    if len(steps) >= _LONG_RISE:
        return _counts_up(values, 5 if of_mains.endswith("h") else 2, 4)
    if of_mains.endswith("h"):
        return False
    raise InputError(
        f"{name!r} mostly rises; add `counter` or `per interval` to its heading, to say which it is"
    )


def _like_intervals(time: Floats, values: Floats, kind: Role, submetered: bool) -> bool:
    """Return whether even readings are as slow as a utility's, or all day too small for a home's watts."""
    step = usual_step(time)
    if step < 60 or (np.diff(time) == step).mean() < 0.5 or (kind == "mains" and submetered):
        return False
    small = np.nanmax(values) < 100 and np.nanmedian(values) > 0 and time[-1] - time[0] >= DAY / 2
    if small and kind not in ("part", "appliance"):
        return True
    return step >= _METERED_INTERVAL * (2 if kind == "mains" else 1) and step != 3600  # then Wh are W


def _like_kilowatts(time: Floats, values: Floats) -> bool:
    """Return whether values are small fractions always, or for a whole day, unlike a few idle watts."""
    known = np.abs(values[~np.isnan(values)])
    drawn = known[known > 0]
    if (
        not len(drawn)
        or np.quantile(drawn, 0.999) > 50
        or np.median(drawn) > 5
        or (drawn % 1 == 0).mean() > 0.5
    ):
        return False
    return bool(len(drawn) > 0.9 * len(known) or time[-1] - time[0] >= DAY)
