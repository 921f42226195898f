"""A scenario's `pipeline:` key: which algorithms run, with which settings."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from hil.errors import PluginError, option
from hil.pipeline import registry
from hil.pipeline.plugins.finding import installed, offered
from hil.pipeline.plugins.hosts import ask
from hil.pipeline.plugins.source import Plugin
from hil.pipeline.registry import NONE, checked, settings_of
from hil.protocols import Role
from hil.settings import NOT_A_NUMBER, true_for_numbers
from hil.text import plugin_note, unknown


class Choice(BaseModel):
    """An algorithm's name. Every other key is one of its settings."""

    model_config = ConfigDict(frozen=True, extra="allow")
    role: ClassVar[Role]
    other_roles: ClassVar[tuple[Role, ...]] = ()

    name: str = ""
    _plugin: Plugin | None = None
    _passed_over: tuple[str, ...] = ()

    @model_validator(mode="wrap")
    @classmethod
    def _check(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        """Validate a name and its settings. A plug-in that the user gave is its role's default."""
        if not isinstance(given, dict):
            return validate(given)
        ours = [name for role in (cls.role, *cls.other_roles) for name in registry.names(role)]
        plugins, settings = offered(cls.role, *cls.other_roles), dict(given)
        if cls.role == "identifier":  # a program names only its own edges, so it follows the detector
            plugins = {name: each for name, each in plugins.items() if not each.detects_too}
        if len(plugins) > 1 and "name" not in settings:
            way = ("method", "NAME") if cls.role == "method" else ("set", f"pipeline.{cls.role}=NAME")
            raise ValueError(f"choose one of {', '.join(plugins)}, with {option(*way)}")
        name = settings.pop("name", next(iter([*plugins, *ours]), ""))
        plugin = None if name in ours else cls._plugin_named(name, ours)
        if plugin:
            try:
                ask(plugin.source, "check", plugin, settings)
            except PluginError as error:
                raise ValueError(str(error)) from error
        elif settings:
            role = cls._role_of(name)
            fields = None if name == NONE else settings_of(registry.find(role, name), role)
            written, settings = settings, checked(name, fields or {}, settings)
            if place := next(true_for_numbers(written, settings), None):
                raise ValueError(f"{name} setting {place[0]!r} {NOT_A_NUMBER}")
        choice = validate({"name": name, **settings})
        choice._plugin, choice._passed_over = plugin, () if plugin else tuple(plugins)
        return choice

    @classmethod
    def of(cls, plugin: Plugin) -> Self:
        """Return the choice of a plug-in that takes no settings, as when its model is restored."""
        choice = cls.model_construct(name=plugin.name)
        choice._plugin = plugin
        return choice

    @classmethod
    def _plugin_named(cls, name: object, ours: list[str]) -> Plugin:
        roles = cls.role, *cls.other_roles
        plugins = offered(*roles)
        if str(name) not in plugins:
            plugins = installed(*roles) | plugins
        if str(name) not in plugins:
            hint = f" (one of your own needs {option('plugin', 'FILE')})" if not plugins else ""
            raise ValueError(unknown(cls.role, name, [*ours, *plugins]) + hint)
        return plugins[str(name)]

    @classmethod
    def _role_of(cls, name: str) -> Role:
        return next(role for role in (cls.role, *cls.other_roles) if name in registry.names(role))

    @property
    def is_none(self) -> bool:
        return self.name == NONE

    @property
    def plugin(self) -> Plugin | None:
        """The chosen plug-in, or None if the algorithm is ours."""
        return self._plugin

    @property
    def reads_a_meter(self) -> bool:
        return self._plugin.role == "method" if self._plugin else self.name in registry.METHODS

    @property
    def passed_over(self) -> tuple[str, ...]:
        """The plug-ins that were given for this role, if one of ours was named all the same."""
        return self._passed_over

    def build(self, *arguments: object) -> Any:
        return registry.find(self._role_of(self.name), self.name)(*arguments, **(self.model_extra or {}))


class DetectorChoice(Choice):
    role = "detector"

    @property
    def is_truth(self) -> bool:
        """Whether the true edges take a detector's place."""
        return self.name == registry.TRUE_EDGES


class IdentifierChoice(Choice):
    role = "identifier"


class DisaggregatorChoice(Choice):
    role = "disaggregator"
    other_roles = ("method",)  # at a smart meter's rate


class MethodChoice(Choice):
    """A method for meter data, which learns a home and then reads its mains."""

    role = "method"


class FilterChoice(Choice):
    role = "filter"


class SinkChoice(Choice):
    role = "sink"


def _with_offered(role: Role) -> BeforeValidator:
    """Return a validator that takes each name's settings, and adds the plug-ins that the user gave."""

    def complete(given: object) -> object:
        if not isinstance(given, dict | None):
            return given
        named = dict.fromkeys(offered(role)) | (given or {})
        return {
            name: {**(own or {}), "name": name} if isinstance(own, dict | None) else own
            for name, own in named.items()
        }

    return BeforeValidator(complete, json_schema_input_type=dict[str, dict[str, Any] | None] | None)


def _or_name(choice: type[Choice]) -> BeforeValidator:
    return BeforeValidator(
        lambda given: {"name": given} if isinstance(given, str) else given,
        json_schema_input_type=str | choice,
    )


class PipelineSettings(BaseModel):
    """The algorithms, each a name or a mapping of `name` and settings. `none` ends the pipeline there.

    `filters` and `sinks` map plug-ins' names to their settings.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    detector: Annotated[DetectorChoice, _or_name(DetectorChoice)] = Field(default_factory=DetectorChoice)
    identifier: Annotated[IdentifierChoice, _or_name(IdentifierChoice)] = Field(
        default_factory=dict, validate_default=True
    )
    disaggregator: Annotated[DisaggregatorChoice, _or_name(DisaggregatorChoice)] = Field(
        default_factory=DisaggregatorChoice
    )
    filters: Annotated[dict[str, FilterChoice], _with_offered("filter")] = Field(
        default_factory=dict, validate_default=True
    )
    sinks: Annotated[dict[str, SinkChoice], _with_offered("sink")] = Field(
        default_factory=dict, validate_default=True
    )

    @field_validator("identifier", mode="wrap")
    @classmethod
    def _follow_program(cls, given: Any, validate: Callable[[Any], Choice], info: ValidationInfo) -> Choice:
        """Make a program that names appliances the identifier behind itself, unless there is another."""
        plugins, chosen = offered("identifier"), info.data.get("detector")
        detector = chosen.plugin if chosen else None
        own = plugins.get(detector.name) if detector else None
        if own and isinstance(given, dict) and all(each.detects_too for each in plugins.values()):
            given = {"name": own.name} | given
        choice = validate(given)
        if (plugin := choice.plugin) and plugin.detects_too and chosen and plugin != own:
            raise ValueError(f"{plugin.name} names only its own edges, but the detector is {chosen.name}")
        if own and own.detects_too and plugin != own:
            choice._passed_over += (own.name,)
        return choice

    @property
    def choices(self) -> tuple[Choice, ...]:
        algorithms = self.detector, self.identifier, self.disaggregator
        return *self.sinks.values(), *self.filters.values(), *algorithms

    @property
    def names_appliances(self) -> bool:
        """Whether an identifier runs, which needs a library."""
        return not (self.detector.is_none or self.identifier.is_none)

    def notes(self, others: Iterable["PipelineSettings"] = ()) -> list[str]:
        """Return notes on which plug-ins ran. One that runs in any of `others` is not called unused."""
        run_elsewhere = {(choice.role, choice.name) for other in others for choice in other.choices}
        notes, ended = [], False
        for choice in self.choices:
            if choice.plugin and ended:
                notes.append(f"The {choice.plugin} did not run: the pipeline ends before it.")
            elif choice.plugin:
                notes.append(plugin_note(choice.role, choice.name, choice.plugin.source))
            notes += [
                f"The {choice.role} {name} did not run: the pipeline names {choice.name}."
                for name in choice.passed_over
                if (choice.role, name) not in run_elsewhere
            ]
            ended |= choice.is_none
        return notes
