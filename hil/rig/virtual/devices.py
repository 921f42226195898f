"""A rig file's devices, played by the virtual bench. They reach nothing outside this process."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile

from hil.errors import ActorError, RigError
from hil.rig.clock import SystemClock
from hil.rig.interrupts import say
from hil.rig.output.ramps import RAMP
from hil.rig.protocols import Acquisition, AnalogueOutput, Clock, Marking, Switch
from hil.rig.settings import RigFile
from hil.rig.virtual.bench import Bench
from hil.rig.virtual.clock import SteppedClock
from hil.rig.virtual.daq import VirtualDaq
from hil.rig.virtual.failures import Failures
from hil.rig.virtual.output import VirtualOutput
from hil.rig.virtual.room import Room
from hil.rig.virtual.switch import VirtualSwitch
from hil.text import marked_dry


class VirtualDevices:
    """The devices of a room. In a `busy` one, the appliances take turns while a DAQ is open."""

    dry = True
    off_patience = 0.0  # nothing virtual comes back

    def __init__(
        self, settings: RigFile, room: Room, fail: Iterable[str] = (), paced: bool = False, busy: bool = False
    ) -> None:
        self.settings, self._busy = settings, busy
        self.clock: Clock = SystemClock() if paced else SteppedClock()
        switched = [name for name in settings.appliances if name in room.timelines]
        self.bench = Bench(room, self.clock, Failures(fail, settings, switched))

    def switches(self) -> dict[str, Switch]:
        real = (name for name, wiring in self.settings.appliances.items() if not wiring.simulated)
        return {name: VirtualSwitch(name, self.settings, self.bench) for name in real}

    @contextmanager
    def open_daq(self, rate: float, rehearsal: bool = False) -> Iterator[Acquisition]:
        daq, is_open = VirtualDaq(self.settings.daq, rate, self.bench, rehearsal), True
        if self._busy:
            turns = self.bench.take_turns([*self.bench.room.timelines])
            self.clock.start("room", takewhile(lambda _: is_open, turns))
        try:
            yield daq
        finally:
            is_open = False

    def open_output(self) -> AnalogueOutput:
        assert self.settings.output
        return VirtualOutput(self.settings.daq, self.bench, RAMP + self.settings.output.settle)

    @contextmanager
    def holding(self, daq_only: bool = False) -> Iterator[None]:
        """Lock nothing, and mark each error as dry, so that nobody runs to cut the power."""
        try:
            yield
        except ActorError as error:
            error.cause = marked_dry(error.cause)
            error.args = error.actor, error.cause
            raise
        except RigError as error:
            error.args = (marked_dry(str(error)),)
            raise

    def markers(self, names: Iterable[str], stuck: bool = False) -> Marking:
        return _NoMarkers()

    def says_off(self, names: Sequence[str], given_up: Callable[[], bool]) -> bool:
        return True

    def say(self, text: str) -> None:
        say(marked_dry(text))


class _NoMarkers:
    """A virtual bench is new in each run, so no earlier one has left anything on."""

    def marked(self) -> list[str]:
        return []

    def warnings(self) -> dict[str, str]:
        return {}

    def mark(self, names: Iterable[str]) -> None:
        """Keep nothing."""

    def keep_only(self, names: Collection[str]) -> None:
        """Keep nothing."""
