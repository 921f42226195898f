"""What is written, read without a browser."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import hil
from hil.report.html.runs import write_run
from hil.scoring.matching import Match, Matching
from hil.scoring.result import Trace, Traces
from hil.sinks.traces import POWER_BINS, USAGE_BINS


def headings(path):
    return re.findall("<h2>(.*?)</h2>", path.read_text(encoding="utf-8"))


def test_a_run_its_replay_and_its_recording_each_show_what_they_have(scenario_file, tmp_path):
    kept, again, page = tmp_path / "kept", tmp_path / "again", tmp_path / "page.html"
    hil.run(scenario_file(), out=kept)
    hil.run(scenario_file(), replay=kept, out=again)
    whole = [
        "Scores by appliance",
        "Power",
        "Appliances",
        "Latency",
        "Confusion",
        "V-I trajectories",
        "Energy",
    ]
    assert headings(kept / "report.html") == headings(again / "report.html") == whole
    recording = kept / "recording.tdms"
    given = {"library": kept / "library.json", "truth": kept / "labels.csv"}
    assert hil.detect(recording, report=page, **given).events == hil.detect(recording, **given).events
    assert headings(page) == whole
    hil.detect(recording, report=page)
    assert headings(page) == ["Power", "V-I trajectories", "Events"]


def test_a_run_that_broke_says_why_and_judges_nothing(scenario_file, tmp_path):
    result, page = hil.run(scenario_file(), out=tmp_path), tmp_path / "report.html"
    write_run(page, replace(result, exception=hil.HilError("detector: <broken>")))
    assert headings(page) == ["Power"]
    assert "detector: &lt;broken&gt;" in page.read_text(encoding="utf-8")
    write_run(page, replace(result, exception=hil.HilError("rig: no voltage"), traces=None))
    assert page.stat().st_size < 10_000


def test_the_longest_and_busiest_run_stays_under_ten_megabytes(scenario_file, tmp_path):
    result, page = hil.run(scenario_file()), tmp_path / "report.html"
    edge, event = result.truth[0], result.events[0]
    times = np.linspace(10_000, 36_000, 10_000).tolist()
    truth = tuple(replace(edge, earliest=time, latest=time) for time in times)
    events = tuple(replace(event, time=time, appliance="HD") for time in times)
    usage = {f"load {n}": Trace(0, 3.2, *np.ones((2, USAGE_BINS), np.float32)) for n in range(40)}
    traces = Traces(Trace(0, 0.64, *np.ones((2, POWER_BINS), np.float32)), usage, usage)
    matching = Matching(tuple(map(Match, truth, events)), (), truth, events)
    write_run(
        page, replace(result, duration=36_000, truth=truth, events=events, matching=matching, traces=traces)
    )
    assert page.stat().st_size < 10_000_000
    assert "The row Missed shows the first 8,000 of 10,000 edges." in page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "complaint"), [("kitchen.npz", "should end in .html"), ("no/page.html", "folder does not exist")]
)
def test_a_report_is_refused_before_the_work_and_replaces_no_recording(tmp_path, name, complaint):
    recording = tmp_path / "kitchen.npz"
    recording.write_text("precious")
    with pytest.raises(hil.InputError, match=complaint):
        hil.detect(recording, report=tmp_path / name)
    assert recording.read_text() == "precious"


def test_finding_the_script_does_not_import_plotly():
    code = (
        "import sys; from hil.report.html import page; assert page._plotly().is_file(); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "plotly" not in modules.split()
