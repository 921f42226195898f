"""What `import hil` gives: its names, their types, its errors, and a run that can be awaited."""

import ast
import asyncio
import dataclasses
import graphlib
import inspect
import re
import subprocess
import sys
import threading
import traceback
import typing
from pathlib import Path

import pytest

import hil

PACKAGE = Path(hil.__file__).parent
PUBLIC = {name: getattr(hil, name) for name in hil.__all__}
FUNCTIONS = [each for each in PUBLIC.values() if inspect.isfunction(each)]
FAULTY = """
class Faulty:
    def __init__(self, rate):
        pass

    def detect(self, frame):
        return self.deeper()

    def deeper(self):
        return 1 / 0
"""


def classes_in(hint):
    inner = [each for argument in typing.get_args(hint) for each in classes_in(argument)]
    return [hint, *inner] if inspect.isclass(hint) and hint.__module__.startswith("hil.") else inner


@pytest.mark.parametrize(
    "name", [name for name, each in PUBLIC.items() if callable(each) and not typing.get_origin(each)]
)
def test_every_public_name_has_hints_that_resolve_and_a_docstring(name):
    each = PUBLIC[name]
    methods = [method for method in vars(each).values() if inspect.isfunction(method)]
    for typed in (each, *methods):
        typing.get_type_hints(typed)
    assert each.__doc__ and not each.__doc__.startswith(f"{name}(")


def test_no_function_takes_untyped_keywords_and_what_each_returns_is_exported():
    for function in FUNCTIONS:
        hints = typing.get_type_hints(function)
        assert set(hints) == {*inspect.signature(function).parameters, "return"}
        assert typing.Any not in hints.values()
        assert all(each in PUBLIC.values() for each in classes_in(hints["return"]))


def test_every_type_in_a_result_is_exported():
    opaque = hil.Scenario, hil.HomeModel  # they carry plug-ins
    results = [each for each in PUBLIC.values() if dataclasses.is_dataclass(each) and each not in opaque]
    met = {
        inner
        for each in results
        for hint in typing.get_type_hints(each).values()
        for inner in classes_in(hint)
    }
    assert {each.__name__ for each in met} - set(PUBLIC) == set()


def test_the_reference_names_everything_that_is_exported():
    page = (PACKAGE.parent / "docs/python.md").read_text(encoding="utf-8")
    assert [name for name in PUBLIC if not re.search(rf"`(hil\.)?{name}\b", page)] == []


def test_importing_hil_loads_nothing_heavy():
    code = "import sys, hil; assert not {'numpy', 'pydantic'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_no_files_import_each_other_in_a_circle():
    files = {".".join(p.relative_to(PACKAGE.parent).with_suffix("").parts): p for p in PACKAGE.rglob("*.py")}

    def imported(path):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    choices = f"{node.module}.{alias.name}", node.module, f"{node.module}.__init__"
                    yield from [each for each in choices if each in files][:1]

    order = graphlib.TopologicalSorter({name: set(imported(path)) for name, path in files.items()})
    assert set(order.static_order()) == set(files)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hil.run("paper_run", ca_file="x"), "`ca_file` goes with `mqtt`"),
        (lambda: hil.run("paper_run", set={"sensor.snr": 1}), "`set['sensor.snr']`: unknown key"),
        (lambda: hil.fit(__file__, rat=5), "takes no `rat`"),
        (lambda: hil.monitor("mqtt://127.0.0.1:1/meter", unit="kW"), "`unit` goes only with `model`"),
        (lambda: hil.Limits(at_once=0), "`at_once` should be from 1"),
        (lambda: hil.Limits(closest="1"), "`closest` should be a number, not str"),
        (lambda: hil.Limits(at_once=2.5), "`at_once` should be a whole number"),
        (lambda: hil.Limits(faults=["sag"]), "`faults` should be a mapping"),
        (lambda: hil.Limits(faults={"sag": "x"}), "`faults['sag']` should be a number"),
        (lambda: hil.Limits(switchings=2.5), "`switchings` should be a whole number"),
        (lambda: hil.Limits(house=[[1]]), "`house`: unknown key '[1]'"),
        (lambda: hil.Limits(house=None), "`house` should be a list"),
        (lambda: hil.run("paper_run", set={1: 2}), "the keys of `set` should be text, not 1"),
        (lambda: hil.detect(__file__, set={None: 2}), "the keys of `set` should be text, not None"),
        (lambda: hil.sweep("paper_run", vary={1: [2]}), "the keys of `vary` should be text, not 1"),
        (lambda: hil.check_rig(PACKAGE.parent / "examples/rig.yaml", dry_run=True, fail=[1]), "`fail='1'`"),
    ],
)
def test_an_error_names_the_parameter(call, message):
    with pytest.raises(hil.InputError, match=re.escape(message)):
        call()


def test_an_empty_list_of_faults_means_none():
    assert hil.Limits(faults=[]).strongest == {}


def test_only_the_command_line_spells_flags():
    for path in PACKAGE.rglob("*.py"):
        if not {"cli", "terminal", "pytest_plugin.py", "page.py", "provenance.py", "mistakes.py"} & set(
            path.parts
        ):
            nodes = list(ast.walk(ast.parse(path.read_bytes())))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            texts = [
                str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in docstrings
            ]
            assert [text for text in texts if re.search(r"--[a-z]", re.sub(r"`hil [^`]*", "", text))] == []


@pytest.mark.parametrize("isolated", [True, False])
def test_a_plugins_traceback_reaches_the_caller(tmp_path, isolated):
    (plugin := tmp_path / "faulty.py").write_text(FAULTY)
    exec(compile(FAULTY, plugin, "exec"), names := {"__name__": __name__})
    result = hil.run("detector_alone", plugin=plugin if isolated else names["Faulty"])
    shown = "".join(traceback.format_exception(result.exception))
    assert all(part in shown for part in ("line 7, in detect", "line 10, in deeper", "ZeroDivisionError"))
    assert "Traceback" not in result.error


def test_results_are_shown_in_a_few_lines(tmp_path):
    result = hil.run("paper_run", out=tmp_path)
    assert repr(result).startswith(
        "<Result paper_run, seed 1: pass\n 120 s, 30 true edges, 30 events\n event_f1=1"
    )
    recording, labels = tmp_path / "recording.tdms", tmp_path / "labels.csv"
    others = hil.detect(recording, truth=labels), hil.teach(tmp_path / "taught.json", recording, truth=labels)
    for each in (result, result.library, result.matching, result.traces, *others, hil.load("paper_run")):
        assert len(repr(each)) < 600


async def test_a_run_can_be_awaited_while_the_callers_loop_goes_on(scenario_file):
    reached, go_on = threading.Event(), threading.Event()
    running = asyncio.create_task(
        hil.run_async(scenario_file(), progress=lambda share: reached.set() or go_on.wait(30))
    )
    assert await asyncio.to_thread(reached.wait, 30) and not running.done()
    go_on.set()
    assert (await running).metrics == hil.run(scenario_file()).metrics


async def test_cancelling_an_awaited_run_ends_it_and_keeps_nothing(scenario_file, tmp_path):
    started, path = threading.Event(), scenario_file(duration=3600)
    running = asyncio.create_task(
        hil.run_async(path, realtime=True, out=tmp_path / "run", progress=lambda _: started.set())
    )
    assert await asyncio.to_thread(started.wait, 30)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert not (tmp_path / "run").exists()


async def test_an_awaited_run_refuses_a_rig():
    with pytest.raises(hil.InputError, match="main thread"):
        await hil.run_async("paper_run", rig="rig.yaml")
