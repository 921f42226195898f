"""What Hypothesis draws. Each choice is from a short list with the mildest first, and shrinks that way.

Short lists also keep a search repeatable: Hypothesis mixes constants from whatever source files are loaded
into wide ranges.
"""

from functools import partial

from hypothesis import strategies as st

from hil.errors import InputError
from hil.experiments.stress.cases import Case, DrawnFault, Toggle, arrange
from hil.experiments.stress.limits import KINDS, Limits, strengths
from hil.scenario.loading import Scenario

_PAUSES = (2, 1, 3, 5, 1.5, 0.7, 0.5, 0.3, 0.2, 0.15, 0.1, 0.05, 0.02, 0.01)
_NUDGES = (0, 0.01, 0.005, 0.003, 0.013, 0.017)
"""Round times alone would switch at one point of the mains cycle."""
_OFFSETS = (0, -1, 1, -0.5, 0.5, -0.2, 0.2, -0.1, 0.1)
_LENGTHS = (1, 0.5, 2, 0.2, 0.1)


def cases(scenario: Scenario, limits: Limits | None = None) -> st.SearchStrategy[Case]:
    """Return a strategy of switchings and faults for a scenario. `case.applied_to(scenario)` can be run."""
    if scenario.settings.sensor.period:
        raise InputError(f"{scenario.name} has a smart meter, and stress takes waveforms; try `hil sweep`")
    if not scenario.models:
        raise InputError(f"{scenario.name} has no appliances to switch")
    limits = limits or Limits()
    nudged = st.builds(lambda *parts: sum(parts), st.sampled_from(pauses(limits)), st.sampled_from(_NUDGES))
    toggle = st.builds(Toggle, st.sampled_from(list(scenario.models)), nudged, _faults(limits))
    toggles = st.lists(toggle, min_size=1, max_size=limits.switchings)
    return toggles.map(partial(arrange, scenario=scenario, limits=limits))


def pauses(limits: Limits) -> list[float]:
    """Return the pauses to draw from, long ones first, so that shrunk edges are close only if it matters."""
    return [*(pause for pause in _PAUSES if pause > limits.closest), limits.closest]


def _faults(limits: Limits) -> st.SearchStrategy[DrawnFault | None]:
    def of_kind(kind: str) -> st.SearchStrategy[DrawnFault]:
        strength = st.sampled_from(strengths(kind, limits.strongest[kind]))
        lasts = st.just(1) if KINDS[kind].key == "lasts" else st.sampled_from(_LENGTHS)
        return st.builds(DrawnFault, st.just(kind), strength, st.sampled_from(_OFFSETS), lasts)

    if not limits.strongest:
        return st.none()
    some = st.one_of([of_kind(kind) for kind in limits.strongest])
    return st.sampled_from((False, False, True)).flatmap(lambda strikes: some if strikes else st.none())
