import gc
import tracemalloc
from dataclasses import astuple, replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, strategies as st

from hil.messages import Block, Edge, Frame, Gap
from hil.nilm.identify.evidence import EvidenceCutter
from hil.nilm.identify.knn import WeightedKnn
from hil.nilm.identify.library import Library
from hil.nilm.identify.stages import LONGEST_COURSE, number_stages
from hil.nilm.power.cycles import CycleMeter
from hil.pipeline.settings import PipelineSettings
from tests.nilm.identify.loads import (
    bulb,
    dimmer,
    dryer,
    examples,
    fan,
    kettle,
    lamp,
    laptop,
    motor,
    screen,
    starting,
    taught,
    toaster,
)
from tests.signals import Bus, frames, learn

HOME = (lamp, screen, bulb, motor, kettle, dryer, dimmer)


def label(bus, on=(), off=(), library=None, blocks=None, delay=0.08):
    """Events for edges given by hand, so that the detector plays no part."""
    timed = sorted([(time, "on") for time in on] + [(time, "off") for time in off])
    edges = [Edge(time, direction, 0.0, time + delay) for time, direction in timed]
    meter, identifier, events = CycleMeter(bus.rate), WeightedKnn(bus.rate, library or taught(*HOME)), []
    for samples in [*(blocks or bus.blocks()), None]:
        now = (samples.stop - 1) / bus.rate if samples else 0
        found = tuple(edge for edge in edges if edge.detected_at <= now)
        edges = edges[len(found) :]
        events += identifier.identify(Frame(samples, meter.measure(samples), found))
    return events


def taught_from(name, bus, on, off):
    """Examples from edges given by hand."""
    timed = sorted([(time, "on") for time in on] + [(time, "off") for time in off])
    [block] = bus.blocks(len(bus.time))
    edges = tuple(Edge(time, direction, 0.0, time + 0.08) for time, direction in timed)
    cutter, meter = EvidenceCutter(bus.rate, LONGEST_COURSE), CycleMeter(bus.rate)
    cuts = cutter.cut(Frame(block, meter.measure(block), edges)) + cutter.cut(
        Frame(None, meter.measure(None))
    )
    return tuple(number_stages(name, cuts))


def names(events):
    return [event.appliance for event in events]


@cache
def busy_bus():
    return screen(motor(Bus(4.5), 0.6, 3.9), 1.4, 3), (0.6, 1.4, 2), (3, 3.23, 3.9)


def test_edges_get_their_appliance_stage_and_watts_within_half_a_second():
    events = label(*busy_bus())
    assert names(events) == ["motor", *["screen"] * 4, "motor"]
    assert [event.stage for event in events] == [1, 1, 2, 2, 1, 1]
    assert [event.delta_watts for event in events] == pytest.approx([70, 5, 11, -11, -5, -70], rel=0.1)
    assert [astuple(event.candidates[0])[1:3] for event in events[1:5]] == [(0, 1), (1, 2), (2, 1), (1, 0)]
    assert all(event.confidence > 0.8 and event.labelled_at - event.time < 0.5 for event in events)


@given(st.integers(30, 30_000))
def test_block_size_never_changes_an_event(size):
    bus, on, off = busy_bus()
    for sliced, whole in zip(label(bus, on, off, blocks=bus.blocks(size)), label(bus, on, off), strict=True):
        assert astuple(sliced)[:8] == pytest.approx(astuple(whole)[:8], abs=1e-6)
        assert len(sliced.candidates) == len(whole.candidates)


def test_no_label_needs_a_sample_after_its_time():
    bus, on, off = busy_bus()
    for number, event in enumerate(label(bus, on, off)):
        needed = bus.blocks(int(np.ceil(event.labelled_at * bus.rate)) + 1)[:1]
        assert astuple(label(bus, on, off, blocks=needed)[number])[:8] == pytest.approx(astuple(event)[:8])


@pytest.mark.parametrize("ending", [[], [Gap(7500, 9000, "test")]])
def test_an_edge_just_before_the_end_or_a_gap_is_named(ending):
    bus = motor(Bus(1.2), 1.12)
    [event] = label(bus, [1.12], blocks=bus.blocks() + ending, delay=0.05)
    assert (event.appliance, event.labelled_at) == ("motor", pytest.approx(1.2, abs=0.001))


