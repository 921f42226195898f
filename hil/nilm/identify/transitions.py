"""What a library's examples show or imply: each stage's course, and each transition's signature."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import permutations

import numpy as np

from hil.messages import READING_PERIOD, Direction, Floats
from hil.nilm.bus import CURRENT, IDENTITY, SIZE, VOLTS, at_voltage, norm, points_of
from hil.nilm.identify.evidence import DEADLINE
from hil.nilm.identify.library import IDLE_WATTS, Example, Library
from hil.nilm.identify.other_settings import other_settings
from hil.nilm.identify.parameters import IdentifierParameters
from hil.nilm.identify.signature import (
    FEWEST_CYCLES,
    LEVEL_CYCLES,
    SPANS,
    Signature,
    level_of,
    measure,
    median,
    standing,
)

_MOST_STAGES = 6  # a variable load may be taught many; changes between the latest few are implied
_MOST_WANDER = 0.25  # of its level
_LEAST_RISE = 0.3  # of its level
_MOVES = (1, 0.35, 0.12)  # of its rise, by which a variable load is turned up or down
_RAMP_READINGS = 15
_SUBSTEPS = 5  # of a reading
_LIBRARIES = 4  # whose measurements are kept for the next run; a supply has one for each line


@dataclass(frozen=True, eq=False)
class TaughtStage:
    """One example of a stage: the appliance's whole current, from the edge that entered it to the next."""

    example: Example
    ages: Floats
    """Of its cycles."""
    rest: Floats
    """The point at which the bus stood before the switching."""

    @property
    def appliance(self) -> str:
        return self.example.appliance

    @property
    def number(self) -> int:
        return self.example.after

    @cached_property
    def volts(self) -> float:
        return float(self.example.evidence.after.voltage[-LEVEL_CYCLES:, 1].real.mean())

    @cached_property
    def signature(self) -> Signature:
        """Of the edge that entered it."""
        evidence, first = self.example.evidence, min(self.ages.searchsorted(DEADLINE), SPANS[-1])
        return measure(points_of(evidence.before), points_of(evidence.after)[:first], self.example.direction)

    @cached_property
    def currents(self) -> Floats:
        """A row for each of `ages`."""
        points, rest = points_of(self.example.evidence.after), self.rest
        others = at_voltage(rest[CURRENT], points[:, VOLTS] / rest[VOLTS]) if rest[VOLTS] else 0
        return points[:, CURRENT] - others

    @cached_property
    def level(self) -> Floats:
        """Its settled current: the median of the last quarter of its time, and of ten cycles at least."""
        count = max(len(self.ages) - int(self.ages.searchsorted(0.75 * self.ages[-1])), 10)
        return level_of(self.currents[-min(count, max(len(self.ages) // 2, 2)) :])

    @cached_property
    def course(self) -> Floats:
        """Its mean current in each reading from the edge, up to the last that was taught."""
        readings = max(round(self.ages[-1] / READING_PERIOD), 1)
        ages = (np.arange(readings * _SUBSTEPS) + 0.5) * (READING_PERIOD / _SUBSTEPS)
        rows = np.interp(ages, self.ages, np.arange(len(self.ages)))
        early, late = self.currents.take(rows.astype(int) + np.array([[0], [1]]), axis=0, mode="clip")
        fine = early + (late - early) * (rows % 1)[:, None]
        course: Floats = fine.reshape(readings, _SUBSTEPS, SIZE).sum(axis=1) / _SUBSTEPS
        return course

    @cached_property
    def rise(self) -> Floats:
        """The current that it gained gradually, if much. A load that starts so may be turned down again."""
        rise: Floats = self.level - self.course[:2][-1]
        return rise if rise[0] > _LEAST_RISE * self.level[0] > 0 else np.zeros(SIZE)

    @cached_property
    def varies(self) -> bool:
        """Whether it is taken for a variable load, which may be set to another level."""
        return bool(self.rise.any())

    @cached_property
    def wander(self) -> Floats:
        """The current by which it typically moved in a second, in the later half of its course."""
        course = self.course[len(self.course) // 2 :]
        if not (lag := min(round(1 / READING_PERIOD), len(course) - 1)):
            return np.zeros(SIZE)
        moves = course[lag:] - course[:-lag]
        direction: Floats = np.linalg.eigh(moves.T @ moves)[1][:, -1]
        return direction * min(1.5 * float(median(abs(moves @ direction))), _MOST_WANDER * norm(self.level))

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

    @property
    def change(self) -> tuple[str | None, int, int]:
        return self.appliance, self.before, self.after


@lru_cache(_LIBRARIES)
def switchings(library: Library) -> list[list[TaughtStage]]:
    """Return the stages that each taught switching entered, with its stop as stage 0."""
    found: list[list[TaughtStage]] = [[]]
    rest = nothing = np.zeros(SIZE + 1)
    for example in library.examples:
        before, after = example.evidence.before, example.evidence.after
        ages = (after.start + after.end) / 2 - example.evidence.time
        first = min(ages.searchsorted(DEADLINE), SPANS[-1])
        if not example.before:
            found.append([])
            seen = len(before) and first
            rest = standing(points_of(before), points_of(after)[first - 1]) if seen else nothing
        if first >= FEWEST_CYCLES:
            found[-1].append(TaughtStage(example, ages, rest))
    return list(filter(None, found))


@lru_cache(_LIBRARIES)
def transitions(library: Library, parameters: IdentifierParameters) -> list[Transition]:
    """Return every change of stage: as it was seen, or as the difference of two stages' levels."""
    return [each for stages in switchings(library) for each in _transitions(stages, parameters)]


def _transitions(stages: list[TaughtStage], rules: IdentifierParameters) -> Iterator[Transition]:
    name, seen = stages[0].appliance, {(stage.example.before, stage.number) for stage in stages}
    drawing = {stage.number: stage for stage in stages if stage.number and stage.example.watts >= IDLE_WATTS}
    idle = {stage.number for stage in stages} - {0, *drawing}
    for stage in stages:
        if stage.example.direction == "on":
            covariance = stage.signature.covariance + 2 * stage.wander * stage.wander[:, None]
            start = replace(stage.signature, covariance=covariance)
            yield (taught := Transition(name, "on", stage.example.before, stage.number, start, 0, stage))
            if left := drawing.get(taught.before):
                for part in _ramp(left, stage):
                    yield replace(taught, signature=part, surprise=rules.implied)
            if taught.before in idle:  # as after the spark of a plug, which may not show
                yield replace(taught, before=0, surprise=rules.implied)
    for number, stage in drawing.items():
        for part in np.outer(_MOVES, stage.rise) if stage.varies else ():
            move = Signature.of_level(
                part, np.outer(part, part) / 4 + stage.signature.covariance, stage.volts
            )
            yield Transition(name, "on", number, number, move, rules.moved)
            yield Transition(name, "off", number, number, move, rules.moved)
    for before, after in permutations([0, *list(drawing)[-_MOST_STAGES:]], 2):
        direction, signature = _between(drawing.get(before), drawing.get(after))
        options = [] if before and after else list(other_settings(signature, rules))
        if (before, after) not in seen:
            implied = direction == "off" and (not after or (after, before) in seen)
            options.insert(0, (signature, rules.implied if implied else rules.skipped))
        elif direction == "off":
            options.insert(0, (signature, 0))
        for setting, surprise in options:
            yield Transition(name, direction, before, after, setting, surprise, drawing.get(after))


def _ramp(left: TaughtStage, entered: TaughtStage) -> Iterator[Signature]:
    """Yield the parts of a slow rise between two stages, up to all, at which a detector may notice it."""
    way = np.vstack([left.course[len(left.course) // 2 :], entered.course[:_RAMP_READINGS]])
    way, whole = way - way[way[:, 0].argmin()], entered.level[0] - left.level[0]
    rising = way[way[:, 0].argmin() :]
    parts = rising[(rising[:, 0] > 0.02 * whole) & (rising[:, 0] < 0.8 * whole)]
    for part in [*parts[:: len(parts) // 6 + 1], entered.level - left.level] if len(parts) > 3 else ():
        yield Signature.of_level(part, IDENTITY * (part @ part) / 100, entered.volts)


def _between(left: TaughtStage | None, entered: TaughtStage | None) -> tuple[Direction, Signature]:
    """Return the direction and the signature of the step from one level to another. None is off."""
    first, *other = stages = [stage for stage in (left, entered) if stage]
    change = -first.level if left else first.level
    for stage in other:
        change = change + at_voltage(stage.level, np.float64(first.volts / stage.volts))
    # What runs on through the change moves with both stages, and is no part of the step.
    covariance = max((stage.covariance for stage in stages), key=np.ndarray.trace)
    step = Signature.of_level(change * np.sign(change[0]), covariance, first.volts, first.signature.asymmetry)
    return "on" if change[0] > 0 else "off", step
