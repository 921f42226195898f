import re
import shutil
from itertools import accumulate, pairwise
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

import hil as api
from hil.experiments.stress.cases import interrupted, shorter
from hil.experiments.stress.limits import KINDS, Limits, blinds, end_of
from hil.experiments.stress.strategies import cases
from hil.scenario.writing import scenario_text
from hil.sources.simulation import Simulation, true_edges

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/stress.md").read_text(encoding="utf-8")
ALONE = {"pipeline": {"identifier": "none"}, "expect": {"missed": {"max": 0}}}
THREE = {"IB": "incandescent_bulb", "FAN": "fan", "HD": "hair_dryer"}
[PAPER_RUN] = api.load("paper_run")


class Sound:
    def __init__(self, rate):
        self.level, self.deaf_until = 0.0, 0.1

    def detect(self, frame):
        edges = []
        for time, power in zip(frame.cycles.start, frame.cycles.watts, strict=True):
            step = power - self.level
            if time >= self.deaf_until and abs(step) > 25:
                self.deaf_until = time + 0.45
                if self.reports(step):
                    edges.append(api.Edge(time, "on" if step > 0 else "off", step))
            if time < self.deaf_until:
                self.level = power
        return edges

    def reports(self, step):
        return True


class BlindToDropsFromHigh(Sound):
    def reports(self, step):
        return step > 0 or self.level < 500


class CrashesOnBigRises(Sound):
    def reports(self, step):
        if step > 500:
            raise OverflowError("too\nbig")
        return True


class Silent(Sound):
    def reports(self, step):
        return False


class NeedsTwoCyclesAfterASecondRise(Sound):
    """Reads two cycles after a rise that follows another within a second, though a gap may leave one."""

    rose_at, since = -1, None

    def detect(self, frame):
        for edge in (edges := super().detect(frame)):
            self.since = [] if edge.direction == "on" and edge.time - self.rose_at < 1 else None
            self.rose_at = edge.time if edge.direction == "on" else -1
        if self.since is not None:
            self.since += frame.cycles.watts.tolist()
            if isinstance(frame.samples, self.stops_at):
                self.level += 0 * self.since[-2]
        return edges


def steps(finding):
    return [(step.at, step.turn_on, step.turn_off) for step in finding.scenario.settings.steps]


def test_a_planted_bug_is_shrunk_to_its_smallest_case(scenario_file):
    found = api.stress(scenario_file(appliances=THREE, **ALONE), plugin=BlindToDropsFromHigh).finding
    assert steps(found) == [(2, "HD", None), (4, None, "HD")]
    assert list(found.scenario.models) == ["HD"]
    assert found.scenario.settings.faults == []
    assert "# Missed: HD off at 4.000 s.\n" in found.text


@pytest.mark.parametrize("identifier", ["none", "adaptive-knn"])
def test_a_crash_is_a_finding_in_a_case_or_in_the_rehearsal(scenario_file, tmp_path, identifier):
    scenario, out = scenario_file(pipeline={"identifier": identifier}), tmp_path / "found.yaml"
    found = api.stress(scenario, plugin=CrashesOnBigRises, out=out, limits=Limits(faults={})).finding
    assert steps(found) == [(2, "HD", None)]
    assert "CrashesOnBigRises" in api.run(out, plugin=CrashesOnBigRises).error


@pytest.mark.parametrize(("stop", "faults"), [(type(None), {}), (api.Gap, {"dropout": None})])
def test_a_crash_one_cycle_after_an_edge_is_found_and_replays(scenario_file, tmp_path, stop, faults):
    plugin = type("Brittle", (NeedsTwoCyclesAfterASecondRise,), {"stops_at": stop})
    scenario = scenario_file(appliances=THREE, **ALONE | {"expect": {"missed": {"max": 100}}})
    out = tmp_path / "found.yaml"
    found = api.stress(scenario, plugin=plugin, out=out, limits=Limits(faults=faults)).finding
    assert [fault.kind for fault in found.scenario.settings.faults] == list(faults)
    assert "IndexError" in api.run(out, plugin=plugin).error
    assert api.run(out, plugin=Silent, set={"pipeline.detector": "Silent"}).verdict == "pass"


def test_a_seed_repeats_its_search(scenario_file):
    scenario = scenario_file(**ALONE)
    first, second = (
        api.stress(scenario, plugin=BlindToDropsFromHigh, seed=5, limits=Limits(switchings=3))
        for _ in range(2)
    )
    assert (first.examples, first.shrinking_runs) == (second.examples, second.shrinking_runs)
    assert first.finding.text == second.finding.text


def test_what_a_dropout_must_lose_is_no_finding(hil, scenario_file, tmp_path):
    expect = {"missed": {"max": 0}, "lost_samples": {"max": 0}, "state_accuracy": {"min": 0.9}}
    done = hil(
        "stress", scenario_file(expect=expect), "--faults", "dropout=5", "--examples", 10, "--closest", 2
    )
    assert (done.status, done.rows[-1]) == (0, "PASS nothing broke in 10 cases")
    assert [path.name for path in tmp_path.iterdir()] == ["short.yaml"]


def test_an_expectation_that_no_case_measures_neither_passes_nor_is_shrunk(scenario_file):
    scenario = scenario_file(**ALONE | {"expect": {"detect_latency_max": {"max": 1}}})
    outcome = api.stress(scenario, plugin=Silent, examples=3)
    assert (outcome.passed, outcome.finding, outcome.unmeasured) == (False, None, ("detect_latency_max",))


