"""A person as a switch. Prompts go to standard error, and only the confirmation of off is waited for."""

import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from hil.errors import InputError, RigError
from hil.rig.settings import Wiring
from hil.text import plain

USUAL_DELAY = 3.0
CONFIRM_TIMEOUT = 120.0
"""Seconds that a person has to say that everything is off."""


class Person:
    def __init__(self, name: str, wiring: Wiring) -> None:
        self.delay = wiring.delay or USUAL_DELAY
        self._name = name
        self._on = False

    def connect(self) -> None:
        if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr)):
            raise InputError(
                f"{self._name} is switched by hand, but there is no terminal to prompt on: "
                "run in one, or give it a line or a plug"
            )

    def turn_on(self, limit: float, unless_halted: Callable[[], None]) -> None:
        self._on = True
        _prompt(f"Switch {self._name} ON now.")

    def turn_off(self) -> bool:
        if self._on:
            _prompt(f"Switch {self._name} OFF now.")
        self._on = False
        return False

    def check(self) -> None:
        """Do nothing, as a person cannot be polled."""

    def close(self) -> None:
        """Do nothing, as the terminal is not ours to close."""


def says_off(names: Sequence[str], given_up: Callable[[], bool]) -> bool:
    """Return whether the person types "off". A stray Enter from earlier in the run must confirm nothing."""
    confirmed = threading.Event()

    def listen() -> None:
        with suppress(OSError, RigError):
            while True:
                _prompt(f"Make sure that these are off: {', '.join(names)}. Then type off and press Enter.")
                # Not through sys.stdin, whose lock a waiting thread would hold when Python exits.
                if not (answer := os.read(sys.stdin.fileno(), 1024)):
                    return
                if answer.strip().lower() == b"off":
                    confirmed.set()
                    return

    listener = threading.Thread(target=listen, name="prompt", daemon=True)
    listener.start()
    deadline = time.monotonic() + CONFIRM_TIMEOUT
    while listener.is_alive() and time.monotonic() < deadline and not given_up():
        listener.join(0.05)
    return confirmed.is_set()


def _prompt(text: str) -> None:
    try:
        print(f"\a>>> {plain(text)}", file=sys.stderr, flush=True)
    except OSError as error:
        raise RigError("the terminal is gone, so nobody can be prompted") from error
