"""What is played before and after a signal: a repeat of its own start or end, which ramps from or to 0 V."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hil.messages import Floats, Integers

RAMP = 0.5
"""Seconds that a ramp takes."""
HOLD = 1.0
"""Seconds for which the end is held, so that a meter can decide on the last edges."""
SHORTEST, LONGEST = 0.1, 0.5
"""Seconds of a signal's start or end that are repeated. The more, the more its noise varies."""
_COMPARED = 0.02  # seconds, a mains cycle


def lead_in(opening: Floats, rate: float, settle: float) -> Iterator[Floats]:
    """Yield the ramp and `settle` seconds, which lead into `opening`. Row 0 is a voltage."""
    period, length = _period(opening[0], rate), lead_in_length(rate, settle)
    for index in _indices(length, rate):
        yield opening[:, (index - length) % period] * ramp(index, rate)


def lead_in_length(rate: float, settle: float) -> int:
    return round((RAMP + settle) * rate)


def lead_out(closing: Floats, rate: float) -> Iterator[Floats]:
    """Yield the held end that follows `closing`, and its ramp."""
    period, length = _period(closing[0, ::-1], rate), round((HOLD + RAMP) * rate)
    for index in _indices(length, rate):
        yield closing[:, index % period - period] * ramp(length - 1 - index, rate)


def ramp(index: Integers, rate: float) -> Floats:
    """Return a raised cosine from 0 at index 0, and 1 after `RAMP`."""
    share: Floats = (1 - np.cos(np.pi * np.minimum(index / (RAMP * rate), 1))) / 2
    return share


def _indices(length: int, rate: float) -> Iterator[Integers]:
    return (np.arange(start, min(start + round(rate), length)) for start in range(0, length, round(rate)))


def _period(voltage: Floats, rate: float) -> int:
    """Return the whole cycles, in samples, after which the voltage is most like its start."""
    windows, least = sliding_window_view(voltage, round(_COMPARED * rate)), len(voltage) // 2
    return least + int(np.argmin([np.sum((each - windows[0]) ** 2) for each in windows[least:]]))
