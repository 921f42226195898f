"""Why an edge was missed or misnamed, as a report says it, and the time spans that isolate it."""

import html
import json
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

import hil
from hil.report.causes import _beside
from hil.runs.play import play
from hil.runs.testbed import Testbed
from hil.scoring.mistakes import MOST_EXCERPTS

LAMP = {"model": "kettle", "watts": 40}
BENCH = {
    "sensor": {"rate": 2500},
    "appliances": {"heater": "kettle", "lamp": LAMP},
    "steps": [
        {"at": 2, "turn_on": "heater"},
        {"at": 14, "turn_on": "lamp"},
        {"at": 17, "turn_off": "heater"},
    ],
    "pipeline": {"identifier": "none"},
}
HIDDEN = BENCH | {"appliances": {"heater": "kettle", "lamp": LAMP | {"watts": 0.4}}}


class Timid:
    def __init__(self, rate):
        pass

    def detect(self, frame):
        return [hil.Statistic("kilowatts <b>", frame.cycles.end, frame.cycles.watts / 1000, threshold=9)]


def panels(folder):
    """Return each panel's text by its title."""
    page = re.sub(r"(?s)<script.*?</script>", "", (folder / "report.html").read_text(encoding="utf-8"))
    found = re.findall(r"(?s)<summary>(.*?)</summary>(.*?)</details>", page)
    return {html.unescape(title): html.unescape(re.sub(r"(<[^>]*>|\s)+", " ", text)) for title, text in found}


@pytest.fixture(scope="module")
def hidden(tmp_path_factory):
    hil.run(HIDDEN, out=(folder := tmp_path_factory.mktemp("hidden")))
    return folder


def test_a_miss_has_its_statistic_its_step_and_what_ran(hidden):
    text = panels(hidden)["14.000 s: lamp's on-edge, missed"]
    reached = float(re.search(r"reached ([\d.]+), below its threshold of 5.25", text)[1])
    assert 0 < reached < 5.25 and "lamp's own by +0.4 W" in text
    assert re.search(r"Running Power Range in 2 s heater [12],\d\d\d W", text)


def test_a_miss_is_not_put_down_to_what_runs_on_another_line(tmp_path):
    others = {"heater": {"model": "kettle", "phase": "L3"}, "urn": {"model": "kettle", "phase": "L2"}}
    others["urn"]["running"] = True
    hil.run(HIDDEN | {"mains": {"phases": 3}, "appliances": HIDDEN["appliances"] | others}, out=tmp_path)
    [text] = (text for title, text in panels(tmp_path).items() if "lamp's on-edge" in title)
    assert "lamp's own by" in text and "heater" not in text and not re.search(r"\burn\b", text)


def test_the_reports_command_saves_a_small_recording_with_the_same_miss(hidden):
    command = re.search(r"hil detect .*npz", panels(hidden)["14.000 s: lamp's on-edge, missed"])[0]
    subprocess.run([sys.executable, "-m", *shlex.split(command)], cwd=hidden, check=True, capture_output=True)
    whole, clip = (hil.read(hidden / name) for name in ("recording.tdms", "mistake.npz"))
    assert np.array_equal(clip.current, whole.current[3 * 2500 : 18 * 2500])
    found = hil.detect(hidden / "mistake.npz", truth=hidden / "mistake.npz.labels.csv")
    assert [(each.time, each.kind) for each in found.score.outcomes] == [(11, "missed")]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"faults": [{"kind": "dropout", "at": 13.9, "lasts": 0.2}]}, "No mains cycle was measured then"),
        ({"faults": [{"kind": "dropout", "at": 14.03, "lasts": 0.2}]}, "No mains cycle was measured for 2"),
        ({"steps.2": {"at": 14.02, "turn_off": "heater"}}, "Nearby, heater's off-edge came 20 ms later"),
        ({"pipeline.detector": {"name": "wdsdm", "threshold": 500}}, "below its threshold of 500"),
        ({"pipeline.detector": {"name": "cusum", "threshold": 100}}, "(cumulative sum, in joules) reached"),
    ],
)
def test_other_causes_of_a_miss_are_named(tmp_path, changes, cause):
    hil.run(BENCH, set=changes, out=tmp_path)
    assert cause in panels(tmp_path)["14.000 s: lamp's on-edge, missed"]


