"""Keeps plug-ins in child processes, with a deadline. A child that has not failed serves the next run too."""

import atexit
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from queue import Empty, SimpleQueue
from typing import Any

from hil.errors import PluginError
from hil.pipeline.plugins.child import Context, end_with_descendants, listen, send
from hil.pipeline.plugins.runner import PluginRunner
from hil.pipeline.plugins.source import GivenClass, PluginSource, Program, working_folder
from hil.text import ending

DEADLINE = 10.0
"""Seconds that a plug-in has for one slice."""
STARTING = 60.0
"""Seconds that it has to be imported or constructed."""
LEARNING = 3600.0
"""Seconds that it has to learn a home, or to read a whole file."""
CLOSE_TIMEOUT = 2.0
"""Seconds that a sink has to close after a failure, whose message may be an alarm."""
MOST_IDLE = 4

_LOADING = ("offers", "defaults", "check", "has", "start", "learn")  # the calls that execute its file
_SERVE = "import sys; sys.path[:] = sys.argv[1:]; from hil.pipeline.plugins.child import serve; serve()"
_seed = ContextVar("seed", default=0)


@contextmanager
def seeding(seed: int) -> Iterator[None]:
    """Seed the global generators of the plug-ins that start in this block, so that seeds sample them too."""
    token = _seed.set(seed)
    try:
        yield
    finally:
        _seed.reset(token)


class ChildTraceback(Exception):
    """The text of a traceback from a plug-in's process, as the cause of its error here."""


class InProcessHost:
    """The host of a class that the caller gave, which runs in this process with no deadline."""

    def __init__(self) -> None:
        self._runner = PluginRunner()

    def call(self, method: str, *arguments: object) -> Any:
        return getattr(self._runner, method)(*arguments)

    def release(self) -> None:
        pass

    def end(self) -> None:
        pass


class ChildHost:
    """A child process that runs one source's plug-ins."""

    def __init__(self, source: PluginSource) -> None:
        self.source = source
        self._owner = os.getpid()
        self._ending = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-u", "-c", _SERVE, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._calls = self._process.stdin
        self._answers: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        listen(self._process.stdout, lambda: self._answers.put(("ended", None)), self._answers.put)
        _children.add(self)

    @property
    def usable(self) -> bool:
        return self._owner == os.getpid() and self._process.poll() is None

    def call(self, method: str, *arguments: object) -> Any:
        """Call a method of the child's `PluginRunner`. A child that fails in any way is ended."""
        deadlines = {"feed": DEADLINE, "estimate": DEADLINE, "learn": LEARNING, "estimate_all": LEARNING}
        deadline = (deadlines | {"close": CLOSE_TIMEOUT}).get(method, STARTING)
        context = Context(_seed.get(), working_folder(), dict(os.environ)) if method in _LOADING else None
        try:
            with suppress(OSError, ValueError):  # it has ended, as its answers will tell
                send(self._calls, (method, arguments, deadline, context))
            return self._answer(deadline)
        except BaseException:
            self.end()
            raise

    def release(self) -> None:
        with _lock:
            _idle.append(self)
            spare = _idle.pop(0) if len(_idle) > MOST_IDLE else None
        if spare:
            spare.end()

    def end(self) -> None:
        if self._owner != os.getpid():
            return
        with self._ending:
            if self in _children:
                end_with_descendants(self._process.pid)
                self._process.wait()
                with suppress(OSError):
                    self._calls.close()
                _children.discard(self)

    def _answer(self, deadline: float) -> Any:
        while True:
            try:
                kind, value = self._answers.get(timeout=deadline)
            except Empty:
                raise PluginError(self._silence(deadline)) from None
            if kind == "done":
                return value
            if kind == "failed":
                raise PluginError(*value[:2]) from ChildTraceback(f"in the plug-in's process:\n{value[2]}")
            if kind == "ended":
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(1)
                raise PluginError(f"its process ended with {ending(self._process.returncode)}")

    def _silence(self, deadline: float) -> str:
        message = f"it gave no answer within {deadline:g} s"
        with suppress(OSError, ValueError, Empty):  # a hang that holds the GIL cannot say where it is
            send(self._calls, None)
            kind, reached = self._answers.get(timeout=1)
            if kind == "reached" and reached:
                return f"after {reached:.2f} s, {message}"
        return message + "; does it flush its output after each `ok`?" * isinstance(self.source, Program)


_lock = threading.Lock()
_children: set[ChildHost] = set()
_idle: list[ChildHost] = []


def host_for(source: PluginSource) -> InProcessHost | ChildHost:
    """Return a host that only the caller uses, until it calls `release` or `end`."""
    if isinstance(source, GivenClass):
        return InProcessHost()
    with _lock:
        for child in _idle:
            if child.source == source and child.usable:
                _idle.remove(child)
                return child
    return ChildHost(source)


def ask(source: PluginSource, method: str, *arguments: object) -> Any:
    host = host_for(source)
    answer = host.call(method, *arguments)
    host.release()
    return answer


@atexit.register
def end_all() -> None:
    for child in list(_children):
        child.end()
