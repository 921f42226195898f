"""Turns a file's channels into each line's voltage and current, in volts and amperes on an even clock."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from hil.errors import InputError, option
from hil.formats.waveforms import naming, picking, timeline
from hil.formats.waveforms.channels import (
    FIRST_SAMPLES,
    Channels,
    Lazy,
    RecordingLayout,
    SampleArray,
    first_samples,
    floats,
    struct_of,
)
from hil.messages import LINES, Floats, Integers
from hil.nilm.power.mains import frequency, is_mains_frequency, is_mains_voltage

BLOCK_SAMPLES = 2**15
LOWEST_RATE, HIGHEST_RATE = 500, 10_000_000
BRIDGED = 0.0005
"""Missing samples are interpolated if they are alone, or last under this many seconds."""
_UNEVEN = 0.05  # seconds, half of the usual tolerance


@dataclass(frozen=True)
class Signal:
    name: str
    samples: SampleArray
    scale: float
    unit: str
    """The unit that the file states."""
    negated: bool
    """Whether its name was given with a minus sign."""
    offset: float = 0.0
    """The stored value that stands for zero, as the middle of a converter's range does."""
    shift: float = 0.0
    """The samples, whole or not, by which a voltage's current was sampled later."""

    def read(self, start: int, stop: int) -> Floats:
        values = floats(self.samples, start, stop)
        if self.offset or self.scale != 1:
            values = (values - self.offset) * self.scale
        return values

    def bridged(self, start: int, stop: int, most: int, rows: range) -> tuple[Floats, Integers]:
        """Return the samples with each run of up to `most` blanks filled in from `rows`, and their places."""
        if not np.isnan(values := self.read(start, stop)).any() or not most:
            return values, np.empty(0, np.int64)
        first = max(start - most - 2, rows.start)  # a run may cross an end of the chunk
        values = np.pad(self.read(first, min(stop + most + 2, rows.stop)), 1, constant_values=np.nan)
        known, blank = np.flatnonzero(~np.isnan(values)), np.flatnonzero(np.isnan(values))
        own, after = range(start - first + 1, stop - first + 1), known.searchsorted(blank)
        inner = (after > 0) & (after < len(known)) & (blank >= own.start) & (blank < own.stop)
        runs = np.array([known[after[inner] - 1], blank[inner], known[after[inner]]])
        left, at, right = runs[:, runs[2] - runs[0] <= most + 1]
        # A straight line would cut the crests at a low rate, so it bends as the neighbours do.
        turn = np.nan_to_num(values[right + 1] - values[right] - values[left] + values[left - 1])
        slope = (values[right] - values[left]) / (right - left)
        values[at] = values[left] + (at - left) * (slope - turn * (right - at) / (2 * (right - left + 1)))
        return values[own.start : own.stop], at - own.start

    def aligned(self, start: int, stop: int, most: int, rows: range) -> tuple[Floats, Integers]:
        """Return the `bridged` samples as they were `shift` samples later, from a cubic through four."""
        if not self.shift or len(rows) < 4:
            return self.bridged(start, stop, most, rows)
        places = np.arange(start, stop) + self.shift
        firsts = np.clip(np.floor(places).astype(np.int64) - 1, rows.start, rows.stop - 4)
        read, bridged = self.bridged(firsts[0], firsts[-1] + 4, most, rows)
        x, (a, b, c, d) = places - firsts, read[firsts - firsts[0] + np.arange(4)[:, None]]
        values = a + x * (b - a + (x - 1) / 2 * (c - 2 * b + a + (x - 2) / 3 * (d - a + 3 * (b - c))))
        flat = ((a == b) | (c == d)) & (np.abs(x - 1.5) <= 0.5)  # a clipped crest must not overshoot
        values[flat] = values.clip(np.minimum(b, c), np.maximum(b, c))[flat]
        values[np.abs(x - 1.5) > 2.5] = np.nan  # it is extrapolated by a sample at most
        bridged = bridged + (firsts[0] - start - round(self.shift))
        return values, bridged[(bridged >= 0) & (bridged < len(values))]

    def __str__(self) -> str:
        offset = f" less {self.offset:.4g}" if self.offset else ""
        return f"{self.name!r}{offset}" + ("" if self.scale == 1 else f" x {self.scale:.6g}")


