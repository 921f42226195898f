"""Where a scenario is played. This one simulates it; the rig and a replay differ from it."""

from contextlib import AbstractContextManager, nullcontext

from hil.formats.waveforms.runs import RunHeader
from hil.graph import Source
from hil.nilm.identify.library import Library
from hil.scenario.derived import rehearsal_of
from hil.scenario.loading import Scenario
from hil.scoring.result import Result
from hil.sinks.scorer import Scorer
from hil.sources.simulation import Simulation


class Testbed:
    """The simulator, as the place of one run and its rehearsals."""

    __test__ = False  # pytest would collect it by its name
    library: Library | None = None
    """One that comes with the testbed, in place of a rehearsal."""
    rehearses_live = False
    """Whether rehearsals take their own time, and so count towards the progress."""
    interactive = False
    """Whether a person is prompted, whom a progress bar would disturb."""

    def __init__(self, scenario: Scenario, paced: bool = False, block_size: int | None = None) -> None:
        self.scenario, self._paced, self._block_size = scenario, paced, block_size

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

    def rehearsal(self, name: str) -> Scenario:
        """Return the scenario in which one appliance is learned."""
        return rehearsal_of(self.scenario, name)

    def rehearsal_source(self, rehearsal: Scenario) -> Source:
        return Simulation.of(rehearsal)

    def source(self, library: Library | None) -> Source:
        return Simulation.of(self.scenario, self._paced, self._block_size)

    def annotated(self, result: Result, scorer: Scorer, taught: bool) -> Result:
        """Return the result with what a reader must know of the testbed. If `taught`, none rehearsed."""
        return result
