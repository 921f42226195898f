"""The small sinks: those that keep or record what passes, and the one that reports progress."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hil.formats.waveforms.run_messages import Record
from hil.messages import Block, Estimate, Floats, Frame, Gap, Readings, Samples, StreamInfo, Truth, Usage
from hil.nilm.homes.household import Household
from hil.nilm.identify.evidence import EdgeWindow, EvidenceCutter
from hil.nilm.identify.library import Example, Library
from hil.nilm.identify.overlap import examples_alone
from hil.nilm.identify.stages import LONGEST_COURSE, thin, without_fade
from hil.pipeline.phases import COINCIDENT
from hil.protocols import Sink
from hil.sim.meter import rounded

Progress = Callable[[float], None]
"""A function that is told which share of the work is done, from 0 to 1."""


class ProgressReporter(Sink):
    """Reports the share of the stream that has passed the pipeline."""

    name, lossless = "progress", True

    def __init__(self, progress: Progress | None) -> None:
        self._progress, self._done = progress, 0

    def on_start(self, stream: StreamInfo) -> None:
        self._length = stream.length

    def on_frame(self, frame: Frame) -> None:
        if self._progress and self._length and (samples := frame.samples):
            self._done = self._done + len(samples) if isinstance(samples, Readings) else samples.stop
            self._progress(self._done / self._length)


class SourceProgress(Sink):
    """Reports the share of the stream that has left the source, for a graph that may have no pipeline."""

    name, lossless = "progress", True

    def __init__(self, progress: Progress) -> None:
        self._progress, self._done = progress, 0

    def on_start(self, stream: StreamInfo) -> None:
        self._length = (stream.length or 1) * len(stream.phases)

    def on_samples(self, samples: Samples, phase: str) -> None:
        self._done += len(samples) if isinstance(samples, Readings) else samples.stop - samples.start
        self._progress(self._done / self._length)


class FrameCollector(Sink):
    """Keeps a part of every frame."""

    name, lossless = "collector", True

    def __init__(self, part: Callable[[Frame], Frame] = lambda frame: frame) -> None:
        self.frames: list[Frame] = []
        self._part = part

    def on_frame(self, frame: Frame) -> None:
        self.frames.append(self._part(frame))


class EstimateCollector(Sink):
    """Fills one `estimate` with a row for each of the readings, so that a year of them is held but once."""

    name, lossless = "collector", True

    def __init__(self, mains: Readings, appliances: tuple[str, ...], most_stages: int) -> None:
        shape, self._rows = (len(mains), len(appliances)), slice(0)
        stages = np.zeros(shape, np.min_scalar_type(-most_stages))
        self.estimate = Estimate(
            mains.time, mains.period, appliances, np.zeros(shape), stages, np.zeros(len(mains))
        )

    def on_frame(self, frame: Frame) -> None:
        if part := frame.estimate:
            self._rows = slice(self._rows.stop, self._rows.stop + len(part.time))
            for name in ("watts", "stages", "other"):
                getattr(self.estimate, name)[self._rows] = getattr(part, name)


class SampleCollector(Sink):
    """Keeps the samples of a source that has one phase."""

    name, lossless = "sample collector", True

    def __init__(self) -> None:
        self.samples: list[Samples] = []

    def on_samples(self, samples: Samples, phase: str) -> None:
        self.samples.append(samples)


class Teacher(Sink):
    """Keeps each edge that the detector finds, with the cycles before it and its course up to the next."""

    name, lossless = "teacher", True

    def on_start(self, stream: StreamInfo) -> None:
        self.windows: dict[str, list[EdgeWindow]] = {phase: [] for phase in stream.phases}
        self._cutters = {phase: EvidenceCutter(stream.rate, LONGEST_COURSE) for phase in stream.phases}

    def on_frame(self, frame: Frame) -> None:
        for cut in self._cutters[frame.phase].cut(frame):
            evidence = cut.evidence
            if cut.edge.direction == "on":
                evidence = replace(evidence, after=without_fade(evidence.after, evidence.before))
            self.windows[frame.phase].append(replace(cut, evidence=thin(evidence)))

    def examples(self, appliance: str) -> list[Example]:
        """Return the examples of an appliance that switched alone, line by line."""
        # A reactive load across two lines may export on one, where its start then looks like a stop.
        firsts = {phase: windows[0].edge for phase, windows in self.windows.items() if windows}
        for phase, edge in firsts.items():
            if sum(own.delta_watts for own in firsts.values() if abs(own.time - edge.time) <= COINCIDENT) > 0:
                self.windows[phase][0] = replace(self.windows[phase][0], edge=replace(edge, direction="on"))
        return [
            replace(example, phase=phase if len(self.windows) > 1 else None)
            for phase, windows in self.windows.items()
            for example in examples_alone(appliance, windows)
        ]


class HouseholdCollector(Sink):
    """Keeps a smart meter's readings and its submeters, which have this `resolution` in watts."""

    name, lossless = "meter log", True

    def __init__(self, resolution: float) -> None:
        self._resolution = resolution
        self._mains: list[Readings] = []
        self._watts: list[Floats] = []

    def on_samples(self, samples: Samples, phase: str) -> None:
        if isinstance(samples, Readings):
            self._mains.append(samples)

    def on_truth(self, truth: Truth) -> None:
        if isinstance(truth, Usage):
            self._appliances = truth.appliances
            self._watts.append(truth.watts)

    def household(self) -> Household:
        submeters = rounded(np.vstack(self._watts), self._resolution)
        return Household(Readings.joined(self._mains), self._appliances, submeters)


class Recorder(Sink):
    """Records what the source gives, and so never waits for the pipeline."""

    name, lossless = "recorder", True

    def __init__(self, record: Record, library: Library) -> None:
        self._record, self._library = record, library

    def on_start(self, stream: StreamInfo) -> None:
        self._waiting = {phase: deque[Block | Gap]() for phase in stream.phases}
        if stream.calibration:
            self._record(stream.calibration)
        self._record(stream)
        self._record(self._library)

    def on_samples(self, samples: Samples, phase: str) -> None:
        if isinstance(samples, Readings):
            return
        self._waiting[phase].append(samples)
        if all(self._waiting.values()):  # so that a recording that is cut short has lines of one length
            lines = [own.popleft() for own in self._waiting.values()]
            blocks = [each for each in lines if isinstance(each, Block)]
            self._record(blocks if len(blocks) > 1 else lines[0])

    def on_truth(self, truth: Truth) -> None:
        self._record(truth)
