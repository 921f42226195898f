"""The sources that run until they are stopped: a DAQ, samples over MQTT, and a meter's topic."""

import asyncio
import time
from array import array
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any, TypeVar

import numpy as np

from hil.errors import option
from hil.formats.home_model import StoredHome
from hil.graph import Stream
from hil.messages import Block, Gap, LineSamples, Notice, Outage, Readings, StreamInfo
from hil.mqtt.connection import MqttConnection
from hil.mqtt.meter_messages import Averager, parse_watts
from hil.nilm.homes.fingerprint import NEW_EXPORT, Fingerprint
from hil.nilm.homes.household import DAY
from hil.pipeline.wire import Malformed
from hil.rig.protocols import Acquisition
from hil.runtime import Actor, Channel, Graph

T = TypeVar("T")
_FIRST_CHECK = 20
"""Readings after which the values are first checked. Each later check needs half as many more."""
_LAST_CHECK = 5 * DAY
_INTERVALS = 5
_TOO_SLOW = 2
_LONGEST_SUN = 0.75  # days for which solar panels may export
_MOST_KW = 25  # that a home draws for minutes on end
_POLL = 0.05
_PAUSE = 2.0  # seconds without a turn of the loop, as after Ctrl-Z
SILENT_PERIODS = 3
"""For which a meter's value holds by default."""


async def until(stopped: asyncio.Future[None], work: Awaitable[T]) -> T | None:
    """Return the result of `work`, or None if `stopped` ends first."""
    working = asyncio.ensure_future(work)
    try:
        await asyncio.wait(list[asyncio.Future[Any]]([working, stopped]), return_when=asyncio.FIRST_COMPLETED)
        return working.result() if working.done() else None
    finally:
        working.cancel()
        await asyncio.gather(working, return_exceptions=True)


async def acquired(acquisition: Acquisition) -> AsyncIterator[LineSamples]:
    """Yield a DAQ's samples for ever."""
    while True:
        yield await acquisition.read()


@dataclass(frozen=True)
class LiveWaveforms:
    """A source of blocks and gaps as they arrive. A stop ends the stream in order, so that none is lost."""

    name: str
    rate: float
    phases: tuple[str, ...]
    samples: AsyncIterable[LineSamples]
    stopped: asyncio.Future[None]

    async def open(self, graph: Graph) -> Stream:
        notices, lines = Channel[Notice | Outage](), [Channel[Block | Gap]() for _ in self.phases]
        graph.actors.append(Actor(self.name, partial(self._receive, lines, notices), (), [*lines, notices]))
        return Stream(StreamInfo(self.rate, phases=self.phases, live=True), lines, notices=[notices])

    async def _receive(
        self, lines: Sequence[Channel[Block | Gap]], notices: Channel[Notice | Outage]
    ) -> None:
        begun = False  # a gap before the first block is no outage
        received = aiter(self.samples)
        while not self.stopped.done() and (samples := await until(self.stopped, anext(received, None))):
            if isinstance(first := samples[0], Gap) and begun:
                await notices.send(Outage(first.start / self.rate, first.stop / self.rate, first.cause))
            begun |= isinstance(first, Block)
            for line, own in zip(lines, samples, strict=True):
                await line.send(own)
        if not self.stopped.done():
            await notices.send(Notice("The sender has ended its stream."))


@dataclass(frozen=True)
class MeterSettings:
    """How to read a meter's topic, and the model that is to disaggregate it."""

    home: StoredHome
    field: str | None
    scale: float
    silence: float


