import numpy as np
import pytest

from hil.nilm.identify.library import Library
from hil.nilm.identify.transitions import switchings
from hil.pipeline.settings import PipelineSettings
from tests.signals import Bus, learn


def taught_watts(bus):
    """The first stage's watts as they are stored, and as the disaggregator expects them."""
    examples = learn("load", bus.blocks(), bus.rate, PipelineSettings())
    return examples[0].watts, switchings(Library(tuple(examples)))[0][0].level[0] * bus.volts


@pytest.mark.parametrize("fade", [1, 3, 15])
@pytest.mark.parametrize("standing", [0, 200])
def test_a_load_that_winds_down_is_taught_at_the_level_that_it_held(fade, standing):
    bus = Bus(40)
    bus.linear(standing + 1000 * bus.flutter(0.02, 0.3) * (bus.on(2) - bus.ramp(15, 15 + fade)))
    assert taught_watts(bus) == pytest.approx((1000, 1000), rel=0.04)


def test_a_run_up_is_no_level():
    bus = Bus(15)
    bus.linear(bus.on(2, 12) * (100 + 400 * np.exp(-np.maximum(bus.time - 2, 0) / 0.6)))
    assert taught_watts(bus) == pytest.approx((100, 100), rel=0.04)


@pytest.mark.parametrize(
    ("heats", "fans", "stages"),
    [
        ([(1.5, 4)], [9], [1, 2, 0]),
        ([(1.5, 3), (5, 7)], [9], [1, 2, 1, 2, 0]),
        ([(1.5, 4)], [7, 9], [1, 2, 3, 0]),
    ],
)
def test_a_fan_that_runs_on_after_its_heater_is_a_stage(heats, fans, stages):
    bus = Bus(11).linear(200)
    bus.linear(sum(1500 * bus.on(*times) for times in heats))
    bus.linear(sum(100 / len(fans) * bus.on(1.5, stop) for stop in fans), lag=30)
    examples = learn("load", bus.blocks(), bus.rate, PipelineSettings())
    assert [example.after for example in examples] == stages
    assert examples[1].watts == pytest.approx(100, rel=0.03)


def test_the_drift_that_a_stop_leaves_is_no_stage_though_another_load_stops_later():
    bus = Bus(9)
    bus.linear(1500 * bus.on(1.5, 4) + (200 + 3 * bus.ramp(1, 4)) * bus.on(0, 7))
    assert [example.after for example in learn("load", bus.blocks(), bus.rate, PipelineSettings())] == [1, 0]


@pytest.mark.parametrize("standing", [0, 200])
def test_a_load_that_settles_lower_is_taught_at_that_level(standing):
    bus = Bus(60)
    bus.linear(standing + bus.flutter(0.02, 0.3) * (200 * bus.on(2) - 100 * bus.ramp(8, 20)))
    assert taught_watts(bus) == pytest.approx((100, 100), rel=0.06)


@pytest.mark.parametrize("drift", [-3, 4])
def test_a_standing_loads_drift_is_no_stage_and_no_part_of_a_level(drift):
    bus = Bus(70)
    bus.linear(60 + drift * bus.ramp(10, 55)).rectifier(5 * bus.on(3, 63))
    examples = learn("lamp", bus.blocks(), bus.rate, PipelineSettings())
    assert [(each.after, round(each.watts)) for each in examples] == [(1, 5), (0, 0)]


def test_a_low_stage_beside_a_large_steady_load_is_no_stop():
    bus = Bus(30)
    bus.linear(2000 + 1500 * (bus.on(3, 9) + bus.on(15, 21))).linear(300 * bus.on(3, 21), lag=30)
    assert [each.after for each in learn("dryer", bus.blocks(), bus.rate, PipelineSettings())] == [1, 2, 1, 0]
