"""The WDSDM paper's weighted KNN as printed: its equations 10 to 13, and a vote of the K most similar."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from hil.messages import Candidate, Cycles, Direction, Event, Floats, Frame, Phasors
from hil.nilm.identify.evidence import DEADLINE, EdgeWindow, Evidence, EvidenceCutter
from hil.nilm.identify.library import Library
from hil.nilm.power.cycles import HARMONICS

GRID = 32
ORDERS = [1, 3, 5, 7]

_POINTS = 512  # enough to draw an unbroken line
_TURNS = np.exp(2j * np.pi * np.outer(np.arange(_POINTS) / _POINTS, np.arange(HARMONICS + 1)))
_Change = tuple[str, int, int]
"""A class: an appliance, with its stage before and after."""


@dataclass(frozen=True, slots=True, eq=False)
class Features:
    trajectory: Floats
    """The cells that the V-I trajectory passes through, as a row of ones and zeros."""
    amplitudes: Floats
    """Peak amperes of the `ORDERS`."""
    overshoot: float
    watts: float


Sample = tuple[_Change, list[Features]]
"""An example's class, with its features and those of its noisy copies."""


def extract(evidence: Evidence, direction: Direction) -> Features | None:
    """Return the features from one cycle on each side; None without one, or if the power disagrees."""
    before = evidence.before
    after = evidence.after[: int(evidence.after.end.searchsorted(evidence.time + DEADLINE, "right"))]
    if not len(after) or (not len(before) and evidence.time > 0):
        return None
    voltage, current, watts = after.voltage[-1], after.current[-1], after.watts
    if len(before):  # a triggered clip has nothing before it
        steady = len(before) // 2  # clear of this edge, should its time be late, and of the last one
        voltage = (voltage + before.voltage[steady]) / 2
        current, watts = current - before.current[steady], watts - before.watts[steady]
    if direction == "off":
        current, watts = -current, -watts
    if watts[-1] <= 0:
        return None
    amplitudes = np.sqrt(2) * np.abs(current[ORDERS])
    return Features(trajectory(voltage, current), amplitudes, watts.max() / watts[-1], float(watts[-1]))


def trajectory(voltage: Phasors, current: Phasors) -> Floats:
    cells = np.zeros((GRID, GRID))
    cells[_cells(current), _cells(voltage)] = 1
    return cells.ravel()


def _cells(phasors: Phasors) -> list[int]:
    """Return the cells that the V-I trajectory crosses. Each axis spans its own waveform's range."""
    wave = (_TURNS @ phasors).real
    cells: list[int] = np.digitize(wave, np.linspace(wave.min(), wave.max(), GRID + 1)[1:-1]).tolist()
    return cells


def with_noise(evidence: Evidence, snr_db: float, generator: np.random.Generator) -> Evidence:
    """Return the evidence as if the current had white noise, `snr_db` below each cycle's rms."""

    def noisy(cycles: Cycles) -> Cycles:
        samples = (cycles.end - cycles.start) * evidence.rate
        variance = (np.abs(cycles.current[:, 1:]) ** 2).sum(axis=1) * 10 ** (-snr_db / 10)
        draws = generator.standard_normal((len(cycles), 2 * (HARMONICS + 1))).view(np.complex128)
        noise = draws * np.sqrt(variance / samples)[:, None]
        noise[:, 0] = 0
        noise[np.arange(HARMONICS + 1) >= samples[:, None] / 2] = 0
        watts = cycles.watts + (cycles.voltage * noise.conj()).real.sum(axis=1)
        return replace(cycles, current=cycles.current + noise, watts=watts)

    return replace(evidence, before=noisy(evidence.before), after=noisy(evidence.after))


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
