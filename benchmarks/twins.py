"""Fits twins to measured recordings, teaches from their simulation alone, and names the real appliances."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import hil
from benchmarks.command import parser_for, publish
from benchmarks.scores import share
from benchmarks.streams import recorded
from benchmarks.tables import Table, percent
from benchmarks.waveform_data import Mix, Take, read_waveforms
from hil.fitting.model_file import FittedModel
from hil.nilm.identify.library import Library
from hil.runs.learning import rehearse


def naming(folder: Path, seeds: Sequence[int]) -> Table:
    data = read_waveforms(folder)
    twins = [(take.device, hil.fit(take.path)) for take in data.takes if take.teaches]
    libraries = [taught_by(twins, seed) for seed in seeds]
    sets: dict[str, Sequence[Take | Mix]] = {
        "Switching": [take for take in data.takes if not take.teaches],
        "Mixes": data.mixes,
    }
    rows = []
    for title, recordings in sets.items():
        streams = [(each, recorded(each.path).detected()) for each in recordings]
        shares = [
            share(
                pair.right_appliance
                for each, stream in streams
                for pair in each.score(stream.events(library)).matches
            )
            for library in libraries
        ]
        rows.append([title, percent(float(np.mean(shares))), percent(min(shares))])
    return Table("Twins", ["Real edges named, %", "Mean", "Worst seed"], rows)


def taught_by(twins: Sequence[tuple[str, FittedModel]], seed: int) -> Library:
    """Each twin is switched once, alone, on the default mains and sensor."""
    names = {name: "kettle" for name, _ in twins}  # each twin then takes this model's place
    (bench,) = hil.load("quiet_bus", seed=seed, set={"mains": {}, "sensor": {}, "appliances": names})
    alone = (rehearse(replace(bench, models={name: twin.model})) for name, twin in twins)
    return Library(tuple(example for library in alone for example in library.examples))


def main() -> int:
    parser = parser_for("twins", __doc__)
    parser.add_argument(
        "--data", type=Path, metavar="DIR", required=True, help="holds switching/, mixes/ and starts/"
    )
    options = parser.parse_args()
    return publish((naming(data, range(1, 6)) for data in [options.data]), options.update)


if __name__ == "__main__":
    raise SystemExit(main())
