"""Each way of dying leaves the analogue outputs at 0 V, and the enable line off."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

import hil
from hil.rig.output.player import Player
from tests.plugs import wait_until
from tests.rig.meters import RATE, MqttMeter, SerialMeter, is_safe, rig_file
from tests.standin import StandIn

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals and a pseudo-terminal")

LONG = {
    "appliances": {"K": "kettle"},
    "steps": [{"at": 0.2, "turn_on": "K"}],
    "duration": 60,
    "pipeline": {"identifier": "none"},
}

# The command itself, in a daemon thread, while the main thread waits for a line on standard input.
IN_A_THREAD = """
import sys, threading
from hil.__main__ import main
threading.Thread(target=main, daemon=True).start()
sys.stdin.readline()
"""


class Then(hil.Sink):
    """Acts once on the event loop, while the signal plays."""

    lossless = True

    def __init__(self, daq, act):
        self._daq, self._act = daq, act

    def on_samples(self, samples, phase):
        if samples.start == 0:
            assert any(self._daq.outputs.volts.values()) and not is_safe(self._daq)
            self._act()


def run(tmp_path, daq, meter, act, **output):
    with meter.on(daq) as address:
        return hil.run(LONG, rig=rig_file(tmp_path, daq, **output), sinks=[Then(daq, act)], **address)


@pytest.fixture
def daq():
    with StandIn(output_step=0.1) as device:
        yield device


def test_a_failing_sink_does_not_hold_up_zero(tmp_path, daq):
    class Failing(hil.Sink):
        lossless = True

        def on_samples(self, samples, phase):
            raise ValueError("a bug")

        def close(self):
            wait_until(lambda: is_safe(daq))
            closed.append(True)

    closed = []
    with SerialMeter().on(daq) as address:
        result = hil.run(LONG, rig=rig_file(tmp_path, daq), sinks=[Failing()], **address)
    assert "a bug" in result.error and closed and daq.outputs.generated


def test_a_failing_plugin(tmp_path, daq):
    (tmp_path / "bad.py").write_text(
        "class Bad:\n  def __init__(self, rate): pass\n"
        "  def filter_block(self, block): raise ValueError('a bug')"
    )
    with SerialMeter().on(daq) as address:
        result = hil.run(LONG, rig=rig_file(tmp_path, daq), plugin=tmp_path / "bad.py", **address)
    assert "a bug" in result.error and daq.outputs.generated and is_safe(daq)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal(tmp_path, daq, name):
    number = getattr(signal, name)
    before = signal.signal(number, lambda *_: None)  # under nohup, SIGHUP would stay ignored
    try:
        with pytest.raises((KeyboardInterrupt, SystemExit)):
            run(tmp_path, daq, SerialMeter(), partial(signal.raise_signal, number))
    finally:
        signal.signal(number, before)
    assert is_safe(daq)


def test_a_hung_event_loop_is_an_underflow_and_ends_at_zero_meanwhile(tmp_path):
    with StandIn(speed=2) as daq:
        result = run(tmp_path, daq, SerialMeter(), partial(wait_until, lambda: is_safe(daq)))
        assert daq.outputs.underflowed and is_safe(daq)
    assert result.verdict == "error" and "underflow" in result.error and "`output.lead`" in result.error


def test_an_underflow_that_only_the_driver_reports(tmp_path, daq):
    def starve():
        daq.outputs.room = lambda: setattr(daq.outputs, "underflowed", True) or RATE * 10

    result = run(tmp_path, daq, SerialMeter(), starve)
    assert result.verdict == "error" and "underflow" in result.error and is_safe(daq)


@pytest.mark.parametrize("value", [np.nan, 10.5])
def test_the_writer_never_sends_what_the_check_missed(tmp_path, daq, monkeypatch, value):
    put = Player.put
    spoil = partial(monkeypatch.setattr, Player, "put", lambda self, volts: put(self, volts * 0 + value))
    seen = []
    monkeypatch.setattr(
        daq.outputs, "write", lambda volts, write=daq.outputs.write: (seen.append(volts), write(volts))
    )
    result = run(tmp_path, daq, SerialMeter(), spoil)
    assert "was not sent" in result.error and is_safe(daq)
    assert np.abs(np.hstack(seen)).max() < 4


def test_an_unplugged_meter(tmp_path, daq):
    meter = SerialMeter()
    result = run(tmp_path, daq, meter, meter.unplug)
    assert "was lost" in result.error and is_safe(daq)


def test_a_silent_meter(tmp_path, daq, monkeypatch):
    def fall_silent():
        meter.silent = True
        monkeypatch.setattr("hil.mqtt.detector.SILENCE", 0.3)

    result = run(tmp_path, daq, meter := SerialMeter(), fall_silent)
    assert "no reading of its clock" in result.error and is_safe(daq)


def test_a_lost_broker(tmp_path, daq, broker, monkeypatch):
    monkeypatch.setattr("hil.mqtt.detector.SILENCE", 2)
    result = run(tmp_path, daq, MqttMeter(broker), broker.stop)
    assert "broker" in result.error and is_safe(daq)


def test_the_alarm_is_raised_if_zero_cannot_be_confirmed(tmp_path, daq, monkeypatch):
    monkeypatch.setattr("hil.rig.devices.RealDevices.off_patience", 0.1)
    result = run(tmp_path, daq, SerialMeter(), daq.unplug)
    assert "NOT CONFIRMED OFF: the analogue output" in result.error and any(daq.outputs.volts.values())


def test_a_daq_that_comes_back_is_set_to_zero(tmp_path, daq):
    def drop_out():
        daq.unplug()
        threading.Timer(0.3, daq.recover).start()

    result = run(tmp_path, daq, SerialMeter(), drop_out)
    assert "unplugged" in result.error and "NOT CONFIRMED" not in result.error and is_safe(daq)


@contextmanager
def launched(tmp_path, daq):
    (tmp_path / "long.yaml").write_text(json.dumps(LONG))
    with SerialMeter().on(daq) as address:
        daq.outputs.listener = lambda volts: None
        arguments = [
            "run",
            tmp_path / "long.yaml",
            "--rig",
            rig_file(tmp_path, daq),
            "--serial",
            address["serial"],
        ]
        with subprocess.Popen(
            [sys.executable, "-c", IN_A_THREAD, *arguments], stdin=subprocess.PIPE
        ) as process:
            try:
                wait_until(lambda: daq.outputs.generated > RATE / 2, 60)
                yield process
            finally:
                process.kill()


def test_an_exit_from_another_thread_and_the_lock(tmp_path):
    with StandIn() as daq, launched(tmp_path, daq) as process:
        with pytest.raises(hil.RigError, match="another run holds the DAQ"):
            hil.check_rig(tmp_path / "rig.yaml")
        assert not is_safe(daq)
        process.communicate(b"\n", 30)
        assert is_safe(daq) and not daq.outputs.underflowed


def test_a_kill_leaves_dc_until_the_next_run_but_the_watchdog_disables(tmp_path):
    with StandIn({"amplifier": "kettle"}, {"port0/line7": "amplifier"}) as daq:
        with launched(tmp_path, daq):
            assert daq.is_on("amplifier")
        wait_until(lambda: daq.outputs.underflowed and not daq.is_on("amplifier"))
        assert any(daq.outputs.volts.values())
        assert "the analogue output may be on" in " ".join(hil.check_rig(tmp_path / "rig.yaml").warnings)
        assert "division" in run(tmp_path, daq, SerialMeter(), lambda: 1 / 0).error and is_safe(daq)
