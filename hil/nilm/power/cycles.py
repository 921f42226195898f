"""Cuts the samples into mains cycles and measures each one's power and harmonics.

A cycle rarely holds a whole number of samples, and a whole-sample average would ripple by more than a lamp
draws. So cycle edges are fractional, and the harmonics are fitted by least squares at each cycle's own
frequency: x(θ) = X₀ + √2 Σ Re(Xₕ exp(jhθ)), where the voltage's fundamental is cos θ.
"""

from bisect import bisect_left, bisect_right
from functools import lru_cache

import numpy as np

from hil.messages import Block, Cycles, Floats, Integers, Phasors, Samples
from hil.nilm.power.clipping import restore_crests

HARMONICS = 15
LOWEST_HERTZ, HIGHEST_HERTZ = 40.0, 70.0

_TYPICAL_HERTZ = 55.0  # near enough to either mains for the short arc around a crossing
_CROSSING_SECONDS = 0.0015
_LIVE_VOLTS = 2.0  # a dead line's noise crosses zero too
_PERIOD_STEP = 1e-4  # periods this close share one fitting matrix
_ORDERS = np.arange(HARMONICS + 1, dtype=complex)

NO_CYCLES = Cycles(
    start=np.empty(0),
    end=np.empty(0),
    known_at=np.empty(0),
    watts=np.empty(0),
    voltage=np.empty((0, HARMONICS + 1), complex),
    current=np.empty((0, HARMONICS + 1), complex),
)


