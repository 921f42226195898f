"""Showing what an appliance model draws."""

from pathlib import Path

from hil.errors import in_file
from hil.runs.profile import ModelProfile, profile
from hil.scenario.loading import load_model


def show(model: str | Path, *, report: str | Path | None = None) -> ModelProfile:
    """Return the figures of one start and stop of a model, given by its file or bundled name.

    `report` names an HTML file to write.
    """
    page = None
    if report is not None:  # the page's modules would slow every other start
        from hil.report.html.page import checked_path

        page = checked_path(report)
    path, loaded = load_model(model)
    with in_file(path):
        result = profile(path.stem, loaded)
    if page:
        from hil.report.html.profile import write_profile

        write_profile(page, result)
    return result
