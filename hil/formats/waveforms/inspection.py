"""A first pass over a recording: refuses what is not mains as we read it, and sums up the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError, on_command_line, option
from hil.formats.waveforms import pairing, pulses
from hil.formats.waveforms.channels import RecordingLayout
from hil.formats.waveforms.clipping import ClipDetector, Limits
from hil.formats.waveforms.naming import FULL_SCALE
from hil.formats.waveforms.signals import BLOCK_SAMPLES, Signal, Signals
from hil.messages import LINES, Floats, Integers, TimeSpan
from hil.nilm.power.mains import LOWEST_VOLTS, frequency, is_mains_frequency, is_mains_voltage

_WINDOW = 0.1  # seconds: whole cycles at both 50 and 60 Hz
_SHORTEST = 0.5  # seconds that show a load both before and after an edge
_IDLE_WATTS, _EXPORT_WATTS = 2.0, 20.0
_MOST_AMPERES = 250  # more than a home's main fuse allows
_HIGHEST_TO_NEUTRAL = 365  # volts: 347 V + 5%
_JUMP, _FEW_JUMPS = 0.3, 3  # of the rms voltage, and how many a second switching may cause
_FEW_BROKEN, _TOO_BROKEN = 0.05, 0.15  # shares of the samples


@dataclass(frozen=True)
class Summary:
    """How a recording was read, and its levels."""

    understood: str
    """How the file was read, in a line."""
    volts: float
    watts: float
    """The mean power."""
    warnings: tuple[str, ...]
    why_quiet: str
    """The explanation to show if no event is found."""


def inspect(
    signals: Signals, layout: RecordingLayout, span: TimeSpan | None
) -> tuple[Summary, tuple[Limits | None, ...]]:
    """Return the summary, and the amperes at which each line's current clips, if it does.

    All that is read is checked, but the watts and the reason for no events are those of the `span`.
    """
    scan, lines = _Scan(signals), range(len(signals.currents))
    volts, amperes, crossed = scan.windows()
    watts, warnings = crossed[lines, lines], list(signals.warnings)
    usual = [float(np.median(own[own >= np.quantile(own, 0.95) / 2])) for own in volts]
    places = [f"on {LINES[line]}, " if len(lines) > 1 else "" for line in lines]
    for line, place in zip(lines, places, strict=True):
        pair = signals.voltages[line], signals.currents[line]
        fault = _voltage_fault(*pair, usual[line], volts[line], amperes[line], watts[line])
        fault = fault or _unit_fault(*pair, scan.hertz[line], signals.rate, layout)
        if fault := fault or _size_fault(pair[1], float(amperes[line].max()), layout):
            raise InputError(place + fault)
    mispaired = _mispairing(signals, crossed, scan.angles, layout)
    for line, place in zip(lines, places, strict=True):
        apparent = volts[line] * amperes[line]
        if layout.negative != "export" and (fault := _negative_power(watts[line], apparent)):
            remedy = (
                _reversal(signals, line, layout)
                + f", or give {option('negative', 'export')} for solar export"
            )
            remedy = f"{mispaired}. Or else {remedy}" if mispaired else remedy
            raise InputError(
                f"{place}the power of {signals.currents[line].name!r} is negative, {fault}; {remedy}"
            )
    warnings += [f"{mispaired}."] if mispaired and pairing.is_plain(crossed, volts * amperes) else []
    if scan.bridged:
        warnings.append(
            f"{scan.bridged:,} missing or overloaded {'samples are' if scan.bridged > 1 else 'sample is'} "
            f"interpolated, first at {scan.first_bridged / signals.rate:.3f} s."
        )
    warnings += dict.fromkeys(  # two legs may share a voltage
        f"{signal.name!r} is clipped at {_levels(limits)} {unit}, so its watts are uncertain."
        for (signal, unit), detector in zip(scan.channels, scan.clip_detectors, strict=True)
        if (limits := detector.clipped_at)
    )
    for current, own, narrow in zip(signals.currents, amperes, scan.narrow, strict=True):
        if own.max() > _MOST_AMPERES and layout.current_scale is None:
            warnings.append(f"{current.name!r} reaches {own.max():,.0f} A; for mA, {_as_milliamperes()}.")
        if narrow * _WINDOW >= _SHORTEST:
            warnings.append(
                f"{current.name!r} flows in pulses too narrow for {signals.rate:g} samples a second, so its "
                f"watts and events are unreliable; record at a rate of {pulses.HIGHEST_RATE:,} Hz or more."
            )
    if len(lines) == len(LINES) and min(usual) > _HIGHEST_TO_NEUTRAL:
        warnings.append(
            f"At {min(usual):.0f} V, its voltages seem to lie between the lines. If they are not to neutral, "
            "the watts are wrong."
        )
    if scan.jumps > _FEW_JUMPS:
        warnings.append(
            f"{signals.voltages[0].name!r} jumps {scan.jumps:.0f} times a second, as if samples were missing "
            "that no time shows. Its watts and events are then unreliable."
        )
    broken = scan.broken_share()
    if broken > _FEW_BROKEN:
        warnings.append(
            f"Its {scan.gaps:,} gaps break the mains cycles of about {broken:.0%} of its samples. Events may "
            "be missed, and the energy counts only readings that whole cycles half cover."
        )
    start, stop = signals.indices.start, signals.indices.stop
    if span:
        start, stop = round(span.start * signals.rate), round(span.stop * signals.rate)
    inside, samples = scan.within(start, stop)
    watts, amperes = (each[:, inside] if inside.any() else 0 * each[:, :1] for each in (watts, amperes))
    total, hertz = watts.sum(axis=0), f" at {scan.hertz[0]:.1f} Hz" if scan.hertz[0] else ""
    levels = f"{', '.join(f'{each:.0f}' for each in usual)} V{hertz}, {_watts(total.mean())} on average"
    if len(lines) > 1:
        levels += f" ({', '.join(f'{LINES[line]} {_watts(watts[line].mean())}' for line in lines)})"
    quiet = _why_quiet((stop - start) / signals.rate, samples / signals.rate, total, float(amperes.max()))
    if broken > _TOO_BROKEN and samples > (stop - start) / 2:
        quiet = "its gaps leave too few mains cycles in a row"
    understood, detectors = f"{signals.understood}; {levels}", scan.clip_detectors[len(lines) :]
    summary = Summary(understood, float(np.mean(usual)), float(total.mean()), tuple(warnings), quiet)
    return summary, tuple(each.clipped_at for each in detectors)


class _Scan:
    def __init__(self, signals: Signals) -> None:
        self._lines = lines = len(signals.currents)
        self.channels = [(each, "V") for each in signals.voltages] + [
            (each, "A") for each in signals.currents
        ]
        self.hertz: list[float | None] = [None] * lines
        self.clip_detectors = [ClipDetector() for _ in self.channels]
        self.bridged, self.first_bridged, self.narrow = 0, 0, [0] * lines
        self.angles, self.gaps, self.jumps = np.zeros(lines), -1, 0.0
        """`jumps` is the times a second that the first voltage leaves its sine."""
        self._rate, reached = signals.rate, -np.inf
        self._filled = np.zeros(2 * lines, bool)
        size, strongest = round(_WINDOW * signals.rate), [0.0] * lines
        self._size, self._read = size, signals.indices
        self._sums = np.zeros((1 + 4 * lines + lines**2, signals.length // size + 1))
        for start, voltages, currents, bridged in signals.chunks():
            rows = [*voltages, *currents]
            if len(bridged) and not self.bridged:
                self.first_bridged = start + int(bridged[0])
            self.bridged += len(bridged)
            finite = np.array([np.isfinite(row) for row in rows])
            self._filled |= finite.any(axis=1)
            if not len(index := np.flatnonzero(finite.all(axis=0))):
                continue
            if len(index) < len(rows[0]):
                rows = [row[index] for row in rows]
            unbroken = len(index) == index[-1] - index[0] + 1
            self.gaps += int(start + index[0] > reached) + (
                0 if unbroken else int((np.diff(index) > 1).sum())
            )
            window, reached = (start + index) // size, start + index[-1] + 1
            firsts = np.flatnonzero(np.diff(window, prepend=-1))
            products = (current * voltage for current in rows[lines:] for voltage in rows[:lines])
            terms = (np.ones(len(index)), *rows, *(row**2 for row in rows), *products)
            self._sums[:, window[firsts]] += [np.add.reduceat(term, firsts) for term in terms]
            measured = ~np.isin(index, bridged) if len(bridged) else slice(None)
            for detector, values in zip(self.clip_detectors, rows, strict=True):
                if len(values := values[measured]):  # an interpolated one may overshoot the limit
                    detector.observe(values)
            for line, voltage in enumerate(rows[:lines]):
                if signals.rate < pulses.HIGHEST_RATE:
                    self.narrow[line] += pulses.narrow_windows(voltage, rows[lines + line], size)
                if (strength := voltage.var() * len(voltage)) > 2 * strongest[line]:
                    strongest[line], self.hertz[line] = strength, frequency(voltage, index / signals.rate)
                    if not line and (hertz := self.hertz[0]):
                        self.jumps = _jumps_a_second(voltage, index, signals.rate, hertz)
                        if lines > 1:
                            self.angles = pairing.angles(rows[:lines])
        self._whole = self._sums[0] >= 0.9 * self._sums[0].max()

    def broken_share(self) -> float:
        """Return about which share of the samples lies in cycles that a gap breaks: one for each gap."""
        return float(min(self.gaps * self._rate / (self.hertz[0] or 50) / self._sums[0].sum(), 1))

    def within(self, start: int, stop: int) -> tuple[NDArray[np.bool_], float]:
        """Return which of the `windows` lie between these indices, and how many samples there are."""
        edges = np.arange(len(self._whole) + 1) * self._size
        read = np.maximum(np.diff(edges.clip(self._read.start, self._read.stop)), 1)
        shares = np.diff(edges.clip(start, stop)) / read
        own = shares[self._whole]
        return (own > 0) & (own == own.max()), float(shares @ self._sums[0])

    def windows(self) -> tuple[Floats, Floats, Floats]:
        """Return by line and window the volts, the amperes, and the watts against each line's voltage.

        All are without the sensors' offsets.
        """
        if not self._sums[0].any():
            empty = self.channels[self._filled.argmin()][0].name
            where = f" in {empty!r}" if self._filled.any() and not self._filled.all() else ""
            raise InputError(f"holds no samples that are numbers{where}")
        lines, sums = self._lines, self._sums[:, self._whole]
        offsets, squares, products = np.split(sums[1:] / sums[0], [2 * lines, 4 * lines])
        rms = np.sqrt(np.maximum(squares - offsets**2, 0))
        watts = products.reshape(lines, lines, -1) - offsets[lines:, None] * offsets[None, :lines]
        return rms[:lines], rms[lines:], watts


def _jumps_a_second(voltage: Floats, index: Integers, rate: float, hertz: float) -> float:
    """Return how often a voltage moves for good from where its sine would go on, unlike a spike."""
    lag = max(round(rate / 5000), 1)
    own, whole = voltage[::lag] - voltage.mean(), np.diff(index[::lag]) == lag
    misses = own[2:] - 2 * np.cos(2 * np.pi * hertz * lag / rate) * own[1:-1] + own[:-2]
    # A step misses twice, once each way, and a spike three times.
    far = np.abs(misses) > max(_JUMP * own.std(), 8 * np.median(np.abs(misses)))
    far &= whole[1:] & whole[:-1]
    steps = far[1:-2] & far[2:-1] & ~far[:-3] & ~far[3:]
    return float(steps.sum() * rate / max(len(voltage), rate))


def _voltage_fault(
    voltage: Signal, current: Signal, usual: float, volts: Floats, amperes: Floats, watts: Floats
) -> str | None:
    steady = np.ptp(amperes) < 0.1 * amperes.max()
    switches = np.ptp(volts) > 0.5 * volts.max() and (np.abs(watts) > 0.3 * volts * amperes).mean() > 0.1
    stored = float(np.median(amperes))
    if (steady and switches) or (usual < LOWEST_VOLTS and is_mains_voltage(stored)):
        return (
            f"the channels seem swapped, as {current.name!r} is the one that looks like mains; "
            f"give {_naming('voltage', [current])} {_naming('current', [voltage])}"
        )
    if not is_mains_voltage(usual):
        return (
            f"{voltage} is {usual:.{2 if usual < 10 else 6}g} V rms, which is no mains voltage; give "
            f"{option('voltage_scale')} for a probe, sound card or converter, or "
            f"{option('voltage', 'CHANNEL')} for another channel"
        )
    return None


def _unit_fault(
    voltage: Signal, current: Signal, hertz: float | None, rate: float, layout: RecordingLayout
) -> str | None:
    if hertz and not is_mains_frequency(hertz):
        return (
            f"{voltage.name!r} alternates at {hertz:.4g} Hz if the rate is {rate:,.10g} Hz, "
            f"which is no mains voltage; see {option('rate')} and {option('voltage', 'CHANNEL')}"
        )
    if current.unit in ("V", FULL_SCALE) and layout.current_scale is None:
        per = "volt" if current.unit == "V" else current.unit
        return f"{current.name!r} is not in amperes; give {option('current_scale')}, in amperes per {per}"
    return None


def _size_fault(current: Signal, amperes: float, layout: RecordingLayout) -> str | None:
    """Return the advice for a current without a unit that is too large for amperes, or is whole numbers."""
    if current.unit or layout.current_scale is not None:
        return None
    start = current.read(0, BLOCK_SAMPLES)
    if amperes > _MOST_AMPERES or (amperes > 10 and start.any() and not (start % 1 > 0).any()):
        return (
            f"{current.name!r} reaches {amperes:,.0f} rms, more like mA or raw counts than amperes; for mA, "
            f"{_as_milliamperes()}, and for amperes 1"
        )
    return None


def _as_milliamperes() -> str:
    return f"give {option('current_scale', 0.001)}"


def _naming(kind: str, signals: Sequence[Signal]) -> str:
    """Return the option that picks these channels, whose names may look like a placeholder, as N does."""
    names = ",".join("-" * signal.negated + signal.name for signal in signals)
    return option(kind, repr(names)) if on_command_line.get() else f"`{kind}={names!r}`"


def _negative_power(watts: Floats, apparent: Floats) -> str | None:
    """Return how negative a line's power is, if beyond a plug's spike or the noise of an idle clamp."""
    negative = (watts < -_IDLE_WATTS) & (watts < -0.1 * apparent)
    mostly = negative.sum() >= min(3, len(watts)) and -watts[negative].sum() > watts[watts > 0].sum()
    if not mostly and (negative & (watts < -_EXPORT_WATTS)).sum() * _WINDOW < 1:
        return None
    return f"{_watts(np.median(watts[negative]))} for {negative.mean():.0%} of the time"


def _reversal(signals: Signals, line: int, layout: RecordingLayout) -> str:
    """Return the advice that turns a line's current round."""
    if len(currents := list(signals.currents)) > 1:
        currents[line] = replace(currents[line], negated=not currents[line].negated)
        cause = "a reversed clamp" + (" or the opposite leg" if len(currents) == 2 else "")
        return f"change its sign, as in {_naming('current', currents)}, for {cause}"
    if layout.negative or (layout.current_scale or 1) < 0:
        return (
            f"leave out what reverses it ({option('negative', 'reversed')}, "
            f"or the sign of {option('current_scale')})"
        )
    return f"give {option('negative', 'reversed')} for a reversed clamp"


