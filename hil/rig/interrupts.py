"""Turns the signals that would end or suspend the process into an orderly stop, while a rig is guarded."""

import asyncio
import ctypes
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP", "SIGBREAK")
"""The signals that are caught. Ctrl-Z is among them, because a suspended process enforces no limit."""
REPEAT_AFTER = 2.0
"""Seconds after which another signal interrupts again, should the first have been swallowed."""
alarm_listeners: list[Callable[[str], None]] = []
"""Who else is told what `say` writes, from any thread or a signal handler. None of them may wait or lock."""
_CONSOLE_ENDINGS = (2, 5, 6)  # CTRL_CLOSE_EVENT, CTRL_LOGOFF_EVENT, CTRL_SHUTDOWN_EVENT


class Interrupts:
    """A context in which each signal calls `halt`, then raises in the main thread unless `held` is set."""

    def __init__(self, halt: Callable[[], None]) -> None:
        self.held = False
        self.caught: list[BaseException] = []
        self._halt = halt
        self._raised_at = -math.inf
        self._reassured = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # Python lets no other handle signals
            for name in filter(lambda name: hasattr(signal, name), NAMES):
                number = getattr(signal, name)
                if name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:  # as nohup asks
                    self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _handle(self, number: int, _: object) -> None:
        self._halt()
        stop = KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
        self.caught.append(stop)
        if not self.held and time.monotonic() > self._raised_at + REPEAT_AFTER:
            self._raised_at = time.monotonic()
            with suppress(RuntimeError):  # or asyncio prints the traceback of the task that this lands in
                asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)
            raise stop
        if len(self.caught) > 1 and not self._reassured:
            self._reassured = True
            say("Switching everything off first.")


@contextmanager
def on_console_close(switch_off: Callable[[], None]) -> Iterator[None]:
    """On Windows, call `switch_off` when the console closes, within the 5 s or so that the system allows.

    A signal handler would not run: Windows ends the process as soon as the C handler has returned.
    """
    windows: Any = ctypes
    if not hasattr(windows, "windll"):
        yield
        return

    def handle(event: int) -> bool:
        if event in _CONSOLE_ENDINGS:
            switch_off()
        return False  # the next handler turns Ctrl-C and Ctrl-Break into signals

    handler = windows.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(handle)
    windows.windll.kernel32.SetConsoleCtrlHandler(handler, True)
    try:
        yield
    finally:
        windows.windll.kernel32.SetConsoleCtrlHandler(handler, False)


def say(text: str) -> None:
    """Write to standard error past its buffer and lock, which the interrupted code may hold."""
    with suppress(OSError):
        os.write(2, f"{text}\n".encode(errors="replace"))
    for listener in tuple(alarm_listeners):
        with suppress(Exception):
            listener(text)
