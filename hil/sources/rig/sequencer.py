"""Gives each command when the sample clock reaches it."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from hil.rig.interlock import Interlock
from hil.rig.plugs import pulse_seconds
from hil.rig.protocols import Devices, Switch
from hil.sources.rig.schedule import ScheduledCommand

_SPARE = 0.1  # seconds by which an off comes before `max_on`, at which the guard would end the run


@dataclass(frozen=True)
class HeldRig:
    """A rig under its guard."""

    devices: Devices
    switches: Mapping[str, Switch]
    interlock: Interlock


@dataclass
class Command:
    """A sent command, with the window of its contact's move. `latest` is infinite until it is answered."""

    scheduled: ScheduledCommand
    earliest: float
    latest: float = math.inf


class Sequencer:
    """Sends the commands, with a task for each appliance so that a slow switch holds up nothing else."""

    def __init__(
        self, rig: HeldRig, commands: Mapping[str, Sequence[ScheduledCommand]], now: Callable[[], float]
    ) -> None:
        self.given: deque[Command] = deque()
        """The commands for the verifier to take. Each is added just before it is sent."""
        self.released = False
        """Whether commands may go out. None does before the voltage has been seen."""
        self._rig, self._commands, self._now = rig, commands, now
        self._stopped = False
        self._failures: list[Exception] = []
        self._unfinished = set(commands)
        self._last_moves: list[float] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run the tasks, and never await them: the guard's off must not wait, and refuses any later on."""
        try:
            for name in self._commands:
                self._rig.devices.clock.start(f"sequencer of {name}", self._run(name))
            yield
        finally:
            self._stopped = True

    @property
    def last_move(self) -> float:
        """The time by which the last contact has moved. It is infinite until every command is answered."""
        return math.inf if self._unfinished else max(self._last_moves, default=-math.inf)

    def check(self) -> None:
        """Raise the first fault of any switch."""
        self._rig.interlock.check()
        if self._failures:
            raise self._failures[0]

    def _run(self, name: str) -> Iterator[float]:
        limit, moved, wiring = math.inf, -math.inf, self._rig.devices.settings.appliances[name]
        max_on = pulse_seconds(wiring.max_on) if wiring.tasmota else wiring.max_on
        delay = self._rig.switches[name].delay
        try:
            for scheduled in self._commands[name]:
                yield from self._wait(scheduled, scheduled.at if scheduled.on else min(scheduled.at, limit))
                if self._stopped:
                    return
                limit = self._now() + max(max_on - delay - _SPARE, max_on / 2)
                moved = self._give(scheduled, delay).latest
        except Exception as error:
            self._failures.append(error)
        else:
            self._last_moves.append(moved)
            self._unfinished.discard(name)

    def _wait(self, scheduled: ScheduledCommand, until: float) -> Iterator[float]:
        """Wait until a command is due or the run has ended, polling the device's sample clock."""
        while not self._stopped and ((left := self._seconds_left(scheduled, until)) > 0 or not self.released):
            yield min(max(left / 50, 0.001), 0.1)

    def _seconds_left(self, scheduled: ScheduledCommand, until: float) -> float:
        rest = self._rig.interlock.rest_left(scheduled.appliance) if scheduled.on else 0.0
        return max(until - self._now(), rest)

    def _give(self, scheduled: ScheduledCommand, delay: float) -> Command:
        command = Command(scheduled, self._now())
        self.given.append(command)
        if scheduled.on:
            self._rig.interlock.turn_on(scheduled.appliance, scheduled.lasts)
        else:
            self._rig.interlock.turn_off(scheduled.appliance)
        command.latest = self._now() + delay
        return command
