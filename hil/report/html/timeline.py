"""The plots over time, which zoom together: power with its edges, each line, and each appliance."""

import math
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from hil.formats.labels import edge_time
from hil.messages import Event, TrueEdge
from hil.report.html.charts import amount, naturally
from hil.report.html.page import FAULT, GREY, INK, Colours, PlotSpec, faint, figure, html, label, labels
from hil.report.tables import counted, names_appliances
from hil.scoring.matching import Matching
from hil.scoring.result import Detection, Result, Trace, Traces
from hil.tabular import TimeStyle
from hil.text import plain
from hil.wall_clock import WallClock

MOST_MARKS = 8_000
"""The most edges that one row shows."""
_MOST_GAPS = 2_000
_USAGE_BINS = 160_000  # of all appliances together: 1.7 MB
_MOST_IN_PLOT = 10  # appliances that fit a printed page
Span = tuple[float, float] | tuple[float, float, str]
"""The seconds in which nothing was measured, and the cause."""
_MARGIN = {"l": 76, "r": 12, "t": 14, "b": 44, "autoexpand": False}
_FROM_ZERO = {"rangemode": "tozero", "zeroline": True, "zerolinecolor": GREY}
_LANE, _POWER, _LINE, _HEADING, _STRIP = 22, 260, 100, 24, 26  # pixels

FAULTY_LANES = ("Misnamed", "Missed", "False")
Lanes = Mapping[str, Sequence[TrueEdge | Event]]


@dataclass(frozen=True)
class TimeAxis:
    start: float
    stop: float
    title: str = "Time (s)"
    unit: float | None = 1
    """The seconds in one unit of the axis, or None where it shows the clock."""
    clock: WallClock | None = None

    @classmethod
    def of_readings(cls, start: float, stop: float, clock: WallClock | None = None) -> "TimeAxis":
        if clock:
            title = f"Time ({clock.zone})" if clock.zone else "Time" if clock.dated else "Time of day"
            return cls(start, stop, title, None, clock)
        name, unit = ("days", 86_400) if stop - start > 3 * 86_400 else ("hours", 3600)
        return cls(start, stop, f"Time ({name})", unit)

    @classmethod
    def of_table(cls, start: float, stop: float, clock: TimeStyle) -> "TimeAxis":
        return cls.of_readings(start, stop, WallClock.of_table(clock, start))

    @classmethod
    def of_run(cls, result: Result) -> "TimeAxis":
        start, stop = extent(result)
        clock = result.traces.clock if result.traces and not result.rig else None
        if result.period or (clock and stop - start > 3600):
            return cls.of_readings(start, stop, clock)
        return (
            cls(start, stop, f"Time (s) from {clock.text(0)[-5:]}", 1, clock) if clock else cls(start, stop)
        )

    @property
    def origin(self) -> float:
        """The time that is 0 on the axis. Seconds are those of the tables."""
        return 0 if self.unit == 1 else self.start

    def plot(self, name: str, data: list[PlotSpec], layout: PlotSpec, bottom: str) -> Markup:
        xaxis = {"title": {"text": label(self.title, 60)}, "anchor": bottom, "type": "linear"}
        margin = _MARGIN | ({} if self.unit else {"b": _MARGIN["b"] + 16})  # for the day below the hour
        layout = layout | {"xaxis": xaxis | layout.get("xaxis", {}), "margin": margin}
        layout["height"] += margin["t"] + margin["b"]
        time: PlotSpec = {"start": self.start, "stop": self.stop, "unit": self.unit, "origin": self.origin}
        if self.clock:
            time |= {"clock": self.clock.stretches(self.start, self.stop), "dated": self.clock.dated}
        return figure(name, data, layout, time=time)


def extent(result: Result | Detection) -> tuple[float, float]:
    return (result.span.start, result.span.stop) if result.span else (0, result.duration)


def lanes_of(result: Result | Detection) -> Lanes:
    """Return the rows of edges above a result's power: only the events, if nothing judged them."""
    if isinstance(result, Detection):
        return _edge_lanes(result.score.matching, result.named) if result.score else {"Found": result.events}
    return (
        {"Found": result.events} if result.error else _edge_lanes(result.matching, names_appliances(result))
    )


def _edge_lanes(matching: Matching, named: bool) -> Lanes:
    """Return the rows of edges above the power. A near miss is both missed and false, as in the metrics."""
    matches, missed = matching.matches, matching.all_missed
    return {
        "True": [*(pair.edge for pair in matches), *missed],
        "Found": [pair.event for pair in matches],
        "Misnamed": [p.event for p in matches if named and p.edge.appliance and not p.right_appliance],
        "Missed": missed,
        "False": matching.all_false_alarms,
    }


