"""Holds a signal in memory with its cycles, so that many methods can be run and timed on the same frames."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hil.formats.waveforms.channels import RecordingLayout
from hil.formats.waveforms.reading import open_recording
from hil.graph import run_graph
from hil.messages import Block, Estimate, Event, Frame, Gap, StreamInfo, TrueEdge
from hil.nilm.detect.triggered import Triggered
from hil.nilm.identify.library import Example, Library
from hil.pipeline import steps
from hil.pipeline.chain import Pipeline
from hil.pipeline.settings import DetectorChoice, DisaggregatorChoice, IdentifierChoice, PipelineSettings
from hil.protocols import Sink
from hil.scenario.loading import Scenario
from hil.sinks.collectors import FrameCollector, Teacher
from hil.sources.playback import Playback
from hil.sources.simulation import Simulation, true_edges

Method = Mapping[str, object]
"""An algorithm's `name` and settings, as under `pipeline:`."""

DEFAULT: Method = {}
_POWER_ALONE = Pipeline(PipelineSettings.model_validate({"detector": "none"}))


@dataclass(frozen=True)
class Stream:
    rate: float
    frames: list[Frame]
    triggered: bool = False

    @classmethod
    def of(cls, rate: float, blocks: Iterable[Block | Gap], triggered: bool = False) -> "Stream":
        collector = FrameCollector()
        run_graph(Playback(StreamInfo(rate), blocks), _POWER_ALONE, [collector])
        return cls(rate, collector.frames, triggered)

    def detected(self, detector: Method = DEFAULT) -> "Stream":
        built = Triggered() if self.triggered else DetectorChoice.model_validate(detector).build(self.rate)
        return replace(self, frames=list(map(steps.detecting(built, self.rate), self.frames)))

    def without_samples(self) -> "Stream":
        """Return it with samples that take no memory, for methods that read only the cycles."""

        def bare(frame: Frame) -> Frame:
            if not isinstance(block := frame.samples, Block):
                return frame
            zeros = np.broadcast_to(0.0, block.voltage.shape)
            return replace(frame, samples=Block(block.start, zeros, zeros))

        return replace(self, frames=list(map(bare, self.frames)))

    def named(self, library: Library | None = None, identifier: Method = DEFAULT) -> "Stream":
        """Return it with an event for each edge that was `detected`, named if there is a library."""
        step: steps.FrameStep = steps.leaving_unnamed
        if library:
            built = IdentifierChoice.model_validate(identifier).build(self.rate, library)
            step = steps.identifying(built, self.rate)
        return replace(self, frames=list(map(step, self.frames)))

    def events(self, library: Library | None = None, identifier: Method = DEFAULT) -> list[Event]:
        """The events that `named` adds."""
        return [event for frame in self.named(library, identifier).frames for event in frame.events]

    def estimate(self, library: Library) -> Estimate:
        """The default disaggregator's watts, once it has been `named`."""
        estimates = map(DisaggregatorChoice().build(library).disaggregate, self.frames)
        return Estimate.joined([each for each in estimates if each])

    def examples(self, name: str) -> list[Example]:
        """What `hil teach` would learn from it."""
        blocks = (frame.samples for frame in self.frames if frame.samples)
        teacher = Teacher()
        run_graph(
            Playback(StreamInfo(self.rate), blocks),
            Pipeline(PipelineSettings(), None, self.triggered),
            [teacher],
        )
        return teacher.examples(name)


def recorded(path: Path, triggered: bool = False) -> Stream:
    with open_recording(path, RecordingLayout()) as recording:
        return Stream.of(recording.rate, recording.blocks, triggered)


def simulated(scenario: Scenario, sinks: Sequence[Sink] = ()) -> tuple[Stream, tuple[TrueEdge, ...]]:
    source, collector = Simulation.of(scenario), FrameCollector()
    run_graph(source, _POWER_ALONE, [collector, *sinks])
    return Stream(scenario.settings.sensor.rate, collector.frames), tuple(true_edges(source.timelines))
