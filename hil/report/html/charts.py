"""The plots that sum a run up: latencies, the confusion matrix, V-I trajectories, energy and hours of use."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup

from hil.messages import Floats, Phasors
from hil.nilm.power.cycles import waves
from hil.report.html.page import FAULT, GREY, INK, Colours, PlotSpec, faint, figure, html, labels, packed
from hil.report.tables import energy_unit, naming, watts
from hil.scoring.matching import Matching
from hil.scoring.metrics import Check
from hil.scoring.result import Loop, Traces

MOST_PANELS = 24
_CURVE_POINTS = 400
_TURN = np.linspace(0, 2 * np.pi, 129)
_LEGEND = {"showlegend": True, "margin": {"t": 30}}


def latencies(matching: Matching, named: bool, checks: Sequence[Check]) -> Markup:
    timed = [pair for pair in matching.matches if pair.timed]
    if not timed:
        return Markup()
    delays = {"detect": [pair.since_edge(pair.event.detected_at) for pair in timed]}
    if named:
        delays["label"] = [pair.since_edge(pair.event.labelled_at) for pair in timed]
    found = len(matching.matches) / (len(matching.matches) + len(matching.all_missed))
    ranks = np.unique(np.linspace(0, len(timed) - 1, _CURVE_POINTS).round().astype(int))
    data: list[PlotSpec] = [
        {
            "name": name,
            "x": (1000 * np.sort(seconds)[[0, *ranks]]).round(1).tolist(),
            "y": [0, *(found * (ranks + 1) / len(timed)).round(4).tolist()],
            "mode": "lines",
            "line": {"shape": "hv", "color": colour, "width": 2},
            "hovertemplate": "%{y:.0%} within %{x:,.0f} ms<extra></extra>",
        }
        for seconds, name, colour in zip(delays.values(), ("detected", "labelled"), (INK, GREY), strict=False)
    ]
    shares = {"p50": 0.5, "p95": 0.95, "max": 1}
    limits = [
        (check, 1000 * check.limit.max, found * share)
        for check in checks
        for name, share in shares.items()
        if check.limit.max is not None and check.metric in [f"{kind}_latency_{name}" for kind in delays]
    ]
    if limits:
        own, x, y = zip(*limits, strict=True)
        marker = {"symbol": "diamond-open", "size": 9, "color": [INK if c.passed else FAULT for c in own]}
        texts = [f"{check.metric}: {check.limit} s" for check in own]
        data.append(
            {"name": "limit", "x": x, "y": y, "mode": "markers", "marker": marker}
            | {"hovertext": texts, "hoverinfo": "text"}
        )
    reach = [x for curve in data for x in curve["x"]]
    layout = _LEGEND | {
        "height": 320,
        "xaxis": {
            "title": {"text": "Since the true edge (ms)"},
            "range": [min(0, *reach), 1.05 * max(1, *reach)],
        },
        "yaxis": {"tickformat": ".0%", "range": [0, 1.04]},
    }
    caption = "The share of edges decided within each time, on the sample clock."
    caption += " The rest were missed. A limit is on the edges that were found." * (found < 1)
    if len(timed) < len(matching.matches):
        caption += f" Only {len(timed):,} of the {len(matching.matches):,} found edges could be timed."
    return html.section("Latency", caption, figure("latency", data, layout))


def confusion(matching: Matching, colours: Colours) -> Markup:
    """Return the confusion matrix, with a column of misses and a row of false alarms to count every edge."""
    pairs = [pair for pair in matching.matches if pair.edge.appliance]
    if not pairs:
        return Markup()
    unknown, missed, false = ("unknown",), ("missed",), ("false alarm",)
    counts: Counter[tuple[object, object]] = Counter(
        (pair.edge.appliance, pair.event.appliance or unknown) for pair in pairs
    )
    counts.update((edge.appliance, missed) for edge in matching.all_missed if edge.appliance)
    counts.update((false, event.appliance or unknown) for event in matching.all_false_alarms)
    names = [name for name in colours if any(name in cell for cell in counts)]
    rows = [*names, *({false} & {row for row, _ in counts})]
    columns = [*names, *(key for key in (unknown, missed) if any(key == column for _, column in counts))]
    most = max(counts.values())
    shade = {cell: (1 if cell[0] == cell[1] else -1) * (0.3 + 0.7 * n / most) for cell, n in counts.items()}
    cells = {
        "type": "heatmap",
        "z": [[round(shade.get((row, column), 0), 2) for column in columns] for row in rows],
        "text": [[str(counts[row, column] or "") for column in columns] for row in rows],
        "texttemplate": "%{text}",
        "textfont": {"size": 12},
        "colorscale": [[0, FAULT], [0.5, "#f5f6f8"], [1, "#44546a"]],
        **{"zmin": -1, "zmax": 1, "xgap": 2, "ygap": 2, "showscale": False, "hoverinfo": "skip"},
    }

    def axis(keys: Sequence[object], title: str) -> PlotSpec:
        texts = [*labels(names, 18), *(f"<i>{key[0]}</i>" for key in keys if isinstance(key, tuple))]
        return categories(texts) | {"title": {"text": title}, "showline": False, "ticks": ""}

    layout = {
        "height": max(320, 140 + 22 * len(rows)),
        "xaxis": axis(columns, "Named by the monitor") | {"autotickangles": [0, -45, -90]},
        "yaxis": axis(rows, "True") | {"autorange": "reversed"},
    }
    plot = html.scrolling(150 + 18 * len(columns), figure("confusion", [cells], layout))
    return html.section("Confusion", "Edges by appliance. Mistakes are red.", plot)


def trajectories(loops: Sequence[Loop], colours: Colours) -> list[Markup]:
    appliance = naming(loop.event for loop in loops)
    panels: dict[str, list[Loop]] = defaultdict(list)
    for loop in sorted(loops, key=lambda each: (each.event.appliance or "\uffff", each.event.stage or 0)):
        event = loop.event
        title = appliance(event) if event.appliance else f"{watts(event.delta_watts)} at {event.time:.1f} s"
        panels[title].append(loop)
    shown = list(panels.items())[:MOST_PANELS]
    titles = labels((title for title, _ in shown), 20)
    return [
        _panel(title, own, colours[own[0].event.appliance])
        for title, (_, own) in zip(titles, shown, strict=True)
    ]


def by_hour(traces: Traces, colours: Colours, truth: str = "true") -> Markup:
    """Return each appliance's mean watts in each hour of the day, if several hours were measured."""
    sides = (truth, traces.true_by_hour, 0.4), ("estimated", traces.estimated_by_hour, 1)
    used = {
        name
        for _, own, _ in sides
        for name, watts in own.items()
        if np.isfinite(watts).sum() > 2 and np.nan_to_num(watts).any()
    }
    names, plots = sorted(used, key=naturally), []
    for name, title in zip(names, labels(names, 36), strict=True):
        data = [
            {"type": "bar", "name": side, "y": packed(own[name])}
            | {"x": [f"{hour:02}:00 to {hour + 1:02}:00" for hour in range(24)]}
            | {"marker": {"color": faint(colours[name], opacity)}, "hovertemplate": "%{y:,.1f} W"}
            for side, own, opacity in sides
            if name in own
        ]
        ticks = {"tickvals": [-0.5, 5.5, 11.5, 17.5, 23.5], "ticktext": ["0", "6", "12", "18", "24 h"]}
        layout = {
            **{
                "height": 150,
                "hovermode": "x unified",
                "bargap": 0.15,
                "margin": {"t": 26, "b": 26, "l": 60},
            },
            "title": {"text": title, "font": {"size": 12, "color": INK}},
            "xaxis": ticks | {"type": "category", "range": [-0.51, 23.51], "tickangle": 0},
            "yaxis": {"ticksuffix": " W", "zeroline": True, "nticks": 4},
        }
        plots.append(figure("hours", data, layout))
    zone = f" in {traces.clock.zone}" if traces.clock and traces.clock.zone else ""
    pale = f" Faint bars, on the left, are the {truth} watts." if traces.true_by_hour else ""
    return html.section(
        "By hour of day", f"The mean power in each hour{zone}.{pale}", html.plots("wide", plots)
    )


