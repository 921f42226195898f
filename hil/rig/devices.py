"""The hardware that a rig file describes."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from hil.rig.clock import SystemClock
from hil.rig.interrupts import say
from hil.rig.lock import holding
from hil.rig.manual import says_off
from hil.rig.markers import Markers
from hil.rig.ni.acquisition import open_daq
from hil.rig.ni.output import NiOutput
from hil.rig.protocols import Acquisition, AnalogueOutput, Switch
from hil.rig.settings import RigFile
from hil.rig.wiring import switches


@dataclass(frozen=True)
class RealDevices:
    """An NI DAQ, relays, plugs and a person. Nothing is reached until it is opened or connected."""

    settings: RigFile
    dry = False
    clock = SystemClock()
    off_patience = 35.0  # Tasmota reconnects after 10 s, and after 20 s more if that fails

    def switches(self) -> dict[str, Switch]:
        return switches(self.settings)

    def open_daq(self, rate: float, rehearsal: bool = False) -> AbstractContextManager[Acquisition]:
        return open_daq(self.settings.daq, rate)

    def open_output(self) -> AnalogueOutput:
        assert self.settings.output
        return NiOutput(self.settings.daq, self.settings.output)

    def holding(self, daq_only: bool = False) -> AbstractContextManager[None]:
        return holding(self.settings.model_copy(update={"appliances": {}}) if daq_only else self.settings)

    def markers(self, names: Iterable[str], stuck: bool = False) -> Markers:
        return Markers(self.settings, names, stuck)

    def says_off(self, names: Sequence[str], given_up: Callable[[], bool]) -> bool:
        return says_off(names, given_up)

    def say(self, text: str) -> None:
        say(text)
