"""The live view as its users hold it: an address, on which one run after another is shown."""

import sys
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager

from hil.errors import describe
from hil.protocols import Sink
from hil.report import tables
from hil.report.live.parts import parts
from hil.report.live.server import serving
from hil.report.live.sink import LiveSink
from hil.report.live.state import State
from hil.rig.interrupts import alarm_listeners
from hil.runs.watching import Judging
from hil.scoring.result import Result
from hil.sinks.totals import Status, Update

_MOST_ALARMS, _MOST_EARLIER = 50, 6


class LiveView:
    """A `Watcher` that keeps what it is told for the page. It takes no lock, and never waits."""

    def __init__(self) -> None:
        self.state = State()
        self.alarms: deque[str] = deque(maxlen=_MOST_ALARMS)
        """What a rig has said, and the errors. They stay from one run to the next."""
        self._verdicts = Counter[str]()
        self._failed: deque[str] = deque(maxlen=_MOST_EARLIER)
        self._earlier = ""

    def begin(self, title: str, dry_run: bool) -> None:
        self._earlier = self._tally()
        self.state = State(title, dry_run)

    def watch(self, doing: str, judging: Judging | None = None) -> Sink:
        state = self.state
        state.doing, state.sink, state.judging = doing, LiveSink(), judging
        return state.sink

    def tell(self, update: Update) -> None:
        self.state.tell(update)

    def end(self, outcome: Result | Status | BaseException) -> None:
        state = self.state
        if isinstance(outcome, Result):
            self.alarms += (outcome.error or "").splitlines()
            state.result, state.ending = outcome, (outcome.verdict, tables.verdict_reason(outcome))
        elif isinstance(outcome, Exception):
            self.alarms += describe(outcome).splitlines()
            state.ending = "error", "it broke"
        else:
            state.ending = (
                "stopped",
                "the monitor has ended" if isinstance(outcome, Status) else describe(outcome),
            )
        self._verdicts[state.ending[0]] += 1
        if state.ending[0] != "pass":
            self._failed.append(state.title + (f" (seed {state.result.seed})" if state.result else ""))
        if self._earlier:
            self._earlier = self._tally()

    def parts(self) -> dict[str, str]:
        newest_first = dict.fromkeys(reversed(self.alarms.copy()))  # one that recurs follows its "Now off"
        return parts(self.state, list(reversed(newest_first)), self._earlier)

    def _tally(self) -> str:
        counts = ", ".join(f"{number} {word.upper()}" for word, number in self._verdicts.items())
        failed = f" The last that did not pass: {', '.join(self._failed)}." if self._failed else ""
        return f"Runs so far: {counts}.{failed}" if counts else ""


@contextmanager
def opened(port: int | None) -> Iterator[LiveView]:
    """Serve a view on this port or any free one, and print its address."""
    view = LiveView()
    with serving(port, view.parts) as address:
        print(f"Live view: {address}", file=sys.stderr, flush=True)
        alarm_listeners.append(view.alarms.append)
        try:
            yield view
        finally:
            alarm_listeners.remove(view.alarms.append)
