"""Searches for the appliances whose taught levels add up to a current."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from heapq import nsmallest
from itertools import islice
from operator import attrgetter

import numpy as np

from hil.messages import Floats
from hil.nilm.bus import SIZE
from hil.nilm.disaggregate.loads import Load, StageModel, unknown_spread

CHANGE = 2.0
"""The squared deviation that each start, stop or change of stage must save."""


@dataclass(frozen=True, eq=False)
class Mix:
    """Taught loads at their levels, and what they `miss` of a current at a `time`."""

    time: float
    loads: tuple[Load, ...]
    miss: Floats
    covariance: Floats
    changes: int = 0

    @cached_property
    def cost(self) -> float:
        """Its squared deviation and its changes. Variable loads off their taught levels count as two more."""
        cost = float(self.miss @ np.linalg.solve(self.covariance, self.miss))
        if modulations := [model.modulation for model in self.models if model.taught.varies]:
            as_taught = self.miss @ np.linalg.solve(self.covariance - sum(modulations), self.miss)
            cost = min(cost + 2 * CHANGE, float(as_taught))
        return cost + CHANGE * self.changes

    @property
    def models(self) -> list[StageModel]:
        return [load.model for load in self.loads if load.model]

    def has_room_for(self, load: Load) -> bool:
        """Return whether a load is not far above the current, as its spread would then fit any watts."""
        return bool(self._drawn(load)[0][0] <= (4 if load.varies else 2) * self._amperes)

    @cached_property
    def _amperes(self) -> float:
        """The active current that its loads are to add up to."""
        return float(self.miss[0] + sum(self._drawn(each)[0][0] for each in self.loads))

    def _drawn(self, load: Load) -> tuple[Floats, Floats]:
        """Return the current that a load is expected to draw, and its covariance."""
        assert load.model
        if self.time > load.settled_at:
            return load.level, load.model.range
        course, noise = load.transient([self.time])
        return load.level + course[0], load.model.range + noise

    def toggled(self, load: Load) -> "Mix":
        """Return it with a load, or without the load if it holds it."""
        others = tuple(each for each in self.loads if each is not load)
        loads, sign = (others, -1) if load in self.loads else ((*others, load), 1)
        current, covariance = self._drawn(load)
        return Mix(self.time, loads, self.miss - sign * current, self.covariance + sign * covariance)

    def changed(self, load: Load, first: "Mix") -> "Mix":
        """Return it with a load stopped or started, and its `changes` counted from the `first` mix.

        A start replaces any other stage of its appliance.
        """
        left = [each for each in self.loads if each is not load and each.column == load.column]
        mix = (self.toggled(left[0]) if left else self).toggled(load)
        return replace(mix, changes=len({model.column for model in {*mix.models} ^ {*first.models}}))

    def widened(self) -> "Mix":
        """Return it with each load free to be anywhere on its taught course."""
        return replace(
            self,
            covariance=sum((each.taught.covariance + each.settings for each in self.models), self.covariance),
        )


class MixSearch:
    def __init__(self, models: Sequence[StageModel]) -> None:
        self._models, self._columns = models, np.array([model.column for model in models])
        self._levels = np.array([model.taught.level for model in models]).reshape(-1, SIZE)

    @cached_property
    def _ranges(self) -> Floats:
        return np.array([model.range for model in self._models]).reshape(-1, SIZE, SIZE)

    def best(
        self, first: Mix, most: int, busy: Set[int | None], since: float, volts: float, width: int
    ) -> Mix:
        """Return the mix that fits best within `most` changes. The `busy` columns stay as they are."""
        best, beam, tried = first, [first], {frozenset(first.models)}
        for changes in range(1, most + 1):
            if best.cost < CHANGE * changes:
                break
            mixes = (
                mix.changed(load, first)
                for mix in beam
                for load in islice(self._nearest(mix, busy, since, volts), width)
            )
            # A load that stopped and started again would tie with the one that ran on.
            new = {key: mix for mix in mixes if (key := frozenset(mix.models)) not in tried}
            beam, tried = nsmallest(width, new.values(), attrgetter("cost")), tried | new.keys()
            best = min([best, *beam], key=attrgetter("cost"))
        return best

    def _nearest(self, mix: Mix, busy: Set[int | None], since: float, volts: float) -> Iterator[Load]:
        """Yield the loads that may stop or start, by how little that would miss."""
        running, levels = mix.loads, self._levels.copy()
        for load in running:
            levels[self._columns == load.column] -= load.level
        misses = mix.miss - np.vstack([*(-load.level for load in running), levels])
        spreads = np.concatenate([np.zeros((len(running), SIZE, SIZE)), self._ranges])
        spreads += mix.covariance + unknown_spread(mix.miss) / 400
        for index in (
            np.vecdot(np.linalg.solve(spreads, misses[..., None])[..., 0], misses).argsort().tolist()
        ):
            if index < len(running):
                if running[index].column not in busy:
                    yield running[index]
            elif (model := self._models[index - len(running)]).column not in busy and model not in mix.models:
                began = next((load.since for load in running if load.column == model.column), since)
                if mix.has_room_for(load := model.started(began, volts)):
                    yield load
