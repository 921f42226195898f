"""Measures a rig's lines, and what one appliance does to them when it is switched on and off."""

from collections.abc import Callable

import numpy as np

from hil.errors import RigError
from hil.messages import Block, LineSamples
from hil.nilm.power.cycles import CycleMeter
from hil.rig import probes
from hil.rig.alarms import StuckOnError, inverted
from hil.rig.history import SLACK, CurrentHistory, Levels
from hil.rig.interlock import Interlock, announce_rest
from hil.rig.probes import LEAST_WATTS, Measurement
from hil.rig.protocols import Acquisition, Devices

_MEASURING = 1.0  # seconds that a measurement takes
_SETTLING = 1.5  # seconds from a contact's moving until its load is measured
_MOST_GAPS = 3
_REMEMBERED = 120.0  # seconds of current, which hold a trial
_OWN_SHARE = 0.2  # of the largest step of any line: a smaller one is crosstalk, or another load's


def time_on(delay: float) -> float:
    """Return the seconds for which a trial has its appliance on, behind a switch with this delay."""
    return delay + _SETTLING + _MEASURING + 0.5


class Trial:
    """One appliance switched on and off, with each line's power before, during and after."""

    def __init__(self, devices: Devices, acquisition: Acquisition, name: str, delay: float) -> None:
        self._devices, self._daq, self._name, self._delay = devices, acquisition, name, delay
        self._meters = {line: CycleMeter(acquisition.rate) for line in acquisition.phases}
        self._histories = {line: CurrentHistory(acquisition.rate) for line in acquisition.phases}
        self.steps: dict[str, complex] = {}
        """The power that it added on each of its lines."""
        self.fell = False
        """Whether that is negative though each line's power is not, unlike a reversed clamp's."""
        self.unconfirmed = False
        """Whether the current cannot tell if it went off."""
        self.went_off = False
        """Whether it plainly did on each of its lines, and no other line has room for a pole that stuck."""

    def run(self, interlock: Interlock) -> None:
        """Make the trial, and raise the alarm if the appliance has been left on."""
        name, now, settling = self._name, self._daq.now, self._delay + _SETTLING
        announce_rest(name, interlock.rest_left(name))
        before = self._measure(max(settling, interlock.rest_left(name)))
        self._devices.clock.sleep(interlock.rest_left(name))
        on_at = now()
        interlock.turn_on(name, time_on(self._delay))
        on_by, during, off_at = now(), self._measure(settling), now()
        interlock.turn_off(name)
        off_by, after = now(), self._measure(settling)
        steps = {line: during[line].power - before[line].power for line in during}
        least = _OWN_SHARE * max(map(abs, steps.values()))
        self.steps = {line: step for line, step in steps.items() if abs(step) >= least}
        drawn = sum(self.steps.values()).real
        self.fell = drawn < -LEAST_WATTS < min(during[line].watts for line in self.steps)
        pole = abs(drawn) / len(self.steps)
        self.went_off = pole >= LEAST_WATTS and not self.fell
        self.went_off &= all(abs(after[line].watts) < pole / 2 for line in after.keys() - self.steps)
        for line, step in self.steps.items():
            on, off = self._levels(line, on_at, on_by), self._levels(line, off_at, off_by)
            # Across two lines, the power factor may leave all the watts to one of them.
            self.went_off &= abs(step.real) < pole / 4 or bool(off and off.sudden(-step.real))
            left = after[line].watts - before[line].watts
            if self.fell:
                if on and off and on.stepped and off.stepped and on.step < 0 < off.step:
                    wirings = self._devices.settings.appliances
                    raise inverted(f"{name} was switched on", wirings, name, drawn)
            elif abs(step.real) >= LEAST_WATTS and abs(left / step.real) > 1 / 2:
                # Another load may have changed since, so only the moment of the off can tell.
                if on and off and left / step.real > 0 and _stayed_closed(on, off, step.real):
                    fault = f"{name} was switched off, but {abs(left):.0f} W still flow: check its switch, "
                    fault += "or raise its `delay`."
                    raise StuckOnError(probes.of_line(self._devices.settings.daq, line, fault), [name])
                self.unconfirmed |= not (off and off.sudden(-step.real))

    def _measure(self, wait: float) -> dict[str, Measurement]:
        return measure_after(self._daq, wait, self._keep)

    def _keep(self, lines: LineSamples) -> None:
        for (line, history), samples in zip(self._histories.items(), lines, strict=True):
            cycles = self._meters[line].measure(samples)
            if isinstance(samples, Block):
                history.add(samples, cycles)
                history.forget(samples.start / self._daq.rate - _REMEMBERED)

    def _levels(self, line: str, given: float, answered: float) -> Levels | None:
        earliest, latest = given - SLACK, answered + self._delay + SLACK
        return self._histories[line].levels(earliest - _MEASURING / 2, earliest, latest, latest + _MEASURING)


def _stayed_closed(on: Levels, off: Levels, watts: float) -> bool:
    """Return whether an off clearly did not cut off what the on had started, which came to these watts."""
    if abs(on.baseline) > LEAST_WATTS:  # beside other loads, only a step at the on is surely its own
        if not on.sudden(watts):
            return False
        watts = on.after[0] - on.baseline
    # Less the median, which is a ramp's.
    drop, usual = ((np.sign(watts) * (np.median(each) - each)).max() for each in (off.jumps, off.usual_jumps))
    fell = off.stepped and off.step / watts < -1 / 4
    return bool(not fell and drop < min(max(1.0, 2 * usual), abs(watts) / 4))


def measure_after(
    acquisition: Acquisition, wait: float = 0, keep: Callable[[LineSamples], None] = lambda _: None
) -> dict[str, Measurement]:
    """Return each line's measurement of the first unbroken stretch of samples after `wait` seconds."""
    start = (acquisition.now() + wait) * acquisition.rate
    read: list[list[Block]] = []
    gaps = 0
    while not read or read[-1][0].stop - read[0][0].start < _MEASURING * acquisition.rate:
        keep(lines := acquisition.read_blocking())
        if not isinstance(lines[0], Block):
            read, gaps = [], gaps + 1
            if gaps > _MOST_GAPS:
                raise RigError(f"the DAQ keeps losing samples: {lines[0].cause}")
        elif lines[0].stop > start:
            read.append([block for block in lines if isinstance(block, Block)])
    return probes.measure(
        dict(zip(acquisition.phases, zip(*read, strict=True), strict=True)), acquisition.rate
    )
