"""Simulated appliances on simulated mains, switched as time goes by."""

from typing import NamedTuple

from hil.formats.bundled import bundled
from hil.formats.document import read_document
from hil.messages import Draw, Tick
from hil.sim.appliance import SimulatedAppliance, join_currents
from hil.sim.behaviour import Switching, plan
from hil.sim.model import ApplianceModel
from hil.sim.sensor import Digitiser
from hil.sim.settings import Sensor
from hil.sim.supply import Supply, mains_cycle
from hil.sim.wave import Wave

HORIZON = 7200


class Switched(NamedTuple):
    """A contact moved, `at` seconds on the stand-in's clock."""

    at: float
    appliance: str
    on: bool


class Room:
    def __init__(self, models, mains, seed):
        files = bundled("appliance_models")
        self._models = {name: read_document(files[model], ApplianceModel) for name, model in models.items()}
        self._mains, self._seed = mains, seed
        self._switchings = {name: [] for name in models}
        self.timelines = {name: self._plan(name) for name in models}

    def switch(self, at, name, on):
        self._switchings[name].append(Switching(at, on))
        self.timelines[name] = self._plan(name)
        self._supply = None

    def sample_at(self, rate):
        frequency = self._mains.frequency
        self._rate, self._supply = rate, None
        self._sources = [SimulatedAppliance(timeline, rate) for timeline in self.timelines.values()]
        self._digitiser = Digitiser(Sensor(rate=rate), frequency, self._seed)
        self._wave = Wave(mains_cycle(self._mains), frequency, rate)

    def measure(self, start, stop, voltage_later):
        """Volts and amperes, with the voltage taken `voltage_later` seconds after the current."""
        self._supply = self._supply or Supply(self._mains, self._rate, [*self.timelines.values()], self._seed)
        supplied = self._supply.energise(Tick(start, stop))
        draws = [Draw(source.currents(supplied), None) for source in self._sources]
        block = self._digitiser.measure(join_currents("L1", supplied, draws))
        bus = supplied.lines["L1"]
        later = bus.rms * self._wave.at(bus.phase + voltage_later * self._mains.frequency)
        return block.voltage + later - bus.voltage, block.current

    def _plan(self, name):
        return plan(name, self._models[name], self._switchings[name], self._seed, HORIZON)
