"""What a rig file may say. Wiring stands here and never in a scenario, so that one scenario runs anywhere."""

import json
import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    WrapSerializer,
    field_validator,
    model_validator,
)

from hil.messages import LINES
from hil.mqtt.address import Broker
from hil.settings import Settings


def _not_zero(scale: float) -> float:
    if not scale:
        raise ValueError("cannot be 0")
    return scale


class Input(Settings):
    channel: str = Field(pattern=r"^ai\d+$")
    """One analog input, such as ai0."""
    scale: Annotated[float, AfterValidator(_not_zero)]
    """Volts or amperes per volt at the input; negative for a probe that is the wrong way round."""
    range: float = Field(default=10, gt=0)
    """The most volts expected at the input, either way."""
    terminals: Literal["differential", "rse", "nrse"] = "differential"
    """How the probe is wired: to a pair of terminals, or to one and ground (rse) or AI SENSE (nrse)."""


def _one_for_each_line(given: object, kind: str = "input") -> object:
    if isinstance(given, list | tuple) and not 1 <= len(given) <= len(LINES):
        raise ValueError(f"should be one {kind}, or a list of two or three for L1 to L3, not of {len(given)}")
    return given if isinstance(given, list | tuple) else [given]


def _check_pairs(voltages: list[str], currents: list[str], kind: str) -> None:
    if len(voltages) != len(currents):
        counts = f"`voltage` has {len(voltages)} and `current` has {len(currents)}"
        raise ValueError(f"each line needs a voltage and a current {kind}, but {counts}")
    if twice := [name for name in voltages + currents if (voltages + currents).count(name) > 1]:
        raise ValueError(f"{twice[0]} is given twice: voltages and currents need a channel each")


_Inputs = Annotated[
    tuple[Input, ...],
    BeforeValidator(_one_for_each_line, json_schema_input_type=Input | list[Input]),
    WrapSerializer(lambda inputs, dump: dump(inputs)[0] if len(inputs) == 1 else dump(inputs)),
]


class Daq(Settings):
    device: str = Field(min_length=1)
    """The device's name in NI MAX, such as Dev1."""
    grpc: str | None = None
    """HOST:PORT of NI's gRPC server, for a device on another machine."""
    voltage: _Inputs = ()
    """One input, or a list of those of L1, L2 and L3, each from its line to neutral."""
    current: _Inputs = ()
    """One input, or a list in the order of the voltages."""

    @property
    def phases(self) -> tuple[str, ...]:
        return LINES[: len(self.voltage)]

    @property
    def loop_inputs(self) -> list[Input]:
        """The inputs in the order of `Output.channels`: each line's voltage, then its current."""
        return [each for pair in zip(self.voltage, self.current, strict=True) for each in pair]

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        volts, amps = ([f"ai{int(each.channel[2:])}" for each in own] for own in (self.voltage, self.current))
        _check_pairs(volts, amps, "input")
        if self.grpc is not None and not self.grpc.rpartition(":")[2].isdigit():
            raise ValueError("grpc must be HOST:PORT; the usual port is 31763")
        return self


class _MeasuringDaq(Daq):
    voltage: _Inputs
    current: _Inputs


def _one_topic(topic: str) -> str:
    if not topic.strip() or topic.startswith("$") or set(topic) & set("+#") or not topic.isprintable():
        raise ValueError(f"should be one topic, without the wildcards + and # or a leading $, not {topic!r}")
    return topic


def _one_line(line: str) -> str:
    if not (numbers := re.fullmatch(r"port(\d+)/line(\d+)", line.strip(), re.IGNORECASE)):
        raise ValueError(f"should be one line of the DAQ, as in port0/line0, not {line!r}")
    return f"port{int(numbers[1])}/line{int(numbers[2])}"


TopicName = Annotated[str, AfterValidator(_one_topic), Field(max_length=1000)]


def json_object(text: str) -> dict[str, Any]:
    """Return the JSON object in `text`, or an empty one if it holds anything else."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


class Topic(Settings, coerce_numbers_to_str=True):
    """The topics and payloads of an MQTT plug that is neither a Tasmota nor a Shelly."""

    command: TopicName
    on: str = "ON"
    off: str = "OFF"
    state: TopicName | None = None
    """The topic on which it answers each command with the same payload. Without it, off is unconfirmed."""
    field: str | None = Field(default=None, min_length=1)
    """The field that holds the state, where the state topic carries a JSON object."""

    def field_of(self, text: str) -> str | None:
        """Return `field` of a JSON object as text, or None if `text` has no such field."""
        value = json_object(text).get(self.field or "")
        return value if isinstance(value, str | None) else json.dumps(value)

    def state_after(self, payload: str) -> str | None:
        """Return the value of `field` that confirms a command: the payload's own field, or all of it."""
        return self.field_of(payload) if json_object(payload) else payload

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        tasmota_toggle = "2" in (self.on, self.off) and re.search(r"(?i)/power\d*$", self.command)
        if self.on == self.off or tasmota_toggle or "toggle" in f"{self.on} {self.off}".lower():
            raise ValueError("needs one payload for on and another for off: a toggle may switch either way")
        if self.state == self.command:
            raise ValueError("needs a state topic apart from its command, or a command would confirm itself")
        if self.field and not self.state:
            raise ValueError("needs a state topic in which to find its field")
        if self.field and len({self.state_after(self.on), self.state_after(self.off)} - {None}) < 2:
            raise ValueError(f"needs on and off payloads that each give {self.field!r} a value of their own")
        return self


SwitchKind = Literal["line", "tasmota", "shelly", "topic", "manual", "simulated"]


