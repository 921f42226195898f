"""A report's panel for each mistake: its causes in words, and plots of the signal around it."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from hil.formats.labels import edge_time
from hil.formats.waveforms.runs import RECORDING
from hil.messages import Event
from hil.report import causes
from hil.report.html.page import FAULT, GREY, INK, PlotSpec, figure, html, label, labels, packed, table
from hil.scoring.mistakes import MOST_EXCERPTS, Excerpt, Mistake
from hil.scoring.result import Traces
from hil.sinks.excerpts import AFTER, BEFORE
from hil.text import plain, shell_command

RUN_COMMAND = ("hil", "detect", RECORDING, "--truth", "labels.csv")
"""What reads a run's signal, in its folder."""
_BLUE = "#2a6fb5"
_MOST_STATISTICS, _MOST_SAMPLES = 3, 640
_ROW = 130  # pixels


def explanations(
    mistakes: Sequence[Mistake],
    traces: Traces,
    events: Sequence[Event],
    rate: float,
    taught: Sequence[str] | None,
    command: Sequence[str],
) -> Markup:
    """Return the panels. The first miss, or else the first mistake, is open. `command` reads the signal."""
    explained = [
        (mistake, excerpt)
        for mistake in mistakes
        for excerpt in sorted(
            (each for each in traces.excerpts if abs(each.time - mistake.time) < 1e-6),
            key=lambda each: each.phase != mistake.phase,
        )[:1]
    ]
    opened = min(explained, key=lambda each: each[0].kind != "missed", default=(None,))[0]
    names = [*{edge.appliance or "" for _, excerpt in explained for edge in excerpt.edges}]
    short = dict(zip(names, labels(names, 20), strict=True))
    false = {each.time for each in mistakes if each.kind == "false"}
    panels = [
        html.folded(
            causes.title(mistake),
            mistake is opened,
            html.lines(list(map(plain, causes.causes(mistake, excerpt, events, false, taught)))),
            _over_time(excerpt, events, short),
            html.beside(_samples(excerpt, rate), _harmonics(excerpt)),
            html.beside(table(*causes.running(excerpt)), table(*causes.at_mistake(excerpt, mistake))),
            html.lines([], "", _saving(command, mistake.time)),
        )
        for mistake, excerpt in explained
    ]
    rest = f" Only the first {MOST_EXCERPTS} of each kind are here." if len(explained) < len(mistakes) else ""
    caption = "Open a mistake to see the signal around it. Of a folded one, only the title is printed."
    return html.section("Why", caption + rest, html.unfolding() if panels[1:] else "", *panels)


def _saving(command: Sequence[str], time: float) -> str:
    """Return the command that saves the samples around a time as a small recording."""
    span = f"--start {max(math.floor(time) - 1, 0)} --stop {math.ceil(time) + 1} --save mistake.npz"
    return shell_command([*command, *span.split()]) if command else ""


def _over_time(excerpt: Excerpt, events: Sequence[Event], short: Mapping[str, str]) -> Markup:
    """Return the power of each cycle above the statistics, with lines at true edges and marks at events."""
    origin, cycles = excerpt.time, excerpt.cycles
    broken = cycles.breaks() + 1
    middles, watts = (
        np.insert(each, broken, np.nan) for each in ((cycles.start + cycles.end) / 2, cycles.watts)
    )
    data = [_line(middles - origin, watts, "y", INK, "%{y:,.1f} W")]
    near = [each for each in events if -BEFORE < each.time - origin < AFTER and excerpt.phase in each.phases]
    if near and len(cycles):
        times = np.array([each.time for each in near])
        marks = _line(times - origin, np.interp(times, cycles.end, cycles.watts), "y", _BLUE, "%{text}")
        texts = [label(f"found: {each.appliance or 'unknown'} {each.direction}", 120) for each in near]
        symbols = ["triangle-up" if each.direction == "on" else "triangle-down" for each in near]
        data.append(marks | {"mode": "markers", "text": texts, "marker": {"symbol": symbols, "size": 11}})
    plotted = [each for each in excerpt.statistics if np.size(each.time) > 8 and not each.remark]
    titles, shapes = [f"{excerpt.phase}, watts of each cycle"], list(_true_edges(excerpt, short))
    for each in plotted[:_MOST_STATISTICS]:
        titles.append(f"{each.role}: {each.name}")
        axis, time = f"y{len(titles)}", np.asarray(each.time)
        holes = np.flatnonzero(np.diff(time) > 0.05) + 1
        time, value = (np.insert(np.asarray(own), holes, np.nan) for own in (time, each.value))
        data.append(_line(time - origin, value, axis, _BLUE, "%{y:,.3~r}"))
        if each.threshold is not None:
            line = _line([-BEFORE, AFTER], [each.threshold] * 2, axis, FAULT, "threshold %{y:,.3~r}")
            data.append(line | {"line": {"color": FAULT, "width": 1, "dash": "dash"}})
    layout: PlotSpec = {
        "height": 50 + _ROW * len(titles),
        "shapes": shapes,
        "annotations": [],
        "margin": {"t": 24},
    }
    for row, title in enumerate(titles):
        top = 1 - (row + 0.18 * bool(row)) / len(titles)
        layout[f"yaxis{row + 1 if row else ''}"] = {"domain": [1 - (row + 1) / len(titles), top]}
        layout["annotations"].append({"text": label(title, 80), "x": 0, "y": top})
        if row and (limit := plotted[row - 1].threshold) and np.max(plotted[row - 1].value) > 4 * limit > 0:
            layout[f"yaxis{row + 1}"]["range"] = [min(np.min(plotted[row - 1].value), 0), 4 * limit]
    anchor = f"y{len(titles)}" if titles[1:] else "y"
    layout["xaxis"] = {
        "title": {"text": "Seconds from the mistake"},
        "range": [-BEFORE, AFTER],
        "anchor": anchor,
    }
    return figure("around", data, layout)


