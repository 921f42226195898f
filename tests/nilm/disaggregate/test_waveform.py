import tracemalloc
from dataclasses import dataclass, replace
from itertools import cycle, product

import numpy as np
import pytest
from hypothesis import given, strategies as st

import hil
from hil.messages import Block, Candidate, Cycles, Event, Frame, Gap
from hil.nilm.disaggregate.belief import Belief, Move
from hil.nilm.disaggregate.checks import Checker
from hil.nilm.disaggregate.explanations import Explainer
from hil.nilm.disaggregate.intervals import IntervalCutter
from hil.nilm.disaggregate.parameters import PARAMETERS
from hil.nilm.disaggregate.remixing import Remixer
from hil.nilm.disaggregate.waveform import SuperStateDisaggregator
from hil.nilm.identify.evidence import Evidence
from hil.nilm.identify.library import Example, Library

TAUGHT = {
    "bulb": [[45]],
    "dryer": [[650]],
    "fan": [[40]],
    "heater": [[1000, 1500, 2000]],
    "led": [[5]],
    "oven": [[130], [800]],
}
NAMES = sorted(TAUGHT)
SHAPES = {
    "fan": {1: -0.1j, 3: 0.05},
    "led": {3: 0.9, 5: 0.7, 7: 0.5},
    "oven": {1: -0.4j, 3: 0.3},
    None: {1: -0.7j},
}
"""The harmonics beside one active ampere. The others are resistors."""
INRUSH = {"fan": (0.26, 0.8), "bulb": (2, 0.02), "oven": (1, 0.04), "charger": (-0.9, 0.3)}
VOLTS = 230
SAMPLES = Block(0, np.empty(0), np.empty(0))


@dataclass
class Use:
    """One load in one stage. It starts `inrush` times its watts too high, which dies away in `decay`."""

    name: str | None
    start: float
    stop: float
    watts: float
    stage: int = 1
    inrush: float = 0.0
    decay: float = 0.05

    def mean_watts(self, start, end):
        a, b = (np.clip(time, self.start, self.stop) - self.start for time in (start, end))
        extra = self.inrush * self.decay * (np.exp(-a / self.decay) - np.exp(-b / self.decay))
        return self.watts * (b - a + extra) / (end - start)


def cycles_of(uses, seconds, standing=0.0, noise=0.0):
    bounds, rng = np.arange(0.007, seconds, 1 / 49.9), np.random.default_rng(0)
    start, end = bounds[:-1], bounds[1:]
    voltage, current = np.zeros((2, len(start), 16), complex)
    voltage[:, 1] = VOLTS
    loads = [(use.name, use.mean_watts(start, end)) for use in uses]
    loads += standing(start) if callable(standing) else [("standing", standing)]
    for name, watts in loads:
        current[:, 1] += watts / VOLTS
        for order, share in SHAPES.get(name, {}).items():
            current[:, order] += share * watts / VOLTS
    current += rng.normal(0, noise / VOLTS, (len(start), 32)).view(complex)
    return Cycles(start, end, end, VOLTS * current[:, 1].real, voltage, current)


def library_of(taught, varying=0.0):
    """Each stage lasts a second, and the last one three. The fan is taught with these `varying` watts."""
    examples = []
    for name, stages in taught.items():
        for levels in product(*stages):
            times = [*range(1, len(levels) + 1), len(levels) + 3]
            uses = [
                Use(name, *times[k : k + 2], watts, k + 1, *INRUSH.get(name, ()))
                for k, watts in enumerate(levels)
            ]
            cycles = cycles_of(uses, times[-1] + 1, varying if name == "fan" else 0.0, 0.2)
            for k, (time, stop, watts) in enumerate(zip(times, [*times[1:], 99], [*levels, 0], strict=True)):
                first, last = cycles.end.searchsorted([time, stop])
                evidence = Evidence(time, 6250, cycles[first - 20 : first], cycles[first:last])
                after = (k + 1) % len(times)
                examples.append(Example(name, "on" if after else "off", k, after, watts, evidence))
    return Library(tuple(examples))


