"""The child process: a `PluginRunner` that answers pickled calls on its standard streams."""

import faulthandler
import gc
import io
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import IO, Any

import numpy as np

from hil.errors import PluginError
from hil.pipeline.plugins.runner import PluginRunner

_HEARTBEAT = 0.05
_GRACE = 5.0


@dataclass(frozen=True)
class Context:
    """What a plug-in finds at its start, so that a run does not depend on those before it."""

    seed: int
    folder: str | None
    environment: dict[str, str]

    def enter(self, earlier: dict[str, str]) -> None:
        """Take it on. Only changes to the `earlier` environment are made, as a library may add to it."""
        random.seed(self.seed)
        np.random.seed(self.seed % 2**32)  # noqa: NPY002
        os.chdir(self.folder or os.curdir)
        for name in earlier.keys() - self.environment.keys():
            os.environ.pop(name, None)
        os.environ.update(self.environment.items() - earlier.items())


def end_with_descendants(pid: int) -> None:
    """Kill a child that leads its own process group, and all that it started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def listen(pipe: IO[bytes], ended: Callable[[], None], take: Callable[[Any], None]) -> None:
    """Give a pipe's messages to `take`, in a thread, since no portable wait on a pipe has a deadline."""

    def read() -> None:
        try:
            with pipe, suppress(EOFError, OSError, pickle.UnpicklingError):
                while True:
                    take(pickle.load(pipe))
        finally:
            ended()

    threading.Thread(target=read, name="plug-in pipe", daemon=True).start()


def serve() -> None:
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever the plug-in prints goes to standard error
    inbox: SimpleQueue[Any] = SimpleQueue()
    del sys.argv[1:]
    restarted = deadline = 0.0

    def restart_timer() -> None:
        """Restart the timer without which a hang that holds the GIL would outlive a killed parent."""
        nonlocal restarted
        restarted = time.monotonic()
        faulthandler.dump_traceback_later(deadline + _GRACE, exit=True)

    def alive() -> None:
        if time.monotonic() - restarted > _HEARTBEAT:
            restart_timer()
            send(answers, ("alive", None))

    def take(call: object) -> None:
        """Queue a call. In place of one, None asks how far a plug-in got that no longer answers."""
        if call:
            inbox.put(call)
        else:
            send(answers, ("reached", runner.reached))

    runner, environment = PluginRunner(alive), dict(os.environ)
    gc.freeze()  # so that `_flush_files` has only the plug-in's objects to look through
    listen(calls, lambda: end_with_descendants(os.getpid()), take)  # however the parent ends
    while True:
        faulthandler.cancel_dump_traceback_later()
        method, arguments, deadline, context = inbox.get()
        restart_timer()
        if context:
            context.enter(environment)
            environment = context.environment
        try:
            answer = getattr(runner, method)(*arguments)
            if method in ("finish", "close"):
                _flush_files()
            send(answers, ("done", answer))
        except PluginError as error:
            _flush_files()
            trace = "".join(traceback.format_exception(error.__cause__ or error))
            send(answers, ("failed", (str(error), error.answers, trace)))


def _flush_files() -> None:
    """Flush the files that the plug-in has left open, since its process ends by a kill."""
    for each in gc.get_objects():
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(OSError, ValueError):
                each.flush()
