import json
import shutil

import pytest

import hil

SCENARIO = {"duration": 3, "appliances": {"K": "kettle"}, "steps": [{"at": 1.5, "turn_on": "K"}]}
PLACES = [
    "detect X",
    "detect X --library run/library.json",
    "teach new.json K=X",
    "fit X --out new.yaml",
    "train X --out new.model",
    "run X",
    "run short.yaml --rig X --dry-run",
    "detect run/recording.tdms --truth X",
]


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    (scenario := folder / "short.yaml").write_text(
        "".join(f"{k}: {json.dumps(v)}\n" for k, v in SCENARIO.items())
    )
    hil.run(scenario, out=folder / "run")
    hil.sweep(scenario, vary={"sensor.snr_db": [30]}, seeds=1, workers=1, out=folder / "sweep")
    hil.simulate(scenario, seeds=1, out=folder / "windows.npz")
    hil.fit(folder / "run/recording.tdms", out=folder / "model.yaml")
    hil.detect(folder / "run/recording.tdms", library=folder / "run/library.json", out=folder / "watts.csv")
    (folder / "suite").mkdir()
    shutil.copy(folder / "run/result.json", folder / "suite/results.jsonl")
    return folder


@pytest.fixture
def error_of(outputs, command_line, monkeypatch):
    monkeypatch.chdir(outputs)

    def call(words):
        ended = command_line(*words.split())
        assert ended.status == 2
        return ended.err

    return call


@pytest.mark.parametrize(
    ("file", "what"),
    [
        ("run", "is a run's folder; name a file in it, such as its recording.tdms"),
        ("suite", "holds several runs"),
        ("sweep", "holds a sweep, which"),
        ("sweep/runs.csv", "holds a sweep's scores"),
        ("run/result.json", "holds results of `hil run`; give it to `hil compare`"),
        ("run/library.json", "is a signature library; give it as --library"),
        ("run/report.html", "is a report"),
        ("windows.npz", "holds windows"),
        ("model.yaml", "is an appliance model"),
    ],
)
def test_an_output_in_the_wrong_place_is_named_and_gets_no_other_advice(error_of, file, what):
    for place in PLACES:
        [line] = error_of(place.replace("X", file)).splitlines()
        assert line.startswith(f"error: {file}: {what}"), place


def test_so_is_one_given_as_a_library_or_a_replay_and_in_python(error_of):
    assert "run: is a run's folder" in error_of("detect run/recording.tdms --library run")
    assert "sweep: holds a sweep" in error_of("run short.yaml --replay sweep")
    with pytest.raises(hil.InputError, match="is a signature library; give it as `library`"):
        hil.teach(None, {"K": "run/library.json"})


def test_a_table_that_only_looks_like_estimates_keeps_its_own_advice(error_of):
    first, second = error_of("detect watts.csv").splitlines()
    assert "looks like estimates from --out" in first and "which column is the mains?" in second


def test_a_fault_of_a_file_in_its_right_place_stays(error_of, outputs, tmp_path):
    (cut := tmp_path / "cut.json").write_bytes((outputs / "run/library.json").read_bytes()[:500])
    assert "cut short" in error_of(f"detect run/recording.tdms --library {cut}")
    (both := tmp_path / "both.yaml").write_text((outputs / "short.yaml").read_text() + "daq: {}\n")
    assert "unknown key 'daq'" in error_of(f"run {both}")
