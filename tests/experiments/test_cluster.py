import os
import subprocess
import sys
import time
from contextlib import ExitStack

import psutil
import pytest

import hil
from hil.runtime.processes import start_worker

# Every port is on the loopback address, and chosen by the system.
SERVER = """
import asyncio, sys
from distributed import Scheduler, Worker

async def serve(*scheduler):
    local = dict(host="127.0.0.1", port=0, dashboard=False, dashboard_address="127.0.0.1:0")
    async with Worker(*scheduler, nthreads=1, **local) if scheduler else Scheduler(**local) as server:
        print(server.address, flush=True)
        await server.finished()

asyncio.run(serve(*sys.argv[1:]))
"""


@pytest.fixture
def start(tmp_path):
    with ExitStack() as running:

        def server(*scheduler):
            command = [sys.executable, "-c", SERVER, *scheduler]
            process = running.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, cwd=tmp_path))
            running.callback(process.kill)
            return process

        yield server


def test_a_cluster_that_loses_a_worker_gives_the_pools_results(scenario_file, start):
    address = start().stdout.readline().decode().strip()
    first, shares = start(address), []

    def replace_the_worker(share):
        if not shares:
            first.kill()
            start(address)
        shares.append(share)

    options = {"vary": {"sensor.snr_db": [40, 10]}, "seeds": 6}
    there = hil.sweep(scenario_file(), scheduler=address, progress=replace_the_worker, **options)
    assert first.poll() is not None and len(shares) == 12
    assert there == hil.sweep(scenario_file(), workers=1, **options)


def test_without_dask_the_message_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "hil.experiments.sweep.cluster", raising=False)
    with pytest.raises(hil.InputError, match=r'`cluster`.*pip install "distributed'):
        hil.sweep("paper_run", scheduler="tcp://127.0.0.1:0")


@pytest.mark.filterwarnings("ignore:A worker stopped while")  # if a job comes just then; loky starts another
def test_an_idle_process_ends_and_the_next_run_starts_another():
    executor = start_worker(idle=0.1)
    first = psutil.Process(executor.submit(os.getpid).result())
    deadline = time.monotonic() + 30
    while first.is_running():
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert executor.submit(os.getpid).result() != first.pid
    executor.shutdown()
