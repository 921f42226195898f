import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

from hil.errors import InputError
from hil.messages import Readings
from hil.nilm.baselines.dsm_ddl import DsmDdl, dictionaries
from hil.nilm.baselines.dsm_ddl.binning import nearest_stage, peak_levels
from hil.nilm.baselines.dsm_ddl.features import kle_matrices
from hil.nilm.baselines.dsm_ddl.model import restore
from hil.nilm.baselines.dsm_ddl.overlap import overlap_set, separations
from hil.nilm.baselines.dsm_ddl.screening import Screen
from hil.nilm.homes.household import Household
from hil.nilm.homes.protocols import LONGEST_DELAY, read_whole


def home(seed, rows=1600):
    random = np.random.default_rng(seed)
    on = np.repeat(random.random((rows // 8, 3)) < 0.4, 8, axis=0)
    watts = on * [90.0, 400.0, 2000.0] * random.normal(1, 0.002, on.shape)
    mains = watts.sum(axis=1) + 40
    readings = Readings(6.0 * np.arange(rows), 6.0, mains, mains / 230)
    return Household(readings, ("fridge", "blender", "kettle"), watts)


def learned(household, **settings):
    return DsmDdl(household, **settings).model


def accuracy(model, household):
    error = np.abs(read_whole(model.start(), household.mains).watts - household.watts).sum()
    return 1 - error / (2 * household.watts.sum())


def squares(matrix):
    return (matrix**2).sum()


def numerical_minimum(cost, shape):
    return minimize(lambda flat: cost(flat.reshape(shape)), np.zeros(shape).ravel()).x.reshape(shape)


@pytest.fixture(scope="module")
def model():
    return learned(home(1))


def test_the_papers_table_1_has_stages_at_0_and_300_watts():
    watts = np.repeat([0.0, 100, 200, 300, 400, 500], [900, 80, 100, 620, 200, 100])
    levels = peak_levels(watts, np.arange(50.0, 600, 100))
    assert levels == (0, 300)
    assert nearest_stage(np.array([100.0, 200]), levels).tolist() == [0, 1]


@pytest.mark.parametrize("watts", [7.0, 2000.0])
def test_an_appliance_that_seldom_runs_still_has_an_on_stage(watts):
    assert peak_levels(np.repeat([0, watts, np.nan], [10_000, 5, 3])) == (0, watts)


def test_kle_keeps_the_energy_that_equation_6_asks_for_in_the_fewest_rows():
    samples = np.random.default_rng(0).uniform(0, 100, (200, 5))
    energy = (kle_matrices(samples, 0.05) ** 2).sum(axis=2) / (samples**2).sum(axis=1, keepdims=True)
    ranks = np.count_nonzero(energy, axis=1)
    assert len(set(ranks)) > 1
    assert (energy.sum(axis=1) >= 0.95).all()
    assert (energy.sum(axis=1) - energy[np.arange(200), ranks - 1] < 0.95).all()


def test_like_windows_get_kle_features_of_like_sign():
    samples = np.random.default_rng(0).normal(100, 1, (200, 5))
    assert kle_matrices(samples, 0.1)[:, 0, 0] == pytest.approx(100 * 5**0.5, rel=0.03)


def test_the_updates_of_the_first_layer_minimise_the_papers_own_sub_problems():
    random = np.random.default_rng(0)
    own, rival, *strays = random.normal(size=(5, 4, 6))
    layer, code, below = random.normal(size=(4, 3)), *random.normal(size=(2, 3, 6))
    target = own + np.mean(strays, axis=0) - rival

    def measure(rebuilt):
        within = sum(squares(stray - rebuilt) for stray in strays)
        return squares(own - rebuilt) + (within - len(strays) * squares(rebuilt - rival)) / len(strays)

    best_layer = numerical_minimum(lambda d: measure(d @ code), layer.shape)
    best_code = numerical_minimum(lambda y: measure(layer @ y) + squares(y - below), code.shape)
    assert dictionaries.fit_layer(layer, code, target) == pytest.approx(best_layer, abs=1e-4)
    assert dictionaries.fit_code(layer, target, below) == pytest.approx(best_code, abs=1e-4)


def test_pursuit_recovers_a_sparse_code():
    dictionary = np.random.default_rng(0).normal(size=(40, 5))
    code = np.array([[0, 3, 0, -2, 0], [1, 0, 0, 0, 4.0]]).T
    assert dictionaries.pursue(dictionary, dictionary @ code, 2) == pytest.approx(code)


def test_pursuit_shrinks_a_coefficient_as_the_l1_penalty_asks():
    atom, sample = np.array([[1.0], [2]]), np.array([[3.0], [1]])
    best = numerical_minimum(lambda z: squares(sample - atom @ z) + 2 * np.abs(z).sum(), (1, 1))
    assert dictionaries.pursue(atom, sample, 1, 2) == pytest.approx(best, abs=1e-4)


def test_split_bregman_moves_a_dictionary_from_its_samples_to_its_target():
    random = np.random.default_rng(0)
    samples = random.uniform(100, 900, (20, 6, 5))
    target = samples + random.normal(0, 30, (20, 6, 1))
    before = dictionaries.reconstruction_errors(samples, target, 1)
    after = dictionaries.reconstruction_errors(dictionaries.learn(samples, target, 1), target, 1)
    assert (after < before / 100).all()


def test_reconstruction_errors_differ_and_the_true_super_state_has_the_least(model):
    feature = kle_matrices(np.full((1, 5), 440.0), 0.1).sum(axis=1)
    errors = dictionaries.reconstruction_errors(
        model.dictionaries, dictionaries.lift(feature, model.height).T, 1
    )
    assert model.states[errors.argmin(), :-1].tolist() == [0, 1, 0]
    assert np.sort(errors)[1] > 100 * errors.min()
    assert len(set(errors.round())) == len(errors)


def test_an_overlap_set_holds_strays_only_and_a_tenth_of_the_samples_at_most():
    domain = np.arange(20.0)[:, None]
    assert overlap_set(domain, np.array([9.5]), np.array([17.2])).ravel().tolist() == [17, 16]
    assert len(overlap_set(domain, np.array([9.5]), np.array([90.0]))) == 0


def test_separability_moves_only_super_states_that_overlap_and_moves_them_apart():
    domains = [np.linspace(-6, 6, 20)[:, None] + centre for centre in (0, 8, 100)]
    shifts = separations(domains, np.array([[0.0], [8], [100]]))
    assert np.sign(shifts).ravel().tolist() == [-1, 1, 0]


def test_screening_keeps_what_the_matrices_allow_and_backs_off_when_that_is_nothing():
    transitions, observations = (
        [(0, 1, 9), (0, 2, 1)],
        [(0, 0, 5), (1, 7, 5), (2, 7, 5), (3, 7, 5), (4, 20, 1)],
    )
    screen = Screen(transitions, observations, 0)
    assert screen.candidates(0, 7) == [1, 2]
    assert Screen(transitions, observations, 0.5).candidates(0, 7) == [1]
    assert screen.candidates(20, 7) == screen.candidates(None, 7) == [1, 2, 3]
    assert screen.candidates(0, 99) == [4]


@pytest.mark.parametrize("separability", [True, False])
@pytest.mark.parametrize("feature", ["kle", "power", "current"])
def test_every_variant_reads_another_day_of_a_plain_home(feature, separability):
    assert accuracy(learned(home(1), feature=feature, separability=separability, screening=0), home(2)) > 0.98


def test_dictionaries_tell_apart_appliances_that_differ_only_in_how_they_start():
    shapes = np.zeros((2, 16, 2))
    shapes[0, 8:, 0], shapes[1, 8:, 1] = [1040, 1030, 1020, 1010, *[1000] * 4], 1000
    watts = shapes[np.random.default_rng(0).integers(2, size=80)].reshape(-1, 2)
    twins = Household(
        Readings(6.0 * np.arange(len(watts)), 6.0, watts.sum(axis=1)), ("motor", "heater"), watts
    )
    assert accuracy(learned(twins, screening=0), twins) > 0.99


@pytest.mark.parametrize("block", [1, 3, 64])
def test_any_block_size_gives_the_same_rows_at_most_five_readings_late(model, block):
    mains = home(2).mains[np.r_[0:100, 150:300]]
    mains = replace(mains, watts=mains.watts + np.random.default_rng(0).exponential(10, len(mains)))
    stream, parts = model.start(), []
    for start in range(0, len(mains), block):
        parts.append(stream.estimate(mains[start : start + block]).watts)
        assert sum(map(len, parts)) >= min(start + block, len(mains)) - LONGEST_DELAY
    parts.append(stream.estimate(None).watts)
    assert np.array_equal(np.vstack(parts), read_whole(model.start(), mains).watts)


def test_levels_never_seen_are_shared_out_without_exceeding_the_meter(model):
    watts = np.repeat([0, 9000, 1700, 75, -20, 0.0], 6)
    estimate = read_whole(model.start(), Readings(6.0 * np.arange(len(watts)), 6.0, watts))
    assert estimate.watts.sum(axis=1) + estimate.other == pytest.approx(watts)
    assert estimate.watts.min() >= 0
    assert (estimate.watts.sum(axis=1) <= np.maximum(watts, 0) + 1e-9).all()
    assert estimate.watts[12, 2] > 1000


def test_an_empty_stream_gives_no_rows(model):
    assert read_whole(model.start(), home(1).mains[:0]).watts.shape == (0, 3)


def test_missing_submeter_readings_teach_nothing():
    household = home(1)
    household.watts[100:400, 2] = np.nan
    assert accuracy(learned(household), home(2)) > 0.98


def test_a_restored_model_reads_as_the_original_does(model):
    restored = restore(json.loads(json.dumps(model.document())))
    mains = home(2).mains
    assert np.array_equal(read_whole(restored.start(), mains).watts, read_whole(model.start(), mains).watts)


@pytest.mark.parametrize(
    "damage", [{"states": [[9, 9, 9, 9]]}, {"settings": {}}, {"transitions": [[0, 999, 1]]}, {"height": None}]
)
def test_a_damaged_document_is_refused(model, damage):
    with pytest.raises(ValueError, match="part"):
        restore(model.document() | damage)


def test_the_current_feature_is_refused_without_a_current():
    household = home(1)
    with pytest.raises(InputError, match="needs the mains current"):
        learned(replace(household, mains=replace(household.mains, amperes=None)), feature="current")


def test_a_setting_out_of_range_is_named():
    with pytest.raises(InputError, match="sparsity should be"):
        learned(home(1), sparsity=5)
