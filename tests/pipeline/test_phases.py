"""One pipeline a phase, joined into the whole supply's events and estimates."""

from pathlib import Path

import numpy as np
import pytest

import hil
from hil.messages import Estimate, Event, Frame
from hil.nilm.identify.library import Library
from hil.nilm.power.cycles import NO_CYCLES
from hil.pipeline.phases import EstimateJoiner, EventJoiner
from hil.runs.learning import rehearse
from hil.runs.play import play
from hil.runs.testbed import Testbed

EXAMPLES = Path(__file__).parents[2] / "examples"
THREE = {"mains": {"phases": 3}, "duration": 9}
BOILER = {"model": "kettle", "watts": 6000, "phase": ["L1", "L2", "L3"]}
SPLIT = {"mains": {"voltage": 120, "frequency": 60, "phases": "split"}}
KETTLE = {"model": "kettle", "watts": 1500, "rated_voltage": 120}
LAMP = {"model": "incandescent_bulb", "rated_voltage": 120, "phase": "L2"}
LOOK_ALIKES = {"heater": KETTLE | {"watts": 3000, "rated_voltage": 240, "phase": "L1-L2"}, "kettle": KETTLE}


def steps(*names, apart=3):
    ons = [{"at": 1.5 + apart * n, "turn_on": name} for n, name in enumerate(names)]
    return ons + [{"at": on["at"] + 1.5, "turn_off": on["turn_on"]} for on in ons]


def told(result):
    return [(event.appliance, event.phases, round(event.delta_watts / 1000)) for event in result.events]


@pytest.fixture
def house(scenario_file):
    return lambda **keys: scenario_file(**THREE | keys)


def test_a_kettle_is_told_from_a_third_of_a_boiler_by_its_lines(house):
    result = hil.run(
        house(appliances={"boiler": BOILER, "kettle": "kettle"}, steps=steps("boiler", "kettle"))
    )
    every, one = ("L1", "L2", "L3"), ("L1",)
    assert told(result) == [
        ("boiler", every, 6),
        ("boiler", every, -6),
        ("kettle", one, 2),
        ("kettle", one, -2),
    ]
    assert result.metrics["energy_accuracy"] > 0.98


@pytest.mark.parametrize(("supply", "volts"), [(3, 400), ("split", 460)])
@pytest.mark.parametrize("identifier", ["adaptive-knn", "none"])
def test_a_load_across_two_lines_is_one_event_of_its_whole_power(house, supply, volts, identifier):
    heater = {"model": "kettle", "phase": "L1-L2", "rated_voltage": volts}
    path = house(mains={"phases": supply}, appliances={"heater": heater}, steps=steps("heater"))
    result = hil.run(path, set={"pipeline.identifier": identifier})
    assert [event[1:] for event in told(result)] == [(("L1", "L2"), 2), (("L1", "L2"), -2)]


def test_two_appliances_that_switch_together_on_their_own_lines_stay_two_events(house):
    appliances = {name: {"model": "kettle", "phase": line} for name, line in (("a", "L1"), ("b", "L3"))}
    result = hil.run(house(appliances=appliances, steps=steps("a", "b", apart=0)))
    assert sorted(told(result)) == [
        ("a", ("L1",), -2),
        ("a", ("L1",), 2),
        ("b", ("L3",), -2),
        ("b", ("L3",), 2),
    ]


def test_block_size_changes_no_joined_event_or_estimate(house):
    [scenario] = hil.load(house(appliances={"boiler": BOILER, "fan": "fan"}, steps=steps("boiler", "fan")))
    whole, pieces = (play(scenario, testbed=Testbed(scenario, block_size=size)) for size in (None, 137))
    assert told(pieces) == told(whole) != []
    assert [event.labelled_at for event in pieces.events] == [event.labelled_at for event in whole.events]
    assert pieces.metrics == pytest.approx(whole.metrics, abs=1e-6)


def test_the_other_lines_are_estimated_while_one_is_dead(house):
    outage = {"kind": "sag", "depth": 1, "phase": "L2", "at": 0.5}
    result = hil.run(house(appliances={"kettle": "kettle"}, steps=steps("kettle"), faults=[outage]))
    assert (result.verdict, result.metrics["energy_accuracy"]) == ("pass", pytest.approx(1, abs=0.02))


def test_a_single_phase_plugin_runs_once_for_each_line(house):
    appliances = {"kettle": {"model": "kettle", "phase": "L2"}, "boiler": BOILER | {"watts": 3000}}
    path = house(appliances=appliances, steps=steps("kettle", "boiler"))
    result = hil.run(path, plugin=EXAMPLES / "my_detector.py")
    assert [(name, len(lines)) for name, lines, _ in told(result)] == [("kettle", 1)] * 2 + [
        ("boiler", 3)
    ] * 2


