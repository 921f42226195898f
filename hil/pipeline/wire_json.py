"""The JSON that crosses a broker beside the packets: the list of lines, and answers. See docs/mqtt.md."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from hil.messages import LINES, Direction, Event
from hil.pipeline.wire import LAST_INDEX, LONGEST_ANSWER, VERSION, Malformed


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


_Count = Annotated[int, Field(ge=0, lt=LAST_INDEX)]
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


def encode_event(stream: int, number: int, event: Event) -> str:
    """Return an event as JSON. `number` counts the stream's events from 0."""
    told = {key: getattr(event, key) for key in _PublishedEvent.model_fields if hasattr(event, key)}
    return _PublishedEvent.model_construct(
        version=1, kind="event", stream=stream, sender="hil", number=number, **told
    ).model_dump_json()
