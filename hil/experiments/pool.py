"""Plays a sweep's or a suite's jobs in worker processes, on this computer or under a Dask worker."""

import re
import secrets
import shutil
import tempfile
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import loky

from hil.errors import HilError, describe, on_command_line, option
from hil.experiments.packing import unpack
from hil.pipeline.plugins.hosts import end_all
from hil.runtime.processes import start_worker
from hil.scenario.loading import Scenario, reseeded

Finished = Generator[tuple[int, Any], None, None]
"""Each job's index and what its task returned, or its `Crash`, as they end."""


@dataclass(frozen=True)
class Job:
    """One run: a seed, a scenario that is unpacked only where it is played, and the task that plays it."""

    seed: int
    packed: bytes
    task: Callable[[Scenario], object]
    on_command_line: bool = field(default_factory=on_command_line.get)
    """How messages spell options, which no thread or process inherits."""


@dataclass(frozen=True)
class Crash:
    """Why a job's task returned nothing."""

    message: str


class Pool:
    """A loky process for each thread that calls `play`, so that a crash breaks one run only."""

    def __init__(self, idle: float | None = None) -> None:
        self._idle = idle
        self._executors: dict[int, loky.ProcessPoolExecutor] = {}
        self._lock, self._closed = threading.Lock(), False
        self._scratch = Path(tempfile.gettempdir(), f"hil-{secrets.token_hex(8)}")
        """The folder for plug-ins' files. A worker makes it if it needs it."""

    def play(self, job: Job) -> object:
        """Return what the task does. A job whose process dies gets one more, as it may not be the cause."""
        on_command_line.set(job.on_command_line)
        thread = threading.get_ident()
        for _ in range(2):
            try:
                with self._lock:
                    if self._closed:
                        raise HilError("the pool has closed")
                    if thread not in self._executors:
                        self._executors[thread] = start_worker(partial(_clean_up, self._scratch), self._idle)
                    future = self._executors[thread].submit(_play, job, self._scratch)
                return future.result()
            except BrokenExecutor as error:
                self._executors.pop(thread).shutdown()
                status = re.search(r"workers are \{\w+\((-?\d+)\)", str(error))
            except OSError as error:
                raise HilError(
                    f"cannot start a worker: {error.strerror}; try fewer {option('workers')}"
                ) from error
        return Crash("its process died twice" + (f", last with status {status[1]}" if status else ""))

    def close(self, kill: bool = True) -> None:
        with self._lock:
            self._closed = True
        for executor in list(self._executors.values()):
            executor.shutdown(kill_workers=kill)
        shutil.rmtree(self._scratch, ignore_errors=True)


def play_here(jobs: Sequence[Job], workers: int | None) -> Finished:
    """Yield the jobs' runs from this many processes; by default, one for each core."""
    pool, finished, ended = Pool(), False, SimpleQueue[Future[object]]()
    with ThreadPoolExecutor(workers or loky.cpu_count()) as threads:
        try:
            indices = {threads.submit(pool.play, job): index for index, job in enumerate(jobs)}
            for future in indices:
                future.add_done_callback(ended.put)
            while indices:
                with suppress(Empty):  # on Windows, an endless wait ignores Ctrl-C
                    future = ended.get(timeout=1)
                    yield indices.pop(future), future.result()
            finished = True
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            pool.close(kill=not finished)


def _clean_up(scratch: Path) -> None:
    end_all()
    shutil.rmtree(scratch, ignore_errors=True)


def _play(job: Job, scratch: Path) -> object:
    on_command_line.set(job.on_command_line)
    try:
        return job.task(reseeded(unpack(job.packed, scratch), job.seed))
    except Exception as error:
        return Crash(describe(error))
