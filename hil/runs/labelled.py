"""Learns from a recording of several appliances. Labels give an edge's appliance, the detector its time."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, groupby, islice
from pathlib import Path

import numpy as np

from hil.formats.labels import Label, edge_time
from hil.formats.waveforms.inspection import Summary
from hil.messages import LINES, Edge, Event, Floats
from hil.nilm.bus import norm
from hil.nilm.identify.evidence import EdgeWindow
from hil.nilm.identify.library import Example
from hil.nilm.identify.overlap import (
    SETTLING,
    WORTH,
    follow,
    imbalance,
    measured,
    own_course,
    rebased,
    step,
    trusted,
    unexplained,
)
from hil.nilm.identify.single_appliance import alike
from hil.nilm.identify.stages import UNDONE, ends_export
from hil.pipeline.phases import COINCIDENT
from hil.scoring.matching import pair
from hil.scoring.result import TeachResult

TOLERANCE = 0.5
"""Seconds by which a label may miss its edge, as when a person reads a clock."""

_UNDONE_LABELLED = 0.6  # the share of its current that a stop may leave on, if a label vouches for it
_BEFORE_LABEL = 1.0  # seconds by which a rough label may pass over a first stage
_FEW_UNMATCHED = 3  # labels, which say nothing of the others
_MOST_ADOPTED, _MOST_CANDIDATES = 4, 10

LabelledSwitching = list[Label]
"""One appliance's labels, from a start to its stop."""


def _with_phases(labels: Sequence[Label], events: Sequence[Event], tolerance: float) -> list[Label]:
    """Return the labels, each with lines: its own, or else its event's, or else its appliance's."""
    events = sorted(events, key=lambda event: event.time)
    pairs = pair([label.edge for label in labels], events, tolerance, exact=False)
    found = [
        label.edge.phases or (events[pairs[n]].phases if n in pairs else ()) for n, label in enumerate(labels)
    ]
    usual = {label.edge.appliance: lines for label, lines in zip(labels, found, strict=True) if lines}
    return [
        replace(label, edge=replace(label.edge, phases=lines or usual.get(label.edge.appliance, LINES[:1])))
        for label, lines in zip(labels, found, strict=True)
    ]


def learn_labelled(
    file: Path,
    summary: Summary,
    windows: Mapping[str, Sequence[EdgeWindow]],
    labels: Sequence[Label],
    events: Sequence[Event],
    tolerance: float,
) -> TeachResult:
    """Return what each line's edges teach, by the scored labels of that line."""
    unscored = [label.edge for label in labels if not label.edge.scored]
    placed = {label.edge.appliance for label in labels if label.edge.phases}
    labels = _with_phases([label for label in labels if label.edge.scored], events, tolerance)
    examples: list[Example] = []
    unused: dict[Label, str] = {}
    adopted: list[tuple[Edge, str]] = []
    free: list[Edge] = []
    refused: set[str] = set()
    buses = {
        line: _Bus(
            list(map(own_course, cuts)),
            [label for label in labels if len(windows) == 1 or line in label.edge.phases],
            tolerance,
        )
        for line, cuts in windows.items()
    }
    doubted = _matched_by_chance(labels, {label for bus in buses.values() for label in bus.matched})
    for line, bus in buses.items():
        phase, cuts = line if len(windows) > 1 else None, windows[line]
        bus.refuse_chance_matches(doubted, placed)
        if phase and events:
            bus.induced = _induced(cuts, [event for event in events if phase in event.phases])
        for switching, until in bus.switchings():
            examples += (replace(example, phase=phase) for example in bus.learn(switching, until))
        unused = {label: f"on {phase}, {why}" if phase else why for label, why in bus.unused.items()} | unused
        adopted += ((cuts[index].edge, name) for index, name in bus.adopted.items())
        free += (cuts[index].edge for index in bus.free - bus.induced)
        refused |= bus.refused
    # On only some of its lines, an appliance would get only their share of its energy.
    taught = {(each.appliance, each.phase) for each in examples}
    for label in labels if len(windows) > 1 else ():
        name, lines = label.edge.appliance, label.edge.phases
        if name in refused and (lacking := [line for line in lines if (name, line) not in taught]):
            unused.setdefault(label, f"nothing of it could be learned on {lacking[0]}")
            examples = [each for each in examples if each.appliance != name]
    free.sort(key=lambda edge: edge.time)
    explained = set(pair(unscored, free, tolerance, exact=False).values())
    return TeachResult(
        file,
        summary,
        tuple(examples),
        unused=tuple(sorted(unused.items(), key=lambda each: edge_time(each[0].edge))),
        adopted=tuple(sorted(adopted, key=lambda each: each[0].time)),
        unlabelled=tuple(edge for index, edge in enumerate(free) if index not in explained),
    )


