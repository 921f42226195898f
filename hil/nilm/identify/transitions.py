"""What a library's examples show or imply: each stage's course, and each transition's signature."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

import numpy as np

from hil.messages import READING_PERIOD, Direction, Floats
from hil.nilm.bus import CURRENT, IDENTITY, SIZE, VOLTS, at_voltage, norm, points_of
from hil.nilm.identify.evidence import DEADLINE
from hil.nilm.identify.library import IDLE_WATTS, Example, Library
from hil.nilm.identify.other_settings import other_settings
from hil.nilm.identify.parameters import IdentifierParameters
from hil.nilm.identify.signature import LEVEL_CYCLES, SPANS, Signature, measure, standing

_MOST_STAGES = 6  # a variable load may be taught many; changes between the latest few are implied
_MOST_WANDER = 0.25  # of its level
_RAMP_READINGS = 15
_SUBSTEPS = 5  # of a reading


@dataclass(frozen=True, eq=False)
class TaughtStage:
    """One example of a stage: the appliance's whole current, from the edge that entered it to the next."""

    example: Example
    signature: Signature
    """Of that edge."""
    ages: Floats
    currents: Floats
    """A row for each of `ages`."""
    volts: float

    @property
    def appliance(self) -> str:
        return self.example.appliance

    @property
    def number(self) -> int:
        return self.example.after

    @cached_property
    def level(self) -> Floats:
        """Its settled current: the median of the last quarter of its time, and of ten cycles at least."""
        count = max(len(self.ages) - int(self.ages.searchsorted(0.75 * self.ages[-1])), 10)
        currents = self.currents[-min(count, max(len(self.ages) // 2, 2)) :]
        level: Floats = np.median(currents[1:] + currents[:-1], axis=0) / 2
        return level

    @cached_property
    def course(self) -> Floats:
        """Its mean current in each reading from the edge, up to the last that was taught."""
        readings = max(round(self.ages[-1] / READING_PERIOD), 1)
        ages = (np.arange(readings * _SUBSTEPS) + 0.5) * (READING_PERIOD / _SUBSTEPS)
        fine = np.column_stack([np.interp(ages, self.ages, column) for column in self.currents.T])
        course: Floats = fine.reshape(readings, _SUBSTEPS, SIZE).mean(axis=1)
        return course

    @cached_property
    def wander(self) -> Floats:
        """The current by which it typically moved in a second, in the later half of its course."""
        course = self.course[len(self.course) // 2 :]
        if not (lag := min(round(1 / READING_PERIOD), len(course) - 1)):
            return np.zeros(SIZE)
        moves = course[lag:] - course[:-lag]
        direction: Floats = np.linalg.eigh(moves.T @ moves)[1][:, -1]
        return direction * min(
            1.5 * float(np.median(np.abs(moves @ direction))), _MOST_WANDER * norm(self.level)
        )

    @cached_property
    def covariance(self) -> Floats:
        """Of its current about its level, at any time after the inrush."""
        moves = self.course[min(round(DEADLINE / READING_PERIOD), len(self.course) - 1) :] - self.level
        covariance: Floats = moves.T @ moves / len(moves)
        return covariance + IDENTITY * self.signature.covariance.diagonal()


@dataclass(frozen=True, slots=True, eq=False)
class Transition:
    """A change of stage. The `appliance` is None for a load that was seen to start, and is unknown."""

    appliance: str | None
    direction: Direction
    before: int
    after: int
    signature: Signature
    surprise: float = 0.0
    """In nats, for a change that was implied rather than seen."""
    entered: TaughtStage | None = None


def switchings(library: Library) -> Iterator[list[TaughtStage]]:
    """Yield the stages that each taught switching entered, with its stop as stage 0."""
    stages: list[TaughtStage] = []
    rest = np.zeros(SIZE + 1)
    for example in library.examples:
        before, after = points_of(example.evidence.before), points_of(example.evidence.after)
        ages = (example.evidence.after.start + example.evidence.after.end) / 2 - example.evidence.time
        first = after[: min(ages.searchsorted(DEADLINE), SPANS[-1])]
        if not example.before:
            if stages:
                yield stages
            stages = []
            rest = standing(before, first[-1]) if len(before) and len(first) else np.zeros(SIZE + 1)
        if signature := measure(before, first, example.direction):
            ratio = after[:, VOLTS] / rest[VOLTS] if rest[VOLTS] else np.ones(len(after))
            own = after[:, CURRENT] - at_voltage(np.tile(rest[CURRENT], (len(after), 1)), ratio)
            stages.append(
                TaughtStage(example, signature, ages, own, float(after[-LEVEL_CYCLES:, VOLTS].mean()))
            )
    if stages:
        yield stages


def transitions(library: Library, parameters: IdentifierParameters) -> Iterator[Transition]:
    """Yield every change of stage: as it was seen, or as the difference of two stages' levels."""
    for stages in switchings(library):
        name, seen = stages[0].appliance, {(stage.example.before, stage.number) for stage in stages}
        drawing = {
            stage.number: stage for stage in stages if stage.number and stage.example.watts >= IDLE_WATTS
        }
        idle = {stage.number for stage in stages} - set(drawing)
        for stage in stages:
            if stage.example.direction == "on":
                covariance = stage.signature.covariance + 2 * np.outer(stage.wander, stage.wander)
                start = replace(stage.signature, covariance=covariance)
                taught = Transition(name, "on", stage.example.before, stage.number, start, 0, stage)
                yield taught
                if left := drawing.get(taught.before):
                    for part in _ramp(left, stage):
                        yield replace(taught, signature=part, surprise=parameters.implied)
                if (
                    taught.before and taught.before in idle
                ):  # as after the spark of a plug, which may not show
                    yield replace(taught, before=0, surprise=parameters.implied)
        for before, after in permutations([0, *list(drawing)[-_MOST_STAGES:]], 2):
            change = _between(name, before, after, drawing.get(before), drawing.get(after))
            if (before, after) not in seen:
                implied = change.direction == "off" and (not after or (after, before) in seen)
                yield replace(change, surprise=parameters.implied if implied else parameters.skipped)
            elif change.direction == "off":
                yield change
            for setting, surprise in (
                other_settings(change.signature, parameters) if not before * after else ()
            ):
                yield replace(change, signature=setting, surprise=surprise)


def _ramp(left: TaughtStage, entered: TaughtStage) -> Iterator[Signature]:
    """Yield the parts of a slow rise from one stage to the next, at which a detector may notice it."""
    way = np.vstack([left.course[len(left.course) // 2 :], entered.course[:_RAMP_READINGS]])
    way, whole = way - way[way[:, 0].argmin()], entered.level[0] - left.level[0]
    rising = way[way[:, 0].argmin() :]
    parts = rising[(rising[:, 0] > 0.02 * whole) & (rising[:, 0] < 0.8 * whole)]
    for part in parts[:: len(parts) // 6 + 1] if len(parts) > 3 else ():
        yield Signature.of_level(part, IDENTITY * (part @ part) / 100, entered.volts)


def _between(
    name: str, before: int, after: int, left: TaughtStage | None, entered: TaughtStage | None
) -> Transition:
    stages = [stage for stage in (left, entered) if stage]
    volts = stages[0].volts
    change = sum(
        at_voltage(stage.level, np.float64(volts / stage.volts)) * (1 if stage is entered else -1)
        for stage in stages
    )
    assert isinstance(change, np.ndarray)
    # What runs on through the change moves with both stages, and is no part of the step.
    covariance = max((stage.covariance for stage in stages), key=np.trace)
    signature = Signature.of_level(
        change * np.sign(change[0]), covariance, volts, stages[0].signature.asymmetry
    )
    return Transition(name, "on" if change[0] > 0 else "off", before, after, signature, 0, entered)
