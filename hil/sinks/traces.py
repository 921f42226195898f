"""The sink that gathers what a report plots, in memory that does not grow with the signal's length."""

from collections import Counter

import numpy as np

from hil.messages import Cycles, Event, Floats, Frame, Integers, Readings, StreamInfo, Truth, Usage
from hil.nilm.identify.evidence import Evidence, EvidenceCutter
from hil.protocols import Sink
from hil.scoring.result import Loop, Trace, Traces

POWER_BINS = 65_536
USAGE_BINS = 16_384
_CYCLE_STEP = 0.01  # shorter than any mains cycle, so that each has a bin
_MOST_LOOPS = 12  # of one appliance's stage
_SETTLED_CYCLES = 8


class Envelope:
    """Fills a `Trace`, and halves its resolution whenever it would outgrow its bins."""

    def __init__(self, start: float, step: float, bins: int) -> None:
        self._start, self._step = start, step
        self._low, self._high = np.full((2, bins), np.nan, np.float32)
        self._halvings = self._steps = 0

    def add(self, time: Floats, watts: Floats) -> None:
        """Add values, each of which lasts for one step of the original resolution."""
        steps: Integers = np.rint((time - self._start) / self._step).astype(np.int64)
        self._steps = max(self._steps, int(steps.max(initial=-1)) + 1)
        while self._steps > len(self._low) << self._halvings:
            self._halvings += 1
            half = Trace(0, 0, self._low, self._high).halved()
            for whole, part in ((self._low, half.low), (self._high, half.high)):
                whole[: len(part)], whole[len(part) :] = part, np.nan
        bins, values = steps >> self._halvings, watts.astype(np.float32)
        np.fmin.at(self._low, bins, values)
        np.fmax.at(self._high, bins, values)

    def trace(self) -> Trace:
        used = slice(((self._steps - 1) >> self._halvings) + 1)
        return Trace(self._start, self._step * 2**self._halvings, self._low[used], self._high[used])


class TraceCollector(Sink):
    """Keeps the envelopes of the mains and of each appliance's true and estimated watts, and V-I loops."""

    name, lossless = "traces", True

    def __init__(self) -> None:
        self._power: Envelope | None = None
        self._true: dict[str, Envelope] = {}
        self._estimated: dict[str, Envelope] = {}
        self._loops = _Loops(1)

    def on_start(self, stream: StreamInfo) -> None:
        self._start, self._loops = stream.start, _Loops(stream.rate)

    def on_frame(self, frame: Frame) -> None:
        if isinstance(mains := frame.samples, Readings):
            self._add_power(mains.time, mains.watts, mains.period)
        elif len(frame.cycles):
            self._add_power(*_held(frame.cycles), _CYCLE_STEP)
        if (estimate := frame.estimate) is not None:
            self._add_usage(self._estimated, estimate)
        self._loops.add(frame)

    def on_truth(self, truth: Truth) -> None:
        if isinstance(truth, Usage):
            self._add_usage(self._true, truth)

    def traces(self) -> Traces:
        true, estimated = (
            {name: envelope.trace() for name, envelope in side.items()}
            for side in (self._true, self._estimated)
        )
        power = self._power.trace() if self._power else None
        return Traces(power, true, estimated, tuple(self._loops.kept))

    def _add_power(self, time: Floats, watts: Floats, step: float) -> None:
        self._power = self._power or Envelope(self._start, step, POWER_BINS)
        self._power.add(time, watts)

    def _add_usage(self, side: dict[str, Envelope], usage: Usage) -> None:
        if len(usage.time):
            for name, watts in zip(usage.appliances, usage.watts.T, strict=True):
                if name not in side:
                    side[name] = Envelope(self._start, usage.period, USAGE_BINS)
                side[name].add(usage.time, watts)


class _Loops:
    """Joins each on-edge's evidence to its event, whichever comes first, and keeps a few of each kind."""

    def __init__(self, rate: float) -> None:
        self.kept: list[Loop] = []
        self._cutter = EvidenceCutter(rate)
        self._events: dict[float, Event] = {}
        self._evidence: dict[float, Evidence] = {}
        self._counts: Counter[tuple[str | None, int | None]] = Counter()

    def add(self, frame: Frame) -> None:
        self._events |= {event.time: event for event in frame.events if event.direction == "on"}
        cuts = self._cutter.cut(frame)
        self._evidence |= {cut.edge.time: cut.evidence for cut in cuts if cut.edge.direction == "on"}
        for time in sorted(self._events.keys() & self._evidence.keys()):
            event, evidence = self._events.pop(time), self._evidence.pop(time)
            before, after = evidence.before, evidence.after[2:][-_SETTLED_CYCLES:]
            kind = event.appliance, event.stage
            if len(before) and len(after) and self._counts[kind] < _MOST_LOOPS:
                self._counts[kind] += 1
                added = after.current.mean(axis=0) - before.current.mean(axis=0)
                self.kept.append(Loop(event, after.voltage.mean(axis=0), added))


def _held(cycles: Cycles) -> tuple[Floats, Floats]:
    """Return the time of every step that the cycles cover, and the watts at each."""
    first, stop = (np.rint(time / _CYCLE_STEP).astype(np.int64) for time in (cycles.start, cycles.end))
    counts = stop - first
    steps = np.arange(counts.sum()) + np.repeat(stop - counts.cumsum(), counts)
    return steps * _CYCLE_STEP, np.repeat(cycles.watts, counts)
