"""Tables in which a submeter has rows only while its appliance runs.

Their silences look like those of a logger that writes on change, but mean 0 and not the last value.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hil.formats.meters.headings import is_average, unit_size
from hil.formats.meters.layout import ColumnGroup
from hil.formats.meters.spans import HOUR, STANDBY_WATTS, Spans, usual_step
from hil.messages import Floats

_SHORTEST_AVERAGE = 300  # seconds; a faster logger may write on change
_FEWEST_STOPS, _MOST = 5, 0.6
_SAMPLE = 1000  # silences of each submeter, and steps of the mains
MeanWatts = Callable[[Floats, float], Floats]
"""The mains' mean over so many seconds from each time."""


@dataclass(frozen=True, eq=False)
class Submeter:
    """A submeter's own rows, in order, of power or of energy per interval."""

    rows: ColumnGroup
    unit: str
    ends: bool
    """Whether a row's time is the end of its interval."""

    def lasting(self, length: float) -> tuple[Floats, Floats]:
        """Return each row's start and watts, if a row lasts so many seconds."""
        each = unit_size(self.unit) * (HOUR / length if self.unit.endswith("h") else 1)
        return self.rows.time - self.ends * length, self.rows.values[:, 0] * each

    def is_slower(self, length: float) -> bool:
        """Return whether most rows follow each other on a clock of longer steps."""
        steps, step = np.diff(self.rows.time), usual_step(self.rows.time)
        return bool(1.5 * length < step <= HOUR and (abs(steps - step) < length / 2).mean() > 0.5)

    def is_standby(self, length: float) -> bool:
        """Return whether its rows are far apart and low, as those of a load that is always on."""
        runs = (np.diff(self.rows.time) < 1.5 * length).sum() > len(self.rows.time) / 2
        return not (runs or (self.lasting(length)[1] > STANDBY_WATTS).any())

    def has_averages(self, mains: Spans) -> bool:
        """Return whether it is headed as averages, and has them for the long intervals of the mains."""
        rows = self.rows
        if mains.irregularity or mains.period < _SHORTEST_AVERAGE or not is_average(rows.names[0]):
            return False
        return not ((rows.values == 0).any() or ((rows.time - mains.start[0]) % mains.period).any())

    def spans(self, length: float, mains: Spans) -> Spans:
        """Return the spans of its rows, and of 0 W for the rest of the mains' time."""
        time, watts = self.lasting(length)
        rests = np.diff(time, append=np.inf) > 1.5 * length
        rests &= ~np.isnan(watts)  # an outage lasts
        start = np.r_[min(mains.start[0], time[0]), time, time[rests] + length]
        order = start.argsort(kind="stable")
        values = np.r_[0, watts, np.zeros(rests.sum())][order, None]
        return Spans(start[order], np.r_[start[order][1:], max(mains.end[-1], start.max())], values, length)


def running_spans(submeters: Sequence[Submeter], mains: Spans, mean_watts: MeanWatts) -> dict[str, Spans]:
    """Return the spans of those submeters that have no rows at rest.

    One logger wrote them all, so what the mains shows of some holds for those that it does not contradict.
    """
    if not submeters or not len(mains.start):
        return {}
    steps = np.concatenate([np.diff(each.rows.time) for each in submeters])
    own_step = usual_step(np.r_[0, steps].cumsum(), 0.25)
    lengths = [mains.period, own_step] if 1.5 * mains.period < own_step <= HOUR else [mains.period]
    sample = mains.start[:: len(mains.start) // _SAMPLE + 1]
    for length in lengths:
        stops = _stops(submeters, length, sample, mean_watts)
        undenied = {each: own for each, own in stops.items() if not len(own) or own.mean() > 1 - _MOST}
        if any(map(_show_it, [*stops.values(), np.concatenate([[], *undenied.values()])])):
            return {
                each.rows.names[0]: each.spans(length, mains)
                for each, own in undenied.items()
                if _show_it(own) or not (each.is_slower(length) or each.is_standby(length))
            }
    return {
        each.rows.names[0]: each.spans(mains.period, mains)
        for each in submeters
        if each.has_averages(mains) and not each.is_slower(mains.period)
    }


def _show_it(stops: Floats) -> bool:
    return bool(stops.sum() >= _FEWEST_STOPS and stops.mean() > _MOST)


def _stops(
    submeters: Sequence[Submeter], length: float, sample: Floats, mean_watts: MeanWatts
) -> dict[Submeter, Floats]:
    """Return for each submeter's silences 1 where the mains falls by its last value, and else 0.

    A stop that a lone low row reports was only logged late. Only values count that stand out from the mains'
    steps at the `sample` times, and no fall that is far larger, as another load made that.
    """
    silences = []
    for each in submeters:
        time, watts = each.lasting(length)
        rows = np.flatnonzero(np.diff(time) > 1.5 * length)[:_SAMPLE]
        starts = (np.diff(time, append=np.inf) < 1.5 * length) & (np.r_[watts[1:], 0] > STANDBY_WATTS)
        silences.append((time[rows], watts[rows], ((watts > STANDBY_WATTS) | starts)[rows + 1]))
    time = np.concatenate([*(own for own, _, _ in silences), sample])
    before, after = mean_watts(np.r_[time, time + length], length).reshape(2, -1)
    *falls, others = np.split(before - after, np.cumsum([len(own) for own, _, _ in silences]))
    least = max(np.median(np.append(abs(others[np.isfinite(others)]), 0)), STANDBY_WATTS)
    return {
        each: (unreported & (fall > watts / 2))[(fall < 1.5 * watts) & (watts > least)].astype(np.float64)
        for each, (_, watts, unreported), fall in zip(submeters, silences, falls, strict=True)
    }
