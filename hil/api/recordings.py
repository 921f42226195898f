"""Playing an open recording, with its labels, through a pipeline."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hil.errors import InputError, in_file, option
from hil.formats.in_memory import is_path, name_of
from hil.formats.labels import AnyLabels, Label, refuse_lines
from hil.formats.waveforms.reading import OpenRecording
from hil.graph import run_graph
from hil.nilm.identify.library import Library
from hil.pipeline.chain import Pipeline
from hil.protocols import Sink
from hil.scoring.labels import labels_of
from hil.sinks.plugin import plugin_sinks
from hil.sources.playback import Playback


def play_recording(
    recording: OpenRecording, labels: Sequence[Label], pipeline: Pipeline, sinks: Sequence[Sink]
) -> list[str]:
    source = Playback.of_recording(recording, [label.edge for label in labels])
    with in_file(recording.path):
        return run_graph(source, pipeline, [*sinks, *plugin_sinks(pipeline.settings)])


def as_taught(recording: OpenRecording, library: Library | None) -> OpenRecording:
    """Add up split-phase legs for a library that knows no lines, as it knows a 240 V load whole."""
    examples = library.examples if library else ()
    return recording.summed() if examples and not any(example.phase for example in examples) else recording


def labels_on_lines(
    recording: OpenRecording, truth: AnyLabels, known: Sequence[str]
) -> tuple[list[Label], list[str]]:
    """Return what `labels_of` does. A single channel may be any line, so there lines are ignored."""
    (labels, warnings), phases = labels_of(recording.path, recording.duration, truth, known), recording.phases
    if len(phases) == 1:
        return [replace(label, edge=replace(label.edge, phases=())) for label in labels], warnings
    absent = ((label.line, line) for label in labels for line in label.edge.phases if line not in phases)
    refuse_lines(
        name_of(truth, "truth"), ((row, f"{recording.path} has no line {line}") for row, line in absent)
    )
    return labels, warnings


def refuse_labelled_folder(given: Any) -> None:
    if is_path(given) and Path(given).is_dir():
        raise InputError(f"{given}: is a folder; with {option('truth')}, give each of its recordings")