def event(time, name, before, after, delta):
    direction, stage = ("on", after) if delta > 0 else ("off", before)
    candidates = (Candidate(name, before, after, 0.9),) if name else ()
    return Event(
        time, direction, name, stage if name else None, 0.9, delta, time + 0.05, time + 0.5, candidates
    )


def events_of(uses):
    ending = {(use.name, use.stop): use for use in uses}
    starting = {(use.name, use.start) for use in uses}
    events = []
    for use in uses:
        last = ending.get((use.name, use.start), Use(None, 0, 0, 0, stage=0))
        events.append(event(use.start, use.name, last.stage, use.stage, use.watts - last.watts))
        if (use.name, use.stop) not in starting:
            events.append(event(use.stop, use.name, use.stage, 0, -use.watts))
    return sorted(events, key=lambda event: event.time)


def frames_of(uses, events=None, seconds=20, standing=0.0, gaps=(), sizes=(100,), noise=0.2):
    """`sizes` counts cycles a frame; `gaps` are pairs of times; `standing` may give named watts by time."""
    cycles = cycles_of(uses, seconds, standing, noise)
    start, end = cycles.start, cycles.end
    waiting = sorted(events_of(uses) if events is None else events, key=lambda event: -event.labelled_at)

    def frame(samples, rows, now):
        due = []
        while waiting and waiting[-1].labelled_at <= now:
            due.append(waiting.pop())
        return Frame(samples, cycles[rows], (), tuple(due))

    resumed, size = 0, cycle(sizes)
    for lost, back in (*gaps, (np.inf, np.inf)):
        rows = np.flatnonzero((start >= resumed) & (end <= lost))
        while len(rows):
            taken, rows = np.split(rows, [next(size)])
            yield frame(SAMPLES, taken, end[taken[-1]])
        yield frame(Gap(0, 0, "test") if lost < np.inf else None, rows, lost)
        resumed = back


class Run:
    def __init__(self, uses, events=None, taught=TAUGHT, varying=0.0, **bus):
        disaggregator = SuperStateDisaggregator(library_of(taught, varying))
        parts = [
            part for frame in frames_of(uses, events, **bus) if (part := disaggregator.disaggregate(frame))
        ]
        self.appliances = parts[0].appliances
        self.time, self.watts, self.stages, self.other = (
            np.concatenate([getattr(part, column) for part in parts])
            for column in ("time", "watts", "stages", "other")
        )
        self.truth = np.zeros_like(self.watts)
        for use in uses:
            if use.name in self.appliances:
                self.truth[:, self.appliances.index(use.name)] += use.mean_watts(self.time, self.time + 0.1)

    @property
    def accuracy(self):
        return 1 - np.abs(self.watts - self.truth).sum() / (2 * self.truth.sum())

    def on_at(self, time):
        stages = self.stages[self.time.searchsorted(time - 0.05)]
        return {name: stage for name, stage in zip(self.appliances, stages, strict=True) if stage}


def household(seed, seconds):
    """Every appliance comes and goes on its own, so loads overlap and some edges nearly coincide."""
    rng, uses = np.random.default_rng(seed), []
    for name, stages in TAUGHT.items():
        time = rng.uniform(1, 20)
        while time < seconds - 35:
            for stage, levels in enumerate(stages, 1):
                stop = time + (rng.uniform(5, 30) if stage == len(stages) else 1.0)
                inrush, decay = INRUSH.get(name, (0, 1))
                uses.append(
                    Use(name, time, stop, rng.choice(levels) * rng.normal(1, 0.03), stage, inrush, decay)
                )
                time = stop
            time += rng.uniform(5, 60)
    return uses


def spoiled(events, seed, share=0.05):
    """Drops a share of the events, gives as many the wrong name, and invents as many."""
    rng, kept = np.random.default_rng(seed), []
    for true in events:
        luck, name = rng.random() / share, str(rng.choice(NAMES))
        wrong = event(true.time, name, *((0, 1) if true.direction == "on" else (1, 0)), true.delta_watts)
        kept += [] if luck < 1 else [wrong] if luck < 2 else [true]
        if 2 < luck < 3:
            kept.append(event(true.time + rng.uniform(0.5, 3), name, 0, 1, TAUGHT[name][0][0]))
    return kept


