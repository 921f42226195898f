"""Means on the grid of readings, from mains cycles."""

import numpy as np

from hil.messages import READING_PERIOD, Floats, Frame, Integers


class ReadingGrid:
    """Averages cycles into readings. One that is mostly in a gap is left out, so a gap holds no energy."""

    def __init__(self, columns: int) -> None:
        self._held = np.empty((0, 2 + columns))  # each cycle's start, end and values
        self._next = 0

    def add(self, frame: Frame, values: Floats) -> tuple[Integers, Floats]:
        """Return the numbers and means of the readings that these `values`, a row a cycle, finish."""
        held = self._held = np.vstack(
            [self._held, np.column_stack([frame.cycles.start, frame.cycles.end, values])]
        )
        last = frame.samples is None
        if not len(held) or not (last or held[-1, 1] >= (self._next + 1) * READING_PERIOD):
            return np.empty(0, np.int64), held[:0, 2:]
        touched = np.unique(held[:, :2] // READING_PERIOD).astype(np.int64)
        numbers = touched[(touched >= self._next) & (last | ((touched + 1) * READING_PERIOD <= held[-1, 1]))]
        seconds, weighted = held[:, 1] - held[:, 0], np.column_stack([np.ones(len(held)), held[:, 2:]])
        sums = np.cumsum(weighted * seconds[:, None], axis=0)
        bounds = np.array([numbers, numbers + 1]) * READING_PERIOD
        rows = np.minimum(held[:, 1].searchsorted(bounds), len(held) - 1)
        beyond = np.minimum(np.maximum(held[rows, 1] - bounds, 0), seconds[rows])
        before, after = sums[rows] - weighted[rows] * beyond[..., None]
        covered = after[:, 0] - before[:, 0]
        whole = covered >= READING_PERIOD / 2
        self._next = max(self._next, int(numbers.max(initial=-1)) + 1)
        self._held = held[held[:, 1].searchsorted(self._next * READING_PERIOD) :]
        return numbers[whole], (after - before)[whole, 1:] / covered[whole, None]
