from datetime import date
from pathlib import Path

import numpy as np
import pytest

import hil
from hil.formats.meters.writing import write_table
from hil.tabular import TimeStyle

EXAMPLE = Path(__file__).parents[2] / "examples" / "my_method.py"
START = 1_709_251_217.0  # 17 s into 1 March 2024, and so off the grid of minutes
ROWS = np.arange(8 * 144)
TIME = START + 600 * ROWS
HEATER = 2000.0 * (ROWS % 12 < 3)
METER = {
    "sensor": {"period": 600},
    "appliances": {"heater": {"model": "kettle", "watts": 2200}},
    "steps": [{"at": 1200, "turn_on": "heater"}, {"at": 2400, "turn_off": "heater"}],
    "duration": 6000,
}


def written(path, **columns):
    write_table(path, TIME, columns, TimeStyle(dates=True))
    return path


@pytest.fixture
def table(tmp_path):
    return written(tmp_path / "home.csv", mains=HEATER + 100, heater=HEATER)


class Memory:
    """Right on the readings that it has learned from, and silent on any other."""

    def __init__(self, household):
        self.seen = dict(zip(household.mains.time.tolist(), household.watts[:, 0].tolist(), strict=True))

    def estimate(self, readings):
        if readings and (watts := self.seen.get(readings.time[0])):
            return hil.Estimate(readings.time, readings.period, ("heater",), [[watts]], [[1]], [0])
        return None

    def save(self):
        return np.array(list(self.seen.items())).tobytes()

    @classmethod
    def restore(cls, saved):
        method = cls.__new__(cls)
        method.seen = dict(np.frombuffer(saved).reshape(-1, 2).tolist())
        return method


def test_a_model_needs_its_plugin_and_notes_a_change(table, tmp_path):
    model, edited = tmp_path / "home.model", tmp_path / "edited.py"
    hil.train(table, model, plugin=EXAMPLE)
    edited.write_text(EXAMPLE.read_text() + "# later\n")
    assert hil.read(model).model.stage_watts == ((0, 2000),)
    with pytest.raises(hil.InputError, match="needs the method 'Lookup'"):
        hil.disaggregate(table, model)
    with pytest.raises(hil.InputError, match="trained by Lookup, not by Memory"):
        hil.disaggregate(table, model, plugin=Memory)
    assert "has changed since" in hil.disaggregate(table, model, plugin=edited).notes[0]
    result = hil.run(METER, library=model, plugin=edited)
    assert result.metrics["energy_accuracy"] > 0.8 and any("has changed" in note for note in result.notes)


def test_an_installed_method_is_found_by_its_name(table, tmp_path, monkeypatch):
    (tmp_path / "theirs.py").write_text(EXAMPLE.read_text())
    (info := tmp_path / "theirs-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[hil.methods]\nlookup = theirs:Lookup\n")
    monkeypatch.syspath_prepend(tmp_path)
    hil.train(table, tmp_path / "home.model", method="lookup")
    assert hil.disaggregate(table, tmp_path / "home.model").comparison.scores.overall.f1 == 1


@pytest.mark.parametrize("split", [None, 0.25])
def test_held_out_readings_are_unseen_and_bytes_are_stored(table, tmp_path, split):
    training = hil.train(table, plugin=Memory, split=split)
    assert training.out is None and training.comparison.scores.overall.energy_accuracy == 0.5
    training.model.save(tmp_path / "home.model")
    for model, plugin in (training.model, None), (tmp_path / "home.model", Memory):
        estimate = hil.disaggregate(table, model, plugin=plugin).estimate
        assert np.array_equal(estimate.watts[:, 0], HEATER) and np.allclose(estimate.other, 100)


def test_ours_do_not_see_the_held_out_readings_either(tmp_path):
    late = HEATER * (ROWS >= 864)
    table = written(tmp_path / "late.csv", mains=late + 100, heater=late)
    training = hil.train(table, method="dsm-ddl", split=0.25)
    assert training.comparison.scores.overall.f1 == 0
    assert hil.disaggregate(table, training.model).comparison.scores.overall.f1 > 0.5


def test_a_scenario_keeps_what_a_plugin_learned(tmp_path):
    first = hil.run(METER, plugin=EXAMPLE, out=tmp_path)
    for library, plugin in (first.home, None), (tmp_path / "model.json", EXAMPLE):
        assert hil.run(METER, library=library, plugin=plugin).energy == first.energy


