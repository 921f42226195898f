"""Makes one stream of packets that may come twice, out of order or never."""

from collections.abc import Iterator

from hil.messages import Block, Gap

HOLD_SECONDS = 0.25
"""How much of the later signal may pile up behind a missing packet before it counts as lost."""


class Resequencer:
    """Puts packets in order, to join up from index 0. A hole becomes a gap with the given `cause`."""

    def __init__(self, rate: float, cause: str) -> None:
        self.position = self.stale = 0
        self._hold, self._cause = HOLD_SECONDS * rate, cause
        self._held: dict[int, Block | Gap] = {}

    def receive(self, packet: Block | Gap) -> Iterator[Block | Gap]:
        if packet.start < self.position or packet.start in self._held:
            self.stale += 1
            return
        self._held[packet.start] = packet
        newest = self._held[max(self._held)].stop
        while self._held and ((first := min(self._held)) <= self.position or newest - first > self._hold):
            yield from self._release(first)

    def skip_to(self, index: int = 0, cause: str | None = None) -> Iterator[Block | Gap]:
        """Yield the held packets, with gaps for what is missing before them or before `index`."""
        for start in sorted(self._held):
            yield from self._release(start)
        yield from self._give_up(index, cause or self._cause)

    def _release(self, start: int) -> Iterator[Block | Gap]:
        packet = self._held.pop(start)
        if start < self.position:  # it overlaps its predecessor
            self.stale += 1
            return
        yield from self._give_up(start, self._cause)
        self.position = packet.stop
        yield packet

    def _give_up(self, index: int, cause: str) -> Iterator[Gap]:
        if index > self.position:
            start, self.position = self.position, index
            yield Gap(start, index, cause)
