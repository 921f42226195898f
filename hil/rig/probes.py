"""What a rig's probes read on each line, and what that says of their scales, directions and pairing."""

import cmath
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from hil.messages import Block, Floats
from hil.nilm.power.mains import frequency, is_mains_frequency, is_mains_voltage
from hil.rig.settings import Daq

LEAST_WATTS = 2.0
"""The least power that counts as a load. Less may be an offset or crosstalk."""

_EXPORT = "But if the line exports, switch its generator off and check again"
_MOST_AMPERES = 250
_DEGREES = 15  # by which an angle may miss the one that it is taken for
_LARGE_LOAD = 100  # volt-amperes, above which a power factor of a half is rare


@dataclass(frozen=True, slots=True)
class Measurement:
    """What a line's inputs read: rms values less the probes' offsets. `hertz` is None if no mains is seen."""

    volts: float
    hertz: float | None
    amperes: float
    watts: float
    noise_volts: float
    noise_amps: float
    angle: float | None = None
    """The degrees, from 0 to 360, by which the voltage lags that of the first line with mains."""
    vars: float = 0.0
    """The fundamental's reactive power, which is positive if the current lags."""

    @property
    def power(self) -> complex:
        return complex(self.watts, self.vars)


def measure(lines: Mapping[str, Sequence[Block]], rate: float) -> dict[str, Measurement]:
    """Return the measurement of each line's consecutive blocks."""
    seen, reference = {}, None
    for line, blocks in lines.items():
        block = Block.joined(blocks)
        time = np.arange(len(block.voltage)) / rate
        window = np.hanning(len(time))  # so that a part cycle at either end biases nothing
        voltage, current = (raw - np.average(raw, weights=window) for raw in (block.voltage, block.current))
        volts, amperes = (float(np.average(each**2, weights=window)) ** 0.5 for each in (voltage, current))
        watts = float(np.average(voltage * current, weights=window))
        hertz, angle, reactive = frequency(voltage, time), None, 0.0
        if hertz := hertz if hertz and is_mains_frequency(hertz) else None:
            reference = voltage if reference is None else reference
            turning = math.sqrt(2) * window / window.sum() * np.exp(-1j * math.tau * hertz * time)
            own, drawn, first = (complex(each @ turning) for each in (voltage, current, reference))
            angle = round(math.degrees(cmath.phase(first / own)), 3) % 360
            reactive = (own * drawn.conjugate()).imag
        noise = _noise(voltage, window), _noise(current, window)
        seen[line] = Measurement(volts, hertz, amperes, watts, *noise, angle, reactive)
    return seen


def of_line(daq: Daq, line: str, text: str) -> str:
    """Return a message with its line in front, if the rig has several."""
    return f"{line}: {text}" if len(daq.phases) > 1 else text


def probe_problems(daq: Daq, lines: Mapping[str, Measurement]) -> Iterator[str]:
    for (line, seen), voltage in zip(lines.items(), daq.voltage, strict=True):
        problems = []
        if seen.hertz is None:
            problems.append(
                f"there is no mains on {voltage.channel}: check that the bench and the voltage probe have "
                "power, and `daq.voltage.channel`"
            )
        elif not is_mains_voltage(seen.volts, socket=True):
            problems.append(wrong_scale(daq, line, seen.volts))
        if seen.amperes > _MOST_AMPERES:
            problems.append(
                f"{seen.amperes:.0f} A is more than a bench draws, so the scale is wrong: set "
                "`daq.current.scale` to the clamp's amperes per volt"
            )
        yield from (of_line(daq, line, problem) for problem in problems)
    # A clamp can be judged only against voltages that are right.
    negative = (f"{each}. {_EXPORT}" for each in clamp_problems(daq, lines, powers_of(lines)))
    yield from list(_angle_problems(lines)) or negative


def wrong_scale(daq: Daq, line: str, volts: float) -> str:
    scale = daq.voltage[daq.phases.index(line)].scale
    scales = (f"{scale * usual / volts:.4g} for {usual} V" for usual in (230, 120))
    return (
        f"{volts:.4g} V is no mains voltage, so the scale is wrong or the channels are swapped: "
        f"set `daq.voltage.scale` to the probe's ratio (about {', or '.join(scales)})"
    )


def powers_of(lines: Mapping[str, Measurement]) -> dict[str, complex]:
    return {line: seen.power for line, seen in lines.items() if seen.hertz}


