"""The README's table of headline figures, taken from the tables in docs/results.md."""

from pathlib import Path

from benchmarks.command import parser_for, publish
from benchmarks.tables import Table, read_table

RESULTS = Path(__file__).parents[1] / "docs/results.md"


def headlines(results: Path = RESULTS) -> Table:
    detection = read_table("Measured detection", results)["`adaptive-wdsdm`"]
    found, missed, false, forgiven = (
        int(detection[f"Switching: {kind}"]) for kind in ("found", "missed", "false", "forgiven")
    )
    naming = read_table("Measured identification", results)["`adaptive-knn`"]
    homes = read_table("Homes: energy accuracy", results)
    whole, streamed = (
        sorted(map(float, homes[f"`boosted`, {mode}"].values())) for mode in ("file", "streaming")
    )
    quiet, *_, wash_day, electric, _, _ = read_table("Busy house", results).values()
    small = read_table("Small houses", results).values()
    named = sorted((row["Found and named, %"] for row in small), key=float)
    far_off, appliances = (sum(int(row["Over 30% off"].split()[n]) for row in small) for n in (0, -1))
    hour = read_table("Speed: runs", results)["An hour of the paper run, over drawing its noise"]["Measured"]
    rows = [
        [
            "38 measured recordings of 9 devices, one at a time",
            f"{found} of {found + missed} edges found. Of {false + forgiven} more events, {forgiven} are "
            f"forgiven as a device's own further edges, which leaves {false} false",
        ],
        [
            "330 measured starts of 11 appliances, taught one each",
            f"{naming['Starts']}% named, and {naming['Held-out starts']}% of three held-out appliances' "
            "starts; "
            f"of untaught ones, {naming['Untaught left unknown']}% left unknown",
        ],
        [
            f"The real mains of {len(whole)} tables of measured homes",
            f"Energy accuracy {whole[0]:.2f} to {whole[-1]:.2f} on a file, and {streamed[0]:.2f} to "
            f"{streamed[-1]:.2f} streaming; predicting nothing scores 0.5",
        ],
        *(
            [
                label,
                f"{house['Found and named, %']}% of edges found and named; "
                f"energy accuracy {house['Energy accuracy: mean']}, and {house['Worst']} on the worst seed",
            ]
            for label, house in (
                ("A simulated house of 8 switched appliances, on held-out seeds", quiet),
                ("The same, busy with 6 more, among them a washing machine", wash_day),
                ("The same, with a heat pump and a car charger too", electric),
            )
        ),
        [
            "Random simulated houses of 5 appliances, whose edges may coincide, on held-out seeds",
            f"{named[0]} to {named[-1]}% of edges found and named; the energy of {far_off} of {appliances} "
            "appliances is over 30% off",
        ],
        ["An hour of the simulated paper run", f"{hour.split(' / ')[0]} on two cores"],
    ]
    return Table("Headlines", ["On", "Result"], rows, numeric=False)


def main() -> int:
    return publish([headlines()], parser_for("headlines", __doc__).parse_args().update)


if __name__ == "__main__":
    raise SystemExit(main())
