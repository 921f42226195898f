"""Checks who still runs, and who runs unnamed, so that a mistake heals."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from math import inf

from hil.messages import Event, Floats
from hil.nilm.bus import IDENTITY, SIZE, norm
from hil.nilm.disaggregate.belief import NOTHING, Belief, Move, stop
from hil.nilm.disaggregate.intervals import Interval
from hil.nilm.disaggregate.loads import Load, StageModel, unknown_spread
from hil.nilm.disaggregate.mixes import CHANGE, Mix, MixSearch
from hil.nilm.disaggregate.parameters import DisaggregatorParameters
from hil.nilm.identify.library import IDLE_WATTS

_SETTLED = 3.0  # seconds after its last change from which a load is checked
_MOST_CHANGES = 5  # of the appliances in `other`, or in several rows
_BEAM, _WIDE_BEAM = 3, 8  # mixes; the wide one is for a search that happens once, as at the start
_LIKELY = 0.1  # the probability from which a candidate may be what happened
_PARTNER = 3.0  # the factor within which an appliance is as large as a row's excess
_LEAST_OTHER = 8.0  # volt-amperes, below which its power factor says nothing


class Checker:
    """Compares the loads' currents with their taught levels, which the filter itself forgets."""

    def __init__(self, models: Sequence[StageModel], parameters: DisaggregatorParameters) -> None:
        self._search, self._parameters = MixSearch(models), parameters
        self._stages = {(model.taught.appliance, model.taught.number): model for model in models}
        by_size = sorted(models, key=lambda model: model.taught.level[0])
        variable = {model.column for model in models if model.taught.varies}
        self._largest = {each.column: each.taught.level[0] for each in by_size if each.column not in variable}

    def checked(self, belief: Belief, interval: Interval) -> Belief:
        """Return the belief without the loads that are gone, and with the appliances that plainly run."""
        now = float(interval.time[-1])
        for row in reversed(range(len(belief.loads))):
            if now - (load := belief.loads[row]).since < _SETTLED:
                continue
            settled, current = bool(load.model) and now > load.settled_at, belief.currents[row]
            whole = current if settled else current + load.transient([now])[0][0]
            if row and self._is_gone(load, settled, whole, belief.currents[0], interval):
                belief = _left_to_other(belief, row, whole)
            elif not load.model or norm(belief.usual[row] - load.level) > 0.2 * norm(load.level):
                rows = [row, *(self._partners(belief, row) if row or not interval.exports else ())]
                if (remixed := self._remixed(belief, rows, interval)) is not belief and len(rows) > 1:
                    return remixed  # whose rows are in another order
                belief = remixed
        if any(now - load.since < _SETTLED for load in belief.loads):
            return belief
        other, taught = belief.currents[0], list(belief.loads.rows.values())
        if taught and not interval.exports and self._is_like_no_load(other, interval.volts):
            return self._remixed(belief, range(len(belief.loads)), interval, afresh=True)
        if len(odd := [row for row in taught if self._is_odd(belief, row)]) > 1:
            belief = self._remixed(belief, odd, interval, afresh=True)
            taught = list(belief.loads.rows.values())
        if len(taught) < 2 or (remixed := self._remixed(belief, taught, interval)) is belief:
            return belief
        # What they seem to lack may be in `other`.
        whole = _mix_of(belief, every := range(len(belief.loads)), interval)
        fits = whole and whole.cost < self._parameters.better
        return _replaced(belief, every, whole, afresh=True) if whole and fits else remixed

    def after_gap(self, belief: Belief, other: Floats, interval: Interval) -> Belief:
        """Return the belief with the mix that fits if `other` is as before a gap, in which any may switch."""
        unknown, rows = belief.loads[0], [0, *belief.loads.rows.values()]
        if len(rows) < 2 or interval.exports:
            return belief
        change = belief.after(Move(0, unknown, -other, 0 * IDENTITY, added=True))
        remixed = self._remixed(change, rows, interval, since=float(interval.time[-1] - interval.seconds / 2))
        return (
            belief if remixed is change else remixed.after(Move(0, unknown, other, 0 * IDENTITY, added=True))
        )

    def revised(self, belief: Belief, event: Event, interval: Interval) -> Belief:
        """Return the belief with an appliance in the stage that its label leaves, if the mains allows that.

        Only loads whose start was not seen may change, as their names are no more than the best fit. One
        that starts again may also have stopped unseen, if that passed for a variable load's move or a cloud.
        """
        loads, labels = belief.loads, [each for each in event.candidates if each.probability > _LIKELY]
        running = {load.model.taught.appliance: load for load in loads if load.model}
        if not (event.appliance and labels) or any(
            running.get(each.appliance, loads[0]).stage == each.before for each in labels
        ):
            return belief
        own, left = (
            running.get(labels[0].appliance),
            self._stages.get((labels[0].appliance, labels[0].before)),
        )
        changed = left.started(-inf, interval.volts) if left else own
        if not changed or (left and own and own.since > -inf):
            return belief
        if interval.exports and not left:
            return _left_to_other(belief, row := loads.index(changed), belief.currents[row])
        seen = {load.column for load in loads if load.since > -inf}
        rows = [
            row
            for row, load in enumerate(loads)
            if load.since == -inf or load is own or (not left and load.model and load.model.taught.varies)
        ]
        if len(rows) < 2 or not (first := _mix_of(belief, rows, interval)):
            return belief
        first = replace(first.changed(changed, first), changes=0)
        most = 0 if changed.column in seen else _MOST_CHANGES
        mix = self._search.best(first, most, seen | {changed.column}, -inf, interval.volts, _WIDE_BEAM)
        fits = mix.cost < self._parameters.recognised * SIZE
        return _replaced(belief, rows, mix, afresh=False) if fits else belief

    def _partners(self, belief: Belief, row: int) -> list[int]:
        """Return the rows of the appliances of about the size of a row's excess, which may account for it.

        A variable load is none, since it would fit any excess at another setting.
        """
        loads = belief.loads
        excess = abs(belief.currents[row, 0] - loads[row].level[0] * bool(loads[row].model))
        return [
            each
            for column, each in loads.rows.items()
            if each != row
            and column in self._largest
            and any(
                excess / _PARTNER < size < excess * _PARTNER
                for size in (self._largest[column], belief.currents[each, 0])
            )
        ]

    def _is_odd(self, belief: Belief, row: int) -> bool:
        """Return whether a load's current has lost its taught shape, as when it holds a part of another's."""
        model, current = belief.loads[row].model, belief.currents[row]
        return bool(model and current @ model.shape_precision @ current > self._parameters.surprise)

    def _is_like_no_load(self, current: Floats, volts: float) -> bool:
        size = norm(current)
        capacitive = current[1] > 0 and current[0] > -0.1 * size  # as an idle inverter's filter is
        low = current[0] < self._parameters.least_power_factor * size
        return size * volts > _LEAST_OTHER and low and not capacitive

    def _is_gone(self, load: Load, settled: bool, current: Floats, other: Floats, interval: Interval) -> bool:
        """Return whether a load has faded or, without a generator, whether the mains has no room for it."""
        faded, level = self._parameters.faded, load.level
        least = faded**2 if load.model and load.model.taught.varies else faded  # it may be set that low
        if settled and current @ level < least * (level @ level) and norm(current) < 3 * faded * norm(level):
            return True
        return not interval.exports and bool(
            norm(other + current) < faded * norm(current)
            or current[0] > 2 * max(interval.current[0], 0)
            or (not load.model and (current[0] < 0 or other[0] < -0.8 * current[0] < 0))
        )

    def _remixed(
        self,
        belief: Belief,
        rows: Sequence[int],
        interval: Interval,
        afresh: bool = False,
        since: float = -inf,
    ) -> Belief:
        """Return the belief with these rows replaced by the appliances that their sum plainly consists of.

        If those are the ones that it holds, they share the sum `afresh`, or else stay as they are.
        New ones have run `since` a time, or as long as the one row that they replace.
        """
        rules, first, alone = self._parameters, belief.loads[rows[0]], len(rows) == 1
        if (best := _mix_of(belief, rows, interval)) is None:
            return belief
        if (to_beat := best.widened().cost - rules.better if best.loads else inf) > CHANGE:
            busy = belief.loads.rows.keys() - {model.column for model in best.models}
            most = 1 + len(best.loads) if alone and rows[0] else _MOST_CHANGES
            since, width = first.since if alone else since, _WIDE_BEAM if interval.previous is None else _BEAM
            found = self._search.best(best, most, busy, since, interval.volts, width)
            best = found if found.cost < to_beat else best
        if best.cost > rules.recognised * SIZE or not (best.changes or afresh):
            return belief
        return _replaced(belief, rows, best, afresh)


