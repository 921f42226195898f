"""Runs coroutines from ordinary code, and ordinary code from a caller's event loop."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import TypeVar

T = TypeVar("T")
_POLL = 0.05
_cancelled: ContextVar[tuple[threading.Event, ...]] = ContextVar("cancelled", default=())


def run_blocking(work: Callable[[], Awaitable[T]]) -> T:
    """Return the result of `work`, on an event loop of its own. Beside a running loop, it gets a thread."""
    if _inside_event_loop():
        cancel = threading.Event()
        with ThreadPoolExecutor(1) as thread:
            try:
                return _submit(thread, lambda: run_blocking(work), cancel).result()
            finally:
                cancel.set()
    # The default loop on Windows cannot watch an MQTT socket.
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        return runner.run(_cancellable(work))


async def run_in_thread(function: Callable[[], T]) -> T:
    """Return the result of `function`. Cancelling stops its `run_blocking` calls, and waits for its end."""
    cancel = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        running = asyncio.wrap_future(_submit(thread, function, cancel))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            cancel.set()
            with suppress(asyncio.CancelledError):
                await running
            raise


def _submit(thread: ThreadPoolExecutor, function: Callable[[], T], cancel: threading.Event) -> Future[T]:
    context = copy_context()
    context.run(_cancelled.set, (*_cancelled.get(), cancel))
    return thread.submit(context.run, function)


async def _cancellable(work: Callable[[], Awaitable[T]]) -> T:
    task, events = asyncio.current_task(), _cancelled.get()

    def poll() -> None:
        if task and any(event.is_set() for event in events):
            task.cancel()
        elif events:
            asyncio.get_running_loop().call_later(_POLL, poll)

    poll()
    return await work()


def _inside_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
