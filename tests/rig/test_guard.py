import ctypes
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from hil.errors import InputError, RigError
from hil.rig import interlock as boards
from hil.rig.devices import RealDevices
from hil.rig.guard import NotOffError, guarded
from hil.rig.lock import holding
from hil.rig.markers import Markers
from hil.rig.ni.device import DeviceError
from hil.rig.wiring import switches
from tests.plugs import wait_until
from tests.rig.benches import rig_of


class Relay:
    """It starts on, as a killed run may leave it. `before` holds what happens first in each call."""

    delay, fail_safe = 0.02, True

    def __init__(self):
        self.on, self.limit, self.closed, self.before = True, None, False, {}

    def _enter(self, call):
        self.before.get(call, lambda: None)()

    def connect(self):
        self._enter("connect")

    def turn_on(self, limit, unless_halted):
        self._enter("on")
        self.on, self.limit = True, limit

    def turn_off(self):
        self._enter("off")
        self.on = False
        return True

    def check(self):
        self._enter("check")

    def close(self):
        self.closed = True


def broken():
    raise RigError("its cable is cut")


@pytest.fixture
def relays(monkeypatch):
    monkeypatch.setattr(RealDevices, "off_patience", 0)
    return {"HD": Relay(), "IB": Relay()}


@pytest.fixture
def guard(relays):
    device = rig_of({}).daq.device

    def make(**wiring):
        wirings = {"HD": {"line": "port0/line0", **wiring}, "IB": {"line": "port0/line1"}}
        return guarded(RealDevices(rig_of(wirings, device=device)), relays)

    return make


def test_everything_is_off_before_the_first_step_and_after_the_last(guard, relays):
    with guard() as interlock:
        assert not any(relay.on for relay in relays.values())
        interlock.turn_on("HD", 5)
        assert relays["HD"].on
    assert all(relay.closed and not relay.on for relay in relays.values())


@pytest.mark.parametrize(("seconds", "limit"), [(5, 7.02), (29, 30), (float("inf"), 30)])
def test_the_device_gets_the_planned_time_and_a_margin_but_never_more_than_max_on(
    guard, relays, seconds, limit
):
    with guard(max_on=30) as interlock:
        interlock.turn_on("HD", seconds)
    assert relays["HD"].limit == pytest.approx(limit)


def test_a_second_on_cannot_extend_the_limit(guard):
    with guard() as interlock:
        interlock.turn_on("HD", 5)
        with pytest.raises(RigError, match="on already"):
            interlock.turn_on("HD", 5)


def test_an_expired_limit_switches_all_off_unasked_and_fails_the_run(guard, relays):
    with (
        pytest.raises(RigError, match=r"HD was still on at its time limit of 0\.05 s"),
        guard(max_on=0.05) as interlock,
    ):
        interlock.turn_on("IB", 60)
        interlock.turn_on("HD", 60)
        wait_until(lambda: not any(relay.on for relay in relays.values()))


def test_min_off_counts_from_the_first_off_and_from_each_later_one(guard, relays, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0, sleep=boards.time.sleep)
    monkeypatch.setattr("hil.rig.clock.time", clock)
    with guard(min_off=180) as interlock:
        with pytest.raises(RigError, match="must rest 180 s more"):
            interlock.turn_on("HD", 5)
        assert not relays["HD"].on
        clock.monotonic = lambda: 180
        interlock.turn_on("HD", 5)
        interlock.turn_off("HD")
        clock.monotonic = lambda: 200
        assert interlock.rest_left("HD") == 160


@pytest.mark.parametrize("call", ["on", "check"])
def test_one_failing_switch_takes_the_others_off_at_once(guard, relays, call):
    with pytest.raises(RigError, match="IB: its cable is cut"), guard() as interlock:
        interlock.turn_on("HD", 60)
        relays["IB"].before[call] = broken
        if call == "on":
            with pytest.raises(RigError):
                interlock.turn_on("IB", 60)
        wait_until(lambda: not relays["HD"].on)
        interlock.turn_on("HD", 60)
    assert not relays["HD"].on


def test_what_is_not_confirmed_off_is_named_beside_the_first_cause(guard, relays):
    with pytest.raises(NotOffError) as raised, guard() as interlock:
        interlock.turn_on("IB", 60)
        relays["HD"].before["off"] = broken
        raise ValueError("the first cause")
    assert str(raised.value).splitlines() == [
        "ValueError: the first cause",
        "HD: its cable is cut",
        "NOT CONFIRMED OFF: HD. CUT THE POWER BY HAND NOW.",
    ]
    assert isinstance(raised.value.__cause__, ValueError)
    assert not relays["IB"].on


@pytest.fixture
def said(monkeypatch, capfd):
    """What had been printed each time that a person was asked."""
    printed = []
    monkeypatch.setattr("hil.rig.devices.says_off", lambda *_: printed.append(capfd.readouterr().err) or True)
    return printed


