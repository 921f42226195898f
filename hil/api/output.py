"""Chooses the meter of a run on an analogue output, and refuses what does not go with one."""

from collections.abc import Iterable
from pathlib import Path

from hil.api.arguments import refuse_other_detector
from hil.errors import InputError, option
from hil.mqtt.address import parse_address
from hil.rig.devices import RealDevices
from hil.rig.output.link import Link
from hil.rig.output.meter import Meter
from hil.rig.output.mqtt_link import mqtt_links
from hil.rig.output.player import BLOCK_SECONDS
from hil.rig.output.serial_link import SerialLink
from hil.rig.protocols import Devices
from hil.rig.settings import RigFile
from hil.rig.virtual.devices import VirtualDevices
from hil.rig.wiring import refuse_plug_topic
from hil.runs.dry import empty_room
from hil.runs.output import OutputTestbed
from hil.runs.testbed import Testbed
from hil.scenario.loading import Scenario


def refuse_smart_meters(scenarios: Iterable[Scenario]) -> None:
    if names := [each.name for each in scenarios if each.settings.sensor.period]:
        raise InputError(f"{names[0]} has a smart meter, and an analogue output plays waveforms")


def output_devices(rig: RigFile, dry_run: bool, fail: Iterable[str], paced: bool = False) -> Devices:
    return VirtualDevices(rig, empty_room(), fail, paced) if dry_run else RealDevices(rig)


def played_out(
    scenario: Scenario,
    recorded: Testbed | None,
    devices: Devices,
    mqtt: str | None,
    ca_file: str | Path | None,
    serial: str | None,
    baud: int | None,
) -> tuple[OutputTestbed, Meter | None]:
    """Return the testbed that plays a recording or else the scenario out, and any meter that is asked."""
    # A long block would keep the event loop from stamping an answer.
    seconds = BLOCK_SECONDS if devices.clock.paced else 10 * BLOCK_SECONDS
    played = recorded or Testbed(scenario, block_size=round(seconds * scenario.settings.sensor.rate))
    links: list[Link] = []
    ways = f"{option('mqtt')} or {option('serial')}"
    if mqtt is not None and serial is not None:
        raise InputError(f"a meter answers in one way: give {ways}, not both")
    if mqtt is not None:
        address = parse_address(mqtt, ca_file, devices.settings.mqtt)
        refuse_plug_topic(address.topic, None)
        links = mqtt_links(address, played.phases)
    elif serial is not None:
        links = [SerialLink(serial, baud, played.phases)]
    elif not devices.dry:
        raise InputError(f"the rig file has `output`, so it needs a meter: say where it answers, with {ways}")
    if devices.dry:
        return OutputTestbed(played, devices, None), None
    refuse_other_detector(played.scenario.settings.pipeline, "the meter")
    meter = Meter(links, played.phases)
    return OutputTestbed(played, devices, meter), meter
