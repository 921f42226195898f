"""The analogue outputs of an NI DAQ: one timed task that never repeats a sample, and 0 V from another."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from hil.errors import InputError, RigError
from hil.messages import Floats
from hil.rig.ni.device import Device, DeviceError, abandon
from hil.rig.ni.sampling import Sampling
from hil.rig.protocols import UnderflowError
from hil.rig.settings import Daq, Output

_UNDERFLOWS = (-200290, -200621, -200016, -200018)
_WRITE_TIMEOUT = 1.0


class NiOutput:
    def __init__(self, daq: Daq, settings: Output) -> None:
        self._daq, self._channels = daq, list(settings.channels.values())
        self._device: Device | None = None
        self._task: Any = None

    def connect(self) -> None:
        with self._explained() as device:
            there, needed = device.outputs(), len(self._channels)
            if len(there) < needed:
                lines = "one line needs" if needed == 2 else f"{needed // 2} lines need"
                raise InputError(
                    f"{lines} {needed} analogue outputs, a voltage and a current for each, "
                    f"but {device.name} has {len(there)}"
                )
            if absent := [each.channel for each in self._channels if each.channel not in there]:
                raise InputError(f"{device.name} has no output {absent[0]}, only {', '.join(there)}")
            device.refuse_if_in_use("output", lambda task: task.out_stream.curr_write_pos)

    def start(self, rate: float, first: Floats, buffer: int, triggered: bool) -> float:
        from nidaqmx.constants import AcquisitionType, RegenerationMode

        self._make_task()
        with self._explained(f"the output at {rate:g} Hz") as device:
            task = self._task
            task.out_stream.regen_mode = RegenerationMode.DONT_ALLOW_REGENERATION
            task.timing.cfg_samp_clk_timing(rate, sample_mode=AcquisitionType.CONTINUOUS)
            task.out_stream.output_buf_size = buffer
            if triggered:
                task.triggers.start_trigger.cfg_dig_edge_start_trig(f"/{device.name}/ai/StartTrigger")
            self._rate = float(task.timing.samp_clk_rate)
            self.write(first)
            task.start()
        return self._rate

    def write(self, volts: Floats) -> None:
        with self._explained():
            if self._writer(False).write_many_sample(volts, _WRITE_TIMEOUT) != volts.shape[1]:
                raise RigError(f"{self._daq.device} did not take all of its samples")

    def generated(self) -> int:
        if (task := self._task) is None:
            raise RigError("the output has stopped")
        with self._explained():
            return int(task.out_stream.total_samp_per_chan_generated)

    def read_back(self, count: int) -> Floats:
        with closing(Sampling(self._daq, self._rate)) as sampling:
            if sampling.rate != self._rate:
                raise RigError(f"the inputs run at {sampling.rate:g} Hz and the outputs at {self._rate:g} Hz")
            blocks: list[Floats] = []
            while sum(block.shape[1] for block in blocks) < count:
                blocks.append(np.vstack(list(sampling.read()[0][:, ::-1])))
        return np.hstack(blocks)[:, :count]

    def zero(self) -> None:
        """Clear the timed task, which leaves its last sample as DC, and write 0 V from an untimed one."""
        try:
            self._make_task()
            with self._explained() as device:
                self._writer(True).write_one_sample(np.zeros(len(self._channels)), _WRITE_TIMEOUT)
                task, self._task = self._task, None
                device.clear(task)
        except DeviceError:
            self._disconnect()  # so that the next try connects afresh
            raise

    def close(self) -> None:
        self._disconnect()

    def _make_task(self) -> None:
        """Make a task of all channels, in place of ours or of one that a dead run left on the gRPC server."""
        with self._explained() as device:
            if self._task is not None:
                task, self._task = self._task, None
                device.clear(task)
            self._task = device.own_task("output")
        for each in self._channels:
            with self._explained(f"output {each.channel} with a range of {each.range:g} V") as device:
                path = device.path(each.channel)
                self._task.ao_channels.add_ao_voltage_chan(path, min_val=-each.range, max_val=each.range)

    def _writer(self, auto_start: bool) -> Any:
        from nidaqmx.stream_writers import AnalogMultiChannelWriter

        writer = AnalogMultiChannelWriter(self._task.out_stream, auto_start)
        writer.verify_array_shape = False  # which would cost a call to the device for each write
        return writer

    @contextmanager
    def _explained(self, subject: str = "") -> Iterator[Device]:
        device = self._device = self._device or Device(self._daq)
        try:
            with device.explained(subject):
                yield device
        except DeviceError as error:
            if error.code in _UNDERFLOWS:
                raise UnderflowError from None
            raise

    def _disconnect(self) -> None:
        device, task, self._device, self._task = self._device, self._task, None, None
        if device and task is not None:  # a silent server would only cost time, and returns its task later
            abandon(task) if self._daq.grpc else device.clear(task)
        if device:
            device.close()
