"""What is said of switches that fail, or that confirm a command which the current belies."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from hil.errors import RigError, describe
from hil.rig.settings import Wiring
from hil.text import plain


class StuckOnError(RigError):
    """The current shows that these appliances may be on, whatever their switches say."""

    def __init__(self, fault: str, names: Iterable[str] = ()) -> None:
        # Unpickling gives only the whole message, and then restores `names`.
        self.names = tuple(names)
        alarm = f"\n{', '.join(self.names)} MAY BE STUCK ON. CUT THE POWER BY HAND NOW."
        super().__init__(fault + alarm * bool(self.names))


def stuck_on(error: BaseException | None) -> tuple[str, ...]:
    """Return the appliances that an error, or what caused it, says may be stuck on."""
    if error is None:
        return ()
    return error.names if isinstance(error, StuckOnError) else stuck_on(error.__cause__)


def reasons(failures: Mapping[str, Exception]) -> Iterator[str]:
    """Yield a line for each distinct reason, with the appliances that share it."""
    why = {name: describe(error) for name, error in failures.items()}
    for reason in dict.fromkeys(why.values()):
        yield f"{', '.join(name for name in why if why[name] == reason)}: {reason}"


def warn(text: str) -> None:
    print(f"warning: {plain(text)}", file=sys.stderr, flush=True)


def may_be_on(name: str) -> str:
    return f"{name} may be on: an earlier run did not confirm it off"


def may_be_stuck(name: str, marker: Path) -> str:
    return (
        f"{name} may be on: it was found stuck on, and the current has confirmed no off since. "
        f"If you have made sure that it is off, delete {marker}"
    )


def moved_by(watts: float) -> str:
    return f"{'fell' if watts < 0 else 'rose'} by {abs(watts):.0f} W"


def inverted(given: str, wirings: Mapping[str, Wiring], name: str, watts: float) -> StuckOnError:
    """Return the alarm for a switch whose off is on. Lines like its own may share its board."""
    own, remedy, alike = wirings[name], "check its contact, and its commands for on and off", [name]
    if own.line:
        remedy = f"set `active: {'low' if own.active == 'high' else 'high'}` for each line of its relay board"
        alike = [other for other, each in wirings.items() if each.line and each.active == own.active]
    return StuckOnError(
        f"{given}, but the power {moved_by(watts)}. If it is on now, its switch is inverted: {remedy}. "
        "If it is off, the switch is right, and either it generates or the clamp is reversed on a line that "
        "exports.",
        alike,
    )
