"""Reads a rig file, and makes the switches that it describes."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from hil.errors import InputError
from hil.formats.document import Document
from hil.formats.validation_messages import Place
from hil.rig.manual import Person
from hil.rig.protocols import Switch
from hil.rig.settings import RigFile, Wiring


def read_rig(path: Path) -> RigFile:
    """Return a rig file's settings, or raise an `InputError` that lists every mistake with its line."""
    document = Document(path)
    broker = document.data.get("mqtt")
    if isinstance(broker, dict) and isinstance(broker.get("ca_file"), str):
        broker["ca_file"] = (path.parent / broker["ca_file"].replace("\\", "/")).absolute()
        if not broker["ca_file"].is_file():
            document.complain(("mqtt", "ca_file"), f"there is no file {str(broker['ca_file'])!r}")
    rig = document.validate(RigFile)
    for place, message in _clashes(_sound_wirings(document), has_broker=broker is not None):
        document.complain(place, message)
    if rig is None or document.faulty:
        raise document.report()
    return rig.model_copy(update={"appliances": rig.output.wirings}) if rig.output else rig


def switches(rig: RigFile) -> dict[str, Switch]:
    """Return a switch for each appliance that is not simulated. None is connected yet."""
    made: dict[str, Switch] = {}
    if lines := {name: wiring for name, wiring in rig.appliances.items() if wiring.line}:
        from hil.rig.ni.lines import digital_lines

        made |= digital_lines(rig.daq, lines)
    for name, wiring in rig.appliances.items():
        if wiring.manual:
            made[name] = Person(name, wiring)
        elif wiring.plug and rig.mqtt:
            from hil.rig.plugs import plug

            made[name] = plug(rig.mqtt, wiring)
    return {name: made[name] for name, wiring in rig.appliances.items() if not wiring.simulated}


def _sound_wirings(document: Document) -> dict[str, Wiring]:
    """Return the wirings that are valid in themselves, even if the rest of the file is not."""
    written, sound = document.data.get("appliances"), {}
    for name, wiring in written.items() if isinstance(written, dict) else ():
        with suppress(ValidationError):
            sound[str(name)] = Wiring.model_validate(wiring)
    return sound


def _clashes(wirings: Mapping[str, Wiring], has_broker: bool) -> Iterator[tuple[Place, str]]:
    owners: dict[str, str] = {}
    for name, wiring in wirings.items():
        place = ("appliances", name, wiring.kind)
        if wiring.plug and not has_broker:
            yield place, "a plug needs a broker: add `mqtt: {host: ...}`"
        for address in filter(None, (wiring.line, wiring.plug, wiring.topic.state if wiring.topic else None)):
            if (owner := owners.setdefault(address, name)) != name:
                yield place, f"{address} belongs to {owner} already: each appliance needs its own switch"


def refuse_plug_topic(topic: str, rig: RigFile | None) -> None:
    """Refuse a topic for analysis that a plug could take for a command, on any broker."""
    remedy = "give analysis a topic of its own"
    if "cmnd" in topic.split("/"):
        raise InputError(f"the MQTT topic {topic} overlaps those of Tasmota's commands; {remedy}")
    for name, wiring in rig.appliances.items() if rig else ():
        for taken in _plug_topics(wiring):
            if f"{taken}/".startswith(f"{topic}/") or f"{topic}/".startswith(f"{taken}/"):
                raise InputError(f"the MQTT topic {topic} overlaps {taken}, of {name}'s plug; {remedy}")


def _plug_topics(wiring: Wiring) -> Iterator[str]:
    if wiring.tasmota:
        yield from (f"stat/{wiring.tasmota}", f"tele/{wiring.tasmota}")
    if wiring.shelly:
        yield from (wiring.shelly, "shellies")
    if wiring.topic:
        yield from filter(None, (wiring.topic.command, wiring.topic.state))
