"""Each way of dying, on `hil run --rig`: a hair dryer on a digital line, and two lamps on plugs."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import pytest

from tests.plugs import MockShelly, MockTasmota, wait_until
from tests.standin import StandIn

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")

MODELS = {"HD": "hair_dryer", "A": "incandescent_bulb", "B": "incandescent_bulb"}

# The command itself, with a detector that goes wrong once it is told how on standard input.
HIL = """
import os, select, time
from hil.__main__ import main
from hil.nilm.detect.adaptive import AdaptiveWdsdm
from hil.rig import interlock, plugs
from hil.rig.devices import RealDevices

def detect(self, frame):
    if select.select([0], [], [], 0)[0]:
        if os.read(0, 9) == b"raise":
            raise ValueError("a bug")
        while True:
            time.sleep(0.05)
    return []

AdaptiveWdsdm.detect = detect
RealDevices.off_patience = float(os.environ["OFF_DEADLINE"])
plugs.POLL_PERIOD, interlock.ALARM_DELAY = 0.5, 60
main()
"""


class Bench:
    def __init__(self, stack, folder, broker):
        self._stack, self._folder, self._broker = stack, folder, broker
        self.daq = stack.enter_context(StandIn(MODELS, {"port0/line0": "HD"}))
        self.a = stack.enter_context(MockTasmota(broker, "a", partial(self.daq.switch, "A")))
        self.b = stack.enter_context(MockShelly(broker, "b", partial(self.daq.switch, "B")))

    @property
    def on(self):
        return [name for name in MODELS if self.daq.is_on(name)]

    def write_files(self, seconds=(60, 60, 60), **daq):
        steps = [{"at": 0.3, "turn_on": name} for name in MODELS]
        steps += [{"at": 0.3 + on, "turn_off": name} for name, on in zip(MODELS, seconds, strict=True)]
        scenario = {
            "appliances": MODELS,
            "steps": sorted(steps, key=lambda step: step["at"]),
            "pipeline": {"identifier": "none"},
            "sensor": {"rate": 2500},
        }
        rig = {
            "daq": self.daq.daq_settings() | daq,
            "mqtt": {"host": self._broker.host, "port": self._broker.port},
            "appliances": {"HD": {"line": "port0/line0"}, "A": self.a.wiring, "B": self.b.wiring},
        }
        (self._folder / "run.yaml").write_text(json.dumps(scenario))
        (self._folder / "rig.yaml").write_text(json.dumps(rig))
        return "run", "run.yaml", "--rig", "rig.yaml"

    def start(self, seconds=(60, 60, 60), off_deadline=30):
        """Returns once everything is on."""
        process = subprocess.Popen(
            [sys.executable, "-c", HIL, *self.write_files(seconds)],
            cwd=self._folder,
            env=os.environ | {"OFF_DEADLINE": str(off_deadline)},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        wait_until(lambda: self.on == list(MODELS) or process.poll() is not None)
        assert process.poll() is None, process.stderr.read()
        return process


@pytest.fixture
def bench(tmp_path, broker):
    with ExitStack() as stack:
        yield Bench(stack, tmp_path, broker)


@pytest.fixture
def refusal(bench, command_line, monkeypatch):
    """What a run says that cannot start."""
    monkeypatch.setattr("hil.rig.devices.RealDevices.off_patience", 0.1)

    def run(**daq):
        done = command_line(*bench.write_files(**daq))
        assert done.status == 3 and "Traceback" not in done.err, done.err
        return done.err

    return run


def last_words(process, status):
    assert process.wait(60) == status, process.stderr.read()
    said = process.stderr.read()
    assert "Traceback" not in said
    return said


def tell(process, word):
    os.write(process.stdin.fileno(), word)


def test_an_exception_ends_with_everything_off(bench):
    process = bench.start()
    tell(process, b"raise")
    assert "a bug" in last_words(process, 3)
    assert bench.on == []


def test_ctrl_c_twice_ends_with_everything_off(bench):
    process = bench.start()
    bench.a.deaf = True
    process.send_signal(signal.SIGINT)
    wait_until(lambda: bench.on == ["A"])
    process.send_signal(signal.SIGINT)
    assert process.stderr.readline() == "Switching everything off first.\n"
    bench.a.deaf = False
    last_words(process, 130)
    assert bench.on == []


def test_a_second_run_is_refused_and_sigterm_ends_the_first_with_everything_off(bench, refusal):
    first = bench.start()
    assert "another run holds" in refusal()
    assert bench.on == list(MODELS)
    tell(first, b"hang")
    first.terminate()
    last_words(first, 143)
    assert bench.on == []


def test_after_sigkill_the_watchdog_and_the_plugs_switch_off_by_themselves(bench):
    process = bench.start(seconds=(60, 2, 2))
    process.kill()
    process.wait()
    assert bench.on == list(MODELS)
    wait_until(lambda: bench.on == [])


def test_an_unreachable_rig_raises_the_alarm_only_after_a_killed_run(bench, refusal):
    bench.daq.unplug()
    assert "CUT THE POWER" not in refusal()
    bench.daq.recover()
    process = bench.start()
    process.kill()
    process.wait()
    bench.daq.unplug()
    assert "NOT CONFIRMED OFF: HD. CUT THE POWER" in refusal()


def test_a_failed_set_up_ends_with_what_was_left_on_off(bench, refusal):
    bench.daq.drive("port0/line0", True)
    bench.a.is_on = True
    bench.daq.switch("A", True)
    assert "ai99" in refusal(current={"channel": "ai99", "scale": 10})
    assert bench.on == []


@pytest.mark.parametrize("fault", ["unplug", "hang"])
def test_a_daq_that_is_lost_or_times_out_is_named_and_left_to_its_watchdog(bench, fault):
    process = bench.start(off_deadline=0.1)
    getattr(bench.daq, fault)()
    assert "NOT CONFIRMED OFF: HD." in last_words(process, 3)
    wait_until(lambda: bench.on == [])


def test_a_lost_broker_takes_the_line_off_and_names_the_plugs(bench, broker):
    process = bench.start(off_deadline=0.1)
    broker.stop()
    assert "NOT CONFIRMED OFF: A, B." in last_words(process, 3)
    assert bench.on == ["A", "B"]
    assert (bench.a.auto_off, bench.b.auto_off) == (62, pytest.approx(62.5))


def test_one_failing_switch_takes_the_others_off_and_is_named(bench):
    process = bench.start(off_deadline=0.1)
    bench.b.drop_out()
    bench.b.publish_will()
    said = last_words(process, 3)
    assert "B: the plug went offline" in said
    assert "NOT CONFIRMED OFF: B." in said
    assert bench.on == ["B"]
