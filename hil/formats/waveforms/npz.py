"""Reads NumPy's archives in slices. `numpy.load` would unpack a whole array at once."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from hil.formats.waveforms.channels import Channels, Lazy, is_vector, of_variables
from hil.formats.waveforms.naming import CLIP_KEY


@contextmanager
def open_channels(path: Path) -> Iterator[Channels]:
    with ZipFile(path) as archive, ExitStack() as members:
        arrays = {
            name.removesuffix(".npy"): _vector(members.enter_context(archive.open(name)))
            for name in archive.namelist()
            if name.endswith(".npy")
        }
        channels = of_variables("npz", {name: array for name, array in arrays.items() if array is not None})
        yield replace(channels, wired_rightly=True) if CLIP_KEY in arrays else channels


def _vector(member: IO[bytes]) -> Lazy | None:
    read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(member)
    first = member.tell()

    def read(start: int, stop: int) -> Any:
        member.seek(first + start * dtype.itemsize)
        return np.frombuffer(member.read((stop - start) * dtype.itemsize), dtype, stop - start)

    return Lazy(math.prod(shape), read) if is_vector(shape) else None
