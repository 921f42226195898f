"""Fitting an appliance model to a recording."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from hil.api.arguments import RecordingOptions, recording_layout
from hil.api.recordings import play_recording
from hil.errors import InputError, in_file
from hil.fitting.model_file import LONGEST_RECORDING, FittedModel, check_target, fit_model
from hil.fitting.switching import find_switching
from hil.formats.atomic import replacing
from hil.formats.waveforms.reading import open_recording
from hil.pipeline.chain import Pipeline
from hil.pipeline.settings import PipelineSettings
from hil.sinks.collectors import FrameCollector


def fit(
    recording: str | Path,
    *,
    out: str | Path | None = None,
    triggered: bool = False,
    **layout: Unpack[RecordingOptions],
) -> FittedModel:
    """Return an appliance model that is fitted to one recorded switching, and write it to `out`."""
    path, collector = Path(recording), FrameCollector(lambda frame: replace(frame, samples=None))
    with open_recording(path, recording_layout(path, layout)) as opened:
        if out is not None:
            check_target(path, Path(out))
        if opened.duration > LONGEST_RECORDING:
            raise InputError(
                f"{path}: is longer than {LONGEST_RECORDING // 60} minutes; cut out one switching"
            )
        summary = opened.inspect()
        play_recording(path, opened, [], Pipeline(PipelineSettings()), [collector])
    with in_file(path):
        fitted = fit_model(path, summary, find_switching(collector.frames, triggered))
    if out is not None:
        with replacing(Path(out)) as temporary:
            temporary.write_text(fitted.text, encoding="utf-8", newline="\n")
    return fitted
