"""Holds the lines' estimates to what was taught: an appliance runs on all of its lines or on none."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

from hil.messages import Floats, Integers
from hil.nilm.bus import norm
from hil.nilm.disaggregate.parameters import PARAMETERS
from hil.nilm.identify.library import Library
from hil.nilm.identify.transitions import switchings

_Trade = tuple[int, int, int, int]  # on a line, a column's watts go to another column, in this stage


class LookAlikes:
    """Trades an appliance that only some of its lines see with those that draw the same current there."""

    def __init__(self, phases: Sequence[str], library: Library) -> None:
        names, taught = library.appliances, library.lines()
        self._lines = [[n for n, phase in enumerate(phases) if phase in taught[name]] for name in names]
        self._alike: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)
        for line, phase in enumerate(phases):
            stages = [each for own in switchings(library.on_phase(phase)) for each in own if each.number]
            for own, twin in product([each for each in stages if len(taught[each.appliance]) > 1], stages):
                column, other = names.index(own.appliance), names.index(twin.appliance)
                if column != other and norm(own.level - twin.level) < PARAMETERS.look_alike * norm(own.level):
                    self._alike[column].append((line, own.number, other, twin.number))
        self._ran = dict.fromkeys(self._alike, True)

    def trade(self, watts: Floats, stages: Integers, other: Floats) -> None:
        """Mend arrays by reading, line and the library's appliance. A dead line's `other` is NaN."""
        for row, column in product(range(len(other)), self._alike):
            if self._is_split(column, stages[row]):
                # A line that has the watts in `other`, or is dead, does not deny that it runs.
                lines, half = self._lines[column], watts[row, :, column].max() / 2
                denied = any(other[row, line] < half and not stages[row, line, column] for line in lines)
                on = self._trades(column, stages[row], runs=True)
                off = self._trades(column, stages[row], runs=False) if denied else []
                for line, giver, taker, stage in (on or off) if self._ran[column] else (off or on):
                    watts[row, line, taker] += watts[row, line, giver]
                    stages[row, line, taker] = stage
                    watts[row, line, giver] = stages[row, line, giver] = 0
            self._ran[column] = bool(stages[row, :, column].any())

    def _is_split(self, column: int, stages: Integers) -> bool:
        return len({stages[line, column] > 0 for line in self._lines[column]}) > 1

    def _trades(self, column: int, stages: Integers, runs: bool) -> list[_Trade]:
        """Return the trades after which an appliance `runs` on all its lines or on none, if any do."""
        wrong = {line for line in self._lines[column] if (stages[line, column] > 0) != runs}
        trades = {
            line: (line, twin, column, own) if runs else (line, column, twin, its)
            for line, own, twin, its in self._alike[column]
            if (stages[line, column], stages[line, twin]) == ((0, its) if runs else (own, 0))
            and (len(self._lines[twin]) < 2 or self._is_split(twin, stages))
        }
        return list(trades.values()) if trades.keys() == wrong else []
