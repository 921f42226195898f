"""Makes evenly spaced readings from the messages on a meter's power topic."""

import json
import math
import re
from typing import Any

import numpy as np

from hil.errors import option
from hil.messages import Outage, Readings
from hil.pipeline.wire import Malformed

FIELDS = (
    *("ENERGY.Power", "StatusSNS.ENERGY.Power"),  # Tasmota
    *("apower", "total_act_power", "act_power"),  # Shelly's status topics
    *("params.switch:0.apower", "params.pm1:0.apower", "params.em:0.total_act_power"),  # and its events
    "power",  # Zigbee2MQTT
)
LONGEST_MESSAGE = 65_536
MOST_WATTS = 1e7


def parse_watts(payload: bytes, field: str | None, scale: float = 1.0) -> float | None:
    """Return the watts in a plain number, or in JSON's dotted `field` or a usual one. Phases are added up.

    A Shelly's event holds only what has changed, and gives None if that is no power, or another channel's.
    """
    if len(payload) > LONGEST_MESSAGE:
        raise Malformed(f"it is longer than {LONGEST_MESSAGE:,} bytes")
    try:
        found = json.loads(payload) if field or payload.lstrip().startswith(b"{") else payload
    except (ValueError, RecursionError):
        raise Malformed("it is not JSON") from None
    terms = [(1, found)] if isinstance(found, bytes) else _terms(found, field or _usual_field(found))
    if any(value is None for _, value in terms):
        # `power"` is the end of each of Shelly's keys for watts.
        if str(_follow(found, "method")).startswith("Notify") and (
            b'power"' not in payload or (field and _is_of_another_channel(found, field))
        ):
            return None
        raise Malformed(
            f"it has no field {field}" if field else f"it has no usual field; give {option('field')}"
        )
    parts: list[tuple[int, Any]] = [
        (sign, part) for sign, own in terms for part in (own if isinstance(own, list) and own else [own])
    ]
    try:
        watts = scale * math.fsum(
            math.nan if isinstance(part, bool) else sign * float(part) for sign, part in parts
        )
    except (ValueError, TypeError, OverflowError):
        watts = math.nan
    if not abs(watts) <= MOST_WATTS:
        raise Malformed("it holds no number of watts")
    return watts


def _is_of_another_channel(document: object, field: str) -> bool:
    """Return whether a Shelly's event has the field for another of its clamps or switches."""
    return any(_follow(document, re.sub(r":\d\.", f":{channel}.", field)) is not None for channel in range(4))


def _usual_field(document: object) -> str:
    if _follow(document, "power_phase_b") is None:
        return next((path for path in FIELDS if _follow(document, path) is not None), FIELDS[0])
    if _follow(document, "total_power") is None:
        raise Malformed(
            f"its `power` may be one phase's; give {option('field', 'power,power_phase_b,power_phase_c')}, "
            f"or {option('field', 'power')} if it is the total"
        )
    return "total_power"


def _terms(document: object, field: str) -> list[tuple[int, Any]]:
    """Return the sign and value of a field, or of each of several between commas."""
    if (whole := _follow(document, field)) is not None:
        return [(1, whole)]
    paths = map(str.strip, field.split(","))
    return [(-1 if path[:1] == "-" else 1, _follow(document, path.removeprefix("-"))) for path in paths]


def is_reading(payload: bytes) -> bool:
    """Return whether a message is a number or a JSON object, as a meter's is whatever its field."""
    try:
        return type(json.loads(payload[:LONGEST_MESSAGE])) in (int, float, dict)
    except (ValueError, RecursionError):
        return False


def _follow(document: object, path: str) -> object:
    """Return the value at a dotted path. A key may have dots of its own, as OBIS's `16.7.0` does."""
    if isinstance(document, list):
        document = {str(index): value for index, value in enumerate(document)}
    if not isinstance(document, dict):
        return None
    if path in document:
        return document[path]
    below = (_follow(document[key], path[len(key) + 1 :]) for key in document if path.startswith(f"{key}."))
    return next((value for value in below if value is not None), None)


class Averager:
    """Averages values over each `period`. A value holds until the next, but for `silence` seconds at most.

    The rest is a gap. A period that is half lost, or more, has no reading.
    """

    def __init__(self, period: float, silence: float) -> None:
        self._period, self._silence = period, silence
        self._slot, self._cause = 0, ""
        self._time = self._expiry = self._watts = self._joules = self._covered = 0.0

    @property
    def gap(self) -> Outage | None:
        """The gap that has lasted up to now, if no value holds."""
        return Outage(self._expiry, self._time, self._cause) if self._expiry < self._time else None

    def advance(self, time: float, last: bool = False) -> Readings:
        """Return the readings that are complete at `time`. At the `last`, the period under way is too."""
        rows = list[tuple[float, float]]()
        self._hold(self._watts, self._time, min(time, self._expiry), rows)
        if last or time >= (self._slot + 1) * self._period:
            self._close(rows)
        self._time, self._slot = time, max(self._slot, int(time / self._period))
        starts, watts = np.array(rows).reshape(-1, 2).T
        return Readings(starts, self._period, watts)

    def add(self, watts: float) -> None:
        """Hold this value from now on."""
        self._watts, self._expiry, self._cause = watts, self._time + self._silence, "the meter was silent"

    def interrupt(self, cause: str) -> None:
        """Hold the value no longer."""
        if self._time <= self._expiry:
            self._expiry, self._cause = self._time, cause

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
