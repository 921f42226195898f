"""The sink that keeps the signal around each mistake, in memory that does not grow with the run."""

import math
from bisect import bisect_left, insort
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

import numpy as np

from hil.formats.labels import edge_time
from hil.messages import Block, Cycles, Event, Frame, Gap, Statistic, StreamInfo, TrueEdge, Truth, Usage
from hil.nilm.power.cycles import NO_CYCLES
from hil.protocols import Sink
from hil.scoring.mistakes import MOST_EXCERPTS, Excerpt, Mistake

BEFORE, AFTER = 2.0, 1.0
"""The seconds of cycles on either side of a mistake."""
_SAMPLES = 0.05  # seconds of samples on either side
SETTLED = 8.0
"""Seconds after which an edge has had its event, its name and, on a rig, its truth."""
_BATCH = 2.0
_TRUTH_LAG = 120.0  # seconds by which the truth may come after its samples
_STATISTIC_STEP = 0.01

FindMistakes = Callable[[Sequence[TrueEdge], Sequence[Event]], Iterable[Mistake]]


class ExcerptCollector(Sink):
    """Matches edges and events as they settle, and keeps an excerpt of each kind's first mistakes.

    `running` has the appliances that are on from the start, and so have no edge, each with its lines.
    """

    name, lossless = "excerpts", True

    def __init__(
        self, find_mistakes: FindMistakes, running: Mapping[str, Sequence[str]] = MappingProxyType({})
    ) -> None:
        self.excerpts: list[Excerpt] = []
        self._find, self._counts = find_mistakes, Counter[str]()
        self._frames: deque[tuple[float, Frame]] = deque()
        self._true: deque[Usage] = deque()
        self._edges: list[TrueEdge] = []
        self._events: list[Event] = []
        self._depths, self._lines_of = Counter(running.keys()), dict(running)
        self._done = self._now = self._told = 0.0

    def on_start(self, stream: StreamInfo) -> None:
        self._rate, self._lines = stream.rate, stream.phases

    def on_truth(self, truth: Truth) -> None:
        if isinstance(truth, TrueEdge):
            insort(self._edges, truth, key=edge_time)
            self._lines_of[truth.appliance or ""] = truth.phases
            self._told = max(self._told, truth.earliest)
        elif isinstance(truth, Usage) and len(truth.time):
            self._true.append(truth)
            self._told = max(self._told, float(truth.time[-1]))

    def on_frame(self, frame: Frame) -> None:
        if isinstance(frame.samples, Block | Gap):
            self._now = frame.samples.stop / self._rate
        self._frames.append((self._now, frame))
        self._events += frame.events
        until = min(self._now, max(self._told, self._now - _TRUTH_LAG)) - SETTLED
        if frame.phase == self._lines[-1] and until > self._done + _BATCH:
            self._settle(until)

    def on_end(self) -> None:
        self._settle(math.inf)

    def _settle(self, until: float) -> None:
        known = self._edges[: bisect_left(self._edges, until + SETTLED, key=edge_time)]
        for mistake in self._find(known, self._events) if known or self._events else ():
            if self._done <= max(mistake.time, 0) < until and self._counts[mistake.kind] < MOST_EXCERPTS:
                self._counts[mistake.kind] += 1
                self.excerpts.append(self._excerpt(mistake, known))
        self._done, spent = until, until - BEFORE - _BATCH
        old = bisect_left(known, spent, key=edge_time)
        self._depths = _after(self._depths, known[:old])
        del self._edges[:old]
        self._events = [event for event in self._events if event.time >= spent]
        while self._frames and self._frames[0][0] < spent:
            self._frames.popleft()
        while self._true and self._true[0].time[-1] < spent:
            self._true.popleft()

    def _excerpt(self, mistake: Mistake, edges: Sequence[TrueEdge]) -> Excerpt:
        time, phase = mistake.time, mistake.phase if mistake.phase in self._lines else self._lines[0]
        start, stop = time - BEFORE, time + AFTER
        frames = [frame for _, frame in self._frames if frame.phase == phase]
        cycles = Cycles.joined([NO_CYCLES, *(frame.cycles for frame in frames)])
        first, last = (round((time + side) * self._rate) for side in (-_SAMPLES, _SAMPLES))
        blocks = (
            block.cut(max(first, block.start), min(last, block.stop))
            for block in (frame.samples for frame in frames)
            if isinstance(block, Block) and max(first, block.start) < min(last, block.stop)
        )
        estimates = [frame.estimate for _, frame in self._frames if frame.estimate is not None]
        true = _between(self._true, start, stop)
        earlier = _after(self._depths, (edge for edge in edges if edge_time(edge) < time))
        usage = true or _between(estimates, start, stop)

        def shows(lines: Sequence[str]) -> bool:
            return len(self._lines) == 1 or not lines or phase in lines

        return Excerpt(
            time,
            phase,
            tuple(Block(each.start, each.voltage.copy(), each.current.copy()) for each in blocks),
            cycles[np.flatnonzero((cycles.end > start) & (cycles.start < stop))],
            tuple(_statistics((each for frame in frames for each in frame.statistics), start, stop)),
            tuple(each for each in edges if start <= edge_time(each) <= stop and shows(each.phases)),
            usage and _of(usage, [name for name in usage.appliances if shows(self._lines_of.get(name, ()))]),
            true is None,
            tuple(name for name in sorted(+earlier) if shows(self._lines_of[name])),
            {name: len(lines) for name, lines in self._lines_of.items() if lines[1:]},
        )


