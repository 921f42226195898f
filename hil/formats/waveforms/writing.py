"""Writes simulated channels as TDMS, npz, CSV, WAV or COMTRADE, a stretch at a time."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from hil.errors import InputError
from hil.formats.atomic import replacing, writing
from hil.formats.outputs import OutputKind
from hil.formats.waveforms.channels import SampleArray
from hil.formats.waveforms.naming import SIMULATED, TRUE_CURRENT
from hil.messages import Floats

_VALUES = 2**19  # in memory at a time
_KEY = SIMULATED.replace(" ", "_")
_WAV_BYTES = 2**32 - 2**16  # with room for the header
_MISSING = -(2**31)  # in COMTRADE's BINARY32


@dataclass(frozen=True)
class SimulatedChannels:
    """Channels of one length, by name. A voltage's name starts with `voltage`; the others hold amperes."""

    samples: Mapping[str, SampleArray]
    length: int
    rate: float
    frequency: float
    """Of the mains."""

    @property
    def units(self) -> dict[str, str]:
        return {name: "V" if name.startswith("voltage") else "A" for name in self.samples}

    def stretches(self) -> Iterator[tuple[int, Floats]]:
        """Yield the first sample's index, and a row for each channel."""
        size = _VALUES // len(self.samples)
        for start in range(0, self.length, size):
            yield start, np.array([each[start : start + size] for each in self.samples.values()])


def claim_recording(path: Path, channels: int, length: int, rate: float) -> None:
    """Refuse a recording that its format cannot hold, or that would replace a file of another kind."""
    if (suffix := path.suffix.lower()) not in _FORMATS:
        raise InputError(f"{path}: the name should end in one of {', '.join(_FORMATS)}")
    most = {".wav": _WAV_BYTES // (4 * channels), ".cfg": 2**32 - 2}.get(suffix, math.inf)
    if length > most:
        limit = "WAV holds 4 GB, which is" if suffix == ".wav" else "COMTRADE holds"
        raise InputError(
            f"{path}: {limit} {most / rate:,.0f} s of these {channels} channels, and not "
            f"{length / rate:,.0f} s; write .tdms or .npz"
        )
    if suffix == ".wav" and rate % 1:
        raise InputError(f"{path}: WAV holds only a whole sample rate, not {rate:g} Hz; write .tdms or .npz")
    kind = OutputKind(f"a recording of `{SIMULATED}`", _FORMATS[suffix][1].encode())
    kind.claim(path)
    if suffix == ".cfg":  # its data have no header, so the configuration vouches for them
        OutputKind(kind.noun, b"" if kind.describes(path) else b"(?!)").claim(data_file(path))


def write_channels(path: Path, channels: SimulatedChannels, drafts: ExitStack) -> None:
    """Write the recording, which appears at `path` once `drafts` closes without an error."""
    paths = [path, data_file(path)] if path.suffix.lower() == ".cfg" else [path]
    hidden = [drafts.enter_context(replacing(each)) for each in paths]
    with writing(path):
        _FORMATS[path.suffix.lower()][0](channels, *hidden)


def data_file(configuration: Path) -> Path:
    """Return the file of a COMTRADE recording's samples."""
    return configuration.with_suffix(".DAT" if configuration.suffix.isupper() else ".dat")


def _write_tdms(channels: SimulatedChannels, path: Path) -> None:
    from nptdms import ChannelObject, RootObject, TdmsWriter

    timing = {"wf_increment": 1 / channels.rate, "wf_start_offset": 0.0}
    with TdmsWriter(str(path)) as writer:
        writer.write_segment([RootObject({_KEY: 1})])
        for _, rows in channels.stretches():
            named = zip(channels.units.items(), rows, strict=True)
            writer.write_segment(
                [
                    ChannelObject("samples", name, row, timing | {"unit_string": unit})
                    for (name, unit), row in named
                ]
            )


def _write_npz(channels: SimulatedChannels, path: Path) -> None:
    with ZipFile(path, "w") as archive:
        for name, number in {_KEY: 1, "rate": channels.rate}.items():
            with archive.open(f"{name}.npy", "w") as member:
                npy.write_array(member, np.array(number))
        for name, samples in channels.samples.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                header = {"descr": "<f8", "fortran_order": False, "shape": (channels.length,)}
                npy.write_array_header_1_0(member, header)
                for start in range(0, channels.length, _VALUES):
                    member.write(samples[start : start + _VALUES].astype("<f8").tobytes())


def _write_csv(channels: SimulatedChannels, path: Path) -> None:
    import polars as pl

    with path.open("wb") as file:
        for start, rows in channels.stretches():
            time = np.round(np.arange(start, start + rows.shape[1]) / channels.rate, 9)
            columns = dict(zip(channels.samples, np.round(rows, 6) + 0.0, strict=True))
            pl.DataFrame({"time": time} | columns, nan_to_null=True).write_csv(file, include_header=not start)


def _write_wav(channels: SimulatedChannels, path: Path) -> None:
    from soundfile import LibsndfileError, SoundFile

    try:
        with SoundFile(path, "w", int(channels.rate), len(channels.samples), "FLOAT", format="WAV") as file:
            bus = (name for name in channels.samples if not name.startswith(TRUE_CURRENT))
            file.title = f"{SIMULATED}: {','.join(bus)}"  # a WAV's channels have no names
            for _, rows in channels.stretches():
                file.write(rows.T)
    except LibsndfileError as error:
        raise OSError(error.error_string) from error


def _write_comtrade(channels: SimulatedChannels, configuration: Path, data: Path) -> None:
    """Write revision 2013 with 32-bit samples. A step that is a power of two keeps the sensor's codes."""
    count, peaks = len(channels.samples), np.ones(len(channels.samples))
    for _, rows in channels.stretches():
        peaks = np.fmax(peaks, np.fmax.reduce(np.abs(rows), axis=1))
    steps = 2 ** (np.ceil(np.log2(peaks)) - 30)
    with data.open("wb") as file:
        for start, rows in channels.stretches():
            index = np.arange(start, start + rows.shape[1])
            codes = np.nan_to_num(np.rint(rows / steps[:, None]), nan=_MISSING).astype(np.int64)
            file.write(np.vstack([index + 1, index, codes]).T.astype("<u4").tobytes())
    analog = (
        f"{number},{name.replace(',', ';')[:128]},,,{unit},{step!r},0,0,{-(2**30)},{2**30},1,1,P"
        for number, ((name, unit), step) in enumerate(
            zip(channels.units.items(), steps.tolist(), strict=True), 1
        )
    )
    lines = [f"{SIMULATED},hil,2013", f"{count},{count}A,0D", *analog, f"{channels.frequency:g}"]
    lines += ["1", f"{channels.rate!r},{channels.length}", *["01/01/2000,00:00:00.000000"] * 2, "BINARY32"]
    lines += [repr(1e6 / channels.rate), "0,0", "F,0", ""]  # a time stamp counts samples, on no real clock
    configuration.write_bytes("\r\n".join(lines).encode())


_FORMATS: dict[str, tuple[Callable[..., None], str]] = {
    ".tdms": (_write_tdms, f"TDSm.{{,124}}{_KEY}"),
    ".npz": (_write_npz, f"PK.{{28}}{_KEY}"),
    ".csv": (_write_csv, f'time,voltage[^\n]*,"?{TRUE_CURRENT}'),
    ".wav": (_write_wav, f"RIFF.*INAM.{{4}}{SIMULATED}"),
    ".cfg": (_write_comtrade, f"{SIMULATED},"),
}
"""Each suffix's writer, and how its files start."""
