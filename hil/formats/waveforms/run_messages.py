"""What a run gives its recording. These need no TDMS library, which a run without one need not load."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hil.messages import Block, Calibration, Gap, StreamInfo, TrueEdge, Usage
from hil.nilm.identify.library import Library


@dataclass(frozen=True)
class RunHeader:
    """The facts of a run. `steps` and `conditions` are digests of the steps and the simulated bus."""

    scenario: str
    seed: int
    rate: float
    duration: float
    appliances: list[str]
    steps: str
    conditions: str
    models: dict[str, str] | None = None
    """A digest of each appliance's model and lines. A header without them has `Scenario.first_digest`."""


@dataclass(frozen=True)
class Ending:
    """The last thing that a run records."""

    error: str | None
    notes: Sequence[str]


Recorded = (
    Calibration | StreamInfo | RunHeader | Library | Block | list[Block] | Gap | TrueEdge | Usage | Ending
)
"""Of several phases, a list holds each one's block of the same samples, and a gap stands for all."""
Record = Callable[[Recorded], None]
"""A function that appends to a recording."""
