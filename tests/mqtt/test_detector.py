import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import paho.mqtt.client as mqtt
import pytest

import hil
from hil.errors import HilError, InputError
from hil.mqtt import detector as outside
from hil.mqtt.address import Broker, parse_address
from hil.pipeline import wire
from hil.rig.wiring import refuse_plug_topic
from hil.runtime import VirtualClock
from tests.broker import MOSQUITTO, RunningBroker
from tests.rig.benches import rig_of
from tests.standin import StandIn

EXAMPLE = Path(__file__).parents[2] / "examples/mqtt_detector.py"


@pytest.fixture
def brief(scenario_file):
    def write(**changes):
        usual = {"duration": 1.5, "appliances": {"IB": "incandescent_bulb"}}
        return scenario_file(**usual | {"steps": [{"at": 0.6, "turn_on": "IB"}]} | changes)

    return write


def url(broker):
    return f"mqtt://{broker.host}:{broker.port}/lab"


@contextmanager
def example(broker, topic="lab", **variables):
    command = [sys.executable, EXAMPLE, broker.host, str(broker.port), topic]
    with subprocess.Popen(command, env=os.environ | variables) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def scripted(broker, at=0, *events, claimed=None, deaf=()):
    """A detector that sends these events after `at` seconds of samples. Yields the indices it had."""
    client, waiting = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2), list(enumerate(events))
    had, start, stop = set(), 0, 0

    def on_message(client, userdata, message):
        nonlocal start, stop
        if message.topic != "lab/samples" or (packet := wire.decode(message.payload)).start in deaf:
            return
        had.update(range(packet.start, packet.stop))
        start, stop = start if packet.start == stop else packet.start, packet.stop

        def answer(**fields):
            heading = {"version": 1, "stream": packet.stream, "sender": "script"}
            client.publish("lab/events", json.dumps(heading | fields))

        while waiting and stop > at * packet.rate:
            number, event = waiting.pop(0)
            client.publish("lab/events", "not JSON")
            answer(kind="event", number=number, direction="on", delta_watts=40, **event)
        kind = "end" if packet.kind is wire.PacketKind.END else "receipt"
        answer(kind=kind, start=start, stop=stop, events=claimed or len(events) - len(waiting))

    client.on_connect = lambda *_: client.subscribe("lab/samples")
    client.on_message = on_message
    client.reconnect_delay_set(0.3, 1)
    client.connect(broker.host, broker.port)
    client.loop_start()
    try:
        yield had
    finally:
        client.disconnect()
        client.loop_stop()


def once_past(share, action):
    """A progress function that acts once, beside the run."""
    thread = threading.Thread(target=action)
    return thread, lambda done: thread.start() if done > share and thread.ident is None else None


def test_the_example_client_gets_a_verdict_and_our_identifier_names_its_edges(broker, brief, live_text):
    steps = [{"at": 0.6, "turn_on": "IB"}, {"at": 1.6, "turn_on": "HD"}]
    scenario = brief(duration=2.5, steps=steps, appliances={"IB": "incandescent_bulb", "HD": "hair_dryer"})
    with example(broker):
        result = hil.run(scenario, mqtt=url(broker), live=True)
    assert "HD on on" in live_text("appliances")
    assert result.verdict == "pass" and [event.appliance for event in result.events] == ["IB", "HD"]
    assert result.metrics["lost_samples"] == 0 and result.metrics["wall_detect_latency_max"] > 0
    assert "import hil" not in EXAMPLE.read_text() and "from hil" not in EXAMPLE.read_text()


@pytest.mark.parametrize("unused", [{"threshold": 7}, "none"])
def test_a_run_was_played_with_the_outside_detector_and_not_with_ours(broker, brief, tmp_path, unused):
    with scripted(broker):
        hil.run(brief(pipeline={"detector": unused}), mqtt=url(broker), out=tmp_path / "run")
    [stored] = hil.read(tmp_path / "run")
    detector = stored.provenance.algorithms[0]
    assert (detector.role, detector.name, detector.settings) == ("detector", "external", {})
    assert "detector: external" in (tmp_path / "run/report.html").read_text("utf-8")


def test_one_unchanged_client_for_each_line_gets_a_verdict_on_three_phases(broker, brief):
    heater = {"model": "kettle", "phase": ["L1", "L2", "L3"]}
    appliances = {"IB": {"model": "incandescent_bulb", "phase": "L3"}, "K": heater}
    steps = [{"at": 0.6, "turn_on": "IB"}, {"at": 1.6, "turn_on": "K"}]
    scenario = brief(duration=2.5, steps=steps, appliances=appliances, mains={"phases": 3})
    with example(broker, "lab/L1"), example(broker, "lab/L2"), example(broker, "lab/L3"):
        result = hil.run(scenario, mqtt=url(broker))
    assert [(e.appliance, e.phases) for e in result.events] == [("IB", ("L3",)), ("K", ("L1", "L2", "L3"))]
    assert (result.verdict, result.metrics["lost_samples"]) == ("pass", 0)
    assert sum("The detector was example-" in note for note in result.notes) == 3


