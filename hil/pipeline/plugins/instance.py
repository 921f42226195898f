"""A running plug-in, as a step of the pipeline or as a sink."""

import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hil.errors import attributed_to
from hil.messages import Edge, Estimate, Event, Frame, Readings, Statistic
from hil.nilm.power.cycles import NO_CYCLES
from hil.pipeline.plugins.hosts import ChildHost, host_for
from hil.pipeline.plugins.source import Program
from hil.pipeline.settings import Choice
from hil.pipeline.steps import estimating


class PluginInstance:
    """One instance of a plug-in, from its construction to its last call. Its failures bear its name."""

    def __init__(self, choice: Choice, rate: float, *arguments: object) -> None:
        assert choice.plugin
        self.plugin, self._host = choice.plugin, host_for(choice.plugin.source)
        self.name = str(self.plugin)
        self.isolated = isinstance(self._host, ChildHost)
        self.close = weakref.finalize(self, self._host.end)
        """Ends its process, unless the last call has been made."""
        self._start: tuple[object, ...] = (choice.plugin, choice.model_extra or {}, rate, arguments)

    @property
    def running(self) -> bool:
        """Whether it has been constructed, and its last call is yet to come."""
        return self.close.alive and not self._start

    def call(self, method: str, *arguments: object, last: bool = False) -> Any:
        """Call a method of its `PluginRunner`. The first call constructs it, so that no other actor waits."""
        with attributed_to(self.name):
            if start := self._start:
                self._start = ()
                self._host.call("learn" if self.plugin.role == "method" else "start", *start)
            answer = self._host.call(method, *arguments)
            if last:
                self._host.call("finish")
        if last and self.close.detach():
            self._host.release()
        return answer


class PluginStep(PluginInstance):
    """A plug-in that is fed frames."""

    def feed(self, frame: Frame) -> list[Any]:
        """Return the blocks, edges, events or estimate with which it answers."""
        if isinstance(self.plugin.source, Program):  # its packets hold samples alone
            frame = Frame(frame.samples, NO_CYCLES)
        answers: list[Any] = self.call("feed", frame, last=frame.samples is None)
        return answers

    def __call__(self, frame: Frame) -> Frame:
        return self.answered(frame, self.feed(frame))

    def answered(self, frame: Frame, answers: Sequence[Any]) -> Frame:
        """Return the frame with the plug-in's answers in it."""
        if statistics := [each for each in answers if isinstance(each, Statistic)]:
            answers = [each for each in answers if not isinstance(each, Statistic)]
            frame = replace(frame, statistics=(*frame.statistics, *statistics))
        if self.plugin.role == "detector":
            return replace(frame, edges=tuple(answers))
        if self.plugin.detects_too:
            edges = tuple(each for each in answers if isinstance(each, Edge))
            return replace(frame, edges=edges, events=tuple(one for one in answers if isinstance(one, Event)))
        if self.plugin.role == "identifier":
            return replace(frame, events=(*frame.events, *answers))
        return replace(frame, estimate=answers[0] if answers else None)


class PluginMethod(PluginStep):
    """A plug-in that is fed a smart meter's readings."""

    def estimate(self, readings: Readings | None) -> Estimate | None:
        estimate: Estimate | None = self.call("estimate", readings, last=readings is None)
        return estimate

    def __call__(self, frame: Frame) -> Frame:
        return estimating(self)(frame)


class OfflinePluginMethod(PluginMethod):
    """A plug-in that is given a file's readings at once, when the last has come."""

    def __init__(self, choice: Choice, rate: float, *arguments: object) -> None:
        super().__init__(choice, rate, *arguments)
        self._parts = list[Readings]()

    def estimate(self, readings: Readings | None) -> Estimate | None:
        if readings is not None:
            self._parts.append(readings)
            return None
        estimate: Estimate | None = self.call("estimate_all", Readings.joined(self._parts), last=True)
        return estimate
