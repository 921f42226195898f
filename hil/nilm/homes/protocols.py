"""What the methods for meter data share. Ours follow `hil.StoredMethod`, as a plug-in does."""

from typing import Any, Protocol, Self

from hil.messages import Estimate, Readings
from hil.protocols import Method

LONGEST_DELAY = 5
"""While streaming, no reading is decided more than this many readings late."""
_BLOCK = 20_000

StageWatts = tuple[tuple[float, ...], ...]
"""Per appliance, each stage's typical watts, rising from stage 0, off or standby. A generator's fall."""


class Learned(Protocol):
    """What one of our methods has learned of a home."""

    @property
    def appliances(self) -> tuple[str, ...]: ...

    @property
    def stage_watts(self) -> StageWatts: ...

    def start(self) -> Method: ...

    def start_offline(self) -> Method | None:
        """Return a stream that decides as late as it likes, if that is of use to it."""

    def document(self) -> dict[str, Any]: ...


class OwnMethod:
    """The base of our methods, each of which learns a `model` in its constructor."""

    @staticmethod
    def parse(document: dict[str, Any]) -> Learned:
        """Undo `Learned.document`, or raise `ValueError` if it is damaged."""
        raise NotImplementedError

    def __init__(self, model: Learned) -> None:
        self.model, self.stage_watts, self.estimate = model, model.stage_watts, model.start().estimate

    def save(self) -> dict[str, Any]:
        return self.model.document()

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> Self:
        method = cls.__new__(cls)
        OwnMethod.__init__(method, cls.parse(saved))
        return method


def read_whole(method: Method, readings: Readings) -> Estimate:
    """Return the estimate of every reading."""
    blocks = [readings[start : start + _BLOCK] for start in range(0, len(readings), _BLOCK)]
    return Estimate.joined([part for block in (*blocks, None) if (part := method.estimate(block))])
