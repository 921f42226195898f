"""Learns a home twice: without some days, to choose its balance on them, and then from every day."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from hil.errors import InputError
from hil.messages import Floats, Integers
from hil.nilm.homes.boosted.appliance import Appliance, learn_appliance
from hil.nilm.homes.boosted.evidence import Balance, StageTracker
from hil.nilm.homes.boosted.features import AHEAD, HISTORY, MainsFeatures, describe, looks, padded
from hil.nilm.homes.boosted.model import BoostedHome, restore
from hil.nilm.homes.boosted.remix import footprints, unmetered
from hil.nilm.homes.household import Household
from hil.nilm.homes.protocols import OwnMethod
from hil.nilm.homes.stages import find_stages

_REMIXES = 1
_MOST_LOOKS = 120_000
"""From the measured days and from each remix, which bounds time and memory."""
_PIECE = 32_768
_CHOICES = ((False, 0.3), (False, 0.0), (False, 1.0), (True, 0.4), (True, 1.0))
"""Whether the submeters account for the mains, and the filter's weight. A tie goes to the first."""


class Boosted(OwnMethod):
    """The method `boosted`. `progress` is told the share of the learning that is done."""

    parse = staticmethod(restore)

    def __init__(self, household: Household, progress: Callable[[float], None] = lambda _: None, /) -> None:
        if not len(household.mains):
            raise InputError("There are no readings to learn from.")
        household = replace(household, watts=np.maximum(household.watts, 0))
        learning, choosing = household.split()
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            trial = _learn(household[learning], 0.5, pool, lambda share: progress(0.3 * share))
            balance = _choose(trial, household[choosing])
            home = _learn(household, 1.0, pool, lambda share: progress(0.4 + 0.6 * share))
        balance = replace(home.balance, weight=balance.weight, closed=balance.closed)
        super().__init__(replace(home, balance=balance))


def _learn(
    household: Household, effort: float, pool: ThreadPoolExecutor, progress: Callable[[float], None]
) -> BoostedHome:
    mains, watts = household.mains.watts, household.watts
    levels, columns = zip(*map(find_stages, watts.T), strict=True)
    stages = np.column_stack(columns)
    footprint = footprints(mains, watts, stages)
    rest = unmetered(mains, footprint, household.most_generated)

    def examples(remix: int) -> tuple[MainsFeatures, Integers, Integers]:
        """Features, their rows, and per appliance the rows that were moved there. Remix 0 is as measured."""
        chance = np.random.default_rng(remix)
        shifts = chance.integers(len(mains), size=len(levels)) * (remix > 0)
        moved = sum(np.roll(own, -shift) for own, shift in zip(footprint.T, shifts, strict=True))
        window = padded(rest + moved if remix else mains)
        rows = np.flatnonzero(looks(window, 0))
        rows = rows[chance.random(len(rows)) * len(rows) < effort * _MOST_LOOKS]
        return _describe(window, rows), rows, (rows[:, None] + shifts) % len(mains)

    features, places, sources = map(
        np.concatenate, zip(*pool.map(examples, range(_REMIXES + 1)), strict=True)
    )

    def learn(column: int) -> Appliance:
        rows = sources[:, column]
        # Where its submeter was silent, the appliance hides in the rest, so no remix knows its stage there.
        own = np.where(stages[places, column] < 0, -1, stages[rows, column])
        return learn_appliance(levels[column], features, own, watts[rows, column], effort)

    trees = []
    for appliance in pool.map(learn, range(len(levels))):
        trees.append(appliance)
        progress(len(trees) / len(levels))
    low, middle, high = np.quantile(mains - np.nansum(watts, axis=1), [0.05, 0.5, 0.95]).tolist()
    balance = Balance(middle, high - low, most_generated=household.most_generated)
    return BoostedHome(household.mains.period, household.appliances, tuple(trees), balance)


def _describe(window: Floats, rows: Integers) -> MainsFeatures:
    pieces = np.split(rows, np.flatnonzero(np.diff(rows // _PIECE)) + 1)
    return np.concatenate(
        [describe(window[piece[0] : piece[-1] + HISTORY + AHEAD + 1], piece - piece[0]) for piece in pieces]
    )


def _choose(home: BoostedHome, household: Household) -> Balance:
    """The balance that errs least on these days."""
    mains = household.mains
    if not len(mains):
        return home.balance
    window = padded(mains.watts)
    fresh = looks(window, 0)
    rows, latest = np.flatnonzero(fresh), np.cumsum(fresh) - 1
    features = _describe(window, rows)
    chances = [appliance.probabilities(features) for appliance in home.trees]
    trials = []
    for closed, weight in _CHOICES:
        balance = replace(home.balance, weight=weight, closed=closed)
        stages = StageTracker(home.stage_watts, balance).follow(chances, window, rows)
        watts = np.column_stack(
            [one.watts(features, own) for one, own in zip(home.trees, stages.T, strict=True)]
        )
        trials.append((balance, home.estimate(mains, watts[latest], stages[latest], balance)))
    return min(trials, key=lambda trial: float(np.nansum(np.abs(trial[1].watts - household.watts))))[0]
