"""Runs through the real nidaqmx package, against the stand-in device."""

import json
import os
import select
import subprocess
import sys
import threading
from ctypes.util import find_library
from functools import partial
from unittest.mock import Mock
from xml.etree import ElementTree

import numpy as np
import pytest

import hil
from hil.cli.run import run as run_command
from hil.errors import RigError
from hil.formats.labels import edge_time
from hil.rig.markers import Markers
from hil.rig.wiring import read_rig
from hil.sim.connection import Connection
from hil.sim.settings import Mains
from tests.plugs import MockTasmota, wait_until
from tests.standin import STEPPED_HIL, StandIn

PAPER = {
    "LED": "led_lamp",
    "SCR": "display_screen",
    "FAN": "fan",
    "IB": "incandescent_bulb",
    "HD": "hair_dryer",
    "MC": "microwave",
}
DETECTING = {"identifier": "none"}


def stand_in(*names, stepped=True, **options):
    lines = {f"port0/line{number}": name for number, name in enumerate(names)}
    return StandIn({name: PAPER[name] for name in names}, lines, stepped=stepped, **options)


def on_period(name, on, off):
    return [{"at": on, "turn_on": name}, {"at": off, "turn_off": name}]


def weld(device):
    if device.is_on("IB"):
        device.stuck.add("IB")


def all_off(device):
    return not any(map(device.is_on, device.room.timelines))


@pytest.fixture
def rig_file(tmp_path, monkeypatch):
    """The device's lines, and the wirings given."""
    monkeypatch.setenv("HIL_STATE_DIR", str(tmp_path))

    def write(device, broker=None, **wirings):
        appliances = {name: {"line": line} for line, name in device.lines.items()}
        for name, wiring in wirings.items():
            appliances[name] = appliances.get(name, {}) | wiring if isinstance(wiring, dict) else wiring
        mqtt = {"mqtt": {"host": broker.host, "port": broker.port}} if broker else {}
        path = tmp_path / "rig.yaml"
        path.write_text(json.dumps({"daq": device.daq_settings(), **mqtt, "appliances": appliances}))
        return path

    return write


@pytest.fixture
def bulb(scenario_file):
    """A short scenario of the bulb alone."""

    def write(name="bulb.yaml", **changes):
        expect = {"missed": {"max": 0}, "false_alarms": {"max": 0}}
        keys = {"appliances": {"IB": PAPER["IB"]}, "steps": on_period("IB", 2, 5), "duration": 7}
        return scenario_file(name, **keys | {"pipeline": DETECTING, "expect": expect} | changes)

    return write


@pytest.fixture
def welded(tmp_path):
    """The options of a run on the virtual bench, whose bulb's relay sticks on."""
    daq = {
        "device": "Dev1",
        "voltage": {"channel": "ai0", "scale": 100},
        "current": {"channel": "ai1", "scale": 10},
    }
    (tmp_path / "rig.yaml").write_text(
        json.dumps({"daq": daq, "appliances": {"IB": {"line": "port0/line0"}}})
    )
    return {"rig": tmp_path / "rig.yaml", "dry_run": True, "fail": "welded"}


@pytest.mark.parametrize("real", [tuple(PAPER), ("SCR", "IB", "HD")], ids=["all real", "half simulated"])
def test_the_paper_run_passes_and_each_window_holds_its_real_edge(real, rig_file, tmp_path, command_line):
    simulated = {name: "simulated" for name in PAPER if name not in real}
    with stand_in(*real) as device:
        done = command_line(
            "run", "paper_run", "--rig", rig_file(device, **simulated), "--json", "--out", tmp_path / "run"
        )
        assert all_off(device)
    assert '"name":"reference"' in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    result = json.loads(done.out)
    assert (done.status, result["verdict"], len(result["truth"])) == (0, "pass", 30), done
    for name in real:
        happened = [edge.earliest - device.starts[-1] for edge in device.room.timelines[name].edges]
        windows = [
            (edge["earliest"], edge["latest"]) for edge in result["truth"] if edge["appliance"] == name
        ]
        for time, (earliest, latest) in zip([time for time in happened if time > 0], windows, strict=True):
            assert earliest - 0.001 <= time <= latest + 0.001
    wide = sum(edge["latest"] - edge["earliest"] > 0.02 for edge in result["truth"])
    assert result["metrics"]["untimed_edges"] == wide >= 4
    assert result["rig"]["reference_watts"] == "estimated from the rehearsal"
    assert result["rig"]["buffering_max"] > 0 and result["rig"]["dry_run"] is False
    assert result["metrics"]["wall_detect_latency_p50"] >= result["metrics"]["detect_latency_p50"] - 0.01
    replayed = hil.run("paper_run", replay=tmp_path / "run")
    assert replayed.metrics["energy_accuracy"] == pytest.approx(result["metrics"]["energy_accuracy"])


