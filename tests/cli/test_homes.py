import json
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import hil as api
from hil.formats.meters.writing import write_table
from hil.tabular import TimeStyle

START = 1_700_000_040


def home(path, days=3, period=60, kettle=2000, fridge=90, base=50, submeters=True, scale=1, kept=slice(None)):
    time = np.arange(0, days * 86400, period, dtype=float)[kept]
    watts = {"fridge": fridge * (time % 3000 < 1200.0), "kettle": kettle * ((time + 600) % 7380 < 240.0)}
    write_table(
        path, START + time, {"mains": scale * (base + sum(watts.values())), **(watts if submeters else {})}
    )
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    api.train(home(folder / "home.csv"), folder / "home.model")
    return folder / "home.model"


def test_training_reports_held_out_scores_and_what_it_could_not_learn(hil, tmp_path):
    table = home(tmp_path / "t.csv", days=1, kettle=0)
    done = hil("train", table, "--out", "m")
    assert "kettle undefined undefined undefined 0.0 W" in done.rows
    assert "kettle was not learned well: it never ran" in done.rows


def test_disaggregation_shows_energy_scores_and_the_unmetered_share(hil, model, tmp_path):
    done = hil("disaggregate", home(tmp_path / "t.csv"), "--model", model, "--json")
    result = json.loads(done.out)
    assert result["kwh"]["other"] == pytest.approx(3.6, rel=0.05)
    assert result["comparison"]["scores"]["overall"]["energy_accuracy"] > 0.95
    assert "Unmetered: 33% of the mains' energy." in hil("disaggregate", "t.csv", "--model", model).rows


def test_a_submeter_with_a_hole_gets_the_estimate_for_its_own_readings(model, tmp_path):
    household = api.read(home(tmp_path / "t.csv"))
    household.watts[1440:, 0] = np.nan
    result = api.disaggregate(household, model, report=tmp_path / "page.html")
    [note] = [note for note in result.notes if "of fridge has 1,440 of 4,320 readings" in note]
    assert float(note.split()[-1][:-1]) == pytest.approx(result.comparison.metered_kwh["fridge"], abs=0.02)
    assert result.comparison.unmetered_share == pytest.approx(0.33, abs=0.01)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    bars = {side: re.findall(rf'"([\d.]+) {side}"', page) for side in ("submeter", "estimated")}
    assert float(min(bars["estimated"])) == pytest.approx(float(min(bars["submeter"])), abs=0.02)
    assert "Both bars of fridge cover only" in page


@pytest.mark.parametrize("base", [-500, -60])
def test_export_leaves_no_shares(hil, model, tmp_path, base):
    words = home(tmp_path / "t.csv", base=base), "--negative", "export"
    done = hil("disaggregate", *words, "--model", model, "--force")
    assert "Appliance kWh Submeter kWh" in done.rows
    assert "Share" not in hil("detect", *words).out


def test_submeters_are_scored_however_their_names_are_capitalised(model, tmp_path):
    table = home(tmp_path / "t.csv")
    table.write_text(table.read_text().replace("fridge,kettle", "FRIDGE,Kettle (W)"))
    assert list(api.disaggregate(table, model).comparison.metered_kwh) == ["fridge", "kettle"]


def test_a_tables_events_are_its_steps_and_none_crosses_a_gap(hil, tmp_path):
    table = home(tmp_path / "t.csv", kettle=0, kept=np.r_[:40, 60:90])
    events = json.loads(hil("detect", table, "--json").out)["events"]
    found = [(event["time"] - START, event["direction"], event["delta_watts"]) for event in events]
    assert found == [(1200, "off", -90), (4200, "off", -90)]


