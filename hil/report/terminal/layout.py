"""The pieces that every terminal report is made of."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from hil.report.tables import counted, edge_headers, edge_rows
from hil.scoring.matching import Matching
from hil.text import plain

MOST_ROWS = 60
_WIDEST = 132  # columns


def new_console() -> Console:
    """Return a console that never reads users' text as markup."""
    return Console(markup=False, emoji=False, highlight=False)


def table(headers: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> Table:
    """Return a table without its empty columns. A header that starts with `>` aligns its column right."""
    cells = list(rows)
    used = [column for column, header in enumerate(headers) if header or any(row[column] for row in cells)]
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in (headers[column] for column in used):
        justify: JustifyMethod = "right" if header.startswith(">") else "left"
        grid.add_column(header.removeprefix(">"), justify=justify, overflow="fold")
    for row in cells:
        grid.add_row(*(row[column] for column in used))
    return grid


def heading(title: object, facts: str) -> Text:
    return Text.assemble((plain(title), "bold"), "  ", (plain(facts), "dim"))


def show_table(console: Console, headers: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    """Print a table below an empty line, if it has any rows."""
    if cells := list(rows):
        grid = table(headers, cells)
        whole = console.measure(grid, options=console.options.update(width=_WIDEST + 1)).maximum
        if not console.is_terminal and whole <= _WIDEST:  # a file has no width worth splitting a name for
            grid.width = whole
        elif whole > console.width:
            grid.padding = 0
        console.print()
        console.print(grid, crop=False)


def show_notes(console: Console, notes: Sequence[str]) -> None:
    if notes:
        console.print("", *map(plain, notes), sep="\n", style="yellow")


def show_edges(
    console: Console, matching: Matching, labelled: bool, phases: Sequence[str], only_wrong: bool = False
) -> None:
    """Print the edges: only the wrong ones, if asked or if there are many."""
    rows = edge_rows(matching, labelled, phases)
    shown = [row for row in rows if row.fault][:MOST_ROWS] if only_wrong or len(rows) > MOST_ROWS else rows
    show_table(console, edge_headers(phases), (row.cells for row in shown))
    if len(shown) < len(rows):
        right = sum(not row.fault for row in rows)
        hidden_faults = len(rows) - len(shown) - right
        more = f" and {counted(hidden_faults, 'more fault')}" if hidden_faults else ""
        hint = "" if only_wrong else " --json lists them all."
        console.print(f"\nNot shown: {counted(right, 'right edge')}{more}.{hint}", style="dim")
