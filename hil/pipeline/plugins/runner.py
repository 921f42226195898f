"""All that touches a plug-in's code. It runs in a child process, unless the caller gave a class."""

import copy
import sys
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from hil.errors import PluginError
from hil.messages import Block, Estimate, Frame, Readings
from hil.nilm.homes.generation import GeneratingHome
from hil.nilm.homes.household import Household
from hil.pipeline.plugins.meter import CheckedMethod, OfflineMethod
from hil.pipeline.plugins.slicing import Slicer
from hil.pipeline.plugins.source import Plugin, PluginSource, PythonFile, plugin_errors, roles_of
from hil.pipeline.plugins.validation import MOST_DECISIONS, OutputValidator, wrong
from hil.pipeline.registry import checked, defaults, settings_of
from hil.protocols import METHOD_OF


class PluginRunner:
    """The caller of a plug-in's code, for one stream at a time. It calls `alive` after each slice."""

    def __init__(self, alive: Callable[[], None] = lambda: None) -> None:
        self._alive = alive
        self.reached = 0.0
        """The seconds of the stream that the plug-in has answered."""

    def offers(self, source: PluginSource) -> list[Plugin]:
        with plugin_errors():
            classes = source.classes()
        return [
            Plugin(role, name, source, _listed_files(each) if isinstance(source, PythonFile) else ())
            for name, each in classes.items()
            for role in roles_of(each)
        ]

    def defaults(self, plugin: Plugin) -> str:
        with plugin_errors():
            return defaults(plugin.load_class(), plugin.role)

    def check(self, plugin: Plugin, settings: dict[str, Any]) -> None:
        self._prepare(plugin, settings)

    def start(
        self, plugin: Plugin, settings: dict[str, Any], rate: float, arguments: tuple[Any, ...]
    ) -> None:
        self.reached = 0.0
        _forget_helpers(plugin)
        algorithm, settings = self._prepare(plugin, settings)
        arguments, settings = copy.deepcopy((arguments, settings))
        with plugin_errors():
            self._instance: Any = algorithm(*arguments, **settings)
        self._role, self._validator = plugin.role, OutputValidator()
        self._slicer, self._detects_too = Slicer(rate), plugin.detects_too

    def has(self, plugin: Plugin, methods: tuple[str, ...]) -> bool:
        with plugin_errors():
            algorithm = plugin.load_class()
        return all(callable(getattr(algorithm, method, None)) for method in methods)

    def learn(
        self, plugin: Plugin, settings: dict[str, Any], rate: float, arguments: tuple[Any, ...]
    ) -> None:
        """Start a smart meter's method, from a household, or from the parts of a `HomeModel`."""
        if isinstance(arguments[0], Household):
            self.start(plugin, settings, 1, arguments)
            self._method: Any = CheckedMethod(self._instance, self._alive)
            self._appliances = len(arguments[0].appliances)
            return
        saved, loads, generation, offline = arguments
        _forget_helpers(plugin)
        with plugin_errors():
            restored = plugin.load_class().restore(copy.deepcopy(saved))
        if not callable(getattr(restored, "estimate", None)):
            raise wrong("what `restore` returns", "an instance of its class", restored)
        method = (OfflineMethod if offline else CheckedMethod)(restored, self._alive, loads)
        self._method = GeneratingHome(method, generation) if generation else method

    def save(self) -> Any:
        return self._method.saved(self._appliances)

    def estimate(self, readings: Readings | None) -> Any:
        return self._method.estimate(readings)

    estimate_all = estimate  # with a deadline of its own

    def notify(self, method: str, *arguments: object) -> None:
        """Call a sink's method."""
        with plugin_errors():
            getattr(self._instance, method)(*arguments)

    def close(self) -> None:
        """Close a sink after a failure."""
        self.notify("close")
        self.finish()

    def finish(self) -> None:
        """Let go of the instance, so that its files close."""
        self._instance = self._method = None

    def feed(self, frame: Frame) -> list[Any]:
        """Return the blocks, edges, events or estimate that the frame's slices brought."""
        slicer, validator, role, decided = self._slicer, self._validator, self._role, list[Any]()
        decide = getattr(self._instance, METHOD_OF[role])
        checks: dict[str, Callable[..., list[Any]]] = {
            "filter": validator.blocks,
            "detector": validator.edges,
            "identifier": validator.edges_and_events if self._detects_too else validator.events,
        }
        check = checks.get(role, validator.estimates)

        def answers() -> list[Any]:
            return decided if role in checks or not decided else [Estimate.joined(decided)]

        try:
            with plugin_errors():
                for piece in slicer.cut(frame):
                    if role == "filter" and not isinstance(piece.samples, Block):
                        continue
                    validator.now, validator.given = slicer.now, slicer.given
                    answer = decide(piece.samples if role == "filter" else piece)
                    if isinstance(answer, Iterator):
                        answer = list(islice(answer, MOST_DECISIONS + 1))
                    if role in ("detector", "identifier"):
                        statistics, answer = validator.statistics(
                            answer, "detector" if self._detects_too else role
                        )
                        decided += statistics
                    decided += check(piece, answer)
                    self.reached = slicer.now
                    self._alive()
        except PluginError as error:
            raise PluginError(f"at {slicer.now:.2f} s, {error}", answers()) from error.__cause__
        return answers()

    def _prepare(self, plugin: Plugin, settings: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        with plugin_errors():
            algorithm = plugin.load_class()
            fields = settings_of(algorithm, plugin.role)
        try:
            return algorithm, settings if fields is None else checked(plugin.name, fields, settings)
        except (ValueError, RuntimeError) as error:
            raise PluginError(_mistakes(plugin.name, error)) from None


def _forget_helpers(plugin: Plugin) -> None:
    if isinstance(plugin.source, PythonFile):
        plugin.source.forget_helpers()


def _mistakes(name: str, error: Any) -> str:
    if not hasattr(error, "errors"):
        return str(error).splitlines()[0]
    return "; ".join(
        f"{name} setting {each['loc'][0]!r} is missing"
        if each["type"] == "missing"
        else f"{each['loc'][0]} {each['msg'].removeprefix('Input ')}, not {each['input']!r}"
        for each in error.errors()
    )


def _listed_files(algorithm: type) -> tuple[str, ...]:
    listed = getattr(sys.modules[algorithm.__module__], "HIL_FILES", ())
    if not (isinstance(listed, list | tuple) and all(isinstance(each, str) for each in listed)):
        raise PluginError('HIL_FILES should be a list of file names, as in ["weights.npz"]')
    return tuple(listed)
