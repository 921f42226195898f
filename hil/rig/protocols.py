"""What the bench asks of a digitiser and of a switch.

A switch's calls block, within a deadline, and may come from any thread: switching off must work when no event
loop does. They raise `RigError` when the device cannot be reached.
"""

from typing import Protocol

from hil.messages import Block, Gap


class Acquisition(Protocol):
    @property
    def rate(self) -> float:
        """As the device really samples, which may differ from what was asked."""

    @property
    def clipped_samples(self) -> int: ...

    def now(self) -> float:
        """The present on the sample clock, in seconds. Safe from any thread."""

    async def read(self) -> Block | Gap:
        """The next tenth of a second, in volts and amperes. Raises `RigError` once the device is lost."""


class Switch(Protocol):
    @property
    def delay(self) -> float:
        """The most seconds from a command until the contact moves."""

    def connect(self) -> None:
        """Reach the device, switching nothing."""

    def turn_on(self, limit: float) -> None:
        """Where the device can, it switches itself off after `limit` seconds, or when this process dies."""

    def turn_off(self) -> bool:
        """True if the device confirms that it is off; False if it has no way to say."""

    def check(self) -> None:
        """Raise if the device has been lost since the last call. Returns at once."""

    def close(self) -> None: ...
