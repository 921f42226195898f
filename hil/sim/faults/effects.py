"""Applies faults to the mains, the contacts and the sensor's signals. Arrays are changed in place."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hil.messages import Block, Floats
from hil.sim.behaviour import Run, Timeline
from hil.sim.faults.kinds import (
    Clipping,
    ContactBounce,
    Fault,
    FrequencyDrift,
    NoiseBurst,
    OffsetDrift,
    Sag,
    among,
    clock_speed,
)
from hil.sim.rng import Key, generator


class GridFaults:
    def __init__(self, faults: Sequence[Fault], rate: float) -> None:
        self._rate, self._sags, self._drifts = rate, among(faults, Sag), among(faults, FrequencyDrift)

    def sag(self, line: str, start: int, rms: Floats) -> None:
        for sag in self._sags:
            if sag.phase in (None, line):
                rms[sag.part(start, self._rate)] *= 1 - sag.depth

    def drift(self, time: Floats, phase: Floats) -> None:
        for drift in self._drifts:
            grown = drift.grown(time)
            phase += drift.hertz * grown * (time - drift.at - grown * drift.lasts / 2)  # the ramp's integral


class SensorFaults:
    def __init__(self, faults: Sequence[Fault], rate: float, seed: int, line: Key = ()) -> None:
        self._rate, self._drifts, self._clippings = rate, among(faults, OffsetDrift), among(faults, Clipping)
        self._bursts = [
            (
                burst,
                generator(*burst.key(seed), *line, "voltage"),
                generator(*burst.key(seed), *line, "current"),
            )
            for burst in among(faults, NoiseBurst)
        ]

    def disturb(self, block: Block) -> None:
        for burst, on_voltage, on_current in self._bursts:
            part = burst.part(block.start, self._rate)
            count = len(block.current[part])
            block.voltage[part] += burst.volts * on_voltage.standard_normal(count)
            block.current[part] += burst.amps * on_current.standard_normal(count)
        for drift in self._drifts:
            time = np.arange(block.start, block.stop, dtype=np.float64) / self._rate
            block.current[:] += drift.amps * drift.grown(time)

    def clip(self, block: Block) -> None:
        for clipping in self._clippings:
            current = block.current[clipping.part(block.start, self._rate)]
            np.clip(current, -clipping.amps, clipping.amps, out=current)


def disturbed(timeline: Timeline, faults: Sequence[Fault]) -> Timeline:
    bounces = [fault for fault in among(faults, ContactBounce) if fault.appliance in (None, timeline.name)]
    speed = clock_speed(faults)
    if speed == 1 and not bounces:
        return timeline
    runs = (_bouncing(replace(run, slowness=run.slowness * speed), bounces) for run in timeline.runs)
    return replace(timeline, runs=tuple(runs))


def _bouncing(run: Run, bounces: Sequence[ContactBounce]) -> Run:
    """Return the run with its bounces. The current first flows and first stops at the true edges."""
    breaks: list[float] = []
    stop = run.stop
    for bounce in bounces:
        if bounce.at <= run.start < bounce.until:
            breaks += _chatter(run, "closing", run.start, bounce)
        if bounce.at <= run.stop < bounce.until:
            *toggles, last = _chatter(run, "opening", run.stop, bounce)
            breaks += [run.stop, *toggles]
            stop = max(stop, last)
    return replace(run, stop=stop, breaks=tuple(zip(breaks[::2], breaks[1::2], strict=True)))


def _chatter(run: Run, purpose: str, at: float, bounce: ContactBounce) -> list[float]:
    """Return the times at which the contact changes again after `at`: two for each bounce."""
    elapsed = np.cumsum(generator(*run.key, purpose).uniform(0.5, 1.5, 2 * bounce.bounces))
    return [at + bounce.settles * float(share) for share in elapsed / elapsed[-1]]
