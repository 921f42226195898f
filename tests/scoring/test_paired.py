from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from hil.scoring.outcomes import Outcome
from hil.scoring.paired import chances, changes, margin_of, unmeasured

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
    assert {(each.seeds, each.judgement) for each in changes(pairs, {})} == {(2, "too few seeds")}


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


def judged(scenarios, margins=()):
    """Judge each scenario's steps, given by its first seed and then by metric. None is not measured."""
    pairs = {
        str(first): [
            (run(seed, **dict.fromkeys(steps, 0)), run(seed, **dict(zip(steps, own, strict=True))))
            for seed, own in enumerate(zip(*steps.values(), strict=True), first)
        ]
        for first, steps in scenarios.items()
    }
    return {each.metric: each.judgement for each in changes(pairs, dict(margins)) if not each.scenario}


@pytest.mark.parametrize(
    ("loss", "judgement"),
    [
        ([2] * 5, "too few seeds"),
        ([2, 2, 1, 2, 2], "too few seeds"),
        ([2] * 6, "worse"),
        ([2, 2, 0, 2, 2], "within chance"),
        ([2, 2, None, None, None], "within chance"),
    ],
)
def test_a_loss_on_every_seed_is_not_put_down_to_chance_for_a_gain_elsewhere(loss, judgement):
    found = judged({1: {"kettle.missed": loss, "lamp.missed": [-2] * len(loss)}})
    assert found["kettle.missed"] == judgement


def test_a_gain_alike_on_every_seed_is_not_put_down_to_chance():
    found = judged({1: {"missed": [-1] * 5, "false_alarms": [1, -1, 1, -1, 1]}})
    assert found == {"missed": "too few seeds", "false_alarms": "within chance"}


@pytest.mark.parametrize("loss", [[3, 0, 1, 2], [2] * 5])
def test_another_scenarios_seeds_do_not_count(loss):
    scenarios = {
        1: {"lamp.missed": loss},
        101: {"fan.missed": [1, -1] * 10, "pump.missed": [1, 1, -1, -1] * 5},
    }
    assert list(judged(scenarios).values()) == ["too few seeds", "within chance", "within chance"]
    assert judged(scenarios, {"lamp.*": np.inf})["lamp.missed"] == "within margin"


@pytest.mark.parametrize("unknown", [0, 0.6])
def test_many_appliances_seldom_leave_equally_good_monitors_with_too_few_seeds(unknown):
    rng, undecided = np.random.default_rng(1), 0
    for _ in range(100):
        steps = np.where(rng.random((40, 5)) < unknown, None, rng.normal(size=(40, 5)))
        found = judged({1: {f"{n}.energy_error": own for n, own in enumerate(steps)}})
        undecided += "too few seeds" in found.values()
    assert undecided <= 12


FOUND, MISSED = Outcome(1, "on", "right", "led", "led", 0.04, 0.1), Outcome(1, "on", "missed", "led")
UNTIMED = Outcome(2, "on", "right", "fan", "fan")


@pytest.mark.parametrize(
    ("metric", "old", "new", "still", "lost"),
    [
        ("energy_accuracy", [FOUND], [MISSED], {}, True),
        ("label_accuracy", [FOUND], [Outcome(1, "on", "found", "led")], {}, True),
        ("label_accuracy", [FOUND], [MISSED], {}, False),
        ("detect_latency_max", [FOUND], [MISSED], {}, False),
        ("detect_latency_max", [FOUND, UNTIMED], [MISSED, UNTIMED], {}, False),
        ("label_latency_max", [FOUND], [Outcome(1, "on", "misnamed", "led")], {"label_accuracy": 0}, False),
        ("event_f1", [Outcome(1, "on", "false", None)], [], {"missed": 0}, False),
        ("worst_energy_accuracy", [], [], {"state_accuracy": 1}, False),
        ("wall_detect_latency_max", [FOUND], [FOUND], {}, False),
    ],
)
def test_a_metric_is_lost_unless_there_was_nothing_to_measure(metric, old, new, still, lost):
    pairs = [(run(7, old, **{metric: 0}), run(7, new, **{metric: None}, **still))]
    assert unmeasured(pairs, {}) == ({metric: [7]} if lost else {})
    assert not unmeasured(pairs, {metric: np.inf})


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


def test_energy_given_to_an_appliance_that_never_ran_counts_as_all_wrong():
    def kettle(seed, error):
        return SimpleNamespace(**vars(run(seed)) | {"appliances": {"kettle": {"energy_error": error}}})

    pairs = [(kettle(seed, 0.0), kettle(seed, 1000.0 * (seed < 2))) for seed in range(8)]
    [change] = changes({"a": pairs}, {})
    assert (change.old, change.new, change.worse_seeds) == (0, 0.25, 2)
    [change] = changes({"a": [(kettle(seed, 2.0), kettle(seed, 1000.0)) for seed in range(8)]}, {})
    assert change.judgement == "worse"
