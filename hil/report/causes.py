"""What an excerpt says of its mistake: the step and the noise, what ran, and what the algorithms weighed."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hil.formats.labels import edge_time
from hil.messages import Cycles, Event, Floats, Statistic, TrueEdge
from hil.report.tables import Cells, watts
from hil.scoring.mistakes import Excerpt, Mistake
from hil.text import plain

_TOGETHER = 0.25  # seconds within which two edges may be taken for one
_AT_STEP = -0.05, 0.25  # seconds from an edge within which a detector's statistic answers it
_NEAR_BREAK = 1.0  # seconds in which a detector may still wait for steady cycles
_FEWEST_CYCLES = 4
_MOST_RUNNING = 12


@dataclass(frozen=True)
class StepAndNoise:
    """The change across a mistake, beside how far single cycles strayed before it."""

    watts: float
    watts_noise: float
    amperes: Floats
    """By harmonic, from the fundamental, as is `amperes_noise`."""
    amperes_noise: Floats
    shared: bool
    """Whether several edges make the step."""


def step_and_noise(excerpt: Excerpt) -> StepAndNoise | None:
    """Return the step between the stretches that reach no other edge, if both have some cycles."""
    time, cycles = excerpt.time, excerpt.cycles
    others = [edge_time(each) for each in excerpt.edges if abs(edge_time(each) - time) > 0.05]
    start = max([-np.inf, *(each + 0.1 for each in others if each < time)])
    stop = min([time + 0.5, *(each for each in others if each > time)])

    def between(first: float, last: float) -> Cycles:
        return cycles[np.flatnonzero((cycles.start >= first) & (cycles.end <= last))]

    before, after = between(start, time - 0.01), between(time + 0.02, stop)[-16:]
    if min(len(before), len(after)) < _FEWEST_CYCLES:
        return None
    change = after.current[:, 1:].mean(axis=0) - before.current[-16:, 1:].mean(axis=0)
    step = float(np.median(after.watts) - np.median(before.watts[-16:]))
    noise, shared = before.current[:, 1:].std(axis=0), len(excerpt.edges) - len(others) > 1
    return StepAndNoise(step, float(before.watts.std()), abs(change), noise, shared)


def title(mistake: Mistake) -> str:
    edge, event = mistake.edge, mistake.event
    if edge is None:
        assert event
        named = f", named {event.appliance}" if event.appliance else ""
        return plain(
            f"{mistake.time:.3f} s: a false {event.direction}-edge of {watts(event.delta_watts)}{named}"
        )
    fault = "missed"
    if event and mistake.kind == "misnamed":
        wrong = (
            f"stage {event.stage}, not {edge.stage}" if event.appliance == edge.appliance else event.appliance
        )
        fault = f"named {wrong}" if wrong else "not named"
    return plain(f"{mistake.time:.3f} s: {_edge(edge)}, {fault}")


def causes(
    mistake: Mistake,
    excerpt: Excerpt,
    events: Sequence[Event],
    false: Collection[float],
    taught: Sequence[str] | None,
) -> Iterator[str]:
    """Yield the findings, the most telling first.

    `false` has the times of the false alarms, and `taught` the library's names, if they are known.
    """
    edge, event, time = mistake.edge, mistake.event, excerpt.time
    if not ((excerpt.cycles.start <= time + 0.02) & (excerpt.cycles.end >= time)).any():
        yield "No mains cycle was measured then: samples were lost, or there was no voltage."
    elif lost := _nearest_break(excerpt):
        yield f"No mains cycle was measured for {lost[1] * 1000:,.0f} ms, from {_apart(lost[0] - time)}."
    if edge and event and mistake.kind == "missed":
        yield f"It was found, but dated {_apart(event.time - time)}, which is beyond the tolerance."
    if edge and mistake.kind == "misnamed" and taught is not None and edge.appliance not in taught:
        yield f"{edge.appliance} was not taught."
    own = edge and min(
        excerpt.edges,
        key=lambda each: (abs(edge_time(each) - time), each.appliance != edge.appliance),
        default=None,
    )
    others = [each for each in excerpt.edges if each is not own]
    near = [each for each in events if abs(each.time - time) <= _TOGETHER and excerpt.phase in each.phases]
    if edge and not event and near:
        nearest = min(near, key=lambda each: abs(each.time - time))
        way = "the wrong way" if nearest.direction != edge.direction else "too far from it"
        way = way if nearest.time in false else "which went to another edge"
        yield (
            f"The monitor reported an {nearest.direction}-edge of {watts(nearest.delta_watts)} "
            f"{_apart(nearest.time - time)}, {way}."
        )
    if mistake.kind == "misnamed":
        yield _of_identifier(excerpt, mistake)
    elif not edge:
        yield from _of_detector(excerpt, event, [])
    elif not event:
        taken = [(each.earliest, each.latest - _AT_STEP[0]) for each in others]
        taken += [(each.time, each.detected_at) for each in near if each.time not in false]
        yield from _of_detector(excerpt, None, taken)
    reach = _TOGETHER if mistake.kind == "misnamed" else 1.0
    for other in (each for each in others if abs(edge_time(each) - time) <= reach):
        yield f"Nearby, {_edge(other)} came {_apart(edge_time(other) - time)}."
    if found := step_and_noise(excerpt):
        several = (own and own.appliance in excerpt.lines) or (event and len(event.phases) > 1)
        line = f" of {excerpt.phase}" if several else ""
        yield (
            f"The power{line} changed by {watts(found.watts)}{_own_step(excerpt, own)}. "
            f"Before that it varied by {found.watts_noise:,.1f} W rms from cycle to cycle"
            f"{_most_varying(excerpt, found.watts_noise)}."
        )


def _nearest_break(excerpt: Excerpt) -> tuple[float, float] | None:
    """Return the start and length of the nearest break in the cycles, if it may have mattered."""
    breaks = excerpt.cycles.breaks()
    since, until = excerpt.cycles.end[breaks], excerpt.cycles.start[breaks + 1]
    apart = np.maximum(since - excerpt.time, excerpt.time - until)
    if apart.min(initial=np.inf) > _NEAR_BREAK:
        return None
    return float(since[apart.argmin()]), float((until - since)[apart.argmin()])


def at_mistake(excerpt: Excerpt, mistake: Mistake) -> Cells:
    """Return the identifier's figures for the event, or else its candidates."""
    event = mistake.event
    rows = sorted(_for_event(excerpt, mistake), key=lambda each: float(each.value))
    if rows or not event:
        cells = [
            [plain(each.name), _beside(float(each.value), each.threshold), _limit(each), plain(each.remark)]
            for each in rows
        ]
        return ["Nearest candidates", ">Value", ">Threshold", ""], cells
    cells = [
        [plain(f"{each.appliance}, stage {each.before} to {each.after}"), f"{each.probability:.2f}"]
        for each in event.candidates
    ]
    return ["Candidates", ">Probability"], cells


