"""A run in the terminal: its edges, its expectations and the verdict."""

from collections import Counter
from collections.abc import Iterator, Sequence
from io import StringIO

from rich.console import Console
from rich.text import Text

from hil.report.terminal.layout import counted, losses, metric_text, show_edges, show_notes, stream, table
from hil.scoring.energy import Energy
from hil.scoring.metrics import Check
from hil.scoring.result import Result
from hil.text import plain

_COLOURS = {"pass": "green", "fail": "red", "error": "yellow"}


def run_facts(result: Result) -> str:
    facts = f"{_extent(result)}, seed {result.seed}"
    if result.rig:
        simulated = Counter(result.rig.switches.values())["simulated"]
        real = len(result.rig.switches) - simulated
        facts += f", on {plain(result.rig.device)}: {real} real, {simulated} simulated"
    return facts


def names_appliances(result: Result) -> bool:
    return bool(result.library.examples) or any(event.appliance for event in result.events)


def show_result(console: Console, result: Result, only_wrong: bool = False) -> None:
    console.print(Text.assemble((plain(result.scenario), "bold"), "  ", (run_facts(result), "dim")))
    if not result.error:
        if not result.period:
            show_edges(console, result, result.events, names_appliances(result), only_wrong)
        elif result.energy:
            console.print()
            console.print(
                table(["Appliance", ">True kWh", ">Estimated kWh"], map(_energy_row, result.energy))
            )
        show_notes(console, [*result.notes, *([losses(result.gaps, result.rate)] if result.gaps else [])])
        if rows := list(metric_rows(result)):
            console.print()
            console.print(table(["Metric", ">Value", "Expected", ""], rows))
    console.print()
    console.print(Text.assemble(verdict_text(result.verdict), "  ", verdict_reason(result)))


def written(result: Result) -> str:
    """As plain text for a test report, without the edges that were right."""
    text = StringIO()
    console = Console(file=text, width=110, color_system=None, markup=False, emoji=False, force_jupyter=False)
    show_result(console, result, only_wrong=True)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def shortfall(result: Result) -> str:
    """Why it did not pass."""
    if result.error:
        return "\n".join(map(plain, result.error.splitlines()))
    unmet = (check for check in result.checks if not check.passed)
    return "; ".join(f"{check.metric} is {_value(check)}, expected {_limit(check)}" for check in unmet)


def show_tally(console: Console, results: Sequence[Result]) -> None:
    rows = (
        (plain(result.scenario), verdict_text(result.verdict), verdict_reason(result)) for result in results
    )
    console.print(table(["Scenario", "Verdict", ""], rows))
    passed = Counter(result.verdict for result in results)["pass"]
    console.print(f"\n{passed} of {len(results)} scenarios passed")


def _extent(result: Result) -> str:
    if not result.period:
        return f"{stream(result.duration, result.rate)}, {counted(len(result.truth), 'edge')}"
    hours = result.duration / 3600
    length = f"{hours / 24:.3g} days" if hours >= 48 else f"{hours:.3g} h"
    method = f", {result.home.method}" if result.home else ""
    return f"{length}, a reading every {result.period:g} s{method}"


def _energy_row(energy: Energy) -> list[str]:
    amounts = (energy.true_watt_hours, energy.estimated_watt_hours)
    return [plain(energy.appliance), *(f"{watt_hours / 1000:,.3f}" for watt_hours in amounts)]


def verdict_text(verdict: str) -> Text:
    return Text(verdict.upper(), f"bold {_COLOURS[verdict]}")


def verdict_reason(result: Result) -> str:
    if result.error:
        return "the run broke, and measured nothing"
    if failed := [check.metric for check in result.checks if not check.passed]:
        return f"not met: {', '.join(failed)}"
    if not result.checks:
        return "the scenario sets no expectations"
    return f"{len(result.checks)} of {counted(len(result.checks), 'expectation')} met"


def metric_rows(result: Result) -> Iterator[list[str | Text]]:
    """The expectations, then the headline metrics that have none."""
    for check in result.checks:
        yield [check.metric, _value(check), _limit(check), verdict_text("pass" if check.passed else "fail")]
    headlines = ["missed", "false_alarms", "label_accuracy", "detect_latency_p95", "label_latency_p95"]
    headlines += ["wall_detect_latency_p95", "wall_label_latency_p95", "energy_accuracy"]
    headlines += ["state_accuracy"] if result.period else []
    expected = {check.metric for check in result.checks}
    for metric in headlines:
        if metric not in expected and (value := result.metrics[metric]) is not None:
            yield [metric, metric_text(metric, value), "", ""]


def _limit(check: Check) -> str:
    return f"{check.limit} s" if "latency" in check.metric else str(check.limit)


def _value(check: Check) -> str:
    """With as many decimals as it takes not to contradict the verdict."""
    if check.value is None:
        return "not measured"
    value = check.value
    decimals = next((n for n in range(3, 16) if check.limit.admits(round(value, n)) == check.passed), 16)
    return metric_text(check.metric, value, decimals)
