"""What a scenario asks of each real appliance, and what a rig cannot do, found before anything switches."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

import numpy as np

from hil.errors import InputError, option
from hil.messages import Direction, TrueEdge, edge_stage
from hil.nilm.identify.library import Library
from hil.rig.manual import Person
from hil.rig.settings import RigFile, Wiring
from hil.scenario.loading import Scenario
from hil.scoring.metrics import is_latency
from hil.sim.behaviour import Run, Switching, plan, shortest_unattended
from hil.sim.circuits import Solar
from hil.sim.connection import Connection

QUICK = 0.1
"""The longest delay of a quick switch. Within a longer one, something else may have changed the current."""
_ROUNDING = 1e-6
_OVERCAST = 0.1  # the share of their power that a cloud may leave to solar panels
_SOON = 0.5  # seconds after a switch-on, within which the current is judged


@dataclass(frozen=True, slots=True)
class StageChange:
    """An appliance usually goes from stage `before` to stage `after` this many seconds after its contact."""

    delay: float
    before: int
    after: int
    direction: Direction

    def edge(self, command: "ScheduledCommand", earliest: float, latest: float) -> TrueEdge:
        """Return the true edge for a contact's window. A stage takes a quarter to twice its usual time."""
        window = earliest + self.delay / 4, latest + self.delay * 2
        stage = edge_stage(self.direction, self.before, self.after)
        return TrueEdge(*window, self.direction, command.appliance, stage, command.connection.lines)


@dataclass(frozen=True, slots=True)
class ScheduledCommand:
    """A command that is due `at` a time, and holds for `lasts` seconds."""

    appliance: str
    at: float
    on: bool
    lasts: float
    moves: tuple[StageChange, ...]
    connection: Connection
    reached: float = 1.0
    """The share of its settled watts that the contact switches, which is small in a soft start or at dusk."""
    shutdown: tuple[int, ...] = ()
    """The stages that its model may run on in after an off."""


def schedule(scenario: Scenario, name: str) -> list[ScheduledCommand]:
    """Return an appliance's commands, on and off in turn. What the scenario leaves on goes off at its end."""
    turns = [Switching(next(same).at, on) for on, same in groupby(scenario.switchings[name], lambda s: s.on)]
    if turns and turns[-1].on:
        turns.append(Switching(scenario.duration, False))
    model = scenario.models[name]
    punctual = model.variation.model_copy(update={"timing": 0})
    model = model.model_copy(update={"thermostat": None, "variation": punctual})
    connection = scenario.settings.appliances[name].phase
    planned = plan(name, model, turns, 0, math.inf, connection, scenario.settings.start_of_day)
    changes, ways = planned.changes, [edge.direction for edge in planned.edges if edge.scored]
    times, stages = [change.at for change in changes], [0, *(change.stage for change in changes)]
    made, starts, runs = [], [run.start for run in planned.runs], planned.runs[:0]
    shutdown = tuple(step.stage for step in model.shutdown)
    for turn, end in zip(turns, [*(turn.at for turn in turns[1:]), math.inf], strict=False):
        own = range(bisect_left(times, turn.at), bisect_left(times, end))
        moves = tuple(StageChange(times[n] - turn.at, stages[n], stages[n + 1], ways[n]) for n in own)
        if turn.on:
            runs = planned.runs[bisect_left(starts, turn.at) : bisect_left(starts, end)]
        reached = _reached(runs, min(turn.at + _SOON, end) if turn.on else turn.at)
        made.append(
            ScheduledCommand(name, turn.at, turn.on, end - turn.at, moves, connection, reached, shutdown)
        )
    return made


def _reached(runs: Sequence[Run], time: float) -> float:
    """Return the share of their settled watts that these circuits surely have at a time, at most 1."""
    running = [run for run in runs if run.start <= time <= run.stop]
    settled = sum(run.watts for run in running)
    watts = sum(
        float(np.mean(run.power(np.array([time]), fine=False)))
        * (_OVERCAST if isinstance(run.circuit, Solar) else 1)
        for run in running
    )
    return min(max(watts / settled, 0), 1) if settled else 1


def is_quick(wiring: Wiring) -> bool:
    return wiring.delay <= QUICK if wiring.delay else bool(wiring.line)


def reference_watts(scenario: Scenario, name: str, library: Library | None) -> list[float]:
    """Return the taught watts of each stage from 0, or the model's scaled to them if the stages differ."""
    rated, library = scenario.models[name].stage_watts, library or Library()
    lines = scenario.settings.appliances[name].phase.lines
    taught = [
        [float(np.mean(seen)) for seen in own.stage_watts().get(name, ()) if seen]
        for own in (map(library.on_phase, lines) if len(lines) > 1 else [library])
    ]
    scale = sum(max(line, key=abs) for line in taught) / max(rated, key=abs) if all(taught) else 1.0
    if scale < 0:  # the given library has a load under a generator's name
        return [0.0, *rated]
    if all(len(line) == len(rated) for line in taught):
        return [0.0, *map(sum, zip(*taught, strict=True))]
    return [0.0, *(watts * scale for watts in rated)]


