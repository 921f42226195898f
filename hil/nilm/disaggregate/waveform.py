"""The disaggregator of waveform runs."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from hil.messages import READING_PERIOD, Estimate, Frame
from hil.nilm.disaggregate.belief import Belief, apportion
from hil.nilm.disaggregate.changes import ChangeFinder
from hil.nilm.disaggregate.edges import MARGIN, EdgeEvidence
from hil.nilm.disaggregate.tracker import Decision, Tracker


class SuperStateDisaggregator:
    """Shares the mains among the taught appliances and `other`, about `look_ahead` + `lag` seconds late.

    `stage_watts` gives, per appliance and per stage from 1, the settled watts of each taught example.
    """

    def __init__(
        self,
        stage_watts: Mapping[str, Sequence[Sequence[float]]],
        *,
        look_ahead: Annotated[float, Ge(1), Le(60)] = 2.5,
        lag: Annotated[float, Ge(0), Le(60)] = 1.0,
        beam: Annotated[int, Ge(1), Le(1000)] = 4,
    ) -> None:
        self._finder = ChangeFinder(look_ahead)
        self._evidence = EdgeEvidence(stage_watts)
        self._tracker = Tracker(
            self._evidence.propose,
            *self._evidence.at_rest(),
            beam=beam,
            lag=round(lag / READING_PERIOD),
            margin=MARGIN,
        )
        self._open_readings: list[int] = []
        self._open_watts: list[float] = []

    def disaggregate(self, frame: Frame) -> Estimate | None:
        decisions: list[Decision[Belief]] = []
        for segment in self._finder.find(frame):
            self._open_readings += range(segment.first, segment.first + len(segment.watts))
            self._open_watts += segment.watts
            if segment.changes:
                decisions += self._tracker.step(
                    [self._evidence.observation(change) for change in segment.changes]
                )
            decisions += self._tracker.hold(len(segment.watts) - bool(segment.changes))
        if frame.samples is None:
            decisions += self._tracker.flush()
        if not decisions:
            return None
        count = sum(decision.readings for decision in decisions)
        time = np.array(self._open_readings[:count]) * READING_PERIOD
        mains = np.array(self._open_watts[:count])
        del self._open_readings[:count], self._open_watts[:count]
        watts, stages = apportion(decisions, time, mains)
        other = mains - watts.sum(axis=1)
        return Estimate(time, READING_PERIOD, self._evidence.appliances, watts, stages, other)
