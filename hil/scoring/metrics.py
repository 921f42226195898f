"""The metrics that a scenario may set limits on, and the limits themselves."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self, get_args

from pydantic import model_validator

from hil.settings import Settings

Metric = Literal[
    "missed",
    "false_alarms",
    "event_f1",
    "label_accuracy",
    "stage_accuracy",
    "named_recall",
    "detect_latency_p50",
    "detect_latency_p95",
    "detect_latency_max",
    "label_latency_p50",
    "label_latency_p95",
    "label_latency_max",
    "wall_detect_latency_p50",
    "wall_detect_latency_p95",
    "wall_detect_latency_max",
    "wall_label_latency_p50",
    "wall_label_latency_p95",
    "wall_label_latency_max",
    "untimed_edges",
    "state_accuracy",
    "energy_accuracy",
    "worst_energy_accuracy",
    "lost_samples",
    "clipped_samples",
]
METRICS: tuple[str, ...] = get_args(Metric)
ApplianceMetric = Literal[
    "missed", "false_alarms", "label_accuracy", "on_time_f1", "energy_accuracy", "energy_error"
]
APPLIANCE_METRICS: tuple[str, ...] = get_args(ApplianceMetric)

HEADLINE_METRICS = (
    "event_f1",
    "label_accuracy",
    "detect_latency_p95",
    "energy_accuracy",
    "worst_energy_accuracy",
)
_SLOW = 20  # seconds; a latency's limit from here on is likelier to be meant as milliseconds
Metrics = dict[str, float | None]
"""Each metric's value, or None if it could not be measured."""


def metric_name(appliance: str | None, metric: str) -> str:
    """Return the name of an appliance's metric, as in `kettle.missed`, or of an overall one."""
    return f"{appliance}.{metric}" if appliance else metric


def split_name(name: str) -> tuple[str | None, str]:
    """Return the appliance, if any, and the metric of a `metric_name`."""
    appliance, _, metric = name.rpartition(".")
    return appliance or None, metric


def by_name(metrics: Metrics, appliances: Mapping[str, Metrics]) -> Metrics:
    """Return the overall metrics and each appliance's, by `metric_name`."""
    return metrics | {
        metric_name(name, metric): value for name, own in appliances.items() for metric, value in own.items()
    }


def judges_detector(metric: str) -> bool:
    """Return whether a metric, overall or of an appliance, says only how well the edges were found."""
    own = split_name(metric)[1]
    return own in ("missed", "false_alarms", "event_f1") or "detect_latency" in own


def is_latency(metric: str) -> bool:
    return "latency" in split_name(metric)[1]


def is_share(metric: str) -> bool:
    """Return whether a metric is a share, and so at most 1."""
    return metric.endswith(("_accuracy", "_f1", "_recall"))


class Limit(Settings):
    """The range in which a metric must lie, ends included."""

    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _can_hold_and_fail(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("needs `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`")
        return self

    def admits(self, value: float) -> bool:
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)

    def __str__(self) -> str:
        if self.max is None:
            return f"at least {self.min:g}"
        return f"at most {self.max:g}" if self.min is None else f"{self.min:g} to {self.max:g}"


@dataclass(frozen=True)
class Check:
    """An expectation and what was measured. Missing evidence never passes."""

    metric: str
    """Such as `missed`, or `kettle.missed` for one appliance."""
    limit: Limit
    value: float | None

    @property
    def passed(self) -> bool:
        return self.value is not None and self.limit.admits(self.value)

    @property
    def doubt(self) -> str | None:
        """Why the limit seems to be in another unit, in which it would pass unnoticed."""
        most = self.limit.max or 0
        if is_share(self.metric) and most > 1:
            return f"{self.metric} is a share from 0 to 1, so `max: {most:g}` cannot fail."
        if split_name(self.metric)[1] == "energy_error" and most >= 1:
            return f"{self.metric} is a share of the true energy, so `max: {most:g}` allows finding none."
        if is_latency(self.metric) and most >= _SLOW:
            return f"{self.metric} is in seconds, so `max: {most:g}` allows that many."
        return None
