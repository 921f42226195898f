"""What is written, read without a browser."""

import re
import subprocess
import sys
from dataclasses import replace
from html import unescape
from io import StringIO
from pathlib import Path

import numpy as np
import pytest
from rich.console import Console

import hil
from hil.experiments.sweep.result import estimate
from hil.messages import Gap, Statistic
from hil.report.comparison_tables import number
from hil.report.html import timeline
from hil.report.html.page import shortened
from hil.report.html.runs import write_run
from hil.report.sweep_tables import appliance_means
from hil.report.tables import loss_notes
from hil.report.terminal.experiments import show_sweep
from hil.report.terminal.run import result_text
from hil.scoring.matching import Match, Matching
from hil.scoring.mistakes import MOST_EXCERPTS, mistakes
from hil.scoring.result import Trace, Traces
from hil.sinks.traces import POWER_BINS, USAGE_BINS
from hil.text import plain
from hil.wall_clock import WallClock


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
    assert headings(kept / "report.html") == headings(again / "report.html") == [*whole, "Played with"]
    recording = kept / "recording.tdms"
    given = {"library": kept / "library.json", "truth": kept / "labels.csv"}
    assert hil.detect(recording, report=page, **given).events == hil.detect(recording, **given).events
    assert headings(page) == [*whole, "Played with"]
    hil.detect(recording, report=page)
    assert headings(page) == ["Power", "V-I trajectories", "Events", "Played with"]
    hil.detect(recording, report=page, triggered=True)
    assert "detector: triggered" in page.read_text(encoding="utf-8")


def test_a_run_that_broke_says_why_and_judges_nothing(scenario_file, tmp_path):
    result, page = hil.run(scenario_file(), out=tmp_path), tmp_path / "report.html"
    write_run(page, replace(result, exception=hil.HilError("detector: <broken>")))
    assert headings(page) == ["Played with", "Power"]
    assert "detector: &lt;broken&gt;" in page.read_text(encoding="utf-8")
    write_run(page, replace(result, exception=hil.HilError("rig: no voltage"), traces=None))
    assert page.stat().st_size < 20_000


def test_ten_hours_of_a_failing_house_stay_under_ten_megabytes(opened, scenario_file, tmp_path):
    appliances = {"IB": "incandescent_bulb", "HD": {"model": "hair_dryer", "phase": "L2"}}
    scenario = scenario_file(
        mains={"phases": 3}, appliances=appliances, tolerance=1e-6, sensor={"rate": 6400}
    )
    result, page = hil.run(scenario, out=tmp_path / "run"), tmp_path / "report.html"
    rng, names = np.random.default_rng(1), [f"appliance in room {number}" for number in range(24)]

    def spread(of, **times):
        return tuple(
            replace(of, appliance=str(rng.choice(names)), **dict.fromkeys(times, time))
            for time in np.sort(rng.uniform(10, 36_000, 10_000)).tolist()
        )

    def trace(bins):
        return Trace(0, 36_000 / bins, *np.sort(rng.uniform(0, 3000, (2, bins)).astype(np.float32), axis=0))

    truth, missed = (spread(result.truth[-1], earliest=0, latest=0) for _ in range(2))
    events, false = (spread(result.events[-1], time=0, detected_at=0, labelled_at=0) for _ in range(2))
    matching = Matching(tuple(map(Match, truth, events)), (), missed, false)
    excerpt, every = result.traces.excerpts[-1], mistakes(matching, True)

    def moved(time):  # a whole excerpt, with as many statistics as are plotted
        shift, steps = time - excerpt.time, np.arange(-2, 1, 0.01)
        cycles = replace(excerpt.cycles, start=excerpt.cycles.start + shift, end=excerpt.cycles.end + shift)
        own = (
            Statistic(f"statistic {n}", time + steps, rng.random(300), 0.5, role="detector") for n in range(3)
        )
        usage = replace(excerpt.usage, time=excerpt.usage.time + shift)
        return replace(excerpt, time=time, cycles=cycles, statistics=tuple(own), usage=usage)

    firsts = (
        [each for each in every if each.kind == kind][:MOST_EXCERPTS]
        for kind in ("missed", "false", "misnamed")
    )
    loop, hours = result.traces.loops[0], dict.fromkeys(names, np.ones(24))
    traces = Traces(
        trace(POWER_BINS),
        *({name: trace(USAGE_BINS) for name in names} for _ in range(2)),
        tuple(replace(loop, event=replace(loop.event, appliance=name)) for name in names * 12),
        {line: trace(POWER_BINS) for line in result.phases},
        tuple(moved(each.time) for own in firsts for each in own),
        *(WallClock(dated=False), hours, hours),
    )
    gaps = tuple(
        Gap(start, start + 77, "packets were lost or came too late") for start in range(0, 10**8, 9973)
    )
    long = {"duration": 36_000, "truth": truth + missed, "events": events + false, "gaps": gaps}
    write_run(page, replace(result, matching=matching, traces=traces, **long))
    text = page.read_text(encoding="utf-8")
    assert text.count("<details") >= 120 and text.count('data-name="harmonics"') >= 120
    assert "The row Missed shows the first 8,000 of 10,000 edges." in text
    assert page.stat().st_size < 10_000_000
    assert opened(page).locator("figure[data-name^=appliances] .annotation").count() == 24


