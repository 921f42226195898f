"""What a scenario's monitor learns before the run: a library from rehearsals, or a home from other days."""

from hil.errors import ActorError
from hil.formats.home_model import StoredHome
from hil.graph import run_graph
from hil.nilm.homes.fingerprint import Fingerprint
from hil.nilm.homes.household import Household
from hil.nilm.identify.library import Example, Library
from hil.pipeline.chain import Pipeline
from hil.pipeline.methods import stores, train
from hil.runs.testbed import Testbed
from hil.runs.watching import Watcher
from hil.scenario.derived import training_days
from hil.scenario.loading import Scenario
from hil.sinks.collectors import HouseholdCollector, Progress, ProgressReporter, Teacher
from hil.sources.simulation import Simulation

_TRAINING_SHARE = 0.8  # of the time that a smart meter's run takes


def rehearse(scenario: Scenario) -> Library:
    """Return what the monitor learns from each metered appliance, which is switched on and off alone.

    An appliance that the detector does not notice stays out of the library.
    """
    return _rehearse(Testbed(scenario), lambda share: None, None)[0]


def learn(
    testbed: Testbed, progress: Progress, watcher: Watcher | None = None
) -> tuple[Library | StoredHome | Household | None, float]:
    """Return what the scenario's pipeline needs to have learned, and the share of the work that this was."""
    settings = testbed.scenario.settings
    if not settings.sensor.period:
        return _rehearse(testbed, progress, watcher) if settings.pipeline.names_appliances else (None, 0.0)
    if (chosen := settings.pipeline.disaggregator).is_none:
        return None, 0.0
    if watcher:
        watcher.watch("Learning the home from other days")
    days = HouseholdCollector(settings.sensor.resolution)
    run_graph(Simulation.of(training_days(testbed.scenario)), None, [days])
    household = days.household()
    if chosen.plugin and not stores(chosen.plugin):  # it learns as it is constructed
        return household, 0.0
    if chosen.name == "boosted":  # a run only streams
        chosen = chosen.model_copy(update={"offline": False})
    model = train(chosen, household, part_of(progress, 0, _TRAINING_SHARE))
    return StoredHome(model, Fingerprint.of(household.mains)), _TRAINING_SHARE


def part_of(progress: Progress, start: float, stop: float) -> Progress:
    """Return the progress of the work that lies between these shares of the whole."""
    return lambda share: progress(stop - (1 - share) * (stop - start))


def _rehearse(testbed: Testbed, progress: Progress, watcher: Watcher | None) -> tuple[Library, float]:
    scenario = testbed.scenario
    rehearsals = [  # in rounds, which lets a real appliance rest
        (name, testbed.rehearsal(name, number))
        for number in range(scenario.settings.rehearsals)
        for name in scenario.models
        if name in scenario.settings.metered
    ]
    seconds = scenario.duration + sum(each.duration for _, each in rehearsals)
    examples: list[Example] = []
    done = 0.0
    for number, (name, rehearsal) in enumerate(rehearsals, 1):
        start, done = done, done + (rehearsal.duration / seconds if testbed.rehearses_live else 0)
        teacher, reporter = Teacher(), ProgressReporter(part_of(progress, start, done) if done else None)
        source, pipeline = testbed.rehearsal_source(rehearsal), Pipeline(rehearsal.settings.pipeline)
        view = [watcher.watch(f"Rehearsing {name}, {number} of {len(rehearsals)}")] if watcher else []
        try:
            run_graph(source, pipeline, [teacher, reporter, *(view if testbed.rehearses_live else ())])
        except ActorError as error:
            first, *rest = error.cause.split("\n")  # an alarm has lines of its own
            cause = "\n".join([f"{first.removesuffix('.')}, in the rehearsal of {name}", *rest])
            raise ActorError(error.actor, cause) from error.__cause__
        examples += teacher.examples(name)
    return Library(tuple(examples)), done
