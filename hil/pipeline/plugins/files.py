"""The files that make up a plug-in, and their digest."""

import ast
import hashlib
import inspect
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from hil.errors import InputError
from hil.pipeline.plugins.source import EntryPoint, GivenClass, Plugin, PythonFile


def digest_of(plugin: Plugin) -> str | None:
    """Return the SHA-256 of a plug-in's file, or of its files' digests. A class may have no source."""
    if isinstance(plugin.source, GivenClass):
        with suppress(OSError, TypeError):
            return hashlib.sha256(inspect.getsource(plugin.source.algorithm).encode()).hexdigest()
        return None
    digests = []
    for path in files_of(plugin):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()


def files_of(plugin: Plugin) -> list[Path]:
    """Return a plug-in's package, or its file with the modules beside it and the files that it lists."""
    source = plugin.source
    assert not isinstance(source, GivenClass)
    if isinstance(source, EntryPoint):
        return _package_files(source.module)
    folder, files = source.path.parent, [source.path]
    for path in files if isinstance(source, PythonFile) else ():  # it grows as imports are found
        files += [module for module in _imported(path, folder) if module.is_file() and module not in files]
    for pattern in plugin.files:
        inside = not (Path(pattern).anchor or ".." in Path(pattern).parts or not pattern)
        if not (listed := sorted(filter(Path.is_file, folder.glob(pattern))) if inside else []):
            raise InputError(f"{source.path}: HIL_FILES lists {pattern!r}, which is no file in its folder")
        files += listed
    return files


def _imported(path: Path, folder: Path) -> Iterator[Path]:
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
            for name in [node.module] if isinstance(node, ast.ImportFrom) and node.module else names:
                if (top := folder / name.partition(".")[0]).name != "hil":
                    compiled = (*folder.glob(f"{top.name}.*"), *top.rglob("*"))
                    yield from (top.with_suffix(".py"), *sorted(top.rglob("*.py")))
                    yield from sorted(each for each in compiled if each.suffix in (".so", ".pyd"))


def _package_files(module: str) -> list[Path]:
    spec = find_spec(module.partition(".")[0])
    if spec and spec.submodule_search_locations:
        paths = (path for folder in spec.submodule_search_locations for path in Path(folder).rglob("*"))
        return sorted(path for path in paths if path.is_file() and "__pycache__" not in path.parts)
    return [Path(spec.origin)] if spec and spec.origin else []