def test_nothing_is_inferred_across_a_gap():
    bus = bulb(kettle(Bus(2), 0.9), 1)
    first, lost, *rest = bus.blocks(3125)
    assert names(label(bus, [1.01], blocks=[first, Gap(lost.start, lost.stop, "test"), *rest])) == [None]


def test_an_edge_within_a_gap_is_labelled_at_the_same_time_whatever_the_blocks():
    bus, gap = bulb(Bus(3), 1), Gap(6000, 9000, "test")
    [whole] = bus.blocks(3 * 6250)
    cuts = [
        [whole.cut(9000, whole.stop)],
        [whole.cut(at, min(at + 250, whole.stop)) for at in range(9000, whole.stop, 250)],
    ]
    long, short = (label(bus, [1], blocks=[whole.cut(0, 6000), gap, *rest], delay=0.5) for rest in cuts)
    assert long[0].labelled_at == pytest.approx(short[0].labelled_at)


def test_memory_stays_flat():
    bus, meter, identifier = Bus(1), CycleMeter(6250), WeightedKnn(6250, taught(*HOME))
    [block], held = motor(bus, 0.5).blocks(), []
    tracemalloc.start()
    for second in range(120):
        moved = replace(block, start=second * 6250)
        identifier.identify(Frame(moved, meter.measure(moved), (Edge(second + 0.2, "on", 0, second + 0.3),)))
        if second in (40, 119):
            gc.collect()  # which empties Python's lists of spare tuples
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 20_000  # a second of cycles takes 27 kB


@pytest.mark.parametrize("load", [bulb, motor, kettle, dryer, dimmer])
def test_an_untaught_appliance_is_unknown_at_both_edges(load):
    others = Library(tuple(each for each in taught(*HOME).examples if each.appliance != load.__name__))
    assert names(label(load(Bus(3), 1, 2), [1], [2], others)) == [None, None]


def test_an_empty_library_names_nothing():
    assert names(label(bulb(Bus(3), 1, 2), [1], [2], Library())) == [None, None]


def test_a_heater_of_another_size_is_unknown():
    assert names(label(kettle(Bus(2), 1, watts=1550), [1])) == [None]


def test_a_start_without_its_overshoot_is_not_an_implied_start():
    assert names(label(lamp(Bus(2), 1), [1], library=taught(screen))) == [None]


def test_a_restless_example_does_not_attract_everything():
    bus = Bus(4, seed=1)
    [example] = examples("laptop", bus.rectifier(30 * bus.on(1)))
    noise = np.random.default_rng(0).normal(0, 0.5, example.evidence.after.current.shape)
    after = replace(example.evidence.after, current=example.evidence.after.current + noise)
    variable = replace(example, evidence=replace(example.evidence, after=after))
    assert names(label(bulb(Bus(2), 1), [1], library=Library((variable,)))) == [None]


@pytest.mark.parametrize(
    ("load", "setting"),
    [
        (dimmer, {"angle": 50}),
        (dimmer, {"angle": 115}),
        (kettle, {"watts": 1030}),
        (dryer, {"half_cycles": [1]}),
    ],
)
def test_another_setting_is_named(load, setting):
    assert names(label(load(Bus(3), 1, 2, **setting), [1], [2])) == [load.__name__] * 2


@pytest.mark.parametrize(
    ("taught_at", "rate", "volts"), [(1000, 50_000, 230), (50_000, 1000, 230), (6250, 6250, 207)]
)
def test_a_library_works_at_another_rate_or_voltage(taught_at, rate, volts):
    bus = Bus(3, rate)
    bus.sag *= volts / 230
    lamp(motor(kettle(bus, 2.3), 1.3), 0.5)
    events = label(bus, [0.5, 1.3, 2.3], library=taught(lamp, motor, kettle, rate=taught_at))
    assert names(events) == ["lamp", "motor", "kettle"]


