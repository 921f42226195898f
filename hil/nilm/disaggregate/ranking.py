"""Prices each explanation of a step by how well the mains fits it."""

from functools import cache
from math import inf, log1p
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from hil.messages import Event
from hil.nilm.bus import CURRENT, IDENTITY, SIZE
from hil.nilm.disaggregate.belief import Innovation, Move
from hil.nilm.disaggregate.explanations import Change, Explainer
from hil.nilm.disaggregate.loads import unknown_spread

# Of a step of which only the watts are known. A deep sag widens it.
_LABEL_SPREAD = np.diag(np.where(IDENTITY[0], 0.04, 4))


class Ranked(NamedTuple):
    """An explanation, with its costs in nats."""

    move: Move | None
    cost: float
    """Its own."""
    deviation: float
    """The squared deviation that it leaves."""
    alone: float
    """The whole cost, if nothing else has changed."""
    least: float
    """The whole cost that another change may bring it down to."""


def misfit(deviation: float) -> float:
    """Return the nats of a squared deviation. Its tails are heavy, since every model of a load is rough."""
    return 3 * log1p(max(deviation - SIZE / 2, 0) / 10)


def ranked(
    explainer: Explainer, seen: Innovation, event: Event | None = None, by_label: bool = False
) -> list[Ranked]:
    """Return an interval's explanations, best first."""
    rules, belief, interval = explainer.parameters, seen.belief, seen.interval
    step, covariance = seen.step, seen.covariance
    if event and by_label:
        step = IDENTITY[0] * event.delta_watts / interval.volts
        covariance = covariance + _LABEL_SPREAD * (step[0] * (5 / interval.held**2 - 4)) ** 2
    time = event.time if event else interval.jump_time
    precision = np.linalg.inv(covariance + unknown_spread(step) / 400)
    options = list(explainer.explanations(belief, Change(time, step, event, interval, precision)))
    misses, spreads = step[None].repeat(len(options), 0), covariance[None].repeat(len(options), 0)
    transient = cache(lambda load: load.transient(interval.time[-2:].tolist()))
    for miss, spread, (_, move) in zip(misses, spreads, options, strict=True):
        if not move:
            continue
        miss -= move.current
        spread += move.covariance
        if row := move.row:
            miss += interval.mean(seen.transients[:, row]) * (not by_label)
            spread -= seen.noise[row]
        if row is not None and not move.added:
            miss += belief.currents[row]
            cross = seen.cross[row, CURRENT]
            spread -= cross + cross.T - belief.covariance[row, CURRENT, row, CURRENT]
        if move.load and move.load.settled_at >= interval.time[-1]:
            course, noise = transient(move.load)
            miss -= interval.mean(course)
            spread += noise
    deviations = np.vecdot(np.linalg.solve(spreads, misses[:, :, None])[:, :, 0], misses).tolist()
    shares = (np.vecdot(misses, misses) / (step @ step + 1e-18)).tolist()
    widths = np.log(np.maximum(spreads.reshape(len(options), -1) @ precision.ravel() / SIZE, 1)).tolist()
    found: list[Ranked] = []
    for (cost, move), deviation, left, width in zip(options, deviations, shares, widths, strict=True):
        # What explains most of a step may leave the rest to another change. A label vouches for that.
        rest = rules.unnamed + 24 * left if left < 0.25 else inf
        named = event and cost < rules.unnamed / 2
        most = min(misfit(deviation), rest if named else inf)
        rest -= rules.unnamed if event and not named else rules.blind  # the other may be the named one
        if move and move.load and move.load.model:
            # A load's move within its stage has no taught size, so its width does not count against it.
            cost += rules.vague * width * (move.load not in belief.loads and not by_label)
        elif event and move and move.row and not cost:
            # So may a named stop, if it is about as large, or `other` has taken a part of it.
            own_amperes, other = belief.currents[[move.row, 0], 0]
            if -3 * own_amperes < step[0] < -0.45 * own_amperes or other < step[0] / 4 < -own_amperes / 16:
                most = min(most, rules.moved)
        elif move and not (event or move.load) and deviation < min(seen.deviation - rules.evident, SIZE):
            # An appliance's stop has a known size, so a close fit is evidence enough.
            cost *= move.row in belief.loads.unknown
        found.append(Ranked(move, cost, deviation, cost + most, cost + min(most, rest)))
    return sorted(found, key=attrgetter("alone", "deviation"))
