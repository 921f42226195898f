"""Finds from a column of times the order of the rows, their rate, and where rows are missing."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError, option
from hil.formats.waveforms.channels import Lazy, SampleArray, floats
from hil.messages import Floats, Integers

MOST_SORTED = 3_000_000
"""The most rows that are sorted in memory."""
LONGEST_HOLE = 12 * 3600
_COUNTER_SPANS = 2**32, 2**32 / 1e3, 2**32 / 1e6  # of a microcontroller's `micros()`, in µs, ms and s
_ROWS = 2**20
_LONGEST_BUFFER = 1.0  # seconds
_NEAREST, _FARTHEST = 2**10, 2**17  # rows on each side of a jump that show whether it lasts


def in_order(
    time: SampleArray, signals: Mapping[str, SampleArray]
) -> tuple[SampleArray, Mapping[str, SampleArray]]:
    """Return the times and signals oldest first, with each row once. A faulty clock moves no row."""
    rising = falling = repeats = ties = 0
    leap, wraps = 0.0, dict[int, float]()
    for start, times in _stretches(time):
        steps = np.diff(times)
        for span in (each for each in _COUNTER_SPANS if steps.min(initial=0) < -each / 2):
            wraps |= dict.fromkeys(start + 1 + np.flatnonzero(np.abs(steps + span) < 1e-5 * span), span)
        rising, falling = rising + (steps > 0).sum(), falling + (steps < 0).sum()
        leap = max(leap, -steps.min(initial=0) * len(steps) / (np.ptp(times) or 1))
        ties, repeats = ties + (steps == 0).sum(), repeats + _repeats(steps, start, signals).sum()
    if wraps and len(wraps) == falling:
        return in_order(_unwrapped(time, wraps), signals)
    if falling > 2 * rising:
        return in_order(_reversed(time), {name: _reversed(signal) for name, signal in signals.items()})
    doubled, often = 0 < repeats >= 0.9 * ties, falling > len(time) / 1000  # other ties are rounded times
    jittery, shuffled = often and leap < 20, falling > len(time) / 4 and leap >= 20
    if (not falling or jittery) and not doubled:
        return time, signals
    if len(time) > MOST_SORTED:
        if doubled or shuffled or any(_sorting_mends(*each, signals) for each in _stretches(time)):
            raise InputError(
                f"has rows out of order or repeated, which are sorted only up to {MOST_SORTED:,} rows"
            )
        return time, signals
    times = _times(time, 0, len(time))
    if falling and not (shuffled or _sorting_mends(0, times, signals)):
        if not doubled:
            return time, signals
        kept = np.append(True, ~_repeats(np.diff(times), 0, signals))
        return times[kept], {name: floats(signal, 0, len(kept))[kept] for name, signal in signals.items()}
    unique, first, place = np.unique(times, return_index=True, return_inverse=True)
    ordered = {}
    for name, signal in signals.items():
        values = floats(signal, 0, len(signal))
        ordered[name] = values[first]
        if (differs := np.abs(values - ordered[name][place]) > 0).any():
            raise InputError(
                f"the time {times[differs][0]:.15g} comes twice with different samples, and the rows are out "
                "of order; keep one recording a file, with its times in full"
            )
    return unique, ordered


def _repeats(
    steps: Floats, start: int, signals: Mapping[str, SampleArray], order: Integers | slice = slice(None)
) -> NDArray[np.bool_]:
    """Return whether each step, between the rows from `start` in this `order`, leads to the same row."""
    same: NDArray[np.bool_] = steps == 0
    for signal in signals.values() if same.any() else ():
        same &= ~(np.abs(np.diff(floats(signal, start, start + len(steps) + 1)[order])) > 0)
    return same


def _sorting_mends(start: int, times: Floats, signals: Mapping[str, SampleArray]) -> bool:
    """Return whether rows are misplaced. If their clock is at fault, sorting crowds them."""
    steps = np.diff(times)
    if not steps.min() < 0 < steps.max():
        return False
    order, short = times.argsort(kind="stable"), 0.75 * np.median(steps[steps > 0])
    after = np.diff(times[order])
    seams, least = after[np.diff(order) != 1], 0.75 * np.quantile(steps[steps > 0], 0.01)
    if seams.min() > (0 if len(seams) > 0.9 * len(steps) else least):  # parts dovetail, or do not overlap
        return True
    crowded = ((after < short) & ~_repeats(after, start, signals, order)).sum()
    before = ((steps < short) & ~_repeats(steps, start, signals)).sum()
    return bool(before - crowded >= (steps < 0).sum() / 2)


def without_strays(
    time: SampleArray, signals: Mapping[str, SampleArray]
) -> tuple[SampleArray, Mapping[str, SampleArray]]:
    """Drop the empty rows that an analyser's slower channels put between samples, where none is missing."""
    if len(time) > MOST_SORTED:
        return time, signals
    values = {name: floats(signal, 0, len(time)) for name, signal in signals.items()}
    filled = np.flatnonzero(np.any([np.isfinite(each) for each in values.values()], axis=0))
    if not 1 < len(filled) < len(time):
        return time, signals
    times, kept = floats(time, 0, len(time)), np.ones(len(time), bool)
    steps = np.diff(times[filled])
    for row in np.flatnonzero((np.diff(filled) > 1) & (steps < 1.5 * np.median(steps))):
        kept[filled[row] + 1 : filled[row + 1]] = False
    if not kept.all():  # then those beyond the samples are the slower channels' too
        kept[: filled[0]] = kept[filled[-1] + 1 :] = False
    return times[kept], {name: signal[kept] for name, signal in values.items()}


