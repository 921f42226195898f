"""What each rule of the default waveform algorithms buys: the errors with that rule switched off."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import numpy as np
import polars as pl

import hil
from benchmarks.busy_house import BACKGROUNDS, house
from benchmarks.command import parser_for, publish
from benchmarks.scores import Tally, share
from benchmarks.sessions import Sessions
from benchmarks.small_houses import KINDS, House, edge_tally, energy, small_house
from benchmarks.streams import DEFAULT, recorded, simulated
from benchmarks.tables import Table, percent
from benchmarks.waveform_data import Waveforms, read_waveforms
from benchmarks.waveforms import name_starts
from hil.nilm import bus
from hil.nilm.detect import parameters as detection
from hil.nilm.disaggregate import parameters as disaggregation
from hil.nilm.identify import parameters as identification
from hil.runs.learning import rehearse
from hil.scenario.loading import Scenario
from hil.scoring.matching import match

Rules = Mapping[ModuleType, Mapping[str, object]]
"""For each module with `PARAMETERS`, the value at which each parameter's rule is off."""

_SMALL_SEEDS = range(1, 26)
_SCALES = ("threshold", "settling_cycles", "least_watts")
_FEATURES = {
    name: replace(value, weight=0)
    for name, value in vars(identification.PARAMETERS).items()
    if isinstance(value, identification.Feature)
}
DETECTOR: Rules = {
    bus: {
        "outlier": 1e6,
        "quieter": 1e12,
        "finest": 0,
        "walk": 0,
        "trend_cycles": 0,
        "follows_voltage": False,
    },
    detection: {field.name: 0 for field in fields(detection.PARAMETERS) if field.name not in _SCALES},
}
IDENTIFIER: Rules = {
    identification: _FEATURES
    | dict.fromkeys(("unseen_start", "chance", "pulse_shift", "pulse_width", "wrong_stage"), 0)
    | dict.fromkeys(("dimmed", "other_element", "skipped", "moved"), 100)
}
DISAGGREGATOR: Rules = {
    disaggregation: dict.fromkeys(
        (
            "course",
            "shape",
            "learning",
            "rise_wander",
            "standing",
            "standby",
            "faded",
            "recognised",
            "vague",
            "look_alike",
            "blind",
            "same_stage",
            "flutter",
            "unknown_inrush",
            "rare_likeness",
            "rare_change",
            "usual_change",
            "early_part",
        ),
        0,
    )
    | dict.fromkeys(("reach", "moved", "better", "renamed", "fading", "sure"), 100)
    | {"least_power_factor": -1, "generator": 1}
    | {"level_seconds": 1e9}
    | {"evident": disaggregation.PARAMETERS.surprise}
}


def ablated(
    title: str, rules: Rules, columns: Sequence[str], measure: Callable[[], Sequence[object]]
) -> Table:
    """Return what is measured with every rule, and then without each in turn."""
    rows = [["Nothing", *map(str, measure())]]
    for module, values in rules.items():
        for name, off in values.items():
            with patch.object(module, "PARAMETERS", replace(module.PARAMETERS, **{name: off})):
                rows.append([f"`{name}`", *map(str, measure())])
    return Table(title, ["Switched off", *columns], rows)


def detector(
    scenarios: Sequence[Scenario],
    small: Sequence[House],
    data: Waveforms,
    steady: Sequence[Path],
    rules: Rules = DETECTOR,
) -> Table:
    buses, running = list(map(simulated, scenarios)), list(map(recorded, steady))
    takes = [(take, recorded(take.path)) for take in data.takes]

    def measure() -> list[int]:
        simulation, switching, events = Tally(), Tally(), 0
        for stream, truth in buses:
            simulation.add(match(truth, stream.detected().events(), 0.1))
        for take, stream in takes:
            switching.add(take.score(found := stream.detected().events()))
            events += len(found)
        in_small = edge_tally(each.detected().named(taught=False) for each in small)
        return [
            *(len(errors) for each in (simulation, in_small) for errors in (each.missed, each.false_alarms)),
            len(switching.missed),
            events - len(switching.matches),
            sum(len(each.detected().events()) for each in running),
        ]

    columns = (
        "Simulated: missed",
        "False",
        "Small houses: missed",
        "False",
        "Switching: missed",
        "False or forgiven",
        "Steady: false",
    )
    return ablated("Ablation: detector", rules, columns, measure)


def identifier(
    scenario: Scenario, small: Sequence[House], data: Waveforms, sessions: Sessions, rules: Rules = IDENTIFIER
) -> Table:
    (stream, truth), library = simulated(scenario), rehearse(scenario)
    detected = stream.detected()
    clips = {
        name: [recorded(path, True).detected() for path in paths[::3]] for name, paths in data.starts.items()
    }

    def measure() -> list[object]:
        wrong = sum(not pair.right_appliance for pair in match(truth, detected.events(library), 0.1).matches)
        return [
            wrong,
            sum(not pair.right_appliance for pair in edge_tally(each.named() for each in small).matches),
            percent(share(sessions.named().values())),
            *(percent(share(each[""])) for each in name_starts(clips, (1, 2), {"": DEFAULT})),
        ]

    return ablated(
        "Ablation: identifier",
        rules,
        (
            "Simulated: misnamed",
            "Small houses: misnamed",
            "Other sessions named, %",
            "Starts named, %",
            "Untaught left unknown, %",
        ),
        measure,
    )


def disaggregator(
    scenarios: Sequence[Scenario], small: Sequence[House], rules: Rules = DISAGGREGATOR
) -> Table:
    named = [each.named() for each in small]

    def measure() -> list[str]:
        results = list(map(hil.run, scenarios))
        worst = np.array(
            [[each.metrics[f"{kind}energy_accuracy"] for kind in ("", "worst_")] for each in results]
        )
        accuracy, far_off = energy(named)
        return [*(f"{mean:.3f}" for mean in (*worst.mean(axis=0), accuracy)), str(far_off)]

    columns = (
        "Energy accuracy",
        "That of the worst appliance",
        "Small houses: energy accuracy",
        "Over 30% off",
    )
    return ablated("Ablation: disaggregator", rules, columns, measure)


def tables(folder: Path) -> Iterator[Table]:
    data = read_waveforms(folder)
    houses = [house([*BACKGROUNDS.values()][-1], seed, 600) for seed in range(1, 7)]
    busiest, sunny = houses[0], [house((), seed, 600, solar=True) for seed in (1, 2)]
    bundled = [scenario for name in ("noise", "grid_faults", "busy_evening") for scenario in hil.load(name)]
    index = pl.read_csv((steady := folder / "labs/steady") / "index.csv")
    small = [House.of(small_house(kind, seed)) for kind in KINDS for seed in _SMALL_SEEDS]
    yield detector(
        [busiest, *sunny, *bundled], small, data, [steady / name for name in index.filter(steady=1)["file"]]
    )
    small = [each.detected() for each in small]
    yield identifier(busiest, small, data, Sessions(folder / "labs/starts"))
    yield disaggregator([*houses, *sunny, bundled[-1]], small)


def main() -> int:
    parser = parser_for("ablation", __doc__)
    parser.add_argument(
        "--data", type=Path, metavar="DIR", required=True, help="holds the measured waveforms"
    )
    options = parser.parse_args()
    return publish(tables(options.data), options.update)


if __name__ == "__main__":
    raise SystemExit(main())
