"""Ends a case and drops its samples right at its edges, where only a crash is a fault of the monitor."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from random import Random

from hil.bench.stress.cases import Case
from hil.bench.stress.faults import make_fault, strengths
from hil.bench.stress.limits import Limits
from hil.messages import TrueEdge
from hil.sim.faults.kinds import Timed

_BEFORE, _AFTER = 0.02, 0.08  # seconds around an edge: the cycles in which a detector is still deciding
_DROPOUT_SHARE = 0.5  # a gap resets a monitor, so some edges must pass whole


def interrupted(case: Case, truth: Sequence[TrueEdge], limits: Limits, chance: Random) -> Case:
    """The case, ended just after its last edge, with dropouts at other edges if the limits allow them."""
    *earlier, last = sorted({edge.earliest for edge in truth} | {step.at for step in case.steps})
    end = round(last + chance.uniform(0.001, _AFTER), 4)
    faults = list(case.faults)
    for edge in earlier if "dropout" in limits.faults else ():
        if chance.random() < _DROPOUT_SHARE:
            at = round(max(edge + chance.uniform(-_BEFORE, _AFTER), 0), 4)
            lasts = chance.choice(strengths("dropout", limits.strongest["dropout"]))
            faults.append(make_fault("dropout", lasts, at))
    return _ended(replace(case, faults=tuple(faults), interrupted=True), end)


def shorter(case: Case) -> Iterator[Case]:
    """Smaller interrupted cases. No time moves, since such a crash depends on the very cycle."""
    for end in sorted(fault.at for fault in case.faults if fault.kind == "dropout"):
        if end > case.steps[0].at:
            yield _ended(case, end)
    if case.faults:
        yield replace(case, faults=())
    for name in dict.fromkeys(step.appliance for step in case.steps):
        own = [step for step in case.steps if step.appliance == name]
        for dropped in (own, *pairwise(own), own[-1:]):
            if steps := tuple(step for step in case.steps if step not in dropped):
                yield replace(case, steps=steps)
    for fault in case.faults:
        yield replace(case, faults=tuple(other for other in case.faults if other is not fault))


def _ended(case: Case, end: float) -> Case:
    steps = tuple(step for step in case.steps if step.at < end)
    faults = tuple(fault for fault in case.faults if not isinstance(fault, Timed) or fault.at < end)
    return replace(case, steps=steps, faults=faults, duration=end)
