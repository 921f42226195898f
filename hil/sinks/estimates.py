"""The sinks that sum estimates up, hold them and write them as CSV. None grows with the stream's length."""

import csv
import gzip
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import numpy as np

from hil.formats.atomic import replacing, writing
from hil.formats.delimited import as_text
from hil.messages import READING_PERIOD, Estimate, Floats, Frame, Integers, StreamInfo, Truth, Usage
from hil.protocols import Sink
from hil.scoring.homes import OTHER
from hil.tabular import headings

MOST_ROWS = 2**17
"""The rows of a usage that is held: 3.6 hours of waveforms."""


class EnergyCounter(Sink):
    """Adds up the estimated energy of these appliances, and of `other`."""

    name, lossless = "energy", True

    def __init__(self, appliances: Sequence[str]) -> None:
        self.watt_hours = dict.fromkeys((*headings(appliances, [OTHER]), OTHER), 0.0)

    def on_frame(self, frame: Frame) -> None:
        if (estimate := frame.estimate) is not None:
            sums = (*estimate.watts.sum(axis=0), estimate.other.sum())
            for name, watts in zip((*headings(estimate.appliances, [OTHER]), OTHER), sums, strict=True):
                self.watt_hours[name] += float(watts) * estimate.period / 3600


class UsageCollector(Sink):
    """Holds the estimated and the true watts over time."""

    name, lossless = "usage", True

    def __init__(self) -> None:
        self._estimated, self._true = _Means(0), _Means(0)

    def on_start(self, stream: StreamInfo) -> None:
        self._estimated, self._true = _Means(stream.start), _Means(stream.start)

    def on_frame(self, frame: Frame) -> None:
        if frame.estimate is not None:
            self._estimated.add(frame.estimate, frame.estimate.other)

    def on_truth(self, truth: Truth) -> None:
        if isinstance(truth, Usage):
            self._true.add(truth, np.zeros(len(truth.time)))

    def estimated(self) -> Estimate | None:
        return self._estimated.result()

    def true(self) -> Usage | None:
        own = self._true.result()
        return own and Usage(own.time, own.period, own.appliances, own.watts, own.stages)


class _Means:
    """Readings in at most `MOST_ROWS` rows. Each has its readings' mean watts and highest stage."""

    def __init__(self, start: float) -> None:
        self._start, self._period, self._halvings = start, 0.0, 0
        self._counts, self._other = np.zeros(2), np.zeros(2)
        self._sums: dict[str, Floats] = {}
        self._stages: dict[str, Integers] = {}

    def add(self, usage: Usage, other: Floats) -> None:
        self._period = usage.period
        readings = np.rint((usage.time - self._start) / usage.period).astype(np.int64)
        while readings.max(initial=0) >> self._halvings >= MOST_ROWS:
            self._halve()
        rows = readings >> self._halvings
        if (needed := int(rows.max(initial=0))) >= len(self._counts):
            self._grow(min(2 * needed, MOST_ROWS))
        np.add.at(self._counts, rows, 1.0)
        np.add.at(self._other, rows, other)
        for name, watts, stages in zip(usage.appliances, usage.watts.T, usage.stages.T, strict=True):
            if name not in self._sums:
                size = len(self._counts)
                self._sums[name], self._stages[name] = np.zeros(size), np.zeros(size, np.int64)
            np.add.at(self._sums[name], rows, watts)
            np.maximum.at(self._stages[name], rows, stages)

    def _grow(self, size: int) -> None:
        for column in (self._counts, self._other, *self._sums.values(), *self._stages.values()):
            column.resize(size, refcheck=False)  # with zeros; no view of it is kept

    def _halve(self) -> None:
        self._grow(MOST_ROWS)
        self._halvings += 1
        sums = self._counts, self._other, *self._sums.values()
        for join, columns in ((np.add, sums), (np.maximum, self._stages.values())):
            for column in columns:
                column[: MOST_ROWS // 2], column[MOST_ROWS // 2 :] = join(column[::2], column[1::2]), 0

    def result(self) -> Estimate | None:
        if not len(rows := np.flatnonzero(self._counts)):
            return None
        period, counts, shape = self._period * 2**self._halvings, self._counts[rows], (-1, len(rows))
        watts = np.array([own[rows] / counts for own in self._sums.values()]).reshape(shape).T
        stages = np.array([own[rows] for own in self._stages.values()], np.int64).reshape(shape).T
        time = (self._start + rows * period).round(6)
        return Estimate(time, period, tuple(self._sums), watts, stages, self._other[rows] / counts)


class EstimateWriter(Sink):
    """Writes a row for each reading: its time, and the watts of these appliances and `other`."""

    name, lossless = "estimates", True

    def __init__(self, path: Path, file: TextIO, appliances: Sequence[str]) -> None:
        self._path, self._appliances, self._written = path, appliances, 0
        self._csv = csv.writer(file, lineterminator="\n")
        self._csv.writerow(["time", *map(as_text, headings(appliances, ["time", OTHER])), OTHER])

    def on_start(self, stream: StreamInfo) -> None:
        self._readings = int((stream.length or 0) / stream.rate / READING_PERIOD + 1e-6)
        if span := stream.span:
            self._written, last = (
                math.ceil(time / READING_PERIOD - 1e-5) for time in (span.start, span.stop)
            )
            self._readings = min(self._readings, last)

    def on_frame(self, frame: Frame) -> None:
        if (estimate := frame.estimate) is not None:
            watts = np.zeros((len(estimate.time), len(self._appliances) + 1))
            watts[:, list(map(self._appliances.index, estimate.appliances))] = estimate.watts
            watts[:, -1] = estimate.other
            rows = (watts.round(3) + 0.0).tolist()  # adding zero turns -0.0 into 0.0
            with writing(self._path):
                for time, row in zip(estimate.time.tolist(), rows, strict=True):
                    self._skip_to(round(time / READING_PERIOD))
                    self._write(row)

    def on_end(self) -> None:
        with writing(self._path):
            self._skip_to(self._readings)

    def _skip_to(self, reading: int) -> None:
        """Write empty cells for the readings that were not measured."""
        while self._written < reading:
            self._write([""] * (len(self._appliances) + 1))

    def _write(self, cells: Sequence[object]) -> None:
        self._csv.writerow([round(self._written * READING_PERIOD, 6), *cells])
        self._written += 1


@contextmanager
def writing_estimates(path: Path, appliances: Sequence[str]) -> Iterator[EstimateWriter]:
    """Yield the sink for a file, which appears only if the block ends well. A name in .gz is gzipped."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with replacing(path) as temporary, opener(temporary, "wt", encoding="utf-8", newline="") as file:
        yield EstimateWriter(path, file, appliances)
