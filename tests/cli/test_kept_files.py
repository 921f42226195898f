"""A command replaces only an earlier output of its own kind, and loses nothing to a crash or a rival."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import hil as api
from hil.errors import InputError
from hil.formats import atomic
from hil.formats.library import read_library
from hil.formats.waveforms import runs
from hil.messages import Block, Calibration
from tests.nilm.identify.loads import bulb, fan, kettle, lamp, motor, screen, toaster
from tests.signals import Bus

STORED = Path(__file__).parents[1] / "stored"
DAYS = {
    "duration": 7200,
    "sensor": {"period": 10},
    "appliances": {"K": "kettle"},
    "steps": [{"at": 600, "turn_on": "K"}, {"at": 800, "turn_off": "K"}],
    "training_days": 1,
    "pipeline": {"disaggregator": "dsm-ddl"},
    "expect": {},
}


def saved(name, bus):
    np.savez(name, voltage=bus.voltage, current=bus.current, rate=bus.rate)
    return name


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "meter", "name"),
    [
        *(("run", False, name) for name in ("library.json", "labels.csv", "recording.tdms", "result.json")),
        *(("run", True, name) for name in ("table.csv", "model.json", "report.html")),
        *(("sweep", False, name) for name in ("runs.csv", "report.html", "sweep.json")),
    ],
)
def test_a_folder_with_the_users_own_file_is_refused_untouched(hil, scenario_file, command, meter, name):
    scenario = scenario_file(**DAYS if meter else {})
    Path(name).write_text("mine")
    before = contents()
    ended = hil(command, scenario, "--out", ".")
    assert ended.status == 2 and name in ended.err and contents() == before


def test_a_runs_library_that_was_taught_since_is_not_replaced(hil, scenario_file):
    assert [hil("run", scenario_file(), "--out", "kept").status for _ in range(2)] == [0, 0]
    hil("teach", "kept/library.json", f"kettle={saved('k.npz', kettle(Bus(4), 1.5))}")
    ended = hil("run", scenario_file(), "--out", "kept")
    assert ended.status == 2 and "kettle" in read_library(Path("kept/library.json")).appliances


def test_runs_of_both_kinds_replace_each_other_but_not_a_sweep(hil, scenario_file):
    scenarios = scenario_file(), scenario_file("days.yaml", **DAYS)
    assert [hil("run", each, "--out", "kept").status for each in scenarios * 2] == [0] * 4
    assert hil("sweep", scenarios[0], "--out", "kept").status == 2


def test_a_folder_of_the_first_release_is_replaced_unless_it_changed_since(hil, scenario_file):
    for folder in ("same", "changed"):
        Path(folder).mkdir()
        for name in ("labels.csv", "library.json", "result.json"):
            shutil.copyfile(STORED / name, Path(folder, name))
    os.utime("changed/labels.csv", (time.time() + 60,) * 2)
    assert [hil("run", scenario_file(), "--out", folder).status for folder in ("same", "changed")] == [0, 2]


@pytest.mark.parametrize(
    "words",
    [
        ["fit", "k.npz", "--out", "out.yaml"],
        ["detect", "k.npz", "--report", "out.html"],
        ["run", "short.yaml", "--junit", "out.xml"],
        ["train", "days/table.csv", "--method", "dsm-ddl", "--out", "out.json"],
        ["disaggregate", "days/table.csv", "--model", "days/model.json", "--out", "out.csv"],
        ["disaggregate", "days/table.csv", "--model", "days/model.json", "--out", "out.csv.gz"],
    ],
)
def test_a_file_replaces_its_own_kind_and_nothing_else(hil, scenario_file, words):
    saved("k.npz", kettle(Bus(4), 1.5))
    scenario_file()
    if "days/table.csv" in words:
        hil("run", scenario_file("days.yaml", **DAYS), "--out", "days")
    assert [hil(*words).status for _ in range(2)] == [0, 0]
    Path(words[-1]).write_text(mine := "time,mains,kettle,other\n0,5,3,2\n")
    ended = hil(*words)
    assert (ended.status, Path(words[-1]).read_text()) == (2, mine) and "exists and is not" in ended.err


def test_the_next_run_removes_a_killed_runs_drafts_but_not_a_running_ones(hil, scenario_file):
    Path("kept").mkdir()
    command = [sys.executable, "-m", "hil", "run", "paper_run", "--realtime", "--out", "kept"]
    with subprocess.Popen(command) as killed:
        try:
            while not any(path.stat().st_size for path in Path("kept").glob(".*recording.tdms")):
                assert killed.poll() is None
                time.sleep(0.05)
            drafts = set(Path("kept").glob(".*"))
            assert hil("run", scenario_file(), "--out", "kept").status == 0
            assert set(Path("kept").glob(".*")) == drafts
        finally:
            killed.kill()
    assert hil("run", scenario_file(), "--out", "kept").status == 0
    assert not list(Path("kept").glob(".*"))


def test_lessons_taught_at_once_are_all_kept(hil, monkeypatch):
    loads, together, replace = (kettle, bulb, motor), threading.Barrier(3), Path.replace

    def slowly(path, target):
        time.sleep(0.1)
        return replace(path, target)

    def teach(load):
        recording = saved(f"{load.__name__}.npz", load(Bus(3), 1.5))
        together.wait()
        api.teach("all.json", {load.__name__: recording})

    monkeypatch.setattr(Path, "replace", slowly)
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(teach, loads))
    assert read_library(Path("all.json")).appliances == ("bulb", "kettle", "motor")


def test_a_name_that_differs_only_in_case_is_refused(hil):
    file = saved("k.npz", kettle(Bus(3), 1.5))
    assert hil("teach", "l.json", f"Kettle={file}", f"KETTLE={file}").status == 2
    assert [hil("teach", "l.json", f"Kettle={file}").status for _ in range(2)] == [0, 0]
    ended = hil("teach", "l.json", f"KETTLE={file}")
    assert ended.status == 2 and "'KETTLE' differs from 'Kettle' only in letter case" in ended.err
    assert len(json.loads(Path("l.json").read_text())["examples"]) == 2


@pytest.mark.parametrize(
    ("bus", "reason"),
    [
        (motor(kettle(Bus(9), 1.5, 4), 5.5, 8), "s draw different currents"),
        (bulb(kettle(Bus(9), 1.5, 4), 5.5), "s draw different currents"),
        (toaster(kettle(Bus(9), 1.5, 5), 3, 7), "the first load stops at 5.00 s, and another runs on"),
    ],
)
def test_a_bus_is_not_learned_as_one_appliance(hil, bus, reason):
    ended = hil("teach", "l.json", f"kettle={saved('bus.npz', bus)}")
    assert (
        ended.status == 2 and reason in ended.err and "--truth" in ended.err and not Path("l.json").exists()
    )


@pytest.mark.parametrize("load", [kettle, lamp, screen, fan, motor])
def test_one_appliance_may_switch_several_times(hil, load):
    bus = load(load(Bus(10).linear(60), 1.5, 4.5), 6, 8.5)
    assert hil("teach", "l.json", f"one={saved('bus.npz', bus)}").status == 0


def test_every_measured_device_is_still_taught(measured, tmp_path):
    takes = [(path.stem.split("-")[0], path) for path in sorted((measured / "switching").glob("*.npz"))]
    assert len(api.teach(tmp_path / "l.json", takes)) == len(takes) > 30


def test_a_rigs_recording_is_synced_as_it_grows_in_another_thread_and_at_its_end(tmp_path, monkeypatch):
    path, synced = tmp_path / "r.tdms", []
    monkeypatch.setattr(runs, "SYNC_SECONDS", 0.01)
    monkeypatch.setattr(
        runs, "sync", lambda path: synced.append((threading.get_ident(), path.stat().st_size))
    )
    with runs.write_recording(path, 1000) as record:
        record(Calibration(1000, {}))
        for second in range(3):
            record(Block(1000 * second, np.ones(1000), np.ones(1000)))
            while path.stat().st_size not in [size for _, size in synced]:
                time.sleep(0.005)
        record(runs.Ending(None, ()))
    assert synced[-1][1] == path.stat().st_size and threading.get_ident() not in dict(synced)


def test_a_sync_that_fails_is_reported(tmp_path, monkeypatch):
    def fail(path):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(runs, "sync", fail)
    with (
        pytest.raises(InputError, match="Input/output"),
        runs.write_recording(tmp_path / "r.tdms", 10) as record,
    ):
        record(Calibration(10, {}))
        record(Block(0, np.ones(10), np.ones(10)))
    assert (tmp_path / "r.tdms").stat().st_size


def test_a_missing_folder_is_not_made_by_a_lock(tmp_path):
    for use in (atomic.replacing, atomic.updating):
        with pytest.raises(InputError, match="cannot be written"), use(tmp_path / "missing/file"):
            pass
    assert not list(tmp_path.iterdir())
