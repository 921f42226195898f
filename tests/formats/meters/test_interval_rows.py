"""Tables with a row for each device and interval, but none while the device is off."""

import numpy as np
import polars as pl
import pytest

import hil

ROW = np.arange(144) % 24
BASE = 300 + np.random.default_rng(0).integers(0, 99, 144)


@pytest.fixture
def table(tmp_path):
    def saved(step, **devices):
        time = 1_717_200_000 + step * np.arange(144)
        rows = (
            pl.DataFrame({"time": time, "device": name, "power_w": 1.0 * devices[name]}) for name in devices
        )
        pl.concat(rows).filter(pl.col("power_w") > 0).write_csv(tmp_path / "t.csv")
        return tmp_path / "t.csv"

    return saved


@pytest.mark.parametrize("step", [900, 3600])
def test_a_submeters_average_lasts_one_interval(table, step):
    kettle, dryer = 200 * (ROW % 12 == 7), np.isin(ROW, (10, 11, 12)) * (900 + 31 * ROW)
    home = hil.read(table(step, mains=BASE + kettle + dryer, kettle_avg=kettle, dryer_avg=dryer))
    np.testing.assert_array_equal(home.watts, np.c_[kettle, dryer])


def test_a_submeter_with_a_slower_clock_lasts_until_its_next_row(table):
    home = hil.read(table(900, mains=BASE, router_avg=(ROW % 4 == 0) * (12 + ROW % 8)))
    assert not np.isnan(home.watts).any()


def test_export_that_ends_each_day_at_its_limit_is_not_held(table):
    sold = 500 * (ROW == 11) + 800 * np.isin(ROW, (12, 13))
    bought = np.where(sold, 0.001, BASE)
    found = hil.read(table(3600, **{"import": bought, "export": sold})).mains
    np.testing.assert_allclose(found.watts, bought - sold)


def test_a_loggers_volts_are_no_submeters(tmp_path):
    columns = {"Active energy Wh": BASE * (ROW > 5), "Returned energy Wh": BASE * (ROW <= 5)}
    frame = pl.DataFrame({"time": 600 * np.arange(144), **columns, "Min V": 229.1, "Max V": 233.2})
    frame.write_csv(tmp_path / "t.csv")
    assert hil.read(tmp_path / "t.csv").appliances == ()


def test_a_submeter_with_rows_on_change_holds_though_it_never_reads_0(table):
    heater = np.where((ROW > 5) & (ROW < 15), 2000, 2)
    home = hil.read(table(300, mains=BASE + heater, heater=heater * (np.diff(heater, prepend=0) != 0)))
    np.testing.assert_array_equal(home.watts[:, 0], heater)


def test_an_average_that_a_fast_logger_writes_on_change_holds(table):
    heater = np.where((ROW > 5) & (ROW < 15), 2000, 2)
    home = hil.read(table(10, mains=BASE + heater, heater_avg=heater * (np.diff(heater, prepend=0) != 0)))
    np.testing.assert_array_equal(home.watts[:, 0], heater)


KETTLE, DRYER = 2000 * (ROW % 12 == 7), np.isin(np.arange(144), (10, 11, 12)) * (900 + 31 * ROW)


@pytest.mark.parametrize("step", [10, 60, 3600])
def test_the_mains_shows_that_submeters_have_rows_only_while_they_run(table, step):
    """The dryer runs too seldom to show it, but one logger wrote both."""
    home = hil.read(table(step, mains=BASE + KETTLE + DRYER, kettle=KETTLE, dryer=DRYER))
    np.testing.assert_array_equal(home.watts, np.c_[KETTLE, DRYER])


@pytest.mark.parametrize("heading", ["time", "interval end"])
def test_energy_with_rows_only_while_it_runs_stays_in_its_interval(table, heading):
    path = table(900, mains=(BASE + KETTLE + DRYER) / 4, kettle=KETTLE / 4, dryer=DRYER / 4)
    pl.read_csv(path).rename({"power_w": "energy_wh", "time": heading}).write_csv(path)
    np.testing.assert_allclose(hil.read(path).watts, np.c_[KETTLE, DRYER])


