from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from hil.scoring.outcomes import Outcome
from hil.scoring.paired import chances, changes, margin_of

DRAWS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "long tail": lambda rng, shape: rng.lognormal(0, 2, shape),
    "rare counts": lambda rng, shape: rng.poisson(0.2, shape),
}


def run(seed, outcomes=(), **metrics):
    return SimpleNamespace(seed=seed, metrics=metrics, appliances={}, outcomes=outcomes)


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize(("seeds", "metrics"), [(5, 1), (8, 30), (8, 500)])
def test_equally_good_monitors_fail_at_most_one_time_in_twenty(draw, seeds, metrics):
    rng, trials, failed = np.random.default_rng(1), 400, 0
    for _ in range(trials):
        old, new = DRAWS[draw](rng, (2, seeds, metrics)) + DRAWS[draw](rng, (2, seeds, 1))
        losses = (new - old).astype(float)
        failed += ((chances(losses, np.zeros(metrics)) <= 0.05) & (losses.sum(axis=0) > 0)).any()
    assert failed <= stats.binom.ppf(0.999, trials, 0.05)


@pytest.mark.parametrize("seeds", [9, 30])
def test_one_metrics_chance_and_interval_are_scipys(seeds):
    steps = np.random.default_rng(seeds).normal(0.5, 1, seeds)
    pairs = [(run(seed, missed=0), run(seed, missed=step)) for seed, step in enumerate(steps)]
    [change] = changes({"a": pairs}, {})
    test = stats.permutation_test([steps], np.mean, permutation_type="samples", alternative="greater", rng=1)
    assert change.chance == pytest.approx(test.pvalue, abs=0.005)
    assert (change.low, change.high) == pytest.approx(stats.ttest_1samp(steps, 0).confidence_interval())


def test_a_seed_counts_once_however_many_scenarios_played_it():
    pairs = {name: [(run(seed, missed=0), run(seed, missed=1)) for seed in (1, 2)] for name in "abcdefgh"}
    assert {(each.seeds, each.judgement) for each in changes(pairs, {})} == {(2, "within chance")}


def test_a_loss_in_one_scenario_is_not_hidden_by_a_gain_in_another():
    pairs = {
        name: [(run(seed, missed=1), run(seed, missed=missed)) for seed in range(8)]
        for name, missed in {"a": 0, "b": 2}.items()
    }
    assert {each.scenario: each.judgement for each in changes(pairs, {})} == {
        None: "equal",
        "a": "better",
        "b": "worse",
    }


def test_finding_a_hard_edge_late_and_misnamed_is_not_worse():
    easy = Outcome(1, "on", "right", "kettle", "kettle", 0.04, 0.1)
    missed, late = Outcome(2, "on", "missed", "led"), Outcome(2, "on", "misnamed", "led", None, 0.3, 0.5)
    pairs = [
        (
            run(seed, [easy, missed], missed=1, label_accuracy=1, detect_latency_max=0.04),
            run(seed, [easy, late], missed=0, label_accuracy=0.5, detect_latency_max=0.3),
        )
        for seed in range(8)
    ]
    assert [each.judgement for each in changes({"a": pairs}, {})] == ["better", "equal", "equal"]


def test_a_metrics_own_margin_comes_before_a_pattern_and_a_later_pattern_before_an_earlier():
    margins = {"fan.missed": 3, "*": 1, "missed": 2}
    assert [margin_of(name, margins) for name in ("fan.missed", "led.missed", "event_f1")] == [3, 2, 1]
    assert [margin_of(name, {}) for name in ("missed", "event_f1", "label_latency_p50")] == [0, 0.002, 0.005]
