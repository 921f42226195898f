"""Active power at every sample, averaged over the mains cycle that ends there."""

import numpy as np

from hil.messages import Block, Cycles, Floats
from hil.nilm.power.cycles import LOWEST_HERTZ


class SlidingPower:
    """The mean power over a sliding cycle, for one unbroken run of samples.

    The cycle is as long as the last one measured, to a fraction of a
    sample, so there is no power until the first has been."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._history = int(rate / LOWEST_HERTZ) + 2
        self._products: Floats = np.empty(0)
        self._period: Floats = np.empty(0)

    def push(self, block: Block, cycles: Cycles) -> Floats:
        """The watts at the block's last samples, given the cycles that it completed."""
        products = np.concatenate([self._products, block.voltage * block.current])
        periods = np.concatenate([self._period, (cycles.end - cycles.start) * self._rate])
        since = np.append([block.start] * len(self._period), np.rint(cycles.known_at * self._rate))
        self._products, self._period = products[-self._history :], periods[-1:]
        period = np.repeat(periods, np.diff(since, append=block.stop).astype(int))
        energy = np.concatenate([[0], np.cumsum(products)])
        ends = np.arange(len(energy) - len(period), len(energy))
        watts: Floats = (energy[ends] - np.interp(ends - period, np.arange(len(energy)), energy)) / period
        return watts
