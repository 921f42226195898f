"""The sources that run until they are stopped: a DAQ, samples over MQTT, and a meter's topic."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from hil.formats.home_model import StoredHome
from hil.graph import Stream
from hil.messages import Block, Gap, Notice, Outage, Readings, StreamInfo
from hil.mqtt.connection import MqttMessage
from hil.mqtt.meter_messages import Averager, parse_watts
from hil.pipeline.wire import Malformed
from hil.rig.protocols import Acquisition
from hil.runtime import Channel, Graph
from hil.sources.model_check import ModelCheck

T = TypeVar("T")


async def until(stopped: asyncio.Future[None], work: Awaitable[T]) -> T | None:
    """Return the result of `work`, or None if `stopped` ends first."""
    working = asyncio.ensure_future(work)
    try:
        await asyncio.wait(list[asyncio.Future[Any]]([working, stopped]), return_when=asyncio.FIRST_COMPLETED)
        return working.result() if working.done() else None
    finally:
        working.cancel()
        await asyncio.gather(working, return_exceptions=True)


async def _each_until(stopped: asyncio.Future[None], items: AsyncIterator[T]) -> AsyncGenerator[T, None]:
    while not stopped.done() and (item := await until(stopped, anext(items, None))) is not None:
        yield item


async def acquired(acquisition: Acquisition) -> AsyncIterator[Block | Gap]:
    """Yield a DAQ's samples for ever."""
    while True:
        yield await acquisition.read()


@dataclass(frozen=True)
class LiveWaveforms:
    """Blocks and gaps as they come. A stop ends the stream in order, so that nothing is lost."""

    name: str
    rate: float
    samples: AsyncIterable[Block | Gap]
    stopped: asyncio.Future[None]

    async def open(self, graph: Graph) -> Stream:
        notices: Channel[Notice | Outage] = Channel()
        samples = graph.actor(self.name, partial(self._receive, notices), also=[notices])
        return Stream(StreamInfo(self.rate, live=True), [samples], notices=[notices])

    async def _receive(self, notices: Channel[Notice | Outage]) -> AsyncGenerator[Block | Gap, None]:
        begun = False  # what went before we listened is no loss
        async with aclosing(_each_until(self.stopped, aiter(self.samples))) as received:
            async for samples in received:
                if isinstance(samples, Gap) and begun:
                    await notices.send(
                        Outage(samples.start / self.rate, samples.stop / self.rate, samples.cause)
                    )
                begun |= isinstance(samples, Block)
                yield samples
        if not self.stopped.done():
            await notices.send(Notice("The sender has ended its stream."))


@dataclass(frozen=True)
class MeterSettings:
    """How to read a meter's topic, and the model that is to disaggregate it."""

    home: StoredHome
    field: str | None
    scale: float
    silence: float


@dataclass(frozen=True)
class LiveMeter:
    """Even readings from the messages on a meter's power topic. Time counts from the first value."""

    settings: MeterSettings
    messages: AsyncIterable[MqttMessage]
    stopped: asyncio.Future[None]
    counts: Counter[str] = field(default_factory=lambda: Counter(malformed_messages=0, stale_messages=0))

    async def open(self, graph: Graph) -> Stream:
        notices: Channel[Notice | Outage] = Channel()
        period = self.settings.home.model.period
        readings = graph.actor("meter", partial(self._read, notices), also=[notices])
        return Stream(StreamInfo(1 / period, period=period, live=True), [readings], notices=[notices])

    async def _read(self, notices: Channel[Notice | Outage]) -> AsyncGenerator[Readings, None]:
        home, origin = self.settings.home, None
        averager = Averager(home.model.period, self.settings.silence)
        check, values = ModelCheck(home.fingerprint, home.model.period), self._values(notices)
        while True:
            watts = None if self.stopped.done() else await until(self.stopped, anext(values, None))
            if watts is None and origin is None:
                return
            origin = time.monotonic() if origin is None else origin
            now = time.monotonic() - origin
            readings, gap = averager.finish(now) if watts is None else averager.add(now, watts)
            if gap is not None:
                await notices.send(Outage(gap, now, "the meter was silent"))
            for warning in (*(() if watts is None else check.of_pace(now)), *check.of_values(readings)):
                await notices.send(Notice(warning))
            if len(readings):
                yield readings
            if watts is None:
                return

    async def _values(self, notices: Channel[Notice | Outage]) -> AsyncIterator[float]:
        async for message in self.messages:
            if message.retained:
                self.counts["stale_messages"] += 1
                continue
            try:
                yield parse_watts(message.payload, self.settings.field, self.settings.scale)
            except Malformed as fault:
                self.counts["malformed_messages"] += 1
                if self.counts["malformed_messages"] == 1:
                    await notices.send(
                        Notice(f"A message was dropped, as {fault}. Later ones are only counted.")
                    )
