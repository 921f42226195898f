"""Showing what an appliance model draws."""

from collections.abc import Mapping
from pathlib import Path

from hil.api.checking import checked
from hil.errors import in_file
from hil.formats.outputs import claim_report
from hil.runs.profile import ModelProfile, profile
from hil.scenario.loading import load_model
from hil.sim.model import ApplianceModel


@checked
def show(
    model: str | Path | Mapping[str, object] | ApplianceModel, *, report: str | Path | None = None
) -> ModelProfile:
    """Return the figures of one start and stop of a model, given by its file, bundled name or keys.

    `report` names an HTML file to write.
    """
    page = claim_report(report)
    path, loaded = load_model(model)
    with in_file(path):
        result = profile(path.stem, loaded)
    if page:
        from hil.report.html.profile import write_profile  # it would slow every other start

        write_profile(page, result)
    return result
