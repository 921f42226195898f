import numpy as np
import pytest
from hypothesis import given, strategies as st

import hil
from hil.messages import Gap
from tests.signals import Bus, assert_edges


def decay(bus, start, seconds):
    return bus.on(start) * np.exp(-np.maximum(bus.time - start, 0) / seconds)


@pytest.mark.parametrize(("rate", "hertz", "volts"), [(6250, 50, 230), (1000, 60, 120), (50_000, 60, 100)])
def test_a_switching_is_found_within_a_tenth_of_a_second(rate, hertz, volts):
    bus = Bus(3, rate, hertz, volts)
    edges = bus.linear(40 * bus.on(1, 2)).edges()
    assert_edges(edges, ("on", 1), ("off", 2), within=0.01)
    assert [edge.delta_watts for edge in edges] == pytest.approx([40, -40], abs=1.5)
    assert all(0 < edge.detected_at - edge.time <= 0.1 for edge in edges)


@given(size=st.integers(60, 20_000))
def test_block_size_never_changes_the_edges(size):
    bus = Bus(7)
    bus.linear(900 * bus.on(0.5, 4) + 600 * decay(bus, 0.5, 0.1)).rectifier(5 * bus.on(1.6))
    bus.linear(400 * (bus.ramp(2.9, 3.5) - bus.ramp(5.5, 6)))
    whole, cut = bus.edges(bus.blocks(10**6)), bus.edges(bus.blocks(size))
    assert len(whole) == 5
    assert [(edge.direction, edge.detected_at) for edge in cut] == [
        (e.direction, e.detected_at) for e in whole
    ]
    assert [edge.time for edge in cut] == pytest.approx([edge.time for edge in whole], abs=1e-6)


@pytest.mark.parametrize("seconds", [0.03, 0.1, 0.4, 2])
def test_an_inrush_decay_is_no_off_edge(seconds):
    bus = Bus(8)
    assert_edges(bus.linear(300 * bus.on(1) + 900 * decay(bus, 1, seconds)).edges(), ("on", 1))


def test_a_start_winding_dropping_out_is_no_off_edge():
    bus = Bus()
    bus.linear(60 * bus.on(1, 4), lag=50).linear(1600 * bus.on(1, 1.4), lag=15)
    assert_edges(bus.edges(), ("on", 1), ("off", 4))


@pytest.mark.parametrize("seconds", [0.5, 1, 3])
def test_a_slow_run_up_is_no_off_edge(seconds):
    bus = Bus(8)
    bus.linear(bus.on(1) * (1200 - 400 * bus.ramp(2.5, 2.5 + seconds)), lag=20)
    assert_edges(bus.edges(), ("on", 1))


@pytest.mark.parametrize("runs", [3, 4, 5])
def test_a_slow_run_up_is_no_noise_that_hides_the_stop(runs):
    bus = Bus(15)
    run_up = 3.5 * np.exp(-3 * ((bus.time - 8) / 1.9) ** 2)
    bus.linear(500 * bus.on(8, 8 + runs) * (1 + run_up) * bus.flutter(0.007), lag=35)
    assert_edges(bus.edges(), ("on", 8), ("off", 8 + runs))


def test_a_start_that_rises_before_it_falls_is_no_noise_either():
    bus = Bus(15)
    watts = np.interp(bus.time - 8, [0, 1.2, 1.85], [300, 1400, 500])
    assert_edges(bus.linear(watts * bus.on(8, 12.2) * bus.flutter(0.003)).edges(), ("on", 8), ("off", 12.2))


def test_a_step_that_has_just_begun_is_no_soft_start():
    bus = Bus(150)
    age = (bus.time - 4) % 5.0613  # each start falls elsewhere between the looks for a soft one
    starts = bus.linear(500 * (bus.time > 4) * (age < 1)).edges()[::2]
    assert [edge.delta_watts for edge in starts] == pytest.approx([500] * 29, rel=0.02)


def test_no_luck_with_the_noise_hides_an_edge_that_closely_follows_another():
    bus = Bus(191.2)
    age = np.where(bus.time < 1, np.inf, (bus.time - 1) % 1.9037)
    bus.rectifier(11 * (age < 1.2) + 5 * (age < 1.43))
    assert [edge.direction for edge in bus.edges()] == ["on", "off", "off"] * 100


def test_an_off_edge_soon_after_an_unlike_start_of_its_size_is_no_inrush():
    bus = Bus(4)
    bus.linear(650 * bus.on(0, 2.6)).linear(450 * bus.on(2)).rectifier(230 * bus.on(2))
    assert_edges(bus.edges(), ("on", 2), ("off", 2.6))


