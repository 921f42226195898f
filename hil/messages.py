"""The messages that actors exchange. Times are seconds on the sample clock, from the first sample."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from hil.tabular import Columns, Tabular, attributes, beside

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Phasors = NDArray[np.complex128]
Direction = Literal["on", "off"]

LINES = ("L1", "L2", "L3")
"""The names of a supply's phases. One phase is L1, and a split-phase supply has the first two."""

READING_PERIOD = 0.1
"""Waveform runs account for power on a grid of this many seconds."""


@dataclass(frozen=True, slots=True)
class Tick:
    """The clock's order to produce the samples from `start` up to `stop`."""

    start: int
    stop: int


@dataclass(frozen=True, slots=True, eq=False)
class BusLevel:
    """What drives simulated appliances at meter rate: the voltage between each two `bounds` in time."""

    bounds: Floats
    readings: Integers
    """The bound at which each reading starts."""
    phasors: Mapping[str, Phasors]
    """Each line's rms fundamental."""


@dataclass(frozen=True, slots=True, eq=False)
class Draw:
    """What one simulated appliance takes from the supply during a block."""

    currents: Mapping[str, Floats]
    """The amperes on each of its lines. Empty while it is off, and at a smart meter's rate."""
    usage: "Usage"
    """The true readings that end in the block."""


@dataclass(frozen=True, slots=True, eq=False)
class Block:
    """Consecutive samples from the sensor, in volts and amperes. `start` is the first one's index."""

    start: int
    voltage: Floats
    current: Floats
    clipped: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    """The indices of the samples at which the current lay at a limit of the sensor, where that is known."""

    @property
    def stop(self) -> int:
        return self.start + len(self.voltage)

    def cut(self, start: int, stop: int) -> "Block":
        """Return the samples from the index `start` up to `stop`."""
        part = slice(start - self.start, stop - self.start)
        clipped = (
            self.clipped[slice(*self.clipped.searchsorted((start, stop)))]
            if len(self.clipped)
            else self.clipped
        )
        return Block(start, self.voltage[part], self.current[part], clipped)

    @staticmethod
    def joined(blocks: Sequence["Block"]) -> "Block":
        """Return blocks that follow one another as one."""
        if len(blocks) == 1:
            return blocks[0]
        columns = (np.concatenate([getattr(block, name) for block in blocks]) for name in Block.__slots__[1:])
        return Block(blocks[0].start, *columns)


@dataclass(frozen=True, slots=True)
class Gap:
    """The samples from `start` up to `stop` were lost."""

    start: int
    stop: int
    cause: str

    def cut(self, start: int, stop: int) -> "Gap":
        return Gap(start, stop, self.cause)


@dataclass(frozen=True, slots=True)
class Calibration:
    """How a rig measures: the rate that its DAQ read back, and its device, channels and scales."""

    rate: float
    settings: Mapping[str, object]
    dry_run: bool = False
    """Whether the DAQ was the virtual bench's."""


@dataclass(frozen=True, slots=True, eq=False)
class Cycles:
    """Whole mains cycles, one a row, each from one rising zero crossing of the voltage to the next.

    Column h of `voltage` and `current` is the rms phasor of harmonic h, with the voltage's fundamental as the
    real axis, so that a resistor's current is real. Column 0 is the mean. Harmonics that the sample rate
    cannot carry are zero. A cycle's `start` equals its predecessor's `end` unless the mains was interrupted.
    """

    start: Floats
    end: Floats
    known_at: Floats
    """The time of the last sample needed to measure the cycle."""
    watts: Floats
    voltage: Phasors
    current: Phasors

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: slice | Integers) -> "Cycles":
        return Cycles(*(getattr(self, column)[rows] for column in self.__slots__))

    @classmethod
    def joined(cls, parts: Sequence["Cycles"]) -> "Cycles":
        """Return one or more parts, end to end."""
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate([getattr(part, column) for part in parts]) for column in cls.__slots__))

    def breaks(self) -> Integers:
        """Return the rows after which samples were lost, or the mains was interrupted."""
        return np.flatnonzero(self.start[1:] - self.end[:-1] > 1e-4)


