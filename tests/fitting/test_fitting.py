import json
import sys

import numpy as np
import pytest

import hil
from hil.cli import main
from hil.sim.behaviour import Switching, plan
from hil.sim.settings import Mains, Sensor
from tests.sim.rigging import bundled, ideal_sensor, play, running, steady_mains

pytestmark = pytest.mark.usefixtures("flags")
RATE = 4000


@pytest.fixture
def record(tmp_path):
    def write(*timelines, seconds=7, since=0, change=lambda current: current):
        signals = play(list(timelines), seconds, Mains(), Sensor(rate=RATE, offset=0.3)).between(
            since, seconds
        )
        path = tmp_path / "take.npz"
        np.savez(path, voltage=signals.voltage, current=change(signals.current), rate=RATE)
        return path

    return write


def settled(model, mains=None, rate=6250):
    usual = model.model_copy(update={"variation": model.variation.model_copy(update={"watts": 0})})
    return play([running(usual)], 5, mains, ideal_sensor(rate)).between(4, 5)


@pytest.mark.parametrize(
    "name", ["led_lamp", "display_screen", "microwave", "kettle", "fridge", "vacuum_cleaner", "dimmed_lamp"]
)
def test_a_twin_of_a_bundled_model_draws_what_the_model_does(record, name):
    twin, model = hil.fit(record(running(name, 1, 5.5))), bundled(name)
    real, copy = settled(model), settled(twin.model)
    assert not twin.poor
    assert (len(twin.model.stages), len(twin.model.shutdown)) == (len(model.stages), len(model.shutdown))
    assert copy.watts == pytest.approx(real.watts, rel=0.06)
    assert copy.lag == pytest.approx(real.lag, abs=3)
    assert copy.harmonics(copy.current) == pytest.approx(real.harmonics(real.current), abs=0.04)


def test_a_twin_keeps_the_delays_of_its_stages(record):
    screen = plan(
        "s", bundled("display_screen"), [Switching(1, True, (1.9,)), Switching(5, False, (5.4,))], 0, 7
    )
    model = hil.fit(record(screen)).model
    assert model.stages[1].after == pytest.approx(0.9, abs=0.03)
    assert model.shutdown[0].lasts == pytest.approx(0.4, abs=0.03)


@pytest.mark.parametrize("fade", [1, 4])
def test_a_twin_of_a_load_that_winds_down_draws_what_it_held(record, fade):
    def wound_down(current):
        return current * np.interp(np.arange(len(current)) / RATE, [6, 6 + fade], [1, 0])

    (stage,) = hil.fit(record(running("kettle", 1), seconds=13, change=wound_down)).stages
    assert stage.twin.watts == pytest.approx(settled(bundled("kettle")).watts, rel=0.06)


def test_a_twin_starts_with_the_surge_of_its_motor(record):
    (stage,) = hil.fit(record(running("fridge", 1))).stages
    assert stage.recorded.overshoot > 20
    assert stage.twin.overshoot == pytest.approx(stage.recorded.overshoot, rel=0.1)


def test_no_start_of_a_twin_overshoots_where_its_circuits_hand_over(record):
    model = hil.fit(record(running("microwave", 1))).model
    starts = [play([running(model, seed=seed)], 3, sensor=ideal_sensor(RATE)) for seed in range(8)]
    assert all(start.cycle_watts[30:].max() < 1.12 * start.cycle_watts[-1] for start in starts)


def test_a_restless_load_has_a_restless_twin(record):
    model = hil.fit(record(running("laptop", 1), seconds=20)).model
    assert 0.05 < model.circuits[f"stage{len(model.stages)}"].restless < 0.25


@pytest.mark.parametrize(("name", "ratio"), [("led_lamp", 1), ("kettle", (200 / 230) ** 2)])
def test_a_twin_follows_another_mains_as_its_kind_does(record, name, ratio):
    model = hil.fit(record(running(name, 1), seconds=3)).model
    other = settled(model, steady_mains(200, frequency=60), rate=2400)
    assert other.watts / settled(model).watts == pytest.approx(ratio, rel=0.02)


def test_a_standing_load_is_left_out(record):
    twin = hil.fit(record(running("dimmed_lamp", 0), running("incandescent_bulb", 3), since=1.5))
    assert twin.standing_watts == pytest.approx(313, rel=0.05)
    assert settled(twin.model).watts == pytest.approx(settled(bundled("incandescent_bulb")).watts, rel=0.05)
    assert settled(twin.model).power_factor > 0.99


