"""The pipeline's actors: filters, power meter, detector, identifier and disaggregator."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

from hil.errors import ActorError
from hil.messages import Block, Direction, Event, Frame, Gap, Samples, StreamInfo
from hil.nilm.detect.triggered import Triggered
from hil.nilm.homes.household import Household
from hil.nilm.identify.library import Library
from hil.nilm.power.cycles import NO_CYCLES, CycleMeter
from hil.pipeline import steps
from hil.pipeline.methods import HomeModel
from hil.pipeline.phases import EstimateJoiner, EventJoiner
from hil.pipeline.plugins.instance import PluginMethod, PluginStep
from hil.pipeline.second_core import MOST_EXAMPLES, CycleStep, SecondCore
from hil.pipeline.settings import Choice, DisaggregatorChoice, IdentifierChoice, PipelineSettings
from hil.runtime import Channel, Graph, Inbox

_Add = Callable[[str, str, steps.FrameStep, Channel[Frame]], Channel[Frame]]


class RemoteDetector(Protocol):
    """A detector with actors of its own, whose answers come when they will."""

    def call(self) -> None:
        """Return once it has answered, before anything plays."""

    async def connect(self, graph: Graph, rate: float, phase: str, frames: Channel[Frame]) -> Channel[Frame]:
        """Add its actors, and return one line's frames with its edges and events."""

    def notes(self) -> Iterator[str]:
        """Yield what a reader of the result must know of it."""


@dataclass(frozen=True)
class Pipeline:
    """The monitor under test: the chosen algorithms, and what they have learned."""

    settings: PipelineSettings
    learned: Library | HomeModel | Household | None = None
    """A library for waveforms. For a smart meter, a trained model, or days for a plug-in that stores none."""
    triggered: bool = False
    """Whether the samples start at a switch-on, which takes the detector's place."""
    detector: RemoteDetector | None = None
    given_edges: Mapping[str, Sequence[tuple[float, Direction]]] = field(default_factory=dict)
    """For the detector `true-edges`, each line's times and directions. The graph fills them in."""
    explains: bool = False
    """Whether our algorithms add their statistics to the frames."""

    @property
    def estimates(self) -> bool:
        """Whether a disaggregator runs."""
        if isinstance(self.learned, Library):
            return self._identifies and not self.settings.disaggregator.is_none
        return self.learned is not None

    async def connect(
        self, graph: Graph, stream: StreamInfo, samples: Sequence[Channel[Samples]]
    ) -> Channel[Frame]:
        """Add the actors for each phase's samples, and return the frames of all."""
        add = partial(_add_step, SecondCore(graph, stream))
        if len(stream.phases) == 1:
            named = await self._add_naming(graph, add, stream, stream.phases[0], samples[0])
            return self._add_disaggregator(add, stream, stream.phases[0], named)
        lines = {phase: self._on_phase(phase) for phase in stream.phases}
        inboxes = [
            Inbox([await line._add_naming(graph, add, stream, phase, own)])
            for (phase, line), own in zip(lines.items(), samples, strict=True)
        ]
        library = self.learned if isinstance(self.learned, Library) else Library()
        foreign = bool(self.detector or self.settings.detector.plugin)
        joiner = EventJoiner(stream.rate, library, self._identifies, foreign)
        parts: list[Channel[Frame]] = [Channel() for _ in lines]
        events = graph.actor(
            "event joiner", partial(_join_events, joiner, inboxes, parts), *inboxes, also=parts
        )
        frames = [
            Inbox([line._add_disaggregator(add, stream, phase, own)])
            for (phase, line), own in zip(lines.items(), parts, strict=True)
        ]
        joined, summer = Inbox([events]), EstimateJoiner(stream.phases, library)
        return graph.actor(
            "estimate joiner", partial(_join_estimates, summer, joined, frames), joined, *frames
        )

    async def _add_naming(
        self, graph: Graph, add: _Add, stream: StreamInfo, phase: str, samples: Channel[Samples]
    ) -> Channel[Frame]:
        """Add a phase's actors up to the identifier. They send a frame a block or gap, and a last one."""
        rate, suffix = stream.rate, _suffix(stream, phase)
        for choice in self.settings.filters.values():
            plugin = PluginStep(choice, rate, rate)
            plugin.name += suffix
            graph.resources.callback(plugin.close)
            samples = graph.transform(
                f"filter {choice.name}{suffix}", partial(_filter, graph, stream, plugin), samples
            )
        first = "meter reader" if stream.period else "power meter"
        frames = graph.transform(first + suffix, partial(_frame, stream, phase), samples)
        if self.detector:
            frames = await self.detector.connect(graph, rate, phase, frames)
        for name, step in () if stream.period else self._naming_steps(rate, phase):
            frames = add(name, suffix, step, frames)
        return frames

    def _add_disaggregator(
        self, add: _Add, stream: StreamInfo, phase: str, frames: Channel[Frame]
    ) -> Channel[Frame]:
        learned, chosen = self.learned, self.settings.disaggregator
        if learned is None or not self.estimates:
            return frames
        step: steps.FrameStep
        if isinstance(learned, Household):
            step = PluginMethod(chosen, stream.rate, learned)
        elif isinstance(learned, Library):
            step = _step(chosen, stream.rate, learned.stage_watts() if chosen.plugin else learned)
        else:
            method = learned.start()
            step = method if isinstance(method, PluginMethod) else steps.estimating(method)
        return add("disaggregator", _suffix(stream, phase), step, frames)

    @property
    def _identifies(self) -> bool:
        detects = self.triggered or self.detector or not self.settings.detector.is_none
        return bool(detects and isinstance(self.learned, Library) and not self.settings.identifier.is_none)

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

    def _naming_steps(self, rate: float, phase: str) -> Iterator[tuple[str, steps.FrameStep]]:
        settings = self.settings
        if self._identifies and (plugin := settings.identifier.plugin) and plugin.detects_too:
            both = settings.identifier.model_copy(
                update=(settings.detector.model_extra or {}) | (settings.identifier.model_extra or {})
            )
            yield "detector and identifier", PluginStep(both, rate, rate, self.learned)
            return
        detector = self._detector_step(rate, phase)
        if not (detector or self.detector):
            return
        identifier: steps.FrameStep = steps.leaving_unnamed
        if self._identifies:
            identifier = _step(settings.identifier, rate, rate, self.learned, explains=self.explains)
        both_move = isinstance(identifier, CycleStep) and self.estimates and not settings.disaggregator.plugin
        if both_move and isinstance(detector, CycleStep):
            # The identifier and disaggregator fill a second core, so the detector keeps to the first.
            detector = detector.step
        if detector:
            yield "detector", detector
        yield "identifier", identifier

    def _detector_step(self, rate: float, phase: str) -> steps.FrameStep | None:
        chosen = self.settings.detector
        if self.triggered:
            return steps.detecting(Triggered(), rate)
        if chosen.is_truth:
            given = chosen.build(rate)
            given.expect(self.given_edges[phase])
            return steps.detecting(given, rate)
        return None if self.detector or chosen.is_none else _step(chosen, rate, rate, explains=self.explains)


