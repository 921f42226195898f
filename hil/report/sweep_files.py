"""A sweep as JSON and CSV."""

import csv
from dataclasses import asdict, replace
from pathlib import Path

from pydantic import TypeAdapter

from hil.experiments.sweep.result import Combination, MeanEstimate, Sweep
from hil.formats.atomic import remove_abandoned_drafts, replacing, replacing_together
from hil.formats.delimited import as_text
from hil.formats.outputs import OutputFolder, StoredFormat, digest
from hil.report.html.sweeps import write_sweep
from hil.scoring.metrics import METRICS

_FORMAT = StoredFormat("hil-sweep", 1, "sweep", "hil sweep", "sweep again")
SWEEP = "sweep.json"
_FOLDER = OutputFolder(SWEEP, _FORMAT.kind)
_RUNS, _REPORT = "runs.csv", "report.html"


def check_free(folder: Path) -> None:
    """Refuse a folder in which a sweep would replace what is not its own."""
    _FOLDER.claim(folder, (_RUNS, _REPORT))
    remove_abandoned_drafts(folder / "runs")


def combination_record(combination: Combination) -> dict[str, object]:
    expect = {metric: limit.model_dump() for metric, limit in combination.expect.items()}
    runs = [{key: own for key, own in vars(run).items() if key != "outcomes"} for run in combination.runs]
    return asdict(replace(combination, runs=())) | {"runs": runs, "expect": expect}


def read_sweep(path: Path) -> Sweep:
    with _FORMAT.validating(path):
        sweep = TypeAdapter(Sweep).validate_python(_FORMAT.read(path))
    unmeasured = dict.fromkeys(
        METRICS, MeanEstimate(None, None, None, 0, len(sweep.seeds))
    )  # by the first release
    return replace(
        sweep,
        combinations=tuple(
            replace(each, estimates=unmeasured | dict(each.estimates)) for each in sweep.combinations
        ),
    )


def keep_sweep(folder: Path, sweep: Sweep) -> None:
    content = {
        "scenario": sweep.scenario,
        "verdict": sweep.verdict,
        "varied": sweep.varied,
        "fixed": sweep.fixed,
        "seeds": sweep.seeds,
        "combinations": list(map(combination_record, sweep.combinations)),
    }
    with replacing_together(folder, _FOLDER.index) as drafts:
        _write_runs(drafts / _RUNS, sweep)
        write_sweep(drafts / _REPORT, sweep)
        files = {name: digest(drafts / name) for name in (_RUNS, _REPORT)}
        _FORMAT.write(drafts / _FOLDER.index, content | {"files": files})


def _write_runs(path: Path, sweep: Sweep) -> None:
    with (
        replacing(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        columns = sweep.columns()
        for row in (columns.keys(), *zip(*columns.values(), strict=True)):
            csv.writer(file).writerow(as_text(cell) if isinstance(cell, str) else cell for cell in row)
