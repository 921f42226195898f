"""What the chain asks of an algorithm.

Each is fed every frame in order. A frame's `samples` may be a `Gap`, across which nothing may be inferred,
and is None in the last frame, when the algorithm reports whatever it still holds.
"""

from collections.abc import Sequence
from typing import Literal, Protocol

from hil.messages import Direction, Edge, Estimate, Event, Frame, Readings

Role = Literal["detector", "identifier", "disaggregator", "method"]

METHOD_OF: dict[Role, str] = {
    "detector": "detect",
    "identifier": "identify",
    "disaggregator": "disaggregate",
    "method": "estimate",
}
"""The roles that a plug-in can take, and the method by which its class is known."""


def sign_fault(time: float, direction: Direction, delta_watts: float) -> str | None:
    """The message for an edge whose watts contradict its direction, else None. 0 W is an unmeasured step."""
    if (delta_watts if direction == "on" else -delta_watts) >= 0:
        return None
    return (
        f"its {direction}-edge at {time:g} s has {delta_watts:+g} W; "
        "`delta_watts` should be positive for 'on' and negative for 'off'"
    )


class Detector(Protocol):
    """Constructed as `Detector(rate, **settings)`."""

    def detect(self, frame: Frame) -> Sequence[Edge]:
        """The edges that the frame's samples and cycles reveal, in order of time."""


class Identifier(Protocol):
    """Constructed as `Identifier(rate, library, **settings)`."""

    def identify(self, frame: Frame) -> Sequence[Event]:
        """Labels for this or earlier frames' edges. In the end every edge has an event."""


class Disaggregator(Protocol):
    """Constructed as `Disaggregator(library.stage_watts(), **settings)`."""

    def disaggregate(self, frame: Frame) -> Estimate | None:
        """The readings that have become final, if any."""


class Method(Protocol):
    """A plug-in for a smart meter, which learns as it is constructed: `Method(household, **settings)`."""

    def estimate(self, readings: Readings | None) -> Estimate | None:
        """The rows that one more reading, or the end, has made final."""
