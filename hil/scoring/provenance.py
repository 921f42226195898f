"""What a run was played with, so that a stored result can be traced and played again."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from hil.text import shell_command


@dataclass(frozen=True)
class Algorithm:
    """One of a pipeline's algorithms, filters or sinks."""

    role: str
    name: str
    settings: Mapping[str, object]
    """Those that were given, and not the defaults."""
    file: str | None = None
    """A plug-in's file or module. Ours have none."""
    digest: str | None = None
    """A plug-in's SHA-256: of its file or, if it has several, of their digests."""


@dataclass(frozen=True)
class Provenance:
    """The version of hil, the algorithms, and what was changed in the scenario."""

    hil: str | None = None
    algorithms: tuple[Algorithm, ...] = ()
    set: Mapping[str, object] = field(default_factory=dict)
    arguments: tuple[str, ...] | None = None
    """The words with which `hil run` plays it again, but for the seed. None if it came from no file."""

    def with_options(self, **options: object) -> "Provenance":
        """Return it with these options of `hil run`. One that no word can stand for leaves no command."""
        words = self.arguments
        for name, value in options.items():
            for each in (
                value if isinstance(value, list) else [] if value is None or value is False else [value]
            ):
                if not (words and isinstance(each, str | PurePath | int | float)):
                    return replace(self, arguments=None)
                words = (*words, "--" + name.replace("_", "-"), *(() if each is True else (str(each),)))
        return replace(self, arguments=words)

    def with_detector(self, name: str) -> "Provenance":
        """Return it for a run in which another detector, such as an `external` one, took the chosen place."""
        other = Algorithm("detector", name, {})
        return replace(self, algorithms=tuple(other if a.role == "detector" else a for a in self.algorithms))

    def command(self, seed: int) -> str | None:
        """Return the command that plays the run again, quoted for this system's shell."""
        words = self.arguments
        return shell_command(["hil", "run", *words, "--seed", str(seed)]) if words else None
