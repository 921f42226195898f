import json
import threading

import pytest

import hil
from hil.runs.learning import rehearse

WARNING = "learned its appliances on 120 V at 60 Hz, but this supply has 230 V at 50 Hz"


def scenario(voltage, frequency=50, name="kettle", phases=1, phase="L1", **more):
    rated = voltage * (2 if "-" in phase else 1)
    return {
        "duration": 3,
        "mains": {"voltage": voltage, "frequency": frequency, "phases": phases, "impedance": 0, "wander": 0},
        "sensor": {"rate": 2500},
        "appliances": {name: {"model": name, "rated_voltage": rated, "phase": phase}},
        "steps": [{"at": 1.5, "turn_on": name}],
    } | more


def taught(*supply, **more):
    return rehearse(*hil.load(scenario(*supply, **more)))


def warnings(notes):
    return [note for note in notes if "this supply" in note]


@pytest.mark.parametrize(("learned_on", "used_on"), [(1, 1), ("split", 1), (1, 3), ("split", 3)])
def test_a_run_names_both_supplies_once(learned_on, used_on):
    result = hil.run(scenario(230, phases=used_on), library=taught(120, 60, phases=learned_on))
    [warning] = warnings(result.notes)
    assert WARNING in warning


@pytest.mark.parametrize(
    ("learned_on", "used_on"),
    [
        (scenario(220), scenario(240)),
        (scenario(230, 60), scenario(230, 50)),
        (scenario(120, phases="split", phase="L1-L2"), scenario(120, phases="split", phase="L1-L2")),
        (scenario(230), scenario(230, faults=[{"kind": "sag", "at": 0, "lasts": 0.8, "depth": 0.5}])),
    ],
)
def test_a_supply_on_which_names_hold_gets_no_warning(learned_on, used_on):
    result = hil.run(used_on, library=rehearse(*hil.load(learned_on)))
    assert result.metrics["named_recall"] == 1 and not warnings(result.notes)


def test_only_appliances_with_no_example_from_this_supply_are_named():
    parts = taught(120, 60), taught(230), taught(120, 60, "toaster")
    library = hil.Library(tuple(example for part in parts for example in part.examples))
    [warning] = warnings(hil.run(scenario(230), library=library).notes)
    assert "learned toaster on 120 V" in warning


def test_detect_warns_of_a_short_recording_and_once_of_a_folder(command_line, tmp_path):
    hil.run(scenario(120, 60), out="run")
    (tmp_path / "set/kettle").mkdir(parents=True)
    for volts in (230, 235):
        hil.simulate(scenario(volts, duration=1.9), out=f"set/kettle/{volts}.npz")
    detect = "detect", "--library", "run/library.json"
    assert WARNING in command_line(*detect, "set/kettle/230.npz", "--report", "page.html").out
    assert WARNING in (tmp_path / "page.html").read_text("utf-8")
    assert WARNING in " ".join(command_line(*detect, "set").rows)
    [warning] = json.loads(command_line(*detect, "set", "--json").out)["warnings"]
    assert WARNING in warning


def test_a_monitor_warns_while_it_runs():
    notices, stop = [], threading.Event()

    def tell(update):
        if isinstance(update, hil.Notice):
            notices.append(update.text)
            stop.set()

    last = hil.monitor(scenario(230, duration=600), library=taught(120, 60), speed=20, tell=tell, stop=stop)
    assert len(notices) == 1 and WARNING in notices[0] and last.time < 300
