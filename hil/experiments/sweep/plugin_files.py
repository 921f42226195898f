"""A plug-in's files: packed for a worker that may not see our disk, and digested for resuming."""

import ast
import hashlib
import io
import json
import os
import pickle
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
from pydantic_core import to_jsonable_python

from hil.errors import InputError
from hil.pipeline.plugins.source import EntryPoint, GivenClass, Plugin, Program, PythonFile
from hil.pipeline.settings import Choice
from hil.scenario.loading import Scenario

LARGEST_FILE = 20_000_000
_NUMERICAL_LIBRARIES = ("numpy", "scipy", "pywavelets", "lightgbm")
_unpacked: dict[str, TemporaryDirectory[str]] = {}


def files_of(plugin: Plugin) -> list[Path]:
    """Return a plug-in's file, the modules beside it that it imports, and the files that it lists."""
    source = plugin.source
    assert isinstance(source, PythonFile | Program)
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
                    yield from (top.with_suffix(".py"), *sorted(top.rglob("*.py")))


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, each: object) -> Any:
        if not (isinstance(each, Plugin) and isinstance(source := each.source, PythonFile | Program)):
            return super().reducer_override(each)
        folder = source.path.parent
        small = (
            path for path in files_of(each) if path == source.path or path.stat().st_size <= LARGEST_FILE
        )
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in small}
        fields = vars(source) | {"path": source.path.name}  # a Path does not travel between Windows and Linux
        return _unpack, (vars(each) | {"source": type(source)}, fields, str(folder), files)


def pack(scenario: Scenario) -> bytes:
    """Return a scenario and its plug-ins for `pickle.loads`. Classes from a notebook or a script go along."""
    packed = io.BytesIO()
    try:
        _Packer(packed).dump(scenario)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"a plug-in cannot be sent to the workers: {error}; give it as a .py file"
        ) from error
    return packed.getvalue()


def _unpack(
    plugin: dict[str, Any], source: dict[str, Any], origin: str, files: Mapping[str, bytes]
) -> Plugin:
    """Return the plug-in at its original path if its files there are unchanged, and otherwise a copy."""
    folder = Path(origin)
    if not all((folder / name).is_file() and (folder / name).read_bytes() == files[name] for name in files):
        if (key := _digest([pickle.dumps(files)])) not in _unpacked:
            _unpacked[key] = TemporaryDirectory(prefix="hil-", ignore_cleanup_errors=True)
            for name, content in files.items():
                (path := Path(_unpacked[key].name, name)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
                path.chmod(0o700)
        folder = Path(_unpacked[key].name)
    return Plugin(**plugin | {"source": plugin["source"](**source | {"path": folder / source["path"]})})


def remove_unpacked() -> None:
    for folder in list(_unpacked.values()):
        folder.cleanup()


def code_fingerprint() -> str:
    """Return a digest of hil's source, which may change without a new version, and of its libraries."""
    sources = sorted(Path(__file__).parents[2].rglob("*.py"), key=Path.as_posix)
    texts = [*map(version, _NUMERICAL_LIBRARIES), *(path.read_text(encoding="utf-8") for path in sources)]
    return _digest(text.encode() for text in texts)


def fingerprint(scenario: Scenario, code: str) -> str:
    """Return a digest of everything but the seed that decides a run's result."""
    content = to_jsonable_python([scenario.settings.model_copy(update={"seed": 0}), scenario.models])
    plugins = (_digest(_plugin_parts(choice)) for choice in scenario.settings.pipeline.choices)
    return _digest(text.encode() for text in (code, json.dumps(content), *plugins))


def _plugin_parts(choice: Choice) -> Iterator[bytes]:
    if choice.plugin is None:
        return
    source, folders, files = choice.plugin.source, [Path.cwd()], []
    if isinstance(source, GivenClass):
        yield secrets.token_bytes()  # nothing vouches for a class in memory, so its runs never resume
    elif isinstance(source, EntryPoint):
        yield f"{source.module}:{source.attribute}".encode()
        files = _package_files(source.module)
    else:
        folders, files = [source.path.parent, *folders], files_of(choice.plugin)
    named = (folder / str(setting) for setting in (choice.model_extra or {}).values() for folder in folders)
    for path in [*files, *filter(os.path.isfile, named)]:  # `Path.is_file` raises on a long text
        status = path.stat()
        yield (
            path.read_bytes()
            if status.st_size <= LARGEST_FILE
            else f"{status.st_size} {status.st_mtime_ns}".encode()
        )


def _package_files(module: str) -> list[Path]:
    spec = find_spec(module.partition(".")[0])
    if spec and spec.submodule_search_locations:
        paths = (path for folder in spec.submodule_search_locations for path in Path(folder).rglob("*"))
        return sorted(path for path in paths if path.is_file() and "__pycache__" not in path.parts)
    return [Path(spec.origin)] if spec and spec.origin else []


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:32]
