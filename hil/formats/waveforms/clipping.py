"""Finds the clipped samples of a signal that comes without their marks."""

import math

import numpy as np

from hil.messages import Floats, Integers

Limits = tuple[float, float]
"""The lower and the upper level of clipping, which an offset makes unlike. One may be infinite."""


class ClipDetector:
    """Finds clipping: a steep run into the greatest or least value that stays there, unlike a round peak."""

    def __init__(self) -> None:
        self._peaks, self._flats = [0.0, 0.0], [0, 0]

    @property
    def clipped_at(self) -> Limits | None:
        least = 0.75 * max(self._peaks)  # a half-wave current is flat too, at half its peak behind a clamp
        flats = [flat * (peak > least) for peak, flat in zip(self._peaks, self._flats, strict=True)]
        if sum(flats) < 2:
            return None
        seen = self._peaks[flats.index(max(flats))]  # it holds for the other side, until that shows its own
        low, high = (
            peak if flat else seen if peak <= 1.01 * seen else math.inf
            for peak, flat in zip(self._peaks, flats, strict=True)
        )
        return -low, high

    def observe(self, values: Floats) -> None:
        for side, (sign, level) in enumerate(((-1, values.min()), (1, values.max()))):
            if (peak := sign * float(level)) > 1.01 * self._peaks[side]:
                self._peaks[side], self._flats[side] = peak, 0
            if peak < 0.99 * self._peaks[side]:
                continue
            top = values == level
            if (
                len(entries := np.flatnonzero(~top[:-3] & top[1:-2] & top[2:-1] & top[3:]))
                and len(levels := np.unique(values)) > 2
            ):
                resolution = np.diff(levels).min()
                flat_share = (np.abs(values) == peak).mean() > 0.1 and peak > 50 * resolution
                steep = np.abs(level - values[entries]) > 6 * resolution
                self._flats[side] += int((steep | flat_share).sum())


def at_limit(values: Floats, limits: Limits | None) -> Integers:
    """Return the places of the values that lie at the `limits` of clipping, if there are any."""
    if limits is None:
        return np.empty(0, np.int64)
    return np.flatnonzero((values <= 0.999 * limits[0]) | (values >= 0.999 * limits[1]))
