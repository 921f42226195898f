"""Draws a soak's case from its seed alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from random import Random
from typing import Any, TypeVar

from benchmarks.soak import failing
from hil.experiments.stress.houses import CHANGES
from hil.experiments.stress.limits import KINDS, make_fault, strengths
from hil.formats.bundled import bundled
from hil.messages import LINES
from hil.pipeline import registry
from hil.scenario.loading import load_model
from hil.sim.behaviour import longest_transition
from hil.sim.model import ApplianceModel
from hil.sim.settings import Mains

T = TypeVar("T")
Keys = dict[str, Any]

# Each choice has its weight, which is low for what takes long to play.
SOURCES = {"waveforms": 80, "smart meter": 8, "dry rig": 12}
ENDINGS = {
    "to its end": 66,
    "stopped early": 8,
    "cancelled": 4,
    "interrupted": 6,
    "failing sink": 7,
    "failing plug-in": 7,
    "failing child process": 2,
}
REPEATS = {None: 68, "other blocks": 20, "replay": 10, "replay of its folder": 2}
RIG_FAILURES = ("stuck", "welded", "blown", "reversed", "overrun", "lost")
_RATES = {1000: 2, 2500: 5, 3333.3: 2, 6250: 4, 12_800: 1, 50_000: 0.1}
_HARSHEST = {
    "noise_burst": 5,
    "sag": 1,
    "offset_drift": 20,
    "frequency_drift": 5,
    "clock_error": 50_000,
    "contact_bounce": 0.5,
    "clipping": 0.5,
    "late_blocks": 5,
}
"""Strengths far beyond those of a stress search, since no score is asked for here."""
_SLOW_START = 15  # seconds, beyond which an appliance is seldom rehearsed


@dataclass(frozen=True)
class Case:
    seed: int
    source: str
    scenario: Keys
    ending: str = "to its end"
    ends_at: float = 0.0
    """The seconds of the stream after which an early ending comes."""
    failing: str | None = None
    """The method of the sink that fails, or the role of the plug-in."""
    block_sizes: tuple[int, ...] = ()
    repeat: str | None = None
    """How it is played a second time, for the same events."""
    rig: Keys = field(default_factory=dict)
    rig_failures: tuple[str, ...] = ()

    def kinds(self) -> Iterator[tuple[str, str]]:
        """Yield each heading of the summary under which it counts, and as what."""
        scenario, mains = self.scenario, self.scenario["mains"]
        appliances = scenario["appliances"].values()
        yield "Source", self.source
        yield "Supply", {1: "single-phase", 3: "three-phase", "split": "split-phase"}[mains["phases"]]
        yield "Supply", f"{mains['frequency']} Hz"
        loads = {
            "solar": any(each["model"] == "solar_inverter" for each in appliances),
            "unmetered": scenario["unmetered"],
            "running": any(each.get("running") for each in appliances),
            "grouped": any(each.get("group") for each in appliances),
            "on several lines": any(each.get("phase", "L1") not in LINES for each in appliances),
            "set to a level": any("set" in step for step in scenario["steps"]),
        }
        yield from (("Load", load) for load, present in loads.items() if present)
        yield from {("Fault", fault["kind"]) for fault in scenario.get("faults", ())}
        for role in ("detector", "identifier", "disaggregator"):
            if isinstance(name := scenario["pipeline"].get(role), str):
                yield role.capitalize(), name
        yield "Blocks", "uneven" if self.block_sizes else "usual"
        yield "Ending", self.ending
        yield from {("Rig failure", each.partition("@")[0].partition(":")[0]) for each in self.rig_failures}


def draw(seed: int) -> Case:
    chance = Random(seed)
    source, ending = _weighted(chance, SOURCES), _weighted(chance, ENDINGS)
    meter, dry = source == "smart meter", source == "dry rig"
    if dry and ending == "stopped early":  # only a monitor stops so, and it switches nothing
        ending = "interrupted"
    scenario: Keys = {"seed": seed} | (_meter_scenario(chance) if meter else _waveform_scenario(chance, dry))
    duration, sensor = scenario["duration"], scenario["sensor"]
    ends_at, fails = _time(chance, duration), None
    if ending == "failing sink":
        fails = chance.choice(failing.SINK_METHODS)
    elif ending.startswith("failing"):
        fails = _add_failing_plugin(chance, scenario, ends_at, ending == "failing child process")
    if dry:
        repeat = chance.choice([None, None, "replay"]) if ending == "to its end" else None
        return Case(seed, source, scenario, ending, ends_at, fails, (), repeat, *_rig(chance, scenario))
    repeat = _weighted(chance, REPEATS) if ending == "to its end" else None
    repeat = "other blocks" if repeat and meter else repeat
    length = duration / sensor["period"] if meter else duration * sensor["rate"]
    uneven = repeat == "other blocks" or chance.random() < (0.15 if ending == "to its end" else 0.8)
    return Case(
        seed, source, scenario, ending, ends_at, fails, _block_sizes(chance, length) if uneven else (), repeat
    )


@cache
def _models() -> dict[str, ApplianceModel]:
    return {name: load_model(name)[1] for name in bundled("appliance_models")}


def _weighted(chance: Random, weights: Mapping[T, float]) -> T:
    return chance.choices(list(weights), list(weights.values()))[0]


def _some(chance: Random, share: float, /, **choices: Any) -> Keys:
    """Return about this share of the keys, each with one of its values."""
    return {key: chance.choice(values) for key, values in choices.items() if chance.random() < share}


def _time(chance: Random, duration: float) -> float:
    """Return a time within a run: often a round one, or one at either end."""
    time = _weighted(chance, {chance.uniform(0, duration): 17, 0: 1, 0.03: 1, duration - 0.03: 1})
    return min(max(round(time, chance.choice((1, 2, 4))), 0), round(0.999 * duration, 6))


def _block_sizes(chance: Random, length: float) -> tuple[int, ...]:
    """Return the sizes that blocks take in turn. A long one among them keeps the run to a few dozen."""
    small = chance.sample((1, 1, 2, 3, 7, 25, 62, 125, 250, 625), chance.randint(0, 2))
    return *small, max(round(length / chance.uniform(1, 8)), 1)


def _waveform_scenario(chance: Random, dry: bool) -> Keys:
    duration = round(_weighted(chance, {chance.uniform(2, 8): 17, chance.uniform(0.001, 1): 2, 20: 1}), 3)
    sensor = {"rate": _weighted(chance, _RATES)} | _some(
        chance,
        0 if dry else 0.08,
        noise_amps=(0, 0.5),
        noise_volts=(0, 5),
        snr_db=(40, 20, 0),
        bits=(6, 12, 24),
        range=(2, 20),
        offset=(0, -3),
        gain_error=CHANGES["gain_error"],
        phase_error=CHANGES["phase_error"],
    )
    scenario = _house(chance, duration, 0 if chance.random() < 0.02 and not dry else chance.randint(1, 3))
    detectors = {name: 1 for name in registry.names("detector") if not (dry and name == registry.TRUE_EDGES)}
    pipeline = {"detector": _algorithm(chance, detectors)}
    for role in ("identifier", "disaggregator"):
        if registry.NONE not in pipeline.values():
            pipeline[role] = _algorithm(chance, dict.fromkeys(registry.names(role), 1))
    kinds = chance.choices(list(KINDS), k=0 if dry else chance.choice((0, 0, 1, 1, 2, 4)))
    faults = [
        _fault(chance, kind, scenario)
        for number, kind in enumerate(kinds)
        if kind != "clock_error" or kind not in kinds[:number]
    ]
    return scenario | {"sensor": sensor, "faults": faults, "pipeline": pipeline}


def _algorithm(chance: Random, names: Mapping[str, float]) -> str:
    """Return the default, which is the first, more often than not."""
    return _weighted(chance, {**names, next(iter(names)): 1.5 * len(names)})


def _meter_scenario(chance: Random) -> Keys:
    period = chance.choice((60, 300, 900, 3600))
    duration = round(period * chance.choice((1, 2.5, chance.uniform(3, 200), chance.uniform(3, 200))))
    scenario = _house(chance, duration, chance.randint(1, 3), meter=True)
    sensor = {"period": period} | _some(chance, 0.15, noise_watts=(0, 50), resolution=(0.01, 100))
    method = _weighted(chance, dict.fromkeys([*registry.METHODS, registry.NONE], 5) | {"boosted": 2})
    return scenario | {"sensor": sensor, "training_days": 1, "pipeline": {"disaggregator": method}}


def _house(chance: Random, duration: float, size: int, meter: bool = False) -> Keys:
    """Return the keys of a supply, its appliances and their steps."""
    phases: Any = _weighted(chance, {1: 7, "split": 1.5, 3: 1.5})
    voltage = 120 if phases == "split" or chance.random() < 0.1 else 230
    mains = {"voltage": voltage, "frequency": chance.choice((50, 60)), "phases": phases}
    mains |= _some(chance, 0.08, impedance=(0, 2), wander=(0, 0.05), harmonics=({}, {3: 0.1, 11: 0.05}))
    mains |= _some(chance, 0.3 * (phases != 1), unbalance=CHANGES["unbalance"])
    lines = list(Mains(phases=phases).lines)
    models = chance.choices(list(_models()), k=size)
    if size and chance.random() < 0.1:
        models[-1] = "solar_inverter"
    if meter and models[0] == "solar_inverter":  # a method needs a load to learn
        models.insert(0, "kettle")
    appliances, unmetered, steps = {}, [], list[Keys]()
    for number, name in enumerate(models, 1):
        model, own = _models()[name], f"{name} {number}"
        keys: Keys = {"model": name} | _some(chance, 0.15, running=(True,))
        if chance.random() < 0.15:
            keys["watts"] = round(chance.choice(CHANGES["watts"]) * model.watts, 2)
            model = model.resized(keys["watts"])
        if len(lines) > 1:
            keys["phase"] = chance.choice([*lines, "L1-L2", lines])
        across = 1 if keys.get("phase") != "L1-L2" else 2 if phases == "split" else 3**0.5
        if abs(across * voltage - model.rated_voltage) > 20 and chance.random() < 0.9:
            keys["rated_voltage"] = round(across * voltage)
        slow = bool(model.programme) or longest_transition(model, True) > _SLOW_START
        if chance.random() < (0.2 * (number > 1) if meter else 0.85 if slow else 0.25):
            unmetered.append(own)
        elif chance.random() < 0.15:
            keys["group"] = "group"
        appliances[own] = keys
        steps += _steps(chance, own, model, keys.get("running", False), duration, meter)
    steps.sort(key=lambda step: step["at"])
    house = {"duration": duration, "mains": mains, "appliances": appliances, "unmetered": unmetered}
    return house | {"steps": steps} | _some(chance, 0.3, time_of_day=("05:30", "12:00", "23:59"))


def _steps(
    chance: Random, name: str, model: ApplianceModel, on: bool, duration: float, meter: bool
) -> Iterator[Keys]:
    """Yield an appliance's steps. They may come at any distance, even within its start."""
    if not on and chance.random() < 0.2:
        if not meter:
            yield {"at": 0, "random": {"until": duration, "appliances": [name], "pause": {"min": 0.2}}}
        elif model.use or model.always_on:
            yield {"at": 0, "daily": {"until": duration, "appliances": [name]}}
        return
    for at in sorted({_time(chance, duration) for _ in range(chance.randint(not on, 3))}):
        if on and model.variable_watts and chance.random() < 0.5:
            watts = model.stage_watts[-1] - chance.random() * model.variable_watts
            yield {"at": at, "set": name, "watts": round(watts, 1)}
        else:
            yield {"at": at, "turn_off" if on else "turn_on": name}
            on = not on