def refuse_unplayable(scenarios: Iterable[Scenario], rig: RigFile, prompts: bool = True) -> None:
    """Raise an `InputError` with every reason why the rig cannot play these scenarios, if there is any.

    A rig that `prompts` a person for its manual switches needs a terminal.
    """
    if reasons := [f"{each.name}: {why}" for each in scenarios for why in _reasons(each, rig, prompts)]:
        raise InputError("\n".join(dict.fromkeys(reasons)))


def _reasons(scenario: Scenario, rig: RigFile, prompts: bool) -> Iterator[str]:
    if scenario.settings.sensor.period:
        yield "a rig samples waveforms, and `sensor.period` asks for a smart meter: give `sensor.rate`"
    if (detector := scenario.settings.pipeline.detector).is_truth:
        yield f"the detector {detector.name} needs the truth ahead of the samples, which no rig has"
    if scenario.settings.faults:
        yield (
            "faults are simulated, and a rig measures what is there: drop them, as with "
            f"{option('set', 'faults=[]')}"
        )
    mains, measured = scenario.settings.mains, rig.daq.phases
    if len(mains.lines) > len(measured):
        yield (
            f"`mains.phases: {mains.phases}` needs {len(mains.lines)} lines, but the rig measures only "
            f"{' and '.join(measured)}: list an input for each under `daq.voltage` and `daq.current`"
        )
    for name in scenario.models:
        if (wiring := rig.appliances.get(name)) is None:
            yield from _beyond_background(scenario, name)
        elif not wiring.simulated:
            yield from _beyond_switch(scenario, name, wiring, prompts)
    switched = [
        rig.appliances.get(name) for name, own in scenario.switchings.items() if own and own[-1].at >= 0
    ]
    timed = any(wiring is None or wiring.simulated or is_quick(wiring) for wiring in switched)
    if not timed and (latencies := [metric for metric in scenario.settings.expect if is_latency(metric)]):
        yield (
            f"this rig cannot measure {', '.join(latencies)}, as no switch acts within {QUICK:g} s: "
            "put an appliance on a digital line, simulate one, or drop the expectation"
        )


def _beyond_background(scenario: Scenario, name: str) -> Iterator[str]:
    """Yield why an appliance without wiring cannot stand for a load that is on the bench already."""
    settings, remedy = scenario.settings, f"give it a switch there, or `{name}: simulated`"
    if name not in settings.running or name not in settings.unmetered or len(scenario.switchings[name]) > 1:
        yield f"the rig has no wiring for {name}: {remedy}"
    elif shortest_unattended(scenario.models[name]) < math.inf:
        yield f"{name} switches by itself, and a rig cannot know when: unplug it, and add `{name}: simulated`"


def _beyond_switch(scenario: Scenario, name: str, wiring: Wiring, prompts: bool) -> Iterator[str]:
    if levels := [each.at for each in scenario.switchings[name] if each.watts is not None]:
        yield f"{name} is `set` at {levels[0]:g} s, but a switch only turns it on and off: simulate it"
    if name in scenario.settings.running:
        yield (
            f"{name} is `running`, but a rig starts with every switch off: turn it on in a step, or simulate "
            "it. A load that is always on is `unmetered` too, and has no entry in the rig file"
        )
        return
    own, unattended = schedule(scenario, name), shortest_unattended(scenario.models[name])
    if longest := max((each for each in own if each.on), key=attrgetter("lasts"), default=None):
        stays = f"{name} stays on for {longest.lasts:g} s from {longest.at:g} s"
        if longest.at + longest.lasts >= scenario.duration - _ROUNDING:
            stays += " to the end"
        if longest.lasts > wiring.max_on + _ROUNDING:
            yield f"{stays}, longer than its max_on of {wiring.max_on:g} s"
        if longest.lasts > unattended:
            yield (
                f"{stays}, but may switch by itself after {unattended:.0f} s, and a rig cannot know when: "
                "keep its on-periods shorter, or simulate it"
            )
    rest = min((each for each in own if not each.on), key=attrgetter("lasts"), default=None)
    if rest and rest.lasts < wiring.min_off - _ROUNDING:
        yield f"{name} rests {rest.lasts:g} s from {rest.at:g} s, under its min_off of {wiring.min_off:g} s"
    if wiring.manual and prompts:
        try:
            Person(name, wiring).connect()
        except InputError as error:
            yield str(error)
