"""Runs coroutines from blocking code, and blocking code from an event loop."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from queue import SimpleQueue
from typing import TypeVar

from hil.errors import attributed_to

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


class ActorThread:
    """A thread that makes an actor's blocking calls in turn.

    It is a daemon and nothing joins it, since an executor's thread that hangs keeps Python from exiting.
    """

    def __init__(self, actor: str) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], None], Future[None]] | None] = SimpleQueue()
        threading.Thread(target=copy_context().run, args=[self._run, actor], name=actor, daemon=True).start()

    def submit(self, call: Callable[[], None]) -> Future[None]:
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()  # a call that was submitted is always made
        self._calls.put((call, future))
        return future

    def stop(self) -> None:
        """End the thread once it has made the calls submitted so far."""
        self._calls.put(None)

    def _run(self, actor: str) -> None:
        for call, future in iter(self._calls.get, None):
            try:
                with attributed_to(actor):
                    call()
                future.set_result(None)
            except BaseException as error:
                future.set_exception(error)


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
