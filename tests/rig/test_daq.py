import asyncio
import ctypes
import sys
import time
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import pytest

from hil.errors import RigError
from hil.messages import LINES, Block, Gap
from hil.rig.ni import acquisition as daq, device as daq_device
from hil.rig.ni.acquisition import open_daq
from hil.rig.ni.sampling import Sampling
from hil.rig.settings import Daq
from hil.sim.connection import Connection
from hil.sim.settings import Mains
from tests.standin import StandIn

BULB = {"IB": "incandescent_bulb"}


@contextmanager
def sampling(**faults):
    with (
        StandIn(BULB, **{"speed": 10} | faults) as device,
        open_daq(Daq(**device.daq_settings()), 6250) as acquisition,
    ):
        yield device, acquisition


async def first_line(acquisition):
    return (await acquisition.read())[0]


async def read_until(acquisition, seconds):
    read = [await first_line(acquisition)]
    while read[-1].stop < seconds * acquisition.rate:
        read.append(await first_line(acquisition))
    return read


def wait_for(acquisition, seconds):
    while acquisition._next < seconds * acquisition.rate:
        time.sleep(0.01)


def present(device):
    return device.now() - device.starts[0]


def joined(read, channel):
    """With zeros in the gaps."""
    assert all(before.stop == after.start for before, after in pairwise(read))
    return np.concatenate([getattr(each, channel, np.zeros(each.stop - each.start)) for each in read])


def rms(signal):
    return np.sqrt(np.mean(signal**2))


async def test_blocks_are_numbered_tenths_of_a_second_in_volts_and_amperes():
    with sampling() as (device, acquisition):
        device.switch("IB", True)
        read = await read_until(acquisition, present(device) + 1)
    assert [block.start for block in read] == [625 * n for n in range(len(read))]
    assert rms(read[-1].voltage) == pytest.approx(220, rel=0.02)
    assert np.corrcoef(read[-1].voltage, read[-1].current)[0, 1] > 0.99
    assert acquisition.clipped_samples == 0


async def test_the_rate_is_the_one_that_the_device_chose():
    with sampling(coerced_rate=6400) as (_, acquisition):
        assert (acquisition.rate, (await first_line(acquisition)).stop) == (6400, 640)


@pytest.mark.parametrize("skew", [0, 80e-6])
async def test_a_resistor_is_in_phase_whatever_the_skew(skew):
    with sampling(skew=skew) as (device, acquisition):
        device.switch("IB", True)
        read = (await read_until(acquisition, present(device) + 2))[-10:]
    voltage, current = (np.fft.rfft(joined(read, channel))[50] for channel in ("voltage", "current"))
    assert abs(np.angle(current / voltage, deg=True)) < 0.2  # 80 microseconds are 1.44 degrees


def three_phase_phasors(rate, skew, harmonic=1):
    """Of each line's voltage and current, with the same heater on each, at the same samples of the mains."""
    mains, connections = Mains(phases=3, harmonics={15: 0.1}), {"K": Connection(LINES)}
    with StandIn({"K": "kettle"}, stepped=True, mains=mains, connections=connections, skew=skew) as device:
        device.switch("K", True)
        with open_daq(Daq(**device.daq_settings()), rate) as acquisition:
            read = [acquisition.read_blocking() for _ in range(20)][10:]
    signals = [
        [joined(line, channel) for channel in ("voltage", "current")] for line in zip(*read, strict=True)
    ]
    return np.fft.rfft(signals * np.hanning(rate))[..., 50 * harmonic]


@pytest.mark.parametrize(
    ("rate", "harmonic", "degrees"), [(6250, 1, 0.01), (6250, 15, 0.7), (25_000, 1, 0.01)]
)
def test_each_of_six_channels_is_corrected_by_its_own_lag(rate, harmonic, degrees):
    """Uncorrected, each lags the one before by 0.2 degrees, or by 0.12 where 11 microseconds do not fit."""
    ratios = three_phase_phasors(rate, 11e-6, harmonic) / three_phase_phasors(rate, 0, harmonic)
    assert np.abs(np.angle(ratios, deg=True)).max() < degrees
    assert np.abs(ratios) == pytest.approx(1, abs=0.015)


async def test_the_present_follows_the_devices_clock_and_never_leads_it():
    with sampling(speed=2) as (device, acquisition):
        await read_until(acquisition, 2)
        before, now, after = device.now(), acquisition.now() + device.starts[0], device.now()
    assert before - 0.5 < now <= after


