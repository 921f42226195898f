"""The calls of NI's gRPC server that we use. As there, a task outlives the client that made it."""

import math
import re
import threading
import time
from dataclasses import dataclass, field

import grpc
import numpy as np
from nidaqmx._stubs import nidaqmx_pb2 as messages
from nidaqmx._stubs.nidaqmx_pb2_grpc import NiDAQmxServicer
from nidaqmx.constants import Level, RegenerationMode, WDTTaskAction
from nidaqmx.utils import unflatten_channel_string

from hil.messages import LINES

WIRED = {
    f"ai{2 * n + k}": (line, key)
    for n, line in enumerate(LINES)
    for k, key in enumerate(("voltage", "current"))
}
RANGES = (0.1, 0.2, 0.5, 1, 2, 5, 10)
TIMEBASE = 100e6
LONGEST_WATCHDOG = (2**32 - 1) * 8e-9
NAME, CHANNELS, RATE, READ_POSITION = 0x1276, 0x1273, 0x1344, 0x1221
OUTPUTS, REGENERATION, GENERATED, WRITE_POSITION = 0x231F, 0x1453, 0x192B, 0x1458
OUTPUT_RANGES = (5, 10)


class RefusedError(Exception):
    def __init__(self, code, text, samples_read=None, samples_written=None):
        self.text = text
        self.metadata = [("ni-error", str(code))]
        if samples_read is not None:
            self.metadata.append(("ni-samps-per-chan-read", str(samples_read)))
        if samples_written is not None:
            self.metadata.append(("ni-samps-per-chan-written", str(samples_written)))


@dataclass
class Task:
    name: str
    channels: dict = field(default_factory=dict)
    """An input's range, a watchdog's level on expiry, or None for a line."""
    rate: float = 0
    first: int = 0
    position: int = 0
    timeout: float = 0
    buffer: int = 0
    preloaded: np.ndarray | None = None
    regenerates: bool = True
    triggered: bool = False

    @property
    def is_output(self):
        return any(channel.startswith("ao") for channel in self.channels)


def call(method):
    """A method takes the request and its task, and returns the response's fields."""
    response = getattr(messages, f"{method.__name__}Response")

    def serve(self, request, context):
        while not self.answering.wait(0.02) and context.is_active():
            pass
        try:
            with self.changed:
                self.mind_watchdog()
                self.device.outputs.advance()
                if not self.plugged or not context.is_active():
                    raise RefusedError(-88705, "The specified device is not present.")
                task = self.tasks.get(request.task.name) if hasattr(request, "task") else False
                if task is None:
                    raise RefusedError(-200088, "Task specified is invalid or does not exist.")
                return response(**(method(self, request, task) or {}))
        except RefusedError as refusal:
            context.set_trailing_metadata(refusal.metadata)
            context.abort(grpc.StatusCode.UNKNOWN, refusal.text)

    return serve


def channel_of(path, pattern):
    device, _, channel = path.partition("/")
    if device != "Dev1":
        raise RefusedError(-200220, "Device identifier is invalid.")
    if not re.fullmatch(pattern, channel):
        raise RefusedError(-200170, "Physical channel specified does not exist on this device.")
    return channel


