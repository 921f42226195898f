"""Samples as plain bytes, for a broker or a program, and answers over a broker as JSON. See docs/mqtt.md."""

import json
import secrets
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from hil.messages import LINES, Block, Cycles, Direction, Event, Gap
from hil.nilm.identify.library import Example

VERSION = 1
SAMPLES, EVENTS, STATUS, PHASES = "samples", "events", "status", "phases"
"""The last level of each topic."""

MOST_SAMPLES = 8192
LONGEST_CAUSE = 200
LONGEST_ANSWER = 1024
_LAST_INDEX = 2**48
_HIGHEST_RATE = 1e7
_MAGIC = b"HIL" + bytes([VERSION])
_HEADER = struct.Struct("<4sIIIQQd")
_EXAMPLE = struct.Struct("<IIIfIII")
_SAMPLE = np.dtype(("<f4", 2))


class Malformed(ValueError):
    """A message that cannot be decoded. A topic's reader counts these and carries on."""


class PacketKind(IntEnum):
    CALL = 0
    BLOCK = 1
    GAP = 2
    END = 3
    EXAMPLE = 4
    """Only for a program, or a meter on the analogue output, that names appliances."""


@dataclass(frozen=True, slots=True)
class Packet:
    kind: PacketKind
    stream: int
    number: int
    start: int
    stop: int
    rate: float
    samples: Block | Gap | None


class Encoder:
    """Encodes and numbers one stream's packets. A call needs no rate."""

    def __init__(self, rate: float = 0.0) -> None:
        self.stream = secrets.randbits(31)
        self.rate = rate
        self.position = 0
        self._number = -1

    def call(self) -> bytes:
        return self._header(PacketKind.CALL, self.position, self.position)

    def encode(self, samples: Block | Gap) -> Iterator[bytes]:
        if isinstance(samples, Gap):
            cause = " ".join(samples.cause.split()).encode("ascii", "replace")[:LONGEST_CAUSE]
            yield self._header(PacketKind.GAP, samples.start, samples.stop) + cause
            return
        pairs = np.column_stack([samples.voltage, samples.current]).astype(_SAMPLE.base)
        for first in range(0, len(pairs), MOST_SAMPLES):
            part, start = pairs[first : first + MOST_SAMPLES], samples.start + first
            yield self._header(PacketKind.BLOCK, start, start + len(part)) + part.tobytes()

    def example(self, example: Example) -> bytes:
        """Return a taught edge: its facts, its appliance's name, and its cycles as rows of floats."""
        evidence, name = example.evidence, example.appliance.encode()
        counts = len(evidence.before), len(evidence.after), len(name)
        facts = _EXAMPLE.pack(
            example.direction == "on", example.before, example.after, example.watts, *counts
        )
        cycles = Cycles.joined([evidence.before, evidence.after])
        times = cycles.start - evidence.time, cycles.end - evidence.time
        phasors = np.hstack([cycles.voltage, cycles.current]).astype("<c8", order="C").view("<f4")
        rows = np.column_stack([*times, cycles.watts, phasors]).astype("<f4")
        return self._header(PacketKind.EXAMPLE, 0, 0) + facts + name + rows.tobytes()

    def end(self) -> bytes:
        return self._header(PacketKind.END, self.position, self.position)

    def _header(self, kind: PacketKind, start: int, stop: int) -> bytes:
        self._number, self.position = (self._number + 1) % 2**32, stop
        return _HEADER.pack(_MAGIC, kind, self.stream, self._number, start, stop, self.rate)


def line_topics(topic: str, phases: Sequence[str]) -> dict[str, str]:
    """Return the topic under which each line's messages lie. A single line has no level of its own."""
    return {line: f"{topic}/{line}" if len(phases) > 1 else topic for line in phases}


def line_encoders(phases: Sequence[str], rate: float = 0.0) -> dict[str, Encoder]:
    """Return an encoder for each line. They share a stream, since their indices are of one clock."""
    encoders = {line: Encoder(rate) for line in phases}
    for encoder in encoders.values():
        encoder.stream = encoders[phases[0]].stream
    return encoders


def encode_phases(phases: Sequence[str]) -> str:
    """Return the message that tells a receiver of samples which lines there are."""
    return json.dumps({"version": VERSION, "phases": phases})


