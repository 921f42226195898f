"""Labelled data with no monitor: in memory, in each format, and as windows."""

import os
import tracemalloc

import comtrade
import numpy as np
import pytest

import hil
from hil.formats.labels import read_labels
from hil.formats.waveforms.channels import RecordingLayout
from hil.formats.waveforms.reading import open_recording

SUFFIXES = [".tdms", ".npz", ".csv", ".wav", ".cfg"]
PLAIN = {
    "sensor": {"rate": 2000},
    "duration": 4,
    "appliances": {"K": "kettle"},
    "steps": [{"at": 1, "turn_on": "K"}, {"at": 3, "turn_off": "K"}],
}
# The names look like a clock and like a line's current, the power is negative, and samples are lost.
HOUSE = {
    "sensor": {"rate": 2000},
    "duration": 6,
    "mains": {"phases": 3},
    "appliances": {
        "time switch, x.i1": {"model": "kettle", "phase": "L2"},
        "boiler": {"model": "kettle", "watts": 6000, "phase": ["L1", "L2", "L3"]},
        "roof": {"model": "solar_inverter", "running": True},
        "bulb": {"model": "incandescent_bulb", "phase": "L3"},
    },
    "unmetered": ["roof", "bulb"],
    "steps": [
        {"at": 1, "turn_on": "time switch, x.i1"},
        {"at": 2, "turn_on": "bulb"},
        {"at": 4.5, "turn_on": "boiler"},
    ],
    "faults": [{"kind": "dropout", "at": 3, "lasts": 0.25}],
}
METER = {**PLAIN, "sensor": {"period": 1}, "duration": 60}


class Samples(hil.Sink):
    def __init__(self):
        self.rows = np.full((2, 3, 12_000), np.nan)

    def on_samples(self, samples, phase):
        if isinstance(samples, hil.Block):
            self.rows[:, int(phase[1]) - 1, samples.start : samples.stop] = samples.voltage, samples.current


def test_the_samples_are_those_of_a_run_and_the_currents_add_up_to_them():
    data, seen = hil.simulate(HOUSE, seed=3), Samples()
    result = hil.run(HOUSE, seed=3, set={"pipeline.detector": "none"}, sinks=[seen])
    np.testing.assert_array_equal([data.voltage, data.current], seen.rows)
    assert np.isnan(data.current).sum() == 3 * 500
    assert np.nanstd(data.current - sum(data.currents.values())) < 0.02
    assert [edge for edge in data.truth if edge.scored] == list(result.truth) != list(data.truth)
    usage = dict(zip(data.usage.appliances, data.usage.watts.T, strict=True))
    assert usage["roof"].max() < 0 and len(data.usage.time) == 60
    power = (data.voltage * data.currents["boiler"]).sum(axis=0)
    assert usage["boiler"][-1] == pytest.approx(power[-200:].mean(), rel=1e-3)
    assert data.usage.stages[[0, -1], 0].tolist() == [0, 1]
    assert data.to_polars()["true current of bulb on L3"].abs().max() > 0.1
    assert len(hil.detect(data).events) == 3


