"""Fitting an appliance model to a recording."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Unpack

import numpy as np

from hil.api.arguments import RecordingOptions, recording_layout
from hil.api.checking import checked
from hil.api.recordings import play_recording
from hil.api.teaching import check_triggered
from hil.errors import InputError, in_file, option
from hil.fitting.model_file import FITTED_MODEL, LONGEST_RECORDING, FittedModel, fit_model
from hil.fitting.switching import find_switching
from hil.formats.atomic import replacing
from hil.formats.in_memory import name_of
from hil.formats.outputs import check_out
from hil.formats.waveforms.reading import AnyRecording, OpenRecording, open_recording
from hil.messages import LINES, Cycles, Frame
from hil.nilm.detect.triggered import Triggered
from hil.nilm.identify.evidence import EdgeWindow
from hil.nilm.identify.library import IDLE_WATTS
from hil.nilm.identify.stages import SETTLED_CYCLES, ends_export
from hil.pipeline.chain import Pipeline
from hil.pipeline.settings import PipelineSettings
from hil.sinks.collectors import FrameCollector, Teacher


@checked
def fit(
    recording: AnyRecording,
    *,
    out: str | Path | None = None,
    triggered: bool = False,
    **layout: Unpack[RecordingOptions],
) -> FittedModel:
    """Return an appliance model that is fitted to one recorded switching, and write it to `out`."""
    path = name_of(recording, "recording")
    with open_recording(recording, recording_layout(path, layout)) as opened:
        if out is not None:
            check_out(Path(out), FITTED_MODEL, recording=path)
        if opened.duration > LONGEST_RECORDING:
            raise InputError(
                f"{path}: is longer than {LONGEST_RECORDING // 60} minutes; cut out one switching"
            )
        opened, summary = opened.inspected()
        lines = _switched_lines(opened, triggered)
        notes = [f"It is fitted to {line}, where it switched." for line in lines if len(opened.phases) > 1]
        if len(lines) > 1:
            if len((summed := opened.summed()).phases) > 1:
                *others, last = lines
                raise InputError(
                    f"{path}: {', '.join(others)} and {last} switch, but a model has one line; name "
                    f"one by {option('voltage')} and {option('current')}. For a load on all three, "
                    "a scenario then gives the model `phase: [L1, L2, L3]` and its whole `watts`; one across "
                    "two lines needs a recording of the voltage between them"
                )
            lines, volts = _switched_lines(summed, triggered), f"{2 * summary.volts:.0f}"
            notes = [
                f"It is fitted to both legs, added up. Wire it with `phase: L1-L2, rated_voltage: {volts}`."
            ]
    [frames] = lines.values()
    with in_file(path):
        if triggered:
            check_triggered(chain.from_iterable(map(Triggered().detect, frames)))
        fitted = fit_model(path, summary, find_switching(frames, triggered))
    fitted = replace(fitted, notes=[*notes, *fitted.notes])
    if out is not None:
        with replacing(Path(out)) as temporary:
            temporary.write_text(fitted.text, encoding="utf-8", newline="\n")
    return fitted


def _switched_lines(recording: OpenRecording, triggered: bool) -> dict[str, list[Frame]]:
    """Return the frames of each line on which a load starts, or else of the first. Refuse a generator."""
    collector, teacher = FrameCollector(lambda frame: replace(frame, samples=None)), Teacher()
    play_recording(recording, [], Pipeline(PipelineSettings()), [collector, teacher])
    lines = {line: [each for each in collector.frames if each.phase == line] for line in recording.phases}

    def starts(frame: Frame) -> bool:
        draws = triggered and len(frame.cycles) and frame.cycles.watts.mean() > IDLE_WATTS
        return bool(draws) or any(edge.direction == "on" for edge in frame.edges)

    switched = {line: frames for line, frames in lines.items() if any(map(starts, frames))}
    stops = [next(_generator_stops(frames, teacher.windows[line]), None) for line, frames in switched.items()]
    if stops and None not in stops:
        raise InputError(
            f"{recording.path}: the appliance seems to generate power, as the rise at {stops[0]:.2f} s ends "
            "an export, and only loads can be fitted; for a generator, give `solar_inverter` your own `watts`"
        )
    return switched or {LINES[0]: lines[LINES[0]]}


def _generator_stops(frames: Sequence[Frame], cuts: Iterable[EdgeWindow]) -> Iterator[float]:
    """Yield when an export ends in nothing, or in the standing load with which the recording began."""
    first = next((frame.cycles.watts[:SETTLED_CYCLES] for frame in frames if len(frame.cycles)), [0.0])
    standing = max(float(np.median(first)), 0)

    def less_standing(cycles: Cycles) -> Cycles:
        return replace(cycles, watts=cycles.watts - standing)

    for cut in cuts:
        before, after = cut.evidence.before, cut.evidence.after
        if cut.edge.direction == "on" and len(before) and np.median(before.watts) < -IDLE_WATTS:
            own = replace(cut.evidence, before=less_standing(before), after=less_standing(after))
            if ends_export(cut) or ends_export(replace(cut, evidence=own)):
                yield cut.edge.time
