"""A whole house from the command line: each appliance's verdict, and the mistakes that its keys allow."""

import csv
import json
from pathlib import Path
from textwrap import indent

import pytest

import hil as api

LAMP = {"model": "incandescent_bulb", "group": "lamps.all", "phase": "L2"}
HOUSE = {
    "duration": 10,
    "mains": {"phases": "split"},
    "appliances": {"lamp.1": LAMP, "lamp.2": LAMP, "kettle": "kettle", "neighbour": "kettle"},
    "unmetered": ["neighbour"],
    "steps": [
        {"at": 2, "turn_on": "lamp.2"},
        {"at": 4, "turn_on": "neighbour"},
        {"at": 6, "turn_off": "neighbour"},
        {"at": 8, "turn_off": "lamp.2"},
    ],
    "expect": {"false_alarms": {"max": 0}, "appliances": {"kettle": {"energy_error": {"max": 100}}}},
}


def test_a_kettle_that_never_ran_but_got_energy_fails_in_every_report(hil, scenario_file):
    done = hil("run", scenario_file(**HOUSE), "--out", "run", "--junit", "run.xml")
    assert (done.status, done.rows[-1]) == (1, "FAIL not met: kettle.energy_error")
    assert any(row.startswith("2.000 on L2 lamps.all lamps.all") for row in done.rows)
    for text in (done.out, Path("run.xml").read_text("utf-8"), Path("run/report.html").read_text("utf-8")):
        assert "never ran" in text and "Forgiven: 2 " in text and "1000.000" not in text
    assert ">False alarms</th>" in Path("run/report.html").read_text("utf-8")
    result = json.loads(Path("run/result.json").read_text(), parse_constant=pytest.fail)
    assert list(result["appliances"]) == ["lamps.all", "kettle"]
    assert {row["appliance"] for row in result["energy"]} == {"lamps.all", "kettle"}
    assert [edge["appliance"] for edge in result["truth"]] == ["lamp.2", "lamp.2"]
    assert (result["metrics"]["worst_energy_accuracy"], result["metrics"]["named_recall"]) == (0, 1)


def test_one_phase_has_no_phase_column(hil, scenario_file):
    assert "Time Edge Truth Monitor Change Detected Labelled" in hil("run", scenario_file()).rows


def test_set_reaches_names_with_dots(scenario_file):
    changes = {"expect.appliances.lamps.all.missed.max": 1, "appliances.lamp.1.watts": 7}
    [scenario] = api.load(scenario_file(**HOUSE), set=changes)
    assert scenario.settings.expect["lamps.all.missed"].max == 1
    assert scenario.models["lamp.1"].watts == pytest.approx(7)


@pytest.mark.usefixtures("pool_in_process")
def test_a_sweep_has_each_appliance_and_resumes_with_it(hil, scenario_file):
    words = ["sweep", scenario_file(**HOUSE), "--seeds", 1, "--workers", 1, "--out", "sweep"]
    assert any(row.startswith("lamps.all 0.00 0.00 1.000") for row in hil(*words).rows)
    [row] = csv.DictReader(Path("sweep/runs.csv").read_text().splitlines())
    assert (row["lamps.all.missed"], row["unmet"]) == ("0", "kettle.energy_error")
    resumed = json.loads(hil(*words, "--json").out)
    assert resumed["estimates"]["kettle.energy_error"]["mean"] is None
    assert resumed["runs"][0]["appliances"]["kettle"]["energy_error"] == 1000
    assert resumed["runs"][0]["appliances"]["lamps.all"]["label_accuracy"] == 1


def test_labels_give_each_appliance_its_misses(hil, scenario_file):
    api.run(scenario_file(), out="run")
    Path("labels.csv").write_text("time,direction,appliance\n1.5,on,IB\n2.2,off,IB\n3,on,HD\n")
    words = ["detect", "run/recording.tdms", "--truth", "labels.csv", "--library", "run/library.json"]
    assert {"IB 1 0 1.000", "HD 0 1 1.000"} <= set(hil(*words).rows)
    assert json.loads(hil(*words, "--json").out)["appliances"]["IB"]["missed"] == 1


