"""Meter tables in the terminal and as JSON: what was learned, estimated or found in them."""

import json
from dataclasses import asdict, fields
from pathlib import Path

from rich.console import Console
from rich.text import Text

from hil.nilm.homes.loads import COARSEST_PERIOD
from hil.report.records import event_record
from hil.report.terminal.layout import Cells, counted, show_notes, table
from hil.scoring.energy import UsageScore
from hil.scoring.homes import OTHER, Comparison, Disaggregation, Survey, TableResult, Training
from hil.text import plain

_SCORES = [">Energy accuracy", ">FS-fscore", ">F1", ">MAE"]


def table_json(result: TableResult) -> str:
    """Every field but the rows, which `--out` and `--report` keep."""
    rows = ("estimate", "traces", "clock")
    shown = {field.name: getattr(result, field.name) for field in fields(result) if field.name not in rows}
    if isinstance(result, Survey):
        shown["events"] = list(map(event_record, result.events))
    return json.dumps(shown, default=lambda value: str(value) if isinstance(value, Path) else asdict(value))


def show_training(console: Console, training: Training) -> None:
    _show_heading(console, training)
    comparison = training.comparison
    rows = (
        [plain(name), _kwh(comparison.metered_kwh[name]), _levels(levels)]
        for name, levels in training.stage_watts.items()
    )
    console.print(table(["Appliance", ">kWh", "Stages"], rows))
    _show_scores(console, "On held-out days", comparison)
    if training.obstacles:
        console.print()
    for name, reason in training.obstacles.items():
        console.print(f"{plain(name)} was not learned well: {plain(reason)}", style="yellow")
    console.print(f"\nWrote the {training.method} model to {plain(training.out)}", soft_wrap=True)


def show_disaggregation(console: Console, result: Disaggregation) -> None:
    _show_heading(console, result)
    console.print(table(*energy_table(result)))
    if result.comparison:
        _show_scores(console, "Against submeters", result.comparison)
    if result.out:
        written = counted(len(result.estimate.time), "row")
        console.print(f"\nWrote {written} to {plain(result.out)}", soft_wrap=True)


def energy_table(result: Disaggregation) -> Cells:
    metered = result.comparison.metered_kwh if result.comparison else {}
    rows = [
        [plain(name), *_energy(kwh, result), _kwh(metered[name]) if name in metered else ""]
        for name, kwh in sorted(result.kwh.items(), key=lambda item: (item[0] == OTHER, -item[1]))
    ]
    rows.append(["mains", *_energy(result.mains_kwh, result), ""])
    return ["Appliance", ">kWh", ">Share", ">Submeter kWh" if metered else ""], rows


def show_survey(console: Console, survey: Survey) -> None:
    _show_heading(console, survey)
    console.print(table(*loads_table(survey)))
    show_notes(console, loads_notes(survey))


def loads_table(survey: Survey) -> Cells:
    loads = survey.loads or ()
    rest = max(survey.mains_kwh - survey.base_kwh - sum(load.kwh for load in loads), 0)
    rows = [["base load", f"{survey.base_watts:,.0f} W", "always", "", *_energy(survey.base_kwh, survey)]]
    rows += [
        [
            f"load {number}",
            f"{load.watts:,.0f} W",
            _duration(load.duration),
            _how_often(load.runs_per_day),
            *_energy(load.kwh, survey),
        ]
        for number, load in enumerate(loads, 1)
    ]
    rows += [
        [name, "", "", "", *_energy(kwh, survey)]
        for name, kwh in ((OTHER, rest), ("mains", survey.mains_kwh))
    ]
    return ["Load", ">Power", ">Lasts", ">How often" if loads else "", ">kWh", ">Share"], rows


def loads_notes(survey: Survey) -> list[str]:
    if survey.loads is None:
        coarse = f"Readings every {_duration(survey.period)} are too coarse to show single loads"
        return [f"{coarse}, which takes one every {_duration(COARSEST_PERIOD)} or faster."]
    return [] if survey.loads else ["No load recurs in these readings."]


def scores_table(title: str, comparison: Comparison) -> Cells:
    scores = comparison.scores
    rows = [[plain(name), *_score(score)] for name, score in scores.appliances.items()]
    return [title, *_SCORES], [*rows, ["overall", *_score(scores.overall)]]


def _show_heading(console: Console, result: TableResult) -> None:
    heading = Text.assemble((plain(result.file), "bold"), "  ", (plain(result.understood), "dim"))
    console.print(heading, soft_wrap=True)
    show_notes(console, result.notes)
    console.print()


def _show_scores(console: Console, title: str, comparison: Comparison) -> None:
    console.print()
    console.print(table(*scores_table(title, comparison)))
    if comparison.unmetered_share is not None:
        console.print(f"\nUnmetered: {comparison.unmetered_share:.0%} of the mains' energy.")


def _score(score: UsageScore) -> list[str]:
    forms = zip(asdict(score).values(), ("{:.3f}", "{:.3f}", "{:.3f}", "{:,.1f} W"), strict=True)
    return ["undefined" if value is None else form.format(value) for value, form in forms]


def _levels(stage_watts: tuple[float, ...]) -> str:
    return ", ".join(f"{watts:,.0f} W" for watts in stage_watts[1:]) or "none"


def _kwh(kwh: float) -> str:
    return f"{kwh:,.2f}"


def _energy(kwh: float, result: TableResult) -> list[str]:
    return [_kwh(kwh), f"{kwh / result.mains_kwh:.0%}" if result.mains_kwh > 0 else "undefined"]


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _how_often(per_day: float) -> str:
    if per_day < 1:
        return f"{7 * per_day:.1f} a week"
    return f"{per_day:,.{int(per_day < 10)}f} a day"