def _suffix(stream: StreamInfo, phase: str) -> str:
    return f" {phase}" if len(stream.phases) > 1 else ""


def _add_step(
    core: SecondCore, role: str, suffix: str, step: steps.FrameStep, frames: Channel[Frame]
) -> Channel[Frame]:
    graph, stream, name = core.graph, core.stream, role + suffix
    if isinstance(step, PluginStep):
        step.name += suffix
        graph.resources.callback(step.close)
    if isinstance(step, CycleStep) and core.worker:
        return core.add(name, step, frames)
    return graph.transform(name, partial(_relay, graph, stream, step), frames)


def _step(choice: Choice, rate: float, *arguments: object, explains: bool = False) -> steps.FrameStep:
    """Return an algorithm as a step. A plug-in is fed slices, which date its answers."""
    if choice.plugin:
        return PluginStep(choice, rate, *arguments)
    algorithm = choice.build(*arguments)
    if choice.role == "disaggregator":
        step = steps.disaggregating(algorithm)
    else:
        step = (steps.detecting if choice.role == "detector" else steps.identifying)(algorithm, rate)
    if explains and (statistics := getattr(algorithm, "statistics", None)):
        step = steps.explaining(step, statistics, choice.role)
    large = any(isinstance(each, Library) and len(each.examples) > MOST_EXAMPLES for each in arguments)
    return CycleStep(step) if getattr(algorithm, "reads_only_cycles", False) and not large else step


async def _filter(
    graph: Graph, stream: StreamInfo, plugin: PluginStep, inbox: Inbox[Samples]
) -> AsyncGenerator[Samples, None]:
    while True:
        samples = await anext(inbox, None)
        frame = Frame(samples, NO_CYCLES)
        try:
            blocks = await asyncio.to_thread(plugin.feed, frame) if plugin.isolated else plugin.feed(frame)
        except ActorError as error:
            if (passed := _answers_before(error, stream, frame)) is None:
                raise
            if passed:
                yield Block.joined(passed)
            await graph.fail_once_idle(error)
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


async def _relay(
    graph: Graph, stream: StreamInfo, step: steps.FrameStep, inbox: Inbox[Frame]
) -> AsyncGenerator[Frame, None]:
    # While a child process works or hangs, the other actors go on: on a rig they keep the switching times.
    threaded = isinstance(step, PluginStep) and step.isolated
    async for frame in inbox:
        try:
            answered = await asyncio.to_thread(step, frame) if threaded else step(frame)
        except ActorError as error:
            if not isinstance(step, PluginStep) or (answers := _answers_before(error, stream, frame)) is None:
                raise
            yield step.answered(frame, answers)
            await graph.fail_once_idle(error)
        yield answered


def _answers_before(error: ActorError, stream: StreamInfo, frame: Frame) -> list[Any] | None:
    """Return what a failed plug-in had answered of a frame, or None if the run must end at once.

    A file or a simulation comes in long frames, which a report should not lose. A rig must switch off.
    """
    if stream.live or stream.calibration or not isinstance(frame.samples, Block):
        return None
    return list(getattr(error.__cause__, "answers", ()))


async def _join_events(
    joiner: EventJoiner, inboxes: Sequence[Inbox[Frame]], parts: Sequence[Channel[Frame]]
) -> AsyncGenerator[tuple[Event, ...], None]:
    async for first in inboxes[0]:
        events, frames = joiner.join([first, *[await anext(inbox) for inbox in inboxes[1:]]])
        yield events
        for channel, frame in zip(parts, frames, strict=True):
            await channel.send(frame)


async def _join_estimates(
    joiner: EstimateJoiner, joined: Inbox[tuple[Event, ...]], inboxes: Sequence[Inbox[Frame]]
) -> AsyncGenerator[Frame, None]:
    async for events in joined:
        *others, last = frames = [await anext(inbox) for inbox in inboxes]
        for frame in others:
            yield replace(frame, events=(), estimate=None)
        yield replace(last, events=events, estimate=joiner.join(frames))
