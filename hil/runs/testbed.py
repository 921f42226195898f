"""The simulated testbed, which is also the base class of the rig's and the replay's."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from hil.formats.waveforms.run_messages import RunHeader
from hil.graph import Source
from hil.nilm.identify.library import Library
from hil.scenario.derived import rehearsal_of
from hil.scenario.loading import Scenario
from hil.scenario.steps import never_drawn
from hil.scoring.metrics import split_name
from hil.scoring.result import Result
from hil.sinks.scorer import Scorer
from hil.sources.simulation import Simulation, timelines


class Testbed:
    """What gives the sources for one run and its rehearsals. This base class simulates them."""

    __test__ = False  # pytest would collect it by its name
    library: Library | None = None
    """A library that comes with the testbed, so that no rehearsal is needed."""
    rehearses_live = False
    """Whether rehearsals take their own time, and so count towards the progress."""
    interactive = False
    """Whether a person is prompted, whom a progress bar would disturb."""
    exact_truth = True
    """Whether the true edges' times are exact, unlike a person's labels."""

    def __init__(self, scenario: Scenario, paced: bool = False, block_size: int | None = None) -> None:
        self.scenario, self._paced, self._block_size = scenario, paced, block_size

    @property
    def name(self) -> str:
        """What messages call the signal."""
        return self.scenario.name

    @property
    def phases(self) -> tuple[str, ...]:
        return self.scenario.settings.mains.lines

    @property
    def seed(self) -> int:
        return self.scenario.settings.seed

    @property
    def started(self) -> bool:
        """Whether a failure is the run's verdict, and not a failed set-up."""
        return True

    def header(self) -> RunHeader:
        """Return what the run's recording says was played."""
        return self.scenario.header()

    def held(self) -> AbstractContextManager[object]:
        """Return the context in which the rehearsals and the run take place, outside any event loop."""
        return nullcontext()

    def rehearsal(self, name: str, number: int) -> Scenario:
        """Return the scenario of an appliance's rehearsal, counted from 0."""
        return rehearsal_of(self.scenario, name, number=number)

    def rehearsal_source(self, rehearsal: Scenario) -> Source:
        return Simulation.of(rehearsal)

    def source(self, library: Library | None) -> Source:
        return Simulation.of(self.scenario, self._paced, self._block_size)

    def simulated(self) -> Iterable[str]:
        """Return the appliances that follow their models, and so the times that `stages` pins."""
        return self.scenario.models

    def volts(self) -> Mapping[str, float]:
        """Return the voltage that each simulated appliance got in the run."""
        settings = self.scenario.settings
        return {name: settings.mains.voltage_of(each.phase) for name, each in settings.appliances.items()}

    def annotated(self, result: Result, scorer: Scorer, taught: bool) -> Result:
        """Return the result with the testbed's facts and notes. `taught` means that nothing was rehearsed."""
        idle = dict.fromkeys(never_drawn(self.scenario.settings, self.scenario.models))
        switched = any(each.at >= 0 for own in self.scenario.switchings.values() for each in own)
        if any(step.daily for step in self.scenario.settings.steps) and not switched:
            idle["No habit falls within the `daily` steps on this seed, so nothing was switched."] = None
        unplayed = *_never_run(self.scenario, result), *_unpinned(self.scenario, self.simulated())
        return replace(result, notes=(*result.notes, *idle, *unplayed))


def _never_run(scenario: Scenario, result: Result) -> Iterator[str]:
    """Yield a note of the appliances that are held to expectations, but never leave their stage 0."""
    expected = {name for check in result.checks if (name := split_name(check.metric)[0])}
    scored_as = scenario.settings.scored_as
    members = timelines(scenario, [name for name in scored_as if scored_as[name] in expected])
    if idle := sorted(expected - {scored_as[each.name] for each in members if each.changes}):
        yield f"Never switched on this seed, though they have expectations: {', '.join(idle)}."


def _unpinned(scenario: Scenario, names: Iterable[str]) -> Iterator[str]:
    """Yield a note for each of these appliances that skips a pinned time."""
    pinned = {name: {at for each in scenario.switchings[name] for at in each.stages or ()} for name in names}
    for timeline in timelines(scenario, [name for name in pinned if pinned[name]]):
        if skipped := pinned[timeline.name] - {change.at for change in timeline.changes}:
            yield (
                f"{timeline.name} has no edge at {min(skipped):g} s, though `stages` pins one: it was in "
                "another stage by then, or the run had ended."
            )
