"""The commands for meter tables: `train` and `disaggregate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hil
from hil import report
from hil.cli import options
from hil.cli.output import progress_bar, show


@options.reading_tables
def train(
    table: Annotated[Path, Argument(metavar="TABLE", help="Meter readings: the mains and submeters.")],
    out: Annotated[Path, Option(metavar="MODEL", help="Keep the model here.")],
    method: Annotated[str | None, Option(metavar="NAME", help="One of the methods in `hil list`.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="One of the method's settings in `hil list`. May repeat."),
    ] = None,
    period: Annotated[
        float | None, Option(metavar="SECONDS", help="Average the readings first, to suit a slower meter.")
    ] = None,
    split: Annotated[
        str | None,
        Option(metavar="SHARE|TIME", help="Score on the last share of the readings, or from this time on."),
    ] = None,
    plugin: options.PluginOption = None,
    as_json: options.JsonOption = False,
    **layout: Any,
) -> None:
    """Learn a home from its mains and submeters."""
    chosen = options.parsed(settings)
    with progress_bar(table.name) as progress:
        training = hil.train(
            table,
            out,
            method=method,
            set=chosen,
            period=period,
            split=split,
            plugin=plugin,
            progress=progress,
            **layout,
        )
    show(training, as_json, report.table_json, report.show_training)


@options.reading_tables
def disaggregate(
    table: Annotated[Path, Argument(metavar="TABLE", help="Meter readings: the mains, at least.")],
    model: Annotated[Path, Option("--model", metavar="MODEL", help="A model from `hil train`.")],
    out: Annotated[Path | None, Option(metavar="CSV", help="Keep each reading's watts here.")] = None,
    plugin: options.PluginOption = None,
    page: options.ReportOption = None,
    streaming: Annotated[
        bool, Option("--streaming", help="Look only five readings ahead, as a monitor does.")
    ] = False,
    force: Annotated[bool, Option("--force", help="Go on although the model does not fit the home.")] = False,
    as_json: options.JsonOption = False,
    **layout: Any,
) -> None:
    """Split a home's mains into appliances, scored by any submeters."""
    with progress_bar(table.name) as progress:
        result = hil.disaggregate(
            table,
            model,
            plugin=plugin,
            out=out,
            report=page,
            streaming=streaming,
            force=force,
            progress=progress,
            **layout,
        )
    show(result, as_json, report.table_json, report.show_disaggregation)
