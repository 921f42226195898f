"""Each appliance's watts on a rig: metered for a simulated one, estimated from its stage for a real one."""

from collections.abc import Mapping, Sequence

import numpy as np

from hil.messages import READING_PERIOD, Usage
from hil.sim.behaviour import Change


class ReferenceWatts:
    """The true watts, held back until the commands affecting them are known. `watts` is by stage, from 0."""

    def __init__(self, appliances: Sequence[str], watts: Mapping[str, Sequence[float]]) -> None:
        self._appliances, self._watts = tuple(appliances), watts
        self._changes = {name: [Change(-np.inf, 0)] for name in appliances if name in watts}
        self._metered = {name: np.empty((0, 2)) for name in appliances if name not in watts}
        self._reading = 0

    def meter(self, usage: Usage) -> None:
        (name,) = usage.appliances
        self._metered[name] = np.vstack([self._metered[name], np.hstack([usage.watts, usage.stages])])

    def change(self, name: str, changes: Sequence[Change]) -> None:
        """Add a command's stage changes, which cancel what was left of the previous command's."""
        if changes and name in self._changes:
            self._changes[name] = [old for old in self._changes[name] if old.at < changes[0].at] + [*changes]

    def take(self, until: float) -> Usage | None:
        """Return the readings not yet taken that end by this time, if any."""
        count = min([int(until / READING_PERIOD + 1e-6) - self._reading, *map(len, self._metered.values())])
        if count <= 0 or not self._appliances:
            return None
        time = np.arange(self._reading, self._reading + count, dtype=np.float64) * READING_PERIOD
        self._reading += count
        watts, stages = np.zeros((2, count, len(self._appliances)))
        for column, name in enumerate(self._appliances):
            if name in self._metered:
                rows, self._metered[name] = np.split(self._metered[name], [count])
                watts[:, column], stages[:, column] = rows.T
                continue
            changes, levels, before = self._changes[name], self._watts[name], 0.0
            for change in changes:
                share = np.clip((time - change.at) / READING_PERIOD + 1, 0, 1)
                watts[:, column] += share * (levels[change.stage] - before)
                stages[share >= 0.5, column], before = change.stage, levels[change.stage]
            del changes[: max(sum(change.at <= time[-1] for change in changes) - 1, 0)]
        return Usage(time, READING_PERIOD, self._appliances, watts, stages.astype(np.int64))
