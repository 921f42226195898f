"""A physical meter on the analogue output, as the detector step of a run."""

import time
from collections.abc import AsyncGenerator, Iterator, Sequence
from functools import partial

from hil.errors import attributed_to
from hil.messages import Block, Frame
from hil.mqtt import detector
from hil.mqtt.detector import answer_frame
from hil.nilm.identify.library import Library
from hil.rig.output.link import Arrival, Decision, Link, Now
from hil.runtime import Actor, Channel, Graph, Inbox, run_blocking

NAME = "meter"
_REPEAT = 0.1
_WAITING = 1000  # answers, so that a busy pipeline does not delay their stamps
Heard = tuple[Link, Arrival | None]


class Meter:
    """Passes on each line's frames, and among them what the meter has found in the same signal."""

    def __init__(self, links: Sequence[Link], phases: Sequence[str]) -> None:
        self._links, self._inputs = links, list[Channel[Frame]]()
        self._outputs = {line: Channel[Frame]() for line in phases}
        self._ended, self._outside = False, 0
        self._now: Now = lambda: None
        self._library = Library()

    def prepare(self, now: Now, library: Library | None) -> None:
        """Take the output's clock, and what a meter that names appliances is taught."""
        self._now, self._library = now, library or Library()

    def call(self) -> None:
        async def call() -> None:
            for link in self._links:
                async with link.opened(self._now):
                    await link.call()

        with attributed_to(NAME):
            run_blocking(call)

    async def connect(self, graph: Graph, rate: float, phase: str, frames: Channel[Frame]) -> Channel[Frame]:
        self._inputs.append(frames)
        if len(self._inputs) == len(self._outputs):
            answers = []
            for number, link in enumerate(self._links, 1):
                with attributed_to(NAME):
                    await graph.resources.enter_async_context(link.opened(self._now))
                    await link.call()  # again, since opening a port restarts many a board
                    await link.teach(self._library, rate)
                listen = partial(self._listen, link)
                answers.append(graph.actor(f"meter's answers {number}", listen, capacity=_WAITING))
            first, *others = self._inputs
            inbox, rest = Inbox[Frame | Heard]([first, *answers]), [Inbox([each]) for each in others]
            run = partial(self._detect, rate, inbox, rest)
            graph.actors.append(Actor(NAME, run, [inbox, *rest], list(self._outputs.values())))
        return self._outputs[phase]

    def notes(self) -> Iterator[str]:
        for link in self._links:
            yield from link.notes()
        if self._outside:
            yield f"Not judged: {self._outside:,} of its events, dated before the start or after the end."

    async def _listen(self, link: Link) -> AsyncGenerator[Heard, None]:
        while not self._ended:
            with attributed_to(NAME):
                arrival = await link.receive()
            yield link, arrival

    async def _detect(self, rate: float, inbox: Inbox[Frame | Heard], rest: Sequence[Inbox[Frame]]) -> None:
        position, waiting, last = 0, list[Decision](), list[Frame]()
        ending = self._ending()
        for link in self._links:
            link.check_silence(restart=True)
        async for message in inbox:
            if self._ended:
                continue
            if not isinstance(message, Frame):
                link, arrival = message
                if arrival and (found := link.take(arrival)):
                    waiting.append(found)
                link.check_silence()
            elif isinstance(message.samples, Block):
                await self._send([message, *[await anext(each) for each in rest]])
                position = message.samples.stop
            else:
                last = [message, *[await anext(each) for each in rest]]
            # Our identifier needs the samples up to an edge, and those follow the output by a block.
            due = [each for each in waiting if each[1].time < position / rate]
            waiting = [each for each in waiting if each[1].time >= position / rate]
            self._outside += sum(found.time < 0 for _, found in due)
            if due := [each for each in due if each[1].time >= 0]:
                lines = {line: [found for own, found in due if own == line] for line in self._outputs}
                await self._send([answer_frame(line, position, found) for line, found in lines.items()])
            ended = await anext(ending, True) if last else False
            if ended:
                self._ended, self._outside = True, self._outside + len(waiting)
                await self._send(last)

    async def _ending(self) -> AsyncGenerator[bool, None]:
        """Repeat the end, and yield False until every link has had its last answer."""
        began, asked, unfinished = time.monotonic(), 0.0, self._links
        while unfinished:
            if (now := time.monotonic()) > began + detector.WAIT:
                raise unfinished[0].unfinished()
            if now > asked + _REPEAT:
                unfinished = [link for link in unfinished if not await link.ending(again=asked > 0)]
                asked = now
            yield False

    async def _send(self, frames: Sequence[Frame]) -> None:
        for frame in frames:
            await self._outputs[frame.phase].send(frame)
