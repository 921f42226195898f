import json
import os
from ctypes.util import find_library
from dataclasses import replace

import pytest

import hil
from hil.rig.check import check_rig
from hil.rig.markers import Markers
from hil.rig.settings import Daq
from hil.rig.virtual.devices import VirtualDevices
from hil.rig.virtual.room import Room
from hil.rig.wiring import read_rig
from hil.runs.dry import usual_room
from hil.sim.connection import Connection
from hil.sim.settings import Mains
from tests.rig.benches import rig_of
from tests.standin import StandIn

LINE = {"HD": {"line": "port0/line0"}, "LED": "simulated"}


def bench(**faults):
    return StandIn({"HD": "hair_dryer"}, {"port0/line0": "HD"}, stepped=True, **faults)


@pytest.fixture
def rig_file(tmp_path):
    def write(device, appliances=LINE, **more):
        path = tmp_path / "rig.yaml"
        path.write_text(json.dumps({"daq": device.daq_settings(), "appliances": appliances} | more))
        return path

    return write


async def test_a_sound_rig_is_measured_even_inside_an_event_loop_and_nothing_is_switched(rig_file):
    with bench(mains=Mains(voltage=120, frequency=60), coerced_rate=6400) as device:
        found = hil.check_rig(rig_file(device))
    seen = found.measurement
    assert (seen.volts, seen.hertz) == pytest.approx((120, 60), rel=0.01)
    assert (seen.noise_volts, seen.noise_amps) == pytest.approx((0.2, 0.01), rel=0.15)
    assert (found.rate, found.watchdog, found.problems) == (6400, True, ())
    assert [each.reachable for each in found.switches] == [True, None]
    assert device.writes == []


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ({"voltage_scale": 1000}, "`daq.voltage.scale` to the probe's ratio (about 10"),
        ({"voltage_scale": float("inf")}, "no mains on ai0"),
        ({"current_scale": -10}, "reversed: turn it round, or set `daq.current.scale` to -10"),
        ({"current_scale": 0.3}, "the current clips"),
    ],
)
def test_a_faulty_probe_is_named_with_its_remedy_and_nothing_is_switched(rig_file, fault, problem):
    with bench(**fault) as device:
        device.switch("HD", True)
        found = hil.check_rig(rig_file(device), switch=["HD"])
    assert len(found.problems) == 1 and problem in found.problems[0]
    assert device.writes == []


@pytest.mark.parametrize(
    ("fault", "problem"), [({"blown": ["HD"]}, "HD drew nothing"), ({"current_scale": -10}, "reversed")]
)
def test_switching_shows_what_an_idle_bench_hides(rig_file, fault, problem):
    with bench(**fault) as device:
        assert problem in hil.check_rig(rig_file(device), switch="HD").problems[0]
    assert [each.on for each in device.history] == [True, False]


@pytest.mark.parametrize("scale", [10, -10])
def test_a_relay_that_welds_raises_the_alarm(rig_file, scale):
    with bench(current_scale=scale) as device, pytest.raises(hil.RigError, match="HD MAY BE STUCK ON"):
        device.before_read = lambda: device.is_on("HD") and device.stuck.add("HD")
        hil.check_rig(rig_file(device), switch="HD")


def test_a_forgotten_active_low_is_named_with_every_line_that_may_be_on(rig_file):
    wired = LINE | {"IB": {"line": "port0/line1"}, "TV": {"line": "port0/line2", "active": "low"}}
    alarm = r"`active: low`.*\nHD, IB MAY BE STUCK ON"
    with bench(active_low=["HD"]) as device, pytest.raises(hil.RigError, match=alarm):
        hil.check_rig(rig_file(device, wired), switch="HD")


@pytest.mark.parametrize(("at", "on", "problems"), [(4, True, 0), (6, True, 0), (4, False, 1)])
def test_another_load_that_changes_meanwhile_is_no_weld_and_no_reversed_clamp(at, on, problems):
    rig = rig_of({"LED": {"line": "port0/line0"}})
    room = usual_room(rig_of({"LED": "manual", "fridge": "manual"}))
    room.switch(-30, "fridge", not on)
    room.switch(at + 0.5, "fridge", on)
    found, _ = check_rig(VirtualDevices(rig, room), ["LED"])
    assert ["other loads off" in each for each in found.problems] == [True] * problems


