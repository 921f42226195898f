"""Looking for the smallest scenario that breaks a monitor."""

import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from hil.api.arguments import Plugins, listed_plugins
from hil.api.checking import checked
from hil.api.scenarios import load, one_scenario, run
from hil.errors import HilError, InputError, option
from hil.experiments.stress.judging import with_fair_expectations
from hil.experiments.stress.limits import Limits, check_range
from hil.experiments.stress.search import Finding, Stress, StressSearch
from hil.experiments.stress.strategies import fitted
from hil.formats.atomic import replacing
from hil.report.stress_file import free_name, heading
from hil.report.tables import counted
from hil.scenario.loading import AnyScenario, Scenario
from hil.scenario.writing import scenario_text
from hil.sinks.collectors import Progress

EXAMPLES = 100
MOST_EXAMPLES = 100_000


@checked
def stress(
    scenario: AnyScenario,
    *,
    limits: Limits | None = None,
    examples: int = EXAMPLES,
    seed: int | None = None,
    set: Mapping[str, object] | None = None,
    plugin: Plugins = None,
    out: str | Path | None = None,
    progress: Progress | None = None,
) -> Stress:
    """Draw cases from a scenario's appliances, within `hil.strategies.Limits`, and shrink one that fails.

    The finding is written to `out`, which must not exist yet.
    """
    check_range("examples", examples, 1, MOST_EXAMPLES)
    plugin = listed_plugins(plugin)
    if out is not None:
        _check_free(Path(out))
    loaded, notes = with_fair_expectations(one_scenario(scenario, seed, set, plugin))
    limits = fitted(limits or Limits(), loaded)
    search = StressSearch(loaded, limits, examples, progress)
    found = search.run()
    finding = _confirmed(found, plugin, out) if found else None
    if search.unjudged and not found:
        notes.append(
            f"Not counted: {counted(search.unjudged, 'case')} in which nothing could be judged, as when an "
            f"appliance switches by itself within {option('closest')} of another."
        )
    return Stress(
        scenario=loaded.name,
        seed=loaded.settings.seed,
        limits=limits,
        examples=search.examples,
        shrinking_runs=search.shrinking_runs,
        unmeasured=() if found else tuple(m for m in loaded.settings.expect if m not in search.measured),
        notes=(*(finding.result.notes if finding else loaded.settings.pipeline.notes()), *notes),
        finding=finding,
    )


def _check_free(out: Path) -> None:
    if os.path.lexists(out):
        raise InputError(
            f"{out}: exists already, and stress replaces no file; give {option('out')} a new name"
        )
    if not (out.parent.is_dir() and os.access(out.parent, os.W_OK)):
        raise InputError(f"{out}: cannot be written: {out.parent} is not a folder that you can write to")


def _confirmed(found: Scenario, plugin: Plugins, out: str | Path | None) -> Finding:
    """Play the file as `hil run` would, and keep it only if it fails."""
    file = None if out is None else free_name(Path(out))  # the name may have been taken meanwhile
    with TemporaryDirectory() as scratch, replacing(file or Path(scratch, "found.yaml")) as draft:
        text = scenario_text(found, draft.parent)
        draft.write_text(text, encoding="utf-8")
        [written] = load(draft, set={"name": found.name}, plugin=plugin)
        result = run(written, traces=False)
        if result.verdict == "pass":
            raise HilError(f"this case failed once and then passed, so the monitor does not repeat:\n{text}")
        text = heading(found.name, result) + text
        draft.write_text(text, encoding="utf-8")
    return Finding(written, result, text, file)
