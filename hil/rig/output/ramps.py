"""What is played before and after a signal: its own first or last cycles, which ramp from or to 0 V."""

from collections.abc import Iterator

import numpy as np

from hil.messages import Floats, Integers

RAMP = 0.5
"""Seconds that a ramp takes."""
HOLD = 1.0
"""Seconds for which the end is held, so that a meter can decide on the last edges."""
SHORTEST, LONGEST = 0.1, 0.5
"""Seconds of a signal's start or end that are repeated. The more, the more its noise varies."""
_HERTZ = np.arange(40, 70, 0.25)


def lead_in(opening: Floats, rate: float, settle: float) -> Iterator[Floats]:
    """Yield the ramp and `settle` seconds, which lead into `opening`. Row 0 is a voltage."""
    length, cycles = lead_in_length(rate, settle), _Cycles(opening, rate)
    for index in _indices(length, rate):
        yield cycles.before(length - index) * ramp(index, rate)


def lead_in_length(rate: float, settle: float) -> int:
    return round((RAMP + settle) * rate)


def lead_out(closing: Floats, rate: float) -> Iterator[Floats]:
    """Yield the held end that follows `closing`, and its ramp."""
    length, cycles = round((HOLD + RAMP) * rate), _Cycles(closing[:, ::-1], rate)
    for index in _indices(length, rate):
        yield cycles.before(index + 1) * ramp(length - 1 - index, rate)


def ramp(index: Integers, rate: float) -> Floats:
    """Return a raised cosine from 0 at index 0, and 1 after `RAMP`."""
    share: Floats = (1 - np.cos(np.pi * np.minimum(index / (RAMP * rate), 1))) / 2
    return share


def _indices(length: int, rate: float) -> Iterator[Integers]:
    return (np.arange(start, min(start + round(rate), length)) for start in range(0, length, round(rate)))


class _Cycles:
    """A stretch's cycles, taken to and fro. In a plain loop, a load that wanders would step at each join."""

    def __init__(self, rows: Floats, rate: float) -> None:
        from scipy.interpolate import CubicSpline  # slow to import

        self._period = rate / _frequency(rows[0], rate)
        self._count = int((rows.shape[1] - 1) / self._period)
        self._spline = CubicSpline(np.arange(rows.shape[1]), rows, axis=1)
        self._peaks = np.abs(rows).max(axis=1, keepdims=True)

    def before(self, samples: Integers) -> Floats:
        """Return the values so many samples before the first, within the stretch's own peaks."""
        cycle, within = np.divmod(-samples, self._period)
        turn = cycle % (2 * self._count)
        values = self._spline(np.minimum(turn, 2 * self._count - 1 - turn) * self._period + within)
        limited: Floats = np.clip(values, -self._peaks, self._peaks)
        return limited


def _frequency(voltage: Floats, rate: float) -> float:
    """Return the peak of the spectrum near the mains frequency."""
    windowed, turns = (voltage - voltage.mean()) * np.hanning(len(voltage)), np.arange(len(voltage)) / rate

    def size(hertz: float) -> float:
        return float(abs(windowed @ np.exp(-2j * np.pi * hertz * turns)))

    return float(max(max(_HERTZ, key=size) + np.arange(-0.2, 0.2, 0.002), key=size))
