"""The changes of stage that a library's examples show or imply, each with its signature."""

from collections.abc import Iterator
from dataclasses import dataclass

from hil.messages import Direction
from hil.nilm.identify.library import IDLE_WATTS, Example, Library
from hil.nilm.identify.other_settings import other_settings
from hil.nilm.identify.signature import (
    Level,
    Signature,
    measure,
    settled_signature,
    standing_level,
    steady_signature,
)
from hil.nilm.identify.stages import SETTLING


@dataclass(frozen=True, slots=True, eq=False)
class Transition:
    appliance: str | None
    direction: Direction
    before: int
    after: int
    signature: Signature
    surprise: float = 0.0
    """In nats, for a change that was implied rather than seen."""
    delay: float | None = None
    """Seconds since the appliance's previous edge, where it made this change by itself."""


_IMPLIED = 0.5
_SKIPPED_STAGE = 2.0
_RECENT_STAGES = 2  # a variable load has many stages; only jumps from and to the last few are implied


def transitions(library: Library) -> Iterator[Transition]:
    """What was entered can be left for an earlier stage, and a detector may miss the stages on the way."""
    left: list[tuple[int, Level]] = []
    for previous, example in zip((None, *library.examples), library.examples, strict=False):
        name, before, after, evidence = example.appliance, example.before, example.after, example.evidence
        was_idle = before and previous and previous.watts < IDLE_WATTS
        if seen := measure(evidence, example.direction):
            if example.direction == "off":  # its course may pass through a stage whose edge was missed
                seen = steady_signature(seen.steady, seen.variance, seen.volts)
            yield Transition(name, example.direction, before, after, seen, delay=_delay(previous, example))
            if was_idle and example.direction == "on":
                yield Transition(name, "on", 0, after, seen, _IMPLIED)
        if before == 0:
            left = []
        if not was_idle and (standing := standing_level(evidence)):
            left.append((before, standing))
        if after == 0 or example.watts < IDLE_WATTS or not len(evidence.after):
            continue
        for stage, level in dict(left[:1] + left[-_RECENT_STAGES:]).items():
            step = settled_signature(evidence, level)
            if stage == after or step.watts <= 0:
                continue
            yield Transition(name, "off", after, stage, step, _IMPLIED)
            if stage != before and example.direction == "on":
                yield Transition(name, "on", stage, after, step, _SKIPPED_STAGE)
            if stage == 0:
                for setting, surprise in other_settings(step):
                    yield Transition(name, "on", 0, after, setting, surprise)
                    yield Transition(name, "off", after, 0, setting, surprise)


def _delay(previous: Example | None, example: Example) -> float | None:
    """A start's later steps, and a shutdown's, follow by themselves. A person ends a start."""
    if previous is None or example.before == 0 or previous.direction != example.direction:
        return None
    ends = previous.evidence.after.end
    lasted = float(ends[-1] - previous.evidence.time) if len(ends) else SETTLING
    return lasted if lasted < 0.9 * SETTLING else None
