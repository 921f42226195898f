"""The files that hil writes: their kinds, their JSON envelope, and which of them a command may replace."""

import gzip
import hashlib
import json
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from hil.errors import InputError, option
from hil.formats.atomic import readable, remove_abandoned_drafts, replacing, writing
from hil.formats.suffixes import HTML, NOT_CSV

_HEAD_BYTES = 16_384
_SAME_MOMENT = 2.0  # seconds, the coarsest step of a file's date


def starts_as(path: Path, start: bytes) -> bool:
    """Return whether a file can be read, and its first bytes, unzipped, match a regular expression."""
    try:
        with path.open("rb") as file:
            text = gzip.GzipFile(fileobj=file) if file.peek().startswith(b"\x1f\x8b") else file
            return bool(re.match(start, text.read(_HEAD_BYTES), re.DOTALL))
    except (OSError, EOFError, zlib.error):
        return False


@dataclass(frozen=True)
class OutputKind:
    """A kind of file that hil writes, known by a regular expression that its first bytes match."""

    noun: str
    start: bytes
    suffixes: tuple[str, ...] = ()
    """What its name may end in, if not in anything."""

    @classmethod
    def of_json(cls, noun: str, format: str) -> "OutputKind":
        return cls(noun, rb'\s*\{\s*"format":\s*"%s"' % format.encode())

    def describes(self, path: Path) -> bool:
        return starts_as(path, self.start)

    def claim(self, path: Path) -> None:
        """Raise `InputError` unless `path` can be written, and is new, empty or of this kind."""
        if self.suffixes and path.suffix.lower() not in self.suffixes:
            raise InputError(f"{path}: the name of {self.noun} should end in {self.suffixes[0]}")
        with writing(path):
            if path.is_dir() or not path.parent.is_dir():
                raise OSError("it is a folder" if path.is_dir() else "its folder does not exist")
            if _has_content(path) and not self.describes(path):
                raise InputError(f"{path}: exists and is not {self.noun}; choose another name, or remove it")
            remove_abandoned_drafts(path.resolve().parent)


# A table of measurements may end in `other` too, but it has the mains.
ESTIMATES = OutputKind(
    "an output of `hil disaggregate` or `hil detect`",
    rb"(?![^\n]*,(?i:mains|aggregate|total),)time,([^\n]*,)?other\n",
)
_REPORT = OutputKind("a report of hil", rb"<!doctype html>.* \xc2\xb7 hil</title>", HTML)


def claim_report(report: str | Path | None) -> Path | None:
    """Return the path of any report, or raise `InputError` if it may not be written."""
    if page := None if report is None else Path(report):
        _REPORT.claim(page)
    return page


def is_same_file(path: Path, given: object) -> bool:
    """Return whether what a caller gave is this file, by any name."""
    with suppress(OSError):
        return isinstance(given, str | os.PathLike) and path.samefile(given)
    return False


def spare_inputs(out: Path, inputs: Mapping[str, object], by: str = "out") -> None:
    """Refuse an output, of the option `by`, that is one of these named inputs."""
    for name, given in inputs.items():
        if is_same_file(out, given):
            raise InputError(f"{out}: {option(by)} would replace the {name} itself; choose another name")


def check_out(out: Path, kind: OutputKind, **inputs: object) -> None:
    """Refuse an output that would replace an input, or any file of another kind."""
    spare_inputs(out, inputs)
    kind.claim(out)


def check_estimates(out: Path, page: Path | None, **inputs: object) -> None:
    """Refuse what `check_out` does, the report's `page`, and a name that promises another format than CSV."""
    check_out(out, ESTIMATES, **inputs)
    if page and page.resolve() == out.resolve():
        raise InputError(f"{out}: is named for both {option('out')} and {option('report')}")
    if out.suffix.lower() in NOT_CSV:
        raise InputError(f"{out}: {option('out')} writes CSV, so its name should end in .csv or .csv.gz")


