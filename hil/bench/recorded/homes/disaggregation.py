"""Reads a meter table with a home's model."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from hil.bench.recorded.homes.preparing import at_period, check_out
from hil.bench.recorded.homes.results import OTHER, Comparison, Disaggregation, traces_of
from hil.bench.scoring.usage import score_usage
from hil.errors import InputError
from hil.files.home_model import read_home_model
from hil.files.outputs import OutputKind
from hil.files.tables import TableLayout, read_table, write_table
from hil.files.tables.headings import words
from hil.nilm.homes.fingerprint import Fingerprint
from hil.nilm.homes.household import Household
from hil.nilm.homes.loads import kwh
from hil.nilm.homes.streaming import read_whole

# A table of measurements may end in `other` too, but it has the mains.
_ESTIMATES = OutputKind(
    "an output of `hil disaggregate`", rb"(?![^\n]*,(?i:mains|aggregate|total),)time,[^\n]*,other\n"
)


def disaggregate(
    path: Path,
    model_path: Path,
    out: Path | None,
    layout: TableLayout,
    force: bool,
    progress: Callable[[float], None] | None,
    traced: bool = False,
) -> Disaggregation:
    if out:
        check_out(out, _ESTIMATES, table=path, model=model_path)
    home = read_home_model(model_path)
    model, table = home.model, read_table(path, layout)
    household, notes = at_period(path, table.household, model.period, "the model")
    household, mains = _as_model_names(household, model.appliances), household.mains
    notes += _check_fit(path, Fingerprint.of(mains), home.fingerprint, force)
    estimate = read_whole(model.start(), replace(mains, period=model.period), progress)
    estimate = replace(estimate, period=mains.period)
    columns = {**dict(zip(model.appliances, estimate.watts.T, strict=True)), OTHER: estimate.other}
    if out:
        write_table(out, estimate.time, columns, table.clock)
    comparison = None
    if metered := [name for name in model.appliances if name in household.appliances]:
        true = household.watts[:, [household.appliances.index(name) for name in metered]]
        own = [model.appliances.index(name) for name in metered]
        scores = score_usage(true, estimate.watts[:, own], metered, [model.stage_watts[k] for k in own])
        comparison = Comparison.of(Household(mains, tuple(metered), true), scores)
    if strangers := [name for name in household.appliances if name not in model.appliances]:
        notes += (f"Not scored, since the model does not know them: {', '.join(strangers)}.",)
    return Disaggregation(
        *(path, table.understood, notes, mains.period, kwh(mains.watts, mains.period)),
        out=out,
        method=home.method,
        estimate=estimate,
        kwh={name: kwh(watts, mains.period) for name, watts in columns.items()},
        comparison=comparison,
        traces=traces_of(household, estimate) if traced else None,
        clock=table.clock,
    )


def _as_model_names(household: Household, known: tuple[str, ...]) -> Household:
    """`Washing Machine` is the model's `washing_machine`, where that leaves no doubt."""
    names = household.appliances

    def renamed(name: str) -> str:
        ours, theirs = ([one for one in side if words(one) == words(name)] for side in (known, names))
        return ours[0] if len(ours) == len(theirs) == 1 else name

    return replace(household, appliances=tuple(map(renamed, names)))


def _check_fit(path: Path, seen: Fingerprint, home: Fingerprint, force: bool) -> tuple[str, ...]:
    def habits(fingerprint: Fingerprint) -> str:
        steps = ", ".join(f"{watts:,.0f} W" for watts in fingerprint.typical_steps())
        return f"a base load of {fingerprint.base_watts:,.0f} W and typical steps of {steps}"

    if seen.is_thousandth_of(home):
        misfit = (
            f"the mains averages {seen.mean_watts:.3g} W, and the model's home {home.mean_watts:,.0f} W: "
            "the values are probably kW"
        )
        remedy = "say so with --unit kW"
    elif seen.is_foreign_to(home):
        misfit = f"the model does not fit this home, which has {habits(seen)}; its own had {habits(home)}"
        remedy = "train a model on this home, or use `hil detect`, which needs none"
    elif seen.is_comparable_with(home):
        return ()
    else:
        return ("Not checked against the model's home: that takes two lived-in days of whole mains.",)
    if not force:
        raise InputError(f"{path}: {misfit}\n{remedy}; --force goes on anyway")
    return (f"Do not trust these figures: {misfit}.",)
