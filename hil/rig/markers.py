"""Marker files for the switches that no run has confirmed off. They outlast a kill and a reboot."""

import hashlib
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from hil.errors import RigError
from hil.rig import lock
from hil.rig.alarms import may_be_on, may_be_stuck
from hil.rig.settings import RigFile

FOLDER_VARIABLE = "HIL_STATE_DIR"


class Markers:
    """An empty file for each of the named appliances that may be on. Use it while the rig is locked.

    Those that the current showed `stuck` have files of their own, since their switches confirm each off.
    """

    def __init__(self, rig: RigFile, names: Iterable[str], stuck: bool = False) -> None:
        usual = lock.FOLDER if os.name == "nt" else "/var/tmp"  # a reboot empties /tmp
        self._folder = Path(os.environ.get(FOLDER_VARIABLE) or usual)
        digests = {name: hashlib.sha256(_identity(rig, name).encode()).hexdigest() for name in names}
        self._stuck, kind = stuck, "stuck" if stuck else "on"
        self._paths = {name: self._folder / f"hil-{each[:20]}.{kind}" for name, each in digests.items()}

    def marked(self) -> list[str]:
        return [name for name, path in self._paths.items() if os.path.lexists(path)]

    def warnings(self) -> dict[str, str]:
        return {
            name: may_be_stuck(name, self._paths[name]) if self._stuck else may_be_on(name)
            for name in self.marked()
        }

    def mark(self, names: Iterable[str]) -> None:
        try:
            for name in names:
                with suppress(FileExistsError), self._paths[name].open("xb") as file:
                    os.fsync(file.fileno())
        except OSError as error:
            raise RigError(
                f"{self._folder} cannot keep the rig's state ({error.strerror}): "
                f"set {FOLDER_VARIABLE} to a writable folder"
            ) from error

    def keep_only(self, names: Collection[str]) -> None:
        """Mark these, and unmark the others. Never raises, which could hide an alarm."""
        with suppress(RigError):
            self.mark(names)
        for name in self._paths.keys() - names:
            with suppress(OSError):
                self._paths[name].unlink()


def _identity(rig: RigFile, name: str) -> str:
    """Return what identifies the switch. Hosts are not resolved, since that fails when the network does."""
    wiring = rig.appliances[name]
    if wiring.plug and rig.mqtt:
        return f"plug {rig.mqtt.host.casefold()} {lock.unusual_port(rig.mqtt.port)} {wiring.plug}"
    return f"daq {rig.daq.grpc} {rig.daq.device} ".casefold() + (wiring.line or f"{wiring.kind} {name}")
