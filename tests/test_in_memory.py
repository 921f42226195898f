"""Mappings, arrays and DataFrames in place of files, and results as tables."""

import copy
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import Phase, given, settings

import hil
import hil.strategies
from hil.api import reading
from hil.experiments.stress.limits import Limits
from hil.experiments.stress.strategies import cases
from hil.sinks import estimates

TIME = np.arange(16_000) / 4000
VOLTS = 325 * np.sin(100 * np.pi * TIME)
EDGE = hil.TrueEdge(1.5, 1.5, "on", "heater", 1)
SCENARIO = {
    "appliances": {"K": "kettle"},
    "steps": ({"at": np.float32(2), "turn_on": "K"}, {"at": np.int64(4), "turn_off": np.str_("K")}),
}


def load(ohms=50.0):
    return hil.Recording(VOLTS, VOLTS / ohms * (TIME > 1.5), 4000)


def home(zone=None):
    kettle = 2000.0 * (np.arange(600) % 40 > 35)
    index = pd.date_range("2024-03-31", periods=600, freq="30s", tz=zone)  # Berlin's clocks change
    return pd.DataFrame({"mains": kettle + 100, "kettle": kettle}, index=index)


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return hil.run(SCENARIO, out=folder), folder


def test_the_pages_code_runs(capsys):
    page = (Path(__file__).parents[1] / "docs/python.md").read_text(encoding="utf-8")
    page = page[page.index("## Arrays and DataFrames") : page.index("## Inside an event loop")]
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names := {})
    assert list(names["edges"].kind) == ["right"] * 3 and names["found"].events[0].appliance == "heater"


def test_a_mapping_plays_as_its_file_does_and_is_not_changed(kept, tmp_path):
    before = copy.deepcopy(SCENARIO)
    (file := tmp_path / "scenario.yaml").write_text(
        "appliances: {K: kettle}\nsteps: [{at: 2, turn_on: K}, {at: 4, turn_off: K}]"
    )
    assert hil.run(file).events == kept[0].events
    assert hil.load(SCENARIO, set={"steps.0.at": 1}) == hil.load(file, set={"steps.0.at": 1})
    assert before == SCENARIO and hil.read(file) == hil.load(SCENARIO)[0]


def test_a_model_may_be_given_in_place():
    model = hil.fit(load()).model
    [scenario] = hil.load(SCENARIO | {"appliances": {"K": {"model": model}}})
    assert scenario.models["K"] == model == hil.show(model.model_dump(exclude_unset=True)).model


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: hil.run(SCENARIO | {"sensor": {"snr": 3}}),
            "<scenario>: sensor: unknown key 'snr'; did you",
        ),
        (lambda: hil.run(SCENARIO | {"steps": [{"at": "x", "turn_on": "K"}]}), "steps.0.at: should be a num"),
        (lambda: hil.run({"appliances": {"K": {"model": {"circuit": 1}}}}), "K.model: unknown key 'circuit'"),
        (lambda: hil.show({"circuits": 1}), "<model>: circuits: should be keys and values"),
        (lambda: hil.Recording(VOLTS, VOLTS[1:], 4000), "`current` has the shape (15999,)"),
        (lambda: hil.Recording(np.c_[VOLTS, VOLTS], VOLTS, 4000), "(16000, 2); transpose it"),
        (lambda: hil.Recording(VOLTS + 0j, VOLTS, 4000), "`voltage` should be real numbers"),
        (lambda: hil.Recording(VOLTS, [[1, 2], [1]], 4000), "`current` should be real numbers"),
        (lambda: hil.Recording(VOLTS, VOLTS, "4000"), "`rate` should be 500 to"),
        (lambda: hil.Recording(VOLTS, VOLTS, 4), "`rate` should be 500 to"),
        (lambda: hil.detect(hil.Recording(VOLTS / 1000, VOLTS, 4000)), "<recording>: the channels seem swap"),
        (lambda: hil.detect(load(-50)), "`negative='export'`"),
        (lambda: hil.detect(load(), truth=[1.5]), "`truth` should be a path, a DataFrame or a list of True"),
        (lambda: hil.detect(load(), truth=pd.DataFrame({"time": [1]})), "<truth>: needs the columns"),
        (
            lambda: hil.detect(load(), truth=pl.DataFrame({"time": [9], "direction": ["on"]})),
            "<truth>:0: 9 s",
        ),
        (lambda: hil.detect(home().reset_index(drop=True)), "<table>: has no column of times"),
        (lambda: hil.detect(pd.DataFrame()), "<recording>: which channel"),
        (lambda: hil.teach(None, {"a": VOLTS}), "`recordings['a']` should be a path, a Recording or a DataF"),
        (lambda: hil.teach(None, load()), "either a name or `truth`"),
        (lambda: hil.detect(load(), rate="fast"), "`rate` should be a number, not str"),
    ],
)
def test_a_mistake_names_its_parameter(call, message):
    with pytest.raises(hil.InputError, match=re.escape(message)):
        call()


