"""Samples across a broker. They are put back in order, and whatever goes missing arrives as a gap."""

import time
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Self

from hil.errors import InputError, RigError, option
from hil.formats.waveforms.clipping import ClipDetector, at_limit
from hil.messages import LINES, Block, Gap, LineSamples
from hil.mqtt.connection import MqttConnection, MqttMessage
from hil.mqtt.meter_messages import is_reading
from hil.pipeline.receiving import Resequencer
from hil.pipeline.wire import PHASES, SAMPLES, Malformed, Packet, PacketKind, decode, line_topics
from hil.pipeline.wire_json import decode_phases

LINE_LAG = 1.0
"""Seconds of signal by which a line may trail another before its samples count as lost."""


def sample_topics(topic: str) -> list[str]:
    """Return all that a receiver of samples subscribes to. `topic` itself would show a meter."""
    lines = line_topics(topic, LINES).values()
    return [topic, *(f"{each}/{SAMPLES}" for each in (topic, *lines)), f"{topic}/{PHASES}"]


class Subscription:
    """Gives each line's blocks and gaps, which join up from index 0 to the sender's end, on its sample clock.

    The sender says which lines there are. One that starts again carries on after a gap. The connection has
    the `sample_topics`, and no other reader.
    """

    def __init__(self, connection: MqttConnection, topic: str) -> None:
        self.malformed = self.clipped = self._outdated = 0
        self.phases: tuple[str, ...] = ()
        self._connection, self._topic = connection, topic
        self._lines: dict[str, str] = {}  # by topic
        self._retired: deque[int] = deque(maxlen=100)
        self._offset = 0

    async def open(self) -> Self:
        """Wait for a stream."""
        self._first = _, first = await self._next()
        self.rate, self._stream, self._heard_at = first.rate, first.stream, time.monotonic()
        lost = "lost on the way through the broker" + (", on {}" if len(self.phases) > 1 else "")
        self._receivers = {line: Resequencer(self.rate, lost.format(line)) for line in self.phases}
        self._aligner = Aligner(self.phases)
        self._limits = {line: ClipDetector() for line in self.phases}  # a packet has no room for marks
        return self

    @property
    def stale(self) -> int:
        """Messages that came twice or too late."""
        return self._outdated + sum(receiver.stale for receiver in self._receivers.values())

    async def __aiter__(self) -> AsyncIterator[LineSamples]:
        line, packet = self._first
        for samples in self._skip_to(packet.start, "sent before we listened"):
            yield samples
        while True:
            for samples in self._place(line, packet):
                yield samples
            if packet.kind is PacketKind.END:
                return
            try:
                line, packet = await self._next()
            except RigError:
                for samples in self._skip_to():
                    yield samples
                raise

    def _place(self, line: str, packet: Packet) -> Iterator[LineSamples]:
        if packet.stream != self._stream:
            yield from self._follow(packet)
        start, stop, receiver = packet.start + self._offset, packet.stop + self._offset, self._receivers[line]
        if start >= receiver.position:
            self._heard_at = time.monotonic()
        if isinstance(packet.samples, Block):
            self._limits[line].observe(packet.samples.current)
            clipped = start + at_limit(packet.samples.current, self._limits[line].clipped_at)
            self.clipped += len(clipped)
            block = replace(packet.samples, start=start, clipped=clipped)
            yield from self._aligner.add(line, receiver.receive(block))
        elif packet.samples:
            yield from self._aligner.add(
                line, receiver.receive(replace(packet.samples, start=start, stop=stop))
            )
        else:
            yield from self._skip_to(start)
        due = start - round(LINE_LAG * self.rate)
        for other, trailing in self._receivers.items():
            if other != line and trailing.position < due:
                yield from self._aligner.add(other, trailing.skip_to(start))

    def _skip_to(self, index: int = 0, cause: str | None = None) -> Iterator[LineSamples]:
        """Give up what any line lacks before `index`, or before the last sample of any."""
        for line, receiver in self._receivers.items():
            yield from self._aligner.add(line, receiver.skip_to())
        index = max(index, *(receiver.position for receiver in self._receivers.values()))
        for line, receiver in self._receivers.items():
            yield from self._aligner.add(line, receiver.skip_to(index, cause))

    def _follow(self, packet: Packet) -> Iterator[LineSamples]:
        away = round((time.monotonic() - self._heard_at) * self.rate) - (packet.stop - packet.start)
        yield from self._skip_to()
        if packet.rate != self.rate:
            raise RigError(f"the rate on {self._topic} changed from {self.rate:g} to {packet.rate:g} Hz")
        self._retired.append(self._stream)
        self._stream, self._offset = packet.stream, self._aligner.position + max(away - packet.start, 1)
        yield from self._skip_to(packet.start + self._offset, "the sender started again")

    async def _next(self) -> tuple[str, Packet]:
        while True:
            message = await anext(self._connection)
            try:
                if packet := self._take(message):
                    return self._lines[message.topic], packet
            except Malformed:
                self.malformed += 1

    def _take(self, message: MqttMessage) -> Packet | None:
        """Return a message's packet, if it is of the stream. Until the lines are known, theirs are not."""
        single = message.topic == f"{self._topic}/{SAMPLES}"
        if message.topic == self._topic and not self.phases and is_reading(message.payload):
            raise InputError(
                f"{self._topic} carries a meter's readings, not samples; give {option('model')}, "
                "a model from `hil train`"
            )
        if message.topic == f"{self._topic}/{PHASES}":
            phases = decode_phases(message.payload)
            self._outdated += message.retained
            if not message.retained:
                self._set_phases(phases)
        elif single or message.topic in self._lines:
            packet = decode(message.payload)
            if message.retained or packet.stream in self._retired:
                self._outdated += 1
            elif packet.kind is not PacketKind.CALL:
                self._set_phases(LINES[:1] if single else self.phases)
                return packet
        return None

    def _set_phases(self, phases: tuple[str, ...]) -> None:
        if not self.phases:
            self._lines = {f"{own}/{SAMPLES}": line for line, own in line_topics(self._topic, phases).items()}
        elif phases != self.phases:
            raise RigError(f"the phases on {self._topic} changed from {len(self.phases)} to {len(phases)}")
        self.phases = phases


class Aligner:
    """Cuts the lines' streams at the same indices. What one line lacks is a gap on all."""

    def __init__(self, phases: Sequence[str]) -> None:
        self.position = 0
        self._waiting = {line: deque[Block | Gap]() for line in phases}

    def add(self, line: str, stream: Iterable[Block | Gap]) -> Iterator[LineSamples]:
        """Take a line's next samples, and yield those that every line now has."""
        self._waiting[line].extend(stream)
        while True:
            for queue in self._waiting.values():
                while queue and queue[0].stop <= self.position:
                    queue.popleft()
            if not all(self._waiting.values()):
                return
            heads = [queue[0] for queue in self._waiting.values()]
            if gaps := [each for each in heads if isinstance(each, Gap)]:
                heads = [max(gaps, key=lambda gap: gap.stop)] * len(heads)
            start, self.position = self.position, min(each.stop for each in heads)
            yield tuple(each.cut(start, self.position) for each in heads)
