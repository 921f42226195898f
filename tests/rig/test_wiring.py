import pytest

from hil.errors import InputError
from hil.rig.settings import Topic
from hil.rig.wiring import read_rig, switches

DAQ = "daq: {device: Dev1, voltage: {channel: ai0, scale: 100}, current: {channel: ai1, scale: 10}}\n"


@pytest.fixture
def read(tmp_path):
    def written(text):
        (tmp_path / "rig.yaml").write_text(DAQ + text)
        return read_rig(tmp_path / "rig.yaml")

    return written


def test_every_appliance_but_the_simulated_gets_a_switch(read):
    rig = read(
        "mqtt: {host: broker.invalid}\nappliances:\n  HD: {line: Port0/Line0, max_on: 30}\n  MC: manual\n"
        "  FAN: {tasmota: 7, delay: 0.2}\n  LED: simulated\n  2: {topic: {command: a, on: 1, off: 0}}\n"
    )
    assert list(switches(rig)) == ["HD", "MC", "FAN", "2"]
    assert switches(rig)["FAN"].delay == 0.2
    assert rig.appliances["HD"].line == "port0/line0"
    assert rig.appliances["2"].topic.off == "0"


def test_all_mistakes_come_at_once_with_their_lines(read):
    mistakes = {
        "A: {line: port0/line0}": None,
        "B: {line: PORT0/line00}": "belongs to A",
        "C: {line: 'port0/line0:3'}": "one line",
        "D: {tasmota: fan}": "needs a broker",
        "E: {shelly: 'all/#'}": "wildcards",
        "F: manuel": "should be manual",
        "G: {topic: {command: a, off: TOGGLE}}": "toggle",
        "G2: {topic: {command: cmnd/g/Power1, off: 2}}": "toggle",
        "G3: {tasmota: tasmotas}": "every Tasmota",
        "H: {topic: {command: a, state: a}}": "confirm itself",
        "I: {line: port0/line1, manual: true}": "exactly one",
        "J: {manual: true, active: low}": "digital line",
        "K: {topic: {command: k, field: state}}": "needs a state topic",
        """L: {topic: {command: l, state: m, field: state, on: '{"power": 1}'}}""": "a value of their own",
    }
    with pytest.raises(InputError) as raised:
        read("appliances:\n" + "".join(f"  {line}\n" for line in mistakes))
    expected = [(number, words) for number, words in enumerate(mistakes.values(), 3) if words]
    for line, (number, words) in zip(str(raised.value).splitlines(), expected, strict=True):
        assert f"rig.yaml:{number}: " in line
        assert words in line


def test_one_plug_cannot_serve_two_appliances_under_two_spellings(read):
    with pytest.raises(InputError, match="belongs to A"):
        read("mqtt: {}\nappliances: {A: {tasmota: fan}, B: {topic: {command: cmnd/fan/POWER}}}")


def test_the_certificate_is_found_beside_the_rig_file(read, tmp_path):
    with pytest.raises(InputError, match=r"rig.yaml:2: .*no file"):
        read("mqtt: {tls: true, ca_file: ca.pem}")
    (tmp_path / "ca.pem").touch()
    assert read("mqtt: {tls: true, ca_file: ca.pem}").mqtt.ca_file == tmp_path / "ca.pem"
    with pytest.raises(InputError, match=r"rig.yaml:2: .*only with TLS: set `tls: true`"):
        read("mqtt: {ca_file: ca.pem}")


@pytest.mark.parametrize(
    "broker", ["mqtt://a:secret@lab", "{host: 'mqtt://a:secret@lab'}", "{host: 'a:secret@lab'}"]
)
def test_a_url_for_the_broker_is_refused_without_being_repeated(read, broker):
    with pytest.raises(InputError, match=r"rig.yaml:2: .*HIL_MQTT_PASSWORD") as refusal:
        read(f"mqtt: {broker}")
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("on", "report"),
    [("ON", '{"relay": "ON"}'), ("true", '{"relay": true}'), ('{"relay": 1, "x": 2}', '{"relay": 1}')],
)
def test_a_state_field_is_compared_with_the_payload_or_with_its_field(on, report):
    topic = Topic(command="set", state="state", field="relay", on=on)
    assert topic.state_after(topic.off) != topic.field_of(report) == topic.state_after(on)


@pytest.mark.parametrize(
    ("voltages", "currents", "complaint"),
    [
        ("ai0 ai2", "ai1 ai02", ":1: daq: ai2 is given twice"),
        ("ai0 ai2 ai4", "ai1 ai3", "`voltage` has 3 and `current` has 2"),
        ("ai0 ai2 ai4 ai6", "ai1", ":3: daq.voltage: should be one input, or a list of two or three"),
        ("ai0 ai2", "ai1 three", ":4: daq.current.1.channel: "),
    ],
)
def test_inputs_that_do_not_make_lines_are_refused(tmp_path, voltages, currents, complaint):
    voltage, current = (
        [{"channel": name, "scale": 1} for name in each.split()] for each in (voltages, currents)
    )
    (tmp_path / "rig.yaml").write_text(f"daq:\n  device: Dev1\n  voltage: {voltage}\n  current: {current}")
    with pytest.raises(InputError, match=complaint):
        read_rig(tmp_path / "rig.yaml")
