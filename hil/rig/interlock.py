"""The switches of a rig, each under a time limit. The first fault switches all off, and nothing on again."""

import math
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from hil.errors import RigError, describe
from hil.rig.protocols import Devices, Switch
from hil.rig.settings import Wiring
from hil.text import plain

MARGIN = 2.0
"""Seconds by which an off may be late, beyond its switch's delay, before the limit ends the run."""
DEADLINE = 15.0
"""Seconds after which a call to a switch is taken to hang."""
OFF_DEADLINE = 50.0
"""Seconds after which an off is taken to hang: enough for an on under way to fail, and for its repeats."""
ALARM_DELAY = 1.0
"""Seconds after which an unconfirmed off raises the alarm, while it is still being tried."""
WATCH_PERIOD = 0.02
"""Seconds between checks, and the longest wait: Python handles a signal just before a wait only after it."""
_REPEAT_PAUSE = 0.1
_NOTICEABLE_WAIT = 2.0


@dataclass
class _Outlet:
    switch: Switch
    wiring: Wiring
    busy: threading.Lock = field(default_factory=threading.Lock)
    """Held through each command, so that an off always follows an on that is under way."""
    on: bool = True
    """Whether it may be on: true at first, and from just before an on until an off has succeeded."""
    used: bool = False
    limit: float = math.inf
    expires: float = math.inf
    rested: float = 0.0


