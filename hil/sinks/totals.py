"""The sink that adds up a live monitor's watts and energy, in memory that does not grow."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hil.messages import (
    LINES,
    READING_PERIOD,
    Block,
    Estimate,
    Event,
    Floats,
    Frame,
    Integers,
    Notice,
    Outage,
    Readings,
    StreamInfo,
)
from hil.nilm.disaggregate.readings import ReadingGrid
from hil.nilm.homes.protocols import LONGEST_DELAY
from hil.pipeline.phases import EstimateJoiner
from hil.protocols import Sink

STATUS_PERIOD = 1.0
_JOULES_PER_KWH = 3.6e6
_DEAD_SECONDS = 1.0


@dataclass(frozen=True)
class Consumption:
    """What an appliance, or the mains, draws now and has drawn."""

    watts: float | None = None
    """The mean since the last status, negative for export; None while nothing is being measured."""
    kwh: float = 0.0
    """Drawn since the monitor started. It never falls: the net energy is this less `exported_kwh`."""
    stage: int | None = None
    exported_kwh: float = 0.0
    """Fed back since the monitor started. It never falls either."""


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
    phases: tuple[str, ...] = LINES[:1]
    """The lines that are measured. Watts and energy are their sum."""
    dry_run: bool = False
    """Whether the virtual bench is watched, so that nothing is measured."""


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
        self.measured = self.dry_run = False
        self._appliances, self._timeout, self._counts, self._tell = appliances, timeout, counts, tell
        self._joules = np.zeros(len(appliances) + 2)  # the appliances, other, the mains
        self._exported = np.zeros_like(self._joules)
        self._recent, self._recent_seconds = np.zeros_like(self._joules), 0.0
        self._watts: Sequence[float | None] = [None] * len(self._joules)
        self._stages: Sequence[int | None] = [None] * len(appliances)
        self._time = self._lost = 0.0
        self._events, self._outdated = 0, -np.inf
        self._heard_at: float | None = time.monotonic()
        self._clipping_told = False
        self._phases: tuple[str, ...] = LINES[:1]
        self._period: float | None = None
        self._changes = None if stage_watts is None else StageChanges(stage_watts)

    def on_start(self, stream: StreamInfo) -> None:
        self._phases, self._rate, self._period = stream.phases, stream.rate, stream.period
        self._grids = {phase: ReadingGrid(1) for phase in stream.phases}
        self._joiner, self._frames = EstimateJoiner(stream.phases), list[Frame]()
        self._dead_samples = dict.fromkeys(stream.phases, 0)
        if len(stream.phases) > 1:
            self.report()

    def on_frame(self, frame: Frame) -> None:
        for event in self._changes.find(frame) if self._changes else frame.events:
            self._events += 1
            self._tell(event)
        estimate = frame.estimate if self._appliances else self._unexplained(frame)
        if estimate is not None and len(estimate.time):
            # A method states its own period, from which a table's may differ a little.
            self._add(replace(estimate, period=self._period or estimate.period))
        if len(self._phases) > 1 and isinstance(frame.samples, Block):
            before = self._dead_samples[frame.phase]
            now = self._dead_samples[frame.phase] = (
                0 if len(frame.cycles) else before + len(frame.samples.voltage)
            )
            if (dead := now > _DEAD_SECONDS * self._rate) != (before > _DEAD_SECONDS * self._rate):
                self._tell(
                    Notice(f"{frame.phase} has {'no mains voltage' if dead else 'mains voltage again'}.")
                )

    def on_notice(self, notice: Notice | Outage) -> None:
        if isinstance(notice, Outage):
            self._lost += notice.stop - notice.start
            # A meter's method decides its last readings before a gap only once later ones have come.
            if self._period and notice.stop - notice.start > LONGEST_DELAY * self._period:
                self._outdated = notice.start
        self._tell(notice)

    def check(self) -> None:
        """Give a notice, once, when the readings stop or an input first clips."""
        if self._heard_at is not None and time.monotonic() - self._heard_at > self._timeout:
            self._heard_at = None
            self._forget_watts()
            self._tell(Notice(f"Nothing has been measured for {self._timeout:.3g} s; still listening."))
            self.report()
        if not self._clipping_told and self._counts().get("clipped_samples"):
            self._clipping_told = True
            self._tell(Notice("An input clips, so watts are uncertain: raise its `range`."))

    def report(self) -> Status:
        """Send the present status to `tell`, and return it."""
        if self._recent_seconds:
            self._watts = (self._recent / self._recent_seconds).tolist()
            self._recent[:], self._recent_seconds = 0, 0.0
        kwh, exported = ((joules / _JOULES_PER_KWH).tolist() for joules in (self._joules, self._exported))
        *each, other, mains = map(Consumption, self._watts, kwh, [*self._stages, None, None], exported)
        appliances = dict(zip(self._appliances, each, strict=True))
        status = Status(
            self._time,
            mains,
            other,
            appliances,
            self._events,
            self._lost,
            self._counts(),
            self._phases,
            self.dry_run,
        )
        self._tell(status)
        return status

    def _forget_watts(self) -> None:
        self._recent[:], self._recent_seconds = 0, 0.0
        self._watts, self._stages = [None] * len(self._watts), [None] * len(self._stages)

    def _add(self, estimate: Estimate) -> None:
        # An appliance that was taught on a dead or unmeasured line has no column, and takes the added one.
        known = {name: column for column, name in enumerate(estimate.appliances)}
        columns = [known.get(name, -1) for name in self._appliances]
        watts = np.pad(estimate.watts, [(0, 0), (0, 1)])
        mains = watts.sum(axis=1) + estimate.other
        joules = np.column_stack([watts[:, columns], estimate.other, mains]) * estimate.period
        self._joules += joules.sum(axis=0, where=joules > 0)
        self._exported -= joules.sum(axis=0, where=joules < 0)
        present = joules[estimate.time > self._outdated]
        self._recent += present.sum(axis=0)
        self._recent_seconds += len(present) * estimate.period
        self._stages = np.append(estimate.stages[-1], 0)[columns].tolist()
        self._time = round(float(estimate.time[-1]) + estimate.period, 6)
        self.measured, self._heard_at = True, time.monotonic()
        if not len(present):
            self._forget_watts()
        if self._recent_seconds > STATUS_PERIOD - 1e-6 or not len(present):
            self.report()

    def _unexplained(self, frame: Frame) -> Estimate | None:
        """Return the lines' summed watts as `other`, for a pipeline without a disaggregator."""
        numbers, watts = self._grids[frame.phase].add(frame, frame.cycles.watts)
        empty, starts = np.empty((len(numbers), 0)), numbers.astype(float) * READING_PERIOD
        estimate = Estimate(starts, READING_PERIOD, (), empty, empty.astype(np.int64), watts[:, 0])
        self._frames.append(replace(frame, estimate=estimate))
        if len(self._frames) < len(self._phases):
            return None
        frames, self._frames = self._frames, []
        return self._joiner.join(frames)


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
                    usual = self._stage_watts[column][new] - self._stage_watts[column][old]
                    if change * usual <= 0:  # the watts and the stages are estimated apart
                        change = usual
                    facts = name, max(old, new), 1.0, change, self._known_at, self._known_at
                    yield Event(start, "on" if (change or new - old) > 0 else "off", *facts)
            self._last = start, stages, watts
