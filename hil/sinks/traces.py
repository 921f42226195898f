"""The sink that gathers what a report plots, in memory that does not grow with the signal's length."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence

import numpy as np

from hil.messages import (
    Block,
    Cycles,
    Event,
    Floats,
    Frame,
    Gap,
    Integers,
    Readings,
    StreamInfo,
    Truth,
    Usage,
)
from hil.nilm.identify.evidence import Evidence, EvidenceCutter
from hil.pipeline.phases import COINCIDENT
from hil.protocols import Sink
from hil.scoring.mistakes import Excerpt
from hil.scoring.result import Loop, Trace, Traces
from hil.wall_clock import WallClock

POWER_BINS = 65_536
USAGE_BINS = 16_384
CYCLE_STEP = 0.01  # shorter than any mains cycle, so that each has a bin
_SETTLED, _STRETCH = 20, 100  # steps after which every line's cycle is known, and that are added up at a time
_SHORTEST_CUT = 0.1  # seconds; a few cycles are lost at any start
_MOST_WAITING = 200  # on-edges that wait for their events, or events for their evidence
_MOST_LOOPS = 12  # of one appliance's stage
_SETTLED_CYCLES = 8
_DRIFTED = 0.3  # the share of a loop that other loads' drift may be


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


class _Appliances:
    """The true or the estimated watts of each appliance or group: over time, and by hour of day."""

    def __init__(self, scored_as: Mapping[str, str], clock: WallClock | None) -> None:
        self._scored_as, self._clock = scored_as, clock
        self._envelopes: dict[str, Envelope] = {}
        self._hours: dict[str, Floats] = {}  # the sums of the watts, above their counts
        self.unknown: dict[str, Floats] = {}
        """The times at which each one's watts become unknown, and known again, in turn."""

    def add(self, usage: Usage, start: float, unknown: Mapping[str, Floats]) -> None:
        """Add watts. Those in the `unknown` times count for no hour, so that both sides cover the same."""
        if not len(usage.time):
            return
        groups: dict[str, Floats] = {}
        for member, own in zip(usage.appliances, usage.watts.T, strict=True):
            name = self._scored_as.get(member, member)
            groups[name] = groups[name] + own if name in groups else own
        clock = self._clock if usage.period <= 3600 else None
        hours = clock.hours(usage.time + usage.period / 2) if clock else None
        for name, watts in groups.items():
            if name not in self._envelopes:
                self._envelopes[name] = Envelope(start, usage.period, USAGE_BINS)
            self._envelopes[name].add(usage.time, watts)
            if hours is not None:
                known = np.isfinite(watts)
                if not known.all():
                    bounds = np.append(usage.time, usage.time[-1] + usage.period) - usage.period / 2
                    turns = bounds[np.diff(known, prepend=True, append=True)]
                    self.unknown[name] = np.append(self.unknown.get(name, ()), turns)
                if name in unknown:
                    known &= unknown[name].searchsorted(usage.time) % 2 == 0
                sums = np.bincount(hours[known], watts[known], 24), np.bincount(hours[known], None, 24)
                self._hours[name] = self._hours.get(name, np.zeros((2, 24))) + np.array(sums, np.float64)

    def traces(self) -> dict[str, Trace]:
        return {name: envelope.trace() for name, envelope in self._envelopes.items()}

    def by_hour(self) -> dict[str, Floats]:
        return {name: sums / np.where(counts, counts, np.nan) for name, (sums, counts) in self._hours.items()}


class _PowerCuts:
    """Finds the times in which a line gave samples, but no mains cycles."""

    def __init__(self, stream: StreamInfo) -> None:
        self._rate, self._found = stream.rate, list[tuple[float, float]]()
        self._live_until = self._sampled_until = stream.start

    def add(self, frame: Frame) -> None:
        if isinstance(frame.samples, Gap):
            self._found += self._open()
            self._live_until = self._sampled_until = frame.samples.stop / self._rate
        elif isinstance(frame.samples, Block):
            starts, ends = frame.cycles.start, np.append(self._live_until, frame.cycles.end)
            dead = starts - ends[:-1] > _SHORTEST_CUT
            self._found += zip(ends[:-1][dead].tolist(), starts[dead].tolist(), strict=True)
            self._live_until, self._sampled_until = float(ends[-1]), frame.samples.stop / self._rate

    def spans(self) -> tuple[tuple[float, float], ...]:
        return (*self._found, *self._open())

    def _open(self) -> list[tuple[float, float]]:
        start, stop = self._live_until, self._sampled_until
        return [(start, stop)] if stop - start > _SHORTEST_CUT else []


