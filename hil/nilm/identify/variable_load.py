"""A variable load, such as a laptop, varies along its own signature, so its harmonics say how far it went."""

from dataclasses import dataclass

import numpy as np

from hil.messages import Direction, Floats, Phasors
from hil.nilm.identify.evidence import Evidence

_FEWEST_CYCLES = 7
_INRUSH_CYCLES = 4
_DOMINANCE = 0.8  # of the harmonics' moves along the signature over all their other moves
_SMOOTH = 0.3  # a start whose successive moves correlate more than this is settling, not variation
_FURTHER = 2.5  # the variance across an edge, over that within the cycles on one side of it


@dataclass(frozen=True, slots=True, eq=False)
class VariableLoad:
    direction: Phasors
    """From harmonic 1 up, scaled so that the odd harmonics above the fundamental have unit length."""
    variance: float
    """Of how far it goes along `direction` between one side of an edge and the other."""
    is_own: bool
    """The variable load is the one that starts."""

    def detrended(self, current: Phasors) -> Phasors:
        """These cycles, had the load stayed where it was in the last few."""
        position = _position(current, self.direction)
        return current - np.outer(position - np.median(position[-5:]), self.direction)


def variable_load_around(evidence: Evidence, direction: Direction) -> VariableLoad | None:
    """That of the standing load or, failing that, of the load that starts."""
    before, after = evidence.before.current[:, 1:], evidence.after.current[_INRUSH_CYCLES:, 1:]
    if (along := _direction(before)) is not None:
        variance = _position(before, along).var()
        if len(after) >= _FEWEST_CYCLES and not _settles(after, along):
            variance = max(variance, _position(after, along).var())  # either side may fall in a lull
        return VariableLoad(along, _FURTHER * float(variance), is_own=False)
    if direction == "on" and (along := _direction(after)) is not None and not _settles(after, along):
        return VariableLoad(along, _FURTHER * float(_position(after, along).var()), is_own=True)
    return None


def _direction(current: Phasors) -> Phasors | None:
    """From consecutive cycles, one a row. None unless one load's swings stand out in the harmonics."""
    if len(current) < _FEWEST_CYCLES:
        return None
    moves = np.diff(current, axis=0)
    moves -= moves.mean(axis=0)  # a motor may still be running up
    harmonics = np.ascontiguousarray(moves[:, 2::2]).view(np.float64)
    strengths, axes = np.linalg.eigh(harmonics.T @ harmonics)
    if strengths[-1] <= _DOMINANCE * strengths[:-1].sum() + 1e-12:
        return None
    direction: Phasors = harmonics @ axes[:, -1] @ moves / strengths[-1]
    direction[1::2] = 0
    return direction


def _settles(current: Phasors, direction: Phasors) -> bool:
    moves = np.diff(_position(current, direction))
    moves -= moves.mean()
    return bool(moves[1:] @ moves[:-1] > _SMOOTH * (moves @ moves))


def _position(current: Phasors, direction: Phasors) -> Floats:
    along: Floats = (current[:, 2::2] @ direction[2::2].conj()).real
    return along
