"""`hil rig check` on an analogue output: reaches it and, wired back to the inputs, measures the loop."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hil.errors import InputError, RigError, describe, option
from hil.messages import Floats
from hil.rig.alarms import may_be_on
from hil.rig.interlock import in_parallel
from hil.rig.output import ramps
from hil.rig.output.holding import GuardedOutput
from hil.rig.output.player import PERIOD
from hil.rig.protocols import Devices
from hil.rig.settings import Input, OutputChannel
from hil.sim.settings import Sensor

_MEASURING = 1.0
_HERTZ, _APART = 50, 3  # each output has a tone of its own, which shows crossed wires
_LEVEL = 0.5  # of the most that the output may give and its input can take
_FAINT, _GAIN_TOLERANCE = 0.05, 0.05


@dataclass(frozen=True, slots=True)
class OutputLoop:
    """What came back from one output."""

    signal: str
    output: str
    input: str
    gain: float
    """Volts or amperes read for each one played, by the file's two scales. Negative if reversed."""
    delay: float | None
    """Seconds, from the tone's phase; None if it did not come back."""
    noise: float
    """Rms volts at the input, beside the tones and the offset."""
    offset: float


@dataclass(frozen=True, slots=True)
class OutputCheck:
    """What a check of an analogue output measured, and its problems."""

    device: str
    outputs: tuple[str, ...]
    watchdog: bool | None
    """Whether the DAQ has a watchdog; None without an enable line."""
    loops: tuple[OutputLoop, ...]
    warnings: tuple[str, ...]
    problems: tuple[str, ...]
    dry_run: bool = False


def check_output(devices: Devices, loop: bool) -> OutputCheck:
    """Reach the outputs and the enable line. Only for the `loop` are they driven."""
    output, daq = GuardedOutput(devices), devices.settings.daq
    channels, made = output.settings.channels, output.switches
    inputs = daq.loop_inputs
    if loop and len(inputs) != len(channels):
        raise InputError(
            f"{option('loop')} needs an input for each of the {len(channels)} outputs, but the rig file has "
            f"{len(inputs)}: wire each back, and list them in order under `daq.voltage` and `daq.current`"
        )
    with devices.holding():
        try:
            unreached = in_parallel(lambda name: made[name].connect(), made)
        finally:
            in_parallel(lambda name: made[name].close(), made)
        left_on = devices.markers(made).marked()
        for error in unreached.values():
            raise error if isinstance(error, InputError) else RigError(describe(error))
    warnings, loops, problems = output.warnings, list[OutputLoop](), list[str]()
    if loop:
        gains, noises, offsets = _measure(GuardedOutput(devices), inputs)
        for row, (name, channel) in enumerate(channels.items()):
            gain = gains[row, row] * inputs[row].scale / channel.scale
            sign = np.copysign(1, gain.real)
            lag = -np.angle(gain * sign) / (2 * np.pi * (_HERTZ + _APART * row))
            figures = float(sign * abs(gain)), float(lag) if abs(gain) > _FAINT else None
            loops.append(
                OutputLoop(name, channel.channel, inputs[row].channel, *figures, noises[row], offsets[row])
            )
            problems += _problems(
                loops[-1], inputs[int(np.abs(gains[row]).argmax())], np.abs(gains[row]).max()
            )
    else:
        warnings += map(may_be_on, left_on)
        warnings.append(f"nothing was played: wire the outputs back to inputs, and try {option('loop')}")
    names = tuple(each.channel for each in channels.values())
    found = tuple(loops), tuple(warnings), tuple(problems)
    return OutputCheck(daq.device, names, output.watchdog, *found, devices.dry)


def _measure(output: GuardedOutput, inputs: list[Input]) -> tuple[np.ndarray, list[float], list[float]]:
    """Return the complex gain from each output (row) to each input, and each input's noise and offset."""
    rate, player = Sensor().rate, output.player
    index = np.arange(round((2 * ramps.RAMP + _MEASURING) * rate))
    angles = 2 * np.pi * np.outer(_HERTZ + _APART * np.arange(len(inputs)), index / rate)
    levels = np.array(
        [[_level(*each)] for each in zip(output.settings.channels.values(), inputs, strict=True)]
    )
    envelope = ramps.ramp(np.minimum(index, index[::-1]), rate)
    player.prepare(rate)
    player.put(levels * np.cos(angles) * envelope)
    player.finish()
    with output.held():
        output.turn_on(len(index) / rate, rate, triggered=True)
        while not player.rate:  # the outputs must be armed before the inputs start
            output.interlock.check()
            output.devices.clock.sleep(PERIOD)
        volts: Floats = player.device.read_back(len(index)) / [[each.scale] for each in inputs]
    steady = envelope == 1
    basis = np.vstack([np.cos(angles), -np.sin(angles), np.ones(len(index))]).T[steady]
    fit = np.linalg.lstsq(basis, volts.T[steady])[0]
    noises = np.std(volts.T[steady] - basis @ fit, axis=0)
    return (fit[: len(inputs)] + 1j * fit[len(inputs) : -1]) / levels, noises.tolist(), fit[-1].tolist()


def _level(channel: OutputChannel, given: Input) -> float:
    return _LEVEL * min(channel.most, given.range * abs(given.scale / channel.scale))


def _problems(loop: OutputLoop, loudest: Input, gain: float) -> Iterator[str]:
    path = f"the {loop.signal}, from {loop.output} to {loop.input},"
    if loudest.channel != loop.input and gain > _FAINT:
        yield f"{path} comes back on {loudest.channel}: the wires are crossed"
    elif loop.delay is None:
        yield f"{path} does not come back: check the wire, and the amplifier and its enable line"
    elif loop.gain < 0:
        yield f"{path} is reversed: swap its wires, or negate a `scale`"
    elif abs(loop.gain - 1) > _GAIN_TOLERANCE:
        yield f"{path} has a gain of {loop.gain:.3g}: check the `scale` of both, and the amplifier"
