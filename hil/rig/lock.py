"""Keeps two runs on this machine from holding one DAQ or plug. The system frees it when a process dies."""

import hashlib
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from hil.errors import RigError
from hil.rig.settings import RigFile

# Not the temporary folder of the environment, which differs between users, and between a shell and a service.
FOLDER = Path(os.environ.get("PROGRAMDATA", "C:/ProgramData") if os.name == "nt" else "/tmp")


@contextmanager
def holding(rig: RigFile) -> Iterator[None]:
    """Lock each of a rig's devices, and not its file, since two rig files may name the same device."""
    with ExitStack() as held:
        for identity, name in sorted(_devices(rig)):
            path = FOLDER / f"hil-{hashlib.sha256(identity.encode()).hexdigest()[:20]}.lock"
            try:
                held.enter_context(FileLock(path, timeout=0, mode=0o666, thread_local=False))
            except Timeout:
                raise RigError(f"another run holds {name}: wait for it to end, or stop it") from None
            except OSError as error:
                raise RigError(f"{name} cannot be locked: {path}: {error.strerror}") from error
        yield


def unusual_port(port: int | None) -> int | None:
    """Return a broker's port, or None for the usual plain and TLS ports, which lead to the same plugs."""
    return None if port in (1883, 8883) else port


def _devices(rig: RigFile) -> Iterator[tuple[str, str]]:
    """Yield each device's identity, and its name for messages."""
    host, _, port = (rig.daq.grpc or "").rpartition(":")
    yield f"daq {host and _address(host)} {port} {rig.daq.device.casefold()}", f"the DAQ {rig.daq.device}"
    plugs = {wiring.plug: name for name, wiring in rig.appliances.items() if wiring.plug}
    if rig.mqtt and plugs:
        broker = _address(rig.mqtt.host), unusual_port(rig.mqtt.port)
        for topic, name in plugs.items():
            yield f"plug {broker} {topic}", f"the plug of {name}"


def _address(host: str) -> str:
    with suppress(OSError, UnicodeError):
        return socket.gethostbyname(host)
    return host.casefold()
