import tracemalloc
from dataclasses import replace
from itertools import pairwise, permutations

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from hil.graph import run_graph
from hil.messages import Estimate, Event, Frame, Gap, StreamInfo, TrueEdge, Usage
from hil.pipeline.settings import PipelineSettings
from hil.scoring.energy import EnergyScorer
from hil.scoring.matching import edge_metrics, match
from hil.sinks.scorer import Scorer
from hil.sources.playback import Playback


def edge(time, direction="on", width=0.0):
    return TrueEdge(time, time + width, direction, "A", 1)


def event(time, direction="on", appliance="A", stage=1):
    return Event(time, direction, appliance, stage, 1.0, 10.0, time + 0.05, time + 0.3)


def metrics(truth, events):
    return edge_metrics(match(truth, events, 0.1))


def usage(first, watts, name="A"):
    watts = np.array(watts, float).reshape(-1, 1)
    return Usage((first + np.arange(len(watts))) * 0.1, 0.1, (name,), watts, (watts > 0).astype(np.int64))


def test_edges_are_matched_one_to_one_by_direction_and_nearness():
    found = metrics([edge(1), edge(5)], [event(0.95), event(1.01), event(5, "off")])
    assert (found["missed"], found["false_alarms"], found["event_f1"]) == (1, 2, 0.4)
    assert (found["detect_latency_max"], found["label_latency_p50"]) == (0.06, 0.31)


def test_two_close_edges_that_are_both_reported_late_both_count():
    found = metrics([edge(2.0), edge(2.14)], [event(2.08), event(2.22)])
    assert (found["event_f1"], found["detect_latency_p50"], found["detect_latency_max"]) == (1, 0.13, 0.13)


def test_an_event_decided_before_its_edge_is_a_hit_only_against_rough_labels():
    found = metrics([edge(2)], [event(1.92)])
    assert (found["missed"], found["false_alarms"], found["detect_latency_max"]) == (1, 1, None)
    assert metrics([edge(2)], [event(1.96)])["event_f1"] == 1  # dated early, but decided after it
    assert len(match([edge(2)], [event(1.92)], 0.1, exact=False).matches) == 1


def test_an_event_exactly_the_tolerance_away_is_a_hit_at_any_time():
    times = np.round(np.arange(1, 200, 0.7), 1)
    assert metrics([edge(t) for t in times], [event(round(t + 0.1, 1)) for t in times])["event_f1"] == 1


def test_a_timed_edge_keeps_its_event_from_a_wide_window_around_it():
    [pair] = match([edge(1, width=2), edge(1.92)], [event(2)], 0.1).matches
    assert pair.timed


@settings(max_examples=200)
@given(*[st.lists(st.tuples(st.integers(0, 50), st.sampled_from(["on", "off"])), max_size=5)] * 2)
def test_no_pairing_has_more_pairs_than_the_matchers(true, found):
    def fits(edge, event):
        return edge[1] == event[1] and -5 <= event[0] - edge[0] <= 10  # decided 50 ms after its time

    padded = found + [(-99, "on")] * (len(true) - len(found))
    most = max(sum(map(fits, true, chosen)) for chosen in permutations(padded, len(true)))
    truth, events = [edge(t / 100, way) for t, way in true], [event(t / 100, way) for t, way in found]
    assert len(match(truth, events, 0.1).matches) == most


def test_a_near_miss_is_shown_as_a_pair_and_counted_as_both_faults():
    matching = match([edge(1)], [event(1.2)], 0.1)
    assert (len(matching.near_misses), matching.missed, matching.false_alarms) == (1, (), ())
    assert [edge_metrics(matching)[name] for name in ("missed", "false_alarms")] == [1, 1]


def test_a_wide_window_matches_but_judges_no_latency():
    found = metrics([edge(1, width=2)], [event(2.5)])
    assert (found["missed"], found["untimed_edges"], found["detect_latency_p95"]) == (0, 1, None)


def test_the_stage_is_right_only_with_the_right_appliance():
    events = [event(1), event(2, stage=2), event(3, appliance="B"), event(4, appliance=None)]
    found = metrics([edge(time) for time in (1, 2, 3, 4)], events)
    assert (found["label_accuracy"], found["stage_accuracy"]) == (0.5, 0.25)


def test_what_has_no_evidence_is_not_measured():
    assert {name for name, value in metrics([], []).items() if value is not None} == {
        "missed",
        "false_alarms",
        "untimed_edges",
    }
    assert metrics([edge(1)], [event(1, appliance=None)])["label_latency_max"] is None


