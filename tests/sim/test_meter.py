import numpy as np
import pytest

from hil.messages import Tick
from hil.sim.behaviour import Switching, plan
from hil.sim.meter import MeterAppliance, MeterSupply, SmartMeter, join_watts
from hil.sim.settings import Mains, Sensor
from tests.sim.rigging import BUNDLED, bundled, play, running, steady_mains


def read(timelines, count, mains, period=6, sensor=None):
    """The meter's watts, and the true ones by appliance."""
    supplied = MeterSupply(mains, period, timelines, 0).energise(Tick(0, count))
    draws = [MeterAppliance(timeline, mains, period).draw(supplied) for timeline in timelines]
    measured = SmartMeter(sensor or Sensor(), 0).measure(join_watts(period, supplied, draws))
    return measured.watts, np.hstack([draw.usage.watts for draw in draws])


def from_waveform(timelines, count, mains):
    return play(timelines, 6 * count, mains).true("watts").reshape(count, 60, -1).mean(axis=1)


@pytest.mark.parametrize("name", BUNDLED)
def test_both_renderers_give_a_model_the_same_energy(name):
    timelines, mains = [running(name, 1.7, 56.3)], Mains()
    assert read(timelines, 10, mains)[1].sum() == pytest.approx(
        from_waveform(timelines, 10, mains).sum(), rel=0.01
    )


@pytest.mark.parametrize("voltage", [120, 230])
def test_they_agree_on_each_reading_despite_sag_inrush_and_edges_within_it(voltage):
    spells = {
        "fridge": (5.9, 20.2),
        "kettle": (4.4, 8.1),
        "led_lamp": (3.3, 14.5),
        "microwave": (7.2, 19.9),
        "vacuum_cleaner": (11.5, 12.9),
    }
    timelines = [running(name, *times) for name, times in spells.items()]
    mains = Mains(voltage=voltage, impedance=2)
    meter, waveform = read(timelines, 4, mains)[1], from_waveform(timelines, 4, mains)
    assert meter.sum(axis=0) == pytest.approx(waveform.sum(axis=0), rel=0.01)
    # The meter takes an inrush's mean over closing phases, which is worth a joule or so.
    assert meter == pytest.approx(waveform, rel=0.01, abs=0.25)


def test_the_meter_adds_its_noise_and_rounds_to_its_resolution():
    sensor = Sensor(period=6, noise_watts=6, noise_share=0.004, resolution=2)
    shown, true = read([running("kettle", 0)], 2000, steady_mains(drift=0), sensor=sensor)
    assert np.std(shown - true[:, 0]) == pytest.approx(10, rel=0.06)
    assert not (shown % 2).any()


def test_the_mains_drifts_over_hours_and_a_heater_follows_it():
    watts = read([running("kettle", 0)], 288, Mains(), period=600)[1]
    assert 0.012 < watts.std() / watts.mean() < 0.028


def test_a_thermostat_cycles_with_true_edges_until_it_is_switched_off():
    edges = running("fridge", 10, 40_000).edges
    assert [edge.direction for edge in edges] == ["on", "off"] * (len(edges) // 2)
    spans = np.diff([edge.earliest for edge in edges])[:-1]
    assert (spans[::2].mean(), spans[1::2].mean()) == pytest.approx((1000, 1900), rel=0.15)
    assert spans[::2].std() > 50
    assert 40_000 - 3000 < edges[-1].earliest <= 40_000


def dishwasher(*switchings):
    return plan("D", bundled("dishwasher"), switchings, 0, 1e5).changes


def test_a_programme_ends_by_itself_and_can_start_again():
    stages = [*(step.stage for step in bundled("dishwasher").programme_steps), 0]
    assert [change.stage for change in dishwasher(Switching(0, True), Switching(9000, True))] == 2 * stages


def test_switching_off_cuts_a_programme_short():
    last = dishwasher(Switching(0, True), Switching(1000, False))[-1]
    assert (last.at, last.stage) == (1000, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"programme": [{"steps": [{"stage": 4, "lasts": 5}]}]}, "each stage from 1 to 3"),
        ({"thermostat": {"runs": 60, "rests": 60}}, "sets all the times"),
        ({"stages": [{"circuits": [name]} for name in ("pump", "drain", "heater")]}, "more watts"),
        ({"use": [{"between": ["7pm", "23:00"]}]}, "time of day"),
        ({"always_on": True}, "no `use`"),
    ],
)
def test_a_programme_that_makes_no_sense_is_refused(change, message):
    model = bundled("dishwasher")
    with pytest.raises(ValueError, match=message):
        model.model_validate(model.model_dump() | change)
