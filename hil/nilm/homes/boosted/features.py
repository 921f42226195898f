"""What the trees see of the mains around a reading: `HISTORY` before it, and `AHEAD` or as many after."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.messages import Floats, Integers
from hil.nilm.homes.protocols import LONGEST_DELAY

MainsFeatures = NDArray[np.float32]

AHEAD = LONGEST_DELAY
_DOUBLINGS = 11
_MEMORY = 2**_DOUBLINGS
HISTORY = _MEMORY + 8
HEARTBEAT = 12
"""Calm mains is looked at once in this many readings."""

STREAMING_COLUMNS = 143
"""The first columns of `describe_offline`, which are those of `describe`."""

_OFFSETS = np.array([*range(1, AHEAD + 1), -1, -2, -3, -4, -6, -9, -14, -24, -48])[:, None]
_SPANS = np.array([4, 16, 64, 256, 1024])[:, None]
_STEP_CLASSES = (5.0, 40.0, 120.0, 300.0, 700.0, 1500.0, 2400.0, np.inf)
_DROPS = np.array([25.0, 100.0, 400.0, 1200.0])[:, None]
_LEAD_INS = ((1, 4), (2, 4), (4, 5), (8, 6), (16, 7), (40, 8), (100, 8))  # readings back, and the base's row
_NEAR = 2 * AHEAD + 1  # the columns that are the same in both directions of time


def padded(mains: Floats) -> Floats:
    """A whole series as an offline stream sees it: level before its start and after its end."""
    return np.pad(mains, HISTORY, mode="edge")


def looks(window: Floats, first: int, ahead: int) -> NDArray[np.bool_]:
    """Which readings of a padded window deserve a fresh look. `first` counts the readings before them."""
    recent = window[HISTORY - 2 : len(window) - ahead]
    moved = np.abs(np.diff(recent)) > 3 + 0.015 * np.abs(recent[1:])
    due: NDArray[np.bool_] = (first + np.arange(len(moved) - 1)) % HEARTBEAT == 0
    return moved[1:] | moved[:-1] | due


def describe(window: Floats, rows: Integers) -> MainsFeatures:
    """A row of features for each of `rows`, which count from the end of the window's history."""
    return np.ascontiguousarray(np.vstack(_columns(window, rows), dtype=np.float32).T)


def describe_offline(window: Floats, rows: Integers) -> MainsFeatures:
    """The features of `describe`, those of the mains reversed in time, and what the two say together."""
    count = len(window) - 2 * HISTORY
    past = _columns(window[: HISTORY + count + AHEAD], rows)
    future = _columns(window[::-1][: HISTORY + count + AHEAD], count - 1 - rows)
    columns = [*past, future.near[_NEAR:], *future[1:], *_both_ways(past, future)]
    return np.ascontiguousarray(np.vstack(columns, dtype=np.float32).T)


class _Columns(NamedTuple):
    """The features, in their order, with a row for each."""

    near: Floats
    above_base: Floats
    below_peak: Floats
    means: Floats
    ages: Floats
    rises: Floats
    heights: Floats
    large_loads: Floats
    steps: Floats
    lead_ins: Floats
    """Last, since the trees of a version 1 model do not take them."""


def _columns(window: Floats, rows: Integers) -> _Columns:
    # Whole sixteenths of a watt add up exactly, so running sums do not depend on where a window starts.
    mains = np.round(np.clip(window, -1e6, 1e6) * 16) / 16
    at = rows + HISTORY
    lowest = _extremes(mains, np.minimum)
    now = mains[at]
    near = mains[at + _OFFSETS]
    ahead = near[:AHEAD]
    changes = ahead.min(axis=0) - now, ahead.max(axis=0) - now, np.abs(np.diff(ahead, axis=0)).sum(axis=0)
    *plateaus, lead_ins = _plateaus(mains, lowest, at)
    levels, steps = _levels(mains, lowest, at), _steps(mains, lowest, at)
    return _Columns._make([np.vstack([now, near - now, *changes]), *levels, *plateaus, steps, lead_ins])


def _both_ways(past: _Columns, future: _Columns) -> list[Floats]:
    """How long the present plateaus and steps last in all, and how well their falls match their rises."""
    before, after = (
        np.swapaxes(each.steps.reshape(-1, 8, len(each.steps.T)), 0, 1) for each in (past, future)
    )
    return [
        np.minimum(past.above_base, future.above_base),
        past.means + future.means,
        past.ages + future.ages,
        past.rises - future.rises,
        np.minimum(past.heights, future.heights),
        before[0] + after[0],
        before[1] - after[1],
        *(np.minimum(before[row], after[row]) for row in (0, 2)),
    ]


