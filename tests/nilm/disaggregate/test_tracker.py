from itertools import pairwise, product

import numpy as np
from hypothesis import given, strategies as st

from hil.nilm.disaggregate.tracker import Tracker

STATES = list(product(range(2), range(3)))


def switching_cost(before, after):
    return 1.5 * sum(a != b for a, b in zip(before, after, strict=True))


def propose(state, memory, costs):
    """Evidence as a classifier gives it: a reading is a cost for each super-state worth a look."""
    return [(cost + switching_cost(state, to), to, memory) for to, cost in costs.items()]


def states_of(decisions):
    return [decision.state for decision in decisions for _ in range(decision.readings)]


def track(readings, beam=6, lag=5):
    tracker = Tracker(propose, (0, 0), None, beam=beam, lag=lag)
    return states_of([d for reading in readings for d in tracker.step(reading)] + tracker.flush())


@given(st.integers(0, 10**6))
def test_a_full_beam_and_lag_find_the_cheapest_path(seed):
    readings = [
        dict(zip(STATES, row, strict=True)) for row in np.random.default_rng(seed).uniform(0, 5, (4, 6))
    ]

    def cost(path):
        moves = sum(switching_cost(*pair) for pair in pairwise([(0, 0), *path]))
        return moves + sum(reading[state] for reading, state in zip(readings, path, strict=True))

    assert tuple(track(readings)) == min(product(STATES, repeat=4), key=cost)


def test_each_reading_is_decided_exactly_lag_readings_later():
    tracker = Tracker(propose, (0, 0), None, beam=2, lag=3)
    assert [len(states_of(tracker.step({(1, 0): 0}))) for _ in range(5)] == [0, 0, 0, 1, 1]
    assert len(states_of(tracker.hold(100))) == 100
    assert len(states_of(tracker.flush())) == 3
    assert tracker.flush() == tracker.hold(3) == []


def test_later_evidence_rewrites_the_lag_and_beyond_it_only_the_present():
    readings = [{(1, 0): 0, (0, 1): 1}] * 3 + [{(1, 0): 9, (0, 1): 0}]
    readings[1:3] = [{(1, 0): 0, (0, 1): 0}] * 2
    assert track(readings, lag=3) == [(0, 1)] * 4
    assert track(readings, lag=1) == [(1, 0)] * 2 + [(0, 1)] * 2


def test_a_beam_of_one_is_greedy():
    assert track([{(1, 0): 0, (0, 1): 1}, {(1, 0): 9, (0, 1): 0}], beam=1) == [(1, 0), (0, 1)]


def test_a_reading_without_candidates_leaves_the_state_alone():
    assert track([{(1, 2): 0}, {}, {}]) == [(1, 2)] * 3


def test_paths_beyond_the_margin_are_dropped():
    asked = []

    def collecting(state, memory, reading):
        asked.append(state)
        return propose(state, memory, reading)

    tracker = Tracker(collecting, (0, 0), None, beam=6, lag=0, margin=2)
    tracker.step({(0, 1): 3, (1, 0): 0, (0, 0): 0})
    tracker.step({})
    assert asked[1:] == [(0, 0), (1, 0)]


@given(st.integers(0, 10**6), st.lists(st.integers(0, 9), min_size=8, max_size=8))
def test_holding_in_one_go_equals_stepping_through_readings_that_say_nothing(seed, calms):
    rows = np.random.default_rng(seed).uniform(0, 5, (8, 6))
    tracker, decisions, readings = Tracker(propose, (0, 0), None, beam=6, lag=5), [], []
    for row, calm in zip(rows, calms, strict=True):
        reading = dict(zip(STATES, row, strict=True))
        decisions += tracker.step(reading) + tracker.hold(calm)
        readings += [reading] + [{}] * calm
    assert states_of(decisions + tracker.flush()) == track(readings)