def test_a_bench_that_is_behind_its_clock_does_not_outrun_its_own_publishing(broker, brief, monkeypatch):
    monkeypatch.setattr("hil.runtime.WallClock.wait_until", VirtualClock.wait_until)
    monkeypatch.setattr("hil.mqtt.connection.CAPACITY", 60)
    scenario = brief(duration=4, steps=[], mains={"phases": "split"}, pipeline={"identifier": "none"})
    with example(broker, "lab/L1"), example(broker, "lab/L2"):
        result = hil.run(scenario, mqtt=url(broker))
    assert (result.error, result.metrics["lost_samples"]) == (None, 0)


def test_a_line_whose_client_is_missing_or_lost_is_named(broker, brief, monkeypatch):
    scenario = brief(duration=20, mains={"phases": "split"})
    with example(broker, "lab/L1"):
        with example(broker, "lab/L2") as process:
            monkeypatch.setattr(outside, "SILENCE", 1)
            result = hil.run(scenario, mqtt=url(broker), progress=once_past(0, process.kill)[1])
        assert "L2: nothing was heard from it" in result.error
        monkeypatch.setattr(outside, "WAIT", 1)
        assert "none answered on lab/L2/events" in hil.run(scenario, mqtt=url(broker)).error


def test_a_client_names_appliances_itself_but_cannot_date_its_decisions(broker, brief):
    event = {"time": 0.6, "appliance": "toaster", "detected_at": 0.6, "labelled_at": 0.6}
    with scripted(broker, 1.0, event):
        result = hil.run(brief(), mqtt=url(broker))
    [found] = result.events
    assert (found.appliance, result.verdict, result.metrics["missed"]) == ("toaster", "fail", 0)
    assert found.labelled_at == found.detected_at > 1.0 and result.metrics["wall_label_latency_max"] > 0.4
    assert any("Malformed messages dropped: 1" in note for note in result.notes)


def test_edges_that_come_late_and_out_of_order_are_still_scored(broker, brief):
    with scripted(broker, 1.499, {"time": 1.5}, {"time": 0.6}, {"time": 0.6}, {"time": 0}):
        result = hil.run(brief(), mqtt=url(broker))
    assert (result.error, result.metrics["missed"], result.metrics["false_alarms"]) == (None, 0, 3)


def test_a_lost_event_is_an_error_and_not_a_miss(broker, brief, monkeypatch):
    monkeypatch.setattr(outside, "LATE_EVENTS", 0)
    with scripted(broker, claimed=1):
        result = hil.run(brief(duration=0.8), mqtt=url(broker))
    assert result.verdict == "error" and "1 of its events never arrived" in result.error


def test_no_client_is_an_error(broker, brief, monkeypatch):
    monkeypatch.setattr(outside, "WAIT", 0.2)
    result = hil.run(brief(), mqtt=url(broker))
    assert result.verdict == "error" and "none answered on lab/events" in result.error


def test_losing_the_client_is_an_error(broker, brief, monkeypatch):
    monkeypatch.setattr(outside, "SILENCE", 0.5)
    with example(broker) as process:
        _, progress = once_past(0, process.kill)
        result = hil.run(brief(duration=20), mqtt=url(broker), progress=progress)
    assert result.verdict == "error" and "nothing was heard from it" in result.error


def test_samples_that_the_client_missed_are_a_gap_that_expectations_see(broker, brief):
    with scripted(broker, deaf=range(500, 750)):
        result = hil.run(brief(duration=0.5, steps=[], expect={"lost_samples": {"max": 0}}), mqtt=url(broker))
    assert [(gap.start, gap.stop) for gap in result.gaps] == [(500, 750)]
    assert (result.verdict, result.metrics["lost_samples"]) == ("fail", 250)


def test_a_broker_restart_loses_no_sample_unreported(broker, brief):
    thread, progress = once_past(0.1, lambda: (broker.stop(), broker.start()))
    with scripted(broker) as had:
        result = hil.run(brief(duration=2, steps=[]), mqtt=url(broker), progress=progress)
    thread.join()
    assert not result.error and any("Breaks in the connection" in note for note in result.notes)
    assert had.union(*(range(gap.start, gap.stop) for gap in result.gaps)) == set(range(5000))


