"""Compares what real appliances drew in their rehearsals with their models, which shows swapped switches."""

from collections.abc import Iterable
from itertools import combinations

from hil.errors import RigError
from hil.nilm.identify.library import Library
from hil.rig.settings import RigFile
from hil.scenario.loading import Scenario
from hil.sources.rig.schedule import reference_watts, schedule

_UNLIKE = 3.0  # the factor by which an appliance's watts may differ from its model's


def unlike_models(rehearsals: Iterable[Scenario], rig: RigFile, library: Library, doubt: float) -> list[str]:
    """Return a warning for each appliance that is unlike its model, or raise if two are like each other's.

    Differences of up to `doubt` watts do not count.
    """
    drew, rated, allowed = {}, {}, {}
    for rehearsal in rehearsals:
        for name in set(rehearsal.models) & set(library.appliances):
            drew[name] = max(reference_watts(rehearsal, name, library))
            rated[name], lowest = rehearsal.models[name].watts, _least_watts(rehearsal, name, rig, library)
            allowed[name] = lowest / _UNLIKE - doubt, rated[name] * _UNLIKE + doubt

    def fits(name: str, model: str) -> bool:
        return allowed[model][0] < drew[name] < allowed[model][1]

    def seen(name: str) -> str:
        return f"{name} drew {drew[name]:,.0f} W, but its model has {rated[name]:,.0f} W"

    unlike = [name for name in drew if not fits(name, name)]
    for one, other in combinations(unlike, 2):
        if fits(one, other) and fits(other, one):
            raise RigError(
                f"in their rehearsals, {seen(one)}, and {seen(other)}. Their switches seem swapped, so "
                "each would run under the other's `max_on`: correct the rig file, or the models' `watts`"
            )
    return [f"{seen(name)}: check its switch, `daq.current.scale` and the model's `watts`" for name in unlike]


def _least_watts(rehearsal: Scenario, name: str, rig: RigFile, library: Library) -> float:
    """Return what its model draws by the rehearsal's off, at the measured voltage if that is lower."""
    model, (on, off) = rehearsal.models[name], schedule(rehearsal, name)
    cycles = next(each.evidence.after for each in library.examples if each.appliance == name)
    volts = min(float(abs(cycles.voltage[:, 1]).max()) / model.rated_voltage, 1)
    if on.lasts > rig.appliances[name].max_on:  # it may not have left its first stage
        return model.stage_watts[0] * on.reached * volts**2
    return [0.0, *model.stage_watts][off.moves[0].before if off.moves else 0] * off.reached * volts**2
