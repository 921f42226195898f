"""Makes one household of a meter file's columns: in watts, on the clock of the mains."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError, option
from hil.formats.headings import split_unit
from hil.formats.meters import hourly, plausibility, spans, units
from hil.formats.meters.columns import FLOWS, choose
from hil.formats.meters.counters import counter_spans
from hil.formats.meters.headings import is_apparent, role, stated_unit, unit_size
from hil.formats.meters.layout import ColumnGroup, MeterFile, MeterTable, Negative, TableLayout
from hil.formats.meters.running_only import Submeter, running_spans
from hil.messages import Floats, Readings
from hil.nilm.homes.household import DAY, Household, exports
from hil.nilm.homes.loads import kwh

_STRAY_CODES = 1e-4  # the share of the mains' readings that may be error codes without stopping a command


class Assembly:
    """The reading of one file. A faulty submeter stops it if the caller `uses` it, and else is left out."""

    def __init__(
        self, file: MeterFile, layout: TableLayout, uses: Callable[[str], bool], known: Sequence[str]
    ) -> None:
        self._file, self._layout, self._uses = file, layout, uses
        self._columns = columns = choose(file, layout, known)
        self._submeters, self._unused = dict(columns.appliances), list(columns.unused)
        self._first, *others = sorted(columns.mains, key=lambda name: role(name) in FLOWS)
        self._flows = [name for name in others if role(name) in FLOWS or columns.mains[name] < 0]
        self._parts = [name for name in columns.mains if name not in self._flows]
        self._names = [self._first, *others, *columns.appliances, *filter(None, [columns.current])]
        self._unit: dict[str, str] = {}
        self._notes: list[str] = []
        self._moved = False

    def table(self) -> MeterTable:
        columns, layout = self._columns, self._layout
        groups = self._file.read(self._names)
        until = max(group.time.max(initial=-np.inf) for group in groups if group.names[0] in columns.mains)
        found: dict[str, tuple[spans.Spans, int]] = {}
        own_rows: list[Submeter] = []
        for group in groups:
            group, sound = self._sound(group)
            found |= self._spans(group, sound, until)
            own_rows += self._with_own_rows(group, sound)
        found |= self._running_spans(own_rows, found)
        self._file = replace(self._file, read=lambda names: [])
        del groups, group, own_rows  # which frees the file's cells
        sold = [name for name in self._flows if self._replaces_import(name, found)]
        counters = len(self._parts) > 1 and all(self._unit[name].endswith("counter") for name in self._parts)
        leading, time = self._clock(
            {name: found[name][0] for name in (self._first, *self._parts, *sold)}, counters
        )
        period = leading.period

        def aligned(name: str) -> Floats:
            own, column = found[name]
            return own.means(column, time, period)

        legs = {name: aligned(name) for name in columns.mains}
        kept = _is_known([legs[name] for name in self._parts], counters)
        for name in sold:
            kept |= abs(legs[name]) > 0
        for name in (name for name in self._flows if role(name) == "export"):
            # Import at rest says nothing of an export that has fallen silent.
            if len((sale := found[name][0]).start) and (sale.held or "counter" in self._unit[name]):
                silent = np.isnan(legs[name]) & (sale.start[0] < time) & (time < sale.start[-1])
                kept &= ~(silent & (sum(abs(legs[part]) for part in self._parts) <= spans.STANDBY_WATTS))
        if not kept.any():
            raise InputError("has no reading of the mains that can be used")
        rows = slice(None) if kept.all() else kept
        legs = {name: sign * self._filled(name, legs[name][rows]) for name, sign in columns.mains.items()}
        if layout.unit is None:
            plausibility.check_level(self._first, _in_words(self._unit[self._first]), legs[self._first])
        watts = {name: aligned(name)[rows] for name in self._submeters}
        shown = self._flows or units.shows_export(list(legs.values()), list(watts.values()))
        negative = layout.negative or ("export" if shown else None)
        checked = (
            own if n in self._flows else units.signed_watts(n, own, negative) for n, own in legs.items()
        )
        mains = np.sum(list(checked), axis=0)
        generation = exports(mains) or any(role(name) in FLOWS for name in self._file.names)
        for name in (name for name in self._submeters if found[name][0].held):
            spanned, column = found[name]
            spanned = replace(spanned, end=np.clip(time[-1] + period, spanned.start, spanned.end))
            spanned = spans.without_silences(spanned, column, time[rows], mains, generation)
            found[name] = spanned, column
            if spanned.faults:
                watts[name] = aligned(name)[rows]
        if not generation and (out := plausibility.mains_outage(mains, watts.values())).any():
            watts = {name: np.where(out, np.nan, own) for name, own in watts.items()}
            self._notes.append(
                f"The mains is 0 W in {out.sum():,} readings in which submeters draw power, as when its "
                "meter is out. The submeters count as missing there."
            )
        for name, own in watts.items():
            with self._blaming(name, partial(plausibility.is_like_power, own, mains)):
                watts[name] = units.signed_watts(name, own, negative, mains)
                plausibility.check_submeter(
                    name, _in_words(self._unit[name]), watts[name], mains, period, generation
                )
        submeters = np.empty((len(mains), len(self._submeters)))
        for column, name in enumerate(self._submeters):
            submeters[:, column] = watts.pop(name)
        amperes = None
        if columns.current:
            plausibility.check_current(columns.current, amperes := aligned(columns.current)[rows], mains)
        readings = Readings(time[rows], period, mains, amperes)
        clock = replace(self._file.clock, zone=self._file.clock.zone or layout.timezone)
        household = Household(readings, tuple(self._submeters.values()), submeters, clock=clock)
        totals = {name: sign * legs[name] for name, sign in columns.mains.items()}
        totals |= zip(self._submeters, submeters.T, strict=True)
        held = [
            f"{part:,.2f} kWh of {kwh(totals[name], period):,.2f} in {name!r}"
            for name, (own, column) in found.items()
            if name in totals and own.held and abs(part := kwh(own.held_joules(column, period), 1)) >= 0.005
        ]
        faults = (f"{name!r} {fault}." for name, (own, _) in found.items() for fault in own.faults)
        notes = (*self._remarks(legs, held), *self._notes, *faults)
        return MeterTable(household, self._understood(household, leading.irregularity, negative), notes)

    def _clock(self, legs: dict[str, spans.Spans], counters: bool) -> tuple[spans.Spans, Floats]:
        """Return the leg that sets the period, and the times at which the mains may have a reading."""
        leading = legs[self._first]
        if not len(leading.start):
            raise InputError(f"{self._first!r} has no readings")
        if leading.held:  # it may idle for most of the time
            leading = max(
                (leg for name, leg in legs.items() if name in self._parts), key=lambda leg: len(leg.start)
            )
        time, period = leading.clock(), leading.period
        for name, leg in legs.items():
            if leg is leading or not len(leg.start):
                continue
            if counters:  # a tariff's counts while the others stand still
                first = leg.start[:1] - (leg.start[0] - time[0]) % period
                other = spans.uneven_spans(first, leg.end[-1:], leg.values, period).clock()
                time = np.union1d(time, other[np.isnan(leading.means(0, other, period))])
            elif leg.period == period:
                shared = np.isin(other := leg.clock(), time)
                if not (shared.all() if name in self._flows else shared.any()):
                    time = np.union1d(time, other[(other - time[0]) % period == 0])
        return leading, time

    def _replaces_import(self, name: str, found: dict[str, tuple[spans.Spans, int]]) -> bool:
        """Return whether a column is export, and import is blank whenever it flows. A counter's is not."""
        if role(name) != "export" or "counter" in self._unit[name]:
            return False
        (own, column), (bought, index) = found[name], found[self._first]
        exporting = own.start[abs(own.values[:, column]) > 0]
        row = bought.start.searchsorted(exporting, "right") - 1
        given = (row >= 0) & (exporting < bought.end[row]) & ~np.isnan(bought.values[row, index])
        return len(exporting) > 0 and not given.any()

    def _understood(self, household: Household, irregular: str, negative: Negative | None) -> str:
        columns, readings = self._columns, household.mains
        terms = " ".join(f"{'-' if sign < 0 else '+'} {name!r}" for name, sign in columns.mains.items())
        said = [
            self._file.form,
            f"{len(readings):,} readings every {readings.period:g} s"
            + (f", from {irregular}" if irregular else ""),
            "each time taken for its interval's end" if self._moved else "",
            _gaps(readings),
            f"mains {terms.removeprefix('+ ')} in {_in_words(self._unit[self._first])}",
            "reversed clamps turned round" if negative == "reversed" else "",
            f"{(readings.watts < 0).sum():,} readings of export" if negative == "export" else "",
            f"current {columns.current!r}" if columns.current else "",
            f"submeters {', '.join(household.appliances)}" if household.appliances else "no submeters",
        ]
        return "; ".join(filter(None, said))

    @contextmanager
    def _blaming(self, name: str, is_like_power: Callable[[], bool] = lambda: True) -> Iterator[None]:
        """Leave a submeter out if the block finds a fault in it that need not stop the command."""
        try:
            yield
        except InputError as error:
            if name not in self._submeters or self._layout.appliances is not None:
                raise
            doubts_mains = isinstance(error, plausibility.MisfitError) and not self._layout.mains
            if not (stated_unit(name) or is_like_power()):
                self._unused.append(name)
            elif doubts_mains or self._uses(self._submeters[name]):
                raise
            else:
                self._notes.append(f"Left out, and not needed here: {str(error).partition(';')[0]}.")
            del self._submeters[name]

    def _with_own_rows(self, group: ColumnGroup, sound: Sequence[str]) -> list[Submeter]:
        """Return the submeter of power or of energy per interval that has these rows to itself, if any."""
        if not group.held or group.hourly or not len(group.time):
            return []
        own = (self._unit[name] for name in sound if name in self._submeters)
        return [Submeter(group, unit, self._file.ends) for unit in own if not unit.endswith("counter")]

    def _running_spans(
        self, submeters: Sequence[Submeter], found: dict[str, tuple[spans.Spans, int]]
    ) -> dict[str, tuple[spans.Spans, int]]:
        """Return the submeters that have rows only while they run, as `_spans` gives them."""

        def mean_watts(time: Floats, period: float) -> Floats:
            legs = {name: found[name][0].means(found[name][1], time, period) for name in self._columns.mains}
            legs |= {name: np.nan_to_num(legs[name]) for name in self._flows}
            return np.asarray(sum(sign * legs[name] for name, sign in self._columns.mains.items()))

        own = running_spans(submeters, found[self._first][0], mean_watts)
        if own:
            self._notes.append(
                f"Read as 0 W between their rows, which they have only while on: {', '.join(own)}."
            )
        return {name: (each, 0) for name, each in own.items()}

    def _sound(self, group: ColumnGroup) -> tuple[ColumnGroup, list[str]]:
        """Return the rows in order and without error codes, and the names of the columns without faults.

        The mains' first column is to be read first.
        """
        if missing := self._layout.missing:
            group = replace(group, values=np.where(np.isin(group.values, missing), np.nan, group.values))
        sound, export = [], self._layout.negative == "export"
        with self._blaming(group.names[0]):
            group = group.ordered()
            for name in group.names:
                if name in self._submeters and self._is_no_reading(name, group.column(name)):
                    self._unused.append(name)
                    del self._submeters[name]
                    continue
                with self._blaming(name):
                    if name in group.faults:
                        raise InputError(group.faults[name])
                    self._unit[name] = self._unit_of(name, group.time, group.column(name))
                    group = self._without_codes(group, name)
                    if self._unit[name].endswith("counter") and not export:
                        units.check_forwards(name, group.column(name), self._unit[name])
                    sound.append(name)
        return group, sound

    def _spans(
        self, group: ColumnGroup, sound: Sequence[str], until: float
    ) -> Iterator[tuple[str, tuple[spans.Spans, int]]]:
        """Yield each sound column's name, with its spans in watts or amperes and its index in them.

        The mains' last row is at the time `until`.
        """
        export = self._layout.negative == "export"
        counters = [name for name in sound if self._unit[name].endswith("counter")]
        intervals = [name for name in sound if self._unit[name].endswith("h")]
        powers = [name for name in sound if name not in counters + intervals]

        def scaled(names: list[str]) -> ColumnGroup:
            own, sizes = group.only(names), [unit_size(self._unit[name]) for name in names]
            # A counter is read at its time, and a last day may itself count.
            if self._file.ends and names[0] not in counters and spans.usual_step(own.time) < DAY:
                own, self._moved = replace(own, time=spans.starts(own.time)), True
            return own if set(sizes) == {1} else replace(own, values=own.values * sizes)

        last = until if group.held and group.names[0] in self._parts else -np.inf
        readings = {name: hourly.counter_readings(scaled([name]), until) for name in counters}
        found = [([name], counter_spans(own, export, last)) for name, own in readings.items()]
        if intervals:
            found.append((intervals, spans.interval_spans(scaled(intervals))))
        if powers:
            found.append((powers, self._power_spans(scaled(powers), until)))
        for names, each in found:
            yield from ((name, (each, column)) for column, name in enumerate(names))

    def _power_spans(self, group: ColumnGroup, until: float) -> spans.Spans:
        submeter, flow = group.names[0] not in self._columns.mains, group.names[0] in self._flows
        spans_of = partial(spans.power_spans, submeter=submeter, may_hold=not flow)
        if not group.held:
            return spans_of(group)
        if not submeter and len(self._columns.mains) > 1:
            spans_of = partial(spans.part_spans, until=until, flow=flow)
        return hourly.power_spans(group, until, submeter, spans_of)

    def _is_no_reading(self, name: str, values: Floats) -> bool:
        return self._layout.appliances is None and not stated_unit(name) and plausibility.is_numbering(values)

    def _unit_of(self, name: str, time: Floats, values: Floats) -> str:
        if name == self._columns.current:
            return "mA" if split_unit(name)[1].lower().startswith("m") else "A"
        first, export = self._unit.get(self._first, ""), self._layout.negative == "export"
        if name in self._submeters or name in self._flows:
            return units.submeter_unit(name, time, values, first)
        if len(values) == 1 and len(self._parts) > 1 and (values == 0).all():  # a phase that is never used
            return first or self._layout.unit or stated_unit(name) or "W"
        if np.isfinite(values).sum() < 2:
            raise InputError("needs at least two readings of the mains")
        if first.endswith("counter") and (stated_unit(name) or "").endswith("h"):
            # A tariff's register may stand still.
            return self._layout.unit or units.submeter_unit(name, time, values, first)
        return self._layout.unit or units.mains_unit(name, time, values, bool(self._submeters), export)

    def _without_codes(self, group: ColumnGroup, name: str) -> ColumnGroup:
        """Return the group with a column's error codes as unknown. The mains may have only a stray one."""
        unit, values = self._unit[name], group.column(name)
        each = unit_size(unit) / (spans.usual_step(group.time) / 3600 if unit.endswith("h") else 1)
        if unit.endswith("counter") or not (codes := plausibility.error_codes(values, each)):
            return group
        coded, listed = np.isin(values, codes), ",".join(f"{code:.10g}" for code in codes[:5])
        found = f"{name!r} holds {listed} in {coded.sum():,} of its rows, like a meter's error code"
        doubtful = min(map(abs, codes)) * each <= plausibility.MOST_WATTS
        if name in self._columns.mains and not doubtful and (coded | np.isnan(values)).all():
            raise InputError(
                f"in {_in_words(unit)}, with rows {spans.usual_step(group.time):g} s apart, {name!r} is "
                f"always over 10 MW; give its unit with {option('unit')}, or head a spreadsheet's day "
                "numbers `Date`"
            )
        if name in self._columns.mains and coded.mean() > (_STRAY_CODES if doubtful else 0.5):
            raise InputError(f"{found}; give {option('missing', listed)} to read such cells as gaps")
        self._notes.append(f"{found}. They are read as missing.")
        return replace(
            group, values=np.where(np.outer(coded, np.equal(group.names, name)), np.nan, group.values)
        )

    def _filled(self, name: str, watts: Floats) -> Floats:
        """Return a leg with zeros for its missing readings, as export often lacks them at night."""
        if not (lacking := np.isnan(watts)).any():
            return watts
        self._notes.append(f"{name!r} counts as 0 in the {lacking.sum():,} readings that lack it.")
        return np.where(lacking, 0, watts)

    def _remarks(self, legs: dict[str, Floats], held: Sequence[str]) -> Iterator[str]:
        if is_apparent(self._first) or "VA" in self._unit[self._first]:
            yield (
                f"{self._first!r} is apparent power, in VA, and is read as watts: it overstates the energy, "
                "and motors and electronics most."
            )
        if held:
            yield f"Values that were held from an earlier row make up {', '.join(held)}."
        for name in (name for name, leg in legs.items() if role(name) == "export" and len(legs) > 1):
            if legs[name].sum() > 0:
                yield f"The export {name!r} is added to the mains; a minus sign before it subtracts it."
        if flows := [name for name in self._unused if role(name) in FLOWS]:
            yield (
                f"Left out as export or generation: {', '.join(flows)}. {option('mains')} adds up several "
                "columns, and subtracts one with a minus sign."
            )
        if rest := [name for name in self._unused if name not in flows]:
            yield f"Not taken for submeters: {', '.join(rest)}. {option('appliances')} names any that are."
        for kind, said in (("empty", "empty"), ("text", "text, which gives no watts")):
            names = [name for name, own in self._file.unread.items() if own == kind]
            if names and self._layout.appliances is None:
                yield f"Left out as {said}: {', '.join(names)}."


def _is_known(legs: Sequence[Floats], counters: bool) -> NDArray[np.bool_]:
    """Return where the sum is known: where all legs are, or any if they take turns, as tariffs do."""
    known = np.isfinite(legs)
    whole, in_turn = known.all(axis=0), known.sum(axis=0).max() == 1
    if not counters:
        return np.asarray(known.any(axis=0) if in_turn else whole)
    watts = np.abs(np.nan_to_num(legs))
    in_turn |= np.sort(watts, axis=0)[-2].sum() < watts.sum(axis=1).min() / 10
    # A counter that stands still says nothing of the others.
    return np.asarray(whole | (in_turn & (watts.sum(axis=0) > spans.STANDBY_WATTS)))


def _gaps(readings: Readings) -> str:
    steps = np.diff(readings.time)
    lost = steps[steps > 1.5 * readings.period] - readings.period
    if not len(lost):
        return ""
    share = lost.sum() / (steps.sum() + readings.period)
    count = "1 gap" if len(lost) == 1 else f"{len(lost):,} gaps"
    return f"{count} ({share:.0%} of the time)" if share >= 0.01 else count


def _in_words(unit: str) -> str:
    return f"{unit} per interval" if unit.endswith("h") else unit.replace("-counter", ", as a counter")
