"""Judges which voltage each current of a three-phase recording belongs to, for all lines together."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from hil.messages import Floats

_TELLING = 100.0  # volt-amperes below which a line says less, as standby draws at any angle
_LAG, _LEAD = 75.0, 30.0  # degrees at which the misfit reaches 1: loads often lag, and seldom lead
_IDLING = 0.65  # the most misfit of any lag, since an idling motor's is near 90 degrees
_REVERSED, _MOVED = 0.5, 0.55  # how much misfit a reversed clamp, and another order, must explain
_LEAST_WATTS = 20.0
_IN_PHASE = 0.75  # a power factor that a current hardly reaches against another line's voltage


def angles(voltages: Sequence[Floats]) -> Floats:
    """Return the radians by which each voltage leads a common reference."""
    spectra = np.fft.rfft(voltages)[:, 1:]
    return np.angle(spectra[:, np.abs(spectra[0]).argmax()])


def is_plain(watts: Floats, apparent: Floats) -> bool:
    """Return whether a current is often in phase with another line's voltage, and far from its own.

    Short of that, a better order may be chance: filters and small supplies do lead by 30 to 75 degrees.
    """
    most, own = watts.max(axis=1), watts.diagonal().T
    astray = (
        (most > np.maximum(_LEAST_WATTS, _IN_PHASE * apparent)) & (-0.8 * most < own) & (own < 0.3 * most)
    )
    return bool(((astray * apparent**2).sum(axis=1) > (apparent**2).sum(axis=1) / 3).any())


def likeliest(
    watts: Floats, radians: Floats, turned: Sequence[bool], exports: bool
) -> list[tuple[int, bool]]:
    """Return for each voltage the current that it explains best, and whether to change that one's sign.

    `watts` is by current, voltage and window, and `turned` says which currents options have reversed.
    """
    lines, axes = range(len(watts)), np.c_[np.cos(radians), np.sin(radians)]
    if np.linalg.matrix_rank(axes, 0.3) < 2:  # split-phase legs differ only in sign
        return [(line, False) for line in lines]
    costs = np.zeros((len(lines), len(lines), 2))
    for line in lines:
        real, imaginary = np.linalg.pinv(axes) @ watts[line]
        size = np.hypot(real, imaginary)
        size *= np.abs(watts[line, line]) > 0.1 * size  # a filter's capacitors draw no watts
        if not size.any():
            continue
        for flip in (0, 1):
            lag = np.degrees(radians[:, None] - np.arctan2(imaginary, real)) + 180 * flip
            lag = (lag + 180) % 360 - 180
            if exports:
                lag = np.where(np.abs(lag) > 90, np.copysign(180, lag) - lag, lag)
            misfit = np.minimum((lag / np.where(lag > 0, _LAG, _LEAD)) ** 2, 1)
            misfit[(lag > 0) & (lag < 90) & (misfit > _IDLING)] = _IDLING
            costs[line, :, flip] = np.average(misfit, 1, size**2) + _REVERSED * (flip != turned[line])
        costs[line] *= min(size.max() / _TELLING, 1)

    def cost(order: Sequence[int]) -> tuple[float, int]:
        moved = sum(line != current for line, current in enumerate(order))
        return round(costs[order, lines].min(axis=1).sum() + _MOVED * bool(moved), 2), moved

    best = min(permutations(lines), key=cost)
    return [(current, bool(costs[current, line].argmin())) for line, current in enumerate(best)]