@pytest.mark.parametrize("ohms", [0.06, 0.4])
def test_a_heater_across_both_legs_makes_no_event_when_one_leg_sags(scenario_file, ohms):
    heater = {"model": "kettle", "watts": 4500, "rated_voltage": 240, "phase": "L1-L2"}
    appliances = {"heater": heater, "toaster": {"model": "toaster", "watts": 1500, "rated_voltage": 120}}
    switching = [
        {"at": 1, "turn_on": "heater"},
        {"at": 6, "turn_on": "toaster"},
        {"at": 9, "turn_off": "toaster"},
    ]
    mains = {"voltage": 120, "frequency": 60, "phases": "split", "impedance": ohms}
    result = hil.run(scenario_file(mains=mains, appliances=appliances, steps=switching, duration=11))
    assert [event.appliance for event in result.events] == ["heater", "toaster", "toaster"]


def test_an_unknown_load_just_before_a_large_one_on_another_line_keeps_its_event():
    appliances = {"kettle": {"model": "kettle", "phase": "L2"}, "fan": {"model": "fan", "phase": "L1"}}
    steps = [{"at": 2, "turn_on": "fan"}, {"at": 2.3, "turn_on": "kettle"}]
    keys = {"mains": {"phases": 3}, "appliances": appliances, "unmetered": ["fan"], "steps": steps}
    assert {event.appliance for event in hil.run(keys | {"duration": 6}).events} == {None, "kettle"}


def test_a_lamp_on_an_idle_line_keeps_its_events_just_after_a_large_loads():
    times = {"heater": (2, 5), "lamp": (2.3, 5.3)}
    switching = [
        {"at": own[n], way: name}
        for name, own in times.items()
        for n, way in enumerate(("turn_on", "turn_off"))
    ]
    keys = {"appliances": {"heater": KETTLE | {"watts": 3000}, "lamp": LAMP}, "steps": switching}
    assert hil.run(SPLIT | keys | {"pipeline": {"identifier": "none"}}).metrics["event_f1"] == 1


def test_a_sags_answer_is_neither_an_event_nor_a_stage_of_what_switches_near_it():
    times = {"heater": (1.5, 12), "lamp": (4, 9), "kettle": (5, 8)}
    switching = [
        {"at": own[n], way: name}
        for name, own in times.items()
        for n, way in enumerate(("turn_on", "turn_off"))
    ]
    signal = hil.simulate(SPLIT | {"appliances": LOOK_ALIKES | {"lamp": LAMP}, "steps": switching})
    assert hil.detect(signal, truth=signal.truth).score.metrics["false_alarms"] == 0
    assert len(hil.teach(None, signal, truth=signal.truth).library.stage_watts()["lamp"]) == 1


def test_an_appliance_that_was_taught_on_another_line_is_noted(library):
    keys = SPLIT | {"appliances": {"toaster": KETTLE}, "steps": steps("toaster")}
    assert "toaster was taught on L2, but is on L1." in hil.run(keys, library=library).notes


@pytest.mark.parametrize("idle", [{}, {"lamp": LAMP}])
def test_a_kettle_keeps_its_name_when_its_sag_moves_a_heater_across_both_legs(idle):
    switching = [{"at": 2, "turn_on": "heater"}, {"at": 6, "turn_on": "kettle"}]
    result = hil.run(SPLIT | {"appliances": LOOK_ALIKES | idle, "steps": switching, "duration": 8})
    assert told(result) == [("heater", ("L1", "L2"), 3), ("kettle", ("L1",), 1)]


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("running", ["boiler", "kettle"])
def test_an_appliance_from_before_the_start_runs_on_all_of_its_lines_or_none(running, seed):
    appliances = {"boiler": dict(BOILER), "kettle": {"model": "kettle"}}
    appliances[running]["running"] = True
    keys = {"appliances": appliances, "steps": [{"at": 8, "turn_off": running}]}
    assert hil.run(THREE | keys, seed=seed).metrics["energy_accuracy"] > 0.95


@pytest.fixture(scope="module")
def library():
    appliances = LOOK_ALIKES | {"toaster": KETTLE | {"phase": "L2"}}
    [scenario] = hil.load(SPLIT | {"appliances": appliances, "steps": steps("kettle")})
    return rehearse(scenario)


def test_a_start_that_exports_on_one_leg_is_a_start_there_too(library):
    parts = {"L1": ("on", "heater", 1, 1.0, 140), "L2": ("off", None, None, 0.0, -20)}
    frames = [Frame(None, NO_CYCLES, phase=leg, events=(Event(2, *parts[leg], 2.1, 2.1),)) for leg in parts]
    _, (_, second) = EventJoiner(6250, library).join(frames)
    assert [(event.appliance, event.direction) for event in second.events] == [("heater", "on")]