def _extremes(mains: Floats, pick: np.ufunc) -> MainsFeatures:
    """Row k holds the extreme of the 2**k readings up to each one."""
    table = np.empty((_DOUBLINGS + 1, len(mains)), np.float32)
    table[0] = mains
    for k in range(_DOUBLINGS):
        table[k + 1, : 2**k] = table[k, : 2**k]
        pick(table[k, 2**k :], table[k, : -(2**k)], out=table[k + 1, 2**k :])
    return table


def _levels(mains: Floats, lowest: MainsFeatures, at: Integers) -> tuple[Floats, Floats, Floats]:
    """The level against the base load and the peaks, and how much it has varied."""
    now = mains[at]
    change = np.abs(np.diff(mains, prepend=mains[0]))
    sums = (np.cumsum(series) for series in (mains, np.minimum(change, 10), np.minimum(change, 150)))
    return (
        now - lowest[np.array([3, 5, 7, 9, 11])[:, None], at],
        _extremes(mains, np.maximum)[np.array([3, 5, 7])[:, None], at] - now,
        np.vstack([(total[at] - total[at - _SPANS]) / _SPANS for total in sums]),
    )


def _plateaus(mains: Floats, lowest: MainsFeatures, at: Integers) -> list[Floats]:
    """How long ago the mains was last well below its present level, and how it rose from there."""
    floor = mains[at] - _DROPS
    below = np.tile(at, (len(_DROPS), 1))
    for k in reversed(range(_DOUBLINGS)):
        below -= (lowest[k][below] > floor) * 2**k
    before = np.minimum(mains[below], mains[below - 1])
    age = at - below
    variability = np.cumsum(np.minimum(np.abs(np.diff(mains, prepend=mains[0])), 150))
    # Of a large load, also what led up to it and how level it has been: a pump before a heater, say.
    start, foot = below[2:], before[2:]
    top = np.minimum(start + 2, at + 1)
    until = np.maximum(at, np.minimum(top + 3, at + AHEAD))
    lead = np.maximum(start - 1, at - _MEMORY // 2)
    large = [
        mains[top + 2] - foot,
        (variability[until] - variability[top]) / (until - top),
        *(variability[lead] - variability[lead - span] for span in (3, 10, 30)),
        *(foot - lowest[k][lead] for k in (3, 5, 7)),
    ]
    lead_ins = [
        *(mains[lead - back] - lowest[k][lead] for back, k in _LEAD_INS),
        *(variability[lead] - variability[lead - span] for span in (70, 200)),
    ]
    rise, height = mains[below + 2] - before, mains[at] - before
    return [age.astype(float), rise, height, np.vstack(large), np.vstack(lead_ins)]


def _steps(mains: Floats, lowest: MainsFeatures, at: Integers) -> Floats:
    """Eight rows for each size of step: when it last rose, by how much, whether that can be on, and so on."""
    change = np.abs(np.diff(mains))
    inner = change[1:-2]
    where = np.flatnonzero((inner > change[:-3]) & (inner >= change[2:-1]) & (inner > 3)) + 2
    sizes = mains[where + 1] - mains[where - 2]
    oldest = at - _MEMORY
    columns = []
    for least, most in pairwise(_STEP_CLASSES):
        ages = []
        for signed in (sizes, -sizes):
            chosen = (signed >= least) & (signed < most)
            times = np.concatenate([[0, 0], where[chosen]])
            last = np.searchsorted(times, at, side="right") - 1
            when = np.maximum(times[last], oldest)
            size = np.concatenate([[0, 0], signed[chosen]])[last] * (when > oldest)
            ages.append(at - when)
            columns += [at - when, size]
            if signed is sizes:
                k = np.frexp(np.maximum(at - when, 1))[1] - 1
                since = np.minimum(lowest[k, at], lowest[k, np.minimum(when + (1 << k), at)])
                before = mains[when - 2]
                columns += [since - before, mains[at] - before, at - np.maximum(times[last - 1], oldest)]
        columns.append(ages[0] - ages[1])
    return np.vstack(columns, dtype=float)
