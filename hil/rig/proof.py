"""Proves that a device switches a lamp off when the process that holds the rig is killed.

A child switches the lamp on under the guard. This process holds the lock and the analogue inputs, and no
line, watchdog or plug until the trial is over, so that only the device can act after the kill.
"""

import os
import pickle
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import islice
from queue import Empty, SimpleQueue
from statistics import median
from typing import Any

from hil.errors import HilError, InputError, RigError, describe
from hil.messages import Block
from hil.pipeline.plugins.child import listen, send
from hil.rig import probes
from hil.rig.alarms import inverted
from hil.rig.check import RigCheck, Unsettled, WatchdogProof
from hil.rig.devices import RealDevices
from hil.rig.guard import NotOffError, guarded
from hil.rig.interlock import DEADLINE, MARGIN, OFF_DEADLINE, WATCH_PERIOD, announce_rest
from hil.rig.interrupts import Interrupts, on_console_close
from hil.rig.ni.lines import WATCHDOG_SECONDS, clear_orphaned_watchdog
from hil.rig.protocols import Acquisition, Devices, Switch
from hil.rig.settings import RigFile
from hil.sim.settings import Sensor
from hil.text import unknown

LARGEST_LAMP = 200.0
_HOLD = WATCHDOG_SECONDS + 0.5  # a watchdog that is fed must keep the lamp on for longer than its time
_PLANNED = _HOLD + 0.5
_EARLY, _LATE = 1.0, 0.25  # seconds by which an off may miss its time
_READINGS = 8  # of 0.1 s, which show a steady level
_INRUSH = 3  # readings that a cold filament cannot keep above `LARGEST_LAMP`
_SERVE = "import sys; sys.path[:] = sys.argv[1:]; from hil.rig.proof import serve; serve()"


class _NotProved(Exception):
    """Why the trial failed, or could not be made."""


@dataclass(frozen=True)
class _Locked(RealDevices):
    """Devices whose lock the parent holds already."""

    def holding(self, daq_only: bool = False) -> AbstractContextManager[None]:
        return nullcontext()

    def switches(self) -> dict[str, Switch]:
        """Return the switches that need no person, since the child has no terminal."""
        made = super().switches()
        return {name: each for name, each in made.items() if not self.settings.appliances[name].manual}


def refuse_unprovable(devices: Devices, lamp: str) -> None:
    """Raise an `InputError` if the rig file alone shows that there is nothing to prove on this appliance."""
    if (wiring := devices.settings.appliances.get(lamp)) is None:
        raise InputError(unknown("appliance", lamp, devices.settings.appliances))
    if not (wiring.line or wiring.tasmota or wiring.shelly):
        raise InputError(
            f"{lamp}'s switch ({wiring.kind}) cannot fail safe, so there is nothing to prove: "
            "only a digital line, a Tasmota or a Shelly goes off by itself"
        )
    if wiring.max_on < (needed := _PLANNED + devices.switches()[lamp].delay + MARGIN):
        raise InputError(f"the proof takes {needed:.3g} s, but {lamp}'s max_on is {wiring.max_on:g} s")


def with_proof(devices: Devices, check: RigCheck, unsettled: Unsettled, lamp: str) -> RigCheck:
    """Return a rig's check with the proof on a lamp, which is tried only if the check found no problem."""
    proof, warnings, problems = WatchdogProof(lamp), check.warnings, check.problems
    if devices.settings.appliances[lamp].line and check.watchdog is False:
        problems += (f"{lamp} cannot fail safe, as the DAQ has no watchdog: fit an independent cut-off",)
    if problems:
        warnings += ("the proof was not tried, because of the problems below",)
    elif devices.dry:
        warnings += ("a dry run proves nothing of a watchdog or an auto-off: that takes the real device",)
    else:
        trial = _Trial(devices, lamp)
        try:
            trial.run()
        except _NotProved as reason:
            problems += (str(reason),)
        proof = trial.proof
        settled = {unsettled.left_on.get(name) for name in trial.devices.switches()}  # confirmed off
        if proof.watts is not None and len(check.phases) == 1:  # the lamp showed the clamp's direction
            settled.add(unsettled.idle)
        warnings = tuple(each for each in warnings if each not in settled)
    return replace(check, proof=proof, warnings=warnings, problems=problems)


