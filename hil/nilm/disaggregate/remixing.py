"""Replaces some of a belief's loads with the mix of appliances that their current plainly consists of."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from math import inf

from hil.messages import Event, Floats
from hil.nilm.bus import IDENTITY, SIZE, harmonic_squares, norm
from hil.nilm.disaggregate.belief import NOTHING, Belief, Move, stop
from hil.nilm.disaggregate.intervals import Interval
from hil.nilm.disaggregate.loads import Load, StageModel, unknown_spread
from hil.nilm.disaggregate.mixes import CHANGE, Mix, MixSearch
from hil.nilm.disaggregate.parameters import DisaggregatorParameters
from hil.nilm.identify.library import IDLE_WATTS

_MOST_CHANGES = 5  # of the appliances in `other`, or in several rows
_BEAM, _WIDE_BEAM = 3, 8  # mixes; the wide one is for a search that happens once, as at the start
_LIKELY = 0.1  # the probability from which a candidate may be what happened


class Remixer:
    """Searches for a better mix: at a check, after a gap, or when a label contradicts the belief."""

    def __init__(self, models: Sequence[StageModel], parameters: DisaggregatorParameters) -> None:
        self._search, self._parameters = MixSearch(models), parameters
        self._large = MixSearch(
            [each for each in models if each.taught.level[0] > parameters.large * parameters.standby]
        )
        self._stages = {(model.taught.appliance, model.taught.number): model for model in models}

    def remixed(
        self,
        belief: Belief,
        rows: Sequence[int],
        interval: Interval,
        afresh: bool = False,
        since: float = -inf,
        search: MixSearch | None = None,
    ) -> Belief:
        """Return the belief with these rows replaced by the appliances that their sum plainly consists of.

        If those are the ones that it holds, they share the sum `afresh`, or else stay as they are.
        New ones have run `since` a time, or as long as the one row that they replace.
        """
        rules, first, alone = self._parameters, belief.loads[rows[0]], len(rows) == 1
        if (best := mix_of(belief, rows, interval)) is None:
            return belief
        if (to_beat := best.widened().cost - rules.better if best.loads else inf) > CHANGE:
            busy = belief.loads.rows.keys() - {model.column for model in best.models}
            most = int(min(1 + len(best.loads) if alone and rows[0] else _MOST_CHANGES, to_beat / CHANGE))
            since, width = first.since if alone else since, _WIDE_BEAM if interval.previous is None else _BEAM
            found = (search or self._search).best(best, most, busy, since, interval.volts, width)
            best = found if found.cost < to_beat else best
        if not (self._fits(best) and (best.changes or afresh)):
            return belief
        return replaced(belief, rows, best, afresh)

    def after_gap(self, belief: Belief, other: Floats, interval: Interval) -> Belief:
        """Return the belief with the mix that fits if `other` is as before a gap, in which any may switch."""
        rows = [0, *belief.loads.rows.values()]
        if len(rows) < 2 or interval.exports:
            return belief
        middle = float(interval.time[-1] - interval.seconds / 2)
        return _beside(belief, other, NOTHING, lambda rest: self.remixed(rest, rows, interval, since=middle))

    def of_mains(self, belief: Belief, interval: Interval) -> Belief:
        """Return the belief with the mix that fits the whole mains, alone or beside the first `other`."""
        remixed = partial(self.remixed, rows=range(len(belief.loads)), interval=interval, afresh=True)
        if (alone := remixed(belief)) is not belief or not (share := self._parameters.standing):
            return alone
        first = belief.loads[0].level
        return _beside(belief, first, share**2 * harmonic_squares(first), remixed)

    def beside_standby(self, belief: Belief, interval: Interval) -> Belief:
        """Return the belief with the large appliances that an unexplained mains is, but for a small rest."""
        if len(belief.loads) > 1 or not (amperes := self._parameters.standby):
            return belief
        large = partial(self.remixed, rows=[0], interval=interval, search=self._large)
        found = _beside(belief, NOTHING, NOTHING + amperes**2, large)
        room = (1 + self._parameters.above_mains) * belief.currents[0, 0]
        return found if found.currents[1:, 0].sum() <= room else belief

    def revised(self, belief: Belief, event: Event, interval: Interval) -> Belief:
        """Return the belief with an appliance in the stage that its label leaves, if the mains allows it."""
        labels = [each for each in event.candidates if event.appliance and each.probability > _LIKELY]
        running = {load.model.taught.appliance: load for load in belief.loads if load.model}
        stages = {name: load.stage for name, load in running.items()}
        if not labels or any(stages.get(each.appliance, 0) == each.before for each in labels):
            return belief
        own = running.get(name := labels[0].appliance)
        left = self._stages.get((name, labels[0].before))
        if own and own.was_seen:
            return belief if labels[0].before else self._stopped_unseen(belief, own, interval)
        changed = left.started(-inf, interval.volts) if left else own
        return self._renamed(belief, changed, interval) if changed else belief

    def _renamed(self, belief: Belief, changed: Load, interval: Interval) -> Belief:
        """Return the belief with a load put in or taken out, and new names for those that were not seen."""
        rows = [row for row, load in enumerate(belief.loads) if not load.was_seen]
        if len(rows) < 2 or not (mix := mix_of(belief, rows, interval)):
            return belief
        busy = {changed.column, *(load.column for load in belief.loads if load.was_seen)}
        first = replace(mix.changed(changed, mix), changes=0)
        mix = self._search.best(first, _MOST_CHANGES, busy, -inf, interval.volts, _WIDE_BEAM)
        return replaced(belief, rows, mix, afresh=False) if self._fits(mix) else belief

    def _stopped_unseen(self, belief: Belief, stopped: Load, interval: Interval) -> Belief:
        """Return the belief without a load, if the variable ones lack its current."""
        loads = belief.loads
        rows = [row for row, load in enumerate(loads) if load is stopped or load.varies]
        if len(rows) < 2 or not (mix := mix_of(belief, rows, interval)):
            return belief
        without = mix.toggled(stopped)
        better = without.cost < mix.cost and self._fits(without)
        return replaced(belief, rows, without, afresh=False) if better else belief

    def _fits(self, mix: Mix) -> bool:
        return mix.cost <= self._parameters.recognised * SIZE


def _beside(belief: Belief, other: Floats, variances: Floats, remixed: Callable[[Belief], Belief]) -> Belief:
    """Return the belief `remixed` with only what `other` has gained on an uncertain current."""
    less, more = (
        Move(0, belief.loads[0], sign * other, IDENTITY * variances, added=True) for sign in (-1, 1)
    )
    found = remixed(without := belief.after(less))
    return belief if found is without else found.after(more)


def replaced(belief: Belief, rows: Sequence[int], mix: Mix, afresh: bool) -> Belief:
    """Return the belief with a mix in place of these rows."""
    loads = belief.loads
    gone = [row for row in rows if afresh or loads[row] not in mix.loads]
    new = [load for load in mix.loads if afresh or load not in loads]
    change = norm(belief.currents[gone].sum(axis=0) - sum(load.level for load in new))
    for row in sorted(rows, reverse=True):
        own, model = belief.currents[row], loads[row].model
        if model and row not in gone:
            # It keeps what is known of its current, but may have held a part of the change.
            move = Move(row, loads[row], NOTHING, model.range * min(change**2 / model.range.trace(), 1), True)
        else:
            move = stop(row) if row else Move(0, loads[0], -own, 1e-4 * unknown_spread(own), True)
        belief = belief.after(move)
    for load in new:
        assert load.model
        belief = belief.after(Move(None, load, load.level, load.model.range))
    return belief


def mix_of(belief: Belief, rows: Sequence[int], interval: Interval) -> Mix | None:
    """Return these rows' taught loads as a mix of their whole current, unless that is too small or vague."""
    now, loads = float(interval.time[-1]), [belief.loads[row] for row in rows]
    total = belief.currents.take(rows, 0).sum(axis=0)
    total += sum(load.transient([now])[0][0] for load in loads if now <= load.settled_at)
    covariance = belief.covariance_of(*rows)
    if total[0] * interval.volts < 2 * IDLE_WATTS or covariance[0, 0] > (0.25 * total[0]) ** 2:
        return None
    mix = Mix(now, (), total, covariance + IDENTITY * (0.003 * norm(total)) ** 2)
    return reduce(Mix.toggled, (load for load in loads if load.model), mix)
