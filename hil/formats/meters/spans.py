"""Works out how long each reading lasts, and its mean over the periods of one clock."""

from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np

from hil.errors import InputError
from hil.formats.meters.layout import ColumnGroup
from hil.messages import Floats
from hil.nilm.homes.household import DAY

LONGEST_STEP = 5  # periods; an uneven clock that is silent for longer has lost readings
_LARGE_WATTS, _ANY_REST = 500, 1200  # any load may be steady for this many seconds
STANDBY_WATTS = 10
HOUR = 3600
_SLOWEST_RATE = HOUR  # seconds; rows that are further apart may as well be a timer's
_MOST_READINGS = 200_000_000


@dataclass(frozen=True, eq=False)
class Spans:
    """Rows of `values` that each hold from their `start` to their `end`. Nothing is known in between."""

    start: Floats
    end: Floats
    values: Floats
    period: float
    irregularity: str = ""
    """Why the rows are not evenly spaced readings, in words, or "" if they are."""
    held: bool = False
    """Whether a row is written only on change."""
    faults: tuple[str, ...] = ()
    """What is wrong with the meter, in the words that follow its name."""
    hourly: int = 0
    """How many of the first rows are means over an hour."""

    def held_joules(self, column: int, period: float) -> Floats:
        """Return each row's energy after its first `period`, which rests on a held value."""
        given = np.where(np.arange(len(self.start)) < self.hourly, HOUR, period)
        return self.values[:, column] * np.maximum(self.end - self.start - given, 0)

    def clock(self) -> Floats:
        """Return the start of each period that may have a reading."""
        if not self.irregularity:
            return self.start
        on_grid = not np.any((self.start - self.start[0]) % self.period)
        origin = self.start[0] if on_grid else 0.0
        breaks = np.flatnonzero(self.start[1:] > self.end[:-1] + self.period)
        first = (self.start[np.r_[0, breaks + 1]] - origin) // self.period
        counts = (np.ceil((self.end[np.r_[breaks, -1]] - origin) / self.period) - first).astype(np.int64)
        if counts.sum() > _MOST_READINGS:
            raise InputError(f"its times span more than {_MOST_READINGS:,} readings")
        slots = np.repeat(first - counts.cumsum() + counts, counts) + np.arange(counts.sum())
        return np.asarray(origin + slots * self.period)

    def means(self, column: int, time: Floats, period: float, half_will_do: bool = False) -> Floats:
        """Return a column's mean in the `period` from each `time`; NaN unless over half of it is known."""
        values = self.values[:, column]
        if time is self.start:
            return values
        known = ~np.isnan(values)
        if not known.any():
            return np.full(len(time), np.nan)
        start, length, values = self.start[known], (self.end - self.start)[known], values[known]
        seconds, area = np.r_[0, length.cumsum()], np.r_[0, (length * values).cumsum()]

        def until(moments: Floats) -> tuple[Floats, Floats]:
            row = np.maximum(np.searchsorted(start, moments, "right") - 1, 0)
            into = np.clip(moments - start[row], 0, length[row])
            return seconds[row] + into, area[row] + into * values[row]

        (seconds_before, before), (seconds_after, after) = until(time), until(time + period)
        covered = seconds_after - seconds_before
        enough = covered > period / 2 - half_will_do * 1e-3
        return np.round((after - before) / np.where(enough, covered, np.nan), 4)


def power_spans(group: ColumnGroup, *, submeter: bool = False, may_hold: bool = True) -> Spans:
    """Return the spans of instantaneous readings, such as watts and amperes."""
    if may_hold and _only_changes(group, submeter):
        return _held_spans(group, submeter)
    known = ~np.isnan(group.values).all(axis=1)
    time, values = (group.time, group.values) if known.all() else (group.time[known], group.values[known])
    period = usual_step(time)
    if is_even(time, period, local := local_steps(time, period)):
        return even_spans(time, values, period)
    # A row without a reading ends the one before it.
    local = local if known.all() else local_steps(group.time, period)
    end = _ends(group.time, local, local * LONGEST_STEP)[known]
    return uneven_spans(time, end, values, period)


