"""The record of a sweep, with each metric's mean and confidence interval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from hil.scoring.energy import never_ran
from hil.scoring.metrics import HEADLINE_METRICS, METRICS, Limit, Metrics, by_name
from hil.scoring.outcomes import Outcome
from hil.scoring.paired import CONFIDENCE, Change, EdgeCounts, ceiling, count_edges, student_interval
from hil.scoring.result import Verdict, worst
from hil.tabular import Columns, Tabular, attributes
from hil.text import ShortRepr, value_text

_TAIL = (1 - CONFIDENCE) / 2


@dataclass(frozen=True)
class SweepRun:
    """One seed of one combination."""

    seed: int
    verdict: Verdict
    metrics: Metrics
    unmet: tuple[str, ...] = ()
    """The metrics whose expectations failed."""
    notes: tuple[str, ...] = ()
    error: str | None = None
    appliances: dict[str, Metrics] = field(default_factory=dict)
    outcomes: tuple[Outcome, ...] = field(default=(), repr=False)
    command: str | None = None
    """What plays it again, if the scenario came from a file."""

    @property
    def by_name(self) -> Metrics:
        """The overall metrics and each appliance's, such as `kettle.missed`."""
        return by_name(self.metrics, self.appliances)

    @cached_property
    def _edges(self) -> EdgeCounts:
        return count_edges(self)

    @classmethod
    def broken(cls, seed: int, error: str) -> "SweepRun":
        return cls(seed, "error", dict.fromkeys(METRICS), error=error)


@dataclass(frozen=True)
class MeanEstimate:
    """A mean over seeds, with its 95% confidence interval."""

    mean: float | None
    """The mean, or None if no run measured the metric, or `measured` runs gave energy to what never ran."""
    low: float | None
    high: float | None
    """The interval's ends. Both are None for one value or equal values, which have no spread to go by."""
    measured: int
    unmeasured: int
    """The runs that are not in the mean, because they broke or had nothing to measure."""


@dataclass(frozen=True, repr=False)
class Combination(ShortRepr):
    """One choice of the varied values, with its runs and their means."""

    values: Mapping[str, object]
    """Each varied key's value, as plain data."""
    runs: tuple[SweepRun, ...]
    estimates: Mapping[str, MeanEstimate]
    """The mean of every metric, and of each appliance's, such as `kettle.missed`."""
    pass_rate: MeanEstimate
    """The share of all runs that passed. Broken ones count as not passed."""
    expect: Mapping[str, Limit]
    baseline: int | None = None
    """The index of the combination that it is compared with."""
    changes: tuple[Change, ...] = ()
    """Each metric's change from there, paired by seed."""

    def count(self, verdict: Verdict) -> int:
        return sum(run.verdict == verdict for run in self.runs)


@dataclass(frozen=True, repr=False)
class Sweep(ShortRepr, Tabular):
    """The runs of every combination of some settings."""

    scenario: str
    varied: Mapping[str, tuple[object, ...]]
    """Each key's values, in the order given."""
    fixed: Mapping[str, object]
    """What `--set` replaced in every run."""
    seeds: tuple[int, ...]
    combinations: tuple[Combination, ...]
    """Every combination, with the last key varying fastest."""
    resumed: int = 0
    """How many runs were read from an earlier sweep's folder."""

    @property
    def runs(self) -> tuple[SweepRun, ...]:
        return tuple(run for combination in self.combinations for run in combination.runs)

    @property
    def verdict(self) -> Verdict:
        return worst(run.verdict for run in self.runs)

    @property
    def metrics(self) -> tuple[str, ...]:
        """The keys of every combination's `estimates`."""
        return tuple(self.combinations[0].estimates)

    @property
    def shown_metrics(self) -> tuple[str, ...]:
        """The metrics with an expectation, and the headline ones that some run measured."""
        shown = {metric for each in self.combinations for metric in each.expect}
        shown |= {
            name for name in HEADLINE_METRICS for each in self.combinations if each.estimates[name].measured
        }
        return tuple(metric for metric in self.metrics if metric in shown)

    def columns(self) -> Columns:
        """Return a row for each run. A varied value that is no number is text."""
        runs = self.runs
        values, measured = [c.values for c in self.combinations for _ in c.runs], [r.by_name for r in runs]
        return {
            **{
                key: [own[key] if type(own[key]) in (int, float) else value_text(own[key]) for own in values]
                for key in self.varied
            },
            **attributes(runs, ("seed", "verdict")),
            **{metric: [own.get(metric) for own in measured] for metric in self.metrics},
            "unmet": [" ".join(run.unmet) for run in runs],
            "error": [run.error for run in runs],
        }


def averaged(metric: str, measured: Metrics) -> float | None:
    """Return a run's part in a metric's mean. An idle appliance's `energy_error` of 0 would dilute it."""
    idle = metric.endswith("energy_error") and measured.get(metric.removesuffix("error") + "accuracy") is None
    return None if idle else measured.get(metric)


def estimate(metric: str, values: Sequence[float | None], runs: Sequence[SweepRun] = ()) -> MeanEstimate:
    """Return the mean over seeds with Student's interval, cut to what the metric can be in the `runs`."""
    if marked := sum(never_ran(metric, value) for value in values):
        return MeanEstimate(None, None, None, marked, 0)
    known = [value for value in values if value is not None]
    counts = len(known), len(values) - len(known)
    low, high = student_interval(known) if known else (None, None)
    if low is None or high is None:
        return MeanEstimate(known[0] if known else None, None, None, *counts)
    low = max(low, 0) if min(known) >= 0 else low
    high = min(high, ceiling(metric, (run._edges for run in runs)))
    return MeanEstimate(fmean(known), float(low), float(high), *counts)


def pass_rate(passed: int, runs: int) -> MeanEstimate:
    """Return the share of runs that passed, with Clopper and Pearson's exact interval."""
    from scipy.special import betaincinv

    low = betaincinv(passed, runs - passed + 1, _TAIL) if passed else 0
    high = betaincinv(passed + 1, runs - passed, 1 - _TAIL) if passed < runs else 1
    return MeanEstimate(passed / runs, float(low), float(high), runs, 0)
