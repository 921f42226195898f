"""Turns an energy counter's readings into watts. A step that the meter cannot have made is no energy."""

from dataclasses import replace

import numpy as np

from hil.formats.meters.layout import ColumnGroup
from hil.formats.meters.spans import LONGEST_STEP, Spans, is_even, local_steps, uneven_spans, usual_step
from hil.messages import Floats, Integers
from hil.nilm.homes.household import DAY

_Mask = np.typing.NDArray[np.bool_]
_MOST_WATTS = (3600, DAY), (50_000, 10_000)  # that a home draws, by the seconds for which it does
_LEAP = 20  # times a meter's usual power


class Counter:
    """The known readings of a counter of watt-hours. With `export`, it may run backwards."""

    def __init__(self, time: Floats, count: Floats, export: bool = False) -> None:
        known = ~np.isnan(count)
        self.time, self.count = (time, count) if known.all() else (time[known], count[known])
        self._export, self._period = export, usual_step(self.time)
        used = np.diff(self.count)
        watts = self._watts(used, np.diff(self.time))
        moving = watts[(used != 0) & (self.count[:-1] != 0)]
        self._leap = _LEAP * np.quantile(moving, 0.75, method="lower") if len(moving) else 0
        self.valid = self._without_faults(used, np.flatnonzero(watts > self._leap))
        """False for a row that the counter's other rows show to be wrong."""

    def steps(self) -> tuple[Floats, Floats, _Mask]:
        """Return the valid rows' times, the watt-hours between them, and which of those are possible."""
        time, used = self.time[self.valid], np.diff(self.count[self.valid])
        return time, used, self._is_possible(used, np.diff(time))

    def _watts(self, used: Floats, seconds: Floats) -> Floats:
        return abs(used) * 3600 / np.maximum(seconds, self._period)  # a clock's jitter makes no leap

    def _is_possible(self, used: Floats, seconds: Floats) -> _Mask:
        most = np.maximum(np.interp(seconds, *_MOST_WATTS), self._leap)
        return np.asarray((self._watts(used, seconds) <= most) & (self._export | (used >= 0)))

    def _follows(self, first: Integers, last: Integers) -> _Mask:
        """Return whether the counter can go from each row to the other. A 0 may be no reading at all."""
        used, seconds = self.count[last] - self.count[first], self.time[last] - self.time[first]
        return np.asarray(self._is_possible(used, seconds) & (self.count[first] != 0))

    def _without_faults(self, used: Floats, leaps: Integers) -> _Mask:
        valid = np.ones(len(self.count), dtype=bool)
        wrong = np.flatnonzero(~self._is_possible(used, np.diff(self.time)))
        # A fall is no reset if one rise undoes it: the step before, one soon after, or a leap however far.
        falls = wrong[used[wrong] < 0]
        for shift, far in [(n, False) for n in (-1, *range(1, LONGEST_STEP + 1))] + [(-1, True), (1, True)]:
            if far:
                falls = np.intersect1d(falls, leaps)
                rises = leaps.take(leaps.searchsorted(falls) + shift, mode="clip")
            else:
                rises = np.clip(falls + shift, 0, len(used) - 1)
            first, last = np.minimum(falls, rises), np.maximum(falls, rises) + 1
            undone = (used[rises] >= -0.9 * used[falls]) & self._follows(first, last)
            for start, stop in zip(first[undone] + 1, last[undone], strict=True):
                valid[start:stop] = False
            falls = falls[~undone]
        # A counter that stood still before it jumped was stuck or, at 0, not yet read.
        moved = np.r_[-1, np.flatnonzero(used)]
        for jump in wrong[(used[wrong] > 0) & valid[wrong] & valid[wrong + 1]]:
            still = moved[moved.searchsorted(jump) - 1] + 1
            valid[still + (self.count[jump] != 0) : jump + 1] = False
        return valid


def counter_spans(group: ColumnGroup, export: bool) -> Spans:
    """Return watts, from one counter of watt-hours."""
    counter = Counter(group.time, group.values[:, 0], export)
    time, used, possible = counter.steps()
    period, steps = usual_step(time), np.diff(time)
    even = is_even(time, period, local := local_steps(time, period))
    local = np.broadcast_to(local, time.shape)[:-1]
    short, watts = steps < 1.5 * local, used * 3600 / steps
    # A counter that stood still may go unreported. If it moved far, nobody knows when.
    most, fastest = (own[short & possible].max(initial=0) for own in (used, used / local))
    far = (used > np.minimum(most, fastest * local)) | (used < 0)
    silent = (steps > LONGEST_STEP * local) & (np.diff(np.flatnonzero(counter.valid)) == 1)
    kept = possible & ~(silent & far)
    form = Spans if even and short.all() else uneven_spans
    spans = form(time[:-1][kept], time[1:][kept], watts[kept, None], period)
    faults = []
    if len(jumps := used[~possible & (used > 0)]):
        faults.append(
            f"jumps by {jumps.sum() / 1000:,.2f} kWh, faster than it can count. That is read as a gap"
        )
    if wrong := np.count_nonzero(~counter.valid):
        faults.append(f"dips, spikes or sticks in {wrong:,} of its rows. The energy is taken from the others")
    return replace(spans, faults=tuple(faults))
