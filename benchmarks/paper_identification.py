"""The WDSDM paper's Tables 7 and 8, on the simulated bench.

Training and test switchings come from different seeds, so no noisy copy crosses the split.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from time import process_time

import numpy as np

import hil
from benchmarks.scores import share
from benchmarks.streams import DEFAULT, Method, simulated
from benchmarks.tables import Table, percent
from hil.nilm.identify.library import Library
from hil.runs.learning import rehearse
from hil.scenario.loading import Scenario
from hil.scoring.matching import match
from hil.sim.behaviour import Switching, longest_transition

SWITCHINGS = {"FAN": 14, "HD": 24, "LED": 17, "IB": 25, "MC": 18, "SCR": 9}
"""The paper's Table 6."""

_CLASSES = ["FAN", "HD", "LED", "IB", "MC1", "MC2", "SCR1", "SCR2"]
_F1, _F2, _OURS = "no overshoot", "overshoot", "`adaptive-knn`"
_TABLE_7: dict[int, dict[str, Sequence[float]]] = {
    5000: {_F1: (100, 100, 100, 100, 100, 100, 44.4, 100, 94.8), _F2: (100,) * 9},
    3125: {
        _F1: (100, 100, 94.1, 100, 100, 100, 55.6, 100, 96.3),
        _F2: (100, 100, 100, 77.8, 100, 100, 77.8, 100, 94.4),
    },
    1250: {
        _F1: (100, 100, 100, 100, 100, 100, 33.3, 100, 95.5),
        _F2: (100, 100, 88.2, 100, 100, 100, 44.4, 88.9, 94.0),
    },
}
_TABLE_8 = {_F1: (57.1, 100, 16.7, 100, 100, 100, 86.7, 100, 82.1), _F2: (100,) * 9}
_ON, _OFF = 1.5, 1.5  # seconds, beyond an appliance's own stages
_TRAINING_SEEDS = 1000


class Trial:
    """How often each identifier gives a start its appliance and stage. An undetected start is wrong."""

    def __init__(self, **settings: object) -> None:
        self.identifiers: dict[str, Method] = {
            _F1: {"name": "weighted-knn", "overshoot": False, **settings},
            _F2: {"name": "weighted-knn", **settings},
            _OURS: DEFAULT,
        }
        self.seconds: dict[str, float] = defaultdict(float)
        self._right: dict[str, list[tuple[str, bool]]] = defaultdict(list)

    def test(self, library: Library, seed: int, rate: float, switchings: Mapping[str, int]) -> None:
        for snr_db in (None, 30, 20):
            scenario = _session(seed, rate, switchings, snr_db)
            stream, truth = simulated(scenario)
            stream = stream.detected()
            for label, identifier in self.identifiers.items():
                began = process_time()
                events = stream.events(library, identifier)
                self.seconds[label] += process_time() - began
                matches = match(truth, events, scenario.settings.tolerance).matches
                right = {pair.edge for pair in matches if pair.right_stage}
                self._right[label] += [
                    (f"{edge.appliance}{edge.stage}", edge in right)
                    for edge in truth
                    if edge.direction == "on"
                ]

    def rows(self, prefix: str, printed: Mapping[str, Sequence[float]]) -> list[list[str]]:
        rows = [[f"{prefix}paper, {label}", *(f"{x:.1f}" for x in row)] for label, row in printed.items()]
        for label, outcomes in self._right.items():
            shares = (
                share(right for name, right in outcomes if name.startswith(kind)) for kind in (*_CLASSES, "")
            )
            name = label if label == _OURS else f"`weighted-knn`, {label}"
            rows.append([prefix + name, *map(percent, shares)])
        return rows


def table_7(seeds: Sequence[int], switchings: Mapping[str, int] = SWITCHINGS) -> Table:
    rows = []
    for rate, printed in _TABLE_7.items():
        trial = Trial()
        for seed in seeds:
            lessons = (
                simulated(_session(_TRAINING_SEEDS + seed, rate, {name: count}))[0].examples(name)
                for name, count in switchings.items()
            )
            trial.test(Library(tuple(each for lesson in lessons for each in lesson)), seed, rate, switchings)
        rows += trial.rows(f"{rate} Hz: ", printed)
    return Table("Table 7", ["Starts named, %", *_CLASSES, "All"], rows)


def table_8(seeds: Sequence[int], switchings: Mapping[str, int] = SWITCHINGS) -> Table:
    trial = Trial(k=1, snr_db=[])
    for seed in seeds:
        trial.test(rehearse(_session(seed, 6250, switchings)), seed, 6250, switchings)
    times = [""] * len(_TABLE_8) + [f"{each / trial.seconds[_F2]:.1f}" for each in trial.seconds.values()]
    rows = [[*row, time] for row, time in zip(trial.rows("6250 Hz: ", _TABLE_8), times, strict=True)]
    return Table("Table 8", ["Starts named, %", *_CLASSES, "All", "Time / overshoot's"], rows)


def _session(seed: int, rate: float, counts: Mapping[str, int], snr_db: float | None = None) -> Scenario:
    """The paper's bench, on which the appliances are switched so many times each, one at a time."""
    (bench,) = hil.load("paper_run", seed=seed, set={"sensor.rate": rate, "sensor.snr_db": snr_db})
    generator, now = np.random.default_rng(seed), _OFF
    switchings: dict[str, tuple[Switching, ...]] = dict.fromkeys(counts, ())
    for name in generator.permutation(
        [name for name, count in counts.items() for _ in range(count)]
    ).tolist():
        model, on_at = bench.models[name], now + generator.uniform(0, 0.1)  # at any phase of the mains
        off_at = on_at + longest_transition(model, True) + _ON
        switchings[name] += (Switching(on_at, True, None), Switching(off_at, False, None))
        now = off_at + longest_transition(model, False) + _OFF
    return replace(
        bench, duration=now, models={name: bench.models[name] for name in counts}, switchings=switchings
    )