@pytest.mark.parametrize(
    "wrong", [5, b"x", VOLTS, [1.5], object(), pd.Series([1.0])], ids=lambda x: type(x).__name__
)
def test_a_wrong_type_is_refused_by_name(wrong, tmp_path):
    right = {
        "run": {"scenario": SCENARIO, "library": None, "out": None, "set": None},
        "sweep": {"scenario": SCENARIO},
        "stress": {"scenario": SCENARIO},
        "show": {"model": "kettle"},
        "fit": {"recording": load()},
        "read": {"path": "x"},
        "simulate": {"scenario": SCENARIO},
        "check_rig": {"rig": "x"},
        "detect": {"recording": load(), "library": None, "truth": None},
        "teach": {"library": None, "recordings": load(), "truth": [EDGE]},
        "train": {"table": home(), "out": tmp_path / "model.json"},
        "disaggregate": {"table": home(), "model": "x"},
    }
    for function, arguments in right.items():
        for name in arguments:
            with pytest.raises(hil.InputError, match=f"`{name}"):
                getattr(hil, function)(**arguments | {name: wrong})
    with pytest.raises(hil.InputError, match="`scenarios`"):
        hil.load(wrong)


def test_arrays_and_frames_give_what_the_file_gives(tmp_path):
    load().to_polars().write_csv(file := tmp_path / "load.csv")
    frame, events = load().to_pandas(), hil.detect(file).events
    dated = frame.set_index(pd.to_datetime(frame.time, unit="s", utc=True)).drop(columns="time")
    for same in (load(), frame, frame.set_index("time"), dated, load().to_polars(), hil.read(file)):
        assert hil.detect(same).events == events
    rough = hil.Recording(VOLTS.round().astype(int).tolist(), frame.current.astype("float32"), np.int32(4000))
    assert hil.detect(rough).events[0].delta_watts == pytest.approx(events[0].delta_watts, rel=0.01)


def test_lines_gaps_and_export_survive_a_file(tmp_path):
    current = np.ma.array([0 * VOLTS, load(-50).current], mask=np.tile((TIME > 3) & (TIME < 3.1), (2, 1)))
    hil.Recording([VOLTS, VOLTS], current, 4000).to_polars().write_csv(file := tmp_path / "legs.csv")
    back = hil.read(file, negative="export")
    np.testing.assert_array_equal(back.current, current.filled(np.nan))
    found = hil.detect(back)
    assert len(found.gaps) == 1 and [(e.phases, e.delta_watts < -1000) for e in found.events] == [
        (("L2",), True)
    ]


def test_a_replay_takes_arrays_and_frames():
    scenario = {"appliances": {"heater": "kettle"}, "steps": [], "duration": 1}
    library = hil.teach(None, {"heater": load()}).library
    for recording, truth in ((load(), [EDGE]), (load().to_pandas(), hil.TrueEdges([EDGE]).to_polars())):
        result = hil.run(scenario, replay=recording, truth=truth, library=library)
        assert (result.duration, result.metrics["label_accuracy"]) == (4, 1)
    with pytest.raises(hil.InputError, match="<replay>: holds no truth"):
        hil.run(scenario, replay=load())
    with pytest.raises(hil.InputError, match="<truth>"):
        hil.run(scenario, replay=load(), truth=[hil.TrueEdge(9, 9, "on", "heater", 1)])


