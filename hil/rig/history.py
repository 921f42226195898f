"""A line's recent current, and what it shows around a command to a switch."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from hil.messages import Block, Cycles, Floats

SLACK = 0.1
"""How far the present on the sample clock may be misjudged, as samples reach us late."""
_SMOOTHED_CYCLES = 5
_ABOVE_NOISE = 1.4  # times the largest difference between cycles before the command
_CLEAR = 1.5  # times that threshold: a change that noise could not have hidden or made
_RISE = 0.001  # seconds that a coil's current takes to show


@dataclass(frozen=True)
class Levels:
    """Smoothed watts before a command's window, after it, and from the first to the last of both."""

    before: Floats
    after: Floats
    throughout: Floats
    jumps: Floats
    """The changes over two cycles within the window. A contact that opens is as quick."""
    usual_jumps: Floats
    """The same outside the window."""

    @property
    def baseline(self) -> float:
        return float(np.median(self.before))

    @property
    def step(self) -> float:
        return float(np.median(self.after)) - self.baseline

    @property
    def stepped(self) -> bool:
        return bool(self.after.min() > self.before.max() or self.after.max() < self.before.min())

    def jumped(self, expected: float) -> bool:
        """Return whether the power jumped the expected way in the window, clearly more than around it."""
        jump, usual = ((np.sign(expected) * each).max() for each in (self.jumps, self.usual_jumps))
        return bool(jump > max(_CLEAR * usual, abs(expected) / 16))

    def sudden(self, way: float) -> bool:
        """Return whether the power stepped, and its first clear jump in the window went this way."""
        least = max(_CLEAR * abs(self.usual_jumps).max(), abs(self.step) / 4)
        first = self.jumps[abs(self.jumps) > least][:1]  # an inrush jumps both ways
        return self.stepped and bool((first / way > 0).any())

    def mirrored(self, expected: float) -> bool:
        """Return whether the power stepped the wrong way, and not by the drift of what ran already."""
        wrong = max(self.step / expected, (self.baseline + self.step) / expected) < -0.5
        return wrong and (self.sudden(-expected) or abs(self.step) > 2 * abs(self.baseline))

    def flat(self, expected: float) -> bool:
        """Return whether the power stayed so flat that a step of the expected watts cannot be hidden."""
        usual = max(1.0, 4 * np.ptp(self.before), 0.02 * abs(self.baseline))
        return bool(np.ptp(self.throughout) < min(usual, abs(expected) / 4))

    def gradual(self, expected: float) -> bool:
        """Return whether the power moved too slowly for a contact to have cut off the expected watts."""
        usual = max(1.0, 2 * np.abs(self.usual_jumps).max())
        return bool(np.abs(self.jumps).max() < min(usual, abs(expected) / 4))


class CurrentHistory:
    """The last few seconds of one line's measured current and cycles."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._kept: deque[tuple[Block, Cycles]] = deque()

    def add(self, block: Block, cycles: Cycles) -> None:
        self._kept.append((block, cycles))

    def forget(self, before: float) -> None:
        while self._kept and self._kept[0][0].stop < before * self._rate:
            self._kept.popleft()

    def levels(self, start: float, earliest: float, latest: float, stop: float) -> Levels | None:
        """Return the watts around a command's window, or None if too little was measured on either side."""
        begins, ends, watts = self._cycles(start, stop)
        parts = watts[ends <= earliest], watts[begins >= latest], watts
        if min(map(len, parts)) < 2 * _SMOOTHED_CYCLES or not np.array_equal(begins[1:], ends[:-1]):
            return None
        mean = np.full(_SMOOTHED_CYCLES, 1 / _SMOOTHED_CYCLES)
        before, after, throughout = (np.convolve(part, mean, "valid") for part in parts)
        jumps, within = watts[2:] - watts[:-2], (ends[2:] > earliest) & (begins[:-2] < latest)
        return Levels(before, after, throughout, jumps[within], jumps[~within])

    def baseline(self, start: float, stop: float) -> float | None:
        """Return the usual watts between two times, or None if too little was measured."""
        *_, watts = self._cycles(start, stop)
        return float(np.median(watts)) if len(watts) >= 2 * _SMOOTHED_CYCLES else None

    def onset(self, start: float, earliest: float, latest: float) -> tuple[float, float] | None:
        """Return the window in which the current changed, having been steady from `start` to `earliest`.

        It closes at the first sample that clearly differs from the cycle before. It opens at the last
        unchanged one that would have differed too, since a rectifier draws nothing for most of a cycle.
        """
        begins, ends, _ = self._cycles(start, latest)
        if np.count_nonzero(ends <= earliest) < 2 * _SMOOTHED_CYCLES:
            return None
        period = float(np.median(ends - begins))
        time, current = self._samples(start, latest + 2 * period)
        if not len(time) or time[-1] - time[0] > len(time) / self._rate:
            return None

        def change(at: Floats, cycles_later: int) -> Floats:
            later, earlier = (np.interp(at + n * period, time, current) for n in (cycles_later, -1))
            return np.abs(later - earlier)

        steady = time[(time >= time[0] + period) & (time < earliest)]
        threshold = _ABOVE_NOISE * change(steady, 0).max(initial=1e-3)
        searched = time[(time >= earliest) & (time <= latest)]
        if not len(changed := searched[change(searched, 0) > _CLEAR * threshold]):
            return None
        last_cycle = time[(time > changed[0] - period) & (time <= changed[0])]
        unchanged = last_cycle[: np.argmax(change(last_cycle, 0) > threshold)]
        informative = unchanged[np.minimum(change(unchanged, 1), change(unchanged, 2)) > _CLEAR * threshold]
        return (float(informative[-1]) - _RISE, float(changed[0])) if len(informative) else None

    def _cycles(self, start: float, stop: float) -> tuple[Floats, Floats, Floats]:
        kept = [np.stack([cycles.start, cycles.end, cycles.watts]) for _, cycles in self._kept]
        table = np.hstack([np.empty((3, 0)), *kept])
        begins, ends, watts = table[:, (table[0] >= start) & (table[1] <= stop)]
        return begins, ends, watts

    def _samples(self, start: float, stop: float) -> tuple[Floats, Floats]:
        time = np.concatenate([np.arange(block.start, block.stop) for block, _ in self._kept]) / self._rate
        wanted = (time >= start) & (time <= stop)
        return time[wanted], np.concatenate([block.current for block, _ in self._kept])[wanted]
