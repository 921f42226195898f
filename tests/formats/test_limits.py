import re
from pathlib import Path

import pytest

import hil
from hil.api.simulation import MOST_BYTES
from hil.errors import InputError
from hil.experiments import suite
from hil.experiments.sweep import plan
from hil.formats import yaml_text
from hil.formats.bundled import bundled
from hil.formats.document import parse_setting
from hil.formats.waveforms import clips
from hil.mqtt.meter_messages import LONGEST_MESSAGE
from hil.pipeline import wire
from hil.scenario import schema
from hil.sim.settings import Sensor

pytestmark = pytest.mark.usefixtures("flags")
CLEAN = "appliances:\n  Café: models/lamp.YML\nsteps:\n  - {at: 1, turn_on: Café}  # on\nseed: 7\n"
BOMB = "[&a0 [x, x], " + ", ".join(f"&a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]" for n in range(20)) + "]"
CHAIN = "[&a0 [x], " + ", ".join(f"&a{n + 1} [*a{n}]" for n in range(40)) + "]"


def test_the_manual_states_the_limits_of_the_code():
    page = (Path(__file__).parents[2] / "docs/limits.md").read_text(encoding="utf-8")
    assert [int(number.replace(",", "")) for number in re.findall(r"\| ([\d,]+)[ \w]* \|\n", page)] == [
        *(yaml_text.LARGEST_YAML, yaml_text.DEEPEST_YAML, yaml_text.MOST_ALIASED),
        *(schema.MOST_APPLIANCES, schema.MOST_SWITCHINGS, schema.MOST_FAULTS),
        schema.LONGEST_DURATION / 86_400,
        Sensor.model_json_schema()["properties"]["rate"]["maximum"],
        *(schema.ScenarioFile.model_json_schema()["properties"]["rehearsals"]["maximum"], MOST_BYTES / 1e9),
        *(plan.MOST_COMBINATIONS, suite.MOST_RUNS, clips.MOST_SAMPLES),
        *(wire.MOST_SAMPLES, wire.LONGEST_ANSWER, LONGEST_MESSAGE),
    ]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        pytest.param("x" * 1_000_001, "1,000,000 bytes", id="large"),
        pytest.param("[" * 34 + "]" * 34, "32 levels", id="deep"),
        pytest.param(CHAIN, "32 levels", id="deep by aliases"),
        pytest.param(BOMB, "250,000 characters", id="bomb"),
        ("&a [*a]", "holds it"),
        ("!!bool perhaps", "not YAML"),
    ],
)
def test_yaml_beyond_a_limit_is_refused_in_a_file_and_in_a_setting(tmp_path, value, cause):
    (tmp_path / "s.yaml").write_text(f"description: {value}")
    with pytest.raises(InputError, match=f"s.yaml:1: .*{cause}"):
        hil.load(tmp_path / "s.yaml")
    with pytest.raises(InputError, match=f"--set description: .*{cause}"):
        parse_setting(f"description={value}")


def test_aliases_and_merges_work():
    assert parse_setting("k=[&a {x: 1}, {<<: *a, y: 2}]")[1] == [{"x": 1}, {"x": 1, "y": 2}]


def repeated(times, every):
    pair = [{"at": 0, "turn_on": "IB"}, {"at": 1, "turn_off": "IB"}]
    return {"duration": None, "steps": [{"at": 0, "repeat": {"times": times, "every": every, "steps": pair}}]}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"appliances": {f"A{n}": "fan" for n in range(201)}}, "200 appliances"),
        (repeated(100_001, 2), "200,000 switchings"),
        (repeated(40, 86_400), "31 days"),
        ({"sensor.rate": 50_001}, "50000"),
        ({".".join("a" * 2000): 1}, "32 levels"),
    ],
)
def test_a_scenario_beyond_a_limit_is_refused(scenario_file, changes, cause):
    with pytest.raises(InputError, match=cause):
        hil.load(scenario_file(), set=changes)


@pytest.fixture
def load(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/lamp.YML").write_bytes(bundled("appliance_models")["led_lamp"].read_bytes())

    def loaded(content):
        (tmp_path / "S.YML").write_bytes(content)
        (scenario,) = hil.load(tmp_path)
        return scenario.settings.seed, scenario.models, scenario.switchings

    return loaded


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("/", "\\").encode(),
        CLEAN.replace(" ", "\xa0").encode(),
    ],
    ids=["BOM", "UTF-16 and CRLF", "backslash", "non-breaking spaces"],
)
def test_a_file_saved_on_windows_gives_the_clean_files_result(load, content):
    assert load(content) == load(CLEAN.encode())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("  -", "\t-").encode(), ":4: YAML allows no tab"),
        (CLEAN.encode("cp1252"), ":2: .*save the file as UTF-8"),
        (CLEAN.replace("models/lamp.YML", '"models\\lamp.YML"').encode(), ":2: a backslash"),
        (f"{CLEAN}seed: 8".encode(), ":6: duplicate key 'seed': line 5"),
        (f"{CLEAN}\x1a".encode(), ":6: is not YAML"),
    ],
    ids=["tab", "ANSI", "escape", "duplicate", "control character"],
)
def test_what_cannot_be_read_is_refused_with_its_line(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)
