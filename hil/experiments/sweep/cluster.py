"""Plays jobs on a Dask cluster.

Its workers hand them to processes like the local pool's, so that results are the same, a worker's threads
each get a core, and a run that crashes takes no other with it.
"""

import logging
import multiprocessing
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import Any

from hil.errors import HilError, InputError, option
from hil.experiments.packing import code_fingerprint
from hil.experiments.pool import Crash, Finished, Job, Pool
from hil.extras import missing_extra

try:
    import distributed
except ImportError as error:
    raise InputError(missing_extra(option("scheduler"), "cluster")) from error

CONNECT_SECONDS = 10
WORKERLESS_SECONDS = 300
IDLE_SECONDS = 60
"""After which a worker's process ends, as a client that was killed cannot close it."""

_pools: dict[str, Pool] = {}
"""A Dask worker's pool for each sweep."""


def play_on_cluster(jobs: Sequence[Job], address: str) -> Finished:
    sweep, code = uuid.uuid4().hex, code_fingerprint()
    # Dask would log tracebacks for what we report in a line.
    with distributed.utils.silence_logging_cmgr(logging.CRITICAL), _connect(address) as client:
        futures = []
        try:
            # A task, since scattered data would be lost with the worker that holds it.
            scenarios = {
                packed: client.submit(bytes, packed, pure=False) for packed in {job.packed for job in jobs}
            }
            futures = client.map(
                _play,
                [job.seed for job in jobs],
                [scenarios[job.packed] for job in jobs],
                key=[f"hil-{sweep}-{index}" for index in range(len(jobs))],
                sweep=sweep,
                code=code,
                like=replace(jobs[0], packed=b""),
            )
            yield from _gather(client, futures, address)
        except (OSError, distributed.client.CancelledError) as error:
            raise HilError(f"lost the Dask scheduler at {address}") from error
        finally:
            if client.status == "running":
                with suppress(OSError):
                    client.cancel(futures)
                    client.run(_close, sweep, on_error="ignore")


def _connect(address: str) -> Any:
    try:
        _, port = distributed.comm.get_address_host_port(address)
        if not 0 < port < 2**16:
            raise ValueError(port)
    except (ValueError, NotImplementedError) as error:
        raise InputError(f"{option('scheduler', address)}: should be as in tcp://HOST:8786") from error
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, RuntimeError, TypeError) as error:
        raise HilError(f"cannot reach a Dask scheduler at {address}: {error}") from error


def _gather(client: Any, futures: Sequence[Any], address: str) -> Finished:
    ended: SimpleQueue[Any] = SimpleQueue()
    indices = {future.key: index for index, future in enumerate(futures)}
    for future in futures:
        future.add_done_callback(ended.put)
    had_worker = time.monotonic()
    while indices:
        try:
            future = ended.get(timeout=0.5)
        except Empty:
            future = None
        if client.status != "running":
            raise ConnectionError
        if future is None:
            if client.nthreads():
                had_worker = time.monotonic()
            elif time.monotonic() - had_worker > WORKERLESS_SECONDS:
                raise HilError(f"the cluster at {address} has had no worker for {WORKERLESS_SECONDS} s")
            continue
        had_worker = time.monotonic()
        try:
            run = future.result(timeout=1)
        except TimeoutError:  # its worker died with the result, and Dask plays it again
            future.add_done_callback(ended.put)
            continue
        except distributed.KilledWorker:
            run = Crash("every Dask worker that took it died")
        except ImportError as error:
            raise HilError(f"a Dask worker lacks hil: {error}") from error
        yield indices.pop(future.key), run


def _play(seed: int, packed: bytes, sweep: str, code: str, like: Job) -> object:
    if sweep not in _pools and code != code_fingerprint():
        raise HilError(
            "a Dask worker has another version of hil, numpy, scipy, PyWavelets or LightGBM, "
            "so its results could differ; install the same ones everywhere"
        )
    multiprocessing.current_process().daemon = False  # Dask's workers are daemons, which may have no children
    return _pools.setdefault(sweep, Pool(IDLE_SECONDS)).play(replace(like, seed=seed, packed=packed))


def _close(sweep: str) -> None:
    _pools.setdefault(sweep, Pool()).close()  # it stays, to refuse a job that is still on its way
