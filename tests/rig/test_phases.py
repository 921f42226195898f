"""A rig of several lines, checked and played against the stand-in device."""

import json

import pytest

import hil
from hil.errors import RigError
from hil.messages import LINES
from hil.sim.connection import Connection
from hil.sim.settings import Mains
from tests.runs.test_on_rig import all_off, on_period
from tests.standin import StandIn

MODELS = {"IB": "incandescent_bulb", "K": "kettle", "HD": "hair_dryer"}
ON = {line: Connection((line,)) for line in LINES}
ALL, ACROSS = Connection(LINES), Connection(LINES[:2], across=True)


def bench(phases=3, voltage=220, options=None, **connections):
    models, lines = (
        {n: MODELS[n] for n in connections},
        {f"port0/line{i}": n for i, n in enumerate(connections)},
    )
    mains = Mains(voltage=voltage, phases=phases)
    return StandIn(models, lines, stepped=True, mains=mains, connections=connections, **options or {})


@pytest.fixture
def rig_file(tmp_path):
    def write(device, miswire=lambda daq: None, **wirings):
        daq, appliances = device.daq_settings(), {name: {"line": line} for line, name in device.lines.items()}
        miswire(daq)
        (tmp_path / "rig.yaml").write_text(json.dumps({"daq": daq, "appliances": appliances | wirings}))
        return tmp_path / "rig.yaml"

    return write


@pytest.fixture
def kettle(scenario_file):
    def write(phase, **changes):
        keys = {"appliances": {"K": {"model": "kettle", "phase": phase}}, "steps": on_period("K", 1, 4)}
        return scenario_file(
            **keys | {"mains": {"phases": 3}, "pipeline": {"detector": "none"}, "expect": {}} | changes
        )

    return write


def reverse(key, place):
    return lambda daq: daq[key][place].update(scale=-daq[key][place]["scale"])


def swap(*keys):
    return lambda daq: [daq[key].append(daq[key].pop(-2)) for key in keys]


@pytest.mark.parametrize(("phases", "volts", "angles"), [(3, 277, [0, 120, 240]), ("split", 120, [0, 180])])
def test_a_check_measures_each_line_and_tells_where_an_appliance_draws(rig_file, phases, volts, angles):
    with bench(phases, volts, K=ON["L2"], IB=ACROSS) as device:
        found = hil.check_rig(rig_file(device), switch=["K", "IB"])
    assert [seen.angle for seen in found.phases.values()] == pytest.approx(angles, abs=0.02)
    assert [seen.volts for seen in found.phases.values()] == pytest.approx([volts] * len(angles), rel=0.01)
    assert ([each.phases for each in found.switches], found.problems) == ([("L2",), ("L1", "L2")], ())
    assert ["nothing draws power on L3" in each for each in found.warnings] == [True] * (phases == 3)


@pytest.mark.parametrize(
    ("phases", "miswire", "problem"),
    [
        (3, reverse("current", 1), "L2: the power is negative, so the clamp is reversed: turn it round, or"),
        (3, swap("current"), "L3: the power is negative, so the clamp is on L2"),
        ("split", swap("current"), "to -10. Or else the clamp is on L2"),
        (3, reverse("voltage", 1), "L2: the voltage is 60 degrees from both others"),
        ("split", reverse("voltage", 1), "L1 and L2 are 0 degrees apart, not 120 or 180"),
        (3, lambda daq: daq["voltage"][2].update(channel="ai6"), "L3: there is no mains on ai6"),
        (3, lambda daq: daq["current"][1].update(range=0.5), "L2: the current clips"),
    ],
)
def test_a_check_names_the_miswired_line_and_switches_nothing(rig_file, phases, miswire, problem):
    with bench(phases, K=ON["L2"]) as device:
        device.switch("K", True)
        [found] = hil.check_rig(rig_file(device, miswire), switch="K").problems
    assert problem in found and device.writes == []


