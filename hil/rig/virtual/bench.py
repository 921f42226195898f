"""What the virtual devices share: a room, its time, and the failures."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle

from hil.rig.protocols import Clock
from hil.rig.virtual.failures import Failures
from hil.rig.virtual.room import Room
from hil.sim.rng import generator

_ON, _BETWEEN = 6.0, 2.0  # seconds, for appliances that take turns


class Bench:
    """A room whose time is a clock's, from now on, with a contact for each appliance."""

    def __init__(self, room: Room, clock: Clock, failures: Failures) -> None:
        self.room, self.clock, self.failures = room, clock, failures
        self._born = clock.now()
        self._moves = Counter[str]()
        self._moved_at: dict[str, float] = {}

    def now(self) -> float:
        return self.clock.now() - self._born

    def begin_run(self, at: float) -> None:
        """Count the failures' times from here, unless the run has begun already."""
        if self.failures.origin == math.inf:
            self.failures.origin = at
            for name in self.room.timelines:
                if math.isfinite(blown := self.failures.since("blown", name)):
                    self.room.switch(blown, name, False)

    def move(self, name: str, on: bool, delay: float) -> None:
        """Have a contact move at a seeded moment within `delay`, if it still can."""
        if name not in self.room.timelines or on == self._moves[name] % 2:
            return
        share = generator(self.room.seed, name, "contact", self._moves[name]).uniform(0.1, 0.9)
        at = max(self.now() + share * delay, self._moved_at.get(name, -math.inf) + 0.1 * delay)
        if at < min(self.failures.since(kind, name) for kind in ("stuck", "blown" if on else "welded")):
            self._moves[name] += 1
            self._moved_at[name] = at
            self.room.switch(at, name, on)

    def take_turns(self, names: Sequence[str]) -> Iterator[float]:
        """Return a task that switches each appliance on and off in turn, for ever."""
        for name in cycle(names):
            for pause, on in ((_BETWEEN, True), (_ON, False)):
                yield pause
                self.move(name, on, 0)
