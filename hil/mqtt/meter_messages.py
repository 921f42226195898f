"""Makes evenly spaced readings from the messages on a meter's power topic."""

import json
import math
from typing import Any

import numpy as np

from hil.errors import option
from hil.messages import Readings
from hil.pipeline.wire import Malformed

FIELDS = (
    *("ENERGY.Power", "StatusSNS.ENERGY.Power"),  # Tasmota
    *("apower", "total_act_power", "act_power"),  # Shelly's status topics
    *("params.switch:0.apower", "params.pm1:0.apower", "params.em:0.total_act_power"),  # and its events
    "power",  # Zigbee2MQTT
)
LONGEST_MESSAGE = 65_536
MOST_WATTS = 1e7


def parse_watts(payload: bytes, field: str | None, scale: float = 1.0) -> float:
    """Return the watts in a plain number, or in JSON's dotted `field` or a usual one. Phases are added up."""
    if len(payload) > LONGEST_MESSAGE:
        raise Malformed(f"it is longer than {LONGEST_MESSAGE:,} bytes")
    try:
        found = json.loads(payload) if field or payload.lstrip().startswith(b"{") else payload
    except (ValueError, RecursionError):
        raise Malformed("it is not JSON") from None
    if not isinstance(found, bytes):
        values = (_follow(found, path) for path in ([field] if field else FIELDS))
        if (found := next((value for value in values if value is not None), None)) is None:
            raise Malformed(
                f"it has no field {field}" if field else f"it has no usual field; give {option('field')}"
            )
    parts: list[Any] = found if isinstance(found, list) and found else [found]
    try:
        watts = scale * math.fsum(math.nan if isinstance(part, bool) else float(part) for part in parts)
    except (ValueError, TypeError, OverflowError):
        watts = math.nan
    if not abs(watts) <= MOST_WATTS:
        raise Malformed("it holds no number of watts")
    return watts


def is_reading(payload: bytes) -> bool:
    """Return whether a message is a number or a JSON object, as a meter's is whatever its field."""
    try:
        return type(json.loads(payload[:LONGEST_MESSAGE])) in (int, float, dict)
    except (ValueError, RecursionError):
        return False


def _follow(document: object, path: str) -> object:
    for key in path.split("."):
        if isinstance(document, list):
            document = {str(index): value for index, value in enumerate(document)}
        document = document.get(key) if isinstance(document, dict) else None
    return document


class Averager:
    """Averages values over each `period`. A value stands until the next arrives.

    If that takes more than `silence` seconds, the value stands only as long as its predecessor did, or one
    period, and the rest is a gap. A period that is half lost, or more, has no reading.
    """

    def __init__(self, period: float, silence: float) -> None:
        self._period, self._silence = period, silence
        self._last: tuple[float, float] | None = None
        self._interval = period
        self._slot = 0
        self._joules = self._covered = 0.0

    def add(self, time: float, watts: float) -> tuple[Readings, float | None]:
        """Return the readings that this value completes and, if it ends a gap, when that began."""
        rows, gap = list[tuple[float, float]](), None
        if self._last:
            since, held = self._last
            if time - since <= self._silence:
                self._interval, until = time - since, time
            else:
                gap = until = since + min(self._interval, self._period)
            self._hold(held, since, until, rows)
            if time >= (self._slot + 1) * self._period:
                self._close(rows)
        self._last, self._slot = (time, watts), max(self._slot, int(time / self._period))
        return self._readings(rows), gap

    def finish(self, time: float) -> tuple[Readings, float | None]:
        """Return what `add` does, for the end of the stream."""
        readings, gap = self.add(time, 0.0)
        rows = list(zip(readings.time.tolist(), readings.watts.tolist(), strict=True))
        self._close(rows)
        return self._readings(rows), gap

    def _hold(self, watts: float, start: float, stop: float, rows: list[tuple[float, float]]) -> None:
        while start < stop:
            boundary = (self._slot + 1) * self._period
            seconds = min(stop, boundary) - start
            self._joules += watts * seconds
            self._covered += seconds
            if stop >= boundary:
                self._close(rows)
            start = boundary

    def _close(self, rows: list[tuple[float, float]]) -> None:
        if self._covered > self._period / 2:
            rows.append((self._slot * self._period, self._joules / self._covered))
        self._slot += 1
        self._joules = self._covered = 0.0

    def _readings(self, rows: list[tuple[float, float]]) -> Readings:
        time, watts = np.array(rows).reshape(-1, 2).T
        return Readings(time, self._period, watts)