def test_one_reversed_clamp_of_two_is_no_inverted_relay():
    rig = rig_of({"vacuum_cleaner": {"line": "port0/line0"}, "hair_dryer": "manual"})
    inputs = [{"channel": f"ai{k}", "scale": 100 if k < 3 else 10} for k in range(6)]
    daq = Daq(device="Dev1", voltage=inputs[:3], current=inputs[3:])
    lines = {"vacuum_cleaner": Connection(("L1", "L2"), True), "hair_dryer": Connection(("L2",))}
    room = Room(usual_room(rig)._models, Mains(phases=3), 0, lines, 0)
    room.switch(-30, "hair_dryer", True)
    measure = room.measure
    room.measure = lambda *span: (
        (own := measure(*span)) | {"L1": replace(own["L1"], current=-own["L1"].current)}
    )
    found, _ = check_rig(VirtualDevices(rig.model_copy(update={"daq": daq}), room), ["vacuum_cleaner"])
    assert found.problems[0].startswith("L1: the power is negative")


def test_a_silent_plug_and_a_wrong_line_are_named(rig_file, broker, monkeypatch):
    monkeypatch.setattr("hil.rig.plugs.ANSWER_DEADLINE", 0.1)
    wired = {"FAN": {"tasmota": "fan"}, "HD": {"line": "port9/line0"}, "IB": {"line": "port0/line1"}}
    with bench() as device:
        found = hil.check_rig(rig_file(device, wired, mqtt={"host": "127.0.0.1", "port": broker.port}))
    assert found.problems[0].startswith("FAN: the plug is silent")
    assert found.problems[1].startswith("HD, IB: Dev1 has no line port9/line0")
    assert [each.reachable for each in found.switches] == [False] * 3


@pytest.mark.parametrize(
    ("name", "message"), [("HDD", "did you mean 'HD'"), ("LED", "simulated"), ("HD", "max_on is 1 s")]
)
def test_what_cannot_be_tried_is_refused_at_once(rig_file, name, message):
    with bench() as device, pytest.raises(hil.InputError, match=message):
        hil.check_rig(rig_file(device, LINE | {"HD": LINE["HD"] | {"max_on": 1}}), switch=[name])
    assert device.starts == []


def test_the_command_shows_readings_watts_and_a_missing_watchdog(rig_file, command_line):
    with bench(watchdog=False) as device:
        ran = command_line("rig", "check", rig_file(device), "--switch", "HD")
    assert ran.status == 0
    for words in ("6250 Hz", "no watchdog", "Frequency", "Drew", "HD stays on if", "\nREADY"):
        assert words in ran.out


def test_what_an_earlier_run_left_unconfirmed_is_warned_of(rig_file):
    with bench() as device:
        Markers(read_rig(path := rig_file(device)), ["HD"]).mark(["HD"])
        assert "HD may be on: an earlier run did not confirm it off" in hil.check_rig(path).warnings


@pytest.mark.skipif(bool(find_library("nidaqmx") or find_library("nicaiu")), reason="the driver is installed")
def test_without_a_driver_the_exit_is_3_with_one_message(rig_file, command_line):
    with bench() as device:
        absent = device.daq_settings() | {"grpc": None, "device": f"Absent{os.getpid()}"}
        ran = command_line("rig", "check", rig_file(device, daq=absent))
    assert (ran.status, ran.out, ran.err.count("\n")) == (3, "", 1)
    assert "driver is not installed" in ran.err


def test_the_schema_of_a_rig_file_allows_an_appliance_as_a_word():
    wiring = hil.schema("rig")["properties"]["appliances"]["additionalProperties"]
    assert {"enum": ["manual", "simulated"]} in wiring["anyOf"]
