"""What the bench asks of its hardware, whether that is real or virtual.

A switch's calls block, within a deadline, and may come from any thread: switching off must work when no event
loop does. They raise `RigError` when the device cannot be reached.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from hil.errors import RigError
from hil.messages import Floats, Integers, LineSamples
from hil.rig.settings import RigFile


class Acquisition(Protocol):
    @property
    def rate(self) -> float:
        """The device's real sample rate, which may differ from what was asked."""

    @property
    def phases(self) -> tuple[str, ...]: ...

    @property
    def skew(self) -> float:
        """Seconds from one channel's sample to the next one's, which have been corrected."""

    @property
    def clipped_samples(self) -> int: ...

    @property
    def clipped(self) -> Integers:
        """The clipped samples of each line's current and voltage."""

    def now(self) -> float:
        """Return the present on the sample clock, in seconds. Safe from any thread."""

    async def read(self) -> LineSamples:
        """Return each line's next block, in volts and amperes. Raises `RigError` once the device is lost."""

    def read_blocking(self) -> LineSamples:
        """Return the next 0.1 s as `read` does, for callers without an event loop."""


class Switch(Protocol):
    @property
    def delay(self) -> float:
        """The most seconds from a command until the contact moves."""

    def connect(self) -> None:
        """Reach the device, switching nothing."""

    def turn_on(self, limit: float, unless_halted: Callable[[], None]) -> None:
        """Switch on. A device that can goes off by itself after `limit` seconds, or if this process dies.

        A switch that first waits for its device calls `unless_halted` afterwards, which may raise.
        """

    def turn_off(self) -> bool:
        """Try once to switch off. Return True if the device confirms it, and False if it has no way to."""

    def check(self) -> None:
        """Raise if the device has been lost since the last call. Returns at once."""

    def close(self) -> None: ...


class UnderflowError(RigError):
    """An output ran out of samples, and holds its last one."""


class AnalogueOutput(Protocol):
    """A rig's outputs. Rows are `Output.channels`, in volts. Calls block as a switch's do."""

    def connect(self) -> None:
        """Reach the device, driving nothing. Raises `InputError` if it lacks the outputs."""

    def start(self, rate: float, first: Floats, buffer: int, triggered: bool) -> float:
        """Start on these samples, or if `triggered` wait for `read_back`. Return the device's real rate."""

    def write(self, volts: Floats) -> None: ...

    def generated(self) -> int:
        """Return how many samples have left each output. Safe beside the other calls."""

    def read_back(self, count: int) -> Floats:
        """Start the inputs, and with them the outputs. Return so many samples, in volts and amperes."""

    def zero(self) -> None:
        """Stop, and set every output to 0 V."""

    def close(self) -> None: ...


class Clock(Protocol):
    """The time by which limits run out and commands wait, in seconds."""

    @property
    def paced(self) -> bool:
        """Whether it keeps to the wall. If not, it moves only in `sleep`, `wait` and a DAQ's reads."""

    def now(self) -> float: ...

    def sleep(self, seconds: float) -> None: ...

    async def wait(self, seconds: float) -> None: ...

    def start(self, name: str, task: Iterator[float]) -> None:
        """Run a task in the background. It waits by yielding the seconds, and never by `sleep`."""


class Marking(Protocol):
    """The record of which switches may be on, which outlasts a run."""

    def marked(self) -> list[str]: ...

    def warnings(self) -> dict[str, str]:
        """Return what is to be said of each that is marked."""

    def mark(self, names: Iterable[str]) -> None: ...

    def keep_only(self, names: Collection[str]) -> None:
        """Mark these, and unmark the others. Never raises."""


class Devices(Protocol):
    """All that the rest of the program knows of a rig's hardware."""

    @property
    def settings(self) -> RigFile: ...

    @property
    def dry(self) -> bool:
        """Whether they are virtual. It labels results, and changes no behaviour."""

    @property
    def clock(self) -> Clock: ...

    @property
    def off_patience(self) -> float:
        """The seconds for which an off that fails is repeated."""

    def switches(self) -> dict[str, Switch]:
        """Return a switch for each appliance that is not simulated. None is connected yet."""

    def open_daq(self, rate: float, rehearsal: bool = False) -> AbstractContextManager[Acquisition]:
        """Return the context of one acquisition. A virtual bench times its failures from the run's."""

    def open_output(self) -> AnalogueOutput:
        """Return the outputs of a rig that has them. They are not connected yet."""

    def holding(self, daq_only: bool = False) -> AbstractContextManager[None]:
        """Return the context in which no other run may use these devices."""

    def markers(self, names: Iterable[str], stuck: bool = False) -> Marking: ...

    def says_off(self, names: Sequence[str], given_up: Callable[[], bool]) -> bool:
        """Return whether a person confirms that these manual switches are off."""

    def say(self, text: str) -> None:
        """Show an alarm at once, whatever else is stuck."""
