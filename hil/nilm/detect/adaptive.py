"""The default detector: WDSDM on the current's harmonics, against noise that is measured.

An edge is a Haar detail that lies `threshold` standard deviations from those before it. The finest scale
finds a plain step within two cycles, and the coarser ones a faint step later.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import exp
from statistics import fmean, median
from typing import Annotated

import numpy as np
from annotated_types import Gt

from hil.messages import Edge, Floats, Frame, Statistic
from hil.nilm.bus import CURRENT, GUARD, IDENTITY, SCALES, SIZE, VOLTS, BusHistory, norm
from hil.nilm.detect import parameters
from hil.nilm.detect.deviation import HeavyTailedNoise, MatchedFilters, Step
from hil.nilm.detect.log import DetectorLog

# The fewest cycles on a step's first side: after a start, whose noise has yet to show, and after a stop
_FEWEST = SCALES[:, None], np.minimum(SCALES[:, None], 4)
_SCREENED_CYCLES = 128  # with one measurement of the lasting noise
_FORGETS = 48  # cycles after an edge, by which the lasting noise knows whether it has fallen
_SCREEN = 0.65  # of the threshold; a detail below this is not worth measuring the present noise for
_SLOW_CYCLES = 112  # in which a soft start is looked for
_LONGEST_RUN_UP = 300  # cycles, which the history holds
_GRADUAL = 0.45  # of a step in one cycle; a switch within a cycle puts at least half in one of two
_LEAST_LEFT = 0.015  # of a start's current, that a load which runs on still draws
_BRIEF = "it did not hold its level, so it seemed a fluctuation"
_LOOK_BACK = 24  # cycles before a step in which its ramp may have begun


@dataclass(slots=True)
class _LastEdge:
    rises: bool
    before: Floats
    """The current before it."""
    after: Floats
    """That at `stop`."""
    stop: int
    """The cycle up to which it is known to have gone on."""


class AdaptiveWdsdm:
    """The default detector. An edge is a step of `threshold` standard deviations."""

    reads_only_cycles = True

    def __init__(
        self, rate: float, *, threshold: Annotated[float, Gt(0)] = parameters.PARAMETERS.threshold
    ) -> None:
        self._parameters = replace(parameters.PARAMETERS, threshold=threshold)
        self._thresholds = threshold * (1 + self._parameters.brief / SCALES)
        self._screens = _SCREEN * self._thresholds[:, None]
        self._history = BusHistory()
        self._next = self._screened_until = self._slow_until = 0
        self._present: dict[int, HeavyTailedNoise] = {}
        self._jumps: list[tuple[int, float]] = []
        self._noisier: HeavyTailedNoise | None = None
        self._last: _LastEdge | None = None
        self._fade: tuple[int, Floats] | None = None
        self._falling = self._resumed = 0
        self._log = DetectorLog()

    def detect(self, frame: Frame) -> list[Edge]:
        edges, self._log = list[Edge](), DetectorLog()
        if len(frame.cycles):
            self._history.extend(frame.cycles, self._next - _SLOW_CYCLES)
        while self._next < self._history.stop:
            if self._fade:
                edges += self._follow(*self._fade)
                continue
            if self._next >= self._slow_until:
                edges += self._slow_start(self._next)
            if self._next >= self._screened_until:
                # Soon after an edge, the noise may yet prove to have stopped with it.
                left = self._history.since(self._next) + _FORGETS - self._next
                later = int(SCALES[-1]) if self._follow_run_up() else _SCREENED_CYCLES
                cycles = min(max(self._next, 8), left if left > 0 else later)
                self._screen(self._noise(self._next, lasting=True), cycles)
            edges += self._scan(min(self._screened_until, self._history.stop))
        return edges

    def statistics(self) -> Iterator[Statistic]:
        """Yield what it weighed in the last frame."""
        return self._log.statistics(self._history, self._parameters.threshold, self._thresholds)

    def _follow_run_up(self) -> bool:
        """Return whether the last start's current still falls. Once it settles, mark the fall as no noise."""
        history, last, stop = self._history, self._last, self._next
        cycles = (stop - (since := history.since(stop))) // 4 * 4
        if not (last and last.rises and cycles >= 32 and stop - last.stop < _LONGEST_RUN_UP):
            return False
        amperes = history.between(stop - cycles, stop)[:, 0].reshape(-1, 4).mean(axis=1)
        amperes = amperes[amperes.argmax() :]
        fallen, rebound = amperes[0] - amperes[-1], (amperes - np.minimum.accumulate(amperes)).max()
        if fallen <= 10 * rebound or self._parameters.run_up * fallen <= abs(amperes[-1] - last.before[0]):
            return False
        left = amperes - amperes[-1]
        if left[-5:][0] > fallen / 20:
            return True
        # Its last quarter stays noise, which allows for the little that is yet to come.
        history.mark_edge(since, stop - 4 * int((left < fallen / 4).sum()))
        self._present = {}
        return False

    def _screen(self, noise: HeavyTailedNoise, cycles: int) -> None:
        """Screen the next cycles with this noise."""
        floor = IDENTITY * 0.3 * noise.measured.white[:, None, None]
        covariance = noise.covariance + floor
        covariance[-1] -= self._parameters.tails * noise.variable[-1]  # which a fall may end
        self._filters, self._screened_until = MatchedFilters(covariance), self._next + cycles

    def _scan(self, stop: int) -> list[Edge]:
        """Judge the details that stand out of the lasting noise, up to the cycle `stop` or the first edge."""
        history, first = self._history, self._next
        moves, counts = history.details(first, stop)
        details = moves[:, :, CURRENT]
        weights = details @ self._filters.precision
        squares, fits = np.vecdot(weights, details), np.abs(details @ self._filters.weights).max(axis=2)
        deviations = np.maximum(fits, self._parameters.any_shape * np.abs(squares) ** 0.5)
        fewest = _FEWEST[bool(self._last and not self._last.rises)]
        self._log.scans.append((first, deviations, counted := counts >= fewest))
        suspects = (deviations > self._screens) & counted
        if suspects.any():
            watts = np.sqrt(np.vecdot(details, details)) * history.between(first, stop)[:, VOLTS]
            suspects &= watts >= self._parameters.least_watts
        for row, level in zip(*(each.tolist() for each in suspects.T.nonzero()), strict=True):
            if slow := self._slow_starts(first + row):
                return slow
            step, since = Step(history, level, first + row + 1, moves[level, row]), history.since(first + row)
            self._jumps = [
                jump for jump in self._jumps if jump[0] > step.stop - 8 * self._parameters.settling_cycles
            ]
            if since != self._resumed and history.follows_gap(since):
                across = np.diff(history.between(since - 1, since + 1)[:, CURRENT], axis=0)[0]
                self._resumed = since
                self._jumps.append((since, self._parameters.hidden_start * norm(across)))
            if not level and step.adds_current:
                self._jumps.append((step.stop, norm(details[0, row])))
            edge = self._judge(step, weights[level, row] / squares[level, row])
            if isinstance(edge, str):
                self._log.rejections.append((level, step.stop - 1, edge))
            if self._fade or history.since(first + row) != since:
                self._next, self._present = step.stop, {}
                self._screened_until = min(self._screened_until, step.stop + _FORGETS)
                return [] if isinstance(edge, str) else [edge]
            if noisier := self._noisier:
                self._next, self._noisier = step.stop, None
                self._screen(noisier, int(SCALES[-1]))
                return []
        self._next = stop
        return self._slow_starts(stop - 1)

    def _slow_starts(self, last: int) -> list[Edge]:
        """Look for a slow start wherever that is due up to the cycle `last`, and go on from the first."""
        while self._slow_until <= last:
            if edges := self._slow_start(stop := self._slow_until):
                self._next = stop
                return edges
        return []

    def _slow_start(self, stop: int) -> list[Edge]:
        """Return a rise that is too slow for any scale, if it outgrows all that ran on a steady bus."""
        rules, history, scale = self._parameters, self._history, int(SCALES[-1])
        self._slow_until = stop + _SLOW_CYCLES // 4
        first, last = stop - _SLOW_CYCLES, self._last
        if (
            not rules.soft_start
            or first < history.since(max(stop - 1, 0)) + scale
            or (last and last.rises and first < last.stop + 4 * _SLOW_CYCLES)
        ):
            return []
        points = history.between(first, stop)
        before, after = points[:scale].sum(axis=0) / scale, points[-scale:].sum(axis=0) / scale
        rise = median(points[-scale:, 0].tolist()) - before[0]  # a step that has just begun is the scales'
        running = norm(before[CURRENT]) + history.exported(first)
        if rise < max(rules.soft_start * running, 2 * rules.least_watts / after[VOLTS]):
            return []
        noise = history.noise(first + scale)
        deviation = rise / ((1 + rules.tails) * (noise.covariance[-1, 0, 0] + noise.white[-1]) + 1e-30) ** 0.5
        if deviation < rules.threshold:
            return []
        onset = first + int(np.argmax(np.cumsum(np.sign(points[::-1, 0] - before[0] - rise / 4))[::-1]))
        history.mark_edge(onset - 1, stop)
        self._last, self._present = _LastEdge(True, before[CURRENT], after[CURRENT], stop), {}
        time, known_at = history.times[[onset - history.start, stop - 1 - history.start], [0, 2]].tolist()
        self._log.slow_starts.append(
            Statistic("slow rise, in standard deviations", time, deviation, rules.threshold)
        )
        return [Edge(time, "on", float(rise * after[VOLTS]), known_at)]

    def _follow(self, onset: int, before: Floats) -> list[Edge]:
        """Follow a fade for another cycle. Once it has ended, return it, unless it was a start's run-up."""
        history, last, stop = self._history, self._last, self._next + 1
        earlier, later = history.between(stop - 8, stop).reshape(2, 4, -1).mean(axis=1)
        fallen, broken, self._next = before[0] - later[0], history.since(stop - 1) > onset + GUARD, stop
        pace = (earlier[0] - later[0]) * (stop - onset) / 4
        if not broken and stop - onset < _SLOW_CYCLES and (stop < onset + 8 or pace > fallen / 4):
            return []
        history.mark_edge(onset - 1, stop - 4)
        self._fade, self._present = None, {}
        lasted = int((history.between(onset, stop)[:, 0] > later[0] + fallen / 4).sum())
        runs_on = (
            lasted > 4
            and last
            and last.rises
            and later[0] - last.before[0] > (before[0] - last.before[0]) / 4 > 0
        )
        if last and runs_on:
            last.stop = stop
        if broken or runs_on or fallen * later[VOLTS] < self._parameters.least_watts:
            return []
        self._last = _LastEdge(False, before[CURRENT], later[CURRENT], stop)
        time, known_at = history.times[[onset + lasted - history.start, stop - 1 - history.start], [0, 2]]
        return [Edge(float(time), "off", float(-fallen * later[VOLTS]), float(known_at))]

    def _noise(self, stop: int, lasting: bool = False) -> HeavyTailedNoise:
        current = self._history.between(max(stop - 1, 0), max(stop, 1))[0, CURRENT]
        return HeavyTailedNoise.of(self._history.noise(stop, lasting), current, self._parameters)

    def _judge(self, step: Step, screen: Floats) -> Edge | str:
        """Return the step as an edge, or why it is none. `screen` weighs it by the lasting noise."""
        rules, threshold = self._parameters, self._thresholds[step.level]
        left = [
            size * exp((at - step.before_stop) / rules.settling_cycles)
            for at, size in self._jumps
            if at <= step.before_stop or at <= self._history.since(step.stop - 1) + step.scale + 4
        ]
        if norm(step.detail[CURRENT]) < threshold * rules.settling * (jump := max(left, default=0.0)):
            return "it was small beside a jump that was still settling"
        if _gap(step.halves(screen)) < _SCREEN * rules.lasting:
            return _BRIEF
        stop = step.before_stop // 2 * 2
        if stop not in self._present:
            self._present = {at: each for at, each in self._present.items() if at > stop - 2 * SCALES[-1]}
            self._present[stop] = self._noise(stop)
        noise = self._present[stop]
        if noise.measured.samples[0] < max(step.scale, 6):
            return "the noise had yet to be measured"
        change, covariance = step.change(noise.measured), step.covariance(noise, jump, rules)
        filters = MatchedFilters(covariance)
        fits, weights = change @ filters.weights, filters.precision @ change
        best, shapeless = np.abs(fits).argmax(), rules.any_shape * float(weights @ change) ** 0.5
        deviation = self._log.deviations[step.level, step.stop - 1] = max(abs(float(fits[best])), shapeless)
        if not step.level and deviation < _SCREEN * threshold:
            self._noisier = noise
        if deviation < threshold:
            return "the running loads may move as much by themselves"
        matched = filters.weights[:, best]
        weights = matched if deviation > shapeless else weights
        if _gap(halves := step.halves(weights := weights / (weights @ change))) < rules.lasting:
            return _BRIEF
        course = _Course(self._history, step, weights, halves)
        if rules.begun * course.latest > 1:
            return "a larger step had just begun, which a finer scale dates"
        spread = covariance[0, 0] ** 0.5
        drift = rules.drift * norm(step.standing) + rules.least_watts / step.volts * step.scale / SCALES[-1]
        covariance.flat[:: SIZE + 1] += (min(3 * course.slope, 1) * drift) ** 2
        if course.slope and change @ np.linalg.solve(covariance, change) < threshold**2:
            return "it was gradual, and small beside the running loads"
        active = (noise.measured.covariance[0, 0, 0] + noise.measured.white[0]) ** 0.5
        amperes = measured = float(step.after[0] - step.before[0])
        if abs(amperes) < rules.doubtful * spread:
            amperes = float((step.after - step.before)[CURRENT] @ matched * filters.amperes[best])
            short = (amperes - measured) * np.sign(amperes) - min(abs(amperes), 2 * spread)
            if short > active or deviation == shapeless:
                return "noise hid its watts, and its current was like no load's"
        if abs(amperes) * step.volts < rules.least_watts:
            return "it had too few watts"
        early, late = halves[1] - halves[0], halves[3] - halves[2]
        moved, moving = early + late - 3 / deviation, abs(late) - 2 / deviation
        return self._report(step, course, amperes, active, moved, moving)

    def _report(
        self, step: Step, course: "_Course", amperes: float, noise: float, moved: float, moving: float
    ) -> Edge | str:
        """Return a step as an edge, unless it belongs to the last. `noise` is that of its `amperes`.

        Beyond that noise, its sides have `moved` its way by a share of it, and the later one is `moving`.
        """
        rules, history, rises = self._parameters, self._history, amperes > 0
        last = self._last if self._last and step.before_stop - self._last.stop < rules.start_cycles else None
        if last and last.rises and not rises:
            # A start dies away gradually, which the finest scale cannot tell, unless nothing of it is left.
            gone = abs(step.after[0] - last.before[0]) < -_LEAST_LEFT * amperes
            if not (step.level or gone) or max(course.slope, moving, moved * (not gone)) > 0.1:
                return "it seemed the inrush of the last start, dying away"
        since, (onset, time) = history.since(step.stop - 1), course.onset(rises)
        if rules.fade and not last and -amperes > 8 * noise:
            # At the finest scale, only the next cycle may tell a fade from a switch within a cycle.
            again, self._falling = self._falling == step.stop - 1, step.stop
            falls_on = moving * (1 + again) > rules.fade
            if (
                (course.steepest < 0.6 and falls_on)
                if step.level
                else (course.steepest < _GRADUAL or (again and falls_on))
            ):
                self._fade = onset, step.before
            if self._fade or (falls_on and not step.level):
                return "it seemed to begin a fade, which is dated near its end"
        history.mark_edge(onset - 1, max(onset + GUARD, step.stop - step.scale + 1))
        size = norm((step.after - step.before)[CURRENT])
        self._jumps.append((step.stop + 2, size if rises else rules.hidden_start * size))
        if last and last.rises == rises and rules.ramp:
            meanwhile = history.between(onset - 2, onset)[:, CURRENT].mean(axis=0) - last.after
            ramped, usual = meanwhile[0] / amperes, 3 * noise / abs(amperes)
            if ramped < 1 or history.exported(step.stop - 1):  # other loads move too, but not in its shape
                ramped = min(ramped, meanwhile @ course.weights)
            if onset < max(since + GUARD, last.stop) + GUARD or ramped > max(
                rules.ramp, rules.abrupt * course.steepest, usual
            ):
                last.stop, last.after = step.stop, step.after[CURRENT]
                return "it seemed part of the last edge's ramp"
        elif last and last.rises and rules.start_winding:
            left, drawn = step.after[CURRENT] - last.before, step.before[0] - last.before[0]
            runs_on = left[0] > max(3 * noise, _LEAST_LEFT * drawn, 0.3 * norm(left))
            if (
                runs_on
                and drawn > rules.start_winding * left[0]
                and -amperes > min(1.1 * last.before[0], 1.5)
            ):
                return "it seemed the last start's winding, dropping out"
        self._last = _LastEdge(rises, step.before[CURRENT], step.after[CURRENT], step.stop)
        known_at = float(history.times[step.stop - 1 - history.start, 2])
        return Edge(time, "on" if rises else "off", amperes * step.volts, known_at)


