"""Sweeping a scenario's settings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hil.api.arguments import Plugins
from hil.api.scenarios import load, run
from hil.errors import InputError

if TYPE_CHECKING:
    from hil.bench.scenarios.loading import Scenario
    from hil.bench.sweeps.pool import Finished
    from hil.bench.sweeps.result import Sweep
    from hil.bench.sweeps.worker import Job

SEEDS = 5


def sweep(
    scenario: str | Path,
    *,
    vary: Mapping[str, Iterable[object]] | None = None,
    seeds: int = SEEDS,
    set: Mapping[str, object] | None = None,
    plugin: Plugins = None,
    out: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[float], None] | None = None,
) -> Sweep:
    """Play every combination of `vary`, as in `{"sensor.snr_db": [40, 20]}`, on the same `seeds` seeds.

    Runs are kept in `out` as they end, and those already there are not played again.
    """
    from hil.bench.sweeps.conduct import conduct
    from hil.bench.sweeps.plan import plan_sweep
    from hil.report.sweep_files import check_free, keep_sweep

    def load_one(overrides: Mapping[str, object]) -> Scenario:
        loaded, *others = load(scenario, set=overrides, plugin=plugin)
        if others:
            raise InputError(f"{scenario} holds several scenarios, and a sweep takes one")
        return loaded

    spread = _spread(workers, scheduler)
    folder = None if out is None else Path(out)
    if folder:
        check_free(folder)
    result = conduct(plan_sweep(load_one, vary or {}, set or {}, seeds), run, spread, folder, progress)
    if folder:
        keep_sweep(folder, result)
    return result


def _spread(workers: int | None, scheduler: str | None) -> Callable[[Sequence[Job]], Finished]:
    from hil.bench.sweeps.pool import cores, play_here

    if scheduler is None:
        if workers is not None and workers < 1:
            raise InputError("--workers should be at least 1")
        return partial(play_here, workers=workers or cores())
    if workers is not None:
        raise InputError("--workers is for this computer; with --scheduler, the cluster decides")
    from hil.bench.sweeps.cluster import play_on_cluster

    return partial(play_on_cluster, address=scheduler)
