import hashlib
import json
import math
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pytest

import hil
from hil.nilm.detect.adaptive import AdaptiveWdsdm
from hil.nilm.identify.knn import WeightedKnn
from hil.pipeline.plugins import hosts
from hil.pipeline.plugins.source import Program
from hil.report import result_text
from hil.runs.play import play
from hil.runs.testbed import Testbed
from tests.signals import frames
from tests.standin import StandIn

EXAMPLES = Path(__file__).parents[2] / "examples"
EXAMPLE = EXAMPLES / "my_detector.py"
SHORT = {"steps": [{"at": 1, "turn_on": "dryer"}], "appliances": {"dryer": "hair_dryer"}, "duration": 2}
NAMING = {"pipeline.identifier": "adaptive-knn"}
posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX processes")


def short(plugin, **changes):
    return hil.run("detector_alone", set=SHORT | changes, plugin=plugin)


def detector(decide):
    class Mine:
        def __init__(self, rate):
            pass

        def detect(self, frame):
            return decide(frame)

    return Mine


def slice_number(frame):
    return round(frame.samples.start / 62.5) if frame.samples else None


def at_slice(number, answer):
    return detector(lambda frame: answer if slice_number(frame) == number else [])


def script(folder, body, top="import os, sys"):
    """`body` is line 5."""
    path = folder / "mine.py"
    path.write_text(
        f"{top}\nclass Mine:\n def __init__(self, rate): pass\n def detect(self, frame):\n  {body}\n"
    )
    return path


def program(folder, text):
    path = folder / "firmware"
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def is_gone(pid):
    if not shutil.which("ps"):
        pytest.skip("needs ps")
    for _ in range(100):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
        if state.strip()[:1] in ("", "Z"):
            return True
        time.sleep(0.05)
    return False


