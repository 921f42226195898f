"""A search in the terminal: what was tried, and the scenario that it found."""

from rich.console import Console
from rich.text import Text

from hil.experiments.stress.search import Stress
from hil.report.terminal.layout import counted, show_notes
from hil.text import plain


def show_stress(console: Console, stress: Stress, command: str) -> None:
    """`command` plays the finding's file."""
    limits, finding = stress.limits, stress.finding
    facts = (
        f"seed {stress.seed}, up to {counted(limits.switchings, 'switching')}, {limits.closest:g} s apart, "
        f"{limits.at_once} on at once, {counted(len(limits.faults), 'kind')} of fault"
    )
    console.print(Text.assemble((plain(stress.scenario), "bold"), "  ", (facts, "dim")), soft_wrap=True)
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
        reason = f"not measured in any of {tried}: {', '.join(stress.unmeasured)}"
    else:
        reason = f"nothing broke in {tried}"
    verdict = ("PASS", "bold green") if stress.passed else ("FAIL", "bold red")
    console.print(Text.assemble(verdict, "  ", reason), soft_wrap=True)
