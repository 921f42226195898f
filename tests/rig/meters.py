"""Physical meters for the stand-in's outputs: the C example, and one whose delay and clock are known."""

import json
import os
import select
import struct
import subprocess
import threading
from contextlib import contextmanager, suppress
from unittest.mock import patch

import numpy as np
import paho.mqtt.client as paho

from hil.pipeline.wire import PacketKind
from hil.rig.output.clock import MeterClock

RATE = 6250


def rig_file(folder, daq, lines=1, inputs=False, **output):
    """Write the file of a rig that plays out of this stand-in, with an enable line."""
    settings = {
        "voltage": [{"channel": f"ao{2 * n}", "scale": 100} for n in range(lines)],
        "current": [{"channel": f"ao{2 * n + 1}", "scale": 10} for n in range(lines)],
        "enable": {"line": "port0/line7"},
        "settle": 0.5,
    }
    device = daq.daq_settings() if inputs else {"device": "Dev1", "grpc": daq.address}
    (path := folder / "rig.yaml").write_text(json.dumps({"daq": device, "output": settings | output}))
    return path


def is_safe(daq):
    enabled = [level for line, level in daq.writes if line == "port0/line7"]
    return not any(daq.outputs.volts.values()) and not any(enabled[-1:])


@contextmanager
def in_step(daq, feed):
    """Feed a meter, and hold a stepped clock until the readings that `feed` counts have been stamped."""
    stamped, add = threading.Semaphore(0), MeterClock.add

    def adding(clock, reading, arrived):
        add(clock, reading, arrived)
        if daq.outputs.task:
            stamped.release()

    def listener(volts):
        for _ in range(feed(volts)):
            while daq.outputs.task and daq.outputs.listener is listener and not stamped.acquire(timeout=0.1):
                pass

    daq.outputs.listener = listener
    with patch.object(MeterClock, "add", adding):
        yield


@contextmanager
def pseudo_terminal():
    """Yield the meter's end, and the name of the bench's."""
    import tty

    meter, bench = os.openpty()
    tty.setraw(bench)
    try:
        yield meter, os.ttyname(bench)
    finally:
        for end in (meter, bench):
            with suppress(OSError):
                os.close(end)


@contextmanager
def c_meter(program, daq):
    """Yield the port of the C example, whose ADC is wired to ao0 and ao1."""
    adc, wire = os.pipe()
    fed = 0

    def feed(volts):
        nonlocal fed
        with suppress(OSError):
            os.write(wire, np.column_stack([volts["ao0"], volts["ao1"]]).astype("<f4").tobytes())
        before, fed = fed, fed + len(volts["ao0"])
        return fed // (RATE // 10) - before // (RATE // 10)

    with pseudo_terminal() as (end, port), in_step(daq, feed):
        process = subprocess.Popen([program, f"adc=/dev/fd/{adc}"], stdin=end, stdout=end, pass_fds=[adc])
        os.close(adc)
        try:
            yield port
        finally:
            daq.outputs.listener = lambda volts: None
            process.kill()
            process.wait()
            os.close(wire)


class KnownMeter:
    """Reports each step of 200 W `delay` after the start of its cycle. Its clock is ahead, and 1% fast."""

    def __init__(self, delay=0.1):
        self.delay, self.silent, self.examples = delay, False, 0
        self._cycles, self._rest, self._watts, self._due = 0, None, None, []

    def clock(self, cycles):
        return 5000 + 1.01 * cycles / 50

    def feed(self, volts):
        rows = np.array(list(volts.values()))
        rows, readings = rows if self._rest is None else np.hstack([self._rest, rows]), 0
        while rows.shape[1] >= (count := RATE // 50):
            cycle, rows = rows[:, :count], rows[:, count:]
            watts = 1000 * (cycle[0::2] * cycle[1::2]).mean(axis=1)
            for line, step in enumerate(watts - (watts if self._watts is None else self._watts)):
                if abs(step) > 200:
                    due = self._cycles + round(50 * self.delay)
                    self._due.append((due, line, "on" if step > 0 else "off", self.clock(self._cycles), step))
            self._cycles, self._watts = self._cycles + 1, watts
            if not self.silent:
                while self._due and self._due[0][0] <= self._cycles:
                    self.send_edge(*self._due.pop(0)[1:])
                self.send_clock(self.clock(self._cycles))
                readings += 1
        self._rest = rows
        return readings


class SerialMeter(KnownMeter):
    def say(self, text):
        with suppress(OSError):
            os.write(self._end, f"{text}\r\n".encode())

    def send_edge(self, line, direction, time, watts):
        self.say(f"L{line + 1} " * bool(line) + f"{direction} {time} {watts}")

    def send_clock(self, time):
        self.say(f"clock {time}")

    def unplug(self):
        self._closing.set()
        self._thread.join()
        with open(os.devnull) as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), self._end)

    @contextmanager
    def on(self, daq):
        self._closing = threading.Event()
        with pseudo_terminal() as (self._end, port), in_step(daq, self.feed):
            self._thread = threading.Thread(target=self._answer)
            self._thread.start()
            try:
                yield {"serial": port}
            finally:
                daq.outputs.listener = lambda volts: None
                self.unplug()

    def _answer(self):
        while not self._closing.is_set():
            if select.select([self._end], [], [], 0.02)[0]:
                assert os.read(self._end, 40).startswith(b"HIL\1")
                self.say("ok")


class MqttMeter(KnownMeter):
    """With a `name`, it asks to be taught, and gives every edge that name."""

    def __init__(self, broker, delay=0.1, name=None, tells_time=True):
        super().__init__(delay)
        self._broker, self._name, self._tells_time, self._events = broker, name, tells_time, 0
        self._lock = threading.Lock()

    def feed(self, volts):
        with self._lock:
            return super().feed(volts)

    def _publish(self, **told):
        answer = {"version": 1, "stream": self._stream, "sender": "m"} | told
        self._client.publish("lab/events", json.dumps(answer))

    def send_edge(self, line, direction, time, watts):
        label = {"appliance": self._name, "stage": 1} if self._name else {}
        self._publish(
            kind="event", number=self._events, time=time, direction=direction, delta_watts=watts, **label
        )
        self._events += 1

    def send_clock(self, time, kind="receipt"):
        more = ({"examples": self.examples} if self._name else {}) | (
            {"clock": time} if self._tells_time else {}
        )
        self._publish(kind=kind, start=0, stop=0, events=self._events, **more)

    def _answer(self, client, data, message):
        _, kind, self._stream = struct.unpack_from("<4sII", message.payload)
        assert kind != PacketKind.BLOCK
        self.examples += kind == PacketKind.EXAMPLE
        with self._lock:
            self.send_clock(self.clock(self._cycles), "end" if kind == PacketKind.END else "receipt")

    @contextmanager
    def on(self, daq):
        subscribed = threading.Event()
        self._client = client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.on_connect = lambda *_: client.subscribe("lab/samples")
        client.on_subscribe, client.on_message = lambda *_: subscribed.set(), self._answer
        client.connect(self._broker.host, self._broker.port)
        client.loop_start()
        try:
            assert subscribed.wait(10)
            with in_step(daq, self.feed):
                yield {"mqtt": f"mqtt://{self._broker.host}:{self._broker.port}/lab"}
        finally:
            daq.outputs.listener = lambda volts: None
            client.disconnect()
            client.loop_stop()
