"""An appliance model: named circuits, the stages that run them, and how one start differs from the next."""

from typing import Self

from pydantic import Field, model_validator

from hil.settings import Settings
from hil.sim.circuits import Circuit
from hil.sim.habits import Habit


class Stage(Settings):
    """One step of the start. The appliance stays in its last stage until it is switched off."""

    circuits: tuple[str, ...] = Field(min_length=1, max_length=32)
    """The circuits that run. One that also ran in the previous stage carries on without a new start."""
    after: float | None = Field(default=None, ge=0.001, le=86_400)
    """Seconds after the previous stage began. The first stage has none: it begins at the switch."""


class ShutdownStep(Settings):
    """An earlier stage that the appliance falls back to on its way off."""

    stage: int = Field(ge=1)
    """The stage's number, from 1."""
    lasts: float = Field(ge=0.001, le=86_400)
    """Seconds spent there."""


class Thermostat(Settings):
    """A thermostat, by which the appliance runs and rests in turn while it is switched on."""

    runs: float = Field(ge=10, le=86_400)
    """The usual seconds from a start to its stop."""
    rests: float = Field(ge=10, le=86_400)
    """The usual seconds from a stop to the next start."""
    spread: float = Field(default=0.15, ge=0, le=0.3)
    """The standard deviation of both, as a share."""


class ProgrammeStep(Settings):
    """A time spent in one stage."""

    stage: int = Field(ge=0)
    """The stage's number, from 1. Stage 0 is a pause."""
    lasts: float = Field(ge=1, le=86_400)
    """Seconds spent there."""


class ProgrammePart(Settings):
    """Steps that are played once or several times."""

    steps: tuple[ProgrammeStep, ...] = Field(min_length=1, max_length=32)
    times: int = Field(default=1, ge=1, le=200)


class Variation(Settings):
    """Standard deviations from start to start, each as a share of the usual value."""

    watts: float = Field(default=0.01, ge=0, le=0.3)
    """The spread of each circuit's steady power."""
    overshoot: float = Field(default=0.08, ge=0, le=0.3)
    """The spread of the height of each circuit's overshoot."""
    timing: float = Field(default=0.08, ge=0, le=0.3)
    """The spread of stage delays and settling times."""


class ApplianceModel(Settings):
    """A simulated appliance."""

    description: str = Field(default="", max_length=500)
    """One line for `hil list`."""
    rated_voltage: float = Field(ge=100, le=480)
    """The volts rms at which the circuits draw their watts."""
    circuits: dict[str, Circuit] = Field(min_length=1, max_length=32)
    """The appliance's parts, by name."""
    stages: tuple[Stage, ...] = Field(min_length=1, max_length=32)
    """What runs after switching on, in order."""
    shutdown: tuple[ShutdownStep, ...] = ()
    """The stages passed after switching off, highest first. Without any, it stops at once."""
    thermostat: Thermostat | None = None
    """The thermostat that makes it cycle for as long as it is switched on."""
    programme: tuple[ProgrammePart, ...] = Field(default=(), max_length=32)
    """The stages that a start goes through, in any order, before the appliance stops by itself."""
    use: tuple[Habit, ...] = Field(default=(), max_length=32)
    """Its usual use, for a scenario's `daily` step."""
    always_on: bool = False
    """Whether a `daily` step leaves it switched on, for want of a `use`."""
    variation: Variation = Variation()
    """How one start differs from the next."""

    @property
    def programme_steps(self) -> list[ProgrammeStep]:
        return [step for part in self.programme for step in part.steps * part.times]

    @property
    def stage_watts(self) -> list[float]:
        """The steady watts of each stage, from 1."""
        return [sum(self.circuits[name].watts for name in stage.circuits) for stage in self.stages]

    @property
    def watts(self) -> float:
        """The steady watts of its largest stage."""
        return max(self.stage_watts, key=abs)

    @property
    def variable_watts(self) -> float:
        """The part of the last stage's watts that a `set` step can change."""
        circuits = (self.circuits[name] for name in self.stages[-1].circuits)
        return 0.0 if self.programme else sum(circuit.watts for circuit in circuits if circuit.ramp)

    def resized(self, watts: float) -> Self:
        """Return the model with every circuit scaled alike, so that its largest stage has these watts."""
        circuits = {name: circuit.scaled(watts / self.watts) for name, circuit in self.circuits.items()}
        return self.model_copy(update={"circuits": circuits})

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        mistakes = self._stage_mistakes() + self._shutdown_mistakes() + self._programme_mistakes()
        if not self.programme and any(habit.lasts is None for habit in self.use):
            mistakes.append("each `use` needs `lasts`, since there is no programme to end it")
        if self.always_on and (self.use or self.programme):
            mistakes.append("an appliance that is `always_on` has no `use` or `programme`")
        if mistakes:
            raise ValueError("; ".join(mistakes))
        return self

    def _stage_mistakes(self) -> list[str]:
        mistakes = []
        previous: set[str] = set()
        for number, stage in enumerate(self.stages, 1):
            mistakes += [
                f"stage {number} runs {name!r}, but the circuits are {', '.join(map(repr, self.circuits))}"
                for name in stage.circuits
                if name not in self.circuits
            ]
            if number == 1 and stage.after is not None:
                mistakes.append("stage 1 begins at the switch, so it takes no `after`")
            if number > 1 and stage.after is None and not self.programme:
                mistakes.append(f"stage {number} needs `after`, the seconds since stage {number - 1} began")
            if len(set(stage.circuits)) < len(stage.circuits):
                mistakes.append(f"stage {number} names a circuit twice")
            if set(stage.circuits) == previous:
                mistakes.append(f"stage {number} runs the same circuits as stage {number - 1}")
            previous = set(stage.circuits)
        used = {name for stage in self.stages for name in stage.circuits}
        return mistakes + [
            f"no stage runs the circuit {name!r}" for name in self.circuits if name not in used
        ]

    def _programme_mistakes(self) -> list[str]:
        if not self.programme:
            return []
        mistakes = []
        if self.thermostat or self.shutdown or any(stage.after for stage in self.stages):
            mistakes.append("a programme sets all the times, so `thermostat`, `shutdown` and `after` must go")
        if {step.stage for step in self.programme_steps} - {0} != set(range(1, len(self.stages) + 1)):
            mistakes.append(f"the programme should use each stage from 1 to {len(self.stages)}, and no other")
        watts = [
            sum(circuit.watts for name, circuit in self.circuits.items() if name in stage.circuits)
            for stage in self.stages
        ]
        if watts != sorted(set(watts)):
            mistakes.append("with a programme, each stage should draw more watts than the one before")
        return mistakes

    def _shutdown_mistakes(self) -> list[str]:
        path = [len(self.stages), *(step.stage for step in self.shutdown)]
        if path == sorted(set(path), reverse=True):
            return []
        return [f"each shutdown step needs a lower stage than the one before, starting below {path[0]}"]
