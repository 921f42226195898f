import numpy as np
import pytest
from nptdms import ChannelObject, RootObject, TdmsWriter

from hil.errors import InputError
from hil.formats.waveforms.channels import RecordingLayout
from hil.formats.waveforms.reading import open_recording
from hil.formats.waveforms.runs import write_recording
from hil.formats.waveforms.signals import BLOCK_SAMPLES
from hil.messages import Block, Gap

pytestmark = pytest.mark.usefixtures("flags")
ONES = np.ones(100)


def read(path, **layout):
    with open_recording(path, RecordingLayout(**layout)) as recording:
        return recording.rate, list(recording.blocks)


@pytest.mark.parametrize("rate", [6250, 7680, 44100, 3125.5])
def test_a_recording_gives_back_every_sample_and_gap_exactly(tmp_path, rate):
    voltage, current = np.random.default_rng(1).normal(size=(2, BLOCK_SAMPLES + 500))
    gap = Gap(100, 250, "overrun")
    with write_recording(tmp_path / "r.tdms", rate) as record:
        record(Block(0, voltage[:100], current[:100]))
        record(gap)
        record(Block(250, voltage[250:], current[250:]))
    found_rate, (first, found_gap, *rest) = read(tmp_path / "r.tdms")
    assert (found_rate, found_gap) == (rate, gap)
    for block in (first, *rest):
        assert np.array_equal(block.voltage, voltage[block.start : block.stop])
        assert np.array_equal(block.current, current[block.start : block.stop])
    assert [(b.start, b.stop) for b in rest] == [(250, BLOCK_SAMPLES), (BLOCK_SAMPLES, len(voltage))]


def test_samples_that_are_not_numbers_become_a_gap(tmp_path):
    current = ONES.copy()
    current[40:60] = np.nan
    np.savez(tmp_path / "r.npz", Voltage=ONES[:, None], Current=current, rate=[5000])
    _, stream = read(tmp_path / "r.npz")
    assert [(type(s), s.start, s.stop) for s in stream] == [(Block, 0, 40), (Gap, 40, 60), (Block, 60, 100)]


def test_another_programs_tdms_is_read_with_the_channels_and_scales_given(tmp_path):
    with TdmsWriter(tmp_path / "daq.TDMS") as writer:
        counts = np.full(10, 20_000, np.int16)
        writer.write_segment([ChannelObject("task", "ai0", counts), ChannelObject("task", "ai1", counts)])
    layout = {"voltage": "AI0", "current": "ai1", "voltage_scale": 100, "current_scale": -2}
    rate, [block] = read(tmp_path / "daq.TDMS", rate=5000, **layout)
    assert (rate, block.voltage[0], block.current[0]) == (5000, 2e6, -4e4)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"voltage": ONES, "current": ONES}, "give --rate"),
        ({"voltage": ONES, "current": ONES, "rate": 6.25}, "rate should be"),
        ({"probe": ONES, "current": ONES, "rate": 5000}, "--voltage CHANNEL.*probe"),
        ({"voltage": ONES, "current": ONES[:50], "rate": 5000}, "100 samples but 'current' has 50"),
        ({"voltage": [], "current": [], "rate": 5000}, "no samples"),
        ({"voltage": ONES.astype(str), "current": ONES, "rate": 5000}, "damaged"),
        ({"voltage": ONES.astype(object), "current": ONES, "rate": 5000}, "damaged"),
    ],
)
def test_an_unusable_recording_is_refused_with_its_cause(tmp_path, arrays, cause):
    np.savez(tmp_path / "r.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "r.npz")


@pytest.mark.parametrize("name", ["r.npz", "r.tdms", "r.docx"])
def test_a_foreign_file_is_refused_by_name(tmp_path, name):
    (tmp_path / name).write_text("not a recording " * 10)
    with pytest.raises(InputError, match=name):
        read(tmp_path / name)


def test_a_recording_that_is_cut_short_is_refused(tmp_path):
    path = tmp_path / "r.tdms"
    with write_recording(path, 5000) as record:
        record(Block(0, ONES, ONES))
    path.write_bytes(path.read_bytes()[:-400])
    with pytest.raises(InputError, match=r"r\.tdms"):
        read(path)


def test_a_recording_of_a_newer_format_is_refused(tmp_path):
    with TdmsWriter(tmp_path / "r.tdms") as writer:
        writer.write_segment([RootObject({"hil_format_version": 99})])
    with pytest.raises(InputError, match="newer hil"):
        read(tmp_path / "r.tdms")