def test_rows_only_while_it_runs_may_be_slower_than_the_mains(table):
    heater = 2000 * (ROW < 12)
    home = hil.read(table(10, mains=BASE + heater, heater=heater * (ROW % 3 == 0)))
    np.testing.assert_array_equal(home.watts[:, 0], heater)


@pytest.mark.parametrize("levels", [(2, 2000), (1000, 2000)])
def test_rows_on_change_hold_beside_a_mains_that_lags(table, levels):
    heater = np.where(ROW % 12 < 6, *levels)
    home = hil.read(table(10, mains=BASE + np.roll(heater, 1), heater=heater * (ROW % 6 == 0)))
    np.testing.assert_array_equal(home.watts[:, 0], heater)


@pytest.mark.parametrize("request_dates", ["", "2025-01-01 00:00:00;2025-01-04 00:00:00;"])
def test_enedis_stamps_an_interval_with_its_end(tmp_path, request_dates):
    ends = np.datetime64("2025-01-01T00:30:00") + np.arange(144) * np.timedelta64(30, "m")
    header = f"Identifiant PRM;{'Date de début;Date de fin;' * bool(request_dates)}Unité;Horodate;Valeur"
    rows = [f"30000000000000;{request_dates}W;{end};{watts}" for end, watts in zip(ends, BASE, strict=True)]
    (tmp_path / "t.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    home = hil.read(tmp_path / "t.csv")
    assert (home.mains.time[0], home.mains.period, home.appliances) == (1_735_689_600, 1800, ())
    np.testing.assert_array_equal(home.mains.watts, BASE)


def test_the_other_quantities_beside_p_are_no_submeters(tmp_path):
    columns = {"f": 60.0, "P": BASE, "Q": BASE // 5, "Qt": ROW, "S": BASE + 9, "fridge": ROW}
    pl.DataFrame({"time": 60 * np.arange(144), **columns}).write_csv(tmp_path / "t.csv")
    assert hil.read(tmp_path / "t.csv", mains=["P"]).appliances == ("fridge",)


def test_a_stop_that_is_logged_late_shows_no_rows_only_while_on(table):
    kettle, heater = np.where(ROW % 12 == 7, 2000, 1), np.where(np.arange(144) // 20 == 4, 900, 1)
    logged = kettle * np.isin(ROW % 12, (7, 10)), heater * (np.diff(heater, prepend=0) != 0)
    home = hil.read(table(10, mains=BASE + kettle + heater, kettle=logged[0], heater=logged[1]))
    np.testing.assert_array_equal(home.watts[:, 1], heater)


def test_steady_loads_hold_beside_one_with_rows_only_while_on(table):
    first = np.isin(np.arange(144), (0, 27, 100))
    rows = {"kettle": KETTLE, "router": first * (8 + ROW / 10), "heater": first * (900 + ROW)}
    home = hil.read(table(10, mains=BASE + KETTLE + 908, **rows))
    np.testing.assert_allclose(home.watts, np.c_[KETTLE, 8 + 0 * ROW, 900 + 0 * ROW], rtol=0.06)


def test_one_days_hours_are_its_times_though_another_column_has_dates(tmp_path):
    rows = [f"2025-01-01,{hour},{BASE[hour]},2025-01-02 03:{hour:02}:00" for hour in range(24)]
    (tmp_path / "t.csv").write_text("\n".join(["date,hour,power_w,last updated", *rows]))
    mains = hil.read(tmp_path / "t.csv").mains
    assert (mains.time[0], mains.period) == (1_735_689_600, 3600)


def test_small_loads_and_low_first_rows_are_0_between_their_runs(table):
    lamp, washer = 7 * (np.arange(144) % 50 < 6), 6 * (ROW == 2) + 500 * np.isin(ROW, (3, 4))
    home = hil.read(table(10, mains=BASE + KETTLE + lamp + washer, kettle=KETTLE, lamp=lamp, washer=washer))
    np.testing.assert_array_equal(home.watts, np.c_[KETTLE, lamp, washer])
