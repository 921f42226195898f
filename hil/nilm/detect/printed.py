"""What the published detectors share: each searches the sliding power, and starts afresh after a gap."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from hil.messages import Block, Edge, Floats, Frame
from hil.nilm.power.sliding import SlidingPower


class Search(Protocol):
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

    def detect(self, frame: Frame) -> list[Edge]:
        block = frame.samples
        if not isinstance(block, Block):
            return []
        if block.start != self._stop:
            self._power, self._search = SlidingPower(self._rate), None
        self._stop = block.stop
        watts = self._power.push(block, frame.cycles)
        if not len(watts):
            return []
        self._search = self._search or self._begin(block.stop - len(watts))
        return self._search.extend(watts)


def window_sums(values: Floats, length: int) -> Floats:
    """The sum of every `length` consecutive values."""
    totals = np.concatenate([[0], np.cumsum(values)])
    sums: Floats = totals[length:] - totals[:-length]
    return sums
