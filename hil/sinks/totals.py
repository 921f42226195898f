"""The sink that adds up a live monitor's watts and energy, in memory that does not grow."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hil.messages import READING_PERIOD, Estimate, Event, Floats, Frame, Integers, Notice, Outage, Readings
from hil.nilm.disaggregate.readings import ReadingGrid
from hil.protocols import Sink

STATUS_PERIOD = 1.0
_JOULES_PER_KWH = 3.6e6


@dataclass(frozen=True)
class Consumption:
    """What an appliance, or the mains, draws now and has drawn."""

    watts: float | None = None
    """The mean since the last status; None while nothing is being measured."""
    kwh: float = 0.0
    """Drawn since the monitor started. It never falls: power that is fed back is not counted."""
    stage: int | None = None


@dataclass(frozen=True)
class Status:
    """A live monitor's totals. The appliances' watts and `other` add up to the mains."""

    time: float
    mains: Consumption
    other: Consumption
    appliances: Mapping[str, Consumption]
    events: int
    lost_seconds: float
    counts: Mapping[str, int]
    """Counters such as `malformed_messages`, as far as they apply to the source."""


Update = Status | Event | Outage | Notice
"""What a live monitor reports. Times are seconds from its source's first sample or reading."""


class EnergyTotals(Sink):
    """Adds up watts and energy, and sends every update to `tell`.

    After `timeout` seconds without an estimate, the watts become None. `stage_watts` is given for a smart
    meter, whose events are its changes of stage.
    """

    name, lossless = "totals", True

    def __init__(
        self,
        appliances: Sequence[str],
        stage_watts: Sequence[Sequence[float]] | None,
        timeout: float,
        counts: Callable[[], Mapping[str, int]],
        tell: Callable[[Update], None],
    ) -> None:
        self.measured = False
        self._appliances, self._timeout, self._counts, self._tell = appliances, timeout, counts, tell
        self._joules = np.zeros(len(appliances) + 2)  # the appliances, other, the mains
        self._recent, self._recent_seconds = np.zeros_like(self._joules), 0.0
        self._watts: Sequence[float | None] = [None] * len(self._joules)
        self._stages: Sequence[int | None] = [None] * len(appliances)
        self._time = self._lost = 0.0
        self._events = 0
        self._heard_at: float | None = time.monotonic()
        self._clipping_told = False
        self._grid = ReadingGrid()
        self._changes = None if stage_watts is None else StageChanges(stage_watts)

    def on_frame(self, frame: Frame) -> None:
        for event in self._changes.find(frame) if self._changes else frame.events:
            self._events += 1
            self._tell(event)
        for estimate in [frame.estimate] if self._appliances else self._unexplained(frame):
            if estimate is not None and len(estimate.time):
                self._add(estimate)

    def on_notice(self, notice: Notice | Outage) -> None:
        if isinstance(notice, Outage):
            self._lost += notice.stop - notice.start
        self._tell(notice)

    def check(self) -> None:
        """Give a notice, once, when the readings stop or an input first clips."""
        if self._heard_at is not None and time.monotonic() - self._heard_at > self._timeout:
            self._heard_at, self._recent[:], self._recent_seconds = None, 0, 0.0
            self._watts, self._stages = [None] * len(self._watts), [None] * len(self._stages)
            self._tell(Notice(f"Nothing has been measured for {self._timeout:.3g} s; still listening."))
            self.report()
        if not self._clipping_told and self._counts().get("clipped_samples"):
            self._clipping_told = True
            self._tell(Notice("An input clips, so watts are too low: raise its `range` in the rig file."))

    def report(self) -> Status:
        """Send the present status to `tell`, and return it."""
        if self._recent_seconds:
            self._watts = (self._recent / self._recent_seconds).tolist()
            self._recent[:], self._recent_seconds = 0, 0.0
        kwh = (self._joules / _JOULES_PER_KWH).tolist()
        *each, other, mains = map(Consumption, self._watts, kwh, [*self._stages, None, None])
        appliances = dict(zip(self._appliances, each, strict=True))
        status = Status(self._time, mains, other, appliances, self._events, self._lost, self._counts())
        self._tell(status)
        return status

    def _add(self, estimate: Estimate) -> None:
        columns = [estimate.appliances.index(name) for name in self._appliances]
        mains = estimate.watts.sum(axis=1) + estimate.other
        joules = np.column_stack([estimate.watts[:, columns], estimate.other, mains]) * estimate.period
        self._joules += joules.clip(min=0).sum(axis=0)
        self._recent += joules.sum(axis=0)
        self._recent_seconds += len(joules) * estimate.period
        self._stages = estimate.stages[-1, columns].tolist()
        self._time = float(estimate.time[-1]) + estimate.period
        self.measured, self._heard_at = True, time.monotonic()
        if self._recent_seconds > STATUS_PERIOD - 1e-6:
            self.report()

    def _unexplained(self, frame: Frame) -> Iterator[Estimate]:
        """Yield the mains as `other`, for a pipeline without a disaggregator."""
        self._grid.add(frame)
        while self._grid.stretches:
            stretch = self._grid.stretches.popleft()
            starts = np.arange(stretch.first, stretch.stop, dtype=float) * READING_PERIOD
            empty = np.empty((len(starts), 0))
            yield Estimate(starts, READING_PERIOD, (), empty, empty.astype(np.int64), np.array(stretch.watts))


class StageChanges:
    """Finds a meter's events, which are changes of stage. It finds none at the start or across a gap."""

    def __init__(self, stage_watts: Sequence[Sequence[float]]) -> None:
        self._stage_watts = stage_watts
        self._last: tuple[float, Integers, Floats] | None = None
        self._known_at = 0.0

    def find(self, frame: Frame) -> Iterator[Event]:
        if isinstance(frame.samples, Readings):
            self._known_at = float(frame.samples.time[-1]) + frame.samples.period
        if (estimate := frame.estimate) is None:
            return
        for start, stages, watts in zip(estimate.time.tolist(), estimate.stages, estimate.watts, strict=True):
            if self._last and start - self._last[0] < 1.5 * estimate.period:
                _, before, drawn = self._last
                for column in np.flatnonzero(stages != before).tolist():
                    old, new = int(before[column]), int(stages[column])
                    name, change = estimate.appliances[column], float(watts[column] - drawn[column])
                    if change * (new - old) <= 0:  # the watts and the stages are estimated apart
                        change = self._stage_watts[column][new] - self._stage_watts[column][old]
                    facts = name, max(old, new), 1.0, change, self._known_at, self._known_at
                    yield Event(start, "on" if change > 0 else "off", *facts)
            self._last = start, stages, watts
