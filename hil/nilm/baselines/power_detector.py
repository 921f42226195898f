"""What the published detectors share: each searches the sliding power, and starts afresh after a gap."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from hil.messages import Block, Cycles, Edge, Floats, Frame, Statistic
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


class Search(Protocol):
    statistics: list[Statistic]
    """The list to which it adds what it weighs."""

    def extend(self, watts: Floats) -> list[Edge]:
        """The edges that these next samples of power reveal."""


class PowerDetector:
    """A detector on sliding power. `begin` makes the search of an unbroken run, from its first index."""

    def __init__(self, rate: float, begin: Callable[[int], Search]) -> None:
        self._rate = rate
        self._begin = begin
        self._power = SlidingPower(rate)
        self._search: Search | None = None
        self._stop = 0
        self._statistics: list[Statistic] = []

    def detect(self, frame: Frame) -> list[Edge]:
        block, self._statistics = frame.samples, []
        if not isinstance(block, Block):
            return []
        if block.start != self._stop:
            self._power, self._search = SlidingPower(self._rate), None
        self._stop = block.stop
        watts = self._power.push(block, frame.cycles)
        if not len(watts):
            return []
        self._search = self._search or self._begin(block.stop - len(watts))
        self._search.statistics = self._statistics
        return self._search.extend(watts)

    def statistics(self) -> list[Statistic]:
        """Return what it weighed in the last frame."""
        return self._statistics


def window_sums(values: Floats, length: int) -> Floats:
    """The sum of every `length` consecutive values."""
    totals = np.concatenate([[0], np.cumsum(values)])
    sums: Floats = totals[length:] - totals[:-length]
    return sums
