"""A result in a notebook's cell: a summary and a few plots, with no script and no style sheet."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
from markupsafe import Markup

from hil.experiments.sweep.result import Sweep
from hil.formats.waveforms.arrays import Recording
from hil.messages import Floats, Usage
from hil.nilm.homes.household import Household
from hil.report import comparison_tables, meter_tables, sweep_tables, tables
from hil.report.html.charts import in_sight
from hil.report.html.page import GREY, INK, Colours, faint, html, table
from hil.report.html.runs import colours_of
from hil.report.html.sketches import WIDTH, by_name, over_time
from hil.report.html.sweeps import combinations_table
from hil.report.html.timeline import Lanes, TimeAxis, extent, lanes_of, with_watts
from hil.scoring.comparison import Comparison
from hil.scoring.folders import FolderDetection
from hil.scoring.homes import OTHER, Disaggregation, Survey, TableResult, Training
from hil.scoring.metrics import is_latency
from hil.scoring.result import Detection, Result, Trace, Traces
from hil.sinks.traces import Envelope
from hil.tabular import Tabular, TimeStyle

MOST_ROWS, MOST_PLOTS = 12, 6
_BLUE = Colours(["any"])["any"]


def cell(shown: Tabular) -> Markup:
    # A report's style sheet puts an interval on a line of its own.
    return Markup("\n").join(_parts(shown)).replace(Markup("<small>"), Markup("<br><small>"))


def _parts(shown: Tabular) -> Iterator[Markup]:
    match shown:
        case Result():
            yield from _run(shown)
        case Detection():
            yield from _detection(shown)
        case FolderDetection():
            yield html.title(shown.folder, tables.folder_facts(shown))
            yield html.notes(shown.warnings)
            yield from _table(*tables.folder_table(shown))
            yield _bars("Share named rightly", shown.appliances)
        case TableResult():
            yield html.title(shown.file.name, shown.understood)
            yield html.notes(shown.notes)
            yield from _home(shown)
        case Sweep():
            yield from _sweep(shown)
        case Comparison():
            yield from _comparison(shown)
        case Recording():
            yield html.title(type(shown).__name__, f"{shown.duration:,.6g} s at {shown.rate:,.10g} Hz")
            for name, samples in shown.signals().items():
                title = f"{name} ({'V' if name.startswith('voltage') else 'A'})"
                yield over_time(
                    title, {"": (_peaks(samples, shown.rate), INK)}, TimeAxis(0, shown.duration), 70
                )
        case Household() | Usage():
            yield from _readings(type(shown).__name__, shown, getattr(shown, "clock", TimeStyle()))
        case _:
            columns = shown.columns()
            rows = list(zip(*columns.values(), strict=True))
            yield html.title(type(shown).__name__, tables.counted(len(rows), "row"))
            yield from _table(list(columns), rows)


def _run(result: Result) -> Iterator[Markup]:
    yield html.title(result.scenario, tables.run_facts(result))
    yield html.verdict(result.verdict, tables.verdict_reason(result))
    yield html.notes(
        [*(result.error or "").splitlines(), *result.notes, *tables.loss_notes(result)][:MOST_ROWS]
    )
    yield html.lines(tables.changed_settings(result.provenance))
    if not result.error:
        yield table(["Metric", ">Value", "Limit", ""], tables.metric_rows(result))
    truth = "reference" if result.rig else "true"
    yield from _traces(result.traces, TimeAxis.of_run(result), lanes_of(result), truth)


def _detection(detection: Detection) -> Iterator[Markup]:
    yield html.title(detection.file.name, tables.detection_facts(detection))
    yield html.notes(tables.detection_notes(detection)[:MOST_ROWS])
    if score := detection.score:
        yield table(["Metric", ">Value"], tables.score_rows(score.metrics))
    else:
        yield from _table(*tables.events_table(detection.events, detection.named, detection.phases))
    yield from _traces(detection.traces, TimeAxis(*extent(detection)), lanes_of(detection))


def _home(result: TableResult) -> Iterator[Markup]:
    if isinstance(result, Training):
        yield from _table(*meter_tables.scores_table("Held out", result.comparison))
        scores = result.comparison.scores.appliances
        yield _bars("Energy accuracy", {name: score.energy_accuracy for name, score in scores.items()})
    elif isinstance(result, Disaggregation):
        yield from _table(*meter_tables.energy_table(result))
        yield from _readings("Estimate", result.estimate, result.clock)
    elif isinstance(result, Survey):
        yield from _table(*meter_tables.loads_table(result))
        if result.traces and (mains := result.traces.power):
            yield from _traces(result.traces, TimeAxis.of_table(mains.start, mains.stop, result.clock), {})


def _traces(traces: Traces | None, axis: TimeAxis, lanes: Lanes, truth: str = "true") -> Iterator[Markup]:
    if not (traces and traces.power):
        return
    colours = colours_of(traces, (edge for edges in lanes.values() for edge in edges))
    yield over_time("Power (W)", {"": (traces.power, INK)}, axis, 140, lanes, colours)
    names = with_watts(traces)
    for name in names[:MOST_PLOTS]:
        bands = {truth: (_grounded(traces.true[name]), faint(GREY, 0.4))} if name in traces.true else {}
        bands |= {"estimated": (traces.estimated[name], colours[name])} if name in traces.estimated else {}
        yield over_time(f"{name} (W)", bands, axis, 48)
    yield _more(len(names) - MOST_PLOTS, "appliance")


def _readings(title: str, shown: Household | Usage, clock: TimeStyle) -> Iterator[Markup]:
    time, period = (
        (shown.mains.time, shown.mains.period) if isinstance(shown, Household) else (shown.time, shown.period)
    )
    yield html.title(title, f"{tables.counted(len(time), 'reading')}, one every {period:g} s")
    if not len(time):
        return
    start, stop, colours = time[0], time[-1] + period, Colours(sorted(shown.appliances))
    axis = TimeAxis.of_table(start, stop, clock) if clock.dates or stop > 7200 else TimeAxis(0, stop)
    columns = {name: watts for name, watts in shown.columns().items() if name not in ("time", "current (A)")}
    for name in sorted(columns, key=lambda name: name not in ("mains", OTHER))[:MOST_PLOTS]:
        envelope = Envelope(start, period, 2 * WIDTH)
        envelope.add(time, np.asarray(columns[name]))
        yield over_time(f"{name} (W)", {"": (envelope.trace(), colours.get(name, INK))}, axis, 56)
    yield _more(len(columns) - MOST_PLOTS, "appliance")


def _sweep(sweep: Sweep) -> Iterator[Markup]:
    yield html.title(sweep.scenario, sweep_tables.sweep_facts(sweep))
    yield html.verdict(sweep.verdict, sweep_tables.sweep_tally(sweep))
    yield html.notes([*sweep_tables.breakages(sweep), *sweep_tables.remarks(sweep)][:MOST_ROWS])
    headers, rows = combinations_table(sweep)
    across, names = headers[0], [str(row[0]) for row in rows]
    yield from _table(headers, rows)
    tally, failed = sweep_tables.failures(sweep, MOST_PLOTS)
    yield html.notes([tally] if failed else [])
    yield from (html.lines([f"{run}: {why}"], "", command) for run, why, command in failed)
    for metric in sweep.shown_metrics[:MOST_PLOTS] if sweep.varied else ():
        estimates = [each.estimates[metric] for each in sweep.combinations]
        low, mean, high = np.array([(own.low, own.mean, own.high) for own in estimates], np.float32).T
        span = in_sight([0, *mean[np.isfinite(mean)]], [-np.inf, np.inf], 0)
        cut = ", cut to fit" if (low < span[0]).any() or (high > span[1]).any() else ""
        bands = {
            f"95% interval{cut}": (Trace(0, 1, low.clip(*span), high.clip(*span)), faint(_BLUE, 0.2)),
            "mean": (Trace(0, 1, mean, mean), _BLUE),
        }
        yield by_name(metric + " (s)" * is_latency(metric), names, bands, across)


def _comparison(comparison: Comparison) -> Iterator[Markup]:
    yield html.title("Comparison", comparison_tables.comparison_facts(comparison))
    yield html.verdict(comparison_tables.VERDICTS[comparison.verdict], comparison.reason, comparison.verdict)
    yield html.notes(
        [*comparison.differences, *comparison_tables.problem_lines(comparison), *comparison.notes][:MOST_ROWS]
    )
    for _, cells in islice(comparison_tables.change_tables(comparison), 1):
        yield table(*cells)


def _bars(title: str, values: Mapping[str, float | None]) -> Markup:
    heights = np.full((len(values), 5), np.nan, np.float32)  # the outer fifths part the bars
    heights[:, 1:-1] = np.array(list(values.values()), np.float32)[:, None]
    return by_name(
        title, list(values), {"": (_grounded(Trace(0, 0.2, heights.ravel(), heights.ravel())), _BLUE)}
    )


def _table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[Markup]:
    def brief(value: object) -> object:
        return "" if value is None else round(value, 4) if isinstance(value, float) else value

    yield table(headers, (list(map(brief, row)) for row in islice(rows, MOST_ROWS)))
    yield _more(len(rows) - MOST_ROWS, "row")


def _more(count: int, noun: str) -> Markup:
    return html.notes([f"And {tables.counted(count, f'more {noun}')}."] if count > 0 else [])


def _grounded(trace: Trace) -> Trace:
    return Trace(trace.start, trace.step, np.minimum(trace.low, 0), np.maximum(trace.high, 0))


def _peaks(samples: Floats, rate: float) -> Trace:
    """Return the samples' envelope. Unless they are few, each bin holds a whole mains cycle."""
    size = max(len(samples) // WIDTH, round(rate / 50) if len(samples) > rate else 1)
    low, high = (join.reduceat(samples, np.arange(0, len(samples), size)) for join in (np.fmin, np.fmax))
    return Trace(0, size / rate, low.astype(np.float32), high.astype(np.float32))