@pytest.mark.parametrize("standing", [0, 150])
@pytest.mark.parametrize("seed", range(3))
def test_overlapping_loads_get_their_own_energy(seed, standing):
    assert Run(household(seed, 300), seconds=300, standing=standing).accuracy > 0.99


@pytest.mark.parametrize("standing", [0, 150])
def test_a_poor_detector_and_identifier_cost_little_energy(standing):
    uses = household(1, 900)
    assert Run(uses, spoiled(events_of(uses), 1), seconds=900, standing=standing).accuracy > 0.95


def test_appliance_stage_and_direction_do_without_candidates():
    uses = household(0, 200)
    assert Run(uses, [replace(e, candidates=()) for e in events_of(uses)], seconds=200).accuracy > 0.99


@given(
    seed=st.integers(0, 1000),
    sizes=st.lists(st.integers(1, 400), min_size=1, max_size=5),
    gap=st.tuples(st.floats(0, 50), st.floats(0.001, 8)),
)
def test_block_size_never_changes_the_estimate(seed, sizes, gap):
    uses, rng = household(seed, 90), np.random.default_rng(seed)
    events = [replace(e, labelled_at=e.time + rng.uniform(0.1, 3)) for e in spoiled(events_of(uses), seed)]
    bus = {"seconds": 60, "standing": 30, "gaps": [(gap[0], sum(gap))]}
    whole, pieces = Run(uses, events, sizes=[10**6], **bus), Run(uses, events, sizes=sizes, **bus)
    np.testing.assert_array_equal(whole.time, pieces.time)
    np.testing.assert_array_equal(whole.stages, pieces.stages)
    np.testing.assert_allclose(whole.watts, pieces.watts, atol=1e-9)


@given(seed=st.integers(0, 1000), standing=st.floats(-500, 500))
def test_rows_add_up_to_the_mains(seed, standing):
    uses = household(seed, 90)
    run = Run(uses, spoiled(events_of(uses), seed, share=0.3), seconds=90, standing=standing, noise=0)
    mains = run.watts.sum(axis=1) + run.other
    true = run.truth.sum(axis=1) + standing
    np.testing.assert_allclose(mains.cumsum()[-1], true.sum(), atol=1e-6)
    assert np.median(np.abs(mains - true)) < 1e-3
    assert (run.watts >= 0).all()


def test_every_reading_is_reported_once_in_name_order():
    run = Run([], taught=dict(reversed(TAUGHT.items())))
    np.testing.assert_allclose(run.time, np.arange(200) * 0.1)
    assert run.appliances == tuple(NAMES)


def test_watts_follow_this_start_with_its_inrush_and_part_readings():
    uses = [Use("dryer", 2, 18, 650), Use("oven", 5.06, 12.03, 145, inrush=1, decay=0.04)]
    run = Run(uses, standing=80)
    oven = NAMES.index("oven")
    assert run.watts[50, oven] == pytest.approx(run.truth[50, oven], rel=0.5)
    np.testing.assert_allclose(run.watts[51:, oven], run.truth[51:, oven], atol=6, rtol=0.03)
    assert [run.on_at(time).get("oven", 0) for time in (5.0, 5.1, 11.9, 12.0)] == [0, 1, 1, 0]


def test_a_standing_load_of_another_shape_is_not_taken_for_an_appliance_of_its_watts():
    run = Run([Use("fan", 5, 10, 40), Use(None, -1, 99, 650)], events_of([Use("fan", 5, 10, 40)]))
    assert (run.on_at(2), run.on_at(7), run.on_at(15)) == ({}, {"fan": 1}, {})
    assert run.other.mean() == pytest.approx(650, abs=1)


