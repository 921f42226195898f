"""Which failures of a drawn case say something about the monitor."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from hil.errors import InputError
from hil.experiments.stress.limits import Limits
from hil.scenario.loading import Scenario
from hil.scoring.metrics import Check, Limit
from hil.scoring.result import Result

_COUNTS = ("missed", "false_alarms")
_OF_THE_BENCH = ("lost_samples", "untimed_edges")
_SPOILT_BY_GAPS = ("state_accuracy", "energy_accuracy")
_NEAR_A_GAP = 0.3
_CLOCK_SLACK = 0.9


def with_fair_expectations(scenario: Scenario) -> tuple[Scenario, list[str]]:
    """Return the scenario with only the expectations that any case could meet, and notes on the rest."""
    given = scenario.settings.expect
    if not given:
        fair = dict.fromkeys(_COUNTS, Limit(max=0))
        notes = ["The scenario sets no expectations, so any miss or false alarm counts."]
    else:
        fair = {metric: worst for metric, limit in given.items() if (worst := _worst_end(metric, limit))}
        unfair = ", ".join(metric for metric in given if metric not in fair)
        if not fair:
            raise InputError(f"{scenario.name}: stress cannot judge {unfair}; expect another metric too")
        notes = [f"Not judged, since drawn cases cannot be held to it: {unfair}."] if unfair else []
    return replace(scenario, settings=scenario.settings.model_copy(update={"expect": fair})), notes


def _worst_end(metric: str, limit: Limit) -> Limit | None:
    """Return the end of a limit that bounds bad results, since doing better than expected is no failure."""
    if metric in _OF_THE_BENCH or metric.startswith("wall_"):
        return None
    if metric in _COUNTS or "latency" in metric:
        return None if limit.max is None else Limit(max=limit.max)
    return None if limit.min is None else Limit(min=limit.min)


def fair_checks(result: Result, limits: Limits) -> Iterator[Check]:
    """Yield the checks that were measured, if a perfect monitor would pass the run."""
    if _crowded(result, limits) or _hidden(result):
        return
    for check in result.checks:
        if check.value is not None and not (result.gaps and check.metric in _SPOILT_BY_GAPS):
            yield check


def _crowded(result: Result, limits: Limits) -> bool:
    """Return whether two appliances' edges are too close, as a thermostat's or a programme's may be."""
    return any(
        first.appliance != second.appliance and second.earliest - first.latest < _CLOCK_SLACK * limits.closest
        for first, second in pairwise(result.truth)
    )


def _hidden(result: Result) -> bool:
    return any(
        gap.start / result.rate - _NEAR_A_GAP < edge.earliest < gap.stop / result.rate + _NEAR_A_GAP
        for gap in result.gaps
        for edge in result.truth
    )