def clamp_problems(
    daq: Daq, lines: Mapping[str, Measurement], powers: Mapping[str, complex]
) -> Iterator[str]:
    """Yield the likeliest cause for each line on which a load's power is negative."""
    for line, (lags, power) in _unpaired(lines, powers).items():
        if power.real >= -LEAST_WATTS:
            continue
        scale = daq.current[daq.phases.index(line)].scale
        reverse = f"the clamp is reversed: turn it round, or set `daq.current.scale` to {-scale:g}"
        nearest = min(lags, key=lambda other: abs(lags[other]))
        swap = f"the clamp is on {nearest}: list `daq.current` in the order of `daq.voltage`"
        # Between opposite lines, both faults look the same.
        closer = _apart(lags[line], 180) - abs(lags[nearest]) if nearest != line else -180
        cause = swap if closer > _DEGREES else reverse if closer < -_DEGREES else f"{reverse}. Or else {swap}"
        yield of_line(daq, line, f"the power is negative, so {cause}")


def clamp_doubts(lines: Mapping[str, Measurement], powers: Mapping[str, complex]) -> Iterator[str]:
    """Yield a warning for each large current that is opposite another line's voltage, 60° from its own."""
    for line, (lags, power) in _unpaired(lines, powers).items():
        for other, lag in lags.items() if power.real > _LARGE_LOAD / 2 else ():
            if _apart(lag, 180) < _DEGREES and abs(lags[line]) > 2 * _DEGREES:
                yield (
                    f"{line}: the current is {abs(lags[line]):.0f} degrees from its voltage: unless the load "
                    f"has that power factor, the clamp is on {other}, and reversed"
                )


def rotation_doubts(lines: Mapping[str, Measurement]) -> Iterator[str]:
    angles = [seen.angle for seen in lines.values() if seen.angle is not None]
    if len(angles) == 3 and max(_apart(angles[1], 240), _apart(angles[2], 120)) < _DEGREES:
        yield "the lines turn in the order L1, L3, L2, unlike a simulated supply's: L2 and L3 may be swapped"


def _unpaired(
    lines: Mapping[str, Measurement], powers: Mapping[str, complex]
) -> dict[str, tuple[dict[str, float], complex]]:
    """Return each line's power, with the degrees by which its current lags each line's voltage.

    A load across two lines is left out: its current returns on the other, and either's watts may be negative.
    """
    turns = {line: cmath.rect(1, math.radians(s.angle)) for line, s in lines.items() if s.angle is not None}
    currents = {line: power * turns[line] for line, power in powers.items() if line in turns}
    return {
        line: ({other: math.degrees(cmath.phase(own / turn)) for other, turn in turns.items()}, powers[line])
        for line, own in currents.items()
        if not any(
            abs(own + back) < abs(own) / 10 and (powers[line] + powers[other]).real > 0
            for other, back in currents.items()
        )
    }


def _angle_problems(lines: Mapping[str, Measurement]) -> Iterator[str]:
    angles = {line: seen.angle for line, seen in lines.items() if seen.angle is not None}
    apart = {pair: _apart(*(angles[line] for line in pair)) for pair in combinations(angles, 2)}
    usual = (120, 180) if len(lines) == 2 else (120,)
    wrong = {pair: by for pair, by in apart.items() if all(abs(by - each) > _DEGREES for each in usual)}
    if len(wrong) == 2 and all(abs(by - 60) < _DEGREES for by in wrong.values()):
        [line] = set.intersection(*map(set, wrong))
        yield (
            f"{line}: the voltage is 60 degrees from both others, so its probe is reversed: turn it round, "
            "or negate `daq.voltage.scale`"
        )
        return
    for pair, by in wrong.items():
        yield (
            f"{' and '.join(pair)} are {by:.0f} degrees apart, not {' or '.join(map(str, usual))}: check "
            "that each voltage probe goes from a line of its own to neutral, the same way round"
        )


def _apart(first: float, second: float) -> float:
    """Return the degrees between two angles, from 0 to 180."""
    return abs((first - second + 180) % 360 - 180)


def _noise(signal: Floats, window: Floats) -> float:
    """Return the rms of the floor between the harmonics. White noise's median power is ln 2 of its mean."""
    spectrum = np.abs(np.fft.rfft(signal * window)) ** 2
    return float(np.sqrt(np.median(spectrum) / np.log(2) / np.sum(window**2)))
