"""What an appliance does and when: a seeded timeline that knows nothing of sample rates or the mains."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise, takewhile

import numpy as np

from hil.messages import Direction, Floats, TrueEdge, edge_stage
from hil.sim.circuits import Circuit, Solar
from hil.sim.connection import ON_L1, Connection
from hil.sim.model import ApplianceModel, Thermostat
from hil.sim.rng import Key, generator, join, knots, wander
from hil.sim.sunlight import sunlight

_FURTHEST = 2.5  # standard deviations: no start is a freak, and the longest transition is known
_FLUTTER_STEP, _BURST_STEP = 0.02, 0.1  # seconds; those of drift and sway are multiples of both


@dataclass(frozen=True, slots=True)
class Switching:
    """A command. `stages` pins the times of the later edges, in order; the model draws the rest."""

    at: float
    on: bool
    stages: tuple[float, ...] | None = None
    watts: float | None = None
    """The level to which a running variable load is set, until it is switched off."""


@dataclass(frozen=True, slots=True)
class Change:
    """The appliance is in `stage` from `at` on. Stage 0 is off."""

    at: float
    stage: int


@dataclass(frozen=True, slots=True)
class Run:
    """One on-period of a circuit, with the values that were drawn for this start."""

    name: str
    circuit: Circuit
    rated_voltage: float
    start: float
    stop: float
    """The time of the switch-off, or infinity if there is none."""
    watts: float
    surge: float
    slowness: float
    key: Key
    breaks: tuple[tuple[float, float], ...] = ()
    """The spans of time in which a bouncing contact is open."""
    levels: tuple[tuple[float, float], ...] = ()
    """For a variable load, its share of `watts` at these times, joined by straight lines."""
    time_of_day: float = 0.0
    """The seconds from midnight to the first sample."""

    def interrupt(self, time: Floats, signal: Floats) -> Floats:
        """Return the signal, zeroed in place during the breaks."""
        for span in self.breaks:
            signal[slice(*time.searchsorted(span))] = 0
        return signal

    def power(self, time: Floats, fine: bool = True) -> Floats | float:
        """Return watts at the rated voltage, at these rising times within the run: one number, if steady.

        Unless `fine`, without the quick fluctuations that a meter's reading averages away.
        """
        circuit = self.circuit
        watts: Floats | float = self.watts
        if fine and (circuit.flutter or circuit.restless or circuit.sway):
            ages = knots(time, _FLUTTER_STEP, self.start)
            watts = join(time, self.start + ages, self.watts * self._fluctuation(ages, fine))
        elif circuit.restless or circuit.sway:
            watts *= self._fluctuation(time - self.start, fine)
        if self.levels:
            watts *= np.interp(time, *np.transpose(self.levels))
        if isinstance(circuit, Solar):  # by the seed alone, as all roofs share one sky
            watts *= sunlight(time + self.time_of_day, circuit.daylight, circuit.clouds, self.key[0])
        unsettled = time.searchsorted(self.start + self.slowness * circuit.settling_time(within=1e-5))
        if not (unsettled or self.breaks):
            return watts
        watts = np.full(len(time), watts)
        watts[:unsettled] *= circuit.envelope((time[:unsettled] - self.start) / self.slowness, self.surge)
        return self.interrupt(time, watts)

    def _fluctuation(self, age: Floats, fine: bool) -> Floats:
        """Return the factor by which `flutter`, `restless` and `sway` move the power."""
        flutter, restless, sway = self.circuit.flutter, self.circuit.restless, self.circuit.sway
        swing = np.full(len(age), -(restless**2 + sway**2) / 2)
        if restless:
            bursts = wander((*self.key, "bursts"), _BURST_STEP, age) if fine else 0.3 * restless  # its mean
            swing += restless * (0.6 * bursts + 0.8 * wander((*self.key, "drift"), 1.5, age))
        if sway:
            swing += sway * wander((*self.key, "sway"), 20, age)
        factor: Floats = np.exp(swing, out=swing)
        if fine and flutter:  # a cycle's mean smooths the curve, by 0.91
            factor *= 1 + flutter / 0.91 * wander((*self.key, "flutter"), _FLUTTER_STEP, age)
        return factor


@dataclass(frozen=True, slots=True)
class Timeline:
    """Everything that one appliance does in a run. Each tuple is in order of time."""

    name: str
    model: ApplianceModel
    changes: tuple[Change, ...]
    runs: tuple[Run, ...]
    edges: tuple[TrueEdge, ...]
    connection: Connection = ON_L1


def plan(
    name: str,
    model: ApplianceModel,
    switchings: Iterable[Switching],
    seed: int,
    duration: float,
    connection: Connection = ON_L1,
    time_of_day: float = 0.0,
) -> Timeline:
    """Return the commands' timeline. Each cancels the rest of the one before; a repeat does nothing.

    A programme that has ended starts again without being switched off first. A command before time 0 leaves
    no edge.
    """
    commands = sorted(switchings, key=lambda switching: switching.at)
    levels = {name: _levels(model, name, commands) for name in model.circuits}
    commands = [command for command in commands if command.watts is None]
    if model.thermostat:
        commands = list(_cycling(model.thermostat, commands, (seed, name, "thermostat"), duration))
    changes: list[Change] = []
    on, count = False, 0
    for switching in commands:
        if model.programme and changes and changes[-1].at <= switching.at:
            on = False
        if switching.on == on:
            continue
        on, count = switching.on, count + 1
        while changes and changes[-1].at >= switching.at:
            changes.pop()
        stage = changes[-1].stage if changes else 0
        play = _programme if model.programme and on else _transition
        changes += play(model, stage, switching, generator(seed, name, "delays", count))
    changes = [change for change in changes if change.at < duration]
    paces: dict[float, float] = {}  # one for runs that start together, so that one can hand over to another
    runs = [
        replace(
            run,
            slowness=paces.setdefault(run.start, run.slowness),
            levels=_within(levels[circuit], run),
            time_of_day=time_of_day,
        )
        for circuit in model.circuits
        for run in _runs(model, circuit, changes, (seed, name))
    ]
    watts, lines = [0, *model.stage_watts], connection.lines
    edges = [_edge(name, lines, watts, old.stage, new) for old, new in pairwise([Change(0, 0), *changes])]
    moves = [move for run in runs for move in _moves(name, lines, run, len(model.stages))]
    moves.sort(key=lambda move: move.latest)
    edges += {(move.earliest, move.direction): move for move in moves}.values()  # its slowest circuit's
    edges = [edge for edge in edges if 0 <= edge.earliest < duration]
    edges.sort(key=lambda edge: edge.earliest)
    runs.sort(key=lambda run: run.start)
    return Timeline(name, model, tuple(changes), tuple(runs), tuple(edges), connection)


def later_edges(model: ApplianceModel, on: bool) -> int:
    """Return how many edges follow the one at the command, which `Switching.stages` may pin."""
    return len(_delays(model, on))


def longest_transition(model: ApplianceModel, on: bool) -> float:
    """Return the most seconds from an unpinned command until the last stage is entered and has settled."""
    entered = settled = sum(
        step.lasts for step in takewhile(lambda step: on and not step.stage, model.programme_steps)
    )
    running = set() if on else set(model.stages[-1].circuits)
    for stage, delay in zip(_path(model, on), [0, *_delays(model, on)], strict=True):
        entered += delay
        circuits = set(_circuits(model, stage))
        starting = [model.circuits[name] for name in circuits - running]
        seconds = [max(circuit.settling_time(within=0.01), circuit.inrush_seconds) for circuit in starting]
        settled, running = max(settled, entered + max(seconds, default=0)), circuits
    return settled * (1 + _FURTHEST * model.variation.timing)


def longest_programme(model: ApplianceModel) -> float:
    """Return the most seconds from a start until the appliance stops by itself; 0 without a programme."""
    return sum(step.lasts for step in model.programme_steps) * (1 + _FURTHEST * model.variation.timing)


def shortest_unattended(model: ApplianceModel) -> float:
    """Return the fewest seconds from a start until a thermostat or programme switches, or infinity."""
    if model.thermostat:
        return model.thermostat.runs * (1 - _FURTHEST * model.thermostat.spread)
    if model.programme:
        return model.programme_steps[0].lasts * (1 - _FURTHEST * model.variation.timing)
    return math.inf


def _cycling(
    thermostat: Thermostat, commands: Sequence[Switching], key: Key, duration: float
) -> Iterator[Switching]:
    """Yield the commands, with the thermostat's own between each switch-on and the next switch-off."""
    turns = [next(same) for _, same in groupby(commands, key=lambda command: command.on)]
    ends = [*(turn.at for turn in turns[1:]), duration]
    for count, (command, end) in enumerate(zip(turns, ends, strict=False)):
        yield command
        rng, at, on = generator(*key, count), max(command.at, 0), command.on
        while command.on:
            at += (thermostat.runs if on else thermostat.rests) * _vary(rng, thermostat.spread)
            if at >= min(end, duration):
                break
            on = not on
            yield Switching(at, on)


