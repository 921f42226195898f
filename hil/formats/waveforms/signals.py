"""Turns a file's channels into one voltage and its currents, in volts and amperes on an even clock."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from hil.errors import InputError, option
from hil.formats.waveforms import naming, timeline
from hil.formats.waveforms.channels import Channels, RecordingLayout, SampleArray, floats
from hil.messages import Floats
from hil.nilm.power.mains import LOWEST_VOLTS
from hil.text import unknown

BLOCK_SAMPLES = 2**15
LOWEST_RATE, HIGHEST_RATE = 500, 10_000_000


@dataclass(frozen=True)
class Signal:
    name: str
    samples: SampleArray
    scale: float
    unit: str
    """The unit that the file states."""

    def read(self, start: int, stop: int) -> Floats:
        return floats(self.samples, start, stop) * self.scale

    def __str__(self) -> str:
        return repr(self.name) + ("" if self.scale == 1 else f" x {self.scale:.6g}")


@dataclass(frozen=True)
class Signals:
    voltage: Signal
    legs: Sequence[Signal]
    """Currents that add up."""
    rate: float
    holes: Mapping[int, int]
    understood: str

    @property
    def length(self) -> int:
        return len(self.voltage.samples) + sum(self.holes.values())

    def chunks(self) -> Iterator[tuple[int, Floats, Floats]]:
        """Yield the first sample's index, the voltage, and a row of current for each leg, skipping holes."""
        rows, lost = len(self.voltage.samples), 0
        for first, last in pairwise([0, *self.holes, rows]):
            lost += self.holes.get(first, 0)
            for start in range(first, last, BLOCK_SAMPLES):
                span = start, min(start + BLOCK_SAMPLES, last)
                yield start + lost, self.voltage.read(*span), np.array([leg.read(*span) for leg in self.legs])


def choose(channels: Channels, layout: RecordingLayout) -> Signals:
    clocks = [name for name in channels.samples if naming.is_time(name, channels.units.get(name))]
    clocks.sort(key=lambda name: channels.units.get(name) != "s")
    names = [name for name in channels.samples if name not in clocks]
    voltages, legs = _pick(channels, names, layout)
    voltage, length = voltages[0], len(voltages[0].samples)
    for other in (*voltages, *legs):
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
    legs = _referred(voltages, legs)
    rate, source = channels.rates.get(voltage.name), ""
    holes: dict[int, int] = {}
    if clock := next((name for name in clocks if len(channels.samples[name]) == length), None):
        used = {signal.name: signal.samples for signal in (voltage, *legs)}
        time, ordered = timeline.in_order(*timeline.without_strays(channels.samples[clock], used))
        voltage, *legs = (replace(signal, samples=ordered[signal.name]) for signal in (voltage, *legs))
        step, holes = timeline.measure(time)
        if rate is None and step:
            rate = _tidy(1 / (step * naming.unit_of(clock, channels.units.get(clock))[1]))
            source = f", rate from {clock!r}"
    if layout.rate is not None:
        rate, source = layout.rate, ", rate as given"
    if rate is None:
        raise InputError(f"does not state its sample rate; give {option('rate')}")
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise InputError(
            f"the rate should be {LOWEST_RATE} to {HIGHEST_RATE:,} Hz, not {rate:,.7g}; see {option('rate')}"
            + (", or put the unit in the heading, as in `time (ms)`" if clock and rate < 50 else "")
            + f". {_overview(channels, names, layout)}"
        )
    if max(holes.values(), default=0) > timeline.LONGEST_HOLE * rate:
        raise InputError(
            f"{clock!r} leaps by over {timeline.LONGEST_HOLE // 3600} hours; keep one recording a file"
        )
    understood = f"{channels.form}, voltage {voltage}, current {' + '.join(map(str, legs))}{source}"
    return Signals(voltage, legs, float(rate), holes, understood)


