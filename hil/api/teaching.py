"""Teaching a library from recordings."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path
from typing import Any, Unpack

from hil.api.arguments import (
    Plugins,
    RecordingOptions,
    choose_pipeline,
    offering,
    recording_layout,
)
from hil.api.checking import checked
from hil.api.recordings import as_taught, labels_on_lines, play_recording, refuse_labelled_folder
from hil.errors import ErrorCollector, InputError, in_file, option
from hil.formats.atomic import remove_abandoned_drafts, updating
from hil.formats.in_memory import DataFrame, is_path, name_of
from hil.formats.labels import AnyLabels, refuse_lines
from hil.formats.library import read_library, write_library
from hil.formats.waveforms.arrays import Recording
from hil.formats.waveforms.folders import by_appliance
from hil.formats.waveforms.reading import AnyRecording, OpenRecording, open_recording
from hil.messages import Edge, TrueEdge
from hil.nilm.identify.library import Example, Library
from hil.nilm.identify.single_appliance import SEVERAL, several_appliances
from hil.nilm.identify.stages import ends_export
from hil.pipeline.chain import Pipeline
from hil.pipeline.phases import COINCIDENT
from hil.runs.labelled import TOLERANCE, learn_labelled
from hil.scenario.schema import NAME_RULE, is_plain
from hil.scoring.labels import checked_tolerance, folded, labels_files
from hil.scoring.result import Teaching, TeachResult
from hil.sinks.collectors import Teacher
from hil.sinks.scorer import Scorer
from hil.type_check import check_type

_LONGEST_PRETRIGGER = 0.4  # seconds, after which too few of the cycles that name a start are its own


@checked
def teach(
    library: str | Path | Library | None,
    recordings: AnyRecording | Mapping[str, AnyRecording] | Iterable[tuple[str, AnyRecording] | AnyRecording],
    *,
    truth: AnyLabels | Iterable[AnyLabels] | None = None,
    tolerance: float | None = None,
    triggered: bool = False,
    detector: str | None = None,
    set: Mapping[str, object] | None = None,
    plugin: Plugins = None,
    **layout: Unpack[RecordingOptions],
) -> Teaching:
    """Add recordings to a library: each under a name, from a folder of subfolders, or by `truth`.

    A library's file is made or extended. With a `Library` or None, the result's `library` is a new one.
    If one is refused, none is added. `set` takes dotted keys, as in `{"pipeline.detector.threshold": 7}`.
    """
    with offering(plugin):
        settings = choose_pipeline(
            detector, None, set or {}, triggered=triggered, naming=False, labelled=truth is not None
        )
    labels = [] if truth is None else _one_or_more(truth)
    labels = [labels] if labels and isinstance(labels[0], TrueEdge) else labels
    tolerance = checked_tolerance(tolerance, TOLERANCE, bool(labels))
    given, passed_over = _named(_one_or_more(recordings), labelled=bool(labels))
    if triggered and labels:
        raise InputError(
            f"a {option('triggered')} clip holds one start: teach it by name, without {option('truth')}"
        )
    pipeline, labels = Pipeline(settings, None, triggered), labels and labels_files(given, labels)
    known, results, errors = _existing(library), list[TeachResult](), ErrorCollector()
    for number, (name, each) in enumerate(given):
        parameter = f"recordings[{number if labels else name!r}]"
        check_type(parameter, each, AnyRecording)
        read_as = recording_layout(name_of(each, parameter), layout)
        with errors.collecting(), open_recording(each, read_as, parameter) as opened:
            so_far = _extended(known, results)
            recording = as_taught(opened, so_far)
            if labels:
                results.append(_teach_labelled(recording, labels[number], so_far, pipeline, tolerance))
            else:
                results.append(_teach_alone(recording, name, so_far, pipeline))
    errors.raise_any()
    if not isinstance(library, Library | None):
        with updating(target := Path(library)):
            known = _existing(target)  # another `teach` may have extended it meanwhile
            for name in _extended(Library(), results).appliances:
                _check_spelling(name, known)
            remove_abandoned_drafts(target.resolve().parent)
            write_library(target, _extended(known, results))
    return Teaching(results, _extended(known, results), passed_over)


def _one_or_more(given: Any) -> list[Any]:
    if isinstance(given, str | os.PathLike | Recording | DataFrame):
        return [given]
    return list(given.items() if isinstance(given, Mapping) else given)


def _named(given: list[Any], labelled: bool) -> tuple[list[tuple[str, Any]], list[Path]]:
    """Return each recording with its name, empty if it is labelled, and the files passed over."""
    named, passed_over = list[tuple[str, Any]](), list[Path]()
    for each in given:
        is_pair = isinstance(each, tuple | list) and len(each) == 2
        if not is_pair:
            check_type("recordings", each, AnyRecording)
        if labelled:
            refuse_labelled_folder(each)
        if is_pair != labelled and (is_pair or labelled):
            named.append((str(each[0]), each[1]) if is_pair else ("", each))
        elif not labelled and is_path(each) and Path(each).is_dir():
            own, others = by_appliance(Path(each))
            named, passed_over = named + own, passed_over + others
        else:
            raise InputError("give each recording either a name or `truth`, or a folder of subfolders")
    return named, passed_over


def _several_appliances(examples: Sequence[Example], teacher: Teacher) -> str | None:
    """Return why these examples are not one appliance's, whose lines switch together at least once."""
    lines = {
        line: own for line in teacher.windows if (own := Library(tuple(examples)).on_phase(line).examples)
    }
    for line, own in lines.items():
        if reason := several_appliances(own, teacher.windows[line]):
            return f"on {line}, {reason}" if own[0].phase else reason
    for one, other in combinations(lines, 2):
        if all(
            abs(a.evidence.time - b.evidence.time) > COINCIDENT for a, b in product(lines[one], lines[other])
        ):
            return f"{one} and {other} never switch together"
    return None


