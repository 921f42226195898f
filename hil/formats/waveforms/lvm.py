"""Reads LabVIEW's measurement files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hil.errors import InputError
from hil.extras import missing_extra
from hil.formats.waveforms.channels import Channels, check_size
from hil.messages import Floats

MOST_MEGABYTES = 30
_TIME = "X_Value"
_ROUNDING = 5e-7  # seconds, of a period that is written with six decimals


@contextmanager
def open_channels(path: Path) -> Iterator[Channels]:
    try:
        import lvm_read
    except ImportError as error:
        raise InputError(missing_extra(f"{path}: LVM", "lvm")) from error
    check_size(path, path.stat().st_size, MOST_MEGABYTES, "have LabVIEW write TDMS")
    # `lvm_read.read` would run a pickle that lies beside the file.
    file = lvm_read.read_str(path.read_text(encoding="utf-8-sig", errors="replace"))
    first, *rest = segments = [file[number] for number in range(file["Segments"])]
    names = first["Channel names"]
    if any(segment["Channel names"] != names for segment in rest):
        raise InputError(f"{path}: its segments have different channels; save them apart")
    columns = np.concatenate(
        [segment["data"][:, : len(names) - ("Comment" in names)] for segment in segments]
    )
    samples = {name: columns[:, names.index(name)] for name in names if name not in ("", "Comment")}
    signals = [name for name in samples if name != _TIME]
    periods = [period for period in first.get("Delta_X", ()) if period > 0]
    if _TIME in samples and np.isfinite(samples[_TIME]).any():
        periods = []  # LabVIEW writes 1 s where it knows none, and rounds the others
    elif periods and (pauses := _pauses(segments, periods[0])).any():
        lengths = [len(segment["data"]) for segment in segments]
        samples[_TIME] = periods[0] * np.arange(len(columns)) + pauses.cumsum().repeat(lengths)
    rates = {name: round(1 / period, 9) for name, period in zip(signals, periods, strict=False)}
    labels = zip(names[names[0] == _TIME :], first.get("Y_Unit_Label", ()), strict=False)
    yield Channels("LVM", samples, rates, {name: unit for name, unit in labels if name in signals})


def _pauses(segments: Sequence[dict[str, Any]], period: float) -> Floats:
    """Return the seconds before each segment in which nothing was sampled."""
    rows = np.array([0, *(len(segment["data"]) for segment in segments[:-1])])
    starts = [segment.get("X0", [0])[0] for segment in segments]
    late = np.diff(starts, prepend=starts[0]) - rows * period
    return np.where(late > period + rows * _ROUNDING, late, 0.0)
