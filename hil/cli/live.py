"""The commands for real equipment: `monitor`, `rig init` and `rig check`."""

import json
import os
import sys
import threading
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

import hil
from hil import report
from hil.cli import options
from hil.cli.output import show
from hil.errors import RigError
from hil.text import marked_dry

app = Typer(no_args_is_help=True, rich_markup_mode=None, help="Set a real bench up, and look it over.")


@options.reading_either
def monitor(
    source: Annotated[
        str | None,
        Argument(
            metavar="[ADDRESS|FILE|SCENARIO]",
            help="mqtt://USER@HOST:PORT/TOPIC: a meter's watts (with --model), or another monitor's samples. "
            "Or a recording, a run's folder, a meter table or a scenario, to play at its own pace.",
        ),
    ] = None,
    rig: Annotated[
        Path | None, Option(metavar="RIG.yaml", help="Measure with this rig's DAQ. Nothing is switched.")
    ] = None,
    dry_run: options.DryRunOption = False,
    fail: options.FailOption = None,
    rate: Annotated[
        float | None, Option(metavar="HZ", help="The DAQ's sample rate: 6250. Or a recording's.")
    ] = None,
    speed: Annotated[
        float | None, Option(metavar="FACTOR", help="Play a file or scenario this many times faster.")
    ] = None,
    library: options.LibraryFile = None,
    settings: options.MethodSettings = None,
    plugin: options.PluginOption = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="For a meter: what `hil train` learned.")
    ] = None,
    field: Annotated[
        str | None,
        Option(metavar="PATH", help="Where the watts are in the meter's JSON, as in SML.Power or L1,L2."),
    ] = None,
    unit: Annotated[
        str | None, Option(metavar="W|kW", help="What the meter sends: W. A table's may also be energy.")
    ] = None,
    silence: Annotated[
        float | None,
        Option(metavar="SECONDS", help="A meter that is silent for longer leaves a gap: 3 model periods."),
    ] = None,
    publish: Annotated[
        str | None, Option(metavar="ADDRESS", help="Publish events, watts and kWh under this topic.")
    ] = None,
    home_assistant: Annotated[
        bool, Option("--home-assistant", help="Announce what is published to Home Assistant.")
    ] = False,
    send_samples: Annotated[
        str | None, Option(metavar="ADDRESS", help="Publish the samples, for a monitor elsewhere.")
    ] = None,
    ca_file: options.CaFileOption = None,
    duration: Annotated[float | None, Option(metavar="SECONDS", help="Stop after this long.")] = None,
    live: options.LiveOption = False,
    port: options.PortOption = None,
    as_json: options.JsonOption = False,
    **layout: Any,
) -> None:
    """Watch a rig or a meter live, or play a recording or a scenario as if it were."""
    fail = fail or []
    keywords = {
        name: value for name, value in locals().items() if name not in ("settings", "as_json", "layout")
    }
    keywords["live"] = options.live_or_port(live, keywords.pop("port"))

    console = report.new_console()
    view = report.live_view if console.is_interactive else report.plain_lines
    stop = threading.Event()

    def show_update(update: "hil.Update") -> None:
        try:
            tell(update)
        except BrokenPipeError:  # the reader, such as `head`, has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            stop.set()

    with nullcontext(_print_json) if as_json else view(console) as tell:
        hil.monitor(**keywords, **layout, set=options.parsed(settings), tell=show_update, stop=stop)


def _print_json(update: "hil.Update") -> None:
    print(report.update_json(update), flush=True)


@app.command()
def init(
    scenario: options.ScenarioArgument,
    seed: options.SeedOption = None,
    settings: options.ScenarioSettings = None,
) -> None:
    """Print a commented rig file to start from."""
    print(hil.init_rig(scenario, seed=seed, set=options.parsed(settings)), end="")


@app.command()
def check(
    rig: Annotated[Path, Argument(metavar="RIG.yaml", help="The rig file.")],
    switch: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Switch everything off, then this on for about 3 s. May repeat."),
    ] = None,
    prove_watchdog: Annotated[
        str | None,
        Option(metavar="LAMP", help="Switch this lamp on from a child process, kill that, and time the off."),
    ] = None,
    loop: Annotated[
        bool, Option("--loop", help="Drive the analogue outputs, and measure them on the inputs.")
    ] = False,
    dry_run: options.DryRunOption = False,
    fail: options.FailOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Measure the mains and reach every switch. Switches nothing unless asked."""
    found = hil.check_rig(
        rig, switch=switch or (), prove_watchdog=prove_watchdog, loop=loop, dry_run=dry_run, fail=fail or ()
    )
    show(found, as_json, lambda found: json.dumps(asdict(found)), report.show_rig)
    if found.problems:
        problems = "\n".join(found.problems)
        raise RigError(marked_dry(problems) if dry_run else problems)
