import gzip
import re
import sys
from datetime import datetime, timedelta

import h5py
import numpy as np
import pytest
import soundfile
from nptdms import ChannelObject, TdmsFile, TdmsWriter
from scipy.io import savemat

import hil
from hil.errors import InputError, on_command_line
from hil.formats.waveforms import lvm, signals, tdms
from hil.formats.waveforms.arrays import Recording
from hil.formats.waveforms.channels import RecordingLayout
from hil.formats.waveforms.reading import open_recording
from hil.messages import Block, Gap

pytestmark = pytest.mark.usefixtures("flags")
RATE = 3000
T = np.arange(2 * RATE) / RATE
V = (325 * np.sin(2 * np.pi * 50 * T + 0.3)).round(3)
STEADY = V / 230
AMPS = (STEADY * (T > 1)).round(5)
ROWS = np.c_[T, V, AMPS].tolist()
MILLIAMPERES = np.c_[T, V, AMPS * 1e3]
PLAIN = "time,voltage,current\n"


def text(header, rows, separator=","):
    return header + "".join(separator.join(map(str, row)) + "\n" for row in rows)


def read(path, **layout):
    with open_recording(path, RecordingLayout(**layout)) as recording:
        return recording.rate, recording.inspected()[1], list(recording.blocks)


def assert_clean(path, **layout):
    rate, summary, blocks = read(path, **layout)
    assert rate == pytest.approx(RATE, rel=1e-3)
    assert all(isinstance(block, Block) for block in blocks) and not summary.warnings
    assert np.concatenate([block.voltage for block in blocks]) == pytest.approx(V, abs=0.02)
    assert np.concatenate([block.current for block in blocks]) == pytest.approx(AMPS, abs=1e-3)


def timed(times, header=PLAIN):
    return text(header, zip(times, V, AMPS, strict=True))


def saved(folder, **arrays):
    np.savez(folder / "r.npz", **{"voltage": V, "current": AMPS, "rate": RATE} | arrays)
    return folder / "r.npz"