def test_generators_are_added_to_a_plugins_loads(tmp_path):
    sun = -500.0 * (ROWS % 144 // 48 == 1)
    table = written(tmp_path / "sun.csv", mains=HEATER + sun + 100, roof=sun, heater=HEATER)
    model = hil.train(table, plugin=Memory, negative="export").model
    estimate = hil.disaggregate(table, model, negative="export").estimate
    assert estimate.appliances == ("roof", "heater") and np.allclose(estimate.watts[:, 0], sun)


@pytest.mark.parametrize(
    ("split", "zone", "held_out"),
    [
        ("0.5", None, 576),
        ("2024-03-08", None, 144),
        (date(2024, 3, 7), None, 288),
        ("2024-03-08 12:00", "Asia/Tokyo", 72),
        ("2024-03-08T12:00+01:00", None, 78),
    ],
)
def test_the_split_is_a_share_or_a_time_on_the_tables_clock(table, split, zone, held_out):
    notes = hil.train(table, plugin=Memory, split=split, timezone=zone).notes
    assert f"Held out: the last {held_out} of 1,152 readings." in notes


@pytest.mark.parametrize(
    ("split", "words"),
    [
        ("2025-01-01", "0 to score.*runs from 2024-03-01 00:00 to 2024-03-08 23:50"),
        (0.999, "leaves 1 readings to learn"),
        (25, "between 0 and 1"),
        ("March", "a share such as"),
        ("nan", "a share such as"),
    ],
)
def test_a_bad_split_is_refused(table, split, words):
    with pytest.raises(hil.InputError, match=f"split.*{words}"):
        hil.train(table, plugin=Memory, split=split)


def answering(name="heater", shift=0, watts=1.0, stage=0):
    return lambda self, given: hil.Estimate(given.time + shift, 600, (name,), [[watts]], [[stage]], [0])


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"save": None}, "needs `save"),
        ({"save": lambda self: np.zeros(2)}, "`save` should return bytes, or data for JSON"),
        ({"save": lambda self: {"watts": [{3: 5}]}}, "its keys must be text, not 3"),
        ({"restore": classmethod(lambda cls, saved: None)}, "what `restore` returns"),
        ({"stage_watts": [[5, 1]]}, "`stage_watts` should be"),
        ({"stage_watts": [[0, 9]], "estimate": answering(stage=2)}, "stage of heater should be at most 1"),
        ({"estimate": answering(name="oven")}, "one that it learned, of heater, not 'oven'"),
        ({"estimate": answering(shift=600)}, "is in the future"),
        ({"estimate": answering(watts=np.nan)}, "`watts` should be finite"),
    ],
)
def test_a_faulty_method_is_an_error_and_leaves_no_model(table, tmp_path, members, words):
    with pytest.raises(hil.HilError, match=words):
        hil.train(table, tmp_path / "home.model", plugin=type("Faulty", (Memory,), members))
    assert not (tmp_path / "home.model").exists()


class Hindsight(Memory):
    """On a file it gives every reading the last one's watts. Streaming, it gives none."""

    def estimate(self, readings):
        return None

    def estimate_all(self, readings):
        watts, readings.watts[:] = np.full((len(readings), 1), readings.watts[-1]), 0
        return hil.Estimate(readings.time, readings.period, ("heater",), watts, watts > 0, readings.watts)


def test_a_plugin_gets_a_whole_file_unless_it_streams(table):
    model = hil.train(table, plugin=Hindsight).model
    whole, streamed = (hil.disaggregate(table, model, streaming=each) for each in (False, True))
    assert (whole.streaming, streamed.streaming) == (False, True)
    assert (whole.estimate.watts == 100).all() and np.array_equal(whole.estimate.other, HEATER)
    assert not streamed.estimate.watts.any()


def test_a_whole_files_rows_are_checked(table):
    class Shifted(Hindsight):
        def estimate_all(self, readings):
            return super().estimate_all(hil.Readings(readings.time - 1, readings.period, readings.watts))

    with pytest.raises(hil.HilError, match="its row for"):
        hil.train(table, plugin=Shifted)


def test_a_model_that_only_streams_says_so(table):
    model = hil.train(table, set={"offline": False}).model
    assert "only streams" in hil.disaggregate(table, model).notes[-1]
    assert not any("only streams" in note for note in hil.disaggregate(table, model, streaming=True).notes)
