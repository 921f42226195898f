"""The page of an appliance model."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from markupsafe import Markup

from hil.messages import Floats
from hil.report import profile_tables
from hil.report.html.page import INK, Colours, PlotSpec, figure, html, table, write_page
from hil.runs.profile import RATE, ModelProfile


def write_profile(path: Path, profile: ModelProfile) -> None:
    write_page(path, profile.name, profile_tables.facts(profile), _parts(profile))


def _parts(profile: ModelProfile) -> Iterator[Markup]:
    yield html.notes(profile.notes)
    yield html.section("Stages", profile_tables.STAGES_CAPTION, table(*profile_tables.stages_table(profile)))
    for title, caption, readings in profile_tables.courses(profile):
        last = readings.time[-1]
        unit, size = ("h", 3600) if last > 10_000 else ("min", 60) if last > 600 else ("s", 1)
        curve = _curve(readings.time / size, readings.watts, INK)
        layout = _layout(f"Time ({unit})", "Power (W)")
        yield html.section(title, caption[:1].upper() + caption[1:], figure("power", [curve], layout))
    colours = Colours(f"stage {each.stage}" for each in profile.stages)
    for stage, colour in zip(profile.stages, colours.values(), strict=True):
        current = _curve(np.arange(len(stage.current)) * 1000 / RATE, stage.current, colour)
        closed = np.arange(-1, len(stage.current))
        trajectory = _curve(stage.voltage[closed], stage.current[closed], colour)
        plots = (
            figure("current", [current], _layout("Since the voltage rose through zero (ms)", "Current (A)")),
            figure("trajectory", [trajectory], _layout("Voltage (V)", "Current (A)")),
        )
        yield html.section(
            f"Stage {stage.stage}", "Its steady current and V-I trajectory.", html.beside(*plots)
        )


def _curve(x: Floats, y: Floats, colour: str) -> PlotSpec:
    line = {"color": colour, "width": 1.4}
    return {
        "x": x.round(4).tolist(),
        "y": y.round(5).tolist(),
        "mode": "lines",
        "line": line,
        "hoverinfo": "x+y",
    }


def _layout(x: str, y: str) -> PlotSpec:
    yaxis = {"title": {"text": y}, "zeroline": True, "rangemode": "tozero"}
    return {"height": 260, "xaxis": {"title": {"text": x}}, "yaxis": yaxis}
