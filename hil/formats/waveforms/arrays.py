"""Recordings that are held in memory: arrays, and a DataFrame of samples."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from hil.errors import InputError
from hil.formats.in_memory import DataFrame, as_polars
from hil.formats.waveforms.channels import Channels
from hil.formats.waveforms.naming import is_time
from hil.formats.waveforms.signals import HIGHEST_RATE, LOWEST_RATE
from hil.messages import LINES, Floats
from hil.tabular import Columns, Tabular
from hil.text import ShortRepr


@dataclass(frozen=True, eq=False, repr=False)
class Recording(ShortRepr, Tabular):
    """Samples of the mains, which may stand wherever a recording's path may. NaN is a lost sample."""

    voltage: Floats
    """Volts: one sample after another, or a row for each line of the supply."""
    current: Floats
    """Amperes, in the same shape."""
    rate: float
    """Samples a second."""
    wired_rightly: bool = field(default=False, kw_only=True)
    """Whether each current's line and sign are known to be right, so that negative power is export."""

    def __post_init__(self) -> None:
        given = {"voltage": self.voltage, "current": self.current}
        for name in given:
            object.__setattr__(self, name, _samples(name, getattr(self, name)))
        if self.current.shape != self.voltage.shape:
            raise InputError(
                f"`current` has the shape {self.current.shape}, but `voltage` has {self.voltage.shape}"
            )
        rate = np.asarray(self.rate, object)
        if not (rate.size == 1 and isinstance(rate.item(), Real) and LOWEST_RATE <= rate <= HIGHEST_RATE):
            raise InputError(
                f"`rate` should be {LOWEST_RATE} to {HIGHEST_RATE:,} samples a second, not {self.rate!r:.40}"
            )
        object.__setattr__(self, "rate", float(rate.item()))
        _check_indexes(given, self.rate)

    @property
    def duration(self) -> float:
        return float(self.voltage.shape[-1] / self.rate)

    def signals(self) -> dict[str, Floats]:
        """Return `voltage` and `current` by name, or of several lines `voltage L1` and so on."""
        kinds = {"voltage": np.atleast_2d(self.voltage), "current": np.atleast_2d(self.current)}
        return {
            f"{kind} {line}" if len(rows) > 1 else kind: row
            for kind, rows in kinds.items()
            for line, row in zip(LINES, rows, strict=False)
        }

    def columns(self) -> Columns:
        return {"time": np.arange(self.voltage.shape[-1]) / self.rate, **self.signals()}


def channels_of(given: Recording | DataFrame) -> Channels:
    if isinstance(given, Recording):
        signals = given.signals()
        rates = dict.fromkeys(signals, given.rate)
        return Channels("arrays", signals, rates, wired_rightly=given.wired_rightly)
    import polars as pl

    samples, units = {}, {}
    for cells in as_polars(given):
        if cells.dtype == pl.Datetime:
            elapsed = (cells - cells.min()).dt.total_nanoseconds() / 1e9
            samples[cells.name], units[cells.name] = elapsed.to_numpy(), "s"
        elif cells.dtype.is_numeric() or cells.dtype == pl.String:
            samples[cells.name] = cells.cast(pl.Float64, strict=False).to_numpy()
    if hasattr(index := getattr(given, "index", None), "dtype") and not any(
        is_time(name, units.get(name)) for name in samples
    ):
        _refuse_skips("the DataFrame", index)
    return Channels("DataFrame", samples, units=units)


def _samples(name: str, given: object) -> Floats:
    try:
        if any(isinstance(row, np.ma.MaskedArray) for row in _rows(given)):
            given = np.ma.array(given)
        array = np.asarray(given)
        if array.dtype.kind not in "iufO" or not array.ndim:
            raise TypeError
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError):
        kind = getattr(given, "dtype", type(given).__name__)
        raise InputError(f"`{name}` should be real numbers, in rows of one length, not this {kind}") from None
    if array.ndim > 2 or (array.ndim == 2 and len(array) > len(LINES)) or not array.size:
        hint = "; transpose it" if array.ndim == 2 and 0 < array.shape[1] <= len(LINES) else ""
        raise InputError(
            f"`{name}` should be samples, or a row of them for each of up to three lines, "
            f"not of the shape {array.shape}{hint}"
        )
    return np.where(given.mask, np.nan, array) if isinstance(given, np.ma.MaskedArray) else array


def _rows(given: object) -> Sequence[Any]:
    return given if isinstance(given, list | tuple) and len(given) <= len(LINES) else [given]


def _check_indexes(signals: dict[str, Any], rate: float) -> None:
    """Refuse pandas Series whose indexes contradict one sample after another, at this rate."""
    rows = ((name, row) for name, given in signals.items() for row in _rows(given) if np.ndim(row) == 1)
    indexes = [(name, row.index) for name, row in rows if hasattr(getattr(row, "index", None), "dtype")]
    for name, index in indexes:
        _refuse_skips(f"`{name}`", index)
        if (kind := index.dtype.kind) in "fMm" and index.is_monotonic_increasing:
            times = np.asarray(index - index[0] if kind == "f" else (index - index[0]).total_seconds())
            seconds, tick, due = times[-1], np.diff(times).max(initial=0), (len(index) - 1) / rate
            # Numbers that are further out are in another unit.
            if abs(seconds - due) > tick + 0.01 * due and (kind != "f" or due / 20 < seconds < 20 * due):
                raise InputError(
                    f"the index of `{name}` spans {seconds:g} s, but its samples {due:g} s at "
                    "this `rate`; correct that, or give `.to_numpy()`"
                )
    if not all(_aligned(index, indexes[0][1]) for _, index in indexes):
        raise InputError(
            "the Series have unequal indexes; align them, or give `.to_numpy()` to pair them by place"
        )


def _aligned(one: Any, other: Any) -> bool:
    """Return whether two indexes of one length agree, floats to half a step."""
    if one.equals(other):
        return True
    if one.dtype.kind == other.dtype.kind == "f" and len(one) > 1:
        return bool(np.allclose(one, other, rtol=0, atol=abs(one[-1] - one[0]) / (len(one) - 1) / 2))
    return False


def _refuse_skips(name: str, index: Any) -> None:
    """Refuse a pandas index that shows that samples were dropped, as later ones would move."""
    if index.dtype.kind not in "iufMm" or len(index) < 3:
        return
    steps = np.asarray(index[1:] - index[:-1]).astype(np.float64)
    if steps.max() > 3 * np.median(steps) > 0:  # beyond what rounding or jitter makes
        raise InputError(
            f"the index of {name} skips after {index[steps.argmax()]}; keep each lost sample as NaN, "
            "or drop the index if none is lost"
        )
