"""What an edge's label, or the lack of one, makes each explanation cost.

Costs are negative log likelihoods. Their order is what matters: the label's word, then a taught appliance
whose watts fit closely, then a load that was never taught.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import log

from hil.messages import Candidate, Event

UNNAMED = 3.3
"""An appliance switched, and its edge was missed or given another's name."""

UNTAUGHT = 4.5
OTHER_STAGE = 1.0
"""The right appliance, but not the stage that the label gives."""

_FALSE_EDGE = 2.0
_REJECTED = 2.0  # a candidate that the identifier itself did not accept


@dataclass(frozen=True, slots=True)
class LabelCosts:
    nothing: float = 0.0
    untaught: float = UNTAUGHT
    unnamed_start: float = UNNAMED
    unnamed_stop: float = UNNAMED
    named: dict[int, dict[int, tuple[float, int]]] = field(default_factory=dict)
    """Per appliance and stage entered, the cost and the stage that it is said to have left."""


NO_LABEL = LabelCosts()
IN_A_GAP = LabelCosts(unnamed_start=2.5, unnamed_stop=1.0)


def read_label(event: Event, columns: Mapping[str, int], stages: Sequence[Collection[int]]) -> LabelCosts:
    """`stages` holds, per column, those that draw something. Any other counts as off."""
    known = event.appliance in columns
    candidates = [c for c in event.candidates if c.appliance in columns and c.probability > 0]
    if not candidates and event.appliance and known:
        candidates = _implied(event, event.appliance, max(stages[columns[event.appliance]], default=0))
    best = max((candidate.probability for candidate in candidates), default=1.0)
    named: dict[int, dict[int, tuple[float, int]]] = {}
    for candidate in candidates:
        cost = log(best / candidate.probability) + (0 if known else _REJECTED)
        column = columns[candidate.appliance]
        before, after = (s if s in stages[column] else 0 for s in (candidate.before, candidate.after))
        if before == after == 0 and cost == 0:
            return NO_LABEL
        if cost < UNNAMED and (before or after):
            named.setdefault(column, {}).setdefault(after, (cost, before))
    if known:
        return LabelCosts(_FALSE_EDGE, UNTAUGHT + event.confidence, named=named)
    # An off-edge shows too little for its rejection to count for much.
    return LabelCosts(
        _FALSE_EDGE, 0.0, unnamed_stop=1.0 if event.direction == "off" else UNNAMED, named=named
    )


def _implied(event: Event, appliance: str, stage_count: int) -> list[Candidate]:
    """The moves that agree with an event's appliance, stage and direction."""
    if event.direction == "off":
        left = event.stage or 0
        return [Candidate(appliance, left, s, 1.0) for s in range(stage_count + 1) if s != event.stage]
    entered = [event.stage] if event.stage else range(1, stage_count + 1)
    return [Candidate(appliance, stage - 1, stage, 1.0) for stage in entered]
