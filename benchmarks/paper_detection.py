"""The WDSDM paper's Tables 4 and 5, on the simulated bench."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from time import process_time

import hil
from benchmarks.scores import Tally
from benchmarks.streams import DEFAULT, Method, simulated
from benchmarks.tables import Table
from hil.nilm.baselines.sdm import CONSECUTIVE
from hil.scoring.matching import match

DETECTORS: dict[str, Method] = {
    "`cusum`": {"name": "cusum"},
    "`sdm`, ten samples": {"name": "sdm", "consecutive": CONSECUTIVE},
    "`sdm`": {"name": "sdm"},
    "`wdsdm`": {"name": "wdsdm"},
    "`wdsdm`, retuned": {"name": "wdsdm", "threshold": 5, "window": 0.2},
    "`adaptive-wdsdm`": DEFAULT,
}

# Seconds, then false and missed on-edges, then false and missed off-edges.
_TABLE_4 = {"CUSUM": (0.83, 32, 4, 32, 2), "SDM": (4.97, 0, 2, 5, 0), "WDSDM": (0.77, 0, 1, 0, 0)}
_TABLE_5 = {1: (2.81, 0, 2, 1, 0), 3: (1.08, 0, 2, 0, 0), 5: (0.77, 0, 1, 0, 0), 7: (0.77, 0, 3, 0, 0)}
_COUNTS = ["False on", "Missed on", "False off", "Missed off", "Time / WDSDM's"]


class Trial:
    """Each detector on the same paper runs. Times leave out the simulation and the finding of cycles."""

    def __init__(
        self, detectors: Mapping[str, Method], seeds: Sequence[int], snr_db: float | None = None
    ) -> None:
        self.tallies: dict[str, Tally] = defaultdict(Tally)
        self._seconds: dict[str, float] = {}
        self._runs = len(seeds)
        for seed in seeds:
            (scenario,) = hil.load("paper_run", seed=seed, set={"sensor.snr_db": snr_db})
            stream, truth = simulated(scenario)
            for label, detector in detectors.items():
                began = process_time()
                detected = stream.detected(detector)
                seconds = process_time() - began
                self._seconds[label] = min(seconds, self._seconds.get(label, seconds))
                self.tallies[label].add(match(truth, detected.events(), scenario.settings.tolerance))

    def counts(self, label: str, yardstick: str) -> list[str]:
        tally = self.tallies[label]
        errors = (
            sum(each.direction == direction for each in kind) / self._runs
            for direction in ("on", "off")
            for kind in (tally.false_alarms, tally.missed)
        )
        ratio = self._seconds[label] / self._seconds[yardstick]
        return [*(f"{count:.1f}" for count in errors), f"{ratio:.1f}"]


def table_4(seeds: Sequence[int]) -> Table:
    quiet, *noisy = (Trial(DETECTORS, seeds, snr_db) for snr_db in (None, 30, 20))
    rows = [[f"Paper: {name}", *_printed(figures), "", "", ""] for name, figures in _TABLE_4.items()]
    rows += [
        [
            label,
            *quiet.counts(label, "`wdsdm`"),
            *(f"{each.tallies[label].f1:.3f}" for each in (quiet, *noisy)),
        ]
        for label in DETECTORS
    ]
    return Table("Table 4", ["Detector", *_COUNTS, "F1", "F1, 30 dB", "F1, 20 dB"], rows)


def table_5(seeds: Sequence[int]) -> Table:
    """The paper does not say whether the ten points stay ten, or last as long as at level 5."""
    runs = [(level, CONSECUTIVE) for level in _TABLE_5]
    runs += [(level, round(CONSECUTIVE * 2.0 ** (5 - level))) for level in _TABLE_5 if level != 5]
    detectors = {
        f"Level {level}, {points} points": {"name": "wdsdm", "level": level, "consecutive": points}
        for level, points in runs
    }
    trial = Trial(detectors, seeds)
    rows = [[f"Paper: level {level}", *_printed(figures)] for level, figures in _TABLE_5.items()]
    rows += [[label, *trial.counts(label, "Level 5, 10 points")] for label in detectors]
    return Table("Table 5", ["WDSDM", *_COUNTS], rows)


def _printed(figures: Sequence[float]) -> list[str]:
    seconds, *counts = figures
    return [*map(str, counts), f"{seconds / _TABLE_4['WDSDM'][0]:.1f}"]
