"""For a real bench: `pytest tests/rig/test_hardware.py --rig RIG.yaml`. These switch its appliances."""

import time
from pathlib import Path

import pytest

import hil
from hil.messages import Block
from hil.rig.ni.acquisition import open_daq
from hil.rig.wiring import read_rig


@pytest.fixture
def rig_path(request):
    return Path(request.config.getoption("--rig") or pytest.skip("needs a real bench: give --rig FILE"))


def test_the_rig_is_ready(rig_path):
    assert hil.check_rig(rig_path).problems == ()


async def test_ten_seconds_arrive_whole_and_on_time(rig_path):
    with open_daq(read_rig(rig_path).daq, 6250) as acquisition:
        began = time.monotonic() - acquisition.now()
        read = [(await acquisition.read())[0] for _ in range(100)]
        assert time.monotonic() - began == pytest.approx(read[-1].stop / acquisition.rate, abs=0.2)
    assert all(isinstance(each, Block) for each in read)


def test_each_appliance_on_a_line_or_plug_draws_power_when_switched(rig_path):
    wirings = read_rig(rig_path).appliances
    names = [name for name, wiring in wirings.items() if not (wiring.manual or wiring.simulated)]
    found = hil.check_rig(rig_path, switch=names)
    assert found.problems == ()
    assert [each.appliance for each in found.switches if each.watts] == names
