"""The WDSDM paper's weighted KNN as printed: its equations 10 to 13, and a vote of the K most similar."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from hil.messages import Candidate, Event, Floats, Frame
from hil.nilm.identify.evidence import EdgeWindow, EvidenceCutter
from hil.nilm.identify.features import Features, extract, with_noise
from hil.nilm.identify.library import Library

_Change = tuple[str, int, int]
"""A class: an appliance, with its stage before and after."""
Sample = tuple[_Change, list[Features]]
"""An example's class, with its features and those of its noisy copies."""


class PrintedKnn:
    """The weighted KNN as printed, of at most `k` neighbours, with a noisy copy for each `snr_db`."""

    def __init__(
        self,
        rate: float,
        library: Library,
        *,
        k: Annotated[int, Ge(1)] = 7,
        overshoot: bool = True,
        snr_db: tuple[Annotated[float, Ge(-20), Le(200)], ...] = (30, 20),
        seed: Annotated[int, Ge(0)] = 0,
    ) -> None:
        self._cutter = EvidenceCutter(rate)
        generator = np.random.default_rng(seed)
        samples: dict[str, list[Sample]] = {"on": [], "off": []}
        for example in library.examples:
            copies = [example.evidence, *(with_noise(example.evidence, snr, generator) for snr in snr_db)]
            if features := [found for copy in copies if (found := extract(copy, example.direction))]:
                change = example.appliance, example.before, example.after
                samples[example.direction].append((change, features))
        stopping = {name for (name, _, _), _ in samples["off"]}
        samples["off"] += [
            ((name, after, before), features)
            for (name, before, after), features in samples["on"]
            if name not in stopping
        ]
        self._voters = {
            direction: Voters(taught, k, overshoot and direction == "on")
            for direction, taught in samples.items()
            if taught
        }

    def identify(self, frame: Frame) -> list[Event]:
        return [self._label(cut) for cut in self._cutter.cut(frame)]

    def _label(self, cut: EdgeWindow) -> Event:
        edge, is_on = cut.edge, cut.edge.direction == "on"
        event = cut.unnamed()
        features = extract(cut.evidence, edge.direction)
        if features is None or edge.direction not in self._voters:
            return event
        best, *_ = candidates = self._voters[edge.direction].vote(features)
        return replace(
            event,
            appliance=best.appliance,
            stage=best.after if is_on else best.before,
            confidence=best.probability,
            delta_watts=cut.delta_watts(features.watts),
            candidates=candidates,
        )


class Voters:
    def __init__(self, samples: Sequence[Sample], k: int, overshoot: bool) -> None:
        self._k, self._overshoot = k, overshoot
        self._examples = Counter(change for change, _ in samples)
        self._changes = [change for change, copies in samples for _ in copies]
        self._weights = weights(self._changes)
        self._trajectories = np.array([each.trajectory for _, copies in samples for each in copies])
        self._amplitudes = np.array([self._numbers(each) for _, copies in samples for each in copies])

    def similarities(self, features: Features) -> Floats:
        """Equation 13, for each training sample."""
        shape = similarity(self._trajectories, features.trajectory)
        return shape * self._weights + similarity(self._amplitudes, self._numbers(features))

    def vote(self, features: Features) -> tuple[Candidate, ...]:
        """Each class's share of the votes, best first. A tie goes to the more similar."""
        ranked = [self._changes[row] for row in np.argsort(-self.similarities(features))[: self._k]]
        voters = ranked[: self._examples[ranked[0]]]  # or a class with few examples would be outvoted
        votes = Counter(voters).most_common()
        return tuple(Candidate(name, before, after, n / len(voters)) for (name, before, after), n in votes)

    def _numbers(self, features: Features) -> Floats:
        return np.append(features.amplitudes, features.overshoot) if self._overshoot else features.amplitudes


def weights(classes: Sequence[Hashable]) -> Floats:
    """Equation 10: each class's samples share a weight of one."""
    sizes = Counter(classes)
    return np.array([1 / sizes[each] for each in classes])


def similarity(taught: Floats, seen: Floats) -> Floats:
    """Equations 11 and 12, for each row of `taught`."""
    similarities: Floats = 1 / (1 + np.linalg.norm(taught - seen, axis=1))
    return similarities
