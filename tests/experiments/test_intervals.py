import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.stats import binomtest

from hil.experiments.sweep.result import averaged, estimate, pass_rate


def test_far_from_its_bounds_an_interval_is_students():
    found = estimate("energy_accuracy", [0.49, 0.50, 0.51])
    assert (found.low, found.high) == pytest.approx((0.5 - 0.02484, 0.5 + 0.02484), abs=5e-4)


@given(st.lists(st.floats(0, 1), min_size=2, max_size=6), st.sampled_from(["event_f1", "missed"]))
def test_an_interval_holds_its_mean_and_only_what_the_metric_can_be(values, metric):
    found = estimate(metric, values)
    if max(values) - min(values) > 1e-6:
        assert 0 <= found.low <= found.mean <= found.high <= (1 if metric == "event_f1" else np.inf)


@pytest.mark.parametrize(
    ("metric", "mean", "draw"),
    [
        ("event_f1", 0.95, lambda chance, shape: chance.binomial(20, 0.95, shape) / 20),
        ("energy_accuracy", 0.9, lambda chance, shape: chance.beta(18, 2, shape)),
        ("missed", 0.7, lambda chance, shape: chance.poisson(0.7, shape)),
        ("detect_latency_p95", 0.08, lambda chance, shape: chance.normal(0.08, 0.01, shape)),
    ],
)
def test_intervals_from_four_seeds_cover_the_true_mean(metric, mean, draw):
    found = [estimate(metric, seeds) for seeds in draw(np.random.default_rng(0), (1000, 4)).tolist()]
    assert np.mean([each.low <= mean <= each.high for each in found if each.low is not None]) > 0.93


@pytest.mark.parametrize("values", [[1.0], [1.0, 1.0, None]])
def test_without_a_spread_there_is_no_interval(values):
    found = estimate("event_f1", values)
    assert (found.mean, found.low, found.high) == (1, None, None)


def test_unmeasured_runs_are_counted_and_not_averaged():
    found = estimate("missed", [2, None, 4, None, None])
    assert (found.mean, found.measured, found.unmeasured) == (3, 2, 3)
    assert estimate("missed", [None]).mean is None


def test_the_mark_of_an_appliance_that_never_ran_has_no_mean():
    runs = [{"kettle.energy_error": 0.0, "kettle.energy_accuracy": accuracy} for accuracy in (None, 1.0)]
    assert [averaged("kettle.energy_error", run) for run in runs] == [None, 0]
    found = estimate("kettle.energy_error", [0.0, 1000.0, 1000.0])
    assert (found.mean, found.measured) == (None, 2)


def test_five_passes_of_five_promise_about_a_half():
    assert (pass_rate(5, 5).low, pass_rate(5, 5).high) == pytest.approx((0.025 ** (1 / 5), 1))


@pytest.mark.parametrize(("passed", "runs"), [(0, 1), (1, 1), (0, 5), (2, 5), (23, 24), (400, 1000)])
def test_a_pass_rate_has_the_interval_of_the_exact_binomial_test(passed, runs):
    found = pass_rate(passed, runs)
    assert (found.low, found.high) == pytest.approx(tuple(binomtest(passed, runs).proportion_ci(0.95)))
