"""More days than were measured: each appliance's trace is moved in time against the rest of the home."""

import numpy as np

from hil.messages import Floats, Integers


def footprints(mains: Floats, watts: Floats, stages: Integers) -> Floats:
    """What each appliance adds to the mains, which may be calibrated otherwise or show apparent power."""
    result = np.nan_to_num(watts)
    mains_step = mains[4:] - mains[:-4]
    for own, stage in zip(result.T, stages.T, strict=True):
        step = own[4:] - own[:-4]
        switched = (np.minimum(stage[4:], stage[:-4]) == 0) & (np.abs(step) > 1)
        entered = np.maximum(stage[4:], stage[:-4])
        for level in range(1, stage.max() + 1):
            rows = switched & (entered == level)
            if rows.sum() >= 20:
                own[stage == level] *= np.clip(np.median(mains_step[rows] / step[rows]), 0.5, 2)
    return result


def unmetered(mains: Floats, footprint: Floats, most_generated: float) -> Floats:
    """The rest of the home, without the spikes of submeters that switch a reading early or late."""
    metered = footprint.sum(axis=1)
    rest: Floats = mains - metered
    windows = np.lib.stride_tricks.sliding_window_view
    near_edge = np.flatnonzero(np.ptp(windows(np.pad(metered, 2, mode="edge"), 5), axis=1) > 50)
    rest[near_edge] = np.median(windows(np.pad(rest, 3, mode="edge"), 7)[near_edge], axis=1)
    return rest.clip(min(float(mains.min()), -most_generated))
