"""The name and the heading of the file that holds a shrunk case."""

import os
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

from hil.report.tables import metric_text
from hil.scoring.metrics import split_name
from hil.scoring.result import Result
from hil.text import plain


def free_name(path: Path) -> Path:
    choices = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
    return next(choice for choice in choices if not os.path.lexists(choice))


def heading(origin: str, result: Result) -> str:
    lines = [f"Found by `hil stress` in {origin}.", *_what_broke(result)]
    return "".join(f"# {plain(line)}\n" for line in lines)


def _what_broke(result: Result) -> Iterator[str]:
    if result.error:
        yield result.error
    for check in result.checks:
        if check.value is not None and not check.passed:
            yield f"{check.metric} is {metric_text(check.metric, check.value)}, and should be {check.limit}."
            yield from _wrong_edges(result, check.metric)


def _wrong_edges(result: Result, name: str) -> Iterable[str]:
    matching, (appliance, metric) = result.matching, split_name(name)
    for edge in matching.all_missed if metric in ("missed", "event_f1", "named_recall") else ():
        if appliance in (None, edge.appliance):
            yield f"Missed: {edge.appliance} {edge.direction} at {edge.earliest:.3f} s."
    for event in matching.all_false_alarms if metric in ("false_alarms", "event_f1") else ():
        if appliance in (None, event.appliance):
            yield f"False alarm: {event.direction} at {event.time:.3f} s."
    for pair in matching.matches if metric in ("label_accuracy", "named_recall") else ():
        if not pair.right_appliance and appliance in (None, pair.edge.appliance):
            edge, label = pair.edge, pair.event.appliance or "unknown"
            yield f"Labelled {label}: {edge.appliance} {edge.direction} at {edge.earliest:.3f} s."
