"""Scores estimated watts against true ones, for each appliance and for all together."""

import os
import pickle
import weakref
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO

import numpy as np

from hil.formats.atomic import writing
from hil.messages import Floats, Integers, Usage
from hil.scoring.metrics import Metrics

FLICKER = 3.0
"""Watts by which a submeter may stray while its appliance is off."""
HELD_READINGS = 10_000
"""True readings that wait for their estimates in memory. Any more wait on the disk."""
WORST_ENERGY_ERROR = 1000.0
"""The cap on `energy_error`, so that JSON and means can hold that of an appliance which never ran."""


@dataclass(frozen=True)
class UsageScore:
    """The accuracy of an estimate. A score is None where nothing was measured, or nothing was ever on."""

    energy_accuracy: float | None
    fs_fscore: float | None
    f1: float | None
    mae: float | None
    """The mean absolute error, in watts."""


@dataclass(frozen=True)
class UsageScores:
    """A score for each appliance, and one of all their readings pooled."""

    appliances: dict[str, UsageScore]
    overall: UsageScore


class UsageTally:
    """The sums, for each appliance, from which its scores follow."""

    def __init__(self) -> None:
        self._sums: dict[str, Floats] = defaultdict(lambda: np.zeros(9))

    def add(
        self,
        names: Sequence[str],
        true_watts: Floats,
        watts: Floats,
        true_stages: Integers,
        stages: Integers,
        stage_count: int = 1,
    ) -> None:
        """Add rows of readings, with a column for each name. A wrong stage costs 1 / `stage_count`."""
        both = (true_stages > 0) & (stages > 0)
        error = np.abs(watts - true_watts)
        terms = true_watts, watts, np.abs(true_watts), error, true_stages > 0, stages > 0, both
        wrong_stages = (np.abs(stages - true_stages) * both).sum(axis=0) / stage_count
        sums = [np.full(len(names), len(watts)), *(term.sum(axis=0) for term in terms), wrong_stages]
        for name, own in zip(names, np.transpose(sums), strict=True):
            self._sums[name] += own

    def copy(self) -> "UsageTally":
        other = UsageTally()
        other._sums |= {name: sums.copy() for name, sums in self._sums.copy().items()}
        return other

    def watt_sums(self) -> dict[str, tuple[float, float]]:
        """Return each appliance's true and estimated watts, summed over the readings."""
        return {name: (float(sums[1]), float(sums[2])) for name, sums in self._sums.items()}

    def scores(self) -> UsageScores:
        each = {name: _score(sums) for name, sums in self._sums.items()}
        return UsageScores(each, _score(sum(self._sums.values(), np.zeros(9))))


def score_usage(
    true_watts: Floats,
    estimated_watts: Floats,
    appliances: Sequence[str],
    stage_watts: Sequence[Sequence[float]],
) -> UsageScores:
    """Return the scores against submeters. A NaN truth is left out, and a NaN estimate is 0 W.

    A reading's stage is the nearest of its appliance's `stage_watts`, so no threshold says what is on.
    """
    tally = UsageTally()
    for column, (name, levels) in enumerate(zip(appliances, stage_watts, strict=True)):
        known = np.isfinite(true_watts[:, column])
        true, estimated = true_watts[known, column, None], np.nan_to_num(estimated_watts[known, column, None])
        if len(levels) == 1 and (peak := float(true.max(initial=0))) > 2 * levels[0] + FLICKER:
            levels = [levels[0], peak]  # it ran although no stage was learned, and missing that must count
        tally.add([name], true, estimated, stages_of(true, levels), stages_of(estimated, levels), len(levels))
    return tally.scores()


def stages_of(watts: Floats, levels: Sequence[float]) -> Integers:
    """Return the index of the nearest of the `levels`, which rise or, for a generator, fall; 0 for NaN."""
    if levels[-1] < levels[0]:
        return stages_of(-watts, [-level for level in levels])
    borders = np.add(levels[1:], levels[:-1]) / 2
    return np.searchsorted(borders, np.nan_to_num(watts, nan=-np.inf)).astype(np.int64)


def _score(sums: Floats) -> UsageScore:
    # Export adds to the watts that there are to explain; a net sum would let it cancel consumption.
    readings, _, _, true_sum, error, truly_on, said_on, hits, inaccuracy = map(float, sums)
    on = truly_on + said_on
    return UsageScore(
        energy_accuracy=1 - error / (2 * true_sum) if true_sum > 0 else None,
        fs_fscore=2 * (hits - inaccuracy) / on if on else None,
        f1=2 * hits / on if on else None,
        mae=error / readings if readings else None,
    )


def never_ran(metric: str, value: float | None) -> bool:
    """Return whether a value marks an appliance that was given energy but drew none, and so is no figure."""
    return value == WORST_ENERGY_ERROR and metric.endswith("energy_error")


@dataclass(frozen=True)
class Energy:
    """What one appliance drew, and what the monitor gave it."""

    appliance: str
    true_watt_hours: float
    estimated_watt_hours: float

    @property
    def error(self) -> float:
        """The share of its true energy by which the estimate is out."""
        wrong, true = abs(self.estimated_watt_hours - self.true_watt_hours), abs(self.true_watt_hours)
        return min(wrong / true, WORST_ENERGY_ERROR) if true else WORST_ENERGY_ERROR * bool(wrong)


