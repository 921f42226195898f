import json
import shutil
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest

import hil
from hil.messages import Event, Outage
from hil.sinks.totals import Status
from tests.runs.test_monitor import eventually, model, peer, running  # noqa: F401

# ruff: noqa: F811
SCENARIO = {
    "duration": 8,
    "appliances": {"tea": "kettle", "lamp": "incandescent_bulb"},
    "steps": [{"at": 1, "turn_on": "lamp"}, {"at": 3, "turn_on": "tea"}, {"at": 6, "turn_off": "tea"}],
}
NAMED = [("lamp", "on"), ("tea", "on"), ("tea", "off")]


class Spy(hil.Sink):
    def __init__(self):
        self.truth, self.sizes = [], []

    def on_truth(self, truth):
        self.truth.append(truth)

    def on_samples(self, samples, phase):
        self.sizes.append(samples.stop - samples.start)


def played(source, kind=Event, **options):
    updates = []
    status = hil.monitor(source, tell=updates.append, **{"speed": 1e6} | options)
    return status, [each for each in updates if isinstance(each, kind)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    hil.run(SCENARIO, out=(folder := tmp_path_factory.mktemp("played") / "run"))
    return folder


@pytest.mark.parametrize("kind", ["folder", "file", "arrays", "mapping", "loaded"])
def test_totals_agree_with_detect(run, kind):
    file, library = run / "recording.tdms", run / "library.json"
    source, options = {
        "folder": (run, {}),
        "file": (str(file), {}),
        "arrays": (hil.read(file), {"library": library}),
        "mapping": (SCENARIO, {}),
        "loaded": (hil.load(SCENARIO)[0], {"library": library}),
    }[kind]
    status, events = played(source, sinks=[spy := Spy()], **options)
    assert [(event.appliance, event.direction) for event in events] == NAMED
    expected = hil.detect(file, library=library).watt_hours
    for name, each in status.appliances.items():
        assert each.kwh * 1000 == pytest.approx(expected[name], rel=1e-4)
    assert spy.sizes and not spy.truth


@pytest.mark.parametrize("simulated", [False, True])
def test_it_keeps_its_pace_in_small_blocks_and_stops_when_told(run, simulated):
    source = SCENARIO | {"duration": 80_000, "mains": {"phases": 3}} if simulated else run
    options = {"library": run / "library.json", "set": {"pipeline.identifier": "none"}, "speed": 2}
    _, statuses = played(source, Status, duration=0.7, sinks=[spy := Spy()], **options)
    assert 0 < statuses[-1].time <= 1.6
    assert max(spy.sizes) == 0.2 * 6250


def test_a_recordings_options_gaps_and_export_carry_over(tmp_path):
    volts = np.sin(2 * np.pi * np.arange(15_000) / 100) * 2**0.5
    amperes = np.where(np.arange(15_000) // 5000 == 1, np.nan, -volts)
    np.savez(tmp_path / "r.npz", voltage=volts, current=amperes)
    options = {"rate": 5000, "voltage_scale": 230, "current_scale": 10, "negative": "export"}
    status, [gap] = played(tmp_path / "r.npz", Outage, **options)
    assert (gap.start, gap.stop, status.lost_seconds, status.mains.kwh) == (1, 2, 1, 0)
    assert status.mains.exported_kwh * 3.6e6 == pytest.approx(2 * 2300, rel=0.01)


def test_a_scenarios_samples_and_events_are_published(run, peer):
    library, options = run / "library.json", {"publish": f"{peer.url}/found", "home_assistant": True}
    with running(f"{peer.url}/bench", library=library) as far:
        here, _ = played(SCENARIO, library=library, speed=8, send_samples=f"{peer.url}/bench", **options)
        there = far.future.result(30)
    assert there.appliances["tea"].kwh == pytest.approx(here.appliances["tea"].kwh, rel=1e-3)
    eventually(lambda: len(peer.heard.get("found/events", ())) == 3)
    assert json.loads(peer.heard["found/events"][1])["appliance"] == "tea"
    assert sum(topic.endswith("/config") for topic in peer.heard) == 12


class AtTheEnd(hil.Sink):
    lossless = True

    def __init__(self, act):
        self.on_end = act

    def on_frame(self, frame):
        """Take the frames, as a sink with no input ends at once."""


def test_the_end_of_the_samples_outlasts_a_restart_of_the_broker(run, peer, broker):
    back = threading.Timer(0.2, broker.start)
    restart = AtTheEnd(lambda: (broker.stop(), back.start()))
    with running(f"{peer.url}/bench") as far:
        here, _ = played(run, speed=20, send_samples=f"{peer.url}/bench", sinks=[restart])
        far.future.result(20)
    back.join()
    assert here.counts["dropped_messages"] == 0


def test_events_that_never_left_are_counted_in_the_last_status(run, peer, broker, monkeypatch):
    monkeypatch.setattr("hil.mqtt.connection.FLUSH_TIMEOUT", 0.1)
    updates = []

    def tell(update):
        updates.append(update)
        broker.stop()

    status = hil.monitor(run, speed=100, publish=f"{peer.url}/found", tell=tell)
    assert status.counts["dropped_messages"] >= status.events == 3 and "are lost" in updates[-2].text


def test_a_sender_that_fails_does_not_end_its_stream(run, peer):
    with running(f"{peer.url}/bench") as far:
        with pytest.raises(hil.HilError, match="ZeroDivisionError"):
            played(run, speed=20, send_samples=f"{peer.url}/bench", sinks=[AtTheEnd(lambda: 1 / 0)])
        with pytest.raises(TimeoutError):
            far.future.result(0.5)


def test_a_meter_table_plays_from_zero_with_its_gaps(model, tmp_path, live_text):
    rows = model.with_name("t.csv").read_text().splitlines()
    (table := tmp_path / "t.csv").write_text("\n".join(rows[:1001] + rows[1201:]))
    status, [gap] = played(table, Outage, model=model, live=True)
    assert "tea/#1" in live_text("appliances")
    assert (gap.start, gap.stop, status.time) == pytest.approx((50, 60, 150), abs=0.01)
    assert status.appliances["tea/#1"].kwh == pytest.approx(
        hil.disaggregate(table, model, streaming=True).kwh["tea/#1"], 0.02
    )


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_a_program_in_c_names_the_appliances(tmp_path):
    sources = (Path(__file__).parents[2] / "examples" / "monitor").glob("*.c")
    subprocess.run(["cc", "-o", tmp_path / "firmware", *sources, "-lm"], check=True)
    status, events = played(SCENARIO, plugin=tmp_path / "firmware")
    assert [(event.appliance, event.direction) for event in events] == NAMED
    assert status.appliances["tea"].kwh * 3.6e6 == pytest.approx(-3 * events[-1].delta_watts, rel=0.1)


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("mqt://127.0.0.1/topic", {}, "write it as mqtt://"),
        ("mqtt:/127.0.0.1/topic", {}, "write it as mqtt://"),
        ("127.0.0.1:1883/topic", {}, "no such file or scenario; an address is written mqtt://"),
        ("me:secret@127.0.0.1/topic", {}, "^a password does not belong"),
        ("paper_rum", {}, "did you mean 'paper_run'"),
        ("household_week", {}, "need `model`"),
        ("paper_run", {"speed": 0}, "`speed` should be"),
        ("paper_run", {"voltage_scale": 2}, "only with a recording"),
        ("paper_run", {"model": "home.model"}, "has waveforms"),
        ("paper_run", {"set": {"pipeline.detector": "true-edges"}}, "needs the truth"),
        ("mqtt://127.0.0.1/topic", {"speed": 2}, "only with a file or a scenario"),
    ],
)
def test_what_cannot_be_played_is_refused(source, options, cause):
    with pytest.raises(hil.InputError, match=cause):
        hil.monitor(source, **options)
