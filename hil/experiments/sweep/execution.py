"""Plays the runs of a sweep that its folder does not hold yet, and sums them up."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile

from pydantic import TypeAdapter, ValidationError

from hil.errors import InputError
from hil.experiments.packing import code_fingerprint, fingerprint, pack
from hil.experiments.pool import Crash, Finished, Job
from hil.experiments.sweep.plan import SweepPlan
from hil.experiments.sweep.result import Combination, Sweep, SweepRun, averaged, estimate, pass_rate
from hil.formats.atomic import writing
from hil.formats.outputs import StoredFormat
from hil.runs.play import play
from hil.scenario.loading import Scenario
from hil.scoring.metrics import METRICS
from hil.scoring.paired import changes

_FORMAT = StoredFormat("hil-sweep-run", 1, "sweep's run", "hil sweep", "sweep again")
_LATER_METRICS = ("named_recall", "worst_energy_accuracy")  # the first release stored none of these


class Store:
    """Finished runs, a file each, from which a sweep resumes."""

    def __init__(self, out: Path) -> None:
        self._folder = out / "runs"
        self._runs = TypeAdapter(SweepRun)
        with writing(out):
            self._folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=self._folder).close()  # refused now, not after the first run

    def find(self, fingerprint: str, seed: int) -> SweepRun | None:
        """Return a stored run, or None. A damaged file counts as none, so its run is played again."""
        if not (path := self._path(fingerprint, seed)).exists():
            return None
        fault = f"{path}: the sweep's run is damaged"
        try:
            document = _FORMAT.read(path)
            run = self._runs.validate_json(json.dumps(document), strict=True)
            metrics = dict.fromkeys(_LATER_METRICS) | document["metrics"]  # in `run`, counts became floats
            if metrics.keys() >= set(METRICS):
                return replace(run, metrics=metrics, appliances=document.get("appliances", {}))
        except InputError as error:
            fault = str(error)
        except ValidationError:
            pass
        logging.getLogger(__name__).warning("%s. It is played again.", fault)
        return None

    def keep(self, fingerprint: str, run: SweepRun) -> None:
        """Store a run, unless it broke: the cause may be gone next time."""
        if not run.error:
            _FORMAT.write(self._path(fingerprint, run.seed), asdict(run))

    def _path(self, fingerprint: str, seed: int) -> Path:
        return self._folder / f"{fingerprint}-{seed}.json"


def run_sweep(
    plan: SweepPlan,
    play_jobs: Callable[[Sequence[Job]], Finished],
    out: Path | None,
    progress: Callable[[float], None] | None,
) -> Sweep:
    """Return the sweep of a plan. `play_jobs` plays its runs in a pool or on a cluster."""
    scenarios = [scenario for _, scenario in plan.combinations]
    places = [(number, seed) for seed in plan.seeds for number in range(len(scenarios))]
    store = Store(out) if out else None
    code = code_fingerprint() if store else ""
    fingerprints = [fingerprint(scenario, code) for scenario in scenarios if store]
    runs = {(n, seed): run for n, seed in places if store and (run := store.find(fingerprints[n], seed))}
    resumed = len(runs)

    if missing := [place for place in places if place not in runs]:
        packed = [pack(scenario) for scenario in scenarios]
        jobs = [Job(seed, packed[number], play_run) for number, seed in missing]
        with closing(play_jobs(jobs)) as finished:
            for index, played in finished:
                number, seed = missing[index]
                run = SweepRun.broken(seed, played.message) if isinstance(played, Crash) else played
                runs[number, seed] = run
                if store:
                    store.keep(fingerprints[number], run)
                if progress:
                    progress(len(runs) / len(places))

    pipelines = [scenario.settings.pipeline for scenario in scenarios]
    credits = [pipeline.notes(pipelines) for pipeline in pipelines]
    runs = {
        (n, seed): replace(
            run, notes=(*credits[n], *run.notes), command=scenarios[n].provenance.command(seed)
        )
        for (n, seed), run in runs.items()
    }
    measured = (name for place in places for name in runs[place].by_name)
    expected = (name for scenario in scenarios for name in scenario.settings.expect)
    metrics = list(dict.fromkeys(chain(METRICS, measured, expected)))
    combinations = [
        _sum_up(values, scenario, metrics, tuple(runs[number, seed] for seed in plan.seeds))
        for number, (values, scenario) in enumerate(plan.combinations)
    ]
    return Sweep(
        scenarios[0].name, plan.varied, plan.fixed, plan.seeds, tuple(_compared(combinations)), resumed
    )


def play_run(scenario: Scenario) -> SweepRun:
    result = play(scenario)
    unmet = tuple(check.metric for check in result.checks if not (check.passed or result.error))
    credits = scenario.settings.pipeline.notes()  # the sweep gives these, since it knows every combination
    notes = tuple(note for note in result.notes if note not in credits)
    facts = result.seed, result.verdict, result.metrics, unmet, notes, result.error
    return SweepRun(*facts, result.appliances, result.outcomes)


def _compared(combinations: Sequence[Combination]) -> Iterator[Combination]:
    """Yield each with its changes from the first: the first of its signal, if the pipeline is varied."""
    firsts: dict[str, int] = {}
    for number, each in enumerate(combinations):
        signal = [value for key, value in each.values.items() if key.partition(".")[0] != "pipeline"]
        baseline = firsts.setdefault(repr(signal) if len(signal) < len(each.values) else "", number)
        runs = zip(combinations[baseline].runs, each.runs, strict=True)
        pairs = [(old, new) for old, new in runs if not (old.error or new.error)]
        yield (
            each if baseline == number else replace(each, baseline=baseline, changes=changes({"": pairs}, {}))
        )


def _sum_up(
    values: Mapping[str, object], scenario: Scenario, metrics: Sequence[str], runs: tuple[SweepRun, ...]
) -> Combination:
    measured = [run.by_name for run in runs]
    estimates = {
        metric: estimate(metric, [averaged(metric, own) for own in measured], runs) for metric in metrics
    }
    passed = sum(run.verdict == "pass" for run in runs)
    return Combination(values, runs, estimates, pass_rate(passed, len(runs)), scenario.settings.expect)
