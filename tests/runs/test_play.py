import asyncio
from dataclasses import astuple, replace

import pytest
from hypothesis import example, given, settings, strategies as st

import hil
from hil.formats.bundled import bundled
from hil.runs.learning import rehearse
from hil.runs.play import play
from hil.runs.testbed import Testbed
from hil.runtime import Graph
from hil.scenario.derived import rehearsal_of
from hil.sim.supply import Supply

ACTORS = ["clock", "supply", "appliance HD", "appliance IB", "bus", "sensor", "submeters", "power meter"]
ACTORS += ["detector", "identifier", "disaggregator", "recorder", "traces", "excerpts", "scorer", "teacher"]


def test_every_bundled_scenario_has_expectations():
    assert all(scenario.settings.expect for scenario in hil.load(*bundled("scenarios")))


@pytest.fixture(scope="module")
def overlapping():
    steps = [
        {"at": 1.2, "turn_on": "SCR"},
        {"at": 2.6, "turn_on": "MC"},
        {"at": 4.9, "turn_off": "MC"},
        {"at": 5.9, "turn_off": "SCR"},
    ]
    appliances = {"SCR": "display_screen", "MC": "microwave"}
    changes = {"duration": 7, "steps": steps, "appliances": appliances, "sensor.snr_db": 40}
    [scenario] = hil.load("overlap", set=changes | {"expect.appliances": None})
    return scenario, play(scenario)


@settings(max_examples=8)
@example(size=62)
@given(size=st.integers(100, 40_000))
def test_block_size_never_changes_a_run(overlapping, size):
    scenario, whole = overlapping
    pieces = play(scenario, whole.library, testbed=Testbed(scenario, block_size=size))
    assert len(whole.events) == len(pieces.events) == 7
    for ours, theirs in zip(whole.events, pieces.events, strict=True):
        assert astuple(ours)[:8] == pytest.approx(astuple(theirs)[:8], abs=1e-6)
    assert pieces.metrics == pytest.approx(whole.metrics, abs=1e-6)


@pytest.mark.parametrize("victim", ACTORS)
def test_a_failing_actor_ends_the_run_with_its_name_and_no_task_left(scenario_file, monkeypatch, victim):
    seen, left = set(), []

    def sabotaged(actor):
        async def run():
            work = asyncio.ensure_future(actor.run())
            try:
                for _ in range(3):
                    await asyncio.sleep(0)
                raise RuntimeError("sabotage")
            finally:
                work.cancel()
                await asyncio.wait([work])

        return replace(actor, run=run) if actor.name == victim else actor

    async def watched(graph, run=Graph.run):
        seen.update(actor.name for actor in graph.actors)
        graph.actors = list(map(sabotaged, graph.actors))
        try:
            await run(graph)
        finally:
            left.extend(asyncio.all_tasks() - {asyncio.current_task()})

    [scenario] = hil.load(scenario_file())
    library = None if victim == "teacher" else rehearse(scenario)
    monkeypatch.setattr(Graph, "run", watched)
    result = play(scenario, library, record=lambda block: None, testbed=Testbed(scenario, block_size=250))
    where = ", in the rehearsal of IB" if victim == "teacher" else ""
    assert (result.verdict, result.error) == ("error", f"{victim} failed: RuntimeError: sabotage{where}")
    assert not left
    assert seen <= {*ACTORS, "progress", "excerpts", "supply check"}
    assert set(result.metrics.values()) == {None}


def test_a_rehearsal_has_one_appliance_the_same_sensor_and_a_seed_of_its_own():
    [scenario] = hil.load("noise")
    rehearsals = [rehearsal_of(scenario, name) for name in scenario.models]
    assert [list(rehearsal.models) for rehearsal in rehearsals] == [["LED"], ["FAN"], ["HD"]]
    assert len({run.settings.seed for run in (scenario, *rehearsals)}) == 4
    assert all(rehearsal.settings.sensor == scenario.settings.sensor for rehearsal in rehearsals)


@pytest.mark.parametrize(
    ("step", "missed", "unmeasured"),
    [
        ("detector", 3, "detect_latency_max"),
        ("identifier", 0, "label_latency_max"),
        ("disaggregator", 0, "energy_accuracy"),
    ],
)
def test_an_expectation_beyond_the_end_of_the_chain_fails(scenario_file, step, missed, unmeasured):
    result = hil.run(scenario_file(pipeline={step: "none"}, expect={unmeasured: {"max": 100}}))
    assert (result.verdict, result.metrics["missed"], result.metrics[unmeasured]) == ("fail", missed, None)


