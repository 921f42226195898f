"""A run's own recording: its samples, and all that it takes to judge them again. See docs/metrics.md."""

import io
import json
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from nptdms import ChannelObject, RootObject, TdmsFile, TdmsWriter
from numpy.typing import ArrayLike, NDArray

from hil.errors import InputError, option
from hil.formats.atomic import replacing, sync, sync_folder, writing
from hil.formats.outputs import OutputKind
from hil.formats.waveforms.run_messages import Ending, Record, Recorded, RunHeader
from hil.formats.waveforms.tdms import FORMAT_VERSION, LISTS_CLIPPED, VERSION_PROPERTY, open_file, opens_with
from hil.messages import (
    LINES,
    READING_PERIOD,
    Block,
    Calibration,
    Cycles,
    Gap,
    StreamInfo,
    TrueEdge,
    Usage,
)
from hil.nilm.identify.evidence import Evidence
from hil.nilm.identify.library import Example, Library

RECORDING = "recording.tdms"
"""The recording's name in the folder that keeps a run."""
SEGMENT_SECONDS = 0.5
"""How long samples wait to be written. A segment for each block would make a long file slow to open."""
SYNC_SECONDS = 1.0
"""How often a rig's recording is forced to the disk, so that a power cut loses little of it."""
SIMULATED = OutputKind("a recording of `hil run`", rb"TDSm.{,124}" + VERSION_PROPERTY.encode())
_CALIBRATION, _HEADER, _ENDING = "hil_calibration", "hil_script", "hil_ending"
_DRY_RUN = "hil_dry_run"
"""Holds a dry run's calibration, so that its recording is never taken for a rig's."""
_USAGE = "usage of "
_UNITS = {"voltage": "V", "current": "A"}
_SIDES = ("before", "after")
_SINCE_VERSION_2 = {"phases": LINES[0], "scored": True, "phase": ""}
"""The columns that version 1 lacks, each with the value that it implied."""


@dataclass(frozen=True)
class RecordedRun:
    """Everything in a run's recording but the samples."""

    header: RunHeader
    calibration: Calibration | None
    library: Library | None
    truth: tuple[TrueEdge, ...]
    usages: Mapping[str, Usage]
    ending: Ending | None


def protect(path: Path) -> None:
    """Refuse to overwrite a rig's recording, which cannot be measured again."""
    with writing(path):
        if path.is_file() and opens_with(path, _CALIBRATION):
            raise InputError(
                f"{path}: was recorded on a rig, and is never overwritten; choose another {option('out')}"
            )


@contextmanager
def write_recording(path: Path, rate: float, outdates: Iterable[Path] = ()) -> Iterator[Record]:
    """Yield a function that appends to the recording.

    A simulation's or a dry run's appears at `path` when the block ends well. A rig's, which a `Calibration`
    marks, appears with its first samples and stays whatever happens. As it appears, what it `outdates` goes.
    """
    protect(path)
    segment = _Segment(rate)
    with suppress(_NothingMeasuredError), _Syncer(path) as syncer, ExitStack() as hidden:
        target = hidden.enter_context(replacing(path))

        def reveal() -> None:
            nonlocal target
            protect(path)
            for stale in outdates:
                stale.unlink(missing_ok=True)
            hidden.close()
            target = path

        def flush() -> None:
            with writing(path):
                with target.open("ab") as file:
                    file.write(segment.take())
                if segment.of_rig and target != path:
                    reveal()
                    syncer.start()
                syncer.check()

        def append(message: Recorded) -> None:
            segment.add(message)
            urgent = segment.of_rig and (target != path or isinstance(message, TrueEdge | Library | Ending))
            if segment.sampled and (urgent or segment.seconds >= SEGMENT_SECONDS):
                flush()

        try:
            yield append
        finally:
            if target == path:
                flush()
        if not segment.sampled:
            protect(path)
            path.unlink(missing_ok=True)  # an older run's
            raise _NothingMeasuredError
        if target != path:
            flush()
            reveal()


