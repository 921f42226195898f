"""The live view without a browser: its server, its score, and what it may not do to a run."""

import http.client
import json
import re
import socket
import subprocess
import sys
import threading
import time
import tracemalloc
from contextlib import ExitStack, closing
from html import unescape
from urllib.parse import urlsplit

import pytest

import hil
from hil.graph import run_graph
from hil.messages import Event, Frame, StreamInfo, TrueEdge
from hil.nilm.power.cycles import NO_CYCLES
from hil.pipeline.chain import Pipeline
from hil.report.live import parts, server
from hil.report.live.sink import LiveSink
from hil.report.live.view import LiveView, opened
from hil.rig.interrupts import alarm_listeners, say
from hil.runs import watching
from hil.runtime import channel
from hil.sinks.scorer import Scorer
from hil.sources.simulation import Simulation

BRIEF = {"duration": 1.6, "appliances": {"IB": "incandescent_bulb"}, "steps": [{"at": 1, "turn_on": "IB"}]}


def text(view, part):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", view.parts()[part].replace("<wbr>", ""))).split())


def ask(port, path="/", method="GET", **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=20)) as connection:
        connection.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
        with connection.getresponse() as response:
            return response


def stalled(port):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    client.connect(("127.0.0.1", port))
    client.sendall(b"GET /events HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert client.recv(12) == b"HTTP/1.1 200"
    return client


def test_only_its_own_page_is_answered_and_only_to_read():
    with server.serving(None, dict) as address:
        port = urlsplit(address).port
        assert address == f"http://127.0.0.1:{port}/"
        own = ask(port, Origin=address[:-1], Sec_Fetch_Site="same-origin")
        assert own.status == ask(port, Host="localhost:9000").status == 200  # as through a tunnel
        assert "frame-ancestors 'none'" in own.headers["Content-Security-Policy"]
        assert "script-src 'self';" in own.headers["Content-Security-Policy"]
        assert not [name for name in own.headers if name.lower().startswith("access-control")]
        for path in ("/", "/events", "/live.js"):
            assert ask(port, path, Host=f"localhost.example:{port}").status == 403
            assert ask(port, path, Origin="http://other.example").status == 403
            assert ask(port, path, Origin="http://127.0.0.1:1").status == 403
            assert ask(port, path, Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="script").status == 403
            assert ask(port, path, "POST").status == 405
        assert ask(port, "/server.py").status == 404


def test_a_stalled_client_is_made_no_states_and_does_not_hold_up_the_end(monkeypatch):
    monkeypatch.setattr(server, "PERIOD", 0.005)
    monkeypatch.setattr(server, "FAREWELL", 0.3)
    made = []
    with ExitStack() as clients:
        with server.serving(None, lambda: made.append(1) or {"a": f"{len(made):50000}"}) as address:
            clients.enter_context(stalled(urlsplit(address).port))
            time.sleep(0.6)
            assert 0 < len(made) < 10  # of some 100 that were due
            thread = next(each for each in threading.enumerate() if each.name == "live server")
        thread.join(10)
        assert not thread.is_alive()


def test_clients_are_capped_and_a_closed_one_frees_its_place(monkeypatch):
    monkeypatch.setattr(server, "MOST_CLIENTS", 2)
    with server.serving(None, dict) as address, stalled(port := urlsplit(address).port):
        with stalled(port):
            assert ask(port, "/events").status == 503
        assert any(time.sleep(0.1) or ask(port, "/events").status == 200 for _ in range(100))


def test_a_port_in_use_is_refused_before_anything_plays(scenario_file, tmp_path, monkeypatch):
    monkeypatch.setattr("hil.runtime.Graph.run", None)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(hil.InputError, match=f"cannot use port {port}: .*in use"):
            hil.run(scenario_file(), live=port, out=tmp_path / "out")
        with pytest.raises(hil.InputError, match=f"cannot use port {port}"):
            hil.monitor(scenario_file(), live=port)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("live", [0, 70_000, "yes", 80.5])
def test_a_port_must_be_one(scenario_file, live):
    with pytest.raises(hil.InputError, match="should be a port from 1 to 65535"):
        hil.run(scenario_file(), live=live)


def test_seeds_play_in_turn_on_one_address_and_json_stays_clean(scenario_file):
    command = [sys.executable, "-m", "hil", "run", scenario_file(**BRIEF), "--live", "--json", "--seeds", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        port = urlsplit(process.stderr.readline().removeprefix("Live view: ").strip()).port
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", "/events")
            states = [json.loads(line[5:]) for line in connection.getresponse() if line.strip()]
        printed, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    results = list(map(json.loads, printed.splitlines()))
    assert [each["verdict"] for each in results] == ["pass", "pass"]
    assert all(each["metrics"]["wall_detect_latency_max"] for each in results)
    shown = {name: html for state in states for name, html in state["parts"].items()}
    assert states[-1]["last"] and "Runs so far: 2 PASS." in shown["notes"]


def test_an_edge_is_not_missed_nor_an_event_false_while_its_partner_is_due():
    scorer = Scorer()
    scorer.on_start(StreamInfo(1000))
    for at in (1, 2, 30):
        scorer.on_truth(TrueEdge(at, at, "on", "fan", 1))
    events = [Event(at, "on", "fan", 1, 1, 40, at + 0.1, at + 0.1) for at in (1, 5)]
    scorer.on_frame(Frame(None, NO_CYCLES, events=tuple(events)))

    def counts(scorer):
        metrics = scorer.score(0.1, named=True).metrics
        return metrics["missed"], metrics["false_alarms"], metrics["label_accuracy"]

    assert [counts(scorer.so_far(6, due, 0.1, True)) for due in (0, 3, 6)] == [
        (0, 0, 1),
        (1, 0, 1),
        (1, 1, 1),
    ]
    assert counts(scorer.so_far(40, 40, 0.1, True)) == counts(scorer) == (2, 1, 1)


def test_gaps_and_the_score_show_though_the_sink_misses_all_and_a_plot_fails(scenario_file, monkeypatch):
    monkeypatch.setattr(channel, "LOSSY_CAPACITY", 0)
    monkeypatch.setitem(parts._PARTS, "power", lambda state: 1 / 0)
    view, faults = LiveView(), [{"kind": "dropout", "at": 0.3, "lasts": 0.1}]
    result = hil.run(scenario_file(**BRIEF, faults=faults), live=view)
    assert any("live view fell behind" in note for note in result.notes)
    assert text(view, "warnings").startswith("1 gap in the signal, 0.100 s in all; it began at 0:00:00.3")
    assert "label_accuracy 1.000 PASS" in text(view, "tiles")
    assert "lost" in text(view, "actors") and "This view failed: ZeroDivisionError" in text(view, "notes")


def test_a_failing_sink_does_not_break_the_run(scenario_file, monkeypatch):
    monkeypatch.setattr(LiveSink, "_add", lambda sink, frame: 1 / 0)
    assert hil.run(scenario_file(**BRIEF), live=(view := LiveView())).verdict == "pass"
    assert "This view failed" in text(view, "notes")


def test_what_the_guard_says_from_any_thread_shows_and_outlasts_its_run(capfd):
    with opened(None) as view:
        alarm_listeners.insert(0, broken := lambda text: 1 / 0)
        try:
            (thread := threading.Thread(target=say, args=["NOT CONFIRMED OFF: <heater>."])).start()
            thread.join()
        finally:
            alarm_listeners.remove(broken)
        view.begin("next", False)
        assert view.parts()["alarms"] == "<p>NOT CONFIRMED OFF: &lt;heater&gt;.</p>"
        say("Now off: <heater>.")
        say("NOT CONFIRMED OFF: <heater>.")
        assert text(view, "alarms") == "Now off: <heater>. NOT CONFIRMED OFF: <heater>."
    assert not alarm_listeners and "NOT CONFIRMED OFF" in capfd.readouterr().err


def test_a_replay_is_paced_and_scored_as_it_was(scenario_file, tmp_path):
    scenario, view = scenario_file(**BRIEF), LiveView()
    recorded, began = hil.run(scenario, out=tmp_path / "run"), time.monotonic()
    replayed = hil.run(scenario, replay=tmp_path / "run", live=view)
    assert time.monotonic() - began > 1.6
    assert replayed.metrics == pytest.approx(recorded.metrics, abs=1e-4)
    assert "IB on on" in text(view, "appliances") and "pacer" in text(view, "actors")


def test_a_meters_days_are_played_quickly_with_the_same_result(monkeypatch):
    monkeypatch.setattr(watching, "METER_SECONDS", 0.5)
    home = {"sensor": {"period": 120}, "appliances": {"fridge": "fridge"}, "training_days": 2}
    home, view = home | {"steps": [{"at": 0, "daily": {"until": 172_800}}]}, LiveView()
    plain = hil.run(home)
    shown = hil.run(home, library=plain.home, live=view)
    assert shown.metrics == pytest.approx(plain.metrics)
    assert "Time of day" in view.parts()["power"] and not view.parts()["cycle"]


def test_a_monitor_shows_the_sum_of_its_phases_with_export_as_negative(scenario_file):
    appliances = {"roof": {"model": "solar_inverter", "running": True, "phase": "L2"}}
    changes = {"duration": 3, "steps": [], "mains": {"phases": 3}, "pipeline": {"identifier": "none"}}
    view = LiveView()
    status = hil.monitor(scenario_file(appliances=appliances, expect={}, **changes), speed=20, live=view)
    assert status.mains.watts < -100 and f"mains {status.mains.watts:.0f} W" in text(view, "appliances")
    assert view.state.sink.power().low[-1] == pytest.approx(status.mains.watts, rel=0.2)
    assert [line for line, _ in view.state.sink.cycles()] == ["L1", "L2", "L3"]
    assert text(view, "verdict").startswith("STOPPED") and not text(view, "notes")


def test_the_sinks_memory_does_not_grow(scenario_file):
    def kept(seconds):
        [scenario] = hil.load(scenario_file(duration=seconds, sensor={"rate": 1000}))
        tracemalloc.start()
        try:
            source = Simulation.of(scenario, block_size=2000)
            run_graph(source, Pipeline(scenario.settings.pipeline), [sink := LiveSink()])
            before = tracemalloc.get_traced_memory()[0]
            vars(sink).clear()
            return before - tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()

    assert 0 < kept(240) < 1.2 * kept(80)
