"""The tables and lines of text that every report shows of a comparison."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import get_args

from hil.report.tables import Cells, counted
from hil.scoring.comparison import Comparison, Regression
from hil.scoring.metrics import METRICS, is_latency, is_share, split_name
from hil.scoring.paired import Change, Judgement
from hil.scoring.result import Verdict
from hil.text import plain

VERDICTS: dict[str, Verdict] = {"worse": "fail", "same": "pass", "better": "pass", "undecided": "error"}
LEGEND = (
    "Means of a run, with the paired 95% interval of each change. Names and latencies count only the edges "
    "that both found. Worse and better are beyond the margin, and beyond chance among all the metrics."
)
MOVED = ("worse", "better", "too few seeds")
"""The judgements that a report never leaves out."""
FIGURE_HEADERS = [">Old", ">New", ">Change", ">95% interval", ""]


def comparison_facts(comparison: Comparison) -> str:
    counts = len(comparison.scenarios), len(comparison.seeds), comparison.pairs
    passed = "; {:,} old and {:,} new passed".format(*comparison.passed) if comparison.pairs else ""
    return ", ".join(map(counted, counts, ("scenario", "seed", "paired run"))) + passed


def problem_lines(comparison: Comparison) -> list[str]:
    return [plain(f"{each.scenario} {each.text}") for each in comparison.problems]


def number(metric: str, value: float, sign: str = "") -> str:
    """Return a mean or its change: a latency in milliseconds, without the unit."""
    digits = 0 if is_latency(metric) else 3 if is_share(metric) or metric.endswith("energy_error") else 2
    shown = round(value * 1000 if is_latency(metric) else value, digits)
    return f"{shown:{sign if shown else ''}z.{digits}f}"


def figures(change: Change) -> list[str]:
    metric, moved = change.metric, change.judgement != "equal"
    interval = "every seed" if moved and change.seeds > 1 else ""
    if change.low is not None and change.high is not None:
        interval = f"{number(metric, change.low, '+')} to {number(metric, change.high, '+')}"
    step = number(metric, change.new - change.old, "+") if moved else ""
    return [number(metric, change.old), number(metric, change.new), step, interval, change.judgement]


def metric_label(metric: str) -> str:
    return plain(metric) + (" (ms)" if is_latency(metric) else "")


def pooled(changes: Iterable[Change]) -> list[Change]:
    own = (each for each in changes if each.scenario is None and each.metric in METRICS)
    return sorted(own, key=lambda each: METRICS.index(each.metric))


def change_tables(comparison: Comparison, every: bool = False) -> Iterator[tuple[str, Cells]]:
    """Yield each table with its title. Unless `every` row is wanted, the details are only what moved."""

    def shown(changes: Iterable[Change], *judgements: str) -> list[Change]:
        kept = (each for each in changes if every or each.judgement in (*MOVED, *judgements))
        return sorted(kept, key=lambda each: get_args(Judgement).index(each.judgement))

    changes = comparison.changes
    tables = {
        "Pooled": pooled(changes),
        "By appliance": shown((each for each in changes if split_name(each.metric)[0]), "within chance"),
    }
    apart: dict[str, list[Change]] = {scenario: [] for scenario in comparison.scenarios}
    for each in shown(changes):
        if each.scenario is not None:
            apart[each.scenario].append(each)
    tables |= {plain(f"In {scenario}"): own for scenario, own in apart.items()}
    for title, own in tables.items():
        if own:
            yield title, (["Metric", *FIGURE_HEADERS], [[metric_label(c.metric), *figures(c)] for c in own])


def regression_tally(comparison: Comparison, shown: int) -> str:
    count = len(comparison.regressions)
    first = f"; the first {shown} follow" if count > shown else ""
    return f"{counted(count, 'new mistake')}, and {comparison.mended:,} mended{first}."


def regression_lines(regressions: Sequence[Regression]) -> Iterator[tuple[str, list[str], str]]:
    """Yield each run's name, its new mistakes and the command that plays it again."""
    for (scenario, seed, command), own in groupby(
        regressions, lambda each: (each.scenario, each.seed, each.command)
    ):
        yield plain(f"{scenario}, seed {seed}"), list(map(_mistake, own)), plain(command or "")


def _mistake(regression: Regression) -> str:
    outcome = regression.outcome
    fault = {
        "false": "false alarm" + (f", named {outcome.named}" if outcome.named else ""),
        "misnamed": f"named {outcome.named}" if outcome.named else "not named",
    }.get(outcome.kind, outcome.kind)
    return plain(
        f"{outcome.time:.3f} s, {outcome.appliance or ''} {outcome.direction}: {fault}".replace(",  ", ", ")
    )
