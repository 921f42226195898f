"""A user's sink that was given as a plug-in."""

from dataclasses import replace

from hil.messages import Frame, Notice, Outage, Samples, StreamInfo, Truth
from hil.pipeline.plugins.instance import PluginInstance
from hil.pipeline.plugins.slicing import copied
from hil.pipeline.settings import Choice, PipelineSettings
from hil.protocols import Sink


class PluginSink(Sink):
    """Passes each call on to a new instance of the plug-in, in a process of its own if it is a file."""

    def __init__(self, choice: Choice) -> None:
        self._name, self._instance = choice.name, PluginInstance(choice, 0)

    @property
    def name(self) -> str:
        return self._name

    def on_start(self, stream: StreamInfo) -> None:
        self._instance.call("notify", "on_start", replace(stream, now=None, buffering=None))

    def on_samples(self, samples: Samples, phase: str) -> None:
        self._send("on_samples", samples, phase)

    def on_frame(self, frame: Frame) -> None:
        self._send("on_frame", frame)

    def on_truth(self, truth: Truth) -> None:
        self._send("on_truth", truth)

    def on_notice(self, notice: Notice | Outage) -> None:
        self._instance.call("notify", "on_notice", notice)

    def on_end(self) -> None:
        self._instance.call("notify", "on_end")
        self._instance.call("notify", "close", last=True)

    def close(self) -> None:
        try:
            if self._instance.running:
                self._instance.call("close")
        finally:
            self._instance.close()

    def _send(self, method: str, message: object, *more: str) -> None:
        """Pass on a message with arrays. Another process gets its own copy."""
        self._instance.call("notify", method, message if self._instance.isolated else copied(message), *more)


def plugin_sinks(settings: PipelineSettings) -> list[Sink]:
    """Return a new sink for each that the settings name."""
    return [PluginSink(choice) for choice in settings.sinks.values()]
