"""The base of every result that can be a DataFrame."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame as PandasDataFrame
    from polars import DataFrame as PolarsDataFrame
else:  # polars is slow to import, and pandas may be absent
    PandasDataFrame = PolarsDataFrame = Any

Columns = Mapping[str, Collection[Any]]
"""Arrays or lists of one length, by name. None is a missing value."""


class Tabular:
    """Something that is a table. A subclass gives its `columns`."""

    __slots__ = ()

    def columns(self) -> Columns:
        raise NotImplementedError

    def to_polars(self) -> PolarsDataFrame:
        """Return the table as a polars DataFrame."""
        import polars

        return polars.DataFrame(dict(self.columns()), strict=False)

    def to_pandas(self) -> PandasDataFrame:
        """Return the table as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame(dict(self.columns()))
