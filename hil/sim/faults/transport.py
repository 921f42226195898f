"""Applies faults to samples on their way to the monitor."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import count

from hil.messages import Block, Gap
from hil.sim.faults.kinds import (
    Dropout,
    Fault,
    LateBlocks,
    LostBlocks,
    PacketFault,
    ReorderedBlocks,
    RepeatedBlocks,
    Spans,
    among,
    keyed,
)
from hil.sim.rng import generator

PACKET_SECONDS = 0.1


class Network:
    """Cuts `length` samples into packets, whatever the blocks, and gives them out as they arrive."""

    def __init__(self, faults: Sequence[Fault], rate: float, length: int, seed: int) -> None:
        self._rate, self._length = rate, length
        self._faults = Spans(
            [
                (fault.span(rate), (fault, generator(*key)))
                for fault, key in keyed(among(faults, PacketFault), seed)
            ]
        )
        self._number = 0
        self._unsent: list[Block] = []
        self._under_way: list[tuple[float, int, Block]] = []
        self._tickets = count(0, -1)  # of packets that are due together, the one held up comes last

    def carry(self, block: Block) -> Iterator[Block]:
        self._unsent.append(block)
        while self._unsent and (stop := self._bound(self._number + 1)) <= block.stop:
            whole = Block.joined(self._unsent)
            self._unsent = [whole.cut(stop, whole.stop)] if stop < whole.stop else []
            packet = whole.cut(whole.start, stop)
            for delay in self._delays(packet):
                heapq.heappush(self._under_way, (self._number + delay, next(self._tickets), packet))
            while self._under_way and (self._under_way[0][0] <= self._number or stop == self._length):
                yield heapq.heappop(self._under_way)[2]
            self._number += 1

    def _bound(self, number: int) -> int:
        return min(round(number * PACKET_SECONDS * self._rate), self._length)

    def _delays(self, packet: Block) -> list[float]:
        """Return by how many packets each copy that arrives is late."""
        delay, copies, lost = 0.0, 1, False
        for fault, rng in self._faults.during(packet.start, packet.stop):
            if rng.random() >= fault.share:
                continue
            lost |= isinstance(fault, LostBlocks)
            copies += isinstance(fault, RepeatedBlocks)
            if isinstance(fault, LateBlocks):
                delay += round(fault.by / PACKET_SECONDS, 6)
            elif isinstance(fault, ReorderedBlocks):
                delay += (self._number - int(fault.at / PACKET_SECONDS + 1e-6)) % 2 == 0
        return [] if lost else [delay + copy for copy in range(copies)]


class Dropouts:
    def __init__(self, faults: Sequence[Fault], rate: float) -> None:
        spans = sorted(dropout.span(rate) for dropout in among(faults, Dropout))
        self._spans = Spans([(span, span) for span in spans])

    def cut(self, block: Block) -> Iterator[Block | Gap]:
        position = block.start
        for first, stop in self._spans.during(block.start, block.stop):
            first, stop = max(first, position), min(stop, block.stop)
            if first < stop:
                if position < first:
                    yield block.cut(position, first)
                yield Gap(first, stop, "the sensor dropped out")
                position = stop
        if position < block.stop:
            yield block.cut(position, block.stop)
