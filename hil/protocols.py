"""What a filter, an algorithm or a sink provides, ours and a plug-in's alike.

An algorithm is fed every frame in order. A frame's `samples` may be a `Gap`, across which nothing may be
inferred, and is None in the last frame, when the algorithm reports whatever it still holds.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Protocol, Self

from hil.errors import InputError
from hil.messages import (
    Block,
    Edge,
    Estimate,
    Event,
    Frame,
    Notice,
    Outage,
    Readings,
    Samples,
    StreamInfo,
    Truth,
)

Role = Literal["filter", "detector", "identifier", "disaggregator", "method", "sink"]
METHOD_OF: dict[Role, str] = {
    "filter": "filter_block",
    "detector": "detect",
    "identifier": "identify",
    "disaggregator": "disaggregate",
    "method": "estimate",
}
"""The method by which a plug-in's class is known to take a role. A sink is known by its base class."""


class Filter(Protocol):
    """A step ahead of the power meter and the detector, constructed as `Filter(rate, **settings)`."""

    def filter_block(self, block: Block) -> Block:
        """Return the same samples with other values."""


class Detector(Protocol):
    """The step that finds edges, constructed as `Detector(rate, **settings)`."""

    def detect(self, frame: Frame) -> Sequence[Edge]:
        """Return the edges that the frame's samples and cycles reveal, in order of time."""


class Identifier(Protocol):
    """The step that names edges, constructed as `Identifier(rate, library, **settings)`."""

    def identify(self, frame: Frame) -> Sequence[Event]:
        """Return events for this or earlier frames' edges. In the end every edge has one."""


class Disaggregator(Protocol):
    """The step that shares out the watts, constructed as `Disaggregator(stage_watts, **settings)`."""

    def disaggregate(self, frame: Frame) -> Estimate | None:
        """Return the readings that have become final, if any."""


class Method(Protocol):
    """A smart meter's disaggregator, which learns as it is made: `Method(household, **settings)`."""

    def estimate(self, readings: Readings | None) -> Estimate | None:
        """Return the rows that these readings, or the end, have made final."""


class StoredMethod(Method, Protocol):
    """A method whose model is kept.

    It may have `stage_watts`: per appliance, each stage's watts from 0. It may have `estimate_all(readings)`,
    which is given a whole file in place of `estimate`.
    """

    def save(self) -> Any:
        """Return all that it has learned, as bytes or as data for JSON."""

    @classmethod
    def restore(cls, saved: Any) -> Self:
        """Return the method that saved this, ready for its first reading."""


class Sink:
    """An actor at the end of the graph. Subclass it, and it is sent what it has a method for."""

    lossless: ClassVar[bool] = False
    """Whether a live source waits for it. If not, it gets a thread, and misses messages once far behind."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        ours = [name for name in vars(Sink) if name.startswith("on_")]
        deaf = all(getattr(cls, name) is getattr(Sink, name) for name in ours)
        if deaf and (own := [name for name in vars(cls) if name.startswith("on_")]):
            has = f"it has {own[0]}, and none of {', '.join(ours)}"
            raise InputError(f"the sink {cls.__name__} would be sent nothing: {has}")

    @property
    def name(self) -> str:
        return type(self).__name__

    def on_start(self, stream: StreamInfo) -> None:
        """Take the facts of the stream, before any message."""

    def on_samples(self, samples: Samples, phase: str) -> None:
        """Take what the source measured, ahead of any filter."""

    def on_frame(self, frame: Frame) -> None:
        """Take a frame that has passed the whole pipeline."""

    def on_truth(self, truth: Truth) -> None:
        """Take a true edge, or the true watts of each appliance. No algorithm sees these."""

    def on_notice(self, notice: Notice | Outage) -> None:
        """Take what a live source has to say."""

    def on_end(self) -> None:
        """Finish, after the last message. It is not called if the run breaks."""

    def close(self) -> None:
        """Release what it holds, however the run ends."""
