"""Finds the clipped samples of a signal that comes without their marks."""

import numpy as np

from hil.messages import Floats, Integers


class ClipDetector:
    """Finds clipping: a steep run into the greatest value that stays there, unlike a rounded peak."""

    def __init__(self) -> None:
        self._peak, self._flat = 0.0, 0

    @property
    def clipped_at(self) -> float | None:
        return self._peak if self._flat >= 2 else None

    def observe(self, values: Floats) -> None:
        sizes = np.abs(values)
        if (peak := float(sizes.max())) > 1.01 * self._peak:
            self._peak, self._flat = peak, 0
        if peak < 0.99 * self._peak:
            return
        top = sizes == peak
        if (
            len(entries := np.flatnonzero(~top[:-3] & top[1:-2] & top[2:-1] & top[3:]))
            and len(levels := np.unique(values)) > 2
        ):
            resolution = np.diff(levels).min()
            flat_share = top.mean() > 0.1 and peak > 50 * resolution
            self._flat += int(((peak - sizes[entries] > 6 * resolution) | flat_share).sum())


def at_limit(values: Floats, level: float | None) -> Integers:
    """Return the places of the values that lie at the `level` of clipping, if there is one."""
    return np.flatnonzero(np.abs(values) >= 0.999 * level) if level else np.empty(0, np.int64)
