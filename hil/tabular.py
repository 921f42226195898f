"""The base of every result that can be a DataFrame, and that shows itself in a notebook."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from pandas import DataFrame as PandasDataFrame
    from polars import DataFrame as PolarsDataFrame
else:  # polars is slow to import, and pandas may be absent
    PandasDataFrame = PolarsDataFrame = Any

Columns = Mapping[str, Collection[Any]]
"""Arrays or lists of one length, by name. None is a missing value."""
_TYPES = {
    **dict.fromkeys(("appliance", "named", "direction", "kind", "phases", "file", "error", "obstacle"), str),
    **dict.fromkeys(("metric", "scenario", "judgement"), str),
    **{"stage": int, "right": bool, "scored": bool},
}


@dataclass(frozen=True)
class TimeStyle:
    """How a file writes its times: as seconds or as dates, with their zone if one is known."""

    dates: bool = False
    zone: str | None = None

    def column(self, seconds: NDArray[np.float64]) -> NDArray[Any]:
        """Return times for `Tabular.columns`. Dates with a zone are in UTC."""
        return np.rint(seconds * 1e6).astype(np.int64).astype("datetime64[us]") if self.dates else seconds


class Tabular:
    """Something that is a table. A subclass gives its `columns`, and for a zone in `time` has a `clock`."""

    __slots__ = ()

    def columns(self) -> Columns:
        raise NotImplementedError

    def to_polars(self) -> PolarsDataFrame:
        """Return the table as a polars DataFrame."""
        import polars

        columns = dict(self.columns())
        frame = polars.DataFrame(columns, schema_overrides=_blank(columns), strict=False, nan_to_null=True)
        if zone := self._zone(frame.columns):
            frame = frame.with_columns(frame["time"].dt.replace_time_zone("UTC").dt.convert_time_zone(zone))
        return frame

    def to_pandas(self) -> PandasDataFrame:
        """Return the table as a pandas DataFrame."""
        import pandas

        columns = dict(self.columns())
        types = {name: object if kind is str else float for name, kind in _blank(columns).items()}
        frame = pandas.DataFrame(columns).astype(types)
        if zone := self._zone(frame.columns):
            frame["time"] = frame["time"].dt.tz_localize("UTC").dt.tz_convert(zone)
        return frame

    def _zone(self, names: Collection[str]) -> str | None:
        clock = getattr(self, "clock", TimeStyle())
        return clock.zone if clock.dates and "time" in names else None

    def _repr_html_(self) -> str:
        # The one call up the layers: a notebook asks the result itself, and only `report` can draw.
        return str(import_module("hil.report.html.notebook").cell(self))


def _blank(columns: Columns) -> dict[str, Any]:
    """Return the type of each column that has no value to show it."""
    lists = {name: cells for name, cells in columns.items() if isinstance(cells, list)}
    return {name: _TYPES.get(name, float) for name in lists if all(cell is None for cell in lists[name])}


def attributes(rows: Sequence[object], names: Iterable[str]) -> dict[str, list[Any]]:
    """Return a column for each of these attributes of the rows."""
    return {name: [getattr(row, name) for row in rows] for name in names}


def headings(appliances: Iterable[str], taken: Collection[str]) -> list[str]:
    """Return the appliances' columns, of which one is renamed if its name is taken."""
    return [f"{name} (appliance)" if name in taken else name for name in appliances]


def beside(own: Columns, names: Iterable[str], values: NDArray[Any]) -> Columns:
    """Return a table's `own` columns with one for each appliance."""
    first, *rest = own.items()
    return dict([first, *zip(headings(names, own), values.T, strict=True), *rest])
