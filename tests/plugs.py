"""Mock plugs on the test broker. Each is a context manager, and calls `moved(on)` when its contact moves."""

import json
import threading
import time

import paho.mqtt.client as mqtt

TIME_SCALE = 0.05
"""A mock's waits last this share of the firmware's."""
MQTT_RETRY = 10


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


class MockPlug:
    """Set `deaf` to have it ignore commands. `heard` holds each one; `wiring` is for a rig file."""

    will = None

    def __init__(self, broker, name, moved=lambda on: None, on=False):
        self.name, self.is_on, self.deaf, self.heard, self.auto_off = name, on, False, [], None
        self._moved, self._timer, self._contact = moved, None, threading.RLock()
        subscribed = threading.Event()
        self._client = client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.on_connect = lambda *_: client.subscribe(self.commands, qos=1)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = self._hear
        if self.will:
            client.will_set(*self.will, retain=True)
        client.reconnect_delay_set(MQTT_RETRY * TIME_SCALE, 120 * TIME_SCALE)  # longer after each failure
        client.connect(broker.host, broker.port)
        client.loop_start()
        assert subscribed.wait(30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._count_down(None)
        self._client.disconnect()
        self._client.loop_stop()
        self._client.on_connect = self._client.on_subscribe = self._client.on_message = None
        self._client._reset_sockets()  # paho leaves its wake-up pair to the garbage collector

    def publish(self, topic, payload, retain=False):
        text = payload if isinstance(payload, str) else json.dumps(payload)
        return self._client.publish(topic, text, qos=int(retain), retain=retain)

    def drop_out(self):
        """Leave the network. Nobody is told: the broker notices only after about 45 s."""
        self.deaf = True

    def publish_will(self):
        self.publish(*self.will)

    def _hear(self, client, userdata, message):
        self.heard.append(message)
        if not self.deaf:
            self._obey(message.topic, message.payload.decode())

    def _move(self, on, back_after=None):
        with self._contact:
            if on != self.is_on:
                self._moved(on)
                self.is_on = on
            if on:
                self.auto_off = back_after
            self._count_down(back_after)

    def _count_down(self, seconds):
        if self._timer:
            self._timer.cancel()
        if seconds:
            self._timer = threading.Timer(seconds, self._move, [not self.is_on])
            self._timer.daemon = True
            self._timer.start()


class MockTasmota(MockPlug):
    """`json_only`, `relay` and `state_texts` stand for SetOption90, SetOption26 and StateText."""

    json_only, relay, state_texts = False, "POWER", ("OFF", "ON")

    def __init__(self, broker, name, *args, **kwargs):
        self.wiring, self.commands = {"tasmota": name}, f"cmnd/{name}/+"
        self.will = f"tele/{name}/LWT", "Offline"
        self.pulse_time, self.power_on_state = 0, 3
        super().__init__(broker, name, *args, **kwargs)

    def _obey(self, topic, payload):
        command, result = topic.rpartition("/")[2].upper().rstrip("12"), f"stat/{self.name}/RESULT"
        if command == "STATETEXT":
            assert not payload, "that would change the text"
            self.publish(result, {f"StateText{topic[-1]}": self.state_texts[int(topic[-1]) - 1]})
        elif command == "PULSETIME":
            self.pulse_time = int(payload)
            self.publish(result, {"PulseTime1": {"Set": self.pulse_time, "Remaining": self.pulse_time}})
        elif command == "POWERONSTATE":
            self.power_on_state = int(payload)
            self.publish(result, {"PowerOnState": self.power_on_state})
        elif command == "STATE":
            self.publish(result, {"Uptime": "0T00:01:00", self.relay: self.state_texts[self.is_on]})
        elif command == "POWER":
            seconds = self.pulse_time - 100 if self.pulse_time > 111 else self.pulse_time / 10
            # As in the firmware, a mere query cancels the auto-off.
            self._move({"ON": True, "OFF": False, "": self.is_on}[payload], seconds * (payload == "ON"))
            self.publish(result, {self.relay: self.state_texts[self.is_on]})
            if not self.json_only:
                self.publish(f"stat/{self.name}/{self.relay}", self.state_texts[self.is_on])


class MockShelly(MockPlug):
    def __init__(self, broker, name, *args, **kwargs):
        self.wiring, self.commands, self.will = {"shelly": name}, f"{name}/rpc", (f"{name}/online", "false")
        self.refusal = None
        super().__init__(broker, name, *args, **kwargs)

    def _obey(self, topic, payload):
        request = json.loads(payload)
        if self.refusal:
            reply = {"error": {"code": -109, "message": self.refusal}}
        elif request["method"] == "Switch.Set":
            reply = {"result": {"was_on": self.is_on}}
            self._move(request["params"]["on"], request["params"].get("toggle_after"))
        else:
            reply = {"result": {"id": 0, "output": self.is_on}}
        self.publish(f"{request['src']}/rpc", {"id": request["id"], "src": self.name, **reply})


class MockPlainPlug(MockPlug):
    def __init__(self, broker, name, *args, **kwargs):
        self.commands = f"{name}/set"
        self.wiring = {"topic": {"command": self.commands, "on": "1", "off": "0", "state": f"{name}/state"}}
        super().__init__(broker, name, *args, **kwargs)

    def _obey(self, topic, payload):
        self._move(payload == "1")
        self.publish(f"{self.name}/state", payload)


class MockZigbeePlug(MockPlug):
    """A plug behind Zigbee2MQTT, whose state is one field among others."""

    def __init__(self, broker, name, *args, **kwargs):
        self.commands, self._state = f"zigbee2mqtt/{name}/set", f"zigbee2mqtt/{name}"
        payloads = {"on": '{"state": "ON"}', "off": '{"state": "OFF"}'}
        self.wiring = {
            "topic": {"command": self.commands, **payloads, "state": self._state, "field": "state"}
        }
        super().__init__(broker, name, *args, **kwargs)

    def _obey(self, topic, payload):
        self._move(json.loads(payload)["state"] == "ON")
        self.publish(self._state, {"child_lock": "OFF", "power": 0, "state": "ON" if self.is_on else "OFF"})
