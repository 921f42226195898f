"""The page of a sweep: each metric against what was varied."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from markupsafe import Markup

from hil.experiments.sweep.result import Combination, MeanEstimate, Sweep, value_text
from hil.report.html.charts import categories
from hil.report.html.page import FAULT, INK, Colours, PlotSpec, figure, html, label, table, write_page
from hil.report.sweep_tables import (
    appliance_means,
    breakages,
    columns,
    paired_changes,
    remarks,
    sweep_facts,
    sweep_tally,
)
from hil.scoring.metrics import is_latency, is_share

_PASSED = "runs passed"
_DODGE = 0.3  # of the space between two values, over which the lines' points spread


def write_sweep(path: Path, sweep: Sweep) -> None:
    write_page(path, sweep.scenario, sweep_facts(sweep), _sweep(sweep))


def _sweep(sweep: Sweep) -> Iterator[Markup]:
    yield html.verdict(sweep.verdict, sweep_tally(sweep))
    yield html.notes([*breakages(sweep), *remarks(sweep)])
    if sweep.varied:
        yield _metrics(sweep)
    varied = {name: [value_text(each.values[name]) for each in sweep.combinations] for name in sweep.varied}
    figures = {header: [str(cell).splitlines() for cell in cells] for header, cells in columns(sweep).items()}
    rows = zip(*varied.values(), *figures.values(), strict=True)
    yield html.section("Combinations", "Each mean is above its interval.", table([*varied, *figures], rows))
    line, cells = paired_changes(sweep)
    yield html.section("Changes", "", html.notes(filter(None, [line])), table(*cells))
    yield html.section("Scores by appliance", "Means over seeds.", table(*appliance_means(sweep)))


def _metrics(sweep: Sweep) -> Markup:
    across = max(sweep.varied, key=lambda name: (_numeric(sweep.varied[name]), len(sweep.varied[name])))
    lines: dict[str, list[Combination]] = defaultdict(list)
    for each in sweep.combinations:
        others = (f"{name}={value_text(value)}" for name, value in each.values.items() if name != across)
        lines[", ".join(others)].append(each)
    colours = Colours(lines)
    colours[""] = INK
    metrics = [
        m for m in sweep.shown_metrics if any(each.estimates[m].measured for each in sweep.combinations)
    ]
    caption = "Means over seeds, with 95% confidence intervals where seeds differ. A dashed line is a limit."
    return html.section(
        "Metrics",
        caption,
        html.key({name: colours[name] for name in lines if name}),
        html.plots("wide", [_plot(sweep, metric, across, lines, colours) for metric in (_PASSED, *metrics)]),
    )


def _plot(
    sweep: Sweep, metric: str, across: str, lines: dict[str, list[Combination]], colours: Colours
) -> Markup:
    """Return a metric's plot, with values evenly spaced in the given order. Only numbers get a line."""
    values = sweep.varied[across]
    scale, unit = (1000, " (ms)") if is_latency(metric) else (100, " (%)") if metric == _PASSED else (1, "")
    data = []
    for number, (name, own) in enumerate(lines.items()):
        shift = _DODGE * ((number + 0.5) / len(lines) - 0.5)
        estimates = [each.pass_rate if metric == _PASSED else each.estimates[metric] for each in own]
        data.append(
            _points(estimates, scale, colours[name])
            | {"x": [place + shift for place in range(len(own))], "name": label(name, 60)}
            | {"mode": "lines+markers" if _numeric(values) else "markers"}
        )
    limits = [each.expect[metric] for each in sweep.combinations if metric in each.expect]
    ends = {end for limit in limits for end in (limit.min, limit.max) if end is not None}
    span = [-0.5, len(values) - 0.5]
    style = {"mode": "lines", "line": {"color": FAULT, "width": 1, "dash": "dash"}, "hoverinfo": "skip"}
    layout = {
        "height": 250,
        "title": {"text": label(metric, 48) + unit, "font": {"size": 13, "color": INK}},
        "margin": {"t": 34},
        "xaxis": categories([label(value_text(value), 20) for value in values])
        | {"title": {"text": label(across, 48)}, "range": span},
        "yaxis": _possible(metric),
    }
    return figure(
        metric, [*({"x": span, "y": [scale * end] * 2} | style for end in sorted(ends)), *data], layout
    )


def _possible(metric: str) -> PlotSpec:
    """Return an axis of possible values. Plotly would centre a flat line, and reach a share of 2 or -1."""
    if metric == _PASSED:
        return {"range": [-5, 105]}
    return {"autorangeoptions": {"clipmax": 1.04} if is_share(metric) else {"include": 0, "clipmin": -0.04}}


def _points(estimates: Sequence[MeanEstimate], scale: float, colour: str) -> PlotSpec:
    def reach(start: float | None, end: float | None) -> float | None:
        return None if start is None or end is None else scale * (end - start)

    return {
        "y": [reach(0, each.mean) for each in estimates],
        "error_y": {
            "array": [reach(each.mean, each.high) for each in estimates],
            "arrayminus": [reach(each.low, each.mean) for each in estimates],
            **{"thickness": 1.2, "width": 3},
        },
        "marker": {"color": colour, "size": 7},
        "cliponaxis": False,
        "line": {"color": colour, "width": 1.5},
        "hovertemplate": "%{y:.4~g}<extra></extra>",
    }


def _numeric(values: Sequence[object]) -> bool:
    """Return whether they are numbers that only rise or only fall."""
    numbers = [value for value in values if isinstance(value, int | float) and math.isfinite(value)]
    return len(numbers) == len(values) and sorted(numbers) in (numbers, numbers[::-1])
