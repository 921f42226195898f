"""Refuses keys and metrics that would have no effect: some suit only waveforms, or only a smart meter."""

from collections.abc import Iterator, Sequence
from itertools import chain

from hil.formats.validation_messages import Place
from hil.pipeline.registry import METHODS
from hil.scenario.schema import ScenarioFile
from hil.scenario.steps import Mistakes
from hil.scoring.metrics import split_name
from hil.sim.faults.kinds import ClockError, ContactBounce, FrequencyDrift, Sag, Timed, among
from hil.sim.settings import Sensor
from hil.text import unknown

_METER_SENSOR = ("period", "noise_watts", "noise_share", "resolution")
_METER_METRICS = ("state_accuracy", "energy_accuracy", "worst_energy_accuracy", "lost_samples")
_METER_APPLIANCE_METRICS = ("on_time_f1", "energy_accuracy", "energy_error")
_MOST_DRIFT = 20
_COLUMNS = ("time", "mains", "other")


def check_consistency(settings: ScenarioFile, duration: float) -> Mistakes:
    period = settings.sensor.period
    always = chain(_check_lines(settings), _check_groups(settings), _check_expected_appliances(settings))
    if period:
        return chain(always, _check_meter(settings, period, duration))
    return chain(always, _check_waveform(settings), _check_faults(settings, duration))


def _check_groups(settings: ScenarioFile) -> Mistakes:
    firsts: dict[str, str] = {}
    for name, appliance in settings.appliances.items():
        if (group := appliance.group) is None:
            continue
        place, first = ("appliances", name, "group"), firsts.setdefault(group, name)
        if group in settings.appliances and group != name:
            yield place, f"{group} is the name of another appliance; give the group a name of its own"
        elif (name in settings.unmetered) != (first in settings.unmetered):
            yield place, f"only one of {first} and {name} is `unmetered`, but a group is scored as one"


def _check_expected_appliances(settings: ScenarioFile) -> Mistakes:
    scored_as = settings.scored_as
    unmetered = {*settings.unmetered, *(settings.appliances[name].group for name in settings.unmetered)}
    for name, _ in map(split_name, settings.expect):
        if name is None or name in scored_as.values():
            continue
        place = ("expect", "appliances", name)
        if name in scored_as:
            yield place, f"{name} is scored with its group, so expect this of {scored_as[name]}"
        elif name in unmetered:
            yield place, f"{name} is `unmetered`, so it has no metrics"
        else:
            yield place, unknown("appliance", name, dict.fromkeys(scored_as.values()))


def _check_lines(settings: ScenarioFile) -> Mistakes:
    lines = settings.mains.lines
    used: dict[Place, Sequence[str]] = {
        ("appliances", name, "phase"): each.phase.lines for name, each in settings.appliances.items()
    }
    for index, fault in enumerate(settings.faults):
        if isinstance(fault, Sag) and fault.phase:
            used["faults", index, "phase"] = [fault.phase]
    for place, own in used.items():
        if missing := [line for line in own if line not in lines]:
            remedy = "`mains.phases: 3`" + (" or `split`" if missing == ["L2"] else "")
            yield place, f"the supply has only {' and '.join(lines)}; {missing[-1]} needs {remedy}"


def _check_faults(settings: ScenarioFile, duration: float) -> Mistakes:
    for index, fault in enumerate(settings.faults):
        if isinstance(fault, Timed) and fault.at >= duration:
            yield ("faults", index, "at"), f"the run is over at {duration:g} s"
        if isinstance(fault, ContactBounce) and fault.appliance not in (None, *settings.appliances):
            yield ("faults", index, "appliance"), unknown("appliance", fault.appliance, settings.appliances)
    if len(among(settings.faults, ClockError)) > 1:
        yield ("faults",), "a sensor has one clock, so give one clock_error"
    if sum(abs(drift.hertz) for drift in among(settings.faults, FrequencyDrift)) > _MOST_DRIFT:
        yield ("faults",), f"the frequency drifts add up to more than {_MOST_DRIFT} Hz"


def _check_waveform(settings: ScenarioFile) -> Mistakes:
    needs = "goes with a smart meter, which `sensor.period` makes"
    keys = [("sensor", key) for key in _METER_SENSOR[1:]] + [("training_days",), ("trained_on",)]
    for place in _given(settings, *keys):
        yield place, needs
    if (method := settings.pipeline.disaggregator).reads_a_meter:
        yield ("pipeline", "disaggregator"), f"{method.name} {needs}"


def _check_meter(settings: ScenarioFile, period: float, duration: float) -> Mistakes:
    keys = [("sensor", key) for key in Sensor.model_fields if key not in _METER_SENSOR]
    roles = [("pipeline", role) for role in ("detector", "identifier")]
    for place in _given(
        settings, *keys, *roles, ("mains", "frequency_wander"), ("tolerance",), ("rehearsals",)
    ):
        yield place, "goes with waveforms, but `sensor.period` makes this a smart meter"
    if settings.pipeline.filters:
        yield ("pipeline", "filters"), "act on waveforms, but `sensor.period` makes this a smart meter"
    if settings.faults:
        yield ("faults",), "act on waveforms, but `sensor.period` makes this a smart meter"
    method = settings.pipeline.disaggregator
    if not (method.is_none or method.reads_a_meter):
        yield ("pipeline", "disaggregator"), f"{method.name} reads waveforms; choose {' or '.join(METHODS)}"
    for appliance, metric in map(split_name, settings.expect):
        if metric not in (valid := _METER_APPLIANCE_METRICS if appliance else _METER_METRICS):
            place = ("expect", "appliances", appliance, metric) if appliance else ("expect", metric)
            yield place, f"a smart meter's metrics are {', '.join(valid)}"
    for name, scored in settings.scored_as.items():
        if scored != name and scored.casefold() in _COLUMNS:
            yield ("appliances", name, "group"), "is the name of another column of a meter's table"
        if name.casefold() in _COLUMNS:
            yield ("appliances", name), "is the name of another column of a meter's table"
    if not settings.metered:
        yield ("appliances",), "a smart meter's scenario needs an appliance that is not `unmetered`"
    if duration < period:
        yield ("duration",), f"the run is shorter than one reading of {period:g} s"


def _given(settings: ScenarioFile, *places: tuple[str, ...]) -> Iterator[Place]:
    for place in places:
        section = getattr(settings, place[0]) if len(place) > 1 else settings
        if place[-1] in section.model_fields_set:
            yield place
