"""Follows one appliance through its edges, and numbers its stages in the order entered."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hil.messages import Cycles, Floats
from hil.nilm.bus import CURRENT, SIZE, VOLTS, at_voltage, norm, points_of
from hil.nilm.identify.evidence import DEADLINE, EdgeWindow, Evidence
from hil.nilm.identify.library import IDLE_WATTS, Example
from hil.nilm.identify.signature import FEWEST_CYCLES, level_of, standing

LONGEST_COURSE = 300.0
"""Seconds after an edge for which an appliance's course is taught, unless another edge comes first."""
SETTLED_CYCLES = 10
"""The last cycles of a course, which give its level."""
_SAME_STAGE = 0.25  # currents within this share of each other are one stage
_OFF = 0.1  # of the highest level since the start; standby and drift stay below it
_AHEAD = 50  # edges in which a small level may prove to be a stage
_HELD = 10  # spans of `SETTLED_CYCLES` for which a level must last, as no inrush does
_FADED = 0.7  # of the highest such level; a course that ends below it has wound down
UNDONE = 0.35
"""The share of its current that a stop may leave on. Loads drift, so none takes back just what it added."""
BRIEF = 1.0
"""Seconds in which a motor runs up, and a cloud or a standing load hardly moves."""
_DRIFT = 0.3  # of a standing load, by which it may move while the appliance runs
_GROWTH = 0.08  # each mean of a course spans this share of its age


class Stages:
    """An appliance's stages by their currents."""

    def __init__(self) -> None:
        self.levels: dict[int, Floats] = {0: np.zeros(SIZE)}

    def nearest(self, level: Floats, leaving: int) -> int | None:
        """Return the stage, other than off, that is nearest to this current."""
        others = (stage for stage in self.levels if stage not in (0, leaving))
        return min(others, key=lambda stage: norm(level - self.levels[stage]), default=None)

    def drawing(self, level: Floats, leaving: int) -> int | None:
        """Return the earlier stage that draws this current, if there is one."""
        stage = self.nearest(level, leaving)
        return stage if stage and _same(level, self.levels[stage]) else None

    def enter(self, level: Floats, leaving: int) -> int:
        """Return the stage that draws this current, which may be a new one."""
        stage = self.drawing(level, leaving) or max(self.levels) + 1
        self.levels.setdefault(stage, level)
        return stage


def number_stages(
    appliance: str, cuts: Iterable[EdgeWindow], stops: Container[Evidence] = ()
) -> list[Example]:
    """Return the examples of one appliance that switched alone, from its first start on.

    The edges in `stops` are known to end a switching.
    """
    examples, stages = [], Stages()
    stage, watts, highest, idle, rest = 0, 0.0, 0.0, 0, np.zeros(SIZE + 1)
    edges, stepped = list(_with_sides(cuts)), [np.zeros(SIZE)]
    for number, (cut, earlier, later) in enumerate(edges, 1):
        direction = cut.edge.direction
        if direction == "on" and watts > IDLE_WATTS and (earlier[0] - rest[0]) * later[VOLTS] < _OFF * watts:
            stage = 0  # a gap hid the last off-edge
        if stage == 0:
            if direction == "off" or ends_export(cut):
                continue
            rest, highest, stepped = earlier, 0.0, stepped[:1]
        stepped.append(stepped[-1] + added(settled(shortened(cut, BRIEF).evidence.after), earlier))
        level = added(later, rest)
        watts = max(float(level[0] * later[VOLTS]), 0.0)
        highest = max(highest, watts)
        small = watts < max(_OFF * highest, IDLE_WATTS) or _is_drift(level, stepped, rest)
        stopped = direction == "off" and small and not stages.drawing(level, stage)
        if cut.evidence in stops or (stopped and not _falls_from(level, rest, edges[number:][:_AHEAD])):
            entered, watts = 0, 0.0
        elif watts < IDLE_WATTS:
            entered = idle = idle or stages.enter(level, stage)
        else:
            entered = stages.enter(level, stage)
        examples.append(Example(appliance, direction, stage, entered, watts, cut.evidence))
        stage = entered
    return examples


def _with_sides(cuts: Iterable[EdgeWindow]) -> Iterator[tuple[EdgeWindow, Floats, Floats]]:
    """Yield each cut that can be measured, with the points before its edge and at the end of its course."""
    for cut in cuts:
        before, after = cut.evidence.before, cut.evidence.after
        if len(after) >= FEWEST_CYCLES and (len(before) >= 2 or cut.edge.time <= 0):
            later = settled(after)
            nothing = np.append(np.zeros(SIZE), later[VOLTS])
            yield cut, standing(points_of(before), later) if len(before) else nothing, later


