"""The sink that keeps the recent signal for the page, in memory that does not grow."""

import time
from collections import deque
from collections.abc import Iterator

import numpy as np

from hil.errors import describe
from hil.graph import GraphSink
from hil.messages import Block, Estimate, Floats, Frame, Gap, Readings, StreamInfo, Truth, Usage
from hil.scoring.result import Trace
from hil.sinks.traces import CYCLE_STEP, Envelope, LineSum, held

WINDOW = 60.0
"""The seconds of waveforms that the page shows. Of a meter it shows a day."""
_DAY, _MOST_READINGS = 86_400, 20_000
_BINS = 1200
_MOST_BLOCKS, _MOST_USAGES = 32, 2000


class LiveSink(GraphSink):
    """Keeps the last minute's watts, each line's last cycle, and the newest estimate with its truth.

    The server's thread reads it without a lock, so a value is replaced whole and never changed in place.
    """

    name = "live view"

    def __init__(self) -> None:
        self.stream: StreamInfo | None = None
        self.now = self.told = 0.0
        """How far the frames, and the true watts, have come."""
        self.heard_at: float | None = None
        self.estimate: Estimate | None = None
        self.failure = ""
        self._watts: dict[str, tuple[Floats, Floats]] = {}
        self._blocks: dict[str, tuple[Block, ...]] = {}
        self._cycles: dict[str, tuple[float, float]] = {}
        self._true: deque[Usage] = deque(maxlen=_MOST_USAGES)

    def on_start(self, stream: StreamInfo) -> None:
        self._step = stream.period or CYCLE_STEP
        self._window = min(_DAY, _MOST_READINGS * stream.period) if stream.period else WINDOW
        self.now, self.stream = stream.start, stream

    def on_frame(self, frame: Frame) -> None:
        try:
            self._add(frame)
        except Exception as error:  # a view must not end what it shows
            self.failure = describe(error)

    def on_truth(self, truth: Truth) -> None:
        if isinstance(truth, Usage) and len(truth.time):
            self._true.append(truth)
            self.told = float(truth.time[-1])

    def shown(self) -> tuple[float, float]:
        """Return the times between which the page shows the power."""
        assert self.stream
        first, length = self.stream.start, self.stream.length
        planned = (
            length / self.stream.rate - first
            if length
            else 60 * self.stream.period
            if self.stream.period
            else WINDOW
        )
        start = max(self.now - self._window, first)
        return start, max(self.now, start + min(planned, self._window))

    def power(self) -> Trace | None:
        """Return the recent watts of all lines together."""
        if not (lines := list(self._watts.values())):
            return None
        times, watts = lines[0]
        if len(lines) > 1:
            total = LineSum()
            for line in lines:
                total.add(*line)
            times, watts = total.take(self.now)
        if not len(times):
            return None
        whole = 128 * self._step  # so that a bin holds the same steps from one picture to the next
        envelope = Envelope(times[0] // whole * whole, self._step, _BINS)
        envelope.add(times, watts)
        return envelope.trace()

    def cycles(self) -> Iterator[tuple[str, Block]]:
        """Yield each line's last whole cycle, unless it has had none for a second."""
        for line, (start, end) in sorted(self._cycles.copy().items()):
            assert self.stream
            if (blocks := self._blocks[line]) and self.now - end < 1:
                first, last = round(start * self.stream.rate), round(end * self.stream.rate)
                if own := [each for each in blocks if each.stop > first and each.start <= last]:
                    joined = Block.joined(own)
                    yield line, joined.cut(max(first, joined.start), min(last + 1, joined.stop))

    def true(self) -> Usage | None:
        """Return the true reading of the newest estimate's time, or else the last before it."""
        at = self._compared()
        usages = [each for each in self._true.copy() if each.time[0] <= at]
        return usages[-1][(row := int(usages[-1].time.searchsorted(at))) - 1 : row] if usages else None

    def _compared(self) -> float:
        return (float(self.estimate.time[0]) if self.estimate else self.now) + 1e-6

    def _add(self, frame: Frame) -> None:
        assert self.stream
        samples, line, self.heard_at = frame.samples, frame.phase, time.monotonic()
        if isinstance(samples, Readings) and len(samples):
            self.now = float(samples.time[-1]) + samples.period
            self._add_watts(line, samples.time, samples.watts)
        elif isinstance(samples, Block | Gap):
            self.now, before = samples.stop / self.stream.rate, self._blocks.get(line, ())
            kept = before[-_MOST_BLOCKS:] if before and before[-1].stop == samples.start else ()
            self._blocks[line] = (*kept, samples) if isinstance(samples, Block) else ()
        if len(cycles := frame.cycles):
            self._add_watts(line, *held(cycles))
            self._cycles[line] = float(cycles.start[-1]), float(cycles.end[-1])
        if frame.estimate is not None and len(frame.estimate.time):
            self.estimate = frame.estimate[-1:]
        spent = max(self.now - self._window, self._compared() if self.estimate else 0)
        while len(self._true) > 1 and self._true[1].time[0] <= spent:
            self._true.popleft()

    def _add_watts(self, line: str, times: Floats, watts: Floats) -> None:
        old_times, old_watts = self._watts.get(line, (times[:0], watts[:0]))
        first = old_times.searchsorted(self.now - self._window)
        self._watts = self._watts | {
            line: (np.append(old_times[first:], times), np.append(old_watts[first:], watts))
        }