@pytest.fixture(scope="module")
def firmware(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    path = tmp_path_factory.mktemp("c") / "firmware.exe"
    subprocess.run(["cc", "-Wall", "-Werror", "-o", path, EXAMPLES / "detector.c"], check=True)
    return path


def test_the_example_identifier_and_disaggregator_pass_behind_our_detector():
    result = hil.run("sixty_hertz", plugin=EXAMPLES / "my_monitor.py")
    assert result.verdict == "pass"
    assert result.notes == (
        "The identifier was Nearest, from my_monitor.py.",
        "The disaggregator was Rated, from my_monitor.py.",
    )


def test_the_example_detector_passes_alone():
    result = hil.run("detector_alone", plugin=EXAMPLE)
    assert (result.verdict, len(result.events)) == ("pass", 6)
    assert result.notes == ("The detector was Threshold, from my_detector.py.",)
    assert result_text(result).count("my_detector.py") == 1
    assert result.metrics["label_accuracy"] is None


def test_the_c_example_passes_repeatably_and_takes_settings(firmware):
    first, second = (hil.run("detector_alone", plugin=firmware) for _ in range(2))
    assert first.verdict == "pass" and first.events == second.events
    assert short(firmware, **{"pipeline.detector.watts": 5000}).metrics["missed"] == 1
    assert "ended early, with status 2" in short(firmware, **{"pipeline.detector.wats": 5}).error


def test_a_program_stays_in_step_across_a_gap(firmware):
    wave = np.sin(2 * np.pi * 50 * np.arange(6000) / 2000)
    current = wave * ((np.arange(6000) > 1500) + 1.0 * (np.arange(6000) > 4000))
    blocks = [hil.Block(a, 300 * wave[a:b], current[a:b]) for a, b in ((0, 1005), (2000, 6000))]
    pipeline = hil.load("detector_alone", plugin=firmware)[0].settings.pipeline
    found = frames(pipeline, 2000, [blocks[0], hil.Gap(1005, 2000, "overrun"), blocks[1]])
    assert [edge.time for frame in found for edge in frame.edges] == [pytest.approx(2, abs=0.021)]


def test_slicing_changes_nothing_for_our_algorithms():
    ours = hil.run("detector_alone", set=NAMING)
    sliced = hil.run("detector_alone", set={"pipeline": {}}, plugin=[AdaptiveWdsdm, WeightedKnn])
    assert len(sliced.notes) == 2 and len(ours.events) == 6
    for whole, cut in zip(ours.events, sliced.events, strict=True):
        assert astuple(cut)[:8] == pytest.approx(astuple(whole)[:8], abs=1e-6)
    assert sliced.metrics == pytest.approx(ours.metrics, abs=1e-6)


@pytest.mark.parametrize("rate", [6250, 1001])
def test_slices_are_the_same_for_any_block_size(rate):
    def slices(size):
        seen = []
        mine = detector(lambda f: f.samples and seen.append((f.samples.start, f.samples.stop, len(f.cycles))))
        scenario = hil.load("detector_alone", set=SHORT | {"sensor.rate": rate}, plugin=mine)[0]
        play(scenario, testbed=Testbed(scenario, block_size=size))
        return seen

    whole = slices(100_000)
    assert slices(37) == whole and len(whole) == 200
    assert [start for start, *_ in whole[1:]] == [stop for _, stop, _ in whole[:-1]]


def test_the_bench_dates_a_decision_whatever_the_plugin_claims():
    (event,) = short(at_slice(149, [hil.Edge(1.0, "on", 700, detected_at=1.0)])).events
    assert (event.time, event.detected_at) == (1.0, 1.5)


def test_an_identifier_can_backdate_neither_its_label_nor_the_detection():
    class Slow:
        def __init__(self, rate, library):
            self.edges = []

        def identify(self, frame):
            self.edges += frame.edges
            forged = (replace(edge.named("dryer"), detected_at=0, labelled_at=0) for edge in self.edges)
            return [] if frame.samples else forged

    (event,), (honest,) = short(Slow, pipeline={}).events, short(None).events
    assert (event.appliance, event.detected_at, event.labelled_at) == ("dryer", honest.detected_at, 2.0)


def test_a_plugin_sees_nothing_later_and_changes_nothing_for_others():
    def vandal(frame):
        arrays = [getattr(frame.cycles, key) for key in hil.Cycles.__slots__]
        for array in arrays + ([frame.samples.voltage, frame.samples.current] if frame.samples else []):
            assert array.base is None
            array[:] = 0
        if frame.samples:
            assert (frame.cycles.known_at * 6250 < frame.samples.stop).all()

    class Vandal(AdaptiveWdsdm):
        def detect(self, frame):
            edges = super().detect(pickle.loads(pickle.dumps(frame)))
            vandal(frame)
            return edges

    assert short(Vandal, **NAMING).metrics == pytest.approx(short(None, **NAMING).metrics)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ([hil.Edge(math.nan, "on", 1)], "`time` should be a finite number, not nan"),
        ([hil.Edge(0.6, "on", 1)], "`time` is 0.6 s, in the future"),
        ([hil.Edge(-1, "on", 1)], "`time` should be at least 0"),
        ([hil.Edge(0.1, "up", 1)], "`direction` should be 'on' or 'off', not 'up'"),
        ([hil.Edge(0.1, "on", "7")], "`delta_watts` should be a finite number, not '7'"),
        ([hil.Edge(0.1, "on", -7)], "its on-edge at 0.1 s has -7 W; `delta_watts` should be positive"),
        ([hil.Edge(0.1, "off", 7)], "its off-edge at 0.1 s has +7 W; `delta_watts` should be positive"),
        (hil.Edge(0.1, "on", 1), "its answer should be a list of hil.Edge"),
        ([0.1], "its answer should be a list of hil.Edge, not [0.1]"),
        (iter(lambda: hil.Edge(0.1, "on", 1), None), "it gave more than 1000 decisions"),
    ],
)
def test_a_detectors_nonsense_is_an_error_with_its_name(answer, words):
    result = short(at_slice(49, answer))
    assert result.verdict == "error"
    assert result.error.startswith(f"detector Mine failed: at 0.50 s, {words}")


