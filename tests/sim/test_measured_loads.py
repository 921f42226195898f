"""Models against other laboratories' recordings.

The cars are EV-CPW's (Ziyat, Gola, Palmer, Makonin and Popowich), the hob and the air conditioner
HFHAD-C's (TerminusMars), and the phone charger is E. Tabanelli's.
"""

import numpy as np
import pytest
from scipy import signal

from hil.sim.behaviour import Switching, plan
from tests.sim.rigging import bundled, ideal_sensor, play, running, steady_mains

POINTS = 256


class Cycles:
    """A row for each cycle from a rising zero crossing, without the direct current that a clamp loses."""

    def __init__(self, voltage, current, rate):
        voltage, current = voltage - voltage.mean(), current - current.mean()
        smooth = signal.sosfiltfilt(signal.butter(2, 200, fs=rate, output="sos"), voltage)
        before = np.flatnonzero((smooth[:-1] < 0) & (smooth[1:] >= 0))[1:-1]
        starts = before + smooth[before] / (smooth[before] - smooth[before + 1])
        grid = starts[:-1, None] + np.diff(starts)[:, None] * np.arange(POINTS) / POINTS
        self.voltage, self.current = (np.interp(grid, np.arange(len(x)), x) for x in (voltage, current))
        self.watts = (self.voltage * self.current).mean(axis=1)
        self.power_factor = self.watts.mean() / self.voltage.std() / self.current.std()
        turns = np.angle(np.fft.rfft(self.voltage)[:, 1:2]) * np.arange(1, 10)
        phasors = (np.fft.rfft(self.current)[:, 1:10] * np.exp(-1j * turns)).mean(axis=0)
        self.lag, self.shape = -np.degrees(np.angle(phasors[0])), phasors / abs(phasors[0])
        """Harmonics 1 to 9, for each ampere of the first."""
        self.flutter = np.std(self.watts[2:] - self.watts[:-2]) / np.sqrt(2) / self.watts.mean()


def recorded(measured, pattern):
    files = [np.load(path) for path in sorted((measured / "labs").glob(pattern))]
    assert files
    return [Cycles(file["voltage"], file["current"], float(file["rate"])) for file in files]


def simulated(timeline, start=12, stop=15, rate=6400):
    signals = play([timeline], stop, steady_mains(), ideal_sensor(rate)).between(start, stop)
    return Cycles(signals.voltage, signals.current, rate)


def typical(recordings, figure):
    return np.median([getattr(each, figure) for each in recordings], axis=0)


def assert_alike(model, real, shape):
    assert model.power_factor == pytest.approx(typical(real, "power_factor"), abs=0.02)
    assert model.lag == pytest.approx(typical(real, "lag"), abs=1)
    assert 0.5 < model.flutter / typical(real, "flutter") < 2
    assert np.median([np.linalg.norm(model.shape - each.shape) for each in real]) < shape


def test_the_car_charger_is_typical_of_twelve_cars(measured):
    cars = [each for each in recorded(measured, "cars/*.npz") if each.watts.min() > 3000]
    model = simulated(running("ev_charger"), 14, 17)
    assert_alike(model, cars, shape=0.04)
    odd = np.median([abs(each.shape[2:7:2]) for each in cars], axis=0)
    assert abs(model.shape[2:7:2]) == pytest.approx(odd, abs=0.005)


def test_set_low_the_car_charger_leads_as_a_car_at_the_end_of_its_charge_does(measured):
    real = recorded(measured, "cars/lexus-[56].npz")
    commands = [Switching(0, True), Switching(1, True, watts=real[0].watts.mean())]
    model = simulated(plan("car", bundled("ev_charger"), commands, 0, 20), 14, 17)
    assert model.lag == pytest.approx(typical(real, "lag"), abs=1)


@pytest.mark.parametrize("name", ["air_conditioner", "induction_hob"])
def test_a_running_model_has_the_waveform_of_the_clips(measured, name):
    assert_alike(simulated(running(name)), recorded(measured, f"clips/{name}-*.npz"), shape=0.03)


def test_the_hob_conducts_in_every_other_cycle_and_so_its_power_alternates(measured):
    def halves(cycles):
        """The power of four half cycles in turn over their mean, from the largest."""
        watts = (cycles.voltage * cycles.current)[:100].reshape(-1, 4, POINTS // 2).mean(axis=(0, 2))
        return np.roll(watts, -watts.argmax()) / watts.mean()

    def alternation(cycles):
        return abs(cycles.watts[:100:2].mean() / cycles.watts[1:100:2].mean() - 1)

    model = simulated(running("induction_hob"))
    for real in recorded(measured, "clips/induction_hob-*.npz"):
        assert halves(model) == pytest.approx(halves(real), abs=0.05)
        assert alternation(model) == pytest.approx(alternation(real), abs=0.025)


def test_the_phone_charger_has_the_measured_pulse_in_one_half_of_the_cycle(measured):
    model = simulated(running("phone_charger"), 5, 15, rate=4000)
    real = recorded(measured, "steady/SmartPhoneCharger-*.npz")
    for each in real:  # the plug goes in either way round
        each.shape[1::2] *= np.sign(each.shape[1].real)
    assert_alike(model, real, shape=0.15 * np.linalg.norm(model.shape))
    assert model.watts.mean() == pytest.approx(np.mean([each.watts.mean() for each in real]), rel=0.12)


def test_the_phone_charger_starts_with_the_measured_spike_and_waits_as_long(measured):
    def course(watts):
        """The spike's joules, the watts of the first second, and the seconds until it charges."""
        watts = watts[np.argmax(watts > 5) :]
        charging = np.convolve(watts[5:], np.ones(5) / 5, "valid") > 6
        return watts[:2].sum() / 50, watts[5:50].mean(), (7 + np.argmax(charging)) / 50

    real = [course(each.watts) for each in recorded(measured, "starts/SmartPhoneCharger-*.npz")]
    starts = [running("phone_charger", 0.1 + seed / 400, seed=seed) for seed in range(8)]
    model = [course(play([start], 3).cycle_watts) for start in starts]
    assert np.mean(model, axis=0) == pytest.approx(np.mean(real, axis=0), rel=0.2)
