"""Saves a time span of a recording as a small one of its own."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hil.errors import InputError, option
from hil.formats.atomic import replacing
from hil.formats.labels import AnyLabels, write_labels
from hil.formats.outputs import OutputKind, spare_inputs
from hil.formats.simulated import claim_labels, labels_beside
from hil.formats.waveforms.naming import CLIP_KEY
from hil.formats.waveforms.reading import OpenRecording
from hil.messages import TrueEdge

MOST_SAMPLES = 20_000_000
_CLIP = OutputKind("a clip of `hil detect`", rb"PK.{28}" + CLIP_KEY.encode(), (".npz",))


def claim_clip(path: Path, recording: OpenRecording, truth: AnyLabels | None) -> None:
    if (samples := len(recording.signals.indices) * len(recording.phases)) > MOST_SAMPLES:
        raise InputError(
            f"{option('save')} takes {MOST_SAMPLES:,} samples, not {samples:,}; shorten the span"
        )
    spare_inputs(path, {"recording": recording.path}, "save")
    _CLIP.claim(path)
    if truth is not None:
        spare_inputs(labels_beside(path), {"truth": truth}, "save")
        claim_labels(path)
    elif labels_beside(path).exists():
        raise InputError(
            f"{labels_beside(path)}: would not fit the new clip; remove it, or choose another name"
        )


def write_clip(path: Path, recording: OpenRecording, truth: Sequence[TrueEdge] | None) -> None:
    """Write the samples that were read, and any labels beside them. Times count from the clip's start."""
    start = recording.signals.indices.start / recording.rate
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **{CLIP_KEY: start, **recording.arrays().signals()}, rate=recording.rate)  # type: ignore[arg-type]
    if truth is not None:
        moved = [replace(each, earliest=each.earliest - start, latest=each.latest - start) for each in truth]
        write_labels(labels_beside(path), moved, with_lines=len(recording.phases) > 1)
