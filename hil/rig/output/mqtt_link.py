"""A physical meter that answers through a broker, in the JSON of docs/mqtt.md."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from hil.errors import RigError
from hil.mqtt import detector
from hil.mqtt.address import Address
from hil.pipeline import wire, wire_json
from hil.rig.output.link import Arrival, Decision, Link, Now


def mqtt_links(address: Address, phases: Sequence[str]) -> list[Link]:
    """Return a link for each line, on that line's topics."""
    topics, encoders = wire.line_topics(address.topic, phases), wire.line_encoders(phases)
    return [MqttLink(replace(address, topic=topics[line]), line, encoders[line]) for line in phases]


class MqttLink(Link):
    def __init__(self, address: Address, line: str, encoder: wire.Encoder) -> None:
        super().__init__({line: encoder})
        self._address, self._line = address, line
        self.where = f"on the MQTT topic {address.topic}"
        self.remedy = f"; start it, listening to {address.topic}/{wire.SAMPLES}"

    @asynccontextmanager
    async def opened(self, now: Now) -> AsyncIterator[None]:
        self._now = now
        async with detector.connection_to(self._address) as self._broker:
            yield

    async def receive(self) -> Arrival | None:
        payload = await detector.next_payload(self._broker)
        return None if payload is None else Arrival(payload, await asyncio.to_thread(self._stamp, self._now))

    async def send(self, packet: bytes, again: bool) -> None:
        self._broker.publish(f"{self._address.topic}/{wire.SAMPLES}", packet)

    async def call(self) -> None:
        await super().call()
        if not self.clock.readings:
            raise RigError(
                f"the receipts of {self.answers.sender} have no `clock`: a meter on the analogue output is "
                "sent no samples, so it must tell its own time"
            )

    def notes(self) -> Iterator[str]:
        yield from super().notes()
        yield from detector.connection_notes(self._broker)

    @property
    def _is_away(self) -> bool:
        return not self._broker.connected

    def _understand(self, arrival: Arrival) -> Decision | None:
        found = self._accept(wire_json.decode_answer(arrival.payload), arrival.at)
        return (self._line, found) if found else None