@pytest.mark.parametrize("scenario", [PLAIN, HOUSE], ids=["plain", "house"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_each_format_reads_back_and_is_scored_with_no_options(tmp_path, suffix, scenario):
    path, data = tmp_path / f"bus{suffix}", hil.simulate(scenario)
    hil.simulate(PLAIN, seed=9, out=path)
    kept = hil.simulate(scenario, out=path)
    np.testing.assert_array_equal(kept.current, data.current)
    np.testing.assert_array_equal(kept.usage.watts, data.usage.watts)
    with open_recording(path, RecordingLayout()) as recording:
        ((_, voltage, current, _),) = recording.signals.chunks()
    expected = np.atleast_2d(data.voltage), np.atleast_2d(data.current)
    np.testing.assert_allclose([voltage, current], expected, rtol=0, atol=1e-6 if suffix == ".csv" else 0)
    found = hil.detect(path, truth=f"{path}.labels.csv")
    assert (found.rate, found.score.metrics["event_f1"]) == (2000, 1)
    assert len(list(tmp_path.iterdir())) == 2 + (suffix == ".cfg")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_holds_each_appliances_own_current(tmp_path, suffix):
    data = hil.simulate(PLAIN, out=tmp_path / f"bus{suffix}")
    layout = RecordingLayout(current="3" if suffix == ".wav" else "true current of K")
    with open_recording(tmp_path / f"bus{suffix}", layout) as recording:
        np.testing.assert_allclose(next(recording.blocks).current, data.currents["K"], atol=1e-5)


def test_the_scenarios_pipeline_plays_no_part():
    assert len(hil.simulate({**PLAIN, "pipeline": {"detector": "NotGiven"}}).truth) == 2


def test_the_comtrade_library_reads_what_we_write(tmp_path):
    data = hil.simulate(HOUSE, out=tmp_path / "bus.cfg")
    record = comtrade.load(str(tmp_path / "bus.cfg"), use_double_precision=True)
    np.testing.assert_array_equal(record.analog[:6], np.vstack([data.voltage, data.current]))
    assert (record.frequency, record.time[-1]) == (50, pytest.approx(5.9995))
    assert [channel.uu for channel in record.cfg.analog_channels[2:4]] == ["V", "A"]


@pytest.mark.parametrize("form", ["ASCII", "BINARY", "stamps", "cff"])
def test_a_relays_comtrade_file_is_read_in_primary_values(tmp_path, form):
    data = hil.simulate(PLAIN)
    codes = np.rint([data.voltage / 0.02, (data.current / 20 - 0.5) / 1e-4]).astype(int)
    index = np.arange(8000)
    rates = "0\n0,8000" if form == "stamps" else "1\n2000,8000"
    configuration = (
        "Sub,Relay,1999\n3,2A,1D\n1,UL1,A,,kV,0.00002,0,0,-32767,32767,100,1,P\n"
        f"2,IL1,A,,A,0.0001,0.5,0,-32767,32767,100,5,S\n1,trip,,,0\n50\n{rates}\n"
        + "01/02/2020,00:00:00.000000\n" * 2
        + f"{'BINARY' if form == 'BINARY' else 'ASCII'}\n1\n"
    )
    rows = np.rec.fromarrays([index + 1, index * 500, *codes, index % 2], formats="<u4,<u4,<i2,<i2,<u2")[
        :7000
    ]
    text = "".join(",".join(map(str, row)) + "\n" for row in rows.tolist())
    path = tmp_path / ("r.cff" if form == "cff" else "r.cfg")
    parts = f"--- file type: CFG ---\n{configuration}--- file type: DAT ASCII ---\n{text}"
    path.write_text(parts if form == "cff" else configuration)
    (tmp_path / "r.dat").write_bytes(rows.tobytes() if form == "BINARY" else text.encode())
    with open_recording(path, RecordingLayout()) as recording:
        (block,) = recording.blocks
    assert recording.rate == 2000
    np.testing.assert_allclose(block.voltage, data.voltage[:7000], atol=0.011)  # it was cut short
    np.testing.assert_allclose(block.current, data.current[:7000], atol=0.0011)


@pytest.mark.parametrize("name", [*(f"bus{suffix}" for suffix in SUFFIXES), "bus.dat", "bus.cfg.labels.csv"])
def test_a_users_file_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("time,voltage,current\n0,1,2\n")
    with pytest.raises(hil.InputError, match="exists and is not"):
        hil.simulate(PLAIN, out=tmp_path / ("bus.cfg" if name.endswith(("dat", "labels.csv")) else name))
    assert [each.name for each in tmp_path.iterdir()] == [name]


def test_an_interrupted_simulation_leaves_the_earlier_files(tmp_path, monkeypatch):
    hil.simulate(PLAIN, out=tmp_path / "bus.cfg")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr("hil.api.simulation.write_labels", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        hil.simulate(PLAIN, seed=2, out=tmp_path / "bus.cfg")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_memory_does_not_grow_with_the_file(tmp_path):
    def peak(duration):
        tracemalloc.start()
        try:
            lost = [{"kind": "dropout", "at": 5, "lasts": duration / 2}]
            hil.simulate(PLAIN, set={"duration": duration, "faults": lost}, out=tmp_path / "bus.tdms")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1500) < peak(100) + 5e6  # of 72 MB


@pytest.mark.parametrize(
    ("scenario", "keywords", "message"),
    [
        (PLAIN, {"set": {"duration": 1e6}}, "48.0 GB of memory, and the limit is 2 GB; give `out`"),
        (PLAIN, {"set": {"duration": 1e6}, "out": "a.wav"}, "WAV holds 4 GB"),
        (PLAIN, {"set": {"sensor.rate": 2000.5}, "out": "a.wav"}, "whole sample rate"),
        (PLAIN, {"out": "a.mat"}, "should end in one of"),
        (PLAIN, {"out": "no/a.npz"}, "folder does not exist"),
        (PLAIN, {"out": 3}, "`out` should be"),
        (PLAIN, {"seeds": 2, "out": "a.csv"}, "should end in .npz"),
        (PLAIN, {"seeds": 1.5}, "`seeds` should be"),
        (PLAIN, {"seeds": 10**6}, "fewer `seeds`"),
        (METER, {"seeds": 2}, "smart meter"),
        (METER, {"out": "a.wav"}, "should end in .csv"),
        (METER, {"set": {"rehearsals": 2}}, "goes with waveforms"),
    ],
)
def test_what_cannot_be_held_is_refused_at_once(tmp_path, monkeypatch, scenario, keywords, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(hil.InputError, match=message):
        hil.simulate(scenario, **keywords)
    assert not list(tmp_path.iterdir())


def test_a_smart_meter_gives_its_household_and_a_table(tmp_path):
    hil.simulate(METER, seed=2, out=(path := tmp_path / "home.csv"))
    home = hil.simulate(METER, out=path)
    played = hil.run(METER, set={"pipeline.disaggregator": "none"}).household
    assert home.mains.watts.tolist() == played.mains.watts.tolist() and home.watts.max() > 1000
    assert np.loadtxt(path, delimiter=",", skiprows=1)[:, 1].tolist() == home.mains.watts.tolist()
    assert len(read_labels(tmp_path / "home.csv.labels.csv")) == 2
    os.utime(path, (0, path.stat().st_mtime + 5))  # the user has edited it since
    with pytest.raises(hil.InputError, match="exists and is not"):
        hil.simulate(METER, out=path)


def test_many_seeds_give_a_row_for_each_metered_edge_and_line(tmp_path):
    hil.simulate(PLAIN, seeds=1, out=tmp_path / "set.npz")
    data = hil.simulate(HOUSE, seed=4, seeds=2, out=tmp_path / "set.npz")
    assert data.X.shape == (8, len(hil.Window.FEATURES)) and data.current.shape == (8, 16, 32)
    assert data.seed.tolist() == [4] * 4 + [5] * 4 and data.complete.all()
    assert data.phase[:4].tolist() == ["L2", "L1", "L2", "L3"]
    assert data[data.y == "boiler"].to_polars()["watts"].to_numpy() == pytest.approx(2000, rel=0.15)
    assert not np.array_equal(data.X[:4], data.X[4:])
    np.testing.assert_array_equal(hil.simulate(HOUSE, seed=5, seeds=1).X, data.X[4:])
    with np.load(tmp_path / "set.npz") as stored:
        assert all(np.array_equal(stored[name], each) for name, each in vars(data).items())
    with pytest.raises(hil.InputError, match="exists and is not"):
        hil.simulate(PLAIN, out=tmp_path / "set.npz")
    assert hil.simulate(PLAIN, seeds=1, set={"steps": []}).X.shape == (0, 45)


def kettle(*times, **keys):
    steps = [{"at": at, "turn_off" if number % 2 else "turn_on": "k"} for number, at in enumerate(times)]
    return hil.simulate({"appliances": {"k": "kettle"}, "steps": steps, "duration": 4, **keys})


def test_two_faults_of_one_kind_and_time_are_independent():
    burst = {"kind": "noise_burst", "amps": 1}
    assert kettle(3.9, faults=[burst, burst]).current[:10_000].std() == pytest.approx(2**0.5, rel=0.05)


def test_a_contact_that_still_bounces_draws_no_more_when_it_closes_again():
    bounce = {"kind": "contact_bounce", "settles": 0.5}
    assert kettle(1, 2, 2.1, faults=[bounce]).current.max() < 1.1 * kettle(1).current.max()


def test_a_programme_beyond_the_longest_run_is_refused():
    model = {
        "rated_voltage": 230,
        "circuits": {"h": {"kind": "resistive", "watts": 9}},
        "stages": [{"circuits": ["h"]}],
    }
    model["programme"] = [{"times": 20, "steps": [{"stage": stage, "lasts": 86_400} for stage in (1, 0)]}]
    with pytest.raises(hil.InputError, match="at most 31 days, but its programme may take 48"):
        hil.load({"appliances": {"w": {"model": model}}, "steps": [{"at": 1, "turn_on": "w"}]})


def test_labels_that_were_edited_are_not_replaced(tmp_path):
    keys = {"appliances": {"fan": "fan"}, "steps": [{"at": 1, "turn_on": "fan"}], "duration": 2}
    for _ in range(2):
        hil.simulate(keys, out=(out := tmp_path / "bus.npz"))
    os.utime(tmp_path / "bus.npz.labels.csv", (later := out.stat().st_mtime + 60, later))
    for _ in ("beside its recording", "alone"):
        with pytest.raises(hil.InputError, match=r"labels\.csv: may have been edited"):
            hil.simulate(keys, out=out)
        out.unlink(missing_ok=True)
