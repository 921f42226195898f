"""The default pipeline in a simulated house, as more loads run in the background."""

from collections.abc import Mapping, Sequence

import numpy as np

import hil
from benchmarks.command import parser_for, publish
from benchmarks.scores import Tally
from benchmarks.tables import Table, percent
from hil.scoring.result import Result

SEEDS = range(1, 6)
SECONDS = 600
SWITCHED = (
    *("kettle", "toaster", "microwave", "vacuum_cleaner", "hair_dryer"),
    *("fan", "incandescent_bulb", "led_lamp"),
)
_STEADY = ("standby", "fridge", "fridge_freezer")
BACKGROUNDS = {
    "Nothing": (),
    "Standby and two fridges": _STEADY,
    "Also a television and a laptop": (*_STEADY, "television", "laptop"),
    "Also a washing machine": (*_STEADY, "television", "laptop", "washing_machine"),
}
_FIRST_SWITCHING = 70


def busy_house(
    backgrounds: Mapping[str, Sequence[str]] = BACKGROUNDS,
    seeds: Sequence[int] = SEEDS,
    seconds: float = SECONDS,
) -> Table:
    """Return a row of scores for each background, pooled over the seeds."""
    rows = [
        [label, *_scores([_run(background, seed, seconds) for seed in seeds])]
        for label, background in backgrounds.items()
    ]
    columns = ["Edges", "Found, %", "Found and named, %", "False alarms", "Energy accuracy: mean", "Worst"]
    return Table("Busy house", ["In the background", *columns], rows)


def _run(background: Sequence[str], seed: int, seconds: float) -> Result:
    steps: list[dict[str, object]] = [
        {"at": 2 + 10 * number, "turn_on": name} for number, name in enumerate(background)
    ]
    toggling = {"until": seconds - 5, "appliances": list(SWITCHED), "pause": {"min": 4, "max": 12}}
    changes = {
        "appliances": {name: name for name in (*background, *SWITCHED)},
        "steps": [*steps, {"at": _FIRST_SWITCHING, "random": toggling}],
        "duration": seconds,
        "mains": {},
        "expect": {},
    }
    return hil.run("paper_run", seed=seed, set=changes)


def _scores(results: Sequence[Result]) -> list[str]:
    tally = Tally()
    for result in results:
        tally.add(result.matching)
    edges = len(tally.matches) + len(tally.missed)
    named = sum(pair.right_appliance for pair in tally.matches)
    energy = np.array([result.metrics["energy_accuracy"] for result in results], dtype=float)
    return [
        str(edges),
        percent(len(tally.matches) / edges),
        percent(named / edges),
        str(len(tally.false_alarms)),
        f"{energy.mean():.2f}",
        f"{energy.min():.2f}",
    ]


def main() -> int:
    page = parser_for("busy_house", __doc__).parse_args().update
    return publish([busy_house()], page)


if __name__ == "__main__":
    raise SystemExit(main())
