"""Peak binning (equation 1): an appliance's stages are the peaks in the histogram of its power."""

import numpy as np

from hil.messages import Floats, Integers

_LEAST_SHARE = 0.002
_STANDBY_WATTS = 15.0
_BIN_RATIO = 1.25


def peak_levels(watts: Floats, edges: Floats | None = None) -> tuple[float, ...]:
    """The watts of each stage. Whatever lies below the first of the bins' `edges` is stage 0.

    Shares are of the time spent on: of all time, no bin of a kettle would reach the paper's threshold.
    """
    watts = np.maximum(watts[np.isfinite(watts)], 0)
    if not watts.any():
        return (0.0,)
    if edges is None:
        edges = min(_STANDBY_WATTS, watts.max() / 2) * _BIN_RATIO ** np.arange(64.0)
    bins = np.searchsorted(edges, watts, side="right")
    counts = np.bincount(bins, minlength=len(edges) + 2)
    standby = float(np.median(watts[bins == 0])) if counts[0] else 0.0
    counts[0] = 0
    before, here, after = counts[:-2], counts[1:-1], counts[2:]
    peaks = np.flatnonzero((here > before) & (here >= after) & (here > _LEAST_SHARE * counts.sum())) + 1
    return (standby, *(float(np.median(watts[bins == peak])) for peak in peaks))


def nearest_stage(watts: Floats, levels: tuple[float, ...]) -> Integers:
    return np.searchsorted(np.add(levels[:-1], levels[1:]) / 2, watts).astype(np.int64)
