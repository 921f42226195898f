"""Cuts the mains cycles around each edge out of the stream, for teaching and for any identifier."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from hil.messages import Block, Cycles, Edge, Event, Frame
from hil.nilm.power.cycles import NO_CYCLES

DEADLINE = 0.45
"""Seconds after an edge up to which its cycles make its signature."""

_BEFORE = 0.4  # seconds of the standing load, enough to measure its noise
EDGE_DOUBT = 0.01
"""Seconds within which an edge's time is known."""
LATEST_DETECTION = 3.0
"""Seconds after which a reported edge finds no history."""
LEAST_WATTS = 1.0
"""A smaller step is noise, or what a brief burst leaves."""


@dataclass(frozen=True, slots=True, eq=False)
class Evidence:
    """The cycles on either side of an edge at `time`. They reach no other edge, and either may be empty.

    `after` starts with the cycle in which the edge fell, since that one holds the inrush.
    """

    time: float
    rate: float
    before: Cycles
    after: Cycles


@dataclass(frozen=True, slots=True, eq=False)
class EdgeWindow:
    """An edge's evidence, and the time of the last sample that it needed."""

    edge: Edge
    evidence: Evidence
    known_at: float

    def unnamed(self) -> Event:
        return replace(self.edge.named(None), labelled_at=self.known_at)

    def delta_watts(self, measured: float) -> float:
        """The signed step from the watts measured in its direction, or the detector's if none lasted."""
        if measured < LEAST_WATTS:
            return self.edge.delta_watts
        return measured if self.edge.direction == "on" else -measured


class EvidenceCutter:
    """Gives each edge its evidence `seconds` after it, or at a gap or the end if those come sooner."""

    def __init__(self, rate: float, seconds: float = DEADLINE) -> None:
        self._rate = rate
        self._seconds = seconds
        self._history: deque[Cycles] = deque()
        self._waiting: deque[Edge] = deque()
        self._previous_edge = -np.inf
        self._now = 0.0

    def cut(self, frame: Frame) -> list[EdgeWindow]:
        if len(frame.cycles):
            self._history.append(frame.cycles)
        self._waiting.extend(frame.edges)
        flowing = isinstance(frame.samples, Block)
        if isinstance(frame.samples, Block):
            self._now = (frame.samples.stop - 1) / self._rate
        cuts = []
        while self._waiting and (not flowing or self._due(self._waiting[0]) <= self._now):
            cuts.append(self._cut(self._waiting.popleft()))
        needed = self._now - LATEST_DETECTION - self._seconds - _BEFORE if flowing else np.inf
        while self._history and self._history[0].end[-1] < needed:
            self._history.popleft()
        return cuts

    def _due(self, edge: Edge) -> float:
        return max(edge.time + self._seconds, edge.detected_at)

    def _cut(self, edge: Edge) -> EdgeWindow:
        known_at = max(min(self._due(edge), self._now), edge.detected_at)
        first = max(
            edge.time - _BEFORE, self._previous_edge + EDGE_DOUBT, known_at - self._seconds - LATEST_DETECTION
        )
        last = edge.time + self._seconds
        if self._waiting and self._waiting[0].detected_at <= known_at:
            last = min(last, self._waiting[0].time - EDGE_DOUBT)
        self._previous_edge = edge.time
        parts = [part for part in self._history if part.end[-1] > first and part.start[0] < last]
        cycles = Cycles.joined(parts or [NO_CYCLES])
        split = cycles.end.searchsorted(edge.time - EDGE_DOUBT, "right")
        stop = min(cycles.end.searchsorted(last, "right"), cycles.known_at.searchsorted(known_at, "right"))
        before = cycles[cycles.start.searchsorted(first) : split]
        after = cycles[split:stop]
        return EdgeWindow(edge, Evidence(edge.time, self._rate, before, after), known_at)
