import shlex
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hil
from benchmarks.soak import cases, checks, failing
from benchmarks.soak.__main__ import main
from benchmarks.soak.cases import Case, draw
from benchmarks.soak.tally import Tally
from benchmarks.soak.task import Outcome, Task, examine
from hil import graph
from hil.experiments.stress.limits import KINDS
from hil.formats.waveforms.reading import OpenRecording
from hil.nilm.power.cycles import CycleMeter
from hil.pipeline import registry, steps
from hil.rig.virtual.bench import Bench
from hil.sinks.scorer import Scorer
from hil.sources.rig.switch_verification import SwitchVerifier

CRASH, LEFT, SAMPLES, ESTIMATES, REPLAY, BLOCKS, RIG_OFF, WELD = checks.CHECKS
KETTLE = {
    "duration": 3,
    "mains": {"frequency": 50, "phases": 1},
    "sensor": {"rate": 2500},
    "appliances": {"kettle": {"model": "kettle"}},
    "unmetered": [],
    "steps": [{"at": 1, "turn_on": "kettle"}],
    "pipeline": {},
}
RIG = {
    "daq": {
        "device": "Dev1",
        "voltage": {"channel": "ai0", "scale": 100},
        "current": {"channel": "ai1", "scale": 10},
    },
    "appliances": {"kettle": {"line": "port0/line0"}},
}
PLAIN = Case(1, "waveforms", KETTLE)
LOSSY = replace(PLAIN, scenario=KETTLE | {"faults": [{"kind": "dropout", "at": 2, "lasts": 0.2}]})
DRY = replace(PLAIN, source="dry rig", rig=RIG)
UNNAMED = KETTLE | {"pipeline": {"identifier": "none"}}


def wrap(patch, owner, name, change):
    """Have `change` alter what a function returns."""
    usual = getattr(owner, name)
    patch.setattr(owner, name, lambda *given, **named: change(usual(*given, **named)))


def warn(patch):
    wrap(patch, CycleMeter, "measure", lambda cycles: (np.ones(1) / 0, cycles)[1])


def ignore_the_cancellation(patch):
    patch.setattr("hil.runtime.blocking._POLL", 60)


def leave_sinks_open(patch):
    patch.setattr(graph, "_close", lambda *_: None)


def leave_a_thread(patch):
    patch.setattr(checks, "_THREAD_ENDS", 0)
    wrap(patch, Scorer, "signal", lambda signal: threading.Timer(0.5, int).start())


def hide_the_gaps(patch):
    patch.setattr(Scorer, "gaps", ())


def lose_a_watt(patch):
    def lose(frame):
        return replace(
            frame, estimate=frame.estimate and replace(frame.estimate, other=frame.estimate.other - 1)
        )

    wrap(patch, steps, "disaggregating", lambda step: lambda frame: lose(step(frame)))


def lose_a_reading(patch):
    def lose(frame):
        return replace(frame, estimate=frame.estimate and frame.estimate[:-1])

    wrap(patch, steps, "disaggregating", lambda step: lambda frame: lose(step(frame)))


def replay_more_current(patch):
    wrap(patch, OpenRecording, "_marked", lambda block: replace(block, current=1.01 * block.current))


def date_by_the_block(patch):
    patch.setattr(steps._Stamps, "date", lambda stamps, claimed: steps.end_of_slice(stamps._latest))


def never_open_a_contact(patch):
    usual = Bench.move
    patch.setattr(Bench, "move", lambda bench, name, on, delay: on and usual(bench, name, on, delay))


def never_raise_the_alarm(patch):
    patch.setattr(SwitchVerifier, "_check", lambda *_: None)
    patch.setattr(SwitchVerifier, "_check_idle", lambda *_: None)


