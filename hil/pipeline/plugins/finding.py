"""Finds the plug-ins in what the user gave, and offers them by name."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path

from hil.errors import InputError, PluginError
from hil.pipeline import registry
from hil.pipeline.plugins.hosts import ask
from hil.pipeline.plugins.source import EntryPoint, GivenClass, Plugin, PluginSource, Program, PythonFile
from hil.protocols import METHOD_OF, Role

_offered: ContextVar[tuple[Plugin, ...]] = ContextVar("plug-ins", default=())


@contextmanager
def offering(given: Iterable[str | Path | type]) -> Iterator[tuple[Plugin, ...]]:
    """Load plug-ins, so that settings that are validated inside may name them and keep those they name."""
    plugins = tuple(dict.fromkeys([*_offered.get(), *(each for one in given for each in _plugins_in(one))]))
    plugins = tuple(_qualified(plugin, plugins) for plugin in plugins)
    taken = {(role, name): "hil" for role in METHOD_OF for name in registry.names(role)}
    for plugin in plugins:
        if other := taken.get((plugin.role, plugin.name)):
            raise InputError(f"{plugin.source}: {other} already has a {plugin}; give yours another name")
        taken[plugin.role, plugin.name] = str(plugin.source)
    token = _offered.set(plugins)
    try:
        yield plugins
    finally:
        _offered.reset(token)


def offered(*roles: Role) -> dict[str, Plugin]:
    return {plugin.name: plugin for plugin in _offered.get() if plugin.role in roles}


def installed(*roles: Role) -> dict[str, Plugin]:
    """Return the plug-ins of the entry-point groups `hil.ROLEs`, without importing them."""
    from importlib.metadata import entry_points

    return {
        point.name: Plugin(role, point.name, EntryPoint(point.name, point.module, point.attr))
        for role in roles
        for point in entry_points(group=f"hil.{role}s")
        if point.name not in registry.names(role)
    }


def _qualified(plugin: Plugin, plugins: Iterable[Plugin]) -> Plugin:
    """Return a plug-in whose name others share as `old/name`, by what differs in their paths."""
    paths = {
        each: each.source.path.parts
        for each in plugins
        if (each.role, each.name) == (plugin.role, plugin.name)
        and isinstance(each.source, PythonFile | Program)
    }
    if len(paths) < 2 or plugin not in paths:
        return plugin
    start = len(os.path.commonprefix(list(paths.values())))  # noqa: RUF071  (of parts, not letters)
    end = len(os.path.commonprefix([parts[start:][::-1] for parts in paths.values()]))  # noqa: RUF071
    own = paths[plugin][start : len(paths[plugin]) - end]
    return replace(plugin, name="/".join([*(part.removesuffix(".py") for part in own), plugin.name]))


def _plugins_in(given: str | Path | type) -> list[Plugin]:
    source = _source(given)
    label = given.__name__ if isinstance(given, type) else given
    if isinstance(source, PythonFile) and source.runs_here:
        raise InputError('it gives itself as a plug-in; put that call under `if __name__ == "__main__":`')
    try:
        plugins: list[Plugin] = ask(source, "offers", source)
    except PluginError as error:
        raise InputError(f"{label}: cannot be loaded: {error}") from error
    if not plugins:
        raise InputError(
            f"{label}: a plug-in is a class with a method detect, identify, disaggregate or estimate, "
            "or filter_block, or a subclass of hil.Sink"
            + "; to use a class that the file imports, subclass it there"
            * isinstance(source, PythonFile)
        )
    for plugin in plugins:
        if not re.fullmatch(r"\w[\w .+-]*", plugin.name):
            raise InputError(f"{label}: the name {plugin.name!r} should be letters, digits, _ and -")
    return plugins


def _source(given: object) -> PluginSource:
    if isinstance(given, type):
        return GivenClass(given)
    if not isinstance(given, str | Path):
        raise InputError(f"a plug-in is a file or a class, not an instance of {type(given).__name__}")
    path = Path(given).absolute()
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{given}: cannot be read: {error.strerror}") from error
    if path.suffix.lower() == ".py":
        return PythonFile(path.resolve(), content)
    if not os.access(path, os.X_OK):
        raise InputError(f"{given}: is neither a .py file nor a program; compile it, or make it executable")
    return Program(path, hashlib.sha256(content).hexdigest())