class Interlock:
    """A rig's switches under time limits, made by `guarded`. Calls block, and may come from any thread."""

    def __init__(self, devices: Devices, switches: Mapping[str, Switch]) -> None:
        self._clock, self._say, wirings = devices.clock, devices.say, devices.settings.appliances
        self._outlets = {name: _Outlet(switch, wirings[name]) for name, switch in switches.items()}
        self._patience = devices.off_patience
        self._faults: list[RigError] = []
        self._closed = False
        self._closing = threading.Lock()
        self._unconfirmed: dict[str, Exception] | None = None

    @property
    def warnings(self) -> list[str]:
        """A warning for each switch that would stay on if this process were killed, or cannot confirm off."""
        return [text for name, outlet in self._outlets.items() for text in _warnings(name, outlet)]

    @property
    def used(self) -> list[str]:
        return [name for name, outlet in self._outlets.items() if outlet.used]

    def turn_on(self, name: str, seconds: float) -> None:
        """Switch on for `seconds`. If it is on soon after that, or at `max_on`, the run ends with all off."""
        outlet = self._outlets[name]
        with outlet.busy:
            self._refuse_if_closed()
            if outlet.on:
                raise RigError(f"{name} is on already")
            if rest := self.rest_left(name):
                raise RigError(
                    f"{name} must rest {rest:.3g} s more: its min_off is {outlet.wiring.min_off:g} s"
                )
            outlet.limit = min(outlet.wiring.max_on, max(0, seconds) + outlet.switch.delay + MARGIN)
            outlet.on = outlet.used = True
            outlet.expires = self._clock.now() + outlet.limit
            with self._failing_on_error(name):
                outlet.switch.turn_on(outlet.limit, self._refuse_if_closed)

    def turn_off(self, name: str) -> None:
        self._refuse_if_closed()
        with self._failing_on_error(name):
            self._turn_off(name, lambda: self._closed)  # then the final off takes over

    def rest_left(self, name: str) -> float:
        """Return the seconds until `min_off` lets the appliance start."""
        outlet = self._outlets[name]
        return outlet.wiring.min_off if outlet.on else max(0.0, outlet.rested - self._clock.now())

    def check(self) -> None:
        """Raise if a switch or the broker was lost, or a limit ran out. Returns at once."""
        if self._faults:
            raise self._faults[0]

    def all_off(self, names: Iterable[str], once: Collection[str] = ()) -> dict[str, Exception]:
        """Switch off, and return what was not confirmed and why. A slow off raises the alarm meanwhile.

        Those in `once` are not known to be on, so they get one off, whose failure is ignored.
        """
        alarmed: list[str] = []

        def raise_alarm(pending: list[str]) -> None:
            alarmed.extend(name for name in pending if name not in once)
            if alarmed:
                self._say(f"{alarm(alarmed)} Still trying to switch off.")

        failures = in_parallel(
            lambda name: self._turn_off(name, lambda: name in once), names, OFF_DEADLINE, raise_alarm
        )
        unconfirmed = {name: error for name, error in failures.items() if name not in once}
        if recovered := [name for name in alarmed if name not in unconfirmed]:
            self._say(f"Now off: {', '.join(recovered)}.")
        return unconfirmed

    def watch(self) -> None:
        """Start checking the limits and the switches, in a task each so that no device delays a limit."""
        for check in (self._check_limits, self._check_switches):
            self._clock.start("guard", self._keep_checking(check))

    @contextmanager
    def halting_on_failure(self) -> Iterator[None]:
        """Start switching off when the block fails, since closing a sink or a lost DAQ takes seconds."""
        try:
            yield
        except BaseException:
            self.halt()
            raise

    def halt(self) -> None:
        """Have everything switched off in the background. Takes no lock, so a signal handler may call it."""
        self._closed = True

    def shut_down(self) -> dict[str, Exception]:
        """Switch everything off for good, once whoever asks, and return what was not confirmed off."""
        self.halt()
        while not self._closing.acquire(timeout=WATCH_PERIOD):
            pass
        try:
            if self._unconfirmed is None:
                self._unconfirmed = self.all_off(self._outlets)
            return dict(self._unconfirmed)
        finally:
            self._closing.release()

    def _turn_off(self, name: str, given_up: Callable[[], bool]) -> None:
        outlet = self._outlets[name]
        with outlet.busy:
            deadline = time.monotonic() + self._patience
            while True:
                try:
                    confirmed = outlet.switch.turn_off()
                    break
                except RigError:
                    if given_up() or outlet.wiring.manual or time.monotonic() >= deadline:
                        raise
                time.sleep(_REPEAT_PAUSE)
            if outlet.on and outlet.wiring.min_off:
                delay = 0.0 if confirmed else outlet.switch.delay
                outlet.rested = self._clock.now() + outlet.wiring.min_off + delay
            outlet.on, outlet.expires = False, math.inf

    def _refuse_if_closed(self) -> None:
        self.check()
        if self._closed:
            raise RigError("the rig has been switched off")

    def _fail(self, fault: RigError) -> RigError:
        self._faults.append(fault)
        self.halt()
        return fault

    @contextmanager
    def _failing_on_error(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise self._fail(RigError(f"{name}: {describe(error)}")) from error

    def _keep_checking(self, check: Callable[[], None]) -> Iterator[float]:
        while not self._closed:
            check()
            yield WATCH_PERIOD
        self.shut_down()

    def _check_limits(self) -> None:
        for name, outlet in self._outlets.items():
            if self._clock.now() > outlet.expires:
                self._fail(RigError(f"{name} was still on at its time limit of {outlet.limit:g} s"))

    def _check_switches(self) -> None:
        for name, outlet in self._outlets.items():
            try:
                outlet.switch.check()
            except Exception as error:
                if not self._closed:
                    self._fail(RigError(f"{name}: {describe(error)}"))


def alarm(names: Iterable[str]) -> str:
    return f"NOT CONFIRMED OFF: {', '.join(names)}. CUT THE POWER BY HAND NOW."


def announce_rest(name: str, seconds: float) -> None:
    if seconds > _NOTICEABLE_WAIT:
        print(f"Waiting {seconds:.0f} s for the min_off of {plain(name)}.", file=sys.stderr, flush=True)


def in_parallel(
    act: Callable[[str], object],
    names: Iterable[str],
    seconds: float = DEADLINE,
    on_slow: Callable[[list[str]], None] | None = None,
) -> dict[str, Exception]:
    """Act on each name in a thread of its own, and return the failures.

    If any still runs after `ALARM_DELAY`, `on_slow` is called once with those that have not succeeded.
    """
    outcomes: dict[str, Exception | None] = {name: RigError("its switch does not answer") for name in names}

    def attempt(name: str) -> None:
        try:
            act(name)
            outcomes[name] = None
        except Exception as error:
            outcomes[name] = error

    threads = [threading.Thread(target=attempt, args=[name], name=name, daemon=True) for name in outcomes]
    began = time.monotonic()
    for thread in threads:
        try:
            thread.start()
        except RuntimeError:  # Python is exiting, or out of threads: in turn is better than not at all
            attempt(thread.name)
    for thread in threads:
        while thread.is_alive() and (waited := time.monotonic() - began) < seconds:
            if (
                on_slow
                and waited > ALARM_DELAY
                and (pending := [name for name in outcomes if outcomes[name]])
            ):
                on_slow(pending)
                on_slow = None
            thread.join(WATCH_PERIOD)
    return {name: error for name, error in outcomes.items() if error}


def _warnings(name: str, outlet: _Outlet) -> Iterator[str]:
    wiring, stays_on = outlet.wiring, f"{name} stays on if this process is killed"
    if wiring.manual:
        yield f"{stays_on}: it is switched by hand"
    elif wiring.topic:
        yield f"{stays_on}: a plain plug has no auto-off"
        if not wiring.topic.state:
            yield f"{name} cannot confirm that it is off: its plug has no state topic"
    elif wiring.line and not getattr(outlet.switch, "fail_safe", False):
        yield f"{stays_on}: the DAQ has no watchdog"
