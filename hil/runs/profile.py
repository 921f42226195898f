"""Plays one appliance model alone on an ideal supply, and measures it as a power analyser would."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from hil.errors import InputError
from hil.graph import run_graph
from hil.messages import Block, Floats, Readings
from hil.scenario.derived import rehearsal_of
from hil.scenario.loading import Scenario
from hil.scenario.schema import ScenarioFile
from hil.sim.behaviour import Switching, longest_programme
from hil.sim.circuits import FittedCircuit
from hil.sim.habits import DAY
from hil.sim.model import ApplianceModel, Variation
from hil.sim.settings import Sensor
from hil.sinks.collectors import SampleCollector
from hil.sources.simulation import Simulation
from hil.text import ShortRepr

_HERTZ, _POINTS = 50, 128  # and samples a cycle
RATE = _HERTZ * _POINTS
_SETTLED = 0.05
_ORDERS = range(2, 16)
_LONGEST_WAIT, _LONGEST_START = 120, 1800
_COURSE_READINGS = 4000
_BENCH = {
    "appliances": {"model": "model"},
    "steps": [],
    "mains": {"frequency": _HERTZ, "impedance": 0, "wander": 0, "drift": 0, "frequency_wander": 0},
    "sensor": {"rate": RATE, "noise_amps": 0, "noise_volts": 0, "offset": 0, "bits": 32, "range": 1e4},
}


@dataclass(frozen=True, eq=False, repr=False)
class StageProfile(ShortRepr):
    """A stage's figures at its end. A generator's watts and power factor are negative."""

    stage: int
    watts: float
    amperes: float
    power_factor: float
    lag: float
    """Degrees by which the fundamental follows the voltage; of a generator, that of the exported current."""
    harmonics: dict[int, float]
    """The share of the fundamental of each order from 2 to 15."""
    overshoot: float
    """The highest cycle's power over the steady power."""
    settling_time: float | None
    """Seconds until the power stays within 5% of steady. None if the stage ends before that."""
    voltage: Floats
    """The samples of one steady cycle, or of as many as a circuit's `half_cycles` take to repeat."""
    current: Floats


@dataclass(frozen=True, eq=False, repr=False)
class ModelProfile(ShortRepr):
    """What a model draws at its rated voltage."""

    name: str
    model: ApplianceModel
    stages: tuple[StageProfile, ...]
    """Each stage of a usual start, without the model's variation and fluctuations."""
    start: Readings
    """The watts of each cycle in one start and stop, with them. A generator has a clear noon."""
    course: Readings | None
    """The watts of its programme, of three turns of its thermostat, or of a generator's day."""
    notes: tuple[str, ...]


def profile(name: str, model: ApplianceModel) -> ModelProfile:
    """Return the model's figures and its power over time."""
    settings = ScenarioFile.model_validate(_BENCH)
    mains = settings.mains.model_copy(update={"voltage": model.rated_voltage})  # as high as between lines
    alone = Scenario(name, 0, settings.model_copy(update={"mains": mains}), {"model": model}, {})
    clear = _without(_shortened(model), "clouds")
    usual = clear.model_copy(update={"variation": Variation(watts=0, overshoot=0, timing=0)})
    stages = tuple(_stages(_start(alone, _without(usual, "flutter", "restless", "sway"))))
    cycles = _Cycles(_start(alone, clear))
    start = Readings(cycles.start + np.arange(len(cycles.watts)) / _HERTZ, 1 / _HERTZ, cycles.watts)
    brief = set(range(1, len(model.stages) + 1)) - {each.stage for each in stages}
    notes = [f"Stage {stage} is too brief to measure." for stage in sorted(brief)]
    if _shortened(model) != model:
        notes.append(f"Waits of over {_LONGEST_WAIT} s between stages are cut to that.")
    return ModelProfile(name, model, stages, start, _course(alone, model), tuple(notes))


def _start(alone: Scenario, model: ApplianceModel) -> Simulation:
    rehearsal = rehearsal_of(replace(alone, models={"model": model}), "model")
    if rehearsal.duration > _LONGEST_START:
        raise InputError(f"takes over {_LONGEST_START // 60} minutes to start and stop, too long to show")
    return Simulation.of(rehearsal)


