"""The page of a sweep: each metric against what was varied."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from markupsafe import Markup

from hil.experiments.sweep.result import Combination, Sweep
from hil.messages import Floats
from hil.report.html.charts import amount, arrowheads, categories, in_sight
from hil.report.html.page import FAULT, INK, Colours, PlotSpec, figure, html, label, labels, table, write_page
from hil.report.sweep_tables import (
    appliance_means,
    breakages,
    columns,
    failures,
    paired_changes,
    remarks,
    sweep_facts,
    sweep_tally,
)
from hil.scoring.metrics import is_latency, is_share
from hil.text import value_text

_MOST_FAILURES, _MOST_LABELS = 100, 12
_PASSED = "runs passed"
_DODGE = 0.3  # of the space between two values, over which the lines' points spread


def write_sweep(path: Path, sweep: Sweep) -> None:
    write_page(path, sweep.scenario, sweep_facts(sweep), _sweep(sweep))


def _sweep(sweep: Sweep) -> Iterator[Markup]:
    yield html.verdict(sweep.verdict, sweep_tally(sweep))
    yield html.notes([*breakages(sweep), *remarks(sweep)])
    if sweep.varied:
        yield _metrics(sweep)
    yield html.section("Combinations", "Each mean is above its interval.", table(*combinations_table(sweep)))
    tally, failed = failures(sweep, _MOST_FAILURES)
    yield html.section(
        "Failed runs", tally, *(html.lines([why], run, command) for run, why, command in failed)
    )
    line, (headers, rows) = paired_changes(sweep)
    changed = ([[metric, f"{of} against {against}"], *rest] for of, against, metric, *rest in rows)
    yield html.section("Changes", "", html.notes(filter(None, [line])), table(headers[2:], changed))
    (headers, means), keys = appliance_means(sweep), len(sweep.varied) + 1
    lines = ([str(cell).splitlines() for cell in row[keys:]] for row in means)
    keyed = (
        [[row[0], ", ".join(map(str, row[1:keys]))], *own] for row, own in zip(means, lines, strict=True)
    )
    yield html.section(
        "Scores by appliance", "Means over seeds.", table([", ".join(headers[:keys]), *headers[keys:]], keyed)
    )


def combinations_table(sweep: Sweep) -> tuple[list[str], list[tuple[object, ...]]]:
    """Return the headers and rows. The varied values share the first column, which stays in sight."""
    names = [", ".join(map(value_text, each.values.values())) for each in sweep.combinations]
    figures = {header: [str(cell).splitlines() for cell in cells] for header, cells in columns(sweep).items()}
    return [", ".join(sweep.varied), *figures], list(zip(names, *figures.values(), strict=True))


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
    caption = (
        "Means over seeds, with 95% confidence intervals where seeds differ. "
        "An arrowhead ends one that leaves its plot. A dashed line is a limit."
    )
    titles = dict(zip([_PASSED, *metrics], labels([_PASSED, *metrics], 36), strict=True))
    return html.section(
        "Metrics",
        caption,
        html.key({name: colours[name] for name in lines if name}),
        html.plots("wide", [_plot(sweep, *each, across, lines, colours) for each in titles.items()]),
    )


def _plot(
    sweep: Sweep, metric: str, title: str, across: str, lines: dict[str, list[Combination]], colours: Colours
) -> Markup:
    """Return a metric's plot, with values evenly spaced in the given order. Only numbers get a line."""
    values = sweep.varied[across]
    scale, unit = (1000, " (ms)") if is_latency(metric) else (100, " (%)") if metric == _PASSED else (1, "")

    def scaled(combination: Combination) -> list[float]:
        own = combination.pass_rate if metric == _PASSED else combination.estimates[metric]
        return [math.nan if value is None else scale * value for value in (own.mean, own.low, own.high)]

    limits = [each.expect[metric] for each in sweep.combinations if metric in each.expect]
    bounds = sorted({scale * end for limit in limits for end in (limit.min, limit.max) if end is not None})
    span = _span(metric, np.array(list(map(scaled, sweep.combinations))), bounds)
    places = [-0.5, len(values) - 0.5]
    style = {"mode": "lines", "line": {"color": FAULT, "width": 1, "dash": "dash"}, "hoverinfo": "skip"}
    data: list[PlotSpec] = [{"x": places, "y": [bound] * 2} | style for bound in bounds]
    mode = "markers" + "+lines" * _numeric(values) + "+text" * (len(sweep.combinations) <= _MOST_LABELS)
    cuts = []
    for number, (name, own) in enumerate(lines.items()):
        x = [place + _DODGE * ((number + 0.5) / len(lines) - 0.5) for place in range(len(own))]
        figures = list(map(scaled, own))
        side = "left" if number < len(lines) // 2 else "right"
        data.append(
            _points(own, figures, colours[name]) | {"x": x, "mode": mode, "textposition": f"top {side}"}
        )
        ends = [
            (at, end) for at, (_, *both) in zip(x, figures, strict=True) for end in both if math.isfinite(end)
        ]
        cuts.append(arrowheads("y", ends, span, colours[name]))
    layout = {
        "height": 250,
        "title": {"text": title + unit, "font": {"size": 13, "color": INK}},
        "margin": {"t": 38},
        "xaxis": categories(labels(map(value_text, values), 20))
        | {"title": {"text": label(across, 48)}, "range": places, "autotickangles": [0, -45, -90]},
        "yaxis": {"range": span},
    }
    return figure(metric, [*data, *(cut for cut in cuts if cut["x"])], layout)


def _span(metric: str, figures: Floats, limits: Sequence[float]) -> tuple[float, float]:
    """Return an axis for rows of a mean and its interval, which reaches no impossible value."""
    if metric == _PASSED:
        return -5, 105
    means, ends = (own[np.isfinite(own)].tolist() for own in (figures[:, 0], figures[:, 1:]))
    points = [*means, *limits, *([] if is_share(metric) else [0])]
    low, high = in_sight(points, ends, 0.05 if is_share(metric) else max(map(abs, points)) or 1)
    return low, min(high, 1 + 0.08 * (high - low)) if is_share(metric) else high


def _points(combinations: Sequence[Combination], figures: Sequence[Sequence[float]], colour: str) -> PlotSpec:
    def known(values: Iterable[float]) -> list[float | None]:
        return [None if math.isnan(value) else value for value in values]

    hints = [
        "<br>".join(label(f"{key}={value_text(value)}", 80) for key, value in each.values.items())
        + f"<br><b>{amount(mean)}</b>"
        + ("" if math.isnan(low) else f" ({amount(low)} to {amount(high)})")
        for each, (mean, low, high) in zip(combinations, figures, strict=True)
    ]
    return {
        "y": known(mean for mean, _, _ in figures),
        "error_y": {
            "array": known(high - mean for mean, _, high in figures),
            "arrayminus": known(mean - low for mean, low, _ in figures),
            **{"thickness": 1.2, "width": 3},
        },
        "text": [amount(mean) for mean, _, _ in figures],
        "textfont": {"color": colour, "size": 11},
        "marker": {"color": colour, "size": 7},
        "line": {"color": colour, "width": 1.5},
        **{"hovertext": hints, "hoverinfo": "text", "cliponaxis": False},
    }


def _numeric(values: Sequence[object]) -> bool:
    """Return whether they are numbers that only rise or only fall."""
    numbers = [value for value in values if isinstance(value, int | float) and math.isfinite(value)]
    return len(numbers) == len(values) and sorted(numbers) in (numbers, numbers[::-1])
