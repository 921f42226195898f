"""Watching and checking real equipment."""

import math
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Unpack

from hil.api.arguments import FileOptions, Plugins, as_sinks, dry_failures, only, refuse_rigs_broker, several
from hil.api.checking import checked
from hil.api.output import output_devices
from hil.api.playable import Algorithms, Playable, is_address, opened
from hil.api.scenarios import one_scenario
from hil.api.watching import Live, watched
from hil.errors import InputError, option
from hil.formats.home_model import StoredHome
from hil.messages import Notice
from hil.mqtt.address import Address, parse_address
from hil.nilm.identify.library import Library
from hil.pipeline.settings import DisaggregatorChoice
from hil.protocols import Sink
from hil.rig import check, proof
from hil.rig.check import RigCheck
from hil.rig.devices import RealDevices
from hil.rig.output.check import OutputCheck, check_output
from hil.rig.protocols import Devices
from hil.rig.settings import RigFile
from hil.rig.virtual.devices import VirtualDevices
from hil.rig.wiring import read_rig, refuse_plug_topic
from hil.runs.dry import usual_room
from hil.runs.monitor import MonitorSettings, watch
from hil.runs.rig_template import rig_template
from hil.scenario.loading import AnyScenario, Scenario
from hil.sim.settings import Sensor
from hil.sinks.totals import Status, Update
from hil.sources.live import SILENT_PERIODS, MeterSettings
from hil.sources.playback import Playback
from hil.sources.simulation import Simulation

_SLOWEST = 0.01
_SCALES = {"w": 1.0, "kw": 1000.0}


@checked
def monitor(
    source: Playable | None = None,
    *,
    rig: str | Path | None = None,
    dry_run: bool = False,
    fail: str | Iterable[str] = (),
    speed: float | None = None,
    library: str | Path | Library | None = None,
    set: Mapping[str, object] | None = None,
    plugin: Plugins = None,
    sinks: Iterable[Sink] = (),
    model: str | Path | StoredHome | None = None,
    field: str | None = None,
    silence: float | None = None,
    publish: str | None = None,
    home_assistant: bool = False,
    send_samples: str | None = None,
    ca_file: str | Path | None = None,
    duration: float | None = None,
    live: Live = False,
    tell: Callable[[Update], None] = lambda update: None,
    stop: threading.Event | None = None,
    **layout: Unpack[FileOptions],
) -> Status:
    """Watch a `rig` or an MQTT address until Ctrl-C, SIGTERM, the `duration` or `stop`; return the totals.

    A recording, meter table or scenario plays to its end, at `speed` times its own pace. `rate` is also
    a rig's, and `unit` and `negative` a meter topic's. `tell` is given each `Status`, `Event`, `Outage` and
    `Notice`. A `dry_run` watches the virtual bench. `live`, which is True or a port, also shows it on a page.
    """
    if (source is None) == (rig is None):
        raise InputError(
            f"give one source: {option('rig', 'RIG.yaml')}, an address such as mqtt://HOST/TOPIC, "
            "a recording or a scenario"
        )
    url = str(source) if is_address(source) else None
    played = rig is None and url is None
    rate, unit = (None, None) if played else (layout.pop("rate", None), layout.pop("unit", None))
    negative = None if played else layout.pop("negative", None)
    only("with a file or a scenario", played, speed=speed, **layout)
    only(f"with {option('rig')} or a recording", rig is not None, rate=rate)
    only(f"with {option('rig')}, a recording or a scenario", url is None, send_samples=send_samples)
    only("with a meter's topic", not played, field=field, silence=silence)
    only(f"with a meter's topic, not {option('rig')}", rig is None, model=model)
    only(
        f"with {option('model')}",
        model is not None,
        field=field,
        unit=unit,
        silence=silence,
        negative=negative,
    )
    failures = dry_failures(rig, dry_run, fail)
    only(f"without {option('dry_run')}: samples carry no mark", not dry_run, send_samples=send_samples)
    refuse_rigs_broker("publish", publish, dry_run)
    only(f"with {option('publish')}", publish is not None, home_assistant=home_assistant or None)
    for name, seconds in {"duration": duration, "silence": silence}.items():
        if seconds is not None and not 0 < seconds < math.inf:
            raise InputError(f"{option(name)} should be above 0 seconds, not {seconds:g}")
    if speed is not None and not _SLOWEST <= speed < math.inf:
        raise InputError(f"{option('speed')} should be {_SLOWEST} or more, not {speed:g}")
    try:
        rate = Sensor().rate if rate is None else Sensor(rate=rate).rate
    except ValueError:
        raise InputError(f"{option('rate')} should be 1,000 to 50,000 Hz, not {rate:g}") from None
    wiring = None if rig is None else read_rig(Path(rig))
    if wiring and wiring.output:
        raise InputError(f"{rig}: has `output`, so it plays signals out and has no mains to watch")
    secure = [each for each in (url, publish, send_samples) if each and each.lower().startswith("mqtts:")]
    only("with an mqtts:// address", bool(secure), ca_file=ca_file)
    listened = None if url is None else parse_address(url, ca_file if url in secure else None)
    broker = listened.broker if listened else wiring.mqtt if wiring else None
    results, samples = (
        None if each is None else parse_address(each, ca_file if each in secure else None, broker)
        for each in (publish, send_samples)
    )
    for address in filter(None, (results, samples)):
        refuse_plug_topic(address.topic, wiring)
    if model is not None and listened and results and f"{listened.topic}/".startswith(f"{results.topic}/"):
        raise InputError(
            f"{option('publish', results.topic)}: the meter's own topic lies there; choose another"
        )

    algorithms, own_sinks = Algorithms(library, model, set or {}, plugin), as_sinks(sinks)
    given = rig or source
    named = listened.topic if listened else Path(given).name if isinstance(given, str | Path) else ""
    with watched(live, f"monitor {named}", dry_run) as watcher, ExitStack() as files:

        def tell_all(update: Update) -> None:
            if watcher:
                watcher.tell(update)
            tell(update)

        origin: Devices | Address | Playback | Simulation | None
        origin = _devices(wiring, dry_run, failures, watched=True) if wiring else listened
        if origin is None:
            assert source is not None
            origin, pipeline, learned = files.enter_context(opened(source, algorithms, layout, tell_all))
        else:
            pipeline, learned = algorithms.chosen()
        meter = None
        if isinstance(learned, StoredHome):
            only("with waveforms", False, send_samples=send_samples)
            meter = _meter(learned, field, unit or "W", silence, -1 if negative == "reversed" else 1)
            for note in learned.model.notes():
                tell_all(Notice(note))
        if pipeline.disaggregator.is_none:
            pipeline = pipeline.model_copy(update={"disaggregator": DisaggregatorChoice()})
        settings = MonitorSettings(
            origin,
            meter,
            learned if isinstance(learned, Library) else None,
            pipeline,
            rate,
            duration or math.inf,
            results,
            home_assistant,
            samples,
            speed or 1.0,
        )
        view = [watcher.watch("Watching")] if watcher else []
        status = watch(settings, tell_all, stop or threading.Event(), [*own_sinks, *view])
        if watcher:
            watcher.end(status)
    return status


