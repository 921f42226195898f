"""The ways in which the virtual bench can be told to fail, and when each sets in."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hil.errors import InputError, option
from hil.rig.settings import RigFile
from hil.text import unknown

KINDS = ("stuck", "welded", "blown", "reversed", "overrun", "underflow", "lost")
DAQ = ""
"""The target of a failure of the DAQ itself."""
_SOON = 0.5  # seconds: within the shortest acquisition, which is a check's


@dataclass(frozen=True)
class _Failure:
    kind: str
    target: str
    after: float | None
    """Seconds into the run, or None if it is there before the rehearsals."""


class Failures:
    """The failures that these texts name. `switched` has the appliances that have a switch and a part."""

    def __init__(self, texts: Iterable[str], rig: RigFile, switched: Sequence[str]) -> None:
        self.origin = math.inf
        """When the run began, in the room's time. Rehearsals come before it."""
        self._failures = [_parse(text, rig, switched) for text in texts]

    def times(self, kind: str, target: str) -> list[float]:
        own = (each.after for each in self._failures if (each.kind, each.target) == (kind, target))
        return sorted(-math.inf if after is None else self.origin + after for after in own)

    def since(self, kind: str, target: str) -> float:
        """Return when a failure sets in, in the room's time; infinity if never, or not in a rehearsal."""
        return min(self.times(kind, target), default=math.inf)


def _parse(text: str, rig: RigFile, switched: Sequence[str]) -> _Failure:
    def refusal(reason: str) -> InputError:
        return InputError(f"{option('fail', text)}: {reason}")

    if not (parts := re.fullmatch(r"([^:@]+)(?::(.+?))?(?:@(\d{1,9}(?:\.\d*)?|\.\d+))?", text)):
        raise refusal("should be KIND[:APPLIANCE][@SECONDS], as in stuck:HD@35")
    kind, target, after = parts[1], parts[2], float(parts[3]) if parts[3] else None
    if kind not in KINDS:
        raise refusal(unknown("failure", kind, KINDS))
    if target and "@" in target and target not in rig.appliances:
        raise refusal("the time after @ should be 0 or more seconds, as in stuck:HD@35")
    if rig.output:
        if target or kind not in ("underflow", "lost"):
            raise refusal("a rig with `output` switches nothing, and can fail only by `underflow` or `lost`")
        return _Failure(kind, DAQ, _SOON if after is None else after)
    if kind == "underflow":
        raise refusal("the rig file has no `output`")
    if kind == "reversed":
        if target and target not in rig.daq.phases:
            raise refusal(f"a clamp is on a line, and this rig has {', '.join(rig.daq.phases)}")
        return _Failure(kind, target or rig.daq.phases[0], after)
    if kind == "overrun" and target:
        raise refusal("it is the DAQ that overruns, so name no appliance")
    if target and target not in rig.appliances:
        raise refusal(unknown("appliance", target, switched))
    if target and target not in switched:
        why = "is simulated" if rig.appliances[target].simulated else "has no part in the scenario"
        raise refusal(f"{target} {why}, so it cannot fail")
    if kind in ("overrun", "lost"):
        if target and not rig.appliances[target].plug:
            raise refusal(f"{target} is on no plug; `lost` alone loses the DAQ and its digital lines")
        return _Failure(kind, target or DAQ, _SOON if after is None else after)
    if not switched:
        raise refusal("no appliance is on a switch")
    return _Failure(kind, target or switched[0], after)
