"""What is said of switches that fail, or that confirm a command which the current belies."""

from collections.abc import Iterable, Iterator, Mapping

from hil.errors import describe
from hil.rig.settings import Wiring


def reasons(failures: Mapping[str, Exception]) -> Iterator[str]:
    """Yield a line for each distinct reason, with the appliances that share it."""
    why = {name: describe(error) for name, error in failures.items()}
    for reason in dict.fromkeys(why.values()):
        yield f"{', '.join(name for name in why if why[name] == reason)}: {reason}"


def stuck_on(names: Iterable[str]) -> str:
    return f"{', '.join(names)} MAY BE STUCK ON. CUT THE POWER BY HAND NOW."


def moved_by(watts: float) -> str:
    return f"{'fell' if watts < 0 else 'rose'} by {abs(watts):.0f} W"


def inverted(wirings: Mapping[str, Wiring], name: str, watts: float) -> str:
    """Return the cause and the alarm for a switch whose off is on. Lines like its own may share its board."""
    own, remedy, alike = wirings[name], "check its contact, and its commands for on and off", [name]
    if own.line:
        remedy = f"set `active: {'low' if own.active == 'high' else 'high'}` for each line of its relay board"
        alike = [other for other, each in wirings.items() if each.line and each.active == own.active]
    return (
        f"the power {moved_by(watts)}. If it is on now, its switch is inverted: {remedy}. "
        f"If it is off, the switch is right, and either it generates or the clamp is reversed on a line that "
        f"exports.\n{stuck_on(alike)}"
    )
