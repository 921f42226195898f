"""The rig file that `hil rig init` prints for a scenario."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from hil.errors import InputError
from hil.graph import run_graph
from hil.messages import Block
from hil.scenario.derived import rehearsal_of
from hil.scenario.loading import Scenario
from hil.sim.behaviour import Switching, shortest_unattended
from hil.sim.model import ApplianceModel
from hil.sim.settings import Sensor
from hil.sinks.collectors import SampleCollector
from hil.sources.rig.schedule import schedule
from hil.sources.simulation import Simulation
from hil.text import plain, shell_command

COMPRESSOR_REST = 300
"""Seconds in which a compressor's pressures even out, so that it can start again."""
_SOCKET_AMPERES = 16
_LINES = 24  # of a USB-6361
_RANGE = 5
_HEADROOM = 1.3
_SPARE_SECONDS = 5
_YAML_WORDS = ("true", "false", "null", "yes", "no", "on", "off", "y", "n")
_COMMAND = "`hil run {} --rig rig.yaml --dry-run`"
_WITHOUT_FAULTS = "`hil run {} --rig rig.yaml --dry-run --set 'faults=[]'`, as a rig plays no faults"
_TEXT = """\
# A rig for {name}. Read docs/safety.md, then follow docs/first-hour.md. With no hardware:
#   {command}
daq:
  device: Dev1  # its name in NI MAX; add `grpc: HOST:31763` for one on another machine
  # SET EACH SCALE to your probe's volts or amperes per volt: these are only examples.
  # `scale` times `range` must cover peaks of {volts} V and {amperes} A.
{inputs}

# ADD `active: low` FOR A RELAY THAT CLOSES ON LOW, or off would switch it on.
# `max_on` is the most seconds on at a stretch, and `min_off` the least rest before a start.
appliances:{appliances}

# Other switches, in place of `line: ...`. Only the first two go off if hil is killed.
#   tasmota: bench_fan
#   shelly: shellyplug-1
#   topic: {{command: tv/set, on: ON, off: OFF, state: tv/state}}
#   manual: true
# For an appliance that you do not have, write `NAME: simulated`. Plugs need a broker:
# mqtt: {{host: localhost}}
"""


def rig_template(scenario: Scenario, source: str) -> str:
    """Return a rig file that plays the scenario, which `hil run` finds as `source`."""
    settings = scenario.settings
    if settings.sensor.period:
        raise InputError(f"{scenario.name} has a smart meter, and a rig samples waveforms")
    real, entries = list[str](), ""
    for name, model in scenario.models.items():
        if reason := _why_simulated(scenario, name) or (
            len(real) == _LINES and "the DAQ's lines are used up"
        ):
            entries += f"\n  {_key(name)}: simulated  # {reason}"
            continue
        port, line = divmod(len(real), 8)
        rest = f", min_off: {COMPRESSOR_REST}" if _has_compressor(model) else ""
        where = f" on {settings.appliances[name].phase}" if len(settings.mains.lines) > 1 else ""
        entries += (
            f"\n  {_key(name)}: {{line: port{port}/line{line}, max_on: {_max_on(scenario, name)}{rest}}}"
            f"  # {model.watts:,.0f} W{where}{', with a compressor' if rest else ''}"
        )
        real.append(name)
    volts = math.ceil(1.2 * math.sqrt(2) * settings.mains.voltage)
    amperes = math.ceil(_HEADROOM * max(_peak_amperes(scenario, real), 1))
    scales = (step * 10**power for power in count() for step in (1, 2, 5))
    scale = next(each for each in scales if each * _RANGE >= amperes)
    inputs = [
        *_inputs("voltage", 0, 100, settings.mains.lines),
        *_inputs("current", 1, scale, settings.mains.lines),
    ]
    text = _TEXT.format(
        name=plain(scenario.name),
        command=(_WITHOUT_FAULTS if settings.faults else _COMMAND).format(plain(shell_command([source]))),
        volts=volts,
        amperes=amperes,
        inputs="\n".join(inputs),
        appliances=entries or " {}",
    )
    return text.encode("ascii", "backslashreplace").decode()  # which survives any shell's redirection