class _Backlog:
    """A queue of true readings. It fills no memory, though a disaggregator may answer last or never."""

    def __init__(self) -> None:
        self._held: deque[Usage] = deque()
        self._file: IO[bytes] | None = None
        self._held_readings = self._stored = self._position = 0

    def add(self, usage: Usage) -> None:
        if not self._stored and self._held_readings < HELD_READINGS:
            self._hold(usage)
            return
        with writing(Path(gettempdir())):
            if self._file is None:
                self._file = TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._file.seek(0, os.SEEK_END)
            pickle.dump(usage, self._file)
        self._stored += 1

    def take(self, most: int) -> Usage | None:
        """Remove and return some of the oldest readings, if there are any."""
        if not self._held and self._file and self._stored:
            with writing(Path(gettempdir())):  # a seek writes what is buffered
                self._file.seek(self._position)
                self._hold(pickle.load(self._file))
                self._stored -= 1
                self._position = self._file.tell() if self._stored else self._file.truncate(0)
        if not self._held:
            return None
        oldest = self._held.popleft()
        if most < len(oldest.time):
            self._held.appendleft(oldest[most:])
        self._held_readings -= min(most, len(oldest.time))
        return oldest[:most]

    def _hold(self, usage: Usage) -> None:
        self._held.append(usage)
        self._held_readings += len(usage.time)


class EnergyScorer:
    """Scores estimates against truth, either of which may run ahead. A missing estimate counts as all off.

    Appliances with one name in `scored_as` are scored as one.
    """

    def __init__(self, scored_as: Mapping[str, str] | None = None) -> None:
        self._scored_as = scored_as or {}
        self._tally = UsageTally()
        self._truth = _Backlog()
        self._estimates: deque[Usage] = deque()
        self._period = 0.0
        self._first = self._settled = self._right_readings = 0

    @property
    def energy(self) -> tuple[Energy, ...]:
        """Each appliance's energy in the readings scored so far."""
        hours = self._period / 3600
        sums = self._tally.watt_sums().items()
        return tuple(Energy(name, true * hours, estimated * hours) for name, (true, estimated) in sums)

    @property
    def appliances(self) -> dict[str, Metrics]:
        """Each appliance's metrics in those readings. One that never ran has accuracy 0 if it got watts."""
        scores = self._tally.scores().appliances
        return {
            energy.appliance: {
                "on_time_f1": score.f1,
                "energy_accuracy": 0.0
                if score.energy_accuracy is None and score.mae
                else score.energy_accuracy,
                "energy_error": energy.error,
            }
            for energy, score in zip(self.energy, scores.values(), strict=False)
        }

    def add_truth(self, usage: Usage) -> None:
        """Take the next readings of every appliance."""
        if len(usage.time):
            if not self._period:
                self._first = self._settled = int(_indices(usage)[0])
            self._period = usage.period
            self._truth.add(usage)

    def add_estimate(self, estimate: Usage) -> None:
        if len(estimate.time):
            self._estimates.append(estimate)
            self._settle(int(_indices(estimate)[-1]) + 1)

    def so_far(self) -> "EnergyScorer":
        """Return a copy without the truth that still waits for its estimate. Any thread may ask."""
        part = copy(self)
        part._tally, part._truth = self._tally.copy(), _Backlog()
        return part

    def finish(self) -> Metrics:
        """Score what is left, and return the metrics, or none if there was no truth."""
        self._settle(np.iinfo(np.int64).max)
        if self._settled == self._first:
            return {}
        each = [own["energy_accuracy"] for own in self.appliances.values()]
        return {
            "state_accuracy": self._right_readings / (self._settled - self._first),
            "energy_accuracy": self._tally.scores().overall.energy_accuracy,
            "worst_energy_accuracy": min((value for value in each if value is not None), default=None),
        }

    def _settle(self, stop: int) -> None:
        """Score the true readings before the index `stop`."""
        while self._settled < stop and (truth := self._truth.take(stop - self._settled)):
            self._score(truth)

    def _score(self, truth: Usage) -> None:
        # A library may know appliances that are not there: those were off.
        names = list(dict.fromkeys(name for usage in (truth, *self._estimates) for name in usage.appliances))
        count, own = len(truth.time), len(truth.appliances)
        true_watts, watts = np.zeros((2, count, len(names)))
        true_stages, stages = np.zeros((2, count, len(names)), np.int64)
        true_watts[:, :own], true_stages[:, :own] = truth.watts, truth.stages
        for estimate in self._estimates:
            bounds = (self._settled - 0.5) * estimate.period, (self._settled + count - 0.5) * estimate.period
            due = estimate[slice(*estimate.time.searchsorted(bounds))]  # one may span the whole run
            own_columns = np.array([names.index(name) for name in due.appliances], np.int64)
            cells = _indices(due)[:, None] - self._settled, own_columns
            watts[cells], stages[cells] = due.watts, due.stages
        self._settled += count
        while self._estimates and _indices(self._estimates[0][-1:])[0] < self._settled:
            self._estimates.popleft()
        groups: dict[str, list[int]] = defaultdict(list)
        for column, name in enumerate(names):
            groups[self._scored_as.get(name, name)].append(column)
        for first, *others in (columns for columns in groups.values() if len(columns) > 1):
            # The first column stands for the group: all of its watts, and its highest stage.
            for side in (true_watts, watts):
                side[:, first] += side[:, others].sum(axis=1)
            for levels in (true_stages, stages):
                levels[:, [*others, first]] = np.sort(levels[:, [*others, first]])
        self._right_readings += int((stages == true_stages).all(axis=1).sum())
        kept = [columns[0] for columns in groups.values()]
        self._tally.add(
            list(groups), true_watts[:, kept], watts[:, kept], true_stages[:, kept], stages[:, kept]
        )


def _indices(usage: Usage) -> Integers:
    return np.rint(usage.time / usage.period).astype(np.int64)
