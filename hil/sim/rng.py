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
    return np.random.Generator(np.random.SFC64(int.from_bytes(digest)))  # numpy's fastest


def knots(time: Floats, step: float) -> range:
    """Return the multiples of `step` that enclose these rising times."""
    return range(max(int(time[0] / step) - 1, 0), int(time[-1] / step) + 3)


def join(time: Floats, knot_times: Floats, values: Floats) -> Floats:
    """Return straight lines from knot to knot: `np.interp`, but four times as fast, as the times rise."""
    bounds = time.searchsorted(knot_times)
    counts = bounds[1:] - bounds[:-1]
    slopes = (values[1:] - values[:-1]) / (knot_times[1:] - knot_times[:-1])
    line = time - knot_times[:-1].repeat(counts)
    line *= slopes.repeat(counts)
    line += values[:-1].repeat(counts)
    return line


def wander(key: Key, step: float, time: Floats) -> Floats:
    """Return a random curve of unit rms that takes a new direction every `step` seconds."""
    span = knots(time, step)
    pages = [_page(key, number) for number in range(span.start // _PAGE, span[-1] // _PAGE + 1)]
    values = np.concatenate(pages)[span.start % _PAGE :][: len(span)]
    return join(time, np.arange(span.start, span.stop, dtype=np.float64) * step, values)


@lru_cache(maxsize=512)
def _page(key: Key, number: int) -> Floats:
    # Lines drawn between independent points keep two thirds of their variance.
    return generator(*key, number).normal(0, 1.5**0.5, _PAGE)
