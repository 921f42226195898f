"""How people use an appliance from day to day. Times count from a midnight."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import AfterValidator, Field

from hil.settings import Settings
from hil.sim.rng import Key, generator

DAY = 86_400.0
_SPREAD = 0.3  # of a use's length, as a share


def _time_of_day(text: str) -> str:
    if not re.fullmatch(r"([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00", text):
        raise ValueError(f"should be a time of day such as 07:30, not {text!r}")
    return text


TimeOfDay = Annotated[str, AfterValidator(_time_of_day)]


def seconds_of(time: TimeOfDay) -> float:
    """Return the seconds from midnight to a time of day."""
    return 3600 * int(time[:-3]) + 60 * int(time[-2:])


class Habit(Settings):
    """Uses that start within one part of the day."""

    between: tuple[TimeOfDay, TimeOfDay] = ("00:00", "24:00")
    """The earliest and latest start. The span may cross midnight."""
    times: float = Field(default=1, gt=0, le=200)
    """Uses a day, on average: 0.5 is one every other day."""
    lasts: float | None = Field(default=None, ge=1, le=DAY)
    """The usual seconds of a use. A programme needs none."""


def on_periods(
    habits: Sequence[Habit], programme: float, start: float, until: float, key: Key
) -> Iterator[tuple[float, float]]:
    """Yield each use's start and stop. One that finds the appliance busy starts a minute after it is free."""
    free = start
    for at, lasts in sorted(_intended_uses(habits, programme, start, until, key)):
        begins = max(at, free)
        if at >= start and begins < until:
            yield begins, min(begins + lasts, until)
            free = begins + lasts + 60


def _intended_uses(
    habits: Sequence[Habit], programme: float, start: float, until: float, key: Key
) -> Iterator[tuple[float, float]]:
    for number, habit in enumerate(habits):
        opens, closes = map(seconds_of, habit.between)
        width = closes - opens + DAY * (closes < opens)
        for day in range(int(start / DAY) - 1, math.ceil(until / DAY)):
            rng = generator(*key, number, day)
            for _ in range(int(habit.times + rng.random())):
                lasts = habit.lasts * rng.lognormal(0, _SPREAD) if habit.lasts else programme
                yield day * DAY + opens + width * rng.random(), lasts
