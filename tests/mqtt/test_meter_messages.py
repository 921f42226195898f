import json

import numpy as np
import pytest

from hil.messages import Readings
from hil.mqtt.meter_messages import Averager, parse_watts
from hil.nilm.homes.fingerprint import Fingerprint
from hil.pipeline.wire import Malformed
from hil.sinks.mqtt import usage_topic
from hil.sources.live import ModelCheck

pytestmark = pytest.mark.usefixtures("flags")


@pytest.mark.parametrize(
    ("message", "field"),
    [
        (b" 230.5\n", None),
        ({"Time": "2024-01-01T00:00:00", "ENERGY": {"Today": 1.2, "Power": 230.5}}, None),
        ({"ENERGY": {"Power": [100, 130, 0.5]}}, None),
        ({"id": 0, "output": True, "apower": 230.5}, None),
        ({"method": "NotifyStatus", "params": {"em:0": {"total_act_power": 230.5}}}, None),
        ({"state": "ON", "power": 230.5}, None),
        ({"power": 1, "SML": {"Phases": [7, "230.5"]}}, "SML.Phases.1"),
        ({"SML": {"16": 1, "16.7.0": 230.5}}, "SML.16.7.0"),
        ({"power": 30.5, "power_phase_b": 200, "total_power": 230.5}, None),
        ({"power": 30.5, "power_phase_b": 200}, "power,power_phase_b"),
        ({"delivered": "300.5", "returned": [30, 40]}, "delivered, -returned"),
        ({"a,b": 230.5}, "a,b"),
    ],
)
def test_watts_are_read_as_meters_send_them(message, field):
    assert (
        parse_watts(message if isinstance(message, bytes) else json.dumps(message).encode(), field) == 230.5
    )


@pytest.mark.parametrize(
    "message",
    [b"", b"ON", b"nan", b"1e999", b"\xff", b"{", b'{"power":null}', b'{"power":true}', b'{"a":' * 9999],
    ids=lambda message: repr(message[:16]),
)
def test_anything_else_is_malformed(message):
    with pytest.raises(Malformed):
        parse_watts(message, None)


@pytest.mark.parametrize(("field", "cause"), [(None, "may be one phase's"), ("power,other", "has no field")])
def test_a_part_of_the_phases_is_never_taken_for_all(field, cause):
    with pytest.raises(Malformed, match=cause):
        parse_watts(b'{"power": 200, "power_phase_b": 2000}', field)


def test_a_shellys_event_without_power_is_no_reading_and_no_fault():
    def event(**changed):
        return json.dumps({"method": "NotifyStatus", "params": {"switch:1": changed}}).encode()

    assert parse_watts(event(aenergy={"total": 1}), None) is None
    with pytest.raises(Malformed, match="no usual field"):
        parse_watts(event(apower=5), None)
    assert [parse_watts(event(apower=5), f"params.switch:{n}.apower") for n in (0, 1)] == [None, 5]
    with pytest.raises(Malformed, match="no field"):
        parse_watts(event(apower=5), "params.switch:0.watts")


def averaged(arrivals, end):
    averager, rows, gaps = Averager(period=10, silence=30), {}, []
    for time, watts in [*arrivals, (end, 0)]:
        readings = averager.advance(time, last=time == end)
        rows |= zip(readings.time, readings.watts, strict=True)
        gaps += [averager.gap.start] if averager.gap else []
        averager.add(watts)
    return rows, gaps


def test_uneven_arrivals_weigh_by_how_long_they_stood():
    arrivals = [(0, 100), (8, 600), (8.5, 600), (9, 600), (25, 200)]
    assert averaged(arrivals, 30) == ({0: 200, 10: 600, 20: 400}, [])


def test_silence_is_a_gap_without_readings():
    arrivals = [(0, 100), (10, 2000), (1000, 50), (1010, 50)]
    rows = {0: 100} | dict.fromkeys([10, 20, 30], 2000) | dict.fromkeys([1000, 1010, 1020, 1030], 50)
    assert averaged(arrivals, 5000) == (rows, [40, 1040])


def test_a_repeated_message_changes_nothing():
    slow = [(0, 100), (40, 100), (80, 100)]
    assert averaged([slow[0], (0.01, 100), *slow[1:]], 120)[0] == averaged(slow, 120)[0] != {}


def home(*loads, scale=1.0):
    """Three days, in which each load switches every few minutes."""
    chance = np.random.default_rng(1)
    watts = sum(load * chance.integers(2, size=720).repeat(12) for load in loads[1:]) + loads[0]
    return Readings(np.arange(8640) * 30.0, 30.0, watts * scale)


@pytest.mark.parametrize(
    ("readings", "signs"),
    [
        (home(80, 120, 2000), []),
        (home(80, 120, 2000, scale=0.001), ["--unit kW"]),
        (home(400, 120, 2000, scale=0.001), ["--unit kW"]),
        (home(-1500, 120, 2000, scale=0.001), ["--unit kW"]),
        (home(80, 120, 2000, scale=1000), ["leave out --unit"]),
        (home(80, 120, 2000, scale=-1), ["--negative reversed"]),
        (home(200, 450, 900), ["Train a model on this one"]),
    ],
)
def test_a_model_that_does_not_fit_says_so_once(readings, signs):
    check = ModelCheck(Fingerprint.of(home(80, 120, 2000)), 30)
    told = [sign for row in range(0, 8640, 10) for sign in check.of_values(readings[row : row + 10])]
    assert len(told) == len(signs)
    assert all(sign in text for sign, text in zip(signs, told, strict=True))


def test_a_sunny_day_is_no_reversed_clamp():
    check, day = ModelCheck(Fingerprint.of(home(80, 120, 2000)), 30), home(-3000, 120, 2000)[:1500]
    assert not [sign for row in range(0, 1500, 10) for sign in check.of_values(day[row : row + 10])]


@pytest.mark.parametrize(
    ("pace", "silence", "told"), [(10, 18, 0), (15, 18, 1), (300, 60, 1), (300, 3600, 0)]
)
def test_a_meter_too_slow_for_the_model_is_named_once(pace, silence, told):
    check = ModelCheck(Fingerprint.of(home(80, 120)), 6, silence)
    assert sum(len(list(check.of_pace(pace * number))) for number in range(20)) == told


def test_names_stay_one_distinct_level_of_a_topic():
    names = ["a/b", "a_b", "a%2Fb", "a+", "a#", "a b", "Küche", "power", "mains"]
    topics = {usage_topic("home", name) for name in names}
    assert len(topics) == len(names)
    assert all(topic.count("/") == 3 and not {"+", "#"} & set(topic) for topic in topics)
