from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from hil.messages import Block
from hil.nilm.baselines.weighted_knn import (
    GRID,
    Features,
    Voters,
    extract,
    similarity,
    trajectory,
    weights,
    with_noise,
)
from hil.nilm.identify.library import Library
from hil.nilm.power.cycles import CycleMeter
from hil.pipeline.settings import PipelineSettings
from tests.nilm.identify.loads import bulb, examples, kettle, lamp, motor, screen, taught
from tests.signals import Bus, frames

A, B = ("a", 0, 1), ("b", 0, 1)


def features(amperes, overshoot=1.0, cells=0):
    return Features((np.arange(GRID**2) < cells) * 1.0, np.array([amperes, 0, 0, 0]), overshoot, 1)


def events(bus, library, blocks=None, triggered=False, **options):
    chosen = PipelineSettings(identifier={"name": "weighted-knn", **options})
    found = frames(chosen, bus.rate, blocks or bus.blocks(), triggered, library)
    return [event for frame in found for event in frame.events]


def labels(found):
    return [(event.direction, event.appliance, event.stage) for event in found]


def test_twenty_samples_of_a_class_weigh_a_twentieth_each():
    np.testing.assert_allclose(weights(["IB"] * 20 + ["LED"]), [0.05] * 20 + [1])


def test_similarity_is_one_over_one_plus_the_distance():
    np.testing.assert_allclose(similarity(np.array([[3, 4], [0, 0]]), np.zeros(2)), [1 / 6, 1])


@pytest.mark.parametrize(("overshoot", "second_term"), [(True, 1 / 6), (False, 1 / 4)])
def test_only_the_trajectory_is_weighted_and_overshoot_joins_the_amperes(overshoot, second_term):
    voters = Voters([(A, [features(4, overshoot=5, cells=9)] * 2)], 1, overshoot)
    np.testing.assert_allclose(voters.similarities(features(1)), 1 / 4 * 1 / 2 + second_term)


def test_three_of_five_neighbours_give_a_confidence_of_sixty_percent():
    samples = [(A, [features(x)]) for x in (1, 3, 4, 50, 60)] + [
        (B, [features(x)]) for x in (2, 5, 70, 80, 90)
    ]
    votes = Voters(samples, 5, True).vote(features(0))
    assert [(each.appliance, each.probability) for each in votes] == [("a", 0.6), ("b", 0.4)]


def test_a_class_with_one_example_is_not_outvoted():
    samples = [(A, [features(1)] * 3), *[(B, [features(2)] * 3)] * 10]
    assert Voters(samples, 7, True).vote(features(1))[0].appliance == "a"


def test_a_resistor_draws_the_diagonal():
    voltage = np.eye(16)[1] * 230 + 0j
    np.testing.assert_array_equal(trajectory(voltage, voltage / 256).reshape(GRID, GRID), np.eye(GRID))


def test_features_are_the_appliances_own_with_overshoot_as_peak_over_steady():
    bus = Bus(5).linear(1000).rectifier(50)
    (example,) = examples("x", bus.rectifier(230 * (bus.on(1.5) + 0.05 * bus.on(1.5, 1.6))))
    found = extract(example.evidence, "on")
    np.testing.assert_allclose(found.amplitudes, np.sqrt(2) * np.array([1, 0.93, 0.8, 0.63]), atol=0.01)
    assert found.overshoot == pytest.approx(1.05, abs=0.005)


def test_a_noisy_copy_scatters_like_noise_added_to_the_samples():
    bus, rng = Bus(10).linear(2300), np.random.default_rng(0)
    clean, noisy = (
        CycleMeter(bus.rate).measure(Block(0, bus.voltage, bus.current + noise))
        for noise in (0, rng.normal(0, 1, len(bus.time)))  # 20 dB below 10 A
    )
    copy = with_noise(replace(taught(kettle).examples[0].evidence, after=clean), 20, rng).after
    assert copy.current[:, 2:].std() == pytest.approx(noisy.current[:, 2:].std(), rel=0.05)
    assert copy.watts.std() == pytest.approx(noisy.watts.std(), rel=0.15)


def test_overlapping_loads_and_stages_are_named_at_both_edges():
    bus = screen(bulb(motor(Bus(9), 1, 4), 2, 3), 5, 7)
    assert labels(events(bus, taught(bulb, motor, screen), overshoot=False)) == [
        ("on", "motor", 1),
        ("on", "bulb", 1),
        ("off", "bulb", 1),
        ("off", "motor", 1),
        ("on", "screen", 1),
        ("on", "screen", 2),
        ("off", "screen", 2),
        ("off", "screen", 1),
    ]


def test_overshoot_tells_the_lamp_from_the_screens_first_stage():
    for seed in range(3):
        found = events(screen(lamp(Bus(5, seed=seed), 1, 2), 3), taught(lamp, screen))
        assert [event.appliance for event in found if event.direction == "on"] == ["lamp", "screen", "screen"]


def test_triggered_examples_name_clips_and_off_edges():
    library = Library(
        tuple(each for load in (kettle, motor) for each in examples(load.__name__, load(Bus(0.4), 0), True))
    )
    assert labels(events(motor(Bus(0.4, seed=1), 0), library, triggered=True)) == [("on", "motor", 1)]
    assert labels(events(kettle(Bus(3), 1, 2), library)) == [("on", "kettle", 1), ("off", "kettle", 1)]


@settings(max_examples=5)
@given(size=st.integers(60, 9000))
def test_block_size_changes_nothing(size):
    bus, library = bulb(motor(Bus(3), 0.8, 2.7), 1.6, 2), taught(bulb, motor)
    whole, split = events(bus, library), events(bus, library, bus.blocks(size))
    assert len(whole) == 4
    assert [replace(event, time=0, delta_watts=0) for event in split] == [
        replace(event, time=0, delta_watts=0) for event in whole
    ]
    assert [event.delta_watts for event in split] == pytest.approx([event.delta_watts for event in whole])