@pytest.mark.parametrize("step", ["detector", "identifier", "disaggregator"])
def test_no_true_watts_wait_for_estimates_that_cannot_come(scenario_file, monkeypatch, step):
    monkeypatch.setattr("hil.scoring.energy.HELD_READINGS", 0)
    monkeypatch.setattr("hil.scoring.energy.TemporaryFile", None)
    assert hil.run(scenario_file(pipeline={step: "none"})).error is None


def test_an_appliance_lost_in_noise_is_a_noted_failure_and_no_error(scenario_file):
    result = hil.run(scenario_file(), set={"sensor.noise_amps": 30})
    assert result.verdict == "fail"
    assert "IB gave no edge between steady cycles in its rehearsal" in result.notes[0]


def test_a_paced_run_gives_the_same_events_and_their_wall_clock_latency(scenario_file):
    [scenario] = hil.load(scenario_file(duration=2, steps=[{"at": 1.3, "turn_on": "HD"}]))
    flat_out = hil.run(scenario)
    paced = hil.run(scenario, library=flat_out.library, realtime=True)
    assert [(e.appliance, e.detected_at) for e in paced.events] == [("HD", flat_out.events[0].detected_at)]
    assert flat_out.metrics["wall_detect_latency_max"] is None
    for decision in ("detect", "label"):
        stream = paced.metrics[f"{decision}_latency_max"]
        assert paced.metrics[f"wall_{decision}_latency_max"] > stream - 0.03


def test_progress_rises_to_one(scenario_file):
    shares = []
    hil.run(scenario_file(duration=50), progress=shares.append)
    assert len(shares) > 1
    assert (shares, shares[-1]) == (sorted(shares), 1)


async def test_a_run_works_inside_a_notebooks_event_loop(scenario_file):
    assert hil.run(scenario_file()).verdict == "pass"


def test_a_fan_that_is_still_running_up_keeps_its_own_decline():
    steps = [{"at": 2, "turn_on": "FAN"}, {"at": 4, "turn_on": "IB"}, {"at": 6, "turn_on": "LED"}]
    assert hil.run("paper_run", set={"steps": steps, "duration": 10}).metrics["energy_accuracy"] > 0.96


def _rehearsals_played(monkeypatch):
    played, usual = [], Testbed.rehearsal_source
    monkeypatch.setattr(Testbed, "rehearsal_source", lambda *given: played.append(1) or usual(*given))
    return played


KETTLE = {
    "mains": {"phases": "split"},
    "sensor": {"rate": 1000},
    "appliances": {"K": "kettle"},
    "steps": [{"at": 1, "turn_on": "K"}],
}


def test_a_rehearsal_is_reused_with_the_same_result_even_if_its_library_was_written_to(monkeypatch):
    played, first = _rehearsals_played(monkeypatch), hil.run(KETTLE)
    for taught in first.library.examples:
        taught.evidence.after.current[:] = 0
    again = hil.run(KETTLE, set={"tolerance": 0.2})
    assert len(played) == 1 and again.events == first.events and again.events[0].appliance == "K"


def test_whatever_decides_a_rehearsal_has_it_played_again(monkeypatch):
    class Blind:
        def __init__(self, rate): ...

        def detect(self, frame):
            return []

    changes = {
        "seed": 2,
        "time_of_day": "03:00",
        "mains.voltage": 220,
        "sensor.bits": 12,
        "appliances.K.watts": 900,
        "appliances.K.phase": "L2",
        "pipeline.detector": "cusum",
        "pipeline.detector.threshold": 9,
    }
    played = _rehearsals_played(monkeypatch)
    others = [{"set": {key: value}} for key, value in changes.items()]
    for number, options in enumerate([{}, *others, {"plugin": Blind}, {"plugin": Blind}], 1):
        rehearse(*hil.load(KETTLE, **options))
        assert len(played) == number, options


def test_a_metered_generator_is_not_taught_as_a_load():
    result = hil.run({"appliances": {"roof": "solar_inverter"}, "steps": [{"at": 1, "turn_on": "roof"}]})
    assert not result.library.examples and "roof generates, and a library holds only loads" in result.notes[0]


