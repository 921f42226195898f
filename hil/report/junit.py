"""Verdicts as JUnit XML, which most CI systems show."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from hil.errors import HilError, InputError
from hil.formats.atomic import replacing, writing
from hil.formats.outputs import OutputKind
from hil.scoring.result import Result
from hil.text import plain

_JUNIT = OutputKind(
    "a JUnit report of `hil run`", rb'<\?xml[^>]*>\s*<testsuites[^>]*>\s*<testsuite[^>]* name="hil"'
)


@contextmanager
def junit_report(path: Path, describe: Callable[[Result], str]) -> Iterator[Callable[[Result], None]]:
    """Yield a function that adds a result. A command that stops early leaves an error, not an old report."""
    if path.suffix.lower() != ".xml":
        raise InputError(f"--junit {path}: the report's name should end in .xml")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    _JUNIT.claim(path)
    cases: list[Element] = []
    began = time.monotonic()

    def add(result: Result) -> None:
        nonlocal began
        cases.append(_case(result, describe(result), time.monotonic() - began))
        began = time.monotonic()

    ending = [_stopped("stopped before every scenario was played")]
    _write(path, ending)
    try:
        yield add
        ending = []
    except HilError as error:
        ending = [_stopped(str(error))]
        raise
    finally:
        _write(path, cases + ending)


def _case(result: Result, text: str, seconds: float) -> Element:
    case = Element("testcase", classname="hil", name=plain(result.scenario), time=f"{seconds:.3f}")
    if result.verdict == "pass":
        SubElement(case, "system-out").text = text
    else:
        _add_problem(case, "error" if result.error else "failure", result.error or text)
    return case


def _stopped(reason: str) -> Element:
    case = Element("testcase", classname="hil", name="hil run", time="0")
    _add_problem(case, "error", reason)
    return case


def _add_problem(case: Element, tag: str, text: str) -> None:
    lines = [plain(line) for line in text.split("\n")]  # XML cannot hold control characters
    SubElement(case, tag, message=lines[0]).text = "\n".join(lines)


def _write(path: Path, cases: list[Element]) -> None:
    totals = {
        f"{tag}s": str(sum(case.find(tag) is not None for case in cases)) for tag in ("failure", "error")
    }
    totals |= {"tests": str(len(cases)), "time": f"{sum(float(case.attrib['time']) for case in cases):.3f}"}
    root = Element("testsuites", totals)
    SubElement(root, "testsuite", totals, name="hil").extend(cases)
    indent(root)
    with replacing(path) as temporary:
        ElementTree(root).write(temporary, encoding="utf-8", xml_declaration=True)
