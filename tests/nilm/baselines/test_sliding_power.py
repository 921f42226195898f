import numpy as np
import pytest

from hil.nilm.baselines.power_detector import SlidingPower
from hil.nilm.power.cycles import CycleMeter
from tests.signals import Bus


def sliding_watts(bus, size=10_000):
    meter, power = CycleMeter(bus.rate), SlidingPower(bus.rate)
    return np.concatenate([power.push(block, meter.measure(block)) for block in bus.blocks(size)])


@pytest.mark.parametrize("hertz", [49.7, 60])
def test_power_does_not_ripple_when_a_cycle_holds_a_fraction_of_a_sample(hertz):
    np.testing.assert_allclose(sliding_watts(Bus(1, hertz=hertz).linear(2000)), 2000, atol=1.2)


def test_a_step_takes_one_cycle_to_show_in_full():
    bus = Bus(1)
    watts = sliding_watts(bus.linear(1000 * bus.on(0.5)))[-3125:]
    np.testing.assert_allclose(watts[[0, 62, 125]], [0, 500, 1000], atol=15)


def test_blocks_shorter_than_a_cycle_give_the_same_power():
    bus = Bus(0.3, hertz=60).linear(500)
    np.testing.assert_allclose(sliding_watts(bus, 7), sliding_watts(bus), atol=1e-6)
