"""Scores that add up over runs and recordings."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from benchmarks.tables import percent
from hil.messages import Event, TrueEdge
from hil.scoring.matching import Match, Matching

EDGE_COLUMNS = "Edges", "Found, %", "Found and named, %", "False alarms"


@dataclass
class Tally:
    matches: list[Match] = field(default_factory=list)
    missed: list[TrueEdge] = field(default_factory=list)
    false_alarms: list[Event] = field(default_factory=list)
    forgiven: int = 0
    """The number of events that count neither as matches nor as false alarms."""

    def add(self, matching: Matching) -> None:
        self.matches += matching.matches
        self.missed += [*matching.missed, *(pair.edge for pair in matching.near_misses)]
        self.false_alarms += [*matching.false_alarms, *(pair.event for pair in matching.near_misses)]

    def cells(self) -> list[str]:
        """Return a table's cells under `EDGE_COLUMNS`."""
        edges = len(self.matches) + len(self.missed)
        named = sum(pair.right_appliance for pair in self.matches)
        return [
            str(edges),
            percent(len(self.matches) / edges),
            percent(named / edges),
            str(len(self.false_alarms)),
        ]

    @property
    def f1(self) -> float:
        found = 2 * len(self.matches)
        return found / (found + len(self.missed) + len(self.false_alarms))

    @property
    def latency_p95(self) -> float:
        seconds = [pair.since_edge(pair.event.detected_at) for pair in self.matches]
        return float(np.percentile(seconds or [np.nan], 95))


def share(outcomes: Iterable[bool]) -> float:
    listed = list(outcomes)
    return sum(listed) / len(listed) if listed else np.nan