@checked
def check_rig(
    rig: str | Path,
    *,
    switch: str | Iterable[str] = (),
    prove_watchdog: str | None = None,
    loop: bool = False,
    dry_run: bool = False,
    fail: str | Iterable[str] = (),
) -> RigCheck | OutputCheck:
    """Measure a rig's inputs and reach its switches. Only the appliances in `switch` are tried.

    `prove_watchdog` names a lamp, which a child process switches on before it is killed.
    A rig with `output` gives an `OutputCheck`, and its outputs are driven only to measure the `loop`.
    A `dry_run` checks the virtual bench, which can be told to `fail`.
    """
    failures = dry_failures(rig, dry_run, fail)
    wiring = read_rig(Path(rig))
    if wiring.output:
        only("with a rig that switches", False, switch=several(switch) or None, prove_watchdog=prove_watchdog)
        return check_output(output_devices(wiring, dry_run, failures), loop)
    only("with a rig file that has `output`", False, loop=loop or None)
    devices = _devices(wiring, dry_run, failures)
    if prove_watchdog is not None:
        proof.refuse_unprovable(devices, prove_watchdog)
    found, unsettled = check.check_rig(devices, several(switch))
    return found if prove_watchdog is None else proof.with_proof(devices, found, unsettled, prove_watchdog)


@checked
def init_rig(
    scenario: AnyScenario | Scenario, *, seed: int | None = None, set: Mapping[str, object] | None = None
) -> str:
    """Return the text of a rig file to start from, which suits this scenario."""
    source = str(scenario) if isinstance(scenario, str | Path) else "SCENARIO"
    return rig_template(one_scenario(scenario, seed, set), source)


def _devices(rig: RigFile, dry_run: bool, fail: list[str], watched: bool = False) -> Devices:
    if not dry_run:
        return RealDevices(rig)
    return VirtualDevices(rig, usual_room(rig), fail, paced=watched, busy=watched)


def _meter(home: StoredHome, field: str | None, unit: str, silence: float | None, sign: int) -> MeterSettings:
    if unit.casefold() not in _SCALES:
        raise InputError(f"{option('unit')} should be W or kW, not {unit!r}")
    period = home.model.period
    if silence is not None and silence < period:
        raise InputError(f"{option('silence')} should be at least the model's period, {period:g} s")
    return MeterSettings(home, field, sign * _SCALES[unit.casefold()], silence or SILENT_PERIODS * period)
