"""The paired test of two monitors on the same seeds. docs/regression.md has the method."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import product, starmap
from numbers import Real
from statistics import fmean
from typing import Literal, Protocol

import numpy as np

from hil.errors import InputError, option
from hil.messages import Floats
from hil.scoring.energy import never_ran
from hil.scoring.metrics import (
    APPLIANCE_METRICS,
    METRICS,
    Metrics,
    by_name,
    is_latency,
    is_share,
    metric_name,
    split_name,
)
from hil.scoring.outcomes import Outcome, metrics_of_common_edges
from hil.text import unknown

CONFIDENCE = 0.95
FEWEST_SEEDS = 5
"""With fewer, even a change on every seed has a chance of more than one in twenty."""
ALIKE = 1e-9
"""Values that differ by less do so by rounding."""
_EVERY_FLIP_UP_TO, _DRAWN_FLIPS, _FLIPS_AT_ONCE = 13, 5000, 250
_OF_THE_SIGNAL = ("untimed_edges", "clipped_samples")
_MEASURED_WITH = {
    "event_f1": "missed",
    "worst_energy_accuracy": "state_accuracy",
    **{metric: "label_accuracy" for metric in METRICS if metric.startswith("label_latency")},
}
"""While the second metric is measured, the first is None only for want of an event, a watt or a name."""

Judgement = Literal["worse", "better", "too few seeds", "within chance", "within margin", "equal"]
Margins = Mapping[str, float]
"""The change that is tolerated, by a metric's name or a pattern such as `*latency*`."""
EdgeCounts = Mapping[str | None, int]
"""How many true edges a run has of each appliance, and under None in all."""


class Scored(Protocol):
    """A run that was scored, whether just now, in a sweep or on another day."""

    @property
    def seed(self) -> int: ...
    @property
    def metrics(self) -> Metrics: ...
    @property
    def appliances(self) -> Mapping[str, Metrics]: ...
    @property
    def outcomes(self) -> Sequence[Outcome]: ...


@dataclass(frozen=True)
class Change:
    """A metric's mean over seeds, before and after."""

    metric: str
    """Such as `missed`, or `kettle.missed` for one appliance."""
    scenario: str | None
    """None where the scenarios are pooled."""
    old: float
    new: float
    low: float | None
    high: float | None
    """The paired 95% interval of `new - old`. Both are None if every seed changed alike."""
    seeds: int
    worse_seeds: int
    """On how many of them it is worse by more than the margin."""
    margin: float
    chance: float
    """How often equally good monitors show as plain a change, in the same direction, in any metric."""
    judgement: Judgement


def student_interval(values: Sequence[float] | Floats) -> tuple[float, float] | tuple[None, None]:
    """Return the 95% interval of a mean, if the values have any spread to go by."""
    if np.ptp(values) < ALIKE:
        return None, None
    from scipy.special import stdtrit  # scipy.stats would add half a second

    reach = float(
        stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2) * np.std(values, ddof=1) / len(values) ** 0.5
    )
    return fmean(values) - reach, fmean(values) + reach


def count_edges(run: Scored) -> EdgeCounts:
    names = [each.appliance for each in run.outcomes if each.kind != "false"]
    return {**Counter(names), None: len(names)}


def ceiling(metric: str, runs: Iterable[EdgeCounts]) -> float:
    """Return the most that a metric can be in these runs: 1 for a share, and the true edges for misses."""
    appliance, own = split_name(metric)
    if own not in ("missed", "untimed_edges"):
        return 1 if is_share(metric) else np.inf
    most = max((edges.get(appliance, 0) for edges in runs), default=0)
    return most or np.inf  # the first release stored no outcomes


def check_margins(margins: Mapping[str, object], appliances: Iterable[str]) -> Margins:
    """Return the margins as numbers, or raise `InputError` for one that is none or fits no metric."""
    names = [*METRICS, *APPLIANCE_METRICS, *starmap(metric_name, product(appliances, APPLIANCE_METRICS))]
    checked = {}
    for key, value in margins.items():
        if key not in names and not any(fnmatchcase(name, str(key)) for name in names):
            raise InputError(f"{option('margin')}: {unknown('metric', key, names)}")
        if not (isinstance(value, Real) and float(value) >= 0):
            raise InputError(f"{option('margin')}: that of {key} should be a number from 0, not {value!r}")
        checked[key] = float(value)
    return checked


