"""The pipeline's actors: filters, power meter, detector, identifier and disaggregator."""

import asyncio
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from hil.messages import Block, Frame, Gap, Samples, StreamInfo
from hil.nilm.detect.triggered import Triggered
from hil.nilm.homes.household import Household
from hil.nilm.homes.protocols import HomeModel
from hil.nilm.identify.library import Library
from hil.nilm.power.cycles import NO_CYCLES, CycleMeter
from hil.pipeline import steps
from hil.pipeline.phases import PhaseJoiner
from hil.pipeline.plugins.instance import PluginStep
from hil.pipeline.settings import Choice, DisaggregatorChoice, IdentifierChoice, PipelineSettings
from hil.runtime import Channel, Graph, Inbox


class RemoteDetector(Protocol):
    """A detector with actors of its own, whose answers come when they will."""

    def call(self) -> None:
        """Return once it has answered, before anything plays."""

    async def connect(self, graph: Graph, rate: float, frames: Channel[Frame]) -> Channel[Frame]:
        """Add its actors, and return the frames with its edges and events."""

    def notes(self) -> Iterator[str]:
        """Yield what a reader of the result must know of it."""


@dataclass(frozen=True)
class Pipeline:
    """The monitor under test: the chosen algorithms, and what they have learned."""

    settings: PipelineSettings
    learned: Library | HomeModel | Household | None = None
    """A library for waveforms. For a smart meter, a trained model, or the days that a plug-in learns from."""
    triggered: bool = False
    """Whether the samples start at a switch-on, which takes the detector's place."""
    detector: RemoteDetector | None = None

    async def connect(
        self, graph: Graph, stream: StreamInfo, samples: Sequence[Channel[Samples]]
    ) -> Channel[Frame]:
        """Add the actors for each phase's samples, and return the frames of all."""
        first, *others = [
            await self._connect(graph, stream, *each) for each in zip(stream.phases, samples, strict=True)
        ]
        if not others:
            return first
        joiner = PhaseJoiner(stream.phases, self.learned if isinstance(self.learned, Library) else Library())
        inboxes = [Inbox([frames]) for frames in (first, *others)]
        return graph.actor("phase joiner", partial(_join, joiner, inboxes), *inboxes)

    async def _connect(
        self, graph: Graph, stream: StreamInfo, phase: str, samples: Channel[Samples]
    ) -> Channel[Frame]:
        """Add one phase's actors. Return their frames: one for each block or gap, and a last one."""
        rate, suffix = stream.rate, f" {phase}" if len(stream.phases) > 1 else ""
        for choice in self.settings.filters.values():
            plugin = PluginStep(choice, rate, rate)
            graph.resources.callback(plugin.close)
            samples = graph.transform(f"filter {choice.name}{suffix}", partial(_filter, plugin), samples)
        first = "meter reader" if stream.period else "power meter"
        frames = graph.transform(first + suffix, partial(_frame, stream, phase), samples)
        if self.detector:
            frames = await self.detector.connect(graph, rate, frames)
        own = self._on_phase(phase) if len(stream.phases) > 1 else self
        for name, step in self._meter_steps(rate) if stream.period else own._waveform_steps(rate):
            if isinstance(step, PluginStep):
                graph.resources.callback(step.close)
            frames = graph.transform(name + suffix, partial(_relay, step), frames)
        return frames

    def _on_phase(self, phase: str) -> "Pipeline":
        """Return the pipeline of one line. Where nothing was taught, a plug-in is spared an empty library."""
        if not isinstance(self.learned, Library):
            return self
        library, settings = self.learned.on_phase(phase), self.settings
        if not library.examples:
            ours = {"identifier": IdentifierChoice(), "disaggregator": DisaggregatorChoice()}
            plugins = {role: each for role, each in ours.items() if getattr(settings, role).plugin}
            settings = settings.model_copy(update=plugins)
        return replace(self, settings=settings, learned=library)

    def _waveform_steps(self, rate: float) -> Iterator[tuple[str, steps.FrameStep]]:
        settings, library = self.settings, self.learned
        if self.triggered:
            yield "detector", steps.detecting(Triggered(), rate)
        elif not self.detector:
            if settings.detector.is_none:
                return
            yield "detector", _step(settings.detector, rate, rate)
        if not isinstance(library, Library) or settings.identifier.is_none:
            yield "identifier", steps.leaving_unnamed
            return
        yield "identifier", _step(settings.identifier, rate, rate, library)
        if not settings.disaggregator.is_none:
            yield "disaggregator", _step(settings.disaggregator, rate, library.stage_watts())

    def _meter_steps(self, rate: float) -> Iterator[tuple[str, steps.FrameStep]]:
        if isinstance(self.learned, Household):
            yield "disaggregator", PluginStep(self.settings.disaggregator, rate, self.learned)
        elif self.learned and not isinstance(self.learned, Library):
            yield "disaggregator", steps.estimating(self.learned.start())


def _step(choice: Choice, rate: float, *arguments: object) -> steps.FrameStep:
    """Return an algorithm as a step. A plug-in is fed slices, which date its answers."""
    if choice.plugin:
        return PluginStep(choice, rate, *arguments)
    algorithm = choice.build(*arguments)
    if choice.role == "disaggregator":
        return steps.disaggregating(algorithm)
    return (steps.detecting if choice.role == "detector" else steps.identifying)(algorithm, rate)


async def _filter(plugin: PluginStep, inbox: Inbox[Samples]) -> AsyncGenerator[Samples, None]:
    while True:
        samples = await anext(inbox, None)
        frame = Frame(samples, NO_CYCLES)
        blocks = await asyncio.to_thread(plugin.feed, frame) if plugin.isolated else plugin.feed(frame)
        if blocks:
            yield Block.joined(blocks)
        if samples is None:
            return
        if isinstance(samples, Gap):
            yield samples


async def _frame(stream: StreamInfo, phase: str, inbox: Inbox[Samples]) -> AsyncGenerator[Frame, None]:
    meter = CycleMeter(stream.rate)
    async for samples in inbox:
        yield Frame(samples, meter.measure(samples), phase=phase)
    yield Frame(None, NO_CYCLES, phase=phase)


async def _relay(step: steps.FrameStep, inbox: Inbox[Frame]) -> AsyncGenerator[Frame, None]:
    # While a child process works or hangs, the other actors go on: on a rig they keep the switching times.
    threaded = isinstance(step, PluginStep) and step.isolated
    async for frame in inbox:
        yield await asyncio.to_thread(step, frame) if threaded else step(frame)


async def _join(joiner: PhaseJoiner, inboxes: Sequence[Inbox[Frame]]) -> AsyncGenerator[Frame, None]:
    async for first in inboxes[0]:
        for frame in joiner.join([first, *[await anext(inbox) for inbox in inboxes[1:]]]):
            yield frame
