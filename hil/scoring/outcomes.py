"""What became of each true edge, in a form that is stored with a result and compared between runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from hil.formats.labels import edge_time
from hil.messages import Direction
from hil.scoring.matching import Match, Matching

OutcomeKind = Literal["right", "found", "wrong stage", "misnamed", "missed", "false"]


@dataclass(frozen=True, slots=True)
class Outcome:
    """A true edge and what the monitor made of it, or a false alarm. A group's members bear its name."""

    time: float
    direction: Direction
    kind: OutcomeKind
    """`found` is a match whose name is not judged. `misnamed` includes an edge that was left unknown."""
    appliance: str | None
    named: str | None = None
    """The appliance that the monitor said."""
    detect_latency: float | None = None
    label_latency: float | None = None


def outcomes(matching: Matching, named: bool) -> tuple[Outcome, ...]:
    """Return the outcomes in order of time. Names are judged only if the monitor `named` appliances."""

    def every() -> Iterator[Outcome]:
        any_label = any(pair.event.appliance for pair in matching.matches if pair.timed)
        for pair in matching.matches:
            edge, event = pair.edge, pair.event
            detect = pair.since_edge(event.detected_at) if pair.timed else None
            label = pair.since_edge(event.labelled_at) if pair.timed and any_label else None
            kind = _kind(pair) if named and edge.appliance else "found"
            yield Outcome(
                edge_time(edge), edge.direction, kind, edge.appliance, event.appliance, detect, label
            )
        for edge in matching.all_missed:
            yield Outcome(edge_time(edge), edge.direction, "missed", edge.appliance)
        for event in matching.all_false_alarms:
            yield Outcome(event.time, event.direction, "false", None, event.appliance)

    return tuple(sorted(every(), key=lambda each: (each.time, each.appliance or "")))


def _kind(pair: Match) -> OutcomeKind:
    return "right" if pair.right_stage else "wrong stage" if pair.right_appliance else "misnamed"