def test_a_gap_yields_no_rows_and_no_energy(model, tmp_path):
    result = api.disaggregate(
        home(tmp_path / "t.csv", kept=np.r_[:1440, 2880:4320]), model, out=tmp_path / "o"
    )
    rows = np.loadtxt(tmp_path / "o", delimiter=",", skiprows=1)
    assert len(rows) == 2880
    assert result.kwh["other"] == pytest.approx(2.4, rel=0.05)
    assert rows[:, 1:].sum() / 60_000 == pytest.approx(result.mains_kwh)


def test_finer_readings_are_averaged_and_coarser_ones_refused(hil, model, tmp_path):
    clean, finer = (api.disaggregate(home(tmp_path / "t.csv", period=period), model) for period in (60, 10))
    assert finer.kwh == pytest.approx(clean.kwh)
    done = hil("disaggregate", home(tmp_path / "t.csv", period=300), "--model", model)
    assert (done.status, "--period 300" in done.err) == (2, True)


def test_another_home_is_refused_with_evidence_unless_forced(hil, model, tmp_path):
    words = "disaggregate", home(tmp_path / "t.csv", kettle=1100, fridge=200, base=170), "--model", model
    done = hil(*words, "--out", "o.csv")
    assert (done.status, "base load of 170 W" in done.err) == (2, True)
    assert not (tmp_path / "o.csv").exists()
    assert "Do not trust" in hil(*words, "--force").out


def test_unstated_kilowatts_are_named(hil, model, tmp_path):
    done = hil("disaggregate", home(tmp_path / "t.csv", submeters=False, scale=0.001), "--model", model)
    assert (done.status, "kW" in done.err) == (2, True)
    assert hil("disaggregate", "t.csv", "--model", model, "--unit", "kw").status == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("train t.csv --out ./t.csv", "replace the table"),
        ("disaggregate t.csv --model m --out t.csv", "replace the table"),
        ("disaggregate t.csv --model m --out m", "replace the model"),
        ("train t.csv --out nowhere/m", "folder does not exist"),
        ("train t.csv --out m --method bosted", "did you mean 'boosted'"),
        ("train t.csv --out m --set colour=1", "unknown boosted setting"),
        ("train t.csv --out m --unit furlong", "unknown --unit"),
        ("train t.csv --out m --period 0", "above 0"),
        ("train bare.csv --out m", "hil detect"),
        ("detect t.csv --triggered", "takes no --triggered"),
        ("detect m --mains a", "is a home model"),
        ("detect r.npz --mains a", "takes no --mains"),
        ("detect lost.csv", "no such file"),
    ],
)
def test_a_mistake_is_named_and_costs_no_file(hil, model, tmp_path, words, cause):
    home(tmp_path / "bare.csv", days=1, submeters=False)
    (tmp_path / "m").write_bytes(model.read_bytes())
    np.savez(tmp_path / "r.npz", voltage=np.zeros(9), current=np.zeros(9), rate=6250)
    files = {path: path.read_bytes() for path in (home(tmp_path / "t.csv", days=1), tmp_path / "m")}
    done = hil(*words.split())
    assert (done.status, cause in done.err) == (2, True)
    assert files == {path: path.read_bytes() for path in files}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:500], "cut short"),
        (lambda text: '{"format": "hil-library"}', "not a home model"),
        (lambda text: text.replace('"version":2', '"version":3', 1), "upgrade hil"),
        (lambda text: text.replace('"steps":[[', '"steps":[[1,', 1), "damaged at fingerprint.steps"),
        (lambda text: json.dumps(json.loads(text) | {"model": {}}), "damaged"),
    ],
)
def test_a_bad_model_file_is_named(model, tmp_path, change, cause):
    (tmp_path / "m").write_text(change(model.read_text()))
    with pytest.raises(api.InputError, match=cause):
        api.disaggregate("unread.csv", tmp_path / "m")


def test_detect_lists_a_tables_loads_or_says_that_it_is_too_coarse(hil, tmp_path):
    rows = hil("detect", home(tmp_path / "t.csv", submeters=False)).rows
    assert "base load 50 W always 3.60 33%" in rows
    assert any(row.startswith("load 1 2,000 W 4 min 12 a day") for row in rows)
    assert "too coarse" in hil("detect", home(tmp_path / "t.csv", period=1800)).out


