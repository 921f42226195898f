"""Samples that are at hand, in a file or in memory, as a source."""

import asyncio
import math
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from hil.formats.labels import edge_time
from hil.formats.waveforms.reading import OpenRecording
from hil.graph import Stream
from hil.messages import Readings, Samples, StreamInfo, TimeSpan, TrueEdge, Truth, Usage
from hil.runtime import Channel, Graph

_TABLE_ROWS = 20_000  # in one message


@dataclass(frozen=True)
class Playback:
    """A source that plays samples, and any truth, as fast as they are taken."""

    info: StreamInfo
    samples: Iterable[Samples]
    """Each stretch of samples, for one phase after another."""
    truth: Iterable[Truth] = ()
    name: str = "recording"
    edges: Sequence[TrueEdge] | None = None
    stopped: Callable[[], bool] = lambda: False
    """Returns whether to end early."""

    @classmethod
    def of_recording(cls, recording: OpenRecording, truth: Sequence[Truth] = ()) -> "Playback":
        indices, span, rate = recording.signals.indices, recording.span, recording.rate
        start = math.floor(indices.start / rate)
        info = StreamInfo(rate, indices.stop, phases=recording.phases, start=start, span=span)
        truth = list(_within(truth, span, start, indices.stop / rate)) if span else truth
        return cls(
            info, recording.blocks, truth, edges=[each for each in truth if isinstance(each, TrueEdge)]
        )

    @classmethod
    def of_readings(cls, mains: Readings, truth: Iterable[Truth] = ()) -> "Playback":
        parts = (mains[start : start + _TABLE_ROWS] for start in range(0, len(mains), _TABLE_ROWS))
        info = StreamInfo(1 / mains.period, len(mains), mains.period, start=float(mains.time[0]))
        return cls(info, parts, truth, "meter table")

    async def open(self, graph: Graph) -> Stream:
        told = asyncio.Event()

        async def tell() -> AsyncGenerator[Truth, None]:
            for message in self.truth:
                yield message
            told.set()

        truth = graph.actor("truth", tell)
        others: list[Channel[Samples]] = [Channel() for _ in self.info.phases[1:]]
        first = graph.actor(self.name, partial(self._play, told, others), also=others)
        return Stream(self.info, [first, *others], [truth], edges=self.edges)

    async def _play(
        self, told: asyncio.Event, others: Sequence[Channel[Samples]]
    ) -> AsyncGenerator[Samples, None]:
        """Yield the first phase's samples, then send the other phases', and so on."""
        await told.wait()  # so that no sink meets an event before its true edge
        rest = iter(self.samples)
        for message in rest:
            if self.stopped():
                return
            yield message
            for channel in others:
                await channel.send(next(rest))
            await asyncio.sleep(0)  # lets a cancellation in


def _within(truth: Iterable[Truth], span: TimeSpan, first: float, last: float) -> Iterator[Truth]:
    """Yield the span's truth. The edges around it that are played excuse an event, and are not scored."""
    for each in truth:
        if isinstance(each, Usage):
            yield each[span.rows(each)]
        elif isinstance(each, TrueEdge) and first <= each.latest and each.earliest < last:
            yield replace(each, scored=each.scored and span.holds(edge_time(each)))