@dataclass(frozen=True, slots=True)
class Edge:
    """A switching that a detector found at `time`."""

    time: float
    direction: Direction
    delta_watts: float
    detected_at: float = 0.0
    """A plug-in leaves this to the bench."""

    def named(self, appliance: str | None, stage: int = 1, confidence: float = 1.0) -> "Event":
        """Return this edge as an event. The `appliance` is None for an unknown one."""
        time, way, watts, at = self.time, self.direction, self.delta_watts, self.detected_at
        if appliance is None:
            return Event(time, way, None, None, 0.0, watts, at, at)
        return Event(time, way, appliance, stage, confidence, watts, at, at)


@dataclass(frozen=True, slots=True, eq=False)
class Window:
    """The mains cycles around an edge, a row of `POINTS` each, from the voltage's rising zero crossing."""

    BEFORE: ClassVar[int] = 6
    AFTER: ClassVar[int] = 10
    """The first of these is the earliest cycle that the edge may have touched."""
    POINTS: ClassVar[int] = 32
    FEATURES: ClassVar[tuple[str, ...]] = (
        *("sign", "watts", "amperes"),
        *(f"shape_{point}" for point in range(POINTS)),
        *(f"course_{cycle}" for cycle in range(AFTER)),
    )

    edge: Edge
    voltage: Floats
    current: Floats
    complete: bool
    """If not, a gap, an end or another edge cut it short, and copies stand in for the missing cycles."""

    @property
    def features(self) -> Floats:
        """The change in the current, as one row for a classifier. `FEATURES` names its columns."""
        change = self.current[self.BEFORE :] - self.current[: self.BEFORE].mean(axis=0)
        step, sign = change[-4:].mean(axis=0), 1.0 if self.edge.direction == "on" else -1.0
        watts, amperes = np.mean(step * self.voltage[-4:]), np.sqrt(np.mean(step**2))
        course, size = np.sqrt(np.mean(change**2, axis=1)), max(amperes, 1e-6)
        return np.concatenate([[sign, watts, amperes], sign * step / size, course / size])


@dataclass(frozen=True, slots=True)
class Candidate:
    """One explanation of an edge: this appliance went from one stage to another. Stage 0 is off."""

    appliance: str
    before: int
    after: int
    probability: float


@dataclass(frozen=True, slots=True)
class Event:
    """An edge with its label. `stage` is the one that an on-edge enters or an off-edge leaves, from 1."""

    time: float
    direction: Direction
    appliance: str | None
    stage: int | None
    confidence: float
    delta_watts: float
    detected_at: float
    labelled_at: float
    candidates: tuple[Candidate, ...] = ()
    """The likeliest explanations, best first, for the disaggregator to weigh."""
    phases: tuple[str, ...] = LINES[:1]
    """The lines on which it showed; `delta_watts` is their sum. A plug-in leaves this to the bench."""


def edge_stage(direction: Direction, before: int, after: int) -> int:
    """Return the stage that an on-edge enters or an off-edge leaves. For a generator that is the other."""
    return (after if direction == "on" else before) or max(before, after)


@dataclass(frozen=True, slots=True)
class TrueEdge:
    """What really switched, between `earliest` and `latest`. Only sinks may see it."""

    earliest: float
    latest: float
    direction: Direction
    appliance: str | None
    stage: int | None
    phases: tuple[str, ...] = ()
    """The lines that the appliance is on. Empty if that is not known, as in labels that name none."""
    scored: bool = True
    """If not, as when a variable load is set to another level, an event here is neither due nor false."""

    def unscored_if(self, unmetered: Collection[str]) -> "TrueEdge":
        """Return this edge, marked as not scored if its appliance is among the `unmetered`."""
        return replace(self, scored=False) if self.appliance in unmetered else self


