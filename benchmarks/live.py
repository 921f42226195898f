"""What a browser that has stalled on the live view costs a run in latency and memory.

Takes two minutes. Both runs play at the same time, so that whatever else the computer does hits them alike.
"""

import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import psutil

from benchmarks.command import parser_for, publish
from benchmarks.tables import Table

CASES = {"No client": False, "A client that has stalled": True}


def measured(name: str) -> list[str]:
    command = [sys.executable, "-m", "hil", "run", "paper_run", "--json", "--live"]
    with ExitStack() as stack:
        run = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        assert run.stdout and run.stderr
        if CASES[name]:
            port = urlsplit(run.stderr.readline().split()[-1]).port
            link = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            link.sendall(b"GET /events HTTP/1.1\r\nHost: localhost\r\n\r\n")
        megabytes = []
        for wait in (20, 95):
            time.sleep(wait)
            megabytes.append(f"{psutil.Process(run.pid).memory_info().rss / 1e6:.0f} MB")
        metrics = json.loads(run.stdout.read())["metrics"]
    added = (
        metrics[f"wall_detect_latency_{each}"] - metrics[f"detect_latency_{each}"] for each in ("p50", "p95")
    )
    return [name, *(f"{1000 * seconds:.0f} ms" for seconds in added), *megabytes]


def main() -> int:
    page = parser_for("live", __doc__).parse_args().update
    with ThreadPoolExecutor(len(CASES)) as threads:
        rows = list(threads.map(measured, CASES))
    header = "`hil run paper_run --live`", "Added to p50", "Added to p95", "Memory at 20 s", "At 115 s"
    return publish([Table("Live view", header, rows)], page)


if __name__ == "__main__":
    raise SystemExit(main())
