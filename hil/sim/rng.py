"""Randomness that depends on a key alone, never on the order or size of the requests."""

import hashlib
from functools import lru_cache

import numpy as np

from hil.messages import Floats

Key = tuple[int | str, ...]
"""The seed, then names and counts that say whose randomness it is and what for."""

_PAGE = 256


def generator(*key: int | str) -> np.random.Generator:
    spelled = [hex(part) if isinstance(part, int) else ascii(part) for part in key]
    digest = hashlib.sha256(" ".join(spelled).encode()).digest()
    words = np.frombuffer(digest[::-1], "<u4").astype(np.uint32)  # numpy is slow to split one large number
    return np.random.Generator(np.random.SFC64(words))  # its fastest


def knots(time: Floats, step: float, origin: float = 0.0) -> Floats:
    """Return the multiples of `step` that enclose these rising times, both counted from `origin`."""
    first, last = int((time[0] - origin) / step), int((time[-1] - origin) / step)
    return np.arange(max(first - 1, 0), last + 3, dtype=np.float64) * step


def join(time: Floats, knot_times: Floats, values: Floats) -> Floats:
    """Return straight lines from knot to knot: `np.interp`, but four times as fast, as the times rise."""
    bounds = time.searchsorted(knot_times)
    counts = bounds[1:] - bounds[:-1]
    slopes = (values[1:] - values[:-1]) / (knot_times[1:] - knot_times[:-1])
    line = slopes.repeat(counts)
    line *= time
    line += (values[:-1] - slopes * knot_times[:-1]).repeat(counts)
    return line


def wander(key: Key, step: float, time: Floats) -> Floats:
    """Return a random curve of unit rms that takes a new direction every `step` seconds."""
    ages = knots(time, step)
    first = round(ages[0] / step)
    pages = [_page(key, number) for number in range(first // _PAGE, (first + len(ages) - 1) // _PAGE + 1)]
    return np.interp(time, ages, np.concatenate(pages)[first % _PAGE :][: len(ages)])


@lru_cache(maxsize=512)
def _page(key: Key, number: int) -> Floats:
    # Lines drawn between independent points keep two thirds of their variance.
    return generator(*key, number).normal(0, 1.5**0.5, _PAGE)
