"""How closely a fitted model matches its recording, in the terminal."""

from pathlib import Path

from rich.console import Console

from hil.fitting.goodness_of_fit import Figures
from hil.fitting.model_file import FittedModel
from hil.nilm.identify.library import IDLE_WATTS
from hil.report.tables import counted
from hil.report.terminal.layout import show_table
from hil.report.terminal.recordings import show_summary
from hil.text import plain

_HEADERS = (">Stage", "", ">Watts", ">PF", ">3rd", ">5th", ">7th", ">Overshoot", ">Waveform", ">Envelope")


def show_fit(console: Console, fitted: FittedModel, out: Path) -> None:
    model = fitted.model
    shutdown = f" and {counted(len(model.shutdown), 'shutdown step')}" if model.shutdown else ""
    stages = counted(len(model.stages), "stage")
    console.print(
        f"{plain(fitted.recording)}: {stages}{shutdown} at {model.rated_voltage:g} V", soft_wrap=True
    )
    show_summary(console, fitted.summary)
    rows = []
    for number, stage in enumerate(fitted.stages, 1):
        errors = f"{stage.waveform_error:.1%}", f"{stage.envelope_error:.1%}"
        rows.append([str(number), "recorded", *_cells(stage.recorded), "", ""])
        rows.append(["", "twin", *_cells(stage.twin), *errors])
    show_table(console, _HEADERS, rows)
    console.print("\nWaveform and envelope are the twin's errors on the recording's mains.")
    if abs(fitted.standing_watts) >= IDLE_WATTS:
        console.print(f"A standing load of {fitted.standing_watts:.0f} W is left out.")
    for note in fitted.notes:
        console.print(note)
    if poor := [str(number) for number, stage in enumerate(fitted.stages, 1) if stage.poor]:
        advice = "Record the appliance alone and for longer, or edit the model."
        console.print(f"The match is poor in stage {', '.join(poor)}. {advice}", style="yellow")
    else:
        console.print("The twin matches the recording.", style="green")
    console.print(f"Wrote {plain(out)}", soft_wrap=True)


def _cells(figures: Figures) -> list[str]:
    shares = figures.power_factor, *figures.harmonics.values(), figures.overshoot
    return [f"{figures.watts:.1f}", *(f"{share:.2f}" for share in shares)]
