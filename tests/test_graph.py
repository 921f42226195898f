"""The one assembly: phases, users' filters and sinks, and the manual's pages on them."""

import csv
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import astuple, replace
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import pytest

import hil
from hil.graph import Stream, run_graph
from hil.messages import StreamInfo
from hil.pipeline.chain import Pipeline
from hil.pipeline.settings import PipelineSettings
from hil.runs.play import play
from hil.runs.testbed import Testbed
from hil.runtime import Graph, channel
from hil.sources.playback import Playback
from tests.nilm.identify.loads import bulb, kettle
from tests.signals import Bus

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/algorithms.md").read_text(encoding="utf-8").partition("## Filters and sinks")[2]
METER = {
    "sensor": {"period": 10},
    "duration": 600,
    "pipeline": {"disaggregator": "dsm-ddl"},
    "training_days": 1,
}


class Everything(hil.Sink):
    def __init__(self):
        self.calls, self.samples, self.frames, self.truth = [], [], [], []

    def on_start(self, stream):
        self.calls.append("start")

    def on_samples(self, samples, phase):
        self.samples.append((phase, samples))

    def on_frame(self, frame):
        self.frames.append(frame)

    def on_truth(self, truth):
        self.truth.append(truth)

    def on_end(self):
        self.calls.append("end")

    def close(self):
        self.calls.append("close")


class Gain:
    def __init__(self, rate, *, factor: float = 2.0):
        self.factor = factor

    def filter_block(self, block):
        block.current[:] *= self.factor
        return block


def test_each_phase_gets_a_pipeline_of_its_own():
    buses = {"L1": kettle(Bus(4), 1.5), "L2": Bus(4), "L3": bulb(Bus(4), 1.5, 3)}

    class ThreePhases:
        async def open(self, graph):
            streams = [await Playback(StreamInfo(6250), bus.blocks()).open(graph) for bus in buses.values()]
            graph.optional(*(stream.truth[0] for stream in streams))
            return Stream(StreamInfo(6250, phases=tuple(buses)), [stream.samples[0] for stream in streams])

    run_graph(ThreePhases(), Pipeline(PipelineSettings()), [seen := Everything()])
    for phase, bus in buses.items():
        assert [edge for frame in seen.frames if frame.phase == phase for edge in frame.edges] == bus.edges()
        current = np.concatenate([block.current for own, block in seen.samples if own == phase])
        assert np.array_equal(current, bus.current)
    assert sum(len(frame.edges) for frame in seen.frames) == 3


@pytest.mark.parametrize("keys", [{}, METER | {"expect": {}}])
def test_a_sink_sees_the_whole_run_of_either_kind(scenario_file, keys):
    result = hil.run(scenario_file(**keys), sinks=[seen := Everything()])
    assert seen.calls == ["start", "end", "close"] and seen.frames[-1].samples is None
    framed, plain = [frame.samples for frame in seen.frames[:-1]], [samples for _, samples in seen.samples]
    np.testing.assert_equal(*([*map(astuple, each)] for each in (framed, plain)))
    assert tuple(event for frame in seen.frames for event in frame.events) == result.events
    assert tuple(each for each in seen.truth if isinstance(each, hil.TrueEdge)) == result.truth
    assert any(frame.estimate for frame in seen.frames)


def test_a_sink_that_raises_is_an_error_with_its_name_and_is_closed(scenario_file):
    class Faulty(Everything):
        def on_frame(self, frame):
            raise KeyError("mine")

    result = hil.run(scenario_file(), sinks=[faulty := Faulty()])
    assert (result.error, faulty.calls) == ("Faulty failed: KeyError: 'mine'", ["start", "close"])


def test_a_stalled_sink_never_holds_a_live_source_up_and_its_loss_is_noted(monkeypatch):
    monkeypatch.setattr(channel, "LOSSY_CAPACITY", 5)
    played = threading.Event()

    class Stalled(Everything):
        def on_start(self, stream):
            assert played.wait(30)

    class Last(hil.Sink):
        lossless = True

        def on_frame(self, frame):
            if frame.samples is None:
                played.set()

    source = Playback(StreamInfo(6250, live=True), Bus(2).blocks(625))
    notes = run_graph(source, Pipeline(PipelineSettings()), [stalled := Stalled(), Last()])
    missed = 41 - len(stalled.samples) - len(stalled.frames)
    assert notes == [f"The sink Stalled fell behind, and missed {missed} messages."] and missed > 30


