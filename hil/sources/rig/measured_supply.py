"""The measured mains, as the supply of the appliances that a rig simulates."""

import math
from collections.abc import Sequence

import numpy as np

from hil.messages import Block, BusVoltage, Cycles, Gap
from hil.sim.behaviour import Timeline
from hil.sim.supply import Supplied, TimelineCursor

_OUTAGE = 0.1  # seconds of samples without a cycle, after which the mains counts as dead


class MeasuredSupply:
    """Carries the phase and level of the last whole cycle forward, sample by sample."""

    def __init__(self, timelines: Sequence[Timeline], rate: float) -> None:
        self._rate = rate
        self._cursors = {timeline.name: TimelineCursor(timeline) for timeline in timelines}
        self._last = np.array([[0.0], [1 / 50], [0.0]])  # a cycle's end, length and rms
        self._alive_at = 0.0

    def follow(self, samples: Block | Gap, cycles: Cycles) -> Supplied:
        """Return the supply during these samples. Through a gap, the voltage is taken to go on as before."""
        time = np.arange(samples.start, samples.stop) / self._rate
        fresh = np.stack([cycles.end, cycles.end - cycles.start, np.abs(cycles.voltage[:, 1])])
        if len(cycles) or isinstance(samples, Gap):
            self._alive_at = samples.stop / self._rate
        elif samples.stop / self._rate - self._alive_at > _OUTAGE:
            self._last[2] = 0
        known = fresh if len(cycles) and not self._last[2, 0] else np.hstack([self._last, fresh])
        self._last = known[:, -1:]
        end, length, rms = known[:, np.maximum(known[0].searchsorted(time) - 1, 0)]
        phase = (time - end) / length
        voltage = (
            samples.voltage if isinstance(samples, Block) else math.sqrt(2) * rms * np.sin(math.tau * phase)
        )
        demands = {name: cursor.advance(time) for name, cursor in self._cursors.items()}
        frequency = 50 if known[1, -1] > 1 / 55 else 60
        return Supplied(BusVoltage(samples.start, voltage, phase, rms), frequency, demands, samples)