class _Course:
    """The cycles of a step and before it, from 0 at the level before it to 1 at the level after."""

    def __init__(self, history: BusHistory, step: Step, weights: Floats, halves: list[float]) -> None:
        self._history, self._height, self.weights = history, halves[3], weights
        self._first = max(step.before_stop - step.scale - _LOOK_BACK, history.since(step.stop - 1))
        along = (step.points(self._first, step.stop)[:, CURRENT] - step.before[CURRENT]) @ weights
        self._along: list[float] = along.tolist()
        # From one cycle to the next but one, a load that alternates does not move.
        swing, scatter = (median(np.abs(along[lag:] - along[:-lag]).tolist()) for lag in (1, 2))
        self._bar, reach = 2 * max(swing, scatter), 0.5 + 3 * swing
        votes = np.minimum(np.maximum(along / self._height - 0.5, -reach), reach)
        self._middle = middle = max(int(np.argmax(np.cumsum(votes[::-1])[::-1])), 2)
        near = max(step.scale // 4, 2)
        after, before = (
            self._along[middle + 1 :][:near] or self._along[-1:],
            self._along[: middle - 1][-near:],
        )
        abrupt = fmean(after) - fmean(before) + 1.5 * scatter * (2 / near) ** 0.5
        within = (abs(halves[3] - halves[2]) + abs(halves[1] - halves[0])) / 2
        self.slope = max(min(self._height, 1) - abrupt, 0) + (0 if step.level else within)
        """The share of the step that is gradual."""
        self.steepest = np.diff(along[middle - 2 :]).max() / self._height
        """The most of it that one cycle takes."""
        self.latest = self._along[-1] / self._height
        """The last cycle, over its height."""

    def onset(self, rises: bool) -> tuple[int, float]:
        """Return the cycle in which the step begins, and its time. That of a fade is its middle."""
        along, cycle = self._along, self._middle
        base = median(along[max(cycle - _LOOK_BACK, 0) : max(cycle - _LOOK_BACK // 2, 1)])
        # A trend before a switch is no part of it.
        earliest = 1 if rises and self.steepest < _GRADUAL else cycle - 1
        while cycle > earliest and along[cycle - 1] > base + max(self._bar, 0.02 * self._height):
            cycle -= 1
        share = (along[cycle] - base) / max(along[min(cycle + 1, len(along) - 1)] - base, 1e-9)
        start, end, _ = self._history.times[self._first + cycle - self._history.start].tolist()
        return self._first + cycle, end - (end - start) * min(max(share, 0.05), 0.95)


def _gap(halves: list[float]) -> float:
    return min(halves[2:]) - max(halves[:2])
