"""What `hil simulate` writes other than waveforms: the labels beside a file, a meter's table, and windows."""

import math
from dataclasses import fields
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.formats.atomic import replacing
from hil.formats.outputs import OutputKind
from hil.formats.waveforms.reading import reading
from hil.nilm.identify.windows import Windows

_WRITING = 5.0  # seconds from a recording's last write to that of its labels
LABELS = OutputKind("labels from `hil simulate`", rb"time,direction,appliance,stage")
WINDOWS = OutputKind("a data set of windows from `hil simulate`", rb"PK.{28}hil_windows", (".npz",))


def labels_beside(recording: Path) -> Path:
    """Return the path of a file's labels. It keeps the suffix, since two formats may hold different seeds."""
    return recording.with_name(f"{recording.name}.labels.csv")


def claim_labels(recording: Path) -> None:
    """Refuse to replace labels that we did not write, or that were edited after their recording was made."""
    LABELS.claim(labels := labels_beside(recording))
    made = recording.stat().st_mtime if recording.is_file() else -math.inf
    if LABELS.describes(labels) and labels.stat().st_mtime > made + _WRITING:
        raise InputError(f"{labels}: may have been edited; choose another name, or remove these labels")


def claim_table(path: Path) -> None:
    """Refuse to replace a table that we did not write. Ours looks like any, but is older than its labels."""
    labels = labels_beside(path)
    ours = path.is_file() and LABELS.describes(labels) and path.stat().st_mtime <= labels.stat().st_mtime
    OutputKind("a table from `hil simulate`", b"time,mains," if ours else b"(?!)", (".csv",)).claim(path)


def write_windows(path: Path, windows: Windows) -> None:
    arrays = {each.name: getattr(windows, each.name) for each in fields(windows)}
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, hil_windows=1, **arrays)


def read_windows(path: Path) -> Windows:
    with reading(path), np.load(path) as arrays:
        return Windows(*(arrays[each.name] for each in fields(Windows)))