def _of(usage: Usage, names: Sequence[str]) -> Usage:
    columns = [usage.appliances.index(name) for name in names]
    return Usage(usage.time, usage.period, tuple(names), usage.watts[:, columns], usage.stages[:, columns])


def _after(depths: Counter[str], edges: Iterable[TrueEdge]) -> Counter[str]:
    """Return how many more on-edges than off-edges each appliance has had, and never fewer than none."""
    depths = depths.copy()
    for edge in edges:
        if edge.appliance and (edge.scored or edge.earliest == edge.latest):  # not a variable load's move
            depths[edge.appliance] = max(depths[edge.appliance] + (1 if edge.direction == "on" else -1), 0)
    return depths


def _between(usages: Iterable[Usage], start: float, stop: float) -> Usage | None:
    parts = [each[slice(*each.time.searchsorted((start, stop)))] for each in usages]
    if not (parts := [each for each in parts if len(each.time) and each.appliances == parts[-1].appliances]):
        return None
    time, watts, stages = (
        np.concatenate([getattr(each, key) for each in parts]) for key in ("time", "watts", "stages")
    )
    return Usage(time, parts[0].period, parts[0].appliances, watts, stages)


def _statistics(given: Iterable[Statistic], start: float, stop: float) -> Iterator[Statistic]:
    """Yield one for each name and remark, with the greatest value of every 10 ms."""
    groups: dict[tuple[str, str, str], list[Statistic]] = defaultdict(list)
    for each in given:
        groups[each.role, each.name, each.remark].append(each)
    for own in groups.values():
        time, value = (np.hstack([getattr(each, key) for each in own]) for key in ("time", "value"))
        ahead = np.hstack([np.broadcast_to(each.ahead, np.shape(each.time)) for each in own])
        rows = np.flatnonzero((start <= time) & (time <= stop) & np.isfinite(value))
        rows = rows[np.argsort(-value[rows], kind="stable")]
        rows = rows[np.unique(np.rint(time[rows] / _STATISTIC_STEP), return_index=True)[1]]
        nearest = min(
            own, key=lambda each: np.abs(np.atleast_1d(each.time) - start - BEFORE).min(initial=math.inf)
        )
        if len(rows):  # a threshold may move, so it is that at the mistake
            yield replace(nearest, time=time[rows], value=value[rows], ahead=ahead[rows])
