import gc
import io
import json
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from hil.errors import on_command_line
from hil.runs.learning import remembered
from tests.broker import RunningBroker

# For the workers and children, which fill the cores already
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# The files that take longest. Those that mostly wait alternate with those that compute.
SLOW = """
    tests/rig/test_proof.py tests/report/test_in_browser.py tests/rig/test_dying_run.py
    tests/experiments/test_stress_houses.py tests/rig/test_output.py tests/report/test_html.py
    tests/rig/test_output_dying.py tests/nilm/disaggregate/test_waveform.py tests/mqtt/test_detector.py
    tests/runs/test_on_rig.py tests/experiments/test_sweep.py tests/nilm/homes/test_boosted.py
    tests/runs/test_monitor.py tests/runs/test_solar_homes.py tests/report/test_live_in_browser.py
    scenarios/household_week.yaml tests/rig/test_dying.py tests/runs/test_meter_runs.py
    tests/pipeline/test_plugins.py scenarios/all_electric.yaml tests/test_graph.py tests/test_interface.py
    tests/rig/test_plugs.py scenarios/television_and_fridge.yaml tests/rig/test_lines.py
""".split()  # noqa: SIM905


def pytest_addoption(parser):
    parser.addoption("--rig", metavar="FILE", help="test this real bench, which switches its appliances")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Three more than the cores, since tests that run in real time mostly wait."""
    return min(os.cpu_count() or 1, 4) + 3


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spares the garbage collector what is imported, which lives as long as the process."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.collect()
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(config, items):
    """Puts a slow file in every third place, so that the workers seldom wait together, and end together."""
    if hasattr(config, "workerinput"):
        places = {path: place for place, path in enumerate(dict.fromkeys(item.path for item in items))}
        places |= {config.rootpath / name: 3 * place - 0.5 for place, name in enumerate(SLOW)}
        items.sort(key=lambda item: places[item.path])


@pytest.fixture(scope="session")
def measured():
    """The folder of measured data, which is not ours to ship."""
    folder = Path(os.environ.get("HIL_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        reason = "no measured data: set HIL_DATA to its folder"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return folder


@pytest.fixture
def command_line(monkeypatch, capsys, tmp_path):
    """Calls the `hil` command in this process, from the test's folder and with no terminal."""
    from hil.cli import main

    monkeypatch.setattr(sys, "stdin", io.StringIO())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["hil", *map(str, words)])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        rows = [" ".join(line.split()) for line in out.splitlines()]
        return SimpleNamespace(status=ending.value.code, out=out, err=err, rows=rows)

    return call


@pytest.fixture
def pool_in_process(monkeypatch):
    """Has a pool play its jobs on one thread, since a worker takes longer to start than they to play."""
    with ThreadPoolExecutor(1) as thread:
        worker = SimpleNamespace(submit=thread.submit, shutdown=lambda kill_workers: None)
        monkeypatch.setattr("hil.experiments.pool.start_worker", lambda *_: worker)
        yield


@pytest.fixture
def live_text(monkeypatch):
    """A function that returns a part of the last live view as text."""
    from hil.report.live.view import LiveView

    views, begin = [], LiveView.begin
    monkeypatch.setattr(LiveView, "begin", lambda view, *given: (views.append(view), begin(view, *given)))
    return lambda part: " ".join(
        re.sub(r"<[^>]*>", " ", views[-1].parts()[part].replace("<wbr>", "")).split()
    )


@pytest.fixture
def scenario_file(tmp_path):
    """Writes a short scenario of a lamp and a hair dryer, with some keys changed."""

    def write(name="short.yaml", **changes):
        scenario = {
            "duration": 6,
            "sensor": {"rate": 2500},
            "appliances": {"IB": "incandescent_bulb", "HD": "hair_dryer"},
            "steps": [
                {"at": 1.5, "turn_on": "IB"},
                {"at": 3, "turn_on": "HD"},
                {"at": 4.5, "turn_off": "HD"},
            ],
            "expect": {"missed": {"max": 0}, "false_alarms": {"max": 0}, "label_accuracy": {"min": 1}},
        }
        path = tmp_path / name
        path.write_text(json.dumps(scenario | changes))  # JSON is YAML
        return path

    return write


@pytest.fixture
def broker(tmp_path):
    running = RunningBroker(tmp_path)
    yield running
    running.stop()


@pytest.fixture(autouse=True)
def state_folder(tmp_path, monkeypatch):
    """Keeps each test's markers of switches apart from the machine's."""
    monkeypatch.setenv("HIL_STATE_DIR", str(tmp_path))


@pytest.fixture(autouse=True)
def no_earlier_rehearsals():
    """A test may patch what a rehearsal plays."""
    remembered.clear()


@pytest.fixture
def flags():
    """Has messages name options as the command line does."""
    token = on_command_line.set(True)
    yield
    on_command_line.reset(token)