def test_a_sink_that_fails_to_close_is_an_error_with_its_name(scenario_file):
    class Faulty(hil.Sink):
        def close(self):
            raise KeyError("mine")

    assert hil.run(scenario_file(), sinks=[Faulty()]).error == "Faulty failed: KeyError: 'mine'"


HUNG_SINK = """
import threading, hil, hil.graph
from hil.messages import Gap, StreamInfo
from hil.sources.playback import Playback

class Hung(hil.Sink):
    def {method}(self, *_):
        threading.Event().wait()

class Reader(hil.Sink):
    def on_samples(self, *_):
        pass

hil.graph.SINK_TIMEOUT = hil.graph.CLOSE_TIMEOUT = 0.2
hil.graph.run_graph(Playback(StreamInfo(6250, live=True), [Gap(0, 1, "")]), None, [Hung(), Reader()])
"""


@pytest.mark.parametrize("method", ["on_samples", "on_end", "close"])
def test_a_hung_sink_keeps_neither_a_live_run_nor_python_from_ending(method):
    command = [sys.executable, "-c", HUNG_SINK.format(method=method)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=15)
    assert done.stderr.endswith("Hung failed: it did not return within 0.2 s\n")


def test_a_live_sink_may_stall_while_the_source_runs_and_has_one_thread(monkeypatch):
    monkeypatch.setattr("hil.graph.SINK_TIMEOUT", 0.5)
    threads, woken = [], threading.Event()

    class Slow(hil.Sink):
        def on_start(self, stream):
            threads.append(threading.current_thread())
            time.sleep(1)
            woken.set()

        def on_frame(self, frame):
            threads.append(threading.current_thread())

        def close(self):
            threads.append(threading.current_thread())

    def gaps():
        for start in takewhile(lambda _: not woken.wait(0.05), count()):
            yield hil.Gap(start, start + 1, "")

    run_graph(Playback(StreamInfo(6250, live=True), gaps()), Pipeline(PipelineSettings()), [Slow()])
    [thread] = set(threads)
    thread.join(10)
    assert len(threads) > 2 and not thread.is_alive()


def test_a_filter_acts_on_the_run_and_the_rehearsals_but_not_on_what_is_recorded(scenario_file, tmp_path):
    plain = hil.run(scenario_file(), sinks=[raw := Everything()])
    doubled = hil.run(scenario_file(), plugin=Gain, sinks=[seen := Everything()], out=tmp_path / "run")
    assert doubled.verdict == "pass" and "The filter was Gain" in doubled.notes[0]
    assert [e.delta_watts for e in doubled.events] == pytest.approx(
        [2 * e.delta_watts for e in plain.events], 0.02
    )
    assert np.array_equal(seen.samples[0][1].current, raw.samples[0][1].current)
    found = hil.detect(tmp_path / "run/recording.tdms", plugin=Gain, set={"pipeline.filters.Gain.factor": 3})
    assert found.events[1].delta_watts == pytest.approx(3 * plain.events[1].delta_watts, 0.02)


def test_clipped_crests_are_estimated_behind_a_filter():
    bus = Bus(4)
    bus = bus.linear(2000 * bus.on(1.5))
    recording = hil.Recording(bus.voltage, bus.current.clip(-9, 9), bus.rate)
    [plain], [doubled] = hil.detect(recording).events, hil.detect(recording, plugin=Gain).events
    assert [plain.delta_watts, doubled.delta_watts] == pytest.approx([2000, 4000], 0.02)


@pytest.mark.parametrize("size", [37, 100_000])
def test_a_filter_that_changes_nothing_changes_no_event_across_a_gap(scenario_file, size):
    path = scenario_file(faults=[{"kind": "dropout", "at": 2.203, "lasts": 0.2}])
    [scenario] = hil.load(path, plugin=Gain, set={"pipeline.filters.Gain.factor": 1})
    plain, filtered = hil.run(path), play(scenario, testbed=Testbed(scenario, block_size=size))
    assert [(e.appliance, e.detected_at) for e in filtered.events] == [
        (e.appliance, e.detected_at) for e in plain.events
    ]
    assert filtered.gaps == plain.gaps and filtered.metrics == pytest.approx(plain.metrics, abs=1e-6)


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        (lambda block: block.current, "should be a hil.Block"),
        (lambda block: replace(block, start=block.start + 1), "`start` should be"),
        (lambda block: replace(block, current=block.current[1:]), "the shape of `current`"),
        (lambda block: replace(block, current=block.current * np.nan), "finite numbers"),
    ],
)
def test_a_filters_nonsense_is_an_error(scenario_file, answer, fault):
    class Odd(Gain):
        def filter_block(self, block):
            return answer(block)

    error = hil.run(scenario_file(), plugin=Odd).error
    assert error.startswith("filter Odd failed") and fault in error


