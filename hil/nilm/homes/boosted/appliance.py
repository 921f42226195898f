"""The trees of one appliance. Most readings need only the first question: is it on?"""

from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np

from hil.messages import Floats, Integers
from hil.nilm.homes.boosted.features import MainsFeatures

_MOST_ON = 25_000
_MOST_OFF = 35_000
_PLAUSIBLE = 0.02
_CAUTION = 50
_SETTINGS = {
    "num_threads": 1,  # OpenMP spins on a busy machine; appliances are learned side by side instead
    "verbose": -1,
    "deterministic": True,
    "force_col_wise": True,
    "max_bin": 127,
    "bin_construct_sample_cnt": 10_000,
    "feature_fraction": 0.2,
    "learning_rate": 0.2,
    "max_delta_step": 3.0,
}
_RUNNING = {
    "objective": "binary",
    "num_leaves": 31,
    # Small steps on halves of the rows, so that the quirks of an appliance's few runs average out.
    "learning_rate": 0.1,
    "bagging_fraction": 0.5,
    "bagging_freq": 1,
}


@dataclass(frozen=True, eq=False)
class Appliance:
    levels: tuple[float, ...]
    running: lightgbm.Booster | None = None
    """None if it never ran."""
    stage: lightgbm.Booster | None = None
    """Which stage, given that it is on. None if it has but one."""
    deviation: lightgbm.Booster | None = None
    """The median watts above the stage's level, as a share of `_scale`."""

    def probabilities(self, features: MainsFeatures) -> Floats:
        """Return the stages' probabilities, with a row for each reading."""
        features = self._taken(features)
        chances = np.zeros((len(features), len(self.levels)))
        on = np.zeros(len(features)) if self.running is None else _predict(self.running, features)
        chances[:, 0] = 1 - on
        chances[:, 1:] = on[:, None] / max(len(self.levels) - 1, 1)
        rows = np.flatnonzero(on > _PLAUSIBLE)
        if self.stage is not None and len(rows):
            chances[rows, 1:] = on[rows, None] * _predict(self.stage, features[rows])
        return chances

    def watts(self, features: MainsFeatures, stages: Integers) -> Floats:
        watts: Floats = np.array(self.levels)[stages]
        rows = np.flatnonzero(stages)
        if self.deviation is not None and len(rows):
            given = np.column_stack([self._taken(features)[rows], stages[rows].astype(np.float32)])
            watts[rows] += _scale(watts[rows]) * _predict(self.deviation, given)
        return np.maximum(watts, 0)

    def _taken(self, features: MainsFeatures) -> MainsFeatures:
        return features[:, : self.running.num_feature()] if self.running else features

    def document(self) -> dict[str, Any]:
        trees = {"running": self.running, "stage": self.stage, "deviation": self.deviation}
        texts = {name: booster.model_to_string() for name, booster in trees.items() if booster is not None}
        return {"levels": list(self.levels), "trees": texts}


def learn_appliance(
    levels: tuple[float, ...], features: MainsFeatures, stages: Integers, watts: Floats, stakes: Floats
) -> Appliance:
    """Learns from rows whose stage is known, each of which counts by its `stakes`."""
    on, off = np.flatnonzero(stages > 0), np.flatnonzero(stages == 0)
    if len(on) < 2 or not len(off):
        return Appliance(levels)
    chance = np.random.default_rng(0)
    on, on_share = sample(on, stakes[on], _MOST_ON, chance)
    off, off_share = sample(off, stakes[off], _MOST_OFF, chance)
    # Caution that suits months of readings would keep a handful of runs from being learned at all.
    caution = int(np.clip(min(len(on), len(off)) // 50, 1, _CAUTION))

    def fit(given: MainsFeatures, target: Any, weight: Floats, rounds: int, **more: Any) -> lightgbm.Booster:
        data = lightgbm.Dataset(given, target.astype(np.float32), weight=weight)
        more |= {"min_data_in_leaf": caution, "lambda_l2": caution}
        return lightgbm.train(_SETTINGS | more, data, rounds)

    both = np.concatenate([on, off])
    weight = stakes[both] / np.concatenate([on_share, off_share])
    # A short table has time for more features in each tree, and too few rows to do without the best.
    fraction = float(np.interp(len(features), (25_000, 60_000), (0.5, 0.17)))
    running = fit(features[both], stages[both] > 0, weight, 150, feature_fraction=fraction, **_RUNNING)
    features, stages, watts, stage = features[on], stages[on], watts[on], None
    weight = weight[: len(on)] / weight[: len(on)].mean()
    if (kinds := len(levels) - 1) > 1:
        stage = fit(features, stages - 1, weight, 25, objective="multiclass", num_class=kinds, num_leaves=15)
    level = np.array(levels)[stages]
    given = np.column_stack([features, stages.astype(np.float32)])
    above = (watts - level) / _scale(level)
    deviation = fit(given, above, weight * _scale(level), 40, objective="l1", num_leaves=24)
    return Appliance(levels, running, stage, deviation)


def _scale(level: Floats) -> Floats:
    return np.sqrt(level + 1)


def sample(
    rows: Integers, priority: Floats, most: float, chance: np.random.Generator
) -> tuple[Integers, Floats]:
    """At most about `most` of the rows, drawn by their priority, and the chance that each one had."""
    share = np.minimum(priority * most / priority.sum(), 1) if len(rows) > most else np.ones(len(rows))
    kept = chance.random(len(rows)) < share
    return rows[kept], share[kept]


def _predict(booster: lightgbm.Booster, features: MainsFeatures) -> Floats:
    return np.asarray(booster.predict(features, num_threads=1))