def check_triggered(edges: Iterable[Edge]) -> None:
    """Refuse a clip whose edges, as `Triggered` gives them, show that it starts before the switch-on."""
    if (first := min((edge.detected_at for edge in edges), default=0)) > _LONGEST_PRETRIGGER:
        raise InputError(
            f"it first draws power at {first:.1f} s, and so does not start at the switch-on; "
            f"leave out {option('triggered')}"
        )


def _teach_alone(recording: OpenRecording, name: str, known: Library, pipeline: Pipeline) -> TeachResult:
    with in_file(recording.path):
        if not is_plain(name):
            raise InputError(f"the name {name!r} {NAME_RULE}")
        _check_spelling(name, known)
        (recording, summary), teacher = recording.inspected(), Teacher()
        play_recording(recording, [], pipeline, [teacher])
        if not (examples := teacher.examples(name)):
            if any(ends_export(cut) for cuts in teacher.windows.values() for cut in cuts):
                raise InputError(f"{name} seems to generate power, and a library holds only loads")
            raise InputError(
                f"nothing switches on in the recording of {name}; start recording before you switch it on, "
                f"or give {option('triggered')} if the recording starts at the switch-on"
            )
        if pipeline.triggered:
            check_triggered(cut.edge for cuts in teacher.windows.values() for cut in cuts)
        if reason := _several_appliances(examples, teacher):
            remedy = f"one setting a file, or label the edges and give {option('truth')}"
            raise InputError(f"{SEVERAL.format(reason)}, {remedy}")
    return TeachResult(recording.path, summary, tuple(examples))


def _teach_labelled(
    recording: OpenRecording, truth: AnyLabels, known: Library, pipeline: Pipeline, tolerance: float
) -> TeachResult:
    labels_file = name_of(truth, "truth")
    labels, doubts = labels_on_lines(recording, truth, known.appliances)
    names = {
        label.line: label.edge.appliance for label in labels if label.edge.scored and label.edge.appliance
    }
    if not names:
        raise InputError(f"{labels_file}: names no appliance to learn; fill in a column `appliance`")
    faulty = ((line, f"the name {name!r} {NAME_RULE}") for line, name in names.items() if not is_plain(name))
    refuse_lines(labels_file, faulty)
    (recording, summary), teacher, scorer = recording.inspected(), Teacher(), Scorer()
    play_recording(recording, labels, pipeline, [teacher, scorer])
    summary = replace(summary, warnings=(*summary.warnings, *doubts))
    result = learn_labelled(recording.path, summary, teacher.windows, labels, scorer.events, tolerance)
    if not result.examples:
        refuse_lines(labels_file, ((label.line, f"not learned: {reason}") for label, reason in result.unused))
    return result


def _check_spelling(name: str, library: Library) -> None:
    """Refuse a new name that differs from a known one only in letter case."""
    known = library.appliances
    if name not in known and (similar := [other for other in known if folded(other) == folded(name)]):
        raise InputError(
            f"the name {name!r} differs from {similar[0]!r} only in letter case; "
            f"use {similar[0]!r} to add to it, or another name for another appliance"
        )


def _existing(library: str | Path | Library | None) -> Library:
    if isinstance(library, Library | None):
        return library or Library()
    return read_library(Path(library)) if Path(library).exists() else Library()


def _extended(library: Library, results: Iterable[TeachResult]) -> Library:
    return Library((*library.examples, *(example for result in results for example in result.examples)))
