import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from paho.mqtt import client as paho
from rich.console import Console

import hil
from hil.errors import RigError
from hil.messages import LINES, Estimate, Event, Frame, Notice, Outage, Readings, StreamInfo
from hil.report.terminal.monitor import live_view, plain_lines
from hil.sim.connection import Connection
from hil.sim.settings import Mains
from hil.sinks.mqtt import UpdatePublisher
from hil.sinks.totals import Consumption, EnergyTotals, StageChanges, Status
from tests.broker import MOSQUITTO
from tests.standin.device import StandIn


def eventually(condition, meanwhile=lambda: None):
    deadline = time.monotonic() + 40
    while not (found := condition()):
        assert time.monotonic() < deadline
        meanwhile()
        time.sleep(0.02)
    return found


@contextmanager
def running(*source, **options):
    updates, stop = [], threading.Event()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(hil.monitor, *source, tell=updates.append, stop=stop, **options)

        def told(kind):
            if future.done():
                future.result()
            return [each for each in updates if isinstance(each, kind)]

        try:
            eventually(lambda: told(Status))
            yield SimpleNamespace(told=told, future=future)
        finally:
            stop.set()


@pytest.fixture
def peer(broker):
    """Another client of the broker, which keeps each topic's payloads."""
    client, heard, ready = paho.Client(paho.CallbackAPIVersion.VERSION2), {}, threading.Event()
    client.on_message = lambda _, __, message: heard.setdefault(message.topic, []).append(message.payload)
    client.on_connect = lambda *_: client.subscribe([("found/#", 0), ("homeassistant/sensor/#", 0)])
    client.on_subscribe = lambda *_: ready.set()
    client.reconnect_delay_set(0.05, 0.2)
    client.connect(broker.host, broker.port)
    client.loop_start()
    assert ready.wait(30)
    yield SimpleNamespace(publish=client.publish, heard=heard, url=f"mqtt://{broker.host}:{broker.port}")
    client.disconnect()
    client.loop_stop()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Of a home with a 2 kW kettle, read twenty times a second so that tests need not wait."""
    folder, chance = tmp_path_factory.mktemp("home"), np.random.default_rng(0)
    kettle = 2000 * chance.integers(2, size=150).repeat(20)
    columns = [1.7e9 + np.arange(3000) / 20, 100 + kettle + chance.normal(0, 1, 3000), kettle]
    np.savetxt(folder / "t.csv", np.transpose(columns), "%.2f", ",", header="time,mains,tea/#1", comments="")
    hil.train(folder / "t.csv", folder / "model.json")
    return folder / "model.json"


def test_a_meters_watts_become_published_events_and_energy(peer, model, live_text):
    def send(watts):
        return lambda: peer.publish("meter", json.dumps({"ENERGY": {"Power": watts}}))

    peer.publish("meter", "9000", qos=1, retain=True).wait_for_publish()
    options = {"model": model, "publish": "found", "home_assistant": True, "silence": 30, "live": True}
    with running(f"{peer.url}/meter", **options) as monitor:
        peer.publish("meter", "not watts")
        idle = eventually(lambda: [s for s in monitor.told(Status) if s.mains.watts], send(100))[0]
        eventually(lambda: (monitor.told(Status)[-1].appliances["tea/#1"].watts or 0) > 1900, send(2100))
    status = monitor.future.result()
    assert "tea/#1 on" in live_text("appliances")
    assert idle.mains.watts == pytest.approx(100)
    assert status.counts == {"malformed_messages": 1, "stale_messages": 1, "dropped_messages": 0}
    assert status.appliances["tea/#1"].kwh + status.other.kwh == pytest.approx(status.mains.kwh)
    eventually(lambda: peer.heard["found/status"][-1] == b"offline")
    event = json.loads(peer.heard["found/events"][0])
    assert (event["appliance"], event["direction"]) == ("tea/#1", "on")
    topic = "found/appliances/tea%2F%231/usage"
    assert json.loads(peer.heard[topic][-1])["kwh"] == status.appliances["tea/#1"].kwh > 0
    sensors = [json.loads(sent[0]) for name, sent in peer.heard.items() if name.endswith("/config")]
    assert len({sensor["unique_id"] for sensor in sensors}) == len({s["name"] for s in sensors}) == 9
    assert {s["unit_of_measurement"] for s in sensors if s["state_topic"] == topic} == {"W", "kWh"}


@pytest.mark.parametrize("reading", ["231.5", '{"load": {"watts": 231.5}}'])
def test_a_meters_topic_without_a_model_is_refused_at_the_first_reading(peer, reading):
    with running(f"{peer.url}/meter") as monitor:
        peer.publish("meter", reading)
        with pytest.raises(hil.InputError, match=r"a meter's readings.*model"):
            monitor.future.result(20)


def test_a_plugins_model_watches_a_meter(peer, model):
    example = Path(__file__).parents[2] / "examples" / "my_method.py"
    hil.train(model.with_name("t.csv"), model.with_name("own.json"), plugin=example)
    with running(f"{peer.url}/meter", model=model.with_name("own.json"), plugin=example) as monitor:
        eventually(lambda: monitor.told(Status)[-1].mains.watts, lambda: peer.publish("meter", "100"))
        [event, *_] = eventually(lambda: monitor.told(Event), lambda: peer.publish("meter", "2100"))
    assert (event.appliance, event.direction, event.stage) == ("tea/#1", "on", 1)
    assert monitor.future.result().appliances["tea/#1"].kwh > 0


def test_a_monitor_outlives_its_broker_and_counts_no_energy_meanwhile(peer, broker, model):
    def send():
        peer.publish("meter", "3600")

    with running(f"{peer.url}/meter", model=model, silence=3600) as monitor:
        send()  # once, as by a meter that reports only changes
        eventually(lambda: monitor.told(Status)[-1].mains.watts)
        broker.stop()
        eventually(lambda: monitor.told(Status)[-1].mains.watts is None)
        broker.start()
        eventually(lambda: monitor.told(Status)[-1].mains.watts, send)
    status, silent = monitor.future.result(), monitor.told(Outage)
    assert "The broker is back." in [notice.text for notice in monitor.told(Notice)]
    lost = sum(gap.stop - gap.start for gap in silent if gap.stop < status.time)
    assert lost > 0.3 and silent[0].cause == "the broker was away"
    assert status.mains.kwh * 1000 == pytest.approx(status.time - lost, abs=0.05 * (len(silent) + 1))


@pytest.mark.skipif(not MOSQUITTO or "HIL_TEST_AMQTT" in os.environ, reason="needs Mosquitto's configuration")
def test_a_broker_that_returns_and_refuses_us_is_said_to(peer, broker, model):
    with running(f"{peer.url}/meter", model=model) as monitor:
        broker.stop()
        config = broker.folder / "mosquitto.conf"
        config.write_text(config.read_text().replace("allow_anonymous true", "allow_anonymous false"))
        broker.start()
        eventually(
            lambda: any("Not authorized; check the user" in each.text for each in monitor.told(Notice))
        )


def test_an_appliance_is_not_announced_under_the_name_of_a_total():
    UpdatePublisher(broker := Mock(), "home", ["mains", "other"], 10).announce()
    names = {json.loads(call.args[1])["name"] for call in broker.publish.call_args_list}
    assert len(names) == 12 and {"mains power", "mains (appliance) power"} < names


def test_a_retained_value_alone_measures_nothing(peer, model):
    peer.publish("meter", "500", qos=1, retain=True).wait_for_publish()
    with pytest.raises(RigError, match="nothing was measured"):
        hil.monitor(f"{peer.url}/meter", model=model, duration=0.3)


def test_a_listener_that_raises_is_a_failure_of_the_monitor(peer, model):
    with pytest.raises(hil.HilError, match="monitor failed: ZeroDivisionError"):
        hil.monitor(f"{peer.url}/meter", model=model, duration=0.3, tell=lambda update: 1 / 0)


def test_a_rig_is_watched_here_and_elsewhere_and_never_switched(peer, scenario_file, tmp_path, live_text):
    library = hil.run(scenario_file(sensor={"rate": 6250})).library
    with StandIn({"HD": "hair_dryer"}, {"port0/line0": "HD"}, speed=3) as daq:
        rig = tmp_path / "rig.yaml"
        rig.write_text(json.dumps({"daq": daq.daq_settings(), "appliances": {"HD": {"line": "port0/line0"}}}))
        with running(f"{peer.url}/bench", library=library) as far:
            with running(rig=rig, library=library, send_samples=f"{peer.url}/bench", live=True) as near:
                eventually(lambda: far.told(Status)[-1].time)
                daq.switch("HD", True)
                eventually(lambda: far.told(Status)[-1].appliances["HD"].stage)
            there = far.future.result(30)  # it ends with the sender
        assert (daq.writes, daq.is_on("HD")) == ([], True)
    assert "HD on" in live_text("appliances")
    assert [(e.appliance, e.direction) for e in near.told(Event)] == [("HD", "on")]
    assert far.told(Event)[0].time == pytest.approx(near.told(Event)[0].time, abs=1e-3)
    assert there.appliances["HD"].kwh == pytest.approx(near.future.result().appliances["HD"].kwh, rel=1e-3)


def test_three_phases_are_watched_here_and_elsewhere_as_one_supply(peer, scenario_file, tmp_path):
    appliances = {"K": {"model": "kettle", "phase": list(LINES)}}
    taught = scenario_file(sensor={}, mains={"phases": 3, "voltage": 220}, appliances=appliances, steps=[])
    library, mains = hil.run(taught).library, Mains(voltage=220, phases=3)
    with StandIn({"K": "kettle"}, mains=mains, connections={"K": Connection(LINES)}) as daq:
        (rig := tmp_path / "rig.yaml").write_text(json.dumps({"daq": daq.daq_settings()}))
        with running(f"{peer.url}/bench", library=library, publish="found") as far:
            with running(rig=rig, send_samples=f"{peer.url}/bench") as near:
                eventually(lambda: far.told(Status)[-1].time)
                daq.switch("K", True)
                eventually(lambda: far.told(Status)[-1].appliances["K"].stage)
            there, here = far.future.result(30), near.future.result()
    [event] = [json.loads(each) for each in peer.heard["found/events"]]
    assert (event["appliance"], event["phases"], there.phases) == ("K", list(LINES), LINES)
    assert here.mains.watts == pytest.approx(event["delta_watts"], rel=0.05)  # without a library too
    assert there.appliances["K"].kwh == pytest.approx(here.mains.kwh, rel=0.02)


def test_a_dead_line_is_named_and_the_others_are_metered_with_their_signs(tmp_path):
    wired = {"A": Connection(("L1",)), "B": Connection(("L3",))}
    models, mains = {"A": "incandescent_bulb", "B": "kettle"}, Mains(phases=3)
    with StandIn(models, mains=mains, connections=wired, dead=["L2"], speed=3) as daq:
        settings = daq.daq_settings()
        settings["current"][2]["scale"] *= -1  # so that the kettle exports
        (rig := tmp_path / "rig.yaml").write_text(json.dumps({"daq": settings}))
        daq.switch("A", True)
        daq.switch("B", True)
        with running(rig=rig) as monitor:
            eventually(lambda: monitor.told(Status)[-1].time > 2)
    status = monitor.future.result()
    assert [notice.text for notice in monitor.told(Notice)] == ["L2 has no mains voltage."]
    assert status.mains.watts < -1500 and status.mains.kwh == 0
    assert status.mains.exported_kwh * 3.6e6 == pytest.approx(-status.mains.watts * status.time, rel=0.05)


def test_export_is_counted_beside_what_is_drawn_and_shown(capsys):
    watts = np.array([[0.0], [-3000], [-3000]])
    estimate = Estimate(
        np.arange(3.0) * 3600, 3600, ("roof",), watts, np.array([[0], [1], [1]]), np.full(3, 500)
    )
    with plain_lines(Console(width=80)) as tell:
        totals = EnergyTotals(["on_a_dead_line", "roof"], None, 10, dict, tell)
        totals.on_start(StreamInfo(1))
        totals.on_frame(Frame(None, None, estimate=estimate))
    status = totals.report()
    assert (status.mains.kwh, status.mains.exported_kwh, status.mains.watts) == (0.5, 5, -1500)
    assert status.appliances == {"on_a_dead_line": Consumption(0, 0, 0), "roof": Consumption(-2000, 0, 1, 6)}
    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "Appliance State Power kWh Exported" in rows and "mains -1500 W 0.500 5.000" in rows


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals to send")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_ends_the_command_in_order(tmp_path, ending):
    if ending == "SIGHUP" and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        pytest.skip("it is ignored here, as under `nohup`")
    with StandIn({"IB": "incandescent_bulb"}, speed=3) as daq:
        daq.switch("IB", True)
        (tmp_path / "rig.yaml").write_text(json.dumps({"daq": daq.daq_settings()}))
        command = [sys.executable, "-m", "hil", "monitor", "--json", "--rig"]
        with subprocess.Popen([*command, tmp_path / "rig.yaml"], stdout=subprocess.PIPE) as process:
            next(line for line in process.stdout if json.loads(line)["time"] > 1)
            process.send_signal(signal.Signals[ending])
            last = json.loads(process.stdout.readlines()[-1])
    assert (process.returncode, last["kind"]) == (0, "status")
    assert last["mains"]["watts"] > 20


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rig": "rig.yaml"}, "one source"),
        ({"field": "power"}, "`field` goes only with `model`"),
        ({"send_samples": "x"}, "`send_samples` goes only with `rig`, a recording"),
        ({"home_assistant": True}, "only with `publish`"),
        ({"duration": 0}, "above 0"),
        ({"publish": "cmnd/heater"}, "Tasmota's commands"),
        ({"publish": "homeassistant"}, "Home Assistant's own"),
        ({"publish": "a/#"}, "no \\+ or #"),
    ],
)
def test_what_cannot_work_is_refused(peer, options, cause):
    with pytest.raises(hil.InputError, match=cause):
        hil.monitor(f"{peer.url}/meter", **{"duration": 0.1} | options)


def test_a_change_across_a_gap_is_no_event():
    time, stages = np.array([0.0, 1, 9, 10]), np.array([[0], [1], [0], [1]])
    estimate = Estimate(time, 1, ("fan",), 50.0 * stages, stages, np.zeros(4))
    events = StageChanges([(0, 50)]).find(Frame(Readings(time, 1, np.zeros(4)), None, estimate=estimate))
    assert [(event.time, event.direction, event.delta_watts) for event in events] == [
        (1, "on", 50),
        (10, "on", 50),
    ]


@pytest.mark.parametrize("view", [live_view, plain_lines])
def test_a_view_shows_names_as_text(view, capsys):
    name = "[red]\x1b[2Jfan"
    with view(Console(markup=False, width=80)) as tell:
        tell(Event(61.0, "on", name, 1, 1.0, 40.0, 61.1, 61.5))
        tell(
            Status(
                62.0,
                Consumption(45.0, 0.5),
                Consumption(5.0, 0.1),
                {name: Consumption(40.0, 0.4, 1)},
                1,
                0.0,
                {},
            )
        )
    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "0:01:01.0 on [red]\\x1b[2Jfan +40.0 W" in rows
    assert any(row.startswith("[red]\\x1b[2Jfan on 40.0 W 0.40000") for row in rows)


def test_a_meters_event_has_watts_of_its_own_sign():
    time, stages = np.arange(3.0), np.array([[0], [1], [0]])
    estimate = Estimate(time, 1, ("fan",), np.array([[30.0], [30], [31]]), stages, np.zeros(3))
    events = StageChanges([(2, 50)]).find(Frame(Readings(time, 1, np.zeros(3)), None, estimate=estimate))
    assert [(event.direction, event.delta_watts) for event in events] == [("on", 48), ("off", -48)]


def test_a_dry_monitor_marks_all_that_it_publishes(peer):
    dry = {"rig": Path(__file__).parents[2] / "examples/rig.yaml", "dry_run": True}
    with running(**dry, publish=f"{peer.url}/found", home_assistant=True) as monitor:
        eventually(lambda: "found/events" in peer.heard)
        assert all(each.dry_run for each in monitor.told(Status))
        assert "A dry run" in monitor.told(Notice)[0].text
    assert all(json.loads(peer.heard[f"found/{topic}"][0])["dry_run"] for topic in ("events", "mains/usage"))
    sensors = [json.loads(heard[0]) for topic, heard in peer.heard.items() if topic.endswith("/config")]
    assert {each["device"]["name"] for each in sensors} == {"hil found (dry run)"}
    with pytest.raises(hil.InputError, match="samples carry no mark"):
        hil.monitor(**dry, send_samples=f"{peer.url}/samples")
    with pytest.raises(hil.InputError, match="leaves the rig's broker alone"):
        hil.monitor(**dry, publish="found")


def test_a_pause_of_the_monitor_is_a_gap_whatever_the_silence(peer, model, monkeypatch):
    paused = [0]
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + paused[0])
    monkeypatch.setattr("hil.sources.live.time", clock)
    with running(f"{peer.url}/meter", model=model, silence=3600, negative="reversed") as monitor:
        peer.publish("meter", "-3600")
        eventually(lambda: monitor.told(Status)[-1].mains.watts)
        paused[0] = 60
        [gap] = eventually(lambda: monitor.told(Outage), lambda: peer.publish("meter", "-3600"))
    status = monitor.future.result()
    assert gap.cause == "the monitor was paused" and gap.stop - gap.start >= 60
    assert status.mains.kwh * 1000 == pytest.approx(status.time - status.lost_seconds, abs=0.2)


def test_readings_from_before_a_long_gap_add_energy_but_are_not_the_present_watts():
    told = []
    totals = EnergyTotals(["fan"], None, 60, dict, told.append)
    totals.on_start(StreamInfo(1 / 6, period=6))
    totals.on_notice(Outage(6, 600, "the meter was silent"))
    for start, watts in ((0, 600.0), (600, 60.0)):
        one = np.ones((1, 1), int)
        totals.on_frame(
            Frame(
                None, None, estimate=Estimate(np.array([start]), 6, ("fan",), watts * one, one, np.zeros(1))
            )
        )
    fans = [each.appliances["fan"] for each in told[1:]]
    assert fans == [Consumption(None, 0.001), Consumption(60, pytest.approx(0.0011), 1)]