def test_a_slow_relay_adds_nothing_to_the_latency(bulb, rig_file):
    with stand_in("IB", relay_delay=0.09) as device:
        result = hil.run(bulb(), rig=rig_file(device, IB={"delay": 0.1}))
    assert edge_time(result.truth[0]) > 2.08
    assert result.metrics["untimed_edges"] == 0
    assert result.metrics["detect_latency_max"] < 0.1


def test_a_simulated_load_follows_the_measured_mains_and_a_gap_passes_through(bulb, rig_file):
    scenario = bulb(mains={"voltage": 240}, sensor={"rate": 2500, "noise_amps": 5}, pipeline={})

    def overrun_once(share):
        if len(device.starts) == 2 and device.now() - device.starts[1] > 3:
            device.overrun()

    with stand_in(mains=Mains(voltage=110, frequency=60), coerced_rate=2501.5, joined=1) as device:
        result = hil.run(scenario, rig=rig_file(device, IB="simulated"), progress=overrun_once)
    assert result.rate == 2501.5
    assert result.events[0].delta_watts == pytest.approx(45 / 4, rel=0.1)
    assert result.energy[0].true_watt_hours == pytest.approx(45 / 4 * 3 / 3600, rel=0.1)
    assert result.metrics["lost_samples"] == sum(gap.stop - gap.start for gap in result.gaps) > 0
    assert "A rig ignores the scenario's mains, sensor.noise_amps." in result.notes


def test_a_real_appliance_is_rehearsed_as_often_as_the_scenario_says(bulb, rig_file):
    with stand_in("IB", joined=1) as device:
        result = hil.run(bulb(pipeline={}, rehearsals=2), rig=rig_file(device))
        assert [switched.on for switched in device.history] == [True, False] * 3
    assert (len(result.library.examples), result.metrics["label_accuracy"]) == (4, 1)


def test_a_plug_is_scored_but_not_timed_and_a_library_spares_the_rehearsal(bulb, rig_file, broker):
    scenario = bulb(pipeline={}, mains={"voltage": 220})
    library = hil.run(scenario).library
    with (
        StandIn({"IB": PAPER["IB"]}, stepped=True) as device,
        MockTasmota(broker, "lamp", lambda on: device.switch("IB", on, 0.2)) as plug,
    ):
        result = hil.run(scenario, rig=rig_file(device, broker, IB=plug.wiring), library=library)
        assert [switched.on for switched in device.history] == [True, False]
    assert (result.verdict, result.metrics["untimed_edges"]) == ("pass", 2)
    assert result.metrics["detect_latency_max"] is None
    assert result.metrics["energy_accuracy"] > 0.95
    assert result.rig.reference_watts == "estimated from the library"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_person_is_prompted_for_each_step(bulb, rig_file):
    keyboard, terminal = os.openpty()
    screen = bytearray()

    def obey():
        with device.lock:
            while select.select([keyboard], [], [], 0)[0]:
                screen.extend(os.read(keyboard, 1024))
            *lines, screen[:] = screen.split(b"\n")
            for line in lines:
                if b"type off" in line:
                    os.write(keyboard, b"off\n")
                elif b"Switch IB" in line:
                    device.switch("IB", b"ON" in line, 0.8)

    with StandIn({"IB": PAPER["IB"]}, stepped=True) as device:
        device.before_read = obey
        scenario = bulb(steps=on_period("IB", 1, 6), duration=10)
        run = [*STEPPED_HIL, "run", scenario, "--rig", rig_file(device, IB="manual"), "--json"]
        with subprocess.Popen(run, stdin=terminal, stderr=terminal, stdout=subprocess.PIPE) as process:
            try:
                wait_until(lambda: obey() or process.poll() is not None, 60)
            finally:
                process.kill()
            printed = process.stdout.read()
        assert all_off(device)
    os.close(terminal)
    os.close(keyboard)
    result = json.loads(printed)
    assert (result["verdict"], result["metrics"]["untimed_edges"]) == ("pass", 2)


