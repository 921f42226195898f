"""A plug-in's files: packed for a worker that may not see our disk, and digested for resuming."""

import hashlib
import io
import json
import os
import pickle
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle
from pydantic_core import to_jsonable_python

from hil.errors import InputError
from hil.pipeline.plugins.files import files_of
from hil.pipeline.plugins.source import EntryPoint, GivenClass, Plugin, Program, PythonFile
from hil.pipeline.settings import Choice
from hil.scenario.loading import Scenario

LARGEST_FILE = 20_000_000
_NUMERICAL_LIBRARIES = ("numpy", "scipy", "pywavelets", "lightgbm")


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def persistent_id(self, each: object) -> Any:
        if not (isinstance(each, Plugin) and isinstance(source := each.source, PythonFile | Program)):
            return None
        folder = source.path.parent
        files = {
            path.relative_to(folder).as_posix(): _content(path, whole=path == source.path)
            for path in files_of(each)
        }
        fields = vars(source) | {"path": source.path.name}  # a Path does not travel between Windows and Linux
        return vars(each) | {"source": type(source)}, fields, str(folder), files


def _content(path: Path, whole: bool) -> bytes | int:
    """Return a file's bytes, or only their number if they are too many to send."""
    return path.read_bytes() if whole or path.stat().st_size <= LARGEST_FILE else path.stat().st_size


def pack(scenario: Scenario) -> bytes:
    """Return a scenario and its plug-ins for `unpack`. Classes from a notebook or a script go along."""
    packed = io.BytesIO()
    try:
        _Packer(packed).dump(scenario)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"a plug-in cannot be sent to the workers: {error}; give it as a .py file"
        ) from error
    return packed.getvalue()


def unpack(packed: bytes, scratch: Path) -> Scenario:
    """Return a packed scenario. Plug-ins whose original files are missing or changed go into `scratch`."""

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, parts: Any) -> Plugin:
            plugin, source, origin, files = parts
            path = _folder_with(files, Path(origin), scratch) / source["path"]
            return Plugin(**plugin | {"source": plugin["source"](**source | {"path": path})})

    scenario: Scenario = Unpacker(io.BytesIO(packed)).load()
    return scenario


def _folder_with(files: Mapping[str, bytes | int], origin: Path, scratch: Path) -> Path:
    def is_there(name: str) -> bool:
        path, content = origin / name, files[name]
        return path.is_file() and _content(path, whole=isinstance(content, bytes)) == content

    if all(map(is_there, files)):
        return origin
    scratch.mkdir(0o700, exist_ok=True)
    copy = scratch / _digest([pickle.dumps((os.getpid(), files))])  # workers share `scratch`
    for name, content in files.items():
        if not (path := copy / name).exists():
            if isinstance(content, int) and not is_there(name):
                raise InputError(
                    f"{origin / name}: is over {LARGEST_FILE // 10**6} MB and so is not sent, but the worker "
                    "lacks it, or has another"
                )
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content) if isinstance(content, bytes) else shutil.copyfile(origin / name, path)
            path.chmod(0o700)
    return copy


def code_fingerprint() -> str:
    """Return a digest of hil's source, which may change without a new version, and of its libraries."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix)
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
        files = files_of(choice.plugin)
    else:
        folders, files = [source.path.parent, *folders], files_of(choice.plugin)
    named = (folder / text for text in _texts(choice.model_extra) for folder in folders)
    for path in [*files, *filter(os.path.isfile, named)]:  # `Path.is_file` raises on a long text
        status = path.stat()
        small = status.st_size <= LARGEST_FILE
        yield path.read_bytes() if small else f"{status.st_size} {status.st_mtime_ns}".encode()


def _texts(setting: object) -> list[str]:
    """Return a setting as text, or all that its lists and mappings hold."""
    if not isinstance(setting, Mapping | list | tuple):
        return [str(setting)]
    parts = setting.values() if isinstance(setting, Mapping) else setting
    return [text for part in parts for text in _texts(part)]


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:32]
