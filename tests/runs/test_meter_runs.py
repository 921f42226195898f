import numpy as np
import pytest

import hil
from hil.nilm.homes.fingerprint import Fingerprint
from hil.report.terminal.layout import new_console
from hil.report.terminal.run import show_result
from hil.runs.learning import rehearse
from hil.runs.play import _notes, play
from hil.runs.testbed import Testbed
from hil.scenario.derived import training_days
from hil.sinks.scorer import Scorer

HOME = """
sensor: {period: 30}
appliances: {fridge: fridge, kettle: kettle, washer: washing_machine, standby: standby}
unmetered: [standby]
steps: [{at: 0, daily: {until: 86400}}]
training_days: 4
expect: {energy_accuracy: {min: 0.85}}
"""
SCRIPTED = """
sensor: {period: 30}
appliances: {kettle: kettle, dishes: dishwasher, toaster: toaster}
steps: [{at: 100, turn_on: dishes}, {at: 900, turn_on: kettle}, {at: 1100, turn_off: kettle}]
training_days: 2
expect: {energy_accuracy: {min: 0.9}}
"""


def load(folder, text=HOME, **changes):
    (folder / "home.yaml").write_text(text)
    return hil.load(folder / "home.yaml", set=changes)[0]


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("days")
    scenario = load(folder)
    return scenario, hil.run(scenario, out=folder), folder


def test_a_kept_day_has_a_report_of_its_readings(kept):
    page = (kept[2] / "report.html").read_text(encoding="utf-8")
    assert all(f"<h2>{title}</h2>" in page for title in ("Power", "Appliances", "Energy"))
    assert '"name":"true"' in page and '"name":"estimated"' in page


def test_a_day_runs_to_a_verdict_with_the_unmetered_as_the_rest(kept):
    _, result, _ = kept
    assert (result.verdict, result.home.method) == ("pass", "boosted")
    true = {each.appliance: each.true_watt_hours for each in result.energy}
    assert list(true) == ["fridge", "kettle", "washer", "other"]
    assert true["other"] == pytest.approx(60 * 24, rel=0.15)


def test_the_terminal_shows_kilowatt_hours_and_expectations(kept, capsys):
    show_result(new_console(), kept[1])
    shown = capsys.readouterr().out
    assert f"{kept[1].energy[0].true_watt_hours / 1000:.3f}" in shown
    assert "at least 0.85" in shown


@pytest.mark.parametrize("size", [7, 1000])
def test_block_size_changes_nothing(kept, size):
    scenario, whole, _ = kept
    pieces = play(scenario, whole.home, testbed=Testbed(scenario, block_size=size))
    assert np.array_equal(pieces.household.mains.watts, whole.household.mains.watts)
    assert np.array_equal(pieces.household.watts, whole.household.watts)
    assert pieces.metrics == pytest.approx(whole.metrics, abs=1e-9)


def test_the_kept_model_repeats_the_run_and_the_table_holds_its_submeters(kept):
    scenario, result, folder = kept
    assert hil.run(scenario, library=folder / "model.json").metrics == result.metrics
    table = np.genfromtxt(folder / "table.csv", delimiter=",", names=True)
    assert table.dtype.names == ("time", "mains", "fridge", "kettle", "washer")
    assert table["kettle"].sum() / 120 == pytest.approx(result.energy[1].true_watt_hours, rel=1e-3)


@pytest.mark.parametrize("given", [False, True])
def test_only_a_given_model_can_be_another_homes(kept, monkeypatch, given):
    scenario, result, _ = kept
    monkeypatch.setattr(Fingerprint, "is_foreign_to", lambda *_: True)
    notes = _notes(Testbed(scenario), result, Scorer(), result.home, given)
    assert any("look unlike" in note for note in notes) == given


def test_a_model_of_another_period_is_refused(kept, tmp_path):
    with pytest.raises(hil.InputError, match="every 30 s"):
        hil.run(load(tmp_path, **{"sensor.period": 6}), library=kept[2] / "model.json")


def test_an_appliance_that_a_given_model_does_not_know_is_noted(kept, tmp_path):
    result = hil.run(load(tmp_path, **{"appliances.toast": "toaster"}), library=kept[2] / "model.json")
    assert result.notes == ("The model has not seen toast switch, so it never reports it on.",)


