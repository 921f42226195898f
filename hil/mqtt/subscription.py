"""Samples across a broker. They are put back in order, and whatever goes missing arrives as a gap."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace

from hil.errors import RigError
from hil.messages import Block, Gap
from hil.mqtt.connection import RECONNECT_TIMEOUT, MqttConnection
from hil.pipeline.receiving import Resequencer
from hil.pipeline.wire import Malformed, Packet, PacketKind, decode


async def subscribed(
    connection: MqttConnection, topic: str, silence_timeout: float = RECONNECT_TIMEOUT
) -> "Subscription":
    """Wait for a stream on `topic`, to which the connection subscribes. It has no other reader."""
    subscription = Subscription(connection, topic, silence_timeout)
    await subscription.open()
    return subscription


class Subscription:
    """Gives blocks and gaps that join up from index 0 to the sender's end, on the sender's sample clock.

    A sender that starts again carries on after a gap. Silence for `timeout` seconds raises `RigError`.
    """

    def __init__(self, connection: MqttConnection, topic: str, timeout: float) -> None:
        self.malformed = self._outdated = 0
        self._connection, self._topic, self._timeout = connection, topic, timeout
        self._retired: deque[int] = deque(maxlen=100)
        self._offset = 0

    async def open(self) -> None:
        self._first = await self._next()
        self.rate, self._stream, self._heard_at = self._first.rate, self._first.stream, time.monotonic()
        self._receiver = Resequencer(self.rate, "lost on the way through the broker")

    @property
    def stale(self) -> int:
        """Messages that came twice or too late."""
        return self._outdated + self._receiver.stale

    async def __aiter__(self) -> AsyncIterator[Block | Gap]:
        packet = self._first
        for samples in self._receiver.skip_to(packet.start, "sent before we listened"):
            yield samples
        while True:
            for samples in self._place(packet):
                yield samples
            if packet.kind is PacketKind.END:
                return
            try:
                packet = await self._next()
            except RigError:
                for samples in self._receiver.skip_to():
                    yield samples
                raise

    def _place(self, packet: Packet) -> Iterator[Block | Gap]:
        if packet.stream != self._stream:
            yield from self._follow(packet)
        start, stop = packet.start + self._offset, packet.stop + self._offset
        if start >= self._receiver.position:
            self._heard_at = time.monotonic()
        if isinstance(packet.samples, Block):
            yield from self._receiver.receive(replace(packet.samples, start=start))
        elif packet.samples:
            yield from self._receiver.receive(replace(packet.samples, start=start, stop=stop))
        else:
            yield from self._receiver.skip_to(start)

    def _follow(self, packet: Packet) -> Iterator[Block | Gap]:
        away = round((time.monotonic() - self._heard_at) * self.rate) - (packet.stop - packet.start)
        yield from self._receiver.skip_to()
        if packet.rate != self.rate:
            raise RigError(f"the rate on {self._topic} changed from {self.rate:g} to {packet.rate:g} Hz")
        self._retired.append(self._stream)
        self._stream, self._offset = packet.stream, self._receiver.position + max(away - packet.start, 1)
        yield from self._receiver.skip_to(packet.start + self._offset, "the sender started again")

    async def _next(self) -> Packet:
        try:
            async with asyncio.timeout(self._timeout):
                async for message in self._connection:
                    if message.topic != self._topic:
                        continue
                    try:
                        packet = decode(message.payload)
                    except Malformed:
                        self.malformed += 1
                        continue
                    if message.retained or packet.stream in self._retired:
                        self._outdated += 1
                    elif packet.kind is not PacketKind.CALL:
                        return packet
        except TimeoutError:
            pass
        raise RigError(f"no samples came on {self._topic} for {self._timeout:g} s")
