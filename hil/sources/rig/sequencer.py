"""Gives each command when the sample clock reaches it."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from hil.rig.interlock import Interlock
from hil.rig.protocols import Switch
from hil.rig.settings import RigFile
from hil.sources.rig.schedule import ScheduledCommand

_SPARE = 0.1  # seconds by which an off comes before `max_on`, at which the guard would end the run


@dataclass(frozen=True)
class HeldRig:
    """A rig under its guard."""

    settings: RigFile
    switches: Mapping[str, Switch]
    interlock: Interlock


@dataclass
class Command:
    """A sent command, with the window of its contact's move. `latest` is infinite until it is answered."""

    scheduled: ScheduledCommand
    earliest: float
    latest: float = math.inf


class Sequencer:
    """Sends the commands, with a thread for each appliance so that a slow switch holds up nothing else."""

    def __init__(
        self, rig: HeldRig, commands: Mapping[str, Sequence[ScheduledCommand]], now: Callable[[], float]
    ) -> None:
        self.given: deque[Command] = deque()
        """The commands for the verifier to take. Each is added just before it is sent."""
        self._rig, self._now = rig, now
        self._stopped = threading.Event()
        self._failures: list[Exception] = []
        self._threads = [
            threading.Thread(target=self._run, args=[own], name=f"sequencer of {name}", daemon=True)
            for name, own in commands.items()
        ]

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run the threads, and never join them: the guard's off must not wait, and refuses any later on."""
        try:
            for thread in self._threads:
                thread.start()
            yield
        finally:
            self._stopped.set()

    def finished(self) -> bool:
        """Return whether every command has been sent. Raises the first fault of any switch."""
        finished = not any(thread.is_alive() for thread in self._threads)
        self._rig.interlock.check()
        if self._failures:
            raise self._failures[0]
        return finished

    def _run(self, commands: Sequence[ScheduledCommand]) -> None:
        limit = math.inf
        try:
            for scheduled in commands:
                if not self._wait(scheduled, scheduled.at if scheduled.on else min(scheduled.at, limit)):
                    return
                name = scheduled.appliance
                max_on, delay = self._rig.settings.appliances[name].max_on, self._rig.switches[name].delay
                limit = self._now() + max(max_on - delay - _SPARE, max_on / 2)
                self._give(scheduled, delay)
        except Exception as error:
            self._failures.append(error)

    def _wait(self, scheduled: ScheduledCommand, until: float) -> bool:
        """Wait until a command is due, polling the device's sample clock. Return False if the run ended."""
        while (left := self._seconds_left(scheduled, until)) > 0:
            if self._stopped.wait(min(max(left / 50, 0.001), 0.1)):
                break
        return not self._stopped.is_set()

    def _seconds_left(self, scheduled: ScheduledCommand, until: float) -> float:
        rest = self._rig.interlock.rest_left(scheduled.appliance) if scheduled.on else 0.0
        return max(until - self._now(), rest)

    def _give(self, scheduled: ScheduledCommand, delay: float) -> None:
        command = Command(scheduled, self._now())
        self.given.append(command)
        if scheduled.on:
            self._rig.interlock.turn_on(scheduled.appliance, scheduled.lasts)
        else:
            self._rig.interlock.turn_off(scheduled.appliance)
        command.latest = self._now() + delay