def test_a_lamp_going_off_soon_after_a_slightly_larger_start_is_no_inrush():
    bus = Bus(4)
    assert_edges(bus.linear(45 * bus.on(0, 2.7) + 51 * bus.on(2)).edges(), ("on", 2), ("off", 2.7))


def test_a_small_start_within_a_second_of_a_large_one_is_found():
    bus = Bus(4)
    assert_edges(bus.linear(1000 * bus.on(2) + 40 * bus.on(2.8)).edges(), ("on", 2), ("on", 2.8))


def test_a_short_burst_keeps_its_off_edge():
    bus = Bus(3)
    assert_edges(bus.linear(1500 * bus.on(1, 1.25)).edges(), ("on", 1), ("off", 1.25))


@pytest.mark.parametrize("seconds", [0.2, 0.5, 0.9])
def test_a_fade_is_one_edge_each_way(seconds):
    bus = Bus(9)
    bus.linear(100 * (bus.ramp(2, 2 + seconds) - bus.ramp(6, 6 + seconds)))
    edges = bus.edges()
    assert_edges(edges, ("on", 2), ("off", 6), within=seconds)
    assert edges[1].delta_watts == pytest.approx(-100, rel=0.05)


def test_a_ramp_that_stumbles_is_one_edge():
    bus = Bus(4)
    bus.linear(230, lag=70).linear(1300 * bus.ramp(2, 2.5) - 250 * bus.on(2.2, 2.26))
    assert_edges(bus.edges(), ("on", 2), within=0.06)


def test_flicker_makes_no_edge():
    bus = Bus(20)
    assert bus.linear(100 * (1 + 0.1 * np.sin(2 * np.pi * 8.8 * bus.time)) * bus.flutter(0.03)).edges() == []


def test_a_lamp_shows_in_the_harmonics_of_a_load_that_hides_its_power():
    bus = Bus()
    bus.linear(1500 * bus.flutter(0.006)).rectifier(5 * bus.on(2, 4))
    assert_edges(bus.edges(), ("on", 2), ("off", 4), within=0.05)


def test_a_restless_laptop_switches_on_and_off_only():
    bus = Bus(30)
    bursts = (bus.time % 1.7 < 0.15) & (bus.time > 3)
    bus.rectifier(bus.on(1, 28) * (30 * bus.flutter(0.04) * bus.flutter(0.06, 0.7) + 14 * bursts))
    assert_edges(bus.edges(), ("on", 1), ("off", 28))


def variation_laptop(bus):
    knots = np.arange(0, bus.time[-1] + 0.2, 0.2)
    vary = np.interp(bus.time, knots, bus.rng.normal(1, 0.1, len(knots)))
    return bus.rectifier(40 * vary * bus.flutter(0.04), (1, 0.87, 0.65, 0.4, 0.17, 0.02, -0.06), lead=0.2)


@pytest.mark.parametrize("seed", range(5))
def test_a_lamp_shows_beside_a_restless_laptop(seed):
    bus = Bus(seed=seed)
    assert_edges(variation_laptop(bus).rectifier(5 * bus.on(2.5, 4.5)).edges(), ("on", 2.5), ("off", 4.5))


def test_a_laptop_stays_restless_across_other_appliances_edges():
    bus = Bus(32)
    edges = variation_laptop(bus).linear(600 * (bus.time % 2 > 1) * bus.on(2, 31.5)).edges()
    assert_edges(edges[:-1], *(("on" if time % 2 else "off", time) for time in range(3, 32)))


@pytest.mark.parametrize("depth", [0.03, 0.1, 0.4])
def test_a_sag_makes_no_edge(depth):
    bus = Bus()
    bus.sag -= depth * bus.on(2, 3.5)
    assert_edges(bus.linear(2000).rectifier(80).linear(40 * bus.on(5)).edges(), ("on", 5))


def test_a_step_is_not_hidden_by_the_sag_that_it_causes():
    bus = Bus(4)
    bus.sag -= 0.0053 * bus.on(1, 3)  # 3 A through 0.4 ohms
    assert_edges(bus.linear(15_000).linear(700 * bus.on(1, 3)).edges(), ("on", 1), ("off", 3))


def test_a_power_cut_makes_no_edge():
    bus = Bus(4)
    bus.sag -= bus.on(2.003, 2.5)
    assert bus.linear(500).edges() == []


def test_a_jump_in_the_sensors_offset_makes_no_edge():
    bus = Bus(4)
    bus.current += 0.3 * bus.on(1.505) + 0.2 * bus.time
    assert bus.linear(40).edges() == []


