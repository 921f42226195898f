"""The arguments that several functions share, and their checks."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypedDict, get_args

from pydantic import ValidationError

from hil.errors import InputError, option
from hil.formats.document import with_value
from hil.formats.home_model import StoredHome, read_home_model
from hil.formats.library import read_library
from hil.formats.meters.layout import DateOrder, Negative, TableLayout, Unit
from hil.formats.validation_messages import explain
from hil.formats.waveforms.channels import RecordingLayout
from hil.nilm.identify.library import Library
from hil.pipeline.plugins import finding
from hil.pipeline.plugins.source import Plugin
from hil.pipeline.registry import NONE
from hil.pipeline.settings import PipelineSettings
from hil.protocols import Sink
from hil.text import unknown

Plugins = str | Path | type | Iterable[str | Path | type] | None
"""Python files of classes, programs, or classes."""
_CHOICES = {"unit": get_args(Unit), "date_order": get_args(DateOrder), "negative": get_args(Negative)}


class _FileOptions(TypedDict, total=False):
    current: str | None
    negative: Negative | None


class RecordingOptions(_FileOptions, total=False):
    """The keywords that say how to read a recording, where the file does not."""

    rate: float | None
    voltage: str | None
    voltage_scale: float | None
    current_scale: float | None


class TableOptions(_FileOptions, total=False):
    """The keywords that say how to read a meter table. Several columns are a list, or a text with commas."""

    mains: str | Iterable[str] | None
    appliances: str | Iterable[str] | None
    unit: Unit | None
    timezone: str | None
    date_order: DateOrder | None
    missing: float | str | Iterable[float] | None


class FileOptions(RecordingOptions, TableOptions, total=False):
    """The keywords for a file that may be either."""


def several(given: str | Path | Iterable[Any]) -> list[Any]:
    return [given] if isinstance(given, str | Path) else list(given)


def listed_plugins(plugin: Plugins) -> list[str | Path | type]:
    """Return the plug-ins as a list, which can be read more than once."""
    given = several(plugin) if isinstance(plugin, Iterable) else [plugin]
    return [each for each in given if each is not None]


def offering(plugin: Plugins) -> AbstractContextManager[tuple[Plugin, ...]]:
    """Return the context in which settings may name these plug-ins."""
    return finding.offering(listed_plugins(plugin))


def as_library(source: str | Path | Library | None) -> Library | None:
    return source if isinstance(source, Library | None) else read_library(Path(source))


def as_home(parameter: str, source: object, plugins: Iterable[Plugin]) -> StoredHome:
    """Return a trained model, with the plug-in that runs it if it is not ours."""
    if isinstance(source, StoredHome | str | Path):
        return (source if isinstance(source, StoredHome) else read_home_model(Path(source))).run_by(*plugins)
    raise InputError(
        f"{option(parameter)} should be the path of a trained model, or the `model` of what `hil.train` "
        f"returns, not a {type(source).__name__}"
    )


def as_sinks(sinks: Iterable[Sink]) -> list[Sink]:
    given = list(sinks) if isinstance(sinks, Iterable) else [sinks]
    if strays := [each for each in given if not isinstance(each, Sink)]:
        raise InputError(f"`sinks` takes instances of subclasses of hil.Sink, not {strays[0]!r}")
    return given


def only(condition: str, holds: bool, **options: object) -> None:
    """Refuse any of these options that is given although the condition does not hold."""
    for name, value in options.items():
        if value is not None and not holds:
            raise InputError(f"{option(name)} goes only {condition}")


def dry_failures(rig: object, dry_run: bool, fail: str | Iterable[str]) -> list[str]:
    """Return what the virtual bench is told to do wrong, having refused it where there is no such bench."""
    failures = list(map(str, several(fail)))
    only(f"with {option('rig')}", rig is not None, dry_run=dry_run or None)
    only(f"with {option('dry_run')}", dry_run, fail=failures or None)
    return failures


def refuse_other_detector(pipeline: PipelineSettings, outside: str) -> None:
    """Refuse a chosen detector whose place an `outside` one would take."""
    if (chosen := pipeline.detector).plugin or chosen.is_truth:
        other = chosen.plugin or f"detector {chosen.name}"
        raise InputError(f"{outside} takes the place of the {other}; give only one of them")


def refuse_rigs_broker(name: str, url: str | None, dry_run: bool) -> None:
    """Refuse a bare topic in a dry run, as it would lead to the rig file's broker."""
    if dry_run and url and "://" not in url:
        raise InputError(f"a dry run leaves the rig's broker alone: give {option(name)} as mqtt://HOST/TOPIC")