def test_a_blown_bulb_is_an_error_and_no_later_scenario_plays(bulb, rig_file, command_line):
    with stand_in("IB", blown=["IB"]) as device:
        done = command_line("run", bulb(), bulb("later.yaml"), "--rig", rig_file(device), "--json")
        assert all_off(device)
    result = json.loads(done.out)
    assert (done.status, result["verdict"], result["metrics"]["missed"]) == (3, "error", None)
    assert "IB was switched on" in done.err
    assert "STUCK" not in done.err
    assert "not played on a broken rig: later" in done.err


@pytest.mark.parametrize(
    "steps", [on_period("IB", 1, 4), on_period("IB", 1, 4)[:1]], ids=["switched off", "left on"]
)
def test_a_relay_that_sticks_on_is_said_loudly(steps, bulb, welded):
    result = hil.run(bulb(steps=steps, duration=5), **welded)
    assert result.verdict == "error"
    assert "IB MAY BE STUCK ON" in result.error


def test_a_sink_that_fails_to_close_does_not_hide_what_may_be_on(bulb, welded):
    class Faulty(hil.Sink):
        def close(self):
            raise OSError("no space left")

    assert "IB MAY BE STUCK ON" in hil.run(bulb(), **welded, sinks=[Faulty()]).error


def test_a_hung_sink_does_not_hide_what_may_be_on(bulb, rig_file):
    released, returned = threading.Event(), []

    class Hung(hil.Sink):
        def on_frame(self, frame):
            returned.append(released.wait(30))

    with stand_in("IB") as device:
        device.before_read = lambda: weld(device)
        result = hil.run(bulb(), rig=rig_file(device), sinks=[Hung()])
    assert "IB MAY BE STUCK ON" in result.error and not returned
    released.set()


def test_a_failure_switches_off_without_waiting_for_a_sink_to_close(bulb, rig_file):
    off_while_closing = []

    class Faulty(hil.Sink):
        lossless = True

        def on_frame(self, frame):
            if device.is_on("IB"):
                raise KeyError("mine")

        def close(self):
            wait_until(lambda: all_off(device), 10)
            off_while_closing.append(True)

    with stand_in("IB") as device:
        result = hil.run(bulb(), rig=rig_file(device), sinks=[Faulty()])
    assert (result.error, off_while_closing) == ("Faulty failed: KeyError: 'mine'", [True])


def test_a_reversed_clamp_is_an_error(bulb, rig_file):
    with stand_in("IB", current_scale=-10) as device:
        assert "reversed" in hil.run(bulb(), rig=rig_file(device)).error


def test_a_forgotten_active_low_is_named_with_every_line_that_may_be_on(bulb, rig_file):
    with stand_in("IB", "HD", active_low=["IB", "HD"]) as device:
        error = hil.run(bulb(), rig=rig_file(device)).error
    assert "`active: low`" in error and "IB, HD MAY BE STUCK ON" in error


@pytest.mark.parametrize("scale", [10, 1000])
def test_a_wrong_voltage_scale_is_an_error_before_anything_goes_on(scale, bulb, rig_file):
    with stand_in("IB", voltage_scale=scale) as device:
        error = hil.run(bulb(steps=on_period("IB", 0, 2)), rig=rig_file(device)).error
    assert "is no mains voltage, so the scale is wrong" in error and device.history == []


def test_a_dead_mains_is_an_error(bulb, rig_file):
    with stand_in("IB", voltage_scale=float("inf")) as device:
        error = hil.run(bulb(steps=on_period("IB", 0, 2)), rig=rig_file(device)).error
    assert "there is no mains voltage" in error and device.history == []