def test_the_loads_that_detect_writes_do_not_depend_on_the_pieces(tmp_path, monkeypatch):
    table = home(tmp_path / "t.csv", submeters=False)
    api.detect(table, out=tmp_path / "whole.csv")
    monkeypatch.setattr("hil.formats.meters.writing._ROWS", 107)
    api.detect(table, out=tmp_path / "pieces.csv")
    assert "load 2" in (whole := (tmp_path / "whole.csv").read_text())
    assert (tmp_path / "pieces.csv").read_text() == whole


@pytest.mark.parametrize(("zone", "start"), [("+01:00", "23:14:00+01:00"), ("-0500", "17:14:00-05:00")])
def test_an_offset_serves_as_a_time_zone(model, tmp_path, zone, start):
    mains = api.read(home(tmp_path / "t.csv", days=1)).mains
    write_table(table := tmp_path / "d.csv", mains.time, {"mains": mains.watts}, TimeStyle(True, "UTC"))
    api.disaggregate(table, model, timezone=zone, out=tmp_path / "out.csv", report=tmp_path / "out.html")
    assert (tmp_path / "out.csv").read_text().splitlines()[1].startswith(f"2023-11-14T{start}")
    assert api.train(tmp_path / "t.csv", timezone=zone, split=0.25).comparison.scores.overall.f1 > 0.9


@pytest.mark.parametrize(
    ("out", "why"), [("a.html", "both"), *((f"a.{end}", "CSV") for end in ("xlsx", "parquet", "npz", "json"))]
)
def test_an_output_that_would_be_lost_or_misnamed_is_refused(model, tmp_path, out, why):
    with pytest.raises(api.InputError, match=why):
        api.disaggregate(home(tmp_path / "t.csv"), model, out=tmp_path / out, report=tmp_path / "a.html")
    assert not (tmp_path / out).exists()


def test_a_model_replaces_its_predecessor_under_any_name(model, tmp_path):
    for _ in range(2):
        api.read(model).save(tmp_path / "home.json.gz")
    assert (tmp_path / "home.json.gz").read_bytes() == model.read_bytes()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_heading_may_be_wrapped_in_its_cell(tmp_path, newline):
    plain = api.read(table := home(tmp_path / "t.csv", days=1))
    text = table.read_text().replace("mains,fridge", '"mains\n(W)","fridge\nfreezer"')
    table.write_text(text, newline=newline)
    wrapped = api.read(table)
    assert wrapped.appliances == ("fridge freezer", "kettle")
    np.testing.assert_array_equal(wrapped.watts, plain.watts)


@pytest.mark.parametrize(
    "command", ["teach l.json kettle={}", "fit {} --out m.yaml", "run paper_run --replay {}"]
)
@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_command_for_waveforms_names_those_for_a_meter_table(hil, tmp_path, command, name):
    pl.read_csv(home(tmp_path / "t.csv", days=1)).write_parquet(tmp_path / "t.parquet")
    done = hil(*command.format(name).split())
    assert done.status == 2
    assert f"{name}: is read as a meter table" in done.err and "`hil train`" in done.err


def test_training_on_a_waveform_recording_names_the_commands_for_it(tmp_path):
    api.simulate("detector_alone", out=tmp_path / "r.npz")
    with pytest.raises(api.InputError, match=r"waveform recording, not a meter table.*`hil teach`"):
        api.train(tmp_path / "r.npz")


def test_an_outage_that_reads_0_w_does_not_hide_another_home(model, tmp_path):
    other = api.read(home(tmp_path / "t.csv", kettle=3100, fridge=160, base=200, submeters=False))
    other.mains.watts[1200:1800] = 0
    with pytest.raises(api.InputError, match="does not fit this home, which has a base load of 200 W"):
        api.disaggregate(other, model)


