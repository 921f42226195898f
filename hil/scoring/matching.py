"""Pairs true edges with events, and measures how well they agree."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hil.formats.labels import edge_time
from hil.messages import Edge, Event, TrueEdge
from hil.scoring.metrics import Metrics
from hil.text import ShortRepr

NEAR_MISS = 0.5
"""Seconds beyond the tolerance within which an event is still shown beside its true edge."""
WIDEST_TIMED_WINDOW = 0.02
"""The seconds within which a true edge must be known for a latency to be measured from it."""
_ROUNDING = 1e-9
_EVENT_DOUBT = 0.01  # seconds by which an unscored edge must be the nearer, as no event is timed better
_TIE_BREAK = 1e-7
Costs = dict[tuple[int, int], float]
"""The cost of each candidate pair, by the indices of its true edge and its event."""


@dataclass(frozen=True)
class Match:
    """A true edge and the event that was paired with it."""

    edge: TrueEdge
    event: Event

    @property
    def timed(self) -> bool:
        return _is_timed(self.edge)

    @property
    def right_appliance(self) -> bool:
        return self.event.appliance == self.edge.appliance

    @property
    def right_stage(self) -> bool:
        return self.right_appliance and self.edge.stage in (None, self.event.stage)

    def since_edge(self, time: float) -> float:
        return round(time - edge_time(self.edge), 9)  # so that 0.1 s is not 0.10000000000000142


@dataclass(frozen=True, repr=False)
class Matching(ShortRepr):
    """A pairing of true edges and events. Each event and each scored edge is in exactly one field."""

    matches: tuple[Match, ...]
    near_misses: tuple[Match, ...]
    """Pairs just outside the tolerance. Each counts as a miss and a false alarm."""
    missed: tuple[TrueEdge, ...]
    false_alarms: tuple[Event, ...]
    excused: tuple[Match, ...] = ()
    """Events at edges that are not scored. They count for nothing."""

    @property
    def all_missed(self) -> tuple[TrueEdge, ...]:
        """The missed edges, including those of near misses."""
        return *self.missed, *(pair.edge for pair in self.near_misses)

    @property
    def all_false_alarms(self) -> tuple[Event, ...]:
        """The false alarms, including the events of near misses."""
        return *self.false_alarms, *(pair.event for pair in self.near_misses)


def match(
    truth: Sequence[TrueEdge], events: Sequence[Event], tolerance: float, *, exact: bool = True
) -> Matching:
    """Return the best pairing of true edges and events.

    Where the truth is `exact`, unlike a person's labels, an event that was decided before an edge is not its.
    """
    events = sorted(events, key=lambda event: event.time)

    def take(edges: Sequence[TrueEdge], reach: float) -> tuple[tuple[Match, ...], tuple[TrueEdge, ...]]:
        """Take the partners of these edges out of `events`. Return the pairs, and the edges without one."""
        nonlocal events
        pairs = pair(edges, events, reach, exact=exact)
        matches = tuple(Match(edges[t], events[e]) for t, e in sorted(pairs.items()))
        taken = set(pairs.values())
        events = [event for e, event in enumerate(events) if e not in taken]
        return matches, tuple(edge for t, edge in enumerate(edges) if t not in pairs)

    # An unscored edge whose time is known competes as a scored one does. A wide window gets what is left.
    pairs, unpaired = take([edge for edge in truth if edge.scored or _is_timed(edge)], tolerance)
    windows = (edge for edge in truth if not _is_timed(edge))
    left_over, _ = take([edge for edge in (*unpaired, *windows) if not edge.scored], tolerance)
    near_misses, missed = take([edge for edge in unpaired if edge.scored], tolerance + NEAR_MISS)
    matches = tuple(each for each in pairs if each.edge.scored)
    excused = [each for each in (*pairs, *left_over) if not each.edge.scored]
    excused.sort(key=lambda each: each.edge.earliest)
    return Matching(matches, near_misses, missed, tuple(events), tuple(excused))


def pair(
    truth: Sequence[TrueEdge], found: Sequence[Edge | Event], reach: float, *, exact: bool
) -> dict[int, int]:
    """Return the index of each true edge's partner in `found`, which is in order of time.

    As many pairs as possible are made, one to one, by direction, by line and within `reach` seconds. Among
    those, the least sum of squared distances wins, which keeps neighbours in order under a steady delay.
    An event that names a scored edge's appliance goes to no unscored edge of another.
    """
    times = [each.time for each in found]
    costs = {
        (t, e): _cost(edge, found[e], reach)
        for t, edge in enumerate(truth)
        for e in range(
            bisect_left(times, edge.earliest - reach - _ROUNDING),
            bisect_right(times, edge.latest + reach + _ROUNDING),
        )
        if found[e].direction == edge.direction
        and _share_a_line(edge, found[e])
        and not (exact and found[e].detected_at < edge.earliest - _ROUNDING)
    }
    claimed = {e for t, e in costs if truth[t].scored and _names(found[e], truth[t])}
    costs = {
        (t, e): cost
        for (t, e), cost in costs.items()
        if truth[t].scored or e not in claimed or _names(found[e], truth[t])
    }
    return {t: e for rivals in _independent_groups(costs) for t, e in _assign(rivals)}


def edge_metrics(matching: Matching, named: bool = True) -> Metrics:
    """Return the metrics of edges. Labels are judged only if the monitor `named` appliances."""
    found, missed, false_alarms = map(len, (matching.matches, matching.all_missed, matching.all_false_alarms))
    labelled = [pair for pair in matching.matches if named and pair.edge.appliance is not None]
    right = sum(pair.right_appliance for pair in labelled)
    unfound = sum(named and edge.appliance is not None for edge in matching.all_missed)
    return {
        "missed": missed,
        "false_alarms": false_alarms,
        "event_f1": _share(2 * found, 2 * found + missed + false_alarms),
        "label_accuracy": _share(right, len(labelled)),
        "stage_accuracy": _share(sum(pair.right_stage for pair in labelled), len(labelled)),
        "named_recall": _share(right, len(labelled) + unfound),
        "untimed_edges": sum(not pair.timed for pair in matching.matches),
    } | latency_metrics(matching, "", lambda event: event.detected_at, lambda event: event.labelled_at)


def appliance_edge_metrics(matching: Matching, known: Iterable[str], named: bool) -> dict[str, Metrics]:
    """Return the edge metrics of the `known` appliances, and of any that has an edge or a false alarm."""
    found = Counter(pair.edge.appliance for pair in matching.matches)
    right = Counter(pair.edge.appliance for pair in matching.matches if pair.right_appliance)
    missed = Counter(edge.appliance for edge in matching.all_missed)
    false_alarms = Counter(event.appliance for event in matching.all_false_alarms)
    return {
        name: {
            "missed": missed[name],
            "false_alarms": false_alarms[name] if named else None,
            "label_accuracy": _share(right[name], found[name]) if named else None,
        }
        for name in (*known, *found, *missed, *false_alarms)
        if name is not None
    }


def latency_metrics(
    matching: Matching, prefix: str, detected: Callable[[Event], float], labelled: Callable[[Event], float]
) -> Metrics:
    timed = [pair for pair in matching.matches if pair.timed]
    any_label = any(pair.event.appliance is not None for pair in timed)
    detections = [pair.since_edge(detected(pair.event)) for pair in timed]
    labels = [pair.since_edge(labelled(pair.event)) for pair in timed if any_label]
    return percentiles(f"{prefix}detect_latency", detections) | percentiles(f"{prefix}label_latency", labels)


def percentiles(latency: str, seconds: Sequence[float]) -> Metrics:
    values = np.percentile(seconds, (50, 95, 100)).tolist() if seconds else [None] * 3
    return {f"{latency}_{name}": value for name, value in zip(("p50", "p95", "max"), values, strict=True)}


def _names(found: Edge | Event, edge: TrueEdge) -> bool:
    return isinstance(found, Event) and found.appliance is not None and found.appliance == edge.appliance


def _share_a_line(edge: TrueEdge, found: Edge | Event) -> bool:
    return not edge.phases or isinstance(found, Edge) or not set(edge.phases).isdisjoint(found.phases)


def widest_window(truth: Iterable[TrueEdge]) -> float:
    """Return the seconds within which the least certain of these edges is known."""
    return max((edge.latest - edge.earliest for edge in truth), default=0.0)


def latency_uncertainty(truth: Iterable[TrueEdge]) -> float:
    """Return how far a latency may be out, either way: half the widest window that is timed."""
    return widest_window(filter(_is_timed, truth)) / 2


def _is_timed(edge: TrueEdge) -> bool:
    return edge.latest - edge.earliest <= WIDEST_TIMED_WINDOW


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _cost(edge: TrueEdge, found: Edge | Event, reach: float) -> float:
    """Return the cost of one pair, from 0 to 3.

    A timed edge comes before an untimed one, whose wide window is near every event within it. The name only
    breaks ties, as between two events at one time. A tie that is left goes to a scored edge.
    """
    seconds = abs(found.time - edge_time(edge)) + _EVENT_DOUBT * (not edge.scored and not _names(found, edge))
    distance = min(seconds / (reach + (edge.latest - edge.earliest) / 2 + _ROUNDING), 1)
    misnamed = isinstance(found, Event) and found.appliance != edge.appliance
    return distance**2 + (0 if _is_timed(edge) else 1.5) + _TIE_BREAK * (misnamed + (not edge.scored) / 2)


def _independent_groups(costs: Costs) -> Iterator[Costs]:
    """Split the candidate pairs into groups that compete for no common event."""
    last_of = dict(costs.keys())  # each edge's events come in order
    group: Costs = {}
    last = -1
    for t, e in sorted(costs, key=lambda pair: pair[1]):
        if group and e > last:
            yield group
            group = {}
        group[t, e], last = costs[t, e], max(last, last_of[t])
    if group:
        yield group


def _assign(costs: Costs) -> list[tuple[int, int]]:
    """Return the largest set of one-to-one pairs, at the least cost."""
    # Usually all on one side prefer different partners, which need not wait for SciPy to load.
    dearest_first = sorted(costs, key=costs.__getitem__)[::-1]
    for side in (0, 1):
        preferred = list({each[side]: each for each in dearest_first}.values())
        if len({each[1 - side] for each in preferred}) == len(preferred):
            return preferred
    from scipy.optimize import linear_sum_assignment

    edges, events = (sorted(set(side)) for side in zip(*costs, strict=True))
    table = np.full((len(edges), len(events)), 3.0 * len(edges) + 1)  # dearer than any sum of real pairs
    for (t, e), cost in costs.items():
        table[bisect_left(edges, t), bisect_left(events, e)] = cost
    chosen = ((edges[row], events[column]) for row, column in zip(*linear_sum_assignment(table), strict=True))
    return [each for each in chosen if each in costs]
