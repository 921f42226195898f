"""MQTT plugs. An on is sent once and never again; an off may be repeated until the plug confirms it."""

import json
import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

from hil.errors import HilError, RigError
from hil.mqtt.address import Broker
from hil.rig.plug_connection import Answer, PlugConnection
from hil.rig.settings import Topic, Wiring, json_object

USUAL_DELAY = 0.5
ANSWER_DEADLINE = 3.0
OFF_REPEAT = 1.0
POLL_PERIOD = 3.0
"""Seconds between queries to a plug. Its last will would take about 45 s to report it lost."""


class Plug(ABC):
    def __init__(self, connection: PlugConnection, command: str, delay: float | None) -> None:
        self.delay = delay or USUAL_DELAY
        self._connection, self._command = connection, command
        self._unconfirmed: tuple[str, Answer | None] | None = None

    def connect(self) -> None:
        self._connection.open()

    @abstractmethod
    def turn_on(self, limit: float, unless_halted: Callable[[], None]) -> None: ...

    @abstractmethod
    def _off(self) -> tuple[str, Answer | None]:
        """Return the payload that switches off, and the answer that confirms it."""

    def turn_off(self) -> bool:
        # A repeat is the same request, so that a slow plug's answer to an earlier try confirms it too.
        payload, answer = self._unconfirmed = self._unconfirmed or self._off()
        reply = self._connection.send(self._command, payload, answer, OFF_REPEAT, qos=1)
        # After a restart, that the broker took it says nothing: the plug may not be back yet.
        if reply is None or (not answer and self._connection.loss):
            raise RigError(f"the plug does not confirm off on {self._command}")
        self._unconfirmed = None
        return answer is not None

    def check(self) -> None:
        if self._connection.loss:
            raise self._connection.loss

    def close(self) -> None:
        self._connection.close()

    def _ask(self, topic: str, payload: str, answer: Answer | None) -> str:
        """Send once, and return the text of the answer."""
        self.check()
        if (text := self._connection.send(topic, payload, answer, ANSWER_DEADLINE)) is None:
            raise RigError(f"the plug is silent on {topic}: check its power, its network and its topic")
        return text


class PolledPlug(Plug):
    """A plug with an auto-off, which is asked for its state after each command."""

    def __init__(self, connection: PlugConnection, command: str, delay: float | None) -> None:
        super().__init__(connection, command, delay)
        self._stop_polling = threading.Event()

    @abstractmethod
    def _on(self, limit: float, unless_halted: Callable[[], None]) -> None: ...

    @abstractmethod
    def _is_on(self) -> bool:
        """Ask the plug whether it is on. Raises `RigError` if it is silent."""

    def turn_on(self, limit: float, unless_halted: Callable[[], None]) -> None:
        self._stop_polling.set()
        auto_off = time.monotonic() + limit - 1  # Tasmota rounds the limit down to a second
        self._on(limit, unless_halted)
        self._start_polling(partial(self._check_on, auto_off))

    def turn_off(self) -> bool:
        self._stop_polling.set()
        confirmed = super().turn_off()
        self._start_polling(self._check_off)
        return confirmed

    def close(self) -> None:
        self._stop_polling.set()
        super().close()

    def _start_polling(self, check: Callable[[], None]) -> None:
        stop = self._stop_polling = threading.Event()
        threading.Thread(target=self._poll, args=(stop, check), name="plug poll", daemon=True).start()

    def _poll(self, stop: threading.Event, check: Callable[[], None]) -> None:
        while not stop.wait(POLL_PERIOD) and not (self._connection.loss or self._connection.closed):
            try:
                check()
            except HilError as error:
                if not stop.is_set():
                    self._connection.loss = self._connection.loss or error

    def _check_on(self, auto_off: float) -> None:
        try:
            on = self._is_on()
        except RigError:  # one late answer on Wi-Fi is no reason to end a night's run
            on = self._is_on()
        if not on and time.monotonic() < auto_off:
            raise RigError("the plug went off by itself: it restarted, tripped or was switched")

    def _check_off(self) -> None:
        try:
            on = self._is_on()
        except RigError:  # it has until its next command to come back
            return
        if on:
            raise RigError("the plug came on by itself: by its button, a schedule or another program")