def _key(name: str) -> str:
    """Return a name as a key that YAML reads as that text."""
    if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) and name.lower() not in _YAML_WORDS:
        return name
    return '"' + name.encode("unicode_escape").decode().replace('"', r"\"") + '"'


def _inputs(key: str, first: int, scale: int, lines: Sequence[str]) -> Iterator[str]:
    own = [f"{{channel: ai{first + 2 * n}, scale: {scale}, range: {_RANGE}}}" for n in range(len(lines))]
    if len(lines) == 1:
        yield f"  {key}: {own[0]}"
    else:
        yield f"  {key}:"
        yield from (f"    - {each}  # {line}" for each, line in zip(own, lines, strict=True))


def _why_simulated(scenario: Scenario, name: str) -> str | None:
    settings, model = scenario.settings, scenario.models[name]
    connection = settings.appliances[name].phase
    if min(model.stage_watts) < 0:
        return "it generates power"
    if name in settings.running:
        return "it runs from the start, and a rig starts with everything off"
    if any(each.watts is not None for each in scenario.switchings[name]):
        return "a switch cannot `set` its power"
    commands = schedule(scenario, name)
    if any(each.on and each.lasts > shortest_unattended(model) for each in commands):
        return "it would switch by itself, unseen by the rig"
    if _has_compressor(model) and any(not each.on and each.lasts < COMPRESSOR_REST for each in commands):
        return f"its compressor would rest under {COMPRESSOR_REST} s"
    amperes = model.watts / len(connection.branches) / settings.mains.voltage_of(connection)
    return f"{amperes:.0f} A is too much for a socket" if amperes > _SOCKET_AMPERES else None


def _has_compressor(model: ApplianceModel) -> bool:
    """Return whether the model says so, or has a thermostat and a motor that starts hard."""
    hard = any(each.kind == "motor" and each.overshoot > 3 for each in model.circuits.values())
    return "compressor" in " ".join([model.description, *model.circuits]).lower() or bool(
        model.thermostat and hard
    )


def _max_on(scenario: Scenario, name: str) -> int:
    commands = [*schedule(scenario, name), *schedule(rehearsal_of(scenario, name, 0), name)]
    longest = max(each.lasts for each in commands if each.on)
    return _SPARE_SECONDS * (math.ceil(longest / _SPARE_SECONDS) + 1)


def _peak_amperes(scenario: Scenario, names: Sequence[str]) -> float:
    """Return the most that a line carries if all these run, and the one with the largest inrush starts."""
    peaks = {name: np.max([_peaks(scenario, name, eighth / 8) for eighth in range(4)], 0) for name in names}
    most = 0.0
    for line in scenario.settings.mains.lines:
        own = [peaks[name] for name in names if line in scenario.settings.appliances[name].phase.lines]
        inrush = max((start - steady for start, steady in own), default=0)
        most = max(most, sum(steady for _, steady in own) + inrush)
    return most


def _peaks(scenario: Scenario, name: str, cycles: float) -> tuple[float, float]:
    """Return the peak amperes of a start that is so many mains cycles late, and of steady running."""
    alone, collector = rehearsal_of(scenario, name, 0), SampleCollector()
    on, off = alone.switchings[name]
    late = Switching(on.at + cycles / scenario.settings.mains.frequency, True)
    alone = replace(alone, duration=off.at, switchings={name: (late,)})
    sensor = Sensor(rate=alone.settings.sensor.rate, range=10_000, bits=32)
    run_graph(replace(Simulation.of(alone), sensor=sensor), None, [collector])
    blocks = [each for each in collector.samples if isinstance(each, Block)]
    last = [
        each.cut(max(each.start, each.stop - 1000), each.stop)
        for each in blocks
        if each.stop == blocks[-1].stop
    ]
    start, steady = (max(float(np.abs(each.current).max()) for each in part) for part in (blocks, last))
    return start, steady
