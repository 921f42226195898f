import numpy as np
import pytest
from hypothesis import given, strategies as st

from hil.sim.behaviour import Switching, plan
from hil.sim.model import ApplianceModel
from hil.sim.settings import Mains, Sensor
from tests.sim.rigging import BUNDLED, NOON, bundled, ideal_sensor, play, running, steady_mains

seeds = st.integers(0, 2**70)
rates = st.sampled_from([1000, 3120, 6250, 7682, 50_000])
mainses = st.builds(Mains, voltage=st.floats(100, 240), frequency=st.sampled_from([49.8, 50, 60]))
block_sizes = st.lists(st.integers(0, 3000), max_size=5).map(lambda sizes: [*sizes, 977])


@st.composite
def households(draw):
    timelines = []
    for number, name in enumerate(draw(st.lists(st.sampled_from(BUNDLED), min_size=1, max_size=4))):
        times = sorted(draw(st.lists(st.floats(0, 2), min_size=1, max_size=4)))
        switchings = [Switching(at, k % 2 == 0) for k, at in enumerate(times)]
        timelines.append(plan(f"load {number}", bundled(name), switchings, draw(seeds), 2, time_of_day=NOON))
    return timelines


@given(households(), mainses, rates, st.sampled_from([None, 20]), seeds, block_sizes)
def test_block_size_never_changes_the_samples_or_the_truth(timelines, mains, rate, snr_db, seed, sizes):
    sensor = Sensor(rate=rate, snr_db=snr_db, bits=32)
    whole, cut = (play(timelines, 2, mains, sensor, seed, each) for each in ([10**6], sizes))
    assert np.array_equal(whole.voltage, cut.voltage)
    assert np.array_equal(whole.current, cut.current)
    assert np.array_equal(whole.true("stages"), cut.true("stages"))
    assert np.allclose(whole.true("watts"), cut.true("watts"), rtol=0, atol=1e-8)


def test_blocks_of_one_sample_give_the_same_inrush():
    timelines = [running(name, 0.0131) for name in ("fridge", "led_lamp", "microwave")]
    whole, cut = (play(timelines, 0.05, Mains(), Sensor(), sizes=[size]) for size in (1000, 1))
    assert np.array_equal(whole.current, cut.current)


@given(households(), mainses, rates, seeds, block_sizes)
def test_appliance_energies_add_up_to_the_buses(timelines, mains, rate, seed, sizes):
    signals = play(timelines, 2, mains, ideal_sensor(rate), seed, sizes)
    readings = [signals.between(k / 10, (k + 1) / 10).watts for k in range(20)]
    assert signals.true("watts").sum(axis=1) == pytest.approx(readings, abs=1e-4)


def test_each_tick_yields_a_block_and_a_usage_with_the_appliances_in_name_order():
    screen = plan("B", bundled("display_screen"), [Switching(0.1, True, (0.3,))], 0, 1)
    signals = play([screen, running("fan", 0.2, 0.4, name="A")], 0.5, sizes=[125])
    assert [block.start for block in signals.blocks] == [125 * k for k in range(25)]
    assert [usage.appliances for usage in signals.usages] == [("A", "B")] * 25
    assert np.concatenate([usage.time for usage in signals.usages]) == pytest.approx(np.arange(5) / 10)
    assert signals.true("stages").T.tolist() == [[0, 0, 1, 1, 0], [0, 1, 1, 2, 2]]


@pytest.mark.parametrize("name", BUNDLED)
def test_current_flows_from_the_first_true_edge_to_the_last(name):
    timeline = running(name, 0.1037, 2.0111)
    signals = play([timeline], 8)
    flowing = np.flatnonzero(signals.current) / signals.rate
    assert 0 <= flowing[0] - timeline.edges[0].earliest < 0.001
    assert 0 < timeline.edges[-1].earliest - flowing[-1] < 0.001


def test_a_2_kw_load_sags_the_bus_and_the_other_currents_follow():
    others = [running("incandescent_bulb"), running("led_lamp")]
    signals = play([*others, running("kettle", 2)], 8, steady_mains(impedance=0.4))
    before, after = signals.between(1, 2).voltage.std(), signals.between(7, 8).voltage.std()
    assert before - after == pytest.approx(0.4 * 2000 / 230, rel=0.05)
    bulb, _, led = signals.true("watts").T
    assert bulb[-1] / bulb[15] == pytest.approx((after / before) ** 2, abs=1e-4)
    assert led[-1] / led[15] == pytest.approx(1, abs=1e-4)  # by drawing more current


