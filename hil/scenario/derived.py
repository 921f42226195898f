"""The scenarios from which a monitor learns: rehearsals, and a smart meter's training days."""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from hil.scenario import steps
from hil.scenario.loading import Scenario
from hil.scenario.schema import Daily, ScenarioFile, TrainedOn
from hil.sim.behaviour import Switching, longest_programme, longest_transition
from hil.sim.habits import DAY
from hil.sim.model import ApplianceModel, ProgrammePart, ProgrammeStep
from hil.sim.rng import Key, generator

USUAL_READINGS = 100_000
LEAD, HOLD, TAIL = 2.0, 4.0, 1.5
VARIABLE_HOLD = 20.0
"""Seconds for which a simulated variable load is left on, to show how far it varies."""
_OnPeriod = tuple[float, list[Switching]]  # its seconds, and its `set` steps at shares of those


def rehearsal_of(
    scenario: Scenario, name: str, switch_delay: float | None = None, number: int = 0
) -> Scenario:
    """Return one appliance's rehearsal: on and off once, with the same mains, sensor and pipeline.

    A real appliance has a `switch_delay`, and keeps its model, since its programme cannot be skipped.
    Each `number` has a seed of its own.
    """
    model = scenario.models[name] if switch_delay is not None else _shortened(scenario.models[name])
    delay, varies = switch_delay or 0, any(each.sway or each.restless for each in model.circuits.values())
    hold = VARIABLE_HOLD if varies and switch_delay is None else HOLD
    lasts = longest_programme(model) if switch_delay is None and model.programme else hold
    off_at = LEAD + delay + longest_transition(model, True) + lasts
    seed = (
        scenario.settings.seed
        + 1
        + zlib.crc32(f"rehearsal {f'{number} ' if number else ''}of {name}".encode())
    )
    return replace(
        scenario,
        duration=off_at + delay + longest_transition(model, False) + TAIL,
        settings=scenario.settings.model_copy(update={"seed": seed, "faults": []}),
        models={name: model},
        switchings={name: (Switching(LEAD, True, None), Switching(off_at, False, None))},
    )


def _shortened(model: ApplianceModel) -> ApplianceModel:
    """Return the model without a thermostat, and with a brief programme.

    That climbs through the stages, which gives them their numbers, and then makes each real change once.
    """
    changes: dict[str, object] = {"thermostat": None}
    if model.programme:
        path, real = list(range(1, len(model.stages) + 1)), [step.stage for step in model.programme_steps]
        for before, after in pairwise([0, *real, 0]):
            if before != after and (before, after) not in pairwise([0, *path]):
                path += [after] if path[-1] == before else [before, after]
        brief = tuple(ProgrammeStep(stage=stage, lasts=1.5 * HOLD) for stage in path)
        changes["programme"] = (ProgrammePart.model_construct(steps=brief, times=1),)
    return model.model_copy(update=changes)


def trained_on(scenario: Scenario) -> TrainedOn:
    """Return the steps that a smart meter's training days imitate."""
    settings = scenario.settings
    return settings.trained_on or TrainedOn.model_construct(duration=scenario.duration, steps=settings.steps)


def training_days(scenario: Scenario) -> Scenario:
    """Return the scenario of a smart meter's training days.

    An appliance keeps its daily use, or runs throughout. Any other runs about as long and as often as
    scripted, at random.
    """
    settings, period = scenario.settings, scenario.settings.sensor.interval
    duration = DAY * (settings.training_days or min(math.ceil(USUAL_READINGS * period / DAY), 28))
    seed = settings.seed + 1 + int(generator(settings.seed, "training").integers(2**62))
    usual = trained_on(scenario)
    actions, settings = steps.unfold(enumerate(usual.steps)), settings.model_copy(update={"seed": seed})
    scripts = steps.switchings(actions, scenario.models, settings)
    dailies = [action.step.daily for action in actions if action.step.daily]

    def switchings(name: str, model: ApplianceModel) -> Iterator[Switching]:
        drawn = (
            each
            for each in dailies
            if name in steps.drawn_appliances(each, scenario.models, settings.running)
        )
        if own := list({repr(daily.use.get(name)): daily for daily in drawn}.values()):
            return _in_turn(name, model, own, duration, settings)
        script = scripts[name]
        if name in settings.running and len(script) == 1 and not model.programme:
            return iter(script)
        periods = _on_periods(script, model, usual.duration)
        pause = max((usual.duration - sum(length for length, _ in periods)) / len(periods), 10 * period)
        periods = [(max(length, period), levels) for length, levels in periods]
        return _at_random(periods, pause, duration, (seed, name, "spells"))

    return replace(
        scenario,
        duration=duration,
        settings=settings,
        switchings={name: tuple(switchings(name, model)) for name, model in scenario.models.items()},
    )


def _in_turn(
    name: str, model: ApplianceModel, dailies: Sequence[Daily], duration: float, settings: ScenarioFile
) -> Iterator[Switching]:
    """Yield an appliance's use by each of these `daily` steps, for an even share of whole days."""
    bounds = (DAY * math.ceil(duration / DAY * n / len(dailies)) for n in range(len(dailies) + 1))
    for daily, (start, until) in zip(dailies, pairwise(bounds), strict=True):
        if start < until:
            pause = settings.sensor.interval if start else 0  # after the last share's switch-off
            yield from steps.daily_use(name, model, daily, start + pause, until, settings)


def _on_periods(script: Sequence[Switching], model: ApplianceModel, duration: float) -> list[_OnPeriod]:
    """Return the scripted on-periods. An unused appliance gets one, so that it is learned and can mislead."""
    switched = [each for each in script if each.watts is None]
    if model.programme:
        return [(longest_programme(model), [])] * max(sum(each.on for each in switched), 1)
    levels = [each for each in script if each.watts is not None]
    spans = pairwise([*(each.at for each in switched), duration])
    return [
        (end - on, [replace(each, at=(each.at - on) / (end - on)) for each in levels if on <= each.at < end])
        for start, (on, end) in zip(switched, spans, strict=True)
        if start.on
    ] or [(600, [])]


def _at_random(periods: Sequence[_OnPeriod], pause: float, duration: float, key: Key) -> Iterator[Switching]:
    """Yield random switchings, with on-periods and pauses short enough for a dozen to fit."""
    rng, longest, at = generator(*key), duration / 24, 0.0
    while (at := at + min(pause, longest) * rng.uniform(0.1, 1.9)) < duration:
        length, levels = periods[int(rng.integers(len(periods)))]
        length = min(length, longest) * rng.uniform(0.7, 1.5)
        yield Switching(at, True)
        yield from (replace(each, at=at + each.at * length) for each in levels)
        yield Switching(at := at + length, False)
