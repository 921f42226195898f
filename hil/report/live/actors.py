"""The graph's actors as a diagram, from left to right, each with the messages that wait for it."""

from collections import defaultdict
from collections.abc import Iterator
from graphlib import TopologicalSorter
from typing import Any

from hil.runtime import Graph, Inbox

_MOST_APPLIANCES = 6
_APPLIANCE = "appliance "


class Diagram:
    """Where each actor lies, in pixels, and an SVG path for each channel. Many appliances share one box."""

    BOX_WIDTH, BOX_HEIGHT = 86, 29
    _COLUMN, _ROW = 99, 33

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        loads = [actor.name for actor in graph.actors if actor.name.startswith(_APPLIANCE)]
        joined = dict.fromkeys(loads if len(loads) > _MOST_APPLIANCES else (), f"{len(loads)} appliances")
        self._inboxes: dict[str, list[Inbox[Any]]] = defaultdict(list)
        for actor in graph.actors:
            self._inboxes[joined.get(actor.name, actor.name)] += actor.inputs
        edges = dict.fromkeys((joined.get(a, a), joined.get(b, b)) for a, b in graph.edges())
        senders = {name: [a for a, b in edges if b == name] for name in self._inboxes}
        columns: dict[str, int] = {}
        for name in TopologicalSorter(senders).static_order():
            columns[name] = max((columns[each] + 1 for each in senders[name]), default=0)
        stacks = [[name for name in senders if columns[name] == n] for n in range(max(columns.values()) + 1)]
        self.width = self._COLUMN * (len(stacks) - 1) + self.BOX_WIDTH
        self.height = self._ROW * max(*map(len, stacks), 4)
        self._places = {
            name: (self._COLUMN * column, self.height / 2 + self._ROW * (row - (len(stack) - 1) / 2))
            for column, stack in enumerate(stacks)
            for row, name in enumerate(stack)
        }
        self.paths = [self._path(*edge) for edge in edges]

    def boxes(self) -> Iterator[tuple[str, str, float, float, int, int, int]]:
        """Yield each box's name, label and corner, its fullest queue's depth and size, and its losses."""
        for name, (x, y) in self._places.items():
            queues = [(inbox.depth, inbox.capacity) for inbox in self._inboxes[name]]
            depth, size = max(queues, key=lambda queue: queue[0] / max(queue[1], 1), default=(0, 0))
            label, dropped = name.removeprefix(_APPLIANCE), sum(each.dropped for each in self._inboxes[name])
            yield name, label, x, y - self.BOX_HEIGHT / 2, depth, size, dropped

    def _path(self, sender: str, reader: str) -> str:
        """Return a curve, which passes below the columns that it skips."""
        (left, start), (right, end) = self._places[sender], self._places[reader]
        between = [y for x, y in self._places.values() if left < x < right]
        left, gap = left + self.BOX_WIDTH, self._COLUMN - self.BOX_WIDTH

        def bend(x: float, y: float, to: float) -> str:
            return f"C{x + gap / 2:g} {y:g} {x + gap / 2:g} {to:g} {x + gap:g} {to:g}"

        if not between:
            return f"M{left:g} {start:g}{bend(left, start, end)}"
        below = max(between) + self._ROW / 2 + 3
        return f"M{left:g} {start:g}{bend(left, start, below)}H{right - gap:g}{bend(right - gap, below, end)}"