def test_a_spike_or_a_burst_of_noise_makes_no_edge():
    bus = Bus()
    bus.linear(50 + 400 * bus.on(1.01, 1.03))
    bus.current += bus.on(3, 4) * bus.rng.normal(0, 1, len(bus.time))
    assert bus.edges() == []


def test_a_change_of_phase_alone_makes_no_edge():
    bus = Bus(4)
    assert bus.linear(20 * bus.on(0, 2), lag=78).linear(20 * bus.on(2), lag=60).edges() == []


def test_a_step_lost_in_one_cycles_noise_shows_in_the_approximation():
    found = 0
    for seed in range(8):
        bus = Bus(seed=seed)
        bus.current += bus.rng.normal(0, 0.3, len(bus.time))
        edges = bus.linear(26 * bus.on(3)).edges()
        found += len(edges) == 1 and abs(edges[0].time - 3) < 0.1
    assert found >= 7


@pytest.mark.parametrize("left", [0.045, 0.06, 0.08])
def test_an_edge_just_before_the_end_is_reported(left):
    bus = Bus(2 + left)
    assert_edges(bus.linear(40 * bus.on(2)).edges(), ("on", 2))


def test_a_change_during_a_gap_makes_no_edge():
    bus = Bus()
    blocks = bus.linear(500 * bus.on(2.5) + 40 * bus.on(4)).blocks(6250)
    blocks[2] = Gap(blocks[2].start, blocks[2].stop, "lost")
    assert_edges(bus.edges(blocks), ("on", 4))


def test_a_step_whose_power_the_noise_hides_gets_its_watts_from_its_harmonics():
    buses = (Bus(3, seed=seed) for seed in range(12))
    found = [bus.linear(1000 * bus.flutter(0.006)).rectifier(5 * bus.on(2)).edges() for bus in buses]
    assert np.median([edge.delta_watts for [edge] in found]) == pytest.approx(5, abs=1)


@pytest.mark.parametrize("seed", range(3))
def test_a_bulb_shows_beside_a_car_and_variable_loads_of_other_shapes(seed):
    bus, times = Bus(40, seed=seed), np.arange(8, 38, 5)
    bus.linear(7000 * bus.flutter(0.001)).rectifier(100 * bus.flutter(0.05, 0.1))
    bus.rectifier(1200 * bus.flutter(0.015, 0.1), (1, -0.2, 0.08, 0, 0, 0, 0))
    bus.linear(sum(45 * bus.on(on, off) for on, off in times.reshape(-1, 2)))
    measured = [edge for edge in bus.edges() if edge.time > 1]  # once the noise is known
    assert_edges(measured, *zip(["on", "off"] * 3, times, strict=True), within=0.05)


@pytest.mark.parametrize("seed", range(6))
def test_a_variable_load_that_stops_moves_along_its_own_noise_and_still_shows(seed):
    bus = Bus(10, seed=seed)
    watts = 40 * bus.flutter(0.04) * bus.flutter(0.1, 0.3) * bus.on(0, 8)
    edges = bus.rectifier(watts, (1, 0.85, 0.7, 0.45, 0.3, 0.1, 0.05), lead=0.07).edges()
    assert_edges([edge for edge in edges if edge.time > 7.9], ("off", 8), within=0.05)


def test_eight_watts_show_on_two_steady_kilowatts():
    bus = Bus()
    assert_edges(bus.linear(2000 + 8 * bus.on(2, 4)).edges(), ("on", 2), ("off", 4))


def test_a_soft_start_of_eight_seconds_is_one_edge():
    bus = Bus(14)
    assert_edges(bus.linear(200 + 7000 * bus.ramp(3, 11)).edges(), ("on", 3), within=0.1)


