"""A graph of actors, which owns their channels and runs them together."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass
from functools import cache
from typing import Any, NoReturn, TypeVar

from hil.errors import attributed_to
from hil.runtime.channel import Channel, Inbox

In = TypeVar("In")
Other = TypeVar("Other")
Out = TypeVar("Out")
_LONGEST_WAIT = 5.0  # seconds that a failure may wait for the other actors
_POLL = 0.01


@dataclass(frozen=True)
class Actor:
    """A named coroutine function, with the inboxes that it reads to their end and the channels it writes."""

    name: str
    run: Callable[[], Awaitable[None]]
    inputs: Sequence[Inbox[Any]] = ()
    outputs: Sequence[Channel[Any]] = ()


class Graph:
    """Actors joined by channels. Each method adds an actor and returns its output."""

    def __init__(self) -> None:
        self.actors: list[Actor] = []
        self.resources = AsyncExitStack()
        """What the actors use, such as devices and connections. Whoever runs the graph closes it."""
        self._optional: list[Channel[Any]] = []
        self._failures: list[Exception] = []

    def actor(
        self,
        name: str,
        body: Callable[[], AsyncGenerator[Out, None]],
        *inputs: Inbox[Any],
        also: Sequence[Channel[Any]] = (),
        capacity: int = 2,
    ) -> Channel[Out]:
        """Add an actor whose output is what `body` yields. It may `also` send to channels of its own."""
        output: Channel[Out] = Channel(capacity)

        async def run() -> None:
            async with aclosing(body()) as messages:
                async for message in messages:
                    await output.send(message)

        self.actors.append(Actor(name, run, inputs, (output, *also)))
        return output

    def transform(
        self, name: str, body: Callable[[Inbox[In]], AsyncGenerator[Out, None]], *channels: Channel[In]
    ) -> Channel[Out]:
        """Add an actor that reads the channels' messages as they come."""
        inbox = Inbox(channels)
        return self.actor(name, lambda: body(inbox), inbox)

    def map(self, name: str, function: Callable[[In], Out], channel: Channel[In]) -> Channel[Out]:
        """Add an actor that answers each message with one."""
        return self.zip(name, lambda message, _: function(message), channel, ())

    def zip(
        self,
        name: str,
        function: Callable[[In, list[Other]], Out],
        first: Channel[In],
        others: Sequence[Channel[Other]],
        capacity: int = 2,
    ) -> Channel[Out]:
        """Add an actor that answers each message of `first`, together with the next of each other channel."""
        inbox, rest = Inbox([first]), [Inbox([channel]) for channel in others]

        async def body() -> AsyncGenerator[Out, None]:
            async for message in inbox:
                yield function(message, [await anext(each) for each in rest])

        return self.actor(name, body, inbox, *rest, capacity=capacity)

    def optional(self, *channels: Channel[Any]) -> None:
        """Allow these channels to have no reader."""
        self._optional += channels

    def edges(self) -> Iterator[tuple[str, str]]:
        """Yield the names of each two actors that a channel joins, the sender first."""
        for sender in self.actors:
            for reader in self.actors:
                if any(channel in sender.outputs for inbox in reader.inputs for channel in inbox.channels):
                    yield sender.name, reader.name

    async def run(self) -> None:
        """Run until every actor returns, or one fails and stops the rest. No task is left either way.

        An actor's `InputError` passes unchanged, and any other error becomes an `ActorError`.
        """
        self._check_connections()
        keep_freed_pages()
        self._running = len(self.actors)
        try:
            async with asyncio.TaskGroup() as group:
                for actor in self.actors:
                    group.create_task(self._supervised(actor), name=actor.name)
        except ExceptionGroup as failures:
            first = failures.exceptions[0]
        else:
            return
        raise first

    async def fail_once_idle(self, error: Exception) -> NoReturn:
        """Raise the first such error, once the other actors have done all that they can."""
        self._failures.append(error)
        inboxes = {inbox for actor in self.actors for inbox in actor.inputs}
        for _ in range(round(_LONGEST_WAIT / _POLL)):
            if sum(each.blocked for each in inboxes) + len(self._failures) >= self._running:
                break
            await asyncio.sleep(_POLL)
        raise self._failures[0]

    async def _supervised(self, actor: Actor) -> None:
        with attributed_to(actor.name):
            await actor.run()
        for output in actor.outputs:
            await output.close()
        self._running -= 1

    def _check_connections(self) -> None:
        written = {channel for actor in self.actors for channel in actor.outputs}
        inboxes = {inbox for actor in self.actors for inbox in actor.inputs}
        for actor in self.actors:
            if any(channel not in written for inbox in actor.inputs for channel in inbox.channels):
                raise ValueError(f"no actor writes an input of {actor.name}")
            for output in actor.outputs:
                if not (inboxes.issuperset(output.readers) and (output.readers or output in self._optional)):
                    raise ValueError(f"no actor reads an output of {actor.name}")


@cache
def keep_freed_pages() -> None:
    """Have this process reuse the memory of large messages."""
    # glibc keeps twice the largest allocation, of up to 32 MB, that it has seen freed. Without this one
    # it gives each large message's pages back, only to fault them in again for the next.
    bytes(30_000_000)