def test_played_with_leaves_out_what_follows_the_pipelines_end(scenario_file, tmp_path):
    hil.run(scenario_file(), set={"pipeline.identifier": "none"}, out=tmp_path)
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "identifier: none" in text and "disaggregator: " not in text


def test_a_run_shows_its_changed_settings_its_plugins_and_each_cause_of_loss(scenario_file, tmp_path):
    plugin = Path(hil.__file__).parent.parent / "examples" / "my_detector.py"
    result = hil.run(scenario_file(), set={"sensor.snr_db": 35}, plugin=plugin, out=tmp_path / "run")
    text = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert headings(tmp_path / "run/report.html")[0] == "Played with"
    for shown in (text, result._repr_html_(), result_text(result)):
        assert "set sensor.snr_db=35" in shown and "Threshold, from my_detector.py" in shown
    assert "from my_detector.py (SHA-256 " in text and text.count("Threshold, from") == 1
    gaps = (
        Gap(0, 250, "3 packets were lost"),
        Gap(500, 750, "no voltage"),
        Gap(1000, 1250, "12 packets were lost"),
    )
    assert loss_notes(replace(result, gaps=gaps, rate=1000)) == [
        "0.500 s of samples are missing in 2 gaps, first at 0.000 s: 3 packets were lost.",
        "0.250 s of samples are missing, first at 0.500 s: no voltage.",
    ]


def test_a_groups_members_are_added_up(scenario_file):
    appliances = {name: {"model": "kettle", "group": "kettles"} for name in "ab"}
    steps = [{"at": 1.5, "turn_on": "a"}, {"at": 3, "turn_on": "b"}]
    traces = hil.run(scenario_file(appliances=appliances, steps=steps)).traces
    for side in (traces.true, traces.estimated):
        assert list(side) == ["kettles"] and side["kettles"].high[-2] == pytest.approx(4000, rel=0.1)


def test_an_idle_run_has_its_description_and_no_export(scenario_file, tmp_path):
    keys = {"description": "Nothing is on", "steps": [], "duration": 3, "sensor": {"noise_amps": 0.1}}
    result = hil.run(scenario_file(**keys), out=tmp_path / "run")
    text = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert "Nothing is on" in text and "is exported" not in text and (result.traces.power.low < -1).any()
    hil.detect(tmp_path / "run/recording.tdms", report=(page := tmp_path / "page.html"))
    assert "No events: " in page.read_text(encoding="utf-8")
    watts = np.full(50, -2, np.float32)
    write_run(page, replace(result, traces=Traces(Trace(0, 0.02, watts, watts))))
    assert "is exported" in page.read_text(encoding="utf-8")


def test_only_what_would_change_the_text_around_it_is_escaped():
    assert plain("lamp\u200b\ufeff") == r"lamp\u200b\ufeff"
    assert plain(name := "a\u200cb\u3000c\xa0d") == name
    assert plain("\x1b\x9b\n\u202e\u2066\udc80\uffff") == r"\x1b\x9b\n\u202e\u2066\udc80\uffff"


