import numpy as np
import pytest

from hil.scoring.energy import UsageScore, score_usage


def score(true, estimated, levels):
    return score_usage(np.c_[true] * 1.0, np.c_[estimated] * 1.0, ["lamp"], [levels]).appliances["lamp"]


def test_a_perfectly_predicted_small_lamp_scores_one():
    assert score([0, 7, 7, 0], [0, 7, 7, 0], [0, 7]) == UsageScore(1, 1, 1, 0)


def test_scores_of_an_appliance_that_stayed_off_are_undefined():
    assert score([0, 0], [0, 0], [0, 7]) == UsageScore(None, None, None, 0)


def test_nan_is_never_on():
    assert score([np.nan, 7, 7], [7, 7, np.nan], [0, 7]) == UsageScore(0.75, 2 / 3, 2 / 3, 3.5)
    assert score([np.nan], [7], [0, 7]) == UsageScore(None, None, None, None)


def test_a_wrong_stage_costs_its_distance_over_the_number_of_stages():
    found = score([100, 300], [100, 100], [0, 100, 200, 300])
    assert (found.f1, found.fs_fscore) == (1, pytest.approx(0.75))


def test_missing_an_appliance_with_no_learned_stage_counts():
    assert score([0, 900], [0, 0], [0]) == UsageScore(0.5, 0, 0, 450)


def test_overall_scores_pool_the_appliances():
    scores = score_usage(np.array([[10.0, 30]]), np.array([[10.0, 0]]), "ab", [[0, 10], [0, 30]])
    assert scores.overall == UsageScore(0.625, 2 / 3, 2 / 3, 15)