def energy(
    true: Mapping[str, float], estimated: Mapping[str, float], colours: Colours, truth: str = "true"
) -> Markup:
    """Return a bar chart of the true and estimated watt-hours of each name."""
    names = sorted(estimated, key=lambda name: -max(estimated[name], true.get(name, 0)))
    if not any(every := [*true.values(), *estimated.values()]):
        return Markup()
    unit, size = energy_unit(every)
    data = [
        {
            "type": "bar",
            "orientation": "h",
            "y": [row for row, name in enumerate(names) if name in amounts],
            "x": [amounts[name] / size for name in names if name in amounts],
            "text": [f"{amount(amounts[name] / size)} {side}" for name in names if name in amounts],
            "marker": {"color": [faint(colours[name], opacity) for name in names if name in amounts]},
            "textfont": {"size": 11},
            # Outside, an export's text would cover the names.
            "textposition": ["auto" if amounts[name] < 0 else "outside" for name in names if name in amounts],
            **{"textangle": 0, "constraintext": "none", "cliponaxis": False, "hoverinfo": "skip"},
        }
        for side, amounts, opacity in ((truth, true, 0.4), ("estimated" if true else "", estimated, 1))
        if amounts
    ]
    layout = {
        "height": 70 + (10 + 12 * len(data)) * len(names),
        "margin": {"r": 96},
        "xaxis": {"title": {"text": f"Energy ({unit})"}},
        "yaxis": categories(labels(names, 18)) | {"autorange": "reversed"},
    }
    return figure("energy", data, layout)