class Driver(NiDAQmxServicer):
    def __init__(self, device):
        self.device = device
        self.changed = threading.Condition(device.lock)
        self.answering = threading.Event()
        self.answering.set()
        self.plugged, self.overrun, self.short_read = True, False, None
        self.tasks, self.levels = {}, {}
        self.sampling = self.watchdog = None
        self.expires, self.expired = math.inf, False

    def mind_watchdog(self):
        ago = time.monotonic() - self.expires
        if self.watchdog and not self.expired and ago > 0:
            self.expired = True
            for line, level in self.watchdog.channels.items():
                self.levels[line] = level
                self.device.drive(line, level, ago)

    def _create(self, name, **settings):
        new = name not in self.tasks
        self.tasks.setdefault(name, Task(name, **settings))
        return {"task": {"name": name}, "new_session_initialized": new}

    def _acquired(self, task):
        return int(self.device.now() * task.rate) - task.first

    def _skew(self, task):
        """The seconds between conversions. The driver verifies the timing only when it is used."""
        conversions = task.rate * len(task.channels)
        if self.device.skew and conversions > self.device.fastest:
            raise RefusedError(-200081, "Sample rate exceeds the maximum for the number of channels.")
        return min(self.device.skew, 1 / conversions)

    @call
    def GetSystemInfoAttributeUInt32(self, request, task):
        return {"value": 24}

    @call
    def CreateTask(self, request, task):
        return self._create(request.session_name)

    @call
    def GetTaskAttributeString(self, request, task):
        paths = ", ".join(f"Dev1/{channel}" for channel in task.channels)
        return {"value": {NAME: task.name, CHANNELS: paths}[request.attribute_raw]}

    @call
    def CreateAIVoltageChan(self, request, task):
        channel = channel_of(request.physical_channel, "ai[0-7]")
        if channel in task.channels:
            raise RefusedError(-200489, "A channel with the same name is already in the task.")
        if request.max_val > RANGES[-1]:
            raise RefusedError(-200077, "Requested value is not a supported value for this property.")
        task.channels[channel] = min(each for each in RANGES if each >= request.max_val)

    @call
    def GetChanAttributeDouble(self, request, task):
        return {"value": task.channels[request.channel.removeprefix("Dev1/")]}

    @call
    def CfgSampClkTiming(self, request, task):
        task.rate = self.device.coerced_rate or TIMEBASE / round(TIMEBASE / request.rate)

    @call
    def SetBufferAttributeUInt32(self, request, task):
        task.buffer = request.value  # for an input any size will do: a busy machine must not overrun it

    @call
    def GetTimingAttributeDouble(self, request, task):
        skew = 0 if task.is_output else self._skew(task)
        if request.attribute_raw == RATE:
            return {"value": task.rate}
        if not skew:
            raise RefusedError(-200452, "Specified property is not supported by the device.")
        return {"value": 1 / skew}

    @call
    def StartTask(self, request, task):
        if task.is_output:
            self._start_output(task)
            return
        if task is self.watchdog:
            raise RefusedError(-200479, "The operation cannot be performed while the task is running.")
        if self.watchdog if task.timeout else self.sampling:
            raise RefusedError(-50103, "The specified resource is reserved.")
        if task.timeout:
            self.watchdog, self.expires = task, time.monotonic() + task.timeout
            return
        if self.device.stepped and not self.overrun:  # the same samples, however far the last reader got
            self.device.step_past(100 * len(self.device.starts))
        self.device.room.sample_at(task.rate)
        self.sampling, self.overrun = task, False
        task.first, task.position = int(self.device.now() * task.rate), 0
        self.device.starts.append(task.first / task.rate)
        if (outputs := self.device.outputs).task and outputs.first is None:  # they wait for this trigger
            outputs.first = task.first

    def _start_output(self, task):
        outputs = self.device.outputs
        if outputs.task:
            raise RefusedError(-50103, "The specified resource is reserved.")
        if task.preloaded is None:
            raise RefusedError(-200462, "Generation cannot be started, because the output buffer is empty.")
        if task.regenerates:
            raise RefusedError(-200077, "The device would repeat old samples, which the stand-in does not.")
        outputs.arm(task)
        if not task.triggered:
            outputs.first = int(self.device.now() * task.rate)

    def _stop(self, task):
        if task is self.device.outputs.task:
            self.device.outputs.task = None
        if task is self.sampling:
            self.sampling = None
        if task is self.watchdog:
            self.watchdog = None

    @call
    def StopTask(self, request, task):
        self._stop(task)

    @call
    def ClearTask(self, request, task):
        del self.tasks[task.name]
        self._stop(task)

    @call
    def GetReadAttributeUInt64(self, request, task):
        return {"value": task.position if request.attribute_raw == READ_POSITION else self._acquired(task)}

    @call
    def ReadAnalogF64(self, request, task):
        device, short, self.short_read = self.device, self.short_read, None
        count = request.num_samps_per_chan if short is None else short
        device.before_read()
        if device.stepped:
            device.step_past((task.first + task.position + count) / task.rate)
        while (missing := task.position + count - self._acquired(task)) > 0:
            self.changed.wait(missing / task.rate / device.speed)
        if self.overrun:
            raise RefusedError(-200279, "The application is not able to keep up with the acquisition.", 0)
        start = task.first + task.position
        task.position += count
        if short is not None:
            raise RefusedError(-200284, "Some or all of the samples have not yet been acquired.", short)
        if device.loop is not None:
            rows = [self._looped(name, most, start, count) for name, most in task.channels.items()]
            return {"read_array": np.concatenate(rows).tolist(), "samps_per_chan_read": count}
        self.mind_watchdog()
        lags = {WIRED.get(name): place * self._skew(task) for place, name in enumerate(task.channels)}
        blocks, rows = device.room.measure(start, start + count, lags), []
        for name, most in task.channels.items():
            line, key = WIRED.get(name, (None, None))
            if line in blocks and line not in device.dead:
                rows.append(
                    np.clip(getattr(blocks[line], key) / getattr(device, f"{key}_scale"), -most, most)
                )
            else:
                rows.append(np.zeros(count))
        return {"read_array": np.concatenate(rows).tolist(), "samps_per_chan_read": count}

    def _looped(self, name, most, start, count):
        device, outputs = self.device, self.device.outputs
        outputs.advance()
        volts = np.random.default_rng([start, int(name[2:])]).normal(0, device.loop_noise, count)
        if name in device.loop and outputs.first is not None:
            output, gain = device.loop[name]
            played = np.concatenate([[0], outputs.played[output]])
            volts += gain * played.take(
                np.arange(count) + start - outputs.first - device.loop_delay + 1, mode="clip"
            )
        return np.clip(volts, -most, most)

    @call
    def GetDeviceAttributeString(self, request, task):
        assert request.attribute_raw == OUTPUTS
        channel_of(f"{request.device_name}/", "")
        return {"value": ", ".join(f"Dev1/{name}" for name in self.device.outputs.names)}

    @call
    def CreateAOVoltageChan(self, request, task):
        channel = channel_of(request.physical_channel, "|".join(self.device.outputs.names))
        if channel in task.channels:
            raise RefusedError(-200489, "A channel with the same name is already in the task.")
        if request.max_val > OUTPUT_RANGES[-1]:
            raise RefusedError(-200077, "Requested value is not a supported value for this property.")
        task.channels[channel] = request.max_val

    @call
    def SetWriteAttributeInt32(self, request, task):
        assert request.attribute_raw == REGENERATION
        task.regenerates = request.value_raw != RegenerationMode.DONT_ALLOW_REGENERATION.value

    @call
    def CfgDigEdgeStartTrig(self, request, task):
        if request.trigger_source != "/Dev1/ai/StartTrigger":
            raise RefusedError(-89120, "Source terminal to be routed could not be found on the device.")
        task.triggered = True

    @call
    def GetWriteAttributeUInt64(self, request, task):
        outputs = self.device.outputs
        if task is not outputs.task:
            raise RefusedError(-200983, "The property can be read only while the task is running.")
        outputs.was_read = True
        return {
            "value": {GENERATED: outputs.generated, WRITE_POSITION: outputs.written}[request.attribute_raw]
        }

    @call
    def WriteAnalogF64(self, request, task):
        outputs, count = self.device.outputs, request.num_samps_per_chan
        volts = np.reshape(request.write_array, (len(task.channels), count))
        if not (np.abs(volts.T) <= list(task.channels.values())).all():
            raise RefusedError(
                -200561, "Attempted writing analog data that is too large or too small.", None, 0
            )
        if not task.rate:
            if outputs.task:
                raise RefusedError(-50103, "The specified resource is reserved.")
            if not request.auto_start:
                raise RefusedError(-200846, "Write cannot be performed when the task is not started.")
            outputs.hold(zip(task.channels, volts[:, -1].tolist(), strict=True))
        elif task is not outputs.task:
            task.buffer = task.buffer or count
            volts = volts if task.preloaded is None else np.hstack([task.preloaded, volts])
            if volts.shape[1] > task.buffer:
                raise RefusedError(-200293, "There is not enough space in the buffer.", None, 0)
            task.preloaded = volts
        else:
            deadline = time.monotonic() + request.timeout
            while outputs.room() < count and time.monotonic() < deadline and task is outputs.task:
                self.changed.wait(0.01)
                outputs.advance()
            if outputs.underflowed:
                raise RefusedError(-200290, "The generation has stopped to prevent regeneration.", None, 0)
            outputs.write(volts[:, : (room := outputs.room())])
            if room < count:
                raise RefusedError(-200292, "Some or all of the samples could not be written.", None, room)
        return {"samps_per_chan_written": count}

    @call
    def CreateDOChan(self, request, task):
        task.channels[channel_of(request.lines, "port[0-2]/line[0-7]")] = None

    @call
    def WriteDigitalLines(self, request, task):
        if self.expired:
            raise RefusedError(-200678, "The watchdog timer has expired.")
        for line, level in zip(task.channels, map(bool, request.write_array), strict=True):
            self.levels[line] = level
            self.device.writes.append((line, level))
            self.device.drive(line, level)
        return {"samps_per_chan_written": 1}

    @call
    def ReadDigitalLines(self, request, task):
        if not self.device.reads_back:
            raise RefusedError(-200012, "Specified physical channel does not support digital input.")
        levels = bytes(self.levels.get(line, False) for line in task.channels)
        return {"read_array": levels, "samps_per_chan_read": 1, "num_bytes_per_samp": 1}

    @call
    def CreateWatchdogTimerTaskEx(self, request, task):
        if not self.device.has_watchdog:
            raise RefusedError(-200662, "The device does not support a watchdog timer.")
        if request.timeout > LONGEST_WATCHDOG:
            raise RefusedError(-200668, "The watchdog timeout is out of range.")
        return self._create(request.session_name, timeout=request.timeout)

    @call
    def CfgWatchdogDOExpirStates(self, request, task):
        if self.device.watchdog_error:
            raise RefusedError(self.device.watchdog_error, "The expiration states are not valid.")
        paths = unflatten_channel_string(request.channel_names)
        for path, level in zip(paths, request.expir_state_array, strict=True):
            task.channels[channel_of(path, "port[0-2]/line[0-7]")] = level == Level.HIGH.value

    @call
    def GetWatchdogAttributeBool(self, request, task):
        if task is not self.watchdog:
            raise RefusedError(-200983, "The property can be read only while the task is running.")
        return {"value": self.expired}

    @call
    def ControlWatchdogTask(self, request, task):
        if request.action_raw == WDTTaskAction.CLEAR_EXPIRATION.value:
            self.expired, self.expires = False, math.inf  # disarmed until it is started again
        elif self.expired:
            raise RefusedError(-200644, "An expired watchdog timer cannot be reset.")
        elif task is self.watchdog and self.expires < math.inf:
            self.expires = time.monotonic() + task.timeout
