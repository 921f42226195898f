"""Bounded channels from one actor to any number of others."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Any, Generic, Self, TypeVar

T_co = TypeVar("T_co", covariant=True)
LOSSY_CAPACITY = 1000
_END = object()


class Channel(Generic[T_co]):
    """An actor's output. Every reader gets each message, and the sender waits for one whose inbox is full."""

    def __init__(self, capacity: int = 2) -> None:
        if capacity < 1:
            raise ValueError("a channel holds at least one message")
        self.capacity = capacity
        self.closed = False
        self.readers: list[Inbox[Any]] = []

    async def send(self, message: T_co) -> None:  # type: ignore[misc]  # only the owner sends
        for reader in self.readers:
            await reader.put(self, message)

    async def close(self) -> None:
        """End the stream. The end travels in order, behind every message already sent."""
        self.closed = True
        for reader in self.readers:
            await reader.put(self, _END)


class Inbox(Generic[T_co]):
    """One actor's queue of the messages from one or more channels. It ends when they all have.

    A `lossy` inbox never holds a sender up: when it is full, it drops new messages and counts them.
    """

    def __init__(self, channels: Sequence[Channel[T_co]], lossy: bool = False) -> None:
        self.channels = tuple(channels)
        self.dropped = 0
        self.origin: Channel[T_co] | None = None
        """The channel of the message that was read last."""
        self._lossy, self._open = lossy, len(channels)
        self._senders, self._reading = 0, False
        capacity = 0 if lossy else sum(channel.capacity for channel in channels)
        self._queue: asyncio.Queue[tuple[Channel[T_co], Any]] = asyncio.Queue(capacity)
        for channel in channels:
            channel.readers.append(self)

    @property
    def depth(self) -> int:
        """How many messages are waiting. Any thread may ask."""
        return self._queue.qsize()

    @property
    def capacity(self) -> int:
        return LOSSY_CAPACITY if self._lossy else self._queue.maxsize

    @property
    def blocked(self) -> int:
        """How many actors wait for a message here, or for room."""
        return self._senders * self._queue.full() + (self._reading and self._queue.empty())

    async def put(self, channel: Channel[T_co], message: object) -> None:
        if self._lossy and message is not _END and self._queue.qsize() >= LOSSY_CAPACITY:
            self.dropped += 1
        else:
            self._senders += 1
            try:
                await self._queue.put((channel, message))
            finally:
                self._senders -= 1

    def drain(self) -> Iterator[T_co]:
        """Yield the messages that are waiting now."""
        while not self._queue.empty():
            self.origin, message = self._queue.get_nowait()
            if message is not _END:
                yield message

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T_co:
        while self._open:
            self._reading = True
            try:
                self.origin, message = await self._queue.get()
            finally:
                self._reading = False
            if message is not _END:
                return message  # type: ignore[no-any-return]
            self._open -= 1
        raise StopAsyncIteration
