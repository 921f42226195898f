"""Faults of clocks, sensors and wiring, which must not change what a recording shows."""

import numpy as np
import polars as pl
import pytest

import hil
from hil.errors import InputError
from hil.formats.waveforms import signals, timeline
from hil.formats.waveforms.channels import RecordingLayout
from hil.formats.waveforms.reading import open_recording
from hil.formats.waveforms.runs import write_recording
from hil.messages import Block, Gap, Outage
from hil.report.terminal import monitor

pytestmark = pytest.mark.usefixtures("flags")
RATE = 5000
ROW = np.arange(4 * RATE)
T = ROW / RATE
RANDOM = np.random.default_rng(0)
V = 325.3 * np.sin(2 * np.pi * 50 * T + 0.3)
AMPS = V / 26.45 * ((T >= 1.5) & (T < 3)) + RANDOM.normal(0, 0.003, len(T))  # 2000 W
BUFFERS = np.repeat(RANDOM.normal(0, 5e-4, 40), 500)
CLOCKS = {
    "clean": T,
    "buffers": T + BUFFERS,
    "buffers on the grid": (ROW + np.round(BUFFERS * RATE)) / RATE,
    "late": T + 1.6e-4 * (ROW % 250 == 0),
    "one late buffer": T + 0.0021 * (ROW // 2000 == 4),
    "stalls": np.maximum(T, (ROW // 1000 * 1000 + 20) / RATE + ROW % 1000 * 1e-6),
}


def table(time=T, current=AMPS, rows=ROW):
    return pl.DataFrame({"time": time[rows], "voltage": V[rows], "current": current[rows]})


def read(given, **layout):
    """Return the rate, the current with NaN in its gaps, and the warnings."""
    with open_recording(given, RecordingLayout(**layout)) as opened:
        return opened.rate, opened.arrays().current, opened.inspected()[1].warnings


@pytest.mark.parametrize("stretch", [2**20, 5000])
@pytest.mark.parametrize("lost", [0, 500])
@pytest.mark.parametrize("clock", CLOCKS)
def test_jitter_moves_no_row_and_neither_makes_nor_hides_a_gap(monkeypatch, clock, lost, stretch):
    monkeypatch.setattr(timeline, "_ROWS", stretch)
    kept = (ROW < 12_100) | (12_100 + lost <= ROW)
    rate, current, warnings = read(table(CLOCKS[clock], rows=kept))
    assert rate == pytest.approx(RATE, rel=2e-3) and not warnings
    np.testing.assert_array_equal(current[~np.isnan(current)], AMPS[kept])
    assert np.isnan(current).sum() == pytest.approx(lost, rel=0.005 * ("buffer" in clock))


def test_a_lost_buffer_is_a_gap_where_its_rows_share_one_time():
    assert np.isnan(read(table(ROW // 100 / 50, rows=ROW // 100 != 90))[1]).sum() == 100


@pytest.mark.parametrize("clock", ["clean", "late"])
def test_missing_rows_are_bridged_if_very_few_and_else_a_gap(clock):
    rows = np.delete(ROW, [8010, 8020, 8021, 9001, 9002, 9003] if clock == "clean" else [9001, 9002, 9003])
    _, current, warnings = read(table(CLOCKS[clock], rows=rows))
    np.testing.assert_allclose(current, np.where(abs(ROW - 9002) < 2, np.nan, AMPS), atol=0.02)
    assert [each[:9] for each in warnings] == ["3 missing"] * (clock == "clean")


@pytest.mark.parametrize("most_sorted", [10**6, 10])
@pytest.mark.parametrize("seconds", [0.05003, 0.5, 1.0001])
def test_a_clock_that_steps_back_is_refused_with_its_row_until_the_rate_is_given(
    monkeypatch, seconds, most_sorted
):
    monkeypatch.setattr(timeline, "MOST_SORTED", most_sorted)
    kept = abs(ROW - 5000) > 10
    given = table(T - seconds * (T > 2), rows=kept)
    with pytest.raises(InputError, match=r"steps back from 2 to .* row 9,981 .*--rate"):
        read(given)
    np.testing.assert_array_equal(read(given, rate=RATE)[1], np.where(kept, AMPS, np.nan))


@pytest.mark.parametrize(
    "rows",
    [
        RANDOM.permutation(ROW),
        np.roll(ROW, 7000),
        ROW.reshape(4, -1)[[0, 2, 1, 3]].ravel(),
        np.r_[ROW[::2], ROW[1::2]],
    ],
    ids=["shuffled", "rolled", "exchanged", "dovetailed"],
)
def test_misplaced_rows_are_sorted_or_if_too_many_refused(monkeypatch, rows):
    np.testing.assert_array_equal(read(table(rows=rows))[1], AMPS)
    monkeypatch.setattr(timeline, "MOST_SORTED", 10)
    with pytest.raises(InputError, match="out of order"):
        read(table(rows=rows))


def test_parts_with_a_pause_between_them_are_sorted():
    current = read(table(rows=np.r_[ROW[12_000:], ROW[:9000]]))[1]
    np.testing.assert_array_equal(current, np.where((ROW < 9000) | (ROW >= 12_000), AMPS, np.nan))


@pytest.mark.parametrize("seam", [9000, 9001, 9002])
def test_parts_are_sorted_wherever_rounded_times_meet(seam):
    np.testing.assert_array_equal(read(table((ROW / 6000).round(4), rows=np.roll(ROW, -seam)))[1], AMPS)


def test_a_hole_keeps_its_length_where_it_ends_within_a_tick_of_the_clock():
    row = np.r_[0:16_500, 26_500:45_000]
    assert timeline.measure(np.floor(row / RATE), False) == (pytest.approx(1 / RATE), {16_500: 10_000})


@pytest.mark.parametrize(("low", "high"), [(-9.98, 10.02), (-9, 11), (-10, 20), (-20, 10)])
def test_crests_are_restored_at_unlike_limits(low, high):
    current = AMPS.clip(low, high)
    current[ROW % 97 == 50] = np.nan  # what is interpolated may overshoot the limit
    found = hil.detect(hil.Recording(V, current, RATE))
    assert [each.delta_watts for each in found.events] == pytest.approx([2000, -2000], abs=10)


@pytest.mark.parametrize("offset", [0.02, 3.253 / np.pi], ids=["shunt", "clamp"])
def test_a_half_wave_current_is_not_clipped_where_it_rests(offset):
    assert not read(hil.Recording(V, (V / 100).clip(0).round(3) - offset, RATE))[2]


def test_the_round_crest_of_a_coarse_current_with_an_offset_is_not_clipped():
    assert not read(hil.Recording(V, (V / 325.3 * 0.52 + 0.024).round(2), RATE))[2]


@pytest.mark.parametrize("block", [2**15, 101])
@pytest.mark.parametrize("code", [np.nan, np.inf, 9.9e37, -9.9e37])
def test_scattered_missing_samples_are_bridged_and_counted(monkeypatch, code, block):
    monkeypatch.setattr(signals, "BLOCK_SAMPLES", block)
    long = abs(ROW - 9090) < 2
    scattered = np.isin(ROW % 505, [302, 303])
    _, current, [warning] = read(table(current=np.where(scattered | long, code, AMPS)))
    np.testing.assert_allclose(current, np.where(long, np.nan, AMPS), atol=0.02)
    assert warning == "80 missing or overloaded samples are interpolated, first at 0.060 s."


def test_a_runs_own_gap_is_never_bridged(tmp_path):
    with write_recording(tmp_path / "r.tdms", RATE) as record:
        for each in (Block(0, V[:99], AMPS[:99]), Gap(99, 100, "overrun"), Block(100, V[100:], AMPS[100:])):
            record(each)
    assert hil.detect(tmp_path / "r.tdms").gaps[0] == Gap(99, 100, "overrun")


def test_the_monitor_shows_the_length_of_a_short_gap():
    assert "gap  32 ms" in monitor._line(Outage(1, 1.032, "overrun"), None)


def house(loads, order=(0, 1, 2), sequence=1):
    """Three lines, each with loads of so many amperes, degrees of lag, and seconds on and off."""
    angles = [2 * np.pi * (50 * T - sequence * line / 3) for line in range(3)]
    currents = [
        sum((a * np.sin(angle - np.radians(lag)) * ((on < T) & (off > T)) for a, lag, on, off in own), 0 * T)
        for angle, own in zip(angles, loads, strict=True)
    ]
    columns = {f"V{n + 1}": 325 * np.sin(angle) for n, angle in enumerate(angles)}
    return pl.DataFrame({"time": T, **columns, **{f"I{n + 1}": currents[k] for n, k in enumerate(order)}})


MOTORS = [[(2.4, 39, on, on + 1.5)] for on in (0.5, 1, 2)]
SOLAR = [[(5, 180, -1, 9), (12, 0, 1, 2.5)]] * 3


@pytest.mark.parametrize("sequence", [1, -1])
def test_mispaired_clamps_are_told_their_order(sequence):
    [warning] = read(house(SOLAR, (0, 2, 1), sequence), negative="export")[2]
    assert "--voltage 'V1,V2,V3' --current 'I1,I3,I2'" in warning
    rotated = house(MOTORS, (1, 2, 0) if sequence > 0 else (2, 0, 1), sequence)
    advice = "--current 'I3,I1,I2'" if sequence > 0 else "--current 'I2,I3,I1'"
    with pytest.raises(InputError, match=advice):
        read(rotated)


@pytest.mark.parametrize(
    ("loads", "layout"),
    [
        (MOTORS, {}),
        (SOLAR, {"negative": "export"}),
        ([[(10, -30, 1, 3)], [(10, 30, 1, 3)], []], {}),
        ([[(5, 80, 1, 3)]] * 3, {}),
        ([[(10, 0, 1, 3)], [(0.2, -80, -1, 9)], [(1, -89, -1, 9)]], {}),
        ([[(10, 180, 1, 3)]] * 3, {"negative": "reversed"}),
        ([[(2, 160, 1, 3)]] * 3, {"negative": "reversed"}),
        ([[(1, -45, -1, 9)], [(1, -45, -1, 9)], [(10, 0, 1, 3)]], {}),
        ([[(1, -60, -1, 9)], [], []], {}),
        ([[(5, 45, 1, 3)]] * 3, {"negative": "export"}),
    ],
    ids=[
        "motors",
        "solar",
        "line to line",
        "idling motor",
        "standby",
        "all reversed",
        "reversed and leading",
        "supplies",
        "one supply",
        "motor with export",
    ],
)
def test_rightly_paired_clamps_get_no_warning(loads, layout):
    assert not read(house(loads), **layout)[2]


def test_a_span_is_summed_up_by_its_own_seconds_and_shares_no_event():
    before, during = (
        hil.detect(table(), start=start, stop=stop) for start, stop in ((0.2, 1.45), (1.45, 2.5))
    )
    assert (len(before.events), len(during.events)) == (0, 1)
    assert before.summary.watts == pytest.approx(0, abs=1) and "no current" in before.summary.why_quiet
    assert during.summary.watts == pytest.approx(2000, abs=5)


def sampled_at(time, **more):
    voltage = 325 * np.sin(2 * np.pi * 50 * time)
    return pl.DataFrame({"time": time, "voltage": voltage, "current": voltage / 100} | more)


@pytest.mark.parametrize(
    ("time", "warning"),
    [
        ((ROW + ROW // 256 * 5) / RATE, "gaps break the mains cycles of about 39%"),
        ((ROW + ROW // 64 * 20) / RATE, "as if samples were missing"),
        (np.cumsum(np.where(np.arange(12 * RATE) < 6 * RATE, 1, 1.1)) / RATE, "strays from an even clock"),
    ],
)
def test_a_logger_that_pauses_or_slows_down_gets_a_warning(time, warning):
    [given] = read(sampled_at(time))[2]
    assert warning in given


def test_an_even_clock_whose_buffers_are_stamped_late_gets_no_warning():
    rate, late = 20_000, np.random.default_rng(0).permutation(np.tile([0, 0.03, 0.06], 10))
    time = np.arange(len(late) * rate) / rate
    assert timeline.unevenness(time + late.repeat(rate), 1 / rate, {}, rate) < 0.05


def test_spikes_and_rounded_times_get_no_warning():
    time = np.arange(12 * RATE) / RATE
    given = sampled_at(time)
    spiked = given["voltage"] + 200 * (np.arange(len(time)) % 211 == 0)
    assert not read(given.with_columns(voltage=spiked, time=np.floor(time)))[2]


def test_lines_that_are_unread_or_misread_get_a_warning():
    assert "'voltage2' seems another line's" in read(table().with_columns(voltage2=-V, current2=AMPS))[2][0]
    lines = {f"V{n}": 563 * np.sin(2 * np.pi * (50 * T - n / 3)) for n in (1, 2, 3)}
    currents = {f"I{name[1]}": volts / 100 for name, volts in lines.items()}
    assert "between the lines" in read(pl.DataFrame({"time": T} | lines | currents))[2][0]
    one = pl.DataFrame({"time": T, "V1": lines["V1"]} | currents)
    assert "it has three currents" in read(one, current="I1,-I2")[2][0]


def test_a_span_counts_only_its_own_gaps():
    given = table(current=np.where(abs(T - 1) < 0.1, np.nan, AMPS))
    lost = [sum(gap.stop - gap.start for gap in hil.detect(given, start=at).gaps) for at in (0.5, 1, 2)]
    assert lost == pytest.approx([1000, 500, 0], abs=1)


def test_a_labelled_replay_keeps_the_recordings_warnings():
    scenario = {
        "appliances": {"kettle": "kettle"},
        "steps": [],
        "duration": 4,
        "pipeline": {"identifier": "none"},
    }
    truth = [hil.TrueEdge(1.5, 1.5, "on", "kettle", 1)]
    notes = hil.run(scenario, replay=table(current=AMPS.clip(-9, 9)), truth=truth).notes
    assert any("is clipped at 9 A" in note for note in notes)
