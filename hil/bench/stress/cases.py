"""A case is a list of moves. Any such list plays within the limits, so shrinking may drop any move."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from hil.bench.scenarios.loading import Scenario
from hil.bench.scenarios.schema import Step
from hil.bench.stress.faults import blinds, end_of, make_fault
from hil.bench.stress.limits import Limits
from hil.sim.behaviour import Switching, longest_transition, plan
from hil.sim.faults import ClockError, Fault

LEAD = 2.0
"""Seconds before the first switching, in which a monitor finds its feet."""
TAIL = 2.0
CLEARANCE = 1.0
"""Seconds between an edge and a fault that blinds the monitor."""


@dataclass(frozen=True)
class Mishap:
    """A fault that starts `offset` seconds after its move's switching."""

    kind: str
    strength: float
    offset: float
    lasts: float


@dataclass(frozen=True)
class Move:
    """Toggle an appliance, `pause` seconds after the last edge."""

    appliance: str
    pause: float
    mishap: Mishap | None = None


@dataclass(frozen=True)
class Case:
    """Steps and faults, to be played in place of a scenario's own."""

    steps: tuple[Step, ...]
    faults: tuple[Fault, ...]
    duration: float
    moves: tuple[Move, ...] = field(compare=False, repr=False)
    interrupted: bool = False
    """It ends or loses samples at an edge, so it is held to no expectation."""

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


def arrange(moves: Sequence[Move], scenario: Scenario, limits: Limits) -> Case:
    """A move that would have too many appliances on turns off the one that has run longest."""
    steps: list[Step] = []
    faults: list[Fault] = []
    made: list[Move] = []
    running: list[str] = []
    free = end = 0.0
    for move in moves:
        crowded = move.appliance not in running and len(running) >= limits.at_once
        name = running[0] if crowded else move.appliance
        on = name not in running
        (running.append if on else running.remove)(name)
        at = round(free + move.pause, 3) if steps else LEAD
        steps.append(Step(at=at, turn_on=name) if on else Step(at=at, turn_off=name))
        made.append(replace(move, appliance=name))
        settled = at + longest_transition(scenario.models[name], on)
        last_edge = _last_edge(scenario, steps, name, settled)
        free = _round_up(last_edge) if last_edge > at else at
        if move.mishap and (fault := _placed(move.mishap, at, free, faults)):
            faults.append(fault)
            end = max(end, end_of(fault))
            if blinds(fault):
                free = _round_up(end_of(fault) + CLEARANCE)
        end = max(end, settled)
    return Case(tuple(steps), tuple(faults), math.ceil(end + TAIL), tuple(made))


def keeping(scenario: Scenario, appliances: Sequence[str]) -> Scenario:
    """The scenario with only these appliances."""
    sources: Mapping[str, str] = scenario.settings.appliances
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


def _placed(mishap: Mishap, at: float, last_edge: float, earlier: Sequence[Fault]) -> Fault | None:
    """At most one of each kind, since two could add up to more than the limit."""
    if any(fault.kind == mishap.kind for fault in earlier):
        return None
    fault = make_fault(mishap.kind, mishap.strength, round(at + mishap.offset, 3), mishap.lasts)
    if blinds(fault) and not isinstance(fault, ClockError):
        return fault.model_copy(update={"at": _round_up(last_edge + CLEARANCE)})
    return fault


def _round_up(time: float) -> float:
    return math.ceil(round(time * 10, 6)) / 10
