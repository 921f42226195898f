"""What a path believes each load draws, and how it shares the mains out. The last load is `other`."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from hil.messages import READING_PERIOD, Floats, Integers
from hil.nilm.disaggregate.changes import SMEAR
from hil.nilm.disaggregate.tracker import Decision

RUN_UP = 3.0
"""Seconds after a start in which a load may still be far from its settled watts."""

_SLOW_RUN_UP = 10.0
_SURGE = 0.6  # the first seconds of those, in which it may draw many times as much

WANDER = 0.006
"""The share of its watts by which even a steady load strays."""

DROWNED = 0.03
"""Beside swings of this share of its watts, the level cannot show how a load settles."""

FURTHEST_SWING = 5.0
"""Times its variability, the most that a variable load is expected to stray."""

# A load takes a share of any surprise by the square of how far it strays, times these while it is new.
_RUNNING_UP = 100.0
_SWITCHING = 1e4
_OTHER_WEIGHT = 1e-7  # so that `other` takes everything when nothing is on


class LatestChange(NamedTuple):
    """A load's latest change."""

    time: float = -inf
    stage_before: int = 0
    watts_before: float = 0.0
    ceiling: float = inf
    """The most that it can draw once it has run up; more than that is some other load."""
    variability: float = 0.0
    """The watts by which the level began to stray when it started, as it does under a laptop."""
    settles_to: float = inf
    """Its taught watts, to which a slow motor is still falling after other loads have started."""


class Belief(NamedTuple):
    watts: tuple[float, ...]
    switches: tuple[LatestChange, ...]
    unknown_loads: tuple[float, ...] = ()
    """The steps by which `other` has risen and not yet fallen."""


def absorb(
    watts: Sequence[float], switches: Sequence[LatestChange], surprise: float, time: float
) -> list[float]:
    """The loads' watts once they have shared a drift in the mains."""
    ages = [time - switch.time for switch in switches]
    variability = max(switch.variability for switch in switches)
    drowned = variability / DROWNED if abs(surprise) < FURTHEST_SWING * variability else 0.0
    weights = [
        (WANDER * load) ** 2
        * (1.0 if age >= RUN_UP or load < drowned else _RUNNING_UP if age >= _SURGE else _SWITCHING)
        + switch.variability**2
        + (max(load - switch.settles_to, 0.0) ** 2 if age < _SLOW_RUN_UP else 0.0)
        for load, switch, age in zip(watts, switches, ages, strict=True)
    ]
    scale = surprise / (sum(weights) + _OTHER_WEIGHT)
    shared = list(watts)
    for load, weight in enumerate(weights[:-1]):
        if weight:
            ceiling = inf if ages[load] < RUN_UP else switches[load].ceiling
            shared[load] = min(max(watts[load] + scale * weight, 0.0), ceiling)
    mains, given = sum(watts) + surprise, sum(shared[:-1])
    room = max(mains - min(watts[-1], 0.0), 0.0)
    if given > room:
        shared, given = [load * room / given for load in shared], room
    shared[-1] = mains - given
    return shared


def apportion(decisions: Sequence[Decision[Belief]], time: Floats, mains: Floats) -> tuple[Floats, Integers]:
    """Watts and stages per appliance in the decided readings, which start at `time`."""
    table = np.array(
        [
            [
                (stage, watts, *switch)
                for stage, watts, switch in zip((*d.state, 0), d.memory.watts, d.memory.switches, strict=True)
            ]
            for d in decisions
        ]
    ).repeat([decision.readings for decision in decisions], axis=0)
    stage, settled, switched, stage_before, watts_before, ceiling, variability, settles_to = table.transpose(
        2, 0, 1
    )
    age = time[:, None] - switched
    done = np.minimum(np.maximum(age / READING_PERIOD + 1, 0), 1)
    expected = watts_before + done * (settled - watts_before)
    running_up = age < RUN_UP
    weights = settled**2 * np.where(age < _SURGE, _SWITCHING, np.where(running_up, _RUNNING_UP, 1))
    weights = WANDER**2 * (weights + (age < SMEAR) * watts_before**2 * _SWITCHING) + variability**2
    weights += (age < _SLOW_RUN_UP) * np.maximum(settled - settles_to, 0) ** 2
    scale = (mains - expected.sum(axis=1)) / (weights.sum(axis=1) + _OTHER_WEIGHT)
    watts = np.maximum(expected + scale[:, None] * weights, 0)
    watts = np.where(running_up, watts, np.minimum(watts, ceiling))[:, :-1]
    watts *= np.minimum(np.maximum(mains, 0) / np.maximum(watts.sum(axis=1), 1e-12), 1)[:, None]
    stages = np.array(np.where(done < 0.5, stage_before, stage), np.int64)
    return watts, stages[:, :-1]
