"""Checks who still runs, and who runs unnamed, so that a mistake heals."""

from collections.abc import Sequence
from dataclasses import replace

from hil.messages import Floats
from hil.nilm.bus import norm
from hil.nilm.disaggregate.belief import Belief, Innovation, Move, stop
from hil.nilm.disaggregate.intervals import Interval
from hil.nilm.disaggregate.loads import RISING, Load, Loads, StageModel
from hil.nilm.disaggregate.parameters import DisaggregatorParameters
from hil.nilm.disaggregate.remixing import Remixer, mix_of, replaced
from hil.nilm.identify.evidence import DEADLINE

_SETTLED = 3.0  # seconds after its last change from which a load is checked
_PARTNER = 3.0  # the factor within which an appliance is as large as a row's excess
_LEAST_OTHER = 8.0  # volt-amperes, below which its power factor says nothing


class Checker:
    """Compares the loads' currents with their taught levels, which the filter itself forgets."""

    def __init__(
        self, models: Sequence[StageModel], remixer: Remixer, parameters: DisaggregatorParameters
    ) -> None:
        self._remixer, self._parameters = remixer, parameters
        by_size = sorted(models, key=lambda model: model.taught.level[0])
        variable = {model.column for model in models if model.taught.varies}
        self._largest = {each.column: each.taught.level[0] for each in by_size if each.column not in variable}

    def resumed(self, belief: Belief, other: Floats, interval: Interval) -> Belief:
        """Return the belief checked at the start or after a gap, before which `other` drew this."""
        belief = self.checked(self._remixer.after_gap(belief, other, interval), interval)
        return self._remixer.beside_standby(belief, interval)

    def checked(self, belief: Belief, interval: Interval) -> Belief:
        """Return the belief without the loads that are gone, and with the appliances that plainly run."""
        now = float(interval.time[-1])
        for row in reversed(range(len(belief.loads))):
            if now - (load := belief.loads[row]).since < _SETTLED:
                continue
            settled, current = bool(load.model) and now > load.settled_at, belief.currents[row]
            whole = current if settled else current + load.transient([now])[0][0]
            if row and self._is_gone(load, settled, whole, belief.currents[0], interval):
                rest = Move(0, belief.loads[0], whole, belief.covariance_of(row), added=True)
                belief = belief.after(stop(row)).after(rest)
            elif not load.model or norm(belief.usual[row] - load.level) > 0.2 * norm(load.level):
                rows = [row, *(self._partners(belief, row) if row or not interval.exports else ())]
                if (remixed := self._remixer.remixed(belief, rows, interval)) is not belief and len(rows) > 1:
                    return remixed  # whose rows are in another order
                belief = remixed
        if any(now - load.since < _SETTLED for load in belief.loads):
            return belief
        taught = list(belief.loads.rows.values())
        if taught and not interval.exports and self._is_like_no_load(belief, interval.volts):
            return self._remixer.of_mains(belief, interval)
        if len(odd := [row for row in taught if self._is_odd(belief, row)]) > 1:
            belief = self._remixer.remixed(belief, odd, interval, afresh=True)
            taught = list(belief.loads.rows.values())
        if len(taught) < 2 or (remixed := self._remixer.remixed(belief, taught, interval)) is belief:
            return belief
        every = range(len(belief.loads))  # what they seem to lack may be in `other`
        if (mains := mix_of(belief, every, interval)) and mains.cost < self._parameters.better:
            return replaced(belief, every, mains, afresh=True)
        return remixed

    def with_part(self, belief: Belief, seen: Innovation) -> Belief:
        """Return the belief with a recent unknown load as part of the latest start, if that lacks it.

        Circuits that were taught together may start apart, as a microwave's lamp and magnetron do.
        """
        rules, loads, start, interval = self._parameters, belief.loads, belief.loads[-1], seen.interval
        age = interval.time[-1] - start.since
        if not (loads.unknown and start.model and DEADLINE < age < RISING):
            return belief
        transients = interval.mean(seen.transients)
        taught = start.level + transients[-1]
        lacks = taught + (belief.currents + transients)[:-1].sum(axis=0) - interval.current
        others = belief.covariance_of(*range(len(loads) - 1))
        variance = (rules.likenesses[0].size * taught[0]) ** 2 + others[0, 0]
        for row in loads.unknown:
            own, left = belief.currents[row, 0], lacks - belief.currents[row]
            if (
                not loads[row].part_of
                and start.since - loads[row].since < rules.early_part
                and 0 < own < taught[0] / 3
                and left[0] ** 2 < min(lacks[0] ** 2 - rules.better * variance, rules.recognised * variance)
                # A lower setting would lack the same share of its reactive current and harmonics.
                and norm(left[1:]) < own / taught[0] / 2 * norm(taught[1:])
            ):
                part = replace(loads[row], part_of=start.model)
                return replace(belief, loads=Loads((*loads[:row], part, *loads[row + 1 :])))
        return belief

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

    def _is_like_no_load(self, belief: Belief, volts: float) -> bool:
        """Return whether `other` has a low power factor, unless from the start, as an idle inverter has."""
        other = belief.currents[0]
        size, gained = norm(other), norm(other - belief.loads[0].level)
        return (
            min(size, gained) * volts > _LEAST_OTHER and other[0] < self._parameters.least_power_factor * size
        )

    def _is_gone(self, load: Load, settled: bool, current: Floats, other: Floats, interval: Interval) -> bool:
        """Return whether a load has faded or, without a generator, whether the mains has no room for it."""
        faded, level = self._parameters.faded, load.level
        low = (
            settled and current @ level < faded * (level @ level) and norm(current) < 3 * faded * norm(level)
        )
        if low and not (load.model and load.model.may_be_set_to(current)):
            return True
        return not interval.exports and bool(
            norm(other + current) < faded * norm(current)
            or current[0] > 2 * max(interval.current[0], 0)
            or (not load.model and (current[0] < 0 or other[0] < -0.8 * current[0] < 0))
        )