def _matched_by_chance(labels: Sequence[Label], matched: set[Label]) -> set[Label]:
    """Return the matched labels of the appliances that fit no better than another recording's would."""
    lacking = Counter(label.edge.appliance for label in labels if label not in matched)
    if lacking.total() <= max(len(matched), _FEW_UNMATCHED):
        return set()
    return {label for label in matched if lacking[label.edge.appliance]}


def _induced(cuts: Sequence[EdgeWindow], events: Sequence[Event]) -> set[int]:
    """Return a line's edges that are in none of its events, as they may only answer another line's sag."""
    times = sorted(event.time for event in events)
    return {
        index
        for index, cut in enumerate(cuts)
        if bisect_left(times, cut.edge.time - COINCIDENT) == bisect_right(times, cut.edge.time + COINCIDENT)
    }


class _Bus:
    """The recording's edges, referred to by index, and the appliance that each belongs to."""

    def __init__(self, cuts: Sequence[EdgeWindow], labels: Sequence[Label], tolerance: float) -> None:
        self._cuts, self._labels = cuts, labels
        self._times = [cut.edge.time for cut in cuts]
        self._steps = {index: change for index, cut in enumerate(cuts) if (change := step(cut)) is not None}
        pairs = pair([label.edge for label in labels], [cut.edge for cut in cuts], tolerance, exact=False)
        self._edge_of = {labels[label]: edge for label, edge in pairs.items()}
        self.matched = set(self._edge_of)
        self.free = set(range(len(cuts))) - set(pairs.values())
        self.induced: set[int] = set()
        """The edges that are a stage only if a stop needs them to undo its start."""
        self.adopted: dict[int, str] = {}
        self.unused: dict[Label, str] = {}
        self.refused: set[str] = set()
        """The appliances of which a stop did not undo the start, or whose labels may match by chance."""

        started = {label.edge.appliance for label in labels if label.edge.direction == "on"} - {None}
        self._unclaimed = {
            edge for label, edge in self._edge_of.items() if label.edge.appliance not in started
        }
        """The edges whose labels lack a name or, as when that is misspelt, a start."""

        label_of = {edge: label for label, edge in self._edge_of.items()}
        for label in labels:
            if label not in self._edge_of:
                self.unused[label] = f"matches no edge within {tolerance:g} s"
                for edge in self._between(label.edge.earliest - tolerance, label.edge.latest + tolerance):
                    rival = label_of.get(edge, label)
                    if rival.edge.appliance != label.edge.appliance and (
                        rival.edge.direction == label.edge.direction
                    ):
                        self.unused[rival] = f"may share its edge with line {label.line}"
            elif label.edge.appliance is None:
                self.unused[label] = "names no appliance"
            elif self._edge_of[label] not in self._steps:
                self.unused[label] = "too near another edge, a gap or an end"

    def refuse_chance_matches(self, doubted: set[Label], placed: set[str | None]) -> None:
        """Leave out the matches that are `doubted` over all lines, or that this line alone puts in doubt.

        An appliance counts on this line only if it matches here, or is `placed` by labels that state lines.
        """
        present = placed | {label.edge.appliance for label in self.matched}
        own = [label for label in self._labels if label.edge.appliance in present]
        by_chance = (doubted & self.matched) | _matched_by_chance(own, self.matched)
        self._leave_out(by_chance, "may match by chance, as most labels match no edge")
        self.refused.update(name for label in by_chance if (name := label.edge.appliance))

    def switchings(self) -> Iterator[tuple[LabelledSwitching, float]]:
        """Yield each on-period's labels, with the time at which its appliance starts again."""
        running: dict[str, LabelledSwitching] = {}
        for label in self._labels:
            if (name := label.edge.appliance) is None:
                continue
            if name in running and self._starts_anew(running[name], label):
                yield running.pop(name), self._time(label)
            running.setdefault(name, []).append(label)
        for switching in running.values():
            yield switching, float("inf")

    def learn(self, switching: LabelledSwitching, until: float) -> list[Example]:
        """Return the examples up to the first unusable label, since later stages would build on it."""
        name, first = str(switching[0].edge.appliance), switching[0]
        if first.edge.direction == "off":
            return self._leave_out(switching, "its start is not labelled")
        sound = next((n for n, label in enumerate(switching) if label in self.unused), len(switching))
        if sound < len(switching):
            self._leave_out(switching[sound:], f"follows line {switching[sound].line}")
        if not sound:
            return []
        labelled = {self._edge_of[label]: label for label in switching[:sound]}
        stops = sound == len(switching) and switching[-1].edge.direction == "off"
        edges = self._balance(sorted(labelled), until if not stops else None)
        cuts = [self._cuts[edge] for edge in edges]
        if cuts[-1].edge.direction == "off":
            between = set(range(edges[0], edges[-1])) - self.free - set(edges)
            cuts = trusted(cuts, sum(self._steps.get(edge, 0.0) for edge in between))
        steps = list(map(measured, cuts))
        stops = stops and not (self._may_still_run(switching) and not _takes_anothers(steps))
        left_on = unexplained(cuts, steps)
        if self._stops_generating(first, undone=left_on <= UNDONE):
            return self._leave_out(switching, "seems to be a generator's stop")
        if stops and left_on > _UNDONE_LABELLED:
            self.refused.add(name)
            return self._leave_out(switching, "its stop does not undo its start")
        for edge in set(edges) - set(labelled):
            self.free.remove(edge)
            self.adopted[edge] = name
        stages = [labelled[edge].edge.stage if edge in labelled else None for edge in edges]
        return follow(name, _alone(edges, cuts), steps, stages, stops)

    def _starts_anew(self, switching: LabelledSwitching, label: Label) -> bool:
        first, last, edge = switching[0].edge, switching[-1].edge, label.edge
        if edge.direction == "off":
            return False
        if first.direction == "off":
            return True
        if edge.stage and first.stage:
            cycles = last.stage != first.stage and any(each.edge.stage == edge.stage for each in switching)
            return edge.stage == first.stage or (last.direction == "off" and not cycles)
        between = self._between(self._time(switching[-1]), self._time(label))
        falls = {other for other in between if self._cuts[other].edge.direction == "off"}
        if last.direction == "off" or falls & self.free - self.induced:
            return True
        own = self._steps_of(switching)
        unclaimed = [self._steps.get(other) for other in falls & self._unclaimed]
        undone = any(fall is not None and imbalance([*own, fall]) <= UNDONE for fall in unclaimed)
        if not own or not (undone or any(fall is None for fall in unclaimed)):
            return False
        # That may be another appliance's stop of like watts, so the next labelled stop decides.
        rest = self._through_next_stop(label)
        if rest[-1].edge.direction == "on" or len(steps := self._steps_of(rest)) < len(rest):
            return undone
        return imbalance(own + steps) > min(imbalance(steps), UNDONE)

    def _steps_of(self, labels: Iterable[Label]) -> list[Floats]:
        return [self._steps[at] for each in labels if (at := self._edge_of.get(each, -1)) in self._steps]

    def _through_next_stop(self, first: Label) -> list[Label]:
        """Return an appliance's labels from this one to the last before it rises after a fall."""
        own = [label for label in self._labels if label.edge.appliance == first.edge.appliance]
        ways = groupby(own[own.index(first) :], lambda label: label.edge.direction)
        return [label for _, run in islice(ways, 2) for label in run]

    def _stops_generating(self, label: Label, undone: bool) -> bool:
        """Return whether an on-label ends the export, or follows a soft start into it, which is no edge."""
        cut, name = self._cuts[self._edge_of[label]], label.edge.appliance
        if np.median(cut.evidence.before.watts) >= 0:
            return False
        first = next(each for each in self._labels if each.edge.appliance == name)
        softly = first.edge.direction == "off" and first not in self._edge_of
        return softly or (ends_export(cut) and not undone)

    def _may_still_run(self, switching: LabelledSwitching) -> bool:
        """Return whether the recording may end while the appliance is back in an earlier stage."""
        name, starts = switching[0].edge.appliance, sum(label.edge.direction == "on" for label in switching)
        last = next(label for label in reversed(self._labels) if label.edge.appliance == name)
        return last is switching[-1] and starts > len(switching) - starts

    def _balance(self, own: list[int], open_until: float | None) -> list[int]:
        """Return the edges, with the unlabelled ones that make their steps cancel.

        The added ones are stages near one of its edges or, where no stop is labelled, the stop. A stage that
        comes and goes with the appliance is added too.
        """
        nearby = [
            other
            for edge in own
            for other in self._between(self._times[edge] - SETTLING, self._times[edge] + SETTLING)
            if self._cuts[other].edge.direction == self._cuts[edge].edge.direction
        ]
        if open_until is not None:
            later = self._between(self._times[own[-1]], open_until)
            nearby += [other for other in later if self._cuts[other].edge.direction == "off"]
        candidates = [edge for edge in dict.fromkeys(nearby) if edge in self.free and edge in self._steps]

        def left_on(edges: list[int]) -> float:
            return imbalance([self._steps[edge] for edge in edges])

        choices = (
            sorted([*own, *more])
            for count in range(_MOST_ADOPTED + 1)
            for more in combinations(candidates[:_MOST_CANDIDATES], count)
        )
        best = min(choices, key=lambda edges: left_on(edges) + WORTH * len(edges))
        if left_on(best) > (_UNDONE_LABELLED if open_until is None else UNDONE):
            best = own
        for on, off in combinations(sorted(set(candidates) - set(best) - self.induced), 2):
            if self._nests(on, off, best) and left_on([on, off]) <= UNDONE:
                best = sorted([*best, on, off])
        return best

    def _nests(self, on: int, off: int, edges: list[int]) -> bool:
        """Return whether two edges lie as a stage's do: just inside both ends, or just outside both."""
        directions = [self._cuts[edge].edge.direction for edge in (on, off, edges[-1])]
        if directions != ["on", "off", "off"] or on in edges or off in edges:
            return False
        late, early = self._times[on] - self._times[edges[0]], self._times[edges[-1]] - self._times[off]
        return late * early > 0 and all(-_BEFORE_LABEL < lag < SETTLING for lag in (late, early))

    def _leave_out(self, labels: Iterable[Label], reason: str) -> list[Example]:
        for label in labels:
            self.unused.setdefault(label, reason)
        return []

    def _time(self, label: Label) -> float:
        return self._times[self._edge_of[label]] if label in self._edge_of else edge_time(label.edge)

    def _between(self, start: float, stop: float) -> range:
        return range(bisect_left(self._times, start), bisect_right(self._times, stop))


def _takes_anothers(steps: Sequence[Floats]) -> bool:
    """Return whether steps take off more than they put on, unlike those of a load that went on rising."""
    excess, rise = -np.sum(steps, axis=0), [each for each in steps if each[0] > 0][-1:]
    return bool(excess[0] > 0) and not any(alike(excess / norm(excess), each / norm(each)) for each in rise)


def _alone(edges: Sequence[int], cuts: Sequence[EdgeWindow]) -> list[EdgeWindow]:
    """Return these edges' windows, as if no other edge lay between them."""
    alone = [cuts[0]]
    for edge, cut in zip(edges[1:], cuts[1:], strict=True):
        alone.append(cut if edge - edges[0] == len(alone) else rebased(cut, alone[-1].evidence))
    return alone
