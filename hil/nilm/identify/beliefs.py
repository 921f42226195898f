"""What the identifier believes is on, and how surprising that makes each change of stage."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from hil.nilm.identify.library import IDLE_WATTS
from hil.nilm.identify.signature import Signature, steady_signature
from hil.nilm.identify.transitions import Transition

# What it costs, in nats, to explain an edge by an appliance that...
_ON_TIME = -2.0  # runs, and moves on by itself when it was seen to
_NEXT_STAGE = -1.0  # runs, and steps up from its stage, or further down just after a step down
_WRONG_STAGE = 1.0  # runs, but in another stage than the edge would leave
_NOT_RUNNING = 2.0  # was not seen to start
_UNKNOWN_LOAD = 1.0  # nobody taught, and that was seen to start

_DELAY_FACTOR = 2.0  # a stage's duration varies by less than this
_SHUTDOWN = 1.0  # seconds
_UNKNOWN_LOADS = 8


@dataclass(frozen=True, slots=True, eq=False)
class _Running:
    ending: Transition
    """The off-edge that would remove all that it was seen to add."""
    since: float
    confidence: float
    rival: Transition | None
    """The start that would have explained it next best."""
    stopping: bool


class Beliefs:
    def __init__(self, taught: Iterable[Transition]) -> None:
        self._running: dict[str | None, _Running] = {}
        self._unknown_loads: deque[Transition] = deque(maxlen=_UNKNOWN_LOADS)
        self._longest: dict[tuple[str | None, int], float] = {}
        for each in taught:
            if each.delay:
                stage = each.appliance, each.before
                self._longest[stage] = max(self._longest.get(stage, 0), _DELAY_FACTOR * each.delay)

    @property
    def endings(self) -> list[Transition]:
        every = [*(running.ending for running in self._running.values()), *self._unknown_loads]
        return [ending for ending in every if abs(ending.signature.watts) > IDLE_WATTS]

    def confidence(self, appliance: str) -> float:
        """An off-edge is named from what is on, so it is no surer than that."""
        running = self._running.get(appliance)
        return running.confidence if running else 1.0

    def surprise(self, transition: Transition, time: float) -> float:
        running = self._running.get(transition.appliance)
        if running is None:
            return transition.surprise + (_NOT_RUNNING if transition.appliance and transition.before else 0)
        if transition.before != running.ending.before:
            return transition.surprise + _WRONG_STAGE
        if transition.delay and 1 / _DELAY_FACTOR < (time - running.since) / transition.delay < _DELAY_FACTOR:
            return _ON_TIME
        goes_on = transition.direction == "on" or (running.stopping and time - running.since < _SHUTDOWN)
        return transition.surprise + (_NEXT_STAGE if goes_on else 0)

    def note(
        self,
        transition: Transition,
        signature: Signature,
        time: float,
        confidence: float,
        rival: Transition | None = None,
    ) -> None:
        running = self._running.pop(transition.appliance, None) or self._reclaim(transition, time)
        if transition.after == 0:
            return
        current = signature.steady * (1 if transition.direction == "on" else -1)
        variance = signature.whole_variance
        if running and transition.before:
            current = current + running.ending.signature.steady
            variance = variance + running.ending.signature.variance
        whole = steady_signature(current, variance, signature.volts)
        ending = Transition(transition.appliance, "off", transition.after, 0, whole)
        self._running[transition.appliance] = _Running(
            ending, time, confidence, rival, transition.direction == "off"
        )

    def _reclaim(self, transition: Transition, time: float) -> _Running | None:
        """A later stage shows that a recent start, which went to a look-alike, was this appliance's."""
        stage = transition.appliance, transition.before
        for name, running in self._running.items():
            was_rival = running.rival and (running.rival.appliance, running.rival.after) == stage
            if was_rival and time - running.since < self._longest.get(stage, 0):
                return self._running.pop(name)
        return None

    def note_unknown_load(self, start: Signature) -> None:
        whole = steady_signature(start.steady, start.whole_variance, start.volts)
        self._unknown_loads.append(Transition(None, "off", 1, 0, whole, _UNKNOWN_LOAD))

    def forget_unknown_load(self, ending: Transition) -> None:
        self._unknown_loads.remove(ending)

    def reconsider(self, time: float) -> None:
        """A start that never went on to its next stage was the rival's."""
        for name, running in list(self._running.items()):
            overdue = time - running.since > self._longest.get((name, running.ending.before), float("inf"))
            if overdue and running.rival and running.rival.appliance not in self._running:
                del self._running[name]
                self.note(running.rival, running.ending.signature, running.since, 1 - running.confidence)
