"""The results of training on a meter table, disaggregating one and surveying one."""

from dataclasses import dataclass, field
from pathlib import Path

from hil.formats.meters.layout import TimeStyle
from hil.messages import Estimate, Event
from hil.nilm.homes.household import Household, exports, generates
from hil.nilm.homes.loads import Load, kwh
from hil.scoring.energy import UsageScores
from hil.scoring.result import Traces
from hil.text import ShortRepr

OTHER = "other"


@dataclass(frozen=True, repr=False)
class TableResult(ShortRepr):
    file: Path
    understood: str
    """How the file was read."""
    notes: tuple[str, ...]
    period: float
    mains_kwh: float
    traces: Traces | None = field(default=None, kw_only=True)
    """What a report plots, if one was asked for."""
    clock: TimeStyle = field(default=TimeStyle(), kw_only=True)


@dataclass(frozen=True)
class SubmeterComparison:
    """An estimate beside the submeters."""

    metered_kwh: dict[str, float]
    scores: UsageScores
    unmetered_share: float | None

    @classmethod
    def of(cls, household: Household, scores: UsageScores) -> "SubmeterComparison":
        mains, columns = household.mains, zip(household.appliances, household.watts.T, strict=True)
        metered = {name: kwh(watts, mains.period) for name, watts in columns}
        total = kwh(mains.watts, mains.period)
        if total <= 0 or exports(mains.watts) or any(map(generates, household.watts.T)):
            return cls(metered, scores, None)  # a share of a net sum says nothing
        return cls(metered, scores, max(1 - sum(metered.values()) / total, 0))


@dataclass(frozen=True, repr=False)
class Training(TableResult):
    """What was learned of a home, and how well."""

    out: Path
    method: str
    stage_watts: dict[str, tuple[float, ...]]
    comparison: SubmeterComparison
    """The estimate beside the submeters, scored on the held-out days."""
    obstacles: dict[str, str]
    """Why an appliance was not learned."""


@dataclass(frozen=True, repr=False)
class Disaggregation(TableResult):
    """A meter table's mains, split into appliances."""

    out: Path | None
    method: str
    estimate: Estimate
    kwh: dict[str, float]
    """The estimated energy of each appliance, and of `other`."""
    comparison: SubmeterComparison | None


@dataclass(frozen=True, repr=False)
class Survey(TableResult):
    """The base load and the recurring loads in a home's mains."""

    base_watts: float
    base_kwh: float
    loads: tuple[Load, ...] | None
    """The recurring loads, or None where the readings are too coarse to show any."""
    events: tuple[Event, ...]
    """The steps in the mains, unnamed, on the table's clock."""
