"""Watches for signs that a home's model does not suit the meter that it is given."""

from array import array
from collections import deque
from collections.abc import Iterator
from statistics import median

import numpy as np

from hil.errors import option
from hil.messages import Readings
from hil.nilm.homes.fingerprint import Fingerprint
from hil.nilm.homes.household import DAY

FIRST_LOOK = 20
"""Readings after which the values are first judged; again whenever there are half as many more."""
LAST_LOOK = 5 * DAY
_INTERVALS = 5
_TOO_SLOW = 2


class ModelCheck:
    """Each sign is told once."""

    def __init__(self, home: Fingerprint, period: float) -> None:
        self._home, self._period = home, period
        self._arrivals: deque[float] | None = deque(maxlen=_INTERVALS + 1)
        self._seen: tuple[array[float], array[float]] | None = array("d"), array("d")
        self._due = FIRST_LOOK

    def of_pace(self, arrival: float) -> Iterator[str]:
        if self._arrivals is None:
            return
        self._arrivals.append(arrival)
        pace = median(np.diff(self._arrivals)) if len(self._arrivals) > _INTERVALS else 0
        if pace > _TOO_SLOW * self._period:
            self._arrivals = None
            yield (
                f"The model does not fit this meter, which reports every {pace:.3g} s: it needs a reading "
                f"every {self._period:g} s. Make the meter faster, or use `hil train --period {pace:.3g}`; "
                f"if it reports only changes, raise {option('silence')}."
            )

    def of_values(self, readings: Readings) -> Iterator[str]:
        if self._seen is None:
            return
        time, watts = self._seen
        time.extend(readings.time)
        watts.extend(readings.watts)
        if len(time) < self._due:
            return
        seen = Fingerprint.of(Readings(np.array(time), self._period, np.array(watts)))
        self._due, misfit = len(time) * 3 // 2, None
        if seen.is_thousandth_of(self._home):
            misfit = (
                f"the mains averages {seen.mean_watts:.3g} W, and the model's home "
                f"{self._home.mean_watts:,.0f} W. If the meter sends kW, say so with {option('unit', 'kW')}."
            )
        elif seen.is_foreign_to(self._home):
            misfit = "its base load and typical steps are another's. Train a model on this one."
        if misfit or len(time) * self._period >= LAST_LOOK:
            self._seen = None
        if misfit:
            yield f"The model does not fit this home, so do not trust these figures: {misfit}"
