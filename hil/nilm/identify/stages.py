"""Follows one appliance through its edges, and numbers its stages in the order entered."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hil.nilm.identify.evidence import DEADLINE, EdgeWindow, Evidence
from hil.nilm.identify.library import IDLE_WATTS, Example
from hil.nilm.identify.signature import standing_level

SETTLING = 3.0
"""Seconds after an edge by which an appliance is taken to have settled."""

_SETTLED_CYCLES = 10
SAME_STAGE = 0.15  # levels within this fraction of each other are one stage
_OFF = 0.1  # of the highest level since the start; standby and drift stay below it


def number_stages(appliance: str, cuts: Iterable[EdgeWindow]) -> list[Example]:
    """Examples from one appliance's edges, cut `SETTLING` seconds long, from its first start on."""
    examples = []
    levels: list[float] = []
    stage, standing, highest = 0, 0.0, 0.0
    for cut in cuts:
        direction, before, after = cut.edge.direction, cut.evidence.before, cut.evidence.after
        if len(after) < 3 or standing_level(cut.evidence) is None:
            continue
        previous = float(np.median(before.watts)) if len(before) else 0.0
        if direction == "on" and highest > IDLE_WATTS and previous - standing < _OFF * highest:
            stage = 0  # a gap hid the last off-edge
        if stage == 0:
            if direction == "off":
                continue
            standing, highest = previous, 0.0
        watts = max(float(np.median(after.watts[len(after) // 2 :][-_SETTLED_CYCLES:])) - standing, 0.0)
        highest = max(highest, watts)
        if direction == "off" and watts < max(_OFF * highest, IDLE_WATTS):
            entered, watts = 0, 0.0
        else:
            entered = _stage_at(watts, levels, stage)
        examples.append(Example(appliance, direction, stage, entered, watts, thin(cut.evidence)))
        stage = entered
    return examples


def _stage_at(watts: float, levels: list[float], leaving: int) -> int:
    """The stage that draws these watts, added to `levels` if it is new."""
    for stage, level in enumerate(levels, 1):
        if max(watts, level) < IDLE_WATTS:
            return stage
        if stage != leaving and abs(watts - level) <= SAME_STAGE * max(watts, level):
            return stage
    levels.append(watts)
    return len(levels)


def thin(evidence: Evidence) -> Evidence:
    """Keeps the start that an identifier gets to see, and the last, settled cycles."""
    after = evidence.after
    keep = after.end <= evidence.time + DEADLINE
    keep[-_SETTLED_CYCLES:] = True
    return replace(evidence, after=after[np.flatnonzero(keep)])