class Events(tuple[Event, ...], Tabular):
    """A tuple of events, which is also a table."""

    __slots__ = ()

    def columns(self) -> Columns:
        plain = (name for name in Event.__slots__ if name not in ("candidates", "phases"))
        return attributes(self, plain) | {"phases": ["+".join(event.phases) for event in self]}


class TrueEdges(tuple[TrueEdge, ...], Tabular):
    """A tuple of true edges, which is also a table with the columns of a labels file."""

    __slots__ = ()

    def columns(self) -> Columns:
        return {
            "time": [(edge.earliest + edge.latest) / 2 for edge in self],
            **attributes(self, ("direction", "appliance", "stage", "earliest", "latest", "scored")),
            "phases": ["+".join(edge.phases) for edge in self],
        }


@dataclass(frozen=True, slots=True, eq=False)
class Readings:
    """A smart meter's mean watts over the `period` from each rising `time`. Lost readings have no row."""

    time: Floats
    period: float
    watts: Floats
    amperes: Floats | None = None

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice | Integers) -> "Readings":
        amperes = None if self.amperes is None else self.amperes[rows]
        return Readings(self.time[rows], self.period, self.watts[rows], amperes)

    @staticmethod
    def joined(parts: Sequence["Readings"]) -> "Readings":
        time, watts = (np.concatenate([getattr(part, name) for part in parts]) for name in ("time", "watts"))
        amperes = [part.amperes for part in parts if part.amperes is not None]
        return Readings(time, parts[0].period, watts, np.concatenate(amperes) if amperes else None)


@dataclass(frozen=True, slots=True, eq=False)
class Usage(Tabular):
    """Mean watts and stage per appliance (columns) over readings (rows) that start at `time`."""

    time: Floats
    period: float
    appliances: tuple[str, ...]
    watts: Floats
    stages: Integers

    def __getitem__(self, rows: slice) -> "Usage":
        return Usage(self.time[rows], self.period, self.appliances, self.watts[rows], self.stages[rows])

    def columns(self) -> Columns:
        return beside({"time": self.time}, self.appliances, self.watts)

    @staticmethod
    def side_by_side(usages: Sequence["Usage"]) -> "Usage":
        """Return several appliances' usages of the same readings as one."""
        names = tuple(name for usage in usages for name in usage.appliances)
        watts, stages = (
            np.hstack([each.watts for each in usages]),
            np.hstack([each.stages for each in usages]),
        )
        return Usage(usages[0].time, usages[0].period, names, watts, stages)


@dataclass(frozen=True, slots=True, eq=False)
class TrueCurrents(Usage):
    """A block's usage, with each appliance's own amperes by line, from the sample index `start`."""

    start: int
    currents: Sequence[Mapping[str, Floats]]


@dataclass(frozen=True, slots=True, eq=False)
class Estimate(Usage):
    """A disaggregator's usage. With `other`, the unexplained watts, each row adds up to the mains."""

    other: Floats

    def __getitem__(self, rows: slice) -> "Estimate":
        time, watts, stages, other = self.time[rows], self.watts[rows], self.stages[rows], self.other[rows]
        return replace(self, time=time, watts=watts, stages=stages, other=other)

    def columns(self) -> Columns:
        return beside({"time": self.time, "other": self.other}, self.appliances, self.watts)

    @staticmethod
    def joined(parts: Sequence["Estimate"]) -> "Estimate":
        """Return estimates that follow one another as one."""
        names = ("time", "watts", "stages", "other")
        time, watts, stages, other = (
            np.concatenate([getattr(each, name) for each in parts]) for name in names
        )
        return replace(parts[-1], time=time, watts=watts, stages=stages, other=other)


LineSamples = tuple[Block | Gap, ...]
"""The same samples of each line of a supply: all blocks, or all gaps."""
Samples = Block | Gap | Readings
"""What a source measures."""
Truth = TrueEdge | Usage
"""What a source knows to have happened. It goes to sinks only."""


