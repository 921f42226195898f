"""The command `run`."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import hil
from hil import report
from hil.cli import options
from hil.cli.output import complain, progress_bar, show
from hil.errors import HilError, InputError, RigError

EXIT_STATUS = {"pass": 0, "fail": 1, "error": 3}


def run(
    scenarios: Annotated[list[str], Argument(metavar="SCENARIO", help="Files, folders or bundled names.")],
    seed: options.SeedOption = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Replace a key, as in sensor.snr_db=20. May repeat."),
    ] = None,
    plugin: options.PluginOption = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the result, signal, labels and what was learned here.")
    ] = None,
    as_json: options.JsonOption = False,
    junit: Annotated[Path | None, Option(metavar="FILE.xml", help="Write the verdicts as JUnit XML.")] = None,
    realtime: Annotated[
        bool, Option("--realtime", help="Pace the run, and report wall-clock latency.")
    ] = False,
    library: Annotated[
        Path | None,
        Option("--library", metavar="LIBRARY", help="A signature library or, for a smart meter, a model."),
    ] = None,
    rig: Annotated[
        Path | None, Option("--rig", metavar="RIG.yaml", help="Play on this real bench, switching mains.")
    ] = None,
    replay: Annotated[
        Path | None,
        Option(metavar="RECORDING", help="Judge this recording, or --out folder, in place of playing."),
    ] = None,
    mqtt: Annotated[
        str | None,
        Option(metavar="URL", help="Test the detector that answers at mqtt[s]://USER@HOST:PORT/TOPIC."),
    ] = None,
    ca_file: Annotated[
        Path | None, Option(metavar="FILE", help="The certificate that signed the MQTT broker's.")
    ] = None,
) -> None:
    """Play scenarios and judge them."""
    play = partial(
        hil.run,
        traces=False,
        library=library,
        realtime=realtime,
        rig=rig,
        replay=replay,
        mqtt=mqtt,
        ca_file=ca_file,
    )
    with _reporting(junit, on_rig=rig is not None) as add_to_junit:
        loaded = hil.load(*scenarios, seed=seed, set=options.parsed(settings), rig=rig, plugin=plugin)
        several = len(loaded) > 1
        results = []
        folders = [out / name if out and several else out for name in _subfolders([s.name for s in loaded])]
        for scenario, kept in zip(loaded, folders, strict=True):  # before anything switches
            if kept:
                report.check_free(kept, meter=bool(scenario.settings.sensor.period))
        for scenario, folder in zip(loaded, folders, strict=True):
            try:
                with progress_bar(scenario.name) as progress:
                    result = play(scenario, out=folder, progress=progress)
            except HilError as error:
                if rig is None or isinstance(error, InputError):
                    raise
                from hil.runs.play import judge
                from hil.sinks.scorer import Scorer

                result = judge(scenario, Scorer(), None, error)
            results.append(result)
            try:
                add_to_junit(result)
                show(result, as_json, report.result_json, report.show_result)
                print(end="\n\n" if several and not as_json else "")
            finally:  # the error may say that a heater is still on, and a closed pipe must not hide that
                if result.error:
                    complain(f"{result.scenario}: {result.error}")
            if result.error and rig and (unplayed := loaded[len(results) :]):
                complain(f"not played on a broken rig: {', '.join(each.name for each in unplayed)}")
                break
    if several and not as_json:
        report.show_tally(report.new_console(), results)
    raise Exit(max(EXIT_STATUS[result.verdict] for result in results))


@contextmanager
def _reporting(junit: Path | None, on_rig: bool) -> Iterator[Callable[["hil.Result"], None]]:
    if junit is None:
        yield lambda result: None
        return

    played = False
    try:
        with report.junit_report(junit, report.result_text) as add_to_junit:
            yield add_to_junit
            played = True
    except InputError as error:
        if played and on_rig:  # exit 2 would say that nothing was switched
            raise RigError(str(error)) from error
        raise


def _subfolders(names: Sequence[str]) -> Iterator[str]:
    """Yield a folder name for each, safe on any system and distinct even where it ignores letter case."""
    taken: set[str] = set()
    for name in names:
        safe = re.sub(r"[^\w-]", "_", name)[:100]
        choices = (f"{safe}-{number}" if number > 1 else safe for number in count(1))
        choice = next(choice for choice in choices if choice.casefold() not in taken)
        taken.add(choice.casefold())
        yield choice
