"""Tells a new edge from what running loads do by themselves: settle, ramp, or fidget. Time counts cycles."""

import numpy as np

from hil.messages import Floats
from hil.nilm.detect.steps import DISTORTION, HIGH, LOAD, NOISE, CurrentStep, amplitudes, size

_INRUSH_SHARE, _INRUSH_CYCLES = 0.1, 7
_START_CYCLES = 50  # a start winding drops out, or a ramp ends, within this
_START_WINDING_AMPERES = 1.5  # the least that one draws
_RUN_UP_CYCLES = 500
_VARIABLE_CYCLES = 500


class LastEdge:
    def __init__(self, cycle: int, step: CurrentStep) -> None:
        self.cycle = cycle
        self._step = step
        self._rose = step.rises
        self._inrush = _INRUSH_SHARE * (amplitudes(step.change) + 0.1 * size(step.change)) * self._rose

    def unsettled(self, cycle: int) -> Floats:
        """How far its appliance may still move, per channel."""
        allowance: Floats = self._inrush * np.exp((self.cycle - cycle) / _INRUSH_CYCLES)
        return allowance

    def explains(self, step: CurrentStep, before: Floats, after: Floats, cycle: int, gradual: bool) -> bool:
        if step.rises == self._rose:
            return cycle - self.cycle <= _START_CYCLES and self._ramps_on(step, before, after)
        return self._rose and self._comes_down(step, cycle - self.cycle, gradual)

    def _ramps_on(self, step: CurrentStep, before: Floats, after: Floats) -> bool:
        """The power has kept moving the same way since."""
        way, reported = 1 if self._rose else -1, abs(self._step.change[0])
        since = way * (before[-1, 0] - self._step.baseline[0]) - reported
        # At a gap or the end, `after` may be a single point.
        lately = max(way * (points[-1, 0] - points[0, 0]) for points in (before, after[-2:]))
        noise = self._step.active_noise
        return bool(
            since > max(0.3 * reported, 4 * noise) and lately > max(0.1 * abs(step.change[0]), 3 * noise)
        )

    def _comes_down(self, step: CurrentStep, age: int, gradual: bool) -> bool:
        """The appliance fell from its starting power to its running power, and is still on."""
        drop = -step.change[0]
        left = step.baseline + step.change - self._step.baseline
        remains = left[0]
        # What another appliance's switching off leaves has too little power for its current to be a load.
        if remains < max(3 * self._step.active_noise, 0.015 * drop, 0.3 * size(left)):
            return False
        could_be_another = drop < min(1.1 * self._step.baseline[0], _START_WINDING_AMPERES)
        is_inrush = age < _START_CYCLES and drop > 3 * remains and not could_be_another
        return bool(is_inrush) or (gradual and age < _RUN_UP_CYCLES)


class VariableLoadModel:
    """Notices a rectifier whose power jumps with its work, as a computer's does.

    It shows best in all the harmonics together or, beside a motor, in the high ones alone.
    """

    _BANDS = (DISTORTION, HIGH)

    def __init__(self) -> None:
        self._until = 0
        self._jitters = np.zeros(len(self._BANDS))

    def watch(self, points: Floats, cycle: int) -> None:
        jitters = [_jitter(points, band) for band in self._BANDS]
        if any(jitters):
            remembered = self._jitters * max(self._until - cycle, 0) / _VARIABLE_CYCLES
            self._until, self._jitters = cycle + _VARIABLE_CYCLES, np.maximum(jitters, remembered)

    def limit(self, covariance: Floats, running: Floats, cycle: int) -> Floats:
        """The fluctuation, kept small enough that the load's own switching off still shows."""
        spread = float(np.trace(covariance[DISTORTION, DISTORTION]))
        most = (0.1 * size(running[DISTORTION])) ** 2
        return covariance * (most / spread) if cycle < self._until and spread > most else covariance

    def explains(self, step: CurrentStep, points: Floats, cycle: int) -> bool:
        if cycle >= self._until:
            return False
        moved, high = size(step.change[DISTORTION]), size(step.baseline[HIGH])
        is_part_of_a_rectifier = 0.5 * size(step.change[:2]) < moved < 0.7 * size(step.baseline[DISTORTION])
        stays_on = 0.4 * high <= size(step.baseline[HIGH] + step.change[HIGH]) <= 2 * high
        reach = 20 if step.rises else 10  # work comes in bursts
        is_usual = np.array([size(step.change[band]) for band in self._BANDS]) < reach * self._jitters
        return is_part_of_a_rectifier and stays_on and bool(is_usual.any()) and not _is_foreign(step, points)


def _is_foreign(step: CurrentStep, points: Floats) -> bool:
    """Whether much of the step lies outside the direction in which the load has been moving."""
    variances, directions = _principal_components(points, share=0.9)
    rest = size(step.change @ directions[:, :-1])
    return bool(rest > max(0.4 * size(step.change), (3 * variances[:-1].sum()) ** 0.5))


def variation(points: Floats) -> Floats:
    """The covariance of the load's two main ways of moving, which outlast other appliances' edges."""
    variances, directions = _principal_components(points, share=0.75)
    main = directions[:, -2:]
    covariance: Floats = main * np.maximum(variances[-2:] - 4 * np.median(variances), 0) @ main.T
    return 2 * covariance  # the largest moves were left out


def _principal_components(points: Floats, share: float) -> tuple[Floats, Floats]:
    """The principal variances, rising, and directions of the smallest `share` of the load's moves."""
    moves = points[3:, LOAD] - points[:-3, LOAD]
    moves = moves[np.argsort((moves**2).sum(axis=1))[: int(len(moves) * share)]]  # so, no edges
    return np.linalg.eigh(moves.T @ moves / max(len(moves), 1))


def _jitter(points: Floats, band: slice) -> float:
    """How much the band jumps about while the present loads run; zero unless that is well above the noise."""
    level = size(points[-1, band])
    along = points[:, band] @ points[-1, band] / max(level, 1e-9)
    alike = int(np.argmax(np.append(np.abs(along[::-1] - level) >= 0.6 * level, True)))
    if alike < 16:
        return 0.0
    # Bends are blind to a smooth decay, and quantiles to a few edges.
    recent = np.column_stack([along, points[:, NOISE]])[-alike:]
    bends = np.sort(np.abs(recent[4:] - 2 * recent[2:-2] + recent[:-4]), axis=0)
    jitter, *noises = bends[int(0.6 * len(bends))].tolist()
    noise = sum(noises) / max(sum(map(bool, noises)), 1)  # a slow sensor lacks some
    return jitter if jitter > max(0.02 * level, 2 * noise) else 0.0
