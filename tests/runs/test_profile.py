"""`hil show`: a model's figures, as Python, the terminal and JSON give them."""

import io
import json

import pytest
from rich.console import Console

import hil
from hil.report.records import profile_json
from hil.report.terminal.profile import show_profile
from tests.sim.rigging import BUNDLED, bundled

PUMP = """
rated_voltage: 400
circuits:
  pump: {kind: traced, watts: 800, lag: 30, harmonics: {5: {share: 0.2}}, overshoot: 3, settles: 1, sway: 0.2}
  heater: {kind: resistive, watts: 1000}
stages: [{circuits: [pump]}, {circuits: [pump, heater], after: AFTER}]
variation: {watts: 0.2}
"""


def pump(folder, after=5):
    (folder / "pump.yaml").write_text(PUMP.replace("AFTER", str(after)))
    return hil.show(folder / "pump.yaml")


def shown(profile, encoding="utf-8"):
    file = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    show_profile(Console(file=file, width=80, markup=False), profile)
    file.seek(0)
    return file.read()


def test_the_figures_are_those_that_the_file_states(tmp_path):
    first, second = pump(tmp_path).stages
    assert (first.watts, second.watts) == pytest.approx((800, 1800), rel=0.005)
    assert (first.lag, first.harmonics[5], first.harmonics[3]) == pytest.approx((30, 0.2, 0), abs=0.005)
    assert (first.amperes, first.power_factor) == pytest.approx((2.355, 0.849), rel=0.005)
    assert (first.overshoot, first.settling_time) == pytest.approx((2.9, 1.23), rel=0.04)
    assert (second.overshoot, second.settling_time) == pytest.approx((1, 0), abs=0.021)


def test_stages_that_are_too_short_or_too_long_are_named(tmp_path):
    assert pump(tmp_path, 0.001).notes == ("Stage 1 is too brief to measure.",)
    long = pump(tmp_path, 86_400)
    assert "cut to that" in long.notes[0] and long.start.time[-1] < 200
    assert hil.show("fan").stages[0].settling_time > 1


def test_a_stage_that_ends_in_its_overshoot_has_not_settled(tmp_path):
    (tmp_path / "fast.yaml").write_text(PUMP.replace("AFTER", "1").replace("overshoot: 3", "overshoot: 90"))
    profile = hil.show(tmp_path / "fast.yaml")
    assert profile.stages[0].settling_time is None and "too late" in shown(profile)


@pytest.mark.parametrize("name", BUNDLED)
def test_every_bundled_model_shows_each_stage_at_its_watts(name):
    profile = hil.show(name)
    stages = json.loads(profile_json(profile))["stages"]
    assert [stage["watts"] for stage in stages] == pytest.approx(bundled(name).stage_watts, rel=0.04)
    assert max(map(len, shown(profile, "ascii").splitlines()[1:])) <= 80


def test_a_generator_a_thermostat_and_a_programme_show_their_course():
    solar, fridge, oven = map(hil.show, ("solar_inverter", "fridge", "oven"))
    assert solar.stages[0].power_factor < -0.99 and abs(solar.stages[0].lag) < 2
    assert solar.start.watts.min() < -3900 and solar.course.watts[0] > 0 > solar.course.watts.sum()
    assert "A day from midnight" in shown(solar) and "▀" in shown(solar)
    assert "runs 17 min, rests 32 min" in shown(fridge)
    assert (fridge.course.watts > 30).mean() == pytest.approx(1000 / 2900, abs=0.07)
    assert oven.course.watts[-1] > 0 and oven.course.time[-1] == pytest.approx(7260, rel=0.05)
    assert hil.show("kettle").course is None


def test_the_hob_is_measured_over_both_of_its_cycles():
    coil = hil.show("induction_hob").stages[1]
    assert len(coil.current) == 256 and coil.power_factor == pytest.approx(0.71, abs=0.015)


@pytest.mark.parametrize(
    ("source", "message"),
    [("kettel", "did you mean 'kettle'"), ("none.yaml", "cannot be read"), ("slow.yaml", "too long to show")],
)
def test_a_model_that_cannot_be_shown_is_refused_with_the_cause(tmp_path, monkeypatch, source, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "slow.yaml").write_text(PUMP.replace("AFTER", "1").replace("sway: 0.2", "course: {9000: 5}"))
    with pytest.raises(hil.InputError, match=message):
        hil.show(source)
