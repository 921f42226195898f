"""A fixed-lag beam search over super-states. Only those that the evidence proposes ever exist."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import itemgetter
from typing import Generic, TypeVar

SuperState = tuple[int, ...]
"""The stage of every appliance; 0 is off."""

Reading = TypeVar("Reading")
Memory = TypeVar("Memory")

Proposal = tuple[float, SuperState, Memory]
"""A cost (negative log likelihood), the super-state that it buys, and what to remember along this path."""

_Path = tuple[tuple[int, SuperState, Memory], ...]  # each entry holds from its reading up to the next one's


@dataclass(frozen=True, slots=True)
class Decision(Generic[Memory]):
    """The `state` in which the next `readings` readings were spent."""

    readings: int
    state: SuperState
    memory: Memory


class Tracker(Generic[Reading, Memory]):
    """Decides each reading `lag` readings later, from the path that is then the cheapest.

    `propose` is the evidence: it names where a path may go at a reading, staying put included. Of the paths
    that reach one super-state the cheapest survives; of those, at most `beam`, within `margin` of the best.
    Paths that a decision went against stay in the beam, so later evidence can still put the present right.
    """

    def __init__(
        self,
        propose: Callable[[SuperState, Memory, Reading], Iterable[Proposal[Memory]]],
        state: SuperState,
        memory: Memory,
        *,
        beam: int,
        lag: int,
        margin: float = float("inf"),
    ) -> None:
        self._propose = propose
        self._beam = beam
        self._lag = lag
        self._margin = margin
        self._paths: list[tuple[float, _Path[Memory]]] = [(0.0, ((0, state, memory),))]
        self._seen = 0
        self._decided = 0

    def step(self, reading: Reading) -> list[Decision[Memory]]:
        """Weighs one reading. If the evidence proposes nothing at all, every path stays where it is."""
        reached: dict[SuperState, tuple[float, SuperState, Memory, _Path[Memory]]] = {}
        for so_far, path in self._paths:
            _, origin, remembered = path[-1]
            for cost, state, memory in self._propose(origin, remembered, reading):
                rival = reached.get(state)
                if rival is None or so_far + cost < rival[0]:
                    reached[state] = (so_far + cost, state, memory, path)
        if reached:
            ranked = sorted(reached.values(), key=itemgetter(0))[: self._beam]
            best = ranked[0][0]
            self._paths = [
                (cost - best, self._extend(path, state, memory))
                for cost, state, memory, path in ranked
                if cost - best <= self._margin
            ]
        return self.hold(1)

    def hold(self, readings: int) -> list[Decision[Memory]]:
        """Passes readings that favour no path over another, as quickly for many as for one."""
        self._seen += readings
        return self._decide(self._seen - self._lag)

    def flush(self) -> list[Decision[Memory]]:
        """Decides every reading that is still open. Tracking may go on afterwards."""
        return self._decide(self._seen)

    @property
    def is_settled(self) -> bool:
        """Whether only one path is left."""
        return len(self._paths) == 1

    def settle(self) -> list[Decision[Memory]]:
        """Decides every reading that is still open, and drops the paths that this goes against."""
        del self._paths[1:]
        return self.flush()

    def _extend(self, path: _Path[Memory], state: SuperState, memory: Memory) -> _Path[Memory]:
        if path[-1][2] is memory and path[-1][1] == state:
            return path
        while len(path) > 1 and path[1][0] <= self._decided:
            path = path[1:]
        return (*path, (self._seen, state, memory))

    def _decide(self, stop: int) -> list[Decision[Memory]]:
        decisions = []
        until = stop
        for start, state, memory in reversed(self._paths[0][1]):
            if until <= self._decided:
                break
            if start < until:
                decisions.append(Decision(until - max(start, self._decided), state, memory))
                until = start
        self._decided = max(self._decided, stop)
        return decisions[::-1]
