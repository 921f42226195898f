"""The folder that keeps a run: enough to inspect it, and to put its signal through a monitor again."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from hil.bench.result import Result
from hil.bench.runs.play import Record
from hil.files.atomic import replacing, replacing_together, writing
from hil.files.labels import write_labels
from hil.files.library import write_library
from hil.files.outputs import OutputFolder, OutputKind, digest
from hil.files.recordings.runs import RECORDING, SIMULATED, Ending, Script, protect, write_recording
from hil.report.html.runs import write_run
from hil.report.records import result_json

_RESULT, _LABELS, _REPORT = "result.json", "labels.csv", "report.html"
_LIBRARY, _TABLE, _MODEL = "library.json", "table.csv", "model.json"
_FOLDER = OutputFolder(_RESULT, OutputKind.of_json("a result of `hil run`", "hil-result"))


def check_free(folder: Path, meter: bool) -> None:
    """Refuse a folder in which a run, of waveforms or a smart `meter`, would replace what is not its own."""
    protect(folder / RECORDING)
    _FOLDER.claim(folder, (_LABELS, _REPORT, *((_TABLE, _MODEL) if meter else (_LIBRARY,))))
    if not meter and (folder / RECORDING).exists():
        SIMULATED.claim(folder / RECORDING)


def keep(folder: Path, script: Script, play: Callable[[Record], Result]) -> Result:
    """An earlier run stays whole until this one is, or until a rig has measured something."""
    check_free(folder, meter=False)
    earlier = _FOLDER.digests(folder)
    outdated = [folder / name for name in (_RESULT, _LABELS, _LIBRARY, _REPORT)]
    with _drafting(folder) as drafts, write_recording(folder / RECORDING, script.rate, outdated) as record:
        record(script)
        result = play(record)
        record(Ending(result.error, result.notes))
        write_library(drafts / _LIBRARY, result.library)
        return _conclude(drafts, _noting_strays(result, folder, (_TABLE, _MODEL)), earlier)


def keep_days(folder: Path, play: Callable[[], Result]) -> Result:
    """A smart meter's run. Its table and model are what `hil train` and `hil disaggregate` read."""
    from hil.files.home_model import write_home_model
    from hil.files.tables.writing import write_table

    check_free(folder, meter=True)
    with _drafting(folder) as drafts:
        result = play()
        if days := result.household:
            submeters = dict(zip(days.appliances, days.watts.T, strict=True))
            write_table(drafts / _TABLE, days.mains.time, {"mains": days.mains.watts, **submeters})
        if result.home:
            write_home_model(drafts / _MODEL, result.home)
        unwritten = (name for name in (RECORDING, _LIBRARY, _TABLE, _MODEL) if not (drafts / name).exists())
        return _conclude(drafts, _noting_strays(result, folder, unwritten), _FOLDER.digests(folder))


@contextmanager
def _drafting(folder: Path) -> Iterator[Path]:
    """A run that is refused leaves no empty folder."""
    with writing(folder):
        new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
    try:
        with replacing_together(folder, _RESULT) as drafts:
            yield drafts
    except BaseException:
        if new:
            with suppress(OSError):
                folder.rmdir()
        raise


def _noting_strays(result: Result, folder: Path, names: Iterable[str]) -> Result:
    """Another kind of run writes these. They may be the user's own, so they stay."""
    if strays := [name for name in names if (folder / name).exists()]:
        return replace(result, notes=(*result.notes, f"Not from this run, in {folder}: {', '.join(strays)}."))
    return result


def _conclude(drafts: Path, result: Result, earlier: dict[str, str] | None) -> Result:
    write_labels(drafts / _LABELS, result.truth)
    write_run(drafts / _REPORT, result)
    files = (earlier or {}) | {draft.name: digest(draft) for draft in sorted(drafts.iterdir())}
    with replacing(drafts / _RESULT) as temporary:
        temporary.write_text(result_json(result, files) + "\n", encoding="utf-8")
    return result
