"""Reads COMTRADE as primary values. The library reads a file whole, so we slice binary samples ourselves."""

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
    samples: dict[str, SampleArray] = {}
    if paired and cfg.ft.upper() in _BINARY and not cfg.timestamp_critical:
        values = _binary(cfg, data)
    else:
        check_size(
            path, data.stat().st_size, _MEGABYTES, "save it as binary .cfg and .dat with a sample rate"
        )
        record.read(text, data.read_bytes()) if paired else record.load(str(path))
        length = int(record.time.argmax()) + 1  # the library fills a file that was cut short with zeros
        values = [each[:length] for each in record.analog]
        samples = {"time (s)": record.time[:length]} if cfg.timestamp_critical else {}
    if len(rates := {rate for rate, _ in cfg.sample_rates}) > 1:
        raise InputError("changes its sample rate part-way; export a stretch of one rate")
    uses, units = Counter(channel.name for channel in cfg.analog_channels), {}
    for channel, own in zip(cfg.analog_channels, values, strict=True):
        name = channel.name if channel.name and uses[channel.name] == 1 else f"{channel.name} #{channel.n}"
        ratio = channel.primary / channel.secondary if channel.pors.upper() == "S" else 1.0
        samples[name], units[name] = Lazy(len(own), partial(_scaled, own, ratio)), channel.uu
    yield Channels(
        "COMTRADE", samples, {} if cfg.timestamp_critical else dict.fromkeys(samples, rates.pop()), units
    )


def _scaled(samples: SampleArray, ratio: float, start: int, stop: int) -> Any:
    return samples[start:stop] * ratio


def _binary(cfg: Any, data: Path) -> list[SampleArray]:
    code = np.dtype(_BINARY[cfg.ft.upper()])
    status = "<u2", (-(-cfg.status_count // 16),)
    row = np.dtype([("stamps", "<u4", (2,)), ("analog", code, (cfg.analog_count,)), ("status", *status)])
    missing = np.nan if code.kind == "f" else -1 if cfg.rev_year == "1991" else np.iinfo(code).min

    def read(column: int, start: int, stop: int) -> Floats:
        codes = np.fromfile(data, row, stop - start, offset=start * row.itemsize)["analog"][:, column]
        channel = cfg.analog_channels[column]
        return np.where(codes == missing, np.nan, channel.a * codes.astype(float) + channel.b)

    length = min(data.stat().st_size // row.itemsize, cfg.sample_rates[-1][1])
    return [Lazy(length, partial(read, column)) for column in range(cfg.analog_count)]