def _true_edges(excerpt: Excerpt, short: Mapping[str, str]) -> Iterator[PlotSpec]:
    """Yield a line at each true edge, and one at the mistake."""
    others = (edge for edge in excerpt.edges if abs(edge_time(edge) - excerpt.time) > 1e-6)
    marks = [(edge_time(edge), GREY, f"{short[edge.appliance or '']} {edge.direction}") for edge in others]
    for time, colour, text in [*marks, (excerpt.time, FAULT, "")]:
        x = round(time - excerpt.time, 4)
        yield {
            **{"type": "line", "x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper"},
            "line": {"color": colour, "width": 1, "dash": "dot"},
            "label": {"text": text, "textposition": "end", "yanchor": "bottom", "xanchor": "right"},
        }


def _samples(excerpt: Excerpt, rate: float) -> Markup:
    if not excerpt.blocks:
        return Markup()
    first = excerpt.blocks[0].start
    current = np.full(excerpt.blocks[-1].stop - first, np.nan)
    for block in excerpt.blocks:
        current[block.start - first : block.stop - first] = block.current
    every = -(-len(current) // _MOST_SAMPLES)
    curve = _line([], current[::every], "y", INK, "%{y:,.3f} A")
    del curve["x"]
    curve |= {"x0": 1000 * (first / rate - excerpt.time), "dx": 1000 * every / rate}
    layout = {
        "height": 190,
        "xaxis": {
            "title": {"text": "Milliseconds from the mistake"},
            "zeroline": True,
            "zerolinecolor": FAULT,
        },
        "yaxis": {"title": {"text": "Current (A)"}},
    }
    return figure("samples", [curve], layout)


def _harmonics(excerpt: Excerpt) -> Markup:
    if not (found := causes.step_and_noise(excerpt)) or found.shared:
        return Markup()
    odd = np.arange(0, len(found.amperes), 2)
    bars = [
        {"type": "bar", "name": name, "x": (odd + 1).tolist(), "y": packed(1000 * amperes[odd])}
        | {"marker": {"color": colour}, "hovertemplate": "%{y:,.3~r} mA<extra></extra>"}
        for name, amperes, colour in (
            ("step", found.amperes, _BLUE),
            ("noise of a cycle", found.amperes_noise, GREY),
        )
    ]
    layout = {
        **{"height": 190, "showlegend": True, "margin": {"t": 26}},
        "xaxis": {"title": {"text": "Harmonic"}, "tickvals": (odd + 1).tolist(), "showgrid": False},
        "yaxis": {"title": {"text": "mA"}, "type": "log", "dtick": 1},
    }
    return figure("harmonics", bars, layout)


def _line(x: ArrayLike, y: ArrayLike, yaxis: str, colour: str, hover: str) -> PlotSpec:
    style = {
        "mode": "lines",
        "line": {"color": colour, "width": 1.3},
        "hovertemplate": f"{hover}<extra></extra>",
    }
    return {"x": packed(x), "y": packed(y), "yaxis": yaxis} | style
