"""Results as `hil run` prints and keeps them, read back."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, with_config

from hil.errors import InputError
from hil.formats.atomic import readable
from hil.formats.outputs import StoredFormat
from hil.messages import Event, TrueEdge
from hil.scoring.matching import match
from hil.scoring.metrics import Metrics
from hil.scoring.outcomes import Outcome, outcomes
from hil.scoring.provenance import Provenance
from hil.scoring.result import Verdict
from hil.text import ShortRepr

RESULT_FORMAT = StoredFormat("hil-result", 1, "result", "hil run", "run it again")
RESULT, RESULTS = "result.json", "results.jsonl"
"""The names of one run's result in its folder, and of all in a suite's."""
_USUAL_TOLERANCE = 0.1
_CONTENT = re.compile(r"\S")


@with_config(ConfigDict(allow_inf_nan=False))
@dataclass(frozen=True, repr=False)
class StoredResult(ShortRepr):
    """A result that was read from a file. Its fields are those of a `Result`."""

    scenario: str
    seed: int
    verdict: Verdict
    error: str | None
    notes: tuple[str, ...]
    duration: float
    rate: float
    metrics: Metrics
    truth: tuple[TrueEdge, ...]
    events: tuple[Event, ...]
    appliances: dict[str, Metrics] = field(default_factory=dict)
    outcomes: tuple[Outcome, ...] = ()
    signal: str | None = None
    provenance: Provenance = field(default_factory=Provenance)


def read_results(source: Path) -> list[StoredResult]:
    """Return the results in a file of JSON objects, or in a folder that `hil run` kept."""
    adapter, results = TypeAdapter(StoredResult), []
    for path in _files(source) if source.is_dir() else [source]:
        for place, document in _documents(path):
            RESULT_FORMAT.check(place, document)
            with RESULT_FORMAT.validating(place):
                stored = adapter.validate_python(document)
            results.append(stored if "outcomes" in document else _with_outcomes(stored))
    if not results:
        raise InputError(
            f"{source}: holds no result; `hil run --json` prints them, and `hil run --out` keeps them"
        )
    return results


def _files(folder: Path) -> list[Path]:
    """Return the file of the folder's results. The first release had only its scenarios' subfolders."""
    own = [path for path in (folder / RESULTS, folder / RESULT) if path.is_file()]
    # Their times do not tell which is the later, once the folder has been checked out or copied.
    if len(own) > 1 and not all(each in read_results(own[0]) for each in read_results(own[1])):
        raise InputError(f"{folder}: holds the results of two commands; name {own[0]} or {own[1]}")
    return own[:1] or sorted(folder.rglob(RESULT))


def _documents(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield each JSON object with its file and line. They may be indented, or in a list."""
    try:
        with readable(path):
            content = path.read_bytes()
        text, decoder, end, line = content.decode(json.detect_encoding(content)), json.JSONDecoder(), 0, 1
        while start := _CONTENT.search(text, end):
            first = line + text.count("\n", end, start.start())
            value, stop = decoder.raw_decode(text, start.start())
            line, end = line + text.count("\n", end, stop), stop
            yield from ((f"{path}:{first}", each) for each in (value if isinstance(value, list) else [value]))
    except (ValueError, RecursionError) as error:
        place = f"{path}:{error.lineno}" if isinstance(error, json.JSONDecodeError) else path
        raise InputError(f"{place}: is not JSON, or is cut short; `hil run --json` prints results") from error


def _with_outcomes(stored: StoredResult) -> StoredResult:
    """Match a first release's edges again. It kept no tolerance, so the usual one must give its counts."""
    matching = match(stored.truth, stored.events, _USUAL_TOLERANCE)
    counts = {"missed": len(matching.all_missed), "false_alarms": len(matching.all_false_alarms)}
    if not counts.items() <= stored.metrics.items():
        return stored
    return replace(stored, outcomes=outcomes(matching, stored.metrics.get("label_accuracy") is not None))
