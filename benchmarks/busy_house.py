"""The default pipeline in a simulated house, as more loads run in the background."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

import hil
from benchmarks.command import parser_for, publish
from benchmarks.scores import EDGE_COLUMNS, Tally, share
from benchmarks.tables import Table, percent
from hil.scenario.loading import Scenario
from hil.scoring.result import Result

HELD_OUT_SEEDS = range(1001, 1006)
SECONDS = 600
SWITCHED = (
    *("kettle", "toaster", "microwave", "vacuum_cleaner", "hair_dryer"),
    *("fan", "incandescent_bulb", "led_lamp"),
)
_STEADY = ("standby", "fridge", "fridge_freezer")
_WASH_DAY = (*_STEADY, "television", "laptop", "washing_machine")
BACKGROUNDS = {
    "Nothing": (),
    "Standby and two fridges": _STEADY,
    "Also a television and a laptop": (*_STEADY, "television", "laptop"),
    "Also a washing machine": _WASH_DAY,
    "Also a heat pump and a car charger": (*_WASH_DAY, "heat_pump", "ev_charger"),
}
_FIRST_SWITCHING = 90
_SENSOR_RANGE, _SMALL_RANGE = 200, 100  # amperes at the peak
_CONFIDENCES = (0, 0.6, 0.8, 0.95, 1)


def house(
    background: Sequence[str], seed: int, seconds: float, amperes: float = _SENSOR_RANGE, solar: bool = False
) -> Scenario:
    steps: list[dict[str, object]] = [
        {"at": 2 + 10 * number, "turn_on": name} for number, name in enumerate(background)
    ]
    toggling = {"until": seconds - 5, "appliances": list(SWITCHED), "pause": {"min": 4, "max": 12}}
    roof = {"roof": {"model": "solar_inverter", "running": True}} if solar else {}
    changes = {
        "appliances": {name: name for name in (*background, *SWITCHED)} | roof,
        "unmetered": list(roof),
        "steps": [*steps, {"at": _FIRST_SWITCHING, "random": toggling}],
        "duration": seconds,
        "mains": {},
        "sensor.range": amperes,
        "expect": {},
    }
    [scenario] = hil.load("paper_run", seed=seed, set=changes)
    return scenario


def busy_house(
    backgrounds: Mapping[str, Sequence[str]] = BACKGROUNDS,
    seeds: Sequence[int] = HELD_OUT_SEEDS,
    seconds: float = SECONDS,
) -> Iterator[Table]:
    """Yield the scores for each background, pooled over the seeds, and how well confidence foretells them."""
    runs = {
        label: [hil.run(house(own, seed, seconds)) for seed in seeds] for label, own in backgrounds.items()
    }
    columns = [*EDGE_COLUMNS, "Energy accuracy: mean", "Worst"]
    rows = [[label, *_scores(results)] for label, results in runs.items()]
    last = list(backgrounds.values())[-1]
    clipped = [hil.run(house(last, seed, seconds, _SMALL_RANGE)) for seed in seeds]
    rows.append([f"The same, through a ±{_SMALL_RANGE} A sensor", *_scores(clipped)])
    sunny = [hil.run(house((), seed, seconds, solar=True)) for seed in seeds]
    rows.append(["Only solar panels, under clouds", *_scores(sunny)])
    yield Table("Busy house", ["In the background", *columns], rows)
    pairs = [pair for results in runs.values() for result in results for pair in result.matching.matches]
    rows = []
    for low, high in pairwise(_CONFIDENCES):
        own = [pair for pair in pairs if low < pair.event.confidence <= high]
        sure = sum(pair.event.confidence for pair in own) / (len(own) or np.nan)
        right = share(pair.right_appliance for pair in own)
        rows.append([f"{low:g} to {high:g}", str(len(own)), percent(sure), percent(right)])
    yield Table("Confidence", ["Confidence", "Events", "Mean confidence, %", "Right, %"], rows)


def _scores(results: Sequence[Result]) -> list[str]:
    tally = Tally()
    for result in results:
        tally.add(result.matching)
    energy = np.array([result.metrics["energy_accuracy"] for result in results], dtype=float)
    return [*tally.cells(), f"{energy.mean():.2f}", f"{energy.min():.2f}"]


def main() -> int:
    page = parser_for("busy_house", __doc__).parse_args().update
    return publish(busy_house(), page)


if __name__ == "__main__":
    raise SystemExit(main())
