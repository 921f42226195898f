"""Learning a home from a meter table, disaggregating one, and surveying one that has no submeters."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np
from pydantic import ValidationError

from hil.api.arguments import Plugins, TableOptions, as_home, as_sinks, offering, table_layout
from hil.api.checking import checked
from hil.errors import InputError, option
from hil.formats.headings import words
from hil.formats.home_model import HOME_MODEL, StoredHome, write_home_model
from hil.formats.in_memory import name_of
from hil.formats.meters.layout import TableLayout
from hil.formats.meters.reading import AnyTable, read_table
from hil.formats.meters.resampling import at_period
from hil.formats.meters.split import Split, split_rows
from hil.formats.meters.writing import write_in_pieces, write_table
from hil.formats.outputs import check_estimates, check_out, claim_report
from hil.formats.validation_messages import explain
from hil.graph import run_graph
from hil.messages import Event, Events, Floats, Readings, Usage
from hil.nilm.homes.fingerprint import NEW_EXPORT, Fingerprint
from hil.nilm.homes.household import BELOW_ZERO, Household, exports
from hil.nilm.homes.loads import COARSEST_PERIOD, kwh, recurring_loads, usage_of
from hil.nilm.homes.protocols import read_whole
from hil.nilm.homes.switchings import base_load, switchings
from hil.pipeline import methods
from hil.pipeline.chain import Pipeline
from hil.pipeline.plugins.source import Plugin
from hil.pipeline.settings import MethodChoice, PipelineSettings
from hil.protocols import Sink
from hil.runs.learning import part_of
from hil.scoring.diagnosis import why_not_learned
from hil.scoring.energy import score_usage
from hil.scoring.homes import OTHER, Disaggregation, SubmeterComparison, Survey, Training
from hil.sinks.collectors import EstimateCollector, Progress, ProgressReporter
from hil.sinks.traces import TraceCollector
from hil.sources.playback import Playback
from hil.wall_clock import WallClock

_FEWEST_READINGS = 100
_PIECE = 200_000  # readings whose loads are worked out at a time


@checked
def train(
    table: AnyTable,
    out: str | Path | None = None,
    *,
    method: str | None = None,
    set: Mapping[str, object] | None = None,
    plugin: Plugins = None,
    split: Split | None = None,
    period: float | None = None,
    progress: Progress | None = None,
    **layout: Unpack[TableOptions],
) -> Training:
    """Learn a home from a meter table with submeters, and return its model, which `out` keeps.

    It is scored on held-out readings, by a model that learned only from the others: every fourth day, or
    the last share that `split` gives, or those from its time on. The final model learns from all.
    """
    path, kept = name_of(table, "table"), None if out is None else Path(out)
    read_as, choice = table_layout(path, layout), _method(method, set or {}, plugin)
    if kept:
        check_out(kept, HOME_MODEL, table=path)
    if period is not None and not 0 < period < np.inf:
        raise InputError(f"{option('period')} should be above 0 seconds, not {period:g}")
    read = read_table(table, read_as)
    period = period or read.household.mains.period
    household, notes = at_period(path, read.household, period, option("period"))
    names, mains, notes = household.appliances, household.mains, read.notes + notes
    if not names:
        raise InputError(
            f"{path}: has no submeter columns to learn from; `hil detect` needs none"
            + "".join(f"\n{note}" for note in notes)
        )
    if taken := {OTHER, "time"}.intersection(names):
        raise InputError(
            f"{path}: no appliance can be named {min(taken)!r}, which is a column of the results; "
            f"rename it, or leave it out with {option('appliances')}"
        )
    if len(mains) < _FEWEST_READINGS:
        raise InputError(f"{path}: training needs {_FEWEST_READINGS} readings or more, not {len(mains)}")
    rows, tell = split_rows(household, split), progress or (lambda share: None)
    learning, held_out = household[rows[0]], household[rows[1]]
    trial = methods.train(choice, learning, part_of(tell, 0, 0.4))
    estimated = read_whole((trial := trial.for_file()).start(), held_out.mains).watts
    model = methods.train(choice, household, part_of(tell, 0.45, 1))
    home = StoredHome(model, Fingerprint.of(mains))
    if kept:
        write_home_model(kept, home)
    scores = score_usage(held_out.watts, estimated, names, model.stage_watts)
    if trial.offline and not choice.plugin:
        streamed = read_whole(replace(trial, offline=False).start(), held_out.mains).watts
        if share := score_usage(held_out.watts, streamed, names, model.stage_watts).overall.energy_accuracy:
            notes += (f"The scores are of a whole file. Streaming, the energy accuracy is {share:.3f}.",)
    if split is not None:
        notes += (f"Held out: the last {len(held_out.mains):,} of {len(mains):,} readings.",)
    obstacles = {
        name: reason
        for column, name in enumerate(names)
        if (reason := why_not_learned(household, column, estimated, scores.appliances[name], rows))
    }
    return Training(
        *(path, read.understood, notes, mains.period, kwh(mains.watts, mains.period)),
        out=kept,
        model=home,
        method=choice.name,
        stage_watts=dict(zip(names, model.stage_watts, strict=True)),
        comparison=SubmeterComparison.of(household, scores),
        obstacles=obstacles,
    )


@checked
def disaggregate(
    table: AnyTable,
    model: str | Path | StoredHome,
    *,
    plugin: Plugins = None,
    out: str | Path | None = None,
    sinks: Iterable[Sink] = (),
    report: str | Path | None = None,
    streaming: bool = False,
    force: bool = False,
    progress: Progress | None = None,
    **layout: Unpack[TableOptions],
) -> Disaggregation:
    """Return the watts of each appliance in a table's mains, scored against any submeters.

    The method looks as far ahead as it can, or with `streaming` five readings, as a monitor does. A model
    that plainly does not fit the home is refused, unless `force` is true. `report` names an HTML file.
    """
    path, kept = name_of(table, "table"), None if out is None else Path(out)
    read_as = table_layout(path, layout)
    page = claim_report(report)
    if kept:
        check_estimates(kept, page, table=path, model=model)
    with offering(plugin) as plugins:
        home = as_home("model", model, _methods(plugins))
    names, levels = home.model.appliances, home.model.stage_watts
    read = read_table(table, read_as, lambda appliance: words(appliance) in map(words, names), names)
    household, notes = at_period(path, read.household, home.model.period, "the model")
    household, mains = _as_model_names(household, names), household.mains
    notes = read.notes + notes
    notes += home.model.notes() + _check_fit(path, Fingerprint.of(mains), home.fingerprint, force)
    learned = home.model if streaming else home.model.for_file()
    if home.method == "boosted" and not (streaming or learned.offline):
        notes += ("This model only streams. Train it again, and it will use the whole file and err less.",)
    metered = tuple(name for name in names if name in household.appliances)
    true = _columns(household.watts, household.appliances, metered)
    truth = Usage(
        mains.time, home.model.period, metered, true, ((true > 0) | (true < BELOW_ZERO)).view(np.int8)
    )
    collector = EstimateCollector(mains, names, max(map(len, levels)))
    traces = TraceCollector(clock=WallClock.of_table(household.clock, mains.time[0]))
    run_graph(
        Playback.of_readings(replace(mains, period=home.model.period), [truth]),
        Pipeline(PipelineSettings(), learned),
        [collector, ProgressReporter(progress), *([traces] if page else []), *as_sinks(sinks)],
    )
    estimate = collector.estimate
    columns = {**dict(zip(names, estimate.watts.T, strict=True)), OTHER: estimate.other}
    if kept:
        write_table(kept, estimate.time, columns, household.clock)
    own_levels = [levels[names.index(name)] for name in metered]
    scores = score_usage(true, _columns(estimate.watts, names, metered), metered, own_levels)
    compared = {}
    for name, known in zip(metered, ~np.isnan(true.T), strict=True):
        if abs(kwh(columns[name][~known], mains.period)) >= 0.005 or known.mean() < 0.99:
            compared[name] = kwh(columns[name][known], mains.period)
            notes += (
                f"The submeter of {name} has {known.sum():,} of {len(known):,} readings. Compare its kWh "
                f"with the estimate for those, {compared[name]:z,.2f}.",
            )
    if unscored := [name for name in household.appliances if name not in names]:
        notes += (f"Not scored, since the model does not know them: {', '.join(unscored)}.",)
    result = Disaggregation(
        *(path, read.understood, notes, mains.period, kwh(mains.watts, mains.period)),
        out=kept,
        method=home.method,
        streaming=not learned.offline,
        estimate=estimate,
        kwh={name: kwh(watts, mains.period) for name, watts in columns.items()},
        comparison=SubmeterComparison.of(Household(mains, metered, true), scores) if metered else None,
        compared_kwh=compared,
        traces=traces.traces() if page else None,
        clock=household.clock,
    )
    if page:
        from hil.report.html.runs import write_home  # it would slow every other start

        write_home(page, result)
    return result


def survey(
    given: AnyTable, layout: TableLayout, out: Path | None, page: Path | None, sinks: Sequence[Sink]
) -> Survey:
    """Return what the mains alone shows of a home, and write its loads' watts to `out`, and its `page`."""
    path, table = name_of(given, "table"), read_table(given, layout, lambda appliance: False)
    mains, clock = table.household.mains, table.household.clock
    traces = TraceCollector(clock=WallClock.of_table(clock, mains.time[0]))
    run_graph(Playback.of_readings(mains), Pipeline(PipelineSettings()), [traces, *sinks])
    base, fine = base_load(mains), mains.period <= COARSEST_PERIOD
    loads = recurring_loads(mains) if fine else {}
    # The base load also runs while generation hides it.
    beneath = np.full(len(mains), base) if exports(mains.watts) else np.minimum(mains.watts, base)
    named = {f"load {number}": runs for number, runs in enumerate(loads.values(), 1)}

    def columns_of(rows: slice) -> dict[str, Floats]:
        usage = usage_of(named, mains[rows])
        columns = {"base load": beneath[rows], **dict(zip(named, usage.watts.T, strict=True))}
        return columns | {OTHER: mains.watts[rows] - sum(columns.values())}

    for start in range(0, len(mains), _PIECE):
        traces.add_estimate(usage_of(named, mains[start : start + _PIECE]))
    if out:
        write_in_pieces(out, mains.time, columns_of, clock)
    result = Survey(
        *(path, table.understood, table.notes, mains.period, kwh(mains.watts, mains.period)),
        base_watts=base,
        base_kwh=kwh(beneath, mains.period),
        loads=tuple(loads) if fine else None,
        events=Events(_events(mains) if fine else ()),
        traces=traces.traces(),
        clock=clock,
    )
    if page:
        from hil.report.html.runs import write_home

        write_home(page, result)
    return result


