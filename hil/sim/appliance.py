"""Renders one appliance's timeline as the current that it draws, and meters its true watts."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from hil.messages import READING_PERIOD, Block, BusVoltage, Draw, Floats, Usage
from hil.sim.behaviour import Run, Timeline
from hil.sim.circuits import Circuit, Closing, FittedCircuit
from hil.sim.rng import Key
from hil.sim.supply import Demand, Supplied
from hil.sim.wave import ANGLES, Wave

_BROWNOUT_VOLTS = 80  # below this a converter stops making up for the voltage with more current


def unit_cycle(circuit: Circuit) -> Floats | None:
    """Return the circuit's cycle, scaled to draw one watt from one volt."""
    cycle = circuit.cycle()
    return None if cycle is None else cycle / np.mean(math.sqrt(2) * np.sin(ANGLES) * cycle)


def driving_volts(run: Run, rms: Floats) -> Floats | float:
    """Return the voltage at which the circuit, as it conducts now, would draw the watts that it asks for."""
    return np.maximum(rms, _BROWNOUT_VOLTS) if run.circuit.regulated else run.rated_voltage


class SimulatedAppliance:
    """One appliance on the bus, with a submeter of its own."""

    def __init__(self, timeline: Timeline, rate: float) -> None:
        self._name, self._model, self._rate = timeline.name, timeline.model, rate
        self._branches, self._submeter = timeline.connection.branches, Submeter(timeline, rate)
        self._frequency = 0.0  # the nominal one: it only sets which harmonics fit, and the pace of an inrush
        self._waves: dict[str, Wave | None] = {}
        self._closings: dict[tuple[Key, str], Closing] = {}

    def draw(self, supplied: Supplied) -> Draw:
        currents = self.currents(supplied)
        return Draw(currents, self._submeter.read(supplied.lines, currents))

    def currents(self, supplied: Supplied) -> dict[str, Floats]:
        """Return its amperes on each of its lines during one block, or nothing while it is off."""
        if supplied.frequency != self._frequency:
            self._frequency = supplied.frequency
            self._waves = {name: self._wave(circuit) for name, circuit in self._model.circuits.items()}
        currents = {}
        for branch in self._branches if (demands := supplied.demands[self._name]) else ():
            bus = supplied.voltage_of(branch)
            current = currents[branch[0]] = np.zeros(len(bus.voltage))
            for demand in demands:
                current[demand.part] += self._current(demand, bus, branch[0])
            if len(self._branches) > 1:
                current /= len(self._branches)
            if len(branch) > 1:
                currents[branch[1]] = -current
        return currents

    def _wave(self, circuit: Circuit) -> Wave | None:
        cycle = unit_cycle(circuit)
        return None if cycle is None else Wave(cycle, self._frequency, self._rate)

    def _current(self, demand: Demand, bus: BusVoltage, line: str) -> Floats:
        run, time = demand.run, demand.time
        voltage, phase, rms = bus.voltage[demand.part], bus.phase[demand.part], bus.rms[demand.part]
        wave = self._waves[run.name]
        current = demand.watts * (voltage if wave is None else rms * wave.at(phase))
        current /= driving_volts(run, rms) ** 2
        if isinstance(run.circuit, FittedCircuit) and run.circuit.half_cycles:
            current *= run.circuit.bursts(phase - round(run.start * self._frequency))
        if early := time.searchsorted(run.start + run.circuit.inrush_seconds):
            age = time[:early] - run.start
            inrush = run.circuit.inrush(self._closing(run, line, age[0], phase[0]), age)
            current[:early] += run.watts / run.rated_voltage**2 * rms[:early] * inrush
        return run.interrupt(time, current)

    def _closing(self, run: Run, line: str, age: float, phase: float) -> Closing:
        """Return how the run's contact closed, worked out at its first sample and kept for later blocks."""
        if (run.key, line) not in self._closings:
            angle = math.tau * ((phase - age * self._frequency) % 1)
            self._closings[run.key, line] = Closing(angle, math.tau * self._frequency, 1 / self._rate)
        return self._closings[run.key, line]


def join_currents(line: str, supplied: Supplied, draws: Sequence[Draw]) -> Block:
    """Return a line's true voltage and total current, added in the order given."""
    bus = supplied.lines[line]
    current = np.zeros(len(bus.voltage))
    for draw in draws:
        if line in draw.currents:
            current += draw.currents[line]
    return Block(bus.start, bus.voltage, current)


class TrueUsage:
    """Builds an appliance's true `Usage` from its watts and its timeline's stages."""

    def __init__(self, timeline: Timeline, period: float) -> None:
        self._name, self._period, self._generates = timeline.name, period, timeline.model.watts < 0
        self._change_times = np.array([change.at for change in timeline.changes])
        self._stages = np.array([0, *(change.stage for change in timeline.changes)], dtype=np.int64)

    def of(self, time: Floats, watts: Floats) -> Usage:
        """Return the readings that start at these times, each with the stage at its middle."""
        stages = self._stages[self._change_times.searchsorted(time + self._period / 2, side="right")]
        if self._generates:  # it is off while there is no light
            stages = stages * (watts < 0)
        return Usage(time, self._period, (self._name,), watts[:, None], stages[:, None])


class Submeter:
    def __init__(self, timeline: Timeline, rate: float) -> None:
        self._usage = TrueUsage(timeline, READING_PERIOD)
        self._samples_per_reading = rate * READING_PERIOD
        self._reading = 0
        self._carried = 0.0  # the sum of v * i so far in the unfinished reading

    def read(self, lines: Mapping[str, BusVoltage], currents: Mapping[str, Floats]) -> Usage:
        """Return the readings that end within this block."""
        first, bus = self._reading, next(iter(lines.values()))
        self._reading = int(bus.stop / self._samples_per_reading) + 1
        while round(self._reading * self._samples_per_reading) > bus.stop:
            self._reading -= 1
        numbers = np.arange(first, self._reading + 1, dtype=np.float64)
        time = numbers[:-1] * READING_PERIOD
        if not (currents or self._carried):
            return self._usage.of(time, np.zeros(len(time)))
        power = np.zeros(len(bus.voltage) + 1)  # one spare, as the unfinished reading may be empty
        for line, current in currents.items():
            power[:-1] += lines[line].voltage * current
        return self._usage.of(time, self._mean_watts(numbers, bus.start, power))

    def _mean_watts(self, numbers: Floats, start: int, power: Floats) -> Floats:
        """Return the mean watts of each of these readings but the last, which is unfinished."""
        bounds = np.rint(numbers * self._samples_per_reading).astype(np.intp)
        sums = np.add.reduceat(power, np.maximum(bounds - start, 0))
        sums[0] += self._carried
        self._carried = sums[-1]
        return sums[:-1] / np.diff(bounds)
