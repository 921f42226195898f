"""An appliance's few power levels, found in its submeter."""

from itertools import pairwise

import numpy as np

from hil.messages import Floats, Integers

_MOST_STAGES = 4
_FEWEST = 10
"""Fewer readings than this at a level may be glitches."""
_DISTINCT = 1.35
"""Levels closer than this ratio are one stage."""


def find_stages(watts: Floats) -> tuple[tuple[float, ...], Integers]:
    """Each stage's median watts, from standby up, and each reading's stage: -1 where it is unknown."""
    known = watts[np.isfinite(watts)]
    if not len(known):
        return (0.0,), np.full(len(watts), -1)
    standby = np.quantile(known, 0.02, method="lower")
    peak = np.sort(known)[-_FEWEST:][0]
    threshold = standby + np.clip(0.3 * (peak - standby), 1, 10)
    on = known[known > threshold]
    bounds = np.concatenate([[threshold], _bounds(on)]) if len(on) else np.empty(0)
    stages = np.where(np.isfinite(watts), np.searchsorted(bounds, watts), -1)
    return tuple(float(np.median(watts[stages == stage])) for stage in range(len(bounds) + 1)), stages


def _bounds(on: Floats) -> Floats:
    """Splits the most scattered group while the parts differ. On a root scale, small stages count too."""
    groups = [np.sqrt(np.sort(on))]
    settled: list[Floats] = []
    while groups and len(groups) + len(settled) < _MOST_STAGES:
        groups.sort(key=lambda group: float(group.var()) * len(group))
        group = groups.pop()
        below = np.arange(1, len(group))
        explained = np.cumsum(group - group.mean())[:-1] ** 2 / (below * (len(group) - below))
        cut = int(explained.argmax()) + 1 if len(below) else 0
        low, high = group[:cut], group[cut:]
        if min(len(low), len(high)) >= _FEWEST and (np.median(high) / np.median(low)) ** 2 > _DISTINCT:
            groups += [low, high]
        else:
            settled.append(group)
    ordered = sorted(groups + settled, key=lambda group: float(group[0]))
    return np.array([((low[-1] + high[0]) / 2) ** 2 for low, high in pairwise(ordered)])