@pytest.mark.parametrize(("measured", "events"), [(True, [300, 3900]), (False, [4200])])
def test_a_detectors_first_figure_for_the_watts_does_not_keep_lines_apart(measured, events):
    frames = [
        Frame(None, NO_CYCLES, phase=line, events=(Event(2, "on", None, None, 0.0, watts, 2.01, 2.01),))
        for line, watts in {"L1": 300, "L2": 1900, "L3": 2000}.items()
    ]
    found, _ = EventJoiner(6250, Library(), measured).join(frames)
    assert [event.delta_watts for event in found] == events


@pytest.fixture
def joined(library):
    """Return a function from each leg's rows of (heater, kettle, toaster, other) to the whole supply's."""

    def join(**legs):
        joiner, frames = EstimateJoiner(("L1", "L2"), library), []
        for phase, rows in legs.items():
            watts, other = np.array(rows, float)[:, :3], np.array(rows, float)[:, 3]
            time = np.arange(len(rows)) / 10
            estimate = Estimate(time, 0.1, library.appliances, watts, (watts > 0).astype(int), other)
            frames.append(Frame(None, NO_CYCLES, phase=phase, estimate=estimate))
        whole = joiner.join(frames)
        assert ((whole.watts > 0) == (whole.stages > 0)).all()
        return np.column_stack([whole.watts, whole.other]).tolist()

    return join


def test_a_look_alike_that_starts_on_the_other_leg_leaves_a_traded_name_as_it_is(joined):
    rows = joined(L1=[(1400, 0, 0, 0)] * 2, L2=[(0, 0, 0, 5), (0, 0, 1300, 5)])
    assert rows == [[0, 1400, 0, 5], [0, 1400, 1300, 5]]


def test_a_leg_that_is_dead_or_has_the_watts_unexplained_denies_no_appliance(joined):
    assert joined(L1=[(1400, 0, 0, 0)]) == [[1400, 0, 0, 0]]
    assert joined(L1=[(1400, 0, 0, 0)], L2=[(0, 0, 0, 1600)]) == [[1400, 0, 0, 1600]]


def test_a_microwave_whose_transformer_exports_on_one_of_its_two_lines_is_taught_whole():
    microwave = {"model": "microwave", "phase": "L1-L2", "rated_voltage": 400, "running": True}
    keys = {"appliances": {"microwave": microwave}, "steps": [{"at": 8, "turn_off": "microwave"}]}
    assert hil.run(THREE | keys).metrics["energy_accuracy"] > 0.95


@pytest.mark.parametrize(("late", "events"), [(0.1, [3000]), (0.5, [1500, 1500])])
def test_an_edge_that_is_named_for_two_lines_waits_a_while_for_the_other(library, late, events):
    parts = {
        leg: Event(2, "on", "heater", 1, 1.0, 1500, 2.05 + after, 2.1 + after)
        for leg, after in (("L1", 0), ("L2", late))
    }
    found, _ = EventJoiner(6250, library, foreign=True).join(
        [Frame(None, NO_CYCLES, phase=leg, events=(part,)) for leg, part in parts.items()]
    )
    assert [event.delta_watts for event in found] == events


def test_no_reading_beside_a_gap_lacks_a_line(house):
    faults = [{"kind": "dropout", "at": 3 + 0.513 * number, "lasts": 0.03} for number in range(10)]
    result = hil.run(house(appliances={"boiler": BOILER}, steps=steps("boiler")[:1], faults=faults))
    usage = result.usage
    assert usage.watts[usage.time > 2.5].min() > 5000 and (usage.time > 2.5).sum() > 50


@pytest.mark.parametrize(
    ("watts", "at", "export", "kept"),
    [
        (-30, 2, 0, False),
        (30, 2, 0, True),  # a sag lowers the other loads' watts
        (-30, 2.3, 0, True),
        (-300, 2, 0, True),
        (-300, 2, -2000, False),  # beside a generator, the line's own volt-amperes set no limit
    ],
)
def test_an_unlabelled_edge_explains_only_an_opposite_step_at_its_moment(watts, at, export, kept):
    start = np.arange(100) / 50
    phasors = np.tile([0, 1], (100, 1)).astype(complex)
    drawn = np.where(start < 1, export, 2000.0)
    cycles = hil.Cycles(start, start + 0.02, start + 0.02, drawn, 230 * phasors, 2000 / 230 * phasors)
    small = Event(at, "on" if watts > 0 else "off", None, None, 0.0, watts, at + 0.05, at + 0.1)
    frames = [
        Frame(None, cycles, phase="L1", events=(small,)),
        Frame(None, NO_CYCLES, (hil.Edge(2, "on", 5000, 2.05),), phase="L2"),
    ]
    joiner = EventJoiner(6250, Library())
    joiner._awaits_label = lambda parts: False
    assert bool(joiner.join(frames)[0]) == kept
