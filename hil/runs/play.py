"""Plays a scenario on a testbed, from what its monitor learns to the verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from hil.errors import ActorError, HilError, InputError, RigError, on_command_line, option
from hil.formats.home_model import StoredHome
from hil.formats.waveforms.run_messages import Record
from hil.graph import run_graph
from hil.messages import TrueEdges
from hil.nilm.homes.fingerprint import Fingerprint
from hil.nilm.homes.household import Household
from hil.nilm.identify.library import Library
from hil.pipeline.chain import Pipeline, RemoteDetector
from hil.pipeline.plugins.hosts import seeding
from hil.protocols import Sink
from hil.runs.learning import learn, part_of
from hil.runs.testbed import Testbed
from hil.runs.watching import Judging, Watcher, at_watchable_pace
from hil.scenario.loading import Scenario
from hil.scoring.energy import Energy
from hil.scoring.metrics import METRICS, Check, by_name, judges_detector
from hil.scoring.result import Result
from hil.sinks.collectors import HouseholdCollector, Progress, ProgressReporter, Recorder
from hil.sinks.estimates import UsageCollector
from hil.sinks.excerpts import ExcerptCollector
from hil.sinks.plugin import plugin_sinks
from hil.sinks.scorer import Scorer
from hil.sinks.traces import TraceCollector
from hil.wall_clock import WallClock

_MISRATED = 1.25  # beyond what a test of a supply's tolerance asks for


def play(
    scenario: Scenario,
    taught: Library | StoredHome | Household | None = None,
    *,
    testbed: Testbed | None = None,
    detector: RemoteDetector | None = None,
    sinks: Sequence[Sink] = (),
    record: Record | None = None,
    progress: Progress | None = None,
    traced: bool = False,
    watcher: Watcher | None = None,
) -> Result:
    """Return the result of one run. Unless it is `taught`, the monitor learns first.

    `record` takes the samples and the truth, and with it the result holds what a report plots.
    A `traced` result holds that in any case, and the watts over time.
    """
    settings, testbed = scenario.settings, testbed or Testbed(scenario)
    tell = progress if progress and not testbed.interactive else lambda share: None
    taught = taught or testbed.library
    if isinstance(taught, StoredHome):
        check_model(scenario, taught)
    learned: Library | StoredHome | Household | None = taught
    clock = WallClock(dated=False, first=settings.start_of_day) if settings.has_time_of_day else None
    naming, explains = settings.pipeline.names_appliances, bool(record) and not settings.sensor.period
    scorer = Scorer(settings.unmetered, settings.scored_as)
    traces = TraceCollector(settings.scored_as, clock)
    running = {name: settings.appliances[name].phase.lines for name in settings.running}
    excerpts = ExcerptCollector(partial(scorer.mistakes, settings.tolerance, naming, True), running)
    usage = UsageCollector() if traced else None
    days = HouseholdCollector(settings.sensor.resolution)
    notes: list[str] = []
    failure: HilError | None = None
    try:
        if detector:
            detector.call()
        with testbed.held(), seeding(testbed.seed):
            learned, done = (taught, 0.0) if taught else learn(testbed, tell, watcher)
            library = learned if isinstance(learned, Library) else None
            ours: list[Sink] = [Recorder(record, library or Library())] if record else []
            ours += [traces, usage] if usage else [traces] if record else []
            ours += [scorer, *([days] if settings.sensor.period else [excerpts] if explains else [])]
            ours += [ProgressReporter(part_of(tell, done, 1))] if progress else []
            model = learned.model if isinstance(learned, StoredHome) else learned
            pipeline = Pipeline(settings.pipeline, model, detector=detector, explains=explains)
            scorer.scores_watts = pipeline.estimates
            source = testbed.source(library)
            if watcher:
                ours.append(watcher.watch("Playing", Judging(scenario, scorer, learned, testbed.exact_truth)))
                source = at_watchable_pace(source)
            notes += run_graph(source, pipeline, [*ours, *sinks, *plugin_sinks(settings.pipeline)])
            notes += detector.notes() if detector else ()
    except (ActorError, RigError) as error:
        if not testbed.started:
            raise
        failure = error
    result = judge(scenario, scorer, learned, failure, testbed.exact_truth)
    if settings.sensor.period and not failure:
        result = _with_household(result, days.household())
    result = replace(result, notes=tuple(_notes(testbed, result, scorer, learned, taught is not None)))
    result = testbed.annotated(result, scorer, taught is not None)
    notes = [*settings.pipeline.notes(), *result.notes, *notes]
    if usage:
        result = replace(result, usage=usage.estimated(), true_usage=usage.true())
    return replace(
        result, notes=tuple(notes), traces=traces.traces(excerpts.excerpts) if record or traced else None
    )


def judge(
    scenario: Scenario, scorer: Scorer, learned: object, failure: HilError | None, exact: bool = True
) -> Result:
    """Return the result that the scorer has gathered, checked against the scenario's expectations."""
    settings, stream = scenario.settings, scorer.stream
    named = settings.pipeline.names_appliances or any(event.appliance for event in scorer.events)
    true_edges = settings.pipeline.detector.is_truth
    score = scorer.score(settings.tolerance, named=named, exact=exact, true_edges=true_edges)
    metrics = dict.fromkeys(METRICS) | ({} if failure else score.metrics)
    appliances = {} if failure else score.appliances
    measured, period = by_name(metrics, appliances), settings.sensor.period
    return Result(
        scenario=scenario.name,
        seed=settings.seed,
        duration=stream.length * period if period and stream and stream.length else scenario.duration,
        rate=stream.rate if stream else 1 / period if period else settings.sensor.rate,
        truth=score.truth,
        events=scorer.counted(score),
        gaps=scorer.gaps,
        matching=score.matching,
        metrics=metrics,
        checks=tuple(Check(name, limit, measured.get(name)) for name, limit in settings.expect.items()),
        energy=() if failure else scorer.energy.energy,
        library=learned if isinstance(learned, Library) else Library(),
        notes=() if failure else score.notes,
        exception=failure,
        period=period,
        home=learned if isinstance(learned, StoredHome) else None,
        appliances=appliances,
        phases=scorer.phases,
        true_edges=true_edges,
        span=stream.span if stream else None,
        outcomes=() if failure else score.outcomes,
        signal=None if failure else scorer.signal(settings.tolerance),
        provenance=scenario.provenance,
        description=settings.description,
        unscored=TrueEdges(edge for edge in scorer.truth if not edge.scored),
    )


