"""One period of continuous sampling: all channels in one task, from its start until something breaks."""

import math
import time
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.messages import Floats
from hil.rig.ni.device import Device, DeviceError
from hil.rig.settings import Daq, Input

BLOCK_SECONDS = 0.1
_BUFFER_SECONDS = 10
_READ_TIMEOUT = 1.0
_TIMED_OUT = (-200284, -200474)
FULL_SCALE = 0.999  # of the range: calibration moves the last code a little
_TERMINALS = {"differential": "DIFF", "rse": "RSE", "nrse": "NRSE"}
_TAPS = 4  # a cubic, since a straight line would take 5% off the 15th harmonic of the last current


class ShortReadError(DeviceError):
    """A read consumed `samples_read` samples and could not deliver them. The task runs on."""


class Sampling:
    """A running input task. It scans line after line, each one's current and then its voltage."""

    def __init__(self, settings: Daq, rate: float, *, resuming: bool = False) -> None:
        self._inputs = [
            each for pair in zip(settings.current, settings.voltage, strict=True) for each in pair
        ]
        self._device = device = Device(settings)
        self._before: Floats | None = None
        with ExitStack() as undo:
            undo.callback(device.close)
            with device.explained():
                if not resuming:
                    device.refuse_if_in_use("input", lambda task: task.in_stream.curr_read_pos)
                self._task = device.own_task("input")
            undo.callback(device.clear, self._task)
            channels = [self._add(each) for each in self._inputs]
            with device.explained(f"the sampling of {len(channels)} inputs at {rate:g} Hz"):
                self._configure(rate)
                self._limits = np.array([[channel.ai_max] for channel in channels]) * FULL_SCALE
                self.started_after = time.monotonic()
                self._task.start()
            self.close = undo.pop_all().close

    def read(self) -> tuple[Floats, NDArray[np.bool_]]:
        """Return the values and which of them clipped, both by line, current or voltage, and sample."""
        raw = np.empty((len(self._inputs), self._count))
        try:
            with self._device.explained():
                count = self._reader.read_many_sample(raw, self._count, _READ_TIMEOUT)
        except DeviceError as error:
            if error.code not in _TIMED_OUT or error.samples_read is None:
                raise
            count = error.samples_read
        if count < self._count:  # packed at the front of the array, so the rows cannot be trusted
            self._before = None
            raise ShortReadError(f"{self._device.name} did not deliver its samples in time", None, count)
        values = self._without_skew(raw * [[each.scale] for each in self._inputs])
        return values.reshape(-1, 2, count), (np.abs(raw) >= self._limits).reshape(-1, 2, count)

    def acquired(self) -> int:
        """Return how many samples the device has taken, read or not."""
        with self._device.explained():
            return int(self._task.in_stream.total_samp_per_chan_acquired)

    def _add(self, given: Input) -> Any:
        from nidaqmx.constants import TerminalConfiguration

        with self._device.explained(f"input {given.channel}"):
            return self._task.ai_channels.add_ai_voltage_chan(
                self._device.path(given.channel),
                terminal_config=TerminalConfiguration[_TERMINALS[given.terminals]],
                min_val=-given.range,
                max_val=given.range,
            )

    def _configure(self, rate: float) -> None:
        from nidaqmx.constants import AcquisitionType
        from nidaqmx.errors import DaqError
        from nidaqmx.stream_readers import AnalogMultiChannelReader

        timing = self._task.timing
        timing.cfg_samp_clk_timing(rate, sample_mode=AcquisitionType.CONTINUOUS)
        self.rate = float(timing.samp_clk_rate)
        self._count = max(2, round(self.rate * BLOCK_SECONDS))
        self._task.in_stream.input_buf_size = 1024 * (int(self.rate * _BUFFER_SECONDS) // 1024 + 1)
        try:
            self.skew = 1 / float(timing.ai_conv_rate)
        except DaqError:  # a converter for each channel, so no convert clock
            self.skew = 0.0
        self._delays = [_delay(place * self.skew * self.rate) for place in range(len(self._inputs))]
        self._reader = AnalogMultiChannelReader(self._task.in_stream)
        self._reader.verify_array_shape = False  # which would cost a call to the device for each read

    def _without_skew(self, rows: Floats) -> Floats:
        """Return each channel as it was when the first was sampled."""
        if self._before is None:
            rows = np.pad(rows, [(0, 0), (_TAPS - 1, 0)], "reflect", reflect_type="odd")
        else:
            rows = np.hstack([self._before, rows])
        self._before = rows[:, 1 - _TAPS :]
        return np.array([np.convolve(*each, "valid") for each in zip(rows, self._delays, strict=True)])


def _delay(samples: float) -> list[float]:
    """Return Lagrange's filter for a delay of under one sample. It needs no later sample."""
    return [math.prod((samples - j) / (k - j) for j in range(_TAPS) if j != k) for k in range(_TAPS)]