@pytest.mark.parametrize(
    ("miswire", "warning"),
    [
        (swap("voltage", "current"), "in the order L1, L3, L2"),
        (lambda daq: (reverse("current", 1)(daq), swap("current")(daq)), "the clamp is on L2, and reversed"),
    ],
)
def test_a_check_warns_of_what_may_be_miswired(rig_file, miswire, warning):
    with bench(K=ON["L2"]) as device:
        found = hil.check_rig(rig_file(device, miswire), switch="K")
    assert not found.problems and warning in found.warnings[0]


def test_real_and_simulated_appliances_play_on_any_lines(scenario_file, rig_file, tmp_path):
    appliances = {
        "K": {"model": "kettle", "phase": list(LINES)},
        "IB": {"model": "incandescent_bulb", "phase": "L3"},
        "dryer": {"model": "hair_dryer", "phase": "L1-L2", "rated_voltage": 400},
        "router": {"model": "incandescent_bulb", "watts": 10, "phase": "L2", "running": True},
    }
    steps = [*on_period("IB", 1, 11), *on_period("K", 3, 5), *on_period("dryer", 7, 9)]
    keys = {"mains": {"phases": 3}, "appliances": appliances, "unmetered": ["router"], "duration": 13}
    with bench(K=ALL, IB=ON["L3"]) as device:
        scenario, rig = (
            scenario_file(steps=steps, **keys),
            rig_file(device, dryer="simulated", router="simulated"),
        )
        result = hil.run(scenario, rig=rig, out=tmp_path / "run")
        assert all_off(device) and len(device.starts) == 4  # the router is not rehearsed
    lines = [("L3",), LINES, LINES, LINES[:2], LINES[:2], ("L3",)]
    assert [edge.phases for edge in result.truth] == [event.phases for event in result.events] == lines
    assert (result.verdict, result.rig.unverified_commands) == ("pass", 0)
    assert result.metrics["energy_accuracy"] > 0.95
    assert "router" not in [each.appliance for each in result.energy]
    assert not any("ignores" in note or "rated" in note or "followed" in note for note in result.notes)
    assert [event.phases for event in hil.run(scenario, replay=tmp_path / "run").events] == lines


def test_a_single_phase_scenario_plays_on_l1_whatever_the_other_lines_do(kettle, rig_file, live_text):
    scenario = kettle("L1", mains={}, pipeline={"identifier": "none"})
    with bench(options={"dead": ["L3"]}, K=ON["L1"], IB=ON["L2"]) as device:
        device.before_read = lambda: device.switch("IB", device.now() > 2.5)
        result = hil.run(scenario, rig=rig_file(device), live=True)
    assert "missed 0" in live_text("tiles")
    assert (result.error, [event.phases for event in result.events]) == (None, [("L1",)] * 2)


@pytest.mark.parametrize(
    ("real", "said", "options", "miswire", "error"),
    [
        (ON["L2"], "L1", {}, swap(), "did not change on L1. It followed on L2: correct its `phase`"),
        (Connection(LINES[:2]), list(LINES), {}, swap(), "did not change on L3: check the appliance"),
        (ON["L2"], "L2", {"dead": ["L3"]}, swap(), "there is no mains voltage on L3"),
        (ALL, list(LINES), {}, reverse("current", 2), "the power on L3 fell by"),
        (ACROSS, "L1-L2", {}, reverse("current", 1), "the power on L2 fell by"),
    ],
)
def test_a_fault_of_one_line_ends_the_run_and_is_named(kettle, rig_file, real, said, options, miswire, error):
    with bench(options=options, K=real) as device:
        assert error in hil.run(kettle(said), rig=rig_file(device, miswire)).error
        assert all_off(device)


def test_one_welded_pole_of_three_raises_the_alarm(kettle, rig_file):
    connections = {"K": Connection(LINES[:2]), "pole": ON["L3"]}
    options = {"stepped": True, "mains": Mains(phases=3), "connections": connections}
    with StandIn({"K": "kettle", "pole": "kettle"}, {"port0/line0": "K"}, **options) as device:
        device.before_read = lambda: device.is_on("K") and device.switch("pole", True)
        result = hil.run(kettle(list(LINES)), rig=rig_file(device))
    assert "did not change on L3.\nK MAY BE STUCK ON" in result.error


