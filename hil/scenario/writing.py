"""A scenario as the file that a person would have written."""

import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from hil.formats.bundled import bundled
from hil.pipeline.settings import PipelineSettings
from hil.scenario.loading import Scenario
from hil.scenario.schema import Appliance, Step
from hil.scoring.metrics import Limit, split_name


def scenario_text(scenario: Scenario, folder: Path | None = None) -> str:
    """Return a scenario as YAML for a file in `folder`. Without one, its models' paths are absolute."""
    settings = scenario.settings
    kept = {"time_of_day", "mains", "sensor", "tolerance", "rehearsals", "training_days"}
    given = settings.model_dump(mode="json", exclude_unset=True, include=kept)
    usual = settings.trained_on
    keys = {
        "seed": settings.seed,
        "duration": scenario.duration,
        **{key: _inline(value) for key, value in given.items()},
        "pipeline": _inline(dict(_pipeline(settings.pipeline))),
        "appliances": {
            name: _appliance(each, scenario.folder, folder) for name, each in settings.appliances.items()
        },
        "unmetered": _inline(settings.unmetered),
        "trained_on": {"duration": _inline(usual.duration), "steps": _steps(usual.steps)} if usual else {},
        "steps": _steps(settings.steps),
        "faults": [_inline(fault.model_dump(exclude_unset=True)) for fault in settings.faults],
        "expect": _expectations(settings.expect),
    }
    yaml, text = YAML(), io.StringIO()
    yaml.indent(sequence=4, offset=2)
    yaml.width = sys.maxsize
    yaml.dump({key: value for key, value in keys.items() if value not in ({}, [])}, text)
    return text.getvalue()


def _appliance(appliance: Appliance, source: Path, folder: Path | None) -> object:
    keys = appliance.model_dump(exclude_unset=True)
    if isinstance(appliance.model, dict):
        return _inline(keys)
    keys["model"] = _model(appliance.model, source, folder)
    return _inline(keys) if len(keys) > 1 else keys["model"]


def _steps(steps: Iterable[Step]) -> list[object]:
    return [_inline(step.model_dump(mode="json", exclude_unset=True)) for step in steps]


def _expectations(limits: Mapping[str, Limit]) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    for name, limit in limits.items():
        appliance, metric = split_name(name)
        section = keys.setdefault("appliances", {}).setdefault(appliance, {}) if appliance else keys
        section[metric] = _inline(limit.model_dump(exclude_none=True))
    return keys


def _pipeline(pipeline: PipelineSettings) -> Iterator[tuple[str, object]]:
    """Yield the keys of `pipeline`. It names every plug-in step, so that a forgotten `--plugin` shows."""
    for choice in (pipeline.detector, pipeline.identifier, pipeline.disaggregator):
        if choice.model_extra:
            yield choice.role, choice.model_dump()
        elif choice.plugin or choice.role in pipeline.model_fields_set:
            yield choice.role, choice.name
    if pipeline.filters:
        yield "filters", {name: choice.model_extra for name, choice in pipeline.filters.items()}
    if pipeline.sinks:
        yield "sinks", {name: choice.model_extra for name, choice in pipeline.sinks.items()}


def _model(model: str, source: Path, folder: Path | None) -> str:
    if model in bundled("appliance_models"):
        return model
    path = (source / model).resolve()
    with suppress(ValueError):  # on another drive, it stays absolute
        path = Path(os.path.relpath(path, folder)) if folder else path
    return path.as_posix() if len(path.parts) > 1 else f"./{path}"


def _inline(value: object) -> object:
    """Return a value that YAML writes briefly: a mapping or a list on one line, and 2 for 2.0."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, dict | list):
        return value
    brief = (
        CommentedMap({key: _inline(inner) for key, inner in value.items()})
        if isinstance(value, dict)
        else CommentedSeq(map(_inline, value))
    )
    brief.fa.set_flow_style()
    return brief