def margin_of(metric: str, margins: Margins) -> float:
    """Return a metric's margin: by its own name, by the last pattern that fits, or by default."""
    bare = split_name(metric)[1]
    fitting = (
        own for key, own in reversed([*margins.items()]) if fnmatchcase(metric, key) or fnmatchcase(bare, key)
    )
    usual = 0.005 if is_latency(metric) else 0.002 if is_share(metric) or bare == "energy_error" else 0.0
    return margins.get(metric, next(fitting, usual))


def changes(pairs: Mapping[str, Sequence[tuple[Scored, Scored]]], margins: Margins) -> tuple[Change, ...]:
    """Return each metric's change: pooled, per appliance and, of several scenarios, in each.

    Runs on one seed share their rehearsals, so a seed is one observation, however many scenarios played it.
    """
    values: dict[tuple[str, str | None], dict[int, list[tuple[float, float]]]] = defaultdict(dict)
    measured_in: dict[tuple[str, str | None], set[str]] = defaultdict(set)
    most_edges: dict[str | None, int] = {}
    for scenario, own in pairs.items():
        for old, new in own:
            for name, count in (*count_edges(old).items(), *count_edges(new).items()):
                most_edges[name] = max(count, most_edges.get(name, 0))
            for metric, both in _measured(old, new):
                apart = len(pairs) > 1 and not split_name(metric)[0]
                for where in (None, scenario) if apart else (None,):
                    values[metric, where].setdefault(old.seed, []).append(both)
                    measured_in[metric, where].add(scenario)
    if not values:
        return ()
    rows = {seed: row for row, seed in enumerate(sorted({seed for own in values.values() for seed in own}))}
    means = np.full((2, len(rows), len(values)), np.nan)
    for column, by_seed in enumerate(values.values()):
        for seed, runs in by_seed.items():
            means[:, rows[seed], column] = [fmean(side) for side in zip(*runs, strict=True)]
    steps = np.where(abs(means[1] - means[0]) < ALIKE, 0, means[1] - means[0])
    losses = steps * [-1 if is_share(metric) else 1 for metric, _ in values]
    tolerated = np.array([margin_of(metric, margins) for metric, _ in values])
    found = []
    for column, (key, chance) in enumerate(zip(values, chances(losses, tolerated).tolist(), strict=True)):
        known, margin = ~np.isnan(steps[:, column]), float(tolerated[column])
        before, after = means[:, known, column].mean(axis=1).tolist()
        (low, high), own = student_interval(steps[known, column]), losses[known, column]
        if low is not None and high is not None and means[:, known, column].min() >= 0:
            most = ceiling(key[0], [most_edges])
            low, high = max(low, -most), min(high, most)
        counts = len(own), int((own > margin + ALIKE).sum())
        played = len({old.seed for scenario in measured_in[key] for old, _ in pairs[scenario]})
        judgement = _judge(own, margin, chance, played, pooled=key[0] in METRICS and key[1] is None)
        found.append(Change(*key, before, after, low, high, *counts, margin, chance, judgement))
    return tuple(found)


def unmeasured(pairs: Iterable[tuple[Scored, Scored]], margins: Margins) -> dict[str, list[int]]:
    """Return the overall metrics that an old run measured and the new one does not, with those seeds."""
    seeds = defaultdict(list)
    for old, new in pairs:
        for metric, value in old.metrics.items():
            lost = value is not None and new.metrics.get(metric) is None
            if lost and margin_of(metric, margins) < np.inf and not _is_excused(metric, old, new):
                seeds[metric].append(new.seed)
    return dict(seeds)


