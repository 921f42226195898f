"""Loading and playing scenarios."""

from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from typing import Any, ParamSpec

from hil.api.arguments import (
    Plugins,
    as_home,
    as_library,
    as_sinks,
    dry_failures,
    listed_plugins,
    offering,
)
from hil.api.checking import checked
from hil.api.testbeds import Setup, rig_for
from hil.api.watching import Live, watched
from hil.errors import InputError, option
from hil.formats.home_model import StoredHome
from hil.formats.labels import AnyLabels
from hil.formats.waveforms.reading import AnyRecording
from hil.nilm.identify.library import Library
from hil.protocols import Sink
from hil.runs.play import play
from hil.runtime import run_in_thread
from hil.scenario.loading import AnyScenario, Scenario, load_scenarios
from hil.scoring.result import Result
from hil.sinks.collectors import Progress

P = ParamSpec("P")


@checked
def load(
    *scenarios: AnyScenario,
    seed: int | None = None,
    set: Mapping[str, object] | None = None,
    rig: str | Path | None = None,
    dry_run: bool = False,
    plugin: Plugins = None,
) -> list[Scenario]:
    """Return the scenarios of files, folders, bundled names or mappings, checked and ready to play.

    `set` replaces dotted keys, as in `{"sensor.snr_db": 20}`. Given a `rig` file, it refuses what that rig
    cannot play, in a `dry_run` if that is given. `plugin` gives files, programs or classes, which take the
    roles for which the pipeline names nothing else; the scenarios carry them from then on.
    """
    plugin = listed_plugins(plugin)
    with offering(plugin) as plugins:
        loaded = load_scenarios(scenarios, {**(set or {}), **({} if seed is None else {"seed": seed})})
    meters = [each.name for each in loaded if each.settings.sensor.period]
    if meters and (unfit := [each for each in plugins if each.role not in ("method", "sink")]):
        raise InputError(f"{meters[0]} has a smart meter, and the {unfit[0]} reads waveforms")
    if rig is not None:
        rig_for(loaded, rig, dry_run)
    return [replace(each, provenance=each.provenance.with_options(plugin=plugin)) for each in loaded]


def one_scenario(
    scenario: AnyScenario | Scenario,
    seed: int | None,
    set: Mapping[str, object] | None,
    plugin: Plugins = None,
) -> Scenario:
    """Return the scenario that a function was given, loaded if it is not yet."""
    if isinstance(scenario, Scenario):
        if seed is not None or set or plugin:
            raise InputError("this scenario is already loaded; give `seed`, `set` and `plugin` to `hil.load`")
        return scenario
    loaded, *others = load(scenario, seed=seed, set=set, plugin=plugin)
    if others:
        raise InputError(f"{scenario} holds several scenarios; give one of them")
    return loaded


@checked
def run(
    scenario: AnyScenario | Scenario,
    *,
    seed: int | None = None,
    set: Mapping[str, object] | None = None,
    plugin: Plugins = None,
    sinks: Iterable[Sink] = (),
    library: str | Path | Library | StoredHome | None = None,
    out: str | Path | None = None,
    realtime: bool = False,
    rig: str | Path | None = None,
    dry_run: bool = False,
    fail: str | Iterable[str] = (),
    replay: AnyRecording | None = None,
    start: float | None = None,
    stop: float | None = None,
    truth: AnyLabels | None = None,
    mqtt: str | None = None,
    ca_file: str | Path | None = None,
    serial: str | None = None,
    baud: int | None = None,
    live: Live = False,
    progress: Progress | None = None,
    traces: bool = True,
) -> Result:
    """Play one scenario, and return its result. `progress` is told the share that is done.

    `sinks` are your own, which see the run beside ours. With `mqtt`, as in `mqtt://host/topic`, a program
    there is the detector. Without `traces` the result holds no power or usage over time, which saves time.
    A `dry_run` plays the `rig` on the virtual bench, which can be told to `fail`, as in `"stuck:HD@35"`.
    Of a `replay`, only the seconds from `start` up to `stop` count.
    A `rig` with `output` plays into a meter that answers on `mqtt` or the `serial` port. With labels as
    `truth`, `replay` may be any recording.
    With `live`, which is True or a port, the run is paced, and shown on a page whose address is printed.
    """
    loaded = one_scenario(scenario, seed, set, plugin)
    failures = dry_failures(rig, dry_run, fail)
    setup = Setup(
        realtime, rig, dry_run, failures, replay, start, stop, truth, mqtt, ca_file, serial, baud, bool(live)
    )
    loaded = replace(loaded, provenance=loaded.provenance.with_options(library=library, **vars(setup)))
    with ExitStack() as stack:
        testbed, detector = setup.open(loaded, stack)
        if detector:
            loaded = replace(loaded, provenance=loaded.provenance.with_detector("external"))
        playing = partial(
            play,
            loaded,
            _taught(loaded, library),
            testbed=testbed,
            detector=detector,
            sinks=as_sinks(sinks),
            progress=progress,
            traced=traces,
        )
        watcher = stack.enter_context(watched(live, loaded.name, dry_run))
        if out is None:
            result = playing(watcher=watcher)
        else:
            from hil.report.folder import keep, keep_from_rig, replays_itself

            header = None if loaded.settings.sensor.period else testbed.header()
            recorded = not replays_itself(Path(out), replay, truth) and start is None and stop is None
            keeping = partial(keep_from_rig if rig else keep, recorded=recorded)
            result = keeping(Path(out), header, lambda record: playing(record=record, watcher=watcher))
        if watcher:
            watcher.end(result)
    return result


def _awaitable(function: Callable[P, Result]) -> Callable[P, Coroutine[Any, Any, Result]]:
    @wraps(function, assigned=("__annotations__",))
    async def run_async(*arguments: P.args, **keywords: P.kwargs) -> Result:
        """Do what `run` does, in a thread, while the caller's event loop goes on. Cancelling ends it."""
        if keywords.get("rig") is not None and not keywords.get("dry_run"):
            raise InputError("`rig` needs `hil.run` on the main thread, where a signal can switch it off")
        return await run_in_thread(partial(function, *arguments, **keywords))

    return run_async


run_async = _awaitable(run)


def _taught(
    scenario: Scenario, library: str | Path | Library | StoredHome | None
) -> Library | StoredHome | None:
    if not scenario.settings.sensor.period:
        if isinstance(library, StoredHome):
            raise InputError(f"{scenario.name} has waveforms, so `library` is a signature library")
        return as_library(library)
    if library is None:
        return None
    chosen = scenario.settings.pipeline.disaggregator
    if chosen.passed_over:
        way = option("set", f"pipeline.disaggregator={chosen.passed_over[0]}")
        raise InputError(f"{scenario.name} names {chosen.name}, so a model of your method needs {way}")
    return as_home("library", library, filter(None, [chosen.plugin]))
