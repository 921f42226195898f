"""The schema of a scenario file. docs/scenarios.md describes it for users."""

import unicodedata
from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PlainSerializer,
    PlainValidator,
    Tag,
    ValidationInfo,
    create_model,
    field_validator,
    model_validator,
)

from hil.messages import LINES
from hil.pipeline import registry
from hil.pipeline.plugins.finding import offered
from hil.pipeline.settings import PipelineSettings
from hil.scoring.metrics import METRICS, ApplianceMetric, Limit, metric_name
from hil.settings import Settings
from hil.sim.connection import Connection
from hil.sim.faults.kinds import Fault
from hil.sim.habits import Habit, TimeOfDay, seconds_of
from hil.sim.settings import Mains, Sensor
from hil.text import unknown

LONGEST_DURATION = 31 * 24 * 3600
MOST_SWITCHINGS = 200_000
MOST_APPLIANCES = 200
MOST_FAULTS = 1000
NAME_RULE = "should start with a letter or digit, and hold no control characters"


def is_plain(name: str) -> bool:
    """Return whether a name stays plain text in terminals and spreadsheets."""
    return name[:1].isalnum() and not any(unicodedata.category(char) in ("Cc", "Cs") for char in name)


def _plain(name: str) -> str:
    if not is_plain(name):
        raise ValueError(f"{name!r} {NAME_RULE}")
    return name


def _declared(name: str, info: ValidationInfo) -> str:
    declared: Collection[str] | None = info.context
    if declared is not None and name not in declared:
        raise ValueError(unknown("appliance", name, declared))
    return name


Seconds = Annotated[float, Field(ge=0, le=LONGEST_DURATION)]
Span = Annotated[float, Field(gt=0, le=LONGEST_DURATION)]
Name = Annotated[str, AfterValidator(_plain)]
Declared = Annotated[str, AfterValidator(_declared)]


class _Section(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True, use_attribute_docstrings=False)


def _connection(given: object) -> Connection:
    if isinstance(given, Connection):
        return given
    across = isinstance(given, str) and "-" in given
    parts = given if isinstance(given, list) else str(given).split("-")
    lines = [str(part).strip().upper() for part in parts]
    if not lines or not set(lines) <= set(LINES) or (across and len(lines) > 2):
        raise ValueError(f"should be a line such as L2, two such as L1-L2, or [L1, L2, L3], not {given!r}")
    if len(set(lines)) < len(lines):
        raise ValueError(f"names a line twice: {given!r}")
    return Connection(tuple(sorted(lines)), across)


_Line = Literal["L1", "L2", "L3"]
_Across = Literal["L1-L2", "L2-L3", "L3-L1", "L2-L1", "L3-L2", "L1-L3"]
_Connection = Annotated[
    Connection,
    PlainValidator(
        _connection, json_schema_input_type=_Line | _Across | Annotated[set[_Line], Field(min_length=1)]
    ),
    PlainSerializer(lambda own: list(own.lines) if len(own.branches) > 1 else str(own)),
]


_Model = Annotated[
    Annotated[str, Tag("[name]")] | Annotated[dict[str, Any], Tag("[keys]")],
    Discriminator(lambda given: "[keys]" if isinstance(given, dict) else "[name]"),
]


class Appliance(_Section):
    """An appliance model, and how it is installed in this house."""

    model: _Model = Field(description="A bundled model, a file's path from the scenario, or a model's keys.")
    watts: float | None = Field(None, ge=-200_000, le=200_000, description="Resizes its largest stage.")
    rated_voltage: float | None = Field(None, ge=100, le=480, description="Replaces the model's.")
    phase: _Connection = Field(
        "L1", validate_default=True, description="One line, across two as in L1-L2, or a list of lines."
    )
    group: Name | None = Field(None, description="Any appliance of a group is a right answer for another.")
    running: bool = Field(False, description="Whether it has settled before the first sample.")


_ApplianceOrModel = Annotated[
    Appliance,
    BeforeValidator(
        lambda given: given if isinstance(given, dict | Appliance) else {"model": given},
        json_schema_input_type=str | Appliance,
    ),
]


class Pause(_Section):
    """Seconds from the end of one switching to the next, drawn evenly."""

    min: float = Field(default=1.0, ge=0.01)
    max: Span = 4.0

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"`min` ({self.min:g}) is above `max` ({self.max:g})")
        return self


class _Drawn(_Section):
    until: Seconds
    appliances: list[Declared] | None = Field(
        default=None, min_length=1, description="By default, all but the running."
    )


class Random(_Drawn):
    """Switch appliances at random, as the seed decides. They start off, and are off again at `until`."""

    pause: Pause = Pause()


class Daily(_Drawn):
    """Use appliances as people do, as the seed decides. They start off, and are off again at `until`."""

    use: dict[Declared, Annotated[tuple[Habit, ...], Field(min_length=1, max_length=32)]] = Field(
        default={}, description="Habits that replace those of an appliance's model."
    )

    @model_validator(mode="after")
    def _uses_its_own(self) -> Self:
        if extra := [name for name in self.use if name not in (self.appliances or self.use)]:
            raise ValueError(f"`use` has {', '.join(extra)}, but `appliances` does not")
        return self


class Repeat(_Section):
    """Play steps several times. Their times count from the start of each round."""

    times: int = Field(ge=1, le=MOST_SWITCHINGS)
    every: Span
    steps: list["Step"] = Field(min_length=1)