def test_a_half_wave_load_keeps_its_direct_current_but_not_the_offset(record):
    model = bundled("kettle").model_validate(
        {
            "rated_voltage": 230,
            "circuits": {"a": {"kind": "half_wave", "watts": 300}},
            "stages": [{"circuits": ["a"]}],
        }
    )
    twin = hil.fit(record(running(model, 1), seconds=3))
    assert settled(twin.model).current.mean() == pytest.approx(settled(model).current.mean(), rel=0.05)


def test_a_clip_that_starts_before_the_switch_on_is_not_triggered(record):
    with pytest.raises(hil.InputError, match=r"first draws power at 1\.\d s"):
        hil.fit(record(running("kettle", 1), seconds=3), triggered=True)


def test_a_triggered_clip_that_ends_unsettled_says_so(record):
    twin = hil.fit(record(running("vacuum_cleaner", 1), since=1, seconds=1.25), triggered=True)
    assert not twin.poor
    assert "had not settled" in twin.notes[0]


@pytest.mark.parametrize(
    ("loads", "change", "message"),
    [
        ([], np.positive, "nothing switches on"),
        ([("kettle", 1, 4)], np.negative, "--negative reversed"),
        ([("kettle", 1, 2.5), ("dimmed_lamp", 4, 6)], np.positive, "several appliances"),
        ([("kettle", 1, 4), ("dimmed_lamp", 2.5, 6)], np.positive, "several appliances"),
        (
            [("kettle", 1, 6)],
            lambda amps: np.where(abs(np.arange(len(amps)) - 3 * RATE) < 50, np.nan, amps),
            "missing at",
        ),
    ],
)
def test_a_recording_that_is_not_one_switching_is_refused(record, tmp_path, loads, change, message):
    path = record(*(running(*load) for load in loads), change=change)
    with pytest.raises(hil.InputError, match=f"take.npz: .*{message}"):
        hil.fit(path, out=tmp_path / "twin.yaml")
    assert not (tmp_path / "twin.yaml").exists()


def test_the_model_never_replaces_the_recording(record):
    path = record(running("kettle", 1), seconds=2)
    before = path.read_bytes()
    with pytest.raises(hil.InputError, match="the recording itself"):
        hil.fit(path, out=path)
    assert path.read_bytes() == before


@pytest.fixture
def command(monkeypatch, capsys):
    def call(*words):
        monkeypatch.setattr(sys, "argv", ["hil", "fit", *map(str, words)])
        with pytest.raises(SystemExit, match="0"):
            main()
        return capsys.readouterr().out

    return call


def test_a_scenario_plays_the_written_model(record, command, scenario_file, tmp_path):
    printed = command(record(running("hair_dryer", 1, 5)), "--out", tmp_path / "twin.yaml", "--json")
    assert json.loads(printed)["stages"][0]["twin"]["watts"] == pytest.approx(705, rel=0.05)
    assert hil.run(scenario_file(appliances={"IB": "incandescent_bulb", "HD": "twin.yaml"})).verdict == "pass"


def test_a_match_that_is_poor_is_called_so(record, command, tmp_path):
    def mostly_third_harmonic(current):
        return 4 * current**3 / current.max() ** 2 - 2.8 * current

    path = record(running("kettle", 1), since=1, seconds=1.7, change=mostly_third_harmonic)
    assert "The match is poor" in command(path, "--triggered", "--out", tmp_path / "twin.yaml")


def test_measured_appliances_get_close_twins(measured):
    for name in ("fridge_1", "halogen_2", "microwave_1"):
        stages = hil.fit(measured / f"switching/{name}-take1.npz").stages
        assert max(max(stage.waveform_error, stage.envelope_error) for stage in stages) < 0.06


@pytest.mark.parametrize("others", [{}, {"T": {"model": "toaster", "running": True}}])
def test_a_generators_stop_is_not_fitted_as_a_start(others):
    steps = [{"at": 2, "turn_on": "X"}, {"at": 22, "turn_off": "X"}]
    signals = hil.simulate(
        {"sensor": {"rate": 2000}, "appliances": {"X": "solar_inverter", **others}, "steps": steps}
    )
    with pytest.raises(hil.InputError, match=r"seems to generate power, as the rise at 22\.0"):
        hil.fit(hil.Recording(signals.voltage, signals.current, signals.rate, wired_rightly=True))


