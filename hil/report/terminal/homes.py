"""Meter tables in the terminal: what was learned, estimated or found in them."""

from rich.console import Console

from hil.report.meter_tables import energy_table, loads_notes, loads_table, scores_table
from hil.report.tables import counted
from hil.report.terminal.layout import heading, show_notes, show_table
from hil.scoring.diagnosis import UNTESTED
from hil.scoring.homes import Disaggregation, SubmeterComparison, Survey, TableResult, Training
from hil.text import plain


def show_training(console: Console, training: Training) -> None:
    _show_heading(console, training)
    comparison = training.comparison
    rows = (
        [plain(name), f"{comparison.metered_kwh[name]:,.2f}", _levels(levels)]
        for name, levels in training.stage_watts.items()
    )
    show_table(console, ["Appliance", ">kWh", "Stages"], rows)
    _show_scores(console, "On held-out days", comparison)
    if training.obstacles:
        console.print()
    for name, reason in training.obstacles.items():
        verdict = "" if reason == UNTESTED else " was not learned well"
        console.print(f"{plain(name)}{verdict}: {plain(reason)}", style="yellow")
    if training.out:
        console.print(f"\nWrote the {plain(training.method)} model to {plain(training.out)}", soft_wrap=True)


def show_disaggregation(console: Console, result: Disaggregation) -> None:
    _show_heading(console, result)
    show_table(console, *energy_table(result))
    if result.comparison:
        _show_scores(console, "Against submeters", result.comparison)
    if result.out:
        written = counted(len(result.estimate.time), "row")
        console.print(f"\nWrote {written} to {plain(result.out)}", soft_wrap=True)


def show_survey(console: Console, survey: Survey) -> None:
    _show_heading(console, survey)
    show_table(console, *loads_table(survey))
    show_notes(console, loads_notes(survey))


def _show_heading(console: Console, result: TableResult) -> None:
    console.print(heading(result.file, result.understood), soft_wrap=True)
    show_notes(console, result.notes)


def _show_scores(console: Console, title: str, comparison: SubmeterComparison) -> None:
    show_table(console, *scores_table(title, comparison))
    if comparison.unmetered_share is not None:
        console.print(f"\nUnmetered: {comparison.unmetered_share:.0%} of the mains' energy.")


def _levels(stage_watts: tuple[float, ...]) -> str:
    return ", ".join(f"{watts:,.0f} W" for watts in stage_watts[1:]) or "none"
