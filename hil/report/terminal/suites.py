"""Several runs in the terminal: a suite's tally, and a comparison."""

from collections.abc import Sequence
from itertools import groupby
from statistics import fmean

from rich.console import Console
from rich.text import Text

from hil.report import comparison_tables as parts
from hil.report.tables import Cells, counted, shortfall, verdict_reason, verdict_text
from hil.report.terminal.layout import MOST_ROWS, heading, show_notes, show_table, table
from hil.scoring.comparison import Comparison
from hil.scoring.metrics import HEADLINE_METRICS, is_latency
from hil.scoring.result import Result, worst
from hil.text import plain

_MOST_FAILURES, _MOST_MISTAKES = 10, 20
_STYLES = {"worse": "bold red", "better": "bold green"}


def show_tally(console: Console, results: Sequence[Result], over_seeds: bool) -> None:
    passed = sum(result.verdict == "pass" for result in results)
    if not over_seeds:
        rows = ((plain(each.scenario), verdict_text(each.verdict), verdict_reason(each)) for each in results)
        console.print(table(["Scenario", "Verdict", ""], rows))
        console.print(f"\n{passed} of {len(results)} scenarios passed")
        return
    console.print(table(*_means(results)))
    console.print("\nMeans over seeds.", style="dim")
    show_notes(console, list(dict.fromkeys(note for each in results for note in each.notes))[:_MOST_FAILURES])
    failures = [each for each in results if each.verdict != "pass"]
    for each in failures[:_MOST_FAILURES]:
        console.print(f"\n{plain(each.scenario)}, seed {each.seed}: {shortfall(each)}", soft_wrap=True)
        console.print(f"  {plain(each.provenance.command(each.seed) or '')}", style="dim", soft_wrap=True)
    unlisted = (
        f"; {len(failures) - _MOST_FAILURES:,} failures are not listed" if failures[_MOST_FAILURES:] else ""
    )
    verdict = verdict_text(worst(each.verdict for each in results))
    console.print(
        Text.assemble("\n", verdict, f"  {passed:,} of {counted(len(results), 'run')} passed{unlisted}")
    )


def _means(results: Sequence[Result]) -> Cells:
    metrics = [name for name in HEADLINE_METRICS if any(each.metrics[name] is not None for each in results)]
    rows = []
    for scenario, group in groupby(results, lambda each: each.scenario):
        own = list(group)
        known = {name: [v for each in own if (v := each.metrics[name]) is not None] for name in metrics}
        means = (_mean(name, values, len(own)) for name, values in known.items())
        rows.append([plain(scenario), f"{sum(each.verdict == 'pass' for each in own)} of {len(own)}", *means])
    headers = (">" + name.replace("_", "_\n") + (" (ms)" if is_latency(name) else "") for name in metrics)
    return ["Scenario", ">Passed", *headers], rows


def _mean(metric: str, values: Sequence[float], runs: int) -> str:
    fewer = f"\nof {counted(len(values), 'run')}" * (len(values) < runs)
    return parts.number(metric, fmean(values)) + fewer if values else "-"


def show_comparison(console: Console, comparison: Comparison) -> None:
    console.print(heading("Comparison", parts.comparison_facts(comparison)))
    for line in comparison.differences:
        console.print(plain(line), style="dim", soft_wrap=True)
    for title, cells in parts.change_tables(comparison):
        show_changes(console, title, cells)
    if comparison.changes:
        console.print(f"\n{parts.LEGEND}", style="dim")
    if comparison.regressions or comparison.mended:
        console.print(f"\n{parts.regression_tally(comparison, _MOST_MISTAKES)}")
    for run, mistakes, command in parts.regression_lines(comparison.regressions[:_MOST_MISTAKES]):
        console.print(Text(f"\n{run}", "bold"), *(f"  {each}" for each in mistakes), sep="\n")
        console.print(Text(f"  {command}", "dim"), soft_wrap=True, end="\n" if command else "")
    show_notes(console, comparison.notes)
    for line, problem in zip(parts.problem_lines(comparison), comparison.problems, strict=True):
        console.print(f"\n{line}", style="red", soft_wrap=True)
        if problem.command:
            console.print(f"  {plain(problem.command)}", style="dim", soft_wrap=True)
    verdict = Text(comparison.verdict.upper(), verdict_text(parts.VERDICTS[comparison.verdict]).style)
    console.print(Text.assemble("\n", verdict, "  ", plain(comparison.reason)))


def show_changes(console: Console, title: str, cells: Cells) -> None:
    """Print a table whose last column judges each change."""
    headers, rows = cells
    if title:
        console.print(f"\n{title}")
    show_table(
        console,
        headers,
        ([*row[:-1], Text(row[-1], _STYLES.get(row[-1], "dim"))] for row in rows[:MOST_ROWS]),
    )
    show_left_out(console, len(rows))


def show_left_out(console: Console, rows: int) -> None:
    """Say how many of a table's rows were not printed, if any."""
    if rows > MOST_ROWS:
        console.print(f"and {rows - MOST_ROWS:,} more, which --json lists", style="dim")