def _columns(watts: Floats, names: tuple[str, ...], wanted: tuple[str, ...]) -> Floats:
    return watts if wanted == names else watts[:, [*map(names.index, wanted)]]


def _events(mains: Readings) -> Iterator[Event]:
    steps = switchings(mains)
    known = mains.time[steps.after] + mains.period
    for time, watts, at in zip(steps.time.tolist(), steps.watts.tolist(), known.tolist(), strict=True):
        yield Event(time, "on" if watts > 0 else "off", None, None, 0.0, watts, at, at)


def _method(method: str | None, settings: Mapping[str, object], plugin: Plugins) -> MethodChoice:
    if "name" in settings:
        raise InputError(f"{option('set', 'name')}: choose the method with {option('method')}")
    try:
        with offering(plugin) as plugins:
            _methods(plugins)
            choice = MethodChoice.model_validate({**({} if method is None else {"name": method}), **settings})
    except ValidationError as error:
        mistakes = explain(error.errors(), MethodChoice)
        lines = (f"{option('set', place[0])}: {message}" if place else message for place, message in mistakes)
        raise InputError("\n".join(lines)) from error
    if choice.passed_over:
        raise InputError(f"{choice.passed_over[0]} would not run, since {option('method', method)} is hil's")
    if choice.plugin:
        methods.require_storing(choice.plugin)
    return choice


