"""Prices each explanation of a step by how well the mains fits it."""

from math import log1p

import numpy as np

from hil.messages import Event
from hil.nilm.bus import IDENTITY, SIZE
from hil.nilm.disaggregate.belief import Belief, Move
from hil.nilm.disaggregate.explanations import Change, Explainer
from hil.nilm.disaggregate.intervals import Interval
from hil.nilm.disaggregate.loads import unknown_spread

Ranked = tuple[float, float, Move | None]
"""An explanation's whole cost in nats, the squared deviation that it leaves, and its move."""

_LABEL_SPREAD = np.diag(np.where(IDENTITY[0], 0.04, 4))  # of a step of which only the watts are known


def misfit(deviation: float) -> float:
    """Return the nats of a squared deviation. Its tails are heavy, since every model of a load is rough."""
    return 3 * log1p(max(deviation - SIZE / 2, 0) / 10)


def ranked(
    explainer: Explainer,
    belief: Belief,
    interval: Interval,
    event: Event | None = None,
    by_label: bool = False,
) -> list[Ranked]:
    """Return an interval's explanations, best first. There are none if it has no event, and no surprise."""
    rules, cross, observed = explainer.parameters, belief.covariance.sum(axis=2), max(interval.observed, 1)
    transients, noise = belief.transients(interval.time, rules)
    step = interval.current - belief.expected(transients, observed)
    covariance = cross.sum(axis=0) + noise.sum(axis=0) + interval.noise
    if event is None:
        deviation = step @ np.linalg.solve(covariance, step)
        if deviation < rules.evident:
            return []
        if deviation < rules.surprise and explainer.most_saved(belief, step, covariance) < rules.evident:
            return []
    elif by_label:
        step = IDENTITY[0] * event.delta_watts / interval.volts
        covariance = covariance + _LABEL_SPREAD * step[0] ** 2
    time, precision = (
        event.time if event else interval.jump_time,
        np.linalg.inv(covariance + unknown_spread(step) / 400),
    )
    options = list(
        explainer.explanations(belief, Change(time, step, interval.volts, event, interval.exports, precision))
    )
    misses, spreads = np.tile(step, (len(options), 1)), np.tile(covariance, (len(options), 1, 1))
    for miss, spread, (_, move) in zip(misses, spreads, options, strict=True):
        if move:
            current, added = belief.sum_after(move, cross)
            miss -= current
            spread += added
            if move.row:
                miss += transients[-observed:, move.row].mean(axis=0) * (not by_label)
                spread -= noise[move.row]
            if move.load and (own := move.load.transient(interval.time[-observed:])):
                miss -= own[0].mean(axis=0)
                spread += own[1]
    deviations = (np.linalg.solve(spreads, misses[:, :, None])[:, :, 0] * misses).sum(axis=1).tolist()
    shares = ((misses**2).sum(axis=1) / (step @ step + 1e-18)).tolist()
    widths = np.log(np.maximum((spreads * precision).sum(axis=(1, 2)) / SIZE, 1)).tolist()
    found: list[Ranked] = []
    for (cost, move), deviation, left, width in zip(options, deviations, shares, widths, strict=True):
        # What explains most of a step may leave the rest to another change.
        most = rules.unnamed + 8 * left if left < 0.25 else np.inf
        if move and move.load and move.load.model:
            cost += rules.vague * width
        elif event and move and move.row and not cost:
            # So may a named stop, if it is large, or `other` has taken a part of it.
            own_amperes, other = belief.currents[[move.row, 0], 0]
            if step[0] < -0.45 * own_amperes or other < step[0] / 4 < -own_amperes / 16:
                most = min(most, rules.moved)
        found.append((cost + min(misfit(deviation), most), deviation, move))
    return sorted(found, key=lambda each: each[0])
