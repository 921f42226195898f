"""The command `simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import hil
from hil.cli import options
from hil.cli.output import progress_bar
from hil.text import plain


def simulate(
    scenario: options.ScenarioArgument,
    out: Annotated[Path, Option(metavar="FILE", help="A .tdms, .npz, .csv, .wav or .cfg (COMTRADE) file.")],
    seed: options.SeedOption = None,
    seeds: Annotated[
        int | None, Option(metavar="N", min=1, help="Write the windows around the edges of N seeds, as .npz.")
    ] = None,
    settings: options.ScenarioSettings = None,
) -> None:
    """Write a scenario's samples and truth, with no monitor."""
    from hil.formats.simulated import labels_beside
    from hil.report.tables import counted

    with progress_bar(scenario) as progress:
        data = hil.simulate(
            scenario, seed=seed, set=options.parsed(settings), seeds=seeds, out=out, progress=progress
        )
    if isinstance(data, hil.Windows):
        held = f"{counted(len(data), 'window')} of {counted(len(set(data.y)), 'appliance')}"
        print(f"Wrote {plain(out)}: {held}, {(~data.complete).sum():,} of the windows incomplete")
        return
    if isinstance(data, hil.Household):
        held = f"{counted(len(data.mains), 'reading')}, with {counted(len(data.appliances), 'submeter')}"
    else:
        held = f"{data.voltage.shape[-1] / data.rate:,.10g} s at {data.rate:g} Hz"
        held += f", with the true current of {counted(len(data.currents), 'appliance')}"
    print(f"Wrote {plain(out)}: {held}\nWrote {plain(labels_beside(out))}: the true edges")
