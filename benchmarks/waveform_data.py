"""Reads the measured waveform sets, laid out as docs/results.md describes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from hil.errors import InputError
from hil.formats.delimited import Table, open_table
from hil.formats.labels import read_labels
from hil.messages import Direction, Event, TrueEdge
from hil.scoring.matching import Matching, match

_COLUMNS = ("file", "device", "role", "on", "on_slack", "off", "quiet_after", "inner_edges")
_OFF_TOLERANCE = 0.3
_MIX_TOLERANCE = 0.1


@dataclass(frozen=True)
class Take:
    """One device, switched on and perhaps off, with up to `inner_edges` of its own until `quiet_after`."""

    path: Path
    device: str
    teaches: bool
    on: float
    on_slack: float
    off: float | None
    quiet_after: float
    inner_edges: int

    def score(self, events: Sequence[Event]) -> Matching:
        matches, missed, extra = [], [], list(events)
        edges: list[tuple[Direction, float, float]] = [("on", self.on, self.on_slack)]
        if self.off is not None:
            edges.append(("off", self.off, _OFF_TOLERANCE))
        for direction, time, tolerance in edges:
            edge = TrueEdge(time, time, direction, self.device, None)
            if found := match([edge], extra, tolerance, exact=False).matches:
                matches.append(found[0])
                extra.remove(found[0].event)
            else:
                missed.append(edge)
        inner = [event for event in extra if self.on - 0.1 < event.time < self.quiet_after + _OFF_TOLERANCE]
        false = tuple(event for event in extra if event not in inner[: self.inner_edges])
        return Matching(tuple(matches), (), tuple(missed), false)


@dataclass(frozen=True)
class Mix:
    """A bus with many devices, all of whose edges are known."""

    path: Path
    truth: Sequence[TrueEdge]

    def score(self, events: Sequence[Event]) -> Matching:
        return match(self.truth, events, _MIX_TOLERANCE, exact=False)


@dataclass(frozen=True)
class Waveforms:
    takes: list[Take]
    mixes: list[Mix]
    starts: dict[str, list[Path]]


def read_waveforms(folder: Path) -> Waveforms:
    takes = read_takes(folder / "switching/index.csv")
    mixes = [
        Mix(path, [label.edge for label in read_labels(path.with_suffix(".csv"))])
        for path in _files(folder, "mixes/*.npz")
    ]
    starts: dict[str, list[Path]] = {}
    for path in _files(folder, "starts/*/*.npz"):
        starts.setdefault(path.parent.name, []).append(path)
    return Waveforms(takes, mixes, starts)


def read_takes(index: Path) -> list[Take]:
    def is_header(cells: Sequence[str]) -> bool:
        return set(_COLUMNS) <= set(map(str.casefold, cells))

    takes = []
    with open_table(index, is_header, f"the columns {', '.join(_COLUMNS)}") as table:
        for row in table.rows:
            cells = dict(zip_longest(map(str.casefold, table.header.cells), row.cells, fillvalue=""))
            try:
                takes.append(_take(index.parent, table, cells))
            except ValueError as error:
                raise InputError(f"{index}:{row.line}: {error}") from error
    if len({take.teaches for take in takes}) < 2:
        raise InputError(f"{index}: needs a recording to teach and one to test")
    return takes


def _take(folder: Path, table: Table, cells: Mapping[str, str]) -> Take:
    def number(column: str) -> float:
        try:
            return table.number(cells[column])
        except ValueError as error:
            raise ValueError(f"{column} {cells[column]!r} {error}") from error

    if cells["role"] not in ("teach", "test") or not cells["device"]:
        raise ValueError("needs a device, and a role of teach or test")
    return Take(
        path=folder / cells["file"],
        device=cells["device"],
        teaches=cells["role"] == "teach",
        on=number("on"),
        on_slack=number("on_slack"),
        off=number("off") if cells["off"] else None,
        quiet_after=number("quiet_after") if cells["quiet_after"] else math.inf,
        inner_edges=int(number("inner_edges")),
    )


def _files(folder: Path, pattern: str) -> list[Path]:
    if paths := sorted(folder.glob(pattern)):
        return paths
    raise InputError(f"{folder}: holds no {pattern}; docs/results.md describes the layout")
