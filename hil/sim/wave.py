"""Periodic waveforms, as they look behind a sensor's anti-aliasing filter."""

import numpy as np

from hil.messages import Floats

_POINTS = 8192
ANGLES: Floats = np.linspace(0, 2 * np.pi, _POINTS, endpoint=False)
"""One cycle in radians, from the voltage's rising zero crossing."""

_PASSBAND, _STOPBAND = 0.42, 0.49  # shares of the sample rate


class Wave:
    """One cycle, given at `ANGLES`, less the harmonics that the sample rate cannot carry."""

    def __init__(self, cycle: Floats, frequency: float, rate: float) -> None:
        spectrum = np.fft.rfft(cycle)
        passed = np.interp(np.arange(len(spectrum)) * frequency / rate, [_PASSBAND, _STOPBAND], [1, 0])
        self._values = np.fft.irfft(spectrum * passed)
        self._slopes = np.roll(self._values, -1) - self._values

    def at(self, phase: Floats) -> Floats:
        """Return the values at these phases, which count cycles."""
        position = phase * _POINTS
        whole = np.floor(position)
        index = whole.astype(np.intp)
        # In place, since fresh arrays cost more than the arithmetic.
        position -= whole
        index &= _POINTS - 1
        position *= self._slopes.take(index, mode="wrap")  # the mode that checks least
        position += self._values.take(index, mode="wrap")
        return position
