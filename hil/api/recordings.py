"""Finding the events in recordings, and teaching from them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path
from typing import Unpack

from hil.api.arguments import (
    FileOptions,
    Paths,
    Plugins,
    RecordingOptions,
    as_library,
    as_sinks,
    choose_pipeline,
    offering,
    only,
    recording_layout,
    several,
    table_layout,
)
from hil.errors import ErrorCollector, InputError, in_file, option
from hil.formats.atomic import remove_abandoned_drafts, updating
from hil.formats.in_memory import is_path, name_of
from hil.formats.labels import Label, refuse_lines
from hil.formats.library import read_library, write_library
from hil.formats.meters.reading import is_table
from hil.formats.outputs import ESTIMATES, check_out
from hil.formats.waveforms.reading import AnyRecording, OpenRecording, open_recording
from hil.graph import run_graph
from hil.messages import Events, Frame
from hil.nilm.identify.library import Example, Library
from hil.nilm.identify.single_appliance import SEVERAL, several_appliances
from hil.pipeline.chain import Pipeline
from hil.pipeline.phases import COINCIDENT
from hil.pipeline.settings import DisaggregatorChoice
from hil.protocols import Sink
from hil.runs.labelled import TOLERANCE, learn_labelled, with_phases
from hil.scenario.schema import NAME_RULE, ScenarioFile, is_plain
from hil.scoring.homes import Survey
from hil.scoring.labels import annotated, checked_tolerance, folded, labels_files, labels_of
from hil.scoring.result import Detection, TeachResult
from hil.sinks.collectors import Progress, ProgressReporter, Teacher
from hil.sinks.estimates import EnergyCounter, writing_estimates
from hil.sinks.plugin import plugin_sinks
from hil.sinks.scorer import Scorer
from hil.sinks.traces import TraceCollector
from hil.sources.playback import Playback


def detect(
    recording: AnyRecording,
    *,
    library: str | Path | Library | None = None,
    truth: str | Path | None = None,
    tolerance: float | None = None,
    triggered: bool = False,
    detector: str | None = None,
    identifier: str | None = None,
    set: Mapping[str, object] | None = None,
    plugin: Plugins = None,
    sinks: Iterable[Sink] = (),
    out: str | Path | None = None,
    report: str | Path | None = None,
    progress: Progress | None = None,
    **layout: Unpack[FileOptions],
) -> Detection | Survey:
    """Return the events in a recording; with a library their appliances, and with `truth` a score.

    `set` is as for `teach`. `out` names a CSV file for each appliance's watts, and `report` an HTML file.
    Of a meter table it returns the base load and the recurring loads.
    """
    path, own_sinks = name_of(recording, "recording"), as_sinks(sinks)
    if is_path(recording) and not path.exists():
        raise InputError(f"{recording}: cannot be read: no such file")
    page = None
    if report is not None:  # this and a table's modules would slow every other start
        from hil.report.html.page import checked_path
        from hil.report.html.runs import write_detection

        page = checked_path(report)
    if is_table(path):
        from hil.api.homes import survey

        unused = {"library": library, "truth": truth, "tolerance": tolerance, "triggered": triggered or None}
        unused |= {"detector": detector, "identifier": identifier, "out": out}
        given = {**unused, "plugin": plugin or None, "set": set or None, **layout}
        return survey(path, table_layout(path, given), page, own_sinks)
    with offering(plugin):
        settings = choose_pipeline(
            detector, identifier, set or {}, triggered=triggered, naming=library is not None
        )
    tolerance = checked_tolerance(tolerance, ScenarioFile.model_fields["tolerance"].default, bool(truth))
    known = as_library(library)
    taught = known.appliances if known and settings.names_appliances else None
    only(f"with {option('library')} and an identifier", taught is not None, out=out)
    if out is not None:
        check_out(Path(out), ESTIMATES, recording=path)
        if page and page.resolve() == Path(out).resolve():
            raise InputError(f"{out}: is named for both {option('out')} and {option('report')}")
    if taught is not None:
        settings = settings.model_copy(update={"disaggregator": DisaggregatorChoice()})
    if known is None and not (settings.detector.plugin or settings.identifier.plugin):
        known = Library()  # our identifier then names nothing, but measures each step after its inrush
    scorer, traces, energy = _EdgeScorer(), TraceCollector(), EnergyCounter(taught or ())
    with open_recording(recording, recording_layout(path, layout)) as whole, ExitStack() as files:
        opened = _as_taught(whole, known)
        summary = opened.inspect()
        labels = _labels(opened, Path(truth), taught or ()) if truth else []
        ours = [scorer, energy, ProgressReporter(progress), *([traces] if page else [])]
        if out is not None:
            ours.append(files.enter_context(writing_estimates(Path(out), taught or ())))
        play_recording(opened, labels, Pipeline(settings, known, triggered), [*ours, *own_sinks])
    score = scorer.score(tolerance, named=taught is not None, exact=False) if truth else None
    detection = Detection(
        file=path,
        duration=opened.duration,
        rate=opened.rate,
        events=Events(scorer.events),
        gaps=scorer.gaps,
        named=taught is not None,
        score=annotated(score, tolerance, taught) if score else None,
        summary=summary,
        watt_hours={} if taught is None else energy.watt_hours,
        phases=scorer.phases,
        traces=traces.traces() if page else None,
    )
    if page:
        write_detection(page, detection)
    return detection


def teach(
    library: str | Path,
    recordings: Mapping[str, str | Path] | Iterable[tuple[str, str | Path]] | Paths,
    *,
    truth: Paths | None = None,
    tolerance: float | None = None,
    triggered: bool = False,
    detector: str | None = None,
    set: Mapping[str, object] | None = None,
    plugin: Plugins = None,
    **layout: Unpack[RecordingOptions],
) -> list[TeachResult]:
    """Add recordings to a library file: named ones, each of one appliance alone, or any with their `truth`.

    If one is refused, none is added. `set` takes dotted keys, as in `{"pipeline.detector.threshold": 7}`.
    """
    with offering(plugin):
        settings = choose_pipeline(detector, None, set or {}, triggered=triggered, naming=False)
    tolerance = checked_tolerance(tolerance, TOLERANCE, bool(truth))
    given = several(recordings.items() if isinstance(recordings, Mapping) else recordings)
    if any(isinstance(each, str | Path) != bool(truth) for each in given):
        raise InputError("give each recording either a name or `truth`")
    if triggered and truth:
        raise InputError(
            f"a {option('triggered')} clip holds one start: teach it by name, without {option('truth')}"
        )
    paths = [Path(each if truth else each[1]) for each in given]
    names = labels_files(paths, list(map(Path, several(truth)))) if truth else [name for name, _ in given]
    pipeline, target = Pipeline(settings, None, triggered), Path(library)
    known, results, errors = _existing(target), list[TeachResult](), ErrorCollector()
    for path, name in zip(paths, names, strict=True):
        with errors.collecting(), open_recording(path, recording_layout(path, layout)) as opened:
            so_far = _extended(known, results)
            recording = _as_taught(opened, so_far)
            if truth:
                results.append(_teach_labelled(recording, Path(name), so_far, pipeline, tolerance))
            else:
                results.append(_teach_alone(recording, str(name), so_far, pipeline))
    errors.raise_any()
    with updating(target):
        known = _existing(target)  # another `teach` may have extended it meanwhile
        for name in _extended(Library(), results).appliances:
            _check_spelling(name, known)
        remove_abandoned_drafts(target.resolve().parent)
        write_library(target, _extended(known, results))
    return results


def play_recording(
    recording: OpenRecording, labels: Sequence[Label], pipeline: Pipeline, sinks: Sequence[Sink]
) -> None:
    source = Playback.of_recording(recording, [label.edge for label in labels])
    with in_file(recording.path):
        run_graph(source, pipeline, [*sinks, *plugin_sinks(pipeline.settings)])


class _EdgeScorer(Scorer):
    """A scorer that holds no estimates back for the true watts, of which a recording has none."""

    def on_frame(self, frame: Frame) -> None:
        super().on_frame(replace(frame, estimate=None))


def _as_taught(recording: OpenRecording, library: Library | None) -> OpenRecording:
    """Add up split-phase legs for a library that knows no lines, as it knows a 240 V load whole."""
    examples = library.examples if library else ()
    return recording.summed() if examples and not any(example.phase for example in examples) else recording


def _labels(recording: OpenRecording, path: Path, known: Sequence[str]) -> list[Label]:
    """Return a recording's labels. A single channel may be any line, so there their lines are ignored."""
    labels, phases = labels_of(recording.path, recording.duration, path, known), recording.phases
    if len(phases) == 1:
        return [replace(label, edge=replace(label.edge, phases=())) for label in labels]
    absent = ((label.line, line) for label in labels for line in label.edge.phases if line not in phases)
    refuse_lines(path, ((row, f"{recording.path} has no line {line}") for row, line in absent))
    return labels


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