def _methods(plugins: Sequence[Plugin]) -> Sequence[Plugin]:
    """Return the plug-ins, unless one of their files has no method for meter data."""
    with_method = {each.source for each in plugins if each.role == "method"}
    if strays := [each for each in plugins if each.source not in with_method]:
        raise InputError(f"a meter table needs a class with the method `estimate`, not the {strays[0]}")
    return plugins


def _as_model_names(household: Household, known: tuple[str, ...]) -> Household:
    """Rename `Washing Machine` to the model's `washing_machine`, and so on, where that leaves no doubt."""
    names = household.appliances

    def renamed(name: str) -> str:
        ours, theirs = ([one for one in side if words(one) == words(name)] for side in (known, names))
        return ours[0] if len(ours) == len(theirs) == 1 else name

    return replace(household, appliances=tuple(map(renamed, names)))


def _check_fit(path: Path, seen: Fingerprint, home: Fingerprint, force: bool) -> tuple[str, ...]:
    def described(fingerprint: Fingerprint) -> str:
        steps = ", ".join(f"{watts:,.0f} W" for watts in fingerprint.typical_steps())
        return f"a base load of {fingerprint.base_watts:,.0f} W and typical steps of {steps}"

    if seen.is_thousandth_of(home):
        misfit = (
            f"the mains averages {seen.mean_watts:.3g} W, and the model's home {home.mean_watts:,.0f} W: "
            "the values are probably kW"
        )
        remedy = f"say so with {option('unit', 'kW')}"
    elif seen.is_foreign_to(home):
        misfit = (
            f"the model does not fit this home, which has {described(seen)}; its own had {described(home)}"
        )
        remedy = (
            "another season or a new large load can look so too\n"
            "train a model on this home, or use `hil detect`, which needs none"
        )
    elif seen.has_new_export(home):
        misfit, remedy = NEW_EXPORT, "train a model on days with export"
    elif seen.is_comparable_with(home):
        return ()
    else:
        return ("Not checked against the model's home: that takes two lived-in days of whole mains.",)
    if not force:
        raise InputError(f"{path}: {misfit}\n{remedy}; {option('force')} goes on anyway")
    return (f"Do not trust these figures: {misfit}.",)