def _programme(
    model: ApplianceModel, current: int, switching: Switching, rng: np.random.Generator
) -> Iterator[Change]:
    at = switching.at
    for step in model.programme_steps:
        if step.stage != current:
            yield Change(at, step.stage)
        at, current = max(at, 0) + step.lasts * _vary(rng, model.variation.timing), step.stage
    if current:
        yield Change(at, 0)


def _path(model: ApplianceModel, on: bool) -> list[int]:
    """Return the stages that a full start or shutdown enters. A programme's is its first but 0."""
    if on and model.programme:
        return [next((step.stage for step in model.programme_steps if step.stage), 0)]
    return list(range(1, len(model.stages) + 1)) if on else [*(step.stage for step in model.shutdown), 0]


def _delays(model: ApplianceModel, on: bool) -> list[float]:
    """Return the usual seconds from each stage of the path to the next."""
    if on:
        return [stage.after for stage in model.stages if stage.after is not None]
    return [step.lasts for step in model.shutdown]


def _circuits(model: ApplianceModel, stage: int) -> tuple[str, ...]:
    return model.stages[stage - 1].circuits if stage else ()


def _transition(
    model: ApplianceModel, current: int, switching: Switching, rng: np.random.Generator
) -> Iterator[Change]:
    """Yield the changes that an uninterrupted command brings, from the `current` stage."""
    on, at, pinned = switching.on, switching.at, switching.stages or ()
    if len(pinned) > later_edges(model, on) or any(a >= b for a, b in pairwise([at, *pinned])):
        raise ValueError(f"the stages of {switching} are too many or out of order")
    path, delays = _path(model, on), _delays(model, on)
    for step, stage in enumerate(path):
        ahead = stage > current if on else stage < current
        if ahead:
            yield Change(at, stage)
        # Switched on while it still lingers in a stage, it waits there as it does in any start.
        if step < len(delays) and (ahead or (on and stage == current)):
            drawn = at + delays[step] * _vary(rng, model.variation.timing)
            at = pinned[step] if step < len(pinned) else drawn


