"""Takes one appliance's switching out of a bus on which others switch meanwhile."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hil.messages import Cycles, Floats, Phasors
from hil.nilm.bus import VOLTS, norm, points_of, vectors_of, voltage_exponent
from hil.nilm.identify.evidence import EdgeWindow, Evidence
from hil.nilm.identify.library import Example
from hil.nilm.identify.signature import FEWEST_CYCLES, SPANS, measure, standing
from hil.nilm.identify.stages import Stages, added, settled

SETTLING = 3.0
"""Seconds after an edge for which its course is trusted while a larger load runs."""
_CYCLES = 6
_DWARFED = 30  # a standing load this many times the step drifts by more than the appliance takes to settle


def own_course(cut: EdgeWindow) -> EdgeWindow:
    """Return the cut with no more of its course than `SETTLING`, unless its load outgrows all the others."""
    evidence = cut.evidence
    if len(evidence.after) < 3 or settled(evidence.after)[0] > 2 * evidence.before.current[-1:, 1].real.sum():
        return cut
    kept = evidence.after[: int(evidence.after.end.searchsorted(evidence.time + SETTLING))]
    return replace(cut, evidence=replace(evidence, after=kept))


def step(cut: EdgeWindow) -> Floats | None:
    """Return the lasting change of current at an edge, times the voltage. None if too few cycles show it."""
    before, after, direction = points_of(cut.evidence.before), cut.evidence.after, cut.edge.direction
    if len(before) < 2 or len(after) < FEWEST_CYCLES:
        return None
    seen = measure(before, points_of(after[: SPANS[-1]]), direction)
    if direction == "off":
        return -seen.steady * seen.volts
    earlier = standing(before, later := settled(after))
    if norm(earlier[:2]) > _DWARFED * norm(seen.steady):
        return seen.steady * seen.volts
    return added(later, earlier) * float(later[VOLTS])


def imbalance(steps: Sequence[Floats]) -> float:
    """Return what these steps leave on, as a share of the most that they had on."""
    levels = np.linalg.norm(np.cumsum(steps, axis=0), axis=1)
    return float(levels[-1] / (levels.max() + 1e-12))


def follow(
    appliance: str,
    cuts: Sequence[EdgeWindow],
    steps: Sequence[Floats],
    known: Sequence[int | None],
    stops: bool,
) -> list[Example]:
    """Return examples from the edges of one switching, with the stages that on-edges are `known` to enter.

    Levels are sums of steps, since the power of a busy bus wanders by more than a small appliance draws.
    """
    stages, stage, examples = Stages(), 0, []
    for cut, change, labelled in zip(cuts, steps, known, strict=True):
        level, is_last, is_on = stages.levels[stage] + change, cut is cuts[-1], cut.edge.direction == "on"
        nearest = stages.nearest(level, stage)
        nearer_off = nearest is None or norm(level) < norm(level - stages.levels[nearest])
        if is_last and (stops or (nearer_off and not is_on)):
            entered = 0
        elif is_on and labelled and labelled != stage:
            entered = labelled
        else:
            entered = nearest if nearest and not is_on else stages.enter(level, stage)
        watts = max(float(stages.levels.setdefault(entered, level)[0]), 0.0)
        examples.append(Example(appliance, cut.edge.direction, stage, entered, watts, cut.evidence))
        stage = entered
    return examples


def rebased(cut: EdgeWindow, previous: Evidence) -> EdgeWindow:
    """The cut as if nothing had switched since the end of `previous`."""
    evidence = cut.evidence
    was, now = previous.after[-_CYCLES:], evidence.before[-_CYCLES:]
    volts, current = _volts(now).mean(), was.current.mean(axis=0)
    others = now.current.mean(axis=0) - current * (volts / _volts(was).mean()) ** _exponent(current)
    watts, exponent = now.watts.mean() - was.watts.mean(), _exponent(others)

    def without_others(cycles: Cycles) -> Cycles:
        ratio = _volts(cycles) / volts
        return replace(
            cycles,
            current=cycles.current - others * ratio[:, None] ** exponent,
            watts=cycles.watts - watts * ratio ** (exponent + 1),
        )

    before, after = without_others(evidence.before), without_others(evidence.after)
    return replace(cut, evidence=replace(evidence, before=before, after=after))


def _volts(cycles: Cycles) -> Floats:
    return np.abs(cycles.voltage[:, 1])


def _exponent(current: Phasors) -> Floats:
    return voltage_exponent(vectors_of(current))