@pytest.mark.parametrize("running", [{"oven": 130}, {"dryer": 650}, {"led": 5, "oven": 130}])
def test_appliances_that_ran_before_the_start_are_recognised(running):
    assert set(Run([Use(name, -9, 99, watts) for name, watts in running.items()], []).on_at(7)) == set(
        running
    )


@pytest.mark.parametrize("named", [True, False])
def test_a_load_that_is_turned_down_keeps_its_energy(named):
    uses = [Use("oven", 2, 3, 130), Use("oven", 3, 9, 800, 2), Use("oven", 9, 15, 500, 2)]
    events = events_of(uses)
    events[2] = (
        event(9, "oven", 2, 0, -300) if named else replace(event(9, "oven", 2, 0, -300), appliance=None)
    )
    assert Run(uses, events).accuracy > 0.98


@pytest.mark.parametrize("watts", [40, 300, 650])
def test_an_untaught_appliance_goes_to_other(watts):
    run = Run([Use("fan", 2, 18, 40), Use(None, 6, 12, watts)])
    assert run.on_at(9) == run.on_at(15) == {"fan": 1}
    assert run.accuracy > 0.98


def test_an_untaught_appliance_with_a_taught_name_but_other_watts_goes_to_other():
    run = Run([Use(None, 5, 10, 300)], events_of([Use("bulb", 5, 10, 300)]))
    assert not run.watts.any()


def test_an_untaught_load_that_creeps_up_goes_to_other():
    run = Run(
        [Use("led", 1, 99, 5)], seconds=60, standing=lambda time: [(None, np.maximum(time - 10, 0) * 3)]
    )
    assert run.watts[-1].sum() < 10


def test_with_nothing_taught_everything_is_other():
    run = Run([Use("fan", 5, 10, 40)], taught={})
    assert run.watts.shape == (200, 0)
    assert run.other.sum() * 0.1 == pytest.approx(200, abs=1)


@pytest.mark.parametrize("standing", [0, 20])
@pytest.mark.parametrize("missed", range(7))
def test_any_one_missed_edge_is_made_good(missed, standing):
    uses = [Use("fan", 2, 14, 40, 1, 0.26, 0.8), Use("dryer", 6, 17, 650)]
    uses += [Use("oven", 9, 10, 130), Use("oven", 10, 12, 800, 2)]
    events = events_of(uses)
    del events[missed]
    run = Run(uses, events, standing=standing)
    assert run.on_at(11) == {"fan": 1, "dryer": 1, "oven": 2}
    assert run.on_at(19) == {}
    assert run.accuracy > 0.98


def test_a_stop_hidden_under_a_large_load_shows_when_that_load_stops():
    uses = [Use("led", 2, 9, 5), Use("heater", 5, 13, 2000)]
    run = Run(uses, [e for e in events_of(uses) if e.time != 9], standing=20)
    assert run.on_at(14) == {}


@pytest.mark.parametrize("false", [event(8, "dryer", 0, 1, 650), event(8, "fan", 1, 0, -40)])
def test_a_false_edge_changes_nothing(false):
    uses = [Use("fan", 2, 18, 40)]
    assert Run(uses, [*events_of(uses), false], standing=100).on_at(9) == {"fan": 1}


def test_a_label_that_the_watts_deny_is_overruled_at_once():
    run = Run([Use("dryer", 5, 15, 660)], events_of([Use("bulb", 5, 15, 660)]))
    assert run.accuracy > 0.99


@pytest.mark.parametrize("standing", [0, 100])
@pytest.mark.parametrize(("on", "off"), [("fan", "bulb"), ("bulb", "fan"), ("bulb", None)])
def test_a_plausible_wrong_label_does_not_outlast_the_appliance(on, off, standing):
    events = [event(5, on, 0, 1, 44), event(10, off, 1, 0, -44)]
    assert Run([Use("bulb", 5, 10, 44)], events, standing=standing).on_at(11) == {}


