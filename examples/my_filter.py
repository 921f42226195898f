from dataclasses import replace

import numpy as np

import hil


class Smooth:
    """Replaces the current with its moving average, as a meter's anti-aliasing filter would."""

    def __init__(self, rate: float, *, milliseconds: float = 1.0) -> None:
        self.taps = max(round(rate * milliseconds / 1000), 1)
        self.recent, self.position = np.empty(0), -1

    def filter_block(self, block: hil.Block) -> hil.Block:
        if block.start != self.position:  # the first block, or the first after a gap
            self.recent = np.full(self.taps - 1, block.current[0])
        current = np.concatenate([self.recent, block.current])
        self.recent, self.position = current[len(block.current) :], block.stop
        return replace(block, current=np.convolve(current, np.full(self.taps, 1 / self.taps), "valid"))
