"""Finds and loads scenarios. A faulty one is refused with all its mistakes."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, count
from pathlib import Path

from pydantic import BaseModel, ValidationError

from hil.errors import ErrorCollector, InputError
from hil.formats.atomic import readable
from hil.formats.bundled import bundled, yaml_files
from hil.formats.document import Document, read_document
from hil.formats.in_memory import name_of
from hil.formats.suffixes import YAML
from hil.formats.waveforms.run_messages import RunHeader
from hil.formats.yaml_text import LARGEST_YAML
from hil.scenario import steps
from hil.scenario.provenance import provenance_of
from hil.scenario.schema import LONGEST_DURATION, MOST_APPLIANCES, Appliance, ScenarioFile, Step
from hil.scenario.validation import check_consistency
from hil.scoring.provenance import Provenance
from hil.sim.behaviour import Switching, longest_programme, longest_transition
from hil.sim.habits import DAY
from hil.sim.model import ApplianceModel
from hil.text import unknown

TAIL = 3.0
"""Seconds that a run without a `duration` lasts beyond its last edge."""
TAIL_READINGS = 3
"""Readings that a smart meter's run without a `duration` lasts beyond its last edge."""
# A recording of version 1 has a digest without these keys, so at their defaults they stay out of it.
_LATER_KEYS = {"phases": 1, "unbalance": 0, "gain_error": 0, "phase_error": 0, "phase": None}
AnyScenario = str | Path | Mapping[str, object]
"""A file, a folder, a bundled name, or a mapping with a file's keys."""


@dataclass(frozen=True)
class Scenario:
    """A scenario that is ready to play: its file's settings, with the models read and the steps unfolded."""

    name: str
    duration: float
    settings: ScenarioFile
    models: Mapping[str, ApplianceModel]
    switchings: Mapping[str, tuple[Switching, ...]]
    provenance: Provenance = field(default_factory=Provenance, compare=False)
    folder: Path = field(default=Path(), compare=False)
    """Where the paths of its models count from."""

    def header(self) -> RunHeader:
        """Return what a recording says of this scenario, by which a replay knows it."""
        conditions = self.settings.model_dump(mode="json", include={"mains", "sensor", "faults"})
        for section in (conditions["mains"], conditions["sensor"], *conditions["faults"]):
            for key, default in _LATER_KEYS.items():
                if section.get(key, ...) == default:
                    del section[key]
        models = {
            name: _digest((_stated(model, "description"), self.settings.appliances[name].phase.lines))
            for name, model in self.models.items()
        }
        seed, rate = self.settings.seed, self.settings.sensor.rate
        digests = self._steps_digest(), _digest(conditions)
        return RunHeader(self.name, seed, rate, self.duration, sorted(self.models), *digests, models)

    def _steps_digest(self) -> str:
        """Return a digest of the steps as written, since the times that are drawn move with the models."""
        settings, facts = self.settings, []
        for action in steps.unfold(enumerate(settings.steps)):
            step = action.step
            times = [round(action.offset + time, 6) for time in (step.at, *(step.stages or ()))]
            own: list[object] = [times, step.turn_on, step.turn_off, step.set, step.watts]
            if drawn := step.drawn:
                names = steps.drawn_appliances(drawn, self.models, settings.running)
                own += [round(action.until, 6), names, _stated(drawn, "until", "appliances"), settings.seed]
                own += [float(settings.start_of_day)] if step.daily else []
            facts.append(repr(own))
        return _digest((sorted(facts), sorted(settings.running)))

    def first_digest(self) -> str:
        """Return the digest of the switchings, as the first release drew them and put them in a header."""
        drawn = steps.switchings(
            steps.unfold(enumerate(self.settings.steps)), self.models, self.settings, going_on=False
        )
        return _digest(
            {
                name: [(round(s.at, 6), s.on, *([] if s.watts is None else [s.watts])) for s in own]
                for name, own in sorted(drawn.items())
            }
        )

    def __repr__(self) -> str:
        return f"<Scenario {self.name}: {self.duration:g} s, seed {self.settings.seed}>"


def _digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _stated(section: BaseModel, *but: str) -> str:
    """Return the keys that are not at their defaults, so that a later release's new key changes no digest."""
    return json.dumps(
        section.model_dump(mode="json", exclude_defaults=True, exclude=set(but)), sort_keys=True
    )


def find_scenarios(source: AnyScenario) -> Sequence[Path | Mapping[str, object]]:
    """Return the files that a file, a folder or a bundled name stands for. A mapping stands for itself."""
    if isinstance(source, Mapping):
        return [source]
    path, names = Path(source), bundled("scenarios")
    if path.is_file():
        return [path]
    if path.is_dir() and (files := [each for each in yaml_files(path) if not _is_model(each)]):
        return files
    if str(source) in names:
        return [names[str(source)]]
    if path.is_dir():
        raise InputError(f"{path}: this folder holds no .yaml file of a scenario")
    if _names_a_file(str(source)):
        raise InputError(f"{path}: no such file or folder")
    raise InputError(unknown("scenario", str(source), names))


