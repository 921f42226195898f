import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import hil
from hil.experiments import pool
from hil.experiments.packing import code_fingerprint, fingerprint, pack, unpack
from hil.experiments.sweep.execution import play_run
from hil.experiments.sweep.plan import parse_varied, plan_sweep
from hil.formats.bundled import bundled
from hil.messages import Block
from hil.runs.play import play
from hil.scenario.loading import reseeded

ALONE = {"pipeline.identifier": "none"}
NOISE = {"sensor.snr_db": [40, 10]}
DEAF = """
class Deaf:
    def __init__(self, rate, *, fate: str = "live"):
        self.fate = fate

    def detect(self, *samples):
        if self.fate == "raise":
            raise ValueError("no idea")
        if self.fate == "die":
            os._exit(7)
        return []
"""


@pytest.fixture
def scenario(scenario_file):
    steps = [{"at": 1, "random": {"until": 8}}]
    return scenario_file(duration=None, steps=steps, expect={"missed": {"max": 0}})


@pytest.fixture
def plugin(tmp_path):
    folder = tmp_path / "mine"
    folder.mkdir()
    (folder / "deaf.py").write_text(f"import helper\nHIL_FILES = ['*.bin']\n{DEAF}")
    (folder / "helper.py").write_text("WEIGHTS, OTHER = 'weights.bin', 'notes.txt'")
    (folder / "notes.txt").write_text("private")
    (folder / "weights.bin").write_text("1")
    return folder / "deaf.py"


def test_each_run_is_what_hil_run_gives_for_its_seed(scenario):
    sweep = hil.sweep(scenario, vary={"sensor.snr_db": np.array([40, 10])}, seeds=2, set={"seed": 7})
    assert [(each.values["sensor.snr_db"], run.seed) for each in sweep.combinations for run in each.runs] == [
        (40, 7),
        (40, 8),
        (10, 7),
        (10, 8),
    ]
    assert sweep.runs[-1].metrics == hil.run(scenario, seed=8, set={"sensor.snr_db": 10}).metrics


def test_varied_pipelines_get_identical_signals(scenario):
    def signal_of(loaded, seed):
        heard = []
        play(reseeded(loaded, seed), record=heard.append)
        return np.hstack([(each.voltage, each.current) for each in heard if isinstance(each, Block)])

    vary = {"pipeline": [{"detector": "cusum", "identifier": "none"}, {}]}
    plan = plan_sweep(lambda keys: hil.load(scenario, set=keys)[0], vary, {}, 2)
    (_, theirs), (_, ours) = plan.combinations
    assert np.array_equal(signal_of(theirs, 2), signal_of(ours, 2))
    assert not np.array_equal(signal_of(theirs, 1), signal_of(theirs, 2))


