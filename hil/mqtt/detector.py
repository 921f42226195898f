"""A program or a meter beyond a broker, as the detector under test. The bench dates its decisions."""

import asyncio
import sys
import time
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from hil.errors import RigError, attributed_to
from hil.messages import Block, Edge, Event, Frame, Gap, sign_fault
from hil.mqtt.address import Address
from hil.mqtt.connection import MqttConnection
from hil.nilm.power.cycles import NO_CYCLES
from hil.pipeline import wire
from hil.pipeline.steps import end_of_slice
from hil.pipeline.wire import Encoder, EventAnswer, Malformed, Receipt, decode_answer
from hil.runtime import Channel, Graph, Inbox, run_blocking

NAME = "outside detector"
WAIT = 30.0
"""Seconds that the detector has to answer the call, and again to answer the end."""
SILENCE = 10.0
"""Seconds of silence after which the detector, or the broker, counts as lost."""
LATE_EVENTS = 2.0
"""Seconds for which events may still follow its last answer."""
_REPEAT = 0.1


class MqttDetector:
    """The detector step of one run, which publishes the samples and passes the answers on."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._samples_topic = f"{address.topic}/{wire.SAMPLES}"
        self._events_topic = f"{address.topic}/{wire.EVENTS}"
        self._encoder = Encoder()
        self._answers = Answers(self._encoder)
        self._ended = False

    def call(self) -> None:
        """Call the detector until it answers, or raise `ActorError`."""
        if sys.stderr.isatty():
            print(f"Calling a detector on {self._samples_topic}...", file=sys.stderr)
        with attributed_to(NAME):
            run_blocking(self._call)

    async def connect(self, graph: Graph, rate: float, frames: Channel[Frame]) -> Channel[Frame]:
        self._encoder.rate = rate
        with attributed_to(NAME):
            self._broker = await graph.resources.enter_async_context(self._connection())
        answers = graph.actor("MQTT answers", self._listen)
        inbox = Inbox[Frame | bytes | None]([frames, answers])
        return graph.actor(NAME, partial(self._detect, inbox), inbox)

    def notes(self) -> Iterator[str]:
        """Yield the result's notes on the detector and its connection."""
        yield f"The detector was {self._answers.sender}, on the MQTT topic {self._address.topic}."
        if self._broker.reconnections:
            yield f"Breaks in the connection to the broker: {self._broker.reconnections}."
        if self._answers.faults:
            yield self._answers.faults

    def _connection(self) -> MqttConnection:
        status = f"{self._address.topic}/{wire.STATUS}"
        return MqttConnection(self._address.broker, [self._events_topic], status, SILENCE)

    def _failure(self, cause: str) -> RigError:
        return RigError(f"{cause}. {self._answers.faults}".strip(". "))

    async def _call(self) -> None:
        async with self._connection() as broker:
            deadline = time.monotonic() + WAIT
            while not self._answers.sender:
                if time.monotonic() > deadline:
                    raise self._failure(
                        f"none answered on {self._events_topic} within {WAIT:g} s; "
                        f"start it, listening to {self._samples_topic}"
                    )
                broker.publish(self._samples_topic, self._encoder.call())
                if (payload := await _next_payload(broker)) is not None:
                    self._answers.take(payload)

    async def _listen(self) -> AsyncGenerator[bytes | None, None]:
        """Yield each answer, and None whenever none came for a moment."""
        while not self._ended:
            with attributed_to(NAME):
                payload = await _next_payload(self._broker)
            yield payload

    async def _detect(self, inbox: Inbox[Frame | bytes | None]) -> AsyncGenerator[Frame, None]:
        answers, gaps, last = self._answers, list[Gap](), None
        heard, heard_at = answers.heard, time.monotonic()
        async for message in inbox:
            if self._ended:
                continue
            if not isinstance(message, Frame):
                if message is not None and (found := answers.take(message)):
                    yield self._frame_of(found)
            elif isinstance(message.samples, Block | Gap):
                if isinstance(message.samples, Gap):
                    gaps.append(message.samples)
                for payload in self._encoder.encode(message.samples):
                    self._broker.publish(self._samples_topic, payload)
                yield message
            else:
                last, ending = message, self._ending()
            # A lost broker's silence is not the detector's, and the connection has a deadline.
            if answers.heard > heard or answers.ended or not self._broker.connected:
                heard, heard_at = answers.heard, time.monotonic()
            elif time.monotonic() - heard_at > SILENCE:
                raise self._failure(f"nothing was heard from it for {SILENCE:g} s")
            if last and next(ending, True):
                self._ended = True
                yield replace(last, lost=tuple(answers.unreceived(gaps)))

    def _ending(self) -> Iterator[bool]:
        """Repeat the end of the samples, and yield False until it is answered and every event has come."""
        deadline, due = time.monotonic() + WAIT, 0.0
        while not self._answers.ended:
            if (now := time.monotonic()) > deadline:
                raise self._failure(f"it did not answer the end of the samples within {WAIT:g} s")
            if now >= due:
                self._broker.publish(self._samples_topic, self._encoder.end())
                due = now + _REPEAT
            yield False
        deadline = time.monotonic() + LATE_EVENTS
        while lost := self._answers.lost_events:
            if time.monotonic() > deadline:
                raise self._failure(f"{lost} of its events never arrived, so it cannot be judged")
            yield False

    def _frame_of(self, found: EventAnswer) -> Frame:
        """Return an answer as a frame without samples, so that it need not wait for the next block."""
        now = end_of_slice(self._encoder.position / self._encoder.rate)
        frame = Frame(Block(self._encoder.position, np.empty(0), np.empty(0)), NO_CYCLES)
        if "appliance" not in found.model_fields_set:
            return replace(frame, edges=(Edge(found.time, found.direction, found.delta_watts, now),))
        label = (found.appliance, found.stage, found.confidence if found.appliance else 0.0)
        event = Event(found.time, found.direction, *label, found.delta_watts, now, now)
        return replace(frame, events=(event,))