@pytest.mark.parametrize("stop", [15, 16])
def test_the_end_of_a_long_ramp_is_no_variability(stop):
    steps = [{"at": 1.5, "turn_on": "car"}, {"at": stop, "turn_off": "car"}]
    recording = hil.simulate({"appliances": {"car": "ev_charger"}, "steps": steps})
    last = (recording.voltage * recording.current)[(stop - 1) * 6250 : stop * 6250].mean()
    assert hil.fit(recording).stages[-1].twin.watts == pytest.approx(last, rel=0.02)


def test_a_spark_just_before_the_start_is_no_standing_load(record):
    def sparked(current):
        time = np.arange(len(current)) / RATE
        return current + np.roll(current, -2 * RATE) * 10 * (abs(time - 1.61) < 0.01)

    plain, after = (
        hil.fit(record(running("incandescent_bulb", 2, 6), **given)).stages[0].twin.watts
        for given in ({}, {"change": sparked})
    )
    assert after == pytest.approx(plain, rel=0.02)


def test_a_standing_load_that_stops_meanwhile_is_refused(record):
    with pytest.raises(hil.InputError, match=r"\d+ W of the standing load stop while it runs"):
        hil.fit(record(running("toaster", 0, 4), running("kettle", 2, 6), since=1))


def test_an_edited_model_is_not_replaced(record, tmp_path):
    recording, out = record(running("kettle", 1, 5)), tmp_path / "twin.yaml"
    hil.fit(recording, out=out)
    out.write_text(edited := hil.fit(recording, out=out).text.replace("stage1", "element"))
    with pytest.raises(hil.InputError, match="is not an unedited model"):
        hil.fit(recording, out=out)
    assert out.read_text() == edited


@pytest.mark.parametrize(
    ("model", "standing", "seed", "uncertain"),
    [
        ("microwave", "desktop_computer", 4, False),
        ("incandescent_bulb", "television", 3, False),
        ("display_screen", "standby", 2, True),
    ],
)
def test_a_standing_load_that_drifts_neither_hides_the_stop_nor_counts(model, standing, seed, uncertain):
    def twin(**others):
        steps = [{"at": 3, "turn_on": "own"}, {"at": 11, "turn_off": "own"}]
        scenario = {"appliances": {"own": model, **others}, "steps": steps, "duration": 16}
        return hil.fit(hil.simulate(scenario, seed=seed))

    alone, beside = twin(), twin(other={"model": standing, "running": True})
    assert beside.model.watts == pytest.approx(alone.model.watts, rel=0.1)
    assert not alone.notes and any("load varies" in note for note in beside.notes) == uncertain


def test_a_brief_dip_beside_a_noisy_standing_load_is_no_stop(measured):
    twin = hil.fit(measured / "labs/starts/SmartPhoneCharger-0312_1000.npz")
    assert twin.model.watts == pytest.approx(7, abs=1)


@pytest.mark.parametrize("pattern", [[1, 0, 0, 1], [1, 1, 0, 0], [1, 1, 1, 0], [1, 1, 1, 1, 0, 0]])
def test_a_twin_keeps_a_pattern_of_half_cycles(record, pattern):
    circuit = {"kind": "traced", "watts": 600, "half_cycles": pattern}
    model = hil.ApplianceModel.model_validate(
        {"rated_voltage": 230, "circuits": {"coil": circuit}, "stages": [{"circuits": ["coil"]}]}
    )
    twin = hil.fit(record(running(model, 1, 6)))
    real, copy = (settled(each).between(0, 0.96) for each in (model, twin.model))
    assert not twin.poor
    assert (copy.watts, copy.current.std()) == pytest.approx((real.watts, real.current.std()), rel=0.06)
    assert twin.stages[0].twin.power_factor == pytest.approx(twin.stages[0].recorded.power_factor, abs=0.03)


def test_a_twin_of_a_ramp_that_has_only_just_ended_stays_at_its_top(tmp_path):
    steps = [{"at": 2, "turn_on": "car"}, {"at": 13, "turn_off": "car"}]
    hil.simulate({"appliances": {"car": "ev_charger"}, "steps": steps}, out=tmp_path / "car.npz")
    twin = hil.fit(tmp_path / "car.npz")
    assert twin.stages[-1].twin.overshoot < 1.05 and twin.model.watts > 6800 and not twin.poor