class Tasmota(PolledPlug):
    def __init__(self, broker: Broker, name: str, command: str, delay: float | None) -> None:
        will = f"tele/{name}/LWT"
        super().__init__(PlugConnection(broker, [f"stat/{name}/+", will], (will, "Offline")), command, delay)
        self._name = name
        self._starts_off = False
        self._state_texts = {False: "OFF", True: "ON"}

    def connect(self) -> None:
        super().connect()
        # Replies use the plug's own words for off and on, which its owner may have changed.
        self._state_texts = {False: self._setting("StateText1"), True: self._setting("StateText2")}
        self._is_on()

    def _is_on(self) -> bool:
        # An empty POWER would also ask, but it cancels a running auto-off.
        return self._power(self._send("STATE", "", lambda reply: self._power(reply) is not None)) is True

    def _on(self, limit: float, unless_halted: Callable[[], None]) -> None:
        if not self._starts_off:  # or a power cut would end with the plug on again
            self._send("PowerOnState", "0", lambda reply: reply.get("PowerOnState") == 0)
            self._starts_off = True
            unless_halted()
        pulse = pulse_time(limit)
        self._send(
            "PulseTime1", str(pulse), lambda reply: _object(reply.get("PulseTime1")).get("Set") == pulse
        )
        unless_halted()
        self._send("POWER", "ON", lambda reply: self._power(reply) is True)

    def _off(self) -> tuple[str, Answer]:
        return "OFF", lambda text: self._power(json_object(text)) is False

    def _power(self, reply: dict[str, Any]) -> bool | None:
        """Return the first relay's state in a JSON reply, or None if the reply has none."""
        text = reply.get("POWER", reply.get("POWER1"))
        return next((on for on in (True, False) if text == self._state_texts[on]), None)

    def _setting(self, name: str) -> str:
        return str(self._send(name, "", lambda reply: name in reply)[name])

    def _send(self, command: str, value: str, agrees: Callable[[dict[str, Any]], bool]) -> dict[str, Any]:
        return json_object(
            self._ask(f"cmnd/{self._name}/{command}", value, lambda text: agrees(json_object(text)))
        )


def pulse_time(limit: float) -> int:
    """Return Tasmota's PulseTime: tenths of a second up to 111, then seconds plus 100. 0 means for ever."""
    return min(int(limit) + 100, 64900) if limit >= 12 else max(1, min(int(limit * 10), 111))


def pulse_seconds(limit: float) -> float:
    """Return the seconds after which a Tasmota with this limit goes off."""
    return pulse - 100 if (pulse := pulse_time(limit)) > 111 else pulse / 10


class Shelly(PolledPlug):
    """A Shelly of generation 2 or later. Answers bear their request's number, so no stale one confirms."""

    def __init__(self, broker: Broker, name: str, command: str, delay: float | None) -> None:
        self._source, will = f"hil-{secrets.token_hex(6)}", f"{name}/online"
        super().__init__(
            PlugConnection(broker, [f"{self._source}/rpc", will], (will, "false")), command, delay
        )
        self._requests = count(1)

    def connect(self) -> None:
        super().connect()
        self._is_on()

    def _is_on(self) -> bool:
        reply = json_object(self._ask(self._command, *self._request("Switch.GetStatus")))
        return _object(reply["result"]).get("output") is True

    def _on(self, limit: float, unless_halted: Callable[[], None]) -> None:
        self._ask(self._command, *self._request("Switch.Set", on=True, toggle_after=limit))

    def _off(self) -> tuple[str, Answer]:
        return self._request("Switch.Set", on=False)  # with toggle_after it would come on again

    def _request(self, method: str, **parameters: object) -> tuple[str, Answer]:
        number = next(self._requests)

        def answers(text: str) -> bool:
            reply = json_object(text)
            if reply.get("id") == number and "error" in reply:
                raise RigError(f"the plug refuses {method}: {_object(reply['error']).get('message')}")
            return reply.get("id") == number and "result" in reply

        frame = {"id": number, "src": self._source, "method": method, "params": {"id": 0, **parameters}}
        return json.dumps(frame), answers


class PlainPlug(Plug):
    def __init__(self, broker: Broker, topic: Topic, delay: float | None) -> None:
        super().__init__(
            PlugConnection(broker, [topic.state] if topic.state else [], None), topic.command, delay
        )
        self._topic = topic

    def turn_on(self, limit: float, unless_halted: Callable[[], None]) -> None:
        self._ask(self._command, self._topic.on, self._reports(self._topic.on))

    def _off(self) -> tuple[str, Answer | None]:
        return self._topic.off, self._reports(self._topic.off)

    def _reports(self, payload: str) -> Answer | None:
        topic = self._topic
        if topic.field:
            return lambda text: topic.field_of(text) == topic.state_after(payload)
        return (lambda text: text == payload) if topic.state else None


def plug(broker: Broker, wiring: Wiring) -> Plug:
    if wiring.topic:
        return PlainPlug(broker, wiring.topic, wiring.delay)
    name = wiring.tasmota or wiring.shelly
    assert name and wiring.plug
    return (Tasmota if wiring.tasmota else Shelly)(broker, name, wiring.plug, wiring.delay)


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
