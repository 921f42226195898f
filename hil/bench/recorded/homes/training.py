"""Learns a home from a meter table with submeters."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from hil.bench.recorded.homes.obstacles import obstacle
from hil.bench.recorded.homes.preparing import at_period, check_out
from hil.bench.recorded.homes.results import OTHER, Comparison, Training
from hil.bench.scoring.usage import score_usage
from hil.errors import InputError
from hil.files.home_model import HOME_MODEL, StoredHome, write_home_model
from hil.files.tables import TableLayout, read_table
from hil.files.wording import explain
from hil.nilm.homes.fingerprint import Fingerprint
from hil.nilm.homes.loads import kwh
from hil.pipeline.methods import METHODS, MethodChoice

_FEWEST_READINGS = 100


def train(
    path: Path,
    out: Path,
    layout: TableLayout,
    method: str | None,
    settings: Mapping[str, object],
    period: float | None,
    progress: Callable[[float], None] | None,
) -> Training:
    choice = _choose(method, settings)
    check_out(out, HOME_MODEL, table=path)
    if period is not None and not 0 < period < np.inf:
        raise InputError(f"--period should be above 0 seconds, not {period:g}")
    table = read_table(path, layout)
    household, notes = at_period(path, table.household, period or table.household.mains.period, "--period")
    names, mains = household.appliances, household.mains
    if not names:
        raise InputError(f"{path}: has no submeter columns to learn from; `hil detect` needs none")
    if taken := {OTHER, "time"}.intersection(names):
        raise InputError(
            f"{path}: no appliance can be named {min(taken)!r}, which is a column of the results; "
            "rename it, or leave it out with --appliances"
        )
    if len(mains) < _FEWEST_READINGS:
        raise InputError(f"{path}: training needs {_FEWEST_READINGS} readings or more, not {len(mains)}")
    trained = choice.train(household, progress)
    model, estimated = trained.model, trained.held_out.watts
    write_home_model(out, StoredHome(choice.name, model, Fingerprint.of(mains)))
    scores = score_usage(household.watts[household.split()[1]], estimated, names, model.stage_watts)
    obstacles = {
        name: reason
        for column, name in enumerate(names)
        if (reason := obstacle(household, column, estimated, scores.appliances[name]))
    }
    return Training(
        *(path, table.understood, notes, mains.period, kwh(mains.watts, mains.period)),
        out=out,
        method=choice.name,
        stage_watts=dict(zip(names, model.stage_watts, strict=True)),
        comparison=Comparison.of(household, scores),
        obstacles=obstacles,
    )


def _choose(method: str | None, settings: Mapping[str, object]) -> MethodChoice:
    if "name" in settings:
        raise InputError("--set name: choose the method with --method")
    try:
        return MethodChoice.model_validate({"name": METHODS[0] if method is None else method, **settings})
    except ValidationError as error:
        mistakes = explain(error.errors(), MethodChoice)
        lines = (f"--set {place[0]}: {message}" if place else message for place, message in mistakes)
        raise InputError("\n".join(lines)) from error
