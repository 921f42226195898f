"""Finds pulses of current that are too narrow for a recording's rate."""

import numpy as np

from hil.messages import Floats

HIGHEST_RATE = 4000
"""From here on, an appliance's pulse spans several samples."""
_LEAST_AMPERES = 0.03


def narrow_windows(voltage: Floats, current: Floats, size: int) -> int:
    """Return how many windows of `size` samples draw their current in pulses of a sample or two.

    Such a current is rough and peaked. Unlike noise, it takes the voltage's sign.
    """
    whole = len(current) // size * size
    volts, amperes = (each[:whole].reshape(-1, size) for each in (voltage, current))
    amperes = amperes - amperes.mean(axis=1, keepdims=True)
    square = (amperes**2).mean(axis=1)
    rough = (np.diff(amperes, 2) ** 2).mean(axis=1) > square
    peaked = (amperes**4).mean(axis=1) > 4 * square**2
    signed = abs((amperes * abs(amperes) * np.sign(volts)).mean(axis=1)) > 0.7 * square
    return int((rough & peaked & signed & (square > _LEAST_AMPERES**2)).sum())
