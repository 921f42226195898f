"""The schema of a scenario's `faults`."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Generic, Literal, TypeVar

import numpy as np
from pydantic import ConfigDict, Field

from hil.messages import Floats
from hil.settings import Settings
from hil.sim.rng import Key

_LONGEST = 1e7  # seconds: beyond any run


class _Fault(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True, use_attribute_docstrings=False)

    kind: str


class Timed(_Fault):
    at: float = Field(default=0, ge=0, le=_LONGEST)
    lasts: float | None = Field(default=None, gt=0, le=_LONGEST, description="By default, to the end.")

    @property
    def until(self) -> float:
        return self.at + (self.lasts or _LONGEST)

    def span(self, rate: float) -> tuple[int, int]:
        """Return the fault's first sample, and the one after its last. It has at least one."""
        first = round(self.at * rate)
        return first, max(round(self.until * rate), first + 1)

    def part(self, start: int, rate: float) -> slice:
        """Return the part that the fault covers of a block that begins with the sample `start`."""
        first, stop = self.span(rate)
        return slice(max(first - start, 0), max(stop - start, 0))


_TimedT = TypeVar("_TimedT", bound=Timed)


class Drift(Timed):
    lasts: float = Field(gt=0, le=_LONGEST, description="It grows evenly for this long, and then stays.")

    def grown(self, time: Floats) -> Floats:
        """Return how far the drift has grown at each time, from 0 to 1."""
        return np.clip(time - self.at, 0, self.lasts) / self.lasts


class NoiseBurst(Timed):
    """More white noise on the sensor."""

    kind: Literal["noise_burst"] = "noise_burst"
    amps: float = Field(ge=0, le=100, description="On the current, rms.")
    volts: float = Field(default=0, ge=0, le=100, description="On the voltage, rms.")


class Clipping(Timed):
    """The current sensor saturates."""

    kind: Literal["clipping"] = "clipping"
    amps: float = Field(gt=0, le=10_000, description="The most that it reads, either way.")


class OffsetDrift(Drift):
    """The current sensor's zero moves."""

    kind: Literal["offset_drift"] = "offset_drift"
    amps: float = Field(ge=-100, le=100)


class ClockError(_Fault):
    """Throughout the run, the sensor samples faster than the rate that the monitor is told."""

    kind: Literal["clock_error"] = "clock_error"
    ppm: float = Field(ge=-50_000, le=50_000, description="Parts per million; below 0 it is slow.")


class Dropout(Timed):
    """The sensor delivers no samples."""

    kind: Literal["dropout"] = "dropout"


class Sag(Timed):
    """The supply's voltage drops, and comes back."""

    kind: Literal["sag"] = "sag"
    depth: float = Field(gt=0, le=1, description="The share of the voltage that is lost.")
    phase: Literal["L1", "L2", "L3"] | None = Field(default=None, description="By default, every line.")


class FrequencyDrift(Drift):
    """The mains frequency moves."""

    kind: Literal["frequency_drift"] = "frequency_drift"
    hertz: float = Field(ge=-5, le=5)


class ContactBounce(Timed):
    """Contacts that close or open in this time chatter before they settle."""

    kind: Literal["contact_bounce"] = "contact_bounce"
    appliance: str | None = Field(default=None, description="By default, all.")
    bounces: int = Field(default=3, ge=1, le=100)
    settles: float = Field(default=0.01, gt=0, le=0.5, description="Seconds from the first touch.")


class PacketFault(Timed):
    share: float = Field(default=1, gt=0, le=1, description="The chance that it strikes a 0.1 s packet.")


class LostBlocks(PacketFault):
    """Packets never arrive."""

    kind: Literal["lost_blocks"] = "lost_blocks"


class RepeatedBlocks(PacketFault):
    """Packets arrive again, after their successors."""

    kind: Literal["repeated_blocks"] = "repeated_blocks"


class LateBlocks(PacketFault):
    """Packets are held up, and others overtake them."""

    kind: Literal["late_blocks"] = "late_blocks"
    by: float = Field(gt=0, le=60, description="Seconds.")


class ReorderedBlocks(PacketFault):
    """Packets change places in pairs."""

    kind: Literal["reordered_blocks"] = "reordered_blocks"


Fault = Annotated[
    NoiseBurst
    | Clipping
    | OffsetDrift
    | ClockError
    | Dropout
    | Sag
    | FrequencyDrift
    | ContactBounce
    | LostBlocks
    | RepeatedBlocks
    | LateBlocks
    | ReorderedBlocks,
    Field(discriminator="kind"),
]
_FaultT = TypeVar("_FaultT", bound=_Fault)


def keyed(faults: Iterable[_TimedT], seed: int) -> Iterator[tuple[_TimedT, Key]]:
    """Yield each with its random key. Removing a fault changes only later ones of its kind and time."""
    seen = Counter[Key]()
    for fault in faults:
        key: Key = seed, "fault", fault.kind, float(fault.at).hex()
        yield fault, (*key, seen[key]) if seen[key] else key
        seen[key] += 1


def among(faults: Iterable[Fault], kind: type[_FaultT]) -> list[_FaultT]:
    return [fault for fault in faults if isinstance(fault, kind)]


_T = TypeVar("_T")


class Spans(Generic[_T]):
    """Things that each cover a span, so that a block need not ask every one of a thousand faults."""

    def __init__(self, spanned: Sequence[tuple[tuple[float, float], _T]]) -> None:
        self._firsts, self._stops = np.reshape([span for span, _ in spanned], (-1, 2)).T
        self._things = [thing for _, thing in spanned]

    def during(self, start: float, stop: float) -> list[_T]:
        """Return those that overlap this span, in the order given."""
        return [self._things[each] for each in np.flatnonzero((self._firsts < stop) & (start < self._stops))]


def clock_speed(faults: Iterable[Fault]) -> float:
    """Return the seconds that the sample clock counts in a true second."""
    return math.prod(1 + fault.ppm / 1e6 for fault in among(faults, ClockError))
