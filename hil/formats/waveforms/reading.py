"""The one place that reads waveform recordings, whatever their format, as a stream of blocks and gaps."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import numpy as np

from hil.errors import InputError, in_file
from hil.formats.atomic import readable
from hil.formats.waveforms.channels import RecordingLayout
from hil.formats.waveforms.inspection import Summary, inspect
from hil.formats.waveforms.signals import Signals, choose
from hil.messages import Block, Gap

_MODULES = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat", ".gz"), "text"),
    **dict.fromkeys((".wav", ".flac"), "sound"),
    ".mat": "matlab",
    ".tdms": "tdms",
    ".lvm": "lvm",
    ".npz": "npz",
}
"""The module for each suffix. Each has `open_channels`, and is imported only when it is needed."""


@dataclass(frozen=True)
class Recording:
    rate: float
    duration: float
    blocks: Iterator[Block | Gap]
    inspect: Callable[[], Summary]
    """A function that reads it all once, and refuses it unless it is mains of the right polarity."""


@contextmanager
def open_recording(path: Path, layout: RecordingLayout) -> Iterator[Recording]:
    """Open a recording of any format. Missing rows, and samples that are not numbers, become gaps."""
    if (module := _MODULES.get(path.suffix.lower())) is None:
        raise InputError(f"{path}: a recording's name should end in one of {', '.join(_MODULES)}")
    with ExitStack() as stack:
        with reading(path):
            path.open("rb").close()  # the libraries word this failure badly
            channels = stack.enter_context(import_module(f"{__package__}.{module}").open_channels(path))
            signals = choose(channels, layout)

        def inspected() -> Summary:
            with reading(path):
                return inspect(signals, layout)

        yield Recording(
            signals.rate, signals.length / signals.rate, _stream(path, signals, channels.gaps), inspected
        )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever the block raises into an `InputError` that names the recording."""
    try:
        with readable(path), in_file(path):
            yield
    except InputError:
        raise
    except Exception as error:  # the formats' libraries raise all sorts on a damaged file
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: is damaged, or is no {path.suffix} recording: {cause}") from error


def _stream(path: Path, signals: Signals, listed: tuple[Gap, ...]) -> Iterator[Block | Gap]:
    reached, chunks = 0, signals.chunks()
    while True:
        with reading(path):
            if (chunk := next(chunks, None)) is None:
                return
        offset, voltage, legs = chunk
        if offset > reached:
            yield Gap(reached, offset, "the file has no rows there")
        current, reached = legs.sum(axis=0), offset + len(voltage)
        valid = np.isfinite(voltage) & np.isfinite(current)
        changes = np.flatnonzero(valid[1:] != valid[:-1]) + 1
        for first, last in pairwise([0, *changes.tolist(), len(valid)]):
            start = offset + first
            if valid[first]:
                yield Block(start, voltage[first:last], current[first:last])
            else:
                causes = (gap.cause for gap in listed if gap.start <= start < gap.stop)
                yield Gap(start, offset + last, next(causes, "the file has no values there"))