def test_a_step_just_after_a_change_of_stage_does_not_rename_the_appliance(monkeypatch):
    monkeypatch.setitem(SHAPES, "grill", SHAPES["oven"])
    uses = [Use("oven", 2, 10, 130), Use("oven", 10, 99, 800, 2)]
    taught = {"oven": [[130], [800]], "grill": [[1000]]}
    run = Run([*uses, Use("grill", 11.5, 99, 200)], events_of(uses), taught, seconds=30)
    assert run.on_at(13) == {"oven": 2}


def test_a_heater_that_went_to_a_look_alike_returns_to_its_programme_when_that_one_starts():
    taught = {"dryer": [[650]], "kettle": [[1700]], "toaster": [[1000]], "washer": [[20], [1720]]}
    uses = [Use("washer", 2, 3, 20), Use("washer", 3, 50, 1720, 2), Use("kettle", 20, 50, 1700)]
    events = events_of(uses)
    events[1] = event(3, "kettle", 0, 1, 1700)
    run = Run(uses, events, taught, seconds=55)
    assert run.on_at(10) == {"washer": 1, "kettle": 1}
    assert run.on_at(35) == {"washer": 2, "kettle": 1}


def test_a_steady_load_that_winds_down_with_no_edge_takes_the_fall():
    def dryer(time):
        return [("dryer", np.interp(time, [1.99, 2, 10.5, 16.5], [0, 650, 650, 0]))]

    run = Run([], [event(2, "dryer", 0, 1, 650)], standing=dryer, seconds=25)
    assert run.other.min() > -110
    assert run.on_at(24) == {}


def test_a_stop_that_names_an_idle_look_alike_stops_the_running_one():
    taught, uses = {"a": [[45]], "b": [[45]], "c": [[39]]}, [Use("a", 2, 10, 45), Use("c", 5, 20, 39)]
    candidates = Candidate("b", 1, 0, 0.6), Candidate("c", 1, 0, 0.2)
    events = [
        replace(e, appliance="b", candidates=candidates) if e.time == 10 else e for e in events_of(uses)
    ]
    assert Run(uses, events, taught, noise=10).on_at(13) == {"c": 1}


def test_an_unknown_load_cannot_draw_less_than_nothing_to_hide_a_stop():
    uses = [Use("heater", 2, 30, 2000), Use("dryer", 5, 10, 650), Use("oven", 10, 30, 520)]
    events = [*events_of(uses)[:2], event(10, None, 0, 1, 300)]
    run = Run(uses, events, {"heater": [[2000]], "dryer": [[650]], "oven": [[520]]}, seconds=30)
    assert run.on_at(25) == {"heater": 1, "oven": 1}


def test_most_missed_stops_show_in_the_wander_of_a_large_load():
    found = 0
    for stop in range(10, 20):
        uses = [Use("bulb", 2, stop, 45), Use("car", 5, 30, 7000)]
        events = [e for e in events_of(uses) if e.time != stop]
        run = Run(uses, events, {"bulb": [[45]], "car": [[7000]]}, noise=14, seconds=25)
        assert run.on_at(stop - 1) == {"bulb": 1, "car": 1}
        found += run.on_at(stop + 3) == {"car": 1}
    assert found > 5, found


def test_a_stop_and_a_larger_start_in_one_unnamed_edge_are_both_made_good():
    taught = {"kettle": [[1700]], "oven": [[800]], "washer": [[20], [2100]]}
    uses = [Use("washer", 2, 12, 20), Use("oven", 5, 12, 800), Use("washer", 12, 30, 2100, 2)]
    events = [*(e for e in events_of(uses) if e.time != 12), event(12, None, 0, 1, 1280)]
    assert Run(uses, events, taught, seconds=25).on_at(22) == {"washer": 2}


def test_an_appliance_that_ran_from_the_start_is_claimed_at_its_next_stage():
    uses = [Use("oven", -1, 5, 130), Use("oven", 5, 10, 800, 2)]
    run = Run(uses, events_of(uses)[1:])
    assert (run.on_at(7), run.on_at(12)) == ({"oven": 2}, {})
    assert run.other[70] == pytest.approx(0, abs=3)


