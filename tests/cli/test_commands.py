import json
import subprocess
import sys

import numpy as np
import pytest

from hil.pipeline import steps


def test_a_passing_run_shows_its_edges_and_verdict_and_writes_nothing(hil, scenario_file, tmp_path):
    path = scenario_file()
    done = hil("run", path)
    assert (done.status, done.err, done.rows[-1]) == (0, "", "PASS 3 of 3 expectations met")
    assert any(row.startswith("3.000 on HD HD +") for row in done.rows)
    assert "missed 0 at most 0 PASS" in done.rows
    assert list(tmp_path.iterdir()) == [path]


def test_an_unmet_expectation_exits_1_and_shows_its_faults(hil, scenario_file):
    done = hil("run", scenario_file(), "--set", "tolerance=1e-9", "--set", "expect.energy_accuracy={max: 0}")
    assert done.status == 1
    assert "near miss" in done.out
    assert done.rows[-1].startswith("FAIL not met: missed, false_alarms")


def test_a_value_is_never_rounded_into_contradicting_its_verdict(hil, scenario_file):
    path = scenario_file()
    value = json.loads(hil("run", path, "--json").out)["metrics"]["energy_accuracy"]
    limit = {"min" if round(value, 3) > value else "max": round(value, 3)}
    done = hil("run", path, "--set", f"expect.energy_accuracy={limit}")
    [row] = [row.split() for row in done.rows if row.startswith("energy_accuracy")]
    assert row[-1] == "FAIL"
    assert float(row[1]) != round(value, 3)


def test_one_faulty_scenario_exits_2_before_any_is_played(hil, scenario_file):
    done = hil("run", scenario_file(), scenario_file("bad.yaml", seeed=1), "papr_run", "--json")
    assert (done.status, done.out) == (2, "")
    assert "did you mean 'seed'?" in done.err
    assert "did you mean 'paper_run'?" in done.err


def test_a_broken_actor_exits_3_with_an_error_verdict(hil, scenario_file, monkeypatch):
    monkeypatch.setattr(steps, "disaggregating", lambda algorithm: lambda frame: 1 / 0)
    done = hil("run", scenario_file(), "--json")
    assert (done.status, json.loads(done.out)["verdict"]) == (3, "error")
    assert "disaggregator failed: ZeroDivisionError" in done.err


def test_a_kept_run_replays_to_the_same_events(hil, scenario_file, tmp_path):
    played = json.loads(hil("run", scenario_file(), "--json", "--out", "kept").out)
    kept = json.loads((tmp_path / "kept/result.json").read_text())
    assert set(kept.pop("files")) == {"labels.csv", "library.json", "report.html"} and kept == played
    assert (tmp_path / "kept/labels.csv").read_text().splitlines() == [
        "time,direction,appliance,stage",
        "1.5,on,IB,1",
        "3.0,on,HD,1",
        "4.5,off,HD,1",
    ]
    replayed = json.loads(
        hil("detect", "kept/recording.tdms", "--library", "kept/library.json", "--json").out
    )
    assert all(event.pop("phases") == ["L1"] for event in replayed["events"] + played["events"])
    assert replayed["events"] == [pytest.approx(event, abs=0.01) for event in played["events"]]


def test_scenarios_of_one_name_are_kept_apart_inside_the_folder(hil, scenario_file, tmp_path):
    for file in ("a.yaml", "b.yaml"):
        scenario_file(file).write_text("name: x/../y\nappliances: {}\nsteps: []\n")
    done = hil("run", tmp_path, "--out", "kept")
    assert (done.status, done.rows[-1]) == (0, "2 of 2 scenarios passed")
    assert sorted(folder.name for folder in (tmp_path / "kept").glob("*/")) == ["x____y", "x____y-2"]


def test_an_unwritable_folder_exits_2(hil, scenario_file):
    path = scenario_file()
    done = hil("run", path, "--out", path)
    assert done.status == 2
    assert "cannot be written" in done.err


@pytest.fixture
def lamp(hil, scenario_file):
    hil(
        "run",
        scenario_file(steps=[{"at": 1.5, "turn_on": "IB"}, {"at": 4, "turn_off": "IB"}]),
        "--out",
        "lamp",
    )
    return "lamp/recording.tdms"


def test_what_is_taught_is_named_by_detect_and_by_run(hil, scenario_file, lamp):
    assert hil("teach", "library.json", f"IB[red]={lamp}").status == 0
    assert hil("detect", lamp, "--library", "library.json").out.count("IB[red]") == 3  # and its energy
    done = hil("run", scenario_file(), "--library", "library.json")
    assert "HD is not in the library, so the monitor cannot name it." in done.rows


def test_teaching_extends_a_library_and_a_bad_recording_leaves_it_alone(hil, lamp, tmp_path):
    hil("teach", "library.json", f"one={lamp}")
    hil("teach", "library.json", f"two={lamp}")
    before = (tmp_path / "library.json").read_text()
    assert {example["appliance"] for example in json.loads(before)["examples"]} == {"one", "two"}
    voltage = 325 * np.sin(np.arange(10_000) * 2 * np.pi / 100)
    np.savez(tmp_path / "idle.npz", voltage=voltage, current=0 * voltage, rate=5000)
    done = hil("teach", "library.json", f"three={lamp}", "four=idle.npz")
    assert (done.status, (tmp_path / "library.json").read_text()) == (2, before)
    assert "idle.npz: nothing switches on" in done.err


def test_detect_goes_on_after_a_bad_file_and_exits_2(hil, lamp):
    done = hil("detect", "absent.npz", lamp, "--json")
    assert (done.status, len(json.loads(done.out)["events"])) == (2, 2)
    assert "absent.npz: cannot be read" in done.err


def test_a_triggered_recording_has_one_event_at_its_start(hil, lamp):
    [event] = json.loads(hil("detect", lamp, "--triggered", "--json").out)["events"]
    assert (event["time"], event["direction"]) == (0, "on")


def test_teaching_refuses_a_late_trigger_and_a_missing_library(hil, lamp):
    assert "leave out --triggered" in hil("teach", "l.json", f"lamp={lamp}", "--triggered").err
    assert "the library comes first" in hil("teach", f"lamp={lamp}", f"other={lamp}").err


def test_list_schema_and_version_describe_the_installation(hil):
    assert {"paper_run", "microwave", "adaptive-knn", "threshold=5.25"} <= set(hil("list").out.split())
    assert json.loads(hil("schema").out)["required"] == ["appliances", "steps"]
    assert "circuits" in json.loads(hil("schema", "appliance").out)["required"]
    assert hil("--version").out.startswith("hil 0.")


def test_the_command_line_starts_without_heavy_imports():
    code = "import sys, hil.cli; print({'numpy', 'pydantic', 'rich', 'asyncio'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_monitor_takes_a_sink_that_needs_a_setting(hil, tmp_path):
    (tmp_path / "log.py").write_text("import hil\nclass Log(hil.Sink):\n    def __init__(self, title): pass")
    words = "monitor", "mqtt://127.0.0.1:1/bus", "--library", "missing.json", "--plugin", "log.py"
    assert "Log setting 'title' is missing" in hil(*words).err
    assert hil(*words, "--set", "pipeline.sinks.Log.title=mine").err.startswith("error: missing.json")
