"""Supplies of several lines, how appliances are installed on them, and the current transformer."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import hil
from hil.messages import LINES
from hil.sim.behaviour import Switching, plan
from hil.sim.connection import Connection
from hil.sim.faults.kinds import Sag
from hil.sim.settings import Mains, Sensor
from hil.sources.simulation import Simulation
from tests.signals import Listener
from tests.sim.rigging import BUNDLED, NOON, Signals, bundled, ideal_sensor, play, running, steady_mains

EXACT_METER = Sensor(period=2, noise_watts=0, noise_share=0, resolution=0.001)


class Heard(Listener):
    """What a simulation gives, with `lines` for waveforms."""

    def __init__(self, simulation):
        self._phases = []
        super().__init__(simulation)
        self.true_watts = np.vstack([usage.watts for usage in self.usages] or [[]])
        self.lines = {}
        for line in () if simulation.sensor.period else simulation.mains.lines:
            own = [block for block, phase in zip(self.samples, self._phases, strict=True) if phase == line]
            joined = (
                np.concatenate([getattr(each, name) for each in own]) for name in ("voltage", "current")
            )
            self.lines[line] = Signals(*joined, simulation.sensor.rate, simulation.mains.frequency)

    def on_samples(self, samples, phase):
        super().on_samples(samples, phase)
        self._phases.append(phase)


def hear(timelines, seconds, mains, sensor=None, **more):
    return Heard(Simulation(timelines, mains, sensor or ideal_sensor(), seconds, 0, **more))


def wired(model, connection, mains, commands=None, name="load", seed=0):
    """The timeline of a bundled model that was built for the voltage that it gets there."""
    model = bundled(model).model_copy(update={"rated_voltage": mains.voltage_of(connection)})
    return plan(name, model, commands or [Switching(-100, True)], seed, 1000, connection, NOON)


def volts(signals):
    return signals.phasor(signals.voltage)


@st.composite
def houses(draw):
    phases = draw(st.sampled_from([1, 3, "split"]))
    mains = Mains(
        voltage=draw(st.floats(100, 240 if phases == "split" else 277)),
        frequency=draw(st.sampled_from([50, 60])),
        phases=phases,
        unbalance=0 if phases == 1 else draw(st.floats(0, 0.1)),
    )
    timelines = []
    for number, model in enumerate(draw(st.lists(st.sampled_from(BUNDLED), min_size=1, max_size=4))):
        lines = tuple(sorted(draw(st.sets(st.sampled_from(mains.lines), min_size=1))))
        connection = Connection(lines, across=len(lines) == 2 and draw(st.booleans()))
        start = draw(st.just(-100) | st.floats(0, 1))
        commands = [Switching(start, True), Switching(draw(st.floats(3, 5)), False)]
        timelines.append(
            wired(model, connection, mains, commands, f"load {number}", draw(st.integers(0, 99)))
        )
    return mains, timelines


@given(houses(), st.lists(st.integers(500, 9000), min_size=1, max_size=3))
def test_true_energies_add_up_to_the_lines_on_every_supply_and_wiring(house, sizes):
    mains, timelines = house
    heard = hear(
        timelines, 4, mains, Sensor(**ideal_sensor(2000).model_dump() | {"range": 1000}), block_sizes=sizes
    )
    power = sum(line.voltage * line.current for line in heard.lines.values())
    assert heard.true_watts.sum(axis=1) == pytest.approx(power.reshape(40, -1).mean(axis=1), abs=0.005)


@settings(max_examples=40)
@given(houses())
def test_a_smart_meter_reads_the_sum_of_true_energies_that_agree_with_the_waveforms(house):
    mains, timelines = house
    meter, waveform = (hear(timelines, 4, mains, sensor) for sensor in (EXACT_METER, ideal_sensor()))
    readings = np.concatenate([each.watts for each in meter.samples])
    assert readings == pytest.approx(meter.true_watts.sum(axis=1), abs=0.001)
    # Within 4 s, a restless load's bursts and the closing angle of an inrush do not average out.
    assert meter.true_watts.mean(axis=0) == pytest.approx(waveform.true_watts.mean(axis=0), rel=0.04, abs=1)


@pytest.mark.parametrize("model", ["kettle", "television", "dimmed_lamp", "induction_hob", "solar_inverter"])
@pytest.mark.parametrize(
    ("phases", "lines"), [(3, "L1-L2"), (3, "L1-L3"), (3, "L1 L2 L3"), ("split", "L1-L2")]
)
def test_both_rates_agree_closely_on_a_running_load_however_it_is_wired(model, phases, lines):
    mains = Mains(phases=phases, unbalance=0.03)
    timeline = wired(model, Connection(tuple(lines.replace("-", " ").split()), "-" in lines), mains)
    meter, waveform = (hear([timeline], 6, mains, sensor) for sensor in (EXACT_METER, ideal_sensor()))
    assert meter.true_watts.mean() == pytest.approx(waveform.true_watts.mean(), rel=0.005)


@pytest.mark.parametrize(("phases", "angles"), [(3, [0, -120, 120]), ("split", [0, 180])])
def test_the_lines_follow_one_another_at_their_angles(phases, angles):
    lines = hear([], 1, steady_mains(phases=phases)).lines
    turned = [volts(line) / volts(lines["L1"]) for line in lines.values()]
    assert turned == pytest.approx(np.exp(1j * np.radians(angles)), abs=1e-4)


def test_unbalance_is_the_negative_sequence_over_the_positive():
    phasors = [volts(line) for line in hear([], 1, steady_mains(phases=3, unbalance=0.03)).lines.values()]
    zero, negative, positive = abs(np.fft.fft(phasors)) / 3
    assert (zero, negative, positive) == pytest.approx((0, 0.03 * 230, 230), abs=0.01)


def test_an_unbalanced_split_phase_keeps_its_voltage_across_both_lines():
    lines = hear([], 1, steady_mains(120, phases="split", unbalance=0.05)).lines
    assert [abs(volts(line)) for line in lines.values()] == pytest.approx([126, 114], abs=0.01)


def test_a_sag_on_one_line_leaves_the_others_alone():
    heard = hear([], 2, steady_mains(phases=3), faults=[Sag(at=1, lasts=1, depth=0.3, phase="L2")])
    kept = [abs(volts(line.between(1, 2)) / volts(line.between(0, 1))) for line in heard.lines.values()]
    assert kept == pytest.approx([1, 0.7, 1], abs=1e-4)


def test_a_load_sags_only_its_own_line_and_a_generator_lifts_it():
    mains = steady_mains(phases=3, impedance=0.4)
    places = {"kettle": "L2", "solar_inverter": "L3"}
    heard = hear(
        [wired(name, Connection((line,)), mains, name=name) for name, line in places.items()], 1, mains
    )
    assert heard.lines["L3"].watts < -500
    expected = [230 - 0.4 * line.watts / 230 for line in heard.lines.values()]
    assert [abs(volts(line)) for line in heard.lines.values()] == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize(("phases", "lags"), [(3, [-30, 30]), ("split", [0, 0])])
def test_a_heater_across_two_lines_returns_its_current_through_the_second(phases, lags):
    mains = steady_mains(phases=phases)
    first, second, *rest = hear(
        [wired("kettle", Connection(LINES[:2], True), mains)], 1, mains
    ).lines.values()
    assert first.current == pytest.approx(-second.current, abs=1e-6)
    assert [first.lag, second.lag] == pytest.approx(lags, abs=0.1)
    assert [first.watts, second.watts] == pytest.approx([1000, 1000], rel=0.01)
    assert not any(line.current.any() for line in rest)


@pytest.mark.parametrize("phases", [3, "split"])
def test_a_load_across_two_lines_sags_each_by_its_current(phases):
    mains = steady_mains(phases=phases, impedance=0.4)
    first = hear([wired("kettle", Connection(LINES[:2], True), mains)], 1, mains).lines["L1"]
    assert 230 - abs(volts(first)) == pytest.approx(0.4 * first.watts / 230, rel=0.02)


def test_the_voltage_does_not_clip_at_277_v_with_unbalance_and_a_generators_swell():
    mains = steady_mains(277, phases=3, unbalance=0.1, impedance=10)
    timeline = plan(
        "roof", bundled("solar_inverter").resized(-20_000), [Switching(-99, True)], 0, 1, time_of_day=NOON
    )
    line = hear([timeline], 1, mains, Sensor(noise_volts=0)).lines["L1"]
    assert abs(volts(line)) == pytest.approx(277 * 1.1 * 1.25, rel=1e-3)
    assert line.harmonics(line.voltage) == pytest.approx([0.003, 0.009, 0.013], abs=1e-4)


@settings(max_examples=30)
@given(
    st.floats(-0.5, 0.5),
    st.floats(-20, 20),
    st.sampled_from([(1000, 50), (6250, 50), (50_000, 60)]),
    st.lists(st.integers(0, 3000), max_size=4),
)
def test_the_current_transformer_has_its_gain_and_phase_error_at_any_block_size(gain, lead, rates, sizes):
    rate, frequency = rates
    timelines, mains = [running("hair_dryer", 0)], steady_mains(frequency=frequency)
    erring = ideal_sensor(rate).model_copy(update={"gain_error": gain, "phase_error": lead})
    true, sensed = (play(timelines, 1, mains, sensor) for sensor in (ideal_sensor(rate), erring))
    ratio = np.divide(*(each.phasor(each.between(0.5, 1).current) for each in (sensed, true)))
    assert ratio == pytest.approx((1 + gain) * np.exp(1j * np.radians(lead)), abs=1e-3)
    assert np.array_equal(sensed.true("watts"), true.true("watts"))
    assert np.array_equal(sensed.current, play(timelines, 1, mains, erring, sizes=[*sizes, 977]).current)


def installed(scenario_file, appliance, **more):
    path = scenario_file(**{"appliances": {"A": appliance}, "steps": [], "duration": 3} | more)
    return Heard(Simulation.of(hil.load(path)[0]))


@pytest.mark.parametrize("model", ["fridge", "fan", "microwave", "ev_charger", "air_conditioner", "oven"])
def test_a_running_appliance_has_settled_and_has_no_edge(scenario_file, model):
    heard = installed(scenario_file, {"model": model, "running": True}, duration=2)
    assert not heard.edges
    assert heard.true_watts == pytest.approx(heard.true_watts[-1, 0], rel=0.02)
    assert heard.true_watts[0, 0] == pytest.approx(
        bundled(model).stage_watts[0 if model == "oven" else -1], rel=0.15
    )


@pytest.mark.parametrize(
    ("model", "watts"), [("kettle", 3000), ("ev_charger", 3600), ("solar_inverter", -1000)]
)
def test_resizing_scales_the_whole_start_alike(scenario_file, model, watts):
    common = {"steps": [{"at": 0.5, "turn_on": "A"}], "duration": 14, "mains": {"impedance": 0}}
    usual, resized = (
        installed(scenario_file, {"model": model} | more, **common) for more in ({}, {"watts": watts})
    )
    assert resized.true_watts == pytest.approx(usual.true_watts * watts / bundled(model).watts)


def test_a_generator_is_resized_with_negative_watts(scenario_file):
    with pytest.raises(hil.InputError, match="below 0, since its model generates"):
        installed(scenario_file, {"model": "solar_inverter", "watts": 3000})


def test_a_230_v_model_at_120_v_gets_a_note_unless_it_is_rerated_or_across_both_lines(scenario_file):
    appliances = {
        "wrong": "kettle",
        "rerated": {"model": "kettle", "rated_voltage": 120},
        "across": {"model": "kettle", "phase": "L1-L2"},
    }
    mains, pipeline = {"voltage": 120, "phases": "split"}, {"identifier": "none"}
    result = hil.run(scenario_file(appliances=appliances, mains=mains, steps=[], pipeline=pipeline))
    assert [note.split(";")[0] for note in result.notes] == ["wrong is rated for 230 V, but gets 120 V"]
