"""Meters and loggers that misbehave. Each table gives its true energy, or is refused."""

import numpy as np
import polars as pl
import pytest

import hil
from hil.errors import InputError
from hil.formats.meters.layout import TableLayout
from hil.formats.meters.reading import read_table
from hil.nilm.homes.loads import kwh

pytestmark = pytest.mark.usefixtures("flags")
ROW = np.arange(4321)
TIME = 1_718_236_800 + 60 * ROW
WATTS = 150 + 2000 * (ROW % 240 < 5) + np.random.default_rng(0).integers(0, 6, len(ROW))
USED = (WATTS.cumsum() - WATTS) / 6e4
SUN = 900 * (ROW % 1440 // 360 == 2)


def read(columns, **options):
    table = read_table(pl.DataFrame(columns), TableLayout(**options))
    mains = table.household.mains
    return kwh(mains.watts, mains.period), table


def faulty(rows, values, count=12_345 + USED):
    count = count.copy()
    count[rows] = values
    return count


COUNTERS = {
    "0 at first": faulty(0, 0),
    "0 for a day": faulty(slice(1000, 2500), 0),
    "0 for a day, when young": faulty(slice(1000, 2500), 0, USED),
    "0 twice": faulty(np.r_[1000:1100, 1110:1200], 0),
    "a lost phase": 12_345 + USED - 4000 * (ROW // 1100 == 1),
    "another meter": 12_345 + USED + 900 * (ROW > 2000),
    "a long spike": faulty(slice(2000, 2020), 99_999),
    "a last spike": faulty(-1, 99_999),
    "a small dip": 12_345 + USED - 0.3 * (ROW // 10 == 20),
    "many dips": 12_345 + USED - 3 * (ROW // 10 % 100 == 20),
    "two long spikes": faulty(np.r_[2000:2020, 2500:2520], 99_999),
    "dips in two steps": 12_345 + USED - 3000 * (ROW % 2000 == 900) - 6000 * (ROW % 2000 == 901),
    "many spikes": faulty(np.r_[300:4000:300], 12_500) + 90 * (ROW > 4100),
    "0 for hours, each day": faulty(ROW % 1440 // 100 == 3, 0, 1 + USED),
    "stuck": faulty(slice(2000, 2600), 12_345 + USED[2000]),
}


@pytest.mark.parametrize("fault", COUNTERS)
def test_a_counters_impossible_step_is_no_energy(fault):
    energy, table = read({"time": TIME, "Import (kWh)": COUNTERS[fault]})
    assert energy == pytest.approx(USED[-1], abs=0.04) and table.household.mains.watts.max() < 2200
    assert table.notes[0].startswith("'Import (kWh)' ")


@pytest.mark.parametrize("count", [(500 + USED).round(), 5e5 + 1000 * USED], ids=["coarse", "factory"])
def test_a_counters_large_steps_count_if_they_are_usual(count):
    energy, table = read({"time": TIME, "meter": count}, unit="kWh-counter")
    assert energy == pytest.approx(count[-1] - count[0]) and not table.notes


@pytest.mark.parametrize("runs", [slice(8, None, 24), [8, 32]], ids=["daily", "twice"])
def test_a_large_load_that_recurs_is_no_fault(runs):
    used = np.full(72, 0.4)
    used[runs] += 60
    energy, table = read({"time": TIME[::60], "Total (kWh)": 1000 + np.r_[0, used.cumsum()]})
    assert energy == pytest.approx(used.sum()) and not table.notes


@pytest.mark.parametrize("first", [0, 12])
def test_a_dip_of_many_hours_is_not_counted_twice(first):
    count = faulty(slice(25, 33), 0, first + 1.2 * ((np.arange(73) + 4) // 24))
    assert read({"time": TIME[::60], "meter": count}, unit="kWh-counter")[0] == pytest.approx(3.6)


@pytest.mark.parametrize("days", [1, 3])
def test_a_daily_counter_that_is_polled_faster_than_it_updates_keeps_its_first_hour(days):
    rows = ROW[: 1440 * days]
    count = (rows % 1440 // 60) * 0.2 + 7 * (rows % 1440 >= 60)
    assert read({"time": TIME[rows], "Energy today (kWh)": count})[0] == pytest.approx(11.6 * days)


def test_a_daily_reset_is_no_dip_though_one_step_undoes_it():
    count = np.outer([1.2, 1.1, 1.3], np.arange(24) > 19).ravel()
    assert read({"time": TIME[:-1:60], "meter": count}, unit="kWh-counter")[0] == pytest.approx(3.6)


@pytest.mark.parametrize("heading", ["Consumption (kWh)", "Meter Reading (kWh)", "Net (kWh)"])
@pytest.mark.parametrize(("mean", "swing"), [(0.6, 0.01), (30, 0.2), (30, 0)])
def test_steady_energy_per_interval_is_no_net_register(heading, mean, swing):
    used = mean * (np.random.default_rng(0).normal(1, 0.005, 73) + swing * np.sin(np.arange(73) / 3.82))
    assert read({"time": TIME[::60], heading: used})[0] == pytest.approx(used.sum())


@pytest.mark.parametrize("step", [1, 60])
def test_a_net_register_needs_export_and_then_runs_backwards(step):
    time, net = TIME[::step], (60 + USED - SUN.cumsum() / 6e4)[::step]
    columns = {"time": time, "Meter reading (kWh)": net}
    assert read(columns, negative="export")[0] == pytest.approx(net[-1] - net[0])
    for unit in (None, "kWh-counter"):
        with pytest.raises(InputError, match="--negative export if it runs backwards"):
            read(columns, unit=unit)
    with pytest.raises(InputError, match="--unit kWh or kWh-counter"):
        read({"time": time, "Net (kWh)": net}, negative="export")


@pytest.mark.parametrize("kind", ["counter", "energy", "energy until", "power"])
@pytest.mark.parametrize(("before", "after"), [(60, 1), (60, 15), (5, 30)])
def test_a_logger_may_change_its_rate_and_an_outage_is_still_a_gap(kind, before, after):
    edges = np.r_[:2880:before, 2880:4321:after]
    used, minutes = np.diff(USED[edges]), np.diff(edges)
    columns = {
        "counter": {"time": TIME[edges], "Import (kWh)": 500 + USED[edges]},
        "energy": {"time": TIME[edges[:-1]], "Usage (kWh)": used},
        "energy until": {"end time": TIME[edges[1:]], "Usage (kWh)": used},
        "power": {"time": TIME[edges[:-1]], "mains (W)": (used * 6e4 / minutes).round(-1)},
    }[kind]
    energy, table = read(columns)
    assert energy == pytest.approx(USED[-1], rel=0.02) and "gap" not in table.understood
    lost = slice(26, 26 + 480 // before)
    energy, table = read({name: np.delete(cells, lost) for name, cells in columns.items()})
    assert energy == pytest.approx(USED[-1] - used[lost].sum(), rel=0.03) and "1 gap" in table.understood


@pytest.mark.parametrize("every", [360, 90])
def test_an_outage_with_stray_rows_is_a_gap(every):
    rows = (ROW // 1440 != 1) | (ROW % every == 0)
    energy, _ = read({"time": TIME[rows], "mains (W)": WATTS[rows].round(-1)})
    assert energy == pytest.approx(kwh(WATTS[rows].round(-1), 60))


@pytest.mark.parametrize("days", [7, 40])
def test_intervals_are_not_spread_over_the_rows_of_zero_that_are_left_out(days):
    rows = np.union1d(np.arange(96), 48 * np.arange(days))
    mains = read({"time": TIME[0] + 1800 * rows, "Usage (kWh)": 1.4 + rows % 2 / 10})[1].household.mains
    assert mains.watts == pytest.approx(2800 + 200 * (rows % 2))


@pytest.mark.parametrize(
    ("cells", "options", "right"),
    [
        ("1.312 5.979 -999 2.457", {"unit": "kW", "missing": (-999,)}, 9.748),
        ("101.312 101.898 102.457 103.214 104", {"unit": "kWh-counter"}, 2.688),
    ],
)
def test_a_stray_whole_number_leaves_a_decimal_mark_as_it_is(tmp_path, cells, options, right):
    rows = (f"{TIME[60 * row]},{cell}\n" for row, cell in enumerate(cells.split()))
    (tmp_path / "t.csv").write_text(f"time,mains\n{''.join(rows)}")
    mains = read_table(tmp_path / "t.csv", TableLayout(**options)).household.mains
    assert kwh(mains.watts, mains.period) == pytest.approx(right)


@pytest.mark.parametrize(("separator", "mark"), [";.", ";,", ",."])
@pytest.mark.parametrize("cells", [500_000, 1000], ids=["short", "in pieces"])
def test_a_mark_that_may_group_thousands_is_refused(tmp_path, monkeypatch, separator, mark, cells):
    monkeypatch.setattr("hil.formats.delimited._CELLS", cells)

    def watts(heading, spelt):
        rows = (f"{time}{separator}{cell}\n" for time, cell in zip(TIME, spelt, strict=True))
        (tmp_path / "t.csv").write_text(f"time{separator}{heading}\n{''.join(rows)}")
        return hil.read(tmp_path / "t.csv").mains.watts

    with pytest.raises(InputError, match=r"'2.15\d' in 'mains' may mean 2\.15\d or 215\d"):
        watts("mains", [f"{each:,}".replace(",", mark) for each in WATTS])
    kilowatts = np.where(WATTS > 2000, f"2{mark}051", "1")
    assert set(watts("mains (kW)", kilowatts).round()) == {1000, 2051}


@pytest.mark.parametrize("sun", [SUN, 900 * (ROW % 1440 > 500)], ids=["brief", "long"])
@pytest.mark.parametrize("stacked", [False, True])
def test_import_may_be_blank_while_the_home_exports(sun, stacked):
    net = np.where(ROW // 10 == 30, np.nan, WATTS - sun)
    flows = {"Import (W)": np.where(net > 0, net, np.nan), "Export (W)": np.where(net < 0, -net, np.nan)}
    frame = pl.DataFrame({"time": TIME, **flows}).fill_nan(None)
    energy, table = read(
        frame.unpivot(index="time", variable_name="register").drop_nulls() if stacked else frame
    )
    assert energy == pytest.approx(kwh(net, 60)) and "1 gap" in table.understood


def test_an_outage_of_import_is_a_gap_if_import_is_given_beside_export():
    bought = np.where(ROW // 1440 == 1, np.nan, WATTS)
    energy, table = read({"time": TIME, "Import (W)": bought, "Export (W)": SUN / 10})
    assert energy == pytest.approx(kwh(bought - SUN / 10, 60)) and "1 gap" in table.understood


def history(**sensors):
    """Return the table that has a row for each change of a sensor."""
    rows = (
        pl.DataFrame({"entity_id": name, "state": own, "time": TIME}).filter(np.diff(own, prepend=-1) != 0)
        for name, own in sensors.items()
    )
    return read(pl.concat(rows))[1]


@pytest.mark.parametrize("sun", [0, SUN], ids=["dark", "import alone"])
@pytest.mark.parametrize(
    "load",
    [
        45.0 + 0 * ROW,
        1500.0 * ((ROW % 300 < 20) | (ROW // 400 == 2)),
        40 + 50.0 * (ROW < 600) * (ROW // 30 % 2),
    ],
    ids=["constant", "one long run", "holiday"],
)
def test_a_steady_load_is_held_unless_the_mains_contradicts_it(load, sun):
    table = history(mains=(WATTS + load - 2 * sun).clip(0) + ROW % 2 * (sun > 0), fan=load)
    np.testing.assert_array_equal(table.household.watts[:, 0], load)


@pytest.mark.parametrize("silent", [slice(1450, None), slice(1450, 3000)], ids=["for good", "for a day"])
def test_a_submeter_that_goes_silent_while_it_runs_is_unknown(silent):
    fridge, heater = (90.0 + ROW // 2 % 2) * (ROW % 40 < 15), 900.0 * (ROW // 240 % 3 == 0)
    fridge[silent], kettle = fridge[silent][0], 2000.0 * (ROW == 7)
    mains = WATTS - 100 + 90 * (ROW % 40 < 15) + heater + kettle
    table = history(mains=mains, fridge=fridge, heater=heater, kettle=kettle)
    fridge[silent][1:] = np.nan
    np.testing.assert_array_equal(table.household.watts, np.c_[fridge, heater, kettle])
    assert "in 'heater'" in table.notes[0] and table.notes[1].startswith("'fridge' is silent for 1 day")


def london(day, step):
    """Return the edges of two days' intervals, and each one's kWh."""
    first = np.datetime64(day, "us")
    edges = pl.Series(first + np.arange(0, 2881, step).astype("timedelta64[m]")).dt.replace_time_zone("UTC")
    return edges.dt.convert_time_zone("Europe/London"), np.diff(USED[:2881:step])


@pytest.mark.parametrize("day", ["2024-03-30", "2024-10-26"])
@pytest.mark.parametrize("step", [30, 60])
@pytest.mark.parametrize("clock", ["old", "new"])
def test_an_interval_that_ends_as_the_clocks_change_may_end_on_either(day, step, clock):
    edges, used = london(day, step)
    wall = edges.dt.replace_time_zone(None)
    ends = wall[1:] if clock == "new" else wall[:-1].dt.offset_by(f"{step}m")
    mains = read({"Interval End": ends, "Usage (kWh)": used}, timezone="Europe/London")[1].household.mains
    assert mains.time.tolist() == edges[:-1].dt.epoch("s").to_list()
    assert mains.watts == pytest.approx(used * 6e4 / step)


def test_rows_in_any_order_keep_both_passes_of_a_repeated_hour():
    edges, used = london("2024-10-26", 30)
    frame = pl.DataFrame({"time": edges[:-1].dt.replace_time_zone(None), "Usage (kWh)": used})
    for rows in (
        frame.sort("Usage (kWh)"),
        pl.concat([frame, frame]).sample(fraction=1, shuffle=True, seed=0),
    ):
        assert read(rows, timezone="Europe/London")[0] == pytest.approx(used.sum())
        with pytest.raises(InputError, match="comes twice"):
            read(rows)


@pytest.mark.parametrize("text", ["time,mains,kettle\n", "Account,7\nDate,Usage (kWh)", "time;power\ns;W\n"])
def test_a_header_alone_is_named_as_that(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match="has no readings below its header"):
        hil.detect(tmp_path / "t.csv")