def test_a_miss_is_not_credited_with_what_another_edge_did(tmp_path):
    times = [2, 5, 5.4, 8, 8.01, 11.02, 11.23]
    actions = ["on heater", "on lamp", "off heater", "on heater", "off lamp", "on lamp", "off lamp"]
    steps = [
        {"at": at, f"turn_{way}": name}
        for at, (way, name) in zip(times, map(str.split, actions), strict=True)
    ]
    hil.run(HIDDEN | {"steps": steps}, out=tmp_path)
    before, together, brief, _ = panels(tmp_path).values()
    assert "below its threshold" in before
    assert "which went to another edge" in together and "cannot be told from" in together
    assert "lamp's own by +0.4 W" in brief
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ['data-name="harmonics"' in each for each in page.split("<details")[1:3]] == [True, False]
    assert json.loads(re.search(r'"latency".*?json">(.*?)</script', page)[1])["data"][0]["y"][-1] == 0.4286


def test_a_load_on_three_lines_is_not_taken_for_one_lines(tmp_path):
    keys = {"mains": {"phases": 3}, "appliances": {"heater": LAMP | {"phase": ["L1", "L2", "L3"]}}}
    hil.run(BENCH | keys | {"steps": BENCH["steps"][:1]}, plugin=Timid, out=tmp_path)
    [text] = panels(tmp_path).values()
    assert re.search(r"power of L1 changed by \+13\.\d W, and heater's own by \+\S+ W on its 3 lines", text)


def test_a_recordings_command_reads_it_as_the_report_did(hidden, tmp_path):
    given = {"current_scale": 10, "truth": hidden / "labels.csv", "detector": "wdsdm"}
    hil.detect(hidden / "recording.tdms", report=tmp_path / "report.html", **given)
    words = shlex.split(re.search(r"hil detect .*npz", next(iter(panels(tmp_path).values())))[0])
    assert words[3:7] == ["--current-scale", "10", "--truth", str(given["truth"])]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "detector: wdsdm" in page and "Read as TDMS" in page


def test_an_untaught_appliance_has_its_nearest_candidates(tmp_path):
    named = BENCH | {"pipeline": {}}
    library = hil.run(named, set={"unmetered": ["lamp"]}).library
    hil.run(named, library=library, out=tmp_path)
    text = panels(tmp_path)["14.000 s: lamp's on-edge, not named"]
    assert "lamp was not taught" in text and re.search(
        r"distance to heater, stage 0 to 1 was .*beyond 9.7", text
    )


def test_explaining_changes_no_result_and_no_block_size_changes_an_excerpt():
    [scenario] = hil.load(HIDDEN)
    plain = play(scenario)
    small, large = (
        play(scenario, testbed=Testbed(scenario, block_size=n), record=lambda _: None) for n in (333, 10**6)
    )
    assert plain.events == large.events
    [one], [other] = small.traces.excerpts, large.traces.excerpts
    assert one.cycles.watts == pytest.approx(other.cycles.watts) and len(one.cycles) > 149
    assert one.statistics[0].value == pytest.approx(other.statistics[0].value, rel=1e-4)


def test_only_the_first_mistakes_of_a_kind_are_kept_and_the_page_says_so(tmp_path):
    rounds = {
        "times": 25,
        "every": 1,
        "steps": [{"at": 0, "turn_on": "lamp"}, {"at": 0.5, "turn_off": "lamp"}],
    }
    result = hil.run(BENCH | {"steps": [{"at": 1, "repeat": rounds}]}, plugin=Timid, out=tmp_path)
    assert [each.time for each in result.traces.excerpts] == [1 + n / 2 for n in range(MOST_EXCERPTS)]
    assert "(kilowatts <b>) reached 0.04" in panels(tmp_path)["1.000 s: lamp's on-edge, missed"]
    assert "Only the first 40 of each kind" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    return hil.run(BENCH | {"pipeline": {}}, out=(folder := tmp_path_factory.mktemp("night"))), folder


