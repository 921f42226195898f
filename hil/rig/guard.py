"""Holds a rig for one run, with everything off before it and after it, however it ends."""

import atexit
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager

from hil.errors import HilError, InputError, RigError, describe
from hil.rig.alarms import reasons, stuck_on
from hil.rig.interlock import Interlock, alarm, in_parallel
from hil.rig.interrupts import Interrupts, on_console_close
from hil.rig.ni.device import is_reserved
from hil.rig.protocols import Devices, Switch


class NotOffError(RigError):
    """An error that means that something may still be on, so no further run should start."""

    def __init__(self, unconfirmed: Mapping[str, Exception], cause: BaseException | None) -> None:
        told = describe(cause) if cause else ""
        untold = {name: error for name, error in unconfirmed.items() if describe(error) not in told}
        super().__init__("\n".join(filter(None, [told, *reasons(untold), alarm(unconfirmed)])))


@contextmanager
def guarded(devices: Devices, switches: Mapping[str, Switch]) -> Iterator[Interlock]:
    """Hold a rig, with everything off before and after.

    Enter it on the main thread, outside any event loop: only there can it catch signals.
    """
    interlock = Interlock(devices, switches)
    with devices.holding():
        with Interrupts(interlock.halt) as interrupts:
            guard = _Guard(devices, switches, interlock, interrupts)
            try:
                guard.begin()
                with on_console_close(guard.abandon), guard.ending():
                    yield interlock
            finally:
                interrupts.held = True
                in_parallel(lambda name: switches[name].close(), switches)
        if interrupts.caught:
            raise interrupts.caught[0]
        interlock.check()


class _Guard:
    def __init__(
        self, devices: Devices, switches: Mapping[str, Switch], interlock: Interlock, interrupts: Interrupts
    ) -> None:
        self._switches, self._interlock, self._interrupts = switches, interlock, interrupts
        self._devices, self._markers = devices, devices.markers(switches)

    def begin(self) -> None:
        """Connect and switch all off. No signal interrupts it, as an earlier run may have left one on."""
        self._interrupts.held = True
        unreached = in_parallel(lambda name: self._switches[name].connect(), self._switches)
        if refusals := [str(error) for error in unreached.values() if isinstance(error, InputError)]:
            raise InputError("\n".join(dict.fromkeys(refusals)))
        left_on = self._markers.marked()
        ours = [name for name in self._switches if self._is_due_an_off(name, unreached, left_on)]
        unconfirmed = self._interlock.all_off(ours, once=unreached.keys() - left_on)
        if not (unreached or unconfirmed or self._interrupts.caught):
            unconfirmed = self._ask_person(self._switches)
            if self._interrupts.caught:  # the person gave up before anything was switched on
                unconfirmed = {name: unconfirmed[name] for name in left_on if name in unconfirmed}
        else:
            # An unreached or manual switch is on only if an earlier run left it so.
            silent = [name for name in unreached if name in unconfirmed or name not in ours]
            for name in filter(left_on.__contains__, [*silent, *self._by_hand(self._switches)]):
                unconfirmed[name] = RigError("an earlier run did not confirm it off")
        self._markers.keep_only(unconfirmed)
        failure = RigError("\n".join(reasons(unreached))) if unreached else None
        self._raise_unless_off(unconfirmed, failure)
        if self._interrupts.caught:
            raise self._interrupts.caught[0]
        if failure:
            raise failure

    @contextmanager
    def ending(self) -> Iterator[None]:
        cause: BaseException | None = None
        atexit.register(self.abandon)
        try:
            try:
                self._markers.mark(self._switches)
                self._interlock.watch()
                self._interrupts.held = False
                if self._interrupts.caught:
                    raise self._interrupts.caught[0]
                yield
            finally:
                self._interrupts.held = True
        except BaseException as error:
            cause = error
            raise
        finally:
            unconfirmed = self._interlock.shut_down()
            atexit.unregister(self.abandon)
            if stuck := stuck_on(cause):
                self._devices.markers(stuck, stuck=True).keep_only(stuck)
            if self._by_hand(self._interlock.used):  # the person may take minutes
                if isinstance(cause, HilError):  # such as a weld
                    self._devices.say(describe(cause))
                if unconfirmed:
                    self._devices.say(alarm(unconfirmed))
            unconfirmed = self._ask_person(self._interlock.used) | unconfirmed
            self._markers.keep_only(unconfirmed)
            self._raise_unless_off(unconfirmed, cause)

    def abandon(self) -> None:
        """Switch off as the process ends without unwinding: under a daemon thread, or a closed console."""
        unconfirmed = [*self._interlock.shut_down(), *self._by_hand(self._interlock.used)]
        self._markers.keep_only(unconfirmed)
        if unconfirmed:
            self._devices.say(alarm(dict.fromkeys(unconfirmed)))

    def _is_due_an_off(self, name: str, unreached: Mapping[str, Exception], left_on: Collection[str]) -> bool:
        """Return whether to send a first off. A switch that was not reached may obey all the same."""
        wiring = self._devices.settings.appliances.get(name)
        if name not in unreached or (wiring and wiring.plug):
            return True
        # A DAQ may be another run's. A line has no watchdog yet, and with a wrong `active` its off is on.
        return not any(map(is_reserved, unreached.values())) and (name in left_on or not wiring)

    def _by_hand(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self._devices.settings.appliances[name].manual]

    def _ask_person(self, names: Iterable[str]) -> dict[str, Exception]:
        """Have the person confirm off, and return what stays unconfirmed. Another signal ends the wait."""
        asked, signals = self._by_hand(names), len(self._interrupts.caught)
        if not asked or self._devices.says_off(asked, lambda: len(self._interrupts.caught) > signals):
            return {}
        return dict.fromkeys(asked, RigError("nobody said that it is off"))

    def _raise_unless_off(self, unconfirmed: Mapping[str, Exception], cause: BaseException | None) -> None:
        if unconfirmed:
            error = NotOffError(unconfirmed, cause)
            if self._interrupts.caught:  # one more signal might end the process before the error is shown
                self._devices.say(alarm(unconfirmed))
            raise error from cause
