"""The results of several scenarios or seeds."""

from collections import Counter
from typing import TypeVar

from hil.scoring.metrics import by_name
from hil.scoring.result import Result, Verdict, worst
from hil.scoring.stored import StoredResult
from hil.tabular import Columns, Tabular, attributes

R = TypeVar("R", Result, StoredResult)


class Suite(tuple[R, ...], Tabular):
    """Results, by scenario and then by seed. As a table, it has a row of metrics for each."""

    __slots__ = ()

    @property
    def verdict(self) -> Verdict:
        return worst(result.verdict for result in self)

    def columns(self) -> Columns:
        facts = attributes(self, ("scenario", "seed", "verdict"))
        measured = [by_name(each.metrics, each.appliances) for each in self]
        names = dict.fromkeys(name for own in measured for name in own)
        metrics = {name: [own.get(name) for own in measured] for name in names}
        return {**facts, **metrics, "error": [each.error for each in self]}

    def __repr__(self) -> str:
        counts = Counter(result.verdict for result in self)
        return f"<Suite of {len(self)} runs: {', '.join(f'{n} {verdict}' for verdict, n in counts.items())}>"