@pytest.mark.parametrize("rate", [1000, 6250, 50_000])
@pytest.mark.parametrize(("voltage", "frequency"), [(100, 50), (120, 60), (240, 50), (230, 60)])
def test_a_model_rerated_for_the_mains_draws_its_watts_at_any_rate(voltage, frequency, rate):
    names = ["dimmed_lamp", "led_lamp", "microwave", "toaster", "vacuum_cleaner"]
    rerated = [bundled(name).model_copy(update={"rated_voltage": voltage}) for name in names]
    timelines = [running(model, name=name) for name, model in zip(names, rerated, strict=True)]
    signals = play(timelines, 3, steady_mains(voltage, frequency=frequency), ideal_sensor(rate))
    drawn = [sum(run.watts for run in timeline.runs) for timeline in timelines]
    assert signals.true("watts")[-5:].mean(axis=0) == pytest.approx(drawn, rel=0.025)
    assert abs(signals.phasor(signals.voltage)) == pytest.approx(voltage, rel=1e-3)


def test_on_a_lower_voltage_a_heater_draws_less_and_a_converter_the_same():
    timelines = [running("hair_dryer"), running("led_lamp")]
    low, rated = (play(timelines, 1, steady_mains(volts)).true("watts")[-1] for volts in (120, 220))
    assert low / rated == pytest.approx([(120 / 220) ** 2, 1])


def test_a_half_wave_load_draws_its_watts_from_one_polarity():
    model = ApplianceModel(
        rated_voltage=230,
        circuits={"heater": {"kind": "half_wave", "watts": 300}},
        stages=[{"circuits": ["heater"]}],
        variation={"watts": 0},
    )
    steady = play([running(model)], 1).between(0.5, 1)
    assert (steady.watts, steady.power_factor) == pytest.approx((300, 0.5**0.5), rel=0.005)
    assert steady.current.min() > -0.01 * steady.current.max()


def test_a_lagging_motors_current_starts_from_zero_at_any_closing_phase():
    for at in np.linspace(0.1, 0.12, 9):
        current = play([running("vacuum_cleaner", at)], 0.2, sensor=ideal_sensor(50_000)).current
        assert np.abs(np.diff(current)).max() < 0.3 * np.abs(current).max()


@pytest.mark.parametrize("name", ["dimmed_lamp", "led_lamp"])
def test_harmonics_beyond_half_the_rate_do_not_alias(name):
    mains = steady_mains(frequency=60, harmonics={11: 0.05})
    steady = play([running(name)], 4, mains, ideal_sensor(1000)).between(3, 4)
    for signal in (steady.voltage, steady.current):
        spectrum = np.abs(np.fft.rfft(signal))
        assert np.delete(spectrum, slice(None, None, 60)).max() < 1e-4 * spectrum[60]


@pytest.mark.parametrize("rate", [1000, 3125, 50_000])
def test_the_leds_spike_is_seen_at_any_rate(rate):
    for at in np.linspace(0.1, 0.11, 12):
        watts = play([running("led_lamp", at)], 0.5, steady_mains(220), ideal_sensor(rate)).cycle_watts
        assert 3 < watts.max() / watts[-10:].mean() < 10


def test_the_mains_carries_harmonics():
    signals = play([], 1)
    assert signals.harmonics(signals.voltage) == pytest.approx([0.003, 0.009, 0.013], rel=1e-3)


def test_the_mains_wanders_as_much_as_it_is_told_to():
    signals = play([], 1000, Mains(), ideal_sensor(1000))
    phasors = signals.voltage.reshape(-1, 100) @ np.exp(-2j * np.pi * np.arange(100) / 20)
    assert np.std(abs(phasors)) / np.mean(abs(phasors)) == pytest.approx(0.002, rel=0.2)
    assert np.std(np.angle(phasors[1:] / phasors[:-1]) / (2 * np.pi) * 10) == pytest.approx(0.02, rel=0.2)


def test_the_sensor_adds_independent_noise_to_both_channels_and_an_offset():
    true, sensed = play([], 4), play([], 4, sensor=Sensor())
    voltage_noise = sensed.voltage - true.voltage
    assert (voltage_noise.std(), sensed.current.std()) == pytest.approx((0.2, 0.01), rel=0.03)
    assert sensed.current.mean() == pytest.approx(0.05, abs=0.001)
    assert abs(np.corrcoef(voltage_noise, sensed.current)[0, 1]) < 0.03


def test_snr_noise_follows_the_current():
    timelines = [running("kettle", 1, 3)]
    true, sensed = play(timelines, 5), play(timelines, 5, sensor=Sensor(snr_db=20))
    noise = (sensed.current - true.current).reshape(5, -1).std(axis=1)
    assert noise[[0, 2, 4]] == pytest.approx([0.01, true.between(2, 3).current.std() / 10, 0.01], rel=0.04)


def test_the_sensor_has_finite_bits_and_clips_at_its_range():
    current = play([running("kettle")], 1, sensor=Sensor(bits=4, range=8, noise_amps=0.3)).current
    assert set(current) == set(range(-8, 8))


def test_another_seed_gives_other_samples():
    first, other = (play([], 0.1, Mains(), Sensor(), seed) for seed in (0, 1))
    assert not np.allclose(first.voltage, other.voltage, atol=5)
    assert not np.array_equal(first.current, other.current)
