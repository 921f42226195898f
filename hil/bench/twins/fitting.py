"""From a recording to a model file, and how well it matches."""

import io
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from hil.bench.twins.likeness import Likeness, compare
from hil.bench.twins.switching import Recorded, find_switching
from hil.bench.twins.tracing import Keys, Unrest, rounded, steady_part, trace
from hil.errors import InputError
from hil.files.atomic import replacing
from hil.files.outputs import OutputKind
from hil.files.recordings.reading import Layout, Summary, open_recording
from hil.sim.model import ApplianceModel, Variation

LONGEST = 1800
"""Seconds of recording."""

_FITTED_MODEL = OutputKind("a model from `hil fit`", rb"description: [^\n]* W appliance, fitted to ")
_LONG_DELAY = 5  # seconds after which a stage may as well be another appliance
_UNSETTLED = 0.03  # change of power from the last quarter but one to the last


@dataclass(frozen=True)
class Twin:
    """A fitted model, and its likeness to the recording."""

    recording: Path
    summary: Summary
    model: ApplianceModel
    text: str
    """The model's YAML."""
    stages: list[Likeness]
    standing_watts: float
    """The load that ran beside the appliance, and is left out."""
    notes: list[str]

    @property
    def poor(self) -> bool:
        return any(stage.poor for stage in self.stages)


def fit(path: Path, out: Path | None, layout: Layout, triggered: bool) -> Twin:
    with open_recording(path, layout) as recording:
        if out is not None:
            _check_target(path, out)
        if recording.duration > LONGEST:
            raise InputError(f"{path}: is longer than {LONGEST // 60} minutes; cut out one switching")
        summary = recording.inspect()
        try:
            recorded = find_switching(recording.blocks, recording.rate, triggered)
        except InputError as error:
            raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from error
    keys, unrests = _describe(path.name, recorded)
    try:
        model = ApplianceModel.model_validate(keys)
    except ValidationError as error:
        raise InputError(f"{path}: draws more than a model can hold; see --current-scale") from error
    likeness = compare(model, recorded, unrests)
    twin = Twin(
        path, summary, model, _yaml(keys), likeness, recorded.standing_watts, _notes(recorded, unrests)
    )
    if out is not None:
        with replacing(out) as temporary:
            temporary.write_text(twin.text, encoding="utf-8", newline="\n")
    return twin


def _check_target(recording: Path, out: Path) -> None:
    if out.exists() and out.samefile(recording):
        raise InputError(f"{out}: is the recording itself; give --out another name")
    if out.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{out}: a model's name should end in .yaml")
    _FITTED_MODEL.claim(out)


def _describe(name: str, recorded: Recorded) -> tuple[Keys, list[Unrest]]:
    volts = round(float(np.clip(np.abs(recorded.stages[-1].cycles.voltage[:, 1]).mean(), 100, 240)))
    circuits: Keys = {}
    stages: list[Keys] = []
    unrests = []
    for number, spell in enumerate(recorded.stages, 1):
        traced, unrest = trace(spell, recorded.before.current, volts)
        names = [f"stage{number}{ending}" for ending in ("", "_start", "_start2")[: len(traced)]]
        circuits |= zip(names, traced, strict=True)
        stages.append({"circuits": names})
        unrests.append(unrest)
    for stage, (previous, spell) in zip(stages[1:], pairwise(recorded.stages), strict=True):
        stage["after"] = rounded(spell.start - previous.start, 3)
    watts = circuits[f"stage{len(stages)}"]["watts"]
    keys: Keys = {
        "description": f"{rounded(watts, 3)} W appliance, fitted to {name}",
        "rated_voltage": volts,
        "circuits": circuits,
        "stages": stages,
    }
    if recorded.shutdown:
        keys["shutdown"] = [{"stage": n, "lasts": rounded(lasts, 3)} for n, lasts in recorded.shutdown]
    # One start cannot show how starts differ, but a load that roams also starts at different levels.
    usual = Variation()
    spread = max(usual.watts, rounded(unrests[-1].restless / 2, 1))
    return keys | {"variation": usual.model_dump() | {"watts": spread}}, unrests


def _yaml(keys: Keys) -> str:
    """One line for each stage, harmonic and course."""

    def inline(mapping: Keys) -> CommentedMap:
        line = CommentedMap(mapping)
        line.fa.set_flow_style()
        return line

    def circuit(own: Keys) -> Keys:
        harmonics = {order: inline(harmonic) for order, harmonic in own.get("harmonics", {}).items()}
        lines = {"harmonics": harmonics, "course": inline(own.get("course", {}))}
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
    return text.getvalue()


def _notes(recorded: Recorded, unrests: list[Unrest]) -> list[str]:
    notes = []
    if recorded.switchings > 1:
        notes.append(f"The recording holds {recorded.switchings} switchings; the twin follows the longest.")
    for number, (previous, spell) in enumerate(pairwise(recorded.stages), 2):
        if (delay := spell.start - previous.start) > _LONG_DELAY:
            notes.append(
                f"Stage {number} comes after {delay:.0f} s. If that was another appliance, record again."
            )
    watts, unrest = recorded.stages[-1].cycles.watts, unrests[-1]
    last = watts[steady_part(len(watts))]
    if len(earlier := watts[-2 * len(last) : -len(last)]):
        allowed = _UNSETTLED + 2 * (unrest.noise + unrest.restless)
        if abs(earlier.mean() - last.mean()) > allowed * abs(last.mean()):
            notes.append(
                "The power had not settled, and the twin stays at its last level. Record for longer."
            )
    return notes
