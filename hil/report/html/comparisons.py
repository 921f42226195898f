"""The page of a comparison: each change with its interval, and the new mistakes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from markupsafe import Markup

from hil.report import comparison_tables as parts
from hil.report.html.charts import categories
from hil.report.html.page import FAULT, GREY, INK, figure, html, label, table, write_page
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
    yield html.section("Changes", f"New less old. {parts.LEGEND}", html.plots("wide", plots))
    for title, cells in parts.change_tables(comparison, every=True):
        yield html.section(title, "", table(*cells))
    runs = parts.regression_lines(comparison.regressions[:_MOST_MISTAKES])
    listed = (html.lines(mistakes, run, command) for run, mistakes, command in runs)
    yield html.section("New mistakes", parts.regression_tally(comparison, _MOST_MISTAKES), *listed)


def _plot(title: str, changes: Sequence[Change]) -> Markup:
    scale = 1000 if is_latency(changes[0].metric) else 1
    data = [
        {
            "x": [scale * (each.new - each.old)],
            "y": [row],
            "mode": "markers",
            "marker": {"color": _COLOURS.get(each.judgement, GREY), "size": 9},
            "error_x": {"array": [0 if each.high is None else scale * (each.high - each.new + each.old)]},
            "hovertemplate": f"%{{x:+.4~g}}, {each.judgement}<extra></extra>",
            "cliponaxis": False,
        }
        for row, each in enumerate(changes)
    ]
    layout = {
        "height": 90 + 26 * len(changes),
        "title": {"text": title, "font": {"size": 13, "color": INK}},
        "margin": {"t": 34},
        "xaxis": {"zeroline": True, "zerolinecolor": GREY, "rangemode": "tozero", "nticks": 5},
        "yaxis": categories([label(each.metric) for each in changes]) | {"range": [len(changes) - 0.5, -0.5]},
    }
    return figure(title, data, layout)
