"""Holds a signal in memory with its cycles, so that many methods can be run and timed on the same frames."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from hil.formats.waveforms.channels import RecordingLayout
from hil.formats.waveforms.reading import open_recording
from hil.graph import run_graph
from hil.messages import Block, Event, Frame, Gap, StreamInfo, TrueEdge
from hil.nilm.detect.triggered import Triggered
from hil.nilm.identify.library import Example, Library
from hil.pipeline import steps
from hil.pipeline.chain import Pipeline
from hil.pipeline.settings import DetectorChoice, IdentifierChoice, PipelineSettings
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

    def events(self, library: Library | None = None, identifier: Method = DEFAULT) -> list[Event]:
        """An event for each edge that was `detected`, named if there is a library."""
        step: steps.FrameStep = steps.leaving_unnamed
        if library:
            built = IdentifierChoice.model_validate(identifier).build(self.rate, library)
            step = steps.identifying(built, self.rate)
        return [event for frame in self.frames for event in step(frame).events]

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


def simulated(scenario: Scenario) -> tuple[Stream, tuple[TrueEdge, ...]]:
    source, collector = Simulation.of(scenario), FrameCollector()
    run_graph(source, _POWER_ALONE, [collector])
    return Stream(scenario.settings.sensor.rate, collector.frames), tuple(true_edges(source.timelines))
