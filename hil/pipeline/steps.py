"""The pipeline's steps. Each runs one algorithm on a frame and adds what it decided."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from hil.messages import Block, Event, Frame, Gap, Statistic
from hil.protocols import Detector, Disaggregator, Identifier, Method

FrameStep = Callable[[Frame], Frame]

DECISION_PERIOD = 0.01
"""Decisions are dated to the end of a slice this long, so that block size cannot flatter them."""


def end_of_slice(time: float) -> float:
    return round(math.ceil(time / DECISION_PERIOD - 1e-6) * DECISION_PERIOD, 2)


class _Stamps:
    """Dates decisions, rounding up. One made at a gap or the end needed every sample before it."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._latest = 0.0
        self._earliest = 0.0

    def advance(self, frame: Frame) -> None:
        if isinstance(frame.samples, Block):
            self._earliest = frame.samples.start / self._rate
            self._latest = (frame.samples.stop - 1) / self._rate
        else:
            self._earliest = self._latest

    def date(self, claimed: float) -> float:
        return end_of_slice(max(claimed, self._earliest))

    def sample_for(self, time: float) -> float:
        """Return the time of the first sample at or after `time`, which a wait until then has needed."""
        return min(math.ceil(time * self._rate - 1e-6) / self._rate, self._latest)


def detecting(detector: Detector, rate: float) -> FrameStep:
    stamps = _Stamps(rate)

    def step(frame: Frame) -> Frame:
        stamps.advance(frame)
        edges = (replace(edge, detected_at=stamps.date(edge.detected_at)) for edge in detector.detect(frame))
        return replace(frame, edges=tuple(edges))

    return step


def identifying(identifier: Identifier, rate: float) -> FrameStep:
    stamps = _Stamps(rate)

    def dated(event: Event) -> Event:
        needed = max(stamps.sample_for(event.labelled_at), event.detected_at)
        return replace(event, labelled_at=stamps.date(needed))

    def step(frame: Frame) -> Frame:
        stamps.advance(frame)
        return replace(frame, events=(*frame.events, *map(dated, identifier.identify(frame))))

    return step


def explaining(step: FrameStep, statistics: Callable[[], Iterable[Statistic]], role: str) -> FrameStep:
    """Return the step of one of our algorithms, with the statistics that it gives after each frame."""

    def explained(frame: Frame) -> Frame:
        frame = step(frame)
        return replace(
            frame, statistics=(*frame.statistics, *(replace(each, role=role) for each in statistics()))
        )

    return explained


def leaving_unnamed(frame: Frame) -> Frame:
    return replace(frame, events=(*frame.events, *(edge.named(None) for edge in frame.edges)))


def disaggregating(disaggregator: Disaggregator) -> FrameStep:
    return lambda frame: replace(frame, estimate=disaggregator.disaggregate(frame))


def estimating(method: Method) -> FrameStep:
    def step(frame: Frame) -> Frame:
        assert not isinstance(frame.samples, Block | Gap)
        return replace(frame, estimate=method.estimate(frame.samples))

    return step