PARTLY_MANUAL = {"HD": {"line": "port0/line0"}, "IB": "manual"}


def test_what_is_not_confirmed_off_is_said_before_a_person_is_waited_for(relays, said):
    with pytest.raises(NotOffError), guarded(RealDevices(rig_of(PARTLY_MANUAL)), relays) as interlock:
        interlock.turn_on("IB", 60)
        relays["HD"].before["off"] = broken
    assert "NOT CONFIRMED OFF: HD." in said[-1]


def test_a_weld_is_said_before_a_person_is_waited_for(relays, said):
    with pytest.raises(RigError), guarded(RealDevices(rig_of(PARTLY_MANUAL)), relays) as interlock:
        interlock.turn_on("IB", 60)
        raise RigError("HD MAY BE STUCK ON")
    assert "HD MAY BE STUCK ON" in said[-1]


def test_everything_goes_off_though_no_thread_can_be_started(guard, relays, monkeypatch):
    with guard() as interlock:
        interlock.turn_on("HD", 60)
        monkeypatch.setattr(threading.Thread, "start", Mock(side_effect=RuntimeError))
    assert not relays["HD"].on


def test_a_hanging_switch_holds_up_no_other(guard, relays, monkeypatch):
    freed = threading.Event()
    with pytest.raises(NotOffError, match="HD: its switch does not answer"), guard() as interlock:
        interlock.turn_on("IB", 60)
        relays["HD"].before["off"] = freed.wait
        monkeypatch.setattr(boards, "OFF_DEADLINE", 0.2)
    wait_until(lambda: not relays["IB"].on)
    freed.set()


def test_an_on_that_is_under_way_is_followed_by_the_final_off(guard, relays):
    begun = threading.Event()

    def linger():
        begun.set()
        wait_until(lambda: not relays["IB"].on)

    relays["HD"].before["on"] = linger
    with ThreadPoolExecutor(1) as thread, guard() as interlock:
        interlock.turn_on("IB", 60)
        thread.submit(interlock.turn_on, "HD", 60)
        begun.wait()
    assert relays["HD"].limit
    assert not relays["HD"].on
    with pytest.raises(RigError, match="switched off"):
        interlock.turn_on("HD", 60)


@pytest.mark.parametrize("plug", [{}, {"line": None, "tasmota": "dryer"}])
def test_a_failed_set_up_still_switches_the_rest_off_and_an_unreached_plug_too(guard, relays, plug):
    relays["HD"].before["connect"] = broken
    with pytest.raises(RigError, match=r"^HD: its cable is cut$"), guard(**plug):
        pytest.fail("the run began")
    assert not relays["IB"].on and relays["HD"].on != bool(plug)


@pytest.mark.parametrize("reserved", [False, True])
def test_unreached_lines_that_were_left_on_get_an_off_unless_another_program_holds_one(
    guard, relays, reserved
):
    relays["HD"].before = {"off": broken}
    with pytest.raises(NotOffError), guard():
        pytest.fail("the run began")
    relays["HD"].before = {"connect": broken}
    if reserved:
        relays["IB"].before = {"connect": Mock(side_effect=DeviceError("Dev1 is reserved", -50103))}
    assert ("NOT CONFIRMED OFF: HD" in set_up_error(guard())) == relays["HD"].on == reserved


def test_an_off_is_repeated_under_the_alarm_until_it_succeeds(guard, relays, monkeypatch, capfd):
    monkeypatch.setattr(RealDevices, "off_patience", 30)
    monkeypatch.setattr(boards, "ALARM_DELAY", 0.05)
    with guard() as interlock:
        interlock.turn_on("HD", 60)
        relays["HD"].before["off"] = Mock(side_effect=[RigError("it is away")] * 3 + [None])
    assert not relays["HD"].on
    assert capfd.readouterr().err.endswith("Still trying to switch off.\nNow off: HD.\n")


def set_up_error(guarding):
    with pytest.raises(RigError) as raised, guarding:
        pytest.fail("the run began")
    return str(raised.value)


@pytest.mark.parametrize("at_start", [True, False])
def test_an_unreachable_switch_raises_the_alarm_until_a_run_confirms_it_off(guard, relays, at_start):
    relays["HD"].before = {"off": broken} if at_start else {}
    with pytest.raises(NotOffError), guard():
        relays["HD"].before = {"off": broken}
    relays["HD"].before = relays["IB"].before = {"connect": broken, "off": broken}
    for _ in range(2):
        assert set_up_error(guard()).splitlines() == [
            "HD, IB: its cable is cut",
            "HD: an earlier run did not confirm it off",
            "NOT CONFIRMED OFF: HD. CUT THE POWER BY HAND NOW.",
        ]
    relays["HD"].before = relays["IB"].before = {}
    with guard() as interlock:
        interlock.turn_on("HD", 5)
    relays["HD"].before = {"connect": broken, "off": broken}
    assert set_up_error(guard()) == "HD: its cable is cut"


