"""The pieces that every terminal report is made of, such as true edges beside the monitor's events."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from hil.formats.labels import edge_time
from hil.messages import Event, Gap, TrueEdge
from hil.scoring.matching import Match
from hil.scoring.result import Result, Score
from hil.text import plain

Cells = tuple[list[str], list[list[str]]]
"""A table's headers and rows."""
MOST_ROWS = 60
EDGE_HEADERS = [">Time", "Edge", "Truth", "Monitor", ">Change", ">Detected", ">Labelled", ""]


def new_console() -> Console:
    """Users' text is never read as markup."""
    return Console(markup=False, emoji=False, highlight=False)


def table(headers: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> Table:
    """A header that starts with `>` has its column aligned to the right. An empty column is left out."""
    cells = list(rows)
    used = [column for column, header in enumerate(headers) if header or any(row[column] for row in cells)]
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in (headers[column] for column in used):
        justify: JustifyMethod = "right" if header.startswith(">") else "left"
        grid.add_column(header.removeprefix(">"), justify=justify, overflow="fold")
    for row in cells:
        grid.add_row(*(row[column] for column in used))
    return grid


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def stream(duration: float, rate: float) -> str:
    return f"{round(duration, 2):,.10g} s at {round(rate, 2):.10g} Hz"


def watts(change: float) -> str:
    return f"{change:+.{0 if abs(change) >= 99.95 else 1}f} W"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms"


def appliance(name: str | None, stage: int | None, staged: bool) -> str:
    """The stage is shown only for an appliance that has several."""
    if name is None:
        return "unknown"
    return f"{plain(name)}/{stage}" if staged and stage else plain(name)


def losses(gaps: Sequence[Gap], rate: float) -> str:
    seconds = sum(gap.stop - gap.start for gap in gaps) / rate
    first = f"{gaps[0].start / rate:.3f} s: {plain(gaps[0].cause)}"
    return f"{seconds:.3f} s of samples are missing, first at {first}."


@dataclass(frozen=True)
class EdgeRow:
    time: float
    cells: list[str | Text]
    fault: str


def show_notes(console: Console, notes: Sequence[str]) -> None:
    if notes:
        console.print("", *map(plain, notes), sep="\n", style="yellow")


def metric_text(metric: str, value: float, decimals: int = 3) -> str:
    text = str(value) if isinstance(value, int) else f"{value:.{decimals}f}"
    return f"{text} s" if "latency" in metric else text


def show_edges(
    console: Console,
    scored: Result | Score,
    events: Sequence[Event],
    labelled: bool,
    only_wrong: bool = False,
) -> None:
    """`labelled` says whether the monitor could name appliances."""
    rows = sorted(edge_rows(scored, events, labelled), key=lambda row: row.time)
    shown = [row for row in rows if row.fault][:MOST_ROWS] if only_wrong or len(rows) > MOST_ROWS else rows
    if shown:
        console.print()
        console.print(table(EDGE_HEADERS, (row.cells for row in shown)))
    if len(shown) < len(rows):
        right = sum(not row.fault for row in rows)
        hidden_faults = len(rows) - len(shown) - right
        more = f" and {counted(hidden_faults, 'more fault')}" if hidden_faults else ""
        hint = "" if only_wrong else " --json lists them all."
        console.print(f"\nNot shown: {counted(right, 'right edge')}{more}.{hint}", style="dim")


def edge_rows(scored: Result | Score, events: Sequence[Event], labelled: bool) -> Iterator[EdgeRow]:
    edges: list[TrueEdge | Event] = [*scored.truth, *events]
    staged = {edge.appliance for edge in edges if (edge.stage or 0) > 1}

    def name(edge: TrueEdge | Event) -> str:
        if (not labelled) if isinstance(edge, Event) else edge.appliance is None:
            return "-"
        return appliance(edge.appliance, edge.stage, edge.appliance in staged)

    def row(time: float, direction: str, cells: list[str], fault: str) -> EdgeRow:
        return EdgeRow(time, [f"{time:.3f}", direction, *cells, Text(fault, "red")], fault)

    def paired(pair: Match, fault: str) -> EdgeRow:
        event = pair.event
        detected, named = (milliseconds(pair.since_edge(at)) for at in (event.detected_at, event.labelled_at))
        latencies = [detected, named if labelled else "-"] if pair.timed else ["-", "-"]
        cells = [name(pair.edge), name(event), watts(event.delta_watts), *latencies]
        return row(edge_time(pair.edge), event.direction, cells, fault)

    for pair in scored.matching.matches:
        yield paired(pair, _label_fault(pair) if labelled else "")
    for pair in scored.matching.near_misses:
        yield paired(pair, f"near miss {pair.since_edge(pair.event.time) * 1000:+.0f} ms")
    for edge in scored.matching.missed:
        yield row(edge_time(edge), edge.direction, [name(edge), "", "", "", ""], "missed")
    for event in scored.matching.false_alarms:
        yield row(
            event.time, event.direction, ["", name(event), watts(event.delta_watts), "", ""], "false alarm"
        )


def _label_fault(pair: Match) -> str:
    if pair.edge.appliance is None:
        return ""
    if not pair.right_appliance:
        return "not named" if pair.event.appliance is None else "wrong label"
    return "" if pair.right_stage else "wrong stage"
