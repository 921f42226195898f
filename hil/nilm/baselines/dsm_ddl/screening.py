"""The sparse transition and observation matrices (equations 2 and 3), and the candidates they allow (23)."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from hil.messages import Floats, Integers

Count = tuple[int, int, int]
"""A super-state, what followed or was observed in it, and how often."""


def observed_level(watts: Floats) -> Integers:
    """The columns of the observation matrix: 5 W wide at first, and 5% at high power."""
    logarithm: Floats = np.sign(watts) * np.log1p(np.abs(watts) / 100)
    return np.rint(logarithm / 0.05).astype(np.int64)


def count(states: Integers, outcomes: Integers) -> list[Count]:
    pairs = Counter(zip(states.tolist(), outcomes.tolist(), strict=True))
    return [(state, outcome, times) for (state, outcome), times in sorted(pairs.items())]


def _shares(counts: Sequence[Count]) -> Iterable[tuple[int, int, float]]:
    totals: Counter[int] = Counter()
    for state, _, times in counts:
        totals[state] += times
    return ((state, outcome, times / totals[state]) for state, outcome, times in counts)


class Screen:
    """Keeps the super-states whose posterior is at least `share` of the best one's."""

    def __init__(self, transitions: Sequence[Count], observations: Sequence[Count], share: float) -> None:
        self._share = share
        self._answers: dict[tuple[int | None, int], list[int]] = {}
        self._next: defaultdict[int, dict[int, float]] = defaultdict(dict)
        self._emits: defaultdict[int, dict[int, float]] = defaultdict(dict)
        self._seen: dict[int, dict[int, float]] = {}
        for state, following, probability in _shares(transitions):
            self._next[state][following] = probability
        for state, level, probability in _shares(observations):
            self._emits[level][state] = probability
        for state, level, times in observations:
            self._seen.setdefault(level, {})[state] = times

    def candidates(self, before: int | None, level: int) -> list[int]:
        """Return the likely super-states; without a way from `before`, those of the nearest known level."""
        if (before, level) not in self._answers:
            posterior = self._posterior(before, level) or self._seen[self._nearest(level)]
            least = self._share * max(posterior.values())
            self._answers[before, level] = [state for state, chance in posterior.items() if chance >= least]
        return self._answers[before, level]

    def _posterior(self, before: int | None, level: int) -> dict[int, float]:
        """Return the posterior over all that could have shown `before`, so that a mistake does not last."""
        posterior: defaultdict[int, float] = defaultdict(float)
        emits = self._emits[level]
        for state, times in self._seen.get(before, {}).items() if before is not None else ():
            for following, chance in self._next[state].items():
                if following in emits:
                    posterior[following] += times * chance * emits[following]
        return posterior

    def _nearest(self, level: int) -> int:
        return min(self._seen, key=lambda seen: abs(seen - level))