@pytest.mark.parametrize(
    ("label", "words"),
    [
        (lambda edge: [], "gave no event for the on-edge"),
        (lambda edge: [replace(edge, time=0.5).named("dryer")], "was given no on-edge at 0.5 s"),
        (lambda edge: [edge.named("dryer", confidence=7)], "`confidence` should be at most 1"),
        (lambda edge: [replace(edge.named("dryer"), delta_watts=-7)], "has -7 W; `delta_watts` should be"),
        (lambda edge: [edge.named("=1+1")], "an appliance should be a name"),
    ],
)
def test_an_identifiers_nonsense_is_an_error(label, words):
    class Namer:
        def __init__(self, rate, library):
            pass

        def identify(self, frame):
            return [event for edge in frame.edges for event in label(edge)]

    assert words in short(Namer, pipeline={}).error


@pytest.mark.parametrize(
    ("time", "watts", "words"),
    [(0.0, 1.0, "never repeat"), (1.0, 1.0, "in the future"), (0.0, math.nan, "`watts` should be finite")],
)
def test_a_disaggregators_nonsense_is_an_error(time, watts, words):
    class Sharer:
        def __init__(self, stage_watts):
            pass

        def disaggregate(self, frame):
            return hil.Estimate([time], 0.1, ("dryer",), [[watts]], [[1]], [0.0])

    error = short(Sharer, pipeline={}).error
    assert error.startswith("disaggregator Sharer failed") and words in error


def test_our_later_links_take_late_doubled_and_disordered_edges():
    def erratic(frame):
        number = slice_number(frame)
        times = {150: [1.0, 1.0], 160: [0.0], 600: [0.5]}.get(number, [])
        return [hil.Edge(time, way, 0.0) for time in times for way in ("on", "off")]

    result = short(detector(erratic), duration=8, **NAMING)
    assert (result.error, len(result.events)) == (None, 8)


def test_our_disaggregator_takes_names_and_stages_that_it_was_never_taught():
    class Fanciful:
        def __init__(self, rate, library):
            pass

        def identify(self, frame):
            odd = (hil.Candidate("ghost", 0, 1, 0.5), hil.Candidate("dryer", 7, 9, 0.0))
            events = [edge.named(*label) for edge in frame.edges for label in (("ghost",), ("dryer", 9))]
            return events + [replace(event, stage=None, candidates=odd) for event in events]

    assert short(Fanciful, pipeline={}).error is None


def test_what_a_plugin_raises_comes_with_its_own_file_and_line(tmp_path):
    path = script(tmp_path, "json.loads('')", top="import json")
    error = short(path, **NAMING).error
    assert error.startswith("detector Mine failed: at 0.01 s, JSONDecodeError")
    assert error.endswith(f"({path}:5), in the rehearsal of dryer")


@pytest.mark.parametrize(("body", "words"), [("sys.exit(0)", "SystemExit"), ("os._exit(7)", "with status 7")])
def test_a_plugin_that_exits_is_an_error(tmp_path, body, words):
    assert words in short(script(tmp_path, body)).error


def test_a_failure_on_one_of_several_lines_names_it():
    failing = detector(lambda frame: 1 / (frame.phase != "L2") and [])
    assert short(failing, mains={"phases": 3}).error.startswith("detector Mine L2 failed: at 0.01 s, Zero")


@posix
def test_a_hang_is_an_error_and_leaves_no_process(tmp_path, monkeypatch):
    monkeypatch.setattr(hosts, "DEADLINE", 0.5)
    result = short(program(tmp_path, f"sleep 60 & echo $$ $! $PPID > '{tmp_path}/pids'; wait"))
    assert result.error.startswith("detector firmware failed: it gave no answer within 0.5 s")
    assert all(map(is_gone, (tmp_path / "pids").read_text().split()))