class Step(_Section):
    """A time and one action."""

    at: Seconds
    turn_on: Declared | None = None
    turn_off: Declared | None = None
    set: Declared | None = None
    watts: float | None = Field(default=None, description="The level to which `set` moves a variable load.")
    stages: tuple[Seconds, ...] | None = Field(
        default=None, description="The times of the later edges, which the model otherwise draws."
    )
    repeat: Repeat | None = None
    random: Random | None = None
    daily: Daily | None = None

    @property
    def drawn(self) -> Random | Daily | None:
        """The action, if the seed decides what it does."""
        return self.random or self.daily

    @property
    def appliance(self) -> str | None:
        return self.turn_on or self.turn_off or self.set

    @model_validator(mode="after")
    def _has_one_action(self) -> Self:
        actions = (self.turn_on, self.turn_off, self.set, self.repeat, self.random, self.daily)
        if sum(action is not None for action in actions) != 1:
            raise ValueError("a step needs exactly one of turn_on, turn_off, set, repeat, random and daily")
        if (self.set is None) != (self.watts is None):
            raise ValueError("`set` and `watts` go together")
        if self.stages is not None and not (self.turn_on or self.turn_off):
            raise ValueError("`stages` goes with turn_on or turn_off")
        times = [self.at, *(self.stages or ())]
        if times != sorted({*times}):
            raise ValueError(f"`stages` are times, not delays: they should rise, and come after {self.at:g}")
        if self.drawn and self.drawn.until <= self.at:
            raise ValueError(f"`until` should come after {self.at:g}")
        return self


def _has_daily(steps: Collection[Step]) -> bool:
    return any(step.daily or (step.repeat and _has_daily(step.repeat.steps)) for step in steps)


class TrainedOn(_Section):
    """The steps that a smart meter's training days imitate, in place of the scenario's own."""

    duration: Span
    steps: list[Step]


_EXPECTABLE: dict[str, Any] = dict.fromkeys(METRICS, (Limit, Field(default_factory=lambda: None)))
_EXPECTABLE["appliances"] = (
    dict[Name, dict[ApplianceMetric, Limit]] | None,
    Field({}, description="Limits on the metrics of single appliances or groups."),
)
_Expectations = create_model("Expectations", __base__=_Section, **_EXPECTABLE)


def _limits(given: Any) -> dict[str, Limit]:
    """Return the expectations by `metric_name`: the overall ones first, in the file's order."""
    valid = dict(_Expectations.model_validate(given))
    return {metric: valid[metric] for metric in given if metric != "appliances"} | {
        metric_name(name, metric): limit
        for name, own in (valid["appliances"] or {}).items()
        for metric, limit in own.items()
    }


class ScenarioFile(_Section):
    """Appliances, when they switch, and what the monitor must achieve. Times are in seconds."""

    model_config = ConfigDict(title="hil scenario")

    name: Name | None = Field(None, description="By default, the file's.")
    description: str = ""
    duration: Span | None = Field(None, description="By default, until shortly after the last edge.")
    seed: int = Field(1, ge=0)
    time_of_day: TimeOfDay | None = Field(
        None, description="At the start. By default midnight for a smart meter or `daily` use, or else noon."
    )
    mains: Mains = Field(default_factory=Mains)
    sensor: Sensor = Field(default_factory=Sensor)
    appliances: dict[Name, _ApplianceOrModel] = Field(
        description="For each name, a model, or a mapping of `model` and how it is installed.",
        json_schema_extra={"maxProperties": MOST_APPLIANCES},
    )
    unmetered: list[Declared] = Field([], description="Appliances that are neither taught nor scored.")
    steps: list[Step]
    faults: list[Fault] = Field([], max_length=MOST_FAULTS)
    rehearsals: int = Field(
        1, ge=1, le=100, description="How often each appliance is rehearsed, to be learned."
    )
    training_days: int | None = Field(
        None, ge=1, le=31, description="From how many days a smart meter's monitor learns."
    )
    trained_on: TrainedOn | None = None
    pipeline: PipelineSettings = Field(default_factory=PipelineSettings)
    tolerance: Span = Field(0.1, description="How far from a true edge an event may lie.")
    expect: Annotated[dict[str, Limit], PlainValidator(_limits, json_schema_input_type=_Expectations)] = (
        Field({})
    )

    @property
    def metered(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.appliances) - set(self.unmetered)))

    @property
    def scored_as(self) -> dict[str, str]:
        """Each metered appliance's name in the score: its group's, or else its own."""
        return {
            name: own.group or name for name, own in self.appliances.items() if name not in self.unmetered
        }

    @property
    def running(self) -> tuple[str, ...]:
        return tuple(name for name, appliance in self.appliances.items() if appliance.running)

    @property
    def start_of_day(self) -> float:
        """The seconds from midnight to the first sample."""
        return seconds_of(self.time_of_day or ("00:00" if self.has_time_of_day else "12:00"))

    @property
    def has_time_of_day(self) -> bool:
        """Whether it states a time of day, or plays days."""
        return bool(self.time_of_day or self.sensor.period or _has_daily(self.steps))

    @field_validator("pipeline", mode="before")
    @classmethod
    def _default_to_a_meters_method(cls, given: object, info: ValidationInfo) -> object:
        if isinstance(given, dict) and "sensor" in info.data and info.data["sensor"].period:
            chosen = given.get("disaggregator", {})
            if isinstance(chosen, dict) and not offered("method"):
                return given | {"disaggregator": {"name": registry.METHODS[0]} | chosen}
        return given

    @model_validator(mode="before")
    @classmethod
    def _allow_empty_sections(cls, data: dict[str, object]) -> dict[str, object]:
        """Fill in empty sections, since YAML reads a key with nothing under it as null."""
        empty: dict[str, object] = {key: [] for key in ("steps", "unmetered", "faults")}
        empty |= {key: {} for key in ("appliances", "mains", "sensor", "pipeline", "expect")}
        data = {"pipeline": None} | data  # so that its validator runs
        return {key: empty.get(key) if value is None else value for key, value in data.items()}
