"""The sink that warns when a library was taught on another supply than the one it is used on."""

from collections.abc import Callable

import numpy as np

from hil.messages import Cycles, Frame, StreamInfo
from hil.nilm.identify.library import Library
from hil.nilm.power.cycles import NO_CYCLES
from hil.nilm.power.mains import LOWEST_VOLTS
from hil.protocols import Sink

_OTHER_SUPPLY = 1.5  # between 277 V over 208 V, where names hold, and 208 V over 127 V
_CYCLES = 100  # longer than most sags


class SupplyCheck(Sink):
    """Compares each line's first cycles with those that were taught, and gives `warn` one warning at most."""

    name, lossless = "supply check", True

    def __init__(self, library: Library, warn: Callable[[str], None]) -> None:
        self._library, self._warn = library, warn

    def on_start(self, stream: StreamInfo) -> None:
        self._unchecked, self._several = dict.fromkeys(stream.phases, NO_CYCLES), len(stream.phases) > 1

    def on_frame(self, frame: Frame) -> None:
        if (line := frame.phase) in self._unchecked:
            live = np.flatnonzero(abs(frame.cycles.voltage[:, 1]) >= LOWEST_VOLTS)
            seen = self._unchecked[line] = Cycles.joined([self._unchecked[line], frame.cycles[live]])
            if len(seen) >= _CYCLES or (frame.samples is None and seen):
                self._check(line, self._unchecked.pop(line)[:_CYCLES])

    def _check(self, line: str, seen: Cycles) -> None:
        library = self._library.on_phase(line) if self._several else self._library
        volts, suited, foreign = _volts(seen), set[str](), dict[str, Cycles]()
        for each in library.examples:
            if each.appliance not in suited and (taught := each.evidence.after or each.evidence.before):
                foreign.setdefault(each.appliance, taught)
                if 1 / _OTHER_SUPPLY < _volts(taught) / volts < _OTHER_SUPPLY:
                    suited.add(each.appliance)
        if names := sorted(foreign.keys() - suited):
            self._unchecked.clear()
            self._warn(
                f"The library learned {', '.join(names) if suited else 'its appliances'} on "
                f"{_supply(foreign[names[0]])}, but this supply has {_supply(seen)}, so names and each "
                "appliance's watts may be wrong. Teach them on this supply."
            )


def _volts(cycles: Cycles) -> float:
    """Return the highest fundamental, as loads and sags only lower it."""
    return float(abs(cycles.voltage[:, 1]).max())


def _supply(cycles: Cycles) -> str:
    return f"{_volts(cycles):.0f} V at {1 / np.median(cycles.end - cycles.start):.0f} Hz"
