"""What the bench asks of a digitiser and of a switch.

A switch's calls block, within a deadline, and may come from any thread: switching off must work when no event
loop does. They raise `RigError` when the device cannot be reached.
"""

from typing import Protocol

from hil.messages import LineSamples


class Acquisition(Protocol):
    @property
    def rate(self) -> float:
        """The device's real sample rate, which may differ from what was asked."""

    @property
    def phases(self) -> tuple[str, ...]: ...

    @property
    def clipped_samples(self) -> int: ...

    def now(self) -> float:
        """Return the present on the sample clock, in seconds. Safe from any thread."""

    async def read(self) -> LineSamples:
        """Return each line's next 0.1 s, in volts and amperes. Raises `RigError` once the device is lost."""


class Switch(Protocol):
    @property
    def delay(self) -> float:
        """The most seconds from a command until the contact moves."""

    def connect(self) -> None:
        """Reach the device, switching nothing."""

    def turn_on(self, limit: float) -> None:
        """Switch on. A device that can goes off by itself after `limit` seconds, or if this process dies."""

    def turn_off(self) -> bool:
        """Switch off. Return True if the device confirms it, and False if it has no way to."""

    def check(self) -> None:
        """Raise if the device has been lost since the last call. Returns at once."""

    def close(self) -> None: ...
