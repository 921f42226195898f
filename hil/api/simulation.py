"""Labelled data from a scenario, with no monitor."""

import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

from hil.api.checking import checked
from hil.api.scenarios import one_scenario
from hil.errors import InputError, option
from hil.formats.atomic import writing
from hil.formats.labels import write_labels
from hil.formats.meters.writing import write_table
from hil.formats.simulated import WINDOWS, claim_labels, claim_table, labels_beside, write_windows
from hil.formats.waveforms.writing import SimulatedChannels, claim_recording, write_channels
from hil.graph import run_graph
from hil.messages import Window
from hil.nilm.homes.household import Household
from hil.nilm.identify.windows import LabelledWindow, Windows
from hil.pipeline.chain import Pipeline
from hil.pipeline.registry import NONE, TRUE_EDGES
from hil.pipeline.settings import PipelineSettings
from hil.runs.learning import part_of
from hil.scenario.loading import AnyScenario, Scenario, reseeded
from hil.sinks.collectors import HouseholdCollector, Progress, SourceProgress
from hil.sinks.simulated import EdgeCollector, SignalCollector, SimulatedRecording, WindowCollector
from hil.sources.simulation import Simulation

MOST_BYTES = 2e9
"""The most that a result may take in memory."""
_WINDOW_BYTES = 2 * 8 * (Window.BEFORE + Window.AFTER) * Window.POINTS


@checked
def simulate(
    scenario: AnyScenario | Scenario,
    *,
    seed: int | None = None,
    set: Mapping[str, object] | None = None,
    seeds: int | None = None,
    out: str | Path | None = None,
    progress: Progress | None = None,
) -> SimulatedRecording | Household | Windows:
    """Return a scenario's samples and truth, or a smart meter's household. No monitor runs.

    `out` names a .tdms, .npz, .csv, .wav or .cfg file, which gets its labels beside it. The result's arrays
    then stay on the disk. With `seeds`, it returns the windows around the true edges of so many seeds.
    """
    no_pipeline = {} if isinstance(scenario, Scenario) else {"pipeline": None}  # it may name a plug-in
    loaded = one_scenario(scenario, seed, {**(set or {}), **no_pipeline})
    path, tell = None if out is None else Path(out), progress or (lambda share: None)
    if seeds is not None:
        return _windows(loaded, seeds, path, tell)
    return (_household if loaded.settings.sensor.period else _recording)(loaded, path, tell)


def _recording(scenario: Scenario, out: Path | None, progress: Progress) -> SimulatedRecording:
    settings, source = scenario.settings, replace(Simulation.of(scenario), with_currents=True)
    appliances, lines = (
        {name: own.phase.lines for name, own in settings.appliances.items()},
        settings.mains.lines,
    )
    edges, rate = EdgeCollector(settings.unmetered), settings.sensor.rate
    if out is None:
        size = 8 * source.length * (2 + len(appliances)) * len(lines)
        _check_memory(scenario, size, f"give {option('out', 'FILE')}, which streams them to the disk")
        run_graph(
            source, None, [signals := SignalCollector(appliances, None), edges, SourceProgress(progress)]
        )
        return signals.recording(edges.truth)
    count = 2 * len(lines) + sum(map(len, appliances.values()))
    claim_recording(out, count, source.length, rate)
    claim_labels(out)
    # Each format wants the channels in an order of its own, so they first go to a file in the same folder.
    with writing(out), TemporaryFile(dir=out.parent) as file, ExitStack() as drafts:
        if (size := 2 * 8 * source.length * count) > (free := shutil.disk_usage(out.parent).free):
            raise OSError(f"it needs about {size / 1e9:,.1f} GB meanwhile, and {free / 1e9:,.1f} GB are free")
        signals = SignalCollector(appliances, file)
        run_graph(source, None, [signals, edges, SourceProgress(part_of(progress, 0, 0.8))])
        write_channels(
            out, SimulatedChannels(signals.channels(), source.length, rate, settings.mains.frequency), drafts
        )
        write_labels(labels_beside(out), edges.truth, with_lines=len(lines) > 1)
    progress(1.0)
    return signals.recording(edges.truth)


def _household(scenario: Scenario, out: Path | None, progress: Progress) -> Household:
    settings, source = scenario.settings, Simulation.of(scenario)
    size = 8 * source.length * (2 + len(settings.metered))
    _check_memory(scenario, size, "shorten it, or lengthen `sensor.period`")
    if out:
        claim_table(out)
        claim_labels(out)
    days, edges = HouseholdCollector(settings.sensor.resolution), EdgeCollector(settings.unmetered)
    run_graph(source, None, [days, edges, SourceProgress(progress)])
    home = days.household()
    if out:
        submeters = dict(zip(home.appliances, home.watts.T, strict=True))
        write_table(out, home.mains.time, {"mains": home.mains.watts, **submeters})
        write_labels(labels_beside(out), edges.truth)
    return home


def _windows(scenario: Scenario, seeds: int, out: Path | None, progress: Progress) -> Windows:
    first = scenario.settings.seed
    if seeds < 1:
        raise InputError(f"{option('seeds')} should be a whole number from 1, not {seeds!r}")
    if first + seeds > 2**63:
        raise InputError(f"{option('seeds')} takes seeds below 2**63, not {first + seeds - 1}")
    if scenario.settings.sensor.period:
        raise InputError(
            f"{scenario.name} has a smart meter, and {option('seeds')} cuts windows of waveforms"
        )
    rows = sum(len(edge.phases) for timeline in Simulation.of(scenario).timelines for edge in timeline.edges)
    _check_memory(scenario, seeds * rows * _WINDOW_BYTES, f"give fewer {option('seeds')}")
    if out:
        WINDOWS.claim(out)
    pipeline = Pipeline(PipelineSettings.model_validate({"detector": TRUE_EDGES, "identifier": NONE}))
    labelled: list[LabelledWindow] = []
    for done, seed in enumerate(range(first, first + seeds)):
        windows, edges = WindowCollector(), EdgeCollector(scenario.settings.unmetered)
        share = SourceProgress(part_of(progress, done / seeds, (done + 1) / seeds))
        run_graph(Simulation.of(reseeded(scenario, seed)), pipeline, [windows, edges, share])
        labelled += windows.labelled(edges.truth, seed)
    result = Windows.of(labelled)
    if out:
        write_windows(out, result)
    return result


def _check_memory(scenario: Scenario, size: int, remedy: str) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{scenario.name}: its data would take {size / 1e9:,.1f} GB of memory, and the limit is "
            f"{MOST_BYTES / 1e9:g} GB; {remedy}"
        )
