"""The exchange with a physical meter, whatever carries it: the call, teaching, its clock, events, the end."""

import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import NamedTuple

from hil.errors import RigError
from hil.messages import Edge, Event
from hil.mqtt import detector
from hil.mqtt.detector import Answers, decision
from hil.nilm.identify.library import Library
from hil.pipeline.steps import end_of_slice
from hil.pipeline.wire import Encoder, Malformed
from hil.pipeline.wire_json import EventAnswer, Receipt
from hil.rig.output.clock import MeterClock

_REPEAT = 1.0  # seconds after which an unanswered packet is sent again
_AHEAD = 1.0  # seconds by which no delay of its readings explains an edge in the future
_STALL = 0.25  # seconds that a reading of the output's clock may take

Now = Callable[[], float | None]
"""Returns the present on the output's sample clock, or None unless it plays. It blocks."""
Decision = tuple[str, Edge | Event]
"""A line, and what the meter found on it."""


class Arrival(NamedTuple):
    payload: bytes
    at: float | None


class Link(ABC):
    """One connection to a meter. `encoders` has one for each line that it speaks for."""

    where: str
    """Where the meter is, as in "on the serial port COM3"."""
    remedy: str
    """What to check if it does not answer."""

    def __init__(self, encoders: Mapping[str, Encoder]) -> None:
        self._encoders, self._encoder = encoders, next(iter(encoders.values()))
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.answers, self.clock = Answers(self._encoder, own_clock=True), MeterClock()
        self._examples: int | None = None
        self._heard_at, self._readings = time.monotonic(), 0
        self._stamped, self._stalls = 0.0, list[float]()

    @abstractmethod
    def opened(self, now: Now) -> AbstractAsyncContextManager[object]: ...

    @abstractmethod
    async def receive(self) -> Arrival | None:
        """Return the next message, or None if none comes for a moment."""

    @abstractmethod
    async def send(self, packet: bytes, again: bool) -> None:
        """Send a packet. `again` means that it was sent before, and is still unanswered."""

    @abstractmethod
    def _understand(self, arrival: Arrival) -> Decision | None:
        """Pass a message to `_accept`, and return what that finds. Raises `Malformed`."""

    def _stamp(self, now: Now) -> float | None:
        """Return the output's time for what has just arrived, and note it if the device was slow to tell."""
        asked = time.monotonic()
        if (at := now()) is not None:
            if min(time.monotonic() - asked, at - self._stamped) > _STALL:
                self._stalls.append(at)
            self._stamped = at
        return at

    async def call(self) -> None:
        self._start_afresh()
        if sys.stderr.isatty():
            print(f"Calling the meter {self.where}...", file=sys.stderr)
        await self._ask(self._encoder.call(), lambda: bool(self.answers.sender), "the call", self.remedy)

    async def teach(self, library: Library, rate: float) -> None:
        """Send each line's examples, one at a time, if the meter has asked for them."""
        for line, encoder in self._encoders.items():
            encoder.rate = rate
            for example in library.on_phase(line).examples if self._examples is not None else ():
                had = self._examples
                await self._ask(encoder.example(example), lambda: self._examples != had, "an example")  # noqa: B023

    async def ending(self, again: bool) -> bool:
        """Send the end unless it has been answered, and return whether every answer is in."""
        if not self.answers.ended:
            await self.send(self._encoder.end(), again)
        else:
            self.clock.check()
        return self.answers.ended and not self.answers.lost_events

    def unfinished(self) -> RigError:
        if self.answers.ended:
            return self.answers.failure(
                f"{self.answers.lost_events} of its events never arrived, so it cannot be judged"
            )
        return self.answers.failure(f"it did not answer the end within {detector.WAIT:g} s")

    def take(self, arrival: Arrival) -> Decision | None:
        """Take a message, and return its decision on the output's clock. One before the start is at -inf."""
        try:
            return self._understand(arrival)
        except Malformed as fault:
            self.answers.drop(fault)
            return None

    def check_silence(self, restart: bool = False) -> None:
        if restart or self.clock.readings > self._readings or self.answers.ended or self._is_away:
            self._heard_at, self._readings = time.monotonic(), self.clock.readings
        elif time.monotonic() - self._heard_at > detector.SILENCE:
            raise self.answers.failure(f"no reading of its clock came for {detector.SILENCE:g} s")

    @property
    def _is_away(self) -> bool:
        """Whether the connection is being restored, under a deadline of its own."""
        return False

    def notes(self) -> Iterator[str]:
        taught = "" if self._examples is None else f" It was taught {self._examples} edges."
        yield f"The meter was {self.where}. Its clock drifted by {self.clock.drift * 1e6:+z,.0f} ppm.{taught}"
        if self.answers.faults:
            yield self.answers.faults

    def _accept(self, answer: Receipt | EventAnswer, at: float | None) -> Edge | Event | None:
        heard, found = self.answers.heard, self.answers.accept(answer)
        if isinstance(answer, Receipt) and self.answers.heard > heard:
            self._examples = self._examples if answer.examples is None else answer.examples
            if answer.clock is not None:
                self.clock.add(answer.clock, at)
        if not found:
            return None
        if at is None or at < 0:
            return replace(decision(found, 0.0), time=-float("inf"))
        if any(0 <= at - end < _STALL for end in self._stalls):  # it may have waited behind the stall
            raise RigError(
                f"its answer cannot be timed, as the DAQ or this computer stalled until {at:.1f} s"
            )
        if (mapped := self.clock.on_output(found.time)) > at + _AHEAD:
            raise RigError(f"its edge at {found.time:g} s is {mapped - at:.3g} s ahead of its own clock")
        return replace(decision(found, end_of_slice(at)), time=min(mapped, at))

    async def _ask(self, packet: bytes, answered: Callable[[], bool], what: str, remedy: str = "") -> None:
        await self.send(packet, again=False)
        sent = began = time.monotonic()
        while not answered():
            if arrival := await self.receive():
                self.take(arrival)
            if (now := time.monotonic()) > began + detector.WAIT:
                raise self.answers.failure(
                    f"it did not answer {what} {self.where} within {detector.WAIT:g} s{remedy}"
                )
            if now > sent + _REPEAT and not answered():
                await self.send(packet, again=True)
                sent = now