def running(excerpt: Excerpt) -> Cells:
    """Return what ran just before, by its watts, with how much it varied."""
    rows, usage = [], excerpt.usage
    before = usage.watts[usage.time + usage.period <= excerpt.time] if usage else np.empty((0, 0))
    for name, own in zip(usage.appliances, before.T, strict=True) if usage and len(before) else ():
        if own[-1]:
            rows.append((abs(own[-1]), [plain(name), f"{own[-1]:,.0f} W", f"{np.ptp(own):,.0f} W"]))
    metered = usage.appliances if usage else ()
    rows += [(0, [plain(name), "not metered", ""]) for name in excerpt.running if name not in metered]
    cells = [row for _, row in sorted(rows, key=lambda row: -row[0])]
    more = [[f"and {len(cells) - _MOST_RUNNING} more", "", ""]] if cells[_MOST_RUNNING:] else []
    source = ">Estimated" if excerpt.estimated and usage else ">Power"
    return ["Running", source, ">Range in 2 s"], cells[:_MOST_RUNNING] + more


def _of_detector(
    excerpt: Excerpt, false_alarm: Event | None, taken: Sequence[tuple[float, float]]
) -> Iterator[str]:
    """Yield what the detector weighed, but no value that reaches into a span `taken` by another edge."""
    own = [each for each in excerpt.statistics if each.role == "detector"]
    last = false_alarm.detected_at if false_alarm else excerpt.time + _AT_STEP[1]
    peaks, first, weighed = [], excerpt.time + _AT_STEP[0], False
    if false_alarm and not any(edge_time(each) < first for each in excerpt.edges):
        first = -np.inf  # a gradual fall is dated well after the step that showed it
    for each in own:
        time, value = np.asarray(each.time), np.asarray(each.value)
        counted = (first <= time) & (time <= last)
        weighed |= bool(counted.any())
        for start, stop in taken:
            if stop < excerpt.time:
                counted &= time > stop
            else:  # what is left must have had time to show this edge
                counted &= (time + each.ahead < start) & (start + _AT_STEP[0] > excerpt.time)
        if counted.any():
            peaks.append((float(value[counted].max()), each))
    if own and not weighed:
        yield "The detector weighed no step there: it waits for steady cycles after an edge or a gap."
    elif own and not peaks:
        yield "The detector's statistic there cannot be told from that of a nearby edge."
    limited = [
        (peak, each.threshold, each.name) for peak, each in peaks if each.threshold and not each.remark
    ]
    if limited:
        peak, threshold, name = max(limited, key=lambda each: each[0] / each[1])
        side = "above" if peak > threshold else "below"
        reached = _beside(peak, threshold)
        yield f"The detector's statistic ({name}) reached {reached}, {side} its threshold of {threshold:g}."
    remarks = [each.remark for _, each in sorted(peaks, key=lambda each: -each[0]) if each.remark]
    if remarks and not false_alarm:
        yield f"It passed the step over: {'; and at another scale or moment, '.join(remarks[:2])}."