def test_an_off_edge_is_named_though_only_starts_were_taught_and_its_own_was_not_seen():
    starts = Library(tuple(each for each in taught(*HOME).examples if each.direction == "on"))
    assert names(label(screen(motor(Bus(3), -9, 1), -9, 2), [], [1, 2, 2.23], starts)) == [
        "motor",
        "screen",
        "screen",
    ]


def test_look_alikes_that_both_run_are_told_apart_as_they_stop():
    events = label(screen(lamp(Bus(6), 0.6, 5), 1.5, 3.5), [0.6, 1.5, 2.1], [3.5, 3.73, 5])
    assert names(events) == ["lamp", *["screen"] * 4, "lamp"]


def test_a_plain_edge_is_named_sooner_than_one_that_may_be_either_of_two():
    [plain] = label(motor(Bus(2), 1), [1], delay=0.04)
    [doubtful] = label(Bus(2).rectifier(5 * starting(Bus(2), 1, 4, 2.7, 0.02)), [1], delay=0.04)
    assert plain.labelled_at < 1.15 and doubtful.labelled_at > 1.4
    assert plain.confidence > 0.98 > doubtful.confidence


@pytest.mark.parametrize("seed", range(4))
def test_a_small_lamp_is_named_under_a_large_fluctuating_load(seed):
    bus = Bus(3, seed=seed)
    bus.linear(800 * bus.flutter(0.004) * bus.flutter(0.003, 0.3), lag=17)
    assert names(label(lamp(bus, 1, 2), [1], [2])) == ["lamp", "lamp"]


@pytest.mark.parametrize("load", [fan, bulb, motor, lamp])
def test_nine_edges_in_ten_keep_their_name_and_watts_beside_a_restless_laptop(load):
    library, right = taught(fan, bulb, motor, lamp), []
    calm = label(load(Bus(3), 1, 2), [1], [2], library)
    for seed in range(15):
        events = label(load(laptop(Bus(3, seed=seed), 0), 1, 2), [1], [2], library)
        right += [
            event.appliance == load.__name__ and abs(event.delta_watts - alone.delta_watts) < 6
            for event, alone in zip(events, calm, strict=True)
        ]
    assert np.mean(right) >= 0.9


def test_a_restless_loads_own_swings_seldom_leave_its_start_unknown():
    library = Library(taught(*HOME).examples + taught_from("laptop", laptop(Bus(5, seed=99), 1), [1], []))
    events = [label(laptop(Bus(2, seed=seed), 1), [1], [], library)[0] for seed in range(20)]
    assert names(events).count("laptop") >= 18


def test_a_next_stage_takes_a_doubtful_start_back_from_its_look_alike():
    bus = Bus(5)
    bus.rectifier(5 * starting(bus, 1, 4.5, 3.3, 0.02) + 11 * bus.on(1.6, 3))
    events = label(bus, [1, 1.6], [3, 4.5])
    assert names(events) == ["lamp", "screen", "screen", "screen"]


def test_a_shutdown_is_followed_though_its_last_edge_was_missed_in_teaching():
    merged = taught_from("screen", screen(Bus(7, seed=99), 1, 4), [1, 1.6], [4])
    bus = screen(lamp(Bus(5), 0.6), 1.5, 3.5)
    events = label(bus, [0.6, 1.5, 2.1], [3.5, 3.73], Library(taught(lamp).examples + merged))
    assert [(event.appliance, event.stage) for event in events[3:]] == [("screen", 2), ("screen", 1)]


@pytest.mark.parametrize("idle", [0, 0.4])
def test_a_taught_stage_of_about_no_watts_does_no_harm(idle):
    def charger(bus, plugged, start, stop):
        bus.linear(300 * bus.on(plugged, plugged + 0.004) + idle * bus.on(plugged))
        return bus.rectifier(32 * bus.on(start, stop))

    lesson = taught_from("charger", charger(Bus(7, seed=99), 1, 2, 5), [1, 2], [5])
    assert [(each.before, each.after) for each in lesson] == [(0, 1), (1, 2), (2, 0)]
    library = Library(taught(*HOME).examples + lesson)
    events = label(lamp(charger(Bus(5), -1, 1, 2), 3, 4), [1, 3], [2, 4], library)
    assert names(events) == ["charger", "charger", "lamp", "lamp"]
    assert [astuple(event.candidates[0])[1:3] for event in events[:2]] == [(0, 2), (2, 0)]
    assert min(event.confidence for event in events) > 0.8
    assert all(candidate.after == 0 for candidate in events[1].candidates)


