"""What training and disaggregation both see to before they start."""

from pathlib import Path

from hil.errors import InputError
from hil.files.outputs import OutputKind
from hil.files.tables import resample
from hil.nilm.homes.household import Household

_SAME_PERIOD = 0.05


def check_out(out: Path, kind: OutputKind, **inputs: Path) -> None:
    """Refuse an output that would replace an input, or any file of another kind."""
    for name, path in inputs.items():
        if out.exists() and path.exists() and out.samefile(path):
            raise InputError(f"{out}: --out would replace the {name} itself; choose another name")
    kind.claim(out)


def at_period(path: Path, household: Household, period: float, by: str) -> tuple[Household, tuple[str, ...]]:
    given = household.mains.period
    if abs(given - period) <= _SAME_PERIOD * period:
        return household, ()
    if given > period:
        raise InputError(
            f"{path}: readings every {given:g} s are too coarse for {by}, which needs one every "
            f"{period:g} s; train with --period {given:g}"
        )
    household = resample(household, period)
    if not len(household.mains):
        raise InputError(f"{path}: the readings do not fill one period of {period:g} s, which {by} needs")
    return household, (f"Averaged to one reading every {period:g} s, for {by}.",)
