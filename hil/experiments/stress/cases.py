"""Stress cases, built from toggles. Any list of toggles is within the limits, so shrinking may drop any."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from random import Random
from typing import Any

from hil.experiments.stress.houses import Change, changed, twins, with_settings
from hil.experiments.stress.limits import Limits, blinds, end_of, make_fault, strengths
from hil.messages import TrueEdge
from hil.scenario.derived import trained_on
from hil.scenario.loading import Scenario
from hil.scenario.schema import LONGEST_DURATION, Step
from hil.scenario.steps import drawn_appliances, switchings, unfold
from hil.scenario.writing import scenario_text
from hil.sim.behaviour import longest_transition, plan
from hil.sim.faults.kinds import ClockError, Fault, Timed

LEAD = 2.0
"""The time before the first switching, in which a monitor settles. This and `TAIL` count in `pace`s."""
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
    line: str | None = None
    """The one line that a sag strikes, if the supply has it and others."""


@dataclass(frozen=True)
class Toggle:
    """A switching of an appliance, on or off, `pause` seconds after the last edge."""

    appliance: str
    pause: float
    fault: DrawnFault | None = None
    level: float | None = None
    """Where a variable load is on, the share of its range to which it is set instead."""
    second: bool = False
    """Which of a doubled appliance it switches."""


@dataclass(frozen=True)
class Case:
    """Steps and faults, to be played in place of a scenario's own, and any changes to its house."""

    steps: tuple[Step, ...]
    faults: tuple[Fault, ...]
    duration: float
    toggles: tuple[Toggle, ...] = field(compare=False, repr=False)
    interrupted: bool = False
    """Whether it ends or loses samples at an edge, so that it is held to no expectation."""
    house: tuple[Change, ...] = ()
    scenario: Scenario | None = field(default=None, compare=False, repr=False)
    """The scenario that it was drawn for."""

    def __str__(self) -> str:
        """Return the case as a scenario's YAML, which `hil run` plays."""
        return scenario_text(self.applied_to(self.scenario)) if self.scenario else repr(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Print the YAML for Hypothesis and IPython. The comment takes the comma that Hypothesis adds."""
        for line in (*str(self).splitlines(), "# end of the scenario"):
            printer.break_()
            printer.text(line)

    def applied_to(self, scenario: Scenario) -> Scenario:
        played = _with_steps(changed(scenario, self.house), self.steps)
        changes: dict[str, object] = {"faults": list(self.faults), "duration": self.duration}
        if self.interrupted:
            changes["expect"] = {}
        if played.settings.start_of_day != scenario.settings.start_of_day:  # a `daily` step had set it
            changes["time_of_day"] = "00:00"
        if scenario.settings.sensor.period:  # so that every case has the scenario's monitor
            changes["trained_on"] = trained_on(scenario)
        unwritten = replace(scenario.provenance, arguments=None)  # no file holds the case
        return with_settings(replace(played, duration=self.duration, provenance=unwritten), **changes)


def pace(scenario: Scenario) -> float:
    """Return the seconds in which pauses count: one, or for a smart meter five minutes or ten readings."""
    period = scenario.settings.sensor.period
    return max(300, 10 * period) if period else 1


def arrange(
    toggles: Sequence[Toggle], scenario: Scenario, limits: Limits, house: Sequence[Change] = ()
) -> Case:
    """Return the toggles' case. One that would have too many appliances on turns off the longest-running.

    Appliances that are on from the start do not count towards that.
    """
    original, scenario, lead = scenario, changed(scenario, house), LEAD * pace(scenario)
    steps = [Step(at=0, turn_on=name) for name in _always_on(scenario)]
    on = {*scenario.settings.running, *(step.appliance for step in steps)}
    faults: list[Fault] = []
    made: list[Toggle] = []
    started: dict[str, Toggle] = {}
    free = end = 0.0
    for toggle in toggles:
        name = (
            toggle.appliance
            if toggle.appliance in scenario.models
            else twins(toggle.appliance)[toggle.second]
        )
        if name not in on and len(started) >= limits.at_once:
            name, first = next(iter(started.items()))
            toggle = replace(toggle, appliance=first.appliance, second=first.second, level=None)
        at, model = round(free + toggle.pause, 3) if made else lead, scenario.models[name]
        if at > LONGEST_DURATION / 2:  # which leaves room for the slowest meter's tail
            break
        settled = at + longest_transition(model, name not in on)
        if name not in on:
            steps.append(Step(at=at, turn_on=name))
            on.add(name)
            started[name] = toggle
        elif toggle.level is not None and model.variable_watts:
            watts = model.stage_watts[-1] - (1 - toggle.level) * model.variable_watts
            steps.append(Step(at=at, set=name, watts=round(watts)))
            settled = at + max(circuit.ramp or 0 for circuit in model.circuits.values())
        else:
            steps.append(Step(at=at, turn_off=name))
            on.remove(name)
            started.pop(name, None)
        made.append(toggle)
        last_edge = _last_edge(_with_steps(scenario, steps), name, settled)
        free = _round_up(last_edge) if last_edge > at else at
        if toggle.fault and (fault := _placed(toggle.fault, at, free, faults, scenario.settings.mains.lines)):
            faults.append(fault)
            end = max(end, end_of(fault))
            if blinds(fault):
                free = _round_up(end_of(fault) + CLEARANCE)
        end = max(end, settled)
    duration = math.ceil(end + TAIL * pace(scenario))
    return Case(tuple(steps), tuple(faults), duration, tuple(made), house=tuple(house), scenario=original)


def _always_on(scenario: Scenario) -> list[str]:
    """Return the appliances that are switched on throughout a smart meter's training days."""
    actions = unfold(enumerate(trained_on(scenario).steps)) if scenario.settings.sensor.period else []
    names = {
        name
        for daily in filter(None, (action.step.daily for action in actions))
        for name in drawn_appliances(daily, scenario.models, scenario.settings.running)
        if scenario.models[name].always_on and name not in (*daily.use, *scenario.settings.running)
    }
    return sorted(names)


def _with_steps(scenario: Scenario, steps: Sequence[Step]) -> Scenario:
    scenario = with_settings(scenario, steps=list(steps))
    return replace(
        scenario, switchings=switchings(unfold(enumerate(steps)), scenario.models, scenario.settings)
    )


def _last_edge(scenario: Scenario, name: str, settled: float) -> float:
    model, seed = scenario.models[name], scenario.settings.seed
    timeline = plan(name, model, scenario.switchings[name], seed, settled + 0.01)
    return max((edge.latest for edge in timeline.edges), default=0)


def _placed(
    drawn: DrawnFault, at: float, last_edge: float, earlier: Sequence[Fault], lines: Sequence[str]
) -> Fault | None:
    """Return the fault at its time, or None for a second of its kind, as two could exceed the limit."""
    if any(fault.kind == drawn.kind for fault in earlier):
        return None
    where = {"phase": drawn.line} if drawn.line and drawn.line in lines and len(lines) > 1 else {}
    fault = make_fault(drawn.kind, drawn.strength, round(at + drawn.offset, 3), drawn.lasts, **where)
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
        # What is left must still go on and off in turn, and be on when it is set.
        pairs = [] if any(step.set for step in own) else pairwise(own)
        for dropped in (own, *pairs, own[-1:]):
            if steps := tuple(step for step in case.steps if step not in dropped):
                yield replace(case, steps=steps)
    for change in case.house:
        if change.key not in ("phases", "watts", "running", "group"):  # steps and faults rely on these
            yield replace(case, house=tuple(other for other in case.house if other is not change))
    for fault in case.faults:
        yield replace(case, faults=tuple(other for other in case.faults if other is not fault))


def _ended(case: Case, end: float) -> Case:
    steps = tuple(step for step in case.steps if step.at < end)
    faults = tuple(fault for fault in case.faults if not isinstance(fault, Timed) or fault.at < end)
    return replace(case, steps=steps, faults=faults, duration=end)
