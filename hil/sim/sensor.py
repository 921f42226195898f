"""The simulated sensor, which adds noise, offset, clipping and finite bits to the true signals."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hil.messages import LINES, Block, Floats, Integers
from hil.sim.faults.effects import SensorFaults
from hil.sim.faults.kinds import Clipping, Fault, among
from hil.sim.rng import generator
from hil.sim.settings import Sensor

_VOLTAGE_RANGE, _RANGED_FOR = 500.0, 240.0  # a sensor for a higher mains has as much more range


def clipped_samples(block: Block, sensor: Sensor, faults: Sequence[Fault]) -> Integers:
    """Return the indices of the samples at which the current lies at a limit of the sensor."""
    near = 1 - 1e-6  # a recording rounds its samples
    lowest, highest = -near * sensor.range, near * sensor.range * (1 - 2.0 ** (1 - sensor.bits))
    clipped = (block.current <= lowest) | (block.current >= highest)
    for clipping in among(faults, Clipping):
        part = clipping.part(block.start, sensor.rate)
        clipped[part] |= np.abs(block.current[part]) >= near * clipping.amps
    return block.start + np.flatnonzero(clipped)


class CurrentTransformer:
    """A first-order filter that has the sensor's gain and phase error at the mains frequency.

    A lead is a high-pass, as a core's magnetising current makes it, so it shrinks with the harmonic's order.
    """

    def __init__(self, sensor: Sensor, frequency: float) -> None:
        turn, error = math.tau * frequency / sensor.rate, math.radians(sensor.phase_error)
        zeros, delay = np.array([1.0, -1.0 if error > 0 else 0.0]), np.exp(-1j * turn * np.arange(2))
        slope = math.tan(np.angle(zeros @ delay) - error)
        self._poles = np.array([1, -slope / (math.sin(turn) + slope * math.cos(turn))])
        self._zeros = zeros * (1 + sensor.gain_error) * abs(self._poles @ delay / (zeros @ delay))
        self._state = np.zeros(1)

    def transform(self, current: Floats) -> Floats:
        if not self._poles[1] or not len(current):
            return current if self._zeros[0] == 1 else current * self._zeros[0]
        from scipy.signal import lfilter  # slow to import

        measured: Floats
        measured, self._state = lfilter(self._zeros, self._poles, current, zi=self._state)
        return measured


class Digitiser:
    """One line's sensor."""

    def __init__(
        self,
        sensor: Sensor,
        frequency: float,
        seed: int,
        faults: Sequence[Fault] = (),
        line: str = LINES[0],
        volts: float = 0,
    ) -> None:
        own = () if line == LINES[0] else (line,)  # L1's noise is the same on every kind of supply
        self._sensor, self._faults = sensor, SensorFaults(faults, sensor.rate, seed, own)
        self._clippings, self._transformer = among(faults, Clipping), CurrentTransformer(sensor, frequency)
        self._voltage_range = _VOLTAGE_RANGE * max(volts / _RANGED_FOR, 1)
        self._voltage_noise = generator(seed, "sensor", *own, "voltage noise")
        self._current_noise = generator(seed, "sensor", *own, "current noise")
        self._recent_totals = np.zeros(round(sensor.rate / frequency))  # of current squared, for one cycle

    def measure(self, true: Block) -> Block:
        sensor, count = self._sensor, len(true.voltage)
        voltage = self._voltage_noise.standard_normal(count)
        voltage *= sensor.noise_volts
        voltage += true.voltage
        current = self._current_noise.standard_normal(count)
        current *= self._noise_amps(true.current)
        current += self._transformer.transform(true.current)
        current += sensor.offset
        block = Block(true.start, voltage, current)
        self._faults.disturb(block)
        self._quantise(voltage, self._voltage_range)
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