def test_long_names_stay_distinct():
    names = [f"ground floor lamp {n} by the window, socket {m} of the hall" for n in (1, 2) for m in (1, 2)]
    assert len(set(shortened(names, 18))) == 4
    short = shortened([*names[::2], "ground floor lamp 3", "fan"], 18)
    assert len(set(short)) == 4 and max(map(len, short)) == 18 and short[-1] == "fan"


@pytest.mark.usefixtures("pool_in_process")
def test_a_sweep_names_its_failed_runs_and_cuts_its_intervals(scenario_file, tmp_path):
    steps = [{"at": 1.5, "turn_on": "LED"}, {"at": 3, "turn_off": "LED"}]
    scenario = scenario_file(appliances={"LED": "led_lamp"}, steps=steps, expect={"missed": {"max": 0}})
    vary = {"tolerance": [0.1, 1e-9]}
    sweep = hil.sweep(scenario, vary=vary, seeds=2, workers=1, out=tmp_path / "sweep")
    failed, terminal = sweep.combinations[1].runs[1], Console(file=StringIO(), width=200)
    show_sweep(terminal, sweep)
    page = (tmp_path / "sweep/report.html").read_text(encoding="utf-8")
    for shown in (unescape(page), unescape(sweep._repr_html_()), terminal.file.getvalue()):
        assert f"tolerance=1e-09, seed {failed.seed}" in shown and "tolerance=0.1, seed" not in shown
        assert "missed is 2, expected at most 0" in shown and failed.command in shown
    assert failed.command.endswith(f"--set tolerance=1e-09 --seed {failed.seed}")
    assert hil.read(tmp_path / "sweep").runs[-1].command == failed.command
    assert estimate("missed", [0, 2], sweep.runs).high == estimate("LED.missed", [0, 2], sweep.runs).high == 2

    first, odd = sweep.combinations[0], {"energy_error": 1000.0, "on_time_f1": None}
    runs = (first.runs[0], replace(first.runs[1], appliances={"LED": first.runs[1].appliances["LED"] | odd}))
    estimates = {name: estimate(name, [run.by_name[name] for run in runs]) for name in first.estimates}
    [row] = appliance_means(replace(sweep, combinations=(replace(first, runs=runs, estimates=estimates),)))[1]
    assert str(row[-3]).endswith("\nof 1 run") and str(row[-1]) == "never ran\n1 got energy"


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
    code = "import sys; from hil.report.html.page import *; plotly_script().stat(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "plotly" not in modules.split()


def test_a_gap_is_shaded_in_every_plot_over_time(scenario_file, tmp_path):
    faults = [{"kind": "dropout", "at": 0.3, "lasts": 0.1}]
    hil.run(scenario_file(mains={"phases": 3}, faults=faults), out=tmp_path / "kept")
    page = (tmp_path / "kept" / "report.html").read_text(encoding="utf-8")
    plots = dict(re.findall(r'<figure data-name="(\w+)".*?json">(.*?)</script>', page))
    assert [name for name, spec in plots.items() if "not measured" in spec] == [
        "power",
        "lines",
        "appliances",
    ]


def test_a_power_cut_is_shaded_with_its_line(scenario_file, tmp_path):
    faults = [{"kind": "sag", "depth": 1, "phase": "L2", "at": at, "lasts": 1} for at in (2, 5.5)]
    faults.append({"kind": "dropout", "at": 4, "lasts": 0.5})
    result = hil.run(scenario_file(mains={"phases": 3}, faults=faults, duration=6), out=tmp_path / "kept")
    [(line, cuts)] = result.traces.power_cuts.items()
    assert line == "L2" and [*cuts[0], *cuts[1]] == pytest.approx([2, 3, 5.5, 6], abs=0.05) and len(cuts) == 2
    assert "no mains voltage on L2" in (tmp_path / "kept/report.html").read_text(encoding="utf-8")
    plot = unescape(timeline.lines(result.traces, timeline.TimeAxis(0, 6), []))
    [shade] = re.findall(r'"domain": ?\[([^]]*)\], ?"range": ?\[0, ?1\]', plot)
    assert [float(end) for end in shade.split(",")] == pytest.approx([1 / 3, 2 / 3], abs=0.06)


def test_a_change_that_rounds_to_nothing_has_no_sign():
    assert [number("event_f1", change, "+") for change in (-1e-4, 1e-4, 1e-3)] == ["0.000", "0.000", "+0.001"]
