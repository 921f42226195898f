"""Playing a signal into a meter, with the real nidaqmx package against the stand-in."""

import json
import os
import re
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import hil
from hil.errors import InputError, RigError
from hil.formats.waveforms import text
from hil.report.terminal.run import result_text
from hil.rig.markers import Markers
from hil.rig.ni.output import NiOutput
from hil.rig.output import ramps
from hil.rig.output.clock import MeterClock
from hil.rig.output.player import Player
from hil.rig.settings import ENABLE
from hil.rig.wiring import read_rig
from tests.rig.meters import RATE, MqttMeter, SerialMeter, c_meter, is_safe, rig_file
from tests.standin import StandIn

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")

STEPS = [{"at": 0.2, "turn_on": "K"}, {"at": 1.2, "turn_off": "K"}]
KETTLE = {
    "appliances": {"K": "kettle"},
    "steps": STEPS,
    "duration": 1.8,
    "expect": {"missed": {"max": 0}, "false_alarms": {"max": 0}, "label_accuracy": {"min": 1}},
}


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """These count on the wall, which a busy machine lets outrun a stepped clock."""
    for name in ("ni.lines.WATCHDOG_SECONDS", "ni.device.DEADLINE"):
        monkeypatch.setattr(f"hil.rig.{name}", 30)


@pytest.fixture
def daq():
    with StandIn(output_step=0.1) as device:
        yield device


def test_the_c_example_gets_a_verdict_on_the_paper_run(tmp_path):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    sources = (Path(__file__).parents[2] / "examples/monitor").glob("*.c")
    subprocess.run(["cc", "-O2", "-Wall", "-Werror", "-o", tmp_path / "meter", *sources, "-lm"], check=True)
    with StandIn(output_step=0.1) as daq, c_meter(tmp_path / "meter", daq) as port:
        result = hil.run("paper_run", rig=rig_file(tmp_path, daq, lead=10), serial=port, traces=False)
        assert is_safe(daq)
    assert result.error is None and len(result.truth) == 30
    assert result.metrics["missed"] <= 1 and result.metrics["false_alarms"] <= 1
    assert result.metrics["label_accuracy"] > 0.7
    assert 0.03 < result.metrics["wall_detect_latency_p50"] < 0.16 < result.metrics["wall_label_latency_p50"]
    assert any(f"taught {len(result.library.examples)} edges" in note for note in result.notes)


@pytest.mark.parametrize("way", ["serial", "mqtt"])
def test_a_long_lead_is_not_the_meters_latency(tmp_path, way, request):
    meter = SerialMeter(0.14) if way == "serial" else MqttMeter(request.getfixturevalue("broker"), 0.14)
    with StandIn(output_step=0.02) as daq, meter.on(daq) as address:
        result = hil.run(KETTLE, rig=rig_file(tmp_path, daq, lead=20, settle=1.5), **address)
    assert result.verdict == "pass", result.error or result_text(result)
    assert daq.outputs.most_ahead > 15 * RATE and is_safe(daq)
    for metric in ("detect_latency_p50", "wall_detect_latency_p50", "wall_detect_latency_max"):
        assert result.metrics[metric] == pytest.approx(0.14, abs=0.011)
    assert [event.time for event in result.events] == pytest.approx([0.2, 1.2], abs=0.002)
    assert any("drifted by +10,0" in note or "drifted by +9,9" in note for note in result.notes)