def test_a_load_on_more_lines_than_the_scenario_says_is_noted(kettle, rig_file):
    with bench(K=ALL) as device:
        notes = hil.run(kettle("L1"), rig=rig_file(device)).notes
    assert "The current also followed K's switch on L2 and L3, but its `phase` is L1." in notes


def test_a_rate_that_is_too_high_for_six_inputs_switches_nothing_on(kettle, rig_file):
    scenario = kettle("L1", sensor={"rate": 50_000})
    with bench(options={"fastest": 250e3}, K=ON["L1"]) as device:
        with pytest.raises(RigError, match="too slow for the sampling of 6 inputs at 50000 Hz"):
            hil.run(scenario, rig=rig_file(device))
        assert device.history == []


@pytest.fixture
def variable(tmp_path):
    circuits = {"heater": {"kind": "resistive", "watts": 1000, "ramp": 0.5}}
    model = {"rated_voltage": 230, "circuits": circuits, "stages": [{"circuits": ["heater"]}]}
    (tmp_path / "variable.yaml").write_text(json.dumps(model))
    return "variable.yaml"


def test_what_a_real_appliance_cannot_do_is_refused_before_anything_switches(
    scenario_file, rig_file, variable
):
    appliances = {
        "K": {"model": "kettle", "running": True},
        "HD": variable,
        "cold": {"model": "fridge", "running": True},
        "lamp": {"model": "led_lamp", "running": True},
    }
    steps = [{"at": 1, "turn_on": "HD"}, {"at": 2, "set": "HD", "watts": 500}, {"at": 2, "turn_off": "lamp"}]
    scenario = scenario_file(
        appliances=appliances, steps=steps, unmetered=["K", "cold", "lamp"], mains={"phases": 3}
    )
    with bench("split", K=ON["L1"], HD=ON["L1"]) as device, pytest.raises(hil.InputError) as refusal:
        hil.run(scenario, rig=rig_file(device))
    assert device.writes == []
    reasons = (
        "`mains.phases: 3` needs 3 lines, but the rig measures only L1 and L2",
        "K is `running`, but a rig starts with every switch off",
        "HD is `set` at 2 s",
        "cold switches by itself",
        "the rig has no wiring for lamp",
    )
    assert all(reason in line for reason, line in zip(reasons, str(refusal.value).splitlines(), strict=True))


def test_a_simulated_load_runs_and_is_set_beside_what_is_already_there(
    scenario_file, rig_file, variable, tmp_path
):
    appliances = {
        "car": {"model": variable, "running": True, "phase": "L1-L2", "rated_voltage": 240},
        "lamp": "led_lamp",
        "IB": {"model": "incandescent_bulb", "running": True},
    }
    steps = [{"at": 2, "set": "car", "watts": 400}]
    keys = {"appliances": appliances, "steps": steps, "unmetered": ["IB"], "mains": {"phases": "split"}}
    with StandIn(
        {"IB": MODELS["IB"]}, stepped=True, mains=Mains(voltage=120, frequency=60, phases="split")
    ) as device:
        device.switch("IB", True)
        result = hil.run(
            scenario_file(**keys, expect={}), rig=rig_file(device, car="simulated", lamp="simulated")
        )
    assert (result.error, result.metrics["missed"], len(device.history)) == (None, 0, 1)
    car = next(each for each in result.energy if each.appliance == "car")
    assert car.true_watt_hours * 3600 == pytest.approx(1000 * 2.15 + 400 * 3.85, rel=0.05)
    # By the scenario's 230 V, the car would be misrated and the lamp would not.
    [rating] = [note for note in result.notes if "is rated for" in note]
    assert rating.startswith("lamp is rated for") and "gets 120 V" in rating
    assert "Taken to be running on the bench, and neither switched nor simulated: IB." in result.notes
