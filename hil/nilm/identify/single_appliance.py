"""Tells whether a recording's edges can all be one appliance's, for teaching and for fitting."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from hil.messages import Floats, Phasors
from hil.nilm.identify.evidence import EdgeWindow
from hil.nilm.identify.library import IDLE_WATTS, Example
from hil.nilm.identify.overlap import step

SEVERAL = "several appliances seem to switch: {}; record one appliance alone"
_ALIKE = 0.25  # currents within this share of each other are one load's
_SETTINGS = 2.5  # the factor between one appliance's weakest and strongest start in one recording
_BRIEF = 0.5  # seconds: a switching as short as this may be a plug's spark


Current = Floats | Phasors


def alike(one: Current, other: Current) -> bool:
    """Return whether two currents may be the same load's."""
    return bool(np.linalg.norm(one - other) <= _ALIKE * max(np.linalg.norm(one), np.linalg.norm(other)))


def outlasted(times: Sequence[float], rising: Sequence[bool], changes: Sequence[Current]) -> str | None:
    """Return why one switching's steps are not one appliance's, whose stages end in reverse order."""
    for number, time in enumerate(times):
        later = [change for change, rises in zip(changes[1:number], rising[1:], strict=False) if rises]
        undone = [alike(-changes[number], change) for change in (changes[0], *later)]
        if not rising[number] and later and undone[0] and not any(undone[1:]):
            return f"the first load stops at {time:.2f} s, and another runs on"
    return None


def several_appliances(examples: Sequence[Example], cuts: Sequence[EdgeWindow]) -> str | None:
    """Return why the examples that were numbered from these cuts are not one appliance's, or None."""
    steps = {cut.evidence.time: step(cut) for cut in cuts}
    switchings: list[list[tuple[Example, Floats]]] = []
    for example in examples:
        if not example.before:
            switchings.append([])
        if (change := steps[example.evidence.time]) is not None:
            switchings[-1].append((example, change))
    starts = {}
    for switching in filter(None, switchings):
        own, changes = zip(*switching, strict=True)
        times = [example.evidence.time for example in own]
        rising = [example.direction == "on" for example in own if example.after]  # all but the stop
        if reason := outlasted(times[: len(rising)], rising, changes):
            return reason
        lasts = own[-1].after or times[-1] - times[0] > _BRIEF
        levels = zip(own, np.cumsum(changes, axis=0), strict=True)
        if lasts and (running := [level for example, level in levels if example.watts > IDLE_WATTS]):
            starts[times[0]] = running
    for (time, own_levels), (other_time, others) in combinations(starts.items(), 2):
        if not any(_same_but_for_setting(level, other) for level in own_levels for other in others):
            return f"the starts at {time:.2f} s and {other_time:.2f} s draw different currents"
    return None


def _same_but_for_setting(one: Floats, other: Floats) -> bool:
    ratio = np.linalg.norm(one) / (np.linalg.norm(other) + 1e-12)
    return alike(one, other * np.clip(ratio, 1 / _SETTINGS, _SETTINGS))