def _left_to_other(belief: Belief, row: int, current: Floats) -> Belief:
    """Return the belief with a load stopped, and its current in `other`."""
    return belief.after(stop(row)).after(Move(0, belief.loads[0], current, belief.covariance_of(row), True))


def _replaced(belief: Belief, rows: Sequence[int], mix: Mix, afresh: bool) -> Belief:
    """Return the belief with a mix in place of these rows."""
    loads = belief.loads
    gone = [row for row in rows if afresh or loads[row] not in mix.loads]
    new = {load: current for load, current in mix.loads.items() if afresh or load not in loads}
    change = norm(belief.currents[gone].sum(axis=0) - sum(new.values()))
    for row in sorted(rows, reverse=True):
        own, model = belief.currents[row], loads[row].model
        if model and row not in gone:
            # It keeps what is known of its current, but may have held a part of the change.
            move = Move(row, loads[row], NOTHING, model.range * min(change**2 / model.range.trace(), 1), True)
        else:
            move = stop(row) if row else Move(0, loads[0], -own, 1e-4 * unknown_spread(own), True)
        belief = belief.after(move)
    for load, current in new.items():
        assert load.model
        belief = belief.after(Move(None, load, current, load.model.range))
    return belief


def _mix_of(belief: Belief, rows: Sequence[int], interval: Interval) -> Mix | None:
    """Return these rows' taught loads as a mix of their whole current, unless that is too small or vague."""
    now, loads = float(interval.time[-1]), [belief.loads[row] for row in rows]
    total = belief.currents.take(rows, 0).sum(axis=0)
    total += sum(load.transient([now])[0][0] for load in loads if now <= load.settled_at)
    covariance = belief.covariance_of(*rows)
    if total[0] * interval.volts < 2 * IDLE_WATTS or covariance[0, 0] > (0.25 * total[0]) ** 2:
        return None
    mix = Mix(now, {}, total, covariance + IDENTITY * (0.003 * norm(total)) ** 2)
    return reduce(Mix.toggled, (load for load in loads if load.model), mix)