def _edge(name: str, lines: tuple[str, ...], watts: Sequence[float], before: int, change: Change) -> TrueEdge:
    """Return a change's edge. It is `on` if the power rises, so a generator starts with an `off`."""
    rises = (watts[change.stage], change.stage) > (watts[before], before)
    direction: Direction = "on" if rises else "off"
    return TrueEdge(change.at, change.at, direction, name, edge_stage(direction, before, change.stage), lines)


def _runs(model: ApplianceModel, name: str, changes: Sequence[Change], owner: Key) -> Iterator[Run]:
    toggles: list[float] = []
    for change in changes:
        if (name in _circuits(model, change.stage)) != len(toggles) % 2:
            toggles.append(change.at)
    circuit, variation = model.circuits[name], model.variation
    for count, (start, stop) in enumerate(zip(toggles[::2], [*toggles[1::2], math.inf], strict=False)):
        key = (*owner, "circuit", name, count)
        rng = generator(*key)
        watts = circuit.watts * _vary(rng, variation.watts)
        surge, slowness = _vary(rng, variation.overshoot), _vary(rng, variation.timing)
        yield Run(name, circuit, model.rated_voltage, start, stop, watts, surge, slowness, key)


def _levels(model: ApplianceModel, name: str, commands: Sequence[Switching]) -> list[tuple[float, float]]:
    """Return a circuit's share of its watts at the times between which it moves evenly."""
    ramp, levels = model.circuits[name].ramp, list[tuple[float, float]]()
    for command in commands if ramp else ():
        if command.on and (levels or command.watts is not None):
            now = float(np.interp(command.at, *np.transpose(levels[-2:]))) if levels else 1.0
            while levels and levels[-1][0] >= command.at:
                levels.pop()
            if command.watts is None:  # a new start is at full power
                levels += [(np.nextafter(command.at, -math.inf), now), (command.at, 1.0)]
            else:
                share = 1 + (command.watts - model.stage_watts[-1]) / model.variable_watts
                levels += [(command.at, now), (command.at + (ramp or 0) * abs(share - now), share)]
    return levels


def _within(levels: Sequence[tuple[float, float]], run: Run) -> tuple[tuple[float, float], ...]:
    """Return the levels that shape a run."""
    first, stop = (bisect_right(levels, time, key=lambda level: level[0]) for time in (run.start, run.stop))
    return tuple(levels[max(first - 1, 0) : stop + 1])


def _moves(name: str, lines: tuple[str, ...], run: Run, stage: int) -> Iterator[TrueEdge]:
    """Yield a window for each move of a variable load, which a monitor may report or not."""
    for (start, before), (stop, after) in pairwise(run.levels):
        if before != after and (start := max(start, run.start)) < (stop := min(stop, run.stop)):
            rises = (after - before) * run.watts > 0
            yield TrueEdge(start, stop, "on" if rises else "off", name, stage, lines, scored=False)


def _vary(rng: np.random.Generator, spread: float) -> float:
    return 1 + spread * min(max(rng.standard_normal(), -_FURTHEST), _FURTHEST)
