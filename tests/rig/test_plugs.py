import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from hil.errors import RigError
from hil.rig import interlock, plug_connection, plugs
from hil.rig.devices import RealDevices
from hil.rig.wiring import switches
from tests.plugs import TIME_SCALE, MockPlainPlug, MockShelly, MockTasmota, MockZigbeePlug, wait_until
from tests.rig.benches import not_halted, rig_of

every_kind = pytest.mark.parametrize("kind", [MockTasmota, MockShelly, MockPlainPlug, MockZigbeePlug])
with_firmware = pytest.mark.parametrize("kind", [MockTasmota, MockShelly])


@pytest.fixture
def plugged(broker):
    with ExitStack() as stack:

        def make(kind, wiring=None):
            mock = stack.enter_context(kind(broker, "fan"))
            switch = switches(rig_of({"FAN": wiring or mock.wiring}, broker))["FAN"]
            stack.callback(switch.close)
            return mock, switch

        yield make


@pytest.fixture
def hasty(monkeypatch):
    """Shortens the waits for an answer that will not come."""

    def hurry():
        for name in ("ANSWER_DEADLINE", "OFF_REPEAT"):
            monkeypatch.setattr(plugs, name, 0.2)

    return hurry


@every_kind
def test_a_plug_switches_confirms_and_leaves_no_command_behind(broker, plugged, kind):
    mock, switch = plugged(kind)
    switch.connect()
    switch.turn_on(30, not_halted)
    assert mock.is_on
    assert switch.turn_off() is True
    assert not mock.is_on
    switch.close()
    with kind(broker, "fan") as newcomer:
        newcomer.deaf = mock.deaf = True
        newcomer.publish(mock.heard[-1].topic, "marker")
        wait_until(lambda: newcomer.heard)
        assert newcomer.heard[0].payload == b"marker"


@with_firmware
def test_the_plug_switches_itself_off_at_the_limit(plugged, kind):
    mock, switch = plugged(kind)
    switch.connect()
    switch.turn_on(0.2, not_halted)
    wait_until(lambda: not mock.is_on)
    assert mock.auto_off == 0.2


@pytest.mark.parametrize(
    ("limit", "pulse"), [(0.01, 1), (5, 50), (11.1, 111), (11.9, 111), (12, 112), (30.7, 130), (1e6, 64900)]
)
def test_pulse_time_is_never_for_ever_and_rounds_down(limit, pulse):
    assert plugs.pulse_time(limit) == pulse


def test_tasmota_is_told_to_stay_off_after_a_power_cut(plugged):
    mock, switch = plugged(MockTasmota)
    switch.connect()
    assert mock.power_on_state == 3
    switch.turn_on(30, not_halted)
    assert mock.power_on_state == 0


def test_tasmota_gets_no_on_before_it_has_acknowledged_the_limit(plugged, hasty):
    mock, switch = plugged(MockTasmota)
    switch.connect()
    switch.turn_on(30, not_halted)
    switch.turn_off()
    mock.deaf = True
    hasty()
    with pytest.raises(RigError):
        switch.turn_on(20, not_halted)
    wait_until(lambda: mock.heard[-1].topic == "cmnd/fan/PulseTime1")
    assert [message.payload for message in mock.heard].count(b"ON") == 1


@with_firmware
def test_connecting_finds_a_silent_plug(plugged, hasty, kind):
    mock, switch = plugged(kind)
    mock.deaf = True
    hasty()
    with pytest.raises(RigError, match="silent"):
        switch.connect()


@pytest.mark.parametrize(
    ("kind", "state"),
    [(MockTasmota, ("stat/fan/RESULT", {"POWER": "OFF"})), (MockPlainPlug, ("fan/state", "0"))],
)
def test_a_retained_state_confirms_nothing(plugged, hasty, kind, state):
    mock, switch = plugged(kind)
    mock.publish(*state, retain=True).wait_for_publish()
    switch.connect()
    mock.deaf = True
    hasty()
    with pytest.raises(RigError):
        switch.turn_off()


def test_a_shellys_refusal_is_passed_on(plugged):
    mock, switch = plugged(MockShelly)
    switch.connect()
    mock.refusal = "overtemperature"
    with pytest.raises(RigError, match="overtemperature"):
        switch.turn_on(30, not_halted)