@pytest.fixture
def bench(broker, tmp_path):
    """A stand-in DAQ with a lamp on a relay, and its rig file."""
    with StandIn({"IB": "incandescent_bulb"}, {"port0/line0": "IB"}) as device:
        wiring = {"IB": {"line": "port0/line0"}, "FAN": {"topic": {"command": "home/fan"}}}
        rig = {"daq": device.daq_settings(), "mqtt": {"host": broker.host, "port": broker.port}}
        (tmp_path / "rig.yaml").write_text(json.dumps(rig | {"appliances": wiring}))
        yield device, tmp_path / "rig.yaml"


def test_the_example_client_gets_a_verdict_in_a_dry_run(broker, brief):
    scenario = brief(pipeline={"identifier": "none"}, expect={"event_f1": {"min": 1}}, tolerance=0.3)
    with example(broker):
        result = hil.run(scenario, rig=EXAMPLE.with_name("rig.yaml"), dry_run=True, mqtt=url(broker))
    assert result.verdict == "pass" and result.metrics["wall_detect_latency_max"] > 0


def test_the_example_client_gets_a_verdict_on_a_rig(broker, brief, bench):
    scenario = brief(pipeline={"identifier": "none"}, expect={"event_f1": {"min": 1}}, tolerance=0.3)
    with example(broker):
        result = hil.run(scenario, rig=bench[1], mqtt="lab")
    assert (result.verdict, result.error, result.metrics["lost_samples"]) == ("pass", None, 0)
    assert result.rig and any("example-" in note for note in result.notes)


@pytest.mark.parametrize(("topic", "complaint"), [("lab", "none answered"), ("home", "overlaps")])
def test_without_a_client_or_on_a_plugs_topic_a_rig_switches_nothing(
    brief, bench, monkeypatch, topic, complaint
):
    monkeypatch.setattr(outside, "WAIT", 0.1)
    device, rig = bench
    with pytest.raises(HilError, match=complaint):
        hil.run(brief(), rig=rig, mqtt=topic)
    assert device.writes == []


@pytest.fixture
def guarded(tmp_path):
    """A broker that wants TLS and a password."""
    tools = [shutil.which(name) for name in ("openssl", "mosquitto_passwd")]
    if os.environ.get("HIL_TEST_AMQTT") or not (MOSQUITTO and all(tools)):
        pytest.skip("needs Mosquitto and openssl")
    for command in (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem"
        " -out ca.pem -subj /CN=bench -addext subjectAltName=IP:127.0.0.1",
        "mosquitto_passwd -c -b passwords ada open-sesame",
    ):
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    files = {"certfile": "ca.pem", "keyfile": "key.pem", "password_file": "passwords"}
    running = RunningBroker(tmp_path, "\n".join(f"{key} {tmp_path / name}" for key, name in files.items()))
    yield running
    running.stop()


def test_a_password_and_tls_work_and_the_password_is_written_nowhere(guarded, brief, tmp_path):
    address, ca_file, out = f"mqtts://ada@127.0.0.1:{guarded.port}/lab", tmp_path / "ca.pem", tmp_path / "out"
    command = [sys.executable, "-m", "hil", "run", brief(), "--mqtt", address]

    def run(password, *options):
        variables = os.environ | {"HIL_MQTT_PASSWORD": password}
        ran = subprocess.run([*command, *options], env=variables, capture_output=True, text=True)
        assert "sesame" not in ran.stdout + ran.stderr and "Traceback" not in ran.stderr
        return ran.returncode, ran.stderr

    with example(guarded, MQTT_USER="ada", MQTT_PASSWORD="open-sesame", MQTT_CA_FILE=str(ca_file)):
        assert run("open-sesame", "--ca-file", ca_file, "--out", out) == (0, f"Wrote {out}\n")
    assert not any(b"sesame" in file.read_bytes() for file in out.iterdir())
    status, complaint = run("shut-sesame", "--ca-file", ca_file)
    assert status == 3 and "HIL_MQTT_PASSWORD" in complaint
    status, complaint = run("open-sesame")
    assert status == 3 and "certificate verify failed" in complaint


@pytest.mark.parametrize(
    "topic", ["cmnd/fan", "cmnd/tasmotas", "stat", "lamp", "lamp/rpc", "home", "home/oven"]
)
def test_a_topic_that_overlaps_a_plugs_is_refused(topic):
    plugs = {
        "A": {"tasmota": "fan"},
        "B": {"shelly": "lamp"},
        "C": {"topic": {"command": "home/oven/status"}},
    }
    rig = rig_of(plugs, Broker(host="rig", port=1))
    assert parse_address("lamps", None, rig.mqtt).broker.host == "rig"
    refuse_plug_topic("lamps", rig)
    with pytest.raises(InputError, match="overlaps"):
        refuse_plug_topic(topic, rig)