class _Trial:
    def __init__(self, devices: Devices, lamp: str) -> None:
        self.proof, self.devices = WatchdogProof(lamp), _Locked(devices.settings)
        self._holding, self._lamp = devices.holding, lamp
        self._delay = self.devices.switches()[lamp].delay
        self._base = self._least = self._volts = 0.0
        self._switched = False
        self._latest = deque[float](maxlen=_INRUSH)
        """The last readings beyond the bench's own watts, while the switch was on."""

    def run(self) -> None:
        """Make the trial, and then switch everything off, however it ended."""
        with self._holding(), Interrupts(lambda: None) as interrupts, ExitStack() as opened:
            child, cause = _Child(self.devices.settings, self._lamp), None
            try:
                with on_console_close(lambda: self._switch_off(child)):
                    announce_rest(self._lamp, self.devices.settings.appliances[self._lamp].min_off)
                    child.wait_until_ready()
                    self._daq = opened.enter_context(self.devices.open_daq(Sensor().rate))
                    self._judge(child, self._switch_on(child))
                interrupts.held = True
            except BaseException as error:
                interrupts.held, cause = True, error
            try:
                self._switch_off(child)
            except RigError as error:
                if isinstance(cause, _NotProved | RigError):  # the alarm stays the last line
                    error.args = ("\n".join(dict.fromkeys(f"{cause}\n{error}".splitlines())),)
                raise
            if self._switched and not isinstance(cause, RigError):
                self._confirm_dark(cause)
        if stop := next(iter(interrupts.caught), cause):
            raise stop

    def _switch_on(self, child: "_Child") -> float:
        """Have the lamp switched on, watch it for a while, and return when its current rose."""
        lamp, dark = self._lamp, self._level()
        self._base, self._least = median(dark), max(probes.LEAST_WATTS, 3 * (max(dark) - min(dark)))
        self._switched = True
        child.send("on")
        asked, rose, lit = self._daq.now(), None, list[float]()
        for at, watts in self._lamp_readings():
            child.check()
            if rose is None and abs(watts) < self._least:
                if at > asked + self._delay + MARGIN:
                    raise _NotProved(
                        f"{lamp} drew under {self._least:.2g} W, so nothing is proved: check the lamp and "
                        "its switch, and turn other loads off"
                    )
                continue
            rose = at if rose is None else rose
            lit.append(watts)
            if at > rose + _HOLD:
                break
        assert rose is not None
        self.proof = replace(self.proof, watts=(watts := median(lit)))
        if watts < 0:
            raise _NotProved(
                f"{lamp} drew {watts:.0f} W, so the clamp is reversed: negate `daq.current.scale`"
            )
        if min(lit[-_READINGS:]) < max(watts, self._least) / 2:
            raise _NotProved(
                f"{lamp} did not stay on before the kill, so nothing is proved: use a steady lamp"
            )
        return rose

    def _judge(self, child: "_Child", rose: float) -> None:
        """Kill the child, and raise unless the lamp then goes off when the device should switch it."""
        lamp, on_line = self._lamp, self.devices.settings.appliances[self._lamp].line
        child.kill()
        killed, limit = self._daq.now(), rose + _PLANNED + self._delay + MARGIN
        if killed > limit - _EARLY - self._delay:  # the child's own time limit may have acted
            raise _NotProved("this computer was too busy to kill the child in time, so nothing is proved")
        due, device = (WATCHDOG_SECONDS, "the watchdog") if on_line else (limit - killed, "its auto-off")
        promised, dark = due + self._delay, list[float]()
        self.proof = replace(self.proof, promised=promised)
        for at, watts in self._lamp_readings():
            dark = [*dark, at - killed] if abs(watts) < (self.proof.watts or 0) / 2 else []
            if len(dark) == _READINGS:
                break
            if not dark and at - killed > promised + _EARLY:
                raise _NotProved(
                    f"{lamp} was still on {at - killed:.1f} s after the kill: {device} does NOT switch it "
                    "off. Keep heaters off this switch"
                )
        self.proof = replace(self.proof, stayed_on=max(dark[0], 0.0))
        went = f"{lamp} went off {self.proof.stayed_on:.1f} s after the kill"
        if dark[0] > promised + _LATE:
            raise _NotProved(f"{went}, later than the {promised:.1f} s that {device} promises")
        if dark[0] < due - _EARLY:
            raise _NotProved(f"{went}, too soon for {device}: something else acted, so nothing is proved")
        self.proof = replace(self.proof, proved=True)

    def _switch_off(self, child: "_Child") -> None:
        child.end()
        rig = self.devices.settings
        if child.killed_at is not None and any(each.line for each in rig.appliances.values()):
            # A watchdog that never expires looks like a living run's, and would keep the guard out.
            time.sleep(max(child.killed_at + WATCHDOG_SECONDS + _LATE - time.monotonic(), 0))
            with suppress(RigError):
                clear_orphaned_watchdog(rig.daq)
        with guarded(self.devices, self.devices.switches()):
            pass

    def _confirm_dark(self, cause: BaseException | None) -> None:
        """Raise the alarm if current outlasts a confirmed off, as with a welded or inverted relay."""
        with suppress(_NotProved):  # the switch has confirmed, so lost samples are no alarm
            watts = median(self._level()) - self._base
            if self._latest and self.proof.promised is None:
                least, most = min(self._latest), max(self._latest)
                # It was dark while its switch was on. Behind a reversed clamp, the power would be negative.
                dip = min(watts, 0) - most
                if (
                    dip > max(probes.LEAST_WATTS, 10 * (most - least))
                    and self._base + least > -probes.LEAST_WATTS
                ):
                    wirings = self.devices.settings.appliances
                    alarm = inverted(f"{self._lamp} was switched on", wirings, self._lamp, most)
                    self.devices.markers(alarm.names, stuck=True).keep_only(alarm.names)
                    raise alarm
            if abs(watts) > max(self._least, abs(self.proof.watts or 0) / 2):
                self.devices.markers([self._lamp]).keep_only([self._lamp])
                self.devices.markers([self._lamp], stuck=True).keep_only([self._lamp])
                stuck = RigError(f"its switch says off, but {watts:.0f} W still flow: it MAY BE STUCK ON")
                raise NotOffError(
                    {self._lamp: stuck}, RigError(cause) if isinstance(cause, _NotProved) else None
                )
            if self.proof.proved:  # the current has shown it on, and then off
                self.devices.markers([self._lamp], stuck=True).keep_only(())

    def _level(self) -> list[float]:
        """Return some readings from after the last command's delay."""
        start = self._daq.now() + self._delay
        return list(islice((watts for at, watts in self._readings() if at >= start), _READINGS))

    def _lamp_readings(self) -> Iterator[tuple[float, float]]:
        """Yield the watts beyond the bench's own, and raise as soon as they are no lamp's."""
        over = 0
        for at, total in self._readings():
            self._latest.append(watts := total - self._base)
            if (over := over + 1 if abs(watts) > LARGEST_LAMP else 0) == _INRUSH:
                self.proof = replace(self.proof, watts=watts)
                raise _NotProved(
                    f"{self._lamp} drew {watts:.0f} W, so it is no lamp, and was switched off: "
                    f"plug a lamp of under {LARGEST_LAMP:g} W into its switch"
                )
            yield at, watts

    def _readings(self) -> Iterator[tuple[float, float]]:
        """Yield the start of each 0.1 s, and its watts on all lines."""
        daq: Acquisition = self._daq
        while True:
            lines = daq.read_blocking()
            if not isinstance(lines[0], Block):
                raise _NotProved(f"samples were lost ({lines[0].cause}), so nothing is proved: try again")
            blocks = {
                line: [each] for line, each in zip(daq.phases, lines, strict=True) if isinstance(each, Block)
            }
            seen = probes.measure(blocks, daq.rate).values()
            volts = min(each.volts for each in seen)
            if volts < (self._volts or volts) / 2:
                raise _NotProved("the mains failed during the trial, so nothing is proved")
            self._volts = self._volts or volts
            yield lines[0].start / daq.rate, sum(each.watts for each in seen)