def measure(time: SampleArray, may_step_back: bool) -> tuple[float | None, dict[int, int]]:
    """Return the step, or None if the times never advance, and by row the samples that are missing before it.

    A line through the times between holes gives the step, however they are rounded or jitter.
    """
    sums = np.zeros(2)
    leaps: dict[int, float] = {}
    for start, times in _stretches(time):
        steps = np.diff(times)
        if (most := steps.max(initial=0)) <= 0:
            continue
        if most < 1.4 * steps.min():  # as in most files, so spare them the search
            sums += _line(times, steps, np.empty(0, np.int64))
            continue
        longest = 1.5 * np.quantile(steps[steps > 0], 0.99, method="lower")
        shortest = 2 * steps[:: len(steps) // 2**14 + 1].clip(-longest, longest).mean() - longest
        jumps = np.flatnonzero((steps > longest) | (steps < shortest)) + 1
        line, sizes = _line(times, steps, jumps), steps[jumps - 1]
        if len(jumps) and line[0] > 0:
            lasting, sizes = _lasting(time, start + jumps, sizes, line[0] / line[1], shortest)
            if not lasting.all():
                line = _line(times, steps, jumps := jumps[lasting])
        if not may_step_back and len(back := jumps[steps[jumps - 1] < 0]):
            raise InputError(
                f"the time steps back from {times[back[0] - 1]:.15g} to {times[back[0]]:.15g} in row "
                f"{start + back[0] + 1:,} of the samples; if the clock was set while they ran on, give "
                f"{option('rate')} to read them in the file's order, or else keep one recording a file"
            )
        sums += line
        leaps |= zip((start + jumps).tolist(), sizes.tolist(), strict=True)
    if sums[0] <= 0:
        return None, {}
    step = float(sums[0] / sums[1])
    return step, {row: lost for row, leap in leaps.items() if (lost := round(leap / step) - 1) > 0}


def unevenness(time: SampleArray, step: float, holes: Mapping[int, int], rate: float) -> float:
    """Return how far the times stray from an even clock, beyond their own rounding and jitter."""
    # A buffer's samples share the jitter of its stamp, so each window holds several buffers if it can.
    width = max(min(round(4 * _LONGEST_BUFFER * rate), len(time) // 4, 2 * _FARTHEST), _FARTHEST // 16)
    places, lost = np.array([*holes], np.int64), np.cumsum([0, *holes.values()])
    lows, highs = [], []
    for start in np.linspace(0, max(len(time) - width, 0), 32).astype(np.int64).tolist():
        rows = np.arange(start, min(start + width, len(time)))
        if np.ptp(times := _times(time, start, rows[-1] + 1)):  # without a tick, rounding hides the offset
            offsets = times - (rows + lost[places.searchsorted(rows, "right")]) * step
            lows.append(offsets.min())
            highs.append(offsets.max())
    return max(float(max(lows) - min(highs)), 0.0) if lows else 0.0


def tidy_rate(rate: float) -> float:
    return round(rate) if abs(rate - round(rate)) < 1e-5 * rate else float(f"{rate:.7g}")


def _line(times: Floats, steps: Floats, jumps: Integers) -> tuple[float, float]:
    """Return the two sums whose ratio is the slope of the times between the jumps."""
    covariance = spread = 0.0
    for first, last in pairwise([0, *jumps.tolist(), len(times)]):
        if last - first > 2 and len(ticks := first + 1 + np.flatnonzero(steps[first : last - 1])) > 1:
            rows = ticks - ticks.mean()
            spread += rows @ rows
            covariance += rows @ (times[ticks] - times[first])
    return covariance, spread


def _lasting(
    time: SampleArray, rows: Integers, leaps: Floats, step: float, shortest: float
) -> tuple[NDArray[np.bool_], Floats]:
    """Return which jumps move the times for good, unlike jitter, and the leaps of those without it."""
    first, falls = max(rows[0] - _FARTHEST, 0), leaps < step
    offsets = _times(time, first, rows[-1] + _FARTHEST)
    steps, ticks = np.diff(offsets), np.arange(len(offsets))
    if not steps.all():  # a rounded time is that of the first row to show it
        ticks[1:] = np.maximum.accumulate(ticks[1:] * (steps != 0))
    offsets -= ticks * step
    # A DAQ stamps whole buffers, so look over several of the runs from one fall to the next.
    runs = (np.diff(np.flatnonzero(steps < shortest), prepend=-3) > 2).sum()
    reach = int(np.clip(16 * len(offsets) / runs, _NEAREST, _FARTHEST)) if runs else _NEAREST
    lasting = np.zeros(len(rows), bool)
    for number in (*np.flatnonzero(leaps < 0), *np.flatnonzero(~falls)):
        row, sign = rows[number] - first, -1 if falls[number] else 1
        sides = offsets[max(row - reach, 0) : row][::sign], offsets[row : row + reach][::sign]
        low, high = sides[::sign]
        if (clearance := high.min() - low.max()) > 0:
            jitter = max((np.maximum.accumulate(side) - side).max() for side in sides)
            lasting[number] = clearance > min(jitter, _NEAREST * step)
        if lasting[number] and falls[number]:  # or it would hide the holes near it
            offsets[row:] += step - leaps[number]
    if lasting.all() and steps.all():
        return lasting, leaps
    cuts, parts = rows[lasting] - first, []
    for part, own in zip(np.split(offsets, cuts), np.split(ticks, cuts), strict=True):
        parts.append(
            part[own > own[0]] if own[-1] > own[0] else part
        )  # the first tick may have begun earlier
    moves = [np.median(after[:reach]) - np.median(before[-reach:]) for before, after in pairwise(parts)]
    return lasting, step + np.array(moves)


def with_blanks(samples: SampleArray, rows: Integers) -> Lazy:
    """Return the samples with a blank one before each of these rows."""
    blanks = rows + np.arange(len(rows))

    def read(start: int, stop: int) -> Floats:
        first, last = blanks.searchsorted([start, stop]).tolist()
        values = floats(samples, start - first, stop - last)
        return np.insert(values, rows[first:last] - (start - first), np.nan)

    return Lazy(len(samples) + len(rows), read)


def _stretches(time: SampleArray) -> Iterator[tuple[int, Floats]]:
    """Yield overlapping chunks of times, each with its first row."""
    for start in range(0, max(len(time) - 1, 1), _ROWS):
        yield start, _times(time, start, start + _ROWS + 1)


def _times(time: SampleArray, start: int, stop: int) -> Floats:
    """Return the times of these rows. A blank one is interpolated."""
    times = floats(time, start, stop)
    if not (known := np.isfinite(times)).any():
        times[:] = 0
    elif not known.all():
        rows = np.flatnonzero(known)
        slope = (times[rows[-1]] - times[rows[0]]) / max(rows[-1] - rows[0], 1)
        line = slope * np.arange(len(times))
        times[~known] = line[~known] + np.interp(np.flatnonzero(~known), rows, (times - line)[known])
    return times


def _reversed(samples: SampleArray) -> Lazy:
    length = len(samples)
    return Lazy(length, lambda start, stop: samples[length - stop : length - start][::-1])


def _unwrapped(time: SampleArray, wraps: Mapping[int, float]) -> Lazy:
    """Return the times of a counter that fell by its span before each of these rows."""
    rows = np.array(sorted(wraps))
    added = np.cumsum([0, *map(wraps.get, rows)])

    def read(start: int, stop: int) -> Floats:
        times: Floats = floats(time, start, stop) + added[rows.searchsorted(np.arange(start, stop), "right")]
        return times

    return Lazy(len(time), read)
