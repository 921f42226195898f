"""The commands that say what ships with the package: `list`, `show` and `schema`."""

import json
from typing import Annotated

from typer import Argument

import hil
from hil import report
from hil.cli import options, output


def list_bundled(plugin: options.PluginOption = None) -> None:
    """Show the bundled scenarios, appliance models and algorithms."""
    console, bundled = report.new_console(), hil.list_bundled(plugin)
    console.print(report.table(["Scenario", ""], bundled["scenarios"].items()))
    report.show_table(console, ["Appliance model", ""], bundled["appliance_models"].items())
    algorithms = (
        ["" if rank else role, name if rank or role in ("filter", "sink") else f"{name} (default)", settings]
        for role in ("filter", "detector", "identifier", "disaggregator", "method", "sink")
        for rank, (name, settings) in enumerate(bundled[f"{role}s"].items())
    )
    report.show_table(console, ["Role", "Algorithm", "Settings"], algorithms)


def show(
    model: Annotated[str, Argument(metavar="MODEL", help="An appliance model's file or bundled name.")],
    as_json: options.JsonOption = False,
    page: options.ReportOption = None,
) -> None:
    """Measure and plot one start and stop of an appliance model."""
    output.show(hil.show(model, report=page), as_json, report.profile_json, report.show_profile)


def schema(
    kind: Annotated[str, Argument(metavar="KIND", help="scenario, appliance or rig.")] = "scenario",
) -> None:
    """Print a file's JSON Schema, for an editor's completion."""
    print(json.dumps(hil.schema(kind), indent=2))
