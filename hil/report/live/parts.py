"""The page's parts, as HTML. The plots, tiles and colours are those of the reports."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from markupsafe import Markup

from hil.errors import describe
from hil.messages import Block, Event, Floats, TrueEdge, Usage
from hil.report import tables
from hil.report.html import timeline
from hil.report.html.charts import amount, naturally
from hil.report.html.page import GREY, INK, Colours, PlotSpec, figure, html, macros
from hil.report.html.timeline import TimeAxis
from hil.report.live.actors import Diagram
from hil.report.live.state import State
from hil.report.terminal.monitor import clock_text, shares, state_text, watts_text
from hil.scoring.result import Result
from hil.sinks.totals import Consumption
from hil.text import plain
from hil.wall_clock import WallClock

markup = macros(Path(__file__).with_name("live.html"))
_SILENCE = 3.0  # seconds without waveforms that are worth a warning
_CYCLE_POINTS = 200
_MARGIN = {"l": 40, "r": 8, "t": 8, "b": 24, "autoexpand": False}


def parts(state: State, alarms: Sequence[str], tally: str) -> dict[str, str]:
    """Return the HTML of each part, by its id. One that fails is left as it was, and hides no alarm."""
    made: dict[str, str] = {}
    failures = [state.sink.failure] if state.sink.failure else []
    for name, part in _PARTS.items():
        try:
            made[name] = part(state)
        except Exception as error:
            failures.append(describe(error))
    made["notes"] = html.notes(
        [*filter(None, [tally]), *(f"This view failed: {each}" for each in failures[:1])]
    )
    return made | {"alarms": markup.alarms(alarms), "verdict": _verdict(state)}


def _verdict(state: State) -> Markup:
    word, reason = state.ending or ("live", state.doing)
    return html.verdict(word, reason)


def _heading(state: State) -> Markup:
    stream, now, score = state.sink.stream, state.sink.now, state.score()
    facts = [tables.run_facts(score)] if score else []
    if stream and not score:
        pace = f"a reading every {stream.period:g} s" if stream.period else f"{stream.rate:,.6g} Hz"
        facts.append(pace + f" on {', '.join(stream.phases)}" * (len(stream.phases) > 1))
    share = min(now * stream.rate / stream.length, 1) if stream and stream.length else None
    return markup.heading(state.title, ", ".join(facts), state.dry_run, clock_text(now)[:-2], share)


def _warnings(state: State) -> Markup:
    (gaps, count, seconds), sink, lines = state.gaps(), state.sink, []
    if gaps:
        latest = (
            f"{'the last' if count > 1 else 'it began'} at {clock_text(gaps[-1].start)}: {gaps[-1].cause}"
        )
        lines.append(f"{tables.counted(count, 'gap')} in the signal, {seconds:,.3f} s in all; {latest}.")
    silent = time.monotonic() - (sink.heard_at or np.inf)
    if sink.stream and not (sink.stream.period or state.ending) and silent > _SILENCE:
        lines.append(f"No samples have come for {silent:.0f} s.")
    notices = [f"{clock_text(at)[:-2]}  {text}" for at, text in state.notices.copy()]
    return markup.warnings(lines) + html.notes(notices)


def _tiles(state: State) -> Markup:
    if score := state.score():
        rows = [[str(cell) for cell in row] for row in ([] if score.error else tables.metric_rows(score))]
        if not state.result:  # nothing has passed or failed yet
            rows = [[name, value.replace("not measured", "-"), limit, ""] for name, value, limit, _ in rows]
        return html.tiles(rows)
    if not (status := state.status):
        return Markup()
    figures = {"power": watts_text(status.mains), "energy": _energy(1000 * status.mains.kwh)}
    figures |= {"exported": _energy(1000 * status.mains.exported_kwh)} if status.mains.exported_kwh else {}
    figures |= {"events": f"{status.events:,}", "missing": f"{status.lost_seconds:,.1f} s"}
    figures |= {name: f"{number:,}" for name, number in status.counts.items()}
    return html.tiles([*each, "", ""] for each in figures.items())


def _colours(state: State) -> Colours:
    if state.judging:
        names = state.judging.scenario.settings.scored_as
        colours = Colours(sorted(set(names.values())))
        colours.update({name: colours[group] for name, group in names.items()})
        return colours
    return Colours(sorted(state.status.appliances) if state.status else ())


def _power(state: State) -> Markup:
    if not (stream := state.sink.stream):
        return Markup()
    (start, stop), now = state.sink.shown(), state.sink.now
    lanes: dict[str, Sequence[TrueEdge | Event]] = {"Found": list(state.events)} if state.status else {}
    if state.judging and (score := state.score()) and not stream.period:
        scorer, judged = state.judging.scorer, timeline.lanes_of(score)
        lanes = {"True": [edge for edge in scorer.truth[:] if edge.scored], "Found": scorer.events[:]}
        lanes |= {name: judged[name] for name in timeline.FAULTY_LANES if judged.get(name)}
    unseen = TrueEdge(start - 1, start - 1, "on", None, None)  # keeps an empty row in its place
    lanes = {
        name: [unseen, *(edge for edge in edges if start <= timeline.time_of(edge) <= now)]
        for name, edges in lanes.items()
    }
    gaps = [(gap.start, gap.stop, plain(gap.cause)) for gap in state.gaps()[0] if gap.stop > start]
    axis = TimeAxis(start, stop)
    if stream.period:
        midnight = state.judging.scenario.settings.start_of_day if state.judging else 0
        title = "Time of day" if state.judging else "Time since the start"
        axis = TimeAxis(start, stop, title, None, WallClock(dated=False, first=midnight))
    return timeline.power(state.sink.power(), axis, _colours(state), lanes, gaps)


def _appliances(state: State) -> Markup:
    if state.judging and (score := state.score()):
        headers = ["State", "True state", ">Power", ">Energy", ">True energy"]
        at = float(estimate.time[0]) if (estimate := state.sink.estimate) else state.sink.now
        rows = list(_run_rows(state, score, state.judging.scenario.settings.scored_as))
    elif status := state.status:
        exports = any(each.exported_kwh for each in (status.mains, *status.appliances.values()))
        at, headers = status.time, ["State", ">Power", ">Energy", ">Exported"]
        rows = [
            (
                name,
                bool(own.stage),
                [
                    state_text(own),
                    watts_text(own),
                    _energy(1000 * own.kwh),
                    _energy(1000 * own.exported_kwh) * exports,
                ],
            )
            for name, own in shares(status)
        ]
    else:
        return Markup()
    used = [column for column in range(len(headers)) if any(cells[column] for *_, cells in rows)]
    return markup.appliances(clock_text(at)[:-2], headers, used, rows, _colours(state))


def _run_rows(
    state: State, score: Result, groups: Mapping[str, str]
) -> Iterator[tuple[str, bool, list[str]]]:
    estimate, meter = state.sink.estimate, bool(score.period)
    found, true = (_by_group(usage, groups, meter) for usage in (estimate, state.sink.true()))
    energies = {each.appliance: (each.estimated_watt_hours, each.true_watt_hours) for each in score.energy}
    for name in sorted({*found, *true}, key=naturally):
        own = found.get(name, Consumption(0, stage=0) if estimate else None)
        cells = [state_text(own) if own else "", state_text(true.get(name, Consumption()))]
        cells += [
            watts_text(own) if own else "",
            *(map(_energy, energies[name]) if name in energies else ("", "")),
        ]
        yield name, bool((own or true[name]).stage), cells
    if estimate:
        other = float(estimate.other[0])
        for name, watts in {"other": other, "mains": other + float(estimate.watts.sum())}.items():
            yield name, False, ["", "", watts_text(Consumption(watts)), "", ""]


def _by_group(usage: Usage | None, groups: Mapping[str, str], meter: bool) -> dict[str, Consumption]:
    """Return one reading as it is scored: by group, and for a smart meter as on or off."""
    each: dict[str, Consumption] = {}
    for name, watts, stage in (
        zip(usage.appliances, usage.watts[0], usage.stages[0], strict=True) if usage else ()
    ):
        before = each.get(group := groups.get(name, name), Consumption())
        highest = max(before.stage or 0, int(stage > 0 if meter else stage))
        each[group] = Consumption((before.watts or 0) + float(watts), stage=highest)
    return each


def _energy(watt_hours: float) -> str:
    unit, size = tables.energy_unit([watt_hours])
    return f"{amount(round(watt_hours / size, 3) + 0.0)} {unit}"


def _cycle(state: State) -> Markup:
    if not (stream := state.sink.stream) or stream.period:
        return Markup()
    data: list[PlotSpec] = []
    for line, cycle in (cycles := dict(state.sink.cycles())).items():
        ms = 1000 * np.arange(len(cycle.voltage)) / stream.rate
        data.append(_curve(ms, cycle.current, _line_colour(line, stream.phases), line, "%{y:.3f} A"))
        if len(data) == 1:
            data.insert(0, _curve(ms, cycle.voltage, GREY, line, "%{y:.0f} V") | {"yaxis": "y2"})
    layout: PlotSpec = {
        "xaxis": {"ticksuffix": " ms", "nticks": 3, "tickangle": 0},
        "yaxis": _amperes(cycles),
        "yaxis2": {
            "overlaying": "y",
            "visible": False,
            "range": _around_zero([c.voltage for c in cycles.values()], 1.1),
        },
    }
    if len(stream.phases) > 1:
        key = (f'<span style="color:{_line_colour(line, stream.phases)}">{line}</span>' for line in cycles)
        layout["annotations"] = [{"text": " ".join(key), "x": 1, "y": 0.9, "xanchor": "right"}]
    return figure("cycle", data, layout | {"height": 160, "margin": _MARGIN})


def _trajectory(state: State) -> Markup:
    if not (stream := state.sink.stream) or stream.period:
        return Markup()
    cycles = dict(state.sink.cycles())
    data = [
        _curve(
            cycle.voltage, cycle.current, _line_colour(line, stream.phases), line, "%{x:.0f} V, %{y:.3f} A"
        )
        for line, cycle in cycles.items()
    ]
    volts = _around_zero([cycle.voltage for cycle in cycles.values()], 1.1)
    ticks = [round(0.65 * each, -2 if volts[1] > 100 else 0) for each in volts]
    xaxis = {"ticksuffix": " V", "range": volts, "tickvals": ticks, "tickangle": 0, "zeroline": True}
    return figure(
        "trajectory", data, {"xaxis": xaxis, "yaxis": _amperes(cycles), "height": 160, "margin": _MARGIN}
    )


def _line_colour(line: str, lines: Sequence[str]) -> str:
    return Colours(lines)[line] if len(lines) > 1 else INK


def _curve(x: Floats, y: Floats, colour: str, line: str, hover: str) -> PlotSpec:
    rows = np.linspace(0, len(x) - 1, min(len(x), _CYCLE_POINTS)).round().astype(int)
    return {
        "x": np.nan_to_num(x[rows]).round(2).tolist(),
        "y": np.nan_to_num(y[rows]).round(4).tolist(),
        "mode": "lines",
        "line": {"color": colour, "width": 1 if colour == GREY else 1.5},
        "hovertemplate": f"{line} {hover}<extra></extra>",
    }


def _amperes(cycles: Mapping[str, Block]) -> PlotSpec:
    reach = _around_zero([cycle.current for cycle in cycles.values()], 2)
    return {"ticksuffix": " A", "range": reach, "nticks": 5, "zeroline": True}


def _around_zero(waves: Sequence[Floats], factor: float) -> list[float]:
    """Return a range that grows in steps of this factor, so that noise does not move the axis."""
    peak = max([0.1, *(1.05 * float(np.abs(np.nan_to_num(wave)).max()) for wave in waves)])
    reach = float(factor ** np.ceil(np.log(peak) / np.log(factor)))
    return [-reach, reach]


def _actors(state: State) -> Markup:
    if not (state.sink.stream and (graph := state.sink.graph)):
        return Markup()
    if not (state.diagram and state.diagram.graph is graph):
        state.diagram = Diagram(graph)
    return markup.actors(state.diagram)


_PARTS: dict[str, Callable[[State], Markup]] = {
    "heading": _heading,
    "warnings": _warnings,
    "tiles": _tiles,
    "power": _power,
    "appliances": _appliances,
    "cycle": _cycle,
    "trajectory": _trajectory,
    "actors": _actors,
}
