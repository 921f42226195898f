"""Takes one appliance's switching out of a bus on which others switch meanwhile."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hil.messages import Cycles, Floats, Phasors
from hil.nilm.identify.evidence import EdgeWindow, Evidence
from hil.nilm.identify.library import Example
from hil.nilm.identify.signature import measure, power, settled_signature, standing_level, voltage_exponent
from hil.nilm.identify.stages import SAME_STAGE, thin

_CYCLES = 6
_DWARFED = 30  # a standing load this many times the step drifts by more than the appliance takes to settle


def step(cut: EdgeWindow) -> Phasors | None:
    """The lasting change of current at an edge, times the voltage. None if too few cycles show it."""
    evidence, direction = cut.evidence, cut.edge.direction
    standing, seen = standing_level(evidence), measure(evidence, direction)
    if standing is None or seen is None or len(evidence.after) < 3 or not len(evidence.before):
        return None
    if direction == "off":
        return -seen.steady * seen.volts
    if abs(standing.current[0]) < _DWARFED * np.linalg.norm(seen.steady):
        seen = settled_signature(evidence, standing)
    return seen.steady * seen.volts


def imbalance(steps: Sequence[Phasors]) -> float:
    """What these steps leave on, as a share of the most that they had on."""
    levels = np.sqrt(power(np.cumsum(steps, axis=0)).sum(axis=1))
    return float(levels[-1] / (levels.max() + 1e-12))


def follow(
    appliance: str,
    cuts: Sequence[EdgeWindow],
    steps: Sequence[Phasors],
    stages: Sequence[int | None],
    stops: bool,
) -> list[Example]:
    """Examples from the edges of one switching, with the `stages` that on-edges are known to enter.

    Levels are sums of steps, since the power of a busy bus wanders by more than a small appliance draws.
    """
    levels, stage, examples = {0: 0 * steps[0]}, 0, []
    for cut, change, known in zip(cuts, steps, stages, strict=True):
        level, is_last, is_on = levels[stage] + change, cut is cuts[-1], cut.edge.direction == "on"
        others = [other for other in levels if other != stage and (other or (is_last and not is_on))]
        misses = {other: float(np.linalg.norm(level - levels[other])) for other in others}
        nearest = min(misses, key=misses.__getitem__, default=None)
        if is_last and stops:
            entered = 0
        elif is_on and known and known != stage:
            entered = known
        elif nearest is not None and (not is_on or misses[nearest] <= SAME_STAGE * np.linalg.norm(level)):
            entered = nearest
        else:
            entered = max(levels) + 1
        watts = max(float(levels.setdefault(entered, level)[0].real), 0.0)
        examples.append(Example(appliance, cut.edge.direction, stage, entered, watts, thin(cut.evidence)))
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
    powers = power(current[1:])
    return voltage_exponent(powers[1:].sum() / (powers.sum() + 1e-12))