@pytest.mark.parametrize(
    ("keys", "options", "fault"),
    [
        ({}, {"plugin": Gain, "set": {"pipeline.filters.Gain.facter": 1}}, "did you mean 'factor'"),
        ({}, {"plugin": Gain, "set": {"pipeline.filters.Gian.factor": 1}}, "did you mean 'Gain'"),
        ({}, {"sinks": [Everything]}, "takes instances"),
        (METER | {"expect": {}}, {"plugin": Gain}, "smart meter"),
    ],
)
def test_what_cannot_be_joined_is_refused(scenario_file, keys, options, fault):
    with pytest.raises(hil.InputError, match=fault):
        hil.run(scenario_file(**keys), **options)


@pytest.mark.parametrize("filters", [3, ["Gain"]])
def test_a_setting_below_what_is_no_mapping_is_refused(tmp_path, filters):
    np.savez(tmp_path / "r.npz", voltage=np.zeros(9), current=np.zeros(9), rate=3000)
    settings = {"pipeline.filters": filters, "pipeline.filters.Gain.factor": 2}
    with pytest.raises(hil.InputError, match="no such place"):
        hil.detect(tmp_path / "r.npz", plugin=Gain, set=settings)


def test_the_rows_of_an_estimate_keep_their_other_watts():
    rows = np.arange(3.0)
    estimate = hil.Estimate(rows, 1.0, ("fan",), rows[:, None], np.ones((3, 1), int), other=10 * rows)
    assert (estimate[1:].time.tolist(), estimate[1:].other.tolist()) == ([1, 2], [10, 20])


def test_the_manuals_filter_and_sink_work(tmp_path, command_line):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    [session] = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    for line in re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].splitlines():
        assert command_line(*shlex.split(line)[1:]).status == 0
    rows = list(csv.reader((tmp_path / "paper.csv").read_text().splitlines()))
    assert [row[2:] for row in rows if row[1] == "found"] == [row[2:] for row in rows if row[1] == "true"]
    assert len(rows) == 60
    printed = subprocess.check_output([sys.executable, "-c", session], cwd=tmp_path / "examples", text=True)
    assert printed.split() == ["pass", "12"]


def test_the_architecture_page_draws_the_real_graph(scenario_file, monkeypatch, tmp_path):
    """With HIL_UPDATE_DOCS=1, this redraws it."""
    graphs, run = [], Graph.run
    monkeypatch.setattr(Graph, "run", lambda graph: graphs.append(graph) or run(graph))
    hil.run(
        scenario_file(appliances={"fan": "fan", "kettle": "kettle"}, steps=[]),
        out=tmp_path / "run",
        traces=False,
    )
    nodes = {actor.name: re.sub(r"\W", "_", actor.name) for actor in graphs[-1].actors}
    lines = [f'  {node}["{name}"]' for name, node in nodes.items() if name != node]
    for name, node in nodes.items():
        if readers := [nodes[reader] for sender, reader in graphs[-1].edges() if sender == name]:
            lines.append(f"  {node} --> {' & '.join(readers)}")
    drawn = "\n".join(["```mermaid", "flowchart TD", *lines, "```"])
    path = ROOT / "docs/architecture.md"
    if os.environ.get("HIL_UPDATE_DOCS"):
        path.write_text(re.sub(r"(?s)```mermaid.*?```", drawn, path.read_text("utf-8")), "utf-8")
    assert drawn in path.read_text("utf-8")


def test_a_sink_whose_only_method_is_misnamed_is_refused():
    with pytest.raises(hil.InputError, match="it has on_event, and none of on_start"):

        class Deaf(hil.Sink):
            def on_event(self, event): ...
