"""Plays a fitted model on its recording's mains, and compares the two stage by stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hil.fitting.circuits import Variability
from hil.fitting.half_cycles import evened
from hil.fitting.switching import RecordedSwitching, StageSegment, size
from hil.messages import Block, Cycles, Phasors
from hil.nilm.identify.library import IDLE_WATTS
from hil.nilm.power.cycles import CycleMeter, waves
from hil.sim.appliance import SimulatedAppliance
from hil.sim.behaviour import Switching, plan
from hil.sim.model import ApplianceModel, Variation
from hil.sim.supply import BusVoltage, Supplied, TimelineCursor
from hil.sim.wave import ANGLES, Phase, Wave

POOR = 0.1
"""The error of waveform or envelope, beyond noise and variability, above which a fit is poor."""

_RATE = 10_000
_BLOCK = 2**16
_LEAD = 3  # cycles of voltage on either side, so that the meter finds the first and the last
_ENVELOPE_CYCLES = 5
_START_SECONDS = 3


@dataclass(frozen=True)
class Figures:
    """The measurements of a stage once it has settled."""

    watts: float
    power_factor: float
    harmonics: dict[int, float]
    """Each harmonic's share of the fundamental, by order."""
    overshoot: float
    """The highest cycle's watts over the settled ones."""


@dataclass(frozen=True)
class StageFit:
    """The goodness of fit of one stage, which began at `time` in the recording."""

    time: float
    recorded: Figures
    twin: Figures
    """The fitted model's figures."""
    waveform_error: float
    """Rms difference of the settled cycles' shapes, each scaled to one ampere."""
    envelope_error: float
    """Mean difference of power over the stage's first seconds, as a share of it."""
    poor: bool


def compare(
    model: ApplianceModel, recorded: RecordedSwitching, variabilities: Sequence[Variability]
) -> list[StageFit]:
    fitted = _play(_without_randomness(model), recorded)
    return [
        _stage_fit(segment, fitted, variability)
        for segment, variability in zip(recorded.stages, variabilities, strict=True)
    ]


def _without_randomness(model: ApplianceModel) -> ApplianceModel:
    """Return the model without its random fluctuations and its variation between starts."""
    steady = {name: c.model_copy(update={"flutter": 0, "restless": 0}) for name, c in model.circuits.items()}
    return model.model_copy(
        update={"circuits": steady, "variation": Variation(watts=0, overshoot=0, timing=0)}
    )


def _play(model: ApplianceModel, recorded: RecordedSwitching) -> Cycles:
    """Return the model's cycles on a mains with the recording's levels, timing and mean distortion."""
    mains = Cycles.joined([segment.cycles for segment in recorded.stages])
    period = float(np.median(mains.end - mains.start))
    starts = np.concatenate(
        [[mains.start[0] - _LEAD * period], mains.start, [mains.end[-1] + _LEAD * period]]
    )
    turns = np.concatenate([[0], np.cumsum(np.round(np.diff(starts) / period))])
    volts = np.abs(mains.voltage[:, 1])
    shape = np.append(0, mains.voltage.mean(axis=0)[1:] / volts.mean())
    wave = Wave(waves(shape, ANGLES), 1 / period, _RATE)

    first, *later = (segment.start for segment in recorded.stages)
    timeline = plan("fitted", model, [Switching(first, True, tuple(later))], 0, starts[-1])
    cursor, appliance = TimelineCursor(timeline), SimulatedAppliance(timeline, _RATE)
    meter = CycleMeter(_RATE)
    parts, stop = [], round(starts[-1] * _RATE)
    for start in range(round(starts[0] * _RATE), stop, _BLOCK):
        time = np.arange(start, min(start + _BLOCK, stop)) / _RATE
        phase = Phase(np.interp(time, starts, turns))
        rms = np.interp(time, (mains.start + mains.end) / 2, volts)
        bus = BusVoltage(start, rms * wave.at(phase), phase, rms)
        current = appliance.currents(
            Supplied({"L1": bus}, 1 / period, {timeline.name: cursor.advance(time)})
        ).get("L1")
        parts.append(meter.measure(Block(start, bus.voltage, 0 * time if current is None else current)))
    return Cycles.joined(parts)


def _stage_fit(segment: StageSegment, played: Cycles, variability: Variability) -> StageFit:
    real = segment.cycles
    fitted = played[played.end.searchsorted((real.start + real.end) / 2)]
    settled, repeat = variability.settled(len(real)), variability.repeat
    patterns = [_pattern_amperes(each.current[settled]) if repeat > 1 else 0 for each in (real, fitted)]
    real, fitted = (
        replace(each, current=evened(each.current, repeat), watts=evened(each.watts, repeat))
        for each in (real, fitted)
    )
    shapes = [cycles.current[settled].mean(axis=0) for cycles in (real, fitted)]
    waveform = float(size(_unit(shapes[0]) - _unit(shapes[1])))
    early = int(real.start.searchsorted(segment.start + _START_SECONDS))
    spans = np.arange(0, early, _ENVELOPE_CYCLES)
    apart = np.abs(np.add.reduceat((real.watts - fitted.watts)[:early], spans)).sum()
    # A stage that draws almost only vars is judged on those.
    drawn = np.maximum(np.abs(real.watts), 0.3 * size(real.current) * np.abs(real.voltage[:, 1]))[:early]
    envelope = float(apart / max(drawn.sum(), 1e-9))
    poor = waveform > POOR + variability.noise or envelope > POOR + variability.noise + 2 * variability.slow
    figures = _figures(real, settled, patterns[0]), _figures(fitted, settled, patterns[1])
    idle = all(each.watts < IDLE_WATTS for each in figures)  # as good as off, and mostly noise
    return StageFit(segment.start, *figures, waveform, envelope, bool(poor) and not idle)


def _unit(current: Phasors) -> Phasors:
    return current / max(float(size(current)), 1e-9)


def _pattern_amperes(current: Phasors) -> float:
    """Return the rms current by which the cycles differ from their mean."""
    return float(np.sqrt(current.var(axis=0).sum()))


def _figures(cycles: Cycles, part: slice, pattern_amperes: float) -> Figures:
    settled = cycles[part]
    current, watts = settled.current.mean(axis=0), max(float(settled.watts.mean()), 1e-3)
    apparent = float(np.hypot(size(current), pattern_amperes) * size(settled.voltage).mean())
    harmonics = {order: float(abs(current[order]) / max(abs(current[1]), 1e-9)) for order in (3, 5, 7)}
    overshoot = max(float(cycles.watts.max()) / max(watts, IDLE_WATTS), 1)
    return Figures(watts, watts / max(apparent, watts), harmonics, overshoot)