@dataclass(frozen=True)
class Signals:
    voltages: Sequence[Signal]
    currents: Sequence[Signal]
    """One for each voltage, and so for each line."""
    rate: float
    holes: Mapping[int, int]
    understood: str
    most_bridged: int
    """The longest run of missing samples that is interpolated."""
    warnings: tuple[str, ...]
    only: range | None = None
    """The indices that are read, if not all are."""

    @property
    def length(self) -> int:
        return len(self.voltages[0].samples) + sum(self.holes.values())

    @property
    def indices(self) -> range:
        return range(self.length) if self.only is None else self.only

    def chunks(self) -> Iterator[tuple[int, list[Floats], list[Floats], Integers]]:
        """Yield the first index, each line's voltage and current, and the bridged places, skipping holes."""
        signals, lines = (*self.voltages, *self.currents), len(self.voltages)
        rows, lost, indices = len(self.voltages[0].samples), 0, self.indices
        for first, last in pairwise([0, *self.holes, rows]):
            lost, between = lost + self.holes.get(first, 0), range(first, last)
            first, last = max(first, indices.start - lost), min(last, indices.stop - lost)
            for start in range(first, last, BLOCK_SAMPLES):
                span = start, min(start + BLOCK_SAMPLES, last), self.most_bridged, between
                values, places = zip(*(signal.aligned(*span) for signal in signals), strict=True)
                yield start + lost, [*values[:lines]], [*values[lines:]], np.unique(np.concatenate(places))

    def leg_ratio(self) -> float | None:
        """Return the second voltage over the first, if there are two, in or against phase."""
        for _, voltages, *_ in self.chunks() if len(self.voltages) == 2 else ():
            if (known := np.isfinite(voltages).all(axis=0)).sum() > 1:
                (first, shared), (_, second) = np.cov(np.array(voltages)[:, known])
                if shared**2 > 0.9 * first * second:
                    return float(shared / first)
        return None


def choose(channels: Channels, layout: RecordingLayout) -> Signals:
    clocks = [name for name in channels.samples if naming.is_time(name, channels.units.get(name))]
    names = [name for name in channels.samples if name not in clocks]
    voltages, currents = _picked(channels, names, layout)
    if channels.cut_short:
        channels = _as_far_as(channels, min(len(each.samples) for each in (*voltages, *currents)))
        voltages, currents = _picked(channels, names, layout)
    voltage, length = voltages[0], len(voltages[0].samples)
    for other in (*voltages, *currents):
        if len(other.samples) != length:
            raise InputError(
                f"{voltage.name!r} has {length} samples but {other.name!r} has {len(other.samples)}"
            )
        if channels.rates.get(other.name) != channels.rates.get(voltage.name) and layout.rate is None:
            raise InputError(
                f"{voltage.name!r} and {other.name!r} state different rates; give {option('rate')}"
            )
    if not length:
        raise InputError("holds no samples")
    struct = struct_of(voltage.name)
    clocks.sort(key=lambda name: (struct_of(name) != struct, channels.units.get(name) != "s"))
    rate, source = channels.rates.get(voltage.name), ""
    holes, warnings = dict[int, int](), list(channels.warnings)
    if clock := next((name for name in clocks if len(channels.samples[name]) == length), None):
        used = {signal.name: signal.samples for signal in (*voltages, *currents)}
        time, ordered = timeline.in_order(*timeline.without_strays(channels.samples[clock], used))
        voltages, currents = (
            [replace(each, samples=ordered[each.name]) for each in own] for own in (voltages, currents)
        )
        step, holes = timeline.measure(time, may_step_back=layout.rate is not None)
        unit = naming.unit_of(clock, channels.units.get(clock))[1]
        timed = timeline.tidy_rate(1 / (step * unit)) if step else None
        if rate is None:
            rate, source = timed, f", rate from {clock!r}"
            off = (
                timeline.unevenness(time, step, holes, rate) * unit
                if step and rate and not layout.rate
                else 0
            )
            if off > _UNEVEN:
                warnings.append(
                    f"{clock!r} strays from an even clock by {off:.2g} s or more, as when a logger's loop "
                    "slows down. Events' times are as far off, and energies are uncertain."
                )
        # Times that are further out are in an unknown unit.
        elif timed and layout.rate is None and 1.01 < max(timed / rate, rate / timed) < 20:
            raise InputError(
                f"states {rate:,.7g} Hz, but {clock!r} shows {timed:,.7g} Hz; give {option('rate')}"
            )
    if layout.rate is not None:
        rate, source = layout.rate, ", rate as given"
    if rate is None:
        raise InputError(f"does not state its sample rate; give {option('rate')}")
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise InputError(
            f"the rate should be {LOWEST_RATE} to {HIGHEST_RATE:,} Hz, not {rate:,.7g}; see {option('rate')}"
            + (", or put the unit in the heading, as in `time (ms)`" if clock and rate < 50 else "")
            + f". {picking.overview(channels, names, layout)}"
        )
    if max(holes.values(), default=0) > timeline.LONGEST_HOLE * rate:
        raise InputError(
            f"{clock!r} leaps by over {timeline.LONGEST_HOLE // 3600} hours; keep one recording a file"
        )
    most = (
        0 if channels.gaps else max(math.ceil(BRIDGED * rate) - 1, 1)
    )  # a run's own gaps replay as they were
    if len(short := np.array([row for row, lost in holes.items() if lost <= most for _ in range(lost)])):
        holes = {row + int(short.searchsorted(row)): lost for row, lost in holes.items() if lost > most}
        voltages, currents = (
            [replace(each, samples=timeline.with_blanks(each.samples, short)) for each in own]
            for own in (voltages, currents)
        )
    voltages, currents = _centred(voltages, currents, rate, layout)
    volts, amperes = (", ".join(map(str, own)) for own in (voltages, currents))
    understood = f"{channels.form}, voltage {volts}, current {amperes}{source}"
    warnings += _unread_line(channels, names, voltages, currents, layout)
    if len(voltages) < len(currents):  # the second leg's voltage mirrors the first's
        voltages.append(replace(voltages[0], scale=-voltages[0].scale))
        currents[1] = replace(currents[1], scale=-currents[1].scale)
    skews = [
        channels.delays.get(current.name, 0) - channels.delays.get(voltage.name, 0)
        for voltage, current in zip(voltages, currents, strict=True)
    ]
    if any(skews):
        voltages = [replace(each, shift=skew * rate) for each, skew in zip(voltages, skews, strict=True)]
        understood += f", skew of {max(skews, key=abs) * 1e6:,.4g} µs corrected"
    return Signals(voltages, currents, float(rate), holes, understood, most, tuple(warnings))