@given(order=st.permutations(["truth"] * 4 + ["estimate"] * 3))
def test_usage_scores_the_same_whichever_side_runs_ahead(order):
    truth = iter([usage(0, [100]), usage(1, []), usage(1, [100, 100, 0]), usage(4, [0, 100])])
    estimates = iter([usage(0, [100, 80]), usage(3, [0]), usage(4, [50, 100])])  # reading 2 is lost
    energies = EnergyScorer()
    for side in order:
        energies.add_truth(next(truth)) if side == "truth" else energies.add_estimate(next(estimates))
    found, [energy] = energies.finish(), energies.energy
    assert found["state_accuracy"] == pytest.approx(4 / 6)
    assert found["energy_accuracy"] == found["worst_energy_accuracy"] == 1 - (20 + 100 + 50) / 800
    assert (energy.true_watt_hours, energy.estimated_watt_hours) == pytest.approx((40 / 3600, 33 / 3600))


def test_energy_given_to_an_absent_appliance_is_wrong_twice():
    energies = EnergyScorer()
    energies.add_truth(usage(0, [100, 100]))
    energies.add_estimate(usage(0, [100, 100], "B"))
    assert energies.finish() == {"state_accuracy": 0, "energy_accuracy": 0, "worst_energy_accuracy": 0}


def waiting_scorer(blocks, readings):
    """Return a scorer that has seen a stream go by with no estimate. Block `n` drew `n` watts."""
    scorer = Scorer()
    scorer.on_start(StreamInfo(10))
    for number in range(blocks):
        scorer.on_truth(usage(number * readings, np.full(readings, number)))
        scorer.on_frame(Frame(Gap(number * readings, (number + 1) * readings, "unread"), None))
    return scorer


def test_estimates_that_never_come_are_all_off_and_fill_no_memory():
    tracemalloc.start()
    energies = waiting_scorer(50, 10_000).energy
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 10 * 8 * 10_000
    assert energies.finish()["energy_accuracy"] == 0.5 and energies.energy[0].estimated_watt_hours == 0


@pytest.mark.parametrize("cuts", [(0, 35_000, 42_000), (0, 100, 15_001, 35_000, 42_000)])
def test_estimates_count_however_late_they_come(cuts):
    energies, right = waiting_scorer(5, 7000).energy, usage(0, np.repeat(range(6), 7000))
    for start, stop in pairwise(cuts):
        if start == 35_000:
            energies.add_truth(right[start:])
        energies.add_estimate(right[start:stop])
    assert energies.finish() == {"state_accuracy": 1, "energy_accuracy": 1, "worst_energy_accuracy": 1}
    assert energies.energy[0].true_watt_hours == pytest.approx(15 * 700 / 3600)


def test_frames_that_are_held_back_do_not_stall_the_sources():
    class HeldBack:
        settings, learned = PipelineSettings(), None

        async def connect(self, graph, stream, samples):
            async def hold(inbox):
                [gap] = [each async for each in inbox]
                whole = usage(0, [100] * 20)
                estimate = Estimate(whole.time, 0.1, ("A",), whole.watts, whole.stages, np.zeros(20))
                yield Frame(gap, None, estimate=estimate)

            return graph.transform("held back", hold, *samples)

    scorer, truth = Scorer(), [usage(reading, [100]) for reading in range(20)]
    run_graph(Playback(StreamInfo(20), [Gap(10, 40, "overrun")], truth), HeldBack(), [scorer])
    metrics = scorer.score(0.1, named=True).metrics
    assert (metrics["energy_accuracy"], metrics["lost_samples"]) == (1, 30)


def test_a_pair_named_at_one_time_is_not_matched_crosswise():
    truth = [edge(1.0), TrueEdge(1.06, 1.06, "on", "B", 1)]
    assert metrics(truth, [event(1.0, appliance="B"), event(1.0, appliance="A")])["label_accuracy"] == 1


@pytest.mark.parametrize(
    ("unscored", "name", "missed"),
    [
        (edge(1), None, 1),
        (edge(1), "U", 1),
        (edge(0.995, width=0.01), None, 1),  # as a rig knows it
        (edge(1), "A", 0),  # the name is evidence
        (edge(0.9, width=0.2), None, 0),  # a variable load's move
        (edge(1.02), None, 0),  # a tie
        (edge(1.02), "U", 1),
    ],
)
def test_an_unmetered_edge_competes_for_an_event_if_its_time_is_known(unscored, name, missed):
    truth = [replace(unscored, appliance="U", scored=False), edge(1.02)]
    matching = match(truth, [event(0.999, appliance=name)], 0.1)
    assert (len(matching.missed), len(matching.excused), len(matching.matches)) == (
        missed,
        missed,
        1 - missed,
    )


def test_an_unmetered_edge_takes_no_event_that_is_about_as_near_a_scored_one():
    truth = [TrueEdge(1, 1, "on", "U", 1, scored=False), edge(1.01)]
    assert not match(truth, [event(1.003, appliance=None)], 0.1).missed


def test_a_second_event_with_the_scored_name_is_forgiven_at_an_unmetered_edge():
    truth = [TrueEdge(1, 1, "on", "U", 1, scored=False), edge(1.02)]
    matching = match(truth, [event(1), event(1.02)], 0.1)
    assert [each.event.time for each in (*matching.excused, *matching.matches)] == [1, 1.02]
