"""Judges the offs that did not show in the current by the power once all of a line's switches are off."""

from collections.abc import Mapping
from dataclasses import dataclass, field

LEAST_LEFT, MOST_LEFT = 0.3, 1.7
"""The shares of its watts between which a line's excess may be an appliance's."""
_GONE = 0.2  # the share of its watts below which it is surely not
_DOUBT = 0.1  # the share by which the watts of all that ran are uncertain


@dataclass(frozen=True)
class OffWatts:
    """The watts on one line around an appliance's off."""

    ended: float
    """What the off should surely end."""
    highest: float
    """What it may come to if its contact stays closed."""
    left_on: float
    """What a fan or a valve may run on with."""


@dataclass
class UnseenOffs:
    """A line's offs that did not show, from the first until the line is idle."""

    idle: float | None
    """The line's watts before the first of its appliances went on."""
    before: float | None
    """Those before the first of these offs."""
    running: set[str]
    """The appliances that were on then, and have had no off yet."""
    expected: float = 0.0
    """What those that were on then, and have since had an off, were expected to draw."""
    offs: dict[str, OffWatts] = field(default_factory=dict)

    def add(self, name: str, watts: OffWatts, seen: bool) -> None:
        """Take any off on the line."""
        if name in self.running:
            self.running.remove(name)
            self.expected += watts.ended
        if not seen:
            self.offs[name] = watts

    def stuck(self, watts: float, left_on: float) -> list[str]:
        """Return all its appliances, largest first, if the idle line's watts fit one that is still on."""
        if self.idle is None:
            return []
        excess, ended = watts - self.idle - left_on, self._ended()
        fits = any(self._stands_out(own) and excess / own > LEAST_LEFT for own in ended.values())
        highest = sum(abs(each.highest) for each in self.offs.values())
        if not (fits and _DOUBT * abs(sum(ended.values())) < abs(excess) < MOST_LEFT * highest):
            return []
        # A load outside the rig that had come on before the offs shows as more than was expected then.
        if self.before is not None and (self.before - self.idle - self.expected) / excess > 1 / 2:
            return []
        return sorted(ended, key=lambda name: -abs(ended[name]))

    def gone(self, watts: float) -> list[str]:
        """Return the appliances for which the idle line's watts have no room."""
        excess = abs(watts - (self.idle or 0))
        return [
            name for name, own in self._ended().items() if self._stands_out(own) and excess < _GONE * abs(own)
        ]

    def _stands_out(self, watts: float) -> bool:
        """Return whether the idle line had no room for these watts, as it has for a relay that was welded."""
        return self.idle is not None and abs(watts) > 2 * max(abs(self.idle), 1)

    def _ended(self) -> Mapping[str, float]:
        """Return what each off should end, scaled down if the line had drawn less, as at a lower voltage."""
        share = 1.0
        if self.before is not None and self.idle is not None and self.expected:
            share = (self.before - self.idle) / self.expected
        return {name: each.ended * (share if 0 < share < 1 else 1) for name, each in self.offs.items()}