def _of_identifier(excerpt: Excerpt, mistake: Mistake) -> str:
    assert mistake.event
    nearest = min(_for_event(excerpt, mistake), key=lambda each: float(each.value), default=None)
    if mistake.event.appliance:
        return f"The identifier was {mistake.event.confidence:.0%} sure."
    if nearest and nearest.threshold is not None and float(nearest.value) > nearest.threshold:
        beyond = f"{_beside(float(nearest.value), nearest.threshold)}, beyond {nearest.threshold:g}"
        return f"No example was near enough: the {nearest.name} was {beyond}."
    return "The identifier called it unknown."


def _for_event(excerpt: Excerpt, mistake: Mistake) -> Iterator[Statistic]:
    """Yield the identifier's statistics that bear the event's time, each as one value."""
    for each in excerpt.statistics if mistake.event else ():
        apart = np.abs(np.asarray(each.time) - (mistake.event.time if mistake.event else 0))
        if each.role == "identifier" and apart.min() < 0.031:  # a load's lines are dated this far apart
            value = float(np.asarray(each.value)[apart.argmin()])
            yield Statistic(each.name, excerpt.time, value, each.threshold, each.remark)


def _own_step(excerpt: Excerpt, edge: TrueEdge | None) -> str:
    usage = excerpt.usage
    if not (edge and usage and edge.appliance in usage.appliances) or excerpt.estimated:
        return ""
    own = usage.watts[:, usage.appliances.index(edge.appliance)]
    # Each side is the last reading that holds none of its edges.
    times = [edge_time(each) for each in excerpt.edges if each.appliance == edge.appliance]
    first, last = (np.searchsorted(times, usage.time + end) for end in (1e-6, usage.period - 1e-6))
    passed, settled = times.index(edge_time(edge)), (first == last) & (usage.time < excerpt.time + 0.4)
    before, after = (own[settled & (first == count)] for count in (passed, passed + 1))
    if not (len(before) and len(after)):
        return ""
    lines = f" on its {excerpt.lines[edge.appliance]} lines" if edge.appliance in excerpt.lines else ""
    return f", and {edge.appliance}'s own by {watts(after[-1] - before[-1])}{lines}"


def _most_varying(excerpt: Excerpt, noise: float) -> str:
    usage = excerpt.usage
    if not usage or excerpt.estimated or not usage.appliances:
        return ""
    steady = max(
        [-np.inf, *(edge_time(each) for each in excerpt.edges if edge_time(each) < excerpt.time - 0.05)]
    )
    before = usage.watts[(usage.time > steady) & (usage.time + usage.period <= excerpt.time)]
    lines = [excerpt.lines.get(name, 1) for name in usage.appliances]
    spread = before.std(axis=0) / lines if len(before) > 2 else np.zeros(1)
    return (
        f", most of all through {usage.appliances[int(spread.argmax())]}" if spread.max() > noise / 2 else ""
    )


def _edge(edge: TrueEdge) -> str:
    return f"{edge.appliance}'s {edge.direction}-edge" if edge.appliance else f"an {edge.direction}-edge"


def _apart(seconds: float) -> str:
    return f"{abs(seconds) * 1000:,.0f} ms {'earlier' if seconds < 0 else 'later'}"


def _beside(value: float, threshold: float | None) -> str:
    """Return a value to three digits, or to as many as show on which side of the threshold it lies."""
    for digits in range(3, 16):
        shown = float(f"{value:.{digits}g}")
        if threshold is None or np.sign(shown - threshold) == np.sign(value - threshold):
            break
    return f"{shown:,.15g}"


def _limit(statistic: Statistic) -> str:
    return "" if statistic.threshold is None else f"{statistic.threshold:g}"