def recording_layout(path: str | Path, options: Mapping[str, object]) -> RecordingLayout:
    return RecordingLayout(**_given(path, "a recording", options, RecordingOptions.__annotations__))


def table_layout(path: str | Path, options: Mapping[str, object]) -> TableLayout:
    given = _given(path, "a meter table", options, TableOptions.__annotations__)
    for key, value in given.items():
        if key in ("mains", "appliances"):
            given[key] = tuple(
                map(str.strip, value.split(",")) if isinstance(value, str) else map(str, value)
            )
        elif key == "missing":
            codes = value.split(",") if isinstance(value, str) else value
            try:
                given[key] = tuple(map(float, codes if isinstance(codes, Iterable) else [codes]))
            except (TypeError, ValueError):
                raise InputError(f"{option(key)} takes numbers, as in 65535,-9999, not {value!r}") from None
        elif key in _CHOICES:
            spellings = {choice.casefold(): choice for choice in _CHOICES[key]}
            if value.casefold() not in spellings:
                raise InputError(unknown(option(key), value, _CHOICES[key]))
            given[key] = spellings[value.casefold()]
    return TableLayout(**given)


def _given(path: str | Path, kind: str, options: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in options.items() if value is not None}
    if strays := [option(key) for key in given if key not in own]:
        raise InputError(f"{path}: is read as {kind}, which takes no {' or '.join(strays)}")
    return given


def choose_pipeline(
    detector: str | None,
    identifier: str | None,
    overrides: Mapping[str, object],
    *,
    triggered: bool,
    naming: bool,
    meter: bool = False,
    labelled: bool = False,
) -> PipelineSettings:
    """Return the algorithms for a stream that has no scenario. A choice that could have no effect is refused.

    `overrides` has a scenario's dotted keys. `naming` says that there is a library, and `labelled` truth.
    `meter` says that a trained model reads a smart meter.
    """
    names = {"detector": detector, "identifier": identifier}
    chosen: dict[str, Any] = {role: {} if name is None else {"name": name} for role, name in names.items()}
    for key, value in overrides.items():
        match key.split("."):
            case ["pipeline", "filters" | "sinks", *_] as place:
                try:
                    chosen = with_value(chosen, tuple(place[1:]), value)
                except (LookupError, TypeError):
                    raise InputError(f"{option('set', key)}: the pipeline has no such place") from None
                continue
            case ["pipeline", role, setting] if role in names:
                chosen[role][setting] = value
            case ["pipeline", role] if role in names:
                chosen[role] |= value if isinstance(value, dict) else {"name": value}
            case _:
                raise InputError(
                    f"{option('set', key)}: a recording takes only pipeline.detector.SETTING and "
                    "pipeline.identifier.SETTING, or those of filters and sinks; `hil list` shows the "
                    "settings"
                )
        if names[role] not in (None, chosen[role].get("name")):
            raise InputError(f"{option('set', key)}: contradicts {option(role, names[role])}")
    try:
        settings = PipelineSettings.model_validate(chosen | {"disaggregator": NONE})
    except ValidationError as error:
        mistakes = explain(error.errors(), PipelineSettings)
        lines = (f"{'.'.join(map(str, ('pipeline', *place)))}: {message}" for place, message in mistakes)
        raise InputError("\n".join(lines)) from error
    if settings.detector.is_none:
        raise InputError("a recording needs a detector; `hil list` shows them")
    if settings.detector.is_truth and not labelled:
        raise InputError(
            f"the detector {settings.detector.name} needs the truth ahead of the samples: a simulation, or a "
            f"recording with {option('truth')}"
        )
    if triggered and (chosen["detector"] or settings.detector.plugin):
        raise InputError(f"{option('triggered')} takes the detector's place, so none can be chosen or set")
    if chosen["identifier"] and not (naming or settings.identifier.is_none):
        raise InputError(f"an identifier runs only in `hil detect` with {option('library')}")
    unused = settings.disaggregator.passed_over + (() if naming else tuple(finding.offered("identifier")))
    if unused and not (meter or settings.detector.plugin or (naming and settings.identifier.plugin)):
        raise InputError(
            f"{', '.join(unused)} would not run: an identifier needs {option('library')}, and a "
            f"disaggregator `hil run`, or at a smart meter's rate {option('model')}"
        )
    return settings
