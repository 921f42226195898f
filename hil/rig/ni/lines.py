"""Relays on the DAQ's digital lines, behind the device's watchdog.

A line keeps its level when its program dies, so only the watchdog covers that. It is fed until a feed, an on
or an overdue off fails, and is then left to expire.
"""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any

from hil.errors import RigError
from hil.rig.ni.device import DEADLINE, Device, DeviceError, abandon, is_inherited
from hil.rig.protocols import Switch
from hil.rig.settings import Daq, Wiring

RELAY_DELAY = 0.03
WATCHDOG_SECONDS = 2.0
FEEDING_PERIOD = 0.1
_NOT_SUPPORTED = -200662


def digital_lines(settings: Daq, wirings: Mapping[str, Wiring]) -> dict[str, Switch]:
    """Return a switch for each of these appliances, which are on lines. None is connected yet."""
    port = _Port(settings)
    port.lines = [Line(port, name, wiring) for name, wiring in wirings.items()]
    return {line.name: line for line in port.lines}


class Line:
    def __init__(self, port: "_Port", name: str, wiring: Wiring) -> None:
        self.name, self.channel = name, str(wiring.line)
        self.delay = wiring.delay or RELAY_DELAY
        self.off_level = wiring.active == "low"
        self.due: float | None = None
        """When it must be off, on the monotonic clock; None before the first command, and once it is off."""
        self._port = port
        self._device: Device | None = None
        self._task: Any = None
        self._written = False
        self._lock = threading.RLock()

    @property
    def fail_safe(self) -> bool:
        """Whether the device switches it off when this process dies. Known once connected."""
        return self._port.has_watchdog

    def reach(self) -> None:
        with self._reached():
            pass

    def connect(self) -> None:
        self.reach()
        self._port.join(self)

    def turn_on(self, limit: float, unless_halted: Callable[[], None]) -> None:
        self._port.join(self)
        with self._port.watched(), self._reached() as task:
            self.check()
            if not self._written:
                self._write(task, self.off_level)
            unless_halted()
            self.due = time.monotonic() + limit
            self._write(task, not self.off_level)

    def turn_off(self) -> bool:
        if self.due is not None or not self._written:  # an earlier run may have left it on
            self.due = 0.0  # so if this try fails, the port makes the next, and its failure is a fault
        with self._reached() as task:
            try:
                with self._explained():
                    self._write(task, self.off_level)
            except DeviceError as error:
                # An expired watchdog refuses writes, but has itself set the off level.
                if error.code is None or self._level(task) != self.off_level:
                    raise
            level = self._level(task)
            if level not in (None, self.off_level):
                raise RigError(f"{self.channel} still reads on after it was set off: check its wiring")
            self.due = None
            return level is not None

    def turn_off_if_due(self) -> None:
        with self._held():
            if self.due is not None and time.monotonic() >= self.due:
                self.turn_off()

    def check(self) -> None:
        if self._port.fault:
            raise RigError(self._port.fault)

    def close(self) -> None:
        if self.due is not None and not (self._port.fault and self.fail_safe):
            with suppress(RigError):
                self.turn_off()
        with suppress(RigError), self._held():
            self._disconnect(tidy=not self._port.fault)
        self._port.leave(self)

    def _write(self, task: Any, level: bool) -> None:
        from nidaqmx.stream_writers import DigitalSingleChannelWriter

        # The task is never started, so that a dead process leaves no line reserved.
        DigitalSingleChannelWriter(task.out_stream, True).write_one_sample_one_line(level, DEADLINE)
        self._written = True

    def _level(self, task: Any) -> bool | None:
        """Return the line's level, or None on a device whose outputs cannot be read."""
        from nidaqmx.stream_readers import DigitalSingleChannelReader

        try:
            with self._explained():
                return bool(DigitalSingleChannelReader(task.in_stream).read_one_sample_one_line(DEADLINE))
        except DeviceError as error:
            if error.code is None:
                raise
            return None

    @contextmanager
    def _held(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=4 * DEADLINE):
            raise RigError(f"the driver hangs on {self.channel}")
        try:
            yield
        finally:
            self._lock.release()

    @contextmanager
    def _explained(self) -> Iterator[Device]:
        self._device = self._device or Device(self._port.settings)
        with self._device.explained(f"line {self.channel}"):
            yield self._device

    @contextmanager
    def _reached(self) -> Iterator[Any]:
        """Give the line's task, under its lock. After a failure, the next call connects afresh."""
        with self._held():
            try:
                with self._explained() as device:
                    if self._task is None:
                        self._task = device.task(self.channel)
                        if not self._task.channel_names:
                            self._task.do_channels.add_do_chan(device.path(self.channel))
                    yield self._task
            except DeviceError as error:
                self._disconnect(tidy=error.code is not None)
                raise

    def _disconnect(self, tidy: bool) -> None:
        device, task, self._device, self._task = self._device, self._task, None, None
        if device is None:
            return
        if task is not None:
            # A task that another run made is not ours to clear, and a silent server would only cost time.
            remote = self._port.settings.grpc is not None
            abandon(task) if is_inherited(task) or (remote and not tidy) else device.clear(task)
        device.close()