def _fault(chance: Random, kind: str, scenario: Keys) -> Keys:
    usual, duration = KINDS[kind].strongest, scenario["duration"]
    strength = chance.choice(strengths(kind, chance.choice((usual, _HARSHEST.get(kind, 10 * usual)))))
    times = [step["at"] for step in scenario["steps"]]
    near_an_edge = chance.choice(times or [0]) + chance.uniform(-0.1, 0.1)
    at = round(near_an_edge, 4) if 0 < near_an_edge < duration - 0.001 else _time(chance, duration)
    at = chance.choice((at, _time(chance, duration)))
    more = _some(chance, 0.5, share=(0.2, 0.6)) if kind.endswith("_blocks") else {}
    if kind == "sag" and scenario["mains"]["phases"] != 1:
        more = _some(chance, 0.5, phase=LINES[:2])
    fault = make_fault(kind, strength, at, chance.choice((0.0001, 0.02, 0.3, 1, 30)), **more)
    return fault.model_dump(exclude_unset=True)


def _add_failing_plugin(chance: Random, scenario: Keys, at: float, in_child: bool) -> str:
    """Put a plug-in that fails into the scenario's pipeline, and return its role."""
    meter, pipeline = "period" in scenario["sensor"], scenario["pipeline"]
    role = chance.choice([role for role in failing.PLUGINS if role == "sink" or meter == (role == "method")])
    name, settings = failing.PLUGINS[role].__name__, {"at": at, "exits": in_child and chance.random() < 0.5}
    if role in ("sink", "filter"):
        pipeline[f"{role}s"] = {name: settings}
    else:
        for earlier in [each for each, chosen in pipeline.items() if chosen == registry.NONE]:
            del pipeline[earlier]
        pipeline["disaggregator" if meter else role] = {"name": name, **settings}
    return role


