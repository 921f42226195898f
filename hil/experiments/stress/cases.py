"""Stress cases, built from toggles. Any list of toggles is within the limits, so shrinking may drop any."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from random import Random

from hil.experiments.stress.limits import Limits, blinds, end_of, make_fault, strengths
from hil.messages import TrueEdge
from hil.scenario.loading import Scenario
from hil.scenario.schema import Step
from hil.sim.behaviour import Switching, longest_transition, plan
from hil.sim.faults.kinds import ClockError, Fault, Timed

LEAD = 2.0
"""Seconds before the first switching, in which a monitor settles."""
TAIL = 2.0
CLEARANCE = 1.0
"""Seconds between an edge and a fault that blinds the monitor."""
_BEFORE, _AFTER = 0.02, 0.08  # seconds around an edge: the cycles in which a detector is still deciding
_DROPOUT_SHARE = 0.5  # a gap resets a monitor, so some edges must pass whole


@dataclass(frozen=True)
class DrawnFault:
    """A fault that starts `offset` seconds after its toggle's switching."""

    kind: str
    strength: float
    offset: float
    lasts: float


@dataclass(frozen=True)
class Toggle:
    """A switching of an appliance, on or off, `pause` seconds after the last edge."""

    appliance: str
    pause: float
    fault: DrawnFault | None = None


@dataclass(frozen=True)
class Case:
    """Steps and faults, to be played in place of a scenario's own."""

    steps: tuple[Step, ...]
    faults: tuple[Fault, ...]
    duration: float
    toggles: tuple[Toggle, ...] = field(compare=False, repr=False)
    interrupted: bool = False
    """Whether it ends or loses samples at an edge, so that it is held to no expectation."""

    def applied_to(self, scenario: Scenario) -> Scenario:
        changes = {"steps": list(self.steps), "faults": list(self.faults), "duration": self.duration}
        if self.interrupted:
            changes["expect"] = {}
        return replace(
            scenario,
            duration=self.duration,
            settings=scenario.settings.model_copy(update=changes),
            switchings={name: _switchings(self.steps, name) for name in scenario.models},
        )


def arrange(toggles: Sequence[Toggle], scenario: Scenario, limits: Limits) -> Case:
    """Return the toggles' case. One that would have too many appliances on turns off the longest-running."""
    steps: list[Step] = []
    faults: list[Fault] = []
    made: list[Toggle] = []
    running: list[str] = []
    free = end = 0.0
    for toggle in toggles:
        crowded = toggle.appliance not in running and len(running) >= limits.at_once
        name = running[0] if crowded else toggle.appliance
        on = name not in running
        (running.append if on else running.remove)(name)
        at = round(free + toggle.pause, 3) if steps else LEAD
        steps.append(Step(at=at, turn_on=name) if on else Step(at=at, turn_off=name))
        made.append(replace(toggle, appliance=name))
        settled = at + longest_transition(scenario.models[name], on)
        last_edge = _last_edge(scenario, steps, name, settled)
        free = _round_up(last_edge) if last_edge > at else at
        if toggle.fault and (fault := _placed(toggle.fault, at, free, faults)):
            faults.append(fault)
            end = max(end, end_of(fault))
            if blinds(fault):
                free = _round_up(end_of(fault) + CLEARANCE)
        end = max(end, settled)
    return Case(tuple(steps), tuple(faults), math.ceil(end + TAIL), tuple(made))


def keeping(scenario: Scenario, appliances: Sequence[str]) -> Scenario:
    """Return the scenario with only these appliances."""
    sources = scenario.settings.appliances
    return replace(
        scenario,
        settings=scenario.settings.model_copy(update={"appliances": {n: sources[n] for n in appliances}}),
        models={name: scenario.models[name] for name in appliances},
        switchings={name: scenario.switchings[name] for name in appliances},
    )


def _switchings(steps: Sequence[Step], name: str) -> tuple[Switching, ...]:
    return tuple(Switching(step.at, step.turn_on is not None) for step in steps if step.appliance == name)


def _last_edge(scenario: Scenario, steps: Sequence[Step], name: str, settled: float) -> float:
    timeline = plan(
        name, scenario.models[name], _switchings(steps, name), scenario.settings.seed, settled + 0.01
    )
    return max((edge.latest for edge in timeline.edges), default=0)


def _placed(drawn: DrawnFault, at: float, last_edge: float, earlier: Sequence[Fault]) -> Fault | None:
    """Return the fault at its time, or None for a second of its kind, as two could exceed the limit."""
    if any(fault.kind == drawn.kind for fault in earlier):
        return None
    fault = make_fault(drawn.kind, drawn.strength, round(at + drawn.offset, 3), drawn.lasts)
    if blinds(fault) and not isinstance(fault, ClockError):
        return fault.model_copy(update={"at": _round_up(last_edge + CLEARANCE)})
    return fault


def _round_up(time: float) -> float:
    return math.ceil(round(time * 10, 6)) / 10


def interrupted(case: Case, truth: Sequence[TrueEdge], limits: Limits, chance: Random) -> Case:
    """Return the case ended just after its last edge, with dropouts at other edges if the limits allow."""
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
    """Yield smaller interrupted cases. No time moves, since such a crash depends on the very cycle."""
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
