"""Where the default pipeline gives out: the closest edges, the smallest load and the most noise."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations

import hil
from benchmarks.command import parser_for, publish
from benchmarks.tables import Table, percent
from hil.scoring.result import Result
from hil.sim.model import ApplianceModel

SEEDS = range(1, 6)
GAPS = (0.06, 0.1, 0.14, 0.2, 0.3, 0.5)
WATTS = (1, 2, 3, 5, 10, 20, 40, 80)
NOISES = (0.01, 0.03, 0.1, 0.3, 1.0)
SINGLE_STAGE = {"LED": "led_lamp", "FAN": "fan", "IB": "incandescent_bulb", "HD": "hair_dryer"}
SWITCHINGS = 10


def closest_edges(gaps: Sequence[float] = GAPS, seeds: Sequence[int] = SEEDS) -> Table:
    """Every ordered pair of four appliances starts, and later stops, this far apart."""

    def steps(gap: float) -> list[dict[str, object]]:
        return [
            {"at": 2 + 10 * number + later + delay, action: name}
            for number, pair in enumerate(permutations(SINGLE_STAGE, 2))
            for later, action in ((0, "turn_on"), (7, "turn_off"))
            for delay, name in zip((0, gap), pair, strict=True)
        ]

    changes = [{"appliances": SINGLE_STAGE, "steps": steps(gap), "duration": 122} for gap in gaps]
    return _outcomes("Closest edges", "Seconds apart", gaps, changes, seeds)


def most_noise(noises: Sequence[float] = NOISES, seeds: Sequence[int] = SEEDS) -> Table:
    changes = [{"sensor.noise_amps": noise} for noise in noises]
    return _outcomes("Most noise", "Noise, A rms", noises, changes, seeds)


def smallest_load(sizes: Sequence[float] = WATTS, seeds: Sequence[int] = SEEDS) -> Table:
    rows = [
        [f"{kind}, {where}", *(percent(_found(small, watts, standing, seeds)) for watts in sizes)]
        for kind, small in (("Rectifier", "led_lamp"), ("Resistor", "incandescent_bulb"))
        for where, standing in (
            ("alone", None),
            ("under a hair dryer", "hair_dryer"),
            ("under a microwave", "microwave"),
            ("beside a laptop", "laptop"),
        )
    ]
    return Table("Smallest load", ["Edges found, %", *(f"{watts:g} W" for watts in sizes)], rows)


def _found(small: str, watts: float, standing: str | None, seeds: Sequence[int]) -> float:
    steps = [{"at": 8 + 3.003 * k, "turn_off" if k % 2 else "turn_on": "small"} for k in range(SWITCHINGS)]
    changes = {
        "appliances": {"small": small} | ({"standing": standing} if standing else {}),
        "steps": steps + [{"at": 1, "turn_on": "standing"}] * bool(standing),
        "duration": 40,
        "pipeline.identifier": "none",
        "expect": {},
    }
    found = 0
    for seed in seeds:
        [scenario] = hil.load("paper_run", seed=seed, set=changes)
        models = {**scenario.models, "small": _resized(scenario.models["small"], watts)}
        matches = hil.run(replace(scenario, models=models)).matching.matches
        found += sum(pair.edge.appliance == "small" for pair in matches)
    return found / (SWITCHINGS * len(seeds))


def _resized(model: ApplianceModel, watts: float) -> ApplianceModel:
    [(name, circuit)] = model.circuits.items()
    return model.model_copy(update={"circuits": {name: circuit.model_copy(update={"watts": watts})}})


def _outcomes(
    title: str,
    varied: str,
    values: Sequence[float],
    changes: Sequence[Mapping[str, object]],
    seeds: Sequence[int],
) -> Table:
    columns = [_shares([hil.run("paper_run", seed=seed, set=each) for seed in seeds]) for each in changes]
    names = ("Edges found, %", "Found and named, %", "Wrongly named, %", "False alarms per 100 edges")
    rows = [[name, *map(percent, shares)] for name, *shares in zip(names, *columns, strict=True)]
    return Table(title, [varied, *(f"{value:g}" for value in values)], rows)


def _shares(results: Sequence[Result]) -> list[float]:
    pairs = [pair for result in results for pair in result.matching.matches]
    named = sum(pair.right_appliance for pair in pairs)
    wrong = sum(pair.event.appliance is not None for pair in pairs) - named
    false_alarms = sum(len(result.events) for result in results) - len(pairs)
    edges = sum(len(result.truth) for result in results)
    return [count / edges for count in (len(pairs), named, wrong, false_alarms)]


def main() -> int:
    page = parser_for("limits", __doc__).parse_args().update
    return publish((measure() for measure in (closest_edges, smallest_load, most_noise)), page)


if __name__ == "__main__":
    raise SystemExit(main())