def _mispairing(signals: Signals, watts: Floats, angles: Floats, layout: RecordingLayout) -> str | None:
    """Return the advice for currents that fit the voltages better in another order.

    Unusual loads may look the same, so this alone refuses nothing.
    """
    turned = [current.scale < 0 for current in signals.currents]
    best = pairing.likeliest(watts, angles, turned, layout.negative == "export")
    if not (moved := [(own, line) for line, (own, _) in enumerate(best) if own != line]):
        return None
    own, line = max(moved, key=lambda pair: np.abs(watts[pair]).sum())
    currents = [replace(each := signals.currents[n], negated=each.negated != flip) for n, flip in best]
    return (
        f"{signals.currents[own].name!r} seems paired with the wrong voltage, as it fits better with "
        f"{signals.voltages[line].name!r}; give {_naming('voltage', signals.voltages)} "
        f"{_naming('current', currents)}"
    )


def _levels(limits: Limits) -> str:
    low, high = limits
    return (
        f"{high:.4g}" if low == -high else " and ".join(f"{each:.4g}" for each in limits if np.isfinite(each))
    )


def _why_quiet(duration: float, sampled: float, watts: Floats, amperes: float) -> str:
    if duration < _SHORTEST:
        return f"at {duration:.3g} s it is too short for events"
    if sampled < duration / 2:
        return f"it is mostly gaps, {1 - sampled / duration:.0%} of it"
    level, flutter = float(np.median(watts)), float(np.median(np.abs(np.diff(watts, append=watts[-1]))))
    if np.abs(watts).max() < _IDLE_WATTS:
        return (
            f"no current to speak of flows, "
            f"{amperes:.2g} A at most; see {option('current')} and {option('current_scale')}"
        )
    if flutter > max(_IDLE_WATTS, 0.02 * abs(level)):
        return f"it is too noisy, as the power jumps by {_watts(flutter)} from moment to moment"
    if np.ptp(watts) < max(_IDLE_WATTS, 0.1 * abs(level)):
        return (
            f"it shows a steady load of {_watts(level)}; "
            f"if it starts at the switch-on, give {option('triggered')}"
        )
    return f"the detector saw no edge in a power from {_watts(watts.min())} to {_watts(watts.max())}"


def _watts(value: float) -> str:
    return f"{round(value, 1) + 0:.{0 if abs(value) >= 10 else 1}f} W"
