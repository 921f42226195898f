"""The pages of a run, a recording and a meter table."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from markupsafe import Markup

from hil.messages import Event, TrueEdge
from hil.nilm.power.cycles import HARMONICS
from hil.report import meter_tables, tables
from hil.report.html import charts, timeline
from hil.report.html.mistakes import RUN_COMMAND, explanations
from hil.report.html.page import Colours, html, table, write_page
from hil.report.html.timeline import Span, TimeAxis, extent
from hil.scoring.homes import Disaggregation, Survey
from hil.scoring.matching import Matching
from hil.scoring.metrics import Check
from hil.scoring.mistakes import mistakes
from hil.scoring.provenance import Provenance
from hil.scoring.result import Detection, Result, Traces
from hil.text import plain, plugin_note

_MOST_ROWS = 500
_MOST_BESIDE = 12  # names in a confusion matrix of half the width


def write_run(path: Path, result: Result) -> None:
    write_page(path, result.scenario, tables.run_facts(result), _run(result))


def write_detection(path: Path, detection: Detection, provenance: Provenance) -> None:
    """Write a recording's page. The provenance's `arguments` are those with which `hil detect` reads it."""
    write_page(
        path, detection.file.name, tables.detection_facts(detection), _detection(detection, provenance)
    )


def _run(result: Result) -> Iterator[Markup]:
    traces, named = result.traces or Traces(), tables.names_appliances(result)
    colours = colours_of(
        traces, (*(() if result.period else result.truth), *result.events), result.appliances
    )
    axis, gaps = TimeAxis.of_run(result), _unmeasured(result)
    truth = "reference" if result.rig else "true"  # a rig has no submeters
    yield html.lines(result.description.splitlines())
    yield html.verdict(result.verdict, tables.verdict_reason(result))
    yield html.notes(result.error.splitlines() if result.error else ())
    yield html.tiles(
        [str(cell) for cell in row] for row in ([] if result.error else tables.metric_rows(result))
    )
    ran = tables.algorithms_run(result.provenance, result.period)
    plugins = [plugin_note(each.role, each.name, each.file) for each in ran if each.file]
    yield html.notes(note for note in (*result.notes, *tables.loss_notes(result)) if note not in plugins)
    changed = result.error or plugins or tables.changed_settings(result.provenance)
    played = _played_with(result.provenance, result.period, result.provenance.command(result.seed))
    yield played if changed else Markup()
    if not result.error:
        yield _by_appliance(tables.appliances_table(result.appliances, result.energy))
    yield timeline.power(traces.power, axis, colours, timeline.lanes_of(result), gaps)
    if result.error:  # what was seen until then, and no judgement of it
        return
    yield timeline.lines(traces, axis, _gaps(result))
    yield timeline.appliances(traces, axis, colours, gaps, truth)
    yield charts.by_hour(traces, colours, truth) if axis.clock else Markup()
    grouped = result.appliances.keys() - {edge.appliance for edge in result.truth}
    taught = (*result.library.appliances, *grouped) if result.library.examples else None
    command = [] if result.span else RUN_COMMAND
    why = explanations(mistakes(result.matching, named), traces, result.events, result.rate, taught, command)
    yield from _scores(result.matching, result.phases, named, colours, result.checks, why)
    yield _trajectories(traces, colours)
    true = {each.appliance: each.true_watt_hours for each in result.energy}
    estimated = {each.appliance: each.estimated_watt_hours for each in result.energy}
    yield html.section("Energy", "", charts.energy(true, estimated, colours, truth))
    yield Markup() if changed else played


def _detection(detection: Detection, provenance: Provenance) -> Iterator[Markup]:
    traces, score, events = detection.traces or Traces(), detection.score, detection.events
    colours = colours_of(traces, (*(score.truth if score else ()), *events))
    axis, gaps = TimeAxis(*extent(detection)), _unmeasured(detection)
    yield html.tiles([*row, "", ""] for row in (tables.score_rows(score.metrics) if score else ()))
    yield html.notes(tables.detection_notes(detection))
    yield _by_appliance(tables.appliances_table(score.appliances if score else {}))
    yield timeline.power(traces.power, axis, colours, timeline.lanes_of(detection), gaps)
    yield timeline.lines(traces, axis, _gaps(detection))
    yield timeline.appliances(traces, axis, colours, gaps)
    if score:
        command = ["hil", "detect", *provenance.arguments] if provenance.arguments else []
        why = explanations(
            mistakes(score.matching, detection.named), traces, events, detection.rate, None, command
        )
        yield from _scores(score.matching, detection.phases, detection.named, colours, (), why)
    yield _trajectories(traces, colours)
    yield html.section("Energy", "As estimated.", charts.energy({}, detection.watt_hours, colours))
    if not score:
        headers, rows = tables.events_table(events[:_MOST_ROWS], detection.named, detection.phases)
        times = [event.time for event in events]
        yield html.section("Events", _listed(len(events), "event"), table(headers, rows, times))
    yield _played_with(provenance)


def _scores(
    matching: Matching,
    phases: Sequence[str],
    named: bool,
    colours: Colours,
    checks: Sequence[Check],
    why: Markup,
) -> Iterator[Markup]:
    faults = [row for row in tables.edge_rows(matching, named, phases) if row.fault]
    listed = table(
        tables.edge_headers(phases), (row.cells for row in faults[:_MOST_ROWS]), [row.time for row in faults]
    )
    yield html.section("Mistakes", _listed(len(faults), "mistake"), listed)
    yield why
    latencies = charts.latencies(matching, named, checks)
    both = latencies, charts.confusion(matching, colours) if named else Markup()
    yield from [html.beside(*both)] if all(both) and len(colours) <= _MOST_BESIDE else both


def _played_with(provenance: Provenance, period: float | None = None, command: str | None = None) -> Markup:
    version = f"hil {provenance.hil}. " if provenance.hil else ""
    lines = html.lines(tables.played_with(provenance, period), "", command)
    return html.section("Played with", version + "No setting was changed." * (not provenance.set), lines)


def _by_appliance(cells: tables.Cells) -> Markup:
    return html.section("Scores by appliance", "", table(*cells))


def _trajectories(traces: Traces, colours: Colours) -> Markup:
    caption = f"The current that the first on-edges added, up to harmonic {HARMONICS}, against the voltage."
    caption += " One is left out if other loads drifted by a third of it."
    plots = charts.trajectories(traces.loops, colours)
    caption += f" At most {len(plots)} are shown." if len(plots) == charts.MOST_PANELS else ""
    return html.section("V-I trajectories", caption, html.plots("small", plots))


def _listed(number: int, noun: str) -> str:
    first = f"The first {_MOST_ROWS} of " if number > _MOST_ROWS else ""
    return f"{first}{tables.counted(number, noun)}. Click a time to see it in the power."


def colours_of(traces: Traces, edges: Iterable[TrueEdge | Event], groups: Iterable[str] = ()) -> Colours:
    return Colours(
        sorted({*traces.true, *traces.estimated, *groups, *(edge.appliance or "" for edge in edges)})
    )


def _unmeasured(result: Result | Detection) -> list[Span]:
    """Return the gaps and the power cuts in order, each with its cause."""
    traces = result.traces or Traces()
    return sorted(
        _gaps(result) + [cut for line in traces.power_cuts for cut in timeline.power_cuts(traces, line)]
    )


def _gaps(result: Result | Detection) -> list[Span]:
    rate = result.rate
    return sorted(
        (round(gap.start / rate, 4), round(gap.stop / rate, 4), plain(gap.cause)) for gap in result.gaps
    )


def write_home(path: Path, result: Disaggregation | Survey) -> None:
    parts = _survey(result) if isinstance(result, Survey) else _disaggregation(result)
    write_page(path, result.file.name, result.understood, parts)


def _disaggregation(result: Disaggregation) -> Iterator[Markup]:
    colours, comparison = Colours(sorted(result.estimate.appliances)), result.comparison
    accuracy = comparison.scores.overall.energy_accuracy if comparison else None
    figures = {"mains": f"{result.mains_kwh:,.1f} kWh", "method": result.method}
    figures |= {} if accuracy is None else {"energy_accuracy": f"{accuracy:.3f}"}
    yield html.tiles([*figure, "", ""] for figure in figures.items())
    yield html.notes(result.notes)
    yield from _over_time(result, colours, "Appliances")
    metered = {name: 1000 * kwh for name, kwh in comparison.metered_kwh.items()} if comparison else {}
    estimated = {name: 1000 * kwh for name, kwh in (result.kwh | result.compared_kwh).items()}
    bars, partly = charts.energy(metered, estimated, colours, "submeter"), ", ".join(result.compared_kwh)
    caption = partly and f"Both bars of {plain(partly)} cover only the readings that the submeter has."
    yield html.section("Energy", caption, html.beside(bars, table(*meter_tables.energy_table(result))))
    if comparison:
        yield html.section(
            "Against submeters", "", table(*meter_tables.scores_table("Appliance", comparison))
        )


def _survey(survey: Survey) -> Iterator[Markup]:
    figures = {"mains": f"{survey.mains_kwh:,.1f} kWh", "base load": f"{survey.base_watts:,.0f} W"}
    yield html.tiles([*figure, "", ""] for figure in figures.items())
    yield html.notes([*survey.notes, *meter_tables.loads_notes(survey)])
    loads = {f"load {number}": 1000 * load.kwh for number, load in enumerate(survey.loads or (), 1)}
    colours = Colours(loads)
    bars = charts.energy({}, {"base load": 1000 * survey.base_kwh} | loads, colours)
    yield html.section(
        "Loads", "Found in the mains alone.", html.beside(bars, table(*meter_tables.loads_table(survey)))
    )
    yield from _over_time(survey, colours, "Runs")


def _over_time(result: Disaggregation | Survey, colours: Colours, title: str) -> Iterator[Markup]:
    traces = result.traces or Traces()
    if mains := traces.power:
        axis = TimeAxis.of_readings(mains.start, mains.stop, traces.clock)
        yield timeline.power(mains, axis, colours, {}, traces.gaps)
        yield timeline.appliances(traces, axis, colours, traces.gaps, "submeter", title)
        yield charts.by_hour(traces, colours, "submeter")
        if not traces.clock:
            yield html.notes(["The table's times are no dates, so the hours of the day are not known."])
