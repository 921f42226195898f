"""The default pipeline in random houses of five appliances, which switch with no regard for each other."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any, Self

import numpy as np

import hil
from benchmarks.command import parser_for, publish
from benchmarks.scores import EDGE_COLUMNS, Tally
from benchmarks.streams import Stream, simulated
from benchmarks.tables import Table
from hil.formats.bundled import bundled
from hil.messages import TrueEdge, Usage
from hil.nilm.identify.library import Library
from hil.runs.learning import rehearse
from hil.scenario.loading import Scenario
from hil.scoring.matching import match
from hil.sinks.estimates import UsageCollector

HELD_OUT_SEEDS = range(3001, 3031)
SECONDS = 400
KINDS = ALL_TAUGHT, RUNNING, UNTAUGHT, SOLAR = (
    "All five are taught",
    "Three run from the start",
    "A sixth is not taught",
    "Under solar panels",
)
_BACKGROUND = ("standby", "solar_inverter")
_PROGRAMMES = ("washing_machine", "dishwasher")  # which outlast a run
_PERIODS = 20, 120  # seconds for which an appliance is on, or off
_FAR_OFF = 0.3  # of an appliance's energy


def small_house(kind: str, seed: int, seconds: float = SECONDS) -> Scenario:
    chance = Random(f"{kind} {seed}")
    models = sorted(set(bundled("appliance_models")) - {*_BACKGROUND, *_PROGRAMMES})
    names = chance.sample(models, 5 + (kind == UNTAUGHT))
    running, background = names[: 3 * (kind == RUNNING)], _BACKGROUND[: 1 + (kind == SOLAR)]
    steps: list[dict[str, Any]] = []
    for name in names:
        at, on = chance.uniform(5, _PERIODS[1]), name not in running
        while at < seconds - 5:
            steps.append({"at": round(at, 2), "turn_on" if on else "turn_off": name})
            at, on = at + chance.uniform(*_PERIODS), not on
    keys = {
        "appliances": {
            name: {"model": name, "running": name in (*running, *background)}
            for name in (*names, *background)
        },
        "unmetered": [*names[5:], *background],
        "steps": steps,
        "duration": seconds,
        "sensor": {"rate": 2500, "range": 200},
    }
    [scenario] = hil.load(keys, seed=seed)
    return scenario


@dataclass(frozen=True)
class House:
    """A house's cycles and truth, with what the defaults have made of them so far."""

    stream: Stream
    truth: Sequence[TrueEdge]
    usage: Usage
    library: Library

    @classmethod
    def of(cls, scenario: Scenario) -> Self:
        stream, truth = simulated(scenario, [usage := UsageCollector()])
        true = usage.true()
        assert true
        edges = [edge.unscored_if(scenario.settings.unmetered) for edge in truth]
        return cls(stream.without_samples(), edges, true, rehearse(scenario))

    def detected(self) -> Self:
        return replace(self, stream=self.stream.detected())

    def named(self, taught: bool = True) -> Self:
        return replace(self, stream=self.stream.named(self.library if taught else None))

    def watts(self) -> Iterator[tuple[float, float]]:
        """Yield each appliance's energy accuracy, from 0, and the share by which its energy is off."""
        estimate, usage = self.stream.estimate(self.library), self.usage
        rows = np.rint(estimate.time / usage.period).astype(int)
        for name, true in zip(usage.appliances, usage.watts[rows].T, strict=True):
            own = (
                estimate.watts[:, estimate.appliances.index(name)]
                if name in estimate.appliances
                else 0 * true
            )
            yield max(1 - abs(own - true).sum() / (2 * true.sum()), 0), abs(own.sum() / true.sum() - 1)


def edge_tally(houses: Iterable[House]) -> Tally:
    """Return the tally of houses that have been `named`."""
    tally = Tally()
    for house in houses:
        tally.add(match(house.truth, [event for frame in house.stream.frames for event in frame.events], 0.1))
    return tally


def energy(houses: Sequence[House]) -> tuple[float, int]:
    """Return the appliances' mean energy accuracy in `named` houses, and how many are far off in energy."""
    accuracies, errors = np.array([each for house in houses for each in house.watts()]).T
    return float(accuracies.mean()), int((errors > _FAR_OFF).sum())


def small_houses(seeds: Sequence[int] = HELD_OUT_SEEDS, seconds: float = SECONDS) -> Iterator[Table]:
    rows = []
    for kind in KINDS:
        houses = [House.of(small_house(kind, seed, seconds)).detected().named() for seed in seeds]
        accuracy, far_off = energy(houses)
        rows.append([kind, *edge_tally(houses).cells(), f"{accuracy:.2f}", f"{far_off} of {5 * len(houses)}"])
    yield Table("Small houses", ["House", *EDGE_COLUMNS, "Energy accuracy", "Over 30% off"], rows)


def main() -> int:
    return publish(small_houses(), parser_for("small_houses", __doc__).parse_args().update)


if __name__ == "__main__":
    raise SystemExit(main())
