"""The tables and notes that every report shows of a meter table."""

from collections.abc import Sequence
from dataclasses import asdict

from hil.nilm.homes.loads import COARSEST_PERIOD
from hil.report.tables import Cells, duration
from hil.scoring.energy import UsageScore
from hil.scoring.homes import OTHER, Disaggregation, SubmeterComparison, Survey
from hil.text import plain

_SCORES = [">Energy accuracy", ">FS-fscore", ">F1", ">MAE"]


def energy_table(result: Disaggregation) -> Cells:
    metered = result.comparison.metered_kwh if result.comparison else {}
    parts = dict(sorted(result.kwh.items(), key=lambda item: (item[0] == OTHER, -item[1])))
    headers, cells = _energy(list(parts.values()), result.mains_kwh)
    submeters = [*(f"{metered[name]:,.2f}" if name in metered else "" for name in parts), ""]
    rows = zip([*parts, "mains"], cells, submeters, strict=True)
    headers = ["Appliance", *headers, ">Submeter kWh" if metered else ""]
    return headers, [[plain(name), *energy, submeter] for name, energy, submeter in rows]


def loads_table(survey: Survey) -> Cells:
    loads = survey.loads or ()
    parts = [survey.base_kwh, *(load.kwh for load in loads)]
    headers, cells = _energy([*parts, survey.mains_kwh - sum(parts)], survey.mains_kwh)
    rows = [["base load", f"{survey.base_watts:,.0f} W", "always", ""]]
    rows += [
        [f"load {number}", f"{load.watts:,.0f} W", duration(load.duration), _how_often(load.runs_per_day)]
        for number, load in enumerate(loads, 1)
    ]
    rows += [[name, "", "", ""] for name in (OTHER, "mains")]
    headers = ["Load", ">Power", ">Lasts", ">How often" if loads else "", *headers]
    return headers, [row + energy for row, energy in zip(rows, cells, strict=True)]


def loads_notes(survey: Survey) -> list[str]:
    if survey.loads is None:
        coarse = f"Readings every {duration(survey.period)} are too coarse to show single loads"
        return [f"{coarse}, which takes one every {duration(COARSEST_PERIOD)} or faster."]
    return [] if survey.loads else ["No load recurs in these readings."]


def scores_table(title: str, comparison: SubmeterComparison) -> Cells:
    scores = comparison.scores
    rows = [[plain(name), *_score(score)] for name, score in scores.appliances.items()]
    return [title, *_SCORES], [*rows, ["overall", *_score(scores.overall)]]


def _score(score: UsageScore) -> list[str]:
    forms = zip(asdict(score).values(), ("{:.3f}", "{:.3f}", "{:.3f}", "{:,.1f} W"), strict=True)
    return ["undefined" if value is None else form.format(value) for value, form in forms]


def _energy(parts: Sequence[float], mains: float) -> Cells:
    """Return the kWh of the parts and their sum, with shares unless export has made a part negative."""
    if mains > 0 and min(parts) > -0.005 * mains:
        return [">kWh", ">Share"], [[f"{kwh:z,.2f}", f"{kwh / mains:z.0%}"] for kwh in (*parts, mains)]
    return [">kWh"], [[f"{kwh:z,.2f}"] for kwh in (*parts, mains)]


def _how_often(per_day: float) -> str:
    if per_day < 1:
        return f"{7 * per_day:.1f} a week"
    return f"{per_day:,.{int(per_day < 10)}f} a day"
