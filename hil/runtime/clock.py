"""Clocks that tell a source when its stream may reach a given time."""

import asyncio
import time


class VirtualClock:
    """A clock on which time passes as fast as the actors can work."""

    async def wait_until(self, seconds: float) -> None:
        await asyncio.sleep(0)  # lets a cancellation in


class WallClock:
    """A clock on which time passes as on the wall, counted from its first use."""

    def __init__(self) -> None:
        self._origin: float | None = None

    def now(self) -> float:
        if self._origin is None:
            self._origin = time.perf_counter()
        return time.perf_counter() - self._origin

    async def wait_until(self, seconds: float) -> None:
        await asyncio.sleep(max(seconds - self.now(), 0))