class Wiring(Settings, coerce_numbers_to_str=True):
    """How one appliance is switched. `manual` and `simulated` may stand alone, as words."""

    line: Annotated[str, AfterValidator(_one_line)] | None = None
    active: Literal["high", "low"] = "high"
    tasmota: TopicName | None = None
    shelly: TopicName | None = None
    topic: Topic | None = None
    manual: bool = False
    simulated: bool = False
    max_on: float = Field(default=600, gt=0)
    """The most seconds that it may be on at a stretch."""
    min_off: float = Field(default=0, ge=0)
    """The least seconds that it rests before it starts again, as a compressor needs."""
    delay: float | None = Field(default=None, gt=0)
    """The most seconds from a command until the contact moves, in place of its kind's usual."""

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, given: Any) -> Any:
        if isinstance(given, str) and given not in ("manual", "simulated"):
            raise ValueError(f"should be manual, simulated, or keys such as line and tasmota, not {given!r}")
        return {given: True} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if len(self._kinds) != 1:
            raise ValueError("needs exactly one of line, tasmota, shelly, topic, manual and simulated")
        if self.active == "low" and not self.line:
            raise ValueError("can be active low only on a digital line")
        if "tasmotas" in (self.plug or "").split("/"):
            raise ValueError("needs its plug's own topic: every Tasmota obeys `tasmotas`")
        return self

    @property
    def _kinds(self) -> list[SwitchKind]:
        kinds: tuple[SwitchKind, ...] = ("line", "tasmota", "shelly", "topic", "manual", "simulated")
        return [kind for kind in kinds if getattr(self, kind)]

    @property
    def kind(self) -> SwitchKind:
        return self._kinds[0]

    @property
    def plug(self) -> str | None:
        """The topic on which its plug takes commands, which tells one plug from another."""
        if self.tasmota:
            return f"cmnd/{self.tasmota}/POWER"
        if self.shelly:
            return f"{self.shelly}/rpc"
        return self.topic.command if self.topic else None


OUTPUT, ENABLE = "the analogue output", "the enable line"


class OutputChannel(Settings):
    channel: str = Field(pattern=r"^ao(0|[1-9]\d*)$")
    """One analogue output, such as ao0."""
    scale: Annotated[float, AfterValidator(_not_zero)]
    """Volts or amperes per volt at the output; negative for a meter's input that is the wrong way round."""
    range: float = Field(default=10, gt=0)
    """The output's range in volts, either way."""
    limit: float | None = Field(default=None, gt=0)
    """The most volts that the meter's input may get, either way."""

    @property
    def most(self) -> float:
        return min(self.range, self.limit or self.range)


_OutputChannels = Annotated[
    tuple[OutputChannel, ...],
    BeforeValidator(
        lambda given: _one_for_each_line(given, "output"),
        json_schema_input_type=OutputChannel | list[OutputChannel],
    ),
]


class Enable(Settings):
    """A digital line that is on only while the output plays, for an amplifier or a relay."""

    line: Annotated[str, AfterValidator(_one_line)]
    active: Literal["high", "low"] = "high"


class Output(Settings):
    """The analogue outputs that play the voltage and the current into a meter."""

    voltage: _OutputChannels
    """One output, or a list of those of L1, L2 and L3."""
    current: _OutputChannels
    """One output, or a list in the order of the voltages."""
    enable: Enable | None = None
    settle: float = Field(default=3, ge=0.5, le=600)
    """Seconds of steady signal between the ramp and the scenario, in which the meter settles."""
    lead: float = Field(default=2, ge=0.5, le=30)
    """Seconds of signal that are written ahead. The computer may stall for this long."""

    @property
    def channels(self) -> dict[str, OutputChannel]:
        """Each line's voltage and then its current, by a name for messages."""
        return {
            f"{key} of {line}" if len(self.voltage) > 1 else key: channel
            for line, *pair in zip(LINES, self.voltage, self.current, strict=False)
            for key, channel in zip(("voltage", "current"), pair, strict=True)
        }

    @property
    def wirings(self) -> dict[str, Wiring]:
        """The outputs and the enable line, as the guard's switches. A run gives each its time limit."""
        made = {OUTPUT: Wiring.model_construct(simulated=True, max_on=math.inf)}  # no relay is made for it
        if enable := self.enable:
            made[ENABLE] = Wiring.model_construct(line=enable.line, active=enable.active, max_on=math.inf)
        return made

    @model_validator(mode="after")
    def _has_a_pair_for_each_line(self) -> Self:
        _check_pairs([out.channel for out in self.voltage], [out.channel for out in self.current], "output")
        return self


class RigFile(Settings, coerce_numbers_to_str=True):
    output: Output | None = None
    """With this, the rig plays signals out into a meter, and switches no appliances."""
    daq: Daq
    mqtt: Broker | None = None
    appliances: dict[str, Wiring] = Field(default_factory=dict)

    @field_validator("daq", mode="before")
    @classmethod
    def _measures_unless_it_plays(cls, given: Any, info: ValidationInfo) -> Any:
        if info.data.get("output", "faulty") is None and isinstance(given, dict):
            _MeasuringDaq.model_validate(given)
        return given

    @field_validator("appliances")
    @classmethod
    def _switches_or_plays(cls, given: dict[str, Wiring], info: ValidationInfo) -> dict[str, Wiring]:
        if given and info.data.get("output"):
            raise ValueError(
                "cannot stand beside `output`: a rig either switches appliances or plays a signal out, "
                "so keep a rig file for each"
            )
        return given
