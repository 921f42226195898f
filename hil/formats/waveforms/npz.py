"""Reads NumPy's archives in slices. `numpy.load` would unpack a whole array at once."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from hil.formats.waveforms.channels import Channels, Lazy, is_vector, of_variables
from hil.formats.waveforms.naming import CLIP_KEY
from hil.messages import LINES


@contextmanager
def open_channels(path: Path) -> Iterator[Channels]:
    with ZipFile(path) as archive, ExitStack() as members:
        arrays = dict(
            vector
            for name in archive.namelist()
            if name.endswith(".npy")
            for vector in _vectors(name.removesuffix(".npy"), members.enter_context(archive.open(name)))
        )
        channels = of_variables("npz", arrays)
        yield replace(channels, wired_rightly=True) if CLIP_KEY in arrays else channels


def _vectors(name: str, member: IO[bytes]) -> Iterator[tuple[str, Lazy]]:
    """Yield an array that is a vector, or its row for each line of the supply. Dates become seconds."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
    shape, by_column, dtype = read_header(member)
    first = member.tell()

    def read(start: int, stop: int) -> Any:
        member.seek(first + start * dtype.itemsize)
        return np.frombuffer(member.read((stop - start) * dtype.itemsize), dtype, stop - start)

    def seconds(start: int, stop: int) -> Any:
        return (read(start, stop) - zero) / np.timedelta64(1, "s")

    def line(row: int, start: int, stop: int) -> Any:
        if (shape[0] == lines) == by_column:  # the lines' samples are interleaved
            return read(start * lines, stop * lines)[row::lines]
        return read(row * length + start, row * length + stop)

    if is_vector(shape):
        zero = read(0, 1) if dtype.kind in "Mm" and all(shape) else None
        yield name, Lazy(math.prod(shape), read if zero is None else seconds)
    elif dtype.kind in "iuf" and len(shape) == 2 and 0 < min(shape) <= len(LINES):
        lines, length = sorted(shape)
        yield from ((f"{name} {LINES[row]}", Lazy(length, partial(line, row))) for row in range(lines))