def test_a_load_that_alternates_from_cycle_to_cycle_hides_nothing():
    bus = Bus()
    alternating = 2000 * (np.floor(bus.phase / (2 * np.pi) + 0.25) % 2)
    assert_edges(bus.linear(alternating + 40 * bus.on(2, 4)).edges(), ("on", 2), ("off", 4), within=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_the_inrush_of_a_motor_that_starts_as_a_heater_stops_is_no_off_edge(seed):
    bus = Bus(8, seed=seed)
    drum = bus.on(4) * (170 + 140 * np.exp(-np.maximum(bus.time - 4, 0) / 0.3))
    drum *= 1 + 0.1 * np.interp(bus.time, np.arange(0, 8.1, 0.1), bus.rng.normal(size=81))
    assert_edges(bus.linear(2000 * bus.on(1, 4)).linear(drum, lag=35).edges(), ("on", 1), ("off", 4))


def test_passing_clouds_make_no_edge_and_hide_no_kettle():
    bus = Bus(30)
    roof = -2500 - 1000 * np.sin(bus.time / 4)
    assert_edges(bus.linear(roof + 2000 * bus.on(12, 20)).edges(), ("on", 12), ("off", 20))


@pytest.mark.parametrize("seed", range(4))
def test_noise_that_stops_with_its_load_is_soon_forgotten(seed):
    bus = Bus(8, seed=seed)
    bus.current += bus.on(0, 5) * bus.rng.normal(0, 0.3, len(bus.time))
    assert_edges(bus.linear(650 * bus.on(0, 5)).rectifier(3 * bus.on(6.5)).edges(), ("off", 5), ("on", 6.5))


def under_clouds(seconds, watts_per_second):
    """Solar panels within a cloud's edge, which is steepest at 10 s."""
    bus = Bus(seconds)
    return bus.linear((-2500 + 4 * watts_per_second * np.tanh((bus.time - 10) / 4)) * bus.flutter(0.001))


@pytest.mark.parametrize("watts_per_second", [-150, 150])
def test_a_small_heater_is_found_within_a_clouds_edge(watts_per_second):
    bus = under_clouds(14, watts_per_second)
    edges = bus.linear(60 * bus.on(9, 12)).edges()
    assert_edges(edges, ("on", 9), ("off", 12))
    assert [edge.delta_watts for edge in edges] == pytest.approx([60, -60], abs=5)


def test_a_second_stage_within_a_clouds_edge_is_no_part_of_the_first_ones_ramp():
    bus = under_clouds(14, 150)
    bus.rectifier(5 * bus.on(9, 12.25) + 11 * bus.on(9.58, 12))
    assert_edges(bus.edges(), ("on", 9), ("on", 9.58), ("off", 12), ("off", 12.25))


def test_an_export_that_a_cloud_turns_into_an_import_is_no_soft_start():
    bus = Bus(20)
    assert not bus.linear(800 * np.tanh((bus.time - 10) / 2) * bus.flutter(0.001)).edges()


@pytest.mark.parametrize("size", [137, 3001])
def test_block_size_never_changes_the_edges_under_clouds(size):
    bus = under_clouds(10, 150)
    bus.linear(60 * bus.on(8, 9))
    whole, cut = bus.edges(bus.blocks(10**6)), bus.edges(bus.blocks(size))
    assert len(whole) == 2
    assert [(edge.detected_at, round(edge.delta_watts, 3)) for edge in cut] == [
        (edge.detected_at, round(edge.delta_watts, 3)) for edge in whole
    ]


def test_one_cycle_of_negative_power_is_no_export_that_hides_a_soft_start():
    bus = Bus(20)
    edges = bus.linear(-400 * bus.on(1, 1.02) + 100 * bus.ramp(8, 16) * bus.flutter(0.02)).edges()
    assert [edge.direction for edge in edges if edge.time > 2] == ["on"]


def test_a_hobs_control_step_is_no_edge():
    bus = Bus()
    alternating = 2000 * (np.floor(bus.phase / (2 * np.pi)) % 2)
    assert not bus.linear(alternating * (1 + 0.01 * bus.on(2, 4))).edges()


def test_a_small_heater_shows_beside_a_large_one_that_follows_the_voltage():
    bus = Bus(10)
    bus.sag = 1 + 0.003 * np.sin(3 * bus.time) + 0.002 * np.sin(11 * bus.time)
    assert_edges(bus.linear(5000 + 60 * bus.on(6, 8)).edges(), ("on", 6), ("off", 8), within=0.1)


def test_a_switch_just_after_a_far_smaller_ramp_is_an_edge_of_its_own():
    bus = Bus(6)
    edges = bus.linear(250 * bus.ramp(2, 3) + 2000 * bus.on(2.9)).edges()
    assert edges[-1].time == pytest.approx(2.9, abs=0.02) and edges[-1].delta_watts > 1800


def test_a_drift_does_not_date_a_larger_step_that_has_just_begun():
    steps = [{"at": 2, "random": {"until": 300, "pause": {"min": 3, "max": 6}}}]
    names = [
        "kettle",
        "fan",
        "toaster",
        "television",
        "incandescent_bulb",
        "vacuum_cleaner",
        "led_lamp",
        "fridge",
    ]
    house = {"appliances": {name: name for name in names}, "steps": steps, "pipeline": {"identifier": "none"}}
    assert hil.run(house, seed=6, traces=False).metrics["event_f1"] == 1
