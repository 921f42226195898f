"""Which failures of a drawn case say something about the monitor."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from hil.errors import InputError
from hil.experiments.stress.houses import Change, with_settings
from hil.experiments.stress.limits import Limits
from hil.messages import TrueEdge
from hil.scenario.loading import Scenario
from hil.scoring.metrics import Check, Limit, is_latency, split_name
from hil.scoring.result import Result

_COUNTS = ("missed", "false_alarms")
_OF_THE_BENCH = ("lost_samples", "clipped_samples", "untimed_edges")
_OF_WATTS = ("state_accuracy", "energy_accuracy", "worst_energy_accuracy", "on_time_f1", "energy_error")
_HIDING_WATTS = ("gain_error", "phase_error", "running")  # no monitor is told of these changes
_NEAR_A_GAP = 0.3
_CLOCK_SLACK = 0.9


def with_fair_expectations(scenario: Scenario) -> tuple[Scenario, list[str]]:
    """Return the scenario with only the expectations that any case could meet, and notes on the rest."""
    given = scenario.settings.expect
    if not given and scenario.settings.sensor.period:
        raise InputError(f"{scenario.name} has a smart meter, so stress needs an `expect` to hold it to")
    if not given:
        fair = dict.fromkeys(_COUNTS, Limit(max=0))
        notes = ["The scenario sets no expectations, so any miss or false alarm counts."]
    else:
        fair = {metric: worst for metric, limit in given.items() if (worst := _worst_end(metric, limit))}
        unfair = ", ".join(metric for metric in given if metric not in fair)
        if not fair:
            raise InputError(f"{scenario.name}: stress cannot judge {unfair}; expect another metric too")
        notes = [f"Not judged, since drawn cases cannot be held to it: {unfair}."] if unfair else []
    return with_settings(scenario, expect=fair), notes


def _worst_end(name: str, limit: Limit) -> Limit | None:
    """Return the end of a limit that bounds bad results, since doing better than expected is no failure."""
    _, metric = split_name(name)
    if metric in _OF_THE_BENCH or metric.startswith("wall_"):
        return None
    if metric in (*_COUNTS, "energy_error") or is_latency(metric):
        return None if limit.max is None else Limit(max=limit.max)
    return None if limit.min is None else Limit(min=limit.min)


def fair_checks(
    result: Result, edges: Sequence[TrueEdge], house: Sequence[Change], limits: Limits
) -> Iterator[Check]:
    """Yield the measured checks, if a perfect monitor would pass the run. `edges` has the unscored too."""
    if (not result.period and _crowded(edges, limits)) or _hidden(result):
        return
    spoilt = result.gaps or any(change.key in _HIDING_WATTS for change in house)
    for check in result.checks:
        if check.value is not None and not (spoilt and split_name(check.metric)[1] in _OF_WATTS):
            yield check


def _crowded(edges: Sequence[TrueEdge], limits: Limits) -> bool:
    """Return whether two appliances' edges are too close, as a thermostat's or a programme's may be."""
    return any(
        first.appliance != second.appliance and second.earliest - first.latest < _CLOCK_SLACK * limits.closest
        for first, second in pairwise(edges)
    )


def _hidden(result: Result) -> bool:
    return any(
        gap.start / result.rate - _NEAR_A_GAP < edge.earliest < gap.stop / result.rate + _NEAR_A_GAP
        for gap in result.gaps
        for edge in result.truth
    )