class _Port:
    """What the lines share: the watchdog, and the thread that feeds it and keeps their limits."""

    def __init__(self, settings: Daq) -> None:
        self.settings = settings
        self.lines: list[Line] = []
        self.has_watchdog = False
        self.fault: str | None = None
        self._users: set[Line] = set()
        self._lock = threading.Lock()
        self._stop: Callable[[], None] = lambda: None

    def join(self, line: Line) -> None:
        with self._lock:
            if not self._users:
                self._start()
            self._users.add(line)

    def leave(self, line: Line) -> None:
        with self._lock:
            if self._users == {line}:
                self._stop()
            self._users.discard(line)

    @contextmanager
    def watched(self) -> Iterator[None]:
        try:
            yield
        except RigError as error:
            self.fault = self.fault or str(error)
            raise

    def _start(self) -> None:
        for line in self.lines:  # a mistyped line fails all, so that an untried file switches none
            line.reach()
        off_levels = {line.channel: line.off_level for line in self.lines}
        device, stopping = Device(self.settings), threading.Event()
        try:
            watchdog = _arm_watchdog(device, off_levels)
        except RigError:
            device.close()
            raise
        self.has_watchdog, self.fault = watchdog is not None, None
        thread = threading.Thread(
            target=self._keep, args=(device, watchdog, stopping), name="watchdog", daemon=True
        )
        thread.start()

        def stop() -> None:
            stopping.set()
            thread.join(2 * DEADLINE)

        self._stop = stop

    def _keep(self, device: Device, watchdog: Any, stopping: threading.Event) -> None:
        while not stopping.wait(FEEDING_PERIOD):
            for line in self.lines:
                if line.due is not None:
                    with suppress(RigError), self.watched():
                        line.turn_off_if_due()
            if watchdog is not None and not self.fault:
                with suppress(RigError), self.watched():
                    _feed_watchdog(device, watchdog)
        if watchdog is not None:
            # A server may yet carry out an on that it did not answer.
            unsure = (self.fault and self.settings.grpc) or any(line.due is not None for line in self.lines)
            abandon(watchdog) if unsure else device.clear(watchdog)
        device.close()


def _arm_watchdog(device: Device, off_levels: Mapping[str, bool]) -> Any:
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
            watchdog = _own_watchdog(device)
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


def clear_orphaned_watchdog(settings: Daq) -> None:
    """Clear the watchdog task that a gRPC server keeps of a process which is known to be dead."""
    if settings.grpc:
        with closing(Device(settings)) as device, device.explained():
            device.clear(device.watchdog(WATCHDOG_SECONDS))


def _own_watchdog(device: Device) -> Any:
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


def _feed_watchdog(device: Device, watchdog: Any) -> None:
    with device.explained():
        if watchdog.expired:
            raise RigError(
                f"the watchdog of {device.name} switched its lines off, "
                f"as this program stood still for {WATCHDOG_SECONDS:g} s"
            )
        watchdog.reset_timer()
