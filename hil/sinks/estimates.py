"""The sinks that sum a recording's estimates up, and write them as CSV. Neither keeps a row."""

import csv
import gzip
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import numpy as np

from hil.errors import InputError
from hil.formats.atomic import replacing, writing
from hil.formats.delimited import as_text
from hil.messages import READING_PERIOD, Frame, StreamInfo
from hil.protocols import Sink
from hil.scoring.homes import OTHER


class EnergyCounter(Sink):
    """Adds up the estimated energy of these appliances, and of `other`."""

    name, lossless = "energy", True

    def __init__(self, appliances: Sequence[str]) -> None:
        self.watt_hours = dict.fromkeys((*appliances, OTHER), 0.0)

    def on_frame(self, frame: Frame) -> None:
        if (estimate := frame.estimate) is not None:
            sums = (*estimate.watts.sum(axis=0), estimate.other.sum())
            for name, watts in zip((*estimate.appliances, OTHER), sums, strict=True):
                self.watt_hours[name] += float(watts) * estimate.period / 3600


class EstimateWriter(Sink):
    """Writes a row for each reading: its time, and the watts of these appliances and `other`."""

    name, lossless = "estimates", True

    def __init__(self, path: Path, file: TextIO, appliances: Sequence[str]) -> None:
        self._path, self._appliances, self._written = path, appliances, 0
        self._csv = csv.writer(file, lineterminator="\n")
        self._csv.writerow(["time", *map(as_text, appliances), OTHER])

    def on_start(self, stream: StreamInfo) -> None:
        self._readings = int((stream.length or 0) / stream.rate / READING_PERIOD + 1e-6)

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
    if taken := {"time", OTHER}.intersection(appliances):
        raise InputError(f"{path}: has its own column {min(taken)!r}; teach that appliance by another name")
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with replacing(path) as temporary, opener(temporary, "wt", encoding="utf-8", newline="") as file:
        yield EstimateWriter(path, file, appliances)
