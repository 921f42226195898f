"""The failures that users see as a plain message, each with its exit status."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

on_command_line = ContextVar("on_command_line", default=False)
"""Whether messages name command-line flags, and not Python parameters."""
_PLACEHOLDERS = ("CHANNEL", "FILE", "N", "NAME", "RIG.yaml")


class HilError(Exception):
    """Something that the run depends on broke."""

    exit_status = 3


class InputError(HilError):
    """A file, option or signal that cannot be used. The message names the cause and the remedy."""

    exit_status = 2


class RigError(HilError):
    """The DAQ, a switch or the broker broke, or cannot be reached."""


class PluginError(HilError):
    """What a plug-in did wrong, worded to follow its name."""

    def __init__(self, message: str, answers: Sequence[object] = ()) -> None:
        super().__init__(message)
        self.answers = answers
        """What it had decided in the same call until then."""


class ActorError(HilError):
    """An actor raised, which ended the run. `__cause__` is what it raised."""

    def __init__(self, actor: str, cause: str) -> None:
        super().__init__(actor, cause)
        self.actor = actor
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.actor} failed: {self.cause}"


def option(name: str, value: object = None) -> str:
    """Return an option as the caller spells it: `--date-order dmy`, or in Python `date_order='dmy'`."""
    if on_command_line.get():
        return f"--{name.replace('_', '-')}" + ("" if value is None else f" {value}")
    if value is None or value in _PLACEHOLDERS:
        return f"`{name}`"
    if name in ("set", "vary"):
        key, equals, setting = str(value).partition("=")
        return f"`{name}[{key!r}]{equals}{setting}`"
    return f"`{name}={value!r}`"


def describe(error: BaseException) -> str:
    """Return an exception as a message for users."""
    if isinstance(error, KeyboardInterrupt | SystemExit):
        return "the run was interrupted"
    return str(error) if isinstance(error, HilError) else f"{type(error).__name__}: {error}"


@contextmanager
def attributed_to(actor: str) -> Iterator[None]:
    """Turn what the block raises into an `ActorError` of this actor. Bad input stays an `InputError`."""
    try:
        yield
    except (InputError, ActorError):
        raise
    except Exception as error:
        raise ActorError(actor, describe(error)) from error


@contextmanager
def in_file(path: Path) -> Iterator[None]:
    """Start the message of an `InputError` from the block with the file's name."""
    try:
        yield
    except InputError as error:
        if not str(error).startswith(f"{path}:"):
            error.args = (f"{path}: {error}",)
        raise


class ErrorCollector:
    """Gathers the `InputError`s of several files, so that a user can mend them all in one go."""

    def __init__(self) -> None:
        self._messages: list[str] = []

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._messages += str(error).split("\n")

    def raise_any(self) -> None:
        if self._messages:
            raise InputError("\n".join(dict.fromkeys(self._messages)))
