"""What a home's mains looks like, whatever the method: enough to tell when a model plainly does not fit."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from annotated_types import Ge, Len

from hil.messages import Floats, Readings
from hil.nilm.homes.household import DAY, exports
from hil.nilm.homes.switchings import SMALLEST_STEP, base_load, switchings

_SIZES = 300
_BORDERS = SMALLEST_STEP * 1.02 ** np.arange(_SIZES + 1)
_FEWEST_DAYS = 1.9  # one day's habits say too little about a home
_FEWEST_STEPS = 100
_UNLIKE = (2, 5), (0.25, 0.36)  # by days: the more of them, the more a home resembles itself
_UTTERLY_UNLIKE = 0.1
NEW_EXPORT = "the mains exports, which hides appliances from a model that has not seen it"

_Counts = Annotated[tuple[Annotated[int, Ge(0)], ...], Len(_SIZES, _SIZES)]


@dataclass(frozen=True)
class Fingerprint:
    """What a home's mains looks like, by which a model tells its own home from another."""

    days: float
    base_watts: float
    mean_watts: float
    steps: tuple[_Counts, _Counts]
    """How many steps up, and down, there were of each size."""
    exports: bool | None = None
    """None for a model that did not store it."""

    @classmethod
    def of(cls, mains: Readings) -> Self:
        steps = switchings(mains).watts
        up, down = (tuple(np.histogram(sizes, _BORDERS)[0].tolist()) for sizes in (steps, -steps))
        days, mean = len(mains) * mains.period / DAY, float(mains.watts.mean())
        return cls(days, _usual_base(mains), mean, (up, down), exports(mains.watts))

    def is_comparable_with(self, home: Self) -> bool:
        """Return whether both show enough of a home. One without its base load may be a single circuit."""
        long_enough = min(self.days, home.days) >= _FEWEST_DAYS
        lived_in = min(sum(map(sum, each.steps)) for each in (self, home)) >= _FEWEST_STEPS
        return long_enough and lived_in and self.base_watts >= home.base_watts / 20

    def similarity(self, other: Self) -> float:
        """Return 1 where the same sizes of step stand out in both, and about 0 for unrelated homes."""
        ours, theirs = self._peaks().ravel(), other._peaks().ravel()
        return float(ours @ theirs / (np.linalg.norm(ours) * np.linalg.norm(theirs) + 1e-9))

    def typical_steps(self) -> list[float]:
        """The watts of the three sizes that stand out most, rising."""
        peaks, found = self._peaks().sum(axis=0), list[float]()
        while len(found) < 3 and peaks[size := int(peaks.argmax())] > 0:
            found.append(float(_BORDERS[size : size + 2].mean()))
            peaks[max(size - 8, 0) : size + 9] = 0
        return sorted(found)

    def is_thousandth_of(self, home: Self) -> bool:
        def thousandth(ours: float, theirs: float) -> bool:
            return theirs / 4 < 1000 * ours < theirs * 4

        if np.any(self.steps) or self.mean_watts > home.mean_watts / 50:
            return False
        if home.base_watts > 1:
            return thousandth(self.base_watts, home.base_watts)
        return self.days >= _FEWEST_DAYS and thousandth(self.mean_watts, home.mean_watts)

    def has_new_export(self, home: Self) -> bool:
        return bool(self.exports) and home.exports is False

    def is_foreign_to(self, home: Self) -> bool:
        """Return whether this is another home. With a like base load, its people may only be away."""
        same_base = abs(self.base_watts - home.base_watts) <= 0.1 * home.base_watts
        least = _UTTERLY_UNLIKE if same_base else np.interp(min(self.days, home.days), *_UNLIKE)
        return self.is_comparable_with(home) and self.similarity(home) < float(least)

    def _peaks(self) -> Floats:
        """How far each size stands above its neighbourhood. Large steps weigh more: they hold the energy."""
        counts = _smoothed(np.array(self.steps, float), 5)
        around = _smoothed(counts, 41)
        peaks: Floats = (counts - around) / np.sqrt(around + 0.02 * around.mean() + 1e-9)
        return peaks * _BORDERS[:-1] ** 0.25


def _usual_base(mains: Readings) -> float:
    """Return the base load, or that of a usual day if an outage that reads 0 W has taken it away.

    It is no figure to report: a single circuit that is on for whole days looks the same.
    """
    edges = np.linspace(0, len(mains), max(round(len(mains) * min(mains.period / DAY, 1)), 1) + 1).astype(int)
    usual = float(np.quantile([base_load(mains[a:b]) for a, b in pairwise(edges)], 0.75, method="higher"))
    return usual if 0 <= (base := base_load(mains)) < usual / 20 else base


def _smoothed(rows: Floats, width: int) -> Floats:
    window = np.hanning(width + 2)[1:-1]
    padded = np.pad(rows, ((0, 0), (width // 2, width // 2)), "reflect")
    return np.array([np.convolve(row, window / window.sum(), "valid") for row in padded])
