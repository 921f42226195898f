"""Fits users' labels to their recordings, and scores what the monitor found there."""

import math
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import replace
from os.path import lexists, normcase, realpath
from pathlib import Path

from hil.errors import InputError, option
from hil.formats.in_memory import name_of
from hil.formats.labels import AnyLabels, Label, read_labels, refuse_lines
from hil.scoring.matching import Matching, edge_metrics
from hil.scoring.metrics import Metrics, judges_detector
from hil.scoring.result import Score


def labels_files(recordings: Sequence[object], given: Sequence[AnyLabels]) -> list[AnyLabels]:
    """Return the labels file of each recording."""
    if len(given) == len(recordings):
        return list(given)
    if len(given) == 1 and any(label.file for label in read_labels(given[0])):
        return [given[0]] * len(recordings)
    raise InputError(
        f"give {option('truth')} once for each recording, in the same order, or once with a `file` column in "
        "the labels"
    )


def labels_of(
    recording: Path, duration: float, given: AnyLabels, known: Collection[str]
) -> tuple[list[Label], list[str]]:
    """Return a recording's labels, and any warning.

    Names that differ only in case are spelt as `known`, or as first used.
    """
    path, labels, warnings = name_of(given, "truth"), read_labels(given), []
    if files := {label.file for label in labels if label.file}:
        own = {file for file in files if _place(path.parent / file) == _place(recording)}
        if not own:
            raise InputError(f"{path}: no row's `file` is {recording}; paths count from the labels' folder")
        mistyped = {file for file in files - own if _resembles(path.parent / file, recording)}
        meant = f"there is no such `file`; did you mean {recording.name}?"
        refuse_lines(path, ((label.line, meant) for label in labels if label.file in mistyped))
        absent = {file for file in files - own if not lexists(_place(path.parent / file))}
        if lost := [label for label in labels if label.file in absent]:
            first = min(lost, key=lambda label: label.line)
            example = f"such as {first.file!r} in line {first.line}"
            warnings.append(f"{len(lost):,} of the labels name a `file` that does not exist, {example}.")
        labels = [label for label in labels if label.file in own]
    outside = f"lies outside {recording}, which runs from 0 to {duration:.10g} s"
    refuse_lines(
        path,
        (
            (label.line, f"{label.edge.earliest:.15g} s {outside}")
            for label in labels
            if label.edge.latest < 0 or label.edge.earliest > duration
        ),
    )
    spellings = {folded(name): name for name in known}

    def spelt(name: str | None) -> str | None:
        return name if name is None or name in known else spellings.setdefault(folded(name), name)

    labels = [replace(each, edge=replace(each.edge, appliance=spelt(each.edge.appliance))) for each in labels]
    return labels, warnings


def checked_tolerance(tolerance: float | None, default: float, labelled: bool) -> float:
    if tolerance is None:
        return default
    if not labelled:
        raise InputError(f"{option('tolerance')} goes with {option('truth')}")
    if not 0 < tolerance < math.inf:
        raise InputError(f"{option('tolerance')} should be a number of seconds above 0, not {tolerance:g}")
    return tolerance


def annotated(score: Score, tolerance: float, taught: Collection[str] | None) -> Score:
    """Return a score against labels with its notes. `taught` is None if the monitor named nothing."""
    notes, names = list(score.notes), sorted({edge.appliance for edge in score.truth if edge.appliance})
    if taught is not None:
        notes += [f"{name} is not in the library." for name in names if name not in taught]
        if score.truth and not names:
            notes.append("The labels have no `appliance` filled in, so names are not scored.")
    if len(score.matching.near_misses) > len(score.matching.matches) / 4:
        notes.append(
            f"Many events lie over {tolerance:g} s from their labels; for rough times, see "
            f"{option('tolerance')}."
        )
    return replace(score, notes=tuple(notes), appliances=score.appliances if names else {})


def pooled(scores: Sequence[Score], named: bool, true_edges: bool = False) -> Metrics:
    """Return the metrics of several recordings' edges, taken together."""
    every = [score.matching for score in scores]
    matching = Matching(
        tuple(pair for each in every for pair in each.matches),
        tuple(pair for each in every for pair in each.near_misses),
        tuple(edge for each in every for edge in each.missed),
        tuple(event for each in every for event in each.false_alarms),
    )
    metrics = edge_metrics(matching, named)
    return metrics | dict.fromkeys(filter(judges_detector, metrics) if true_edges else ())


def _resembles(path: Path, recording: Path) -> bool:
    """Return whether a path is of no file, and is the recording's but for suffix, spaces or letter case."""
    one, other = (folded(_place(each.parent / each.stem.replace(" ", ""))) for each in (path, recording))
    return one == other and not path.exists()


def _place(path: Path) -> str:
    return normcase(realpath(str(path).replace("\0", "?")))


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
