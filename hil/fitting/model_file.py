"""Turns a recorded switching into a model file, with its goodness of fit."""

import io
import zlib
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from hil.errors import InputError, option
from hil.fitting.circuits import Keys, Variability, fit_circuits, rounded, steady_part
from hil.fitting.goodness_of_fit import StageFit, compare
from hil.fitting.half_cycles import evened
from hil.fitting.switching import RecordedSwitching
from hil.formats import suffixes
from hil.formats.outputs import OutputKind
from hil.formats.waveforms.inspection import Summary
from hil.nilm.identify.library import IDLE_WATTS
from hil.sim.model import ApplianceModel, Variation
from hil.text import ShortRepr

LONGEST_RECORDING = 1800
"""The most seconds of recording that are fitted."""

_CHECKSUM = "# `hil fit` replaces this file only while it is unedited: "
_LONG_DELAY = 5  # seconds after which a stage may as well be another appliance
_UNSETTLED = 0.03  # change of power from the last quarter but one to the last


class _Unedited(OutputKind):
    """A model whose last line is still the checksum of the others, since users are meant to edit it."""

    def describes(self, path: Path) -> bool:
        text = path.read_text(encoding="utf-8", errors="replace") if super().describes(path) else ""
        return text == _with_checksum(text.rpartition(_CHECKSUM)[0])


FITTED_MODEL = _Unedited("an unedited model from `hil fit`", rb"description: ", suffixes.YAML)


@dataclass(frozen=True, repr=False)
class FittedModel(ShortRepr):
    """A fitted model, and its goodness of fit to the recording."""

    recording: Path
    summary: Summary
    model: ApplianceModel
    text: str
    """The model's YAML."""
    stages: list[StageFit]
    standing_watts: float
    """The load that ran beside the appliance, and is left out."""
    notes: list[str]

    @property
    def poor(self) -> bool:
        return any(stage.poor for stage in self.stages)


def fit_model(path: Path, summary: Summary, recorded: RecordedSwitching) -> FittedModel:
    """Return the model of the switching that was found in the recording at `path`."""
    keys, variabilities = _describe(path.name, recorded)
    try:
        model = ApplianceModel.model_validate(keys)
    except ValidationError as error:
        raise InputError(f"draws more than a model can hold; see {option('current_scale')}") from error
    stages, notes = compare(model, recorded, variabilities), _notes(recorded, variabilities)
    return FittedModel(path, summary, model, _yaml(keys), stages, recorded.standing_watts, notes)


def _describe(name: str, recorded: RecordedSwitching) -> tuple[Keys, list[Variability]]:
    volts = round(float(np.clip(np.abs(recorded.stages[-1].cycles.voltage[:, 1]).mean(), 100, 240)))
    circuits: Keys = {}
    stages: list[Keys] = []
    variabilities = []
    for number, segment in enumerate(recorded.stages, 1):
        traced, variability = fit_circuits(segment, recorded.before.current, volts)
        names = [f"stage{number}{ending}" for ending in ("", "_start", "_start2")[: len(traced)]]
        circuits |= zip(names, traced, strict=True)
        stages.append({"circuits": names})
        variabilities.append(variability)
    for stage, (previous, segment) in zip(stages[1:], pairwise(recorded.stages), strict=True):
        stage["after"] = rounded(segment.start - previous.start, 3)
    watts = circuits[f"stage{len(stages)}"]["watts"]
    keys: Keys = {
        "description": f"{rounded(watts, 3)} W appliance, fitted to {name}",
        "rated_voltage": volts,
        "circuits": circuits,
        "stages": stages,
    }
    if recorded.shutdown:
        keys["shutdown"] = [{"stage": n, "lasts": rounded(lasts, 3)} for n, lasts in recorded.shutdown]
    # One start cannot show how starts differ, but a variable load also starts at different levels.
    usual = Variation()
    spread = max(usual.watts, rounded(variabilities[-1].slow / 2, 1))
    return keys | {"variation": usual.model_dump() | {"watts": spread}}, variabilities


def _yaml(keys: Keys) -> str:
    """Return the model as YAML, with one line for each stage, harmonic and course."""

    def inline(mapping: Keys) -> CommentedMap:
        line = CommentedMap(mapping)
        line.fa.set_flow_style()
        return line

    def circuit(own: Keys) -> Keys:
        harmonics = {order: inline(harmonic) for order, harmonic in own.get("harmonics", {}).items()}
        lines: Keys = {"harmonics": harmonics, "course": inline(own.get("course", {}))}
        lines["half_cycles"] = shares = CommentedSeq(own.get("half_cycles", ()))
        shares.fa.set_flow_style()
        return {key: lines.get(key, value) for key, value in own.items()}

    styled = keys | {
        "circuits": {name: circuit(own) for name, own in keys["circuits"].items()},
        "variation": inline(keys["variation"]),
    }
    styled |= {key: list(map(inline, keys[key])) for key in ("stages", "shutdown") if key in keys}
    yaml, text = YAML(), io.StringIO()
    yaml.width = 1000
    yaml.indent(sequence=4, offset=2)
    yaml.dump(styled, text)
    return _with_checksum(text.getvalue())


def _with_checksum(text: str) -> str:
    return f"{text}{_CHECKSUM}{zlib.crc32(text.encode()):08x}\n"


def _notes(recorded: RecordedSwitching, variabilities: list[Variability]) -> list[str]:
    notes = []
    if recorded.switchings > 1:
        notes.append(f"The recording holds {recorded.switchings} switchings; the model follows the longest.")
    for number, (previous, segment) in enumerate(pairwise(recorded.stages), 2):
        if (delay := segment.start - previous.start) > _LONG_DELAY:
            notes.append(
                f"Stage {number} comes after {delay:.0f} s. If that was another appliance, record again."
            )
    variability = variabilities[-1]
    watts = evened(recorded.stages[-1].cycles.watts, variability.repeat)
    last = watts[steady_part(len(watts))]
    if recorded.standing_drift > max(abs(last.mean()) / 2, IDLE_WATTS):
        notes.append("The standing load varies, so these watts are uncertain. Record with it off.")
    if len(earlier := watts[-2 * len(last) : -len(last)]):
        allowed = _UNSETTLED + 2 * (variability.noise + variability.slow)
        if abs(earlier.mean() - last.mean()) > allowed * abs(last.mean()):
            notes.append(
                "The power had not settled, and the model stays at its last level. Record for longer."
            )
    return notes
