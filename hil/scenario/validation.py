"""Refuses keys and metrics that would have no effect: some suit only waveforms, or only a smart meter."""

from collections.abc import Iterator, Sequence
from itertools import chain

from hil.formats.validation_messages import Place
from hil.pipeline.registry import METHODS
from hil.scenario.schema import ScenarioFile
from hil.scenario.steps import Mistakes
from hil.sim.faults.kinds import ClockError, ContactBounce, FrequencyDrift, Sag, Timed, among
from hil.sim.settings import Sensor
from hil.text import unknown

_METER_SENSOR = ("period", "noise_watts", "noise_share", "resolution")
_METER_METRICS = ("state_accuracy", "energy_accuracy", "lost_samples")
_MOST_DRIFT = 20
_COLUMNS = ("time", "mains", "other")


def check_consistency(settings: ScenarioFile, duration: float) -> Mistakes:
    period = settings.sensor.period
    if period:
        return chain(_check_lines(settings), _check_meter(settings, period, duration))
    return chain(_check_lines(settings), _check_waveform(settings), _check_faults(settings, duration))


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
    keys = [("sensor", key) for key in _METER_SENSOR[1:]] + [("training_days",)]
    for place in _given(settings, *keys):
        yield place, needs
    if (method := settings.pipeline.disaggregator).reads_a_meter:
        yield ("pipeline", "disaggregator"), f"{method.name} {needs}"


def _check_meter(settings: ScenarioFile, period: float, duration: float) -> Mistakes:
    keys = [("sensor", key) for key in Sensor.model_fields if key not in _METER_SENSOR]
    roles = [("pipeline", role) for role in ("detector", "identifier")]
    for place in _given(settings, *keys, *roles, ("mains", "frequency_wander"), ("tolerance",)):
        yield place, "goes with waveforms, but `sensor.period` makes this a smart meter"
    if settings.pipeline.filters:
        yield ("pipeline", "filters"), "act on waveforms, but `sensor.period` makes this a smart meter"
    if settings.faults:
        yield ("faults",), "act on waveforms, but `sensor.period` makes this a smart meter"
    method = settings.pipeline.disaggregator
    if not (method.is_none or method.reads_a_meter):
        yield ("pipeline", "disaggregator"), f"{method.name} reads waveforms; choose {' or '.join(METHODS)}"
    for metric in settings.expect:
        if metric not in _METER_METRICS:
            yield ("expect", metric), f"a smart meter's metrics are {', '.join(_METER_METRICS)}"
    for name in settings.metered:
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
