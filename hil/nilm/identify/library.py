"""What the monitor has been taught: evidence rather than features, so that any identifier can read it."""

from collections import defaultdict
from dataclasses import dataclass

from hil.messages import LINES, Direction, Edge, edge_stage
from hil.nilm.identify.evidence import Evidence
from hil.nilm.identify.windows import LabelledWindow, Windows, window_of
from hil.text import ShortRepr

IDLE_WATTS = 1.0
"""A stage that draws less, as after the spark of a plug going in, is as good as off."""


@dataclass(frozen=True, slots=True, eq=False)
class Example:
    """One edge, at which an appliance went from stage `before` to stage `after`. Stage 0 is off."""

    appliance: str
    direction: Direction
    before: int
    after: int
    watts: float
    """What the appliance drew once it had settled in stage `after`."""
    evidence: Evidence
    phase: str | None = None
    """The line of the supply on which it was taught. An example from a single phase counts on every line."""


@dataclass(frozen=True, slots=True, repr=False)
class Library(ShortRepr):
    """The taught examples. The edges of each switching follow one another, in order of time."""

    examples: tuple[Example, ...] = ()

    @property
    def appliances(self) -> tuple[str, ...]:
        return tuple(sorted({example.appliance for example in self.examples}))

    def windows(self) -> Windows:
        """Return the examples as a data set, laid out as a frame's windows are."""
        return Windows.of(
            LabelledWindow(
                window_of(Edge(each.evidence.time, each.direction, 0.0), each.evidence),
                each.appliance,
                edge_stage(each.direction, each.before, each.after),
                each.phase or LINES[0],
            )
            for each in self.examples
        )

    def lines(self) -> dict[str, set[str]]:
        """Return the lines on which each appliance was taught: none for a single phase, or any other name."""
        lines: dict[str, set[str]] = defaultdict(set)
        for example in self.examples:
            lines[example.appliance].update(filter(None, [example.phase]))
        return lines

    def on_phase(self, phase: str) -> "Library":
        """Return the examples that count on one line of a supply with several."""
        return Library(tuple(example for example in self.examples if example.phase in (None, phase)))

    def stage_watts(self) -> dict[str, tuple[tuple[float, ...], ...]]:
        """Return the settled watts of the examples that enter each appliance's stages, from 1."""
        stages: dict[str, list[list[float]]] = {name: [] for name in self.appliances}
        for example in self.examples:
            if example.after:
                seen = stages[example.appliance]
                seen.extend([] for _ in range(example.after - len(seen)))
                seen[example.after - 1].append(example.watts)
        return {name: tuple(map(tuple, seen)) for name, seen in stages.items()}
