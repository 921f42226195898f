"""Tells whether a voltage is mains, for recordings, fits and rigs alike."""

import numpy as np

from hil.messages import Floats

LOWEST_VOLTS, HIGHEST_VOLTS = 70, 500
_SOCKET_VOLTS = ((90, 140), (187, 291))  # up to 277 V + 5%


def is_mains_voltage(volts: float, *, socket: bool = False) -> bool:
    """Return whether some supply has this rms or, for a bench, whether a household `socket` has."""
    return any(
        low <= volts <= high for low, high in (_SOCKET_VOLTS if socket else [(LOWEST_VOLTS, HIGHEST_VOLTS)])
    )


def is_mains_frequency(hertz: float) -> bool:
    return 44 <= hertz <= 66


def frequency(voltage: Floats, time: Floats) -> float | None:
    """Return the hertz at which a voltage of any scale alternates, or None if it has no whole cycle."""
    swing = voltage - voltage.mean()
    far = np.flatnonzero(np.abs(swing) > swing.std() / 2)
    crossings = time[far[1:][np.diff(swing[far] > 0)]]
    if len(crossings) < 3:
        return None
    periods = crossings[2:] - crossings[:-2]
    return float(1 / periods[np.abs(periods / np.quantile(periods, 0.5, method="lower") - 1) < 0.2].mean())
