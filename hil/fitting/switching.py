"""Finds the one switching in a recording, and takes the appliance's own current out of the bus's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from hil.errors import InputError, option
from hil.messages import Cycles, Edge, Floats, Frame, Phasors
from hil.nilm.bus import vectors_of, voltage_exponent
from hil.nilm.identify.library import IDLE_WATTS
from hil.nilm.identify.signature import level_of
from hil.nilm.identify.single_appliance import SEVERAL, alike, outlasted
from hil.nilm.identify.stages import without_fade
from hil.nilm.power.cycles import NO_CYCLES

_MOST_VOLTS = 280
_MOST_EDGES = 16
_LEVEL_CYCLES = 20
_SOFTEST_START = 12  # cycles by which a change may begin before the detector's edge
_OFF = 0.03  # of the highest level
_STANDING_DOUBT = 0.05  # of the highest level, by which the standing load may fall
_DRIFT, _DRIFT_CYCLES = 5, 150  # times its spread in so many cycles before the start
_BRIEF = 25  # cycles: a switching as short as this may be a plug's spark
_OWN_START = 0.3  # seconds of a triggered clip in which any edge is part of the start


@dataclass(frozen=True)
class StageSegment:
    """The appliance's own cycles in one stage, which it entered at `start`."""

    start: float
    cycles: Cycles
    falls: tuple[float, ...]
    """The times at which its power stepped down within the stage."""


@dataclass(frozen=True)
class RecordedSwitching:
    """One on-period of the appliance. Its cycles are without the standing load and the sensor's offset."""

    stages: list[StageSegment]
    shutdown: list[tuple[int, float]]
    """The stages passed on the way off, and the seconds in each."""
    before: Cycles
    standing_watts: float
    standing_drift: float
    """The watts by which it may have moved meanwhile."""
    switchings: int
    """The number of switchings in the recording."""


@dataclass(frozen=True)
class _Step:
    time: float
    first: int
    """The cycle in which it fell."""
    whole: int
    """The first cycle that is all after it."""
    rising: bool


def find_switching(frames: Sequence[Frame], triggered: bool) -> RecordedSwitching:
    """Return the recording's switching, or the longest if there are several of the same appliance."""
    cycles, edges = _measure(frames)
    steps = [_Step(0, 0, 0, True)] if triggered else []
    for edge in edges:
        earliest = steps[-1].whole if steps else 0
        if not (triggered and edge.time < _OWN_START) and (step := _locate(edge, cycles, earliest)):
            steps.append(step)
    bounds = [0, *(step.whole for step in steps)], [*(step.first for step in steps), len(cycles)]
    levels = [cycles[start:stop] for start, stop in zip(*bounds, strict=True)]
    for number, step in enumerate(steps, 1):
        if step.rising and not any(following.rising for following in steps[number : number + 1]):
            levels[number] = without_fade(levels[number], levels[number - 1])
    spans = _switchings(steps, levels)
    if not spans:
        raise InputError(
            "nothing switches on in it; start recording before you switch the appliance on, "
            f"or give {option('triggered')} if the recording starts at the switch-on"
        )
    lengths = [sum(map(len, levels[first + 1 : stop + 1])) for first, stop in spans]
    first, stop = spans[int(np.argmax(lengths))]
    lasting = [span for span, length in zip(spans, lengths, strict=True) if length > _BRIEF]
    for one, other in pairwise(lasting):
        if not _alike(*(_highest(levels[a : b + 1]) for a, b in (one, other))):
            times = f"{steps[one[0]].time:.2f} s and {steps[other[0]].time:.2f} s"
            raise InputError(SEVERAL.format(f"the starts at {times} draw different currents"))
    standing = levels[first][-2 * _LEVEL_CYCLES :]
    drift, after = _drift(levels[first]), levels[stop + 1] if stop < len(steps) else NO_CYCLES
    later = after[: 2 * _LEVEL_CYCLES]  # the standing load again, unless it has moved by more than it drifts
    later = later if abs(_watts(later) - _watts(standing)) < drift else NO_CYCLES
    own = [_without(level, standing, later) for level in levels[first : stop + 1]]
    _check_alone(steps[first:stop], own)
    falls = not all(step.rising for step in steps[first:stop])
    lost = _watts(standing) - _watts(after) if falls and len(after) else 0
    if lost > max(_STANDING_DOUBT * max(map(_watts, own)), IDLE_WATTS, drift):
        raise InputError(SEVERAL.format(f"{lost:.0f} W of the standing load stop while it runs"))
    end = steps[stop - 1].whole + len(levels[stop])
    _check_unbroken(cycles[max(steps[first].first - 1, 0) : end])
    running = _without(cycles[:end], standing, later)
    ends = steps[stop].time if stop < len(steps) else None
    stages, shutdown = _stages(steps[first:stop], own[1:], running, ends)
    return RecordedSwitching(
        stages, shutdown, _without(standing, standing), _watts(standing), drift, max(len(lasting), 1)
    )