def test_a_paced_run_renders_ahead_and_still_sends_no_sample_early(monkeypatch):
    ticks, arrivals, energise = [], [], Supply.energise
    monkeypatch.setattr(Supply, "energise", lambda self, tick: ticks.append(tick) or energise(self, tick))

    class Arrivals(hil.Sink):
        lossless = True

        def on_start(self, stream):
            self.now = stream.now

        def on_samples(self, samples, phase):
            arrivals.append((samples.stop - samples.start, self.now() - samples.stop / 2500))

    quiet = {"appliances": {}, "steps": [], "duration": 0.4, "sensor": {"rate": 2500}}
    hil.run(quiet, realtime=True, sinks=[Arrivals()])
    sizes, ages = zip(*arrivals, strict=True)
    assert len(ticks) == 2 and sizes == (25,) * 40 and min(ages) > -0.002


def test_a_limit_in_percent_or_milliseconds_gets_a_note(scenario_file):
    expect = {"event_f1": {"max": 90}, "detect_latency_p95": {"max": 200}, "false_alarms": {"max": 200}}
    expect |= {"label_latency_max": {"max": 0.5}, "named_recall": {"min": 0.9, "max": 1}}
    notes = hil.run(scenario_file(expect=expect)).notes
    assert [note.split(",")[0] for note in notes] == [
        "event_f1 is a share from 0 to 1",
        "detect_latency_p95 is in seconds",
    ]


def test_a_pinned_time_without_its_edge_is_noted():
    def notes(off_at):
        steps = [{"at": 1, "turn_on": "s"}, {"at": off_at, "turn_off": "s", "stages": [4]}]
        return " ".join(hil.run({"appliances": {"s": "display_screen"}, "steps": steps}).notes)

    assert "s has no edge at 4 s" in notes(1.3) and "no edge" not in notes(3.5)


def test_expectations_that_nothing_could_fail_are_noted():
    own = {name: {"energy_error": {"max": 5}} for name in ("a", "b")}
    keys = {"appliances": dict.fromkeys(own, "fan"), "steps": [{"at": 1, "turn_on": "a"}]}
    notes = hil.run(keys | {"expect": {"appliances": own}}).notes
    assert "Never switched on this seed, though they have expectations: b." in notes
    assert "a.energy_error is a share of the true energy, so `max: 5` allows finding none." in notes


def heater(**keys):
    circuits = {"a": {"kind": "resistive", "watts": 1000}}
    return {"rated_voltage": 230, "circuits": circuits, "stages": [{"circuits": ["a"]}]} | keys


def test_a_start_that_is_cancelled_in_its_delay_is_no_run():
    model = heater(programme=[{"steps": [{"stage": 0, "lasts": 100}, {"stage": 1, "lasts": 10}]}])
    steps = [{"at": 2, "turn_on": "w"}, {"at": 4, "turn_off": "w"}]
    keys = {"appliances": {"w": {"model": model}}, "steps": steps, "pipeline": {"identifier": "none"}}
    notes = hil.run(keys | {"expect": {"appliances": {"w": {"missed": {"max": 0}}}}}).notes
    assert "Never switched on this seed, though they have expectations: w." in notes


def test_a_random_step_waits_for_a_delayed_start():
    model = heater(programme=[{"steps": [{"stage": 0, "lasts": 10}, {"stage": 1, "lasts": 10}]}])
    keys = {"appliances": {"w": {"model": model}}, "steps": [{"at": 1, "random": {"until": 60}}]}
    on, off, *_ = hil.simulate(keys | {"sensor": {"rate": 2000}}).truth
    assert on.earliest > 9 and off.earliest - on.earliest >= 1


def test_an_early_set_neither_ends_the_run_before_the_start_nor_has_a_window_a_circuit():
    circuits = {
        name: {"kind": "resistive", "watts": 500, "ramp": ramp} for name, ramp in (("a", 1), ("b", 4))
    }
    model = heater(circuits=circuits, stages=[{"circuits": ["a"]}, {"circuits": ["a", "b"], "after": 10}])
    steps = [{"at": 1, "turn_on": "h"}, {"at": 2, "set": "h", "watts": 500}]
    keys = {"appliances": {"h": {"model": model}}, "steps": steps, "sensor": {"rate": 2000}}
    assert hil.load(keys)[0].duration > 11
    steps[1]["at"] = 20
    [window] = [edge for edge in hil.simulate(keys).truth if not edge.scored]
    assert (window.earliest, window.latest) == (20, 22)


def test_half_cycles_do_not_go_with_a_direct_current():
    model = heater(circuits={"a": {"kind": "traced", "watts": 500, "half_cycles": [1, 0], "direct": 0.3}})
    with pytest.raises(hil.InputError, match="drop `direct` and even harmonics"):
        hil.load({"appliances": {"h": {"model": model}}, "steps": [], "duration": 1})
