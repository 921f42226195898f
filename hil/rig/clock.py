"""The computer's clock, by which a real rig's limits run and its commands wait."""

import asyncio
import threading
import time
from collections.abc import Iterator


class SystemClock:
    paced = True

    def now(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def wait(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def start(self, name: str, task: Iterator[float]) -> None:
        """Give the task a thread of its own, which no event loop and no other task can hold up."""

        def run() -> None:
            for seconds in task:
                time.sleep(seconds)

        threading.Thread(target=run, name=name, daemon=True).start()