@pytest.mark.parametrize("period", [58, 62])
def test_a_monitor_counts_the_energy_of_a_meter_that_is_a_little_off_the_models_period(
    model, tmp_path, period
):
    table = home(tmp_path / "t.csv", days=1, period=period)
    played = api.monitor(table, model=model, speed=1e9)
    streamed = api.disaggregate(table, model, streaming=True)
    assert played.mains.kwh == pytest.approx(streamed.mains_kwh)
    assert all(each.kwh == pytest.approx(streamed.kwh[name]) for name, each in played.appliances.items())


@pytest.mark.parametrize("names", [("TV (W)", "total"), ("Solar", "temperature")])
def test_a_column_that_is_headed_as_an_appliance_of_the_model_is_that_appliance(tmp_path, names):
    household = replace(api.read(home(tmp_path / "t.csv", days=1)), appliances=names)
    columns = {"House power": household.mains.watts, **dict(zip(names, household.watts.T, strict=True))}
    write_table(tmp_path / "t.csv", household.mains.time, columns)
    result = api.disaggregate(tmp_path / "t.csv", api.train(household).model)
    assert tuple(result.comparison.metered_kwh) == names


def changed(tmp_path, change):
    table = pl.read_csv(home(tmp_path / "t.csv"))
    table.with_columns(**change).write_csv(tmp_path / "t.csv")
    return tmp_path / "t.csv"


def test_a_submeter_with_a_negative_offset_is_no_generator(tmp_path):
    table = changed(tmp_path, {"kettle": pl.col("kettle") * (pl.int_range(pl.len()) < 200) - 8})
    training = api.train(table, tmp_path / "m")
    assert "export" not in training.understood and not api.read(tmp_path / "m").model.generation


def test_a_submeter_with_a_wrong_clock_is_refused_with_its_lag(tmp_path):
    with pytest.raises(api.InputError, match="'kettle' exceeds the mains, as its clock is 600 s ahead of"):
        api.read(changed(tmp_path, {"kettle": pl.col("kettle").shift(10, fill_value=0)}))


def test_an_outage_of_the_mains_meter_is_not_scored(model, tmp_path):
    table = changed(tmp_path, {"mains": pl.col("mains") * ~pl.int_range(pl.len()).is_between(1000, 2999)})
    result = api.disaggregate(table, model)
    assert any("The mains is 0 W in 2,000 readings" in note for note in result.notes)
    assert result.comparison.scores.overall.energy_accuracy > 0.95


def test_a_model_that_has_seen_no_export_is_not_to_be_trusted_with_it(model, tmp_path):
    sun = (2500 * (pl.int_range(pl.len()) * 2 * np.pi / 1440).sin()).clip(0)
    table = changed(tmp_path, {"mains": pl.col("mains") - sun})
    with pytest.raises(api.InputError, match=r"(?s)the mains exports.*train a model on days with export"):
        api.disaggregate(table, model, negative="export")
    result = api.disaggregate(table, model, negative="export", force=True)
    assert any("Do not trust these figures: the mains exports" in note for note in result.notes)


def test_a_run_says_when_a_given_model_replaces_the_chosen_method(model):
    scenario = {"appliances": {"kettle": "kettle"}, "sensor": {"period": 60}, "steps": [], "duration": 6000}
    result = api.run(scenario | {"pipeline": {"disaggregator": "dsm-ddl"}}, library=model)
    assert "The given model's method, boosted, ran in place of dsm-ddl." in result.notes


def test_a_meter_of_import_alone_under_solar_panels_has_no_outage(tmp_path):
    sun = (400 * (pl.int_range(pl.len()) * 2 * np.pi / 1440).sin()).clip(0)
    household = api.read(changed(tmp_path, {"mains": (pl.col("mains") - sun).clip(0)}))
    assert not np.isnan(household.watts).any()
