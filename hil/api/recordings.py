"""Finding the events in recordings, and teaching from them."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from pathlib import Path
from typing import Any, Unpack, cast

from hil.api.arguments import (
    FileOptions,
    Plugins,
    RecordingOptions,
    as_library,
    as_sinks,
    choose_pipeline,
    listed_plugins,
    offering,
    only,
    recording_layout,
    table_layout,
)
from hil.api.checking import checked
from hil.errors import ErrorCollector, InputError, in_file, option
from hil.formats.atomic import remove_abandoned_drafts, updating
from hil.formats.in_memory import DataFrame, is_path, name_of
from hil.formats.labels import AnyLabels, Label, edge_time, refuse_lines
from hil.formats.library import read_library, write_library
from hil.formats.meters.reading import AnyTable, is_table
from hil.formats.outputs import check_estimates, claim_report
from hil.formats.waveforms.arrays import Recording
from hil.formats.waveforms.clips import claim_clip, write_clip
from hil.formats.waveforms.folders import by_appliance
from hil.formats.waveforms.reading import AnyRecording, OpenRecording, open_recording
from hil.graph import run_graph
from hil.messages import Edge, TrueEdge
from hil.nilm.homes.household import Household
from hil.nilm.identify.library import Example, Library
from hil.nilm.identify.single_appliance import SEVERAL, several_appliances
from hil.nilm.identify.stages import ends_export
from hil.pipeline.chain import Pipeline
from hil.pipeline.phases import COINCIDENT
from hil.pipeline.settings import DisaggregatorChoice
from hil.protocols import Sink
from hil.runs.labelled import TOLERANCE, learn_labelled
from hil.scenario.provenance import provenance_of
from hil.scenario.schema import NAME_RULE, ScenarioFile, is_plain
from hil.scoring.folders import FolderDetection, NamedRecording
from hil.scoring.homes import Survey
from hil.scoring.labels import annotated, checked_tolerance, folded, labels_files, labels_of
from hil.scoring.matching import widest_window
from hil.scoring.result import Detection, Teaching, TeachResult
from hil.sinks.collectors import Progress, ProgressReporter, Teacher
from hil.sinks.estimates import EnergyCounter, UsageCollector, writing_estimates
from hil.sinks.excerpts import ExcerptCollector
from hil.sinks.plugin import plugin_sinks
from hil.sinks.scorer import Scorer
from hil.sinks.traces import TraceCollector
from hil.sources.playback import Playback
from hil.type_check import check_type

_LONGEST_PRETRIGGER = 0.4  # seconds, after which too few of the cycles that name a start are its own


@checked
def detect(
    recording: AnyRecording | Household,
    *,
    library: str | Path | Library | None = None,
    truth: AnyLabels | None = None,
    tolerance: float | None = None,
    triggered: bool = False,
    detector: str | None = None,
    identifier: str | None = None,
    set: Mapping[str, object] | None = None,
    plugin: Plugins = None,
    sinks: Iterable[Sink] = (),
    out: str | Path | None = None,
    report: str | Path | None = None,
    start: float | None = None,
    stop: float | None = None,
    save: str | Path | None = None,
    progress: Progress | None = None,
    traces: bool = True,
    **layout: Unpack[FileOptions],
) -> Detection | Survey | FolderDetection:
    """Return the events in a recording; with a library their appliances, and with `truth` a score.

    `set` is as for `teach`. `out` names a CSV file for each load's watts, and `report` an HTML file.
    Of a meter table it returns the base load and the recurring loads, and of a folder with a subfolder for
    each appliance the name of each recording. `traces` is as for `run`. Only the seconds from `start` up
    to `stop` count, and `save` names an .npz file for them.
    """
    path, own_sinks = name_of(recording, "recording"), as_sinks(sinks)
    if is_path(recording) and not path.exists():
        raise InputError(f"{recording}: cannot be read: no such file")
    page = claim_report(report)
    if kept := None if out is None else Path(out):
        check_estimates(kept, page, recording=path, truth=truth)
    if is_table(recording) or isinstance(recording, Household):
        from hil.api.homes import survey  # it would slow a recording's start

        unused = {"library": library, "truth": truth, "tolerance": tolerance, "triggered": triggered or None}
        unused |= {
            "detector": detector,
            "identifier": identifier,
            "start": start,
            "stop": stop,
            "save": save,
        }
        given = {**unused, "plugin": plugin or None, "set": set or None, **layout}
        return survey(cast(AnyTable, recording), table_layout(path, given), kept, page, own_sinks)
    plugin, labelled = listed_plugins(plugin), truth is not None
    with offering(plugin):
        settings = choose_pipeline(
            detector,
            identifier,
            set or {},
            triggered=triggered,
            naming=library is not None,
            labelled=truth is not None,
        )
    tolerance = checked_tolerance(tolerance, ScenarioFile.model_fields["tolerance"].default, labelled)
    known = as_library(library)
    taught = known.appliances if known and settings.names_appliances else None
    if is_path(recording) and path.is_dir():
        if labelled:
            _refuse_labelled_folder(recording)
        only("with one recording", False, out=out, report=report, sinks=own_sinks or None)
        only("with one recording", False, start=start, stop=stop, save=save)
        if known is None or taught is None:
            raise InputError(
                f"{path}: to name a folder's recordings, give {option('library')} and an identifier"
            )
        chosen: dict[str, Any] = {
            "detector": detector,
            "identifier": identifier,
            "set": set,
            "plugin": plugin,
        }
        detect_one = partial(detect, library=known, triggered=triggered, traces=False, **chosen, **layout)
        return _detect_folder(path, known, detect_one, progress)
    only(f"without {option('triggered')}", not triggered, start=start)
    if taught is not None:
        settings = settings.model_copy(update={"disaggregator": DisaggregatorChoice()})
    if known is None and not (settings.detector.plugin or settings.identifier.plugin):
        known = Library()  # our identifier then names nothing, but measures each step after its inrush
    scorer, energy = Scorer(scores_watts=False), EnergyCounter(taught or ())
    plots, usage, explains = TraceCollector(), UsageCollector(), labelled and page is not None
    excerpts = ExcerptCollector(partial(scorer.mistakes, tolerance, taught is not None, False))
    with open_recording(recording, recording_layout(path, layout)) as whole, ExitStack() as files:
        # Only now, since a meter table that cannot be read gets this far.
        only(f"with {option('library')} and an identifier", taught is not None, out=out)
        opened = as_taught(cut := whole.between(start, stop, tolerance if labelled else 0), known)
        if save is not None:
            claim_clip(Path(save), cut, truth)
        opened, summary = opened.inspected()
        labels, doubts = ([], []) if truth is None else _labels(opened, truth, taught or ())
        if span := opened.span:  # an edge's event may lie anywhere in its window
            held = (label.edge for label in labels if span.holds(edge_time(label.edge)))
            margin = span.margin + widest_window(held) / 2
            opened = replace(opened, span=replace(span, margin=margin))
        ours = [scorer, energy, ProgressReporter(progress), *([plots, usage] if traces or page else [])]
        ours += [excerpts] if explains else []
        if out is not None:
            ours.append(files.enter_context(writing_estimates(Path(out), taught or ())))
        notes = play_recording(
            opened, labels, Pipeline(settings, known, triggered, explains=explains), [*ours, *own_sinks]
        )
        if save is not None:
            edges = Playback.of_recording(cut, [label.edge for label in labels]).edges
            write_clip(Path(save), cut, edges if labelled else None)
    named, true_edges = taught is not None, settings.detector.is_truth
    score = scorer.score(tolerance, named=named, exact=False, true_edges=true_edges) if labelled else None
    detection = Detection(
        file=path,
        duration=opened.duration,
        rate=opened.rate,
        events=scorer.counted(score),
        gaps=scorer.gaps,
        named=named,
        score=annotated(score, tolerance, taught) if score else None,
        summary=replace(summary, warnings=(*summary.warnings, *doubts, *notes)),
        watt_hours={} if taught is None else energy.watt_hours,
        phases=scorer.phases,
        span=opened.span,
        true_edges=true_edges,
        traces=plots.traces(excerpts.excerpts) if traces or page else None,
        usage=usage.estimated(),
    )
    if page:
        from hil.report.html.runs import write_detection  # it would slow every other start

        played = provenance_of(None, settings, set or {})
        played = played.with_detector("triggered") if triggered else played
        played = replace(played, arguments=(str(path),) if is_path(recording) else None)
        write_detection(page, detection, played.with_options(**layout, truth=truth))
    return detection


def _detect_folder(
    folder: Path, library: Library, detect_one: Callable[[Path], object], progress: Progress | None
) -> FolderDetection:
    named, passed_over = by_appliance(folder)
    recordings = []
    for done, (name, file) in enumerate(named, 1):
        try:
            if not isinstance(found := detect_one(file), Detection):
                raise InputError(f"{file}: is a meter table")
            recordings.append(NamedRecording(file, name, found))
        except InputError as error:  # one bad file does not cost the others their results
            recordings.append(NamedRecording(file, name, None, str(error)))
        if progress:
            progress(done / len(named))
    taught = {folded(name) for name in library.appliances}
    untaught = sorted({name for name, _ in named if folded(name) not in taught})
    return FolderDetection(folder, tuple(recordings), tuple(passed_over), tuple(untaught))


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
            _refuse_labelled_folder(each)
        if is_pair != labelled and (is_pair or labelled):
            named.append((str(each[0]), each[1]) if is_pair else ("", each))
        elif not labelled and is_path(each) and Path(each).is_dir():
            own, others = by_appliance(Path(each))
            named, passed_over = named + own, passed_over + others
        else:
            raise InputError("give each recording either a name or `truth`, or a folder of subfolders")
    return named, passed_over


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


def _labels(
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


def _refuse_labelled_folder(given: Any) -> None:
    if is_path(given) and Path(given).is_dir():
        raise InputError(f"{given}: is a folder; with {option('truth')}, give each of its recordings")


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
    labels, doubts = _labels(recording, truth, known.appliances)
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
