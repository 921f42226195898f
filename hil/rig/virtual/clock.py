"""A clock that moves only when it is waited on, so that a dry run is quick and always the same."""

import asyncio
import heapq
from collections.abc import Iterator
from itertools import count

_TURNS = 24  # of the event loop: enough for a block to pass through every actor


class SteppedClock:
    """Runs its tasks on the thread that waits, each at exactly the time that it asked for."""

    paced = False

    def __init__(self) -> None:
        self._now, self._order = 0.0, count()
        self._due: list[tuple[float, int, Iterator[float]]] = []

    def now(self) -> float:
        return self._now

    def sleep(self, seconds: float) -> None:
        until = self._now + seconds
        while self._due and self._due[0][0] <= until:
            self._now, _, task = heapq.heappop(self._due)
            if (pause := next(task, None)) is not None:
                heapq.heappush(self._due, (self._now + pause, next(self._order), task))
        self._now = until

    async def wait(self, seconds: float) -> None:
        for _ in range(_TURNS):  # or a failure would end the run before the analysis had reached it
            await asyncio.sleep(0)
        self.sleep(seconds)

    def start(self, name: str, task: Iterator[float]) -> None:
        heapq.heappush(self._due, (self._now, next(self._order), task))