async def _next_payload(broker: MqttConnection) -> bytes | None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_REPEAT):
            return (await anext(broker)).payload
    return None


class Answers:
    """The answers to what `sent` has encoded. Those to another stream are ignored."""

    def __init__(self, sent: Encoder) -> None:
        self.sender: str | None = None
        self.ended = False
        self.heard = self.malformed = 0
        self._sent = sent
        self._first_fault = ""
        self._events: dict[int, EventAnswer] = {}
        self._events_sent = 0
        self._received: list[tuple[int, int]] = []

    def take(self, payload: bytes) -> EventAnswer | None:
        """Take a message, and return its event unless it has none or is a repeat."""
        try:
            answer = decode_answer(payload)
            if answer.stream != self._sent.stream:
                return None
            self._check(answer)
        except Malformed as fault:
            self.malformed += 1
            self._first_fault = self._first_fault or str(fault)
            return None
        self.sender = answer.sender
        self.heard += 1
        if isinstance(answer, Receipt):
            self._note(answer)
            return None
        if self._events.setdefault(answer.number, answer) != answer:
            raise RigError(f"it sent two different events as number {answer.number}")
        self._events_sent = max(self._events_sent, answer.number + 1)
        return answer if self._events[answer.number] is answer else None

    @property
    def lost_events(self) -> int:
        return self._events_sent - len(self._events)

    @property
    def faults(self) -> str:
        """A sentence on the malformed messages, if there were any."""
        if not self.malformed:
            return ""
        return f"Malformed messages dropped: {self.malformed}. The first: {self._first_fault}."

    def unreceived(self, known: Iterable[Gap]) -> Iterator[Gap]:
        """Yield a gap for the samples that no receipt covers, apart from the `known` gaps."""
        reached, end = 0, self._sent.position
        for start, stop in sorted([*self._received, *((gap.start, gap.stop) for gap in known), (end, end)]):
            if start > reached:
                yield Gap(reached, start, "the outside detector did not receive them")
            reached = max(reached, stop)

    def _check(self, answer: Receipt | EventAnswer) -> None:
        if self.sender not in (None, answer.sender):
            raise RigError(
                f"{self.sender} started again as {answer.sender}, or two detectors share the topic"
            )
        if isinstance(answer, Receipt):
            if not answer.start <= answer.stop <= self._sent.position:
                raise Malformed("its start and stop are not of samples that were sent")
        elif not self._sent.position or answer.time > self._sent.position / self._sent.rate:
            raise Malformed("its time, in seconds, is later than the samples that were sent")
        elif fault := sign_fault(answer.time, answer.direction, answer.delta_watts):
            raise RigError(fault)

    def _note(self, receipt: Receipt) -> None:
        self._events_sent = max(self._events_sent, receipt.events)
        self.ended |= receipt.kind == "end"
        start, stop = receipt.start, receipt.stop
        if self._received and self._received[-1][0] <= start <= self._received[-1][1]:
            start, earlier_stop = self._received.pop()
            stop = max(stop, earlier_stop)
        if start < stop:
            self._received.append((start, stop))