@dataclass
class LiveMeter:
    """A source of evenly spaced readings from a meter's power topic. Time counts from the first value."""

    settings: MeterSettings
    broker: MqttConnection
    stopped: asyncio.Future[None]
    malformed: int = 0
    stale: int = 0

    async def open(self, graph: Graph) -> Stream:
        notices: Channel[Notice | Outage] = Channel()
        period = self.settings.home.model.period
        readings = graph.actor("meter", partial(self._read, notices), also=[notices])
        return Stream(StreamInfo(1 / period, period=period, live=True), [readings], notices=[notices])

    async def _read(self, notices: Channel[Notice | Outage]) -> AsyncGenerator[Readings, None]:
        home, origin = self.settings.home, None
        averager = Averager(home.model.period, self.settings.silence)
        check = ModelCheck(home.fingerprint, home.model.period, self.settings.silence)
        breaks, last, now = 0, False, 0.0
        while not last:
            watts, last = await self._next_value(notices), self.stopped.done()
            if origin is None and watts is None:
                continue
            clock = time.monotonic()
            before, now = now, clock - (origin := origin or clock)
            if now - before > max(home.model.period / 2, _PAUSE):  # its messages have no times of their own
                averager.interrupt("the monitor was paused")
            if not self.broker.connected or self.broker.reconnections > breaks:  # a change may have been lost
                breaks = self.broker.reconnections
                averager.interrupt("the broker was away")
            readings = averager.advance(now, last)
            if (last or watts is not None) and (gap := averager.gap):
                await notices.send(gap)
            if watts is not None:
                averager.add(watts)
            for warning in (*(() if watts is None else check.of_pace(now)), *check.of_values(readings)):
                await notices.send(Notice(warning))
            if len(readings):
                yield readings

    async def _next_value(self, notices: Channel[Notice | Outage]) -> float | None:
        """Return the next message's watts, or None if it has none or none comes for a moment."""
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL):
                    message = await anext(self.broker)
                if not message.retained:
                    return parse_watts(message.payload, self.settings.field, self.settings.scale)
                self.stale += 1
        except Malformed as fault:
            self.malformed += 1
            if self.malformed == 1:
                await notices.send(Notice(f"A message was dropped, as {fault}. Later ones are only counted."))
        return None


class ModelCheck:
    """Gives a warning, once each, if a meter is too slow for a home's model or its values do not suit it."""

    def __init__(self, home: Fingerprint, period: float, silence: float = 0.0) -> None:
        self._home, self._period = home, period
        # A longer silence than the default was given for a meter that reports only changes.
        self._slowest = silence if silence > SILENT_PERIODS * period else _TOO_SLOW * period
        self._arrivals: deque[float] | None = deque(maxlen=_INTERVALS + 1)
        self._seen: tuple[array[float], array[float]] | None = array("d"), array("d")
        self._due = _FIRST_CHECK

    def of_pace(self, arrival: float) -> Iterator[str]:
        if self._arrivals is None:
            return
        self._arrivals.append(arrival)
        pace = median(np.diff(self._arrivals)) if len(self._arrivals) > _INTERVALS else 0
        if pace > self._slowest:
            self._arrivals = None
            yield (
                f"The model does not fit this meter, which reports every {pace:.3g} s: it needs a reading "
                f"every {self._period:g} s. Make the meter faster, or use `hil train --period {pace:.3g}`; "
                f"if it reports only changes, raise {option('silence')}."
            )

    def of_values(self, readings: Readings) -> Iterator[str]:
        if self._seen is None:
            return
        times, watts = self._seen
        times.extend(readings.time)
        watts.extend(readings.watts)
        if len(times) < self._due:
            return
        home, values = self._home, np.array(watts)
        seen = Fingerprint.of(Readings(np.array(times), self._period, values))
        self._due, misfit = len(times) * 3 // 2, None
        means = f"the mains averages {float(f'{seen.mean_watts:.3g}'):,.10g} W"
        means += f", and the model's home {home.mean_watts:,.0f} W"
        if seen.is_thousandth_of(home) or 0 < abs(values).max() < min(abs(home.base_watts) / 2, _MOST_KW):
            misfit = f"{means}. If the meter sends kW, say so with {option('unit', 'kW')}."
        elif abs(values).min() > 1000 * _MOST_KW > 10 * abs(home.mean_watts):
            misfit = f"{means}. If the meter sends watts, leave out {option('unit')}."
        elif values.max() < 0 < home.base_watts and seen.days > _LONGEST_SUN:
            misfit = f"{means}. If the clamp is the wrong way round, give {option('negative', 'reversed')}."
        elif seen.has_new_export(home) and values.max() > 0:
            misfit = f"{NEW_EXPORT}. Train one anew."
        elif seen.is_foreign_to(home):
            misfit = "its base load and typical steps are another's. Train a model on this one."
        if misfit or len(times) * self._period >= _LAST_CHECK:
            self._seen = None
        if misfit:
            yield f"The model does not fit this home, so do not trust these figures: {misfit}"