def test_a_plug_without_a_state_topic_is_switched_but_cannot_confirm(plugged):
    mock, switch = plugged(MockPlainPlug, {"topic": {"command": "fan/set", "on": 1, "off": 0}})
    switch.connect()
    switch.turn_on(30, not_halted)
    wait_until(lambda: mock.is_on)
    assert switch.turn_off() is False
    wait_until(lambda: not mock.is_on)


def interlocked(broker, mock, switch):
    return interlock.Interlock(RealDevices(rig_of({"FAN": mock.wiring}, broker)), {"FAN": switch})


@pytest.mark.parametrize("during", ["PowerOnState", "PulseTime1"])
def test_a_tasmota_that_is_being_prepared_gets_no_on_after_a_halt(broker, plugged, during):
    mock, switch = plugged(MockTasmota)
    switch.connect()
    held, obey = interlocked(broker, mock, switch), mock._obey
    held.turn_off("FAN")
    mock._obey = lambda topic, payload: (topic.endswith(during) and held.halt(), obey(topic, payload))
    with pytest.raises(RigError, match="switched off"):
        held.turn_on("FAN", 30)
    assert mock.heard[-1].topic.endswith(during)


def test_a_slow_shellys_answer_confirms_a_repeated_off(broker, plugged, monkeypatch):
    mock, switch = plugged(MockShelly)
    switch.connect()
    monkeypatch.setattr(plugs, "OFF_REPEAT", 0.2)
    obey = mock._obey
    mock._obey = lambda topic, _: mock.heard[2:] and obey(topic, mock.heard[-2].payload.decode())
    assert interlocked(broker, mock, switch).all_off(["FAN"]) == {}


def lost(switch):
    try:
        switch.check()
    except RigError as error:
        return str(error)


@with_firmware
def test_a_plugs_last_will_is_noticed(plugged, kind):
    mock, switch = plugged(kind)
    switch.connect()
    mock.publish_will()
    wait_until(lambda: lost(switch) == "the plug went offline")


def test_off_outlasts_a_broker_restart_and_no_on_is_replayed(broker, plugged, monkeypatch):
    assert RealDevices.off_patience + plugs.OFF_REPEAT + 3 * plugs.ANSWER_DEADLINE < interlock.OFF_DEADLINE
    monkeypatch.setattr("tests.plugs.TIME_SCALE", scale := 0.2)  # leaves a slow broker time to start
    for owner, name in ((RealDevices, "off_patience"), (plugs, "OFF_REPEAT")):
        monkeypatch.setattr(owner, name, getattr(owner, name) * scale)
    mock, switch = plugged(MockTasmota)
    switch.connect()
    switch.turn_on(60, not_halted)
    broker.stop()
    with pytest.raises(RigError):
        switch.turn_on(60, not_halted)
    with ThreadPoolExecutor(1) as thread:
        off = thread.submit(interlocked(broker, mock, switch).all_off, ["FAN"])
        broker.start()
        assert off.result() == {}
    assert not mock.is_on
    assert [message.payload for message in mock.heard].count(b"ON") == 1
    assert "was lost" in lost(switch)


def test_after_a_broker_restart_an_off_that_nothing_confirms_is_a_failure(broker, plugged):
    _, switch = plugged(MockPlainPlug, {"topic": {"command": "fan/set", "on": 1, "off": 0}})
    switch.connect()
    broker.stop()
    wait_until(lambda: lost(switch))
    broker.start()
    wait_until(lambda: switch._connection._connected)
    with pytest.raises(RigError, match="does not confirm"):
        switch.turn_off()


def test_a_shellys_answer_to_an_earlier_request_confirms_nothing(plugged, hasty):
    mock, switch = plugged(MockShelly)
    switch.connect()
    switch.turn_on(30, not_halted)
    earlier, obey = mock.heard[0].payload.decode(), mock._obey
    mock._obey = lambda topic, _: obey(topic, earlier)
    hasty()
    with pytest.raises(RigError):
        switch.turn_off()