def _is_model(path: Path) -> bool:
    with suppress(InputError):
        keys = Document(path).data if b"circuits" in _content(path) else {}
        return "circuits" in keys and "appliances" not in keys
    return False


def passed_over(source: str) -> Iterator[Path]:
    """Yield the scenario files in a folder's own subfolders, which it does not stand for."""
    for folder in sorted(Path(source).glob("[!.]*/")) if os.path.isdir(source) else ():  # noqa: PTH112
        for path in yaml_files(folder):
            with suppress(InputError):
                if b"steps" in _content(path) and not _is_model(path):
                    yield path


def load_scenarios(sources: Iterable[AnyScenario], overrides: Mapping[str, object]) -> list[Scenario]:
    scenarios, mistakes, unnamed = [], ErrorCollector(), count(1)
    for source in sources:
        with mistakes.collecting():
            for path in find_scenarios(source):
                with mistakes.collecting():
                    scenario = load_scenario(path, overrides)
                    # Results are told apart by name.
                    if isinstance(path, Mapping) and not scenario.settings.name and (n := next(unnamed)) > 1:
                        scenario = replace(scenario, name=f"{scenario.name}-{n}")
                    scenarios.append(scenario)
    mistakes.raise_any()
    return scenarios


def load_scenario(source: Path | Mapping[str, object], overrides: Mapping[str, object]) -> Scenario:
    """Read and check one scenario. `overrides` maps dotted keys to the values that replace the file's."""
    document, path = Document(source), source if isinstance(source, Path) else None
    for key, value in overrides.items():
        document.override(key, value, _names(document.data.get("appliances")))
    declared = document.data.get("appliances", False)
    declared = {} if declared is None else declared  # YAML reads a key with nothing under it as null
    declared = {str(name): model for name, model in declared.items()} if isinstance(declared, dict) else None
    if len(declared or {}) > MOST_APPLIANCES:
        document.complain(("appliances",), f"a scenario holds at most {MOST_APPLIANCES} appliances")
        raise document.report()
    settings = document.validate(ScenarioFile, context=declared)
    installed = settings.appliances if settings else _valid_appliances(declared or {})
    models = _read_models(document, installed)
    running = [name for name, appliance in installed.items() if appliance.running]
    actions = _check_steps(document, settings, declared, models, running)
    if settings is None or document.faulty:
        raise document.report()

    scenario = _drawn(settings.name or (path.stem if path else "scenario"), settings, models, actions)
    if scenario.duration > LONGEST_DURATION + DAY:  # a tail may follow the last step
        days = f"{LONGEST_DURATION / DAY:g} days, but its programme may take {scenario.duration / DAY:,.0f}"
        document.complain(("steps",), f"a scenario lasts at most {days}; give it a `duration`")
    for place, message in chain(check_consistency(settings, scenario.duration), _check_training(scenario)):
        document.complain(place, message)
    if document.faulty:
        raise document.report()
    provenance = provenance_of(path, settings.pipeline, overrides)
    return replace(scenario, provenance=provenance, folder=document.path.parent.absolute())


def load_model(source: str | Path | Mapping[str, object] | ApplianceModel) -> tuple[Path, ApplianceModel]:
    """Return the file that a path or a bundled name stands for, and its appliance model."""
    if isinstance(source, Mapping | ApplianceModel):
        own = source if isinstance(source, ApplianceModel) else read_document(source, ApplianceModel)
        return name_of(source, "model"), own
    path, names = Path(source), bundled("appliance_models")
    if not (os.path.isfile(path) or _names_a_file(str(source))):  # noqa: PTH113
        if str(source) not in names:
            raise InputError(unknown("model", str(source), names))
        path = names[str(source)]
    return path, _read_model(path)


def _read_model(path: Path) -> ApplianceModel:
    return _model_of(path, _content(path))


def _content(path: Path) -> bytes:
    """Return a YAML file's bytes, or enough of them to show that it is too large."""
    with readable(path), path.open("rb") as file:
        return file.read(LARGEST_YAML + 1)


@lru_cache(MOST_APPLIANCES)
def _model_of(path: Path, content: bytes) -> ApplianceModel:
    """Return a file's model, which is parsed again only once its `content` has changed."""
    return read_document(path, ApplianceModel)


def reseeded(scenario: Scenario, seed: int) -> Scenario:
    """Return the scenario as if it had been loaded with this seed."""
    settings = scenario.settings.model_copy(update={"seed": seed})
    drawn = _drawn(scenario.name, settings, scenario.models, steps.unfold(enumerate(settings.steps)))
    return replace(drawn, provenance=scenario.provenance, folder=scenario.folder)