def _round_tick(peak: float) -> float:
    """Return the largest number of one significant digit that `peak` reaches."""
    unit = 10.0 ** math.floor(math.log10(peak))
    return unit * math.floor(peak / unit)


def amount(value: float) -> str:
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def categories(texts: Sequence[str]) -> PlotSpec:
    """Return an axis of positions, as Plotly reads some names as numbers or dates, and merges equal ones."""
    return {
        "tickvals": list(range(len(texts))),
        "ticktext": texts,
        "showgrid": False,
        "ticklabeloverflow": "allow",
    }


def naturally(name: str) -> list[str | int]:
    """Return a key that sorts `load 2` before `load 10`."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d{1,9})", name))]


def in_sight(points: Sequence[float], ends: Sequence[float], least: float) -> tuple[float, float]:
    """Return a range for the points, and for intervals' ends as far as the points' spread or `least`."""
    low, high = min(points), max(points)
    room = max(high - low, least)
    low, high = max(min([low, *ends]), low - room), min(max([high, *ends]), high + room)
    margin = 0.1 * (high - low or least)
    return low - margin, high + margin


def arrowheads(
    axis: str, ends: Sequence[tuple[float, float]], span: tuple[float, float], colour: str
) -> PlotSpec:
    """Return a mark where each interval leaves an axis. An end has its place on the other axis first."""
    cut = [(place, int(end > span[1])) for place, end in ends if not span[0] <= end <= span[1]]
    symbols = ("arrow-down", "arrow-up") if axis == "y" else ("arrow-left", "arrow-right")
    return {
        axis: [span[side] for _, side in cut],
        "x" if axis == "y" else "y": [place for place, _ in cut],
        "marker": {"symbol": [symbols[side] for _, side in cut], "color": colour, "size": 9},
        **{"name": "cut", "mode": "markers", "hoverinfo": "skip", "cliponaxis": False},
    }


def _panel(title: str, loops: Sequence[Loop], colour: str) -> Markup:
    x = np.concatenate([_wave(loop.voltage) for loop in loops])
    y = np.concatenate([_wave(loop.current) for loop in loops])
    volts, amperes = (_round_tick(round(float(np.nanmax(abs(values))), 4) or 1) for values in (x, y))
    curve = {
        "x": packed(x),
        "y": packed(y),
        "mode": "lines",
        "line": {"color": faint(colour, 0.8), "width": 1.2},
        "hovertemplate": "%{x:.0f} V, %{y:.3f} A<extra></extra>",
    }
    axis = {"showgrid": False, "zeroline": True, "showline": False, "ticks": ""}
    layout = {
        "height": 170,
        "title": {"text": title, "font": {"size": 12, "color": INK}, "xref": "paper"},
        "margin": {"l": 50, "r": 22, "t": 28, "b": 24},
        "font": {"size": 10},
        "xaxis": axis | {"ticksuffix": " V", "tickvals": [-volts, volts], "tickangle": 0},
        "yaxis": axis | {"ticksuffix": " A", "tickvals": [-amperes, amperes]},
    }
    return figure("trajectory", [curve], layout)


def _wave(phasors: Phasors) -> Floats:
    """Return one cycle of a waveform, without the sensor's offset, and a NaN that ends its line."""
    return np.append(np.nan_to_num(waves(np.append(0, phasors[1:]), _TURN)), np.nan)