def test_a_broker_that_is_not_there_is_named(broker):
    broker.stop()
    switch = switches(rig_of({"FAN": {"tasmota": "fan"}}, broker))["FAN"]
    with pytest.raises(RigError, match=f"127.0.0.1:{broker.port} cannot be reached"):
        switch.connect()
    switch.close()


@pytest.mark.parametrize(
    "settings", [{"json_only": True}, {"relay": "POWER1"}, {"state_texts": ("AUS", "AN")}], ids=str
)
def test_tasmota_confirms_whatever_its_reply_settings(plugged, settings):
    mock, switch = plugged(MockTasmota)
    vars(mock).update(settings)
    switch.connect()
    switch.turn_on(30, not_halted)
    assert mock.is_on
    assert switch.turn_off() is True
    assert not mock.is_on


@pytest.mark.parametrize("kind", [MockTasmota, MockZigbeePlug])
def test_a_reply_that_still_says_on_does_not_confirm_off(plugged, hasty, kind):
    mock, switch = plugged(kind)
    switch.connect()
    switch.turn_on(30, not_halted)
    mock._move = lambda *_: None
    hasty()
    with pytest.raises(RigError, match="does not confirm off"):
        switch.turn_off()


@pytest.fixture
def polled(plugged, monkeypatch):
    """Makes a plug that is on, and has been asked for its state twice."""
    monkeypatch.setattr(plugs, "POLL_PERIOD", plugs.POLL_PERIOD * TIME_SCALE)

    def make(kind, limit=60):
        mock, switch = plugged(kind)
        switch.connect()
        switch.turn_on(limit, not_halted)
        heard = len(mock.heard)
        wait_until(lambda: len(mock.heard) >= heard + 2, 5)
        assert lost(switch) is None
        return mock, switch

    return make


@with_firmware
def test_a_plug_that_drops_while_on_is_noticed_before_its_will(polled, hasty, kind):
    mock, switch = polled(kind)
    hasty()
    mock.drop_out()
    wait_until(lambda: lost(switch))
    assert "silent" in lost(switch)


@with_firmware
def test_a_plug_that_goes_off_by_itself_is_noticed(polled, kind):
    mock, switch = polled(kind)
    mock.is_on = False
    wait_until(lambda: lost(switch))
    assert "went off by itself" in lost(switch)


@with_firmware
def test_a_plug_that_comes_on_by_itself_is_noticed(polled, kind):
    mock, switch = polled(kind)
    switch.turn_off()
    heard = len(mock.heard)
    wait_until(lambda: len(mock.heard) >= heard + 2, 5)
    assert lost(switch) is None
    mock.is_on = True
    wait_until(lambda: lost(switch))
    assert "came on by itself" in lost(switch) and switch.turn_off() and not mock.is_on


@with_firmware
def test_polling_leaves_the_auto_off_running_and_ends_with_the_connection(polled, kind):
    mock, switch = polled(kind, limit=0.5)
    wait_until(lambda: not mock.is_on)
    heard = len(mock.heard)
    wait_until(lambda: len(mock.heard) >= heard + 2, 5)
    switch.turn_off()
    switch.close()
    time.sleep(2 * plugs.POLL_PERIOD)
    heard = len(mock.heard)
    time.sleep(2 * plugs.POLL_PERIOD)
    assert (len(mock.heard), lost(switch)) == (heard, None)


def test_one_unanswered_query_is_forgiven(polled, monkeypatch):
    mock, switch = polled(MockTasmota)
    monkeypatch.setattr(plugs, "ANSWER_DEADLINE", 1)
    obey, heard = mock._obey, len(mock.heard)
    mock._obey = lambda *_: setattr(mock, "_obey", obey)
    wait_until(lambda: len(mock.heard) >= heard + 4, 10)
    assert lost(switch) is None


def test_a_link_keeps_its_own_client_identifier_across_reconnections(broker, plugged, monkeypatch):
    identifiers, new_client = [], plug_connection.new_client

    def spy(*args, identifier=None):
        identifiers.append(identifier)
        return new_client(*args, identifier=identifier)

    monkeypatch.setattr(plug_connection, "new_client", spy)
    for _ in range(2):
        plugged(MockPlainPlug)[1].connect()
    broker.stop()
    wait_until(lambda: len(identifiers) >= 6)
    assert len(set(identifiers)) == 2
