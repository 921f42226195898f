"""Files that an earlier hil wrote, from lamp.yaml and home.yaml. Never remake one: add a new version's."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

import hil
from hil.errors import InputError
from hil.experiments.sweep.execution import Store
from hil.formats.home_model import read_home_model
from hil.formats.labels import read_labels
from hil.formats.library import read_library
from hil.pipeline.registry import METHODS
from hil.report.records import result_json

HERE = Path(__file__).parent
LAMP = HERE / "lamp.yaml"


@pytest.fixture
def stored(tmp_path):
    """A copy of a sample, unpacked if it is kept gzipped."""

    def copy(name):
        packed = HERE / f"{name}.gz"
        content = gzip.decompress(packed.read_bytes()) if packed.exists() else (HERE / name).read_bytes()
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return copy


def test_a_stored_library_names_the_events_of_a_stored_recording(stored):
    found = hil.detect(stored("recording.tdms"), library=stored("library.json"), truth=stored("labels.csv"))
    assert [(event.direction, event.appliance) for event in found.events] == [("on", "lamp"), ("off", "lamp")]
    assert found.score.metrics["event_f1"] == found.score.metrics["label_accuracy"] == 1


def test_a_stored_recording_replays_to_the_stored_labels_and_to_a_result_with_the_stored_keys(stored):
    result = hil.run(LAMP, replay=stored("recording.tdms"))
    labelled = [(label.edge.direction, label.edge.earliest) for label in read_labels(stored("labels.csv"))]
    assert labelled == [(edge.direction, pytest.approx(edge.earliest, abs=1e-6)) for edge in result.truth]
    old, new = json.loads(stored("result.json").read_bytes()), json.loads(result_json(result))
    assert all(edge.pop("phases") == ["L1"] for edge in new["truth"])
    assert (new["verdict"], new["version"], new["truth"]) == ("pass", old["version"], old["truth"])
    assert old.keys() <= new.keys() and old["metrics"].keys() <= new["metrics"].keys()
    assert old["events"][0].keys() <= new["events"][0].keys()


@pytest.mark.parametrize("method", METHODS)
def test_a_stored_home_model_reads_its_home(stored, method):
    model = stored(f"{method}.json")
    assert read_home_model(model).method == method
    assert hil.run(HERE / "home.yaml", library=model).verdict == "pass"


def test_a_stored_fitted_model_plays(stored):
    result = hil.run(LAMP, set={"appliances.lamp": str(stored("fitted.yaml"))})
    assert result.verdict == "pass" and result.events[0].delta_watts == pytest.approx(49, rel=0.1)


def test_a_sweep_resumes_from_a_stored_run_and_says_when_it_cannot(stored, tmp_path, caplog):
    store = Store(tmp_path)
    kept = Path(shutil.copy(stored("sweep-1.json"), tmp_path / "runs"))
    assert store.find("sweep", 1).metrics["event_f1"] == 1
    assert store.find("sweep", 2) is None and not caplog.text
    kept.write_bytes(kept.read_bytes()[:100])
    assert store.find("sweep", 1) is None and "cut short" in caplog.text


@pytest.mark.parametrize(
    ("name", "read"), [("library.json", read_library), ("boosted.json", read_home_model)]
)
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[: len(content) // 2], "cut short"),
        (lambda content: (HERE / "result.json").read_bytes(), "not a .* makes one"),
        (lambda content: content.replace(b'"version":1', b'"version":99', 1), "upgrade hil"),
    ],
    ids=["truncated", "foreign", "newer"],
)
def test_a_spoilt_file_gets_a_plain_message(stored, name, read, spoil, message):
    path = stored(name)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        read(path)