class _Child:
    """The process that holds the rig. It switches everything off when its standard input closes."""

    def __init__(self, rig: RigFile, lamp: str) -> None:
        self.killed_at: float | None = None
        self._patience = rig.appliances[lamp].min_off + 2 * DEADLINE + OFF_DEADLINE
        self._process = subprocess.Popen(
            [sys.executable, "-c", _SERVE, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # so that it outlives a kill of this process's group
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert self._process.stdin and self._process.stdout
        self._orders, self._answers = self._process.stdin, SimpleQueue[int | str]()
        listen(self._process.stdout, lambda: self._answers.put("it ended early"), self._answers.put)
        self.send((rig, lamp))

    def send(self, order: object) -> None:
        with suppress(OSError):  # it has ended, as its answers will tell
            send(self._orders, order)

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + self._patience
        while self._answers.empty():
            if time.monotonic() > deadline:
                raise RigError("the child that holds the rig does not answer")
            time.sleep(WATCH_PERIOD)
        self._pid = self._answer()

    def check(self) -> None:
        if not self._answers.empty():
            self._answer()

    def kill(self) -> None:
        """Kill it by the id that it gave, since on Windows the process that was started may be a launcher."""
        self.check()
        self.killed_at = time.monotonic()
        os.kill(self._pid, getattr(signal, "SIGKILL", signal.SIGTERM))  # on Windows, TerminateProcess

    def end(self) -> None:
        """Let it switch off in order if it lives, and kill it if that takes too long."""
        with suppress(OSError):
            self._orders.close()
        try:
            self._process.wait(OFF_DEADLINE)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _answer(self) -> int:
        if isinstance(answer := self._answers.get(), str):
            raise RigError(f"the child that holds the rig failed: {answer}")
        return answer


def serve() -> None:
    """Hold the rig as the child, switch the lamp on when told to, and wait to be killed."""
    pipe, orders = os.fdopen(os.dup(0), "rb"), SimpleQueue[Any]()
    try:
        rig, lamp = pickle.load(pipe)
        listen(pipe, lambda: orders.put("end"), orders.put)  # however the parent ends
        with guarded(devices := _Locked(rig), devices.switches()) as interlock:
            ready, order = False, None
            while order != "end":
                interlock.check()
                if not (ready or interlock.rest_left(lamp)):
                    send(sys.stdout.buffer, os.getpid())
                    ready = True
                with suppress(Empty):
                    if (order := orders.get(timeout=WATCH_PERIOD)) == "on":
                        interlock.turn_on(lamp, _PLANNED)
    except (HilError, EOFError, OSError) as error:
        with suppress(OSError):
            os.write(1, pickle.dumps(describe(error)))
