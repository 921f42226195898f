"""Says what one of hil's own files is, and where it belongs, once it was refused in the place of another."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from hil.errors import InputError, option
from hil.formats.bundled import bundled
from hil.formats.home_model import HOME_MODEL
from hil.formats.labels import holds_labels, mistaken_labels
from hil.formats.outputs import ESTIMATES, starts_as
from hil.formats.simulated import WINDOWS
from hil.formats.suffixes import YAML
from hil.formats.waveforms.runs import RECORDING
from hil.report.folder import MODEL, TABLE
from hil.report.sweep_files import SWEEP
from hil.scoring.stored import RESULT, RESULT_FORMAT, RESULTS

_SAMPLES = {"recording", "recordings", "replay", "source", "table"}
_RESULTS, _SCENARIOS = {"old", "new", "path"}, {"scenario", "scenarios", "source", "path"}
_INPUTS = _SAMPLES | _RESULTS | _SCENARIOS | {"library", "model", "truth", "rig"}
_REPORT = rb'<!doctype html>.* hil</title>|<\?xml.* name="hil"|<!-- hil |\{"(file|folder|verdict)": '


def explain(error: InputError, arguments: Mapping[str, object]) -> None:
    """Reword what the error says of each argument that is a file of ours, of a kind that it does not take."""
    lines = str(error).split("\n")
    for parameter in sorted(_INPUTS & arguments.keys()):
        for path in _paths(arguments[parameter]):
            about = f"{path}:", f"{path / RECORDING}:"
            named = parameter.startswith("scenario") and str(path) in bundled("scenarios")  # and not a folder
            stored = os.path.isfile(path) or os.path.isdir(path)  # noqa: PTH112, PTH113  (a pipe would block)
            if named or not (stored and any(line.startswith(about) for line in lines)):
                continue
            if (kinds := list(_kinds(path))) and not any(parameter in takers for takers, _ in kinds):
                lines = [f"{path}: {kinds[0][1]}", *(line for line in lines if not line.startswith(about))]
            elif ESTIMATES.describes(path):  # a home's own table may look the same, so its fault stays
                lines.insert(
                    0, f"{path}: looks like estimates from {option('out')}; give what they came from"
                )
            error.args = ("\n".join(dict.fromkeys(lines)),)


def _paths(given: object) -> Iterator[Path]:
    if isinstance(given, Mapping | list | tuple):
        for each in given.values() if isinstance(given, Mapping) else given:
            yield from _paths(each[1:] if isinstance(each, list | tuple) else each)  # without a pair's name
    elif isinstance(given, str | os.PathLike):
        yield Path(given)


def _kinds(path: Path) -> Iterator[tuple[set[str], str]]:
    """Yield each kind that the path may be, as the parameters that take it and what to say to any other."""
    suffix = path.suffix.lower()
    if HOME_MODEL.describes(path / MODEL) and RESULT_FORMAT.kind.describes(path / RESULT):
        yield _RESULTS | {"source"}, f"is a smart meter's run; name its {TABLE} or its {MODEL}"
    elif RESULT_FORMAT.kind.describes(path / RESULT):
        files = f"its {RECORDING}, labels.csv or library.json"
        yield _RESULTS | {"source", "replay"}, f"is a run's folder; name a file in it, such as {files}"
    if RESULT_FORMAT.kind.describes(path / RESULTS):
        yield _RESULTS, "holds several runs; name one's folder or a file in that, or give it to `hil compare`"
    if starts_as(path / SWEEP if path.is_dir() else path, rb'\{"format":"hil-sweep"'):
        yield {"path"}, "holds a sweep, which compares its own combinations; open its report.html"
    if starts_as(path, rb'([^\n]*,)?seed,verdict,missed,|\{"format":"hil-sweep-run"'):
        yield set(), "holds a sweep's scores, and no signal; `hil run --out` keeps a run with its signal"
    if RESULT_FORMAT.kind.describes(path):
        yield _RESULTS, "holds results of `hil run`; give it to `hil compare`"
    if starts_as(path, rb'\{"format":"hil-library"'):
        yield {"library", "path"}, f"is a signature library; give it as {option('library')}"
    if HOME_MODEL.describes(path):
        yield (
            {"model", "library", "path"},
            f"is a home model; give it to `hil disaggregate` as {option('model')}",
        )
    if WINDOWS.describes(path):
        yield {"path"}, "holds windows for a classifier, which `hil.read` opens; it is no recording"
    elif suffix in (".tdms", ".npz", ".wav"):
        yield _SAMPLES | {"path"}, "is named as a recording; give it to `hil detect` or `hil teach`"
    if holds_labels(path):
        yield {"truth", "path"}, mistaken_labels()
    if starts_as(path, b"time,mains,"):
        yield (
            _SAMPLES | {"path"},
            "is a meter table; give it to `hil train`, `hil disaggregate` or `hil detect`",
        )
    if starts_as(path, _REPORT):
        yield set(), "is a report, which no command reads; give the file that it was made from"
    for key, takers, advice in (
        (b"steps", _SCENARIOS, "is a scenario; `hil run` plays it, and `hil simulate` records it"),
        (b"daq", {"rig", "path"}, f"describes a rig; give it as {option('rig', path)}"),
        (
            b"circuits",
            {"model", "path"},
            "is an appliance model; name it in a scenario, or give it to `hil show`",
        ),
    ):
        if suffix in YAML and starts_as(path, rb"(.*\n)?%s:" % key):
            yield takers, advice
