"""A first pass over a recording: refuses what is not mains as we read it, and sums up the rest."""

from dataclasses import dataclass

import numpy as np

from hil.errors import InputError, on_command_line, option
from hil.formats.waveforms.channels import RecordingLayout
from hil.formats.waveforms.naming import FULL_SCALE
from hil.formats.waveforms.signals import Signals
from hil.messages import Floats
from hil.nilm.power.mains import LOWEST_VOLTS, frequency, is_mains_frequency, is_mains_voltage

_WINDOW = 0.1  # seconds: whole cycles at both 50 and 60 Hz
_SHORTEST = 0.5  # seconds that show a load both before and after an edge
_IDLE_WATTS, _EXPORT_WATTS = 2.0, 20.0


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


def inspect(signals: Signals, layout: RecordingLayout) -> Summary:
    scan = _Scan(signals)
    volts, amperes, watts = scan.windows()
    usual = float(np.median(volts[volts >= np.quantile(volts, 0.95) / 2]))
    _check_voltage(signals, usual, volts, amperes[0], watts[0], scan.hertz)
    for number, leg in enumerate(signals.legs):
        if leg.unit in ("V", FULL_SCALE) and layout.current_scale is None:
            per = "volt" if leg.unit == "V" else leg.unit
            raise InputError(
                f"{leg.name!r} is not in amperes; give {option('current_scale')}, in amperes per {per}"
            )
        if layout.negative != "export":
            _check_direction(signals, number, watts[number], volts * amperes[number], layout)
    total = watts.sum(axis=0)
    hertz = f" at {scan.hertz:.1f} Hz" if scan.hertz else ""
    understood = f"{signals.understood}; {usual:.0f} V{hertz}, {_watts(total.mean())} on average"
    warnings = tuple(
        f"{signal.name!r} is clipped at {level:.4g} {unit}, so its peaks and watts read low."
        for signal, unit, detector in zip(
            (signals.voltage, *signals.legs), "VAA", scan.clip_detectors, strict=False
        )
        if (level := detector.clipped_at)
    )
    quiet = _why_quiet(signals, scan.samples, total, float(amperes.max()))
    return Summary(understood, usual, float(total.mean()), warnings, quiet)


