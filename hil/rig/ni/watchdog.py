"""The device's watchdog, which sets digital lines to their off levels unless it is fed."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hil.errors import RigError
from hil.rig.ni.device import Device, DeviceError, is_inherited

WATCHDOG_SECONDS = 2.0
FEEDING_PERIOD = 0.1
_NOT_SUPPORTED = -200662


def arm(device: Device, off_levels: Mapping[str, bool]) -> Any:
    """Return the running watchdog task, or None if the device has no watchdog. Any other failure raises."""
    from nidaqmx.constants import Level
    from nidaqmx.types import DOExpirationState

    states = [
        DOExpirationState(device.path(channel), Level.HIGH if high else Level.LOW)
        for channel, high in off_levels.items()
    ]
    watchdog = None
    try:
        with device.explained():
            watchdog = _own_task(device)
            watchdog.cfg_watchdog_do_expir_states(states)
            watchdog.start()  # `expired` can be read only from a running task
            if watchdog.expired:
                watchdog.clear_expiration()  # this also disarms it
                watchdog.stop()
                watchdog.start()
    except DeviceError as error:
        if watchdog is not None:
            device.clear(watchdog)
        if error.code == _NOT_SUPPORTED:
            return None
        raise DeviceError(f"the watchdog cannot be armed: {error}", error.code) from None
    return watchdog


def _own_task(device: Device) -> Any:
    watchdog = device.watchdog(WATCHDOG_SECONDS)
    if not is_inherited(watchdog):
        return watchdog
    with suppress(DeviceError), device.explained():
        watchdog.start()  # in case its maker died before it did
    expires_by = time.monotonic() + WATCHDOG_SECONDS + 2 * FEEDING_PERIOD
    while not watchdog.expired:
        if time.monotonic() > expires_by:  # a living run feeds it
            raise device.reserved()
        time.sleep(FEEDING_PERIOD)
    watchdog.close()
    return device.watchdog(WATCHDOG_SECONDS)


def feed(device: Device, watchdog: Any) -> None:
    with device.explained():
        if watchdog.expired:
            raise RigError(
                f"the watchdog of {device.name} switched its lines off, "
                f"as this program stood still for {WATCHDOG_SECONDS:g} s"
            )
        watchdog.reset_timer()