def test_the_file_fails_from_another_folder_and_replaces_nothing(hil, scenario_file, tmp_path):
    (tmp_path / "in").mkdir()
    shutil.copy(ROOT / "appliance_models/kettle.yaml", tmp_path / "in/k.yaml")
    expect = {"detect_latency_max": {"max": 0.001}}
    scenario = scenario_file("in/s.yaml", appliances={"no": "k.yaml"}, steps=[], expect=expect)
    Path("s-stress.yaml").write_text("mine")
    done = hil("stress", scenario)
    assert (done.status, done.rows[-1]) == (1, "hil run s-stress-2.yaml")
    assert Path("s-stress.yaml").read_text() == "mine"
    assert "in/k.yaml" in Path("s-stress-2.yaml").read_text()
    assert hil("run", "s-stress-2.yaml").rows[-1] == "FAIL not met: detect_latency_max"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["household_week", "--house", "all"], "--house goes with waveforms"),
        (["household_week", "--set", "expect=null"], "needs an `expect`"),
        (["short.yaml", "--house", "wats"], "did you mean 'watts'?"),
        (["short.yaml", "--out", "short.yaml"], "exists already"),
        (["short.yaml", "--out", "nowhere/found.yaml"], "cannot be written"),
        (["short.yaml", "--faults", "sags"], "sag"),
        (["short.yaml", "--faults", "sag=2"], "`depth` should be less than or equal to 1"),
        (["short.yaml", "--faults", "sag=deep"], "KIND=NUMBER"),
        (["short.yaml", "--closest", "nan"], "--closest should be from"),
        (["short.yaml", "--examples", "0"], "--examples should be from"),
        (["short.yaml", "--set", "expect={lost_samples: {max: 0}}"], "cannot judge lost_samples"),
    ],
)
def test_bad_input_is_refused(hil, scenario_file, words, message):
    scenario_file()
    done = hil("stress", *words)
    assert done.status == 2
    assert message in done.err


@given(cases(PAPER_RUN, Limits(closest=0.2, switchings=12, at_once=2, faults={"dropout": 3, "sag": 0.2})))
def test_cases_keep_their_limits(case):
    truth = true_edges(Simulation.of(case.applied_to(PAPER_RUN)).timelines)
    commanded = {step.at for step in case.steps}
    assert 1 <= len(case.steps) <= 12
    assert max(accumulate(1 if step.turn_on else -1 for step in case.steps)) <= 2
    assert all(b.earliest - a.latest > 0.1999 for a, b in pairwise(truth) if b.earliest in commanded)
    for fault in case.faults:
        assert fault.lasts <= 3 if blinds(fault) else fault.depth <= 0.2
        assert not (blinds(fault) and any(fault.at - 0.99 < e.earliest < end_of(fault) + 0.99 for e in truth))


@given(cases(PAPER_RUN), st.randoms())
def test_an_interrupted_case_and_its_shorter_ones_are_valid_scenarios(tmp_path_factory, case, chance):
    truth = true_edges(Simulation.of(case.applied_to(PAPER_RUN)).timelines)
    cut, file = interrupted(case, truth, Limits(), chance), tmp_path_factory.mktemp("cut") / "cut.yaml"
    assert cut.steps == case.steps and 0 < cut.duration - truth[-1].earliest < 0.1
    for each in (cut, chance.choice([cut, *shorter(cut)])):
        file.write_text(scenario_text(each.applied_to(PAPER_RUN), file.parent))
        assert api.load(file)[0].settings.expect == {}


def test_the_manuals_property_test_runs():
    [code] = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    names = {}
    exec(code, names)
    [test] = (value for name, value in names.items() if name.startswith("test_"))
    test()


def test_the_manual_gives_each_faults_default():
    for name, kind in KINDS.items():
        assert re.search(rf"\| `{name}` \| `{kind.key}`.* \| {kind.strongest:g} \|", PAGE)


def test_a_finding_keeps_the_settings_that_a_sink_needs(scenario_file):
    class Log(api.Sink):
        def __init__(self, *, title: str):
            self.title = title

    settings = {"pipeline.sinks.Log.title": "mine"}
    found = api.stress(
        scenario_file(**ALONE), plugin=[Silent, Log], set=settings, limits=Limits(switchings=1)
    )
    assert "sinks: {Log: {title: mine}}" in found.finding.text


def test_cases_that_could_not_be_judged_are_not_counted():
    appliances = {"IB": "incandescent_bulb", "oven": {"model": "oven", "running": True}}
    house = ALONE | {"appliances": appliances, "unmetered": ["oven"], "steps": [], "duration": 5}
    house["expect"] = {"missed": {"max": 100}}
    found = api.stress(house, limits=Limits(closest=2, faults={}), examples=6, seed=3, plugin=Sound)
    [note] = [note for note in found.notes if note.startswith("Not counted")]
    assert found.examples + int(note.split()[2]) > 6 >= found.examples


def test_a_crash_is_found_without_expectations_and_names_its_sink(tmp_path):
    (sink := tmp_path / "sink.py").write_text(
        "import hil\nclass Fussy(hil.Sink):\n    lossless = True\n"
        "    def on_frame(self, frame):\n        if frame.events: raise ValueError\n"
    )
    house = ALONE | {"appliances": {"IB": "incandescent_bulb"}, "steps": [], "duration": 5}
    found = api.stress(house, plugin=sink, out=tmp_path / "found.yaml").finding
    assert "ValueError" in found.result.error and not found.scenario.settings.expect
    with pytest.raises(api.InputError, match="Fussy"):
        api.run(found.file)


def test_limits_without_faults_say_what_they_take():
    with pytest.raises(api.InputError, match="should be a mapping"):
        Limits(faults=None)
