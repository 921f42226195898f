"""Access to an NI device, through the local driver or NI's gRPC server, and its errors in plain words."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from hil.errors import RigError
from hil.extras import missing_extra
from hil.rig.settings import Daq

DEADLINE = 2.0
"""Seconds that the gRPC server has to answer any call."""

_WATCHED = 0.5  # seconds for which another run's task is watched
_RESERVED = (-50103, -200022, -200089)
_REMOVED = (-200045, -201003, -88705, -88708, -88709, -50405)
_NO_DEVICE, _NO_CHANNEL, _BAD_VALUE = -200220, -200170, -200077
_TOO_FAST = (-200081, -200332, -200335)


class DeviceError(RigError):
    """An error from the device. `code` is the driver's, or None if the driver did not answer."""

    def __init__(self, message: str, code: int | None = None, samples_read: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.samples_read = samples_read


class Device:
    """Makes tasks. Each call on one belongs inside `explained`."""

    def __init__(self, settings: Daq) -> None:
        self.name = settings.device
        self._server = settings.grpc
        self._channel: Any = None
        self._options: Any = None
        try:
            import nidaqmx

            if settings.grpc:
                self._channel = _channel_with_deadline(settings.grpc)
                self._options = nidaqmx.GrpcSessionOptions(self._channel, "")
        except ImportError:
            raise RigError(missing_extra("a rig", "ni")) from None

    def task(self, purpose: str) -> Any:
        """Return a task. The gRPC server keeps a dead process's tasks, and returns this purpose's."""
        import nidaqmx

        return nidaqmx.Task(self._task_name(purpose), grpc_options=self._options)

    def own_task(self, purpose: str) -> Any:
        """Return a new task, in place of any that the gRPC server has kept."""
        if is_inherited(task := self.task(purpose)):
            task.close()
            task = self.task(purpose)
        return task

    def refuse_if_in_use(self, purpose: str, position: Callable[[Any], int]) -> None:
        """Raise if a living run has this purpose's task, as its position in the stream then moves."""
        if not is_inherited(task := self.task(purpose)):
            task.close()
            return
        try:
            with self.explained():
                before = position(task)
                time.sleep(_WATCHED)
                moved = position(task) != before
        except DeviceError:  # it has overrun, run dry or never started
            return
        if moved:
            raise self.reserved()

    def watchdog(self, seconds: float) -> Any:
        from nidaqmx.system.watchdog import WatchdogTask

        return WatchdogTask(self.name, self._task_name("watchdog"), seconds, grpc_options=self._options)

    def outputs(self) -> list[str]:
        """Return the names of its analogue outputs, such as ao0."""
        from nidaqmx.system import Device as Described

        paths = Described(self.name, grpc_options=self._options).ao_physical_chans.channel_names
        return [path.rpartition("/")[2] for path in paths if path]

    def path(self, channel: str) -> str:
        return f"{self.name}/{channel}"

    def reserved(self) -> DeviceError:
        return DeviceError(
            f"{self.name} is reserved: end the other run, NI MAX test panel or program that uses it",
            _RESERVED[0],
        )

    @contextmanager
    def explained(self, subject: str = "") -> Iterator[None]:
        """Turn the driver's errors into `DeviceError`s. `subject` is the channel or value concerned."""
        from nidaqmx import errors

        try:
            yield
        except errors.DaqError as error:
            if error.error_code in _RESERVED:
                raise self.reserved() from None
            message = self._plainly(error.error_code, subject, str(error).partition("\n")[0])
            read = getattr(error, "samps_per_chan_read", None)
            raise DeviceError(message, error.error_code, read) from None
        except errors.RpcError as error:
            raise DeviceError(
                f"NI's gRPC server at {self._server} does not answer ({error.description}): "
                "check that it runs, the network, and `daq.grpc`. It listens only on [::1] unless `address` "
                "is set in its server_config.json"
            ) from None
        except (errors.DaqNotFoundError, errors.DaqNotSupportedError):
            raise DeviceError(
                "the NI-DAQmx driver is not installed: on Windows or Linux run `python -m nidaqmx "
                "installdriver`, or set `daq.grpc` to a machine that has it"
            ) from None
        except errors.Error as error:
            raise DeviceError(f"{self.name}: {error}") from None

    def clear(self, task: Any) -> None:
        """Close a task, ignoring errors, since the device may be gone."""
        with suppress(RigError), self.explained():
            task.close()
        abandon(task)

    def close(self) -> None:
        if self._channel is not None:
            self._channel.close()

    def _task_name(self, purpose: str) -> str:
        return f"hil-{self.name}-{purpose}".replace("/", "-")

    def _plainly(self, code: int, subject: str, text: str) -> str:
        if code == _NO_DEVICE:
            return f"there is no device {self.name}: set `daq.device` to a name from NI MAX or `nilsdev`"
        if code == _NO_CHANNEL:
            return f"{self.name} has no {subject or 'such channel'}: see its pinout in NI MAX"
        if code == _BAD_VALUE and subject:
            return f"{self.name} does not support a setting of {subject}: {text}"
        if code in _TOO_FAST and subject:
            return f"{self.name} is too slow for {subject}: lower the rate, or measure fewer lines"
        if code in _REMOVED:
            return f"{self.name} is unplugged or unreachable (DAQmx error {code}): check its cable and power"
        return f"{self.name}: {text} (DAQmx error {code})"


def is_reserved(error: Exception | None) -> bool:
    return isinstance(error, DeviceError) and error.code in _RESERVED


def abandon(task: Any) -> None:
    """Leave a task as it is on the device, without nidaqmx's warning that it is still open."""
    task._close_on_exit = False


def is_inherited(task: Any) -> bool:
    """Return whether the gRPC server already had this task, of which nidaqmx has no public sign."""
    return not task._close_on_exit


def _channel_with_deadline(address: str) -> Any:
    """Return a gRPC channel with a deadline. nidaqmx sets none, so a silent server would block for ever."""
    import grpc

    class Deadline(grpc.UnaryUnaryClientInterceptor):  # type: ignore[misc]
        def intercept_unary_unary(self, proceed: Any, details: Any, request: Any) -> Any:
            return proceed(details._replace(timeout=DEADLINE), request)

    # With its own pool, a new channel connects at once and does not wait out an old one's back-off.
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    return grpc.intercept_channel(grpc.insecure_channel(address, options), Deadline())
