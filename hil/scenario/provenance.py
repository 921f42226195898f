"""The provenance of a scenario as it is loaded."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from pydantic_core import to_jsonable_python

from hil.formats.bundled import bundled
from hil.formats.yaml_text import YamlMistake, parse_yaml
from hil.pipeline.plugins.files import digest_of
from hil.pipeline.settings import Choice, PipelineSettings
from hil.scoring.provenance import Algorithm, Provenance


def provenance_of(
    path: Path | None, pipeline: PipelineSettings, overrides: Mapping[str, object]
) -> Provenance:
    """Return the provenance of a scenario's file, if it has one. The caller adds the plug-ins' paths."""
    changed = {key: _as_data(value) for key, value in overrides.items() if key != "seed"}
    source = next((name for name, own in bundled("scenarios").items() if own == path), path and str(path))
    algorithms = tuple(map(_algorithm, pipeline.choices))
    played = Provenance(_version(), algorithms, changed, (source,) if source else None)
    return played.with_options(set=[f"{key}={_as_yaml(value)}" for key, value in changed.items()])


@cache
def _version() -> str:
    return version("nilm-hil")


def _algorithm(choice: Choice) -> Algorithm:
    plugin = choice.plugin
    origin = (str(plugin.source), digest_of(plugin)) if plugin else ()
    settings = {key: _as_data(value) for key, value in (choice.model_extra or {}).items()}
    return Algorithm(choice.role, choice.name, settings, *origin)


def _as_data(value: object) -> object:
    """Return a value as JSON holds it. From Python, a setting may be an array or any object."""
    return to_jsonable_python(
        value, fallback=lambda own: own.tolist() if hasattr(own, "tolist") else repr(own)
    )


def _as_yaml(value: object) -> str:
    """Return a value as `set` takes it, with quotes only where a text needs them."""
    with suppress(YamlMistake):
        if isinstance(value, str) and parse_yaml(value)[1] == value:
            return value
    return json.dumps(value, ensure_ascii=False)
