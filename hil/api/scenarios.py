"""Loading and playing scenarios."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hil.api.arguments import Plugins, as_library, offering
from hil.errors import InputError, RigError

if TYPE_CHECKING:
    from hil.bench.result import Result
    from hil.bench.runs.play import Record
    from hil.bench.scenarios.loading import Scenario
    from hil.files.recordings.runs import Recorded, Script
    from hil.nilm.identify.library import Library


def load(
    *scenarios: str | Path,
    seed: int | None = None,
    set: Mapping[str, object] | None = None,
    rig: str | Path | None = None,
    plugin: Plugins = None,
) -> list[Scenario]:
    """Read files, folders or bundled names. `set` replaces dotted keys, as in `{"sensor.snr_db": 20}`.

    Given a `rig` file, it refuses what that rig cannot play. `plugin` gives files, programs or classes,
    which take the roles for which the pipeline names nothing else; the scenarios carry them from then on.
    """
    from hil.bench.scenarios.loading import load_scenarios

    with offering(plugin) as plugins:
        loaded = load_scenarios(scenarios, {**(set or {}), **({} if seed is None else {"seed": seed})})
    meters = [each.name for each in loaded if each.settings.sensor.period]
    if meters and (unfit := [each for each in plugins if each.role != "method"]):
        raise InputError(f"{meters[0]} has a smart meter, and the {unfit[0]} reads waveforms")
    if rig is not None:
        from hil.bench.runs.staging import rig_for

        rig_for(loaded, Path(rig))
    return loaded


def run(
    scenario: str | Path | Scenario,
    *,
    seed: int | None = None,
    set: Mapping[str, object] | None = None,
    plugin: Plugins = None,
    library: str | Path | Library | None = None,
    out: str | Path | None = None,
    realtime: bool = False,
    rig: str | Path | None = None,
    replay: str | Path | None = None,
    mqtt: str | None = None,
    ca_file: str | Path | None = None,
    progress: Callable[[float], None] | None = None,
) -> Result:
    """Play one scenario and judge it. `progress` is told the share that is done.

    With `mqtt`, as in `mqtt://host/topic`, a program there is the detector.
    """
    from hil.bench.runs.staging import Staging

    if isinstance(scenario, str | Path):
        loaded, *others = load(scenario, seed=seed, set=set, plugin=plugin)
        if others:
            raise InputError(f"{scenario} holds several scenarios; run each that `hil.load` returns")
    elif seed is not None or set or plugin:
        raise InputError("this scenario is already loaded; give `seed`, `set` and `plugin` to `hil.load`")
    else:
        loaded = scenario
    staging = Staging(
        loaded, realtime=realtime, rig=rig, replay=replay, mqtt=mqtt, ca_file=ca_file, progress=progress
    )
    if not loaded.settings.sensor.period:
        playing = partial(staging.play, as_library(library))
        return playing(None) if out is None else _keep(Path(out), staging.script, playing, rig is not None)
    if not isinstance(library, str | Path | None):
        raise InputError(f"{loaded.name} has a smart meter, so `library` is the path of a trained model")
    days = partial(staging.play_days, None if library is None else Path(library), traced=out is not None)
    if out is None:
        return days()
    from hil.report.folder import keep_days

    return keep_days(Path(out), days)


def _keep(folder: Path, script: Script, play: Callable[[Record], Result], on_rig: bool) -> Result:
    """Play, and keep the run in `folder`. Once a rig has started, a failed write is no longer bad input."""
    from hil.report.folder import keep

    if not on_rig:
        return keep(folder, script, play)
    result = None

    def playing(record: Record) -> Result:
        def recording(message: Recorded) -> None:
            try:
                record(message)
            except InputError as failure:
                raise RigError(str(failure)) from failure

        nonlocal result
        result = play(recording)
        return result

    try:
        return keep(folder, script, playing)
    except (Exception, KeyboardInterrupt) as failure:
        # Neither a full disk nor Ctrl-C may hide a rig's error, which may say that a heater is still on.
        if result and (result.error or isinstance(failure, InputError)):
            raise RigError(f"{failure}\n{result.error or ''}".strip()) from failure
        raise
