"""The switch verifier alone, on simulated currents whose true edges are known."""

import pytest

import hil
from hil.errors import RigError
from hil.messages import Block
from hil.nilm.power.cycles import CycleMeter
from hil.rig.history import CurrentHistory
from hil.rig.settings import Wiring
from hil.runs.play import play
from hil.sources.rig.schedule import reference_watts, schedule
from hil.sources.rig.sequencer import Command
from hil.sources.rig.switch_verification import SwitchVerifier

BLIND = {"detector": "none"}


def hear(measured, commanded):
    """Of the commands of one scenario, on the current of another, with relays that take 20 ms."""
    rate, recorded = measured.settings.sensor.rate, []
    play(measured, record=recorded.append)
    whole, size = Block.joined([each for each in recorded if isinstance(each, Block)]), round(rate / 10)
    meter, traces = CycleMeter(rate), CurrentHistory(rate)
    watts = {name: reference_watts(commanded, name, None) for name in commanded.models}
    verifier = SwitchVerifier({"L1": traces}, watts, dict.fromkeys(watts, Wiring(line="port0/line0")))
    due = sorted(
        (scheduled for name in watts for scheduled in schedule(commanded, name)),
        key=lambda scheduled: scheduled.at,
    )
    verifier.waiting += [Command(scheduled, scheduled.at - 0.02, scheduled.at + 0.01) for scheduled in due]
    for start in range(0, whole.stop, size):
        block = whole.cut(start, min(start + size, whole.stop))
        traces.add(block, meter.measure(block))
        yield from verifier.verify(block.stop / rate)


@pytest.fixture
def scenario(scenario_file):
    def load(appliances, steps, duration, **keys):
        path = scenario_file(appliances=appliances, steps=steps, duration=duration, pipeline=BLIND, **keys)
        return hil.load(path)[0]

    return load


def test_random_switching_raises_no_false_error_and_every_window_holds_its_contact(scenario):
    models = [
        "led_lamp",
        "display_screen",
        "fan",
        "incandescent_bulb",
        "hair_dryer",
        "microwave",
        "television",
    ]
    night = scenario({model: model for model in models}, [{"at": 1, "random": {"until": 400}}], 405)
    heard = list(hear(night, night))
    assert len(heard) > 60
    assert all(each.edges[0].earliest <= each.command.scheduled.at <= each.edges[0].latest for each in heard)


def test_a_dead_lamp_beside_a_variable_oven_is_left_unconfirmed(scenario):
    appliances, oven = {"LED": "led_lamp", "MC": "microwave"}, [{"at": 1, "turn_on": "MC"}]
    lamp = [{"at": 6, "turn_on": "LED"}, {"at": 9, "turn_off": "LED"}]
    heard = hear(scenario(appliances, oven, 12), scenario(appliances, oven + lamp, 12))
    assert [each.seen for each in heard] == [True, False, False]


def test_a_generator_starts_with_an_off_edge_and_is_no_reversed_probe(scenario):
    noon = scenario({"PV": "solar_inverter"}, [{"at": 1, "turn_on": "PV"}, {"at": 4, "turn_off": "PV"}], 7)
    assert [(each.edges[0].direction, each.seen) for each in hear(noon, noon)] == [
        ("off", True),
        ("on", True),
    ]


def test_a_variable_load_that_stays_on_is_found_stuck(scenario):
    appliances, on = {"TV": "television"}, [{"at": 1, "turn_on": "TV"}]
    commanded = scenario(appliances, [*on, {"at": 30, "turn_off": "TV"}], 33)
    with pytest.raises(RigError, match="TV MAY BE STUCK ON"):
        list(hear(scenario(appliances, on, 33), commanded))


@pytest.mark.parametrize(
    ("model", "off_at", "beside"),
    [
        ("air_conditioner", 2.2, None),  # its fan's inrush fades
        ("air_conditioner", 2.2, "incandescent_bulb"),
        ("air_conditioner", 7, None),  # its compressor may still be due
        ("kettle", 1.2, None),
        ("electric_shower", 3.3, None),  # its valve would run on
    ],
)
def test_a_weld_is_found_while_the_appliance_starts(model, off_at, beside, scenario):
    appliances = {"A": model} | ({"B": beside} if beside else {})
    on = [{"at": 0.1, "turn_on": "B"}] * bool(beside) + [{"at": 1, "turn_on": "A"}]
    commanded = scenario(appliances, [*on, {"at": off_at, "turn_off": "A"}], off_at + 2)
    assert len(list(hear(commanded, commanded))) == len(on) + 1
    with pytest.raises(RigError, match="A MAY BE STUCK ON"):
        list(hear(scenario(appliances, on, off_at + 2), commanded))


def test_a_load_that_stops_at_the_command_is_no_inverted_relay(scenario):
    own = [{"at": 3, "turn_on": "A"}]
    steps = [{"at": 0.1, "turn_on": "B"}, {"at": 3, "turn_off": "B"}, *own]
    measured = scenario({"A": "led_lamp", "B": "incandescent_bulb"}, steps, 5)
    assert [each.seen for each in hear(measured, scenario({"A": "led_lamp"}, own, 5))] == [False]


def test_a_like_load_that_came_on_by_itself_is_no_weld(scenario):
    appliances = {"A": "incandescent_bulb", "B": "incandescent_bulb"}
    own = [{"at": 1, "turn_on": "A"}, {"at": 5, "turn_off": "A"}]
    measured = scenario(appliances, [*own, {"at": 3, "turn_on": "B"}], 7)
    assert [each.seen for each in hear(measured, scenario({"A": "incandescent_bulb"}, own, 7))] == [
        True,
        True,
    ]


@pytest.mark.parametrize("model", ["incandescent_bulb", "dimmed_lamp"])
def test_a_load_that_ramps_up_by_itself_is_no_weld(model, scenario):
    own = [{"at": 2, "turn_on": "A"}, {"at": 3, "turn_off": "A"}]
    measured = scenario({"A": model, "B": "ev_charger"}, [{"at": 0.9, "turn_on": "B"}, *own], 5)
    assert len(list(hear(measured, scenario({"A": model}, own, 5)))) == 2


@pytest.mark.parametrize("model", ["led_lamp", "display_screen", "laptop"])
def test_solar_panels_that_ramp_beside_a_small_load_are_no_reversed_probe(model, scenario):
    own = [{"at": 5, "turn_on": "A"}]
    measured = scenario({"A": model, "PV": "solar_inverter"}, [{"at": 1, "turn_on": "PV"}, *own], 7)
    assert [each.seen for each in hear(measured, scenario({"A": model}, own, 7))] == [False]


@pytest.mark.parametrize("outside", ["fridge", "toaster"])
def test_a_load_that_came_on_before_two_offs_at_once_is_no_weld(scenario, outside):
    appliances = {"A": "toaster", "B": "incandescent_bulb"}
    own = [
        {"at": at, way: name}
        for at, name in ((1, "A"), (2, "B"))
        for at, way in ((at, "turn_on"), (9, "turn_off"))
    ]
    measured = scenario(appliances | {"C": outside}, [*own, {"at": 4, "turn_on": "C"}], 12)
    assert [each.seen for each in hear(measured, scenario(appliances, own, 12))] == [True, True, False, False]
