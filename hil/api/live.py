"""Watching and checking real equipment."""

import math
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from hil.api.arguments import Plugins, as_home, as_library, as_sinks, choose_pipeline, offering, only, several
from hil.api.checking import checked
from hil.errors import InputError, option
from hil.formats.home_model import StoredHome
from hil.messages import Notice
from hil.mqtt.address import parse_address
from hil.nilm.identify.library import Library
from hil.pipeline.settings import DisaggregatorChoice
from hil.protocols import Sink
from hil.rig import check
from hil.rig.check import RigCheck
from hil.rig.devices import RealDevices
from hil.rig.wiring import read_rig, refuse_plug_topic
from hil.runs.monitor import MonitorSettings, watch
from hil.sim.settings import Sensor
from hil.sinks.totals import Status, Update
from hil.sources.live import MeterSettings

SILENT_PERIODS = 3
_SCALES = {"w": 1.0, "kw": 1000.0}


@checked
def monitor(
    source: str | None = None,
    *,
    rig: str | Path | None = None,
    rate: float | None = None,
    library: str | Path | Library | None = None,
    set: Mapping[str, object] | None = None,
    plugin: Plugins = None,
    sinks: Iterable[Sink] = (),
    model: str | Path | StoredHome | None = None,
    field: str | None = None,
    unit: str | None = None,
    silence: float | None = None,
    publish: str | None = None,
    home_assistant: bool = False,
    send_samples: str | None = None,
    ca_file: str | Path | None = None,
    duration: float | None = None,
    tell: Callable[[Update], None] = lambda update: None,
    stop: threading.Event | None = None,
) -> Status:
    """Watch a `rig` or an MQTT address until Ctrl-C, SIGTERM, the `duration` or `stop`; return the totals.

    `tell` is given each `Status`, `Event`, `Outage` and `Notice`.
    """
    if (source is None) == (rig is None):
        raise InputError(
            f"give one source: {option('rig', 'RIG.yaml')}, or an address such as mqtt://HOST/TOPIC"
        )
    only(f"with {option('rig')}", rig is not None, rate=rate, send_samples=send_samples)
    only(f"with a meter's topic, not {option('rig')}", rig is None, model=model)
    only(f"with {option('model')}", model is not None, field=field, unit=unit, silence=silence)
    only(f"with {option('publish')}", publish is not None, home_assistant=home_assistant or None)
    for name, seconds in {"duration": duration, "silence": silence}.items():
        if seconds is not None and not 0 < seconds < math.inf:
            raise InputError(f"{option(name)} should be above 0 seconds, not {seconds:g}")
    try:
        rate = Sensor().rate if rate is None else Sensor(rate=rate).rate
    except ValueError:
        raise InputError(f"{option('rate')} should be 1,000 to 50,000 Hz, not {rate:g}") from None
    with offering(plugin) as plugins:
        steps = [each for each in plugins if each.role not in ("sink", "method")] or None
        methods = [each for each in plugins if each.role == "method"]
        keys = [key for key in set or () if not key.startswith("pipeline.sinks")] or None
        only(f"with waveforms, not {option('model')}", model is None, plugin=steps, library=library, set=keys)
        chosen = choose_pipeline(
            None, None, set or {}, triggered=False, naming=library is not None, meter=model is not None
        )
    pipeline = chosen.model_copy(update={"disaggregator": DisaggregatorChoice()})
    wiring = None if rig is None else read_rig(Path(rig))
    secure = [url for url in (source, publish, send_samples) if url and url.lower().startswith("mqtts:")]
    only("with an mqtts:// address", bool(secure), ca_file=ca_file)
    listened = None if source is None else parse_address(source, ca_file if source in secure else None)
    broker = listened.broker if listened else wiring.mqtt if wiring else None
    results, samples = (
        None if url is None else parse_address(url, ca_file if url in secure else None, broker)
        for url in (publish, send_samples)
    )
    for address in filter(None, (results, samples)):
        refuse_plug_topic(address.topic, wiring)
    if model is not None and listened and results and f"{listened.topic}/".startswith(f"{results.topic}/"):
        raise InputError(
            f"{option('publish', results.topic)}: the meter's own topic lies there; choose another"
        )

    origin = RealDevices(wiring) if wiring else listened
    assert origin
    meter = None if model is None else _meter(as_home("model", model, methods), field, unit or "W", silence)
    settings = MonitorSettings(
        origin,
        meter,
        as_library(library),
        pipeline,
        rate,
        duration or math.inf,
        results,
        home_assistant,
        samples,
    )
    for note in meter.home.model.notes() if meter else ():
        tell(Notice(note))
    return watch(settings, tell, stop or threading.Event(), as_sinks(sinks))


@checked
def check_rig(rig: str | Path, *, switch: str | Iterable[str] = ()) -> RigCheck:
    """Measure a rig's inputs and reach its switches. Only the appliances in `switch` are tried."""
    return check.check_rig(RealDevices(read_rig(Path(rig))), several(switch))


def _meter(home: StoredHome, field: str | None, unit: str, silence: float | None) -> MeterSettings:
    if unit.casefold() not in _SCALES:
        raise InputError(f"{option('unit')} should be W or kW, not {unit!r}")
    period = home.model.period
    if silence is not None and silence < period:
        raise InputError(f"{option('silence')} should be at least the model's period, {period:g} s")
    return MeterSettings(home, field, _SCALES[unit.casefold()], silence or SILENT_PERIODS * period)
