"""The columns and lines of text that every report shows of a sweep."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.text import Text

from hil.experiments.sweep.result import Combination, MeanEstimate, Sweep, SweepRun
from hil.report.comparison_tables import FIGURE_HEADERS, MOVED, figures, metric_label, number
from hil.report.tables import APPLIANCE_HEADERS, NEVER_RAN, Cells, counted, unmet_text
from hil.scoring.metrics import Check, is_latency, metric_name, split_name
from hil.scoring.paired import FEWEST_SEEDS, unmeasured
from hil.text import plain, value_text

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


def sweep_tally(sweep: Sweep) -> str:
    counts = Counter[str](run.verdict for run in sweep.runs)
    words = {"pass": "passed", "fail": "failed", "error": "broke"}
    tally = ", ".join(f"{counts[verdict]:,} {word}" for verdict, word in words.items() if verdict in counts)
    return f"{counted(len(sweep.runs), 'run')}: {tally}"


def remarks(sweep: Sweep) -> list[str]:
    return _tallied(sweep, [note for run in sweep.runs for note in run.notes])


def breakages(sweep: Sweep) -> list[str]:
    """Return each distinct error once, with the first run that it broke."""
    firsts: dict[str, str] = {}
    for combination in sweep.combinations:
        for run in combination.runs:
            if run.error:
                firsts.setdefault(run.error, f"{_where(combination, run)}: {run.error}")
    return _tallied(sweep, [firsts[run.error] for run in sweep.runs if run.error])


def failures(sweep: Sweep, most: int) -> tuple[str, list[tuple[str, str, str]]]:
    """Return a tally of the runs that did not pass, and the name, cause and command of at `most` so many.

    Each combination's first is chosen before any second.
    """
    failed = [[(each, run) for run in each.runs if run.verdict != "pass"] for each in sweep.combinations]
    turns = sorted((turn, n) for n, own in enumerate(failed) for turn in range(len(own)))
    listed = []
    for each, run in (failed[n][turn] for turn, n in sorted(turns[:most], key=lambda t: t[::-1])):
        unmet = (Check(metric, each.expect[metric], run.by_name.get(metric)) for metric in run.unmet)
        cause = f"broke: {run.error.splitlines()[0]}" if run.error else unmet_text(unmet)
        listed.append((plain(_where(each, run)), plain(cause), plain(run.command or "")))
    rest = f" Here are {most:,} of them; the result's JSON has all." if turns[most:] else ""
    return f"{counted(len(turns), 'run')} did not pass.{rest}", listed


def _where(combination: Combination, run: SweepRun) -> str:
    values = (f"{key}={value_text(value)}" for key, value in combination.values.items())
    return ", ".join([*values, f"seed {run.seed}"])


def _tallied(sweep: Sweep, remarks: Sequence[str]) -> list[str]:
    counts, runs = Counter(remarks), counted(len(sweep.runs), "run")
    lines = [f"{remark} ({count:,} of {runs})" for remark, count in counts.most_common(MOST_REMARKS)]
    return [*lines, f"and {len(counts) - MOST_REMARKS:,} more"] if len(counts) > MOST_REMARKS else lines


def columns(sweep: Sweep) -> dict[str, list[Text]]:
    """Return each column's header, and its cell for each combination."""
    cells = {">Passed": [_passes(each) for each in sweep.combinations]}
    for metric in sweep.shown_metrics:
        appliance, own = split_name(metric)
        lines = f"{plain(appliance)}.\n{own}" if appliance else own.replace("_", "_\n", 1)
        header = f">{lines}" + (" (ms)" if is_latency(metric) else "")
        cells[header] = [_figure(metric, each) for each in sweep.combinations]
    return cells