def part_spans(group: ColumnGroup, until: float, flow: bool) -> Spans:
    """Return the spans of one of the mains' several channels, which may be silent while it idles.

    A `flow`, which is export or generation, idles at 0, and may rest at its limit while the sun is up.
    """
    steps, watts = np.diff(group.time, append=until), abs(group.values[:, 0])
    idle = watts <= (0 if flow else STANDBY_WATTS)
    if not (_only_changes(group, True) and (steps[idle] > LONGEST_STEP * usual_step(group.time, 0.1)).any()):
        return power_spans(group, may_hold=not flow)
    steps[-1] += (own := _held_spans(group, False)).period
    idle |= flow & (watts >= 0.98 * np.nanmax(watts)) & (steps <= DAY / 2)
    return _holding(group, np.where(idle, np.maximum(own.end, group.time + steps), own.end), own.period)


def even_spans(time: Floats, values: Floats, period: float) -> Spans:
    """Return the spans of evenly spaced readings, whose clock may jitter."""
    return Spans(time, _ends(time, period, period * 1.25), values, period)


def uneven_spans(start: Floats, end: Floats, values: Floats, period: float) -> Spans:
    # Months differ in length, so only whole days keep their energy.
    return Spans(start, end, values, min(period, DAY), "uneven times")


def _held_spans(group: ColumnGroup, submeter: bool) -> Spans:
    time, steps = group.time, np.diff(group.time)
    common = np.gcd.reduce(np.rint(steps * 1000).astype(np.int64)) / 1000 if len(steps) else 0
    period = float(common) if common > 1 else usual_step(time, 0.25)
    if submeter:  # An appliance may rest for weeks, but a home does not.
        return Spans(
            time, np.r_[time[1:], time[-1] + 1e9], group.values, period, "a row only on change", True
        )
    longest = np.maximum(_longest_rests(steps, group.values[:, 0], period), 1.25 * local_steps(time, period))
    return _holding(group, _ends(time, period, longest), period)


def _holding(group: ColumnGroup, end: Floats, period: float) -> Spans:
    held = timedelta(seconds=round((end - group.time)[~np.isnan(group.values[:, 0])].max()))
    return Spans(group.time, end, group.values, period, f"a row only on change, held for up to {held}", True)


