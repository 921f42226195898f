import gzip
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from hil.errors import InputError
from hil.formats.meters.layout import TableLayout
from hil.formats.meters.reading import is_table, read_table
from hil.formats.meters.resampling import resample
from hil.formats.meters.writing import write_table
from hil.tabular import TimeStyle

pytestmark = pytest.mark.usefixtures("flags")
START = 1_414_108_800  # Friday 24 October 2014; London's clocks go back on the Sunday
TIME = START + 60 * np.arange(4000)
WATTS = 100.5 + np.random.default_rng(0).integers(0, 4, len(TIME)) + 2000 * (np.arange(len(TIME)) % 90 < 5)
ROWS = list(zip(TIME, WATTS, strict=True))


def spelt(spelling, zone="UTC"):
    return [(datetime.fromtimestamp(t, ZoneInfo(zone)).strftime(spelling), w) for t, w in ROWS]


@pytest.fixture
def read(tmp_path):
    def read(header, rows, separator=",", **options):
        path = tmp_path / "home.csv"
        path.write_text("\n".join([header, *(separator.join(map(str, row)) for row in rows)]), "utf-8")
        assert is_table(path)
        return read_table(path, TableLayout(**options))

    return read


LOCAL = spelt("%Y-%m-%d %H:%M:%S", "Europe/London")
SAVED = {
    "clean": ("time,mains", ROWS, {}),
    "title": ("Time series, my house\nExported,2024-01-01\n\nTIME,Mains", ROWS, {}),
    "decimal comma": ("Zeit;Leistung [W]", [(f"{t};{w}".replace(".", ","),) for t, w in ROWS], {}),
    "row of units": ("time,mains\ns,kW", [(t, w / 1000) for t, w in ROWS], {}),
    "total below": ("time,mains", [*ROWS, ("Total", 5)], {}),
    "index column": (",time,mains", [(n, *row) for n, row in enumerate(ROWS)], {}),
    "milliseconds": ("time,mains", [(t * 1000, w) for t, w in ROWS], {}),
    "spreadsheet days": ("time,mains", [(t / 86400 + 25569, w) for t, w in ROWS], {}),
    "first day number blank": ("Date,mains", [("", 5), *((t / 86400 + 25569, w) for t, w in ROWS)], {}),
    "first day number n/a": ("mains,Date", [(5, "n/a"), *((w, t / 86400 + 25569) for t, w in ROWS)], {}),
    "first date blank": ("When,kW", [("", 5), *((t, w / 1000) for t, w in spelt("%F %T"))], {}),
    "total above": ("time,mains", [("Total", 5), *ROWS], {}),
    "newest first": ("time,mains", ROWS[::-1], {}),
    "repeated rows": ("time,mains", ROWS[:3000] + ROWS[1000:], {}),
    "offsets": ("Timestamp,Power (W)", spelt("%Y-%m-%dT%H:%M:%S%z", "Europe/London"), {}),
    "day first": ("time,mains", spelt("%d/%m/%Y %H:%M"), {}),
    "month first": ("time,mains", spelt("%m/%d/%y %I:%M:%S %p"), {}),
    "month by name": ("time,mains", spelt('"%a, %d %b %Y %H:%M:%S GMT"'), {}),
    "compact": ("time,mains", spelt("%Y%m%d%H%M%S"), {}),
    "date and time apart": ("Date,Time,mains", spelt("%d.%m.%Y,%H:%M:%S"), {}),
    "local time": ("time,mains", LOCAL, {"timezone": "Europe/London"}),
    "local time, newest first": ("time,mains", LOCAL[::-1], {"timezone": "Europe/London"}),
    "kW by option": ("time,mains", [(t, w / 1000) for t, w in ROWS], {"unit": "kW"}),
    "Wh per interval": ("time,Energy (Wh)", [(t, w / 60) for t, w in ROWS], {}),
    "counter": ("time,kWh", zip([*TIME, TIME[-1] + 60], np.r_[0, WATTS.cumsum()] / 6e4 + 7, strict=True), {}),
    "reversed clamp": ("time,mains", [(t, -w) for t, w in ROWS], {"negative": "reversed"}),
    "two legs": ("time,L1,L2", [(t, w - 30, 30) for t, w in ROWS], {"mains": ("l1", "L2")}),
    "units in the cells": (
        "time,mains",
        [(t, f"{w / 1000} kW" if w > 999 else f"{w} W") for t, w in ROWS],
        {},
    ),
    "units in grouped cells": (
        "time;mains",
        [(f"{t};{w:_}W".replace(".", ",").replace("_", "."),) for t, w in ROWS],
        {},
    ),
    "kWh an hour": ("time,mains (kWh/h)", [(t, w / 1000) for t, w in ROWS], {}),
    "legs beside their sum": ("time,mains,L1,L2", [(t, w, w - 30, 30) for t, w in ROWS], {}),
    "volts beside": ("time,Voltage,Power,Current (A)", [(t, 230, w, 1) for t, w in ROWS], {}),
    "only on change": (
        "time,mains",
        [row for n, row in enumerate(ROWS) if n in (0, len(ROWS) - 1) or WATTS[n] != WATTS[n - 1]],
        {},
    ),
    "long form": (
        "entity_id,state,last_changed",
        [("sensor.p", w, t) for t, w in spelt("%Y-%m-%dT%H:%MZ")],
        {},
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_files_readings(read, way):
    header, rows, options = SAVED[way]
    home = read(header, rows, **options).household
    assert (home.mains.period, home.appliances) == (60, ())
    np.testing.assert_array_equal(home.mains.time, TIME)
    np.testing.assert_allclose(home.mains.watts, WATTS)


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("time,mains", LOCAL, "--timezone"),
        ("time,mains", sorted(LOCAL), "--timezone"),
        ("time,mains", [(t, w / 1000) for t, w in ROWS], "--unit kW"),
        ("time,mains", zip(TIME, WATTS.cumsum(), strict=True), "--unit kWh-counter"),
        ("time,mains", [(t, -w) for t, w in ROWS], "--negative reversed"),
        ("time,mains", [(t, w - 500) for t, w in ROWS], "--negative export"),
        ("time,mains", [("01/02/2024 10:00", 80), ("01/02/2024 10:01", 90)], "--date-order"),
        ("time,a,b", [(t, w, w) for t, w in ROWS], "--mains"),
        ("time,mains", [*ROWS, (START - 60, "12O")], "'12O' in 'mains' is not a number"),
        ("time,mains", [*ROWS, (START - 60, 12, 5)], "more cells than the header"),
        ("time,mains", [(t // 600 * 600, w) for t, w in ROWS], "same time and different values"),
        ("time,mains", [(0, "80 W"), (6, "2 kWh")], "mixes energy and power"),
        ("time,mains", ROWS[:1], "at least two readings"),
    ],
)
def test_what_is_ambiguous_or_faulty_is_refused_with_its_remedy(read, header, rows, message):
    with pytest.raises(InputError, match=message):
        read(header, rows)


def test_lost_readings_have_no_row_and_a_missing_submeter_cell_is_nan(read):
    rows = [(0, 80, 7), (6, "unavailable", 7), (12, 80, ""), (18, 80, 0), (600, 0, 0), (606, 0, 0)]
    home = read("time,mains,Lamp (W)", rows).household
    assert (home.mains.time.tolist(), home.appliances) == ([0, 12, 18, 600, 606], ("Lamp",))
    np.testing.assert_array_equal(home.watts[:, 0], [7, np.nan, 0, 0, 0])


def test_export_keeps_its_sign(read):
    home = read("time,mains", [(0, 80), (6, -900), (12, 70), (18, 70)], negative="export").household
    assert home.mains.watts.tolist() == [80, -900, 70, 70]


def test_a_net_counter_runs_backwards_but_a_reset_is_still_a_gap(read):
    rows = [(3600 * n, count) for n, count in enumerate([900, 901, 899, 896, 897, 0, 2])]
    mains = read("time,meter", rows, unit="kWh-counter", negative="export").household.mains
    assert mains.watts.tolist() == [1000, -2000, -3000, 1000, 2000]


def solar_rows(mains=1, kettle=1, roof=1):
    boiling, sun = 2000 * (np.arange(60) % 7 == 0), -3000 * (np.arange(60) // 10 % 2)
    return zip(range(0, 360, 6), mains * (90 + boiling + sun), kettle * boiling, roof * sun, strict=True)


def test_submeters_that_step_with_the_mains_show_that_it_exports(read):
    table = read("time,mains,kettle,roof", solar_rows())
    assert (table.household.mains.watts.min(), table.household.watts[:, 1].min()) == (-2910, -3000)
    assert "30 readings of export" in table.understood


@pytest.mark.parametrize(
    ("signs", "negative", "message"),
    [
        ({"mains": -1}, None, "'mains' is negative in"),
        ({"kettle": -1}, None, "'mains' is negative in"),
        ({"kettle": -1}, "export", "'kettle' is negative on average; the mains steps the other way"),
    ],
)
def test_a_reversed_clamp_is_not_taken_for_a_generator(read, signs, negative, message):
    with pytest.raises(InputError, match=message):
        read("time,mains,kettle,roof", solar_rows(**signs), negative=negative)


def test_a_counters_dip_spike_and_reset_make_no_energy(read):
    counts = [50, 51, 52, 3, 3, 55, 56, 900, 58, 59, 0, 1, 2]
    mains = read(
        "time,meter", [(3600 * n, c) for n, c in enumerate(counts)], unit="kWh-counter"
    ).household.mains
    assert mains.watts.tolist() == [1000] * 11


HALF_HOUR, MONTH = 1800, 30 * 86_400
MORNING, BILLS = [0.1, 0.15, 0.2, 0.4, 0.7, 0.9], [300, 320, 350, 340, 380, 420]


def every(step, *columns):
    return [(START + step * n, *row) for n, row in enumerate(zip(*columns, strict=True))]


@pytest.mark.parametrize(
    ("heading", "step", "values", "kwh"),
    [
        ("Usage (kWh)", MONTH, BILLS, 2110),
        ("Monthly (kWh)", MONTH, [300, 400, 500], 1200),
        ("Interval kWh", HALF_HOUR, MORNING, 2.45),
        ("kWh", HALF_HOUR, [*MORNING, 0.6], 3.05),
        ("kWh", HALF_HOUR, [0.5, 0.6, 0.7, 0.8, 0.9] * 20 + [1], 71),
        ("kWh", HALF_HOUR, [0.3, 0.4, 0.5, 0.6, 0.7, 0.8] * 20, 66),
        ("kWh", HALF_HOUR, [0.1, 0.2, 0.3, 0.4, 0.5, 0.6] * 20, 10),
        ("Cumulative kWh", HALF_HOUR, MORNING, 0.8),
        ("Cumulative kWh", MONTH, [300, 700], 400),
        ("Daily energy (kWh)", HALF_HOUR, [0, *MORNING], 0.9),
        ("Monthly usage (kWh)", MONTH, [12_000, 12_300, 12_650], 650),
        ("kWh", HALF_HOUR, [99_998, 99_999, 99_999.5, 0.2, 1, 2], 3.3),
        ("kWh", HALF_HOUR, [3, 3.5, 4, 0, 0.5, 1], 2),
        ("kWh", HALF_HOUR, 1 + np.arange(30) / 10, 2.9),
    ],
)
def test_rising_energy_is_told_from_a_counter(read, heading, step, values, kwh):
    mains = read(f"time,{heading}", every(step, values)).household.mains
    assert mains.watts.sum() * mains.period / 3.6e6 == pytest.approx(kwh)


@pytest.mark.parametrize(("unit", "kwh"), [("kWh", 2.45), ("kWh-counter", 0.8)])
def test_rising_energy_that_may_be_a_counter_needs_its_unit(read, unit, kwh):
    table = "time,Consumption (kWh)", every(HALF_HOUR, MORNING)
    with pytest.raises(
        InputError, match=r"817 W as energy per interval or 320 W as a .*--unit kWh or kWh-counter"
    ):
        read(*table)
    assert read(*table, unit=unit).household.mains.watts.sum() / 2000 == pytest.approx(kwh)


def test_a_long_rise_with_several_slight_falls_is_not_taken_for_a_counter(read):
    with pytest.raises(InputError, match="--unit kWh or kWh-counter"):
        read("time,kWh", every(86_400, [15 + n - 1.5 * (n % 9 == 4) for n in range(31)]))


def test_a_submeter_that_rises_for_a_few_rows_is_read_as_the_mains_is(read):
    home = read("time,mains (kWh),heater (kWh)", every(HALF_HOUR, [2, 1, 2, 1, 2, 2], MORNING)).household
    assert home.watts[:, 0] / 2000 == pytest.approx(MORNING)
    rows = every(HALF_HOUR, [3000] * 6, MORNING)
    with pytest.raises(InputError, match="add `counter` or `per interval`"):
        read("time,mains (W),heater (kWh)", rows, appliances=("heater",))
    home = read(
        "time,mains (W),heater per interval (kWh)", rows, appliances=("heater per interval",)
    ).household
    assert home.watts[:, 0] / 2000 == pytest.approx(MORNING)


def test_a_tariffs_counter_may_stand_still(read):
    rows = every(3600, [900, 901, 903, 904], [400] * 4)
    mains = read("time,T1 (kWh),T2 (kWh)", rows, mains=("T1", "T2")).household.mains
    assert mains.watts.tolist() == [1000, 2000, 1000]


def test_a_home_assistant_submeter_holds_until_it_changes_or_is_unavailable(read):
    rows = [("sensor.house_power", w, t) for t, w in ROWS[:100]]
    rows += [("sensor.kettle", w, TIME[n]) for n, w in [(0, 0), (50, 60), (52, 0), (90, "unavailable")]]
    rows += [("sensor.hall_temperature", 20, START), ("switch.kettle", "on", START)]
    home = read("entity_id,state,last_changed", rows).household
    assert home.appliances == ("kettle",)
    np.testing.assert_array_equal(home.watts[:, 0], [0] * 50 + [60] * 2 + [0] * 38 + [np.nan] * 10)


def test_a_hole_in_a_file_of_changes_is_a_gap_though_the_home_rests_for_longer_at_night(read):
    chance = np.random.default_rng(0)
    high = np.arange(1200) % 6 > 2
    watts = np.where(high, 2000, 100) + np.arange(1200) % 2
    rests = 60 * np.where(high, chance.integers(1, 4, 1200), chance.integers(1, 60, 1200))
    held = rests.copy()
    rests[603], held[603] = 45 * 60, 60
    held[-1] = 60
    table = read("time,mains", zip(START + rests.cumsum() - rests, watts, strict=True))
    assert table.household.mains.watts.sum() * 60 == pytest.approx(watts @ held)
    assert "held for up to 0:59:00; 1 gap" in table.understood


def test_a_fast_meter_that_logs_changes_may_rest_for_many_minutes(read):
    rests = 3 * np.r_[np.ones(2000, int), np.geomspace(2, 600, 40).astype(int), 1]
    watts = 100 + np.arange(len(rests)) % 2
    mains = read("time,mains", zip(START + rests.cumsum() - rests, watts, strict=True)).household.mains
    assert mains.watts.sum() * 3 == pytest.approx(watts @ rests)


def test_unavailable_ends_a_value_among_uneven_times(read):
    rows = [(t, 100) for t in (0, 10, 20, 30, 70, 80, 93, 100, 108, 120, 130)] + [(40, "unavailable")]
    assert read("time,mains", rows).household.mains.time.tolist() == [0, 10, 20, 30, *range(70, 140, 10)]


def test_a_column_with_rows_of_its_own_holds_until_it_changes_or_is_unavailable(read):
    rows = [(t, w, "") for t, w in ROWS[:100]]
    rows += [(TIME[n], "", w) for n, w in [(0, 0), (50, 60), (52, 0), (90, "unavailable")]]
    home = read("time,mains,kettle", rows).household
    np.testing.assert_array_equal(home.mains.watts, WATTS[:100])
    np.testing.assert_array_equal(home.watts[:, 0], [0] * 50 + [60] * 2 + [0] * 38 + [np.nan] * 10)


def test_a_meters_error_code_is_a_gap(read):
    mains = read("time,mains", [(0, 80), (6, 2**32 - 1), (12, 70), (18, 70), (24, 70)]).household.mains
    assert mains.watts.tolist() == [80, 70, 70, 70]


@pytest.mark.parametrize("mains_counts", [False, True])
@pytest.mark.parametrize("kettle_counts", [False, True])
def test_a_counter_and_energy_per_interval_may_share_a_table(read, mains_counts, kettle_counts):
    kettle = 2000.0 * (WATTS > 2000)
    columns = [
        (watts.cumsum() - watts if counts else watts) / 6e4
        for watts, counts in ((WATTS, mains_counts), (kettle, kettle_counts))
    ]
    home = read("time,mains (kWh),kettle (kWh)", zip(TIME, *columns, strict=True)).household
    np.testing.assert_allclose(home.watts[:3999, 0], kettle[:3999], atol=1e-3)


def test_text_in_parquet_that_is_no_number_is_refused(tmp_path):
    pl.DataFrame({"time": [0, 6, 12], "mains": ["80", "80,5", "81"]}).write_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="'80,5' in 'mains' is not a number"):
        read_table(tmp_path / "t.parquet")


def test_uneven_times_keep_their_energy(read):
    time = START + np.random.default_rng(0).choice([2, 7, 7, 8], len(WATTS)).cumsum()
    mains = read("time,mains", zip(time, WATTS, strict=True)).household.mains
    assert set(np.diff(mains.time)) == {7}
    assert mains.watts.sum() * 7 == pytest.approx(WATTS[:-1] @ np.diff(time), rel=0.005)


def test_a_folder_adds_its_legs_and_opens_only_the_channels_asked_for(tmp_path):
    (tmp_path / "labels.dat").write_text("1 mains\n2 mains\n3 fridge\n4 oven\n")
    for number, (times, watts) in enumerate([(range(60), 100), (range(60), 50), (range(-1, 29, 3), 90)], 1):
        (tmp_path / f"channel_{number}.dat").write_text("".join(f"{START + t} {watts}\n" for t in times))
    (tmp_path / "channel_4.dat").write_text("damaged")
    home = read_table(tmp_path, TableLayout(appliances=("fridge",))).household
    assert is_table(tmp_path)
    assert home.mains.watts.tolist() == [150] * 60
    np.testing.assert_array_equal(home.watts[:, 0], [90] * 29 + [np.nan] * 31)


def test_parquet_gives_the_same_readings(tmp_path):
    dates = [datetime.fromtimestamp(t, UTC) for t in TIME]
    pl.DataFrame({"mains": WATTS, "amps": WATTS / 230, "when": dates}).write_parquet(
        tmp_path / "home.parquet"
    )
    mains = read_table(tmp_path / "home.parquet", TableLayout(current="amps")).household.mains
    np.testing.assert_array_equal([mains.time, mains.watts, mains.amperes], [TIME, WATTS, WATTS / 230])


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet", "a.h5"])
def test_a_damaged_file_gets_a_plain_message(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(b"time,mains\n" + b"0,1\n" * 999)[:-20])
    with pytest.raises(InputError, match=name):
        read_table(tmp_path / name)


@pytest.mark.parametrize(
    "text", ["time,a,b\n0,1,2\n0.001,2,3\n", "voltage,current\n1,2\n3,4\n", "1,2\n3,4\n"]
)
def test_a_waveform_is_no_table(tmp_path, text):
    (tmp_path / "scope.csv").write_text(text)
    assert not is_table(tmp_path / "scope.csv")


def test_resampling_takes_means_and_leaves_holes(read):
    home = read("time,mains,lamp", [(t, 100 + t % 20, 7) for t in [*range(0, 70, 10), *range(180, 240, 10)]])
    coarse = resample(home.household, 60)
    assert (coarse.mains.time.tolist(), coarse.mains.watts.tolist()) == ([0, 180], [105, 105])
    assert coarse.watts.tolist() == [[7], [7]]


@pytest.mark.parametrize("period", [8, 25, 45])
def test_resampling_shares_a_reading_between_the_periods_that_it_spans(read, period):
    rows = [(row * period, 100 + 2000 * (row % 4 == 1)) for row in range(600)]
    each_second = np.repeat([watts for _, watts in rows], period)
    coarse = resample(read("time,mains", rows).household, 60).mains
    np.testing.assert_allclose(coarse.watts, each_second.reshape(-1, 60).mean(axis=1), atol=1e-3)


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz"])
@pytest.mark.parametrize("clock", [TimeStyle(), TimeStyle(True), TimeStyle(True, "Europe/London")])
def test_a_written_table_reads_back(tmp_path, monkeypatch, name, clock):
    monkeypatch.setattr("hil.formats.meters.writing._ROWS", 1500)
    write_table(tmp_path / name, TIME * 1.0, {"mains": WATTS, "=lamp": WATTS / 2}, clock)
    table = read_table(tmp_path / name, TableLayout(timezone=clock.zone))
    assert (table.household.clock, table.household.appliances) == (clock, ("=lamp",))
    np.testing.assert_array_equal([table.household.mains.time, table.household.mains.watts], [TIME, WATTS])


def test_a_written_name_is_no_formula(tmp_path):
    write_table(tmp_path / "out.csv", np.array([6.0]), {"=1+1": np.array([np.nan]), "b": np.array([-1e-9])})
    assert (tmp_path / "out.csv").read_text() == "time,'=1+1,b\n6,,0.0\n"
