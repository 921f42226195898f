"""How often `hil compare` fails a monitor that is as good as the old one, and one that is worse."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import hil
from benchmarks.command import parser_for, publish
from benchmarks.tables import Table, percent
from hil.scoring.matching import appliance_edge_metrics, edge_metrics, match
from hil.scoring.outcomes import outcomes

EDGES = 100


@dataclass(frozen=True)
class Monitor:
    """A stand-in that errs at random. Its latencies have a long tail, and its false alarms come in bursts."""

    misses: float = 0.03
    delay: float = 0.0

    def run(self, seed: int, appliances: int, rng: np.random.Generator) -> hil.StoredResult:
        names = [f"load {number}" for number in range(appliances)]
        hardness = np.random.default_rng(seed).lognormal(0, 0.5)  # which both monitors meet
        truth = [hil.TrueEdge(at, at, "on", names[at % appliances], 1) for at in range(1, EDGES + 1)]
        found = [
            (edge.earliest, rng.choice(names) if rng.random() < 0.05 * hardness else edge.appliance)
            for edge in truth
            if rng.random() > self.misses * hardness
        ]
        found += [(at + 0.5, rng.choice(names)) for at in range(rng.poisson(5) if rng.random() < 0.1 else 0)]
        delays = self.delay + 0.04 * rng.lognormal(0, 0.6, (len(found), 2)).cumsum(axis=1)
        events = [
            hil.Event(at, "on", str(name), 1, 1, 50, at + detect, at + label)
            for (at, name), (detect, label) in zip(found, delays.tolist(), strict=True)
        ]
        matching = match(truth, events, 0.1)
        figures = edge_metrics(matching), (), (), appliance_edge_metrics(matching, names, True)
        return hil.StoredResult(
            "run", seed, "pass", None, (), EDGES, 1, *figures, outcomes(matching, True), ""
        )


def verdicts(
    new: Monitor, appliances: int, seeds: Sequence[int], trials: int, pool: int
) -> list[Counter[str]]:
    """Return the verdicts of comparisons on each number of seeds, drawn from a `pool` that both played."""
    rng = np.random.default_rng(appliances)
    pairs = [[each.run(seed, appliances, rng) for each in (Monitor(), new)] for seed in range(pool)]

    def verdict(count: int) -> str:
        drawn = [pairs[seed] for seed in rng.choice(pool, count, replace=False)]
        return hil.compare(*zip(*drawn, strict=True), margin=0).verdict

    return [Counter(verdict(count) for _ in range(trials)) for count in seeds]


def table(seeds: Sequence[int] = (5, 10, 20), trials: int = 1000, pool: int = 2000) -> Table:
    cases = {
        "As good, 1 appliance": (Monitor(), 1),
        "As good, 10 appliances": (Monitor(), 10),
        "As good, 50 appliances": (Monitor(), 50),
        "Misses 6% of edges, not 3%": (Monitor(misses=0.06), 10),
        "Answers 10 ms later": (Monitor(delay=0.01), 10),
    }

    def cell(counts: Counter[str]) -> str:
        return f"{percent(counts['worse'] / trials)} ({percent(counts['undecided'] / trials)})"

    rows = [[name, *map(cell, verdicts(*case, seeds, trials, pool))] for name, case in cases.items()]
    return Table("Comparison", ["Worse (undecided), %", *(f"{count} seeds" for count in seeds)], rows)


def main() -> int:
    options = parser_for("comparison", __doc__).parse_args()
    return publish([table()], options.update)


if __name__ == "__main__":
    raise SystemExit(main())
