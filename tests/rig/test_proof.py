import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import hil
from hil.rig.lock import holding
from hil.rig.markers import Markers
from hil.rig.wiring import read_rig
from tests.plugs import MockShelly, MockTasmota, wait_until
from tests.standin import StandIn

LINE = {"line": "port0/line0"}
HIL = [sys.executable, "-m", "hil"]


def bench(model="incandescent_bulb", **faults):
    return StandIn({"lamp": model}, {"port0/line0": "lamp"}, **faults)


@pytest.fixture
def rig_file(tmp_path):
    def write(device, wiring=LINE, **more):
        rig = {"daq": device.daq_settings(), "appliances": {"lamp": wiring, "tv": "manual"}} | more
        (path := tmp_path / "rig.yaml").write_text(json.dumps(rig))
        return path

    return write


def marked(rig):
    return Markers(read_rig(rig), ["lamp"]).marked()


def seconds_on(device):
    on, off = device.history
    return off.at - on.at


def test_a_watchdog_is_proved_with_no_write_and_the_rig_stays_locked(rig_file):
    with bench() as device, ThreadPoolExecutor(1) as pool:
        (stuck := Markers(read_rig(rig := rig_file(device)), ["lamp"], stuck=True)).mark(["lamp"])
        checking = pool.submit(hil.check_rig, rig, prove_watchdog="lamp")
        wait_until(lambda: device.is_on("lamp") or checking.done())
        wait_until(lambda: not device.is_on("lamp"))
        assert device.writes[-1] == ("port0/line0", True)
        with pytest.raises(hil.RigError, match="another run holds"), holding(read_rig(rig)):
            pass
        found = checking.result()
        assert device.writes[-1] == ("port0/line0", False)
    assert (found.problems, found.proof.proved, marked(rig), stuck.marked()) == ((), True, [], [])
    assert not any("nothing draws power" in each for each in found.warnings)
    assert 1.5 < found.proof.stayed_on < 2.3
    assert found.proof.watts == pytest.approx(45, rel=0.1)


def test_a_watchdog_that_never_fires_fails_and_the_lamp_is_switched_off(rig_file):
    with bench() as device:
        device._driver.mind_watchdog = lambda: None
        found = hil.check_rig(rig := rig_file(device), prove_watchdog="lamp")
        assert (device.is_on("lamp"), found.proof.proved, marked(rig)) == (False, False, [])
    assert "the watchdog does NOT switch it off" in found.problems[0]


def test_without_a_watchdog_nothing_is_switched(rig_file):
    with bench(watchdog=False) as device:
        found = hil.check_rig(rig_file(device), prove_watchdog="lamp")
    assert (device.writes, found.proof.proved) == ([], False)
    assert "cannot fail safe" in found.problems[0]


def test_a_dry_run_proves_nothing(rig_file):
    with bench() as device:
        found = hil.check_rig(rig_file(device), prove_watchdog="lamp", dry_run=True)
    assert (found.proof, device.writes, device.starts) == (hil.WatchdogProof("lamp", proved=False), [], [])
    assert any("nothing draws power" in each for each in found.warnings)
    assert "a dry run proves nothing" in found.warnings[-1]


@pytest.mark.parametrize("scale", [10, -10])
def test_a_heater_goes_off_at_once_whichever_way_the_clamp_points(rig_file, scale):
    with bench("kettle", current_scale=scale) as device:
        found = hil.check_rig(rig_file(device), prove_watchdog="lamp")
    assert "it is no lamp" in found.problems[0] and found.proof.watts * scale > 0
    assert seconds_on(device) < 1.5


def test_a_forgotten_active_low_is_named(rig_file):
    alarm = r"`active: low`.*\nlamp MAY BE STUCK ON"
    with bench(active_low=["lamp"]) as device, pytest.raises(hil.RigError, match=alarm):
        hil.check_rig(rig_file(device), prove_watchdog="lamp")


def test_a_welded_relay_raises_the_alarm(rig_file):
    with bench() as device:
        device.before_read = lambda: device.is_on("lamp") and device.stuck.add("lamp")
        with pytest.raises(hil.NotOffError, match=r"(?s)still on.*MAY BE STUCK ON.*CUT THE POWER"):
            hil.check_rig(rig := rig_file(device), prove_watchdog="lamp")
    assert marked(rig) == ["lamp"]
    assert Markers(read_rig(rig), ["lamp"], stuck=True).marked() == ["lamp"]


@pytest.mark.parametrize(("mock", "forgets"), [(MockTasmota, False), (MockShelly, True)])
def test_a_plugs_auto_off_is_judged(rig_file, broker, mock, forgets):
    with bench() as device, mock(broker, "lamp", lambda on: device.switch("lamp", on)) as plug:
        if forgets:
            plug._count_down = lambda seconds: None
        rig = rig_file(device, plug.wiring, mqtt={"host": broker.host, "port": broker.port})
        found = hil.check_rig(rig, prove_watchdog="lamp")
    assert (found.proof.proved, bool(found.problems), plug.is_on) == (not forgets, forgets, False)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals to send")
@pytest.mark.parametrize(("ending", "after"), [("SIGKILL", 0), ("SIGINT", 0), ("SIGINT", 3.2)])
def test_the_lamp_goes_off_however_the_parent_ends(rig_file, ending, after):
    with bench() as device:
        device._driver.mind_watchdog = lambda: None
        command = [*HIL, "rig", "check", rig := rig_file(device), "--prove-watchdog", "lamp"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as parent:
            wait_until(lambda: device.is_on("lamp"))
            time.sleep(after)
            parent.send_signal(getattr(signal, ending))
            said = parent.stdout.read()  # until the child has ended too
    assert seconds_on(device) < (7 if after else 1.5)
    assert (parent.returncode, marked(rig)) == (130 if ending == "SIGINT" else -9, [])
    assert b"PROVED" not in said and b"Traceback" not in said


@pytest.mark.parametrize(
    ("wiring", "cause"),
    [
        ("manual", "cannot fail safe"),
        ("simulated", "cannot fail safe"),
        ({"topic": {"command": "lamp/set"}}, "cannot fail safe"),
        (LINE | {"max_on": 3}, "max_on is 3 s"),
    ],
)
def test_what_cannot_be_proved_is_refused(rig_file, wiring, cause):
    with bench() as device, pytest.raises(hil.InputError, match=cause):
        hil.check_rig(rig_file(device, wiring, mqtt={"host": "127.0.0.1"}), prove_watchdog="lamp")
