"""A run's mistakes, and the signal around each, from which a report explains it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from hil.formats.labels import edge_time
from hil.messages import LINES, Block, Cycles, Event, Statistic, TrueEdge, Usage
from hil.scoring.matching import Matching
from hil.text import ShortRepr

MOST_EXCERPTS = 40
"""Of each kind of mistake."""


@dataclass(frozen=True)
class Mistake:
    """A missed edge, a false alarm or a wrong name. A near miss is `missed`, and has its event."""

    kind: Literal["missed", "false", "misnamed"]
    edge: TrueEdge | None
    event: Event | None

    @property
    def time(self) -> float:
        return edge_time(self.edge) if self.edge else self.event.time if self.event else 0.0

    @property
    def phase(self) -> str:
        return (*(self.event.phases if self.event else ()), *(self.edge.phases if self.edge else ()), *LINES)[
            0
        ]


@dataclass(frozen=True, eq=False, repr=False)
class Excerpt(ShortRepr):
    """One line's signal around a mistake at `time`."""

    time: float
    phase: str
    blocks: tuple[Block, ...]
    """The samples of a few cycles, as the detector got them."""
    cycles: Cycles
    statistics: tuple[Statistic, ...]
    """One for each name and remark."""
    edges: tuple[TrueEdge, ...]
    """The true edges nearby, also those that are not scored."""
    usage: Usage | None
    """The appliances' watts: the true ones, if there are any."""
    estimated: bool
    """Whether `usage` is the monitor's estimate."""
    running: tuple[str, ...]
    """What was on just before, by the true edges."""
    lines: Mapping[str, int]
    """For each appliance on several lines, how many its watts are the sum of."""


def mistakes(matching: Matching, named: bool) -> list[Mistake]:
    """Return the mistakes in order of time. Names are judged only if the monitor `named` appliances."""
    wrong = (pair for pair in matching.matches if named and pair.edge.appliance and not pair.right_stage)
    every = [
        *(Mistake("misnamed", pair.edge, pair.event) for pair in wrong),
        *(Mistake("missed", pair.edge, pair.event) for pair in matching.near_misses),
        *(Mistake("missed", edge, None) for edge in matching.missed),
        *(Mistake("false", None, event) for event in matching.false_alarms),
    ]
    return sorted(every, key=lambda each: each.time)