class TraceCollector(Sink):
    """Keeps the envelopes of the mains, its lines and each appliance's watts, and V-I loops.

    Appliances that are `scored_as` one group are added up.
    """

    name, lossless = "traces", True

    def __init__(self, scored_as: Mapping[str, str] | None = None, clock: WallClock | None = None) -> None:
        self._power: Envelope | None = None
        self._clock = clock
        self._true, self._estimated = (_Appliances(scored_as or {}, clock) for _ in range(2))
        self._lines: dict[str, Envelope] = {}
        self._loops, self._total = _Loops(1, ()), LineSum()
        self._gaps, self._read_until = list[tuple[float, float]](), np.inf
        self._cuts: dict[str, _PowerCuts] = {}

    def on_start(self, stream: StreamInfo) -> None:
        self._start, self._loops = stream.start, _Loops(stream.rate, stream.phases)
        self._stream = stream
        self._cuts = {} if stream.period else {line: _PowerCuts(stream) for line in stream.phases}
        if len(stream.phases) > 1:
            self._lines = {line: Envelope(stream.start, CYCLE_STEP, POWER_BINS) for line in stream.phases}

    def on_frame(self, frame: Frame) -> None:
        if isinstance(mains := frame.samples, Readings):
            self._add_power(mains.time, mains.watts, mains.period)
            ends = np.append(self._read_until, mains.time + mains.period)
            lost, self._read_until = mains.time - ends[:-1] > mains.period / 2, ends[-1]
            self._gaps += zip(ends[:-1][lost].tolist(), mains.time[lost].tolist(), strict=True)
        elif self._lines:
            time, watts = held(frame.cycles)
            self._lines[frame.phase].add(time, watts)
            self._total.add(time, watts)
            if frame.phase == self._stream.phases[-1]:
                now = mains.stop / self._stream.rate if isinstance(mains, Block) else np.inf
                self._add_power(*self._total.take(now), CYCLE_STEP)
        elif len(frame.cycles):
            self._add_power(*held(frame.cycles), CYCLE_STEP)
        if self._cuts:
            self._cuts[frame.phase].add(frame)
        if (estimate := frame.estimate) is not None:
            self.add_estimate(estimate)
        self._loops.add(frame)

    def on_truth(self, truth: Truth) -> None:
        if isinstance(truth, Usage):
            self._true.add(truth, self._start, {})

    def add_estimate(self, usage: Usage) -> None:
        self._estimated.add(usage, self._start, self._true.unknown)

    def traces(self, excerpts: Sequence[Excerpt] = ()) -> Traces:
        true, estimated = self._true.traces(), self._estimated.traces()
        by_hour = self._true.by_hour(), self._estimated.by_hour()
        self._add_power(*self._total.take(np.inf), CYCLE_STEP)  # what a run that broke left
        lines = {line: envelope.trace() for line, envelope in self._lines.items()}
        power = self._power.trace() if self._power else None
        return Traces(
            power,
            true,
            estimated,
            tuple(self._loops.kept),
            lines,
            tuple(excerpts),
            self._clock,
            *by_hour,
            tuple(self._gaps),
            {line: spans for line, cuts in self._cuts.items() if (spans := cuts.spans())},
        )

    def _add_power(self, time: Floats, watts: Floats, step: float) -> None:
        if len(time):
            self._power = self._power or Envelope(self._start, step, POWER_BINS)
            self._power.add(time, watts)


class LineSum:
    """Adds up the lines' watts, step by step. A line without voltage has no cycles, and adds nothing."""

    def __init__(self) -> None:
        self._steps, self._watts = np.empty(0, np.int64), np.empty(0)

    def add(self, time: Floats, watts: Floats) -> None:
        self._steps = np.append(self._steps, np.rint(time / CYCLE_STEP).astype(np.int64))
        self._watts = np.append(self._watts, watts)

    def take(self, now: float) -> tuple[Floats, Floats]:
        """Return the times and sums that are final by `now`."""
        due = self._steps < now / CYCLE_STEP - _SETTLED
        if not due.any() or self._steps.min() > now / CYCLE_STEP - _STRETCH:
            return np.empty(0), np.empty(0)
        steps, rows, lines = np.unique(self._steps[due], return_inverse=True, return_counts=True)
        watts = np.bincount(rows, self._watts[due]).astype(float)
        self._steps, self._watts = self._steps[~due], self._watts[~due]
        # The lines' cycles start apart, so next to a gap some are missing, and the sum would dip.
        whole = lines == np.lib.stride_tricks.sliding_window_view(np.pad(lines, 3), 7).max(axis=1)
        return steps[whole] * CYCLE_STEP, watts[whole]


class _Loops:
    """Joins each on-event to the evidence on its first line, and keeps a few loops of each kind."""

    def __init__(self, rate: float, phases: Sequence[str]) -> None:
        self.kept: list[Loop] = []
        self._cutters = {phase: EvidenceCutter(rate) for phase in phases}
        self._events: deque[Event] = deque(maxlen=_MOST_WAITING)
        self._evidence = {phase: deque[Evidence](maxlen=_MOST_WAITING) for phase in phases}
        self._counts: Counter[tuple[str | None, int | None]] = Counter()

    def add(self, frame: Frame) -> None:
        self._events += (event for event in frame.events if event.direction == "on")
        cuts = self._cutters[frame.phase].cut(frame)
        self._evidence[frame.phase] += (cut.evidence for cut in cuts if cut.edge.direction == "on")
        for event in list(self._events) if cuts or frame.events else ():
            own = self._evidence[event.phases[0]]  # an event has the time of its earliest line
            if not (
                evidence := next(
                    (each for each in own if 0 <= each.time - event.time <= 2 * COINCIDENT), None
                )
            ):
                continue
            self._events.remove(event)
            own.remove(evidence)
            before, after = evidence.before, evidence.after[2:][-_SETTLED_CYCLES:]
            kind = event.appliance, event.stage
            if len(before) > 1 and len(after) and self._counts[kind] < _MOST_LOOPS:
                added = after.current.mean(axis=0) - before.current.mean(axis=0)
                earlier, later = (half.mean() for half in np.array_split(before.current[:, 1], 2))
                # The sides' middles lie about three times as far apart as the halves of the first.
                if 3 * abs(later - earlier) < _DRIFTED * abs(added[1]):
                    self._counts[kind] += 1
                    self.kept.append(Loop(event, after.voltage.mean(axis=0), added))


def held(cycles: Cycles) -> tuple[Floats, Floats]:
    """Return the time of every step that the cycles cover, and the watts at each."""
    first, stop = (np.rint(time / CYCLE_STEP).astype(np.int64) for time in (cycles.start, cycles.end))
    counts = stop - first
    steps = np.arange(counts.sum()) + np.repeat(stop - counts.cumsum(), counts)
    return steps * CYCLE_STEP, np.repeat(cycles.watts, counts)
