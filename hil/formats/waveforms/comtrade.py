"""Reads COMTRADE as primary values. The library reads a file whole, so we slice binary samples ourselves."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hil.errors import InputError
from hil.extras import missing_extra
from hil.formats.waveforms.channels import Channels, Lazy, SampleArray, check_size
from hil.formats.waveforms.writing import data_file
from hil.messages import Floats

_BINARY = {"BINARY": "<i2", "BINARY32": "<i4", "FLOAT32": "<f4"}
_MEGABYTES = 100


@contextmanager
def open_channels(path: Path) -> Iterator[Channels]:
    try:
        import comtrade
    except ImportError as error:
        raise InputError(missing_extra("COMTRADE", "comtrade")) from error
    record = comtrade.Comtrade(ignore_warnings=True, use_numpy_arrays=True, use_double_precision=True)
    cfg, data = record.cfg, path
    if paired := path.suffix.lower() == ".cfg":
        cfg.read(text := path.read_text(encoding="utf-8-sig", errors="replace"))
        if not (data := data_file(path)).is_file():
            raise InputError(f"its samples should be beside it, in {data.name}")
    if paired and cfg.ft.upper() in _BINARY and not cfg.timestamp_critical:
        time, *values = _binary(cfg, data)
    else:
        check_size(
            path, data.stat().st_size, _MEGABYTES, "save it as binary .cfg and .dat with a sample rate"
        )
        record.read(text, _marked(cfg, data.read_bytes())) if paired else record.load(str(path))
        length = int(record.time.argmax()) + 1  # the library fills a file that was cut short with zeros
        time, *values = (each[:length] for each in (record.time, *record.analog))
    if len({rate for rate, _ in cfg.sample_rates}) > 1:
        raise InputError("changes its sample rate part-way; export a stretch of one rate")
    rate, declared = cfg.sample_rates[-1]
    skips = len(time) and (time[-1:][0] - time[:1][0]) * rate > len(time) - 0.5
    samples: dict[str, SampleArray] = {"time (s)": time} if cfg.timestamp_critical or skips else {}
    uses, units, delays = Counter(channel.name for channel in cfg.analog_channels), {}, {}
    for channel, own in zip(cfg.analog_channels, values, strict=True):
        name = channel.name if channel.name and uses[channel.name] == 1 else f"{channel.name} #{channel.n}"
        ratio = channel.primary / channel.secondary if channel.pors.upper() == "S" else 1.0
        samples[name], units[name] = Lazy(len(own), partial(_scaled, own, ratio)), channel.uu
        delays[name] = channel.skew * 1e-6
    rates = {} if cfg.timestamp_critical else dict.fromkeys(samples, rate)
    warnings = [f"It holds {len(time):,} samples, but declares {declared:,}."]
    short = len(time) < declared and not skips
    yield Channels("COMTRADE", samples, rates, units, delays=delays, warnings=warnings if short else ())


def _marked(cfg: Any, data: bytes) -> bytes:
    """Return the data with the code for a missing sample in each blank cell, which the library needs."""
    if cfg.ft.upper() != "ASCII" or cfg.rev_year == "1991":
        return data
    return re.sub(rb"(?m),(?=,|\r?$)", b",99999", data)


def _scaled(samples: SampleArray, ratio: float, start: int, stop: int) -> Any:
    return samples[start:stop] * ratio


def _binary(cfg: Any, data: Path) -> list[SampleArray]:
    """Return the times by the samples' numbers, and then each channel."""
    code = np.dtype(_BINARY[cfg.ft.upper()])
    status = "<u2", (-(-cfg.status_count // 16),)
    row = np.dtype([("stamps", "<u4", (2,)), ("analog", code, (cfg.analog_count,)), ("status", *status)])
    missing = np.nan if code.kind == "f" else -1 if cfg.rev_year == "1991" else np.iinfo(code).min

    def rows(start: int, stop: int) -> Any:
        return np.fromfile(data, row, stop - start, offset=start * row.itemsize)

    def read(column: int, start: int, stop: int) -> Floats:
        codes, channel = rows(start, stop)["analog"][:, column], cfg.analog_channels[column]
        return np.where(codes == missing, np.nan, channel.a * codes.astype(float) + channel.b)

    rate, declared = cfg.sample_rates[-1]
    length = min(data.stat().st_size // row.itemsize, declared)
    time = Lazy(length, lambda start, stop: rows(start, stop)["stamps"][:, 0] / rate)
    return [time, *(Lazy(length, partial(read, column)) for column in range(cfg.analog_count))]
