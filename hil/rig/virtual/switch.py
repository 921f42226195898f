"""A virtual switch of any kind, which confirms and falls silent as the real one does."""

from collections.abc import Callable

from hil.errors import RigError
from hil.rig import manual, plugs
from hil.rig.ni.lines import RELAY_DELAY
from hil.rig.settings import RigFile
from hil.rig.virtual.bench import Bench
from hil.rig.virtual.failures import DAQ

_UNANSWERED = plugs.POLL_PERIOD + 2 * plugs.ANSWER_DEADLINE
_LAST_WILL = 45.0
_SILENT = "the plug is silent on {}: check its power, its network and its topic"


class VirtualSwitch:
    fail_safe = True  # the virtual DAQ has a watchdog

    def __init__(self, name: str, rig: RigFile, bench: Bench) -> None:
        wiring = self._wiring = rig.appliances[name]
        usual = RELAY_DELAY if wiring.line else manual.USUAL_DELAY if wiring.manual else plugs.USUAL_DELAY
        self.delay = wiring.delay or usual
        self._name, self._device, self._bench = name, rig.daq.device, bench
        self._confirms = bool(wiring.topic.state) if wiring.topic else not wiring.manual
        self._polled = bool(wiring.tasmota or wiring.shelly)
        self._on = False

    def connect(self) -> None:
        if self._wiring.line or self._polled:
            self._is_reached(_SILENT)

    def turn_on(self, limit: float, unless_halted: Callable[[], None]) -> None:
        if self._is_reached(_SILENT):
            self._on = True
            self._bench.move(self._name, True, self.delay)

    def turn_off(self) -> bool:
        if self._is_reached("the plug does not confirm off on {}"):
            self._on = False
            self._bench.move(self._name, False, self.delay)
        return self._confirms

    def check(self) -> None:
        if self._polled and self._lost_for() > (_UNANSWERED if self._on else _LAST_WILL):
            if self._on:
                self.connect()
            raise RigError("the plug went offline")

    def close(self) -> None:
        """Do nothing, as nothing was opened."""

    def _lost_for(self) -> float:
        return self._bench.now() - self._bench.failures.since(
            "lost", DAQ if self._wiring.line else self._name
        )

    def _is_reached(self, complaint: str) -> bool:
        """Return whether a command arrives. If not, raise, unless the switch never answers."""
        if self._lost_for() < 0:
            return True
        if self._wiring.line:
            raise RigError(f"{self._device} does not answer: check its connection")
        if self._confirms:
            raise RigError(complaint.format(self._wiring.plug))
        return False
