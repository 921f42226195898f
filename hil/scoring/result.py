"""The records of a run and of a recording, with what a report plots. Reporters only read them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from hil.errors import HilError
from hil.formats.home_model import StoredHome
from hil.formats.labels import Label
from hil.formats.waveforms.inspection import Summary
from hil.messages import (
    LINES,
    Edge,
    Estimate,
    Event,
    Events,
    Floats,
    Gap,
    Phasors,
    TimeSpan,
    TrueEdges,
    Usage,
)
from hil.nilm.homes.household import Household
from hil.nilm.identify.library import Example, Library
from hil.scoring.energy import Energy
from hil.scoring.matching import Matching
from hil.scoring.metrics import HEADLINE_METRICS, Check, Metrics
from hil.scoring.mistakes import Excerpt
from hil.scoring.outcomes import Outcome
from hil.scoring.provenance import Provenance
from hil.tabular import Columns, Tabular, attributes
from hil.text import ShortRepr
from hil.wall_clock import WallClock

Verdict = Literal["pass", "fail", "error"]


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=get_args(Verdict).index, default="pass")


@dataclass(frozen=True, eq=False)
class Trace:
    """The least and most watts in each `step` seconds from `start`; NaN where nothing was measured."""

    start: float
    step: float
    low: NDArray[np.float32]
    high: NDArray[np.float32]

    @property
    def stop(self) -> float:
        return self.start + self.step * len(self.low)

    def halved(self) -> "Trace":
        pairs = np.arange(0, len(self.low), 2)
        low, high = np.fmin.reduceat(self.low, pairs), np.fmax.reduceat(self.high, pairs)
        return Trace(self.start, 2 * self.step, low, high)


@dataclass(frozen=True, eq=False)
class Loop:
    """The phasors of the voltage, and of the current that an on-edge added once it had settled."""

    event: Event
    voltage: Phasors
    current: Phasors


@dataclass(frozen=True, eq=False, repr=False)
class Traces(ShortRepr):
    """The power over time and the V-I loops that a report plots."""

    power: Trace | None = None
    true: Mapping[str, Trace] = field(default_factory=dict)
    estimated: Mapping[str, Trace] = field(default_factory=dict)
    loops: tuple[Loop, ...] = ()
    lines: Mapping[str, Trace] = field(default_factory=dict)
    """The power of each line, where there are several. `power` is their sum."""
    excerpts: tuple[Excerpt, ...] = ()
    """The signal around the first mistakes, if a report was written."""
    clock: WallClock | None = None
    """What tells the time of day, where it is known."""
    true_by_hour: Mapping[str, Floats] = field(default_factory=dict)
    estimated_by_hour: Mapping[str, Floats] = field(default_factory=dict)
    """With a clock, the mean watts in each of the day's 24 hours; NaN where nothing was measured."""
    gaps: tuple[tuple[float, float], ...] = ()
    """The start and stop of each time in which a meter gave no readings."""
    power_cuts: Mapping[str, tuple[tuple[float, float], ...]] = field(default_factory=dict)
    """By line, the same for each time without mains voltage."""


@dataclass(frozen=True)
class RigFacts:
    """How a rig's run came about, and how sure its truth is. Times are seconds."""

    device: str
    switches: Mapping[str, str]
    """Each appliance's kind of switch."""
    reference_watts: str
    widest_window: float
    latency_uncertainty: float
    """How far any latency may be out, either way: half the widest window that was timed."""
    buffering_max: float | None
    """The longest that a decision's last sample waited in the DAQ."""
    clipped_samples: int
    commands: int
    unverified_commands: int
    """The commands that the current neither confirmed nor contradicted."""
    command_lateness_max: float
    dry_run: bool = False
    """Whether the virtual bench played the rig file, so that nothing was measured."""