def test_a_gap_gives_no_rows():
    run = Run([Use("dryer", 2, 18, 650)], gaps=[(5.03, 7.55), (10.04, 10.041)])
    missing = sorted(set(range(200)) - set(np.rint(run.time * 10).astype(int)))
    assert missing == [*range(50, 76)]
    assert run.on_at(12) == {"dryer": 1}


@pytest.mark.parametrize("standing", [0, 100])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"dryer": 650}, {}),
        ({}, {"dryer": 660}),
        ({"dryer": 650, "bulb": 45, "oven": 130}, {}),
        ({"dryer": 650}, {"oven": 130}),
        ({"bulb": 45}, {"bulb": 45, None: 300}),
    ],
)
def test_changes_during_a_gap_are_made_good(before, after, standing):
    uses = [Use(name, 1 + k, 99 if name in after else 9, before[name]) for k, name in enumerate(before)]
    uses += [Use(name, 10, 99, watts) for name, watts in after.items() if name not in before]
    run = Run(uses, [e for e in events_of(uses) if e.time < 8], gaps=[(8, 12)], standing=standing)
    assert set(run.on_at(13)) == set(after) - {None}


def test_memory_stays_flat():
    disaggregator, held = SuperStateDisaggregator(library_of(TAUGHT)), []
    frames = list(frames_of(household(0, 900), seconds=900, sizes=[250]))
    tracemalloc.start()
    for frame in frames[:-1]:
        disaggregator.disaggregate(frame)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert min(held[140:]) - min(held[80:120]) < 40_000


def swings(seed, start):
    knots = np.arange(0, 60, 0.3)
    watts = np.random.default_rng(seed).normal(0, 5, len(knots))
    return lambda time: [("fan", (time > start) * np.interp(time, knots, watts))]


def test_a_restless_load_keeps_its_own_swings_and_conjures_up_no_lamp():
    uses = [Use("oven", 2, 99, 130), Use("fan", 6, 99, 40)]
    for seed in range(10):
        run = Run(uses, seconds=60, standing=swings(seed, 6))
        assert not run.stages[:, NAMES.index("led")].any()
        assert run.watts[70:, NAMES.index("oven")].std() < 2


def test_small_loads_keep_their_label_and_watts_beside_a_restless_one_nine_times_in_ten():
    uses = [Use("fan", 1, 99, 40), Use("led", 8, 20, 5), Use("bulb", 12, 99, 45, 1, 0.25, 2)]
    right = [
        (set(run.on_at(18)), set(run.on_at(23))) == ({"fan", "led", "bulb"}, {"fan", "bulb"})
        and abs(run.watts[230, NAMES.index("bulb")] - 45) < 5
        for run in (
            Run(uses, seconds=25, standing=swings(seed, 1), varying=swings(99, 1)) for seed in range(20)
        )
    ]
    assert np.mean(right) >= 0.9


@pytest.mark.parametrize("idle", [0, 0.4])
def test_a_stage_of_about_no_watts_counts_as_off(idle):
    events = [event(2, "laptop", 0, 1, 0.3), event(5, "laptop", 1, 2, 32), event(10, "laptop", 2, 1, -32)]
    run = Run([Use("laptop", 5, 10, 32, 2)], events, TAUGHT | {"laptop": [[idle], [32]]}, standing=100)
    assert (run.on_at(3), run.on_at(7), run.on_at(12)) == ({}, {"laptop": 2}, {})
    assert run.accuracy > 0.98


def test_thirty_appliances_that_stop_in_one_gap_are_all_found_off():
    taught = {f"load{k}": [[20 * 1.15**k]] for k in range(30)}
    uses = [Use(name, 2 + k, 45, taught[name][0][0]) for k, name in enumerate(taught)]
    run = Run(uses, events_of(uses)[:30], taught, seconds=60, gaps=[(40, 50)])
    assert (len(run.on_at(38)), run.on_at(52)) == (30, {})


