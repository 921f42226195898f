"""Simulated appliances on simulated mains, switched as time goes by."""

from dataclasses import replace
from typing import NamedTuple

from hil.formats.bundled import bundled
from hil.formats.document import read_document
from hil.messages import Block, Draw, Tick
from hil.sim.appliance import SimulatedAppliance, join_currents
from hil.sim.behaviour import Switching, plan
from hil.sim.connection import ON_L1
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
    def __init__(self, models, mains, seed, connections):
        files = bundled("appliance_models")
        self._models = {name: read_document(files[model], ApplianceModel) for name, model in models.items()}
        self._mains, self._seed, self._connections = mains, seed, connections
        self.lines = mains.lines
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
        self._digitisers = {
            line: Digitiser(Sensor(rate=rate), frequency, self._seed, (), line) for line in self.lines
        }
        self._wave = Wave(mains_cycle(self._mains), frequency, rate)

    def measure(self, start, stop, lags):
        """Each line's block. `lags` has the seconds by which a line's voltage or current is taken late."""
        self._supply = self._supply or Supply(self._mains, self._rate, [*self.timelines.values()], self._seed)
        supplied, blocks = self._supply.energise(Tick(start, stop)), {}
        for line, digitiser in self._digitisers.items():
            voltage = self._later(supplied, lags.get((line, "voltage"))).lines[line].voltage
            later = self._later(supplied, lags.get((line, "current")))
            draws = [Draw(source.currents(later), None) for source in self._sources]
            blocks[line] = digitiser.measure(Block(start, voltage, join_currents(line, later, draws).current))
        return blocks

    def _later(self, supplied, seconds):
        """The supply a moment later, worked out afresh and not interpolated."""
        lines = dict(supplied.lines)
        for line, bus in lines.items() if seconds else ():
            phase = bus.phase + seconds * self._mains.frequency
            lines[line] = replace(bus, voltage=bus.rms * self._wave.at(phase), phase=phase)
        return replace(supplied, lines=lines)

    def _plan(self, name):
        connection = self._connections.get(name, ON_L1)
        return plan(name, self._models[name], self._switchings[name], self._seed, HORIZON, connection)