class _Syncer(threading.Thread):
    """A thread that syncs a file every `SYNC_SECONDS` and at the end, so that a slow disk delays nobody."""

    def __init__(self, path: Path) -> None:
        super().__init__(name="recording sync", daemon=True)
        self._path, self._ended = path, threading.Event()
        self._failure: OSError | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._ended.set()
        if self.ident is not None:
            self.join()
            if kind is None:
                with writing(self._path):
                    self.check()

    def run(self) -> None:
        try:
            sync_folder(self._path.parent)
            while not self._ended.wait(SYNC_SECONDS):
                sync(self._path)
            sync(self._path)
        except OSError as error:
            self._failure = error

    def check(self) -> None:
        """Raise the error of a sync that failed."""
        if self._failure:
            raise self._failure


class _NothingMeasuredError(Exception):
    """Raised to discard a recording without samples, which would only bar the next run."""


class _Segment:
    """Gathers messages as columns, until they are taken as the next bytes of the file."""

    def __init__(self, rate: float) -> None:
        self.of_rig = self.sampled = False
        self.seconds = 0.0
        self._rate = rate
        self._suffixes = [""]
        self._properties: dict[str, object] = {VERSION_PROPERTY: FORMAT_VERSION}
        self._columns: dict[tuple[str, str], list[NDArray[Any]]] = defaultdict(list)
        self._bytes = io.BytesIO()
        self._writer = TdmsWriter(self._bytes)

    def add(self, message: Recorded) -> None:
        match message:
            case Calibration(rate, settings, dry_run):
                self.of_rig, self._rate = not dry_run, rate
                stated = json.dumps({"rate": rate, "settings": settings}, default=str)
                first = {VERSION_PROPERTY: FORMAT_VERSION, _DRY_RUN if dry_run else _CALIBRATION: stated}
                self._properties = first | self._properties  # where `opens_with` looks
            case StreamInfo():
                self._properties[LISTS_CLIPPED] = message.marks_clipping
                self._suffixes = [f" {line}" for line in message.phases] if message.phases[1:] else [""]
            case RunHeader() | Ending():
                name = _HEADER if isinstance(message, RunHeader) else _ENDING
                self._properties[name] = json.dumps(asdict(message))
            case Block():
                self._add_blocks([message])
            case list():
                self._add_blocks(message)
            case Gap(start, stop, cause):
                nothing = np.full(stop - start, np.nan)
                self._add_blocks([Block(start, nothing, nothing)] * len(self._suffixes))
                self._extend("gaps", start=np.int64(start), stop=np.int64(stop), cause=cause)
            case TrueEdge(earliest, latest, direction, appliance, stage, phases, scored):
                self._extend("truth", earliest=float(earliest), latest=float(latest), direction=direction)
                self._extend("truth", appliance=appliance or "", stage=stage or 0)
                self._extend("truth", phases="+".join(phases), scored=scored)
            case Usage(time, _, appliances, watts, stages):
                for name, own, stage in zip(appliances, watts.T, stages.T, strict=True):
                    self._extend(_USAGE + name, time=time, watts=own.astype(float), stage=stage)
            case Library(examples):
                for example in examples:
                    self._add_example(example)

    def take(self) -> bytes:
        ending = self._properties.pop(_ENDING, None)
        if self._properties:  # apart, so that they come first
            self._writer.write_segment([RootObject(self._properties)])
        if self._columns:
            self._writer.write_segment([self._channel(*name) for name in self._columns])
        if ending:  # last, so that it vouches for all before it
            self._writer.write_segment([RootObject({_ENDING: ending})])
        taken = self._bytes.getvalue()
        self._bytes.seek(0)
        self._bytes.truncate()
        self._properties, self.seconds = {}, 0.0
        self._columns.clear()
        return taken

    def _add_blocks(self, blocks: list[Block]) -> None:
        for suffix, block in zip(self._suffixes, blocks, strict=True):
            self._extend("clipped", **{f"index{suffix}": block.clipped})
            self._extend("samples", **{f"voltage{suffix}": block.voltage, f"current{suffix}": block.current})
        self.sampled = True
        self.seconds += len(blocks[0].voltage) / self._rate

    def _add_example(self, example: Example) -> None:
        """Add an example in full precision, unlike a library file, so that a replay decides the same."""
        evidence = example.evidence
        self._extend("library", appliance=example.appliance, direction=example.direction)
        self._extend("library", before=example.before, after=example.after, watts=float(example.watts))
        self._extend(
            "library", time=float(evidence.time), rate=float(evidence.rate), phase=example.phase or ""
        )
        for side in _SIDES:
            cycles: Cycles = getattr(evidence, side)
            self._extend("library", **{f"cycles {side}": len(cycles)})
            self._extend("library cycles", **{name: getattr(cycles, name) for name in Cycles.__slots__})

    def _extend(self, group: str, **columns: ArrayLike) -> None:
        for name, values in columns.items():
            if np.size(values):
                self._columns[group, name].append(np.ravel(values))

    def _channel(self, group: str, name: str) -> ChannelObject:
        values = np.concatenate(self._columns[group, name])
        if group != "samples":
            return ChannelObject(group, name, values.tolist() if values.dtype.kind == "U" else values)
        timing = {"wf_increment": 1 / self._rate, "wf_start_offset": 0.0}
        return ChannelObject(group, name, values, timing | {"unit_string": _UNITS[name.split()[0]]})