@posix
def test_a_program_that_chatters_is_told_where_text_belongs(tmp_path):
    assert "it wrote 'booting', not `on TIME WATTS`" in short(program(tmp_path, "echo booting")).error


def ended(path, **settings):
    """Start a program from this process, and give it the end at once."""
    [relay] = Program(path, hashlib.sha256(path.read_bytes()).hexdigest()).classes().values()
    process = (started := relay(6250, **settings))._process
    try:
        return started.detect(hil.Frame(None, None))
    finally:
        with suppress(BrokenPipeError), process:  # it may have died before its packet was sent
            pass


@posix
def test_firmware_that_runs_on_is_killed_behind_its_wrapper_too(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("hil.pipeline.plugins.program._EXIT_TIMEOUT", 0.1)
    assert ended(program(tmp_path, f"sleep 20 & echo $! > '{tmp_path}/pid'; echo ok; wait")) == []
    assert is_gone((tmp_path / "pid").read_text().strip())
    assert "exit status is unknown" in capsys.readouterr().err


@posix
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("echo ok; sleep 0.1; exit 1", "ended with status 1"),
        ("kill -SEGV $$", r"ended early, with signal 11 \(Segmentation fault"),
        ("exec sleep 20 >&-", "closed its standard output early, and was killed"),
    ],
)
def test_a_program_is_said_to_end_as_it_did(tmp_path, monkeypatch, text, words):
    if "killed" in words:
        monkeypatch.setattr("hil.pipeline.plugins.program._EXIT_TIMEOUT", 0.1)
    with pytest.raises(hil.HilError, match=words):
        ended(program(tmp_path, text))


@posix
def test_a_programs_settings_are_text_or_json(tmp_path, capfd):
    ended(program(tmp_path, 'echo "$*" >&2; echo ok'), a=True, b=None, c=[1, "x"], d="y z", e=2.5)
    assert capfd.readouterr().err == 'a=true b=null c=[1,"x"] d=y z e=2.5\n'


@posix
def test_a_programs_contradictory_edge_is_an_error(tmp_path):
    error = short(program(tmp_path, "echo off 0 60; echo ok; cat > /dev/null")).error
    assert "its off-edge at 0 s has +60 W" in error