def test_truth_and_libraries_need_no_files(kept):
    result, folder = kept
    recording, truth = hil.read(folder / "recording.tdms"), hil.read(folder / "labels.csv")
    first = hil.teach(None, {"heater": load()}).library
    library = hil.teach(first, recording, truth=truth.to_pandas()).library
    assert (first.appliances, library.appliances) == (("heater",), ("K", "heater"))
    for same in (result.truth, list(truth), truth.to_polars(), truth.to_pandas()):
        found = hil.detect(recording, library=library, truth=same)
        assert found.to_polars()["kind"].to_list() == ["right", "right"]
    assert found.usage.to_polars()["K"].sum() / 36_000 == pytest.approx(found.watt_hours["K"])
    assert hil.detect(recording, truth=[]).score.metrics["false_alarms"] == 2
    assert hil.read(folder / "library.json").appliances == ("K",)


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_a_frame_is_a_meter_table_and_its_times_come_back(zone, tmp_path):
    frame, model = home(zone), tmp_path / "model.json"
    training = hil.train(frame, model)
    assert training.to_pandas().set_index("appliance").energy_accuracy["kettle"] > 0.9
    frame.rename_axis("time").to_csv(file := tmp_path / "home.csv")
    household = hil.read(file, timezone=zone)
    for same in (frame, household, household.to_polars(), household.to_pandas()):
        estimate = hil.disaggregate(same, model).to_pandas()
        assert list(estimate.time) == list(frame.index) and str(estimate.time.dt.tz) == str(zone)
        np.testing.assert_allclose(estimate.kettle + estimate.other, frame.mains)
    assert hil.detect(frame).to_polars()["watts"].to_list() == [2000]
    assert isinstance(hil.read(model), hil.StoredHome)


def test_read_refuses_what_is_too_large(kept, monkeypatch):
    for limit in ("MOST_VALUES", "LARGEST_FILE"):
        with monkeypatch.context() as patch, pytest.raises(hil.InputError, match="give its path"):
            patch.setattr(reading, limit, 1000)
            hil.read(kept[1] / "recording.tdms")


def test_a_long_runs_usage_is_bounded_and_keeps_its_energy(kept, monkeypatch):
    whole = kept[0]
    monkeypatch.setattr(estimates, "MOST_ROWS", 16)
    short = hil.run(SCENARIO)
    assert (len(whole.usage.time), len(short.usage.time), short.usage.period) == (70, 9, 0.8)
    for usage, watt_hours in (
        (short.usage, whole.energy[0].estimated_watt_hours),
        (short.true_usage, whole.energy[0].true_watt_hours),
    ):
        assert usage.watts.sum() * usage.period / 3600 == pytest.approx(watt_hours)
    bare = hil.run(SCENARIO, traces=False)
    assert short.traces.power and (bare.traces, bare.usage, bare.true_usage) == (None, None, None)


def test_events_are_still_tuples(kept):
    events = kept[0].events
    assert events == tuple(events) == pickle.loads(pickle.dumps(events)) and hash(events) == hash(
        tuple(events)
    )
    assert events.to_pandas().direction.tolist() == ["on", "off"] and hil.Events().to_polars().is_empty()