def test_a_failed_set_up_names_a_manual_switch_that_an_earlier_run_left_on(relays, monkeypatch):
    monkeypatch.setattr("hil.rig.devices.says_off", Mock(side_effect=[True, False]))
    rig = rig_of({"HD": {"line": "port0/line0"}, "IB": "manual"})
    with pytest.raises(NotOffError), guarded(RealDevices(rig), relays) as interlock:
        interlock.turn_on("IB", 60)
    relays["HD"].before["connect"] = broken
    assert "NOT CONFIRMED OFF: IB." in set_up_error(guarded(RealDevices(rig), relays))


@pytest.mark.parametrize(("port", "marked"), [(1883, ["HD"]), (8883, ["HD"]), (1884, [])])
def test_a_plug_keeps_its_marker_when_the_usual_port_is_spelt_out(port, marked):
    def markers(port):
        broker = SimpleNamespace(host="localhost", port=port)
        return Markers(rig_of({"HD": {"tasmota": "dryer"}}, broker), ["HD"])

    markers(None).mark(["HD"])
    assert markers(port).marked() == marked


def test_nothing_goes_on_if_the_markers_cannot_be_written(guard, relays, tmp_path, monkeypatch):
    monkeypatch.setenv("HIL_STATE_DIR", str(tmp_path / "absent"))
    assert "set HIL_STATE_DIR" in set_up_error(guard())
    assert not relays["HD"].on


@pytest.mark.parametrize(("event", "stays_on"), [(0, True), (1, True), (2, False), (5, False), (6, False)])
def test_a_closing_windows_console_switches_off_before_its_handler_returns(
    guard, relays, monkeypatch, tmp_path, event, stays_on
):
    handlers = []
    kernel = SimpleNamespace(
        SetConsoleCtrlHandler=lambda handler, add: (handlers.append if add else handlers.remove)(handler)
    )
    monkeypatch.setattr(ctypes, "windll", SimpleNamespace(kernel32=kernel), raising=False)
    monkeypatch.setattr(ctypes, "WINFUNCTYPE", ctypes.CFUNCTYPE, raising=False)
    with guard() as interlock, ThreadPoolExecutor(1) as thread:
        interlock.turn_on("HD", 60)
        assert thread.submit(handlers[0], event).result() == 0
        assert relays["HD"].on == any(tmp_path.glob("*.on")) == stays_on
    assert handlers == []


def test_a_manual_switch_without_a_terminal_is_refused_before_anything_switches(relays):
    rig = rig_of({"HD": {"line": "port0/line0"}, "MC": "manual"})
    made = {"HD": relays["HD"], **switches(rig_of({"MC": "manual"}))}
    with (
        pytest.raises(InputError, match=r"MC is switched by hand.*no terminal"),
        guarded(RealDevices(rig), made),
    ):
        pytest.fail("the run began")
    assert relays["HD"].on


def test_signal_handlers_last_only_as_long_as_the_guard(guard):
    before = signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)
    with guard():
        assert signal.getsignal(signal.SIGTERM) != before[0]
    assert (signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)) == before


def test_signals_during_the_final_off_wait_for_it(guard, relays):
    with pytest.raises(KeyboardInterrupt), guard() as interlock:
        interlock.turn_on("HD", 60)
        relays["HD"].before["off"] = lambda: [signal.raise_signal(signal.SIGINT) for _ in range(3)]
    assert not relays["HD"].on


def test_what_would_outlive_a_kill_is_warned_of(relays):
    relays["HD"].fail_safe = False
    wirings = {
        "HD": {"line": "port0/line0"},
        "IB": {"line": "port0/line1"},
        "FAN": {"tasmota": "fan"},
        "TV": {"topic": {"command": "tv/set"}},
    }
    with guarded(RealDevices(rig_of(wirings)), relays | {"FAN": Relay(), "TV": Relay()}) as interlock:
        assert interlock.warnings == [
            "HD stays on if this process is killed: the DAQ has no watchdog",
            "TV stays on if this process is killed: a plain plug has no auto-off",
            "TV cannot confirm that it is off: its plug has no state topic",
        ]


def test_two_rig_files_cannot_hold_one_daq_or_plug(broker):
    first = rig_of({"FAN": {"tasmota": "fan"}}, broker)
    alias = SimpleNamespace(host="localhost", port=broker.port)
    same_daq = rig_of({}, device=first.daq.device.upper())
    same_plug = rig_of({"AIR": {"topic": {"command": "cmnd/fan/POWER"}}}, alias)
    with holding(first), holding(rig_of({"TV": {"tasmota": "tv"}}, broker)):
        for rig, held in (same_daq, "the DAQ"), (same_plug, "the plug of AIR"):
            with pytest.raises(RigError, match=f"another run holds {held}"), holding(rig):
                pytest.fail("both hold it")
    with holding(same_daq), holding(same_plug):
        pass