@posix
def test_prints_spare_the_json_and_a_killed_bench_leaves_no_child(tmp_path):
    body = "print(os.getpid(), flush=True); os.write(1, b'noise'); time.sleep(60 * (frame.samples.start > 0))"
    path = script(tmp_path, body, top="import os, time")
    start = [sys.executable, "-m", "hil", "run", "detector_alone", "--json"]
    with subprocess.Popen(
        [*start, "--plugin", path], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as bench:
        child = int(bench.stderr.readline())
        bench.kill()
        assert is_gone(child) and bench.stdout.read() == b""
    done = subprocess.run([*start, "--plugin", script(tmp_path, "print(1)")], capture_output=True)
    assert json.loads(done.stdout)["verdict"] == "fail"


def test_one_child_serves_rehearsals_and_runs_without_carrying_state(tmp_path):
    body = (
        f"seen or print(os.getpid(), file=open({str(tmp_path / 'pids')!r}, 'a'), flush=True); seen.append(1)"
    )
    path = script(tmp_path, body, top="import os; seen = []")
    short(path, **NAMING), short(path)
    pids = (tmp_path / "pids").read_text().split()
    assert len(pids) == 3 and len(set(pids)) == 1 and int(pids[0]) != os.getpid()


def test_a_plugins_random_numbers_follow_the_runs_seed_also_in_a_replay(tmp_path):
    top = "import random, numpy; drawn = random.random(), numpy.random.random()"
    path = script(
        tmp_path, f"frame.samples or print(*drawn, file=open({str(tmp_path / 'drawn')!r}, 'a'))", top
    )
    short(path, seed=1), hil.run("detector_alone", set=SHORT, seed=2, plugin=path, out=tmp_path / "run")
    hil.run("detector_alone", set=SHORT, plugin=path, replay=tmp_path / "run")
    first, second, replayed = map(str.split, (tmp_path / "drawn").read_text().splitlines())
    assert second == replayed and len({*first, *second}) == 4


def test_a_loaded_scenario_carries_its_plugin_to_a_worker(tmp_path):
    path = Path(shutil.copy(EXAMPLE, tmp_path))
    (scenario,) = hil.load("detector_alone", plugin=path)
    path.unlink()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = pool.submit(hil.run, scenario).result()
    assert result.verdict == "pass" and result.events == hil.run(scenario).events


def test_an_entry_point_is_named_like_ours(tmp_path, monkeypatch):
    shutil.copy(EXAMPLE, tmp_path / "acme.py")
    (tmp_path / "acme-1.dist-info").mkdir()
    (tmp_path / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    (tmp_path / "acme-1.dist-info/entry_points.txt").write_text("[hil.detectors]\nacme = acme:Threshold\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert short(None, **{"pipeline.detector": "acme"}).notes == ("The detector was acme, from acme.",)
    assert hil.list_bundled()["detectors"]["acme"] == "watts=30.0 settle=0.5 (from acme)"
    assert "acme" not in sys.modules


def test_a_scenario_alone_imports_no_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script(tmp_path, "pass", top="open('ran', 'w')")
    for name in ("mine.py", "mine", "mine:Mine", "Mine"):
        with pytest.raises(hil.InputError, match="needs `plugin`"):
            short(None, **{"pipeline.detector": name})
    assert not (tmp_path / "ran").exists()


def test_a_plugin_that_the_pipeline_passes_over_is_noted():
    (note,) = short(EXAMPLE, **{"pipeline.detector": "cusum"}).notes
    assert note == "The detector Threshold did not run: the pipeline names cusum."


@pytest.mark.parametrize(
    ("plugin", "changes", "words"),
    [
        (EXAMPLE, {"pipeline.detector.wats": 1}, "wats.*watts"),
        (EXAMPLE, {"pipeline.detector.watts": "many"}, "watts should be a valid number"),
        ([EXAMPLE, AdaptiveWdsdm], {}, "choose one of Threshold, AdaptiveWdsdm"),
        (type("cusum", (AdaptiveWdsdm,), {}), {}, "hil already has a detector cusum"),
        (type("Bare", (), {"detect": print}), {}, r"Bare needs `__init__\(self, rate, \.\.\.\)`"),
        (dict, {}, "a class with a method detect"),
        (AdaptiveWdsdm(6250), {}, "not an instance"),
        ("absent.py", {}, "absent.py: cannot be read"),
    ],
)
def test_a_plugin_that_cannot_work_is_refused(plugin, changes, words):
    with pytest.raises(hil.InputError, match=words):
        short(plugin, **changes)


def test_a_file_that_does_not_compile_is_refused_with_its_line(tmp_path):
    with pytest.raises(hil.InputError, match=r"SyntaxError.*mine\.py:5"):
        short(script(tmp_path, "return ]"))


def test_a_waveform_plugin_is_refused_at_a_meters_rate():
    with pytest.raises(hil.InputError, match="smart meter"):
        hil.load("household_week", plugin=EXAMPLE)


def test_a_plugin_replays_teaches_and_detects(tmp_path):
    live = hil.run("detector_alone", set=SHORT, plugin=EXAMPLE, out=tmp_path / "run")
    recording, library = tmp_path / "run/recording.tdms", tmp_path / "library.json"
    assert hil.run("detector_alone", set=SHORT, plugin=EXAMPLE, replay=tmp_path / "run").events == live.events
    hil.teach(library, {"dryer": recording}, plugin=EXAMPLE)
    (event,) = hil.detect(recording, library=library, plugin=EXAMPLE).events
    assert (event.appliance, event.time) == ("dryer", live.events[0].time)
    with pytest.raises(hil.InputError, match="an identifier needs `library`"):
        hil.detect(recording, plugin=WeightedKnn)


def meter_run(delay):
    class Guess:
        def __init__(self, household):
            self.names, self.held = household.appliances, []

        def estimate(self, readings):
            self.held.append(readings)
            if readings and len(self.held) > delay:
                due = self.held.pop(0)
                assert len(due) == 1 and due.watts.base is None
                on = due.watts[:, None] > 500
                return hil.Estimate(due.time, due.period, self.names, due.watts[:, None] * on, on, [0.0])
            return None

    steps = [{"at": 600, "turn_on": "dryer"}, {"at": 1200, "turn_off": "dryer"}]
    meter = {"sensor.period": 60, "steps": steps, "duration": 1800, "pipeline": {}, "expect": {}}
    return short(Guess, **meter)


def test_a_method_learns_a_home_and_reads_its_meter_without_looking_far_ahead():
    result = meter_run(delay=5)
    assert result.metrics["energy_accuracy"] > 0.95 and "was Guess" in result.notes[0]
    assert "is more than 5 readings late" in meter_run(delay=6).error


def test_a_plugin_is_judged_on_a_rig_and_its_hang_switches_the_rig_off(tmp_path, monkeypatch):
    rig, hanging = tmp_path / "rig.yaml", script(tmp_path, "while frame.samples.start > 8000: pass")
    with StandIn({"dryer": "hair_dryer"}, {"port0/line0": "dryer"}, stepped=True) as device:
        wiring = {"dryer": {"line": "port0/line0"}}
        rig.write_text(json.dumps({"daq": device.daq_settings(), "appliances": wiring}))
        result = hil.run("detector_alone", set=SHORT | {"duration": 3}, plugin=EXAMPLE, rig=rig)
        assert (result.error, result.metrics["missed"]) == (None, 0)
        monkeypatch.setattr(hosts, "DEADLINE", 0.5)
        result = hil.run("detector_alone", set=SHORT | {"duration": 30}, plugin=hanging, rig=rig)
        assert "detector Mine failed: after 1.28 s, it gave no answer" in result.error and not device.is_on(
            "dryer"
        )


@pytest.mark.parametrize("phases", [1, 3])
def test_a_failed_run_keeps_the_power_and_events_until_then(tmp_path, phases):
    (tmp_path / "late.py").write_text(
        "import hil\n"
        "class Mine:\n"
        "    def __init__(self, rate): self.slices = 0\n"
        "    def detect(self, frame):\n"
        "        self.slices += 1\n"
        "        assert self.slices < 500\n"
        "        return [hil.Edge(1.0, 'on', 500)] * (self.slices == 110 and frame.phase == 'L1')\n"
    )
    result = short(tmp_path / "late.py", duration=100, mains={"phases": phases})
    assert "failed: at 5.00 s, AssertionError" in result.error
    assert [event.time for event in result.events] == [1.0] and result.traces.power.stop >= 5


@pytest.mark.parametrize("phases", [1, 3])
def test_a_failed_filter_keeps_what_it_had_passed_on(tmp_path, phases):
    (tmp_path / "late.py").write_text(
        "class Mine:\n"
        "    def __init__(self, rate): self.slices = 0\n"
        "    def filter_block(self, block):\n"
        "        self.slices += 1\n"
        "        assert self.slices < 1800\n"  # after the rehearsal's end
        "        return block\n"
    )
    scenario = {"appliances": {"kettle": "kettle"}, "steps": [{"at": 1, "turn_on": "kettle"}]}
    result = hil.run(scenario | {"duration": 100, "mains": {"phases": phases}}, plugin=tmp_path / "late.py")
    assert "failed: at 18.00 s, AssertionError" in result.error
    assert [event.appliance for event in result.events] == ["kettle"] and result.traces.power.stop >= 17.9


def test_a_helper_is_executed_afresh_and_seeded_for_each_run(tmp_path):
    helper = "import random\nDRAWN, RUNS = random.random(), []\nLIMIT = {}\n"
    (tmp_path / "my_config.py").write_text(helper.format(1))
    body = "c.RUNS.append(1); raise ValueError(f'{len(c.RUNS)} {c.LIMIT} {c.DRAWN:.3f}')"
    path = script(tmp_path, f"if not frame.samples: {body}", "import my_config as c")
    assert "ValueError: 1 1 0.134" in short(path, seed=1).error
    quiet = script(
        tmp_path, "c.RUNS.append(1); assert frame.samples or c.LIMIT == 1", "import my_config as c"
    )
    assert short(quiet).error is None
    (tmp_path / "my_config.py").write_text(helper.format(200))
    assert "AssertionError" in short(quiet).error


def test_a_folder_of_helpers_is_executed_once_a_run_and_follows_quick_edits(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    (tmp_path / "my_lib").mkdir()
    top = "import sys; from my_lib import config; from my_lib.config import LIMIT"
    path = script(tmp_path, "assert config is sys.modules['my_lib.config'] and LIMIT == [1]", top)
    for limit in (1, 1, 2):
        (tmp_path / "my_lib/config.py").write_text(
            f"LIMIT = [{limit}]; open(__file__ + '.log', 'a').write('x')"
        )
        assert (short(path).error is None) == (limit == 1)
    assert (tmp_path / "my_lib/config.py.log").read_text() == "x" * 4  # and once to find its classes


def test_a_helper_wins_over_the_callers_module_but_not_over_a_library(tmp_path, monkeypatch):
    (own := tmp_path / "v2").mkdir()
    (own / "my_config.py").write_text("OWN = True")
    (own / "wave.py").write_text("raise SystemExit")
    (tmp_path / "my_config.py").write_text("OWN = False")
    monkeypatch.syspath_prepend(tmp_path)
    assert short(script(own, "assert my_config.OWN", "import my_config, wave")).error is None


def test_a_script_that_gives_itself_needs_its_guard(tmp_path):
    with pytest.raises(hil.InputError, match="gives itself as a plug-in"):
        short(script(tmp_path, "pass", "import hil; hil.run('detector_alone', plugin=__file__)"))


def test_each_run_has_the_callers_folder_and_environment_and_flushes_its_files(tmp_path, monkeypatch):
    body = "Mine.log = getattr(Mine, 'log', None) or open('log', 'w'); Mine.log.write(os.environ['MARK'])"
    path = script(tmp_path, body)
    for mark in "ab":
        (tmp_path / mark).mkdir()
        monkeypatch.chdir(tmp_path / mark)
        monkeypatch.setenv("MARK", mark)
        short(path)
    assert [(tmp_path / mark / "log").read_text() for mark in "ab"] == ["a" * 201, "b" * 201]


def test_a_sinks_file_is_closed_after_anothers_failure(tmp_path):
    closing = f"def close(self): open({str(tmp_path / 'closed')!r}, 'w').close()"
    (sink := tmp_path / "sink.py").write_text(f"import hil\nclass Log(hil.Sink):\n {closing}\n")
    assert "ZeroDivisionError" in short([script(tmp_path, "1 / 0"), sink]).error
    assert (tmp_path / "closed").exists()


def test_a_sink_cannot_change_what_the_pipeline_sees():
    class Scaling(hil.Sink):
        def on_samples(self, samples, phase):
            samples.current[:] *= 1000

    plain = short([]).events
    assert plain and hil.run("detector_alone", set=SHORT, sinks=[Scaling()]).events == plain
    assert short(Scaling).events == plain


def test_a_rows_time_may_be_single_precision():
    class Late:
        def __init__(self, stage_watts):
            pass

        def disaggregate(self, frame):
            return (
                None if frame.samples else hil.Estimate(np.float32([32.1]), 0.1, ["dryer"], [[7]], [[1]], [0])
            )

    assert short(Late, duration=33, **NAMING).error is None