def test_noise_as_large_as_the_load_does_not_make_it_unknown():
    quiet, noisy = motor(Bus(2), 1), motor(Bus(2), 1)
    noisy.current += noisy.rng.normal(0, 0.4, len(noisy.time))
    assert names(label(noisy, [1])) == names(label(quiet, [1])) == ["motor"]


def test_the_sag_in_running_loads_is_not_counted_as_the_new_load():
    bus = Bus(2)
    bus.sag -= 0.03 * bus.on(1)
    [event] = label(dryer(bus.linear(3000), 1), [1])
    assert (event.appliance, event.delta_watts) == ("dryer", pytest.approx(600 * 0.97**2, rel=0.01))


def test_an_edge_not_yet_reported_does_not_spoil_the_one_before():
    assert names(label(kettle(bulb(Bus(3), 1), 1.39), [1, 1.39])) == ["bulb", "kettle"]


@pytest.mark.parametrize("apart", [0, 0.02, 0.05])
def test_two_starts_in_one_edge_are_named_as_a_pair(apart):
    events = label(dryer(kettle(Bus(2), 1), 1 + apart), [1])
    assert {event.appliance: event.delta_watts for event in events} == pytest.approx(
        {"kettle": 2000, "dryer": 600}, rel=0.02
    )


@pytest.mark.parametrize("apart", [0, 0.03, 0.06, 0.09])
def test_a_taught_pair_beats_a_guess_at_a_second_element(apart):
    events = label(dryer(toaster(Bus(2), 1), 1 + apart), [1], library=taught(toaster, dryer))
    assert sorted(names(events)) == ["dryer", "toaster"]


def test_a_small_partner_that_shows_is_never_passed_over():
    found = names(label(lamp(fan(Bus(2), 1), 1.02), [1], library=taught(fan, lamp)))
    assert found == [None] or sorted(found) == ["fan", "lamp"]


def test_edges_too_close_to_measure_are_unknown():
    assert names(label(motor(bulb(Bus(2), 1), 1.03), [1, 1.03])) == [None, None]


def test_measured_starts_are_named_from_one_example(measured):
    def clip(path):
        with np.load(path) as data:
            return [Block(0, data["voltage"].astype(float), data["current"].astype(float))], float(
                data["rate"]
            )

    folders, settings = sorted((measured / "starts").iterdir()), PipelineSettings(disaggregator="none")
    library = Library(tuple(learn(each.name, *clip(each / "01.npz"), settings, True)[0] for each in folders))
    right = []
    for path in (path for folder in folders for path in sorted(folder.glob("*.npz"))[1::3]):
        blocks, rate = clip(path)
        events = [event for frame in frames(settings, rate, blocks, True, library) for event in frame.events]
        right.append(names(events) == [path.parent.name])
    assert np.mean(right) >= 0.94


@pytest.mark.parametrize(("name", "half_cycles"), [("whole", (-1, 1)), ("half", [1])])
def test_a_heater_behind_a_diode_is_told_from_one_without(name, half_cycles):
    lessons = {"whole": dryer(Bus(7), 1.5, 5.5), "half": dryer(Bus(7), 1.5, 5.5, [1])}
    library = Library(tuple(each for lesson in lessons.items() for each in examples(*lesson)))
    [event] = label(dryer(Bus(2), 1, half_cycles=half_cycles), [1], library=library)
    assert event.appliance == name and event.confidence > 0.6


def test_a_change_of_stage_that_teaching_skipped_is_named():
    lesson = motor(Bus(9), 1.5, 7.5).rectifier(60 * Bus(9).on(3, 7.5)).linear(150 * Bus(9).on(4.5, 7.5), 70)
    bus = motor(Bus(4), 1).rectifier(60 * Bus(4).on(3)).linear(150 * Bus(4).on(3), 70)
    events = label(bus, [1, 3], library=Library(tuple(examples("machine", lesson))))
    assert [(event.appliance, event.stage) for event in events] == [("machine", 1), ("machine", 3)]