def power(
    trace: Trace | None, axis: TimeAxis, colours: Colours, lanes: Lanes, gaps: Sequence[Span]
) -> Markup:
    if trace is None:
        return Markup()
    lanes = {name: edges for name, edges in lanes.items() if edges}
    height = _POWER + _LANE * len(lanes)
    data = [_band(trace, "y", INK, "mains")]
    data += [_marks(row, name, edges, colours) for row, (name, edges) in enumerate(lanes.items())]
    layout: PlotSpec = {
        "height": height,
        "yaxis": {
            "title": {"text": "Power (W)"},
            "domain": [0, (_POWER - 8) / height],
            **_FROM_ZERO,
        },
        "yaxis2": {
            "domain": [min(_POWER / height, 0.99), 1],
            "range": [len(lanes) - 0.5, -0.5],
            "tickvals": list(range(len(lanes))),
            "ticktext": list(lanes),
        },
    }
    caption = "Drag across to zoom."
    if lanes:
        caption += " ▲ is an on-edge and ▼ an off-edge."
    second = np.ones(math.ceil(1 / trace.step))  # for which an export lasts, unlike noise
    if np.convolve(trace.high < -1, second).max() == len(second):
        caption += " Below zero, power is exported."
    if gaps:
        _shade(data, layout, gaps, layout["yaxis"]["domain"])
        caption += " A shade marks where the mains or a line was not measured; a low one, only that share."
    if trace.step > 0.02:
        caption += f" The line spans the least and most of every {trace.step:,.6g} s."
    cut = [
        f"The row {name} shows the first {MOST_MARKS:,} of {counted(len(edges), 'edge')}."
        for name, edges in lanes.items()
        if len(edges) > MOST_MARKS
    ]
    if len(gaps) > _MOST_GAPS:
        cut.append(f"The first {_MOST_GAPS:,} of {len(gaps):,} gaps are shaded.")
    names = sorted(
        {edge.appliance for edges in lanes.values() for edge in edges if edge.appliance}, key=naturally
    )
    legend = html.key({name: colours[name] for name in names})
    return html.section("Power", caption, legend, axis.plot("power", data, layout, "y"), html.notes(cut))