def _is_excused(metric: str, old: Scored, new: Scored) -> bool:
    """Return whether the new run had nothing to measure a metric on. Other metrics count a loss of that."""
    if metric.startswith(("wall_", "clipped")):  # these depend on how it was played
        return True
    if metric in _MEASURED_WITH and new.metrics.get(_MEASURED_WITH[metric]) is not None:
        return True
    if is_latency(metric) or metric in ("label_accuracy", "stage_accuracy", "named_recall"):
        found = any(each.kind not in ("missed", "false") for each in new.outcomes)
        return not found or metrics_of_common_edges(old.outcomes, new.outcomes)[0].get(metric, 0) is None
    return False


def chances(losses: Floats, margins: Floats) -> Floats:
    """Return each column's one-sided p-value, allowing for all the others (Westfall and Young's max-T).

    A row is a seed, and NaN is not measured. Between equally good monitors, a seed's differences could
    as well have had the other sign, all together. So signs are flipped, and no distribution is assumed.
    """
    seeds, known = (~np.isnan(losses)).sum(axis=0), np.nan_to_num(losses)
    spread = np.maximum(np.sqrt((known**2).sum(axis=0)), ALIKE)

    def plainness(sums: Floats) -> Floats:  # it rises with Student's t, and stays finite without spread
        beyond = sums > (margins + ALIKE) * seeds
        return np.where(beyond, sums / spread, 0.0)

    plainest = np.concatenate([plainness(signs @ known).max(axis=1) for signs in _flips(len(known))])
    seen = plainness(abs(known.sum(axis=0)))
    return 1 - np.sort(plainest).searchsorted(seen - ALIKE) / len(plainest)


def _flips(seeds: int) -> Iterator[Floats]:
    """Yield rows of signs: all of them, or a fixed draw that includes no flip and every flip."""
    if seeds <= _EVERY_FLIP_UP_TO:
        every = np.array(list(product((1.0, -1.0), repeat=seeds)))
        yield from np.array_split(every, len(every) // _FLIPS_AT_ONCE + 1)
        return
    yield np.outer((1.0, -1.0), np.ones(seeds))
    rng = np.random.default_rng(0)
    for _ in range(_DRAWN_FLIPS // _FLIPS_AT_ONCE):
        yield rng.choice((1.0, -1.0), (_FLIPS_AT_ONCE, seeds))


def _measured(old: Scored, new: Scored) -> Iterator[tuple[str, tuple[float, float]]]:
    """Yield the metrics that both runs measured. Names and latencies count on the edges that both found."""
    common = metrics_of_common_edges(old.outcomes, new.outcomes)
    before, after = by_name(old.metrics, old.appliances), by_name(new.metrics, new.appliances)
    for metric, value in before.items():
        if value is None or (other := after.get(metric)) is None or metric in _OF_THE_SIGNAL:
            continue
        first, second = common[0].get(metric, value), common[1].get(metric, other)
        if all(each == 0 or never_ran(metric, each) for each in (first, second)):
            yield metric, (float(bool(first)), float(bool(second)))  # all of it is wrong, or none
        elif first is not None and second is not None:
            yield metric, (first, second)


def _judge(losses: Floats, margin: float, chance: float, played: int, pooled: bool) -> Judgement:
    """Judge a metric's losses. Its scenarios were `played` on so many seeds, and some may not measure it."""
    if not losses.any():
        return "equal"
    if played < FEWEST_SEEDS and margin < np.inf:
        return "too few seeds"
    if abs(losses.mean()) <= margin + ALIKE:
        return "within margin" if margin else "within chance"
    if chance <= 1 - CONFIDENCE:
        return "worse" if losses.mean() > 0 else "better"
    plainest = np.ptp(losses) < ALIKE  # so no result on these seeds would have been significant
    # Of many appliances' metrics, one is worse on every seed by chance. So those must be significant but
    # for one flip: that of every sign, which makes a gain in another metric as plain a loss.
    steady = losses.min() > margin + ALIKE and (pooled or chance - 0.5**played <= 1 - CONFIDENCE)
    # A loss on four seeds, with the others equal, is one seed short of significant however large it is.
    rare = pooled and (losses > margin + ALIKE).sum() >= FEWEST_SEEDS - 1 and losses.min() > -ALIKE
    return "too few seeds" if rare or (len(losses) == played and (plainest or steady)) else "within chance"
