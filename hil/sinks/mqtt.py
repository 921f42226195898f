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
from hil.mqtt.address import DISCOVERY
from hil.mqtt.connection import MqttConnection
from hil.pipeline import wire, wire_json
from hil.pipeline.wire import EVENTS, PHASES, SAMPLES, STATUS, VERSION, Encoder
from hil.pipeline.wire_json import encode_event
from hil.protocols import Sink
from hil.sinks.totals import Status, Update
from hil.tabular import headings

_ENERGY = {"device_class": "energy", "state_class": "total_increasing", "unit_of_measurement": "kWh"}
_SENSORS = {
    "watts": ("power", {"device_class": "power", "state_class": "measurement", "unit_of_measurement": "W"}),
    "kwh": ("energy", _ENERGY),
    "exported_kwh": ("exported energy", _ENERGY),
}


def usage_topic(prefix: str, appliance: str) -> str:
    """Return an appliance's topic. Percent-encoding keeps the name unique, in one level and wildcard-free."""
    return f"{prefix}/appliances/{quote(appliance, safe='', errors='surrogatepass')}/usage"


class SamplePublisher(Sink):
    """Publishes the source's samples, for a monitor elsewhere. It never waits for the broker."""

    name, lossless = "sample publisher", True

    def __init__(self, connection: MqttConnection, topic: str) -> None:
        self.connection, self._topic = connection, topic
        self._encoders: dict[str, Encoder] = {}

    def on_start(self, stream: StreamInfo) -> None:
        self._phases, self._topics = stream.phases, wire.line_topics(self._topic, stream.phases)
        self._encoders = wire.line_encoders(stream.phases, stream.rate)

    def on_samples(self, samples: Samples, phase: str) -> None:
        # Ahead of every block, so that a receiver may join at any time and nothing stale is retained.
        if phase == self._phases[0] and len(self._phases) > 1:
            self.connection.publish(f"{self._topic}/{PHASES}", wire_json.encode_phases(self._phases))
        for payload in () if isinstance(samples, Readings) else self._encoders[phase].encode(samples):
            self.connection.publish(f"{self._topics[phase]}/{SAMPLES}", payload)

    def end(self) -> None:
        """Tell the receivers that the stream is whole."""
        for phase, encoder in self._encoders.items():
            self.connection.publish(f"{self._topics[phase]}/{SAMPLES}", encoder.end(), qos=1)


class UpdatePublisher:
    """Publishes the events and totals from `EnergyTotals`, and announces them to Home Assistant."""

    def __init__(
        self,
        connection: MqttConnection,
        prefix: str,
        appliances: Sequence[str],
        timeout: float,
        dry_run: bool = False,
    ) -> None:
        self._mark = {"dry_run": True} if dry_run else {}
        self._connection, self._prefix, self._timeout = connection, prefix, timeout
        self._stream, self._numbers = secrets.randbits(31), count()
        totals = {f"{prefix}/{name}/usage": name for name in ("other", "mains")}
        topics = (usage_topic(prefix, name) for name in appliances)
        self._topics = dict(zip(topics, headings(appliances, totals.values()), strict=True)) | totals
        self._announced: int | None = None

    def publish(self, update: Update) -> None:
        if isinstance(update, Event):
            event = encode_event(self._stream, next(self._numbers), update)
            marked = json.dumps(json.loads(event) | self._mark) if self._mark else event
            self._connection.publish(f"{self._prefix}/{EVENTS}", marked, qos=1)
        elif isinstance(update, Status) and self._connection.connected:  # old watts must not crowd out events
            consumptions = [*update.appliances.values(), update.other, update.mains]
            for topic, consumption in zip(self._topics, consumptions, strict=True):
                usage = {"version": VERSION, "time": update.time, **asdict(consumption), **self._mark}
                self._connection.publish(topic, json.dumps(usage))

    def announce(self, again: bool = False) -> None:
        """Describe the sensors to Home Assistant: once for each connection, as a broker may forget them."""
        if again or self._announced != self._connection.reconnections:
            self._announced = self._connection.reconnections
            for identity, sensor in self._sensors():
                topic = f"{DISCOVERY}/sensor/{identity}/config"
                self._connection.publish(topic, json.dumps(sensor), retain=True)

    def _sensors(self) -> Iterator[tuple[str, dict[str, object]]]:
        label = f"hil {self._prefix}" + (" (dry run)" if self._mark else "")
        device = {"identifiers": [_identity(self._prefix)], "name": label}
        for topic, name in self._topics.items():
            for key, (title, kind) in _SENSORS.items():
                identity = f"{_identity(topic)}_{key}"
                sensor = {
                    "name": f"{name} {title}",
                    "unique_id": identity,
                    "state_topic": topic,
                    "value_template": f"{{{{ value_json.{key} }}}}",
                    "availability_topic": f"{self._prefix}/{STATUS}",
                    "expire_after": math.ceil(2 * self._timeout),
                    "suggested_display_precision": 0 if key == "watts" else 3,
                    "device": device,
                }
                yield identity, sensor | kind


def _identity(topic: str) -> str:
    return f"hil_{hashlib.sha256(topic.encode()).hexdigest()[:16]}"