def test_a_scripted_scenario_is_learned_and_lasts_until_its_programme_ends(tmp_path):
    result = hil.run(load(tmp_path, SCRIPTED))
    assert result.verdict == "pass"
    assert result.household.watts[-1].sum() == 0


@pytest.mark.parametrize("text", [HOME, SCRIPTED])
def test_training_shares_no_switching_with_the_run(tmp_path, text):
    scenario = load(tmp_path, text)
    run, training = scenario.switchings["kettle"], training_days(scenario).switchings["kettle"]
    assert len(training) > len(run) > 0
    assert not set(run) & set(training)


def test_daily_use_keeps_to_its_hours_count_and_length(tmp_path):
    habit = {"between": ["23:00", "01:00"], "times": 1.5, "lasts": 100}
    daily = {"until": 30 * 86400, "use": {"kettle": [habit]}}
    times = np.array([each.at for each in load(tmp_path, **{"steps.0.daily": daily}).switchings["kettle"]])
    assert ((times[::2] / 3600 + 1) % 24 < 2.1).all()
    assert len(times) / 2 == pytest.approx(45, abs=8)
    assert np.median(np.diff(times)[::2]) == pytest.approx(100, rel=0.2)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("expect.missed", {"max": 0}, "smart meter's metrics"),
        ("sensor.rate", 6250, "goes with waveforms"),
        ("tolerance", 1, "goes with waveforms"),
        ("pipeline.detector", "cusum", "goes with waveforms"),
        ("pipeline.disaggregator", "super-state", "choose boosted or dsm-ddl"),
        ("pipeline.disaggregator.colour", 1, "boosted setting"),
        ("unmetered", ["stanby"], "standby"),
        ("unmetered", ["fridge", "kettle", "washer", "standby"], "not `unmetered`"),
        ("appliances.mains", "kettle", "another column"),
        ("steps.0.daily.use.kettle", [{"times": 2}], "needs `lasts`"),
        ("steps", [{"at": 0, "turn_on": "washer"}, {"at": 60, "turn_on": "washer"}], "may run until"),
    ],
)
def test_what_makes_no_sense_at_this_rate_is_refused_on_loading(tmp_path, key, value, message):
    with pytest.raises(hil.InputError, match=message):
        load(tmp_path, **{key: value})


def test_a_thermostat_and_a_programme_can_be_rehearsed_for_a_waveform_run(tmp_path):
    library = rehearse(load(tmp_path, "appliances: {F: fridge, D: dishwasher}\nsteps: []"))
    assert sorted(library.appliances) == ["D", "F"]
    assert [np.mean(stage) for stage in library.stage_watts()["D"]] == pytest.approx(
        [30, 100, 2000], rel=0.07
    )


def test_a_crash_in_training_is_an_error_with_its_name(tmp_path, monkeypatch):
    monkeypatch.setattr("hil.nilm.homes.boosted.training.examples", lambda *_: 1 / 0)
    result = play(load(tmp_path, SCRIPTED))
    assert (result.verdict, result.error.split(":")[0]) == ("error", "training with boosted failed")


def trained_switchings(steps, model, days=4):
    keys = {"appliances": {"own": model}, "sensor": {"period": 30}, "training_days": days, "steps": steps}
    return training_days(*hil.load(keys)).switchings["own"]


def test_training_sets_a_variable_load_as_the_steps_do():
    steps = [
        {"at": 60, "turn_on": "own"},
        {"at": 960, "set": "own", "watts": 3600},
        {"at": 3660, "turn_off": "own"},
    ]
    on, level, off = trained_switchings(steps, "ev_charger")[:3]
    assert level.watts == 3600 and (level.at - on.at) / (off.at - on.at) == pytest.approx(0.25)


def test_training_shares_its_days_among_an_appliances_daily_steps():
    def day(number, hour):
        habit = {"between": [f"{hour}:00", f"{hour}:30"], "lasts": 200}
        return {
            "at": number * 86_400,
            "daily": {"until": (number + 1) * 86_400 - 600, "use": {"own": [habit]}},
        }

    starts = [each.at for each in trained_switchings([day(0, 10), day(1, 20)], "kettle") if each.on]
    assert [at % 86_400 // 3600 for at in starts] == [10, 10, 20, 20]
    assert len(trained_switchings([day(0, 20), day(1, 10)], "kettle", days=1)) == 2
