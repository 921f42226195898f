"""What became of each true edge, in a form that is stored with a result and compared between runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from hil.formats.labels import edge_time
from hil.messages import Direction
from hil.scoring.matching import Match, Matching, percentiles
from hil.scoring.metrics import Metrics, metric_name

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


def paired(old: Sequence[Outcome], new: Sequence[Outcome]) -> list[tuple[Outcome, Outcome]] | None:
    """Return both runs' outcomes of each true edge, or None if their edges differ."""
    before, after = ([each for each in side if each.kind != "false"] for side in (old, new))
    facts = [
        [(round(each.time, 6), each.direction, each.appliance) for each in side] for side in (before, after)
    ]
    return list(zip(before, after, strict=True)) if facts[0] == facts[1] else None


def metrics_of_common_edges(old: Sequence[Outcome], new: Sequence[Outcome]) -> tuple[Metrics, Metrics]:
    """Return both runs' names and latencies on the edges that both found, unless those are all they found.

    Otherwise a monitor that also finds the hard edges would seem slower, and worse at naming.
    """
    pairs = paired(old, new) or []
    if all((before.kind == "missed") == (after.kind == "missed") for before, after in pairs):
        return {}, {}
    common = [pair for pair in pairs if "missed" not in (pair[0].kind, pair[1].kind)]
    names = {before.appliance for before, _ in pairs if before.appliance}
    return _of_found([pair[0] for pair in common], names), _of_found([pair[1] for pair in common], names)


def _of_found(found: Sequence[Outcome], names: set[str]) -> Metrics:
    def share(name: str | None, *kinds: OutcomeKind) -> float | None:
        own = [
            each.kind in kinds for each in found if each.kind != "found" and name in (None, each.appliance)
        ]
        return sum(own) / len(own) if own else None

    metrics = {
        metric_name(name, "label_accuracy"): share(name, "right", "wrong stage") for name in (None, *names)
    }
    for latency in ("detect_latency", "label_latency"):
        metrics |= percentiles(
            latency, [value for each in found if (value := getattr(each, latency)) is not None]
        )
    return metrics | {"stage_accuracy": share(None, "right")}


def _kind(pair: Match) -> OutcomeKind:
    return "right" if pair.right_stage else "wrong stage" if pair.right_appliance else "misnamed"
