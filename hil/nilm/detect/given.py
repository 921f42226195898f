"""Stands in for a detector where the true edges are known, so that an identifier is judged alone."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from hil.messages import Block, Direction, Edge, Frame, sign_fault
from hil.nilm.identify.evidence import EDGE_DOUBT, EdgeWindow, EvidenceCutter

MEASURING = 0.1
"""Seconds after an edge at which its watts are measured, and it is passed on."""


class GivenEdges:
    """Reports edges at the times that it is given, with the watts that the samples show."""

    def __init__(self, rate: float) -> None:
        self._rate, self._cutter = rate, EvidenceCutter(rate, MEASURING)
        self._ahead: deque[Edge] = deque()

    def expect(self, edges: Iterable[tuple[float, Direction]]) -> None:
        """Take the times and directions. Those of one direction that coincide are one step in the current."""
        latest: dict[Direction, float] = {}
        for time, direction in sorted(edges):
            if direction not in latest or time - latest[direction] > EDGE_DOUBT:
                latest[direction] = time
                self._ahead.append(Edge(time, direction, 0.0, time))

    def detect(self, frame: Frame) -> list[Edge]:
        samples, passed = frame.samples, []
        while self._ahead and (
            samples is None
            or (isinstance(samples, Block) and self._ahead[0].time <= (samples.stop - 1) / self._rate)
        ):
            passed.append(self._ahead.popleft())
        return list(map(_measured, self._cutter.cut(replace(frame, edges=tuple(passed)))))


def _measured(cut: EdgeWindow) -> Edge:
    edge, before, after = cut.edge, cut.evidence.before.watts[-4:], cut.evidence.after.watts[-2:]
    watts = float(after.mean() - before.mean()) if len(before) and len(after) else 0.0
    return Edge(
        edge.time,
        edge.direction,
        0.0 if sign_fault(edge.time, edge.direction, watts) else watts,
        cut.known_at,
    )