def _as_far_as(channels: Channels, length: int) -> Channels:
    """Return the first samples of a file that was cut short."""
    samples = {
        name: Lazy(min(len(own), length), partial(_between, own)) for name, own in channels.samples.items()
    }
    warning = "It was cut short, and is read as far as both voltage and current go."
    return replace(channels, samples=samples, warnings=[*channels.warnings, warning])


def _between(samples: SampleArray, start: int, stop: int) -> Any:
    return samples[start:stop]


def _unread_line(
    channels: Channels,
    names: list[str],
    voltages: list[Signal],
    currents: list[Signal],
    layout: RecordingLayout,
) -> Iterator[str]:
    """Yield a warning if a line is left out."""
    used = [each.name for each in (*voltages, *currents)]
    unread = [name for name in names if name not in used]
    if len(voltages) < len(currents) and len(naming.by_line(channels, names)["A"]) == len(LINES):
        yield (
            "Two currents on one voltage are read as the legs of a split phase, but it has three currents. "
            "If they are of three phases, the watts are wrong: each needs its own voltage."
        )
    if layout.voltage or layout.current or len(currents) == len(LINES) or not unread:
        return
    read = [each.read(0, FIRST_SAMPLES) for each in voltages]
    for name in unread:
        try:
            own = first_samples(channels.samples[name]) * abs(voltages[0].scale)
        except InputError:  # a channel that nobody asked for may be unreadable
            continue
        if len(own) == len(read[0]) and is_mains_voltage(own.std()):
            shares = [own @ each / (np.linalg.norm(own) * np.linalg.norm(each) + 1e-9) for each in read]
            legs = len(currents) == 1 and np.allclose(shares, -1, atol=0.1)
            if legs or np.allclose(shares, -0.5, atol=0.1):  # the cosines of 180 and 120 degrees
                options = " and ".join(
                    option(kind, "A,B" if legs else "A,B,C") for kind in ("voltage", "current")
                )
                yield f"{name!r} seems another line's voltage, but its line is not read; give {options}."
                return


def _centred(
    voltages: list[Signal], currents: list[Signal], rate: float, layout: RecordingLayout
) -> tuple[list[Signal], list[Signal]]:
    """Return the signals without their offsets, if the voltage alternates and yet keeps one sign."""
    tenth = round(rate / 10)  # whole cycles at both 50 and 60 Hz

    def start(signal: Signal) -> Floats:
        count = min(len(signal.samples), max(BLOCK_SAMPLES, tenth))
        values = floats(signal.samples, 0, count // tenth * tenth or count)
        return values[np.isfinite(values)]

    def is_raised(signal: Signal) -> bool:
        return len(values := start(signal)) > 0 and bool(abs(values.mean()) > 1.4 * values.std())

    first, swing = voltages[0], start(voltages[0])
    if not is_raised(first) or not is_mains_frequency(frequency(swing, np.arange(len(swing)) / rate) or 0):
        return voltages, currents
    if layout.voltage_scale is None and not first.unit:
        raise InputError(
            f"{first.name!r} swings about {swing.mean():.4g}, like a converter's raw counts; give "
            f"{option('voltage_scale')} and {option('current_scale')}, in volts and amperes per count"
        )
    if layout.current_scale is None and (raw := [c for c in currents if not c.unit and is_raised(c)]):
        raise InputError(
            f"{raw[0].name!r} is raw counts too; give {option('current_scale')}, in amperes per count"
        )
    voltages, currents = (
        [replace(each, offset=float(values.mean())) if len(values := start(each)) else each for each in own]
        for own in (voltages, currents)
    )
    return voltages, currents


def _picked(
    channels: Channels, names: list[str], layout: RecordingLayout
) -> tuple[list[Signal], list[Signal]]:
    """Return the voltages and the currents."""
    chosen = picking.pick(channels, names, layout)

    def signal(name: str, sign: int, scale: float, base: str) -> Signal:
        unit, size = naming.unit_of(name, channels.units.get(name))
        unit = unit or (base if channels.wired_rightly else "")
        return Signal(name, channels.samples[name], sign * scale * size, unit, sign < 0)

    amperes = (layout.current_scale or 1) * (-1 if layout.negative == "reversed" else 1)
    return (
        [signal(name, sign, layout.voltage_scale or 1, "V") for name, sign in chosen["V"].items()],
        [signal(name, sign, amperes, "A") for name, sign in chosen["A"].items()],
    )
