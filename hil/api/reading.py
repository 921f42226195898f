"""Opening any file that hil reads, as the thing that it holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Unpack

from hil.api.arguments import FileOptions, Plugins, offering, only, recording_layout, table_layout
from hil.api.checking import checked
from hil.api.scenarios import load
from hil.errors import InputError
from hil.experiments.sweep.result import Sweep
from hil.formats.atomic import readable
from hil.formats.document import Document
from hil.formats.home_model import HOME_MODEL, StoredHome, read_home_model
from hil.formats.labels import holds_labels, read_labels
from hil.formats.library import read_library
from hil.formats.meters.reading import is_table, read_table
from hil.formats.outputs import stored_format
from hil.formats.simulated import WINDOWS, read_windows
from hil.formats.suffixes import JSON, YAML
from hil.formats.waveforms.arrays import Recording
from hil.formats.waveforms.reading import open_recording
from hil.messages import TrueEdges
from hil.nilm.homes.household import Household
from hil.nilm.identify.library import Library
from hil.nilm.identify.windows import Windows
from hil.report.sweep_files import SWEEP, read_sweep
from hil.scenario.loading import Scenario, load_model
from hil.scoring.stored import StoredResult, read_results
from hil.scoring.suite import Suite
from hil.sim.model import ApplianceModel

_Stored = Library | StoredHome | Sweep | Suite[StoredResult]
LARGEST_FILE = 1_000_000_000
"""The most bytes of a file that is read whole."""
MOST_VALUES = 100_000_000
"""The most voltages and currents of a recording together: 800 MB."""


@checked
def read(
    path: str | Path, *, plugin: Plugins = None, **layout: Unpack[FileOptions]
) -> Recording | Household | TrueEdges | Windows | Scenario | ApplianceModel | _Stored:
    """Return what a file holds: a recording, table, labels, windows, scenario, model, library or results.

    `plugin` is for a scenario or home model that names one. Everything is read into memory.
    """
    path = Path(path)
    with readable(path):
        if path.stat().st_size > LARGEST_FILE:
            raise _too_large(path, f"a file of up to {LARGEST_FILE // 10**6:,} MB")
    path = path / SWEEP if (path / SWEEP).exists() else path
    suffix, kept = path.suffix.lower(), path.is_dir() and not is_table(path)
    stored = kept or suffix in JSON + YAML or HOME_MODEL.describes(path)
    only("with a scenario or a home model", stored, plugin=plugin)
    labels = not stored and holds_labels(path)
    only("with a recording or a meter table", not (stored or labels), **layout)
    if stored:
        return _yaml(path, plugin) if suffix in YAML else _json(path, plugin)
    if labels:
        return _edges(path)
    if is_table(path):
        return read_table(path, table_layout(path, layout)).household
    if WINDOWS.describes(path):
        return read_windows(path)
    return _recording(path, layout)


def _yaml(path: Path, plugin: Plugins) -> Scenario | ApplianceModel:
    keys = Document(path).data
    if "daq" in keys:
        raise InputError(f"{path}: describes a rig; give its path to `hil.run` or `hil.check_rig`")
    return load_model(path)[1] if "circuits" in keys else load(path, plugin=plugin)[0]


def _json(path: Path, plugin: Plugins) -> _Stored:
    match None if path.is_dir() else stored_format(path):
        case "hil-library":
            return read_library(path)
        case "hil-home-model":
            with offering(plugin) as plugins:
                home = read_home_model(path)
                return home.run_by(*plugins) if plugins else home
        case "hil-sweep":
            return read_sweep(path)
    return Suite(read_results(path))


def _edges(path: Path) -> TrueEdges:
    labels = read_labels(path)
    if len({label.file for label in labels}) > 1:
        raise InputError(f"{path}: labels several recordings; give its path as `truth`")
    return TrueEdges(label.edge for label in labels)


def _recording(path: Path, layout: Mapping[str, object]) -> Recording:
    with open_recording(path, recording_layout(path, layout)) as opened:
        lines, length = len(opened.phases), opened.signals.length
        if 2 * lines * length > MOST_VALUES:
            raise _too_large(path, f"up to {MOST_VALUES // 2 // lines:,} samples of such a recording")
        return opened.inspected()[0].arrays()


def _too_large(path: Path, most: str) -> InputError:
    return InputError(f"{path}: `hil.read` takes {most}; give its path to the function that is to use it")
