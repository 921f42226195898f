"""Reads WAV and FLAC. Channels go by their number, and full scale is 1."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from soundfile import SoundFile

from hil.formats.waveforms.channels import Channels, Lazy
from hil.formats.waveforms.naming import FULL_SCALE, SIMULATED
from hil.nilm.power.mains import LOWEST_VOLTS


@contextmanager
def open_channels(path: Path) -> Iterator[Channels]:
    with SoundFile(path) as file:

        def read(channel: int, start: int, stop: int) -> Any:
            file.seek(start)
            return file.read(stop - start, always_2d=True)[:, channel]

        writer, _, listed = file.title.partition(": ")
        names = dict(enumerate(listed.split(","))) if writer == SIMULATED else {}
        samples = {
            names.get(n, str(n + 1)): Lazy(file.frames, partial(read, n)) for n in range(file.channels)
        }
        # Floats may be volts and amperes already.
        scaled = names or (
            file.subtype in ("FLOAT", "DOUBLE")
            and any((np.abs(block) > LOWEST_VOLTS).any() for block in file.blocks(2**16))
        )
        units = {} if scaled else dict.fromkeys(samples, FULL_SCALE)
        yield Channels(
            file.format, samples, dict.fromkeys(samples, file.samplerate), units, wired_rightly=bool(names)
        )
