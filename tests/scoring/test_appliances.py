"""The scorer on a whole house: lines, groups, unmetered loads and each appliance's metrics."""

from dataclasses import replace

import numpy as np
import pytest

from hil.messages import LINES, Block, Event, Frame, Gap, StreamInfo, TrueEdge, Usage
from hil.scoring.energy import WORST_ENERGY_ERROR
from hil.sinks.scorer import Scorer

LAMPS = {"a": "lamps", "b": "lamps"}


def edge(time, name="a", **more):
    return replace(TrueEdge(time, time, "on", name, 1), **more)


def event(time, name="a", **more):
    return replace(Event(time, "on", name, 1, 1.0, 10.0, time + 0.05, time + 0.3), **more)


def usage(watts):
    table = np.transpose(np.array(list(watts.values()), float))
    return Usage(np.arange(len(table)) * 0.1, 0.1, tuple(watts), table, (table != 0).astype(np.int64))


def score(edges=(), events=(), true=None, estimated=None, named=True, **house):
    scorer = Scorer(**house)
    scorer.on_start(StreamInfo(1000, phases=LINES))
    for truth in [*edges, *([usage(true)] if true else [])]:
        scorer.on_truth(truth)
    scorer.on_frame(Frame(None, None, events=tuple(events), estimate=estimated and usage(estimated)))
    return scorer.score(0.1, named=named)


def test_the_lines_share_their_gaps_and_add_their_clipped_samples():
    scorer = Scorer()
    scorer.on_start(StreamInfo(1000, phases=LINES, marks_clipping=True))
    for line in LINES:
        scorer.on_samples(Block(0, np.zeros(9), np.zeros(9), np.array([3, 4])), line)
        scorer.on_samples(Gap(9, 19, "overrun"), line)
    metrics = scorer.score(0.1, named=True).metrics
    assert (len(scorer.gaps), metrics["lost_samples"], metrics["clipped_samples"]) == (1, 10, 6)


@pytest.mark.parametrize(("lines", "faults"), [(("L2",), 0), (("L1", "L2"), 0), ((), 0), (("L1",), 1)])
def test_an_edge_matches_only_an_event_that_shares_a_line(lines, faults):
    metrics = score([edge(1, phases=lines)], [event(1, phases=("L2",))]).metrics
    assert metrics["missed"] == metrics["false_alarms"] == faults


def test_an_unscored_edge_is_not_due_and_excuses_one_event():
    edges = [edge(1, "router"), edge(3, "router"), edge(5, latest=8, scored=False), edge(9)]
    found = score(edges, [event(1, None), event(6), event(7), event(9)], unmetered=["router"])
    assert (found.truth, list(found.appliances)) == ((edge(9),), ["a"])
    assert (found.metrics["missed"], found.metrics["false_alarms"], len(found.matching.excused)) == (0, 1, 2)
    assert found.notes[0].startswith("Forgiven: 2 ")


def test_a_scored_edge_has_the_first_claim_but_a_near_miss_does_not():
    edges = [edge(1, "router"), edge(1.05), edge(5, "router"), edge(4.7)]
    matching = score(edges, [event(1.01), event(5)], unmetered=["router"]).matching
    assert [pair.edge for pair in matching.matches] == [edge(1.05)]
    assert (matching.missed, matching.near_misses, len(matching.excused)) == ((edge(4.7),), (), 1)


def test_unmetered_watts_are_not_scored_on_either_side():
    found = score(true={"a": [9], "x": [50]}, estimated={"a": [9], "x": [0]}, unmetered=["x"])
    assert found.metrics["energy_accuracy"] == found.metrics["state_accuracy"] == 1


def test_any_of_a_group_is_a_right_answer():
    swapped = [edge(1, "a")], [event(1, "b")], {"a": [9, 9], "b": [0, 9]}, {"a": [0, 9], "b": [9, 9]}
    judged = ("label_accuracy", "stage_accuracy", "state_accuracy", "energy_accuracy")
    assert all(score(*swapped).metrics[metric] < 1 for metric in judged)
    found = score(*swapped, scored_as=LAMPS)
    assert all(found.metrics[metric] == 1 for metric in judged)
    assert (list(found.appliances), found.truth[0].appliance) == (["lamps"], "a")


def test_a_groups_state_is_right_only_with_as_many_on():
    found = score(true={"a": [9, 9], "b": [9, 0]}, estimated={"a": [0, 0], "b": [18, 9]}, scored_as=LAMPS)
    assert (found.metrics["state_accuracy"], found.metrics["energy_accuracy"]) == (0.5, 1)


def test_each_appliance_has_its_own_misses_false_alarms_and_labels():
    edges, events = [edge(1), edge(3), edge(5), edge(7, "b")], [event(1), event(3, "b"), event(9, "b")]
    found = score(edges, events, scored_as={"idle": "idle"})
    counts = {name: list(own.values())[:3] for name, own in found.appliances.items()}
    assert counts == {"idle": [0, 0, None], "a": [1, 0, 0.5], "b": [1, 1, None]}
    assert found.metrics["named_recall"] == 0.25


def test_a_monitor_that_names_nothing_is_judged_only_on_misses():
    found = score([edge(1), edge(3)], [event(1, None), event(5, None)], named=False)
    assert {metric: value for metric, value in found.appliances["a"].items() if value is not None} == {
        "missed": 1
    }
    assert found.metrics["named_recall"] is None


def test_an_appliance_that_never_ran_is_the_worst_only_if_it_got_energy():
    true = {"heater": [2000] * 4, "kettle": [0] * 4}
    right, wrong = (score(true=true, estimated=true | {"kettle": [watts, 0, 0, 0]}) for watts in (0, 5))
    assert (right.metrics["worst_energy_accuracy"], right.appliances["kettle"]["energy_error"]) == (1, 0)
    assert wrong.metrics["energy_accuracy"] > 0.99 and wrong.metrics["worst_energy_accuracy"] == 0
    assert wrong.appliances["kettle"]["energy_error"] == WORST_ENERGY_ERROR


def test_export_neither_cancels_consumption_nor_loses_its_sign():
    true = {"roof": [-100, -100], "oven": [100, 100]}
    found = score(true=true, estimated=true | {"roof": [-100, 0]})
    roof = found.appliances["roof"]
    assert (roof["energy_error"], roof["energy_accuracy"], roof["on_time_f1"]) == (0.5, 0.75, 2 / 3)
    assert found.metrics["energy_accuracy"] == 0.875
    assert score(true=true, estimated=true | {"roof": [100, 100]}).appliances["roof"]["energy_error"] == 2