def without_silences(own: Spans, column: int, time: Floats, mains: Floats, generation: bool) -> Spans:
    """Return a held submeter without its unusual silences in which the `mains` often lies below it."""
    watts, rests = own.values[:, column], own.end - own.start
    running = watts > STANDBY_WATTS
    top = np.sort(rests[running])[-2 - min(running.sum() // 10, 2) :]  # more long ones are a habit
    apart = top[1:][top[1:] > np.maximum(10 * top[:-1], HOUR)]
    # A lone silence has no others to be judged by.
    silent = running & (rests >= apart.min(initial=np.inf if len(top) > 1 else DAY))
    for row in np.flatnonzero(silent):
        whole = mains[time.searchsorted(own.start[row]) : time.searchsorted(own.end[row])]
        below = (whole < 0.9 * watts[row]).sum() / max(len(whole), 1)  # meters differ by up to a tenth
        if generation:  # which hides a load only by day
            silent[row] = rests[row] >= DAY and below > 0.75
        else:  # a mains that reaches 0 is dead
            silent[row] = (whole > 0).all() and below > 0.1
    if not silent.any():
        return own
    lost = timedelta(seconds=round(rests[silent].sum()))
    fault = f"is silent for {lost}, while the mains lies below its last value. That is read as missing"
    end = np.where(silent, own.start + np.minimum(rests, own.period), own.end)
    return replace(own, end=end, faults=(fault,))


def _longest_rests(steps: Floats, watts: Floats, period: float) -> Floats:
    """Return for how long each row of the mains may hold.

    At any level of power, a home's rests come in every length up to the longest. Holes stand apart. Under a
    large load it seldom rests, so there a hole is what far outlasts the usual rest, unless that
    load's rests often do.
    """
    longest = np.full(len(watts), max(10 * np.quantile(steps, 0.95) if len(steps) else 0, 60 * period, HOUR))
    octave = np.floor(np.log2(np.fmax(abs(watts), 1)))
    for level in np.unique(octave):
        rests = np.sort(steps[octave[:-1] >= level - 1])
        top = np.maximum(rests[len(rests) * 9 // 10 :], 7 * period)
        if len(rests) >= 100 and len(apart := top[:-1][top[1:] > 3 * top[:-1]]):
            longest[octave == level] = np.minimum(longest[octave == level], apart[0])
        if 2**level >= _LARGE_WATTS and len(rests):
            usual = max(np.quantile(rests, 0.9, method="lower"), period)
            unusual = np.flatnonzero((octave[:-1] == level) & (steps > max(7 * usual, _ANY_REST)))
            for row in unusual[:1000]:
                alike = steps[abs(watts[:-1] - watts[row]) < 0.05 * abs(watts[row])]
                if len(alike) < 3 or steps[row] > LONGEST_STEP * np.quantile(alike, 0.75, method="lower"):
                    longest[row] = period
    return longest


def interval_spans(group: ColumnGroup) -> Spans:
    """Return watts, from the watt-hours of the interval that starts at each time."""
    period = usual_step(group.time)
    even = is_even(group.time, period, local := local_steps(group.time, period))
    end = _ends(group.time, local, local * (1.25 if even else 1.9))
    watts = group.values * HOUR / (period if even else (end - group.time)[:, None])
    return (Spans if even else uneven_spans)(group.time, end, watts, period)


def usual_step(time: Floats, quantile: float = 0.5) -> float:
    """Return the usual step between the times, without the jitter of a logger's clock."""
    if len(time) < 2:
        return 1.0
    step = float(np.quantile(np.diff(time), quantile, method="lower"))
    return float(round(step)) if abs(step - round(step)) < 0.02 * step else float(f"{step:.3g}")


def local_steps(time: Floats, period: float) -> Floats | float:
    """Return the step that each row's neighbours keep, or `period` if the logger never changes its rate.

    A run of like steps is a rate if it is too long for a burst, or for the stray rows of an outage.
    """
    steps = np.diff(time)
    if (abs(steps - period) > period / 4).sum() < 3:
        return period
    first = np.flatnonzero(abs(np.diff(steps, prepend=-np.inf)) > steps / 4)
    rows, seconds = np.diff(first, append=len(steps)), np.diff(time[first], append=time[-1:])
    rates = seconds / rows
    steady = np.where(
        rates > 1.25 * period,
        (rows >= 24) & (rates <= 1.25 * _SLOWEST_RATE),
        (rows >= 12) & (seconds >= 12 * period),
    )
    rates = rates[steady]
    rates[abs(rates - period) <= period / 4] = period
    if (rates == period).all():
        return period
    # Between two rates, the slower holds.
    before = steady.cumsum() - 1
    local = np.maximum(rates.take(before, mode="clip"), rates.take(before + ~steady, mode="clip")).repeat(
        rows
    )
    return np.append(local, local[-1])


def is_even(time: Floats, period: float, local: Floats | float) -> bool:
    """Return whether counting a period for each row gives the right energy."""
    if np.ndim(local):
        return False
    steps = np.diff(time) / period
    near = steps[steps < 1.5]
    if not len(near):
        return True
    stray = (abs(near - 1) > 0.25).mean()
    off_grid = (abs(steps - np.rint(steps)) > 0.25).mean()
    return bool(stray < 0.01 and abs(near.mean() - 1) < 0.005 and (off_grid < 0.05 or len(steps) < 100))


def starts(ends: Floats) -> Floats:
    """Return the starts of the intervals that end at these times. After a hole, one lasts a usual step."""
    local = local_steps(backwards := -ends[::-1], usual_step(ends))
    return -_ends(backwards, local, 1.9 * local)[::-1]


def _ends(time: Floats, period: float | Floats, longest: float | Floats) -> Floats:
    steps = np.diff(time, append=np.inf)
    return time + np.where(steps <= longest, steps, period)


def _only_changes(group: ColumnGroup, submeter: bool) -> bool:
    """Return whether a row is written only on change.

    Then no row repeats the last, though rows are left out and the meter is coarse enough to repeat itself.
    """
    values = group.values
    if not len(values):
        return False
    skips = np.diff(group.time) > 1.5 * usual_step(group.time, 0.1)
    if not (group.held and submeter) and (len(values) < 5 or skips.sum() < 3):
        return False
    # A column that is empty in both rows is no change.
    empty = np.isnan(values)
    same = ((values[1:] == values[:-1]) | (empty[1:] & empty[:-1])).all(axis=1)
    repeats = (same & ~empty[1:].all(axis=1)).sum()
    if group.held and submeter:
        return bool(repeats <= len(values) / 100)
    returns = (values[2:] == values[:-2]).all(axis=1).sum()
    return bool(returns > 4 + 20 * repeats or (not repeats and skips.mean() > 0.4))
