"""Puts the analogue output and its enable line under the rig's guard."""

from collections.abc import Iterator
from contextlib import contextmanager

from hil.rig.guard import guarded
from hil.rig.output.player import Player
from hil.rig.protocols import Devices, Switch
from hil.rig.settings import ENABLE, OUTPUT

_SPARE = 60.0  # seconds beyond the signal, for the start and the meter's last answers


class GuardedOutput:
    """A rig's output and its enable line, as its two switches."""

    def __init__(self, devices: Devices) -> None:
        assert devices.settings.output
        self.settings, self.devices = devices.settings.output, devices
        self.player = Player(self.settings, devices.open_output(), devices.clock)
        self.switches: dict[str, Switch] = {OUTPUT: self.player, **devices.switches()}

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
        with guarded(self.devices, self.switches) as self.interlock:
            yield

    def turn_on(self, seconds: float, rate: float, triggered: bool = False) -> None:
        """Enable the amplifier while the outputs are at 0 V, and have the player start."""
        self.player.prepare(rate, triggered)
        for name in reversed(self.switches):
            self.interlock.turn_on(name, 1.01 * seconds + _SPARE)