def _drawn(name: str, settings: ScenarioFile, models: steps.Models, actions: list[steps.Action]) -> Scenario:
    switchings = steps.switchings(actions, models, settings)
    ends = [action.until for action in actions] + [
        _end(models[appliance], own) for appliance, own in switchings.items() if own
    ]
    period = settings.sensor.period
    duration = settings.duration or max(ends, default=0) + (TAIL_READINGS * period if period else TAIL)
    return Scenario(name, duration, settings, models, switchings)


def _end(model: ApplianceModel, own: Sequence[Switching]) -> float:
    if (last := own[-1]).watts is not None:  # the start before it may still be under way
        moved = last.at + max(circuit.ramp or 0 for circuit in model.circuits.values())
        commands = [each for each in own if each.watts is None]
        return max(moved, _end(model, commands)) if commands else moved
    if last.at < 0:
        return 0.0
    return last.at + max(longest_transition(model, last.on), longest_programme(model) if last.on else 0)


def _names_a_file(source: str) -> bool:
    return Path(source).suffix.lower() in YAML or Path(source).name != source


def _names(declared: object) -> list[str]:
    """Return the names of the appliances and groups in a section that is not yet checked."""
    declared = declared if isinstance(declared, dict) else {}
    groups = [each.get("group") for each in declared.values() if isinstance(each, dict)]
    return list(map(str, [*declared, *groups]))


def _valid_appliances(declared: Mapping[str, object]) -> dict[str, Appliance]:
    """Return the appliances of a faulty file that are valid in themselves, to check their steps."""
    valid = {}
    for name, given in declared.items():
        with suppress(ValidationError):
            valid[name] = Appliance.model_validate(given if isinstance(given, dict) else {"model": given})
    return valid


def _read_models(document: Document, installed: Mapping[str, Appliance]) -> dict[str, ApplianceModel]:
    models, names = {}, bundled("appliance_models")
    for name, appliance in installed.items():
        place = ("appliances", name, "model")
        if isinstance(appliance.model, dict):
            if own := document.validate_part(place, appliance.model, ApplianceModel):
                models[name] = own
            continue
        source = appliance.model.replace("\\", "/")  # as on Windows
        path = document.path.parent / source if _names_a_file(source) else names.get(source)
        if path is None:
            document.complain(place, unknown("model", source, names))
        elif not os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises on a name that is too long)
            document.complain(place, f"there is no file {str(path)!r}")
        else:
            try:
                models[name] = _read_model(path)
            except InputError as error:
                document.include(place, error)
    return {name: _as_installed(document, name, installed[name], model) for name, model in models.items()}


def _as_installed(
    document: Document, name: str, appliance: Appliance, model: ApplianceModel
) -> ApplianceModel:
    if appliance.rated_voltage:
        model = model.model_copy(update={"rated_voltage": appliance.rated_voltage})
    if appliance.watts is None:
        return model
    if appliance.watts * model.watts <= 0:
        wanted = "above 0" if model.watts > 0 else "below 0, since its model generates"
        document.complain(("appliances", name, "watts"), f"should be {wanted}, not {appliance.watts:g}")
        return model
    return model.resized(appliance.watts)


def _check_training(scenario: Scenario) -> steps.Mistakes:
    models, running = scenario.models, scenario.settings.running
    if usual := scenario.settings.trained_on:
        if not (mistakes := list(steps.check_size(usual.steps))):
            actions = steps.unfold(enumerate(usual.steps))
            mistakes += steps.check_each(actions, models, running, usual.duration)
            mistakes += steps.check_order(actions, models, models, running)
        yield from ((("trained_on", *place), message) for place, message in mistakes)


def _check_steps(
    document: Document,
    settings: ScenarioFile | None,
    declared: Mapping[str, object] | None,
    models: steps.Models,
    running: Collection[str],
) -> list[steps.Action]:
    """Unfold and check the steps that are valid in themselves, even if the rest of the file is not."""
    written = document.data.get("steps")
    written = written if isinstance(written, list) else []
    valid = dict(enumerate(settings.steps)) if settings else {}
    for index, step in enumerate([] if settings else written):
        with suppress(ValidationError):
            valid[index] = Step.model_validate(step, context=declared)

    actions: list[steps.Action] = []
    if not (mistakes := list(steps.check_size(valid.values()))):
        actions = steps.unfold(valid.items())
        duration = settings.duration if settings else document.data.get("duration")
        valid_duration = isinstance(duration, int | float) and duration > 0
        mistakes += steps.check_each(actions, models, running, duration if valid_duration else None)
        if declared is not None and len(valid) == len(written):  # or a typo would upset every later step
            mistakes += steps.check_order(actions, declared, models, running)
    for place, message in dict.fromkeys(mistakes):
        document.complain(place, message)
    return actions
