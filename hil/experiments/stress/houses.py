"""Drawn changes to a scenario's house. One that does not fit does nothing, so shrinking may drop any."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hil.messages import LINES
from hil.scenario.loading import Scenario
from hil.scoring.metrics import split_name
from hil.sim.connection import Connection

CHANGES: dict[str, Sequence[Any]] = {
    "phases": (3, "split"),
    "unbalance": (0.01, 0.02),
    "gain_error": (0.01, -0.01, 0.03, -0.03),
    "phase_error": (1, -1, 3, -3),
    "phase": (Connection(("L2",)), Connection(("L3",)), Connection(LINES[:2], True), Connection(LINES)),
    "watts": (1.25, 0.8, 2, 0.5),
    "running": (True,),
    "unmetered": (True,),
    "group": (True,),
}
"""The scenario keys that may be drawn, in the order applied, each with its values, mildest first."""
OF_AN_APPLIANCE = ("phase", "watts", "running", "unmetered", "group")
_LEAST_ON_THREE_LINES = 1000  # watts: nobody builds a lamp for three phases
_MOST_VOLTS, _MOST_WATTS = 480, 200_000


@dataclass(frozen=True)
class Change:
    """A value of one of `CHANGES`. That of `watts` is a factor, and `group` doubles the appliance."""

    key: str
    value: Any
    appliance: str = ""


def twins(name: str) -> tuple[str, str]:
    """Return the names of a doubled appliance. Its own goes to their group, so expectations still apply."""
    return f"{name} 1", f"{name} 2"


def changed(scenario: Scenario, changes: Iterable[Change]) -> Scenario:
    for change in changes:
        scenario = (_with_appliance if change.appliance else _with_supply)(scenario, change)
    return scenario


def keeping(scenario: Scenario, names: Sequence[str]) -> Scenario:
    """Return the scenario with only these appliances, and the expectations that still have a subject."""
    settings = scenario.settings
    scenario = replace(
        scenario,
        models={name: scenario.models[name] for name in names},
        switchings={name: scenario.switchings.get(name, ()) for name in names},
    )
    scored = {None, *(group for name, group in settings.scored_as.items() if name in names)}
    return with_settings(
        scenario,
        appliances={name: settings.appliances[name] for name in names},
        unmetered=[name for name in settings.unmetered if name in names],
        expect={name: limit for name, limit in settings.expect.items() if split_name(name)[0] in scored},
    )


def with_settings(scenario: Scenario, **settings: object) -> Scenario:
    return replace(scenario, settings=scenario.settings.model_copy(update=settings))


def _with_supply(scenario: Scenario, change: Change) -> Scenario:
    """Return the scenario with another supply or current transformer, where it has the default one."""
    name = "mains" if change.key in ("phases", "unbalance") else "sensor"
    section = getattr(scenario.settings, name)
    chosen = getattr(section, change.key) != type(section).model_fields[change.key].default
    if chosen or (change.key == "unbalance" and section.phases == 1):
        return scenario
    return with_settings(scenario, **{name: section.model_copy(update={change.key: change.value})})


def _with_appliance(scenario: Scenario, change: Change) -> Scenario:
    """Return the scenario with one appliance changed. The members of a group stay identical."""
    settings, name, value = scenario.settings, change.appliance, change.value
    own, model, mains = settings.appliances[name], scenario.models[name], settings.mains
    taken = {*settings.appliances, *(each.group for each in settings.appliances.values())}
    names: Sequence[str] = [name]
    unmetered, update = name in settings.unmetered, dict[str, Any]()
    if change.key == "running":
        update = {"running": True}
    elif own.group:
        return scenario
    elif change.key == "unmetered":
        unmetered |= len(settings.metered) > 1
    elif change.key == "group" and taken.isdisjoint(twins(name)):
        names, update = twins(name), {"group": name}
    elif change.key == "watts" and abs(watts := float(f"{value * model.watts:.4g}")) <= _MOST_WATTS:
        model, update = model.resized(watts), {"watts": watts}
    elif change.key == "phase" and len(own.phase.lines) == 1 and set(value.lines) <= set(mains.lines):
        volts = round(model.rated_voltage * mains.voltage_of(value) / mains.voltage)
        if volts <= _MOST_VOLTS and (len(value.branches) == 1 or abs(model.watts) >= _LEAST_ON_THREE_LINES):
            rated = {"rated_voltage": volts} if value.across else {}
            model, update = model.model_copy(update=rated), {"phase": value, **rated}
    scenario = with_settings(
        replace(scenario, models={**scenario.models, **dict.fromkeys(names, model)}),
        appliances=settings.appliances | dict.fromkeys(names, own.model_copy(update=update)),
        unmetered=list(dict.fromkeys([*settings.unmetered, *(names if unmetered else ())])),
    )
    return keeping(scenario, [each for each in scenario.models if each != name or name in names])