def test_pandas_is_imported_only_on_demand():
    code = (
        "import sys, hil; r = hil.run({'duration': 1, 'appliances': {}, 'steps': []});"
        "r._repr_html_(); r.to_polars(); assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_falsifying_case_can_be_pasted_and_run(tmp_path):
    [scenario], failed = hil.load(SCENARIO), []

    @settings(database=None, deadline=None, derandomize=True, phases=[Phase.generate, Phase.shrink])
    @given(cases(scenario, Limits(switchings=3)))
    def is_short(case):
        failed.append(case)
        assert len(case.steps) < 2

    with pytest.raises(AssertionError) as failure:
        is_short()
    printed = "\n".join(failure.value.__notes__).partition("case=\n")[2].rpartition("\n)")[0]
    for text in (printed, str(failed[-1])):
        (file := tmp_path / "pasted.yaml").write_text(text)
        assert hil.read(file).switchings == failed[-1].applied_to(scenario).switchings


def test_a_frames_zero_leaves_an_edge_unscored_as_a_files_does():
    import pandas as pd

    from hil.formats.labels import read_labels

    labels = pd.DataFrame({"time": [1.0, 2.0], "direction": ["on", "off"], "scored": [0, 1]})
    assert [each.edge.scored for each in read_labels(labels)] == [False, True]


def test_a_long_stretch_without_values_is_one_gap():
    voltage = 325 * np.sin(2 * np.pi * 50 * np.arange(200_000) / 5000)
    voltage[10_000:190_000] = np.nan
    found = hil.detect(hil.Recording(voltage=voltage, current=voltage / 230, rate=5000))
    assert [(gap.start, gap.stop) for gap in found.gaps] == [(10_000, 190_000)]


def test_a_table_without_values_has_its_columns_types():
    found = hil.detect(load()).events
    assert found and type(found)().to_polars().schema == found.to_polars().schema
    assert type(found)().to_pandas()["direction"].str.upper().empty


def test_a_clip_is_not_saved_beside_an_earlier_ones_labels(tmp_path):
    hil.detect(load(), truth=[hil.TrueEdge(1, 1, "on", None, None)], save=tmp_path / "clip.npz")
    with pytest.raises(hil.InputError, match="would not fit the new clip"):
        hil.detect(load(), stop=1, save=tmp_path / "clip.npz")


def test_a_list_of_rows_keeps_their_masks():
    masked = np.ma.array(VOLTS, mask=TIME > 2)
    current = hil.Recording([VOLTS, -VOLTS], [masked, VOLTS], 4000).current
    assert (np.isnan(current) == [TIME > 2, TIME < 0]).all()


@pytest.mark.parametrize("index", [None, TIME, pd.to_datetime(TIME, unit="s", utc=True)])
def test_a_series_whose_index_skips_is_refused(index):
    volts = pd.Series(VOLTS, index)
    twice = pd.concat([volts, volts])
    assert hil.Recording(twice, twice / 50, 4000).duration == 8
    with pytest.raises(hil.InputError, match="the index of `voltage` skips"):
        hil.Recording(volts[abs(TIME - 1) > 0.1], volts[abs(TIME - 1) > 0.1] / 50, 4000)


def test_indexes_that_contradict_the_pairing_or_the_rate_are_refused():
    volts = pd.Series(VOLTS, TIME)
    with pytest.raises(hil.InputError, match="unequal indexes"):
        hil.Recording(volts[5:], volts[:-5] / 50, 4000)
    assert hil.Recording(volts, pd.Series(VOLTS / 50, TIME + 1e-9), 4000).duration == 4
    holed = np.r_[TIME[:-1], np.nan]
    assert hil.Recording(pd.Series(VOLTS, holed), pd.Series(VOLTS / 50, holed), 4000).duration == 4
    for index in (TIME, pd.to_timedelta(TIME, unit="s")):
        with pytest.raises(hil.InputError, match=r"spans 3\.99\d* s, but its samples 3\.33"):
            hil.Recording(pd.Series(VOLTS, index), VOLTS / 50, 4800)
    assert hil.Recording(pd.Series(VOLTS, TIME * 1000), VOLTS / 50, 4000).duration == 4
    assert hil.Recording(pd.Series(VOLTS, np.floor(TIME)), VOLTS / 50, 4000).duration == 4
    legs = pd.DataFrame({"V1": VOLTS, "V2": -VOLTS}).T
    assert hil.Recording(legs, legs.set_axis(["I1", "I2"]) / 50, 4000).duration == 4
    frame = pd.DataFrame({"voltage": VOLTS, "current": VOLTS / 50})
    with pytest.raises(hil.InputError, match="the index of the DataFrame skips"):
        hil.detect(frame[abs(TIME - 1) > 0.1], rate=4000)


@pytest.mark.parametrize(("zone", "name"), [("+09:00", "Etc/GMT-9"), ("dateutil/Asia/Tokyo", "Asia/Tokyo")])
def test_any_kind_of_pandas_zone_is_kept(zone, name):
    assert hil.detect(home(zone)).clock.zone == name


def test_a_whole_number_picks_one_row():
    household = hil.simulate({**SCENARIO, "sensor": {"period": 1}})
    assert len(household[0].to_pandas()) == len(household[np.int64(-1)].to_polars()) == 1


def test_mappings_without_names_are_numbered():
    assert [each.name for each in hil.load(SCENARIO, SCENARIO)] == ["scenario", "scenario-2"]


def test_a_runs_labels_forgive_what_the_run_forgave(tmp_path):
    steps = [*SCENARIO["steps"], {"at": 6, "turn_on": "F"}]
    scenario = {"appliances": {"K": "kettle", "F": "fan"}, "unmetered": ["F"], "steps": steps}
    result = hil.run(scenario, out=tmp_path)
    assert [edge.appliance for edge in result.unscored] == ["F"]
    found = hil.detect(tmp_path / "recording.tdms", truth=tmp_path / "labels.csv")
    assert len(found.events) == 3 and found.score.metrics["false_alarms"] == 0


def test_the_strategies_name_a_wrong_argument():
    with pytest.raises(hil.InputError, match="`scenario` should be a Scenario, not str"):
        hil.strategies.cases("paper_run")
    assert Limits(house="phases").house == ("phases",) and len(Limits(house="all").house) > 2
