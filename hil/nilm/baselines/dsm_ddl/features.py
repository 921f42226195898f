"""Edges, the five readings that follow each, and their KLE features (equations 4 to 7)."""

from typing import Literal

import numpy as np

from hil.errors import InputError
from hil.messages import Floats, Integers, Readings

Feature = Literal["kle", "power", "current"]

WINDOW = 5
_EDGE_SHARE = 0.05
_LAGS = np.abs(np.subtract.outer(np.arange(WINDOW), np.arange(WINDOW)))


class EdgeDetector:
    """Finds the readings that lie far from the previous edge's, so that a slow drift is an edge too."""

    def __init__(self, least_watts: float) -> None:
        self._least = least_watts
        self._low, self._high = np.inf, -np.inf
        self._time = -np.inf

    def find(self, readings: Readings) -> tuple[Integers, Integers]:
        """The rows of the edges, and of those among them that start the stream or follow a gap."""
        fresh = np.diff(readings.time, prepend=self._time) > 1.5 * readings.period
        low, high = self._low, self._high
        edges = []
        for row, (watts, afresh) in enumerate(zip(readings.watts.tolist(), fresh.tolist(), strict=True)):
            if afresh or not low < watts < high:
                reach = max(self._least, _EDGE_SHARE * watts)
                low, high = watts - reach, watts + reach
                edges.append(row)
        self._low, self._high = low, high
        if len(readings):
            self._time = readings.time[-1]
        return np.array(edges, dtype=np.int64), np.flatnonzero(fresh)


def windows(edges: Integers, readings: int) -> Integers:
    """The rows of each edge's window. One that the next edge cuts short repeats its last reading."""
    last = np.append(edges, readings)[1:] - 1
    rows: Integers = np.minimum(edges[:, None] + np.arange(WINDOW), last[:, None])
    return rows


def signal(readings: Readings, feature: Feature) -> Floats:
    if feature != "current":
        return readings.watts
    if readings.amperes is None:
        raise InputError(
            "dsm-ddl with the feature `current` needs the mains current, which these readings lack"
        )
    if not np.isfinite(readings.amperes).all():
        raise InputError("dsm-ddl with the feature `current` needs the mains current in every reading")
    return readings.amperes


def kle_matrices(samples: Floats, loss: float) -> Floats:
    """Return equation 7 for each row. Rows past equation 6's rank are zero, so all orders match."""
    lagged = [(samples[:, lag:] * samples[:, : WINDOW - lag]).sum(axis=1) for lag in range(WINDOW)]
    basis = np.linalg.eigh(np.stack(lagged, axis=1)[:, _LAGS] / WINDOW)[1][:, :, ::-1]
    components = basis * (samples[:, None, :] @ basis)
    left, singular, _ = np.linalg.svd(components)
    left *= np.where(left[:, :1] < 0, -1, 1)
    energy = singular**2
    remaining = np.cumsum(energy[:, ::-1], axis=1)[:, ::-1]
    kept = remaining > loss * remaining[:, :1]
    matrices: Floats = (left.transpose(0, 2, 1) @ components) * kept[:, :, None]
    return matrices


def describe(samples: Floats, feature: Feature, loss: float) -> Floats:
    """A vector per window. A KLE matrix has one entry a column at most, so adding its rows loses nothing."""
    return kle_matrices(samples, loss).sum(axis=1) if feature == "kle" else samples