def _is_drift(level: Floats, stepped: Sequence[Floats], rest: Floats) -> bool:
    """Return whether a level is a standing load's drift, as the edges' own steps add up to little of it."""
    undone = norm(stepped[-1]) < UNDONE * max(map(norm, stepped))
    return undone and norm(level) < min(2 * norm(level - stepped[-1]), _DRIFT * norm(rest[CURRENT]))


def _falls_from(level: Floats, rest: Floats, edges: Iterable[tuple[EdgeWindow, Floats, Floats]]) -> bool:
    """Return whether one of these edges falls from a level towards off, as a heater's fan does at last."""
    return any(
        _same(level, added(start, rest)) and norm(added(end, rest)) < norm(level)
        for cut, start, end in edges
        if cut.edge.direction == "off"
    )


def _same(level: Floats, other: Floats) -> bool:
    return norm(level - other) < _SAME_STAGE * norm(level)


def added(point: Floats, rest: Floats) -> Floats:
    """Return the current at a point, less what the load at `rest` would draw at that voltage."""
    return point[CURRENT] - at_voltage(rest[CURRENT], point[VOLTS] / rest[VOLTS])


def ends_export(cut: EdgeWindow) -> bool:
    """Return whether an on-edge takes the power from export to about nothing, as a generator's stop does."""
    before, after = cut.evidence.before.watts, cut.evidence.after.watts
    if not (len(before) and len(after)):
        return False
    exported, left = -np.median(before), np.median(after[: 2 * SETTLED_CYCLES])
    return bool(exported > IDLE_WATTS and abs(left) < _OFF * exported)


def settled(course: Cycles) -> Floats:
    """Return the point at which a course ends."""
    return level_of(points_of(course[len(course) // 2 :][-2 * SETTLED_CYCLES :]))


def shortened(cut: EdgeWindow, seconds: float) -> EdgeWindow:
    """Return the cut with so many seconds of its course."""
    evidence = cut.evidence
    kept = evidence.after[: max(int(evidence.after.end.searchsorted(evidence.time + seconds)), FEWEST_CYCLES)]
    return replace(cut, evidence=replace(evidence, after=kept))


def without_fade(course: Cycles, before: Cycles) -> Cycles:
    """Return a start's course up to where the load begins to wind down, if it does."""
    if (count := len(course) // SETTLED_CYCLES) <= _HELD:
        return course
    watts = course.watts - (np.median(before.watts[-2 * SETTLED_CYCLES :]) if len(before) else 0)
    levels = watts[-count * SETTLED_CYCLES :].reshape(count, -1).mean(axis=1)
    held = sliding_window_view(levels, _HELD).min(axis=1).max()
    if held < IDLE_WATTS or levels[-1] > _FADED * held:
        return course
    fading = int(np.argmax(levels[::-1] >= np.median(levels[levels > _FADED * held])))
    lower = levels[levels <= _FADED * held]
    last = np.median(lower[-len(lower) // 4 :])
    if 2 * len(lower) > count and last > max(_FADED * np.median(lower), _OFF * held):
        return course  # it has settled lower, as a computer does once it has booted
    return course[: len(course) - fading * SETTLED_CYCLES]


def thin(evidence: Evidence) -> Evidence:
    """Return a copy of the evidence, with a mean cycle for each growing span between its first and last.

    It keeps none of the stream's arrays alive.
    """
    before, after = evidence.before, evidence.after
    first, last = int(after.end.searchsorted(evidence.time + DEADLINE, "right")), len(after) - SETTLED_CYCLES
    bounds = [first]
    while (stop := bounds[-1] + 2 * max(round(_GROWTH * bounds[-1] / 2), 3)) <= last:
        bounds.append(stop)
    starts, counts = np.array(bounds[:-1], int), np.diff(bounds)
    means: dict[str, Any] = {
        column: (np.add.reduceat(getattr(after, column)[: bounds[-1]], starts).T / counts).T
        for column in ("watts", "voltage", "current")
    }
    middle, rest = replace(after[starts + counts // 2], **means), after[last if len(starts) else first :]
    kept = Cycles.joined([before, after[:first], middle, rest])
    return replace(evidence, before=kept[: len(before)], after=kept[len(before) :])
