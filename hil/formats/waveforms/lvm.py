"""Reads LabVIEW's measurement files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from hil.errors import InputError
from hil.extras import missing_extra
from hil.formats.waveforms.channels import Channels, check_size
from hil.formats.waveforms.timeline import tidy_rate
from hil.messages import Floats

MOST_MEGABYTES = 30
_TIME = "X_Value"
_ROUNDING = 5e-7  # seconds, of a period that is written with six decimals
_CLOCK_JITTER = 0.05  # seconds, of a start that a computer's clock gave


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
    elif periods:
        lengths = [len(segment["data"]) for segment in segments]
        period, pauses = _timing(segments, lengths, periods[0])
        periods = [period if each == periods[0] else each for each in periods]
        if pauses.any():
            samples[_TIME] = period * np.arange(len(columns)) + pauses.cumsum().repeat(lengths)
    rates = {name: round(1 / period, 9) for name, period in zip(signals, periods, strict=False)}
    labels = zip(names[names[0] == _TIME :], first.get("Y_Unit_Label", ()), strict=False)
    yield Channels("LVM", samples, rates, {name: unit for name, unit in labels if name in signals})


def _timing(
    segments: Sequence[dict[str, Any]], lengths: Sequence[int], stated: float
) -> tuple[float, Floats]:
    """Return the period without its rounding, and the seconds before each segment without samples."""
    starts, jitter = np.array([segment.get("X0", [0])[0] for segment in segments], float), 0.0
    rows = np.array(lengths[:-1])
    if not np.ptp(starts):  # a waveform's X0 counts from its own date and time
        starts = np.array([_seconds(segment) for segment in segments])
        offsets = starts - np.append(0, rows.cumsum()) * stated
        # No pause is ever made up for, so a fall shows how far the clock jitters.
        fall = np.nan_to_num(np.maximum.accumulate(offsets) - offsets).max()
        jitter = _CLOCK_JITTER + max(fall, float(not (starts % 1).any()))
    between = np.diff(starts)
    unbroken = np.abs(between - rows * stated) <= stated + rows * _ROUNDING + jitter
    period = stated
    if (count := rows[unbroken].sum()) * _ROUNDING > 10 * jitter:
        fitted = between[unbroken].sum() / count
        period = 1 / tidy_rate(1 / fitted) if abs(fitted - stated) <= _ROUNDING else stated
    late = np.where(unbroken, 0, between - rows * period)
    return period, np.append(0, np.where(late > 0, late, 0))


def _seconds(segment: dict[str, Any]) -> float:
    """Return a segment's start, or NaN if it states none."""
    try:
        day, (hours, minutes, seconds) = segment["Date"][0], segment["Time"][0].replace(",", ".").split(":")
        days = date.fromisoformat(day.replace("/", "-")).toordinal() - date(2000, 1, 1).toordinal()
        return float(((days * 24 + int(hours)) * 60 + int(minutes)) * 60 + float(seconds))
    except (LookupError, ValueError):
        return np.nan
