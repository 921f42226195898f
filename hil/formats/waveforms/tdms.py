"""Reads NI's TDMS format, from any writer. `runs` reads what hil's files hold beside their samples."""

import io
import logging
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from nptdms import TdmsChannel, TdmsFile
from nptdms.scaling import get_scaling

from hil.errors import InputError, option
from hil.formats.waveforms.channels import Channels, Lazy
from hil.formats.waveforms.naming import is_time
from hil.messages import Gap

FORMAT_VERSION = 2
VERSION_PROPERTY, LISTS_CLIPPED = "hil_format_version", "hil_lists_clipped"
_UNKNOWN = None, 0, 1  # periods; LabVIEW writes 1 s where it knows none
_MOST_APART = 55  # microseconds, a degree at 50 Hz
_LEAD_IN = struct.Struct("<12xQ8x")
"""The start of a segment, with the number of bytes that follow."""
# What npTDMS logs of a file that was cut short, or of a scale that it lacks, is left to our own words.
logging.getLogger("nptdms.scaling").addFilter(lambda record: "Unsupported scale" not in record.msg)
logging.getLogger("nptdms.reader").addFilter(lambda record: "less data than expected" not in record.msg)
logging.getLogger("nptdms.tdms_segment").addFilter(lambda record: "not a multiple of" not in record.msg)


class _WholeSegments(io.BufferedReader):
    """A file without the half-written segment in which a killed run may have left it."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        size, self._end = path.stat().st_size, 0
        while len(lead_in := super().read(_LEAD_IN.size)) == _LEAD_IN.size:
            if (end := self.tell() + _LEAD_IN.unpack(lead_in)[0]) > size:
                break
            self._end = self.seek(end)
        self.seek(0)

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size) if self.tell() < self._end else b""


def opens_with(path: Path, name: str) -> bool:
    """Return whether `name` is among the file's first properties. It is quick, even on a damaged file."""
    with path.open("rb") as stream:
        return name.encode() in stream.read(128)


@contextmanager
def open_file(path: Path) -> Iterator[TdmsFile]:
    ours = opens_with(path, VERSION_PROPERTY)
    with _WholeSegments(path) if ours else path.open("rb") as stream, TdmsFile.open(stream) as file:
        if (version := file.properties.get(VERSION_PROPERTY, 0)) > FORMAT_VERSION:
            raise InputError(
                f"{path}: a newer hil wrote this recording (format {version}); upgrade to read it"
            )
        yield file


@contextmanager
def open_channels(path: Path) -> Iterator[Channels]:
    with open_file(path) as file:
        gaps: tuple[Gap, ...] = ()
        groups = {group.name: group for group in file.groups()}
        clipped = None
        if file.properties.get(LISTS_CLIPPED):
            indices = groups["clipped"].channels() if "clipped" in groups else ()
            clipped = {each.name.replace("index", "current"): each[:] for each in indices}
        if ours := VERSION_PROPERTY in file.properties:
            if listed := groups.get("gaps"):
                rows = zip(listed["start"][:], listed["stop"][:], listed["cause"][:], strict=True)
                gaps = tuple(Gap(int(start), int(stop), cause) for start, stop, cause in rows)
            groups = {name: group for name, group in groups.items() if name == "samples"}
        channels = [channel for group in groups.values() for channel in group.channels()]
        uses = Counter(channel.name for channel in channels)
        named = {c.name if uses[c.name] == 1 else f"{c.group_name}/{c.name}": c for c in channels}
        periods = {name: channel.properties.get("wf_increment") for name, channel in named.items()}
        # Rounding undoes the last bit's error of 1 / (1 / rate).
        rates = {name: round(1 / period, 9) for name, period in periods.items() if period not in _UNKNOWN}
        units = {name: channel.properties.get("unit_string", "") for name, channel in named.items()}
        warnings = list(_started_apart(each for each in channels if not is_time(each.name, None)))
        for name, channel in named.items():
            if channel.dtype.kind == "M":
                named[name], units[name] = Lazy(len(channel), partial(_seconds, channel)), "s"
            elif scales := _unapplied_scales(channel):
                named[name] = Lazy(len(channel), partial(_refuse_unscaled, name, scales))
        yield Channels(
            "TDMS",
            named,
            rates,
            units,
            gaps,
            wired_rightly=ours,
            clipped=clipped,
            warnings=warnings,
            cut_short=file.file_status.incomplete_final_segment,
        )


def _started_apart(channels: Iterable[TdmsChannel]) -> Iterator[str]:
    """Yield a warning if like channels of a group state different starts.

    Those may come from a computer's clock or a trigger, and so are no skew that could be corrected.
    """
    starts = defaultdict(list)
    for channel in channels:
        offset = np.nan_to_num(channel.properties.get("wf_start_offset", 0))
        start, time = np.timedelta64(round(offset * 1e6), "us"), channel.properties.get("wf_start_time")
        dated = isinstance(time, np.datetime64)
        starts[channel.group_name, len(channel), dated].append(time + start if dated else start)
    apart = max(((max(own) - min(own)) / np.timedelta64(1, "us") for own in starts.values()), default=0)
    if apart > _MOST_APART:
        yield f"Its channels state starts {apart:,.0f} µs apart, so its watts are uncertain."


def _seconds(dates: TdmsChannel, start: int, stop: int) -> Any:
    return (dates[start:stop] - dates[0]) / np.timedelta64(1, "s")


def _unapplied_scales(channel: TdmsChannel) -> list[str]:
    """Return the kinds of a channel's scales if npTDMS lacks one, and so would give its raw values."""
    stated = channel.properties
    if stated.get("NI_Scaling_Status") == "scaled" or stated.get("NI_Number_Of_Scales") == 0:
        return []
    kinds = [kind for key, kind in stated.items() if key.endswith("]_Scale_Type")]
    return [] if not kinds or get_scaling(stated, {}, {}) else kinds


def _refuse_unscaled(name: str, scales: list[str], start: int, stop: int) -> NoReturn:
    raise InputError(
        f"{name!r} is stored raw, with a scale that cannot be applied here ({', '.join(scales)}); "
        f"export its scaled values, or name other channels with {option('voltage')} and {option('current')}"
    )