class _Phases(BaseModel):
    version: Literal[1]
    phases: tuple[str, ...]


def decode_phases(payload: bytes) -> tuple[str, ...]:
    with suppress(ValidationError):
        if (phases := _Phases.model_validate_json(payload[:LONGEST_ANSWER]).phases) in (LINES[:2], LINES):
            return phases
    raise Malformed("it does not list two or three lines")


def decode(payload: bytes) -> Packet:
    if len(payload) < _HEADER.size or not payload.startswith(_MAGIC):
        raise Malformed(f"it has no header of version {VERSION}")
    _, kind, stream, number, start, stop, rate = _HEADER.unpack_from(payload)
    body, count = payload[_HEADER.size :], stop - start
    if not (start <= stop < _LAST_INDEX and (kind == PacketKind.CALL or 1 <= rate <= _HIGHEST_RATE)):
        raise Malformed("its indices or its rate are out of range")
    samples: Block | Gap | None = None
    if kind == PacketKind.BLOCK and 0 < count <= MOST_SAMPLES and len(body) == count * _SAMPLE.itemsize:
        pairs = np.frombuffer(body, _SAMPLE)
        if not np.isfinite(pairs).all():
            raise Malformed("a sample is not a number")
        samples = Block(start, pairs[:, 0].astype(float), pairs[:, 1].astype(float))
    elif kind == PacketKind.GAP and count and len(body) <= LONGEST_CAUSE and _is_plain(body):
        samples = Gap(start, stop, body.decode())
    elif kind not in (PacketKind.CALL, PacketKind.END) or count or body:
        raise Malformed("its kind, indices and length do not agree")
    return Packet(PacketKind(kind), stream, number, start, stop, rate, samples)


def _is_plain(text: bytes) -> bool:
    return text.isascii() and text.decode().isprintable()


_Count = Annotated[int, Field(ge=0, lt=_LAST_INDEX)]
_Name = Annotated[str, Field(pattern=r"^\P{C}{1,100}$")]


class _Answer(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False)

    version: Literal[1]
    stream: _Count
    sender: _Name


class Receipt(_Answer):
    """The sender's report that it has had the samples from `start` up to `stop`, and sent `events` in all."""

    kind: Literal["receipt", "end"]
    start: _Count
    stop: _Count
    events: _Count
    clock: float | None = Field(default=None, ge=0)
    """From a meter on the analogue output: the present on its own clock, in seconds."""
    examples: _Count | None = None
    """From such a meter, if it wants to be taught: how many examples it has had."""


class EventAnswer(_Answer):
    """An event. Without the key `appliance`, naming it is left to the receiver."""

    kind: Literal["event"]
    number: _Count
    time: float = Field(ge=0)
    direction: Direction
    delta_watts: float = Field(ge=-1e9, le=1e9)
    appliance: _Name | None = None
    stage: int | None = Field(default=None, ge=1, le=1000)
    confidence: float = Field(default=1.0, ge=0, le=1)


class _PublishedEvent(EventAnswer):
    """A monitor's event. In an answer `phases` is ignored, since the topic says the line."""

    phases: tuple[str, ...]


_ANSWER: TypeAdapter[Receipt | EventAnswer] = TypeAdapter(
    Annotated[Receipt | EventAnswer, Field(discriminator="kind")]
)


def decode_answer(payload: bytes) -> Receipt | EventAnswer:
    if len(payload) > LONGEST_ANSWER:
        raise Malformed(f"it is longer than {LONGEST_ANSWER} bytes")
    try:
        return _ANSWER.validate_json(payload)
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["type"].startswith("union_tag"):
            raise Malformed("its kind is not receipt, event or end") from None
        raise Malformed(": ".join([*map(str, fault["loc"][1:]), fault["msg"]])) from None


def encode_event(stream: int, number: int, event: Event, sender: str = "hil") -> str:
    """Return an event as JSON. `number` counts the stream's events from 0."""
    told = {key: getattr(event, key) for key in _PublishedEvent.model_fields if hasattr(event, key)}
    return _PublishedEvent.model_construct(
        version=1, kind="event", stream=stream, sender=sender, number=number, **told
    ).model_dump_json()
