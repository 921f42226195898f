"""Estimates the crests that a sensor has cut off, from the rest of their cycle."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from hil.messages import Floats

_ORDERS = np.arange(40)
# Each harmonic's usual share of a large current's fundamental. Few loads draw even ones.
_SHARES = np.where(_ORDERS % 2, 0.3, 0.003) / np.maximum(_ORDERS, 1) ** 2 + (_ORDERS == 1)
_NOISES = (0.001, 0.005, 0.025, 0.1)  # shares of the limit, with all that those leave out, as a dimmer's jump


def restore_crests(current: Floats, clipped: NDArray[np.bool_], period: float) -> None:
    """Raise one cycle's `clipped` samples, in place, to their likeliest values given the others."""
    basis, known, limit = _basis(period), current[~clipped], np.abs(current).max()
    rows = basis[~clipped]
    gram, products = rows.T @ rows, known @ rows
    for noise in _NOISES:
        fitted = basis @ np.linalg.solve(gram + np.eye(len(gram)) * noise**2, products)
        if np.sum((fitted[~clipped] - known) ** 2) <= len(current) * (noise * limit) ** 2:
            break
    np.copyto(current, fitted, where=clipped & ((fitted - current) * current > 0))


@lru_cache(maxsize=16)
def _basis(period: float) -> Floats:
    """Return the cosine and the sine of each harmonic at its usual size, with a row for each sample."""
    angles = np.outer(np.arange(round(period)), _ORDERS) * (2 * np.pi / period)
    basis: Floats = (_SHARES * np.exp(1j * angles)).view(np.float64)
    return basis
