"""Where a plug-in's code is. Each source pickles, so a loaded scenario can travel to another process."""

import inspect
import linecache
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import import_module, invalidate_caches
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from hil.errors import PluginError
from hil.protocols import METHOD_OF, Role, Sink

_OURS = Path(__file__).parents[2]


@dataclass(frozen=True)
class PythonFile:
    """A Python file, as it read when it was loaded."""

    path: Path
    code: bytes = field(repr=False)

    def __str__(self) -> str:
        return self.path.name

    @property
    def _module(self) -> str:
        return f"hil_plugin_{re.sub(r'[^A-Za-z0-9]', '_', self.path.stem)}"

    @property
    def runs_here(self) -> bool:
        """Whether this process is the one that executes it."""
        return getattr(sys.modules.get(self._module), "__file__", None) == str(self.path)

    def classes(self) -> dict[str, Any]:
        """Return the classes of a fresh execution, so that no run inherits another's module-level state."""
        file = str(self.path)
        module = ModuleType(self._module)
        module.__file__, sys.modules[module.__name__] = file, module
        if (folder := str(self.path.parent)) not in sys.path[1:]:
            # Behind the libraries, which a plug-in may be named after, but ahead of the caller's own modules.
            callers = [each for each in sys.path if each in (sys.path[0], "", working_folder())]
            sys.path[:] = [*(each for each in sys.path if each not in callers), folder, *callers]
        compiled = compile(self.code, file, "exec", dont_inherit=True)
        linecache.cache[file] = (len(self.code), None, decode_source(self.code).splitlines(True), file)
        exec(compiled, vars(module))
        own = (each for each in vars(module).values() if inspect.isclass(each))
        return _named(each for each in own if each.__module__ == module.__name__ and each.__name__[0] != "_")

    def forget_helpers(self) -> None:
        """Have the next import of each module beside it execute that afresh."""
        # Not `getattr`, at which a lazy module would load itself.
        loaded = {name: vars(each) for name, each in list(sys.modules.items()) if type(each) is ModuleType}
        files: dict[str, list[str]] = {}
        for name, module in loaded.items():
            own, file = self.path.parent / name.partition(".")[0], str(module.get("__file__"))
            if own.name != "hil" and file.startswith((f"{own}.", f"{own}{os.sep}")):
                files.setdefault(own.name, []).append(file)
        # Compiled code cannot be loaded twice.
        helpers = {top for top, own in files.items() if all(file.endswith(".py") for file in own)}
        for name in (name for name in loaded if name.partition(".")[0] in helpers):
            del sys.modules[name]
            with suppress(OSError, TypeError):  # it passes for an edit of the same size and second
                Path(loaded[name].get("__cached__")).unlink()  # type: ignore[arg-type]
        invalidate_caches()


@dataclass(frozen=True)
class EntryPoint:
    """A class that an installed package offers as an entry point."""

    name: str
    module: str
    attribute: str

    def __str__(self) -> str:
        return self.module

    def classes(self) -> dict[str, Any]:
        return {self.name: getattr(import_module(self.module), self.attribute)}


@dataclass(frozen=True)
class Program:
    """An executable file, with the digest that it had when it was loaded."""

    path: Path
    digest: str

    def __str__(self) -> str:
        return self.path.name

    def classes(self) -> dict[str, Any]:
        from hil.pipeline.plugins.program import class_running  # only a program needs the packets

        return {self.path.stem: class_running(self.path, self.digest)}


@dataclass(frozen=True)
class GivenClass:
    """A class from the caller's own Python. It alone runs in the caller's process."""

    algorithm: type

    def __str__(self) -> str:
        return self.algorithm.__module__

    def classes(self) -> dict[str, Any]:
        return _named([self.algorithm])


PluginSource = PythonFile | EntryPoint | Program | GivenClass


@dataclass(frozen=True)
class Plugin:
    role: Role
    name: str
    source: PluginSource
    files: tuple[str, ...] = ()
    """What its file lists in `HIL_FILES`: the patterns of the data files beside it that it reads."""

    def __str__(self) -> str:
        return f"{self.role} {self.name}"

    @property
    def detects_too(self) -> bool:
        """Whether it is a program as the identifier, which one process runs together with its detector."""
        return self.role == "identifier" and isinstance(self.source, Program)

    def load_class(self) -> Any:
        return self.source.classes()[self.name.rpartition("/")[2]]  # a name may start with its folder's


def working_folder() -> str | None:
    """Return this process's, unless it has been deleted."""
    with suppress(OSError):
        return str(Path.cwd())
    return None


def roles_of(algorithm: object) -> list[Role]:
    """Return the roles that a class can take. A sink takes no other, since it sees the truth."""
    if isinstance(algorithm, type) and issubclass(algorithm, Sink):
        return ["sink"]
    return [role for role, method in METHOD_OF.items() if callable(getattr(algorithm, method, None))]


@contextmanager
def plugin_errors() -> Iterator[None]:
    """Turn what a plug-in raises into a `PluginError` that names the last place in its own code."""
    try:
        yield
    except PluginError:
        raise
    except SyntaxError as error:
        raise PluginError(f"SyntaxError: {error.msg} ({error.filename}:{error.lineno})") from error
    except (Exception, SystemExit) as error:
        calls = [call for call in traceback.extract_tb(error.__traceback__)[1:] if _is_theirs(call.filename)]
        own = [call for call in calls if call.filename == calls[0].filename]
        place = f" ({own[-1].filename}:{own[-1].lineno})" if own else ""
        raise PluginError(f"{type(error).__name__}: {error}".removesuffix(": ") + place) from error


def _is_theirs(file: str) -> bool:
    return _OURS not in Path(file).parents and "importlib" not in file


def _named(classes: Any) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for each in filter(roles_of, classes):
        name = vars(each).get("name")
        name = name if isinstance(name, str) else each.__name__
        if named.setdefault(name, each) is not each:
            raise PluginError(f"two of its classes are named {name!r}")
    return named
