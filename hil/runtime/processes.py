"""Worker processes, which print nothing on standard output, leave Ctrl-C to their parent and end with it."""

import gc
import multiprocessing
import multiprocessing.resource_tracker
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

import cloudpickle
import loky
import psutil
from loky.backend import resource_tracker

from hil.runtime.graph import keep_freed_pages

In = TypeVar("In")
Out = TypeVar("Out")
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_hosted: list[Callable[[Any], Any]] = []  # in a worker


def start_worker(
    clean_up: Callable[[], None] | None = None, idle: float | None = None, **variables: str
) -> loky.ProcessPoolExecutor:
    """Return an executor of one process, which calls `clean_up` if its parent dies.

    After `idle` seconds without work the process ends, and the next call starts another.
    """
    environment = dict.fromkeys(_THREADS, "1") | variables
    # loky's tracker frees the semaphores of a parent that was killed, and would warn of each as a leak.
    sys.warnoptions.append("ignore:resource_tracker")
    try:
        resource_tracker.ensure_running()
    finally:
        sys.warnoptions.remove("ignore:resource_tracker")
    executor = loky.ProcessPoolExecutor(
        1, timeout=idle, initializer=_prepare, initargs=(os.getpid(), clean_up), env=environment
    )
    with ExitStack() as stack:
        if sys.platform != "win32":  # it inherits the mask, so a Ctrl-C while it starts prints nothing
            multiprocessing.resource_tracker.ensure_running()  # which would lift the mask
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        executor.submit(keep_freed_pages)
    return executor


class Worker:
    """A process that keeps functions with their state, and calls them in turn."""

    def __init__(self) -> None:
        # loky would replace a process that has grown by 300 MB, and the functions would be lost.
        self._executor, self._count = start_worker(LOKY_MAX_MEMORY_LEAK_SIZE="1e15"), 0

    @classmethod
    def on_spare_core(cls) -> "Worker | None":
        """Return one, unless there is one core, this is already a worker, or no process can start."""
        with suppress(OSError, NotImplementedError):
            if loky.cpu_count() > 1 and not multiprocessing.parent_process():
                return cls()
        return None

    def host(self, function: Callable[[In], Out]) -> Callable[[In], Future[Out]]:
        """Move a function there, and return what calls it."""
        number, self._count = self._count, self._count + 1
        # loky pickles in a thread, while this one may change what the function shares with others.
        self._executor.submit(_host, cloudpickle.dumps(function))
        return lambda argument: self._executor.submit(_call, number, argument)

    def close(self) -> None:
        calls = self._executor._call_queue
        self._executor.shutdown(kill_workers=True)
        calls._reader.close()  # or loky's thread waits for ever to finish writing a call


def _prepare(parent: int, clean_up: Callable[[], None] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    gc.set_threshold(50_000)  # as in the command
    os.dup2(2, 1)
    sys.stdout = sys.stderr

    def end_with_parent() -> None:
        with suppress(psutil.Error):
            while psutil.Process(parent).status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        if clean_up:
            clean_up()
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()


def _host(pickled: bytes) -> None:
    _hosted.append(cloudpickle.loads(pickled))


def _call(number: int, argument: object) -> object:
    return _hosted[number](argument)
