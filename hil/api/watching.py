"""Opens the live view, which is imported only then."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from numbers import Integral

from hil.errors import InputError, on_command_line, option
from hil.runs.watching import Watcher

Live = bool | int | Watcher
"""Whether to show a live view, or its port. The command line gives one that is open, for several runs."""


def served(live: Live) -> AbstractContextManager[Watcher | None]:
    """Return the context in which the view is served, if one is wanted."""
    if live is False or isinstance(live, Watcher):
        return nullcontext(live or None)
    if not (isinstance(live, Integral) and 0 < live < 65_536):
        name = option("port") if on_command_line.get() else f"{option('live')}, if not True or False,"
        raise InputError(f"{name} should be a port from 1 to 65535, not {live!r}")
    from hil.report.live.view import opened

    return opened(None if live is True else int(live))


@contextmanager
def watched(live: Live, title: str, dry_run: bool) -> Iterator[Watcher | None]:
    """Yield any view of one run or monitor, and show what the block raises there."""
    with served(live) as watcher:
        try:
            if watcher:
                watcher.begin(title, dry_run)
            yield watcher
        except BaseException as error:
            if watcher:
                watcher.end(error)
            raise
