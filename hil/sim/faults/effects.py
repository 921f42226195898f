"""Applies faults to the mains, the contacts and the sensor's signals. Arrays are changed in place."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from hil.messages import Block, Floats
from hil.sim.behaviour import Run, Timeline
from hil.sim.faults.kinds import (
    Clipping,
    ContactBounce,
    Drift,
    Fault,
    FrequencyDrift,
    NoiseBurst,
    OffsetDrift,
    Sag,
    Spans,
    among,
    clock_speed,
    keyed,
)
from hil.sim.rng import Key, generator

_DriftT = TypeVar("_DriftT", bound=Drift)


class GridFaults:
    def __init__(self, faults: Sequence[Fault], rate: float) -> None:
        self._rate, self._sags = rate, Spans([(sag.span(rate), sag) for sag in among(faults, Sag)])
        self._drifts = among(faults, FrequencyDrift)

    def sag(self, line: str, start: int, rms: Floats) -> None:
        for sag in self._sags.during(start, start + len(rms)):
            if sag.phase in (None, line):
                rms[sag.part(start, self._rate)] *= 1 - sag.depth

    def drift(self, time: Floats, phase: Floats) -> None:
        for drift, grown in _begun(self._drifts, time):
            phase += drift.hertz * grown * (time - drift.at - grown * drift.lasts / 2)  # the ramp's integral


class SensorFaults:
    def __init__(self, faults: Sequence[Fault], rate: float, seed: int, line: Key = ()) -> None:
        self._rate, self._drifts = rate, among(faults, OffsetDrift)
        self._clippings = Spans([(clipping.span(rate), clipping) for clipping in among(faults, Clipping)])
        bursts = [
            (burst, generator(*key, *line, "voltage"), generator(*key, *line, "current"))
            for burst, key in keyed(among(faults, NoiseBurst), seed)
        ]
        self._bursts = Spans([(each[0].span(rate), each) for each in bursts])

    def disturb(self, block: Block) -> None:
        for burst, on_voltage, on_current in self._bursts.during(block.start, block.stop):
            part = burst.part(block.start, self._rate)
            count = len(block.current[part])
            block.voltage[part] += burst.volts * on_voltage.standard_normal(count)
            block.current[part] += burst.amps * on_current.standard_normal(count)
        if self._drifts and len(block.current):
            time = np.arange(block.start, block.stop, dtype=np.float64) / self._rate
            for drift, grown in _begun(self._drifts, time):
                block.current[:] += drift.amps * grown

    def clip(self, block: Block) -> None:
        for clipping in self._clippings.during(block.start, block.stop):
            current = block.current[clipping.part(block.start, self._rate)]
            np.clip(current, -clipping.amps, clipping.amps, out=current)


def _begun(drifts: Sequence[_DriftT], time: Floats) -> Iterator[tuple[_DriftT, Floats | float]]:
    """Yield each drift that has begun, and how far it has grown.

    Those that have ended are not summed ahead: that rounds otherwise, and would change a seed's `signal`.
    """
    for drift in drifts:
        if drift.at < time[-1]:
            yield drift, 1.0 if time[0] - drift.at >= drift.lasts else drift.grown(time)


def disturbed(timeline: Timeline, faults: Sequence[Fault]) -> Timeline:
    bounces = [fault for fault in among(faults, ContactBounce) if fault.appliance in (None, timeline.name)]
    speed = clock_speed(faults)
    if speed == 1 and not bounces:
        return timeline
    spans = Spans([((bounce.at, bounce.until), bounce) for bounce in bounces])
    runs, restarts = [], dict[str, float]()
    for run in reversed(timeline.runs):  # a circuit's bouncing ends when it is switched on again
        bounced = _bouncing(replace(run, slowness=run.slowness * speed), spans)
        runs.append(replace(bounced, stop=min(bounced.stop, restarts.get(run.name, np.inf))))
        restarts[run.name] = run.start
    return replace(timeline, runs=tuple(reversed(runs)))


def _bouncing(run: Run, bounces: Spans[ContactBounce]) -> Run:
    """Return the run with its bounces. The current first flows and first stops at the true edges."""
    breaks: list[float] = []
    stop = run.stop
    for bounce in bounces.during(run.start, np.nextafter(run.stop, np.inf)):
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
