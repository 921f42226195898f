"""Publishes what a monitor finds. docs/monitor.md lists the topics.

Every topic ends in a word of ours, since a Tasmota plug takes a topic's last level for a command.
"""

import hashlib
import json
import math
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import count
from urllib.parse import quote

from hil.messages import Event, Readings, Samples, StreamInfo
from hil.mqtt.connection import MqttConnection
from hil.pipeline.wire import EVENTS, STATUS, VERSION, Encoder, encode_event
from hil.protocols import Sink
from hil.sinks.totals import Status, Update

DISCOVERY = "homeassistant"
BIRTH = f"{DISCOVERY}/status"
"""The topic on which Home Assistant announces that it has started."""
_SENSORS = {
    "watts": {"device_class": "power", "state_class": "measurement", "unit_of_measurement": "W"},
    "kwh": {"device_class": "energy", "state_class": "total_increasing", "unit_of_measurement": "kWh"},
}


def usage_topic(prefix: str, appliance: str) -> str:
    """Return an appliance's topic. Percent-encoding keeps the name unique, in one level and wildcard-free."""
    return f"{prefix}/appliances/{quote(appliance, safe='', errors='surrogatepass')}/usage"


class SamplePublisher(Sink):
    """Publishes the source's samples, for a monitor elsewhere. It never waits for the broker."""

    name, lossless = "sample publisher", True

    def __init__(self, connection: MqttConnection, topic: str) -> None:
        self._connection, self._topic, self._encoder = connection, topic, Encoder()

    def on_start(self, stream: StreamInfo) -> None:
        self._encoder.rate = stream.rate

    def on_samples(self, samples: Samples, phase: str) -> None:
        for payload in () if isinstance(samples, Readings) else self._encoder.encode(samples):
            self._connection.publish(self._topic, payload)

    def close(self) -> None:
        self._connection.publish(self._topic, self._encoder.end())


class UpdatePublisher:
    """Publishes the events and totals from `EnergyTotals`, and announces them to Home Assistant."""

    def __init__(
        self, connection: MqttConnection, prefix: str, appliances: Sequence[str], timeout: float
    ) -> None:
        self._connection, self._prefix, self._timeout = connection, prefix, timeout
        self._stream, self._numbers = secrets.randbits(31), count()
        self._topics = {usage_topic(prefix, name): name for name in appliances}
        self._topics |= {f"{prefix}/{name}/usage": name for name in ("other", "mains")}
        self._announced: int | None = None

    def publish(self, update: Update) -> None:
        if isinstance(update, Event):
            event = encode_event(self._stream, next(self._numbers), update)
            self._connection.publish(f"{self._prefix}/{EVENTS}", event)
        elif isinstance(update, Status) and self._connection.connected:  # old watts must not crowd out events
            consumptions = [*update.appliances.values(), update.other, update.mains]
            for topic, consumption in zip(self._topics, consumptions, strict=True):
                usage = {"version": VERSION, "time": update.time, **asdict(consumption)}
                self._connection.publish(topic, json.dumps(usage))

    def announce(self, again: bool = False) -> None:
        """Describe the sensors to Home Assistant: once for each connection, as a broker may forget them."""
        if again or self._announced != self._connection.reconnections:
            self._announced = self._connection.reconnections
            for identity, sensor in self._sensors():
                topic = f"{DISCOVERY}/sensor/{identity}/config"
                self._connection.publish(topic, json.dumps(sensor), retain=True)

    def _sensors(self) -> Iterator[tuple[str, dict[str, object]]]:
        device = {"identifiers": [_identity(self._prefix)], "name": f"hil {self._prefix}"}
        for topic, name in self._topics.items():
            for key, kind in _SENSORS.items():
                identity = f"{_identity(topic)}_{key}"
                sensor = {
                    "name": f"{name} {kind['device_class']}",
                    "unique_id": identity,
                    "state_topic": topic,
                    "value_template": f"{{{{ value_json.{key} }}}}",
                    "availability_topic": f"{self._prefix}/{STATUS}",
                    "expire_after": math.ceil(2 * self._timeout),
                    "suggested_display_precision": 3 if key == "kwh" else 0,
                    "device": device,
                }
                yield identity, sensor | kind


def _identity(topic: str) -> str:
    return f"hil_{hashlib.sha256(topic.encode()).hexdigest()[:16]}"
