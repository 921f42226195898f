"""What a run tells whoever shows it while it plays, and the pace at which it then plays."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from hil.graph import Source
from hil.protocols import Sink
from hil.scenario.loading import Scenario
from hil.scoring.result import Result
from hil.sinks.scorer import Scorer
from hil.sinks.totals import Status, Update
from hil.sources.playback import Playback
from hil.sources.simulation import Simulation

METER_SECONDS = 60.0
"""The longest that a smart meter's days take on the wall."""


@dataclass(frozen=True)
class Judging:
    """What a run's result will be made from."""

    scenario: Scenario
    scorer: Scorer
    learned: object
    exact: bool


@runtime_checkable
class Watcher(Protocol):
    """A view of runs, one after another. No call waits or raises."""

    def begin(self, title: str, dry_run: bool) -> None:
        """Turn to a new run."""

    def watch(self, doing: str, judging: Judging | None = None) -> Sink:
        """Say what happens next, and return a sink for its graph."""

    def tell(self, update: Update) -> None:
        """Take what a monitor reports."""

    def end(self, outcome: Result | Status | BaseException) -> None:
        """Take a run's result or a monitor's totals, or what ended it."""


def at_watchable_pace(source: Source) -> Source:
    """Return a recording at its own pace, or a smart meter's days in a minute. The rest have a pace."""
    from hil.sources.paced import Paced

    if isinstance(source, Playback):
        return Paced(source, 1.0, judged=True)
    if isinstance(source, Simulation) and not source.paced:
        return Paced(source, max(source.duration / METER_SECONDS, 1.0), judged=True)
    return source
