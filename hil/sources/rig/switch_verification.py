"""Turns commands into true edges by the measured current, and raises for one that it did not follow.

No detector has a part in it.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hil.errors import RigError
from hil.messages import TrueEdge
from hil.rig.alarms import StuckOnError, inverted, moved_by
from hil.rig.history import SLACK, CurrentHistory, Levels
from hil.rig.settings import Wiring
from hil.sim.behaviour import Change
from hil.sources.rig.idle_check import LEAST_LEFT, MOST_LEFT, OffWatts, UnseenOffs
from hil.sources.rig.schedule import ScheduledCommand, is_quick
from hil.sources.rig.sequencer import Command

BEFORE, AFTER = 0.5, 1.0
"""Seconds of current that are compared on each side of a command's window."""
_MEMORY = 60.0  # seconds for which a command may still disturb a later one, beyond its last stage


@dataclass(frozen=True)
class VerifiedCommand:
    """What a command did. `changes` holds the likeliest times, for the reference watts."""

    command: Command
    edges: tuple[TrueEdge, ...]
    changes: tuple[Change, ...]
    seen: bool
    """Whether the current clearly followed."""
    elsewhere: tuple[str, ...]
    """The lines, other than the appliance's, on which the power stepped as its own should."""


class SwitchVerifier:
    """Checks commands against the current, and narrows the windows of quick switches.

    `histories` has every measured line, and `watts` each appliance's stages from 0.
    """

    def __init__(
        self,
        histories: Mapping[str, CurrentHistory],
        watts: Mapping[str, Sequence[float]],
        wirings: Mapping[str, Wiring],
    ) -> None:
        self.waiting: list[Command] = []
        self._histories, self._watts, self._wirings = histories, watts, wirings
        self._quick = {name for name in watts if is_quick(wirings[name])}
        self._right_way_round: set[str] = set()
        self._past: list[Command] = []
        self._on: dict[str, set[str]] = {line: set() for line in histories}
        self._idle_watts: dict[str, float | None] = {}
        self.surely_off: dict[str, bool] = {}
        """Whether the current has confirmed the last off of each appliance that is now switched off."""
        self._unseen: dict[str, UnseenOffs] = {}
        self._doubted: set[str] = set()
        """The appliances for whose watts one of their lines had room when it was idle."""

    def known_until(self, now: float) -> float:
        """Return the time before which no command that is yet to be verified can have acted."""
        return min([now - AFTER, *(command.earliest for command in self.waiting)]) - SLACK

    def verify(self, now: float) -> Iterator[VerifiedCommand]:
        """Yield the outcome of each command, in order, for which the samples up to `now` are enough."""
        while self.waiting and self.waiting[0].latest + SLACK + AFTER <= now:
            command = self.waiting.pop(0)
            self._note(verified := self._judge(command))
            yield verified
            self._past = [old for old in self._past if _busy_until(old) > now - _MEMORY] + [command]
        for line, history in self._histories.items():
            if line in self._unseen and not self._on[line]:
                self._check_idle(line, now)
            history.forget(self.known_until(now) - BEFORE)

    def _note(self, verified: VerifiedCommand) -> None:
        scheduled, name = verified.command.scheduled, verified.command.scheduled.appliance
        self.surely_off.pop(name, None)
        self._doubted.discard(name)
        if not scheduled.on:
            self.surely_off[name] = verified.seen
        for line in scheduled.connection.lines if scheduled.moves else ():
            if not (scheduled.on or verified.seen or line in self._unseen):
                stop = verified.command.earliest - SLACK
                before = self._histories[line].baseline(stop - BEFORE, stop)
                self._unseen[line] = UnseenOffs(self._idle_watts.get(line), before, {name, *self._on[line]})
            if unseen := self._unseen.get(line):
                unseen.offs.pop(name, None)
                if not scheduled.on:
                    unseen.add(name, self._off_watts(scheduled), verified.seen)

    def _check_idle(self, line: str, now: float) -> None:
        """Raise if a line with every switch off draws what an appliance would whose off did not show."""
        past = [*_on_line(line, self._past)]
        stop = min([now, *(each.earliest - SLACK for each in _on_line(line, self.waiting))])
        if any(each.latest + SLACK > stop - BEFORE for each in past):
            return
        if (watts := self._histories[line].baseline(stop - BEFORE, stop)) is None:
            return
        unseen, last = self._unseen.pop(line), {each.scheduled.appliance: each.scheduled for each in past}
        left_on = sum(self._off_watts(off).left_on for off in last.values() if off.moves)
        if stuck := unseen.stuck(watts, left_on):
            flow = f"{abs(watts - (unseen.idle or 0)):.0f} W more than before still flow{self._where([line])}"
            raise StuckOnError(f"every switch is off at {stop:.1f} s, but {flow}.", stuck)
        gone = unseen.gone(watts)
        for name in unseen.offs:  # it is surely off if it is gone from each of its lines
            others = [each for each in self._unseen.values() if name in each.offs]
            if name not in gone:
                self._doubted.add(name)
            self.surely_off[name] = not (others or name in self._doubted)

    def _judge(self, command: Command) -> VerifiedCommand:
        scheduled, earliest, latest = command.scheduled, command.earliest - SLACK, command.latest + SLACK
        own, levels, onsets, after_off = scheduled.connection.lines, {}, {}, {}
        others = [past for past in self._past if past.scheduled.appliance != scheduled.appliance]
        for line, history in self._histories.items():
            quiet_from = max(map(_busy_until, _on_line(line, self._past)), default=-math.inf)
            quiet_until = min((c.earliest - SLACK for c in _on_line(line, self.waiting)), default=math.inf)
            start, stop = max(earliest - BEFORE, quiet_from), min(latest + AFTER, quiet_until)
            if found := history.levels(start, earliest, latest, stop):
                levels[line] = found
            if line in own and scheduled.on and not (self._on[line] or line in self._unseen):
                self._idle_watts[line] = history.baseline(start, earliest)
            # The level after an off tells even while the appliance's own start is under way.
            if line in own and not scheduled.on:
                quiet_from = max(map(_busy_until, _on_line(line, others)), default=-math.inf)
                if found := history.levels(max(earliest - BEFORE, quiet_from), earliest, latest, stop):
                    after_off[line] = found
            # Within another command's window, a change may be that one's.
            if line in own and latest < quiet_until and (change := history.onset(start, earliest, latest)):
                onsets[line] = change
        for line in own:
            (self._on[line].add if scheduled.on else self._on[line].discard)(scheduled.appliance)
        stepped, step = {line for line in levels if levels[line].stepped}, self._expected_step(scheduled)
        elsewhere = [
            line for line in sorted(stepped - {*own}) if step and 1 / 4 < levels[line].step / step < 2
        ]
        if step:
            drawing = {line for line, each in after_off.items() if self._still_draws(scheduled, line, each)}
            self._check_polarity(command, levels, step)
            self._check(command, levels, step, elsewhere, drawing)
        # A ramp or a fading inrush changes the current too, whether or not the contact has opened.
        due = step / len(own) * scheduled.reached
        drifted = {line for line, each in after_off.items() if due and not levels.get(line, each).jumped(due)}
        followed = {*onsets, *stepped} - drifted
        contrary = stepped & {*own} and step * sum(levels[line].step for line in own if line in levels) < 0
        onset = min(onsets.values(), key=lambda window: window[1], default=None)
        window = onset if onset and scheduled.appliance in self._quick else (command.earliest, command.latest)
        contact = sum(onset or window) / 2
        return VerifiedCommand(
            command,
            tuple(move.edge(scheduled, *window) for move in scheduled.moves),
            tuple(Change(contact + move.delay, move.after) for move in scheduled.moves),
            not contrary and all({*branch} & followed for branch in scheduled.connection.branches),
            tuple(elsewhere),
        )

    def _expected_step(self, scheduled: ScheduledCommand) -> float:
        """Return the signed watts by which the supply's power should step at the contact."""
        if not scheduled.moves or scheduled.moves[0].delay:
            return 0.0
        watts, move = self._watts[scheduled.appliance], scheduled.moves[0]
        return watts[move.after] - watts[move.before]

    def _check_polarity(self, command: Command, levels: Mapping[str, Levels], step: float) -> None:
        """Raise if an appliance that has not yet followed a command did the opposite of this one."""
        scheduled, name = command.scheduled, command.scheduled.appliance
        own = [levels[line] for line in scheduled.connection.lines if line in levels]
        if name in self._right_way_round or not any(each.stepped for each in own):
            return
        moved, stages = sum(each.step for each in own), np.abs(self._watts[name][1:])
        if moved / step > 0:
            self._right_way_round.add(name)
            return
        # Behind a reversed clamp, the level with the appliance running has the wrong sign.
        running = sum(each.baseline for each in own) + (0 if scheduled.on else moved)
        drawn = -moved if scheduled.on else moved
        its_size = stages.min() / 2 < abs(moved) < 2 * stages.max()
        if its_size and running / drawn > 1 / 2 and any(each.sudden(moved) for each in own):
            raise inverted(_given(command), self._wirings, name, moved)

    def _check(
        self,
        command: Command,
        levels: Mapping[str, Levels],
        step: float,
        elsewhere: Sequence[str],
        drawing: set[str],
    ) -> None:
        """Raise if a branch did not follow, so that one welded pole of three is found too.

        `drawing` has the lines that are far from idle after an off.
        """
        scheduled, name = command.scheduled, command.scheduled.appliance
        own, branches = scheduled.connection.lines, scheduled.connection.branches
        share = step / len(own)
        alone = [line for line in own if line in levels and self._on[line] <= {name}]
        expected = share * scheduled.reached
        unchanged = drawing | {line for line in own if line in levels and levels[line].flat(expected)}
        for line in () if scheduled.on else levels.keys() & own:
            if levels[line].gradual(expected) and levels[line].step / expected < 1 / 2:
                unchanged.add(line)
        given = _given(command)
        # Across two lines, the power factor may leave all the watts to one of them.
        if failed := [line for branch in branches if unchanged.issuperset(branch) for line in branch]:
            fault = f"{given}, but the current did not change{self._where(failed)}"
            if not scheduled.on:
                unseen = (each for line in self._unseen.keys() & failed for each in self._unseen[line].offs)
                raise StuckOnError(f"{fault}.", dict.fromkeys([name, *unseen]))
            if elsewhere:
                fault += f". It followed{self._where(elsewhere)}: correct its `phase`, or the wiring."
            else:
                fault += ": check the appliance, its relay and its `delay`."
            if flowed := [
                levels[at].baseline for at in failed if at in alone and levels[at].baseline / share > 0.5
            ]:
                raise StuckOnError(f"{fault}\n{sum(flowed):.0f} W flowed already.", [name])
            raise RigError(fault)
        for branch in branches if scheduled.on else ():
            if {*branch} <= {*alone} and sum(levels[line].step for line in branch) / share < len(branch) / 2:
                for line in branch:
                    if levels[line].mirrored(share):
                        raise RigError(f"{given}, but {self._reversal(line, levels[line].step)}")

    def _reversal(self, line: str, step: float) -> str:
        cause = f"the power{self._where([line])} {moved_by(step)}: a probe is reversed"
        if len(self._histories) > 1:
            return f"{cause}, or the clamp is on another line. `hil rig check` tells which."
        return f"{cause}. Turn the current clamp round, or negate its scale."

    def _where(self, lines: Sequence[str]) -> str:
        return f" on {' and '.join(lines)}" if len(self._histories) > 1 else ""

    def _still_draws(self, off: ScheduledCommand, line: str, levels: Levels) -> bool:
        """Return whether the power is far from idle with all off, for a load that varies or is starting."""
        if self._on[line] or (idle := self._idle_watts.get(line)) is None:
            return False
        own = self._off_watts(off)
        idle, watts = idle + own.left_on, own.ended
        if max(abs(idle), 1.0) >= abs(watts) / 2:
            return False
        fell = levels.stepped and levels.step / watts < -1 / 4 and not levels.gradual(watts)
        if fell or (levels.jumped(-watts) and not levels.jumped(watts)):  # both ways is an inrush
            return False  # it went off, and something else on the bench has come on
        least = ((levels.after - idle) / watts).min()
        return bool(LEAST_LEFT < least < MOST_LEFT * own.highest / watts)

    def _off_watts(self, off: ScheduledCommand) -> OffWatts:
        stages = [watts / len(off.connection.lines) for watts in self._watts[off.appliance]]
        # Behind a slow switch, the start may have gone further than was planned.
        later = [move.after for move in off.moves] + [*off.shutdown] * (off.appliance not in self._quick)
        running = stages[off.moves[0].before :]
        left_on = max((stages[stage] for stage in later), key=abs)
        return OffWatts(running[0] * off.reached, max(running, key=abs), left_on)


def _given(command: Command) -> str:
    way = "on" if command.scheduled.on else "off"
    return f"{command.scheduled.appliance} was switched {way} at {command.earliest:.1f} s"


def _on_line(line: str, commands: Sequence[Command]) -> Iterator[Command]:
    return (command for command in commands if line in command.scheduled.connection.lines)


def _busy_until(command: Command) -> float:
    moves = command.scheduled.moves
    return (
        moves[-1].edge(command.scheduled, command.earliest, command.latest).latest
        if moves
        else command.latest
    )
