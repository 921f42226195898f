"""Puts the analogue output and its enable line under the rig's guard."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from hil.rig.guard import guarded
from hil.rig.output.player import Player
from hil.rig.protocols import Devices
from hil.rig.settings import RigFile, Wiring

OUTPUT, ENABLE = "the analogue output", "the enable line"
_SPARE = 60.0  # seconds beyond the signal, for the start and the meter's last answers


class GuardedOutput:
    """A rig's output and its enable line, as the two switches of a rig."""

    def __init__(self, rig: RigFile, devices: Devices) -> None:
        assert rig.output
        self.settings, self._devices = rig.output, devices
        self.player = Player(rig.output, devices.open_output(rig.daq, rig.output))
        enable = rig.output.enable
        lines = {ENABLE: Wiring.model_construct(**enable.model_dump(), max_on=math.inf)} if enable else {}
        self.switches = {OUTPUT: self.player, **devices.switches(rig.model_copy(update={"appliances": lines}))}
        self.rig = rig.model_copy(
            update={"appliances": {OUTPUT: Wiring.model_construct(max_on=math.inf), **lines}}
        )

    @property
    def watchdog(self) -> bool | None:
        """Whether a watchdog covers the enable line, once that is connected. None without such a line."""
        return getattr(self.switches[ENABLE], "fail_safe", False) if ENABLE in self.switches else None

    @property
    def warnings(self) -> list[str]:
        why = "there is no `output.enable`" if self.watchdog is None else "the DAQ has no watchdog"
        return [] if self.watchdog else [f"the meter gets DC if this process is killed: {why}"]

    @contextmanager
    def held(self) -> Iterator[None]:
        """Hold the DAQ, with 0 V before and after. Enter it as `guarded` is entered."""
        with guarded(self.rig, self.switches) as self.interlock:
            yield

    def turn_on(self, seconds: float, rate: float, triggered: bool = False) -> None:
        """Enable the amplifier while the outputs are at 0 V, and have the player start."""
        self.player.prepare(rate, triggered)
        for name in reversed(self.switches):
            self.interlock.turn_on(name, 1.01 * seconds + _SPARE)
