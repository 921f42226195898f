"""The one place that reads waveform recordings, whatever their format, as a stream of blocks and gaps."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np

from hil.errors import InputError, in_file, option
from hil.formats.atomic import readable
from hil.formats.in_memory import DataFrame, name_of
from hil.formats.meters.reading import is_table
from hil.formats.suffixes import MARKUP, RECORDINGS, WORKBOOKS
from hil.formats.waveforms.arrays import Recording, channels_of
from hil.formats.waveforms.channels import RecordingLayout
from hil.formats.waveforms.clipping import Limits, at_limit
from hil.formats.waveforms.inspection import Summary, inspect
from hil.formats.waveforms.naming import TRUE_CURRENT
from hil.formats.waveforms.signals import Signals, choose
from hil.messages import LINES, Block, Gap, Integers, TimeSpan

LEAD, TAIL = 10.0, 3.0
"""The seconds read before a time span, to measure the noise, and after it, to decide its last edges."""
AnyRecording = str | Path | Recording | DataFrame


@dataclass(frozen=True)
class OpenRecording:
    """An open recording, which may be read more than once."""

    path: Path
    signals: Signals
    layout: RecordingLayout
    listed_gaps: tuple[Gap, ...]
    listed_clipped: Mapping[str, Integers] | None
    leg_ratio: float | None = None
    """The factor with which the second leg's current is added to the first's, if they are read as one."""
    span: TimeSpan | None = None
    clipped_at: tuple[Limits | None, ...] = (None,) * len(LINES)
    """The amperes at which each line's current is known to clip."""

    @property
    def rate(self) -> float:
        return self.signals.rate

    @property
    def duration(self) -> float:
        return self.signals.length / self.rate

    @property
    def phases(self) -> tuple[str, ...]:
        return LINES[: 1 if self.leg_ratio else len(self.signals.currents)]

    def summed(self) -> "OpenRecording":
        """Return a split-phase recording as one line that draws the power of both, and any other as it is."""
        with reading(self.path):
            return replace(self, leg_ratio=self.signals.leg_ratio())

    def between(self, start: float | None, stop: float | None, margin: float) -> "OpenRecording":
        """Return it with only these seconds counting, and only those around them read."""
        if start is None and stop is None:
            return self
        first, last = start or 0.0, self.duration if stop is None else stop
        if not 0 <= first < self.duration:
            raise InputError(
                f"{self.path}: {option('start')} should be from 0 to under its {self.duration:.10g} s"
            )
        if not first < last:
            raise InputError(f"{option('stop')} should come after {first:g} s")
        span = TimeSpan(first, min(last, self.duration), margin)
        lead, end = math.ceil(max(math.floor(first - LEAD), 0) * self.rate), (span.stop + TAIL) * self.rate
        only = range(lead, min(math.ceil(end), self.signals.length))
        return replace(self, signals=replace(self.signals, only=only), span=span)

    def arrays(self) -> Recording:
        """Return the samples that are read, in memory."""
        lines, indices = len(self.phases), self.signals.indices
        samples = np.full((2, lines, len(indices)), np.nan)
        for number, block in enumerate(self.blocks):
            if isinstance(block, Block):
                own = slice(block.start - indices.start, block.stop - indices.start)
                samples[:, number % lines, own] = block.voltage, block.current
        voltage, current = samples if lines > 1 else samples[:, 0]
        return Recording(voltage, current, self.rate, wired_rightly=True)

    def inspected(self) -> tuple["OpenRecording", Summary]:
        """Return it with its clipping levels, and a summary. Each line must be mains of the right sign."""
        with reading(self.path):
            summary, levels = inspect(self.signals, self.layout, self.span)
        understood = summary.understood + ("; legs added up" if self.leg_ratio else "")
        return replace(self, clipped_at=levels), replace(summary, understood=understood)

    @property
    def blocks(self) -> Iterator[Block | Gap]:
        """Each stretch of samples, for one phase after another. What one line lacks is a gap in all."""
        for cause, same in groupby(
            self._pieces(), lambda piece: piece.cause if isinstance(piece, Gap) else None
        ):
            if cause is None:
                yield from same
            else:  # one gap, however the file was cut for reading
                gaps = list(same)
                yield from [Gap(gaps[0].start, gaps[-1].stop, cause)] * len(self.phases)

    def _pieces(self) -> Iterator[Block | Gap]:
        reached, chunks = self.signals.indices.start, self.signals.chunks()
        while True:
            with reading(self.path):
                if (chunk := next(chunks, None)) is None:
                    return
            offset, voltages, currents, _ = chunk
            if offset > reached:
                yield Gap(reached, offset, "the file has no rows there")
            valid = np.all([np.isfinite(each) for each in (*voltages, *currents)], axis=0)
            reached, changes = offset + len(valid), np.flatnonzero(valid[1:] != valid[:-1]) + 1
            for first, last in pairwise([0, *changes.tolist(), len(valid)]):
                start = offset + first
                if valid[first]:
                    blocks = [
                        self._marked(line, Block(start, voltage[first:last], current[first:last]))
                        for line, (voltage, current) in enumerate(zip(voltages, currents, strict=True))
                    ]
                    yield from [_added(self.leg_ratio, *blocks)] if self.leg_ratio else blocks
                else:
                    causes = (gap.cause for gap in self.listed_gaps if gap.start <= start < gap.stop)
                    cause = next(causes, "the file has no values there")
                    yield Gap(start, offset + last, cause)

    def _marked(self, line: int, block: Block) -> Block:
        """Return a line's block with its clipped samples: those that the file lists, or at the limit."""
        if self.listed_clipped is None:
            return replace(block, clipped=block.start + at_limit(block.current, self.clipped_at[line]))
        indices = self.listed_clipped.get(self.signals.currents[line].name, block.clipped)
        return replace(block, clipped=indices).cut(block.start, block.stop)


