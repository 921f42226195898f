"""The mains: wandering, distorted, and sagging under what the appliances ask for."""

import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from hil.messages import Block, BusVoltage, Floats, Gap, Tick
from hil.sim.behaviour import Run, Timeline
from hil.sim.faults.effects import GridFaults
from hil.sim.faults.kinds import Fault
from hil.sim.rng import generator, join, knots, wander
from hil.sim.settings import Mains
from hil.sim.wave import ANGLES, Wave

_STEP = 0.1  # seconds between the points at which the wander is worked out
_WANDER = ((10.0, 0.95), (1.0, 0.26), (_STEP, 0.17))  # seconds and weight; the squares add up to 1
_DRIFT_STEP = 1800.0
_DRIFT_ONSET = 600.0  # so that a short run has the voltage that its scenario states


@dataclass(frozen=True, slots=True, eq=False)
class Demand:
    """The `watts` at the rated voltage that a run asks for, at each `time` of its `part` of a block."""

    run: Run
    part: slice
    time: Floats
    watts: Floats


class TimelineCursor:
    """Moves forward through a timeline. `fine` is as for `Run.power`."""

    def __init__(self, timeline: Timeline, fine: bool = True) -> None:
        self._fine = fine
        self._waiting = deque(timeline.runs)
        self._running: list[Run] = []

    def advance(self, time: Floats) -> list[Demand]:
        """Return the demands among the next samples, which are taken at these times."""
        if not len(time):
            return []
        while self._waiting and self._waiting[0].start <= time[-1]:
            self._running.append(self._waiting.popleft())
        self._running = [run for run in self._running if run.stop > time[0]]
        demands = []
        for run in self._running:
            part = slice(*time.searchsorted((run.start, run.stop)))
            if part.start < part.stop:
                demands.append(Demand(run, part, time[part], run.power(time[part], self._fine)))
        return demands


@dataclass(frozen=True, slots=True, eq=False)
class Supplied:
    """The supply's message to the appliances and the bus: one block's voltage, and what each one asks for."""

    bus: BusVoltage
    frequency: float
    """The nominal mains frequency."""
    demands: Mapping[str, Sequence[Demand]]
    measured: Block | Gap | None = None
    """On a rig, the samples of the real appliances."""


class Supply:
    """The simulated mains. It sags by the loads' scheduled power, so that no message flows back."""

    def __init__(
        self,
        mains: Mains,
        rate: float,
        timelines: Sequence[Timeline],
        seed: int,
        faults: Sequence[Fault] = (),
    ) -> None:
        self._faults = GridFaults(faults, rate)
        self._mains, self._rate, self._seed = mains, rate, seed
        self._cursors = {timeline.name: TimelineCursor(timeline) for timeline in timelines}
        self._wave = Wave(mains_cycle(mains), mains.frequency, rate)
        rng = generator(seed, "mains", "phase")
        self._first_phase = rng.random()
        self._swing_speeds = 2 * np.pi / (np.array([15, 30, 60, 120]) * rng.uniform(0.8, 1.2, 4))
        self._swing_angles = rng.uniform(0, 2 * np.pi, 4)

    def energise(self, tick: Tick) -> Supplied:
        """Return the voltage during a tick, with the demands that sagged it."""
        time = np.arange(tick.start, tick.stop, dtype=np.float64) / self._rate
        demands = {name: cursor.advance(time) for name, cursor in self._cursors.items()}
        if not len(time):
            return Supplied(BusVoltage(tick.start, time, time, time), self._mains.frequency, demands)
        coarse = np.array(knots(time, _STEP)) * _STEP
        phase = join(time, coarse, self._phase(coarse))
        rms = join(time, coarse, unloaded_rms(self._mains, self._seed, coarse))
        self._faults.disturb(tick.start, time, phase, rms)
        rms /= sag(self._mains, len(time), demands.values())
        bus = BusVoltage(tick.start, rms * self._wave.at(phase), phase, rms)
        return Supplied(bus, self._mains.frequency, demands)

    def _phase(self, time: Floats) -> Floats:
        """Return the integral of a frequency that swings as a few slow sines do."""
        phase = self._first_phase + self._mains.frequency * time
        hertz = self._mains.frequency_wander * math.sqrt(2 / len(self._swing_speeds))
        for speed, angle in zip(self._swing_speeds, self._swing_angles, strict=True):
            phase += hertz / speed * np.sin(speed * time + angle)
        return phase


def mains_cycle(mains: Mains) -> Floats:
    """Return one cycle of the voltage at `ANGLES`, for a fundamental of one volt rms."""
    cycle: Floats = np.sin(ANGLES)
    for order, share in mains.harmonics.items():
        cycle -= share * np.cos(order * (ANGLES - np.pi / 2))  # flattens the crest, as on real mains
    return math.sqrt(2) * cycle


def unloaded_rms(mains: Mains, seed: int, time: Floats, fine: bool = True) -> Floats:
    """Return the rms voltage without loads. Unless `fine`, it lacks wander that a reading averages out."""
    deviation = np.zeros(len(time))
    for number, (step, weight) in enumerate(_WANDER if fine else _WANDER[:1]):
        deviation += weight * wander((seed, "mains", "wander", number), step, time)
    level = 1 + mains.wander * deviation
    if time[-1] > _DRIFT_ONSET:
        grown = np.clip((time - _DRIFT_ONSET) / _DRIFT_STEP, 0, 1)
        level += mains.drift * grown * wander((seed, "mains", "drift"), _DRIFT_STEP, time)
    return mains.voltage * level


def sag(mains: Mains, samples: int, demands: Iterable[Sequence[Demand]]) -> Floats:
    """Return the ratio of the voltage divider that the impedance forms with the loads."""
    ratio = np.ones(samples)
    for demand in chain.from_iterable(demands):
        volts = mains.voltage if demand.run.circuit.regulated else demand.run.rated_voltage
        ratio[demand.part] += demand.watts * (mains.impedance / volts**2)
    return ratio
