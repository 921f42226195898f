"""The simulated sensor, which adds noise, offset, clipping and finite bits to the true signals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hil.messages import Block, Floats, Integers
from hil.sim.faults.effects import SensorFaults
from hil.sim.faults.kinds import Clipping, Fault, among
from hil.sim.rng import generator
from hil.sim.settings import Sensor

VOLTAGE_RANGE = 500.0


def clipped_samples(block: Block, sensor: Sensor, faults: Sequence[Fault]) -> Integers:
    """Return the indices of the samples at which the current lies at a limit of the sensor."""
    near = 1 - 1e-6  # a recording rounds its samples
    lowest, highest = -near * sensor.range, near * sensor.range * (1 - 2.0 ** (1 - sensor.bits))
    clipped = (block.current <= lowest) | (block.current >= highest)
    for clipping in among(faults, Clipping):
        part = clipping.part(block.start, sensor.rate)
        clipped[part] |= np.abs(block.current[part]) >= near * clipping.amps
    return block.start + np.flatnonzero(clipped)


class Digitiser:
    def __init__(self, sensor: Sensor, frequency: float, seed: int, faults: Sequence[Fault] = ()) -> None:
        self._sensor, self._faults = sensor, SensorFaults(faults, sensor.rate, seed)
        self._clippings = among(faults, Clipping)
        self._voltage_noise = generator(seed, "sensor", "voltage noise")
        self._current_noise = generator(seed, "sensor", "current noise")
        self._recent_totals = np.zeros(round(sensor.rate / frequency))  # of current squared, for one cycle

    def measure(self, true: Block) -> Block:
        sensor, count = self._sensor, len(true.voltage)
        voltage = self._voltage_noise.standard_normal(count)
        voltage *= sensor.noise_volts
        voltage += true.voltage
        current = self._current_noise.standard_normal(count)
        current *= self._noise_amps(true.current)
        current += true.current
        current += sensor.offset
        block = Block(true.start, voltage, current)
        self._faults.disturb(block)
        self._quantise(voltage, VOLTAGE_RANGE)
        self._quantise(current, sensor.range)
        self._faults.clip(block)
        return replace(block, clipped=clipped_samples(block, sensor, self._clippings))

    def _noise_amps(self, current: Floats) -> Floats | float:
        if self._sensor.snr_db is None:
            return self._sensor.noise_amps
        # One running total since the first sample rounds alike however the blocks are cut.
        recent, cycle = self._recent_totals, len(self._recent_totals)
        totals = np.concatenate([recent[:-1], np.cumsum(np.concatenate([recent[-1:], current**2]))])
        self._recent_totals = totals[-cycle:]
        mean_square = (totals[cycle:] - totals[:-cycle]) / cycle
        noise: Floats = np.sqrt(self._sensor.noise_amps**2 + mean_square * 10 ** (-self._sensor.snr_db / 10))
        return noise

    def _quantise(self, signal: Floats, full_scale: float) -> None:
        codes = 2 ** (self._sensor.bits - 1)
        signal *= codes / full_scale
        np.clip(np.rint(signal, out=signal), -codes, codes - 1, out=signal)
        signal *= full_scale / codes