def read_run(path: Path) -> RecordedRun | None:
    """Return what a run recorded beside its samples, or None if no run of a scenario wrote the file."""
    with open_file(path) as file:
        header, calibration, dry, ending = (
            json.loads(file.properties.get(name, "null"))
            for name in (_HEADER, _CALIBRATION, _DRY_RUN, _ENDING)
        )
        if not header:
            return None
        edges = _rows(
            file, "truth", "earliest", "latest", "direction", "appliance", "stage", "phases", "scored"
        )
        truth = (
            TrueEdge(
                a, b, way, name or None, stage or None, tuple(filter(None, lines.split("+"))), bool(scored)
            )
            for a, b, way, name, stage, lines, scored in edges
        )
        usages = {}
        for group in file.groups():
            if (name := group.name.removeprefix(_USAGE)) != group.name:
                time, watts, stages = (group[column][:] for column in ("time", "watts", "stage"))
                usages[name] = Usage(time, READING_PERIOD, (name,), watts[:, None], stages[:, None])
        return RecordedRun(
            RunHeader(**header),
            Calibration(**dry, dry_run=True) if dry else calibration and Calibration(**calibration),
            Library(tuple(_examples(file))) if "library" in file else None,
            tuple(sorted(truth, key=lambda edge: edge.earliest)),
            usages,
            ending and Ending(**ending),
        )


def read_library_of_run(path: Path) -> Library | None:
    """Return the library in a run's recording, without reading its truth, or None if it has none."""
    with open_file(path) as file:
        examples = tuple(_examples(file)) if _HEADER in file.properties and "library" in file else ()
    return Library(examples) if examples else None


def _rows(file: TdmsFile, group: str, *columns: str) -> Iterator[tuple[Any, ...]]:
    """Return a group's rows, as the newest version has them."""
    if group not in file:
        return iter(())
    own, old = file[group], file.properties[VERSION_PROPERTY] == 1
    implied = {name: [value] * len(own[columns[0]]) for name, value in _SINCE_VERSION_2.items() if old}
    return zip(*(implied.get(name) or own[name][:].tolist() for name in columns), strict=True)


def _examples(file: TdmsFile) -> Iterator[Example]:
    columns = {name: file["library cycles"][name][:] for name in Cycles.__slots__}
    for name in _UNITS:
        columns[name] = columns[name].reshape(len(columns["start"]), -1)
    rest = Cycles(**columns)
    names = ("appliance", "direction", "before", "after", "watts", "phase", "time", "rate")
    for *facts, time, rate, before, after in _rows(file, "library", *names, "cycles before", "cycles after"):
        appliance, direction, left, entered, watts, phase = facts
        evidence = Evidence(time, rate, rest[:before], rest[before : before + after])
        yield Example(appliance, direction, left, entered, watts, evidence, phase or None)
        rest = rest[before + after :]