def appliance_means(sweep: Sweep) -> tuple[list[str], list[list[str | Text]]]:
    """Return the headers, and a row of means for each appliance in each combination."""
    names = dict.fromkeys(name for run in sweep.runs for name in run.appliances)
    measured = {
        split_name(key)[1]
        for each in sweep.combinations
        for key, own in each.estimates.items()
        if own.measured and split_name(key)[0]
    }
    headers = {metric: header for metric, header in APPLIANCE_HEADERS.items() if metric in measured}
    rows: list[list[str | Text]] = [
        [
            plain(name),
            *(plain(value_text(value)) for value in each.values.values()),
            *(_figure(metric_name(name, metric), each, False) for metric in headers),
        ]
        for name in (names if headers else ())
        for each in sweep.combinations
    ]
    return ["Appliance", *(plain(key).replace(".", ".\n") for key in sweep.varied), *headers.values()], rows


def paired_changes(sweep: Sweep) -> tuple[str, Cells]:
    """Return a line on the paired comparisons, and the table of the changes not put down to chance."""
    if not any(each.changes for each in sweep.combinations):
        return "", ([], [])
    if len(sweep.seeds) < FEWEST_SEEDS:
        return f"A paired comparison takes {FEWEST_SEEDS} seeds.", ([], [])
    pairs = [
        (each, sweep.combinations[each.baseline]) for each in sweep.combinations if each.baseline is not None
    ]
    rows = [[_values(each), _values(old, each), *row] for each, old in pairs for row in _moved(old, each)]
    if any(row[-1] == "too few seeds" for row in rows):
        line = "Paired by seed, these changed. Some need more seeds to rule out chance:"
    elif rows:
        line = "Paired by seed, these changed beyond chance:"
    else:
        line = "Paired by seed, nothing changed beyond chance."
    line = "Names and latencies are compared on the edges that both found. " * bool(rows) + line
    line = "Runs that broke are not compared. " * (sweep.verdict == "error") + line
    return line, (["Of", "Against", "Metric", *FIGURE_HEADERS], rows)


def _moved(old: Combination, new: Combination) -> Iterator[list[str]]:
    sound = (pair for pair in zip(old.runs, new.runs, strict=True) if not (pair[0].error or pair[1].error))
    for metric, seeds in unmeasured(sound, {}).items():
        yield [plain(metric), "", "", "", f"on {counted(len(seeds), 'seed')}", "unmeasured"]
    yield from ([metric_label(own.metric), *figures(own)] for own in new.changes if own.judgement in MOVED)


def _values(combination: Combination, beside: Combination | None = None) -> str:
    own = (value for key, value in combination.values.items() if not beside or beside.values[key] != value)
    return plain(", ".join(map(value_text, own)))


def _passes(combination: Combination) -> Text:
    passed, broke, rate = combination.count("pass"), combination.count("error"), combination.pass_rate
    return Text.assemble(
        (f"{passed} of {rate.measured}", "green" if passed == rate.measured else "red"),
        (f"\n{rate.low:.0%} to {rate.high:.0%}", "dim"),
        (f"\n{broke} broke" if broke else "", "yellow"),
    )


def _figure(metric: str, combination: Combination, interval: bool = True) -> Text:
    estimate = combination.estimates[metric]
    style = "red" if any(metric in run.unmet for run in combination.runs) else ""
    if estimate.mean is None and estimate.measured:
        return Text(f"{NEVER_RAN}\n{estimate.measured} got energy", style)
    if estimate.mean is None:
        return Text("not measured", "yellow") if interval else Text("-", style)
    # The appliances' columns are too narrow for the longer word.
    fewer = f"{estimate.unmeasured} unmeasured" if interval else f"of {counted(estimate.measured, 'run')}"
    return Text.assemble(
        (number(metric, estimate.mean), style),
        (f"\n{_interval(metric, estimate)}" * interval, "dim"),
        (f"\n{fewer}" if estimate.unmeasured else "", "yellow"),
    )


def _interval(metric: str, estimate: MeanEstimate) -> str:
    if estimate.low is None or estimate.high is None:
        return "no interval" if estimate.measured == 1 else "all alike"
    return f"{number(metric, estimate.low)} to {number(metric, estimate.high)}"