@dataclass(frozen=True)
class OutputFolder:
    """A folder of one command's outputs. Its JSON `index` lists their digests under the key `files`."""

    index: str
    kind: OutputKind
    """The kind of the index file."""

    def claim(self, folder: Path, names: Iterable[str]) -> None:
        """Raise `InputError` if any of these files is there, and is not as the command left it."""
        with writing(folder):
            own = self.digests(folder)
            present = [name for name in (*names, self.index) if _has_content(folder / name)]
            if foreign := [name for name in present if not self._is_own(folder, name, own)]:
                raise InputError(
                    f"{folder}: holds {', '.join(foreign)}, which this command did not write, or which "
                    "changed since; choose another folder, or move them away"
                )
            remove_abandoned_drafts(folder)

    def digests(self, folder: Path) -> dict[str, str] | None:
        """Return what the folder's index lists, or None if it has no list."""
        try:
            return dict(json.loads((folder / self.index).read_bytes())["files"])
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            return None

    def _is_own(self, folder: Path, name: str, digests: dict[str, str] | None) -> bool:
        path, index = folder / name, folder / self.index
        if not (path.is_file() and self.kind.describes(index)):
            return False
        if digests is None or path == index:  # the first release listed no digests, and wrote the index last
            return path.stat().st_mtime <= index.stat().st_mtime + _SAME_MOMENT
        return digests.get(name) == digest(path)


def stored_format(path: Path) -> str | None:
    """Return the name of the format that a JSON file states at its start."""
    with readable(path), path.open("rb") as file:
        found = re.search(rb'"format":\s*"([\w-]+)"', file.read(_HEAD_BYTES))
    return found[1].decode() if found else None


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _has_content(path: Path) -> bool:
    return path.is_dir() or (path.is_file() and path.stat().st_size > 0)


@dataclass(frozen=True)
class StoredFormat:
    """A versioned JSON format that hil writes and reads back."""

    name: str
    version: int
    noun: str
    command: str
    """The command that makes such a file."""
    remedy: str
    """The advice for a file of another version."""

    @property
    def kind(self) -> OutputKind:
        return OutputKind.of_json(f"a {self.noun} from `{self.command}`", self.name)

    def read(self, path: Path, compact: Callable[[dict[str, Any]], object] | None = None) -> dict[str, Any]:
        """Return the document. `compact` may replace each of its objects as soon as that is parsed."""
        try:
            with readable(path):
                document = json.loads(path.read_bytes(), object_hook=compact)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not a {self.noun}, or cut short: it is not valid JSON") from error
        return self.check(path, document)

    def check(self, path: Path | str, document: object) -> dict[str, Any]:
        """Return a JSON document, or raise `InputError` unless it is of this format and a known version."""
        if not isinstance(document, dict) or document.get("format") != self.name:
            raise InputError(f"{path}: not a {self.noun}; `{self.command}` makes one")
        if (version := document.get("version")) not in range(1, self.version + 1):
            raise InputError(
                f"{path}: the {self.noun} has format version {version!r}, and this hil reads up to version "
                f"{self.version}; upgrade hil or {self.remedy}"
            )
        return document

    @contextmanager
    def validating(self, path: Path | str) -> Iterator[None]:
        """Turn a `ValueError` about the file's content into an `InputError` that calls it damaged."""
        try:
            yield
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            raise InputError(f"{path}: the {self.noun} is damaged at {place}: {fault['msg']}") from error
        except ValueError as error:
            raise InputError(f"{path}: the {self.noun} is damaged: {error}") from error

    def write(self, path: Path, content: dict[str, Any], **lists: Iterable[object]) -> None:
        """Write a document. `lists` are further keys, whose items are held in memory one at a time."""
        encode = json.JSONEncoder(separators=(",", ":")).encode
        with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
            file.write(encode({"format": self.name, "version": self.version, **content}).removesuffix("}"))
            for key, items in lists.items():
                file.write(f",{encode(key)}:[")
                file.writelines("," * bool(number) + encode(item) for number, item in enumerate(items))
                file.write("]")
            file.write("}\n")
