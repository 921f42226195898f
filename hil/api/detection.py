"""Finding the events in recordings."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack, cast

from hil.api.arguments import (
    FileOptions,
    Plugins,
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
from hil.api.recordings import as_taught, labels_on_lines, play_recording, refuse_labelled_folder
from hil.errors import InputError, option
from hil.formats.in_memory import is_path, name_of
from hil.formats.labels import AnyLabels, edge_time
from hil.formats.meters.reading import AnyTable, is_table
from hil.formats.outputs import check_estimates, claim_report
from hil.formats.waveforms.clips import claim_clip, write_clip
from hil.formats.waveforms.folders import by_appliance
from hil.formats.waveforms.reading import AnyRecording, open_recording
from hil.nilm.homes.household import Household
from hil.nilm.identify.library import Library
from hil.pipeline.chain import Pipeline
from hil.pipeline.settings import DisaggregatorChoice
from hil.protocols import Sink
from hil.scenario.provenance import provenance_of
from hil.scenario.schema import ScenarioFile
from hil.scoring.folders import FolderDetection, NamedRecording
from hil.scoring.homes import Survey
from hil.scoring.labels import annotated, checked_tolerance, folded
from hil.scoring.matching import widest_window
from hil.scoring.result import Detection
from hil.sinks.collectors import Progress, ProgressReporter
from hil.sinks.estimates import EnergyCounter, UsageCollector, writing_estimates
from hil.sinks.excerpts import ExcerptCollector
from hil.sinks.scorer import Scorer
from hil.sinks.traces import TraceCollector
from hil.sources.playback import Playback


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
            refuse_labelled_folder(recording)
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
        labels, doubts = ([], []) if truth is None else labels_on_lines(opened, truth, taught or ())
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
