"""Playing scenarios over many seeds, and comparing two monitors' results."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from hil.api.arguments import Plugins
from hil.api.checking import checked
from hil.api.scenarios import load, run
from hil.errors import HilError, InputError
from hil.experiments.packing import pack
from hil.experiments.pool import Crash, Job, play_here
from hil.experiments.suite import PlannedRun, check_size, plan_suite
from hil.formats.home_model import StoredHome
from hil.nilm.identify.library import Library
from hil.report.comparison_files import comparison_files
from hil.report.folder import listing_results
from hil.runs.play import broken
from hil.scenario.loading import AnyScenario, Scenario
from hil.scoring.comparison import AnyResult, Comparison, Runs, by_scenario, compare_runs
from hil.scoring.paired import check_margins
from hil.scoring.result import Result
from hil.scoring.stored import StoredResult, read_results
from hil.scoring.suite import Suite
from hil.sinks.collectors import Progress

Taught = str | Path | Library | StoredHome | None
Results = str | Path | Result | StoredResult | Iterable[Result | StoredResult]


@checked
def run_suite(
    *scenarios: AnyScenario,
    seeds: int = 1,
    seed: int | None = None,
    set: Mapping[str, object] | None = None,
    plugin: Plugins = None,
    library: Taught = None,
    out: str | Path | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Suite[Result]:
    """Play scenarios in parallel, each on its own seed and those after it. The results are in order."""
    folder = None if out is None else Path(out)
    runs = plan_suite(load(*scenarios, seed=seed, set=set, plugin=plugin), seeds, folder)
    results, add = [], listing_results(folder, runs)
    with closing(in_parallel(runs, library, workers, progress)) as played:
        for result in played:
            add(result)
            results.append(result)
    return Suite(results)


def in_parallel(
    runs: Sequence[PlannedRun],
    library: Taught,
    workers: int | None,
    progress: Progress | None,
) -> Generator[Result, None, None]:
    """Yield the runs' results in order, from a pool of processes."""
    check_size(1, 1, workers)
    scenarios = {id(each.scenario): each.scenario for each in runs}
    packed = {key: pack(scenario) for key, scenario in scenarios.items()}
    jobs = [Job(each.seed, packed[id(each.scenario)], partial(_play, library, each.folder)) for each in runs]
    ended, due = {}, 0
    with closing(play_here(jobs, workers)) as finished:
        for done, (index, played) in enumerate(finished, 1):
            if isinstance(played, InputError):
                raise played
            ended[index] = (
                broken(runs[index].drawn(), HilError(played.message)) if isinstance(played, Crash) else played
            )
            if progress:
                progress(done / len(runs))
            while due in ended:
                yield ended.pop(due)
                due += 1


def _play(library: Taught, out: Path | None, scenario: Scenario) -> Result | InputError:
    try:
        return replace(run(scenario, library=library, out=out, traces=False), traces=None)
    except InputError as error:  # it ends the suite, where any other failure breaks one run
        return error


@checked
def compare(
    old: Results,
    new: Results,
    *,
    margin: float | Mapping[str, float] | None = None,
    junit: str | Path | None = None,
    markdown: str | Path | None = None,
    report: str | Path | None = None,
) -> Comparison:
    """Return whether the `new` results are worse than the `old`, paired by scenario and seed.

    Each is results, a file of their JSON, or a folder that kept them. `margin` is the change that is
    tolerated in every metric, or in those that it names, as in `{"missed": 0.5, "*latency*": 0.02}`.
    """
    with comparison_files(junit, markdown, report) as write:
        before, after = _runs("old", old), _runs("new", new)
        given = {} if margin is None else margin if isinstance(margin, Mapping) else {"*": margin}
        appliances = {name for own in before.values() for each in own.values() for name in each.appliances}
        comparison = compare_runs(before, after, check_margins(given, appliances))
        write(comparison)
    return comparison


def _runs(parameter: str, given: Results) -> Runs:
    if isinstance(given, str | Path):
        return by_scenario(read_results(Path(given)), given)
    results = list(given) if isinstance(given, Iterable) else [given]
    if not results or not all(isinstance(each, AnyResult) for each in results):
        raise InputError(f"`{parameter}` should be results of `hil.run` or `hil.run_suite`, or their path")
    return by_scenario(results, f"`{parameter}`")