def test_at_meter_rate_the_rest_of_a_house_may_export(scenario_file):
    house = {"kettle": "kettle", "roof": {"model": "solar_inverter", "running": True}}
    steps = [{"at": 600, "turn_on": "kettle"}, {"at": 780, "turn_off": "kettle"}]
    expect = {"appliances": {"kettle": {"on_time_f1": {"min": 0.5}}}}
    day = {"sensor": {"period": 30}, "duration": 3600, "time_of_day": "12:00", "training_days": 2}
    result = api.run(scenario_file(**day, appliances=house, unmetered=["roof"], steps=steps, expect=expect))
    other = result.energy[-1]
    assert result.verdict == "pass" and list(result.appliances) == ["kettle"]
    assert other.appliance == "other" and max(other.true_watt_hours, other.estimated_watt_hours) < 0


def appliance(text):
    return f"  new: {text}\nsteps: []"


def step(text):
    return f"steps:\n- {{at: 1, turn_on: pot}}\n- {{at: 1, turn_on: car}}\n- {text}"


def expect(text):
    return f"steps: []\nexpect:\n  appliances:\n{indent(text, '    ')}"


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (appliance("{model: fan, wats: 3}"), 6, "unknown key 'wats'; did you mean 'watts'?"),
        (appliance("{model: fan, running: maybe}"), 6, "should be true or false"),
        (appliance("{model: fan, watts: -5}"), 6, "should be above 0"),
        (appliance("{model: fan, phase: L4}"), 6, "should be a line such as L2"),
        (appliance("{model: fan, phase: L1-L1}"), 6, "names a line twice"),
        (appliance("{model: fan, phase: L1-L2-L3}"), 6, "two such as L1-L2"),
        (appliance("{model: fan, phase: L1-L2}"), 6, "L2 needs `mains.phases: 3` or `split`"),
        (appliance("{model: fan, phase: [L1, L2, L3]}") + "\nmains: {phases: split}", 6, "only L1 and L2"),
        (appliance("{model: fan, group: pot}"), 6, "pot is the name of another appliance"),
        (appliance("{model: fan, group: lamps}") + "\nunmetered: [new]", 6, "only one of lamp and new"),
        ("steps: []\nmains: {phases: 2}", 7, "should be 1, 3 or split"),
        ("steps: []\nmains: {unbalance: 0.01}", 7, "needs `phases: 3`"),
        ("steps: []\nfaults: [{kind: sag, depth: 0.1, phase: L3}]", 7, "the supply has only L1"),
        (step("{at: 5, set: pot, watts: 100}"), 9, "pot is a fixed load"),
        (step("{at: 5, set: car, watts: 9000}"), 9, "car can be set from"),
        (step("{at: 5, set: car, watts: -1}"), 9, "car can be set from"),
        (step("{at: 5, set: car}"), 9, "`set` and `watts` go together"),
        (step("{at: 0.5, set: car, watts: 2000}"), 9, "car is off at 0.5 s"),
        (expect("pott: {missed: {max: 0}}"), 9, "unknown appliance 'pott'; did you mean 'pot'?"),
        (expect("pot:\n  mised: {max: 0}"), 10, "did you mean 'missed'?"),
        (expect("pot:\n  missed: {mx: 0}"), 10, "did you mean 'max'?"),
        (expect("lamp: {missed: {max: 0}}"), 9, "expect this of lamps"),
        (expect("pot: {missed: {max: 0}}") + "\nunmetered: [pot]", 9, "pot is `unmetered`"),
        (expect("pot: {missed: {max: 0}}") + "\nsensor: {period: 1}", 9, "metrics are on_time_f1"),
    ],
)
def test_a_mistake_gives_exit_2_with_its_line(hil, text, line, message):
    start = "seed: 1\nappliances:\n  pot: kettle\n  car: ev_charger\n  lamp: {model: fan, group: lamps}\n"
    Path("s.yaml").write_text(start + text)
    done = hil("run", "s.yaml")
    [error] = done.err.splitlines()
    assert done.status == 2 and error.startswith(f"error: s.yaml:{line}: ") and message in error
