"""Stands in for a detector on clips that start at the switch-on, as a triggered oscilloscope takes them."""

from collections import deque
from statistics import median

from hil.messages import Block, Edge, Frame

_CYCLES = 3
_LEAST_WATTS = 1.0


class Triggered:
    """Reports one on-edge at time 0, as soon as the clip draws power."""

    def __init__(self) -> None:
        self._watts: deque[float] = deque(maxlen=_CYCLES)
        self._known_at = 0.0
        self._reported = False

    def detect(self, frame: Frame) -> list[Edge]:
        if self._reported:
            return []
        for watts, known_at in zip(frame.cycles.watts.tolist(), frame.cycles.known_at.tolist(), strict=True):
            self._watts.append(watts)
            self._known_at = known_at
            if len(self._watts) == _CYCLES and (edges := self._report()):
                return edges
        return [] if isinstance(frame.samples, Block) else self._report()

    def _report(self) -> list[Edge]:
        watts = median(self._watts or [0.0])
        self._reported = watts >= _LEAST_WATTS
        return [Edge(0.0, "on", watts, self._known_at)] if self._reported else []
