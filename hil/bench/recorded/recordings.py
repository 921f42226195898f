"""Runs the monitor on recordings, to find their events or to learn from them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from hil.bench.blocking import run_actors
from hil.bench.mistakes import Mistakes
from hil.bench.recorded.labelled import learn_labelled
from hil.bench.recorded.truth import checked_tolerance, folded, labels_files, labels_of, score
from hil.bench.result import Detection, Lesson
from hil.bench.scenarios.schema import NAME_RULE, ScenarioFile, is_plain
from hil.bench.scoring.scorer import Observer, Progress
from hil.bench.scoring.trace import Tracer
from hil.errors import InputError
from hil.files.atomic import remove_abandoned_drafts, updating
from hil.files.labels import Label, refuse_lines
from hil.files.library import read_library, write_library
from hil.files.recordings.reading import Layout, open_recording
from hil.messages import Block, Gap
from hil.nilm.identify.library import Library
from hil.pipeline.chain import monitor, recording_source
from hil.pipeline.settings import PipelineSettings
from hil.pipeline.teaching import cut_edges, learn
from hil.runtime import Actor, Sender, channel


def detect(
    path: Path,
    library: Library | None,
    layout: Layout,
    settings: PipelineSettings,
    *,
    triggered: bool = False,
    truth: Path | None = None,
    tolerance: float | None = None,
    progress: Progress | None = None,
    traced: bool = False,
) -> Detection:
    tolerance = checked_tolerance(tolerance, ScenarioFile.model_fields["tolerance"].default, bool(truth))
    taught = None if library is None or settings.identifier.is_none else library.appliances
    if traced and library is not None:  # only a report shows watts by appliance
        settings = settings.model_copy(update={"disaggregator": PipelineSettings().disaggregator})
    if library is None and not (settings.detector.plugin or settings.identifier.plugin):
        library = Library()  # our identifier then names nothing, but measures each step after its inrush
    with open_recording(path, layout) as recording:
        summary = recording.inspect()
        labels = labels_of(path, recording.duration, truth, taught or ()) if truth else None
        sender: Sender[Block | Gap]
        sender, samples = channel()
        chain, frames = monitor(settings, recording.rate, library, samples, triggered)
        tracer = Tracer(recording.rate) if traced else None
        observer = Observer(round(recording.duration * recording.rate), progress, tracer=tracer)

        async def collect() -> None:
            async for frame in frames:
                observer.observe(frame)

        with _blaming(path):
            run_actors([recording_source(recording.blocks, sender), *chain, Actor("collector", collect)])
    events, gaps = tuple(observer.events), tuple(observer.gaps)
    scored = None if labels is None else score(labels, events, tolerance, taught)
    if scored:
        scored = replace(scored, metrics=scored.metrics | observer.metrics(scored.matching))
    traces = tracer.traces() if tracer else None
    return Detection(
        path, recording.duration, recording.rate, events, gaps, taught is not None, scored, summary, traces
    )


def teach(
    library: Path,
    recordings: Iterable[tuple[str, Path]],
    layout: Layout,
    settings: PipelineSettings,
    triggered: bool,
) -> list[Lesson]:
    """Add each appliance's own recording to the library. One bad recording, and none is added."""
    known, lessons, mistakes = _existing(library), list[Lesson](), Mistakes()
    for name, path in recordings:
        with mistakes.noting(), open_recording(path, layout) as recording, _blaming(path):
            if not is_plain(name):
                raise InputError(f"the name {name!r} {NAME_RULE}")
            _check_spelling(name, _extended(known, lessons))
            summary = recording.inspect()
            examples = learn(name, recording.blocks, recording.rate, settings, triggered, verify=True)
            lessons.append(Lesson(path, summary, tuple(examples)))
    mistakes.raise_any()
    _add(library, lessons)
    return lessons


def teach_labelled(
    library: Path,
    recordings: Sequence[Path],
    truth: Sequence[Path],
    layout: Layout,
    settings: PipelineSettings,
    tolerance: float,
) -> list[Lesson]:
    """The same for recordings in which several appliances switch."""
    known, mistakes = _existing(library), Mistakes()
    lessons: list[Lesson] = []
    for path, labels_file in zip(recordings, labels_files(recordings, truth), strict=True):
        with mistakes.noting(), open_recording(path, layout) as recording:
            labels = labels_of(path, recording.duration, labels_file, _extended(known, lessons).appliances)
            _check_names(labels_file, labels)
            summary = recording.inspect()
            with _blaming(path):
                cuts = list(cut_edges(recording.blocks, recording.rate, settings))
            lesson = learn_labelled(path, summary, cuts, labels, tolerance)
            if not lesson.examples:
                reasons = ((label.line, f"not learned: {reason}") for label, reason in lesson.unused)
                refuse_lines(labels_file, reasons)
            lessons.append(lesson)
    mistakes.raise_any()
    _add(library, lessons)
    return lessons


def _check_names(path: Path, labels: Sequence[Label]) -> None:
    names = {label.line: label.edge.appliance for label in labels if label.edge.appliance}
    if not names:
        raise InputError(f"{path}: names no appliance to learn; fill in a column `appliance`")
    refuse_lines(
        path, ((line, f"the name {name!r} {NAME_RULE}") for line, name in names.items() if not is_plain(name))
    )


def _check_spelling(name: str, library: Library) -> None:
    """Refuse a new name that differs from a known one only in letter case."""
    known = library.appliances
    if name not in known and (twins := [other for other in known if folded(other) == folded(name)]):
        raise InputError(
            f"the name {name!r} differs from {twins[0]!r} only in letter case; "
            f"use {twins[0]!r} to add to it, or another name for another appliance"
        )


def _add(path: Path, lessons: Sequence[Lesson]) -> None:
    """Add to the library as it is now, since another `teach` may have extended it meanwhile."""
    with updating(path):
        known = _existing(path)
        for name in _extended(Library(), lessons).appliances:
            _check_spelling(name, known)
        remove_abandoned_drafts(path.resolve().parent)
        write_library(path, _extended(known, lessons))


def _existing(library: Path) -> Library:
    return read_library(library) if library.exists() else Library()


def _extended(library: Library, lessons: Iterable[Lesson]) -> Library:
    return Library((*library.examples, *(example for lesson in lessons for example in lesson.examples)))


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """The monitor knows no files, so its complaints about a signal get the file's name here."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from error