def _rig(chance: Random, scenario: Keys) -> tuple[Keys, tuple[str, ...]]:
    """Return a rig file's keys for the scenario, and how its virtual bench is told to fail."""
    channels, lines = count(), Mains(**scenario["mains"]).lines
    daq: Keys = {"device": "Dev1"}
    for signal, scale in {"voltage": 100, "current": 20}.items():
        daq[signal] = [{"channel": f"ai{next(channels)}", "scale": scale} for _ in lines]
    wirings: Keys = {}
    for number, (name, keys) in enumerate(scenario["appliances"].items()):
        plug = f"plug{number}"
        kinds: list[Keys] = [
            *[{"line": f"port0/line{number}"}] * 4,
            {"tasmota": plug},
            {"shelly": plug},
            {"topic": {"command": plug, "state": f"{plug}/state"}},
            {"manual": True},
            {"simulated": True},
        ]
        is_set = any(step.get("set") == name for step in scenario["steps"])
        by_itself = keys.get("running") or _models()[keys["model"]].programme
        wirings[name] = dict(kinds[-1] if is_set or by_itself else chance.choice(kinds))
    switched = [name for name, wiring in wirings.items() if "simulated" not in wiring]
    plugs = [name for name in switched if not wirings[name].keys() & {"line", "manual"}]
    targets = {"reversed": [""], "overrun": [""], "lost": ["", *plugs]}
    failures = []
    for kind in chance.choices(RIG_FAILURES, k=chance.choice((0, 1, 1, 1, 2))):
        if choices := targets.get(kind, switched):
            target, at = chance.choice(choices), f"@{_time(chance, scenario['duration']):f}"
            failures.append(kind + f":{target}" * bool(target) + at * (chance.random() < 0.8))
    return {"daq": daq, "mqtt": {"host": "localhost"}, "appliances": wirings}, tuple(failures)
