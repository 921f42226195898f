"""What the mains tells without submeters: its recurring loads, and whose home it is."""

from itertools import permutations

import numpy as np
import pytest

from hil.formats.meters.reading import read_table
from hil.formats.meters.resampling import resample
from hil.messages import Readings
from hil.nilm.homes.fingerprint import Fingerprint
from hil.nilm.homes.loads import kwh, recurring_loads

HOMES = ["redd-house1", "redd-house2", "ukdale-house2", "refit-house2"]


@pytest.fixture(scope="module")
def homes(measured):
    return {name: read_table(measured / f"homes/{name}.csv.gz").household for name in HOMES}


def test_overlapping_loads_are_told_apart_and_an_inrush_is_no_load():
    time = np.arange(0, 2 * 86400, 6.0)
    fridge = 90.0 * ((time + 2000) % 3600 < 1200) + 700 * ((time + 2000) % 3600 < 6)
    kettle = 2000.0 * ((time + 5030) % 10_500 < 180)
    found = recurring_loads(Readings(time, 6, 60 + fridge + kettle))
    assert [(load.watts, load.duration, load.runs) for load in found] == [
        pytest.approx((2000, 180, 16), rel=0.05),
        pytest.approx((90, 1200, 48), rel=0.05),
    ]


def test_no_run_spans_a_gap():
    time = np.arange(0, 86400, 60.0)
    mains = Readings(time, 60, 50 + 500.0 * (abs(time % 3600 - 1800) < 900))
    assert recurring_loads(mains)
    assert not recurring_loads(mains[np.flatnonzero(abs(time % 3600 - 1800) > 300)])


@pytest.mark.parametrize(
    ("home", "appliance", "watts"),
    [
        ("redd-house1", "fridge", 191),
        ("redd-house2", "fridge", 240),  # this mains is in volt-amperes
        ("ukdale-house2", "kettle", 2900),
        ("refit-house2", "kettle", 2800),
    ],
)
def test_a_measured_fridge_or_kettle_is_found_with_its_energy(homes, home, appliance, watts):
    household = homes[home]
    load = next(load for load in recurring_loads(household.mains) if abs(load.watts / watts - 1) < 0.05)
    metered = household.watts[:, household.appliances.index(appliance)]
    assert load.kwh == pytest.approx(kwh(metered, household.mains.period), rel=0.25)


def test_every_other_measured_home_is_foreign(homes):
    prints = [Fingerprint.of(resample(home, 60).mains) for home in homes.values()]
    assert all(one.is_foreign_to(other) for one, other in permutations(prints, 2))


@pytest.mark.parametrize("name", HOMES)
def test_a_home_is_never_foreign_to_itself(homes, name):
    home = homes[name]
    split = int(0.7 * len(home.mains))
    for watts in (home.mains.watts, home.watts.sum(axis=1)):
        mains = Readings(home.mains.time, home.mains.period, watts)
        learned = Fingerprint.of(mains[:split])
        for days in (0.05, 1, 2, 7, 99):
            rows = int(days * 86400 / mains.period)
            for start in range(split, len(mains), rows)[:20]:
                seen = Fingerprint.of(mains[start : start + rows])
                assert not seen.is_foreign_to(learned)
                assert not seen.is_thousandth_of(learned)
