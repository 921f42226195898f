"""Windows of a fixed shape around edges: the same from a stream, a simulation and a library."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.messages import Cycles, Edge, Floats, Frame, Integers, Phasors, Window
from hil.nilm.identify.evidence import EDGE_DOUBT, Evidence, EvidenceCutter
from hil.nilm.power.cycles import LOWEST_HERTZ, waves
from hil.tabular import Columns, Tabular
from hil.text import ShortRepr

_LONGEST = (Window.AFTER + 1) / LOWEST_HERTZ  # seconds, after which the mains must have failed
_ANGLES = np.linspace(0, 2 * np.pi, Window.POINTS, endpoint=False)


class WindowCutter(EvidenceCutter):
    """Gives each edge its window as soon as the last cycle is known, or else at a gap or the end."""

    def __init__(self, rate: float) -> None:
        super().__init__(rate, _LONGEST)

    def windows(self, frame: Frame) -> tuple[Window, ...]:
        return tuple(window_of(cut.edge, cut.evidence) for cut in self.cut(frame))

    def _due(self, edge: Edge) -> float:
        onset = edge.time - EDGE_DOUBT
        parts = (part for part in self._history if part.end[-1] > onset)
        known = [at for part in parts for at in part.known_at[part.end > onset][: Window.AFTER].tolist()]
        return min([edge.time + _LONGEST, *known[Window.AFTER - 1 :]])


def window_of(edge: Edge, evidence: Evidence) -> Window:
    """Return an edge's window. The nearest cycle of the same side stands in for one that is missing."""
    before, after = evidence.before[-Window.BEFORE :], evidence.after[: Window.AFTER]
    cycles = Cycles.joined([before, after])
    last = len(cycles) - 1
    rows = np.clip(np.arange(-Window.BEFORE, Window.AFTER) + len(before), 0, last)

    def points(phasors: Phasors) -> Floats:
        return waves(phasors[rows], _ANGLES) if len(cycles) else np.zeros((len(rows), Window.POINTS))

    voltage, current = points(cycles.voltage), points(cycles.current)
    if not len(before):  # as in a clip that starts at the switch-on
        current[: Window.BEFORE] = 0
    return Window(edge, voltage, current, complete=len(cycles) == len(rows) and not len(cycles.breaks()))


class LabelledWindow(NamedTuple):
    window: Window
    appliance: str
    stage: int
    phase: str
    seed: int = -1


@dataclass(frozen=True, eq=False, repr=False)
class Windows(ShortRepr, Tabular):
    """A data set for a classifier. Every array has a row for each edge, on each line that it is on."""

    X: Floats
    """Each window's `features`."""
    y: NDArray[np.str_]
    """The appliance."""
    seed: Integers
    """The seed of its simulation, by which to split. A library's rows have -1."""
    direction: NDArray[np.str_]
    stage: Integers
    time: Floats
    phase: NDArray[np.str_]
    complete: NDArray[np.bool_]
    voltage: Floats
    """Rows by cycles by points, as is `current`."""
    current: Floats

    @staticmethod
    def of(labelled: Iterable[LabelledWindow]) -> "Windows":
        rows = list(labelled)
        windows, shape = [row.window for row in rows], (-1, Window.BEFORE + Window.AFTER, Window.POINTS)
        return Windows(
            X=np.reshape([each.features for each in windows], (-1, len(Window.FEATURES))),
            y=np.array([row.appliance for row in rows], str),
            seed=np.array([row.seed for row in rows], np.int64),
            direction=np.array([each.edge.direction for each in windows], str),
            stage=np.array([row.stage for row in rows], np.int64),
            time=np.array([each.edge.time for each in windows], float),
            phase=np.array([row.phase for row in rows], str),
            complete=np.array([each.complete for each in windows], bool),
            voltage=np.reshape([each.voltage for each in windows], shape),
            current=np.reshape([each.current for each in windows], shape),
        )

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: int | slice | Integers | NDArray[np.bool_]) -> "Windows":
        rows = np.array([rows]) if isinstance(rows, int | np.integer) else rows
        return Windows(*(getattr(self, each.name)[rows] for each in fields(self)))

    def columns(self) -> Columns:
        facts = ("seed", "time", "phase", "direction", "stage", "complete")
        labels = {"appliance": self.y} | {name: getattr(self, name) for name in facts}
        return labels | dict(zip(Window.FEATURES, self.X.T, strict=True))
