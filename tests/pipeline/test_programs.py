import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import hil

EXAMPLES = Path(__file__).parents[2] / "examples"
OVEN, LAMP = "four à  micro-ondes", "灯"
KITCHEN = {
    "appliances": {OVEN: "microwave", LAMP: "incandescent_bulb"},
    "steps": [
        {"at": 1, "turn_on": LAMP},
        {"at": 2, "turn_on": OVEN, "stages": [3.2]},
        {"at": 5, "turn_off": OVEN},
        {"at": 6, "turn_off": LAMP},
    ],
}
KETTLE = {"appliances": {"kettle": "kettle"}, "steps": [{"at": 0.5, "turn_on": "kettle"}], "duration": 1}
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX processes")


@pytest.fixture(scope="module")
def monitor(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    path = tmp_path_factory.mktemp("c") / "monitor"
    sources = sorted((EXAMPLES / "monitor").glob("*.c"))
    subprocess.run(["cc", "-O2", "-Wall", "-Werror", "-o", path, *sources, "-lm"], check=True)
    return path


@pytest.fixture(scope="module")
def kitchen(monitor, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return hil.run(KITCHEN, plugin=monitor, out=out), out


@pytest.fixture(scope="module")
def library():
    return hil.run(KETTLE, set={"duration": 2}).library


def labels(events):
    return [(event.direction, event.appliance, event.stage) for event in events]


def scripted(folder, answers, declaration="hil identifier"):
    """A program that writes these bytes at these packets of samples, counted from 0."""
    path = folder / "scripted"
    path.write_text(f"""#!{sys.executable} -S
# {declaration}
import struct, sys
read, out, blocks = sys.stdin.buffer.read, sys.stdout.buffer, 0
while header := read(40):
    kind, start, stop = struct.unpack("<4xI8xQQ8x", header)
    if kind == 4:
        before, after, name = struct.unpack("<16xIII", read(28))
        read(name + 268 * (before + after))
    else:
        read(8 * (stop - start))
        out.write({answers!r}.get(blocks, b""))
        blocks += 1
    out.write(b"ok\\n")
    out.flush()
""")
    path.chmod(0o755)
    return path


def test_the_c_monitor_passes_a_bundled_scenario(monitor):
    result = hil.run("sixty_hertz", plugin=monitor)
    assert result.verdict == "pass" and "The identifier was monitor, from monitor." in result.notes


def test_it_names_stages_under_any_name_with_our_disaggregator_behind_it(kitchen):
    result, _ = kitchen
    assert labels(result.events)[:3] == [("on", LAMP, 1), ("on", OVEN, 1), ("on", OVEN, 2)]
    assert result.metrics["label_accuracy"] == result.metrics["stage_accuracy"] == 1
    assert result.metrics["detect_latency_p95"] < 0.1 < result.metrics["label_latency_p95"] < 0.3
    assert result.metrics["energy_accuracy"] > 0.9


def test_it_learns_from_a_stored_library_in_a_replay_and_on_a_recording(monitor, kitchen):
    result, out = kitchen
    replayed = hil.run(KITCHEN, plugin=monitor, replay=out / "recording.tdms")
    detected = hil.detect(out / "recording.tdms", library=out / "library.json", plugin=monitor)
    assert labels(replayed.events) == labels(detected.events) == labels(result.events)
    untaught = hil.detect(out / "recording.tdms", plugin=monitor)
    assert [event.appliance for event in untaught.events] == [None] * len(result.events)


def test_its_names_come_from_the_library_and_not_from_the_run(monitor, kitchen):
    renamed = tuple(replace(each, appliance="x") for each in kitchen[0].library.examples)
    events = hil.run(KITCHEN, plugin=monitor, library=hil.Library(renamed)).events
    assert {event.appliance for event in events} == {"x"}


def test_each_phase_has_its_own_process_and_examples(monitor):
    house = {
        "mains": {"phases": 3},
        "appliances": {"a": {"model": "kettle", "phase": "L1"}, "b": {"model": "kettle", "phase": "L2"}},
        "steps": [{"at": 0.5, "turn_on": "b"}, {"at": 1.2, "turn_on": "a"}],
        "duration": 2,
    }
    events = hil.run(house, plugin=monitor).events
    assert [(event.appliance, event.phases) for event in events] == [("b", ("L2",)), ("a", ("L1",))]


def test_the_bench_dates_the_edge_and_its_later_name(tmp_path, library):
    program = scripted(tmp_path, {54: b"on 0.5 2500\n", 79: b"name 0 2000 2 0.5 a b\r\n"})
    [event] = hil.run(KETTLE, plugin=program, library=library).events
    assert event == hil.Event(0.5, "on", "a b", 2, 0.5, 2000, 0.55, 0.8)


def test_our_identifier_can_be_put_behind_it(tmp_path, library):
    program = scripted(tmp_path, {54: b"on 0.5 2000\nname 0 2000 1 1 other\n"})
    result = hil.run(KETTLE, plugin=program, library=library, set={"pipeline.identifier": "adaptive-knn"})
    assert result.events[0].appliance == "kettle"
    assert "The identifier scripted did not run: the pipeline names adaptive-knn." in result.notes


def test_it_names_only_behind_its_own_detector(tmp_path):
    program = scripted(tmp_path, {})
    [ours] = hil.load(KETTLE, plugin=program, set={"pipeline.detector": "cusum"})
    assert ours.settings.pipeline.identifier.plugin is None
    with pytest.raises(hil.InputError, match="names only its own edges, but the detector is cusum"):
        hil.load(KETTLE, plugin=program, set={"pipeline": {"detector": "cusum", "identifier": "scripted"}})


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b"", "did not name edge 0, at 0.500 s"),
        (b"name 1 2000\n", "no edge 1 to name"),
        (b"name 0 2000\nname 0 2000\n", "no edge 0 to name"),
        (b"name 0 -2000\n", "should be positive for 'on'"),
        (b"name 0 2000 0 1 kettle\n", "`stage` should be at least 1"),
        (b"name 0 2000 1 nan kettle\n", "`confidence` should be a finite number"),
        (b"name 0 2000 kettle\n", "not `name EDGE WATTS STAGE CONFIDENCE APPLIANCE`"),
        (b"name 0 2000 1 1 caf\xe9\n", "in UTF-8"),
    ],
)
def test_a_wrong_name_is_an_error(tmp_path, library, line, words):
    result = hil.run(KETTLE, plugin=scripted(tmp_path, {54: b"on 0.5 2000\n" + line}), library=library)
    assert result.verdict == "error" and words in result.error


def test_a_program_that_names_must_say_so(tmp_path, library):
    program = scripted(tmp_path, {54: b"on 0.5 2000\nname 0 2000\n"}, declaration="")
    assert "does not hold the text `hil identifier`" in hil.run(KETTLE, plugin=program, library=library).error
