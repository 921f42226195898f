"""`hil rig check`: measures a rig's inputs, reaches its switches, and says what is wrong."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hil.errors import InputError, RigError, describe, option
from hil.messages import Block, Floats
from hil.nilm.power.mains import frequency, is_mains_frequency, is_mains_voltage
from hil.rig.guard import guarded
from hil.rig.interlock import Interlock, in_parallel
from hil.rig.lock import holding
from hil.rig.markers import Markers
from hil.rig.ni.acquisition import NiAcquisition, open_daq
from hil.rig.settings import Daq, RigFile, SwitchKind
from hil.rig.wiring import switches
from hil.sim.settings import Sensor
from hil.text import unknown

LEAST_WATTS = 2.0
"""The least power that counts as a load. Less may be an offset or crosstalk."""

_MOST_AMPERES = 250
_MEASURING = 1.0  # seconds that a measurement takes
_SETTLING = 1.5  # seconds from a contact's moving until its load is measured
_MOST_GAPS = 3


@dataclass(frozen=True, slots=True)
class Measurement:
    """What a rig's inputs read: rms values less the probes' offsets. `hertz` is None if no mains is seen."""

    volts: float
    hertz: float | None
    amperes: float
    watts: float
    noise_volts: float
    noise_amps: float


def measure(blocks: Sequence[Block], rate: float) -> Measurement:
    """Return the measurement of consecutive blocks."""
    voltage = np.concatenate([block.voltage for block in blocks])
    current = np.concatenate([block.current for block in blocks])
    window = np.hanning(len(voltage))  # so that a part cycle at either end biases nothing
    voltage, current = (signal - np.average(signal, weights=window) for signal in (voltage, current))
    volts, amperes = (float(np.average(signal**2, weights=window)) ** 0.5 for signal in (voltage, current))
    watts = float(np.average(voltage * current, weights=window))
    hertz = frequency(voltage, np.arange(len(voltage)) / rate)
    hertz = hertz if hertz and is_mains_frequency(hertz) else None
    return Measurement(volts, hertz, amperes, watts, _noise(voltage, window), _noise(current, window))


def probe_problems(daq: Daq, seen: Measurement) -> Iterator[str]:
    if seen.hertz is None:
        yield (
            f"there is no mains on {daq.voltage.channel}: check that the bench and the voltage probe have "
            "power, and `daq.voltage.channel`"
        )
    elif not is_mains_voltage(seen.volts, socket=True):
        scales = (f"{daq.voltage.scale * volts / seen.volts:.4g} for {volts} V" for volts in (230, 120))
        yield (
            f"{seen.volts:.4g} V is no mains voltage, so the scale is wrong or the channels are swapped: set "
            f"`daq.voltage.scale` to the probe's ratio (about {', or '.join(scales)})"
        )
    if seen.amperes > _MOST_AMPERES:
        yield (
            f"{seen.amperes:.0f} A is more than a bench draws, so the scale is wrong: set "
            "`daq.current.scale` to the clamp's amperes per volt"
        )
    if seen.hertz and seen.watts < -LEAST_WATTS:
        yield reversed_clamp(daq)


def reversed_clamp(daq: Daq) -> str:
    return (
        "the power is negative, so the clamp is reversed: turn it round, or set `daq.current.scale` to "
        f"{-daq.current.scale:g}"
    )


def _noise(signal: Floats, window: Floats) -> float:
    """Return the rms of the floor between the harmonics. White noise's median power is ln 2 of its mean."""
    spectrum = np.abs(np.fft.rfft(signal * window)) ** 2
    return float(np.sqrt(np.median(spectrum) / np.log(2) / np.sum(window**2)))


@dataclass(frozen=True, slots=True)
class SwitchCheck:
    """Whether one appliance's switch answers, and what it drew if it was tried."""

    appliance: str
    kind: SwitchKind
    reachable: bool | None
    """Whether it answers; None for a person, a simulated appliance or a plain plug, which cannot be asked."""
    watts: float | None
    """What it drew, if it was switched."""


@dataclass(frozen=True, slots=True)
class RigCheck:
    """What a check of a rig measured, and its problems."""

    device: str
    rate: float
    skew: float
    """Seconds between the two channels' samples, which acquisition corrects."""
    watchdog: bool | None
    """Whether the DAQ has a watchdog; None unless the rig has digital lines and all were reached."""
    measurement: Measurement
    switches: tuple[SwitchCheck, ...]
    warnings: tuple[str, ...]
    problems: tuple[str, ...]
    """The problems, each with its remedy. A rig is ready if there are none."""