def test_the_outputs_carry_the_scaled_signal_between_ramps(tmp_path, daq):
    running = {"appliances": {"K": "kettle", "B": {"model": "kettle", "running": True}}, "unmetered": ["B"]}
    with SerialMeter().on(daq) as address:
        result = hil.run(KETTLE | running, rig=rig_file(tmp_path, daq), **address)
    assert result.verdict == "pass", result.error or result_text(result)
    signal, first = hil.simulate(KETTLE | running), RATE
    volts, amperes = daq.outputs.played["ao0"] * 100, daq.outputs.played["ao1"] * 10
    assert volts[first : first + len(signal.voltage)] == pytest.approx(signal.voltage)
    assert amperes[first : first + len(signal.voltage)] == pytest.approx(signal.current)
    assert np.abs(volts[: RATE // 50]).max() < 2 and np.abs(volts[-RATE // 50 :]).max() < 2
    assert np.abs(np.diff(volts)).max() < 1.1 * np.abs(np.diff(signal.voltage)).max()
    assert daq.writes[0] == ("port0/line7", False) and ("port0/line7", True) in daq.writes


@pytest.mark.parametrize(("model", "frequency", "seed"), [("ev_charger", 60, 1), ("solar_inverter", 50, 2)])
def test_the_ramps_join_a_wandering_load_without_a_false_alarm(model, frequency, seed):
    appliances = {model: {"model": model, "running": True}, "K": "kettle"}
    house = {"seed": seed, "duration": 2, "mains": {"frequency": frequency}, "appliances": appliances}
    signal = hil.simulate(house | {"steps": [{"at": 0.8, "turn_on": "K"}]})
    rows = np.array([signal.voltage, signal.current])
    opening, closing = rows[:, : RATE // 2], rows[:, -RATE // 10 :]
    volts, amperes = np.hstack([*ramps.lead_in(opening, RATE, 3), rows, *ramps.lead_out(closing, RATE)])
    events = hil.detect(hil.Recording(voltage=volts, current=amperes, rate=RATE), negative="export").events
    assert [each.time - 3.5 for each in events if 3 < each.time < 6] == pytest.approx([0.8], abs=0.03)


def test_a_meter_on_mqtt_is_taught_and_names(tmp_path, daq, broker):
    meter = MqttMeter(broker, name="K")
    with meter.on(daq) as address:
        result = hil.run(KETTLE, rig=rig_file(tmp_path, daq), **address)
    assert result.verdict == "pass", result.error or result_text(result)
    assert meter.examples == len(result.library.examples) == 2
    assert result.metrics["wall_label_latency_max"] == pytest.approx(0.1, abs=0.011)


def test_no_later_run_replaces_a_meters_answers(tmp_path, daq):
    with SerialMeter().on(daq) as address:
        hil.run(KETTLE, rig=rig_file(tmp_path, daq), out=(folder := tmp_path / "run"), **address)
    answers = (folder / "result.json").read_bytes()
    for replay in (None, folder):
        with pytest.raises(InputError, match="a physical meter's answers"):
            hil.run(KETTLE, replay=replay, out=folder)
    assert (folder / "result.json").read_bytes() == answers
    assert hil.run(KETTLE, replay=folder).notes[-1].startswith("The replay judged adaptive-wdsdm")


def test_a_meter_without_a_clock_is_refused_before_anything_plays(tmp_path, daq, broker):
    with (
        MqttMeter(broker, tells_time=False).on(daq) as address,
        pytest.raises(hil.HilError, match="no `clock`"),
    ):
        hil.run(KETTLE, rig=rig_file(tmp_path, daq), **address)
    assert not daq.writes


def test_three_phases_answer_on_one_port(tmp_path):
    house = KETTLE | {"mains": {"phases": 3}, "appliances": {"K": {"model": "kettle", "phase": "L3"}}}
    with StandIn(outputs=6, output_step=0.1) as daq, SerialMeter().on(daq) as address:
        result = hil.run(house, rig=rig_file(tmp_path, daq, lines=3), **address)
    assert result.verdict == "pass", result.error or result_text(result)
    assert [event.phases for event in result.events] == [("L3",)] * 2


@pytest.mark.parametrize("labelled", [False, True])
def test_a_recording_is_played_out(tmp_path, daq, labelled, monkeypatch):
    parsed, parse = [], text.open_channels
    monkeypatch.setattr(text, "open_channels", lambda path: parsed.append(path) or parse(path))
    hil.run(KETTLE, out=tmp_path / "run")
    recording, truth = tmp_path / "run", {}
    if labelled:
        signal, recording = hil.simulate(KETTLE), tmp_path / "plain.csv"
        table = np.column_stack([np.arange(len(signal.voltage)) / RATE, signal.voltage, signal.current])
        np.savetxt(recording, table, delimiter=",", header="time,voltage,current", comments="")
        truth = {"truth": tmp_path / "run/labels.csv"}
    with SerialMeter().on(daq) as address:
        result = hil.run(KETTLE, rig=rig_file(tmp_path, daq), replay=recording, **truth, **address)
    assert result.verdict == "pass", result.error or result_text(result)
    assert len(result.events) == 2 and is_safe(daq) and len(parsed) == labelled


@pytest.mark.parametrize(
    ("change", "output", "message"),
    [
        ({}, {"current": {"channel": "ao1", "scale": 10, "limit": 1}}, "on ao1, beyond its `limit` of 1 V"),
        ({}, {"voltage": {"channel": "ao0", "scale": -50, "range": 5}}, "on ao0, beyond its `range` of 5 V"),
        ({"faults": [{"kind": "dropout", "at": 1, "lasts": 0.1}]}, {}, "has a gap at 1 s"),
        ({"steps": [{"at": 0.01, "turn_on": "K"}]}, {}, "needs 0.1 s without an edge"),
        ({"mains": {"phases": 3}}, {}, "3 lines need 6 analogue outputs, but the rig file has 2"),
        ({"mains": {"phases": 3}}, {"lines": 3}, "3 lines need 6 analogue outputs.* but Dev1 has 2"),
        ({}, {"current": {"channel": "ao5", "scale": 10}}, "has no output ao5, only ao0, ao1"),
        ({}, {"current": {"channel": "ao0", "scale": 10}}, "ao0 is given twice"),
    ],
)
def test_what_cannot_be_played_is_refused_before_anything_plays(tmp_path, daq, change, output, message):
    with SerialMeter().on(daq) as address, pytest.raises(InputError, match=message):
        hil.run(KETTLE | change, rig=rig_file(tmp_path, daq, **output), **address)
    assert not daq.outputs.written and ("port0/line7", True) not in daq.writes


def test_mixtures_are_refused(tmp_path, daq):
    rig, other = rig_file(tmp_path, daq), tmp_path / "other.yaml"
    for options, message in [
        ({}, "say where it answers"),
        ({"serial": "x", "mqtt": "mqtt://127.0.0.1:1/a"}, "not both"),
        ({"serial": "x", "set": {"pipeline.detector": "true-edges"}}, "takes the place"),
        ({"serial": "x", "rig": None}, "only with a rig file that has `output`"),
        ({"baud": 9600}, "only with `serial`"),
    ]:
        with pytest.raises(InputError, match=message):
            hil.run(KETTLE, **{"rig": rig} | options)
    with pytest.raises(InputError, match="plays"):
        hil.monitor(rig=rig, duration=1)
    other.write_text(json.dumps(json.loads(rig.read_text()) | {"appliances": {"K": "simulated"}}))
    with pytest.raises(InputError, match="either switches appliances or plays"):
        hil.load(KETTLE, rig=other)
    with pytest.raises(hil.HilError, match="cannot be opened: No such file"):
        hil.run(KETTLE, rig=rig, serial=str(tmp_path / "absent"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("on 5000.5", "not `on TIME WATTS`"),
        ("on nan 5", "time"),
        ("on 5000.5 -5", "should be positive"),
        ("on 9000 5", "ahead of its own clock"),
        ("L2 on 5000.5 5", "not played"),
        ("name 0 5", "hil identifier"),
        ("clock 3", "went back"),
    ],
)
def test_a_wrong_answer_is_an_error(tmp_path, daq, line, message):
    meter = SerialMeter()
    meter.send_edge = lambda *edge: meter.say(line)
    with meter.on(daq) as address:
        result = hil.run(
            KETTLE | {"pipeline": {"identifier": "none"}}, rig=rig_file(tmp_path, daq), **address
        )
    assert result.verdict == "error" and message in result.error and is_safe(daq)


@pytest.mark.parametrize(("settle", "verdict"), [(0.5, "error"), (3, "pass")])
def test_a_start_that_the_driver_confirms_late_is_not_the_meters_fault(
    tmp_path, monkeypatch, settle, verdict
):
    start, meter = NiOutput.start, SerialMeter()

    def late(*arguments):
        rate, daq.outputs.was_read = start(*arguments), True  # which lets the stepped clock go
        while daq.outputs.generated < 1.6 * RATE:
            time.sleep(0.001)
        return rate

    monkeypatch.setattr(NiOutput, "start", late)
    with StandIn(output_step=0.1) as daq, meter.on(daq) as address:
        result = hil.run(KETTLE, rig=rig_file(tmp_path, daq, settle=settle), **address)
    assert result.verdict == verdict and is_safe(daq), result.error or result_text(result)
    assert verdict == "pass" or "raise `output.settle` from 0.5 s" in result.error


@pytest.mark.parametrize(("at", "verdict"), [(1.2, "pass"), (3.8, "error")])
def test_a_stall_in_timing_an_answer_is_not_the_meters_latency(tmp_path, daq, monkeypatch, at, verdict):
    position, meter, stalled = Player.position, SerialMeter(), []

    def stalling(player):
        if daq.outputs.generated >= at * RATE and not stalled:
            stalled.append(at)
            with daq.lock:
                daq.outputs._play(RATE // 2)
            time.sleep(0.3)
        return position(player)

    monkeypatch.setattr(Player, "position", stalling)
    with meter.on(daq) as address:
        result = hil.run(KETTLE, rig=rig_file(tmp_path, daq, settle=3, lead=20), **address)
    assert stalled and result.verdict == verdict, result.error or result_text(result)
    assert verdict == "pass" or "the DAQ or this computer stalled" in result.error


def test_a_meters_clock_is_mapped_through_jitter():
    clock, rng = MeterClock(), np.random.default_rng(1)
    for now in np.arange(0, 200, 0.1):
        clock.add(77 + now * (1 - 300e-6), now + 0.002 + rng.exponential(0.02))
    assert clock.on_output(77 + 199 * (1 - 300e-6)) == pytest.approx(199.002, abs=0.001)
    assert clock.drift == pytest.approx(-300e-6, abs=20e-6)
    clock = MeterClock()
    for now in range(5):
        clock.add(1000 * now, now)
    with pytest.raises(RigError, match="should count seconds"):
        clock.on_output(4000)


@pytest.mark.parametrize(
    ("tell", "fault"),
    [(lambda say, time: say("clock 5000"), "stands still"), (lambda *_: None, "no reading")],
)
def test_a_dead_meter_does_not_pass_for_one_without_false_alarms(tmp_path, tell, fault):
    meter = SerialMeter()
    meter.send_edge, meter.send_clock = lambda *_: None, partial(tell, meter.say)
    feed = meter.feed
    meter.feed = lambda volts: 0 * feed(volts)  # no reading is waited for
    quiet = KETTLE | {"duration": 4, "steps": [], "expect": {"false_alarms": {"max": 0}}}
    with StandIn() as daq, meter.on(daq) as address:
        result = hil.run(quiet, rig=rig_file(tmp_path, daq), **address)
    assert result.verdict == "error" and result.error.startswith("meter failed") and fault in result.error


def test_what_a_killed_run_left_goes_to_zero_though_the_meter_cannot_be_reached(tmp_path, daq):
    rig = rig_file(tmp_path, daq)
    (markers := Markers(read_rig(rig), [ENABLE])).mark([ENABLE])
    daq.outputs.volts["ao0"] = 0.8
    with pytest.raises(hil.HilError, match="cannot be opened"):
        hil.run(KETTLE, rig=rig, serial=str(tmp_path / "absent"))
    assert is_safe(daq) and not markers.marked()


@pytest.mark.parametrize(
    ("loop", "problem"),
    [
        ({"ai0": ("ao0", 1), "ai1": ("ao1", 0.98)}, None),
        ({"ai0": ("ao1", 1), "ai1": ("ao0", 1)}, "crossed"),
        ({"ai0": ("ao0", 1), "ai1": ("ao1", -1)}, "reversed"),
        ({"ai0": ("ao0", 0.5)}, "a gain of 0.5.*does not come back"),
    ],
)
def test_the_loop_is_measured(tmp_path, loop, problem):
    with StandIn(speed=4, loop=loop, loop_delay=3, loop_noise=0.002) as daq:
        rig = rig_file(tmp_path, daq, inputs=True, lead=20)
        assert not hil.check_rig(rig).loops and not daq.outputs.written and not daq.writes
        found = hil.check_rig(rig, loop=True)
        assert is_safe(daq)
    if problem:
        assert re.search(problem, " ".join(found.problems))
        return
    assert not found.problems and found.watchdog
    assert [each.gain for each in found.loops] == pytest.approx([1, 0.98], abs=0.002)
    assert [each.delay for each in found.loops] == pytest.approx([3 / RATE] * 2, abs=15e-6)
    assert [each.noise for each in found.loops] == pytest.approx([0.002] * 2, rel=0.15)


def test_a_dry_run_goes_through_the_checks_the_ramp_and_the_writer(tmp_path, daq):
    rig = rig_file(tmp_path, daq, inputs=True)
    sink = hil.Sink()
    sink.on_start = lambda stream: setattr(sink, "live", stream.live)
    result = hil.run(KETTLE | {"steps": [{"at": 0.8, "turn_on": "K"}]}, rig=rig, dry_run=True, sinks=[sink])
    assert not sink.live  # or a slow sink would lose messages
    assert result.verdict == "pass" and result.rig.dry_run, result.error or result_text(result)
    assert any("stood in" in note for note in result.notes)
    failed = hil.run(KETTLE, rig=rig, dry_run=True, fail="underflow")
    assert failed.verdict == "error" and "underflow" in failed.error
    assert "NOT CONFIRMED OFF" in hil.run(KETTLE, rig=rig, dry_run=True, fail="lost").error
    assert [each.gain for each in hil.check_rig(rig, dry_run=True, loop=True).loops] == pytest.approx(
        [1, 1], 0.01
    )
    with pytest.raises(InputError, match="beyond its `range`"):
        hil.run(
            KETTLE,
            rig=rig_file(tmp_path, daq, voltage={"channel": "ao0", "scale": 20}),
            dry_run=True,
        )
    assert not daq.outputs.written and not daq.writes
