"""The DSM-DDL paper's ablation and similarity index."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations, product

import numpy as np

from benchmarks.homes_data import CONDITIONS, Train, Trial, trial, under
from benchmarks.tables import Table, percent
from hil.messages import Floats
from hil.nilm.baselines import dsm_ddl
from hil.nilm.baselines.dsm_ddl.binning import nearest_stage, peak_levels
from hil.nilm.baselines.dsm_ddl.features import Feature, kle_matrices, windows
from hil.nilm.baselines.dsm_ddl.model import DictionaryDisaggregator, DictionaryModel
from hil.nilm.homes.household import Household
from hil.scoring.energy import UsageScores, score_usage

Homes = Mapping[str, Household]

_FEATURES: dict[str, Feature] = {"current": "current", "power": "power", "KLE": "kle"}
_PRINTED = {  # FS-fscore and EST.Acc in the paper's Tables 2 to 5
    ("Clean", "DDL"): {"current": "87.0 / 90.2", "power": "84.5 / 88.1", "KLE": "90.8 / 91.6"},
    ("6% unmetered", "DDL"): {"current": "79.1 / 78.8", "power": "75.2 / 77.3", "KLE": "82.3 / 82.4"},
    ("Clean", "DSM-DDL"): {"current": "90.9 / 90.2", "power": "86.4 / 88.5", "KLE": "93.4 / 96.1"},
    ("6% unmetered", "DSM-DDL"): {"current": "82.9 / 84.8", "power": "82.1 / 83.7", "KLE": "86.4 / 90.2"},
}


def _scores(run: Trial) -> UsageScores:
    return score_usage(run.truth.watts, run.estimate.watts, run.model.appliances, run.model.stage_watts)


def total_accuracy(run: Trial) -> float | None:
    """Equation 31, on the appliances' total power."""
    true, estimated = (watts.sum(axis=1, keepdims=True) for watts in (run.truth.watts, run.estimate.watts))
    return score_usage(true, estimated, ["total"], [[0.0]]).overall.energy_accuracy


def _mean(shares: Sequence[float | None]) -> str:
    defined = [share for share in shares if share is not None]
    return percent(float(np.mean(defined))) if defined else "undefined"


def _effort(runs: Sequence[Trial]) -> Floats:
    """Candidates an event, super-states, and seconds an event: each the mean over the homes."""
    rows = []
    for run in runs:
        assert isinstance(run.stream, DictionaryDisaggregator) and isinstance(run.model, DictionaryModel)
        events = run.stream.events
        rows.append((run.stream.candidates / events, len(run.model.states), run.seconds / events))
    means: Floats = np.mean(rows, axis=0)
    return means


def ablation(homes: Homes) -> Iterator[Table]:
    has_current = all(home.mains.amperes is not None for home in homes.values())
    features = [name for name in _FEATURES if has_current or name != "current"]
    variants: dict[tuple[str, str], Train] = {
        (method, name): partial(
            dsm_ddl.DsmDdl, feature=_FEATURES[name], separability=method == "DSM-DDL", screening=0.0
        )
        for method, name in product(("DDL", "DSM-DDL"), features)
    }
    variants["DSM-DDL", "KLE, screened at 0.5"] = dsm_ddl.DsmDdl
    rows = []
    for condition in CONDITIONS:
        cases = [under(condition, home) for home in homes.values()]
        runs = {variant: [trial(train, home) for home in cases] for variant, train in variants.items()}
        for (method, feature), each in runs.items():
            overall = [_scores(run).overall for run in each]
            candidates, states, seconds = _effort(each)
            rows.append(
                [
                    f"{condition}: {method}, {feature}",
                    _PRINTED.get((condition, method), {}).get(feature, ""),
                    _mean([score.fs_fscore for score in overall]),
                    _mean([total_accuracy(run) for run in each]),
                    _mean([score.energy_accuracy for score in overall]),
                    f"{candidates:.1f} of {states:.0f}",
                    f"{seconds / _effort(runs['DSM-DDL', 'KLE'])[2]:.1f}",
                ]
            )
        if condition == "6% unmetered":
            table_6 = _by_appliance(homes, features[0], runs["DDL", features[0]], runs["DSM-DDL", "KLE"])
    header = ["Paper's FS / EST", "FS-fscore", "EST.Acc", "Energy accuracy", "Candidates", "Time / DSM-DDL's"]
    yield Table("Homes: Tables 2 to 5", ["Mean of the homes, %", *header], rows)
    yield table_6


def _by_appliance(homes: Homes, feature: str, plain: Sequence[Trial], full: Sequence[Trial]) -> Table:
    rows = []
    for (name, home), *runs in zip(homes.items(), plain, full, strict=True):
        scores = [_scores(run).appliances for run in runs]
        for appliance in home.appliances:
            shares = [(each[appliance].fs_fscore, each[appliance].energy_accuracy) for each in scores]
            rows.append([f"{name}: {appliance}", *(_mean([share]) for pair in shares for share in pair)])
    columns = product((f"DDL, {feature}", "DSM-DDL, KLE"), ("FS-fscore", "EST.Acc"))
    return Table("Homes: Table 6", ["6% unmetered, %", *map(": ".join, columns)], rows)


def similarity_index(a: Floats, b: Floats) -> float:
    """Equation 25."""
    return float(np.linalg.norm(a) / (np.linalg.norm(a) + np.linalg.norm(a - b)))


def _stages(home: Household) -> Iterator[tuple[str, float, Floats]]:
    """Each appliance's on-stages: the level, and the window that follows every entry."""
    for name, watts in zip(home.appliances, np.nan_to_num(home.watts).T, strict=True):
        levels = peak_levels(watts)
        stages = nearest_stage(watts, levels)
        entries = np.flatnonzero(np.diff(stages, prepend=-1))
        samples = watts[windows(entries, len(watts))]
        for stage, level in enumerate(levels[1:], 1):
            yield name, level, samples[stages[entries] == stage]


def similarity(homes: Homes) -> Iterator[Table]:
    """Of the two appliances' stages that are nearest in power, among those entered at least ten times."""
    rows = [["Paper: three pairs", "above 0.8", "0.3 to 0.4", "", ""]]
    for name, home in homes.items():
        stages = [stage for stage in _stages(home) if len(stage[2]) >= 10]
        pairs = [(a, b) for a, b in combinations(stages, 2) if a[0] != b[0]]
        if not pairs:
            continue
        a, b = min(pairs, key=lambda pair: abs(np.log(pair[0][1] / pair[1][1])))
        centres = np.array([a[2].mean(axis=0), b[2].mean(axis=0)])
        indices = [similarity_index(*centres), similarity_index(*kle_matrices(centres, 0.1))]
        for first, second in ((a[2], a[2][::-1]), (kle_matrices(a[2], 0.1), kle_matrices(a[2][::-1], 0.1))):
            indices.append(float(np.mean(list(map(similarity_index, first, second)))))
        label = f"{name}: {a[0]} at {a[1]:.0f} W, {b[0]} at {b[1]:.0f} W"
        rows.append([label, *(f"{index:.2f}" for index in indices)])
    yield Table("Homes: similarity", ["Stages", "Power", "KLE", "First with itself: power", "KLE"], rows)
