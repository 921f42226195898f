"""Suites over seeds, what their results record, and `hil compare`."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from ruamel.yaml import YAML

import hil as package
from hil.report.records import result_json
from hil.scoring.outcomes import Outcome
from hil.scoring.stored import read_results

ROOT = Path(__file__).parents[2]
THRESHOLD = ROOT / "examples/my_detector.py"
LAMP = "lamp | @all `<b>`"
SCENARIO = {
    "sensor": {"rate": 2500},
    "appliances": {
        "heater": {"model": "kettle", "watts": 300},
        LAMP: {"model": "kettle", "watts": 60},
    },
    "steps": [{"at": 1, "turn_on": "heater"}, {"at": 2, "turn_on": LAMP}],
    "duration": 3,
    "pipeline": {"identifier": "none"},
}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """Six seeds of two scenarios, with a threshold that sees the lamp and one that does not."""
    suite = tmp_path_factory.mktemp("suite")
    for name in ("first", "second"):
        (suite / f"{name}.yaml").write_text(json.dumps(SCENARIO))
    return {
        name: [
            package.run(
                path, seed=seed, plugin=THRESHOLD, set={"pipeline.detector.watts": watts}, traces=False
            )
            for path in sorted(suite.iterdir())
            for seed in range(1, 7)
        ]
        for name, watts in {"good": 30, "poor": 150}.items()
    }


@pytest.fixture
def compare(hil, tmp_path):
    def call(old, new, *words):
        for name, results in {"old.jsonl": old, "new.jsonl": new}.items():
            (tmp_path / name).write_text("".join(result_json(each) + "\n" for each in results))
        return hil("compare", "old.jsonl", "new.jsonl", *words)

    return call


def test_a_suite_in_parallel_gives_each_seeds_own_result_in_order(hil, scenario_file, tmp_path, request):
    paths = [scenario_file(f"{name}.yaml", **SCENARIO, seed=3, expect={}) for name in ("a", "b")]
    done = hil("run", tmp_path, "--seeds", 2, "--json", "--junit", "out/hil.xml", "--out", "out")
    alone = [hil("run", path, "--seed", seed, "--json").out for path in paths for seed in (3, 4)]
    assert done.status == 0 and done.out == "".join(alone) == (tmp_path / "out/results.jsonl").read_text()
    names = [case.get("name") for case in ElementTree.parse("out/hil.xml").iter("testcase")]
    assert names == ["a, seed 3", "a, seed 4", "b, seed 3", "b, seed 4"]
    assert (tmp_path / "out/b/seed-4/recording.tdms").is_file()

    request.getfixturevalue("pool_in_process")
    failing = hil("run", paths[0], "--seeds", 2, "--set", "expect.missed.min=1", "--out", "out")
    assert failing.status == 1 and "FAIL 0 of 2 runs passed" in failing.rows
    assert f"hil run {paths[0]} --set expect.missed.min=1 --seed 4" in failing.rows
    assert package.compare("out", "out").scenarios == ("a",)  # the earlier suite's `b` is not this one's


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--seeds 0", "--seeds should be at least 1"),
        ("--seeds 100001", "too many"),
        ("--seeds 2 --workers 0", "--workers should be at least 1"),
        ("--workers 2", "only with --seeds"),
        ("--seeds 2 --replay night", "one recording"),
        ("--seeds 2 --library none.json", "none.json: cannot be read"),
    ],
)
@pytest.mark.usefixtures("pool_in_process")
def test_a_suite_refuses(hil, words, message):
    done = hil("run", "sixty_hertz", *words.split())
    assert done.status == 2 and message in done.err


def test_a_result_records_what_it_was_played_with(played):
    provenance = json.loads(result_json(played["poor"][0]))["provenance"]
    assert provenance["set"] == {"pipeline.detector.watts": 150} and re.match(r"\d+\.\d+", provenance["hil"])
    assert provenance["algorithms"][0] == {
        "role": "detector",
        "name": "Threshold",
        "settings": {"watts": 150},
        "file": "my_detector.py",
        "digest": hashlib.sha256(THRESHOLD.read_bytes()).hexdigest(),
    }


def test_a_signal_is_that_of_its_replay_and_of_no_other_sensor_or_tolerance(tmp_path):
    first = package.run(SCENARIO, out=tmp_path)
    assert package.run(SCENARIO, replay=tmp_path, set={"pipeline.detector": "cusum"}).signal == first.signal
    for changed in ({"sensor.snr_db": 50}, {"tolerance": 0.2}, {"seed": 2}):
        assert package.run(SCENARIO, set=changed).signal != first.signal


def test_a_worse_monitor_fails_with_its_new_mistakes_and_their_commands(compare, hil, played):
    done = compare(played["good"], played["poor"])
    assert done.status == 1 and done.rows[-1].startswith("WORSE missed, event_f1")
    assert f"{LAMP}.missed 0.00 1.00 +1.00 every seed worse" in done.rows
    command = done.rows[done.rows.index(f"2.000 s, {LAMP} on: missed") + 1]
    again = hil(*shlex.split(command)[1:], "--json")
    assert json.loads(again.out)["outcomes"] == json.loads(result_json(played["poor"][0]))["outcomes"]


def test_an_equal_or_better_monitor_passes_and_so_does_one_within_the_margin(compare, played):
    good, poor = played.values()
    assert [compare(*sides).rows[-1].split()[0] for sides in ((good, good), (poor, good))] == [
        "SAME",
        "BETTER",
    ]
    assert compare(poor, good).status == 0
    assert compare(good, poor, "--margin", "missed=1", "--margin", "*_f1=inf", "--json").status == 0
    assert compare(good, poor, "--margin", "0.9").status == 1
    assert "did you mean 'missed'" in compare(good, poor, "--margin", "mised=1").err
    assert [compare(good, poor, "--margin", text).status for text in ("-1", "nan", "missed=x")] == [2, 2, 2]


def test_too_few_seeds_tell_nothing_unless_nothing_changed(compare, played):
    good, poor = (own[:4] for own in played.values())
    assert [compare(*sides).status for sides in ((good, poor), (poor, good), (good, good))] == [2, 2, 0]
    assert "too few runs" in compare(good, poor).err


def test_a_loss_on_most_of_a_few_seeds_asks_for_more(compare, played):
    done = compare(played["good"][:6], [*played["poor"][:4], *played["good"][4:6]])
    assert done.status == 2 and "missed is worse on 4 seeds and better on none" in done.err
    old, new = (
        [
            replace(run, metrics=run.metrics | {"false_alarms": n})
            for run, n in zip(played["good"], own, strict=False)
        ]
        for own in ([0, 0, 0, 0, 1], [20, 20, 20, 20, 0])
    )
    done = compare(old, new)
    assert done.status == 0 and "more seeds would tell about false_alarms" in " ".join(done.rows)


def test_a_loss_on_every_seed_never_passes(compare, played):
    def with_alarms(counts):  # another flip of the signs makes these as plain as the misses
        return [replace(run, metrics=run.metrics | {"false_alarms": n}) for run, n in counts]

    old, new = (own[:5] for own in played.values())
    done = compare(
        with_alarms(zip(old, [0, 1, 0, 1, 0], strict=True)),
        with_alarms(zip(new, [1, 0, 1, 0, 1], strict=True)),
    )
    assert done.status == 2 and "missed is worse on every seed" in done.err


def test_one_appliances_loss_on_every_seed_is_undecided_beside_anothers_gain(compare, played):
    def missing(name):
        own = {each: {"missed": int(each == name)} for each in SCENARIO["appliances"]}
        return [replace(run, appliances=own) for run in played["good"][:5]]

    done = compare(missing(LAMP), missing("heater"), "--junit", "c.xml")
    assert done.status == 2 and "heater.missed is worse on every seed" in done.err
    assert "heater.missed 0.00 1.00 +1.00 every seed too few seeds" in done.rows
    assert ElementTree.parse("c.xml").find(".//testcase[@name='heater.missed']/error") is not None


def test_another_scenarios_seeds_do_not_settle_a_change_or_a_new_mistake(compare, played):
    good, poor = (own[:4] for own in played.values())
    other = [replace(run, seed=run.seed + 100) for run in played["good"][6:]]
    done = compare([*good, *other], [*poor, *other])
    assert done.status == 2 and "missed in first takes 5 seeds in both, not 4" in done.err
    assert compare([*good, *other], [*good, *other]).status == 0
    old, new = ([alarmed(run, (at, "on")) for run in good] for at in (5, 6))
    assert compare([*old, *other], [*new, *other]).status == 2


def alarmed(run, *alarms):
    own = tuple(Outcome(time, direction, "false", None) for time, direction in alarms)
    return replace(run, outcomes=(*run.outcomes, *own))


def test_an_old_false_alarm_excuses_one_new_one_nearby_in_its_direction(played):
    old = alarmed(played["good"][0], (4, "on"), (5, "on"), (6, "off"), (7, "on"))
    new = alarmed(played["good"][0], (4.95, "on"), (5.05, "on"), (6, "on"), (7.05, "on"))
    comparison = package.compare([old], [new])
    assert [each.outcome.time for each in comparison.regressions] == [5.05, 6] and comparison.mended == 2


def test_a_metric_that_is_lost_on_some_seeds_is_worse(compare, played):
    old = [replace(run, metrics=run.metrics | {"energy_accuracy": 0.9}) for run in played["good"][:6]]
    done = compare(old, [*old[:4], *played["good"][4:6]])
    assert done.status == 1 and "first no longer measures energy_accuracy on seeds 5, 6" in done.rows


def test_an_interrupted_suite_is_undecided(compare, played, tmp_path):
    done = compare(played["good"][:6], played["good"][:2], "--junit", "out.xml")
    assert done.status == 2 and "first has 2 seeds that both played" in done.rows
    assert "not compared on seeds 3, 4, 5, 6" in (tmp_path / "out.xml").read_text()


def test_other_signals_are_not_compared(compare, played):
    good = played["good"]
    done = compare(good, [replace(good[0], signal="other"), *good[1:]])
    assert done.status == 2 and "the signals differ in first" in done.err
    done = compare(good[:3], good[3:6])
    assert done.status == 2 and "played different seeds of first" in done.err


def test_a_missing_scenario_a_new_error_or_a_lost_metric_is_worse(compare, played):
    good = played["good"]
    broken = [replace(good[0], exception=package.HilError("it hung")), *good[1:]]
    untimed = [replace(each, metrics=each.metrics | {"detect_latency_max": None}) for each in good]
    for new, reason in (
        (good[:6], "second is missing"),
        (broken, "breaks on seed 1: it hung"),
        (untimed, "no longer"),
    ):
        done = compare(good, new)
        assert done.status == 1 and reason in done.out
        assert compare(new, good).status == 0


def test_the_reports_agree_and_keep_names_as_text(compare, played, tmp_path):
    files = ("--junit", "ci/c.xml", "--markdown", "ci/c.md", "--report", "ci/c.html")
    assert compare(*played.values(), *files).status == 1
    failed = {
        case.get("name") for case in ElementTree.parse("ci/c.xml").iter("testcase") if case.findall("failure")
    }
    assert {"comparison", "missed", f"{LAMP}.missed", "first: missed"} <= failed
    assert "| `` lamp \\| @all `<b>`.missed `` | 0.00 | 1.00 |" in (tmp_path / "ci/c.md").read_text()
    assert "`&lt;b&gt;`" in (tmp_path / "ci/c.html").read_text(encoding="utf-8")

    assert compare(played["good"], [], *files).status == 2
    assert all("holds no result" in path.read_text(encoding="utf-8") for path in (tmp_path / "ci").iterdir())
    (tmp_path / "notes.md").write_text("mine")
    assert compare(*played.values(), "--markdown", "notes.md").status == 2
    assert (tmp_path / "notes.md").read_text() == "mine"


def test_results_are_read_as_shells_and_jq_save_them(hil, played, tmp_path):
    lines = [result_json(each) for each in played["good"]]
    forms = {
        "plain": "\n".join(lines).encode(),
        "powershell": "\r\n".join(lines).encode("utf-16"),
        "indented": "\n".join(json.dumps(json.loads(line), indent=2) for line in lines).encode("utf-8-sig"),
        "list": f"[{','.join(lines)}]".encode(),
        "cut": "\n".join(lines)[:-9].encode(),
        "twice": "\n".join(lines * 2).encode(),
        "foreign": f"{lines[0]}\n\n{{}}".encode(),
    }
    for name, content in forms.items():
        (tmp_path / name).write_bytes(content)
    *saved, cut, twice, foreign = (hil("compare", "plain", name) for name in forms)
    assert all(each.status == 0 and "12 paired runs" in each.out for each in saved)
    assert "12 paired runs; 12 old and 12 new passed" in saved[0].out
    assert "cut:12: is not JSON" in cut.err and "two runs of first" in twice.err
    assert "foreign:3: not a result" in foreign.err


def test_the_first_releases_result_is_compared_with_todays():
    stored = ROOT / "tests/stored"
    comparison = package.compare(stored / "result.json", package.run(stored / "lamp.yaml"))
    assert comparison.pairs == 1 and not comparison.problems and "no checksum" in comparison.notes[0]
    assert comparison.to_polars().filter(metric="missed")["judgement"].to_list() == ["equal"]


@pytest.mark.usefixtures("pool_in_process")
def test_a_sweep_tells_two_plugins_of_one_name_apart_and_pairs_them(hil, scenario_file, tmp_path):
    for folder, watts in {"old": "30", "new": "150"}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "mine.py").write_text(THRESHOLD.read_text().replace("30", watts))
    words = "--plugin old/mine.py --plugin new/mine.py --vary pipeline.detector=old/Threshold,new/Threshold"
    done = hil("sweep", scenario_file(**SCENARIO, expect={}), *words.split(), "--json")
    old, new = map(json.loads, done.out.splitlines())
    assert (old["baseline"], new["baseline"]) == (None, 0)
    assert {"missed", f"{LAMP}.missed"} <= {
        own["metric"] for own in new["changes"] if own["judgement"] == "worse"
    }


@pytest.mark.skipif(not (shutil.which("cc") and shutil.which("bash")), reason="needs bash and a C compiler")
def test_the_manuals_nightly_job_passes_until_the_firmware_gets_worse(tmp_path):
    page = (ROOT / "docs/regression.md").read_text(encoding="utf-8")
    workflow = YAML(typ="safe").load(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    [step] = [each for each in workflow["jobs"]["compare"]["steps"] if "hil run" in each.get("run", "")]
    (tmp_path / "scenarios").mkdir()
    (tmp_path / "scenarios/lamps.yaml").write_text(json.dumps(SCENARIO))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def night(watts):
        source = (ROOT / "examples/detector.c").read_text().replace("watts = 30", f"watts = {watts}")
        (tmp_path / "firmware.c").write_text(source)
        environment = os.environ | {"PATH": path, "SEEDS": "5", "LOKY_MAX_CPU_COUNT": "1"}
        return subprocess.run(["bash", "-ec", step["run"]], cwd=tmp_path, env=environment).returncode

    assert night(30) == 0
    baseline = (tmp_path / "baseline.jsonl").read_text()
    assert night(150) == 1 and (tmp_path / "baseline.jsonl").read_text() == baseline
    assert "### hil: worse" in (tmp_path / "reports/compare.md").read_text()


@pytest.mark.usefixtures("pool_in_process")
def test_stored_results_and_sweeps_are_read_back_as_tables(played, tmp_path):
    (path := tmp_path / "good.jsonl").write_text("\n".join(map(result_json, played["good"])))
    assert package.read(path).to_polars().equals(package.Suite(played["good"]).to_polars())
    assert "WORSE" in package.compare(package.read(path), played["poor"])._repr_html_()
    sweep = package.sweep(SCENARIO, seeds=2, out=tmp_path / "sweep", workers=1)
    assert package.read(tmp_path / "sweep").to_polars().equals(sweep.to_polars())
    windows = package.simulate(SCENARIO, seeds=1, out=tmp_path / "windows.npz")
    assert (package.read(tmp_path / "windows.npz").X == windows.X).all()


@pytest.mark.parametrize("option", [("--mqtt", ""), ("--start", "0")])
def test_a_suite_refuses_an_empty_or_zero_option_as_one_run_does(hil, scenario_file, option):
    assert hil("run", scenario_file(), "--seeds", "2", *option).status == 2


def test_a_folder_with_a_suite_and_another_run_is_refused(hil, scenario_file):
    path = scenario_file("a.yaml", **SCENARIO, expect={})
    hil("run", path, "--seed", 1, "--out", "out")
    hil("run", path, "--seed", 1, "--seeds", 2, "--out", "out")
    assert [each.seed for each in read_results(Path("out"))] == [1, 2]
    hil("run", path, "--seed", 9, "--out", "out")
    done = hil("compare", "out", "out")
    assert done.status == 2 and "holds the results of two commands" in done.err
    assert len(read_results(Path("out/results.jsonl"))) == 2
