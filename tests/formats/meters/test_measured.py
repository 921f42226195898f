import numpy as np
import pytest

from hil.errors import InputError
from hil.formats.meters.layout import TableLayout
from hil.formats.meters.reading import is_table, read_table
from hil.messages import Readings
from hil.nilm.homes.loads import kwh, recurring_loads
from hil.nilm.homes.switchings import base_load

pytestmark = pytest.mark.usefixtures("flags")


def test_a_measured_home_keeps_each_row_as_it_is(measured):
    path = measured / "homes/refit-house2.csv.gz"
    home = read_table(path).household
    rows = np.column_stack([home.mains.time, home.mains.watts, home.watts])
    np.testing.assert_array_equal(rows, np.loadtxt(path, delimiter=",", skiprows=1))


def test_nilmtk_holds_the_same_values_as_the_folder_it_came_from(measured):
    stored = read_table(measured / "formats/nilmtk/ukdale-house1-1h.h5").household
    folder = read_table(
        measured / "formats/ukdale/house_1", TableLayout(appliances=stored.appliances)
    ).household
    assert {"fridge", "kettle"} < set(stored.appliances)
    np.testing.assert_array_equal(stored.mains.watts, folder.mains.watts)
    np.testing.assert_array_equal(stored.watts, folder.watts)


def test_one_of_several_nilmtk_buildings_is_chosen_by_name(measured, tmp_path):
    h5py = pytest.importorskip("h5py")
    sample, path = measured / "formats/nilmtk/ukdale-house1-1h.h5", tmp_path / "two.h5"
    first = read_table(sample).household
    path.write_bytes(sample.read_bytes())
    with h5py.File(path, "r+") as file:
        file.copy("building1", "building2")
        del file["building2/elec/meter10"]
    with pytest.raises(InputError, match="--mains: building1, building2"):
        read_table(path)
    second = read_table(path, TableLayout(mains=("building2",))).household
    assert set(first.appliances) - set(second.appliances) == {"kettle"}
    np.testing.assert_array_equal(second.mains.watts, first.mains.watts)


def test_the_loads_of_a_busy_home_hold_no_more_energy_than_its_mains(measured):
    watts = read_table(measured / "homes/ukdale-house2.csv.gz").household.mains.watts[:50_000]
    mains = Readings(6.0 * np.arange(len(watts)), 6.0, watts)  # ten times as busy
    assert sum(load.kwh for load in recurring_loads(mains)) < kwh(watts - base_load(mains), 6.0)


def test_refit_has_mains_and_nine_appliances(measured):
    home = read_table(measured / "formats/refit/House_2.csv").household
    assert (home.mains.period, len(home.appliances)) == (7, 9)


def test_a_shelly_export_gives_mean_watts(measured):
    mains = read_table(measured / "formats/shelly/em_data_phaseA.csv").household.mains
    assert mains.watts[mains.time == 1_736_553_600] == pytest.approx([30.7 * 6])


def test_the_dip_in_a_home_assistant_counter_makes_no_energy(measured):
    path = measured / "formats/home-assistant/history.csv"
    mains = read_table(path, TableLayout(unit="kWh-counter")).household.mains
    assert mains.watts.sum() / 1000 == pytest.approx(6773.037 - 5051.030, abs=0.1)


def test_no_instruments_export_is_a_table(measured):
    paths = [*measured.glob("formats/oscilloscope/*"), *measured.glob("formats/power-analyser/*")]
    assert paths
    assert not [path for path in paths if is_table(path)]