@pytest.mark.parametrize("failure", [hil.InputError("no space left"), KeyboardInterrupt()], ids=repr)
def test_a_result_that_cannot_be_kept_does_not_hide_what_may_be_on(
    failure, bulb, welded, tmp_path, monkeypatch
):
    monkeypatch.setattr("hil.report.folder.write_labels", Mock(side_effect=failure))
    with pytest.raises(RigError, match=f"(?s){failure}.*IB MAY BE STUCK ON"):
        hil.run(bulb(), **welded, out=tmp_path / "run")


@pytest.mark.parametrize(
    "write", ["hil.formats.waveforms.runs._Segment.take", "hil.report.folder.write_labels"]
)
def test_a_failed_write_during_a_rig_run_is_exit_3(write, bulb, rig_file, tmp_path, monkeypatch):
    monkeypatch.setattr(write, Mock(side_effect=OSError(28, "No space left on device")))
    with stand_in("IB") as device:
        with pytest.raises(RigError, match="cannot be written: No space left") as raised:
            hil.run(bulb(), rig=rig_file(device), out=tmp_path / "run")
        assert all_off(device)
    assert raised.value.exit_status == 3


def test_a_junit_report_that_cannot_be_written_after_a_rig_run_is_exit_3(
    bulb, rig_file, tmp_path, monkeypatch
):
    monkeypatch.setattr("hil.report.junit._write", Mock(side_effect=[None, hil.InputError("no space left")]))
    with stand_in("IB") as device, pytest.raises(RigError, match="no space left"):
        run_command([str(bulb())], rig=rig_file(device), junit=tmp_path / "report.xml", as_json=True)


@pytest.mark.skipif(bool(find_library("nidaqmx") or find_library("nicaiu")), reason="the driver is installed")
def test_without_a_driver_there_is_an_error_result_and_no_alarm(bulb, rig_file, tmp_path, command_line):
    with stand_in("IB") as device:
        rig = rig_file(device)
    daq = device.daq_settings() | {"grpc": None, "device": f"Absent{os.getpid()}"}
    rig.write_text(json.dumps(json.loads(rig.read_text()) | {"daq": daq}))
    done = command_line("run", bulb(), "--rig", rig, "--json", "--junit", tmp_path / "report.xml")
    result = json.loads(done.out)
    assert (done.status, result["scenario"], result["verdict"]) == (3, "bulb", "error")
    assert "driver is not installed" in result["error"] in done.err
    assert "CUT THE POWER" not in done.err
    [case] = ElementTree.parse(tmp_path / "report.xml").iter("testcase")
    assert (case.get("name"), case.find("error").get("message")) == ("bulb", result["error"])


