"""Each way of dying, on a real process that holds nothing but the guard."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from hil.rig.lock import holding
from hil.rig.wiring import read_rig
from tests.plugs import MockShelly, MockTasmota, wait_until
from tests.rig.benches import rig_data

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals and terminals")

HOLDER = Path(__file__).with_name("holder.py")


@pytest.fixture
def mocks(broker):
    with MockTasmota(broker, "heater") as heater, MockShelly(broker, "fan") as fan:
        yield {"HEATER": heater, "FAN": fan}


@pytest.fixture
def start(tmp_path, broker, mocks):
    with ExitStack() as stack:

        def launch(how="waiting", off_deadline=30, alarm_delay=60, terminal=None, **fan):
            wirings = {"HEATER": mocks["HEATER"].wiring, "FAN": mocks["FAN"].wiring | fan}
            path = tmp_path / "rig.yaml"
            path.write_text(json.dumps(rig_data({"MC": "manual"} if terminal else wirings, broker)))
            process = subprocess.Popen(
                [sys.executable, HOLDER, path, how, str(off_deadline), str(alarm_delay)],
                stdin=terminal or subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=terminal or subprocess.PIPE,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            if not terminal:
                assert process.stdout.readline() == "on\n", process.stderr.read()
            return process

        yield launch


def all_off(mocks):
    return not any(mock.is_on for mock in mocks.values())


@pytest.mark.parametrize(("how", "cause"), [("exception", "a bug"), ("timeout", "TimeoutError")])
def test_an_exception_or_a_timeout_ends_with_everything_off(start, mocks, how, cause):
    assert cause in start(how).communicate(timeout=30)[1]
    assert all_off(mocks)


def test_a_program_that_exits_while_its_daemon_thread_holds_the_rig_leaves_everything_off(start, mocks):
    assert start("abandoned").communicate(timeout=30)[1] == ""
    assert all_off(mocks)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGTSTP"])
def test_a_signal_ends_with_everything_off_though_the_event_loop_is_blocked(start, mocks, name):
    process = start("blocked")
    process.send_signal(getattr(signal, name))
    assert process.wait(30) == 128 + getattr(signal, name)
    assert all_off(mocks)


def test_a_signal_that_lands_in_a_task_prints_no_traceback(start, mocks):
    process = start("signal in a task")
    assert (process.communicate(timeout=30)[1], process.returncode) == ("", 143)
    assert all_off(mocks)


def test_no_number_of_signals_interrupts_switching_off(start, mocks):
    process, heater = start(), mocks["HEATER"]
    heater.deaf = True
    process.send_signal(signal.SIGINT)
    wait_until(lambda: heater.heard[-1].payload == b"OFF")
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGINT:
        process.send_signal(number)
    assert process.stderr.readline() == "Switching everything off first.\n"
    heater.deaf = False
    assert process.wait(30) != 0
    assert all_off(mocks)


def test_a_limit_switches_everything_off_though_the_event_loop_is_blocked(start, mocks):
    process = start("blocked", max_on=1)
    wait_until(lambda: all_off(mocks))
    assert process.poll() is None


def test_a_killed_run_leaves_its_limits_in_the_plugs_and_the_rig_free(start, mocks, tmp_path):
    process = start()
    process.kill()
    process.wait()
    assert [mock.auto_off for mock in mocks.values()] == [62, 62.5]
    with holding(read_rig(tmp_path / "rig.yaml")):
        pass


def test_a_broker_restart_raises_the_alarm_at_once_and_ends_with_everything_off(start, mocks, broker):
    process = start(alarm_delay=1)
    broker.stop()
    assert any(line.startswith("NOT CONFIRMED OFF: HEATER, FAN. CUT THE POWER") for line in process.stderr)
    broker.start()
    said = process.stderr.read()
    assert process.wait(40) == 3
    assert "Now off: HEATER, FAN." in said
    assert "was lost" in said
    assert "NOT CONFIRMED" not in said
    assert all_off(mocks)


def test_a_broker_that_stays_away_is_said_loudly(start, broker):
    process = start(off_deadline=0.1)
    broker.stop()
    said = process.communicate(timeout=30)[1]
    assert process.returncode == 3
    assert "was lost" in said
    assert "NOT CONFIRMED OFF: HEATER, FAN." in said


@pytest.mark.parametrize(("last_word", "status"), [(b"off\n", 0), (b"\n\x04", 3)])
def test_a_person_is_prompted_and_has_to_say_that_it_is_off(start, last_word, status):
    keyboard, terminal = os.openpty()
    process, shown = start("nothing", terminal=terminal), bytearray()
    os.close(terminal)
    for count, answer in enumerate([b"off\n", last_word], 1):
        while shown.count(b"type off") < count:
            shown += os.read(keyboard, 1024)
        os.write(keyboard, answer)
    assert process.wait(30) == status
    assert shown.index(b"Switch MC ON now") < shown.index(b"Switch MC OFF now")
    os.close(keyboard)
