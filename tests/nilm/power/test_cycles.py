import numpy as np
import pytest

from hil.messages import Block, Cycles, Gap
from hil.nilm.power.cycles import CycleMeter
from tests.signals import Bus


def measure(bus):
    return CycleMeter(bus.rate).measure(Block(0, bus.voltage, bus.current))


@pytest.mark.parametrize(("rate", "hertz"), [(6250, 60), (6250, 49.8), (1000, 60), (50_000, 50.1)])
def test_power_does_not_ripple_when_a_cycle_holds_a_fraction_of_a_sample(rate, hertz):
    bus = Bus(1, rate, hertz)
    bus.current[:] = 0
    cycles = measure(bus.linear(2000, lag=40))
    assert len(cycles) >= hertz - 2
    np.testing.assert_allclose(cycles.watts, 2000, atol=1.5 if rate == 1000 else 0.3)
    np.testing.assert_allclose(1 / (cycles.end - cycles.start), hertz, rtol=2e-3)


def test_phasors_take_the_voltage_as_their_real_axis():
    current = measure(Bus(1).linear(230, lag=45).rectifier(23)).current.mean(axis=0)
    np.testing.assert_allclose(current[[1, 3, 4]], [1.1 - 1j, 0.093, 0], atol=1e-3)


def test_sensor_offsets_make_no_power():
    bus = Bus(1)
    cycles = CycleMeter(bus.rate).measure(Block(0, bus.voltage + 10, bus.current + 0.3))
    assert abs(cycles.watts.mean()) < 0.1


def test_a_chattering_zero_crossing_counts_once():
    bus = Bus(1, rate=50_000)
    noisy = bus.voltage + bus.rng.normal(0, 8, len(bus.time))
    cycles = CycleMeter(bus.rate).measure(Block(0, noisy, bus.current))
    np.testing.assert_allclose(cycles.end - cycles.start, np.full(49, 0.02), rtol=0.01)


def test_a_dead_line_has_no_cycles():
    bus = Bus(2)
    assert len(CycleMeter(bus.rate).measure(Block(0, bus.current * 30, bus.current))) == 0


def test_no_cycle_spans_a_gap():
    first, _, third = Bus(1).blocks(2125)
    meter = CycleMeter(6250)
    before, _, after = meter.measure(first), meter.measure(Gap(2125, 4250, "lost")), meter.measure(third)
    assert before.end[-1] < 0.34
    assert after.start[0] > 0.68


@pytest.mark.parametrize("size", [1, 7, 130, 625])
def test_block_size_changes_nothing_when_the_frequency_jumps_in_and_out_of_range(size):
    hertz = np.repeat([41, 69, 30, 50, 90, 42, 68], 500)
    voltage = 325 * np.sin(2 * np.pi * np.cumsum(hertz) / 6250)
    block, meter = Block(0, voltage, -voltage / 100), CycleMeter(6250)
    whole = CycleMeter(6250).measure(block)
    cut = Cycles.joined([meter.measure(block.cut(start, start + size)) for start in range(0, 3500, size)])
    found = np.round(1 / (whole.end - whole.start))
    assert {41, 69, 50, 42, 68} <= set(found) <= set(range(40, 71))
    assert np.median(whole.watts) == pytest.approx(-528, abs=1)
    np.testing.assert_array_equal([cut.start, cut.known_at], [whole.start, whole.known_at])
    np.testing.assert_allclose(cut.current, whole.current, atol=1e-9)


def clipped(bus, share):
    limit = share * np.abs(bus.current).max()
    return Block(0, bus.voltage, bus.current.clip(-limit, limit), np.flatnonzero(abs(bus.current) >= limit))


@pytest.mark.parametrize(("rate", "hertz"), [(6250, 50), (6250, 60), (1000, 60), (50_000, 50.1)])
@pytest.mark.parametrize("share", [0.95, 0.8])
def test_clipped_crests_are_estimated(rate, hertz, share):
    bus = Bus(1, rate, hertz).linear(9000).linear(1000, lag=40)
    block = clipped(bus, share)
    before = block.current.copy()
    assert CycleMeter(rate).measure(block).watts.mean() == pytest.approx(10_000, rel=0.003)
    assert np.array_equal(block.current, before)


@pytest.mark.parametrize("size", [7, 125, 1000])
def test_block_size_changes_nothing_in_clipped_cycles(size):
    block, meter = clipped(Bus(1).linear(9000).rectifier(200), 0.9), CycleMeter(6250)
    parts = [meter.measure(block.cut(start, min(start + size, 6250))) for start in range(0, 6250, size)]
    np.testing.assert_allclose(Cycles.joined(parts).watts, CycleMeter(6250).measure(block).watts, rtol=1e-9)


def test_a_dimmers_jump_into_a_clipped_crest_adds_no_watts_that_it_lacks():
    bus = Bus(1)
    bus.current += bus.voltage / 100 * (np.sin(2 * bus.phase) < 0)
    assert CycleMeter(6250).measure(clipped(bus, 0.7)).watts.mean() < measure(bus).watts.mean()