def broken(scenario: Scenario, failure: HilError) -> Result:
    """Return the result of a run that gave none."""
    return judge(scenario, Scorer(), None, failure)


def check_model(scenario: Scenario, home: StoredHome) -> None:
    period, method = scenario.settings.sensor.interval, scenario.settings.pipeline.disaggregator
    if method.is_none:
        raise InputError(f"{scenario.name} has no disaggregator, so it has no use for a trained model")
    if abs(home.model.period - period) > 1e-6:
        raise InputError(
            f"the model learned from a reading every {home.model.period:g} s, "
            f"but {scenario.name} has one every {period:g} s"
        )


def _with_household(result: Result, household: Household) -> Result:
    """Return a smart meter's result with its readings, and the energy beyond the metered appliances."""
    total = float(household.mains.watts.sum()) * household.mains.period / 3600
    true = total - sum(each.true_watt_hours for each in result.energy)
    estimated = total - sum(each.estimated_watt_hours for each in result.energy)
    energy = (*result.energy, Energy("other", true, estimated)) if result.energy else ()
    return replace(result, household=household, energy=energy)


def _notes(testbed: Testbed, result: Result, scorer: Scorer, learned: object, taught: bool) -> Iterator[str]:
    scenario = testbed.scenario
    if isinstance(learned, Library) and scenario.settings.pipeline.names_appliances:
        reason = "is not in the library" if taught else "gave no edge between steady cycles in its rehearsal"
        untaught = (
            name
            for name in scenario.models
            if name not in (*learned.appliances, *scenario.settings.unmetered)
        )
        for name in untaught:
            why = reason if scenario.models[name].watts > 0 else "generates, and a library holds only loads"
            yield f"{name} {why}, so the monitor cannot name it."
        for name, lines in learned.lines().items() if taught and len(testbed.phases) > 1 else ():
            own = scenario.settings.appliances.get(name)
            if own and lines and not lines >= {*own.phase.lines}:
                yield f"{name} was taught on {' and '.join(sorted(lines))}, but is on {own.phase}."
    for name, volts in testbed.volts().items():
        model = scenario.models[name]
        if not 1 / _MISRATED < volts / model.rated_voltage < _MISRATED:
            yield (
                f"{name} is rated for {model.rated_voltage:g} V, but gets {volts:.0f} V; "
                f"`rated_voltage: {volts:.0f}` makes it one that was built for that."
            )
    yield from result.notes
    yield from filter(None, (check.doubt for check in result.checks))
    if result.true_edges and (unmet := list(filter(judges_detector, scenario.settings.expect))):
        remedy = option("set", "'expect={label_accuracy: {min: 1}}'" if on_command_line.get() else "expect")
        yield f"So what is expected of {', '.join(unmet)} cannot be met. To judge names alone, give {remedy}."
    if scorer.clipped:
        yield f"The current clipped in {scorer.clipped:,} of the samples, so the watts are uncertain."
    if (home := result.home) and (household := result.household):
        yield from home.model.notes() if taught else ()
        pipeline = scenario.settings.pipeline
        if "disaggregator" in pipeline.model_fields_set and pipeline.disaggregator.name != home.method:
            yield f"The given model's method, {home.method}, ran in place of {pipeline.disaggregator.name}."
        stages = dict(zip(home.model.appliances, home.model.stage_watts, strict=True))
        for name in household.appliances:
            if len(stages.get(name, ())) < 2:
                yield f"The model has not seen {name} switch, so it never reports it on."
        if taught and Fingerprint.of(household.mains).is_foreign_to(home.fingerprint):
            yield "These days look unlike the home that the model learned from."
