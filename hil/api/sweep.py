"""Sweeping a scenario's settings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from hil.api.arguments import Plugins, listed_plugins
from hil.api.checking import checked
from hil.api.scenarios import one_scenario
from hil.errors import InputError, option
from hil.experiments.pool import Finished, Job, play_here
from hil.experiments.suite import check_size
from hil.experiments.sweep.execution import run_sweep
from hil.experiments.sweep.plan import plan_sweep
from hil.experiments.sweep.result import Sweep
from hil.report.sweep_files import check_free, keep_sweep
from hil.scenario.loading import AnyScenario
from hil.sinks.collectors import Progress

SEEDS = 5


@checked
def sweep(
    scenario: AnyScenario,
    *,
    vary: Mapping[str, Iterable[object]] | None = None,
    seeds: int = SEEDS,
    set: Mapping[str, object] | None = None,
    plugin: Plugins = None,
    out: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """Play every combination of `vary`, as in `{"sensor.snr_db": [40, 20]}`, on the same `seeds` seeds.

    Runs are kept in `out` as they end, and those already there are not played again.
    """
    load_one = partial(one_scenario, scenario, None, plugin=listed_plugins(plugin))
    play_jobs = job_player(workers, scheduler)
    folder = None if out is None else Path(out)
    if folder:
        check_free(folder)
    result = run_sweep(plan_sweep(load_one, vary or {}, set or {}, seeds), play_jobs, folder, progress)
    if folder:
        keep_sweep(folder, result)
    return result


def job_player(workers: int | None, scheduler: str | None) -> Callable[[Sequence[Job]], Finished]:
    if scheduler is None:
        check_size(1, 1, workers)
        return partial(play_here, workers=workers)
    if workers is not None:
        raise InputError(
            f"{option('workers')} is for this computer; with {option('scheduler')}, the cluster decides"
        )
    from hil.experiments.sweep.cluster import play_on_cluster

    return partial(play_on_cluster, address=scheduler)