@dataclass(frozen=True)
class Result(Tabular):
    """One run of a scenario: its truth, what the monitor found, and the verdict."""

    scenario: str
    seed: int
    duration: float
    rate: float
    truth: TrueEdges
    events: Events
    gaps: tuple[Gap, ...]
    matching: Matching
    """Its edges and events bear their group's name, if they have one."""
    metrics: Metrics
    checks: tuple[Check, ...]
    energy: tuple[Energy, ...]
    library: Library
    notes: tuple[str, ...] = ()
    """What a reader needs to know to understand the figures."""
    exception: HilError | None = field(default=None, compare=False)
    """What broke the run, which then measures nothing. Its causes hold a plug-in's traceback."""
    rig: RigFacts | None = None
    period: float | None = None
    """The seconds of a smart meter's reading. Such a run has `home` and `household`, but no events."""
    home: StoredHome | None = None
    household: Household | None = None
    traces: Traces | None = field(default=None, compare=False)
    """What a report plots. A run without `traces` has neither this nor the usages."""
    appliances: dict[str, Metrics] = field(default_factory=dict)
    """The metrics of each metered appliance or group."""
    phases: tuple[str, ...] = LINES[:1]
    true_edges: bool = False
    """Whether the true edges took the detector's place, so that detection is not measured."""
    outcomes: tuple[Outcome, ...] = ()
    span: TimeSpan | None = None
    """The seconds of a replay that count, if not all do."""
    signal: str | None = None
    """A checksum of the samples, the truth and the rules of scoring. Runs that share it can be compared."""
    provenance: Provenance = field(default_factory=Provenance, compare=False)
    usage: Estimate | None = field(default=None, compare=False)
    """The estimated watts over time, if a disaggregator ran. A long run's are means over a longer period."""
    true_usage: Usage | None = field(default=None, compare=False)
    description: str = field(default="", compare=False)
    unscored: TrueEdges = field(default_factory=TrueEdges, compare=False)
    """The edges that `truth` leaves out: those of unmetered appliances, and the moves of variable loads."""

    def columns(self) -> Columns:
        return attributes(self.outcomes, Outcome.__slots__)

    def __repr__(self) -> str:
        measured = (
            f"{name}={value:.4g}" for name in HEADLINE_METRICS if (value := self.metrics[name]) is not None
        )
        unmet = [check.metric for check in self.checks if not check.passed]
        given = ", on the true edges" * self.true_edges
        lines = [
            f"<Result {self.scenario}, seed {self.seed}{given}: {self.verdict}",
            f"{self.duration:g} s, {len(self.truth)} true edges, {len(self.events)} events",
            self.error or ", ".join(measured),
            f"not met: {', '.join(unmet)}" if unmet and not self.error else "",
        ]
        return "\n ".join(filter(None, lines)) + ">"

    @property
    def error(self) -> str | None:
        """Which actor broke, and why."""
        return None if self.exception is None else str(self.exception)

    @property
    def verdict(self) -> Verdict:
        if self.error:
            return "error"
        return "pass" if all(check.passed for check in self.checks) else "fail"


@dataclass(frozen=True, repr=False)
class Score(ShortRepr):
    """A stream's events against its true edges."""

    truth: TrueEdges
    matching: Matching
    metrics: Metrics
    notes: tuple[str, ...] = ()
    appliances: dict[str, Metrics] = field(default_factory=dict)
    outcomes: tuple[Outcome, ...] = ()


@dataclass(frozen=True, repr=False)
class Detection(ShortRepr, Tabular):
    """What the monitor found in a recording."""

    file: Path
    duration: float
    rate: float
    events: Events
    gaps: tuple[Gap, ...]
    named: bool
    """Whether an identifier ran."""
    score: Score | None
    summary: Summary
    traces: Traces | None = field(default=None, compare=False)
    watt_hours: Mapping[str, float] = field(default_factory=dict)
    """With a library, the estimated energy of each appliance and of `other`, which export makes negative."""
    span: TimeSpan | None = None
    """The seconds that count, if not all do."""
    phases: tuple[str, ...] = LINES[:1]
    true_edges: bool = False
    """Whether the labels took the detector's place, so that detection is not measured."""
    usage: Estimate | None = field(default=None, compare=False)
    """With a library, the estimated watts over time."""

    def columns(self) -> Columns:
        """Return a row for each true edge and false alarm, or without truth for each event."""
        return attributes(self.score.outcomes, Outcome.__slots__) if self.score else self.events.columns()


@dataclass(frozen=True, repr=False)
class TeachResult(ShortRepr):
    """What a recording taught and, if it has labels, what became of them."""

    file: Path
    summary: Summary
    examples: tuple[Example, ...]
    unused: tuple[tuple[Label, str], ...] = ()
    """Labels that taught nothing, each with the reason."""
    adopted: tuple[tuple[Edge, str], ...] = ()
    """Unlabelled edges that were learned, each with its appliance."""
    unlabelled: tuple[Edge, ...] = ()
    """Unlabelled edges that were left out."""


class Teaching(list[TeachResult]):
    """A list of what each recording taught, with the extended `library`."""

    def __init__(self, results: Iterable[TeachResult], library: Library, passed_over: Iterable[Path]) -> None:
        super().__init__(results)
        self.library = library
        self.passed_over = tuple(passed_over)
        """A folder's files that are hidden, or are no recordings."""
