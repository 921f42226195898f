"""What each appliance has done so far in a run, which says what it is likely to do next."""

from collections import Counter
from dataclasses import dataclass, field
from math import log, log1p

from hil.nilm.disaggregate.parameters import DisaggregatorParameters


@dataclass(frozen=True, eq=False)
class Habits:
    """Counts, of which each key begins with an appliance's column."""

    parameters: DisaggregatorParameters
    likenesses: Counter[tuple[int, int]] = field(default_factory=Counter)
    """How often it has entered a stage with each likeness."""
    exits: Counter[tuple[int, int]] = field(default_factory=Counter)
    """How often it has left each stage."""
    changes: Counter[tuple[int, int, int]] = field(default_factory=Counter)
    """How often it has left each stage for each other one, or for off."""

    def after(self, column: int, before: int, after: int, likeness: int | None) -> "Habits":
        """Return them with one more start, change of stage or stop."""
        likenesses, exits, changes = self.likenesses.copy(), self.exits.copy(), self.changes.copy()
        if likeness is not None:
            likenesses[column, likeness] += 1
        if before:
            exits[column, before] += 1
            changes[column, before, after] += 1
        return Habits(self.parameters, likenesses, exits, changes)

    def likeness_costs(self, column: int) -> list[float]:
        """Return the nats of each likeness for an appliance's next start."""
        rules = self.parameters
        counts = [1 + self.likenesses[column, number] for number in range(len(rules.likenesses))]
        rarities = (min(log(max(counts) / own), rules.rare_likeness) for own in counts)
        return [each.cost + rarity for each, rarity in zip(rules.likenesses, rarities, strict=True)]

    def change_cost(self, column: int, before: int, after: int) -> float:
        """Return the nats of a change of stage, given that the appliance leaves its stage."""
        odds = (1 + self.exits[column, before]) / (1 + self.changes[column, before, after])
        return min(log(odds), self.parameters.rare_change)

    def unseen_saving(self, column: int, before: int, after: int) -> float:
        """Return the nats by which a change without an edge is likelier, the more often it has happened."""
        return min(log1p(self.changes[column, before, after]), self.parameters.usual_change)
