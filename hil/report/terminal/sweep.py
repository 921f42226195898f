"""A sweep in the terminal: a row for each combination, with its intervals below it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from hil.experiments.sweep.result import Combination, MeanEstimate, Sweep, value_text
from hil.report.terminal.layout import counted, show_notes, table
from hil.report.terminal.run import verdict_text
from hil.text import plain

MOST_REMARKS = 10


def sweep_facts(sweep: Sweep) -> str:
    first, last = sweep.seeds[0], sweep.seeds[-1]
    facts = [
        counted(len(sweep.combinations), "combination"),
        f"seed {first}" if first == last else f"seeds {first} to {last}",
        *(plain(f"{key}={value_text(value)}") for key, value in sweep.fixed.items()),
    ]
    if sweep.resumed:
        facts.append(f"{counted(sweep.resumed, 'run')} resumed")
    return ", ".join(facts)


def show_sweep(console: Console, sweep: Sweep) -> None:
    console.print(Text.assemble((plain(sweep.scenario), "bold"), "  ", (sweep_facts(sweep), "dim")))
    for grid in _tables(console, sweep):
        console.print()
        console.print(grid)
    console.print("\nMeans over seeds, above their 95% confidence intervals.", style="dim")
    shown = (each.estimates[metric] for metric in sweep.shown_metrics for each in sweep.combinations)
    if any(estimate.low is None and estimate.measured > 1 for estimate in shown):
        console.print('"all alike": the seeds agree, so no interval can be estimated.', style="dim")
    show_notes(console, remarks(sweep))
    console.print()
    console.print(Text.assemble(verdict_text(sweep.verdict), "  ", sweep_tally(sweep)))


def remarks(sweep: Sweep) -> list[str]:
    return _tallied(sweep, [note for run in sweep.runs for note in run.notes])


def sweep_tally(sweep: Sweep) -> str:
    counts = Counter[str](run.verdict for run in sweep.runs)
    words = {"pass": "passed", "fail": "failed", "error": "broke"}
    tally = ", ".join(f"{counts[verdict]:,} {word}" for verdict, word in words.items() if verdict in counts)
    return f"{counted(len(sweep.runs), 'run')}: {tally}"


def columns(sweep: Sweep) -> dict[str, list[Text]]:
    """Each figure's header, and its cell for each combination."""
    figures = {">Passed": [_passes(each) for each in sweep.combinations]}
    for metric in sweep.shown_metrics:
        header = ">" + metric.replace("_", "\n", 1) + " (ms)" * ("latency" in metric)
        figures[header] = [_figure(metric, each) for each in sweep.combinations]
    return figures


def breakages(sweep: Sweep) -> list[str]:
    """Each cause once, with the first run that it broke."""
    firsts: dict[str, str] = {}
    for combination in sweep.combinations:
        for run in combination.runs:
            if run.error:
                where = (f"{key}={value_text(value)}" for key, value in combination.values.items())
                firsts.setdefault(run.error, f"{', '.join([*where, f'seed {run.seed}'])}: {run.error}")
    return _tallied(sweep, [firsts[run.error] for run in sweep.runs if run.error])


def _tallied(sweep: Sweep, remarks: Sequence[str]) -> list[str]:
    counts, runs = Counter(remarks), counted(len(sweep.runs), "run")
    lines = [f"{remark} ({count:,} of {runs})" for remark, count in counts.most_common(MOST_REMARKS)]
    return lines + [f"and {len(counts) - MOST_REMARKS:,} more"] * (len(counts) > MOST_REMARKS)


def _tables(console: Console, sweep: Sweep) -> Iterator[Table]:
    """As many as the terminal's width needs, each with the varied keys."""
    combinations = sweep.combinations
    keys = {
        plain(key).replace(".", ".\n"): [Text(plain(value_text(each.values[key]))) for each in combinations]
        for key in sweep.varied
    }
    figures = columns(sweep)

    def grid(columns: dict[str, list[Text]]) -> Table:
        return table([*keys, *columns], zip(*keys.values(), *columns.values(), strict=True))

    unbounded = console.options.update_width(10_000)
    shown: dict[str, list[Text]] = {}
    for header, cells in figures.items():
        if (
            shown
            and console.measure(grid(shown | {header: cells}), options=unbounded).maximum > console.width
        ):
            yield grid(shown)
            shown = {}
        shown[header] = cells
    yield grid(shown)


def _passes(combination: Combination) -> Text:
    passed, broke, rate = combination.count("pass"), combination.count("error"), combination.pass_rate
    return Text.assemble(
        (f"{passed} of {rate.measured}", "green" if passed == rate.measured else "red"),
        (f"\n{rate.low:.0%} to {rate.high:.0%}", "dim"),
        (f"\n{broke} broke" if broke else "", "yellow"),
    )


def _figure(metric: str, combination: Combination) -> Text:
    estimate = combination.estimates[metric]
    if estimate.mean is None:
        return Text("not measured", "yellow")
    unmet = any(metric in run.unmet for run in combination.runs)
    return Text.assemble(
        (_number(metric, estimate.mean), "red" if unmet else ""),
        (f"\n{_interval(metric, estimate)}", "dim"),
        (f"\n{estimate.unmeasured} unmeasured" if estimate.unmeasured else "", "yellow"),
    )


def _interval(metric: str, estimate: MeanEstimate) -> str:
    if estimate.low is None or estimate.high is None:
        return "no interval" if estimate.measured == 1 else "all alike"
    return f"{_number(metric, estimate.low)} to {_number(metric, estimate.high)}"


def _number(metric: str, value: float) -> str:
    if "latency" in metric:
        return f"{value * 1000:.0f}"
    return f"{value:.3f}" if metric.endswith(("_accuracy", "_f1")) else f"{value:.2f}"
