"""A recording or a simulation as a live source: at the pace of the wall clock."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from hil.graph import Stream
from hil.messages import Block, Gap, Notice, Outage, Readings, Samples, StreamInfo
from hil.runtime import Actor, Channel, Graph, Inbox, WallClock
from hil.sources.live import until
from hil.sources.playback import Playback
from hil.sources.simulation import Simulation

_STEP = 0.1
"""Seconds on the wall between two blocks, as from a DAQ."""
_LONGEST_BLOCK, _MOST_READINGS = 1.0, 1000


@dataclass
class Paced:
    """A source that plays another at `speed` times its own pace, until it ends or is `stopped`."""

    source: Playback | Simulation
    speed: float
    stopped: asyncio.Future[None] | None = None
    judged: bool = False
    """Whether it keeps its truth, as a run does and a monitor does not."""
    warnings: Callable[[Readings], Iterable[str]] = lambda readings: ()
    clipped: int = 0

    async def open(self, graph: Graph) -> Stream:
        stopped = self.stopped or asyncio.Future()
        source = replace(self.source, stopped=stopped.done)
        if isinstance(source, Simulation):  # a long block would hold up the event loop
            source = replace(source, block_sizes=[_MOST_READINGS if source.sensor.period else 5000])
        stream = await source.open(graph)
        graph.optional(*stream.truth)
        inboxes = [Inbox([line]) for line in stream.samples]
        notices, lines = Channel[Notice | Outage](), [Channel[Samples]() for _ in inboxes]
        play = partial(self._play, stopped, stream.info, inboxes, lines, notices)
        graph.actors.append(Actor("pacer", play, inboxes, [*lines, notices]))
        if self.judged:
            return replace(stream, info=replace(stream.info, live=True), samples=lines, notices=[notices])
        return Stream(replace(stream.info, start=0.0, live=True), lines, notices=[notices])

    async def _play(
        self,
        stopped: asyncio.Future[None],
        info: StreamInfo,
        inboxes: Sequence[Inbox[Samples]],
        lines: Sequence[Channel[Samples]],
        notices: Channel[Notice | Outage],
    ) -> None:
        clock, reached, origin = WallClock(), 0.0, info.start if self.judged else 0.0
        async for first in inboxes[0]:  # after a stop too, as the source must be read to its end
            whole = [first, *[await anext(inbox) for inbox in inboxes[1:]]]
            for parts in zip(*(self._cut(each, info) for each in whole), strict=True):
                start, stop = _span(part := parts[0], info.rate)
                await until(stopped, clock.wait_until((stop - origin) / self.speed))
                if stopped.done():
                    break
                if isinstance(part, Gap):
                    await notices.send(Outage(start, stop, part.cause))
                elif isinstance(part, Readings):
                    if start - reached > part.period / 2:
                        await notices.send(Outage(reached, start, "there are no readings"))
                    for warning in self.warnings(part):
                        await notices.send(Notice(warning))
                reached = stop
                self.clipped += sum(len(each.clipped) for each in parts if isinstance(each, Block))
                for line, own in zip(lines, parts, strict=True):
                    await line.send(own)

    def _cut(self, samples: Samples, info: StreamInfo) -> Iterator[Samples]:
        """Yield the samples in small blocks. Readings count from the first, and no block spans a gap."""
        if isinstance(samples, Gap):
            yield samples
        elif isinstance(samples, Block):
            size = max(int(min(_STEP * self.speed, _LONGEST_BLOCK) * info.rate), 1)
            for start in range(samples.start, samples.stop, size):
                yield samples.cut(start, min(start + size, samples.stop))
        else:
            size = max(int(min(_STEP * self.speed * info.rate, _MOST_READINGS)), 1)
            readings = replace(samples, time=samples.time - info.start)
            gaps = np.flatnonzero(np.diff(readings.time) > 1.5 * readings.period) + 1
            for first, last in pairwise([0, *gaps.tolist(), len(readings)]):
                yield from (readings[row : min(row + size, last)] for row in range(first, last, size))


def _span(samples: Samples, rate: float) -> tuple[float, float]:
    if isinstance(samples, Readings):
        return float(samples.time[0]), float(samples.time[-1]) + samples.period
    return samples.start / rate, samples.stop / rate