class CycleMeter:
    """A power meter. Its numpy calls are few, since on short blocks they are nearly all of its cost."""

    _last_crossing: Floats

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._reach = max(2, round(rate * _CROSSING_SECONDS))
        self._margin = int(rate / LOWEST_HERTZ) + 3 * self._reach  # the most samples that a cycle needs
        self._turn = 2 * np.pi * _TYPICAL_HERTZ / rate
        angles = (np.arange(-self._reach, self._reach) + 0.5) * self._turn
        self._arcs = np.array([[wave / (wave @ wave)] for wave in (np.cos(angles), np.sin(angles))])
        self._restart(0)

    def measure(self, samples: Samples | None) -> Cycles:
        """The cycles that these samples complete. No cycle spans a gap."""
        if not isinstance(samples, Block):
            self._restart(0)
            return NO_CYCLES
        if samples.start != self._stop:
            self._restart(samples.start)
        self._take(samples)
        rises = self._find_rises()
        if not len(rises):
            return NO_CYCLES
        crossings = np.concatenate([self._last_crossing, self._crossings(rises)])
        self._last_crossing = crossings[-1:]
        return self._cycles(crossings[:-1], crossings[1:], rises + (self._reach - 1))

    def _restart(self, start: int) -> None:
        self._stop, self._unsearched = start, start + self._reach
        self._last_rise, self._last_crossing = np.array([start - self._margin]), np.array([-np.inf])
        self._signals, self._clipped = np.zeros((2, 2 * self._margin)), np.empty(0, np.int64)

    def _take(self, block: Block) -> None:
        """Lay out voltage and current from `_origin`: a margin of the past, the block, and a spare margin."""
        margin, count = self._margin, len(block.voltage)
        self._origin, self._stop = block.start - margin, block.start + count
        if len(self._clipped) or len(block.clipped):
            self._clipped = np.append(self._clipped[self._clipped >= self._origin], block.clipped)
        signals = np.empty((2, count + 2 * margin))
        signals[:, :margin] = self._signals[:, -2 * margin : -margin]
        signals[0, margin:-margin], signals[1, margin:-margin] = block.voltage, block.current
        self._signals, (row, sample) = signals, signals.strides
        # Both signals from each sample on, as `sliding_window_view` gives them ten times as slowly.
        self._windows: Floats = np.ndarray(
            (count + margin, 2, margin), float, signals, 0, (sample, row, sample)
        )

    def _find_rises(self) -> Integers:
        """The first sample after each new rising zero crossing."""
        voltage, reach, unsearched = self._signals[0], self._reach, self._unsearched
        self._unsearched = max(self._stop - reach + 1, unsearched)
        first = unsearched - self._origin
        negative = voltage[first - 1 : self._unsearched - self._origin] < 0
        rises = (negative[:-1] > negative[1:]).nonzero()[0]
        before, after = voltage[first - reach :], voltage[first + reach - 1 :]
        rises = rises[(before[rises] < -_LIVE_VOLTS) & (after[rises] > _LIVE_VOLTS)] + unsearched
        # Noise makes one crossing chatter; its first rise stands for all.
        chain = np.concatenate([self._last_rise, rises])
        self._last_rise = chain[-1:]
        apart: Integers = rises[rises - chain[:-1] > 3 * reach]
        return apart

    def _crossings(self, rises: Integers) -> Floats:
        """In fractional samples, where the arc of a sine that fits the voltage around each rise is zero."""
        reach = self._reach
        fit = np.vecdot(self._arcs, self._windows[rises - (self._origin + reach), 0, : 2 * reach])
        early = np.arctan2(fit[0], fit[1]) / self._turn
        crossings: Floats = rises - 0.5 - np.minimum(np.maximum(early, -reach / 2), reach / 2)
        return crossings

    def _cycles(self, start: Floats, end: Floats, known: Integers) -> Cycles:
        """The cycles between those of these crossings that lie as far apart as the mains' do."""
        rate, period = self._rate, end - start
        order, shortest, longest = period.argsort(), rate / HIGHEST_HERTZ, rate / LOWEST_HERTZ
        if not shortest < period[order[0]] <= period[order[-1]] < longest:
            mains = (period > shortest) & (period < longest)
            return self._cycles(start[mains], end[mains], known[mains]) if mains.any() else NO_CYCLES
        fitted = self._fit(start[order], period[order]).take(order.argsort(), axis=1)
        watts = np.vecdot(fitted[0, :, 2:], fitted[1, :, 2:])  # without the sensors' offsets
        phasors = fitted.view(np.complex128)
        phasors *= np.sign(phasors[0, :, 1:2]).conj() ** _ORDERS  # turns the voltage onto the real axis
        return Cycles(start / rate, end / rate, known / rate, watts, phasors[0], phasors[1])

    def _fit(self, start: Floats, period: Floats) -> Floats:
        """Both signals' phasors, as `_fitting_matrix` gives them, of cycles in order of period."""
        steps = np.rint(np.log(period) / _PERIOD_STEP).tolist()
        first = np.ceil(start).astype(np.int64) - self._origin
        samples = self._windows[first, :, : len(_fitting_matrix(steps[-1]))].reshape(2 * len(steps), -1)
        if len(self._clipped):
            self._restore(samples[1::2], first, np.exp(np.array(steps) * _PERIOD_STEP))
        fitted = np.empty((len(samples), 2 * (HARMONICS + 1)))
        for step in set(steps):
            matrix = _fitting_matrix(step)
            rows = slice(2 * bisect_left(steps, step), 2 * bisect_right(steps, step))
            np.matmul(samples[rows, : len(matrix)], matrix, out=fitted[rows])
        return fitted.reshape(len(steps), 2, -1).swapaxes(0, 1)

    def _restore(self, currents: Floats, first: Integers, periods: Floats) -> None:
        """Restore the crests of the cycles that clipped. Each row begins at its `first` of `_signals`."""
        marks = np.zeros(self._signals.shape[1], bool)
        marks[self._clipped - self._origin] = True
        for current, start, period in zip(currents, first.tolist(), periods.tolist(), strict=True):
            if (clipped := marks[start : start + round(period)]).any():
                restore_crests(current[: len(clipped)], clipped, period)


def waves(phasors: Phasors, angles: Floats) -> Floats:
    """Return each row of phasors as a wave, at these radians from the voltage's rising zero crossing."""
    orders = np.arange(phasors.shape[-1])[:, None]
    # The phasors' angles count from the voltage's crest, a quarter of a cycle later.
    turning = np.where(orders, np.sqrt(2), 1) * np.exp(1j * orders * (angles - np.pi / 2))
    return np.ascontiguousarray((phasors @ turning).real)


@lru_cache(maxsize=256)
def _fitting_matrix(step: float) -> Floats:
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
