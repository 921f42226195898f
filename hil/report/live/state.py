"""What the page shows of one run or monitor. Only the signal comes through a channel that may drop."""

import time
from collections import deque
from dataclasses import dataclass, field

from hil.messages import Event, Notice, Outage
from hil.report.live.actors import Diagram
from hil.report.live.sink import LiveSink
from hil.runs.play import judge
from hil.runs.watching import Judging
from hil.scoring.result import Result
from hil.sinks.excerpts import SETTLED
from hil.sinks.totals import Status, Update

_MOST_EVENTS, _MOST_NOTICES = 2000, 4
_SCORE_PERIOD, _SCORE_SHARE = 0.5, 0.02  # the least seconds between two scores, and their most of the time


@dataclass
class State:
    """A run's `judging` and `result`, or a monitor's updates, with the sink of the graph that now runs."""

    title: str = ""
    dry_run: bool = False
    doing: str = "Starting"
    sink: LiveSink = field(default_factory=LiveSink)
    judging: Judging | None = None
    result: Result | None = None
    status: Status | None = None
    events: deque[Event] = field(default_factory=lambda: deque(maxlen=_MOST_EVENTS))
    outages: deque[Outage] = field(default_factory=lambda: deque(maxlen=_MOST_EVENTS))
    outage_count: int = 0
    lost_seconds: float = 0.0
    notices: deque[tuple[float, str]] = field(default_factory=lambda: deque(maxlen=_MOST_NOTICES))
    ending: tuple[str, str] | None = None
    """The verdict, or `stopped`, and its reason."""
    diagram: Diagram | None = None
    _score: Result | None = None
    _score_due: float = 0.0

    def tell(self, update: Update) -> None:
        if isinstance(update, Status):
            self.status = update
        elif isinstance(update, Event):
            self.events.append(update)
        elif isinstance(update, Notice) and update.text.startswith("Rehearsing"):  # true only for a while
            self.doing = update.text
        elif isinstance(update, Notice):
            self.notices.append((self.sink.now, update.text))
        else:
            self.outages.append(update)
            self.outage_count += 1
            self.lost_seconds += update.stop - update.start

    def gaps(self) -> tuple[list[Outage], int, float]:
        """Return the latest gaps, with the number and the seconds of all."""
        if not (self.judging and (stream := self.judging.scorer.stream)):
            return list(self.outages), self.outage_count, self.lost_seconds
        gaps, rate = self.judging.scorer.gaps, stream.rate
        latest = [Outage(gap.start / rate, gap.stop / rate, gap.cause) for gap in gaps[-_MOST_EVENTS:]]
        return latest, len(gaps), sum(gap.stop - gap.start for gap in gaps) / rate

    def score(self) -> Result | None:
        """Return the run's result, or until there is one, that of all which has been decided."""
        if self.result or not (judging := self.judging) or not (stream := self.sink.stream):
            return self.result
        if self.ending or (began := time.monotonic()) < self._score_due:
            return self._score
        now, tolerance = self.sink.now, judging.scenario.settings.tolerance
        known = min(now, self.sink.told) if stream.calibration else now  # a rig's truth follows its samples
        part = judging.scorer.so_far(now, known - SETTLED - tolerance, tolerance, judging.exact)
        self._score = judge(judging.scenario, part, judging.learned, None, judging.exact)
        self._score_due = began + max(_SCORE_PERIOD, (time.monotonic() - began) / _SCORE_SHARE)
        return self._score
