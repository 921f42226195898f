"""Text for people: users' words shown safely, the nearest name to a misspelt one, and short reprs."""

import os
import re
import shlex
import signal
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from difflib import get_close_matches

# Controls, line separators, bidirectional overrides, invisible marks that no script needs,
# and what UTF-8 or XML cannot hold
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\xad\u200b\u2028-\u202e\u2060-\u2069\ud800-\udfff\ufeff\ufffe\uffff]"
)


def nearest(name: object, valid: Iterable[str]) -> str | None:
    by_folded = {other.casefold(): other for other in valid}
    close = get_close_matches(str(name).casefold(), by_folded, n=1)
    return by_folded[close[0]] if close else None


def unknown(kind: str, name: object, valid: Iterable[str]) -> str:
    """Return a message that a name is not valid, with the nearest that is, or else all of them."""
    names = list(valid)
    if close := nearest(name, names):
        return f"unknown {kind} {name!r}; did you mean {close!r}?"
    return f"unknown {kind} {name!r}" + (f"; choose from {', '.join(names)}" if names else "")


def plain(text: object) -> str:
    """Return users' text without the control characters that a terminal would obey."""
    return _UNSAFE.sub(lambda found: repr(found[0])[1:-1], str(text))


def ending(status: int | None) -> str:
    """Return how a process ended, by its exit status."""
    return f"signal {-status} ({signal.strsignal(-status)})" if status and status < 0 else f"status {status}"


def value_text(value: object) -> str:
    """Return a setting's value as text, much as it is typed."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {value_text(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(value_text, value))}]"
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)


def marked_dry(text: str) -> str:
    """Return an error or alarm of the virtual bench, with each line marked as that."""
    return "\n".join(f"[DRY RUN] {line}" for line in text.split("\n"))


def plugin_note(role: str, name: str, source: object) -> str:
    return f"The {role} was {name}, from {source}."


def shell_command(words: Sequence[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


class ShortRepr:
    """A base for a dataclass that can be large. Its `repr` counts what it holds, and does not list it."""

    def __repr__(self) -> str:
        shown = (f"{field.name}={_brief(getattr(self, field.name))}" for field in fields(self))  # type: ignore[arg-type]
        return f"{type(self).__name__}({', '.join(shown)})"


def _brief(value: object) -> str:
    if isinstance(value, tuple | list | dict) and len(value) > 8:
        return f"<{len(value):,} items>"
    return text if len(text := repr(value)) <= 120 else f"<{type(value).__name__}>"