def test_a_time_span_keeps_the_recordings_times_and_counts_nothing_outside(night, tmp_path):
    whole, folder = night
    given = {
        "truth": folder / "labels.csv",
        "library": folder / "library.json",
        "out": tmp_path / "watts.csv",
    }
    found = hil.detect(folder / "recording.tdms", start=14, stop=17, **given)
    assert [(each.time, each.kind) for each in found.score.outcomes] == [(14, "right")]
    rows = (tmp_path / "watts.csv").read_text().splitlines()[1:]
    assert [row.split(",")[0] for row in rows] == [f"{14 + n / 10:.1f}" for n in range(30)]
    assert found.watt_hours["lamp"] == pytest.approx(40 * 3 / 3600, rel=0.15)

    part = hil.run(BENCH | {"pipeline": {}}, replay=folder, start=12.5, stop=16, out=tmp_path / "part")
    true = whole.true_usage[125:160].watts.sum(axis=0) / 36000
    assert [each.true_watt_hours for each in part.energy] == pytest.approx(true)
    assert len(part.truth) == 1 and part.metrics["lost_samples"] == 0 and part.metrics["event_f1"] == 1
    assert not (tmp_path / "part/recording.tdms").exists()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"start": 99}, "`start` should be from 0 to under its 20 s"),
        ({"start": float("nan")}, "`start` should be"),
        ({"start": 5, "stop": 5}, "`stop` should come after 5 s"),
        ({"stop": 5, "save": "clip.csv"}, "should end in .npz"),
    ],
)
def test_a_time_span_is_refused(night, given, message):
    with pytest.raises(hil.InputError, match=re.escape(message)):
        hil.detect(night[1] / "recording.tdms", **given)


def test_a_programs_statistic_reaches_the_report(tmp_path):
    (program := tmp_path / "firmware").write_text(
        f"#!{sys.executable}\n"
        "import struct, sys\n"
        "while header := sys.stdin.buffer.read(40):\n"
        "    _, kind, _, _, start, stop, rate = struct.unpack('<4sIIIQQd', header)\n"
        "    sys.stdin.buffer.read(8 * (stop - start) * (kind == 1))\n"
        "    print(f'statistic {start / rate} 3 7 my sum', 'ok', sep='\\n', flush=True)\n"
    )
    program.chmod(0o755)
    hil.run(BENCH, set={"steps": BENCH["steps"][:1]}, plugin=program, out=tmp_path / "run")
    [text] = panels(tmp_path / "run").values()
    assert "(my sum) reached 3, below its threshold of 7" in text


@pytest.mark.parametrize("line", ["L1", "L2"])
def test_each_of_two_misses_at_one_time_has_its_own_line_and_step(tmp_path, line):
    appliances = {"a": LAMP | {"watts": 30}, "b": LAMP | {"watts": 70, "phase": line}}
    keys = {"mains": {"phases": 3}, "appliances": appliances, "duration": 4}
    keys["steps"] = [{"at": 2, "turn_on": name} for name in appliances]
    hil.run(BENCH | keys, plugin=Timid, out=tmp_path)
    found = panels(tmp_path)
    for name in appliances:
        assert f"and {name}'s own by" in found[f"2.000 s: {name}'s on-edge, missed"]


@pytest.mark.parametrize(("value", "shown"), [(0.35004, "0.35004"), (0.2, "0.2"), (1104.2, "1,100")])
def test_a_statistic_is_shown_on_its_side_of_the_threshold(value, shown):
    assert _beside(value, 0.35) == shown
