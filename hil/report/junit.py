"""Verdicts as JUnit XML, which most CI systems show."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from hil.errors import HilError
from hil.formats.atomic import replacing, writing
from hil.formats.outputs import OutputKind
from hil.scoring.result import Verdict
from hil.text import plain

_JUNIT = OutputKind(
    "a JUnit report of hil", rb'<\?xml[^>]*>\s*<testsuites[^>]*>\s*<testsuite[^>]* name="hil"', (".xml",)
)
_TAGS = {"pass": "system-out", "fail": "failure", "error": "error"}
AddCase = Callable[[str, Verdict, str], None]
"""A function that takes a test's name, verdict and text, whose first line is the message."""


@contextmanager
def junit_report(path: Path | None, command: str) -> Iterator[AddCase]:
    """Yield a function that adds a test. A command that stops early leaves an error, not an old report."""
    if path is None:
        yield lambda name, verdict, text: None
        return
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    _JUNIT.claim(path)
    cases: list[Element] = []
    began = time.monotonic()

    def add(name: str, verdict: Verdict, text: str) -> None:
        nonlocal began
        cases.append(_case(name, verdict, text, time.monotonic() - began))
        began = time.monotonic()

    ending = [_case(command, "error", "stopped before every scenario was played")]
    _write(path, ending)
    try:
        yield add
        ending = []
    except HilError as error:
        ending = [_case(command, "error", str(error))]
        raise
    finally:
        _write(path, cases + ending)


def _case(name: str, verdict: Verdict, text: str, seconds: float = 0) -> Element:
    case = Element("testcase", classname="hil", name=plain(name), time=f"{seconds:.3f}")
    lines = [plain(line) for line in text.split("\n")]  # XML cannot hold control characters
    message = {} if verdict == "pass" else {"message": lines[0]}
    SubElement(case, _TAGS[verdict], message).text = "\n".join(lines)
    return case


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
