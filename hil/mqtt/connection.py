"""A connection that outlives its broker's restarts. It carries analysis, never a switch's commands."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Self

import aiomqtt
from aiomqtt.exceptions import MqttConnectError

from hil.errors import RigError
from hil.mqtt.address import PASSWORD_VARIABLE, Broker
from hil.mqtt.client import DEADLINE, new_client, new_identifier

CAPACITY = 1000
"""Messages that may wait in each direction. Beyond that the oldest is dropped and counted."""
FLUSH_TIMEOUT = 5.0
"""Seconds that the last messages wait for a broker that takes none."""
_FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1.0
_MOST_TRIES = 3  # of one message: a broker hangs up on one that is too large, every time
_IN_FLIGHT = 10  # messages, beyond which aiomqtt warns
_SHORT_WAIT = 0.25
_TURNS = 20  # of the event loop, of which one message takes about five


@dataclass(frozen=True, slots=True)
class MqttMessage:
    topic: str
    payload: bytes
    retained: bool = False
    """Whether the broker stores it, so that it may be of any age."""
    qos: int = 0


class MqttConnection:
    """A connection to a broker that reconnects for up to `timeout` seconds.

    Entering connects, or raises `RigError` at once. `publish` and iteration raise it after the timeout.
    If a connection breaks, a message in flight may be repeated or, at QoS 0, lost, so whatever
    matters is numbered. `status_topic` holds `online` or `offline`, even if this process is killed.
    On Windows it needs a selector event loop.
    """

    def __init__(
        self,
        broker: Broker,
        subscriptions: Sequence[str] = (),
        status_topic: str | None = None,
        timeout: float = math.inf,
    ) -> None:
        self.dropped_incoming = self.dropped_outgoing = self.reconnections = 0
        self.connected = False
        self.refusal: str | None = None
        """Why either side turned down the latest attempt to connect, if one did."""
        self._broker = broker
        self._identifier = new_identifier()
        self._subscriptions = subscriptions
        self._status_topic = status_topic
        self._timeout = timeout
        self._inbox: deque[MqttMessage] = deque(maxlen=CAPACITY)
        self._outbox: deque[MqttMessage] = deque(maxlen=CAPACITY)
        self._changed, self._work = asyncio.Event(), asyncio.Event()
        self._closing, self._tries = False, 0
        self._unconfirmed = 0
        """The messages left of the last batch. After a break they go singly, as one may be its cause."""
        self._lost_at: float | None = None

    async def __aenter__(self) -> Self:
        self._keeper = asyncio.create_task(self._keep(), name="MQTT connection")
        self._keeper.add_done_callback(lambda _: self._changed.set())
        try:
            await self._changed.wait()
            self._check()
        except BaseException:
            await _cancel(self._keeper)
            raise
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        """Deliver what still waits, if the broker is there to take it. A failure is not kept waiting."""
        self._closing = True
        self._work.set()
        try:
            if self.connected:
                await asyncio.wait([self._keeper], timeout=_SHORT_WAIT if failure else DEADLINE)
        finally:
            await _cancel(self._keeper)

    def publish(self, topic: str, payload: bytes | str, retain: bool = False, qos: int = 0) -> None:
        self._check()
        self.dropped_outgoing += len(self._outbox) == CAPACITY
        data = payload.encode() if isinstance(payload, str) else payload
        self._outbox.append(MqttMessage(topic, data, retain, qos))
        self._work.set()

    async def catch_up(self) -> None:
        """Let the writer run while messages wait, but never wait for the broker."""
        for _ in range(_TURNS):
            if self._outbox and self.connected:
                await asyncio.sleep(0)

    async def flush(self) -> int:
        """Wait while the broker takes what waits. Drop the rest, and return how many they were."""
        waiting, deadline = math.inf, math.inf
        while self._outbox and time.monotonic() < deadline:
            if len(self._outbox) < waiting:
                waiting, deadline = len(self._outbox), time.monotonic() + FLUSH_TIMEOUT
            await asyncio.sleep(_FIRST_PAUSE)
        self.dropped_outgoing += (unsent := len(self._outbox))
        self._outbox.clear()
        return unsent

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> MqttMessage:
        """Return the next message. Cancelling it, as a timeout does, loses none."""
        while not self._inbox:
            self._check()
            if self._keeper.done():
                raise StopAsyncIteration
            self._changed.clear()
            await self._changed.wait()
        return self._inbox.popleft()

    def _check(self) -> None:
        if self._keeper.done() and not self._keeper.cancelled():
            self._keeper.result()

    async def _keep(self) -> None:
        pause = _FIRST_PAUSE
        while not self._closing:
            try:
                await self._serve()
            except aiomqtt.MqttError as error:
                if self.connected:
                    self._lost_at, pause = time.monotonic(), _FIRST_PAUSE
                self.connected = False
                self.refusal = None
                if isinstance(error, MqttConnectError):
                    self.refusal = f"{error}; check the user name, and the password in {PASSWORD_VARIABLE}"
                elif self._lost_at is not None and "CERTIFICATE" in str(error):
                    self.refusal = str(error)
                if self._lost_at is None or time.monotonic() - self._lost_at > self._timeout:
                    raise RigError(self._describe(error)) from None
                await asyncio.sleep(pause)
                pause = min(2 * pause, LONGEST_PAUSE)

    def _describe(self, error: aiomqtt.MqttError) -> str:
        broker = f"the MQTT broker at {self._broker.host}" + (f":{p}" if (p := self._broker.port) else "")
        if self._lost_at is not None:
            return f"{broker} was lost, and did not come back within {self._timeout:g} s: {error}"
        return (
            f"{broker} refused us: {self.refusal}" if self.refusal else f"{broker} cannot be reached: {error}"
        )

    async def _serve(self) -> None:
        status = self._status_topic
        will = aiomqtt.Will(status, "offline", qos=1, retain=True) if status else None
        async with new_client(self._broker, will, identifier=self._identifier) as client:
            reader = asyncio.create_task(self._read(client))
            writer = asyncio.create_task(self._write(client))
            try:
                ended, _ = await asyncio.wait([reader, writer], return_when=asyncio.FIRST_COMPLETED)
                ended.pop().result()
            finally:
                await _cancel(reader, writer)

    async def _read(self, client: aiomqtt.Client) -> None:
        async for message in client.messages:
            # The will of a run that died, or the end of another on this topic, may come after our `online`.
            ours = message.topic.value == self._status_topic and not (message.retain or self._closing)
            if ours and message.payload == b"offline":
                await self._announce(client, "online")
            # Some brokers send stored messages that nobody asked for.
            if any(map(message.topic.matches, self._subscriptions)):
                self.dropped_incoming += len(self._inbox) == CAPACITY
                self._inbox.append(MqttMessage(message.topic.value, message.payload, bool(message.retain)))
                self._changed.set()

    async def _write(self, client: aiomqtt.Client) -> None:
        for topic in self._subscriptions:
            if any(granted.is_failure for granted in await client.subscribe(topic)):  # type: ignore[union-attr]
                raise RigError(f"the MQTT broker does not let us subscribe to {topic}")
        if self._status_topic:
            await client.subscribe(self._status_topic)  # which a broker may refuse
        await self._announce(client, "online")
        self.reconnections += self._lost_at is not None
        self.connected, self.refusal = True, None
        self._changed.set()
        while self._outbox or not self._closing:
            if not self._outbox:
                self._work.clear()
                await self._work.wait()
                continue
            self._tries += 1
            if self._tries > _MOST_TRIES:
                self.dropped_outgoing, self._tries = self.dropped_outgoing + 1, 0
                self._outbox.popleft()
            else:
                batch = list(islice(self._outbox, 1 if self._unconfirmed else _IN_FLIGHT))
                self._unconfirmed = self._unconfirmed or len(batch)
                await self._send(client, batch)
        await self._announce(client, "offline")  # an orderly disconnect cancels the will

    async def _send(self, client: aiomqtt.Client, messages: Sequence[MqttMessage]) -> None:
        """Publish these in one round trip, and take each from the outbox once the broker has it."""
        sending = [
            asyncio.create_task(client.publish(each.topic, each.payload, each.qos, each.retained))
            for each in messages
        ]
        try:
            for message, sent in zip(messages, sending, strict=True):
                await asyncio.shield(sent)
                self._tries, self._unconfirmed = 0, self._unconfirmed - 1
                if self._outbox and self._outbox[0] is message:  # or it was dropped meanwhile
                    self._outbox.popleft()
        finally:
            await _cancel(*sending)

    async def _announce(self, client: aiomqtt.Client, status: str) -> None:
        if self._status_topic:
            await client.publish(self._status_topic, status, qos=1, retain=True)


async def _cancel(*tasks: asyncio.Task[None]) -> None:
    # Before Python 3.12, the `wait_for` inside aiomqtt may swallow a cancellation.
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=_SHORT_WAIT)
    for task in tasks:
        with suppress(asyncio.CancelledError):
            task.exception()