def lines(traces: Traces, axis: TimeAxis, gaps: Sequence[Span]) -> Markup:
    """Return the power of each line, one above the other, if there are several. All share the `gaps`."""
    if not (traces.lines and traces.power):
        return Markup()
    count, data, domains = len(traces.lines), list[PlotSpec](), dict[str, list[float]]()
    layout: PlotSpec = {"height": _LINE * count}
    for row, (line, trace) in enumerate(traces.lines.items()):
        number, domain = str(row + 1) if row else "", [1 - (row + 1) / count, 1 - (row + 0.15) / count]
        data.append(_band(within(trace, _USAGE_BINS // 3 // count), f"y{number}", INK, line))
        layout[f"yaxis{number}"] = {"title": {"text": f"{line} (W)"}, "domain": domain, **_FROM_ZERO}
        domains[line] = domain
    for line, domain in domains.items():
        _shade(data, layout, power_cuts(traces, line), domain)
    _shade(data, layout, gaps, [0, 1])
    return html.section(
        "Lines", "They add up to the power above.", axis.plot("lines", data, layout, f"y{count}")
    )


def power_cuts(traces: Traces, line: str) -> list[Span]:
    cause = "no mains voltage" + f" on {line}" * bool(traces.lines)
    return [(round(start, 4), round(stop, 4), cause) for start, stop in traces.power_cuts.get(line, ())]


def appliances(
    traces: Traces,
    axis: TimeAxis,
    colours: Colours,
    gaps: Sequence[Span],
    truth: str = "true",
    title: str = "Appliances",
) -> Markup:
    """Return each appliance's plot, truth above estimate, since in a long run one would cover the other."""
    sides = {truth: traces.true, "estimated": traces.estimated}
    names = with_watts(traces)
    strips = {name: {side: own[name] for side, own in sides.items() if name in own} for name in names}
    bins = _USAGE_BINS // max(sum(len(strips[name]) for name in names), 1)
    headings = dict(zip(names, labels(names, 30), strict=True))

    def plot(names: Sequence[str], figure_name: str) -> Markup:
        height = left = sum(_HEADING + _STRIP * len(strips[name]) for name in names)
        data: list[PlotSpec] = []
        layout: PlotSpec = {"height": height, "annotations": []}
        for name in names:
            left -= _HEADING
            low, high = watts_range(strips[name].values())
            reach = f"down to -{amount(-low)}" if -low > high else f"up to {amount(high)}"
            heading = {"text": f"<b>{headings[name]}</b>  {reach} W", "xshift": 8 - _MARGIN["l"]}
            layout["annotations"].append(heading | {"x": 0, "y": left / height})
            for side, trace in strips[name].items():
                left -= _STRIP
                number = str(len(data) + 1) if data else ""
                fill = faint(colours[name], 0.4 if side == truth else 0.85)
                band = _band(within(trace, bins), f"y{number}", fill, side)
                data.append(band | {"grounded": True, "heading": plain(name)})
                layout[f"yaxis{number}"] = {
                    "domain": [left / height, (left + _STRIP - 3) / height],
                    "range": [low, high],
                    **{"tickvals": [(low + high) / 2], "ticktext": [side], "showgrid": False},
                    "tickfont": {"size": 11},
                }
        _shade(data, layout, gaps, [0, 1])
        return axis.plot(figure_name, data, layout, f"y{number}")

    size = math.ceil(len(names) / math.ceil(len(names) / _MOST_IN_PLOT)) if names else 1
    plots = (
        plot(names[first : first + size], f"appliances {first // size + 1}" if first else "appliances")
        for first in range(0, len(names), size)
    )
    step = max((within(trace, bins).step for name in names for trace in strips[name].values()), default=0)
    caption = f"Point at a bar for its watts: the least and most of every {step:,.6g} s."
    return html.section(title, caption, *plots)


def with_watts(traces: Traces) -> list[str]:
    """Return the appliances that drew power or were given any, in order."""
    sides = (*traces.true.items(), *traces.estimated.items())
    return sorted({name for name, trace in sides if any(watts_range([trace]))}, key=naturally)


def watts_range(traces: Iterable[Trace]) -> tuple[float, float]:
    """Return the least and most watts of some traces, and of zero."""
    watts = np.concatenate([[0], *(side for trace in traces for side in (trace.low, trace.high))])
    return float(watts[np.isfinite(watts)].min()), float(watts[np.isfinite(watts)].max())


def time_of(edge: TrueEdge | Event) -> float:
    return edge.time if isinstance(edge, Event) else edge_time(edge)


def within(trace: Trace, bins: int) -> Trace:
    while len(trace.low) > max(bins, 1):
        trace = trace.halved()
    return trace


def _band(trace: Trace, yaxis: str, colour: str, name: str) -> PlotSpec:
    """Return a trace as `bins`, which plots.js turns into an outline at the detail that the zoom needs."""
    low, high = (b64encode(side.astype("<f4").tobytes()).decode() for side in (trace.low, trace.high))
    return {
        "bins": {"start": trace.start, "step": trace.step, "low": low, "high": high},
        "name": name,
        "yaxis": yaxis,
        "mode": "lines",
        "fill": "toself",
        "fillcolor": colour,
        "line": {"color": colour, "width": 1, "simplify": False},
    }


def _marks(row: int, lane: str, edges: Sequence[TrueEdge | Event], colours: Colours) -> PlotSpec:
    """Return a row of edges as `marks`, which plots.js turns into as many triangles as can be told apart."""

    def mark(edge: TrueEdge | Event) -> list[float]:
        watts = [round(edge.delta_watts, 1)] if isinstance(edge, Event) else []
        place = round(time_of(edge), 3), int(edge.direction == "on"), kinds[edge.appliance]
        return [*place, *filter(math.isfinite, watts)]

    shown = sorted(edges, key=time_of)[:MOST_MARKS]
    kinds = {name: n for n, name in enumerate(dict.fromkeys(edge.appliance for edge in shown))}
    faulty = lane in FAULTY_LANES
    marks = {
        "row": row,
        "names": [label(name or "", 100) for name in kinds],
        "colours": [FAULT if faulty else colours[name] for name in kinds],
        "edges": list(map(mark, shown)),
    }
    return {"marks": marks, "name": lane, "yaxis": "y2", "mode": "markers", "hoverinfo": "text"}


def _shade(data: list[PlotSpec], layout: PlotSpec, gaps: Sequence[Span], domain: Sequence[float]) -> None:
    """Add the gaps to a plot, on an axis of their own over this part of its height."""
    if not gaps:
        return
    number = sum(key.startswith("yaxis") for key in layout) + 1
    layout[f"yaxis{number}"] = {"domain": domain, "range": [0, 1], "visible": False}
    style = {"fillcolor": faint(FAULT, 0.12), "line": {"color": faint(FAULT, 0.3), "width": 1}}
    spans = {"name": "not measured", "spans": list(gaps[:_MOST_GAPS]), "yaxis": f"y{number}"}
    data.append({**spans, "mode": "lines", "fill": "toself", **style})
    layout |= {"plot_bgcolor": "rgba(0,0,0,0)", "xaxis": {"showgrid": False}}  # both would cover the traces
