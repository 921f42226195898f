"""Meters and loggers that misbehave. Each table gives its true energy, or is refused."""

import numpy as np
import polars as pl
import pytest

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
    lost = slice(20, 20 + 480 // before)
    energy, table = read({name: np.delete(cells, lost) for name, cells in columns.items()})
    assert energy == pytest.approx(USED[-1] - used[lost].sum(), rel=0.03) and "1 gap" in table.understood
