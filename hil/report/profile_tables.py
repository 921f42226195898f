"""What the terminal and the page say of an appliance model."""

from typing import TYPE_CHECKING

from hil.messages import Readings
from hil.report.tables import Cells, counted, duration

if TYPE_CHECKING:
    from hil.runs.profile import ModelProfile, StageProfile

_HEADERS = [">Stage", ">Watts", ">Amperes", ">PF", ">Lag", "Harmonics", ">Peak", ">Settles"]
STAGES_CAPTION = (
    "A usual start, without fluctuations. Lag is in degrees, and peak is over the steady power. "
    "It settles to within 5%."
)


def facts(profile: "ModelProfile") -> str:
    return "; ".join(filter(None, [profile.model.description, f"at {profile.model.rated_voltage:g} V"]))


def stages_table(profile: "ModelProfile") -> Cells:
    return _HEADERS, list(map(_row, profile.stages))


def courses(profile: "ModelProfile") -> list[tuple[str, str, Readings]]:
    """Return the title, caption and watts of each plot over time."""
    model, course = profile.model, profile.course
    about = (
        "each change of stage" if model.programme else "at a clear noon" if model.watts < 0 else "by cycle"
    )
    plots = [("One start and stop", about, profile.start)]
    if course is None:
        return plots
    energy = f"{course.watts.sum() * course.period / 3.6e6:,.2f} kWh"
    if model.watts < 0:
        title, about = "A day from midnight", "under one seed's clouds"
    elif thermostat := model.thermostat:
        title, about = "Thermostat", f"runs {duration(thermostat.runs)}, rests {duration(thermostat.rests)}"
    else:
        title, about = "Programme", counted(len(model.programme_steps), "step")
    return [*plots, (title, f"{about}; {energy} in {duration(len(course) * course.period)}", course)]


def _row(stage: "StageProfile") -> list[str]:
    main = sorted(sorted(stage.harmonics, key=lambda order: -stage.harmonics[order])[:3])
    shares = [f"{order}: {stage.harmonics[order]:.0%}" for order in main if stage.harmonics[order] >= 0.005]
    return [
        *(str(stage.stage), f"{stage.watts:,.1f}", f"{stage.amperes:,.3f}", f"{stage.power_factor:.2f}"),
        *(f"{stage.lag:z.0f}", ", ".join(shares), f"{stage.overshoot:.2f}"),
        "too late" if stage.settling_time is None else f"{stage.settling_time:.2f} s",
    ]
