"""The results of training on a meter table, disaggregating one and surveying one."""

from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np

from hil.formats.home_model import StoredHome
from hil.messages import Estimate, Events
from hil.nilm.homes.household import Household, exports, generates
from hil.nilm.homes.loads import Load, kwh
from hil.scoring.energy import UsageScore, UsageScores
from hil.scoring.result import Traces
from hil.tabular import Columns, Tabular, TimeStyle, attributes
from hil.text import ShortRepr

OTHER = "other"


@dataclass(frozen=True, repr=False)
class TableResult(ShortRepr, Tabular):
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
        if mains.watts.sum() <= 0 or exports(mains.watts) or any(map(generates, household.watts.T)):
            return cls(metered, scores, None)  # a share of a net sum says nothing
        totals = (kwh(mains.watts[~np.isnan(watts)], mains.period) for watts in household.watts.T)
        shares = (own / total for own, total in zip(metered.values(), totals, strict=True) if total > 0)
        return cls(metered, scores, max(1 - sum(shares), 0))


@dataclass(frozen=True, repr=False)
class Training(TableResult):
    """What was learned of a home, and how well."""

    out: Path | None
    method: str
    model: StoredHome
    """What `disaggregate`, `monitor` and `run` take in place of a path."""
    stage_watts: dict[str, tuple[float, ...]]
    comparison: SubmeterComparison
    """The estimate beside the submeters, scored on the held-out days."""
    obstacles: dict[str, str]
    """Why an appliance was not learned."""

    def columns(self) -> Columns:
        """Return a row for each appliance, with its scores on the held-out readings."""
        names, comparison = list(self.stage_watts), self.comparison
        scores = [comparison.scores.appliances[name] for name in names]
        return {
            "appliance": names,
            "metered_kwh": [comparison.metered_kwh[name] for name in names],
            **attributes(scores, (each.name for each in fields(UsageScore))),
            "obstacle": list(map(self.obstacles.get, names)),
        }


@dataclass(frozen=True, repr=False)
class Disaggregation(TableResult):
    """A meter table's mains, split into appliances."""

    out: Path | None
    method: str
    streaming: bool
    """Whether each reading was decided at most five readings late."""
    estimate: Estimate
    kwh: dict[str, float]
    """The estimated energy of each appliance, and of `other`."""
    comparison: SubmeterComparison | None
    compared_kwh: dict[str, float] = field(default_factory=dict)
    """For each submeter with holes, the estimated energy in the readings that it has."""

    def columns(self) -> Columns:
        return {**self.estimate.columns(), "time": self.clock.column(self.estimate.time)}


@dataclass(frozen=True, repr=False)
class Survey(TableResult):
    """The base load and the recurring loads in a home's mains."""

    base_watts: float
    base_kwh: float
    loads: tuple[Load, ...] | None
    """The recurring loads, or None where the readings are too coarse to show any."""
    events: Events
    """The steps in the mains, unnamed, on the table's clock."""

    def columns(self) -> Columns:
        return attributes(self.loads or (), (each.name for each in fields(Load)))