def _teach_alone(recording: OpenRecording, name: str, known: Library, pipeline: Pipeline) -> TeachResult:
    with in_file(recording.path):
        if not is_plain(name):
            raise InputError(f"the name {name!r} {NAME_RULE}")
        _check_spelling(name, known)
        summary, teacher = recording.inspect(), Teacher()
        play_recording(recording, [], pipeline, [teacher])
        if not (examples := teacher.examples(name)):
            raise InputError(
                f"nothing switches on in the recording of {name}; start recording before you switch it on, "
                f"or give {option('triggered')} if the recording starts at the switch-on"
            )
        if reason := _several_appliances(examples, teacher):
            remedy = f"one setting a file, or label the edges and give {option('truth')}"
            raise InputError(f"{SEVERAL.format(reason)}, {remedy}")
    return TeachResult(recording.path, summary, tuple(examples))


def _teach_labelled(
    recording: OpenRecording, labels_file: Path, known: Library, pipeline: Pipeline, tolerance: float
) -> TeachResult:
    labels = _labels(recording, labels_file, known.appliances)
    if not (names := {label.line: label.edge.appliance for label in labels if label.edge.appliance}):
        raise InputError(f"{labels_file}: names no appliance to learn; fill in a column `appliance`")
    faulty = ((line, f"the name {name!r} {NAME_RULE}") for line, name in names.items() if not is_plain(name))
    refuse_lines(labels_file, faulty)
    summary, teacher, scorer = recording.inspect(), Teacher(), Scorer()
    play_recording(recording, labels, pipeline, [teacher, scorer])
    labels = with_phases(labels, scorer.events, tolerance)
    result = learn_labelled(recording.path, summary, teacher.windows, labels, tolerance)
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


def _existing(library: Path) -> Library:
    return read_library(library) if library.exists() else Library()


def _extended(library: Library, results: Iterable[TeachResult]) -> Library:
    return Library((*library.examples, *(example for result in results for example in result.examples)))