@pytest.mark.parametrize(
    ("check", "case", "plant"),
    [
        (CRASH, PLAIN, warn),
        (CRASH, replace(PLAIN, ending="cancelled", block_sizes=(400,)), ignore_the_cancellation),
        (LEFT, PLAIN, leave_sinks_open),
        (LEFT, PLAIN, leave_a_thread),
        (SAMPLES, LOSSY, hide_the_gaps),
        (ESTIMATES, PLAIN, lose_a_watt),
        (ESTIMATES, PLAIN, lose_a_reading),
        (REPLAY, replace(PLAIN, repeat="replay"), replay_more_current),
        (BLOCKS, replace(PLAIN, repeat="other blocks", block_sizes=(500,)), date_by_the_block),
        (RIG_OFF, replace(DRY, scenario=UNNAMED), never_open_a_contact),
        (WELD, replace(DRY, scenario=UNNAMED, rig_failures=("welded",)), never_raise_the_alarm),
    ],
)
def test_a_check_fails_on_a_planted_fault(check, case, plant, tmp_path, monkeypatch):
    sound = examine(case, tmp_path)
    assert check in sound.applied and not sound.findings
    plant(monkeypatch)
    assert check in examine(case, tmp_path).findings


def test_cases_depend_on_their_seeds_alone_and_are_of_every_kind():
    drawn = [draw(seed) for seed in range(600)]
    assert drawn[::-7] == [draw(case.seed) for case in drawn[::-7]]
    algorithms = [name for role in ("detector", "identifier", "method") for name in registry.names(role)]
    kinds = {kind for case in drawn for _, kind in case.kinds()}
    assert kinds >= {*cases.SOURCES, *cases.ENDINGS, *cases.RIG_FAILURES, *KINDS, *algorithms}


def test_a_few_dozen_cases_hold_until_sigterm_and_are_summed_up(tmp_path):
    script = "import runpy, benchmarks.soak.tally as t; t.PROGRESS_EVERY = 36; "
    script += "runpy.run_module('benchmarks.soak', run_name='__main__')"
    command = [sys.executable, "-c", script, "--runs", "500", "--workers", "1", "--out", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2]) as soak:
        first = soak.stdout.readline()
        soak.send_signal(signal.SIGTERM)
        rest = soak.stdout.read()
    assert first == "36 played, 0 with findings\n", first + rest
    assert (
        soak.returncode == 130 and "Refused as bad input: 0" in rest and "Go on with --first-seed 3" in rest
    )
    applied = [line.split()[-2] for line in rest.splitlines() if line.startswith(tuple(checks.CHECKS))]
    assert len(applied) == len(checks.CHECKS) and "0" not in applied[:-1]  # a weld is rare


def test_a_hang_is_a_finding_with_its_stack(tmp_path, capsys):
    class Hanging(Task):
        def examine(self, seed, folder):
            time.sleep(60)

    words = ["--runs", "1", "--first-seed", "5", "--deadline", "0.2", "--out", str(tmp_path)]
    assert main(words, Hanging) == 1
    printed = capsys.readouterr().out
    assert "Seed 5:" in printed and "hung or died" in printed and "in examine" in printed
    assert hil.load(tmp_path / "seed-5/scenario.yaml")[0].settings.seed == 5


def test_the_command_of_a_finding_repeats_it(tmp_path):
    pipeline = {"detector": {"name": "FailingDetector", "at": 2, "exits": False}, "identifier": "none"}
    case = replace(
        DRY, scenario=KETTLE | {"pipeline": pipeline}, failing="detector", rig_failures=("overrun@1",)
    )
    told = Tally(tmp_path).add(case, Outcome.of_crash("why"))
    [command] = [line.partition("its files: hil")[2] for line in told.splitlines() if "its files" in line]
    run = subprocess.run([sys.executable, "-m", "hil", *shlex.split(command)], capture_output=True, text=True)
    assert run.returncode == 3 and failing.MESSAGE in run.stdout + run.stderr and "DRY RUN" in run.stdout


def test_refused_cases_are_counted_apart_and_must_be_rare(tmp_path):
    case, tally = replace(PLAIN, scenario=KETTLE | {"duration": 0.5}), Tally(tmp_path)
    assert "comes too late" in tally.add(case, examine(case, tmp_path))
    assert tally.refused == [1] and not tally.found and not tally.passed


def test_a_valve_that_runs_on_behind_a_slow_switch_is_no_weld(tmp_path):
    case = draw(9017)
    assert case.rig["appliances"]["electric_shower 1"] == {"manual": True} and not case.rig_failures
    assert examine(case, tmp_path).findings == {}
