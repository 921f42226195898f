import numpy as np
import pytest

from hil.messages import Readings
from hil.nilm.homes.household import Household
from hil.scoring.diagnosis import why_not_learned
from hil.scoring.energy import score_usage

ROWS = 8000


def runs(watts, seed=0, count=60):
    drawn = np.zeros(ROWS)
    for start in np.random.default_rng(seed).choice(ROWS, count):
        drawn[start : start + 15] = watts
    return drawn


def reason(mains, submeter, estimate=0.0, other=0.0, other_estimate=0.0):
    def pair(*columns):
        return np.column_stack([column + np.zeros(ROWS) for column in columns])

    home = Household(
        Readings(60.0 * np.arange(ROWS), 60, mains + 50), ("tv", "fridge"), pair(submeter, other)
    )
    rows = home.split()[1]
    estimated = pair(estimate, other_estimate)[rows]
    scores = score_usage(home.watts[rows], estimated, home.appliances, [[0, 90]] * 2)
    return why_not_learned(home, 0, estimated, scores.appliances["tv"], home.split())


TV, FRIDGE = runs(90), runs(90, seed=1)
NOISE = np.random.default_rng(2).uniform(0, 300, ROWS)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((TV, 0 * TV), "never ran"),
        ((TV, 0 * TV + 40), "steady 40 W"),
        ((runs(90, count=4), runs(90, count=4)), "too few runs"),
        ((TV, np.where(np.arange(ROWS) < 1000, TV, np.nan)), "missing for 88%"),
        ((FRIDGE, TV), "do not show in the mains"),
        ((np.roll(TV, 60), TV), "3,600 s behind"),
        ((TV + NOISE, TV), "too small"),
        ((TV + FRIDGE, TV, FRIDGE, FRIDGE, TV), "looks like fridge"),
        ((TV + FRIDGE, TV, FRIDGE), "looks like an unmetered load"),
    ],
)
def test_the_cause_of_a_poor_score_is_named(arguments, words):
    assert words in reason(*arguments)


def test_panels_that_did_not_run_on_the_held_out_days_are_untested():
    panels = np.where(np.arange(ROWS) < 500, -2000.0, 0)
    assert "untested" in reason(panels, panels)


def test_a_learned_appliance_needs_no_excuse():
    assert reason(TV, TV, TV) is None


def test_runs_of_one_reading_show_in_the_mains():
    brief = 2000.0 * (np.arange(ROWS) % 97 == 0)
    assert "circuit" not in reason(brief, brief) and "circuit" in reason(FRIDGE, brief)
