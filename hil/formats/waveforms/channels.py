"""The form that every recording format is read into, and the options for reading one."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from hil.errors import InputError, option
from hil.messages import Floats, Gap, Integers
from hil.text import unknown

FIRST_SAMPLES = 2**15
"""The samples by which a channel is told from the others."""
_OVERLOAD = 9e37
"""Instruments write 9.9e37 for a sample beyond their range, and 9.91e37 for none."""
_RATE_NAMES = ("rate", "fs", "samplerate", "samplingrate", "samplingfrequency")


@dataclass(frozen=True)
class RecordingLayout:
    """The options for reading a recording, where the file does not say."""

    rate: float | None = None
    voltage: str | None = None
    current: str | None = None
    """As for `voltage`, commas part the channels of a supply's lines, and a minus sign negates one."""
    voltage_scale: float | None = None
    current_scale: float | None = None
    negative: str | None = None

    def __post_init__(self) -> None:
        if not all(s is None or (s and math.isfinite(s)) for s in (self.voltage_scale, self.current_scale)):
            raise InputError(
                f"{option('voltage_scale')} and {option('current_scale')} should be numbers other than 0"
            )
        if self.negative not in (None, "reversed", "export"):
            raise InputError(unknown(option("negative"), self.negative, ("reversed", "export")))


class SampleArray(Protocol):
    """An array, or something that reads slices of one from disk."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> Any: ...


@dataclass(frozen=True)
class Lazy:
    """Samples that `read` fetches on demand, from a start up to a stop."""

    length: int
    read: Callable[[int, int], Any]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, span: slice, /) -> Any:
        return self.read(*span.indices(self.length)[:2])


@dataclass(frozen=True)
class Channels:
    form: str
    """The file's format in words, for the user."""
    samples: Mapping[str, SampleArray]
    rates: Mapping[str, float] = field(default_factory=dict)
    """The sample rates of the channels for which the file states one."""
    units: Mapping[str, str] = field(default_factory=dict)
    """The units that the file states apart from the channels' names."""
    gaps: tuple[Gap, ...] = ()
    """The causes that the file gives for its samples that are not numbers."""
    current_first: bool = False
    """Whether the current comes first, of two channels whose names say nothing."""
    wired_rightly: bool = False
    """Whether the writer vouches for each current's line and sign, so that negative power is export."""
    clipped: Mapping[str, Integers] | None = None
    """The indices of the samples that clipped in each current, if the file lists them."""
    delays: Mapping[str, float] = field(default_factory=dict)
    """The seconds by which the file says that each channel was sampled late."""
    warnings: Sequence[str] = ()
    cut_short: bool = False
    """Whether the file ends early, so that some channels may be shorter than others."""


def floats(samples: SampleArray, start: int, stop: int) -> Floats:
    """Return a copy of these samples, with NaN for those that are infinite or an overload's code."""
    values = np.asarray(samples[start:stop]).astype(np.float64, casting="same_kind")
    if not np.vdot(values, values) < _OVERLOAD**2:  # the quickest way to see that all are usual
        values[np.abs(values) > _OVERLOAD] = np.nan
    return values


def first_samples(samples: SampleArray) -> Floats:
    """Return a channel's first samples, or none if they are no numbers."""
    start = np.asarray(samples[:FIRST_SAMPLES])
    return floats(start, 0, len(start)) if start.dtype.kind in "iuf" else np.empty(0)


def struct_of(name: str) -> str:
    """Return the MATLAB struct that holds a channel, or "" if none does."""
    return name.rpartition(".")[0]


def field_of(name: str) -> str:
    """Return a channel's name without its MATLAB struct."""
    return name.rpartition(".")[2]


def of_variables(form: str, variables: Mapping[str, SampleArray]) -> Channels:
    """Return the channels of named vectors, among which a single number may be the rate.

    Where several differ, each holds for the vectors of its own struct.
    """
    stated = {
        struct_of(name): float(vector[:1][0])
        for name, vector in reversed([*variables.items()])  # so that a struct's first stays
        if len(vector) == 1 and field_of(name).casefold().replace("_", "") in _RATE_NAMES
    }
    samples = {name: vector for name, vector in variables.items() if len(vector) != 1}
    agreed = len(set(stated.values())) == 1
    rates = {
        name: stated[struct]
        for struct in sorted(stated, key=len)  # the innermost comes last
        for name in samples
        if agreed or not struct or name.startswith(f"{struct}.")
    }
    return Channels(form, samples, rates)


def is_vector(shape: tuple[int, ...]) -> bool:
    return sum(size != 1 for size in shape) <= 1


def check_size(path: Path, size: int, megabytes: int, remedy: str) -> None:
    if size > megabytes * 1e6:
        raise InputError(f"{path}: this format is read whole, and so only up to {megabytes} MB; {remedy}")
