"""A running monitor, as a live view or as plain lines."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from hil.messages import Event, Notice, Outage
from hil.report.tables import counted, naming, watts
from hil.report.terminal.layout import heading, table
from hil.sinks.totals import Consumption, Status, Update
from hil.text import plain

LINE_PERIOD = 10.0
"""Seconds between two plain lines of watts."""
RECENT = 8
_BAR = 20


@contextmanager
def plain_lines(console: Console) -> Iterator[Callable[[Update], None]]:
    """Yield a function that prints updates as lines. The totals follow, however the monitor ends."""
    last: Status | None = None
    due = -math.inf

    def tell(update: Update) -> None:
        nonlocal last, due
        if not isinstance(update, Status):
            print(_line(update, last), flush=True)
            return
        last = update
        if update.mains.watts is not None and update.time >= due:
            due = update.time + LINE_PERIOD
            drawn = (f"{name} {watts_text(share)}" for name, share in shares(update) if share.stage != 0)
            print(
                f"{clock_text(update.time)}  {', '.join(drawn)}{'  (dry run)' * update.dry_run}", flush=True
            )

    try:
        yield tell
    finally:
        if last and last.time:
            console.print(Group("", *_summary(last)))


@contextmanager
def live_view(console: Console) -> Iterator[Callable[[Update], None]]:
    """Yield a function that redraws the view. Notices scroll away above it, so none is lost."""
    status: Status | None = None
    recent: deque[Event | Outage] = deque(maxlen=RECENT)
    with Live(console=console, refresh_per_second=4) as live:

        def tell(update: Update) -> None:
            nonlocal status
            if isinstance(update, Notice):
                console.print(Text(plain(update.text), "yellow"))
            elif isinstance(update, Status):
                status = update
            else:
                recent.append(update)
            if status:
                lines = (
                    Text(_line(each, status), "yellow" if isinstance(each, Outage) else "") for each in recent
                )
                live.update(Group(*_summary(status), *([""] if recent else []), *lines))

        yield tell


def _summary(status: Status) -> tuple[Text, str, Table]:
    facts = [
        *["DRY RUN"] * status.dry_run,
        clock_text(status.time)[:-2] if status.time else "waiting for readings",
        counted(status.events, "event"),
    ]
    if status.lost_seconds:
        facts.append(f"{_seconds(status.lost_seconds)} missing")
    facts += [counted(n, name.replace("_", " ")[:-1]) for name, n in status.counts.items() if n]
    whole = max(1, *(abs(share.watts or 0) for _, share in shares(status)))
    places = 5 if max(status.mains.kwh, status.mains.exported_kwh) < 1 else 3
    # `other` is a remainder, which dips below zero without anything being exported.
    exports = any(round(each.exported_kwh, places) for each in (status.mains, *status.appliances.values()))
    rows: Iterator[list[str | Text]] = (
        [
            Text(name, "bold" if share is status.mains else "dim" if share.stage == 0 else ""),
            state_text(share),
            watts_text(share),
            f"{share.kwh:,.{places}f}",
            *([f"{share.exported_kwh:,.{places}f}"] if exports else []),
            Text() if share is status.mains else _bar((share.watts or 0) / whole),
        ]
        for name, share in shares(status)
    )
    return (
        heading("monitor", ", ".join(facts)),
        "",
        table(
            ["Appliance", "State", ">Power", ">kWh", *([">Exported"] if exports else []), " " * _BAR], rows
        ),
    )


def _bar(share: float) -> Text:
    """Return a bar for a share of the largest power. Export has a dashed one."""
    return Text(("━" if share > 0 else "╍") * round(_BAR * abs(share)), "green" if share > 0 else "cyan")


def shares(status: Status) -> Iterator[tuple[str, Consumption]]:
    yield from ((plain(name), share) for name, share in status.appliances.items())
    if status.appliances:
        yield "other", status.other
    yield "mains", status.mains


def state_text(share: Consumption) -> str:
    return {None: "", 0: "off", 1: "on"}.get(share.stage, f"stage {share.stage}")


def watts_text(share: Consumption) -> str:
    return "?" if share.watts is None else watts(round(share.watts, 1) + 0.0).removeprefix("+")


def clock_text(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"


def _seconds(lost: float) -> str:
    return f"{lost:,.1f} s" if lost >= 0.05 else f"{1000 * lost:.3g} ms"


def _line(update: Event | Outage | Notice, status: Status | None) -> str:
    if isinstance(update, Notice):
        return plain(update.text)
    if isinstance(update, Outage):
        return (
            f"{clock_text(update.start)}  gap  {_seconds(update.stop - update.start)}: {plain(update.cause)}"
        )
    name = naming([update])(update)
    lines = f"  {' '.join(update.phases)}" if status and len(status.phases) > 1 else ""
    return f"{clock_text(update.time)}  {update.direction:3}  {name}  {watts(update.delta_watts)}{lines}"
