"""Samples that are at hand, in a file or in memory, as a source."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from hil.formats.waveforms.reading import Recording
from hil.graph import Stream
from hil.messages import Readings, Samples, StreamInfo, Truth
from hil.runtime import Graph

T = TypeVar("T")
_TABLE_ROWS = 20_000  # in one message


@dataclass(frozen=True)
class Playback:
    """A source that plays one phase's samples, and any truth, as fast as they are taken."""

    info: StreamInfo
    samples: Iterable[Samples]
    truth: Iterable[Truth] = ()
    name: str = "recording"

    @classmethod
    def of_recording(cls, recording: Recording, truth: Iterable[Truth] = ()) -> "Playback":
        info = StreamInfo(recording.rate, length=round(recording.duration * recording.rate))
        return cls(info, recording.blocks, truth)

    @classmethod
    def of_readings(cls, mains: Readings, truth: Iterable[Truth] = ()) -> "Playback":
        parts = (mains[start : start + _TABLE_ROWS] for start in range(0, len(mains), _TABLE_ROWS))
        info = StreamInfo(1 / mains.period, len(mains), mains.period, start=float(mains.time[0]))
        return cls(info, parts, truth, "meter table")

    async def open(self, graph: Graph) -> Stream:
        truth = graph.actor("truth", partial(_play, self.truth))
        return Stream(self.info, [graph.actor(self.name, partial(_play, self.samples))], [truth])


async def _play(messages: Iterable[T]) -> AsyncGenerator[T, None]:
    for message in messages:
        yield message
        await asyncio.sleep(0)  # lets a cancellation in
