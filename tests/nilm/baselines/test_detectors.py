from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from hil.messages import Block, Gap
from hil.nilm.baselines.cusum import _Sums
from hil.nilm.baselines.sdm import _Deviations
from hil.pipeline.settings import PipelineSettings
from tests.signals import Bus, assert_edges

each_detector = pytest.mark.parametrize("name", ["cusum", "sdm", "wdsdm"])


def restless_bus():
    bus = Bus(4, rate=2500, hertz=60)
    return bus.linear(5 * bus.on(0.8, 3.5) + 900 * bus.on(1.6, 2.9) * bus.flutter(0.01, 0.15))


def cut(bus, stop):
    return [Block(0, bus.voltage[:stop], bus.current[:stop])]


@each_detector
@pytest.mark.parametrize("rate", [1250, 6250, 20_000])
def test_a_clean_switching_gives_its_two_edges(name, rate):
    bus = Bus(3, rate)
    edges = bus.linear(100 * bus.on(1, 2)).edges(detector=name)
    assert_edges(edges, ("on", 1), ("off", 2), within=0.05)
    assert [edge.delta_watts for edge in edges] == pytest.approx([100, -100], abs=2)


@each_detector
@settings(max_examples=8)
@given(size=st.integers(11, 5000))
def test_block_size_changes_nothing(name, size):
    bus = restless_bus()
    whole, split = (bus.edges(bus.blocks(each), detector=name) for each in (10_000, size))
    assert len(whole) >= 3
    assert [astuple(edge) for edge in split] == [pytest.approx(astuple(edge), abs=1e-6) for edge in whole]


@each_detector
def test_an_edge_needs_the_samples_up_to_its_detection_and_no_more(name):
    bus = restless_bus()
    for edge in bus.edges(detector=name):
        needed = round(edge.detected_at * bus.rate)
        assert edge.time in [each.time for each in bus.edges(cut(bus, needed + 1), detector=name)]
        assert edge.time not in [each.time for each in bus.edges(cut(bus, needed - 25), detector=name)]


@each_detector
def test_a_change_during_a_gap_is_no_edge(name):
    bus = Bus(4)
    first, lost, *rest = bus.linear(100 * bus.on(1.5, 3)).blocks(6250)
    blocks = [first, Gap(lost.start, lost.stop, "test"), *rest]
    assert_edges(bus.edges(blocks, detector=name), ("off", 3), within=0.05)


@pytest.mark.parametrize(
    ("run", "expected"),
    [([7.1, 7.1], [("on", 3)]), ([7.1, 6.9], []), ([0.9, 0.9], [("off", 3)]), ([7.1, 0.9], [])],
)
def test_every_point_of_a_run_must_lie_three_deviations_to_one_side(run, expected):
    search = _Deviations(rate=1, wavelet="haar", level=0, window=3, consecutive=2, threshold=3, origin=0)
    assert_edges(search.extend(np.array([3, 4, 5, *run])), *expected)  # mean 4, deviation 1


def test_cusum_alarms_when_the_shifts_beyond_the_drift_pass_the_threshold():
    # The shifts are 8, 6, 4 and 2, so the sums are 7, 12, 15 and 16. The report waits a sample.
    search = _Sums(rate=1, window=4, detection=1, drift=1, threshold=14, origin=0)
    (edge,) = search.extend(np.array([0.0] * 6 + [8.0] * 12))
    assert (edge.time, edge.direction, edge.detected_at) == (6, "on", 9)


@pytest.mark.parametrize("setting", [{"wavelet": "sinc"}, {"level": -1}, {"window": 0}, {"consecutive": 0}])
def test_an_impossible_setting_is_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        PipelineSettings(detector={"name": "wdsdm", **setting})