def _pick(channels: Channels, names: list[str], layout: RecordingLayout) -> tuple[list[Signal], list[Signal]]:
    """Return the voltages and the currents."""
    chosen = {"V": _named(layout.voltage, names, "voltage"), "A": _named(layout.current, names, "current")}

    def free() -> list[str]:
        return [name for name in names if name not in chosen["V"] | chosen["A"]]

    for unit in "AV":
        if not chosen[unit] and (name := naming.guess(channels, free(), unit)):
            chosen[unit] = {name: 1}
    if len(names) == 2 and all(map(naming.says_nothing, free())):
        for unit in "AV" if channels.current_first else "VA":
            chosen[unit] = chosen[unit] or dict.fromkeys(free()[:1], 1)
    if lacking := [kind for kind, unit in (("voltage", "V"), ("current", "A")) if not chosen[unit]]:
        options = " and ".join(option(kind, "CHANNEL") for kind in lacking)
        raise InputError(
            f"which channel is the {' and which the '.join(lacking)}? Give {options}. "
            + _overview(channels, names, layout)
        )
    if twice := chosen["V"].keys() & chosen["A"].keys():
        raise InputError(f"{twice.pop()!r} is named as both {option('voltage')} and {option('current')}")

    def signal(name: str, scale: float) -> Signal:
        unit, size = naming.unit_of(name, channels.units.get(name))
        return Signal(name, channels.samples[name], scale * size, unit)

    amperes = (layout.current_scale or 1) * (-1 if layout.negative == "reversed" else 1)
    return (
        [signal(name, sign * (layout.voltage_scale or 1)) for name, sign in chosen["V"].items()],
        [signal(name, sign * amperes) for name, sign in chosen["A"].items()],
    )


def _named(given: str | None, names: list[str], kind: str) -> dict[str, int]:
    """Return the channels that an option names, each with its sign."""
    if given is None:
        return {}
    if whole := naming.find(given, names):
        return {whole: 1}
    signs = {}
    for part in map(str.strip, given.split(",")):
        if not (name := naming.find(part.removeprefix("-"), names)):
            raise InputError(f"needs {option(kind, 'CHANNEL')}: {unknown('channel', part, names)}")
        if name in signs:
            raise InputError(f"{name!r} is named twice in {option(kind)}")
        signs[name] = -1 if part.startswith("-") else 1
    return signs


def _referred(voltages: list[Signal], legs: list[Signal]) -> list[Signal]:
    """Return each leg as the current that draws its power from the first voltage."""
    if len(legs) > 2 or len(voltages) > len(legs):
        raise InputError(
            f"{option('current')} takes one channel or two split-phase legs, and {option('voltage')} no more "
            "than it"
        )
    if len(voltages) == 1:
        return legs
    for start in range(0, len(voltages[0].samples), BLOCK_SAMPLES):
        pair = np.array([voltage.read(start, start + BLOCK_SAMPLES) for voltage in voltages])
        if (known := np.isfinite(pair).all(axis=0)).sum() > 1:
            (first, shared), (_, second) = np.cov(pair[:, known])
            if shared**2 > 0.9 * first * second:
                return [legs[0], replace(legs[1], scale=legs[1].scale * shared / first)]
    raise InputError("the two voltages are not in or against phase, as split-phase legs are; read each alone")


def _tidy(rate: float) -> float:
    return round(rate) if abs(rate - round(rate)) < 1e-5 * rate else float(f"{rate:.7g}")


def _overview(channels: Channels, names: Sequence[str], layout: RecordingLayout) -> str:
    """Return the channels with their levels at the start, which help to tell them apart."""
    levels, listed = [], []
    for name in names[:16]:
        unit, size = naming.unit_of(name, channels.units.get(name))
        unit = unit or ("V" if naming.guess(channels, [name], "V") else "")
        start = np.asarray(channels.samples[name][:BLOCK_SAMPLES])
        if start.dtype.kind in "iuf" and np.isfinite(start).any():
            levels.append(size * float(start[np.isfinite(start)].std(dtype=float)))
            listed.append(f"{name!r} ({levels[-1]:.{2 + (levels[-1] > 10)}g} {unit}".strip() + " rms)")
    if not listed:
        return "It has no channel of numbers"
    rates = set(channels.rates.values())
    text = f"It has {', '.join(listed)}" + (f" at {rates.pop():,.10g} Hz" if len(rates) == 1 else "")
    if max(levels) * abs(layout.voltage_scale or 1) < LOWEST_VOLTS:
        text += f". That is no mains voltage; a probe's output needs {option('voltage_scale')}"
    return text
