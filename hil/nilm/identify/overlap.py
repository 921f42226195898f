"""Takes one appliance's switching out of a bus on which others switch meanwhile."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from hil.messages import Cycles, Floats, Phasors
from hil.nilm.bus import CURRENT, VOLTS, norm, points_of, vectors_of, voltage_exponent
from hil.nilm.identify.evidence import EdgeWindow, Evidence
from hil.nilm.identify.library import Example
from hil.nilm.identify.signature import FEWEST_CYCLES, SPANS, measure, standing
from hil.nilm.identify.stages import BRIEF, Stages, added, number_stages, settled, shortened

SETTLING = 3.0
"""Seconds after an edge for which its course is trusted while a larger load runs."""
WORTH = 0.04
"""The least difference that counts in a switching's imbalance."""
_CYCLES = 6
_DWARFED = 30  # a standing load this many times the step drifts by more than the appliance takes to settle


def own_course(cut: EdgeWindow) -> EdgeWindow:
    """Return the cut with no more of its course than `SETTLING`, unless its load outgrows all the others."""
    evidence = cut.evidence
    if len(evidence.after) < 3 or settled(evidence.after)[0] > 2 * evidence.before.current[-1:, 1].real.sum():
        return cut
    return shortened(cut, SETTLING)


def trusted(cuts: list[EdgeWindow], others: Floats | float) -> list[EdgeWindow]:
    """Return a switching's cuts, with `BRIEF` courses if the bus drifted by more than those miss its stop.

    The drift is what the bus gained over the switching, less the steps of the `others`. A load that was
    turned down misses its stop too, but leaves no drift.
    """
    brief = [shortened(cut, BRIEF) for cut in cuts]
    steps = [_gain(cut, cut) if cut.edge.direction == "on" else measured(cut) for cut in cuts]
    drift = norm(_gain(cuts[0], brief[-1]) - others) / _highest(steps)
    bound = min(imbalance(steps) + WORTH, drift - WORTH)
    return brief if imbalance(list(map(measured, brief))) < bound else cuts


def unexplained(cuts: Sequence[EdgeWindow], steps: Sequence[Floats]) -> float:
    """Return a switching's imbalance: as it is, or with each harmonic over the bus's wander if that is less.

    A computer's wander hides an LED lamp's watts, but not its harmonics.
    """
    sides = (points_of(cut.evidence.before) for cut in (cuts[0], cuts[-1]))
    wander = sum((side[:, CURRENT] * side[:, VOLTS, None]).var(axis=0) for side in sides)
    spread = np.sqrt(wander + (WORTH * _highest(steps)) ** 2)
    return min(imbalance(steps), imbalance([change / spread for change in steps]))


def examples_alone(appliance: str, cuts: Sequence[EdgeWindow]) -> list[Example]:
    """Return the examples of an appliance that switched alone, without the drift of a standing load."""
    examples, steady = number_stages(appliance, cuts), {cut.evidence: cut for cut in cuts}
    starts = [number for number, example in enumerate(examples) if not example.before]
    for first, stop in pairwise([*starts, len(examples)]):
        own = [steady[example.evidence] for example in examples[first:stop]]
        whole = not examples[stop - 1].after and len(own[0].evidence.before) >= 2
        if not whole or imbalance(list(map(measured, own))) < WORTH or (brief := trusted(own, 0.0)) is own:
            continue
        joined = accumulate(brief, lambda previous, cut: rebased(cut, previous.evidence))
        steady.update(zip((cut.evidence for cut in own), joined, strict=True))
    if all(steady[cut.evidence] is cut for cut in cuts):
        return examples
    stops = {steady[example.evidence].evidence for example in examples if not example.after}
    return number_stages(appliance, steady.values(), stops)


def _gain(first: EdgeWindow, last: EdgeWindow) -> Floats:
    """Return what the bus gained from before one edge to the end of another's course, times the voltage."""
    later = settled(last.evidence.after)
    return added(later, standing(points_of(first.evidence.before), later)) * float(later[VOLTS])


def step(cut: EdgeWindow) -> Floats | None:
    """Return an edge's `measured` step, or None if too few cycles show it."""
    shown = len(cut.evidence.before) >= 2 and len(cut.evidence.after) >= FEWEST_CYCLES
    return measured(cut) if shown else None


def measured(cut: EdgeWindow) -> Floats:
    """Return the lasting change of current at an edge, times the voltage."""
    before, after, direction = points_of(cut.evidence.before), cut.evidence.after, cut.edge.direction
    seen = measure(before, points_of(after[: SPANS[-1]]), direction)
    if direction == "off":
        return -seen.steady * seen.volts
    dwarfed = norm(standing(before, settled(after))[:2]) > _DWARFED * norm(seen.steady)
    return seen.steady * seen.volts if dwarfed else _gain(cut, cut)


def imbalance(steps: Sequence[Floats]) -> float:
    """Return what these steps leave on, as a share of the most that they had on."""
    return norm(np.sum(steps, axis=0)) / _highest(steps)


def _highest(steps: Sequence[Floats]) -> float:
    return float(np.linalg.norm(np.cumsum(steps, axis=0), axis=1).max() + 1e-12)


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
    falls = [*(-each[0] for each in steps[1:]), 0.0]
    for cut, change, next_fall, labelled in zip(cuts, steps, falls, known, strict=True):
        level, is_last, is_on = stages.levels[stage] + change, cut is cuts[-1], cut.edge.direction == "on"
        nearest = stages.nearest(level, stage)
        nearer_off = nearest is None or norm(level) < norm(level - stages.levels[nearest])
        if is_last and (stops or (nearer_off and not is_on)):
            entered = 0
        elif is_on and labelled and labelled != stage:
            entered = labelled
        elif nearest and not is_on and _may_be(stages.levels[nearest], level, change, next_fall):
            entered = nearest
        else:
            entered = stages.enter(level, stage)
        watts = max(float(stages.levels.setdefault(entered, level)[0]), 0.0)
        examples.append(Example(appliance, cut.edge.direction, stage, entered, watts, cut.evidence))
        stage = entered
    return examples


def _may_be(stage: Floats, level: Floats, change: Floats, next_fall: float) -> bool:
    """Return whether a fall to a level may be to this earlier stage, which must have room for the next."""
    return bool(norm(level - stage) < norm(change) and stage[0] > next_fall / 2)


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
