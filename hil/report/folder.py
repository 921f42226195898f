"""The folder that keeps a run: enough to inspect it, and to put its signal through a monitor again."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain, repeat
from os import PathLike
from pathlib import Path

from hil.errors import InputError, RigError, option
from hil.experiments.suite import PlannedRun
from hil.formats.atomic import replacing, replacing_together, writing
from hil.formats.home_model import write_home_model
from hil.formats.labels import write_labels
from hil.formats.library import write_library
from hil.formats.meters.writing import write_table
from hil.formats.outputs import OutputFolder, digest, is_same_file, spare_inputs
from hil.formats.waveforms.run_messages import Ending, Record, Recorded, RunHeader
from hil.formats.waveforms.runs import RECORDING, SIMULATED, protect, write_recording
from hil.report.html.runs import write_run
from hil.report.records import result_json
from hil.scoring.result import Result
from hil.scoring.stored import RESULT, RESULT_FORMAT, RESULTS

_LABELS, _REPORT = "labels.csv", "report.html"
_LIBRARY, TABLE, MODEL = "library.json", "table.csv", "model.json"
_FOLDER = OutputFolder(RESULT, RESULT_FORMAT.kind)


def check_free(folder: Path, meter: bool) -> None:
    """Refuse a folder in which a run, of waveforms or a smart `meter`, would replace what is not its own."""
    protect(folder / RECORDING)
    if _holds_meters_answers(folder / RESULT):
        raise InputError(
            f"{folder / RESULT}: holds a physical meter's answers, and is never overwritten; "
            f"choose another {option('out')}"
        )
    _FOLDER.claim(folder, (_LABELS, _REPORT, *((TABLE, MODEL) if meter else (_LIBRARY,))))
    if not meter and (folder / RECORDING).exists():
        SIMULATED.claim(folder / RECORDING)


def _holds_meters_answers(path: Path) -> bool:
    """Return whether a result is of an analogue output, whose recording has only what was played."""
    try:
        result = json.loads(path.read_bytes())
        answered = result["events"] or result["verdict"] != "error"
        return bool(answered and not (result["rig"]["dry_run"] or result["rig"]["switches"]))
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return False


def listing_results(out: Path | None, runs: Sequence[PlannedRun]) -> Callable[[Result], None]:
    """Check the runs' folders, and return a function that adds a result to the list in a suite's `out`.

    The list tells this suite's runs from those that an earlier one left in the folder.
    """
    for run in runs:
        if run.folder:
            check_free(run.folder, meter=bool(run.scenario.settings.sensor.period))
    if out is None or [run.folder for run in runs] == [out]:
        return lambda result: None
    path, modes = out / RESULTS, chain("w", repeat("a"))
    if out.is_dir():
        RESULT_FORMAT.kind.claim(path)

    def add(result: Result) -> None:
        with writing(path):
            out.mkdir(parents=True, exist_ok=True)
            with path.open(next(modes), encoding="utf-8") as file:
                file.write(result_json(result) + "\n")

    return add


def replays_itself(folder: Path, replay: object, truth: object) -> bool:
    """Return whether a run reads the recording in its own folder. Refuse one that reads its labels there."""
    spare_inputs(folder / _LABELS, {"truth": truth})
    given = Path(replay) if isinstance(replay, str | PathLike) else None
    return is_same_file(folder / RECORDING, given / RECORDING if given and given.is_dir() else given)


def keep(
    folder: Path, header: RunHeader | None, play: Callable[[Record], Result], recorded: bool = True
) -> Result:
    """Play a run, and keep it. A smart meter's has no `header`, and gets a table in place of a recording.

    An earlier run stays whole until this one is, or until a rig has measured something. Unless the run is
    `recorded`, any recording in the folder stays as it is.
    """
    check_free(folder, meter=header is None)
    earlier = _FOLDER.digests(folder) or {}
    with _drafting(folder) as drafts, _recording(folder, header if recorded else None) as record:
        result = play(record)
        record(Ending(result.error, result.notes))
        if header:
            write_library(drafts / _LIBRARY, result.library)
        if days := result.household:
            submeters = dict(zip(days.appliances, days.watts.T, strict=True))
            write_table(drafts / TABLE, days.mains.time, {"mains": days.mains.watts, **submeters})
        if result.home:
            write_home_model(drafts / MODEL, result.home)
        # The other kind of run writes these. They may be the user's own, so they stay.
        others = (TABLE, MODEL) if header and recorded else (RECORDING, _LIBRARY, TABLE, MODEL)
        if strays := [name for name in others if (folder / name).exists() and not (drafts / name).exists()]:
            result = replace(
                result, notes=(*result.notes, f"Not from this run, in {folder}: {', '.join(strays)}.")
            )
        write_labels(
            drafts / _LABELS, sorted([*result.truth, *result.unscored], key=lambda edge: edge.earliest)
        )
        write_run(drafts / _REPORT, result)
        files = earlier | {draft.name: digest(draft) for draft in sorted(drafts.iterdir())}
        with replacing(drafts / RESULT) as temporary:
            temporary.write_text(result_json(result, files) + "\n", encoding="utf-8")
    return result


def keep_from_rig(
    folder: Path, header: RunHeader | None, play: Callable[[Record], Result], recorded: bool = True
) -> Result:
    """Do what `keep` does. Once a rig has started, a failed write is a `RigError` instead."""
    result = None

    def playing(record: Record) -> Result:
        def recording(message: Recorded) -> None:
            try:
                record(message)
            except InputError as failure:
                raise RigError(str(failure)) from failure

        nonlocal result
        result = play(recording)
        return result

    try:
        return keep(folder, header, playing, recorded)
    except (Exception, KeyboardInterrupt) as failure:
        # Neither a full disk nor Ctrl-C may hide a rig's error, which may say that a heater is still on.
        if result and (result.error or isinstance(failure, InputError)):
            raise RigError(f"{failure}\n{result.error or ''}".strip()) from failure
        raise


@contextmanager
def _recording(folder: Path, header: RunHeader | None) -> Iterator[Record]:
    if header is None:
        yield lambda message: None
        return
    outdated = [folder / name for name in (RESULT, _LABELS, _LIBRARY, _REPORT)]
    with write_recording(folder / RECORDING, header.rate, outdated) as record:
        record(header)
        yield record


@contextmanager
def _drafting(folder: Path) -> Iterator[Path]:
    """Yield a folder for the run's new files. A run that is refused leaves no empty folder."""
    with writing(folder):
        new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
    try:
        with replacing_together(folder, RESULT) as drafts:
            yield drafts
    except BaseException:
        if new:
            with suppress(OSError):
                folder.rmdir()
        raise
