"""The sink that compares the pipeline's output with the truth, for waveforms and readings alike."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from hil.messages import Block, Event, Frame, Gap, Readings, Samples, StreamInfo, TrueEdge, Truth, Usage
from hil.protocols import Sink
from hil.scoring.energy import EnergyScorer
from hil.scoring.matching import edge_metrics, latency_metrics, match
from hil.scoring.metrics import Metrics
from hil.scoring.result import Score


class Scorer(Sink):
    """Keeps the events and true edges, and scores the watts as they pass. `unmetered` ones are not scored."""

    name, lossless = "scorer", True

    def __init__(self, unmetered: Collection[str] = ()) -> None:
        self.stream: StreamInfo | None = None
        self.events: list[Event] = []
        self.energy = EnergyScorer()
        self.clipped = 0
        self.buffering: list[float] = []
        """How long the last sample of each decision waited in a DAQ."""
        self._unmetered = unmetered
        self._truth: list[TrueEdge] = []
        self._gaps: list[Gap] = []
        self._detections: dict[float, float] = {}
        self._labels: dict[float, float] = {}

    @property
    def gaps(self) -> tuple[Gap, ...]:
        return tuple(sorted(self._gaps, key=lambda gap: gap.start))

    def on_start(self, stream: StreamInfo) -> None:
        self.stream = stream

    def on_samples(self, samples: Samples, phase: str) -> None:
        if isinstance(samples, Gap):
            self._gaps.append(samples)
        elif isinstance(samples, Block):
            self.clipped += len(samples.clipped)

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
        if frame.estimate is not None:
            self.energy.add_estimate(self._comparable(frame.estimate))
        if isinstance(frame.samples, Block | Gap):
            self.energy.advance(frame.samples.stop / self.stream.rate)
        elif isinstance(frame.samples, Readings):
            self.energy.advance(float(frame.samples.time[-1]))

    def on_truth(self, truth: Truth) -> None:
        if isinstance(truth, TrueEdge):
            self._truth.append(truth)
        else:
            self.energy.add_truth(self._comparable(truth))

    def score(self, tolerance: float, *, named: bool, exact: bool = True) -> Score:
        """Return the matched edges and every metric that the stream allows. `exact` is as for `match`."""
        truth, stream = tuple(sorted(self._truth, key=lambda edge: edge.earliest)), self.stream
        waveforms = stream is not None and not stream.period
        matching = match(truth if waveforms else (), self.events, tolerance, exact=exact)
        metrics: Metrics = edge_metrics(matching, named) if waveforms else {}
        metrics["lost_samples"] = sum(gap.stop - gap.start for gap in self._gaps)
        if stream and stream.marks_clipping:
            metrics["clipped_samples"] = self.clipped
        if waveforms and stream and stream.now:
            detected, labelled = self._detections, self._labels
            metrics |= latency_metrics(
                matching, "wall_", lambda e: detected[e.detected_at], lambda e: labelled[e.time]
            )
        return Score(truth, matching, metrics | self.energy.finish())

    def _comparable(self, usage: Usage) -> Usage:
        """Return what can be compared of a usage. A meter's method numbers stages in its own way."""
        if not (self.stream and self.stream.period):
            return usage
        kept = [column for column, name in enumerate(usage.appliances) if name not in self._unmetered]
        names = tuple(usage.appliances[column] for column in kept)
        return replace(
            usage, appliances=names, watts=usage.watts[:, kept], stages=np.sign(usage.stages[:, kept])
        )
