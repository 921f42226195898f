"""Cuts frames into the 10 ms slices that a plug-in is fed, the same whatever the size of the blocks."""

import math
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

import numpy as np

from hil.messages import Block, Cycles, Edge, Event, Frame, Readings, Usage
from hil.nilm.identify.windows import WindowCutter
from hil.nilm.power.cycles import NO_CYCLES
from hil.pipeline.steps import DECISION_PERIOD, end_of_slice


class Slicer:
    """Cuts waveform frames into copied slices, so that a plug-in sees nothing later and changes nothing."""

    def __init__(self, rate: float) -> None:
        self.given = 0.0
        """When the samples that have been handed out end."""
        self.now = 0.0
        """The date of a decision made on the last slice."""
        self._rate = rate
        self._held = Block(0, np.empty(0), np.empty(0))
        self._next = 0
        """The first of the held samples that has yet to be handed out."""
        self._cycles, self._taken = NO_CYCLES, 0
        self._edges: list[Edge] = []
        self._events: list[Event] = []
        self._cutter = WindowCutter(rate)

    def cut(self, frame: Frame) -> Iterator[Frame]:
        """Yield the frame's slices, each with the windows that it completes."""
        for piece in self._slices(frame):
            yield replace(piece, windows=windows) if (windows := self._cutter.windows(piece)) else piece

    def _slices(self, frame: Frame) -> Iterator[Frame]:
        """Yield whole slices. The rest waits for the next block, unless a gap or the end comes first."""
        block = frame.samples
        self._edges += frame.edges
        self._events += frame.events
        if not isinstance(block, Block) or block.start != self._held.stop:
            if self._next < self._held.stop:
                yield self._slice(self._held.stop, frame.phase)
            self._next = block.start if isinstance(block, Block) else self._held.stop
            self._held = Block(self._next, np.empty(0), np.empty(0))
        if not isinstance(block, Block):
            yield Frame(block, NO_CYCLES, *self._take_decisions(math.inf), phase=frame.phase)
            return
        self._held = Block.joined([self._held.cut(self._next, self._held.stop), block])
        self._cycles, self._taken = Cycles.joined([self._cycles[self._taken :], frame.cycles]), 0
        while (stop := self._stop_of_slice(self._next)) <= block.stop:
            yield self._slice(stop, frame.phase)

    def _stop_of_slice(self, start: int) -> int:
        end = max(end_of_slice(start / self._rate), DECISION_PERIOD)
        return max(math.floor((end + 1e-6 * DECISION_PERIOD) * self._rate), start) + 1

    def _slice(self, stop: int, phase: str) -> Frame:
        part = self._held.cut(self._next, stop)
        block = Block(self._next, part.voltage.copy(), part.current.copy(), part.clipped.copy())
        self._next, self.given, self.now = stop, stop / self._rate, end_of_slice((stop - 1) / self._rate)
        cycles = self._take_cycles((stop - 0.5) / self._rate)
        return Frame(block, cycles, *self._take_decisions(self.now), phase=phase)

    def _take_cycles(self, until: float) -> Cycles:
        held, first = self._cycles, self._taken
        if first == len(held) or held.known_at[first] >= until:
            return NO_CYCLES
        self._taken = int(held.known_at.searchsorted(until))
        return Cycles(*[getattr(held, key)[first : self._taken].copy() for key in Cycles.__slots__])

    def _take_decisions(self, until: float) -> tuple[tuple[Edge, ...], tuple[Event, ...]]:
        if not (self._edges or self._events):
            return (), ()
        edges = tuple(edge for edge in self._edges if edge.detected_at <= until)
        events = tuple(event for event in self._events if event.labelled_at <= until)
        self._edges = [edge for edge in self._edges if edge.detected_at > until]
        self._events = [event for event in self._events if event.labelled_at > until]
        return edges, events


def copied(message: Any) -> Any:
    """Return a message with its own arrays for a user's sink, since the pipeline and the scorer share it."""
    if isinstance(message, np.ndarray):
        return message.copy()
    if isinstance(message, Frame | Block | Cycles | Readings | Usage):
        return replace(
            message, **{each.name: copied(getattr(message, each.name)) for each in fields(message)}
        )
    return message
