"""What a method for meter data provides. Its module has the functions `train` and `restore`.

`train(household, progress, *, settings...) -> Trained` learns a home; `progress` is told the share done.
`restore(document) -> HomeModel` undoes `HomeModel.document`, and raises ValueError if it is damaged.
"""

from dataclasses import dataclass
from typing import Any, Protocol

from hil.messages import Estimate, Readings
from hil.protocols import Method

LONGEST_DELAY = 5
"""No reading is decided more than this many readings late."""
_BLOCK = 20_000


class HomeModel(Protocol):
    """What a method has learned of a home."""

    @property
    def period(self) -> float: ...

    @property
    def appliances(self) -> tuple[str, ...]: ...

    @property
    def stage_watts(self) -> tuple[tuple[float, ...], ...]:
        """Per appliance, each stage's typical watts, rising from stage 0, which is off or standby.

        A generator's fall from there.
        """

    def start(self) -> Method:
        """A fresh stream, for readings of the model's period. Each reading gets one row."""

    def document(self) -> dict[str, Any]:
        """Everything learned, as plain values for JSON."""


@dataclass(frozen=True)
class Trained:
    model: HomeModel
    held_out: Estimate
    """The rows that `Household.split` holds out, as estimated by a model that did not learn from them."""


def read_whole(method: Method, readings: Readings) -> Estimate:
    """Return the estimate of every reading."""
    blocks = [readings[start : start + _BLOCK] for start in range(0, len(readings), _BLOCK)]
    return Estimate.joined([part for block in (*blocks, None) if (part := method.estimate(block))])
