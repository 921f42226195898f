"""The page of a comparison: each change with its interval, and the new mistakes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from markupsafe import Markup

from hil.report import comparison_tables as parts
from hil.report.html.charts import amount, arrowheads, categories, in_sight
from hil.report.html.page import FAULT, GREY, INK, PlotSpec, figure, html, label, table, write_page
from hil.scoring.comparison import Comparison
from hil.scoring.metrics import is_latency, is_share
from hil.scoring.paired import Change

_MOST_MISTAKES = 2000
_COLOURS = {"worse": FAULT, "better": "#1b7a4b"}


def write_comparison(path: Path, comparison: Comparison | str) -> None:
    """Write a comparison's page, or that of the reason why there is none."""
    if isinstance(comparison, str):
        write_page(path, "Comparison", "", [html.verdict("error", comparison)])
    else:
        write_page(path, "Comparison", parts.comparison_facts(comparison), comparison_parts(comparison))


def comparison_parts(comparison: Comparison) -> Iterator[Markup]:
    yield html.verdict(parts.VERDICTS[comparison.verdict], comparison.reason, comparison.verdict)
    yield html.notes([*parts.problem_lines(comparison), *comparison.notes])
    yield html.section("Played with", "", html.lines(comparison.differences))
    kinds: dict[str, list[Change]] = {"Edges of a run": [], "Shares": [], "Latency (ms)": []}
    for each in parts.pooled(comparison.changes):
        if each.metric != "lost_samples":
            kinds[[*kinds][2 if is_latency(each.metric) else is_share(each.metric)]].append(each)
    plots = [_plot(title, own) for title, own in kinds.items() if own]
    caption = f"New less old. {parts.LEGEND} An arrowhead ends an interval that leaves its plot."
    yield html.section("Changes", caption, html.plots("wide", plots))
    for title, cells in parts.change_tables(comparison, every=True):
        yield html.section(title, "", table(*cells))
    runs = parts.regression_lines(comparison.regressions[:_MOST_MISTAKES])
    listed = (html.lines(mistakes, run, command) for run, mistakes, command in runs)
    yield html.section("New mistakes", parts.regression_tally(comparison, _MOST_MISTAKES), *listed)


def _plot(title: str, changes: Sequence[Change]) -> Markup:
    scale = 1000 if is_latency(changes[0].metric) else 1
    steps = [scale * (each.new - each.old) for each in changes]
    ends = [[scale * end for end in (each.low, each.high) if end is not None] for each in changes]
    reach = [end for both in ends for end in both]
    least = max(map(abs, steps)) or max(map(abs, reach), default=0) or 1
    span, data = in_sight([0, *steps], reach, least), list[PlotSpec]()
    for row, (each, step, both) in enumerate(zip(changes, steps, ends, strict=True)):
        colour, (low, high) = _COLOURS.get(each.judgement, GREY), both or (step, step)
        interval = f" ({amount(low)} to {amount(high)})" if both else ""
        point = {
            **{"x": [step], "y": [row], "mode": "markers+text", "marker": {"color": colour, "size": 9}},
            **{
                "text": [amount(step) if step else ""],
                "textposition": "top center",
                "textfont": {"size": 10},
            },
            "cliponaxis": False,
            "error_x": {"array": [high - step], "arrayminus": [step - low]},
            "hovertemplate": f"{amount(step)}{interval}, {each.judgement}<extra></extra>",
        }
        data += [point, arrowheads("x", [(row, end) for end in both], span, colour)]
    layout = {
        "height": 90 + 30 * len(changes),
        "title": {"text": title, "font": {"size": 13, "color": INK}},
        "margin": {"t": 34},
        "xaxis": {"zeroline": True, "zerolinecolor": GREY, "range": span, "nticks": 5},
        "yaxis": categories([label(each.metric) for each in changes]) | {"range": [len(changes) - 0.5, -0.8]},
    }
    return figure(title, data, layout)
