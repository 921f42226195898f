"""What Hypothesis draws. Each choice is from a short list with the mildest first, and shrinks that way.

Short lists also keep a search repeatable: Hypothesis mixes constants from whatever source files are loaded
into wide ranges.
"""

from dataclasses import replace

from hypothesis import strategies as st

from hil.errors import InputError, option
from hil.experiments.stress.cases import Case, DrawnFault, Toggle, arrange, pace
from hil.experiments.stress.houses import CHANGES, OF_AN_APPLIANCE, Change
from hil.experiments.stress.limits import KINDS, Limits, strengths
from hil.messages import LINES
from hil.scenario.loading import Scenario

_PAUSES = (2, 1, 3, 5, 1.5, 0.7, 0.5, 0.3, 0.2, 0.15, 0.1, 0.05, 0.02, 0.01)
_NUDGES = (0, 0.01, 0.005, 0.003, 0.013, 0.017)
"""Round times alone would switch at one point of the mains cycle, or of a smart meter's reading."""
_CYCLE = 0.02
_OFFSETS = (0, -1, 1, -0.5, 0.5, -0.2, 0.2, -0.1, 0.1)
_LENGTHS = (1, 0.5, 2, 0.2, 0.1)
_LEVELS = (None, 0.5, 0.25, 0.75, 1)


def cases(scenario: Scenario, limits: Limits | None = None) -> st.SearchStrategy[Case]:
    """Return a strategy of switchings and faults for a scenario. `case.applied_to(scenario)` can be run."""
    if not scenario.models:
        raise InputError(f"{scenario.name} has no appliances to switch")
    limits, period = fitted(limits or Limits(), scenario), scenario.settings.sensor.period
    nudges = [nudge * period / _CYCLE for nudge in _NUDGES] if period else _NUDGES
    nudged = st.builds(
        lambda *parts: sum(parts), st.sampled_from(pauses(scenario, limits)), st.sampled_from(nudges)
    )
    variable = any(model.variable_watts for model in scenario.models.values())
    toggle = st.builds(
        Toggle,
        st.sampled_from(list(scenario.models)),
        nudged,
        _faults(limits, several_lines=len(scenario.settings.mains.lines) > 1 or "phases" in limits.house),
        st.sampled_from(_LEVELS) if variable else st.none(),
        st.booleans() if "group" in limits.house else st.just(False),
    )
    toggles = st.lists(toggle, min_size=1, max_size=limits.switchings)
    house = st.tuples(*(_change(key, scenario) for key in CHANGES if key in limits.house))
    return st.builds(
        lambda own, changes: arrange(own, scenario, limits, list(filter(None, changes))), toggles, house
    )


def fitted(limits: Limits, scenario: Scenario) -> Limits:
    """Return the limits as they apply. A smart meter has no faults, and cannot part close edges."""
    if not (period := scenario.settings.sensor.period):
        return limits
    if limits.house:
        raise InputError(
            f"{option('house')} goes with waveforms: the monitor of {scenario.name} would have to be "
            "trained again for each house; vary it with `hil sweep`"
        )
    return replace(limits, faults={}, closest=max(limits.closest, 2 * period))


def pauses(scenario: Scenario, limits: Limits) -> list[float]:
    """Return the pauses to draw from, long ones first, so that shrunk edges are close only if it matters."""
    usual = (pause * pace(scenario) for pause in _PAUSES)
    return [*(pause for pause in usual if pause > limits.closest), limits.closest]


def _change(key: str, scenario: Scenario) -> st.SearchStrategy[Change | None]:
    appliance = st.sampled_from(list(scenario.models)) if key in OF_AN_APPLIANCE else st.just("")
    return st.none() | st.builds(Change, st.just(key), st.sampled_from(CHANGES[key]), appliance)


def _faults(limits: Limits, several_lines: bool) -> st.SearchStrategy[DrawnFault | None]:
    def of_kind(kind: str) -> st.SearchStrategy[DrawnFault]:
        strength = st.sampled_from(strengths(kind, limits.strongest[kind]))
        lasts = st.just(1) if KINDS[kind].key == "lasts" else st.sampled_from(_LENGTHS)
        line = st.sampled_from((None, *LINES)) if kind == "sag" and several_lines else st.none()
        return st.builds(DrawnFault, st.just(kind), strength, st.sampled_from(_OFFSETS), lasts, line)

    if not limits.strongest:
        return st.none()
    some = st.one_of([of_kind(kind) for kind in limits.strongest])
    return st.sampled_from((False, False, True)).flatmap(lambda strikes: some if strikes else st.none())
