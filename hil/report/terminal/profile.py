"""An appliance model in the terminal: its stages' figures, and its power over time."""

from collections.abc import Iterator

import numpy as np
from rich.console import Console

from hil.messages import Readings
from hil.report import profile_tables
from hil.report.tables import duration
from hil.report.terminal.layout import heading, show_notes, show_table
from hil.runs.profile import ModelProfile

_ROWS, _MOST_COLUMNS, _MARGIN = 8, 90, 12
_RISING, _FALLING, _PLAIN = " ▁▂▃▄▅▆▇█", " ▔▔▀▀▀███", " ....####"


def show_profile(console: Console, profile: ModelProfile) -> None:
    console.print(heading(profile.name, profile_tables.facts(profile)), soft_wrap=True)
    show_table(console, *profile_tables.stages_table(profile))
    console.print(f"\n{profile_tables.STAGES_CAPTION}", style="dim")
    columns = min(max(console.width - _MARGIN, 10), _MOST_COLUMNS)
    for title, caption, readings in profile_tables.courses(profile):
        console.print("", heading(title, caption), sep="\n")
        lines = _plot(readings, columns, readings is profile.start, console.options.ascii_only)
        console.print(*lines, sep="\n", soft_wrap=True)
    show_notes(console, profile.notes)


def _plot(readings: Readings, columns: int, peaks: bool, plain: bool) -> Iterator[str]:
    """Yield the lines of a plot whose columns show their mean or, to keep an inrush, their `peaks`."""
    parts = np.array_split(readings.watts.repeat(columns), columns)
    watts = np.array([part[np.abs(part).argmax()] if peaks else part.mean() for part in parts])
    low, high = min(watts.min(), 0), max(watts.max(), 0)
    height = (high - low) / _ROWS or 1
    top = round(high / height)  # in rows, so that zero lies between two
    for row in range(top, top - _ROWS, -1):
        filled = watts / height - (row - 1) if row > 0 else row - watts / height
        marks = _PLAIN if plain else _RISING if row > 0 else _FALLING
        label = f"{high:z,.0f} W" if row == top else f"{low:z,.0f} W" if row == top - _ROWS + 1 else ""
        cells = "".join(marks[int(n)] for n in np.ceil(8 * filled.clip(0, 1) - 0.01))
        yield f"{label:>{_MARGIN - 2}} {cells}".rstrip()
    yield f"{'0':>{_MARGIN}}{duration(len(readings) * readings.period):>{columns - 1}}"
