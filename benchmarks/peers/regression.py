"""A peer for meter data: boosted regression from the recent mains to each appliance's watts."""

from typing import Any, Self

import lightgbm
import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

import hil
from hil.messages import Floats

AHEAD = 5
BEHIND = 256
_OFFSETS = (*range(1, AHEAD + 1), -1, -2, -4, -8, -16, -32, -64)
_SETTINGS = {"objective": "huber", "alpha": 300, "num_threads": 1, "deterministic": True, "verbose": -1}


def _features(mains: Floats) -> Floats:
    padded = np.pad(mains, (BEHIND, AHEAD), mode="edge")
    columns = [padded, *(np.roll(padded, -offset) - padded for offset in _OFFSETS)]
    for span in (4, 16, 64, BEHIND):
        ending_now = {"size": span, "origin": (span - 1) // 2}
        for window in (minimum_filter1d, maximum_filter1d, uniform_filter1d):
            columns.append(window(padded, **ending_now) - padded)
        columns.append(uniform_filter1d(np.abs(np.diff(padded, prepend=padded[0])), **ending_now))
    return np.column_stack(columns)[BEHIND:-AHEAD].round(3)  # running means keep a trace of where they began


class Regression:
    """It sees five readings ahead, in a file too, so that it is a peer of the default's stream."""

    def __init__(self, household: hil.Household, rounds: int = 300) -> None:
        features, trees = _features(household.mains.watts), {}
        for name, watts in zip(household.appliances, np.nan_to_num(household.watts).T, strict=True):
            trees[name] = lightgbm.train(_SETTINGS, lightgbm.Dataset(features, watts), rounds)
        self._start(trees)

    def _start(self, trees: dict[str, lightgbm.Booster]) -> None:
        self._trees, self._recent, self._open = trees, list[hil.Readings](), 0

    def estimate_all(self, readings: hil.Readings) -> hil.Estimate:
        features = _features(readings.watts)
        columns = [np.asarray(trees.predict(features, num_threads=1)) for trees in self._trees.values()]
        watts = np.column_stack(columns).clip(0, readings.watts.clip(0)[:, None])
        other = readings.watts - watts.sum(axis=1)
        return hil.Estimate(readings.time, readings.period, (*self._trees,), watts, (watts > 10) * 1, other)

    def estimate(self, readings: hil.Readings | None) -> hil.Estimate | None:
        if readings is not None:
            self._recent, self._open = [*self._recent[-BEHIND - AHEAD :], readings], self._open + 1
        waiting = 0 if readings is None else AHEAD
        if self._open <= waiting:
            return None
        final, self._open = slice(-self._open, -waiting or None), waiting
        return self.estimate_all(hil.Readings.joined(self._recent))[final]

    def save(self) -> dict[str, str]:
        return {name: trees.model_to_string() for name, trees in self._trees.items()}

    @classmethod
    def restore(cls, saved: Any) -> Self:
        method = cls.__new__(cls)
        method._start({name: lightgbm.Booster(model_str=text) for name, text in saved.items()})
        return method
