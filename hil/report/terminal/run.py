"""A run in the terminal: its edges, its expectations and the verdict."""

from io import StringIO

from rich.console import Console
from rich.text import Text

from hil.report import tables
from hil.report.tables import verdict_reason, verdict_text
from hil.report.terminal.layout import heading, show_edges, show_notes, show_table
from hil.scoring.result import Result


def show_result(console: Console, result: Result, only_wrong: bool = False) -> None:
    console.print(heading(result.scenario, tables.run_facts(result)))
    for line in tables.changed_settings(result.provenance):
        console.print(line, style="dim", soft_wrap=True)
    if not result.error:
        show_edges(console, result.matching, tables.names_appliances(result), result.phases, only_wrong)
        show_table(console, *tables.appliances_table(result.appliances, result.energy))
        show_notes(console, [*result.notes, *tables.loss_notes(result)])
        show_table(console, ["Metric", ">Value", "Expected", ""], tables.metric_rows(result))
    console.print()
    console.print(Text.assemble(verdict_text(result.verdict), "  ", verdict_reason(result)))


def result_text(result: Result) -> str:
    """Return a run as plain text for a test report: why it failed, if it did, and only the wrong edges."""
    text = StringIO()
    if result.verdict == "fail":
        text.write(f"{tables.shortfall(result)}\n\n")
    console = Console(file=text, width=110, color_system=None, markup=False, emoji=False, force_jupyter=False)
    show_result(console, result, only_wrong=True)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