STAMPS = [datetime(2024, 3, 25, 23, 59, 59) + timedelta(seconds=t) for t in T]
TEXTS = {
    "european": text("Bench 2\n\nZeit;U;I\n", ROWS, ";").replace(".", ","),
    "units": text("T (ms)\tVOLTAGE_kV\tI [mA]\n", np.c_[T * 1e3, V / 1e3, AMPS * 1e3], "\t"),
    "unit row": text("x,left,right\ns,V,A\n", ROWS),
    "bad first time": text("time,voltage,I (mA)\n", zip(["#N/A", *T[1:]], V, AMPS * 1e3, strict=True)),
    "unit inside": text("time,voltage,Current (mA AC) CH2\n", MILLIAMPERES),
    "short unit row": text("Time,Voltage,Current,Comment\ns,V,mA,\n", MILLIAMPERES),
    "units alone": text("time,V,mA\n", MILLIAMPERES),
    "numbered channels": text("x-axis,1,2\nsecond,Volt,mA\n", MILLIAMPERES),
    "units above": text("Model,X\nHorizontal Units,s,\nVertical Units,V,mA\nTIME,CH1,CH2\n", MILLIAMPERES),
    "savetxt": text("# Bench 2\n# time (s),voltage (V),current (mA)\n", MILLIAMPERES),
    "savetxt with spaces": text("# time (s) voltage (V) current (mA)\n", MILLIAMPERES, " "),
    "savetxt with both": text("# t, V, I [mA]\n", MILLIAMPERES, " "),
    "remark above bare numbers": text("# voltage in volts\n", np.c_[T, V, AMPS], " "),
    "settings above bare numbers": text("# Time: 12 May, Ch: 2, Gain: 1\n", np.c_[T, V, AMPS]),
    "tektronix": text("Vertical Units,V,,Vertical Units,mA\n\nTIME,CH1,CH2\n", MILLIAMPERES),
    "siglent": text("Vertical Units,CH1:V CH2:mA,\nSource,CH1,CH2\nSecond,Value,Value\n", MILLIAMPERES),
    "twelve hours": timed(f"{each:%I:%M:%S.%f %p}" for each in STAMPS),
    "one o'clock": timed(f"{each - timedelta(hours=11):%I:%M:%S.%f %p}" for each in STAMPS),
    "wrapped counter": timed((np.rint(T * 1e6) - 700_000) % 2**32, "time_us,voltage,current\n"),
    "rms beside": text(
        "time,U (V),I (A),Current (A rms),Voltage (Vrms)\n", np.c_[ROWS, 0 * T + 1, 0 * T + 230]
    ),
    "other units above": text("Current unit,mA\nVertical Units,V,V\ntime,voltage,I (A)\n", ROWS),
    "setting above": text("Sample rate,3000\nSeconds,Volts,Amps\n", ROWS),
    "clock beside": text("time,voltage,current,shift\n", ([*row, "10:15"] for row in ROWS)),
    "minutes": timed(f"{stamp:%M:%S.%f}" for stamp in STAMPS),
    "no header": text("", ROWS, " "),
    "aligned with spaces": "".join(f"  {line}\n" for line in text("", ROWS, "    ").splitlines()),
    "newest first": text(PLAIN, ROWS[::-1]),
    "repeated": text(PLAIN, ROWS[:4000] + ROWS[1000:]),
    "doubled": text(PLAIN, np.repeat(ROWS, 2, axis=0)),
    "rounded": timed(T.round(4)),
    "coarse": timed(T.round(2)),
    "jitter": timed(T + np.random.default_rng(0).uniform(-0.7, 0.7, len(T)) / RATE),
    "unix ms": timed(T * 1e3 + 1.7e12),
    "iso": timed(stamp.isoformat() for stamp in STAMPS),
    "american": timed(f"{stamp:%m/%d/%Y %H:%M:%S.%f}" for stamp in STAMPS),
    "past midnight": timed(f"{stamp:%H:%M:%S,%f}" for stamp in STAMPS),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text_as_people_save_it_gives_the_clean_samples(tmp_path, form):
    (tmp_path / "r.csv").write_text(TEXTS[form])
    assert_clean(tmp_path / "r.csv")


@pytest.mark.parametrize("blank", [",,", ",NA,NA", ",,\n-0.0003,,"])
def test_blank_first_samples_are_a_gap_and_keep_the_header(tmp_path, blank):
    (tmp_path / "r.csv").write_text(text(f"Time (s),U (V),I (mA)\n-0.00066{blank}\n", MILLIAMPERES))
    gap, block = read(tmp_path / "r.csv")[2]
    assert isinstance(gap, Gap) and block.current == pytest.approx(AMPS)


SETTINGS = (
    '"BlockNumber",1,1\n"VUnit","V","V"\n"Date","2024/01/05","2024/01/05"\n"Time","10:11:12","10:11:12"\n'
)


@pytest.mark.parametrize(
    "header",
    [
        "Vertical Units,V,V\nLabel,,\nTIME,CH1,CH2\n",
        "x-axis,1,2\nsecond,Volt,Volt\n",
        "Time(s),CH1V,CH2V\n",
        "time,voltage,Current (100mV/A)\n",
        SETTINGS,
    ],
)
def test_a_current_that_an_oscilloscope_states_in_volts_needs_its_scale(tmp_path, header):
    (path := tmp_path / "r.csv").write_text(text(header, np.c_[T, V, AMPS / 10]))
    with pytest.raises(InputError, match="not in amperes; give --current-scale"):
        hil.detect(path)
    assert_clean(path, current_scale=10)


def test_an_oscilloscopes_settings_do_not_make_a_meter_table(tmp_path):
    (path := tmp_path / "r.csv").write_text(text(SETTINGS, (["", *row[1:]] for row in ROWS)))
    assert len(hil.detect(path, voltage="2", current="3", rate=RATE, current_scale=1).events) == 1


def test_dates_that_read_either_way_do_not_make_a_recording_a_meter_table(tmp_path):
    stamps = (f"04/03/2024 01:00:{t:09.6f}" for t in T)
    (tmp_path / "r.csv").write_text(timed(stamps, "Timestamp,CH1,CH2\n"))
    assert len(hil.detect(tmp_path / "r.csv").events) == 1


def test_two_bare_columns_are_current_then_voltage(tmp_path):
    (tmp_path / "r.csv.gz").write_bytes(gzip.compress(text("", np.c_[AMPS, V]).encode()))
    assert_clean(tmp_path / "r.csv.gz", rate=RATE)


@pytest.mark.parametrize(("name", "subtype"), [("r.wav", None), ("r.wav", "FLOAT"), ("r.flac", None)])
def test_sound_needs_both_scales(tmp_path, name, subtype):
    soundfile.write(tmp_path / name, np.c_[V / 400, AMPS / 10], RATE, subtype)
    assert_clean(tmp_path / name, voltage_scale=400, current_scale=10)
    with pytest.raises(InputError, match="--current-scale"):
        read(tmp_path / name, voltage_scale=400)


def test_matlab_is_read_in_both_its_formats(tmp_path):
    savemat(tmp_path / "old.mat", {"data": {"voltage": V, "current": AMPS, "Fs": RATE}, "note": "lamp"})
    assert_clean(tmp_path / "old.mat")
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file.update({"voltage": V[None], "current": AMPS[:, None], "fs": [[RATE]]})
        file.create_dataset("V", data=np.arange(9, dtype="u2")).attrs["MATLAB_class"] = np.bytes_("char")
    with (tmp_path / "new.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_clean(tmp_path / "new.mat")


@pytest.mark.parametrize("matrix", [np.c_[V, AMPS], np.array([V, AMPS])])
def test_a_matlab_matrix_has_a_channel_along_each_longer_side(tmp_path, matrix):
    savemat(tmp_path / "r.mat", {"data": matrix, "fs": RATE})
    assert_clean(tmp_path / "r.mat")
    savemat(tmp_path / "r.mat", {"ch1": V, "ch2": AMPS, "events": np.ones((20, 3)), "fs": RATE})
    assert_clean(tmp_path / "r.mat")


@pytest.mark.parametrize(("key", "own", "other"), [("fs", RATE, 3600), ("t", T, T / 1.2)])
def test_each_matlab_struct_has_its_own_rate(tmp_path, key, own, other):
    a, b, c = ({"v": V, "i": AMPS, key: each} for each in (other, own, other))
    savemat(tmp_path / "r.mat", {"a": a, "b": b, "c": c})
    assert_clean(tmp_path / "r.mat", voltage="b.v", current="b.i")
    savemat(tmp_path / "r.mat", {"b": b})
    assert_clean(tmp_path / "r.mat")


def test_a_stated_rate_that_the_times_contradict_is_refused(tmp_path):
    with pytest.raises(InputError, match="states 3,600 Hz, but 'time' shows 3,000 Hz; give --rate"):
        read(saved(tmp_path, time=T, rate=3600))
    assert_clean(saved(tmp_path, time=T * 1000))


def test_tdms_channels_that_state_other_starts_are_said_and_a_period_of_1_is_none(tmp_path):
    def written(late, period):
        channels = [("Time", T, 0), ("Voltage", V, 0), ("Current", AMPS, late)]
        start = np.datetime64("2024-01-01T00:00:00", "us")
        with TdmsWriter(tmp_path / "r.tdms") as writer:
            writer.write_segment(
                [
                    ChannelObject("g", name, own, {"wf_increment": period, "wf_start_time": start + after})
                    for name, own, after in channels
                ]
            )
        return tmp_path / "r.tdms"

    assert_clean(written(0, 1.0))
    assert "3,000 µs apart" in read(written(3000, 1 / RATE))[1].warnings[0]
    assert "600 µs apart" in read(written_tdms(tmp_path, 0.0006), rate=RATE)[1].warnings[0]


def early(seconds):
    """The voltage, sampled so long before the current."""
    return (325 * np.sin(2 * np.pi * 50 * (T - seconds) + 0.3)).round(3)


def written_tdms(folder, late=0.0, **more):
    channels = [("Voltage", V), ("Current", AMPS, {"wf_start_offset": late}), *more.items()]
    with TdmsWriter(folder / "r.tdms") as writer:
        writer.write_segment([ChannelObject("group", *each) for each in channels])
    return folder / "r.tdms"


def test_tdms_may_have_a_channel_of_dates(tmp_path):
    assert_clean(written_tdms(tmp_path, Time=np.array(STAMPS, "M8[us]")))


def test_a_tdms_scale_is_applied_or_its_channel_is_refused(tmp_path, caplog):
    def written(kind, name, **more):
        scale = {"NI_Scale[0]_Scale_Type": kind, "NI_Scale[0]_Linear_Slope": 2.0}
        scale |= {"NI_Scale[0]_Linear_Y_Intercept": 0.0, **more}
        channels = {"Voltage": (V,), "Current": (AMPS,), name: (AMPS / 2, scale)}
        with TdmsWriter(tmp_path / "r.tdms") as writer:
            writer.write_segment([ChannelObject("group", key, *own) for key, own in channels.items()])
        return tmp_path / "r.tdms"

    assert_clean(written("Linear", "Current"), rate=RATE)
    with pytest.raises(InputError, match=r"'Current' is stored raw, .* \(Reciprocal\)"):
        read(written("Reciprocal", "Current"), rate=RATE)
    assert_clean(written("Reciprocal", "Speed"), rate=RATE)
    assert_clean(written("Reciprocal", "Speed"), voltage="Voltage", current="Current", rate=RATE)
    assert_clean(written("Reciprocal", "Speed", NI_Scaling_Status="scaled"), rate=RATE)
    assert not caplog.records


def written_comtrade(folder, form, rows=slice(None), skew=0, blank=range(0), limit=400):
    channels = f"1,V,,,V,0.01,0,0,-32767,32767,1,1,P\n2,I,,,A,0.0001,0,{skew},-32767,32767,1,1,P"
    dates = "01/01/2024,10:00:00.000000\n" * 2
    (folder / "r.cfg").write_text(
        f"a,b,2013\n2,2A,0D\n{channels}\n50\n1\n{RATE},{len(T)}\n{dates}{form}\n1\n"
    )
    table = (
        np.c_[T * RATE + 1, T * 1e6, early(skew / 1e6).clip(-limit, limit) * 100, AMPS * 1e4]
        .round()
        .astype(int)[rows]
    )
    if form == "ASCII":
        cells = ([*row[:2], "", ""] if number in blank else row for number, row in enumerate(table.tolist()))
        (folder / "r.dat").write_text(text("", cells))
    else:
        np.rec.fromarrays(table.T, formats="<u4,<u4,<i2,<i2").tofile(folder / "r.dat")
    return folder / "r.cfg"


def written_lvm(folder, units, *segments, period=1 / RATE):
    head = "LabVIEW Measurement\t\nSeparator\tTab\nX_Columns\tNo\n***End_of_Header***\t\n"
    for rows in segments:
        head += f"\t\nChannels\t2\t\t\nY_Unit_Label\t{units}\t\nX0\t{T[rows][0]}\t{T[rows][0]}\t\n"
        head += f"Delta_X\t{period}\t{period}\t\nX_Value\tVoltage\tCurrent\tComment\n"
        head = text(head, (["", *row[1:]] for row in ROWS[rows]), "\t")
    (folder / "r.lvm").write_text(head)
    return folder / "r.lvm"


@pytest.mark.parametrize(
    "write",
    [
        lambda folder: written_comtrade(folder, "ASCII", np.r_[:900, 1200 : len(T)]),
        lambda folder: written_comtrade(folder, "BINARY", np.r_[:900, 1200 : len(T)]),
        lambda folder: written_comtrade(folder, "ASCII", blank=range(900, 1200)),
        lambda folder: written_lvm(folder, "Volts\tAmps", slice(900), slice(1200, None)),
    ],
)
def test_a_gap_that_an_instruments_file_states_is_kept(tmp_path, write):
    spans = [(type(each), each.start, each.stop) for each in read(write(tmp_path))[2]]
    assert spans == [(Block, 0, 900), (Gap, 900, 1200), (Block, 1200, len(T))]


@pytest.mark.parametrize("form", ["ASCII", "BINARY"])
def test_comtrade_that_was_cut_short_is_said(tmp_path, form):
    assert_clean(written_comtrade(tmp_path, form))
    [warning] = read(written_comtrade(tmp_path, form, slice(4500)))[1].warnings
    assert warning == "It holds 4,500 samples, but declares 6,000."


@pytest.mark.parametrize("skew", [20, 166, -300, 600, -2500])
def test_a_stated_skew_is_corrected(tmp_path, monkeypatch, skew):
    monkeypatch.setattr(signals, "BLOCK_SAMPLES", 1000)
    for form in ("BINARY", "ASCII"):
        path = written_comtrade(tmp_path, form, skew=skew)
        _, summary, pieces = read(path, rate=RATE)
        assert f"skew of {skew:,} µs corrected" in summary.understood and not summary.warnings
        assert summary.watts == pytest.approx(np.mean(V * AMPS), rel=0.002)
        blocks = [each for each in pieces if isinstance(each, Block)]
        assert sum(len(each.voltage) for each in blocks) == len(T) - int(abs(skew) * RATE / 1e6)
        for block in blocks:
            assert block.voltage == pytest.approx(V[block.start : block.stop], abs=0.1)


def test_a_clipped_voltage_is_said_with_a_skew_too(tmp_path):
    assert (
        "clipped at 280 V" in read(written_comtrade(tmp_path, "BINARY", skew=100, limit=280))[1].warnings[0]
    )


@pytest.mark.parametrize("form", ["WAV", "RF64"])
def test_a_wav_of_another_length_than_it_declares_is_said(tmp_path, form):
    path, scales = tmp_path / "r.wav", {"voltage_scale": 400, "current_scale": 10}
    soundfile.write(path, np.c_[V / 400, AMPS / 10], RATE, format=form)
    whole = path.read_bytes()
    assert_clean(path, **scales)
    path.write_bytes(whole[:18000])
    assert read(path, **scales)[1].warnings == (
        f"It was cut short: it holds 18,000 bytes, but declares {len(whole):,}.",
    )
    path.write_bytes(whole + whole[-8000:])  # a recorder that died before it updated its header
    assert "only those are read" in read(path, **scales)[1].warnings[0]


@pytest.mark.parametrize("period", [0.000333, 0.0003337])
def test_a_rounded_period_makes_no_gap_between_lvm_segments(tmp_path, period):
    assert_clean(written_lvm(tmp_path, "V\tA", slice(3000), slice(3000, None), period=period), rate=RATE)


def test_lvm_segments_give_the_period_without_its_rounding(tmp_path):
    assert read(written_lvm(tmp_path, "V\tA", slice(3000), slice(3000, None), period=0.000333))[0] == RATE


@pytest.mark.parametrize(("second", "lost"), [("00:00:00.51", 0), ("00:00:02,5", 6000)])
def test_an_lvm_segments_time_shows_a_pause_beyond_its_jitter(tmp_path, second, lost):
    path = written_lvm(tmp_path, "V\tA", slice(3000), slice(3000, None))
    starts = iter(["Date\t2026/03/04\t\nTime\t23:59:59.5\t", f"Date\t2026/03/05\t\nTime\t{second}\t"])
    path.write_text(re.sub("X0.*", lambda _: f"{next(starts)}\nX0\t0\t0\t", path.read_text()))
    assert sum(each.stop - each.start for each in read(path)[2] if isinstance(each, Gap)) == lost


@pytest.mark.parametrize("starts", [["0.1", "0.68", "1.1", "1.6"], ["0", "0", "1", "1"], ["0", "2"]])
def test_an_lvm_clock_that_jitters_or_is_rounded_makes_no_gap(tmp_path, starts):
    rows = 1500 if len(starts) == 4 else 4000
    path = written_lvm(tmp_path, "V\tA", *(slice(n * rows, (n + 1) * rows) for n in range(len(starts))))
    stamps = (f"Date\t2026/03/04\t\nTime\t12:00:0{start}\t\nX0\t0\t0\t" for start in starts)
    path.write_text(re.sub("X0.*", lambda _: next(stamps), path.read_text()))
    assert_clean(path)


@pytest.mark.parametrize(("cut", "whole"), [(1010, 5000), (5, 6000)])
def test_a_tdms_file_that_was_cut_short_is_read_as_far_as_it_is_whole(tmp_path, capfd, cut, whole):
    timing = {"wf_increment": 1 / RATE}
    with TdmsWriter(path := tmp_path / "r.tdms") as writer:
        for rows in (slice(3000), slice(3000, None)):
            signals = {"voltage": V[rows], "current": AMPS[rows], "other": V[rows][:10]}
            writer.write_segment([ChannelObject("g", *each, timing) for each in signals.items()])
    path.write_bytes(path.read_bytes()[: -8 * cut])
    _, summary, [block] = read(path)
    assert "cut short" in summary.warnings[0] and not capfd.readouterr().err
    np.testing.assert_array_equal(block.current, AMPS[:whole])


def test_an_archive_may_hold_dates(tmp_path):
    np.savez(
        tmp_path / "r.npz",
        time=np.array(STAMPS, "datetime64[us]"),
        voltage=V,
        current=AMPS,
        notes=np.full((2, 2), None),
    )
    assert_clean(tmp_path / "r.npz")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("transposed", [False, True])
def test_an_archive_may_hold_a_row_or_column_for_each_line(tmp_path, order, transposed):
    voltage = 325 * np.sin(2 * np.pi * (50 * T - np.arange(3)[:, None] / 3))
    current = voltage * [[0.01], [0.02], [0.03]]
    stored = (np.array(each.T if transposed else each, order=order) for each in (voltage, current))
    path = saved(tmp_path, **dict(zip(("voltage", "current"), stored, strict=True)))
    np.testing.assert_array_equal(hil.read(path).current, current)


def test_comtrades_samples_point_to_their_settings(tmp_path):
    with pytest.raises(InputError, match=r"COMTRADE recording, give .*\.cfg"):
        read(written_comtrade(tmp_path, "BINARY").with_suffix(".dat"))


def test_floats_may_be_volts_though_the_mains_comes_late(tmp_path):
    samples = np.vstack([np.zeros((70_000, 2)), *[np.c_[V, AMPS]] * 3])
    soundfile.write(tmp_path / "r.wav", samples, RATE, "FLOAT")
    assert read(tmp_path / "r.wav")[1].volts == pytest.approx(230, abs=1)


def test_an_lvm_channel_keeps_its_unit_beside_one_without(tmp_path):
    with pytest.raises(InputError, match="'Current' is not in amperes"):
        read(written_lvm(tmp_path, "\tVolts", slice(None)))


def test_a_format_that_is_read_whole_has_a_limit_and_names_its_extra(tmp_path, monkeypatch):
    (tmp_path / "r.lvm").write_text("LabVIEW")
    monkeypatch.setattr(lvm, "MOST_MEGABYTES", 0)
    with pytest.raises(InputError, match="only up to"):
        read(tmp_path / "r.lvm")
    monkeypatch.setitem(sys.modules, "lvm_read", None)
    with pytest.raises(InputError, match=r'`lvm`.*pip install "lvm-read'):
        read(tmp_path / "r.lvm")


@pytest.mark.parametrize("hole", [[], [[t, "", ""] for t in T[900:1200]]])
def test_missing_rows_and_blank_cells_are_a_gap(tmp_path, hole):
    (tmp_path / "r.csv").write_text(text(PLAIN, ROWS[:900] + hole + ROWS[1200:]))
    spans = [(type(each), each.start, each.stop) for each in read(tmp_path / "r.csv")[2]]
    assert spans == [(Block, 0, 900), (Gap, 900, 1200), (Block, 1200, len(T))]


def test_times_that_start_again_are_refused(tmp_path):
    (tmp_path / "r.csv").write_text(text(PLAIN, ROWS + np.c_[T, V, STEADY].tolist()))
    with pytest.raises(InputError, match=r"steps back from 1.99.* to 0 in row 6,001"):
        read(tmp_path / "r.csv")


@pytest.mark.parametrize(
    ("arrays", "cause", "remedy"),
    [
        ({"current": -AMPS}, "--negative reversed", {"negative": "reversed"}),
        ({"voltage": V / 100}, "2.3 V rms.*--voltage-scale", {"voltage_scale": 100}),
        ({"voltage": AMPS, "current": V}, "swapped", {"voltage": "current", "current": "voltage"}),
        ({"current": AMPS * 1000}, "mA.*--current-scale 0.001", {"current_scale": 0.001}),
        ({"rate": 2 * RATE}, "100 Hz.*--rate", {"rate": RATE}),
    ],
)
def test_a_doubt_is_refused_with_the_option_that_settles_it(tmp_path, arrays, cause, remedy):
    with pytest.raises(InputError, match=cause):
        read(saved(tmp_path, **arrays))
    assert_clean(tmp_path / "r.npz", **remedy)


def test_raw_counts_need_both_scales_and_lose_their_offset(tmp_path):
    path = saved(tmp_path, voltage=2048 + V * 5, current=2040 + AMPS * 500)
    assert_clean(path, voltage_scale=0.2, current_scale=0.002)
    for given in ({}, {"voltage_scale": 0.2}):
        with pytest.raises(InputError, match=r"raw counts.*--current-scale"):
            read(path, **given)


def test_pulses_too_narrow_for_the_rate_get_a_warning_unlike_noise(tmp_path):
    time, noise = T * RATE / 860, np.random.default_rng(0).normal(0, 0.1, len(T))
    voltage = 325 * np.sin(2 * np.pi * 60 * time)
    for current, warnings in ((voltage / 20 * (time * 120 % 1 > 0.85), 1), (voltage / 2000, 0)):
        summary = read(saved(tmp_path, voltage=voltage, current=current + noise, rate=860))[1]
        assert sum("too narrow for 860" in warning for warning in summary.warnings) == warnings


@pytest.mark.parametrize("header", ["time,current", "time,I1,I2"])
def test_current_alone_is_refused_as_that(tmp_path, header):
    (tmp_path / "r.csv").write_text(text(f"{header}\n", np.c_[T, AMPS, AMPS][:, : header.count(",") + 1]))
    with pytest.raises(InputError, match="has no voltage, only"):
        read(tmp_path / "r.csv")


def test_a_python_caller_is_told_the_names_of_swapped_channels(tmp_path):
    np.savez(tmp_path / "r.npz", L=AMPS, N=V, rate=RATE)
    on_command_line.set(False)
    with pytest.raises(InputError, match="give `voltage='N'` `current='L'`"):
        read(tmp_path / "r.npz", voltage="L", current="N")


def test_export_keeps_its_sign(tmp_path):
    assert read(saved(tmp_path, current=-STEADY), negative="export")[1].watts == pytest.approx(-230, abs=1)


def test_clipping_is_said(tmp_path):
    noisy = AMPS + np.random.default_rng(0).normal(0, 0.01, len(T))
    assert "clipped at 1 A" in read(saved(tmp_path, current=noisy.clip(-1, 1)))[1].warnings[0]


@pytest.mark.parametrize(
    ("current", "reason"),
    [
        (STEADY, "steady load of 230 W"),
        (0 * V, "no current"),
        (np.where(T < 0.6, STEADY, np.nan), "mostly gaps"),
        (STEADY + np.random.default_rng(0).normal(0, 2, len(T)), "too noisy"),
    ],
)
def test_no_events_comes_with_a_reason(tmp_path, current, reason):
    found = hil.detect(saved(tmp_path, current=current))
    assert not found.events and reason in found.summary.why_quiet


def test_measured_matlab_files_show_their_lamps(measured):
    on, off = hil.detect(measured / "formats/matlab/halogen.mat").events
    assert (on.time, off.time) == pytest.approx((1.12, 3.14), abs=0.03)
    assert off.delta_watts == pytest.approx(-312, abs=3)
    assert on.delta_watts == pytest.approx(312, rel=0.05)  # not its inrush
    probed = measured / "formats/matlab/halogen-probe-volts.mat"
    with pytest.raises(InputError, match=r"--current CHANNEL.*2\.3 V rms"):
        hil.detect(probed)
    on, off = hil.detect(probed, current="currentSensor1", voltage_scale=100).events
    assert off.time == pytest.approx(6.32, abs=0.03)
    assert (on.delta_watts, off.delta_watts) == pytest.approx((112, -112), abs=3)


def test_a_measured_clip_too_short_for_events_shows_its_volts_and_watts(measured):
    found = hil.detect(measured / "formats/oscilloscope/SDS00001.CSV", voltage_scale=200, current_scale=-10)
    assert (round(found.summary.volts), round(found.summary.watts)) == (223, 40)
    assert "too short" in found.summary.why_quiet


@pytest.mark.parametrize("name", ["DS1054Z-A.csv", "DS1102E-D.csv", "DS2072A-1.csv", "PicoScopeData.txt"])
def test_measured_exports_of_other_signals_have_no_mains_voltage(measured, name):
    with pytest.raises(InputError, match=r"no mains voltage.*--voltage-scale"):
        hil.detect(measured / "formats/oscilloscope" / name)


def test_a_comma_inside_an_analysers_time_shifts_no_column(measured):
    path = measured / "formats/power-analyser/CFL_event1.txt"
    rate, summary, [block, *rest] = read(path, voltage="AVValue", current="AIValue")
    assert (rate, summary.volts) == pytest.approx((15360, 121.6), rel=2e-3)
    assert block.voltage[:2].tolist() == [-0.3776, 3.536]
    assert not any(isinstance(each, Block) for each in rest)


@pytest.mark.parametrize("name", ["raw1.tdms", "big_endian.tdms"])
def test_measured_tdms_agrees_with_its_library(measured, name):
    path = measured / "formats/tdms" / name
    with tdms.open_channels(path) as channels:
        for channel in TdmsFile.read(path).groups()[0].channels():
            assert np.array_equal(channels.samples[channel.name][:], channel[:])
            assert channels.rates[channel.name] == round(1 / channel.properties["wf_increment"])


@pytest.mark.parametrize(
    ("name", "channel", "first", "rate"),
    [
        ("short.lvm", "Response (Trigger)", 1.204792, 25600),
        ("multi_time_column.lvm", "Acceleration", 0.532608, None),
        ("with_comments.lvm", "Volume (ml)", 0, None),
    ],
)
def test_measured_lvm_gives_its_channels_with_a_rate_or_times(measured, name, channel, first, rate):
    with lvm.open_channels(measured / "formats/lvm" / name) as channels:
        assert (channels.samples[channel][0], channels.rates.get(channel)) == (first, rate)
        assert rate or channels.samples["X_Value"][1] > 0


def test_a_fade_keeps_its_whole_drop_when_it_is_named(measured, tmp_path):
    hil.teach(tmp_path / "lamp.json", {"lamp": measured / "switching/halogen_2-take1.npz"})
    off = hil.detect(measured / "switching/halogen_2-take2.npz", library=tmp_path / "lamp.json").events[-1]
    assert (off.appliance, off.delta_watts) == ("lamp", pytest.approx(-112, abs=3))


def test_a_time_span_of_an_inspected_recording_marks_its_clipped_samples():
    wave = np.sin(2 * np.pi * 50 * np.arange(8000) / 4000)
    with open_recording(Recording(325 * wave, (2 * wave).clip(-1, 1), 4000), RecordingLayout()) as opened:
        blocks = list(opened.inspected()[0].between(0, 2, 0).blocks)
        assert not any(len(block.clipped) for block in opened.blocks)
    assert np.array_equal(np.concatenate([each.clipped for each in blocks]), np.flatnonzero(abs(wave) >= 0.5))