@pytest.mark.parametrize("decay", [0.08, 0.1, 0.11, 0.12, 0.15])
def test_the_tail_of_a_motors_run_up_is_not_a_small_loads_stop(decay):
    uses = [Use("bulb", 2, 99, 45), Use("oven", 3, 99, 130), Use("heater", 8, 99, 1000, 1, 1.4, decay)]
    assert Run(uses).on_at(12) == {"bulb": 1, "oven": 1, "heater": 1}


def test_a_heater_stays_on_while_a_generator_makes_just_as_much():
    def sun(time):
        return [("standing", np.interp(time, [0, 100], [-400, -900]))]

    assert Run([Use("dryer", 5, 95, 650)], seconds=100, standing=sun).accuracy > 0.98


def test_a_start_shows_that_a_stop_had_passed_for_a_chargers_move():
    uses = [Use("charger", 1, 40, 3000, 1, *INRUSH["charger"]), Use("dryer", 8, 15, 650)]
    again = Use("dryer", 25, 40, 650)
    events = [*events_of(uses)[:2], event(15, "charger", 1, 1, -650), events_of([again])[0]]
    taught = {"charger": [[3000]], "dryer": [[650]], "toaster": [[700]]}
    run = Run([*uses, again], events, taught, seconds=35)
    assert run.on_at(20) == run.on_at(33) == {"charger": 1, "dryer": 1}
    assert run.watts[-10] == pytest.approx([3000, 650, 0], rel=0.05)


@pytest.mark.parametrize(("early", "credited"), [(3, 30), (12, 0)])
def test_a_lamp_that_an_ovens_start_lacks_is_the_ovens_until_it_stops(early, credited):
    lamp = Use(None, 15 - early, 28, 30)
    oven = [Use("oven", 15, 17, 130, 1, *INRUSH["oven"]), Use("oven", 17, 22, 800, 2)]
    run = Run([lamp, *oven, Use(None, 15, 22, -30)], events_of([lamp, *oven]), seconds=32)
    watts = run.watts[run.time.searchsorted([14, 20, 25, 30]), NAMES.index("oven")]
    assert watts == pytest.approx([0, 770 + credited, credited, 0], abs=5)
    assert run.on_at(20) == {"oven": 2} and run.on_at(25) == ({"oven": 1} if credited else {})


@pytest.mark.parametrize(("name", "watts"), [("oven", 130), ("oven", 100), ("dryer", 500)])
def test_an_untaught_lamp_is_no_part_of_a_whole_start_or_of_a_lower_setting(name, watts):
    lamp = Use(None, 12, 28, TAUGHT[name][0][0] - watts or 30)
    assert Run([lamp, Use(name, 15, 20, watts, 1, *INRUSH.get(name, ()))], seconds=30).on_at(25) == {}


def test_a_missed_start_of_another_shape_is_no_move_of_a_generator():
    def sun(time):
        return [("standing", -2000 + 300 * np.cos(time / 2))]

    assert Run([Use("fan", 20, 40, 40, 1, *INRUSH["fan"])], [], seconds=38, standing=sun).on_at(30) == {
        "fan": 1
    }


def test_loads_that_were_kept_by_mistake_go_though_an_untaught_one_stands():
    def intervals(uses):
        cutter, frames = IntervalCutter(2.5), frames_of(uses, [], standing=lambda time: [(None, 50)])
        return [interval for frame in frames for interval in cutter.cut(frame)]

    models = Explainer(library_of(TAUGHT), PARAMETERS).models
    belief = Belief.at_start(intervals([])[0].currents[0], PARAMETERS)
    for name in ("oven", "bulb", "fan"):
        load = next(each for each in models if each.taught.appliance == name).started(0, VOLTS)
        belief = belief.after(Move(None, load, load.level, 1e-6 * np.eye(len(load.level))))
        if name != "oven":
            belief = belief.after(Move(0, belief.loads[0], -load.level, 0, added=True))
    checker = Checker(models, Remixer(models, PARAMETERS), PARAMETERS)
    checked = checker.checked(belief, intervals([Use("oven", -9, 99, 130)])[-1])
    assert [load.model.taught.appliance for load in checked.loads[1:]] == ["oven"]
    assert checked.currents[0, 0] * VOLTS == pytest.approx(50, abs=3)