def size(current: Phasors) -> Floats:
    """Return the rms of each row's alternating current."""
    amperes: Floats = np.linalg.norm(current[..., 1:], axis=-1)
    return amperes


def _measure(frames: Sequence[Frame]) -> tuple[Cycles, list[Edge]]:
    cycles = Cycles.joined([frame.cycles for frame in frames])
    if len(cycles) < 6:
        raise InputError(f"holds under six mains cycles; see {option('rate')} and {option('voltage')}")
    if (volts := np.median(np.abs(cycles.voltage[:, 1]))) > _MOST_VOLTS:
        raise InputError(
            f"its mains has {volts:.3g} V, but a model is for 100 to 240 V; see {option('voltage_scale')}"
        )
    return cycles, [edge for frame in frames for edge in frame.edges]


def _locate(edge: Edge, cycles: Cycles, earliest: int) -> _Step | None:
    """Return where the current first left its level, or None if too near another step or an end."""
    at = int(cycles.end.searchsorted(edge.time))
    if at < earliest + 3 or at + 5 > len(cycles):
        return None
    usual = cycles.current[max((earliest + at) // 2 - 1, at - 2 * _LEVEL_CYCLES) : at]
    level = np.median(usual.real, axis=0) + 1j * np.median(usual.imag, axis=0)
    away = cycles.current[: at + 5] - level
    distance = size(away)
    moved = distance > max(3 * float(np.median(size(usual - level))), 0.02 * distance[at:].max())
    first = at + int(np.argmax(moved[at : at + 2]))
    while first > max(at - _SOFTEST_START, earliest + 3) and moved[first - 1]:
        first -= 1
    # How much of the next cycle's change this one holds says when in it the contact closed.
    share = np.vdot(away[first + 1, 1:], away[first, 1:]).real / max(distance[first + 1] ** 2, 1e-12)
    inrush = away[first, 1].real > max(away[first + 1, 1].real, distance[first + 1] / 2)
    share = 1 if inrush else min(max(share, 0), 1)
    time = cycles.end[first] - share * (cycles.end[first] - cycles.start[first])
    return _Step(float(time), first, first + int(share < 1), edge.direction == "on")


def _watts(level: Cycles) -> float:
    return float(np.median(level.watts[len(level) // 2 :][-_LEVEL_CYCLES:])) if len(level) else 0.0


def _drift(standing: Cycles) -> float:
    """Return the watts by which a standing load that varies may move of itself."""
    watts = standing.watts[-_DRIFT_CYCLES:]
    spans = np.array_split(watts, len(watts) // _LEVEL_CYCLES) if len(watts) > _LEVEL_CYCLES else [[0.0]]
    return _DRIFT * float(np.ptp([np.median(span) for span in spans]))


def _current(level: Cycles) -> Phasors:
    last = level.current[len(level) // 2 :][-_LEVEL_CYCLES:]
    current: Phasors = last.sum(axis=0) / max(len(last), 1)
    return current


def _alike(one: Phasors, other: Phasors) -> bool:
    return alike(one[1:], other[1:])


def _highest(levels: Sequence[Cycles]) -> Phasors:
    return _current(max(levels, key=_watts)) - _current(levels[0])


def _switchings(steps: Sequence[_Step], levels: Sequence[Cycles]) -> list[tuple[int, int]]:
    """Return each switching's first step and the one that ends it, which may lie past the last."""
    spans, first, highest = [], None, 0.0
    for number, step in enumerate(steps):
        if first is None and not step.rising:
            continue
        if first is None:
            first, highest = number, 0.0
        watts = _watts(levels[number + 1]) - _watts(levels[first])
        highest = max(highest, watts)
        last = number + 1 == len(steps) or (steps[number + 1].rising and len(levels[number + 1]) > _BRIEF)
        drift = min(_drift(levels[first]), highest / 2) * last
        if not step.rising and watts < max(_OFF * highest, IDLE_WATTS, drift):
            if highest > IDLE_WATTS:
                spans.append((first, number))
            first = None
    return spans if first is None or highest <= IDLE_WATTS else [*spans, (first, len(steps))]


def _without(cycles: Cycles, standing: Cycles, later: Cycles = NO_CYCLES) -> Cycles:
    """Return the cycles less the standing load, which drifts evenly to any `later` level."""
    if len(standing) < 2:
        return cycles
    drawn = _drawn(standing, cycles)
    current = cycles.current - drawn
    if len(later) > 1:
        done = np.interp(cycles.end, [standing.end[-1], later.start[0]], [0, 1])[:, None]
        current += done * (drawn - _drawn(later, cycles))
    watts = (cycles.voltage[:, 1:] * current[:, 1:].conj()).real.sum(axis=1)
    return replace(cycles, current=current, watts=watts)


def _drawn(standing: Cycles, cycles: Cycles) -> Phasors:
    """Return what a standing load would draw at each cycle's voltage, with the sensor's offset."""
    # A median, since a plug's spark may come just before the start.
    level = level_of(standing.current.view(np.float64)).view(np.complex128)
    ratio = np.abs(cycles.voltage[:, 1:2]) / np.abs(standing.voltage[:, 1]).mean()
    current: Phasors = level * ratio ** voltage_exponent(vectors_of(level))
    current[:, 0] = level[0]
    return current


def _check_alone(steps: Sequence[_Step], levels: Sequence[Cycles]) -> None:
    """Refuse steps of several appliances. One appliance's stages end in the reverse of their order."""
    if len(steps) > _MOST_EDGES:
        raise InputError(SEVERAL.format(f"{len(steps)} edges follow one start"))
    changes = [(_current(after) - _current(before))[1:] for before, after in pairwise(levels)]
    if reason := outlasted([step.time for step in steps], [step.rising for step in steps], changes):
        raise InputError(SEVERAL.format(reason))


def _check_unbroken(cycles: Cycles) -> None:
    if len(breaks := cycles.breaks()):
        raise InputError(f"samples are missing at {cycles.end[breaks[0]]:.2f} s, while the appliance runs")


def _stages(
    steps: Sequence[_Step], levels: Sequence[Cycles], running: Cycles, end: float | None
) -> tuple[list[StageSegment], list[tuple[int, float]]]:
    """Return the stages, one for each rise, and the shutdown: the last falls to earlier stages' levels."""
    rises = [number for number, step in enumerate(steps) if step.rising]
    shutdown: list[tuple[int, float]] = []
    kept, stop = len(steps), len(running)
    while end is not None and not steps[kept - 1].rising:
        fall, level = steps[kept - 1], _current(levels[kept - 1])
        lowest = shutdown[0][0] + 1 if shutdown else 1
        same = (n for n in range(lowest, len(rises)) if _alike(level, _current(levels[rises[n] - 1])))
        if (stage := next(same, None)) is None:
            break
        shutdown.insert(0, (stage, end - fall.time))
        kept, stop, end = kept - 1, fall.first, fall.time
    falls = tuple(step.time for step in steps[:kept] if not step.rising)
    stops = [*(steps[number].first for number in rises[1:]), stop]
    return [
        StageSegment(steps[number].time, running[steps[number].whole : last], falls)
        for number, last in zip(rises, stops, strict=True)
    ], shutdown
