"""Recordings in the terminal: the events found in them, and what they taught."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

from rich.console import Console

from hil.formats.labels import edge_time
from hil.formats.waveforms.inspection import Summary
from hil.nilm.identify.library import Library
from hil.report import tables
from hil.report.tables import counted, watts
from hil.report.terminal.layout import MOST_ROWS, heading, show_edges, show_notes, show_table, table
from hil.scoring.folders import FolderDetection
from hil.scoring.metrics import Metrics
from hil.scoring.result import Detection, Teaching, TeachResult
from hil.text import plain


def show_detection(console: Console, detection: Detection) -> None:
    events, score = detection.events, detection.score
    console.print(heading(detection.file, tables.detection_facts(detection)), soft_wrap=True)
    show_summary(console, detection.summary)
    if not events:
        console.print(f"No events: {detection.summary.why_quiet}.", soft_wrap=True)
    for note in tables.loss_notes(detection):
        console.print(note, style="yellow")
    if score is None:
        show_table(console, *tables.events_table(events, detection.named, detection.phases))
    else:
        show_edges(console, score.matching, detection.named, detection.phases)
        show_table(console, *tables.appliances_table(score.appliances))
        show_notes(console, score.notes)
        show_table(console, ["Metric", ">Value"], tables.score_rows(score.metrics))
    energy = ([plain(name), f"{own:z,.3f}"] for name, own in detection.watt_hours.items())
    show_table(console, ["Appliance", ">Estimated Wh"], energy)


def show_folder(console: Console, found: FolderDetection) -> None:
    console.print(heading(found.folder, tables.folder_facts(found)), soft_wrap=True)
    rows = (
        [plain(each.file.relative_to(found.folder)), tables.answer(each), "" if each.right else "wrong"]
        for each in found.recordings
    )
    show_table(console, ["Recording", "Answer", ""], rows)
    show_table(console, *tables.folder_table(found))
    notes = [*found.warnings, *(f"{name} is not in the library." for name in found.untaught)]
    quiet = [each.detection for each in found.recordings if each.detection and not each.detection.events]
    notes += [f"No events in {each.file}: {each.summary.why_quiet}." for each in quiet[:1]]
    if len(quiet) == len(found.recordings):
        notes.append("For clips that start at the switch-on, give --triggered.")
    show_notes(console, notes + tables.passed_over_notes(found.passed_over))


def show_summary(console: Console, summary: Summary, file: Path | None = None) -> None:
    subject = f"{plain(file)}: read" if file else "Read"
    console.print(f"{subject} as {plain(summary.understood)}", style="dim", soft_wrap=True)
    for warning in summary.warnings:
        console.print(plain(warning), style="yellow", soft_wrap=True)


def show_total(console: Console, recordings: int, metrics: Metrics) -> None:
    console.print(f"{counted(recordings, 'recording')} together", style="bold")
    show_table(console, ["Metric", ">Value"], tables.score_rows(metrics))


def show_teaching(console: Console, library: Path, results: Teaching) -> None:
    rows = [row for result in results for row in _learned(result)]
    phase = "Phase" if any(row[1] for row in rows) else ""
    console.print(table(["Appliance", phase, "Recording", ">Starts", ">Edges", "Stages"], rows))
    console.print()
    for result in results:
        show_summary(console, result.summary, result.file)
    for result in results:
        _show_leftovers(console, result)
    taught = {example.appliance for result in results for example in result.examples}
    labelled = {label.edge.appliance for result in results for label, _ in result.unused}
    show_notes(
        console, [f"Nothing was learned of {name}." for name in sorted(filter(None, labelled - taught))]
    )
    show_notes(console, tables.passed_over_notes(results.passed_over))
    console.print(f"\nAdded {counted(len(results), 'recording')} to {plain(library)}", soft_wrap=True)


def _learned(result: TeachResult) -> Iterator[list[str]]:
    for name, phase in sorted({(example.appliance, example.phase or "") for example in result.examples}):
        own = [
            example
            for example in Library(result.examples).on_phase(phase).examples
            if example.appliance == name
        ]
        stages = Library(tuple(own)).stage_watts()[name]
        starts = sum(example.before == 0 for example in own)
        levels = ", ".join(f"{median(seen):.0f} W" if seen else "-" for seen in stages)
        yield [plain(name), phase, plain(result.file.name), str(starts), str(len(own)), levels]


def _show_leftovers(console: Console, result: TeachResult) -> None:
    """Print the labels that taught nothing, then the edges that have no label."""
    unused = [
        [str(label.line), f"{edge_time(edge):.3f}", edge.direction, plain(edge.appliance or ""), reason]
        for label, reason in result.unused
        for edge in [label.edge]
    ]
    outcomes = [(edge, f"learned as part of {plain(name)}") for edge, name in result.adopted]
    outcomes += [(edge, "left out") for edge in result.unlabelled]
    unlabelled = [
        [f"{edge.time:.3f}", edge.direction, watts(edge.delta_watts), outcome]
        for edge, outcome in sorted(outcomes, key=lambda outcome: outcome[0].time)
    ]
    for title, headers, rows in (
        (f"{counted(len(unused), 'label')} not learned", [">Line", ">Time", "Edge", "Appliance", ""], unused),
        (f"{counted(len(unlabelled), 'edge')} without a label", [">Time", "Edge", ">Change", ""], unlabelled),
    ):
        if rows:
            console.print(f"\n{plain(result.file)}: {title}", style="yellow", soft_wrap=True)
            console.print(table(headers, rows[:MOST_ROWS]))
        if len(rows) > MOST_ROWS:
            console.print(f"and {len(rows) - MOST_ROWS:,} more", style="dim")