def test_a_variable_load_that_was_taught_at_rest_keeps_its_energy_as_it_climbs():
    def pump(start, stop, seed):
        steps = [{"at": start, "turn_on": "heat_pump"}, {"at": stop, "turn_off": "heat_pump"}]
        standing = {"router": {"model": "standby", "running": True}} if seed == 1 else {}
        house = {
            "appliances": {"heat_pump": "heat_pump"} | standing,
            "steps": steps,
            "sensor": {"rate": 2000},
        }
        return hil.simulate(house, seed=seed)

    library, run = hil.teach(None, {"heat_pump": pump(3, 23, 106)}).library, pump(30, 330, 1)
    true = run.currents["heat_pump"] @ run.voltage / run.rate / 3600
    assert hil.detect(run, library=library).watt_hours["heat_pump"] == pytest.approx(true, rel=0.05)


def taught_alone(seconds, *names):
    def alone(name):
        steps = [{"at": 3, "turn_on": name}, {"at": 3 + seconds, "turn_off": name}]
        return hil.simulate({"appliances": {name: name}, "steps": steps, "sensor": {"rate": 2000}})

    return hil.teach(None, {name: alone(name) for name in names}).library


def test_a_car_is_no_excuse_for_appliances_that_a_standby_load_only_resembles():
    library = taught_alone(12, "ev_charger", "fridge", "television")
    house = {"appliances": {"idle": {"model": "standby", "running": True}}, "steps": [], "duration": 12}
    found = hil.detect(hil.simulate(house | {"sensor": {"rate": 2000}}, seed=44), library=library)
    assert not found.usage.watts.any()


def test_a_variable_load_at_a_low_setting_goes_if_the_mains_has_no_room_for_it():
    models = Explainer(taught_alone(30, "ev_charger"), PARAMETERS).models
    cutter = IntervalCutter(2.5)
    first, *_, last = (each for frame in frames_of([], standing=50.0) for each in cutter.cut(frame))
    car = models[-1].started(-99, VOLTS)
    belief = Belief.at_start(0 * first.currents[0], PARAMETERS).after(Move(None, car, car.level / 12, 0))
    belief = belief.after(Move(0, belief.loads[0], last.current - car.level / 12, 0, added=True))
    assert not Checker(models, Remixer(models, PARAMETERS), PARAMETERS).checked(belief, last).loads.rows


def test_a_car_that_already_charges_at_half_its_taught_rate_is_recognised():
    car = {"model": "ev_charger", "watts": 3500, "running": True}
    run = hil.simulate({"appliances": {"car": car}, "steps": [], "duration": 12, "sensor": {"rate": 2000}})
    assert hil.detect(run, library=taught_alone(30, "ev_charger")).usage.watts[-1].sum() > 3000


@pytest.mark.parametrize(
    ("running", "named"), [("kettle", True), ("vacuum_cleaner", True), ("microwave", False)]
)
def test_a_large_appliance_from_before_the_start_is_recognised_beside_standby(running, named):
    appliances = {name: {"model": name, "running": True} for name in (running, "standby")}
    run = hil.simulate({"appliances": appliances, "steps": [], "duration": 12, "sensor": {"rate": 2000}})
    usage = hil.detect(run, library=taught_alone(10, "kettle", "vacuum_cleaner", "fridge")).usage
    true = run.currents[running] @ run.voltage / len(run.voltage)
    expected = [true * (name == running and named) for name in usage.appliances]
    assert list(usage.watts[20:].mean(axis=0)) == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize(("taught", "standing"), [(400, 300), (400, 450), (650, 530)])
def test_a_base_load_is_not_taken_for_a_heater_of_about_its_watts(taught, standing):
    def base(time):
        return [("standing", standing - 30), ("led", 30)]

    assert not Run([], taught={"dryer": [[taught]]}, standing=base, seconds=8).watts.any()
