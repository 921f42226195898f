"""Finds the pattern of a load that conducts in only some half cycles, as an induction hob at low power."""

from typing import TypeVar

import numpy as np

from hil.fitting.switching import size
from hil.messages import Floats, Phasors
from hil.nilm.power.cycles import waves
from hil.sim.wave import ANGLES

_LONGEST = 10  # cycles of a pattern
_FEWEST_ROUNDS = 5
_DEEP = 0.2  # of the mean current, by which the cycles of a pattern differ
_REGULAR = 3  # times what it leaves unexplained
_Rows = TypeVar("_Rows", Floats, Phasors)


def half_cycles(current: Phasors) -> Floats:
    """Return the relative powers of the half cycles that repeat in these, or none if all are alike."""
    for count in range(2, min(_LONGEST, len(current) // _FEWEST_ROUNDS) + 1):
        rounds = current[len(current) % count :].reshape(-1, count, current.shape[1])
        means = rounds.mean(axis=0)
        pattern, left = (_rms(size(each)) for each in (means - means.mean(axis=0), rounds - means))
        if pattern > max(_DEEP * float(size(means.mean(axis=0))), _REGULAR * left):
            halves = (waves(means, ANGLES).reshape(count, 2, -1) * [[1], [-1]]).reshape(2 * count, -1)
            shares = halves @ halves.mean(axis=0)
            return np.asarray(np.clip(shares / shares.max(), 0, 1))
    return np.empty(0)


def evened(rows: _Rows, count: int) -> _Rows:
    """Return each cycle's row as the mean of `count` from it on, which hides a pattern of that length."""
    if count == 1:
        return rows
    means = np.lib.stride_tricks.sliding_window_view(rows, count, axis=0).mean(axis=-1)
    evenly: _Rows = means.take(np.arange(len(rows)), axis=0, mode="clip")
    return evenly


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))