@dataclass(frozen=True, slots=True, eq=False)
class Statistic:
    """A figure behind a decision, at one time or at many. A report shows it around each mistake."""

    name: str
    time: float | Floats
    value: float | Floats
    threshold: float | None = None
    remark: str = ""
    """What the algorithm made of it, as in "a spike, so no edge"."""
    role: str = ""
    """`detector` or `identifier`. A plug-in leaves this to the bench."""
    ahead: float | Floats = 0.0
    """The seconds after its time that a value also weighs. A plug-in's count as 0."""


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """What passes down a pipeline; each step adds what these samples let it decide.

    `samples` is None in the last frame, which tells each step to report what it still holds.
    A sink gets the frames of every phase. Their `events` and `estimate` are then of the whole supply, and
    each comes in only one of them.
    """

    samples: Samples | None
    cycles: Cycles
    edges: tuple[Edge, ...] = ()
    events: tuple[Event, ...] = ()
    estimate: Estimate | None = None
    phase: str = "L1"
    lost: tuple[Gap, ...] = ()
    """Earlier samples that never reached a detector beyond a broker."""
    windows: tuple[Window, ...] = ()
    """For a plug-in: the windows that these samples complete. Every edge gets one, in order."""
    statistics: tuple[Statistic, ...] = ()
    """For sinks: a plug-in's statistics, and ours if a report is to be written."""


@dataclass(frozen=True)
class Outage:
    """A live source measured nothing from `start` up to `stop`, so that time has no events and no energy."""

    start: float
    stop: float
    cause: str


@dataclass(frozen=True)
class Notice:
    """What the person who watches a live source should know."""

    text: str


@dataclass(frozen=True)
class TimeSpan:
    """The seconds of a recording that count. Scored events may lie `margin` beyond, as from their edges."""

    start: float
    stop: float
    margin: float

    def crop(self, frame: Frame) -> Frame:
        """Return the frame without the events and readings outside."""
        events = (each for each in frame.events if -self.margin <= each.time - self.start < self._reach)
        estimate = frame.estimate and frame.estimate[self.rows(frame.estimate)]
        return replace(
            frame, events=tuple(events), estimate=estimate if estimate and len(estimate.time) else None
        )

    def holds(self, time: float) -> bool:
        return self.start <= time < self.stop

    def rows(self, usage: Usage) -> slice:
        return slice(*usage.time.searchsorted((self.start - 1e-6, self.stop - 1e-6)))

    @property
    def _reach(self) -> float:
        return self.stop - self.start + self.margin


@dataclass(frozen=True)
class StreamInfo:
    """The facts of a source's stream."""

    rate: float
    """Samples or readings a second."""
    length: int | None = None
    """How many there will be, if that is known."""
    period: float | None = None
    """The seconds of each reading, if they are a smart meter's."""
    phases: tuple[str, ...] = ("L1",)
    start: float = 0.0
    """The time of the first. A meter table has a clock of its own, and a `span` starts part-way."""
    live: bool = False
    """Whether they come at the pace of the wall clock."""
    marks_clipping: bool = False
    calibration: Calibration | None = None
    now: Callable[[], float] | None = None
    """Returns the present on the sample clock, where latency on the wall can be measured."""
    buffering: Callable[[float], float] | None = None
    """Returns how long the sample of a time waited in a DAQ."""
    span: TimeSpan | None = None
    """The part that counts, if not all does. The samples around it only prepare the monitor."""


def sign_fault(time: float, direction: Direction, delta_watts: float) -> str | None:
    """Return the message if an edge's watts contradict its direction. 0 W is an unmeasured step."""
    if (delta_watts if direction == "on" else -delta_watts) >= 0:
        return None
    return (
        f"its {direction}-edge at {time:g} s has {delta_watts:+g} W; "
        "`delta_watts` should be positive for 'on' and negative for 'off'"
    )