class _Scan:
    def __init__(self, signals: Signals) -> None:
        self.hertz: float | None = None
        self.clip_detectors = [_ClipDetector() for _ in range(1 + len(signals.legs))]
        self.samples = 0
        size, strongest = round(_WINDOW * signals.rate), 0.0
        self._sums = np.zeros((3 + 3 * len(signals.legs), signals.length // size + 1))
        for start, voltage, legs in signals.chunks():
            index = np.flatnonzero(np.isfinite(voltage) & np.isfinite(legs).all(axis=0))
            if not len(index):
                continue
            if len(index) < len(voltage):
                voltage, legs = voltage[index], legs[:, index]
            self.samples += len(index)
            window = (start + index) // size
            firsts = np.flatnonzero(np.diff(window, prepend=-1))
            terms = (np.ones(len(index)), voltage, voltage**2, *legs, *legs**2, *legs * voltage)
            self._sums[:, window[firsts]] += [np.add.reduceat(term, firsts) for term in terms]
            for detector, values in zip(self.clip_detectors, (voltage, *legs), strict=True):
                detector.observe(values)
            if (strength := voltage.var() * len(voltage)) > 2 * strongest:
                strongest, self.hertz = strength, frequency(voltage, index / signals.rate)

    def windows(self) -> tuple[Floats, Floats, Floats]:
        """Return each window's volts and, for each leg, amperes and watts, without the sensors' offsets."""
        if not self.samples:
            raise InputError("holds no samples that are numbers")
        sums = self._sums[:, self._sums[0] >= 0.9 * self._sums[0].max()]
        means = sums / sums[0]
        offset, (offsets, squares, products) = means[1], np.split(means[3:], 3)
        volts = np.sqrt(np.maximum(means[2] - offset**2, 0))
        return volts, np.sqrt(np.maximum(squares - offsets**2, 0)), products - offset * offsets


class _ClipDetector:
    """Finds clipping: a steep run into the greatest value that stays there, unlike a rounded peak."""

    def __init__(self) -> None:
        self._peak, self._flat = 0.0, 0

    @property
    def clipped_at(self) -> float | None:
        return self._peak if self._flat >= 2 else None

    def observe(self, values: Floats) -> None:
        sizes = np.abs(values)
        if (peak := float(sizes.max())) > 1.01 * self._peak:
            self._peak, self._flat = peak, 0
        if peak < 0.99 * self._peak:
            return
        top = sizes == peak
        if (
            len(entries := np.flatnonzero(~top[:-3] & top[1:-2] & top[2:-1] & top[3:]))
            and len(levels := np.unique(values)) > 2
        ):
            resolution = np.diff(levels).min()
            flat_share = top.mean() > 0.1 and peak > 50 * resolution
            self._flat += int(((peak - sizes[entries] > 6 * resolution) | flat_share).sum())


def _check_voltage(
    signals: Signals, usual: float, volts: Floats, amperes: Floats, watts: Floats, hertz: float | None
) -> None:
    voltage, current = signals.voltage, signals.legs[0]
    steady = np.ptp(amperes) < 0.1 * amperes.max()
    switches = np.ptp(volts) > 0.5 * volts.max() and (np.abs(watts) > 0.3 * volts * amperes).mean() > 0.1
    stored = float(np.median(amperes))
    if (steady and switches) or (usual < LOWEST_VOLTS and is_mains_voltage(stored)):
        raise InputError(
            f"the channels seem swapped, as {current.name!r} is the one that looks like mains; "
            f"give {_channel('voltage', current.name)} {_channel('current', voltage.name)}"
        )
    if not is_mains_voltage(usual):
        raise InputError(
            f"{voltage} is {usual:.{2 if usual < 10 else 6}g} V rms, which is no mains voltage; give "
            f"{option('voltage_scale')} for a probe, sound card or converter, or "
            f"{option('voltage', 'CHANNEL')} for another channel"
        )
    if hertz and not is_mains_frequency(hertz):
        raise InputError(
            f"{voltage.name!r} alternates at {hertz:.4g} Hz if the rate is {signals.rate:,.10g} Hz, "
            f"which is no mains voltage; see {option('rate')} and {option('voltage', 'CHANNEL')}"
        )


def _channel(kind: str, name: str) -> str:
    """Return the option that picks this channel, whose name may look like a placeholder, as N does."""
    return option(kind, repr(name)) if on_command_line.get() else f"`{kind}={name!r}`"


def _check_direction(
    signals: Signals, leg: int, watts: Floats, apparent: Floats, layout: RecordingLayout
) -> None:
    """Refuse a leg whose power is negative, beyond a plug's spike or the noise of an idle clamp."""
    negative = (watts < -_IDLE_WATTS) & (watts < -0.1 * apparent)
    mostly = negative.sum() >= min(3, len(watts)) and -watts[negative].sum() > watts[watts > 0].sum()
    if not mostly and (negative & (watts < -_EXPORT_WATTS)).sum() * _WINDOW < 1:
        return
    name = signals.legs[leg].name
    remedy = f"give {option('negative', 'reversed')} for a reversed clamp"
    if len(signals.legs) > 1:
        remedy = (
            f"change its sign, as in {option('current', 'A,-B')}, for a reversed clamp or the opposite leg"
        )
    elif layout.negative or (layout.current_scale or 1) < 0:
        remedy = (
            f"leave out what reverses it ({option('negative', 'reversed')}, "
            f"or the sign of {option('current_scale')})"
        )
    raise InputError(
        f"the power of {name!r} is negative, {_watts(np.median(watts[negative]))} for "
        f"{negative.mean():.0%} of the time; {remedy}, or give {option('negative', 'export')} for solar "
        "export"
    )


def _why_quiet(signals: Signals, samples: int, watts: Floats, amperes: float) -> str:
    if (duration := signals.length / signals.rate) < _SHORTEST:
        return f"at {duration:.3g} s it is too short for events"
    if samples < signals.length / 2:
        return f"it is mostly gaps, {1 - samples / signals.length:.0%} of it"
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
    return f"the power moves between {_watts(watts.min())} and {_watts(watts.max())}, with no clear step"


def _watts(value: float) -> str:
    return f"{round(value, 1) + 0:.{0 if abs(value) >= 10 else 1}f} W"