def _added(ratio: float, first: Block, second: Block) -> Block:
    """Return two legs as one line, which has clipped wherever either has."""
    current = first.current + ratio * second.current
    return replace(first, current=current, clipped=np.union1d(first.clipped, second.clipped))


def has_recording_suffix(path: Path) -> bool:
    """Return whether a file among others is a recording. A workbook there is somebody's notes."""
    return path.suffix.lower() in RECORDINGS.keys() - WORKBOOKS


@contextmanager
def open_recording(
    given: AnyRecording, layout: RecordingLayout, parameter: str = "recording"
) -> Iterator[OpenRecording]:
    """Open a recording of any format. Missing rows and values become gaps, unless they are very few."""
    path = name_of(given, parameter)
    with ExitStack() as stack:
        with _unless_table(given, path, layout), reading(path):
            if isinstance(given, Recording | DataFrame):
                channels = channels_of(given)
            elif module := RECORDINGS.get(path.suffix.lower()):
                path.open("rb").close()  # the libraries word this failure badly
                channels = stack.enter_context(import_module(f"{__package__}.{module}").open_channels(path))
            else:
                raise InputError(f"a recording's name should end in one of {', '.join(RECORDINGS)}")
            if any(name.startswith(TRUE_CURRENT) for name in channels.samples):
                channels = replace(channels, wired_rightly=True)
            signals = choose(channels, layout)
        if channels.wired_rightly and layout == RecordingLayout(current=layout.current):
            layout = replace(layout, negative="export")
        yield OpenRecording(path, signals, layout, channels.gaps, channels.clipped)


@contextmanager
def _unless_table(given: AnyRecording, path: Path, layout: RecordingLayout) -> Iterator[None]:
    """Say that a refused recording is a meter table, or half of a pair. With options, its own fault stays."""
    try:
        yield
    except InputError as error:
        settings = path.with_suffix(".CFG" if path.suffix.isupper() else ".cfg") if path.suffix else path
        if path.suffix.lower() == ".dat" and settings.is_file():
            raise InputError(f"{error}\nIf it is a COMTRADE recording, give {settings}") from error
        opens = isinstance(given, DataFrame) or (path.exists() and path.suffix.lower() not in MARKUP)
        if not (opens and is_table(given)):
            raise
        raise InputError(
            f"{path}: is read as a meter table, not as waveforms of voltage and current; `hil train` "
            "learns the appliances of its submeters, and `hil detect` finds loads without any"
            + f"\n{error}"
            * (layout != RecordingLayout())
        ) from error


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever the block raises into an `InputError` that names the recording."""
    try:
        with readable(path), in_file(path):
            yield
    except InputError:
        raise
    except Exception as error:  # the formats' libraries raise all sorts on a damaged file
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: is damaged, or is no {path.suffix} recording: {cause}") from error
