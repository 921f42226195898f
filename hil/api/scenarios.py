"""Loading and playing scenarios."""

from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec

from hil.api.arguments import (
    Plugins,
    as_home,
    as_library,
    as_sinks,
    dry_failures,
    listed_plugins,
    offering,
    only,
    refuse_rigs_broker,
)
from hil.api.checking import checked
from hil.errors import InputError, option
from hil.formats.home_model import StoredHome
from hil.nilm.identify.library import Library
from hil.pipeline.chain import RemoteDetector
from hil.protocols import Sink
from hil.runs.play import play
from hil.runs.testbed import Testbed
from hil.runtime import run_in_thread
from hil.scenario.loading import AnyScenario, Scenario, load_scenarios
from hil.scoring.result import Result
from hil.sinks.collectors import Progress

if TYPE_CHECKING:
    from hil.rig.settings import RigFile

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
        _rig_for(loaded, rig, dry_run)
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
        raise InputError(f"{scenario} holds several scenarios; run each that `hil.load` returns")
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
    replay: str | Path | None = None,
    start: float | None = None,
    stop: float | None = None,
    truth: str | Path | None = None,
    mqtt: str | None = None,
    ca_file: str | Path | None = None,
    serial: str | None = None,
    baud: int | None = None,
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
    """
    loaded = one_scenario(scenario, seed, set, plugin)
    if ca_file is not None and mqtt is None:
        raise InputError(f"{option('ca_file')} goes with {option('mqtt')}")
    only(f"with {option('replay')}", replay is not None, truth=truth)
    only(f"with {option('serial')}", serial is not None, baud=baud)
    only(
        f"with {option('replay')} alone",
        replay is not None and rig is None and truth is None,
        start=start,
        stop=stop,
    )
    span = {name: str(time) for name, time in {"start": start, "stop": stop}.items() if time is not None}
    failures = dry_failures(rig, dry_run, fail)
    given = {"library": library, "realtime": realtime, "rig": rig, "replay": replay, "mqtt": mqtt}
    given |= {"truth": truth, "serial": serial, "baud": None if baud is None else str(baud)}
    loaded = replace(
        loaded,
        provenance=loaded.provenance.with_options(
            **given, ca_file=ca_file, dry_run=dry_run, fail=failures, **span
        ),
    )
    wiring = None if rig is None else _rig_for([loaded], rig, dry_run)
    testbed: Testbed
    detector: RemoteDetector | None
    if wiring and wiring.output:
        from hil.api.output import output_devices, played_out

        recorded = None if replay is None else _replayed(loaded, replay, truth)
        devices = output_devices(wiring, dry_run, failures, realtime)
        testbed, detector = played_out(loaded, recorded, devices, mqtt, ca_file, serial, baud)
    else:
        only("with a rig file that has `output`", False, serial=serial)
        if replay is None:
            testbed = _testbed(loaded, wiring, realtime or mqtt is not None, dry_run, failures)
        elif mqtt is not None:
            raise InputError(
                f"{option('replay')} is not paced, so it cannot time a detector on {option('mqtt')}"
            )
        elif realtime or wiring:
            neither = f"neither {option('realtime')} nor {option('rig')}, unless that has `output`"
            raise InputError(f"{option('replay')} judges a recording, so it goes with {neither}")
        else:
            testbed = _replayed(loaded, replay, truth, start, stop)
        detector = None if mqtt is None else _mqtt_detector(loaded, mqtt, ca_file, wiring, dry_run)
    taught = _taught(loaded, library)
    playing = partial(
        play,
        loaded,
        taught,
        testbed=testbed,
        detector=detector,
        sinks=as_sinks(sinks),
        progress=progress,
        traced=traces,
    )
    if out is None:
        return playing()
    from hil.report.folder import keep, keep_from_rig

    header = None if loaded.settings.sensor.period else testbed.header()
    keeping = keep_from_rig if wiring else partial(keep, whole=not span)
    return keeping(Path(out), header, lambda record: playing(record=record))


def _awaitable(function: Callable[P, Result]) -> Callable[P, Coroutine[Any, Any, Result]]:
    @wraps(function, assigned=("__annotations__",))
    async def run_async(*arguments: P.args, **keywords: P.kwargs) -> Result:
        """Do what `run` does, in a thread, while the caller's event loop goes on. Cancelling ends it."""
        if keywords.get("rig") is not None and not keywords.get("dry_run"):
            raise InputError("`rig` needs `hil.run` on the main thread, where a signal can switch it off")
        return await run_in_thread(partial(function, *arguments, **keywords))

    return run_async


run_async = _awaitable(run)


# The rig, MQTT and replays are imported only where they are used, which a plain run's start would notice.
def _rig_for(scenarios: Iterable[Scenario], path: str | Path, dry_run: bool) -> "RigFile":
    """Return the rig's file, having refused the scenarios that it cannot play."""
    from hil.rig.wiring import read_rig
    from hil.sources.rig.schedule import refuse_unplayable

    rig = read_rig(Path(path))
    if rig.output:
        from hil.api.output import refuse_smart_meters

        refuse_smart_meters(scenarios)
    else:
        refuse_unplayable(scenarios, rig, prompts=not dry_run)
    return rig


def _replayed(
    scenario: Scenario, replay: str | Path, truth: str | Path | None, *span: float | None
) -> Testbed:
    from hil.runs.replay import LabelledTestbed, ReplayTestbed

    if truth is None:
        return ReplayTestbed(scenario, Path(replay), *span)
    return LabelledTestbed(scenario, Path(replay), Path(truth))


def _testbed(
    scenario: Scenario, rig: "RigFile | None", paced: bool, dry_run: bool, fail: list[str]
) -> Testbed:
    if rig and dry_run:
        from hil.rig.virtual.devices import VirtualDevices
        from hil.runs.dry import room_of
        from hil.runs.rig import RigTestbed

        return RigTestbed(scenario, VirtualDevices(rig, room_of(scenario, rig), fail, paced))
    if rig:
        from hil.rig.devices import RealDevices
        from hil.runs.rig import RigTestbed

        return RigTestbed(scenario, RealDevices(rig))
    return Testbed(scenario, paced)


def _mqtt_detector(
    scenario: Scenario, url: str, ca_file: str | Path | None, rig: "RigFile | None", dry_run: bool
) -> RemoteDetector:
    from hil.mqtt.address import parse_address
    from hil.mqtt.detector import MqttDetector
    from hil.rig.wiring import refuse_plug_topic

    if (chosen := scenario.settings.pipeline.detector).plugin or chosen.is_truth:
        other = chosen.plugin or f"detector {chosen.name}"
        raise InputError(f"{option('mqtt')} takes the place of the {other}; give only one of them")
    if scenario.settings.sensor.period:
        raise InputError(f"{scenario.name} has a smart meter, and {option('mqtt')} sends waveforms")
    refuse_rigs_broker("mqtt", url, dry_run)
    address = parse_address(url, ca_file, rig.mqtt if rig else None)
    refuse_plug_topic(address.topic, rig)
    return MqttDetector(address, scenario.settings.mains.lines)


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
