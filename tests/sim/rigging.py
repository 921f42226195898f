"""Plays timelines through the simulator's actors, and measures the result as a power analyser would."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML

from hil.sim.behaviour import Switching, plan
from hil.sim.model import ApplianceModel
from hil.sim.settings import Mains, Sensor
from hil.sources.simulation import Simulation
from tests.signals import Listener

FOLDER = Path(__file__).parents[2] / "appliance_models"
NOON = 43_200
BUNDLED = sorted(path.stem for path in FOLDER.glob("*.yaml"))


@cache
def bundled(name):
    return ApplianceModel.model_validate(YAML(typ="safe").load(FOLDER / f"{name}.yaml"))


def ideal_sensor(rate=6250):
    return Sensor(rate=rate, noise_amps=0, noise_volts=0, offset=0, bits=32)


def steady_mains(voltage=230, **changes):
    return Mains(**{"voltage": voltage, "impedance": 0, "wander": 0, "frequency_wander": 0} | changes)


def running(model, start=0.1, stop=None, seed=0, name=None):
    """The timeline of one start of a model, or of the bundled model of that name."""
    if isinstance(model, str):
        name, model = name or model, bundled(model)
    switchings = [Switching(start, True), *([Switching(stop, False)] if stop else [])]
    return plan(name or "load", model, switchings, seed, duration=1e6, time_of_day=NOON)


@dataclass
class Signals:
    voltage: np.ndarray
    current: np.ndarray
    rate: float
    frequency: float = 50
    blocks: tuple = ()
    usages: tuple = ()

    def between(self, start, stop):
        part = slice(round(start * self.rate), round(stop * self.rate))
        return Signals(self.voltage[part], self.current[part], self.rate, self.frequency)

    def true(self, field):
        """Readings by appliances."""
        return np.vstack([getattr(usage, field) for usage in self.usages])

    @property
    def watts(self):
        return np.mean(self.voltage * self.current)

    @property
    def power_factor(self):
        return self.watts / np.std(self.voltage) / np.sqrt(np.mean(self.current**2))

    @property
    def cycle_watts(self):
        cycle = round(self.rate / self.frequency)
        return (self.voltage * self.current)[: len(self.voltage) // cycle * cycle].reshape(-1, cycle).mean(1)

    def phasor(self, signal, order=1):
        turns = order * self.frequency * np.arange(len(signal)) / self.rate
        return np.sqrt(2) * np.mean(signal * np.exp(-2j * np.pi * turns))

    @property
    def lag(self):
        return np.degrees(np.angle(self.phasor(self.voltage) / self.phasor(self.current)))

    def harmonics(self, signal, orders=(3, 5, 7)):
        return [abs(self.phasor(signal, order) / self.phasor(signal)) for order in orders]


def play(timelines, seconds, mains=None, sensor=None, seed=0, sizes=(20_000,)):
    mains, sensor = mains or steady_mains(), sensor or ideal_sensor()
    ordered = sorted(timelines, key=lambda timeline: timeline.name)
    heard = Listener(Simulation(ordered, mains, sensor, seconds, seed, block_sizes=sizes))
    blocks, usages = heard.samples, heard.usages
    voltage, current = (np.concatenate([getattr(b, name) for b in blocks]) for name in ("voltage", "current"))
    return Signals(voltage, current, sensor.rate, mains.frequency, tuple(blocks), tuple(usages))