@pytest.mark.parametrize(("fault", "cause"), [("overrun", "overran"), ("short_read", "timed out")])
async def test_lost_samples_become_a_gap_that_keeps_the_clock_true(fault, cause):
    with sampling(speed=1) as (device, acquisition):
        read = await read_until(acquisition, 1)  # the clock is set by the promptest of these blocks
        getattr(device, fault)()
        while not isinstance(read[-1], Gap):
            read.append(await first_line(acquisition))
        gap = read[-1]
        device.switch("IB", True)
        read += await read_until(acquisition, present(device) + 0.2)
    assert cause in gap.cause
    seen = np.argmax(np.abs(joined(read, "current")) > 0.3) / 6250
    assert seen == pytest.approx(device.history[0].at - device.starts[0], abs=0.03)


async def test_a_reader_that_falls_behind_gets_one_gap_and_the_queue_stays_bounded(monkeypatch):
    monkeypatch.setattr(daq, "QUEUED_BLOCKS", 3)
    with sampling() as (_, acquisition):
        await asyncio.to_thread(wait_for, acquisition, 1)
        read = await read_until(acquisition, acquisition.now() + 0.2)
    assert [type(each) for each in read[:4]] == [Block, Block, Block, Gap]
    assert len(joined(read, "current")) == read[-1].stop


async def test_clipping_is_counted_by_channel():
    with sampling(voltage_scale=20) as (_, acquisition):
        await first_line(acquisition)
    assert acquisition.clipped_samples == acquisition.clipped[0, 1] > 100
    assert acquisition.clipped[0, 0] == 0


async def test_an_unplugged_device_is_lost_after_a_few_retries(monkeypatch):
    monkeypatch.setattr(daq, "_PAUSE", 0)
    with sampling() as (device, acquisition):
        device.unplug()
        with pytest.raises(RigError, match="lost: Dev1 is unplugged"):
            await read_until(acquisition, 1000)


@pytest.mark.skipif(sys.platform == "win32", reason="calls the C library")
async def test_a_stall_of_this_computer_does_not_lose_the_device(monkeypatch):
    with sampling(speed=1) as (_, acquisition):
        await read_until(acquisition, 0.1)
        monkeypatch.setattr(daq, "SILENCE_TIMEOUT", 1)
        # It holds the GIL, and so stops every thread.
        asyncio.get_running_loop().call_later(0.01, ctypes.PyDLL(None).usleep, 1_200_000)
        assert await read_until(acquisition, 1.5)


async def test_a_server_that_stops_answering_holds_nothing_up(monkeypatch):
    with sampling() as (device, acquisition):
        monkeypatch.setattr(daq_device, "DEADLINE", 0.05)
        monkeypatch.setattr(daq, "SILENCE_TIMEOUT", 0.3)
        device.hang()
        with pytest.raises(RigError, match="lost"):
            await read_until(acquisition, 1000)
        with pytest.raises(RigError, match=r"does not answer.*\[::1\] unless `address`.*server_config"):
            Sampling(Daq(**device.daq_settings()), 6250)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"device": "Dev2"}, "no device Dev2: set `daq.device`"),
        ({"current": {"channel": "ai40", "scale": 1}}, "Dev1 has no input ai40"),
        ({"current": {"channel": "ai1", "scale": 1, "range": 50}}, "does not support a setting of input ai1"),
    ],
)
def test_a_wrong_setting_is_named(change, message):
    with StandIn() as device, pytest.raises(RigError, match=message):
        Sampling(Daq(**device.daq_settings() | change), 6250)


async def test_a_device_in_use_is_refused_and_its_user_undisturbed():
    with sampling() as (device, acquisition):
        with pytest.raises(RigError, match="Dev1 is reserved"):
            Sampling(Daq(**device.daq_settings()), 6250)
        assert all(isinstance(each, Block) for each in await read_until(acquisition, acquisition.now() + 0.3))


async def test_the_task_that_a_killed_run_left_on_the_server_is_taken_over():
    with StandIn(speed=10) as device:
        settings = Daq(**device.daq_settings())
        Sampling(settings, 6250)._device.close()
        with open_daq(settings, 6250) as acquisition:
            assert isinstance(await first_line(acquisition), Block)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "nidaqmx", None)
    with StandIn() as device, pytest.raises(RigError, match=r"pip install .*nidaqmx"):
        Sampling(Daq(**device.daq_settings()), 6250)
