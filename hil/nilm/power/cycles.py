"""Cuts the samples into mains cycles and measures each one's power and harmonics.

A cycle rarely holds a whole number of samples, and a whole-sample average would ripple by more than a lamp
draws. So cycle edges are fractional, and the harmonics are fitted by least squares at each cycle's own
frequency: x(θ) = X₀ + √2 Σ Re(Xₕ exp(jhθ)), where the voltage's fundamental is cos θ.
"""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hil.messages import Block, Cycles, Floats, Integers, Phasors, Samples

HARMONICS = 15
LOWEST_HERTZ, HIGHEST_HERTZ = 40.0, 70.0

_TYPICAL_HERTZ = 55.0  # near enough to either mains for the short arc around a crossing
_CROSSING_SECONDS = 0.0015
_LIVE_VOLTS = 2.0  # a dead line's noise crosses zero too
_PERIOD_STEP = 1e-4  # periods this close share one fitting matrix

NO_CYCLES = Cycles(
    start=np.empty(0),
    end=np.empty(0),
    known_at=np.empty(0),
    watts=np.empty(0),
    voltage=np.empty((0, HARMONICS + 1), complex),
    current=np.empty((0, HARMONICS + 1), complex),
)


class CycleMeter:
    _voltage: Floats
    _current: Floats
    _last_crossing: Floats

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._reach = max(2, round(rate * _CROSSING_SECONDS))
        self._restart(0)

    def measure(self, samples: Samples | None) -> Cycles:
        """The cycles that these samples complete. No cycle spans a gap."""
        if not isinstance(samples, Block):
            self._restart(0)
            return NO_CYCLES
        if samples.start != self._origin + len(self._voltage):
            self._restart(samples.start)
        self._voltage = np.concatenate([self._voltage, samples.voltage])
        self._current = np.concatenate([self._current, samples.current])
        crossings, known = self._find_crossings()
        crossings = np.concatenate([self._last_crossing, crossings])
        cycles = self._fit(crossings[:-1], crossings[1:], known[1 - len(self._last_crossing) :])
        self._last_crossing = crossings[-1:]
        spent = max(len(self._voltage) - int(self._rate / LOWEST_HERTZ) - 3 * self._reach, 0)
        self._origin += spent
        self._voltage, self._current = self._voltage[spent:], self._current[spent:]
        return cycles

    def _restart(self, start: int) -> None:
        self._origin = start
        self._unsearched = start + self._reach
        self._last_rise = -np.inf
        self._last_crossing = np.empty(0)
        self._voltage = np.empty(0)
        self._current = np.empty(0)

    def _find_crossings(self) -> tuple[Floats, Integers]:
        """New rising zero crossings in fractional samples, and the last sample that each one needed."""
        voltage, reach = self._voltage, self._reach
        first, stop = self._unsearched - self._origin, len(voltage) - reach + 1
        if stop <= first:
            return np.empty(0), np.empty(0, np.int64)
        self._unsearched = self._origin + stop
        negative = voltage[first - 1 : stop] < 0
        rises = first + np.flatnonzero(negative[:-1] & ~negative[1:])
        rises = rises[(voltage[rises - reach] < -_LIVE_VOLTS) & (voltage[rises + reach - 1] > _LIVE_VOLTS)]
        if len(rises):
            # Noise makes one crossing chatter; its first rise stands for all.
            apart = np.diff(rises + self._origin, prepend=self._last_rise) > 3 * reach
            self._last_rise = float(rises[-1] + self._origin)
            rises = rises[apart]
        offsets, turn = np.arange(-reach, reach), 2 * np.pi * _TYPICAL_HERTZ / self._rate
        around, angles = voltage[rises[:, None] + offsets], (offsets + 0.5) * turn
        level, slope = (
            (around * wave).sum(axis=1) / (wave @ wave) for wave in (np.cos(angles), np.sin(angles))
        )
        shift = np.clip(-np.arctan2(level, slope) / turn, -reach / 2, reach / 2)
        rises = rises + self._origin
        return rises - 0.5 + shift, rises + reach - 1

    def _fit(self, start: Floats, end: Floats, known: Integers) -> Cycles:
        period = end - start
        is_mains = (period > self._rate / HIGHEST_HERTZ) & (period < self._rate / LOWEST_HERTZ)
        if not is_mains.any():
            return NO_CYCLES
        start, end, known = start[is_mains], end[is_mains], known[is_mains]
        first = np.ceil(start).astype(np.int64) - self._origin
        steps = np.round(np.log(end - start) / _PERIOD_STEP).astype(np.int64)
        fitted = np.empty((2, len(start), 2 * (HARMONICS + 1)))
        for step in set(steps.tolist()):
            matrix, rows = _fitting_matrix(step), np.flatnonzero(steps == step)
            for channel, signal in enumerate((self._voltage, self._current)):
                fitted[channel, rows] = sliding_window_view(signal, len(matrix))[first[rows]] @ matrix
        voltage, current = _turn_to_voltage(fitted.view(np.complex128))
        watts = (voltage[:, 1:] * current[:, 1:].conj()).real.sum(axis=1)  # without the sensors' offsets
        return Cycles(start / self._rate, end / self._rate, known / self._rate, watts, voltage, current)


@lru_cache(maxsize=256)
def _fitting_matrix(step: int) -> Floats:
    """Takes one period's samples to the real and imaginary parts of its phasors, interleaved."""
    period = np.exp(step * _PERIOD_STEP)
    count = round(period)
    highest = min(HARMONICS, int(period / 2 - 0.75))
    angles = np.outer(np.arange(count), np.arange(highest + 1)) * (2 * np.pi / period)
    basis = (np.sqrt(2) * np.exp(-1j * angles)).view(np.float64)
    basis[:, 0] = 1
    gram = basis.T @ basis
    gram[1, 1] = 1  # the mean has no imaginary part
    matrix = np.zeros((count, 2 * (HARMONICS + 1)))
    matrix[:, : basis.shape[1]] = basis @ np.linalg.inv(gram)
    return matrix


def _turn_to_voltage(phasors: Phasors) -> Phasors:
    turns = np.ones(phasors.shape[1:], complex)
    turns[:, 1:] = np.exp(-1j * np.angle(phasors[0, :, 1:2]))
    turned: Phasors = phasors * np.cumprod(turns, axis=1)
    return turned
