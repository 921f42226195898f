"""Runs the steps that need only mains cycles in a second process, where a stream is long enough to pay."""

import asyncio
from collections.abc import AsyncGenerator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hil.errors import attributed_to
from hil.messages import Block, Frame, StreamInfo
from hil.nilm.power.cycles import NO_CYCLES
from hil.pipeline.steps import FrameStep
from hil.runtime import Channel, Graph, Inbox

if TYPE_CHECKING:
    from hil.runtime.processes import Worker

SHORTEST = 600.0
"""Seconds of signal, over all phases, from which that saves more than the process takes to start."""
MOST_EXAMPLES = 200
"""Of a library that is copied there. A larger one costs more in time and memory than it saves."""
_AHEAD = 3  # frames that wait for each step there, so that it never waits for one


def is_long(seconds: float, phases: int) -> bool:
    """Return whether a stream of samples is worth a second core."""
    return seconds * phases > SHORTEST


@dataclass(frozen=True)
class CycleStep:
    """A step that reads no sample, and so can be sent its frames without them."""

    step: FrameStep

    def __call__(self, frame: Frame) -> Frame:
        return self.step(frame)

    def answer(self, frame: Frame) -> Frame:
        """Return the frame without what its sender still has."""
        return replace(self.step(frame), samples=None, cycles=NO_CYCLES)


@dataclass
class SecondCore:
    """The place for a graph's cycle steps."""

    graph: Graph
    stream: StreamInfo

    @cached_property
    def worker(self) -> "Worker | None":
        """A process that ends with the graph, if the stream is worth one."""
        stream = self.stream
        timed = stream.live or stream.now  # its decisions are stamped as they pass
        if timed or not is_long((stream.length or 0) / stream.rate, len(stream.phases)):
            return None
        from hil.runtime.processes import Worker

        if worker := Worker.on_spare_core():
            self.graph.resources.callback(worker.close)
        return worker

    def add(self, name: str, step: CycleStep, frames: Channel[Frame]) -> Channel[Frame]:
        """Add an actor that sends the frames to the worker, and one that passes them on with its answers."""
        assert self.worker
        with attributed_to(name):
            call = self.worker.host(step.answer)
        sent = self.graph.zip(
            f"{name}'s sender", lambda frame, _: (frame, call(_without_samples(frame))), frames, (), _AHEAD
        )
        return self.graph.transform(name, _answered, sent)


async def _answered(inbox: Inbox[tuple[Frame, Future[Frame]]]) -> AsyncGenerator[Frame, None]:
    async for frame, answer in inbox:
        # loky fails on a cancelled future. So a cancelled run leaves it, and drops the error that it ends in.
        answered = asyncio.wrap_future(answer)
        answered.add_done_callback(lambda done: done.cancelled() or done.exception())
        yield replace(await asyncio.shield(answered), samples=frame.samples, cycles=frame.cycles)


def _without_samples(frame: Frame) -> Frame:
    if not isinstance(block := frame.samples, Block):
        return frame
    count = np.empty((block.stop - block.start, 0))
    return replace(frame, samples=Block(block.start, count, count))