def check_rig(rig: RigFile, switch: Sequence[str]) -> RigCheck:
    """Check a rig, and try the appliances in `switch`. Raises `RigError` if the DAQ cannot be read at all."""
    for name in switch:
        _refuse_unless_switchable(rig, name)
    with holding(rig), open_daq(rig.daq, Sensor().rate) as acquisition:
        seen = _measure_after(acquisition)
        unreached, watchdog, warnings = _reach(rig)
        left_on = Markers(rig, rig.appliances).marked()
    problems = [*_clipping(rig, acquisition), *probe_problems(rig.daq, seen)]
    # A person is prompted in a run's terminal, which need not be this one.
    problems += [f"{name}: {why}" for name, why in unreached.items() if not rig.appliances[name].manual]
    drawn: dict[str, float] = {}
    if switch and problems:
        warnings.append("nothing was switched, because of the problems below")
    elif switch:
        with (
            guarded(rig, made := switches(rig)) as interlock,
            open_daq(rig.daq, Sensor().rate) as acquisition,
        ):
            for name in dict.fromkeys(switch):
                drawn[name] = _try(interlock, acquisition, name, made[name].delay + _SETTLING)
        problems += [*_clipping(rig, acquisition), *dict.fromkeys(_load_problems(rig, drawn))]
    elif abs(seen.watts) < LEAST_WATTS:
        warnings.append(
            f"nothing draws power, so the clamp's direction is unchecked: try {option('switch', 'NAME')}"
        )
    if not drawn:  # trying an appliance switches everything off
        warnings += [f"{name} may be on: an earlier run did not confirm it off" for name in left_on]
    answering = ("line", "tasmota", "shelly")
    checks = tuple(
        SwitchCheck(
            name,
            wiring.kind,
            None if wiring.manual else False if name in unreached else wiring.kind in answering or None,
            drawn.get(name),
        )
        for name, wiring in rig.appliances.items()
    )
    rate, skew = acquisition.rate, acquisition.skew
    return RigCheck(rig.daq.device, rate, skew, watchdog, seen, checks, tuple(warnings), tuple(problems))


def _refuse_unless_switchable(rig: RigFile, name: str) -> None:
    if name not in rig.appliances:
        raise InputError(unknown("appliance", name, rig.appliances))
    wiring = rig.appliances[name]
    if wiring.simulated:
        raise InputError(f"{name} is simulated, so there is nothing to switch")
    if wiring.max_on < (needed := _time_on(switches(rig)[name].delay + _SETTLING)):
        raise InputError(f"trying {name} takes {needed:.2g} s, but its max_on is {wiring.max_on:g} s")


def _reach(rig: RigFile) -> tuple[dict[str, str], bool | None, list[str]]:
    """Return the error of each unreachable switch, whether there is a watchdog, and the warnings."""
    made = switches(rig)
    try:
        errors = in_parallel(lambda name: made[name].connect(), made)
        lines = [name for name in made if rig.appliances[name].line]
        probed = bool(lines) and errors.keys().isdisjoint(lines)
        watchdog = all(getattr(made[name], "fail_safe", False) for name in lines) if probed else None
        known = {name: each for name, each in made.items() if probed or name not in lines}
        warnings = Interlock(rig.appliances, known).warnings
    finally:
        in_parallel(lambda name: made[name].close(), made)
    return {name: describe(errors[name]) for name in made if name in errors}, watchdog, warnings


def _time_on(settling: float) -> float:
    return settling + _MEASURING + 0.5


def _try(interlock: Interlock, acquisition: NiAcquisition, name: str, settling: float) -> float:
    """Switch an appliance on and off, and return the watts that it added."""
    before = _measure_after(acquisition, max(settling, interlock.rest_left(name)))
    time.sleep(interlock.rest_left(name))
    interlock.turn_on(name, _time_on(settling))
    during = _measure_after(acquisition, settling)
    interlock.turn_off(name)
    return during.watts - before.watts


def _measure_after(acquisition: NiAcquisition, wait: float = 0) -> Measurement:
    """Return the measurement of the first unbroken stretch of samples after `wait` seconds."""
    start = (acquisition.now() + wait) * acquisition.rate
    blocks: list[Block] = []
    gaps = 0
    while not blocks or blocks[-1].stop - blocks[0].start < _MEASURING * acquisition.rate:
        samples = acquisition.read_blocking()
        if not isinstance(samples, Block):
            blocks, gaps = [], gaps + 1
            if gaps > _MOST_GAPS:
                raise RigError(f"the DAQ keeps losing samples: {samples.cause}")
        elif samples.stop > start:
            blocks.append(samples)
    return measure(blocks, acquisition.rate)


def _clipping(rig: RigFile, acquisition: NiAcquisition) -> Iterator[str]:
    for key, given, count in (
        ("voltage", rig.daq.voltage, acquisition.clipped_voltage),
        ("current", rig.daq.current, acquisition.clipped_current),
    ):
        if count:
            yield (
                f"the {key} clips, in {count:,} samples: raise `daq.{key}.range` from {given.range:g} V if "
                "the device allows, or use a less sensitive probe"
            )


def _load_problems(rig: RigFile, drawn: dict[str, float]) -> Iterator[str]:
    for name, watts in drawn.items():
        if watts < -LEAST_WATTS:
            yield reversed_clamp(rig.daq)
        elif watts < LEAST_WATTS:
            yield (
                f"{name} drew nothing: check the appliance, its relay, that the clamp is round one conductor "
                "only, and `daq.current.scale`"
            )