def test_values_are_yaml():
    assert parse_varied(["a.b=1, null,{name: x, y: 2},'p,q'"]) == {
        "a.b": [1, None, {"name": "x", "y": 2}, "p,q"]
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"vary": {"pipeline.detector": ["cusum", "cusom"]}},
            r"`vary\['pipeline.detector'\]=cusom`: .*cusum",
        ),
        ({"vary": {"sensor.snr_db": [20, 20.0]}}, "twice"),
        ({"vary": {"sensor.snr_db": "20"}}, "needs a list"),
        ({"vary": {"sensor.snr_db": [float("nan")]}}, "finite"),
        ({"vary": {"seed": [1, 2]}}, "use `seeds`"),
        ({"vary": NOISE, "set": {"sensor.snr_db": 3}}, "both set and varied"),
        ({"vary": {"tolerance": range(40), "duration": range(40)}}, "1,600 combinations"),
        ({"seeds": 10**12}, "runs are too many"),
        ({"seeds": 0}, "at least 1"),
        ({"workers": 0}, "at least 1"),
    ],
)
def test_a_faulty_sweep_is_refused_before_any_run(scenario, tmp_path, options, message):
    with pytest.raises(hil.InputError, match=message):
        hil.sweep(scenario, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("pool_in_process")
def test_a_plugin_that_has_its_turn_in_another_combination_is_not_called_passed_over(scenario, plugin):
    sweep = hil.sweep(
        scenario, plugin=plugin, vary={"pipeline.detector": ["Deaf", "cusum"]}, seeds=1, workers=1
    )
    theirs, ours = (" ".join(run.notes) for run in sweep.runs)
    assert "detector was Deaf" in theirs and "Deaf" not in ours


def test_a_plain_scripts_own_class_may_raise_or_die_without_losing_other_runs(scenario, tmp_path):
    call = f"hil.sweep({str(scenario)!r}, plugin=Deaf, vary=fates, seeds=1, set={ALONE}, workers=1)"
    script = tmp_path / "script.py"
    script.write_text(
        f"import os, hil\n{DEAF}\nfates = {{'pipeline.detector.fate': ['die', 'raise', 'live']}}\n"
        f"for run in {call}.runs: print(run.verdict, run.error)"
    )
    died, raised, lived = subprocess.check_output([sys.executable, script], text=True).splitlines()
    assert died == "error its process died twice, last with status 7"
    assert raised.startswith("error detector Deaf") and "no idea" in raised
    assert lived == "fail None"


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize(("how", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_an_interrupted_sweep_leaves_no_worker_and_resumes(scenario, tmp_path, how, status):
    out = tmp_path / "out"
    # A shell's background job inherits a SIGINT that is ignored.
    main = "import signal, hil.cli; signal.signal(2, signal.default_int_handler); hil.cli.main()"
    words = ["sweep", scenario, "--seeds", "5000", "--workers", "1", "--out", out]
    with subprocess.Popen([sys.executable, "-c", main, *words], stderr=subprocess.PIPE, text=True) as process:
        try:
            while process.poll() is None and len(list(out.glob("runs/[!.]*"))) < 2:
                time.sleep(0.02)
        finally:
            process.send_signal(getattr(signal, how))
        _, said = process.communicate(timeout=30)  # a worker would hold the pipe open
    assert process.returncode == status and "Traceback" not in said and "Warning" not in said
    assert hil.sweep(scenario, seeds=2, out=out).resumed == 2


@pytest.mark.usefixtures("pool_in_process")
def test_a_damaged_run_is_played_again_to_the_same_files(scenario, tmp_path):
    out = tmp_path / "out"
    first = hil.sweep(scenario, seeds=3, out=out, workers=1)
    table = (out / "runs.csv").read_bytes()
    cut, newer, _ = sorted((out / "runs").iterdir())
    cut.write_text(cut.read_text()[:50])
    newer.write_text(json.dumps(json.loads(newer.read_text()) | {"version": 2}))
    again = hil.sweep(scenario, seeds=3, out=out, workers=1)
    assert again.resumed == 1 and again.combinations == first.combinations
    assert (out / "runs.csv").read_bytes() == table


def test_any_change_to_settings_models_or_plugins_keeps_a_run_from_resuming(scenario, plugin, tmp_path):
    model = tmp_path / "lamp.yaml"
    shutil.copy(bundled("appliance_models")["incandescent_bulb"], model)

    def now(**keys):
        return fingerprint(*hil.load(scenario, plugin=plugin, set={"appliances.IB": "lamp.yaml", **keys}), "")

    prints = [now(), now(tolerance=0.2), now(**{"pipeline.detector.fate": "raise"})]
    assert now(seed=9) == prints[0]
    shutil.copy(bundled("appliance_models")["toaster"], model)
    prints.append(now())
    for name in ("deaf.py", "helper.py", "helper.another-platform.so", "weights.bin"):
        with plugin.with_name(name).open("a") as file:
            file.write("\n# changed")
        prints.append(now())
    plugin.write_text(DEAF.replace("fate: str", "fate: object"))
    for text in "12":
        plugin.with_name("notes.txt").write_text(text)
        prints.append(now(**{"pipeline.detector.fate": {"tables": ["notes.txt"]}}))
    assert len(set(prints)) == len(prints)


@pytest.mark.usefixtures("pool_in_process")
def test_a_plugin_that_is_compared_with_ours_is_not_called_unused(scenario, plugin):
    vary = {"pipeline.detector": ["Deaf", "cusum"]}
    theirs, ours = hil.sweep(scenario, plugin=plugin, vary=vary, seeds=1, set=ALONE, workers=1).runs
    assert (theirs.notes, ours.notes) == (("The detector was Deaf, from deaf.py.",), ())


def test_a_plugin_travels_with_its_modules(scenario, plugin, tmp_path):
    packed = pack(*hil.load(scenario, plugin=plugin, set=ALONE))
    shutil.rmtree(plugin.parent)
    arrived = unpack(packed, tmp_path / "scratch")
    assert arrived.settings.pipeline.detector.plugin.source.path.with_name("weights.bin").is_file()
    assert not arrived.settings.pipeline.detector.plugin.source.path.with_name("notes.txt").exists()
    assert hil.run(arrived).verdict == "fail"


def test_a_file_too_large_to_send_is_taken_from_the_worker_or_missed_aloud(
    scenario, plugin, tmp_path, monkeypatch
):
    monkeypatch.setattr("hil.experiments.packing.LARGEST_FILE", 100)
    (weights := plugin.with_name("weights.bin")).write_text("1" * 101)
    packed = pack(*hil.load(scenario, plugin=plugin, set=ALONE))
    plugin.write_text("changed")
    arrived = unpack(packed, tmp_path / "scratch").settings.pipeline.detector.plugin.source.path
    assert arrived != plugin and arrived.with_name("weights.bin").read_text() == "1" * 101
    weights.unlink()
    with pytest.raises(hil.InputError, match=r"weights\.bin: is over .* not sent"):
        unpack(packed, tmp_path / "another")


def test_a_pool_that_kills_its_workers_removes_the_files_that_they_unpacked(
    scenario, plugin, tmp_path, monkeypatch
):
    job = pool.Job(1, pack(*hil.load(scenario, plugin=plugin, set=ALONE)), play_run)
    shutil.rmtree(plugin.parent)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with closing(pool.Pool()) as workers:
        assert workers.play(job).verdict == "fail"
        assert list(tmp_path.glob("hil-*/*/weights.bin"))
    assert not list(tmp_path.glob("hil-*"))


def test_a_worker_that_cannot_start_names_the_option_as_the_caller_spells_it(monkeypatch):
    monkeypatch.setattr(pool, "start_worker", Mock(side_effect=OSError(11, "no more processes")))
    with pytest.raises(hil.HilError, match="try fewer --workers"):
        list(pool.play_here([pool.Job(1, b"", play_run, on_command_line=True)], 1))


@pytest.mark.parametrize("listed", ["missing.bin", "../short.yaml"])
def test_a_listed_file_that_is_not_in_the_plugins_folder_is_refused(scenario, plugin, listed):
    plugin.write_text(f"HIL_FILES = [{listed!r}]\n{DEAF}")
    with pytest.raises(hil.InputError, match="no file in its folder"):
        hil.sweep(scenario, plugin=plugin, seeds=1)


def test_the_codes_fingerprint_reads_only_the_package(monkeypatch):
    read = []
    monkeypatch.setattr(Path, "read_text", lambda path, **_: read.append(path) or "Version: 1")
    code_fingerprint()
    sources = [path for path in read if path.suffix == ".py"]
    assert sources and all(path.is_relative_to(Path(hil.__file__).parent) for path in sources)