def _without(model: ApplianceModel, *keys: str) -> ApplianceModel:
    circuits = {name: each.model_copy(update=dict.fromkeys(keys, 0)) for name, each in model.circuits.items()}
    return model.model_copy(update={"circuits": circuits})


def _shortened(model: ApplianceModel) -> ApplianceModel:
    stages = (s.model_copy(update={"after": s.after and min(s.after, _LONGEST_WAIT)}) for s in model.stages)
    shutdown = (s.model_copy(update={"lasts": min(s.lasts, _LONGEST_WAIT)}) for s in model.shutdown)
    return model.model_copy(update={"stages": tuple(stages), "shutdown": tuple(shutdown)})


class _Cycles:
    """A simulation's samples, with a row for each cycle from a rising zero crossing."""

    def __init__(self, simulation: Simulation) -> None:
        run_graph(simulation, None, [collector := SampleCollector()])
        whole = Block.joined([block for block in collector.samples if isinstance(block, Block)])
        first = int(np.argmax((whole.voltage[:_POINTS] < 0) & (whole.voltage[1 : _POINTS + 1] >= 0))) + 1
        part = slice(first, len(whole.voltage) - (len(whole.voltage) - first) % _POINTS)
        self.start = first / RATE
        self.voltage, self.current = (
            each[part].reshape(-1, _POINTS) for each in (whole.voltage, whole.current)
        )
        self.watts: Floats = (self.voltage * self.current).mean(axis=1)


def _stages(simulation: Simulation) -> Iterator[StageProfile]:
    [timeline], cycles = simulation.timelines, _Cycles(simulation)
    for stage, (entered, left) in zip(timeline.model.stages, pairwise(timeline.changes), strict=False):
        circuits = (timeline.model.circuits[name] for name in stage.circuits)
        repeat = (
            math.lcm(2, *(len(c.half_cycles) or 1 for c in circuits if isinstance(c, FittedCircuit))) // 2
        )
        first, stop = (int((change.at - cycles.start) * _HERTZ) for change in (entered, left))
        if stop - first <= repeat:
            continue
        steady = slice(stop - repeat * max(min((stop - first) // 4, _HERTZ) // repeat, 1), stop)
        voltage, current, watts = (
            cycles.voltage[steady],
            cycles.current[steady],
            float(cycles.watts[steady].mean()),
        )
        volts, phasors = (np.fft.rfft(each.mean(axis=0)) for each in (voltage, current))
        amperes, shares = math.sqrt(np.mean(current**2)), cycles.watts[first:stop] / watts
        strays = np.convolve(shares, np.ones(repeat) / repeat, "valid") - 1
        strays[0] = max(strays[0], 0)  # the first cycle is only partly in the stage
        settled = first + 1 + int(np.flatnonzero(abs(strays) > _SETTLED).max(initial=-1))
        yield StageProfile(
            stage=entered.stage,
            watts=watts,
            amperes=amperes,
            power_factor=watts / (amperes * float(voltage.std())),
            lag=math.degrees(np.angle(volts[1] / (phasors[1] * watts))),
            harmonics={order: float(abs(phasors[order] / phasors[1])) for order in _ORDERS},
            overshoot=float(shares.max()),
            settling_time=max(cycles.start + settled / _HERTZ - entered.at, 0.0)
            if settled <= steady.start
            else None,
            voltage=voltage[-repeat:].flatten(),
            current=current[-repeat:].flatten(),
        )


def _course(alone: Scenario, model: ApplianceModel) -> Readings | None:
    turn = model.thermostat.runs + model.thermostat.rests if model.thermostat else 0
    if not (duration := DAY if model.watts < 0 else min(longest_programme(model) or 3 * turn, DAY)):
        return None
    meter = Sensor(
        period=math.ceil(duration / _COURSE_READINGS), noise_watts=0, noise_share=0, resolution=0.001
    )
    settings, collector = alone.settings.model_copy(update={"sensor": meter}), SampleCollector()
    scenario = replace(
        alone, duration=duration, settings=settings, switchings={"model": (Switching(0, True),)}
    )
    run_graph(Simulation.of(scenario), None, [collector])
    watts = np.concatenate([each.watts for each in collector.samples if isinstance(each, Readings)])
    watts = np.trim_zeros(watts, "b") if model.programme and watts.any() else watts
    return Readings(np.arange(len(watts), dtype=np.float64) * meter.interval, meter.interval, watts)
