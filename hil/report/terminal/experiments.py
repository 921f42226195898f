"""Sweeps and stress searches in the terminal."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from hil.experiments.sweep.result import Sweep
from hil.report.sweep_tables import (
    MOST_REMARKS,
    appliance_means,
    columns,
    failures,
    paired_changes,
    remarks,
    sweep_facts,
    sweep_tally,
)
from hil.report.tables import counted, verdict_text
from hil.report.terminal.layout import MOST_ROWS, heading, show_notes, show_table, table
from hil.report.terminal.suites import show_changes, show_left_out
from hil.text import plain, value_text

if TYPE_CHECKING:
    from hil.experiments.stress.search import Stress


def show_sweep(console: Console, sweep: Sweep) -> None:
    console.print(heading(sweep.scenario, sweep_facts(sweep)))
    for grid in _tables(console, sweep):
        console.print()
        console.print(grid)
    console.print("\nMeans over seeds, above their 95% confidence intervals.", style="dim")
    shown = (each.estimates[metric] for metric in sweep.shown_metrics for each in sweep.combinations)
    if any(estimate.low is None and estimate.measured > 1 for estimate in shown):
        console.print('"all alike": the seeds agree, so no interval can be estimated.', style="dim")
    headers, rows = appliance_means(sweep)
    if len(rows) > MOST_ROWS:
        console.print("--out or --json gives each appliance's means.", style="dim")
    else:
        show_table(console, headers, rows)
    _show_paired(console, sweep)
    show_notes(console, remarks(sweep))
    tally, failed = failures(sweep, MOST_REMARKS)
    if failed:
        console.print(f"\n{tally}")
    for where, cause, command in failed:
        console.print(Text.assemble((where, "bold"), f": {cause}"), soft_wrap=True)
        if command:
            console.print(f"  {command}", style="dim", soft_wrap=True)
    console.print()
    console.print(Text.assemble(verdict_text(sweep.verdict), "  ", sweep_tally(sweep)))


def _show_paired(console: Console, sweep: Sweep) -> None:
    """Print a table for each pair, as its names would leave the figures too little of a line."""
    line, (headers, rows) = paired_changes(sweep)
    if line:
        console.print(f"\n{line}")
    for (of, against), own in groupby(rows[:MOST_ROWS], lambda row: row[:2]):
        show_changes(console, f"{of} against {against}", (headers[2:], [row[2:] for row in own]))
    show_left_out(console, len(rows))


def _tables(console: Console, sweep: Sweep) -> Iterator[Table]:
    """Yield as many tables as the terminal's width needs, each with the varied keys."""
    combinations = sweep.combinations
    keys = {
        plain(key).replace(".", ".\n"): [Text(plain(value_text(each.values[key]))) for each in combinations]
        for key in sweep.varied
    }

    def grid(columns: dict[str, list[Text]]) -> Table:
        return table([*keys, *columns], zip(*keys.values(), *columns.values(), strict=True))

    unbounded = console.options.update_width(10_000)
    shown: dict[str, list[Text]] = {}
    for header, cells in columns(sweep).items():
        width = console.measure(grid(shown | {header: cells}), options=unbounded).maximum
        if shown and width > console.width:
            yield grid(shown)
            shown = {}
        shown[header] = cells
    yield grid(shown)


def show_stress(console: Console, stress: "Stress", command: str) -> None:
    """Print what a search tried and found. `command` plays the finding's file."""
    limits, finding = stress.limits, stress.finding
    facts = (
        f"seed {stress.seed}, up to {counted(limits.switchings, 'switching')}, {limits.closest:g} s apart, "
        f"{limits.at_once} on at once, {counted(len(limits.faults), 'kind')} of fault"
    )
    facts += f", drawing {', '.join(limits.house)}" if limits.house else ""
    console.print(heading(stress.scenario, facts), soft_wrap=True)
    show_notes(console, stress.notes)
    console.print()
    tried = counted(stress.examples, "case")
    if finding:
        for line in finding.text.splitlines():
            console.print(Text(f"  {plain(line)}", "yellow" if line.startswith("#") else ""), soft_wrap=True)
        console.print()
        shrunk = f"case {stress.examples} broke, and was shrunk in {counted(stress.shrinking_runs, 'run')}"
        reason = f"{shrunk if stress.examples else 'the rehearsal broke'}. To play it:\n{plain(command)}"
    elif stress.unmeasured:
        reason = f"not measured in any case: {', '.join(stress.unmeasured)}"
    else:
        reason = f"nothing broke in {tried}"
    verdict = verdict_text("pass" if stress.passed else "fail")
    console.print(Text.assemble(verdict, "  ", reason), soft_wrap=True)
