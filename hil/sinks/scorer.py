"""The sink that compares the pipeline's output with the truth, for waveforms and readings alike."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import TypeVar

import numpy as np

from hil.messages import (
    LINES,
    Block,
    Event,
    Events,
    Frame,
    Gap,
    Samples,
    StreamInfo,
    TrueEdge,
    TrueEdges,
    Truth,
    Usage,
)
from hil.protocols import Sink
from hil.scoring.energy import EnergyScorer
from hil.scoring.matching import Matching, appliance_edge_metrics, edge_metrics, latency_metrics, match
from hil.scoring.metrics import APPLIANCE_METRICS, Metrics, judges_detector
from hil.scoring.mistakes import Mistake, mistakes
from hil.scoring.outcomes import outcomes
from hil.scoring.result import Score

Named = TypeVar("Named", TrueEdge, Event)
_TRUE_EDGES = (
    "The true edges took the detector's place, each passed on once its watts were measured. Misses, false "
    "alarms, event F1 and the latency of detection are not measured."
)


class Scorer(Sink):
    """Keeps the events and true edges, and scores the watts as they pass.

    `unmetered` appliances are not scored. `scored_as` has each other one's name in the score: its own, or its
    group's. Unless it `scores_watts`, neither the true nor the estimated watts wait for the other.
    """

    name, lossless = "scorer", True

    def __init__(
        self,
        unmetered: Collection[str] = (),
        scored_as: Mapping[str, str] | None = None,
        scores_watts: bool = True,
    ) -> None:
        self.stream: StreamInfo | None = None
        self.events: list[Event] = []
        self.energy = EnergyScorer(scored_as)
        self.clipped = 0
        self.buffering: list[float] = []
        """How long the last sample of each decision waited in a DAQ."""
        self._unmetered, self._scored_as, self.scores_watts = unmetered, scored_as or {}, scores_watts
        self.truth: list[TrueEdge] = []
        self._gaps: list[Gap] = []
        self._sums: dict[str, int] = {}
        self._detections: dict[float, float] = {}
        self._labels: dict[float, float] = {}

    @property
    def phases(self) -> tuple[str, ...]:
        return self.stream.phases if self.stream else LINES[:1]

    @property
    def gaps(self) -> tuple[Gap, ...]:
        """The gaps in order. Those that overlap, as every phase's do, are one."""
        gaps: list[Gap] = []
        for gap in sorted(self._gaps, key=lambda gap: gap.start):
            if gaps and gap.start < gaps[-1].stop:
                gaps[-1] = replace(gaps[-1], stop=max(gap.stop, gaps[-1].stop))
            else:
                gaps.append(gap)
        if self.stream and (span := self.stream.span):
            first, last = (round(time * self.stream.rate) for time in (span.start, span.stop))
            gaps = [replace(gap, start=max(gap.start, first), stop=min(gap.stop, last)) for gap in gaps]
        return tuple(gap for gap in gaps if gap.start < gap.stop)

    def on_start(self, stream: StreamInfo) -> None:
        self.stream = stream

    def on_samples(self, samples: Samples, phase: str) -> None:
        if isinstance(samples, Gap):
            self._gaps.append(samples)
            return
        if isinstance(samples, Block):
            self.clipped += len(samples.clipped)
        # A sum of the values' bits costs next to nothing, and does not depend on the size of the blocks.
        for values in (samples.voltage, samples.current) if isinstance(samples, Block) else (samples.watts,):
            bits = np.asarray(values, np.float64).view(np.uint64)
            self._sums[phase] = (self._sums.get(phase, 0) + int(bits.sum())) % 2**64

    def on_frame(self, frame: Frame) -> None:
        assert self.stream
        self.events += frame.events
        self._gaps += frame.lost
        if self.stream.now:  # before anything that can fail, since a broken run is scored too
            now, buffered = self.stream.now(), self.stream.buffering or (lambda time: 0.0)
            for stamp in [e.detected_at for e in frame.edges] + [e.detected_at for e in frame.events]:
                self._detections.setdefault(stamp, now - buffered(stamp))
            for event in frame.events:
                self._labels[event.time] = now - buffered(event.labelled_at)
                self.buffering += map(buffered, (event.detected_at, event.labelled_at))
        if self.scores_watts and frame.estimate is not None:
            self.energy.add_estimate(self._comparable(frame.estimate))

    def on_truth(self, truth: Truth) -> None:
        if isinstance(truth, TrueEdge):
            self.truth.append(truth.unscored_if(self._unmetered))
        elif self.scores_watts:
            self.energy.add_truth(self._comparable(truth))

    def score(self, tolerance: float, *, named: bool, exact: bool = True, true_edges: bool = False) -> Score:
        """Return the matched edges and every metric that the stream allows. `exact` is as for `match`.

        If the pipeline was given the `true_edges`, nothing about their detection is measured.
        """
        truth, stream = sorted(self.truth, key=lambda edge: edge.earliest), self.stream
        waveforms = stream is not None and not stream.period
        edges = list(map(self._grouped, truth if waveforms else ()))
        matching = self._match(edges, self.events, tolerance, exact)
        metrics: Metrics = edge_metrics(matching, named) if waveforms else {}
        metrics["lost_samples"] = sum(gap.stop - gap.start for gap in self.gaps)
        if stream and stream.marks_clipping:
            metrics["clipped_samples"] = self.clipped
        if waveforms and stream and stream.now:
            detected, labelled = self._detections, self._labels
            metrics |= latency_metrics(
                matching, "wall_", lambda e: detected[e.detected_at], lambda e: labelled[e.time]
            )
        metrics |= self.energy.finish()
        of_edges = appliance_edge_metrics(matching, self._scored_as.values(), named) if waveforms else {}
        of_watts = self.energy.appliances
        appliances = {
            name: dict.fromkeys(APPLIANCE_METRICS) | of_edges.get(name, {}) | of_watts.get(name, {})
            for name in dict.fromkeys([*self._scored_as.values(), *of_edges, *of_watts])
            if name not in self._unmetered
        }
        note = f"Forgiven: {len(matching.excused):,} of the events, at edges of unmetered or variable loads"
        note += ", or just outside the time span." if stream and stream.span else "."
        scored = TrueEdges(edge for edge in truth if edge.scored)
        notes, each_edge = [note] if matching.excused else [], outcomes(matching, named)
        if true_edges:
            for own in (metrics, *appliances.values()):
                own |= dict.fromkeys(filter(judges_detector, own))
            notes.insert(0, _TRUE_EDGES)
            each_edge = tuple(replace(each, detect_latency=None) for each in each_edge)
        return Score(scored, matching, metrics, tuple(notes), appliances, each_edge)

    def counted(self, score: Score | None) -> Events:
        """Return the events, but for those outside a time span that match none of its edges."""
        if not (span := self.stream and self.stream.span):
            return Events(self.events)
        matched = {each.event for each in score.matching.matches} if score else set()
        return Events(each for each in self.events if span.holds(each.time) or self._grouped(each) in matched)

    def so_far(self, now: float, due: float, tolerance: float, exact: bool) -> "Scorer":
        """Return a copy with what is decided by `now`. Any thread may ask, while the stream runs.

        An edge or event after the time `due` is left out while it has no partner, as that may yet come.
        """
        part, stamped = copy(self), self.stream and self.stream.now
        events = [self._grouped(e) for e in self.events[:] if not stamped or e.time in self._labels]
        edges = [self._grouped(edge) for edge in self.truth[:] if edge.earliest <= now]
        matching = match(sorted(edges, key=lambda edge: edge.earliest), events, tolerance, exact=exact)
        waiting = {id(edge) for edge in matching.all_missed if edge.latest > due}
        waiting |= {id(event) for event in matching.all_false_alarms if event.time > due}
        part.truth = [edge for edge in edges if id(edge) not in waiting]
        part.events = [event for event in events if id(event) not in waiting]
        part.energy, part._sums = self.energy.so_far(), self._sums.copy()
        return part

    def signal(self, tolerance: float) -> str:
        """Return a checksum of the samples, the truth and the rules by which `score` judges."""
        edges = sorted(
            (round(edge.earliest, 6), edge.direction, edge.appliance or "", edge.stage or 0, edge.scored)
            for edge in map(self._grouped, self.truth)
        )
        facts = sorted(self._sums.items()), edges, sorted(self._scored_as.items()), tolerance
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]

    def mistakes(
        self, tolerance: float, named: bool, exact: bool, truth: Sequence[TrueEdge], events: Sequence[Event]
    ) -> list[Mistake]:
        """Return the mistakes in a part of the stream, as `score` will find them."""
        edges = [self._grouped(edge.unscored_if(self._unmetered)) for edge in truth]
        matching = self._match(edges, events, tolerance, exact)
        return mistakes(matching, named or any(event.appliance for event in events))

    def _match(
        self, edges: Sequence[TrueEdge], events: Sequence[Event], tolerance: float, exact: bool
    ) -> Matching:
        """Return the pairing. An event outside a time span counts only as the partner of a scored edge."""
        matching = match(edges, list(map(self._grouped, events)), tolerance, exact=exact)
        if not (span := self.stream and self.stream.span):
            return matching
        return Matching(
            matching.matches,
            tuple(each for each in matching.near_misses if span.holds(each.event.time)),
            (
                *matching.missed,
                *(each.edge for each in matching.near_misses if not span.holds(each.event.time)),
            ),
            tuple(event for event in matching.false_alarms if span.holds(event.time)),
            tuple(each for each in matching.excused if span.holds(each.event.time)),
        )

    def _grouped(self, edge: Named) -> Named:
        name = self._scored_as.get(edge.appliance or "", edge.appliance)
        return edge if name == edge.appliance else replace(edge, appliance=name)

    def _comparable(self, usage: Usage) -> Usage:
        """Return what can be compared of a usage. A meter's method numbers stages in its own way."""
        kept = [column for column, name in enumerate(usage.appliances) if name not in self._unmetered]
        names, stages = tuple(usage.appliances[column] for column in kept), usage.stages[:, kept]
        stages = np.sign(stages) if self.stream and self.stream.period else stages
        return Usage(usage.time, usage.period, names, usage.watts[:, kept], stages)
