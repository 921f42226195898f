"""The envelope of the JSON files that hil writes: a format's name and its version."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hil.errors import InputError
from hil.files.atomic import replacing
from hil.files.outputs import OutputKind


@dataclass(frozen=True)
class StoredFormat:
    name: str
    version: int
    noun: str
    command: str
    """The one that makes such a file."""
    remedy: str
    """For a file of another version."""

    @property
    def kind(self) -> OutputKind:
        return OutputKind.of_json(f"a {self.noun} from `{self.command}`", self.name)

    def read(self, path: Path) -> dict[str, Any]:
        try:
            document = json.loads(path.read_bytes())
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not a {self.noun}, or cut short: it is not valid JSON") from error
        if not isinstance(document, dict) or document.get("format") != self.name:
            raise InputError(f"{path}: not a {self.noun}; `{self.command}` makes one")
        if (version := document.get("version")) != self.version:
            raise InputError(
                f"{path}: the {self.noun} has format version {version!r}, and this hil reads version "
                f"{self.version}; upgrade hil or {self.remedy}"
            )
        return document

    def write(self, path: Path, content: dict[str, Any]) -> None:
        document = {"format": self.name, "version": self.version, **content}
        with replacing(path) as temporary:
            temporary.write_text(json.dumps(document, separators=(",", ":")) + "\n", encoding="utf-8")
