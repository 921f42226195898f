"""Recordings in the terminal: their events, what they taught, and the model that was fitted to one."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import median

from rich.console import Console
from rich.text import Text

from hil.fitting.goodness_of_fit import Figures
from hil.fitting.model_file import FittedModel
from hil.formats.labels import edge_time
from hil.formats.waveforms.inspection import Summary
from hil.messages import Event
from hil.nilm.identify.library import IDLE_WATTS, Library
from hil.report.records import summary_record
from hil.report.terminal.layout import (
    MOST_ROWS,
    Cells,
    appliance,
    counted,
    losses,
    metric_text,
    milliseconds,
    show_edges,
    show_notes,
    stream,
    table,
    watts,
)
from hil.scoring.metrics import Metrics
from hil.scoring.result import Detection, TeachResult
from hil.text import plain

_METRICS = ["missed", "false_alarms", "event_f1", "label_accuracy", "detect_latency_p95", "label_latency_p95"]
_HEADERS = (">Stage", "", ">Watts", ">PF", ">3rd", ">5th", ">7th", ">Overshoot", ">Waveform", ">Envelope")


def detection_facts(detection: Detection) -> str:
    events, score = detection.events, detection.score
    facts = f"{stream(detection.duration, detection.rate)}, {counted(len(events), 'event')}"
    return facts + (f", {counted(len(score.truth), 'label')}" if score else "")


def show_detection(console: Console, detection: Detection) -> None:
    events, score, facts = detection.events, detection.score, detection_facts(detection)
    console.print(Text.assemble((plain(detection.file), "bold"), "  ", (facts, "dim")), soft_wrap=True)
    show_summary(console, detection.summary)
    if not events:
        console.print(f"No events: {detection.summary.why_quiet}.", soft_wrap=True)
    if detection.gaps:
        console.print(losses(detection.gaps, detection.rate), style="yellow")
    if score is None:
        if events:
            console.print()
            console.print(table(*events_table(events, detection.named)))
        return
    show_edges(console, score, events, detection.named)
    show_notes(console, score.notes)
    _show_metrics(console, score.metrics)


def show_summary(console: Console, summary: Summary, file: Path | None = None) -> None:
    subject = f"{plain(file)}: read" if file else "Read"
    console.print(f"{subject} as {plain(summary.understood)}", style="dim", soft_wrap=True)
    for warning in summary.warnings:
        console.print(plain(warning), style="yellow", soft_wrap=True)


def show_total(console: Console, recordings: int, metrics: Metrics) -> None:
    console.print(f"{counted(recordings, 'recording')} together", style="bold")
    _show_metrics(console, metrics)


def _show_metrics(console: Console, metrics: Metrics) -> None:
    console.print()
    console.print(table(["Metric", ">Value"], score_rows(metrics)))


def score_rows(metrics: Metrics) -> list[list[str]]:
    shown = _METRICS.copy()
    if metrics["stage_accuracy"] != metrics["label_accuracy"]:
        shown.insert(shown.index("label_accuracy") + 1, "stage_accuracy")
    if metrics["untimed_edges"]:
        shown.append("untimed_edges")
    return [[name, metric_text(name, value)] for name in shown if (value := metrics[name]) is not None]


def events_table(events: Sequence[Event], labelled: bool) -> Cells:
    staged = {event.appliance for event in events if (event.stage or 0) > 1}
    headers = [">Time", "Edge", ">Change", ">Detected", "Appliance", ">Confidence", ">Labelled"]
    rows = [
        [
            f"{event.time:.3f}",
            event.direction,
            watts(event.delta_watts),
            milliseconds(event.detected_at - event.time),
            appliance(event.appliance, event.stage, event.appliance in staged),
            f"{event.confidence:.2f}",
            milliseconds(event.labelled_at - event.time),
        ]
        for event in events
    ]
    columns = len(headers) if labelled else headers.index("Appliance")
    return headers[:columns], [row[:columns] for row in rows]


def show_lessons(console: Console, library: Path, lessons: Sequence[TeachResult]) -> None:
    rows = (row for lesson in lessons for row in _learned(lesson))
    console.print(table(["Appliance", "Recording", ">Starts", ">Edges", "Stages"], rows))
    console.print()
    for lesson in lessons:
        show_summary(console, lesson.summary, lesson.file)
    for lesson in lessons:
        _show_leftovers(console, lesson)
    taught = {example.appliance for lesson in lessons for example in lesson.examples}
    labelled = {label.edge.appliance for lesson in lessons for label, _ in lesson.unused}
    show_notes(
        console, [f"Nothing was learned of {name}." for name in sorted(filter(None, labelled - taught))]
    )
    console.print(f"\nAdded {counted(len(lessons), 'recording')} to {plain(library)}", soft_wrap=True)


def _learned(lesson: TeachResult) -> Iterator[list[str]]:
    for name, stages in Library(lesson.examples).stage_watts().items():
        own = [example for example in lesson.examples if example.appliance == name]
        starts = sum(example.before == 0 for example in own)
        levels = ", ".join(f"{median(seen):.0f} W" if seen else "-" for seen in stages)
        yield [plain(name), plain(lesson.file.name), str(starts), str(len(own)), levels]


def _show_leftovers(console: Console, lesson: TeachResult) -> None:
    """Labels without a use, then edges without a label."""
    unused = [
        [str(label.line), f"{edge_time(edge):.3f}", edge.direction, plain(edge.appliance or ""), reason]
        for label, reason in lesson.unused
        for edge in [label.edge]
    ]
    fates = [(edge, f"learned as part of {plain(name)}") for edge, name in lesson.adopted]
    fates += [(edge, "left out") for edge in lesson.unlabelled]
    unlabelled = [
        [f"{edge.time:.3f}", edge.direction, watts(edge.delta_watts), fate]
        for edge, fate in sorted(fates, key=lambda fate: fate[0].time)
    ]
    for title, headers, rows in (
        (f"{counted(len(unused), 'label')} not learned", [">Line", ">Time", "Edge", "Appliance", ""], unused),
        (f"{counted(len(unlabelled), 'edge')} without a label", [">Time", "Edge", ">Change", ""], unlabelled),
    ):
        if rows:
            console.print(f"\n{plain(lesson.file)}: {title}", style="yellow", soft_wrap=True)
            console.print(table(headers, rows[:MOST_ROWS]))
        if len(rows) > MOST_ROWS:
            console.print(f"and {len(rows) - MOST_ROWS:,} more", style="dim")


def show_twin(console: Console, twin: FittedModel, out: Path) -> None:
    model = twin.model
    shutdown = f" and {counted(len(model.shutdown), 'shutdown step')}" if model.shutdown else ""
    stages = counted(len(model.stages), "stage")
    console.print(f"{plain(twin.recording)}: {stages}{shutdown} at {model.rated_voltage:g} V", soft_wrap=True)
    show_summary(console, twin.summary)
    console.print()
    rows = []
    for number, stage in enumerate(twin.stages, 1):
        errors = f"{stage.waveform_error:.1%}", f"{stage.envelope_error:.1%}"
        rows.append([str(number), "recorded", *_cells(stage.recorded), "", ""])
        rows.append(["", "twin", *_cells(stage.twin), *errors])
    console.print(table(_HEADERS, rows))
    console.print("\nWaveform and envelope are the twin's errors on the recording's mains.")
    if abs(twin.standing_watts) >= IDLE_WATTS:
        console.print(f"A standing load of {twin.standing_watts:.0f} W is left out.")
    for note in twin.notes:
        console.print(note)
    if poor := [str(number) for number, stage in enumerate(twin.stages, 1) if stage.poor]:
        advice = "Record the appliance alone and for longer, or edit the model."
        console.print(f"The match is poor in stage {', '.join(poor)}. {advice}", style="yellow")
    else:
        console.print("The twin matches the recording.", style="green")
    console.print(f"Wrote {plain(out)}", soft_wrap=True)


def twin_json(twin: FittedModel, out: Path) -> str:
    files = {"file": str(twin.recording), "model": str(out)} | summary_record(twin.summary)
    match = {"poor": twin.poor, "stages": list(map(asdict, twin.stages))}
    return json.dumps(files | match | {"standing_watts": twin.standing_watts, "notes": twin.notes})


def _cells(figures: Figures) -> list[str]:
    shares = figures.power_factor, *figures.harmonics.values(), figures.overshoot
    return [f"{figures.watts:.1f}", *(f"{share:.2f}" for share in shares)]