def test_a_closed_pipe_does_not_hide_what_may_be_on(bulb, rig_file):
    with stand_in("IB") as device:
        device.before_read = lambda: weld(device)
        run = [*STEPPED_HIL, "run", bulb(), "--rig", rig_file(device), "--json"]
        with subprocess.Popen(run, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            process.stdout.close()
            assert "IB MAY BE STUCK ON" in process.stderr.read()


def test_a_lamp_lost_in_a_variable_load_is_no_error_and_clipping_is_reported(bulb, rig_file):
    steps = [{"at": 0.5, "turn_on": "MC"}, *on_period("LED", 5, 7), *on_period("LED", 9, 11)]
    scenario = bulb(appliances={name: PAPER[name] for name in ("MC", "LED")}, steps=steps, duration=13)
    with stand_in("MC", "LED", current_scale=0.5) as device:
        rig = rig_file(device)
        rig.write_text(rig.read_text().replace('"scale": 10}', '"scale": 0.5}'))
        result = hil.run(scenario, rig=rig)
        assert all_off(device)
    assert (result.error, len(result.truth)) == (None, 6)
    assert result.rig.clipped_samples > 0
    assert any("clipped" in note for note in result.notes)


def test_clipped_samples_can_be_expected_on_a_rig_and_are_the_same_in_its_replay(bulb, rig_file, tmp_path):
    keys = {"appliances": {"HD": PAPER["HD"]}, "steps": on_period("HD", 2, 5)}
    scenario = bulb(**keys, expect={"clipped_samples": {"max": 0}})
    with stand_in("HD") as device:
        clean = hil.run(scenario, rig=rig_file(device), out=tmp_path / "clean")
    with stand_in("HD", current_scale=0.3) as device:
        rig = rig_file(device)
        rig.write_text(rig.read_text().replace('"scale": 10}', '"scale": 0.3}'))
        clipped = hil.run(scenario, rig=rig, out=tmp_path / "clipped")
    assert (clean.verdict, clipped.verdict) == ("pass", "fail")
    assert clipped.metrics["clipped_samples"] == clipped.rig.clipped_samples > 0
    for name, result in {"clean": clean, "clipped": clipped}.items():
        assert hil.run(scenario, replay=tmp_path / name).checks == result.checks


def test_an_on_period_of_exactly_max_on_and_a_rest_of_exactly_min_off_are_kept(bulb, rig_file):
    scenario = bulb(steps=[*on_period("IB", 0.5, 2.5), *on_period("IB", 3, 3.2)], duration=3.3)
    # These limits are kept on the wall clock. The switch's delay is the room that a busy machine has.
    with stand_in("IB", stepped=False) as device:
        result = hil.run(scenario, rig=rig_file(device, IB={"max_on": 2, "min_off": 0.5, "delay": 0.9}))
        on, rest, _ = np.diff([switched.at for switched in device.history])
    assert result.error is None
    assert on <= 2
    assert rest >= 0.5


def test_every_reason_is_refused_at_once_before_any_scenario_switches(bulb, rig_file, tmp_path, command_line):
    appliances = {"IB": PAPER["IB"], "HD": PAPER["HD"], "FAN": "fan", "NEW": "kettle", "COLD": "fridge"}
    steps = [
        *on_period("IB", 1, 2),
        *on_period("IB", 3, 4),
        {"at": 1, "turn_on": "HD"},
        {"at": 1, "turn_on": "COLD"},
    ]
    scenarios = [
        bulb(),
        bulb("hard.yaml", appliances=appliances, steps=steps, duration=5000),
        bulb(
            "slow.yaml",
            appliances={"FAN": "fan"},
            steps=on_period("FAN", 1, 2),
            expect={"label_latency_max": {"max": 1}},
        ),
        "television_and_fridge",
    ]
    with stand_in("IB", "HD") as device:
        wirings = {
            "IB": {"min_off": 2},
            "HD": {"max_on": 30},
            "COLD": {"line": "port0/line7", "max_on": 9000},
        }
        done = command_line(
            "run", *scenarios, "--rig", rig_file(device, FAN="manual", **wirings), "--out", tmp_path / "run"
        )
        assert not device.writes
    assert (done.status, done.out, (tmp_path / "run").exists()) == (2, "", False)
    for reason in (
        "hard: IB rests 1 s from 2 s, under its min_off of 2 s",
        "hard: HD stays on for 4999 s from 1 s to the end, longer than its max_on of 30 s",
        "hard: FAN is switched by hand, but there is no terminal",
        "hard: the rig has no wiring for NEW",
        "hard: COLD stays on for 4999 s from 1 s to the end, but may switch by itself",
        "slow: this rig cannot measure label_latency_max",
        "television_and_fridge: a rig samples waveforms",
    ):
        assert reason in done.err


def test_a_weld_is_warned_of_until_the_current_confirms_an_off(bulb, rig_file, capsys):
    warning = "IB may be on: it was found stuck on"
    with stand_in("IB") as device:
        rig, device.before_read = rig_file(device), partial(weld, device)
        assert "IB MAY BE STUCK ON" in hil.run(bulb(), rig=rig).error
        assert any(warning in each for each in hil.check_rig(rig).warnings)
        device.before_read = lambda: None
        device.stuck.clear()
        device.switch("IB", False)
        mended = hil.run(bulb(), rig=rig)
        assert mended.verdict == "pass" and warning in mended.notes[0] and warning in capsys.readouterr().err
        assert not any(warning in each for each in hil.check_rig(rig).warnings)


def is_marked_stuck(rig, name, **check):
    return any(
        each.startswith(f"{name} may be on: it was found") for each in hil.check_rig(rig, **check).warnings
    )


def test_an_idle_level_that_holds_the_weld_confirms_no_off(rig_file):
    steps = on_period("IB", 1, 5) + on_period("T", 1, 5)
    scenario = {"appliances": {"IB": "kettle", "T": "toaster"}, "steps": steps, "pipeline": DETECTING}
    with StandIn(scenario["appliances"], {"port0/line0": "IB", "port0/line1": "T"}, stepped=True) as device:
        rig, device.before_read = rig_file(device), partial(weld, device)
        assert "MAY BE STUCK ON" in hil.run(scenario, rig=rig).error
        assert "Make sure that IB is off" in " ".join(hil.run(scenario, rig=rig).notes)
        assert is_marked_stuck(rig, "IB")


def test_a_check_clears_a_weld_only_once_every_pole_has_opened(rig_file):
    poles = {"IB": Connection(("L1", "L2")), "pole": Connection(("L3",))}
    models, lines = dict.fromkeys(poles, "kettle"), {"port0/line0": "IB"}
    with StandIn(models, lines, stepped=True, mains=Mains(phases=3), connections=poles) as device:
        Markers(read_rig(rig := rig_file(device)), ["IB"], stuck=True).mark(["IB"])
        device.switch("pole", True)
        assert is_marked_stuck(rig, "IB", switch=["IB"])
        device.switch("pole", False)
        assert not is_marked_stuck(rig, "IB", switch=["IB"])


def test_a_welded_loads_drift_clears_nothing(rig_file):
    with StandIn({"IB": "desktop_computer"}, {"port0/line0": "IB"}, stepped=True) as device:
        rig, device.before_read = rig_file(device), partial(weld, device)
        scenario = {
            "appliances": {"IB": "desktop_computer"},
            "steps": on_period("IB", 1, 6),
            "pipeline": DETECTING,
        }
        assert "MAY BE STUCK ON" in hil.run(scenario, rig=rig).error
        assert all(is_marked_stuck(rig, "IB", switch=["IB"]) for _ in range(5))


def test_another_error_does_not_hide_an_unconfirmed_off(tmp_path):
    models = {"K": "kettle", "T": "toaster", "F": "fan", "B": "hair_dryer"}
    wirings = {name: {"line": f"port0/line{number}"} for number, name in enumerate(models)}
    inputs = {"voltage": {"channel": "ai0", "scale": 100}, "current": {"channel": "ai1", "scale": 10}}
    (rig := tmp_path / "rig.yaml").write_text(
        json.dumps({"daq": {"device": "Dev1", **inputs}, "appliances": wirings})
    )
    steps = on_period("F", 1, 12) + on_period("K", 2, 6) + on_period("T", 3, 6) + on_period("B", 9, 11)
    scenario = {"appliances": models, "steps": steps, "pipeline": DETECTING}
    result = hil.run(scenario, rig=rig, dry_run=True, fail=["stuck:K@4", "blown:B"])
    assert "B was switched on" in result.error and "Make sure that K is off" in " ".join(result.notes)


def test_power_with_every_switch_off_is_warned_of(bulb, rig_file, capsys):
    with stand_in("IB", "HD", active_low=["HD"]) as device:
        result = hil.run(bulb(), rig=rig_file(device))
    assert "W flow with every switch off" in result.notes[0] and "`active`" in capsys.readouterr().err


def test_swapped_relays_end_the_run_after_the_rehearsals(bulb, rig_file):
    scenario = bulb(appliances={"IB": PAPER["IB"], "MC": PAPER["MC"]}, pipeline={})
    with stand_in("IB", "MC") as device:
        rig = rig_file(device, IB={"line": "port0/line1"}, MC={"line": "port0/line0"})
        result = hil.run(scenario, rig=rig)
        assert "switches seem swapped" in result.error and not result.truth and all_off(device)


def test_an_appliance_that_is_unlike_its_model_is_warned_of(bulb, rig_file):
    with stand_in("IB") as device:
        scenario = bulb(appliances={"IB": {"model": PAPER["IB"], "watts": 400}}, pipeline={})
        result = hil.run(scenario, rig=rig_file(device))
    assert result.verdict == "pass" and "but its model has 400 W: check its switch" in result.notes[0]
