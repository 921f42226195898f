import numpy as np
import pytest

import hil


@pytest.mark.parametrize(
    ("taught", "take"), [("", "-take4"), ("_dimmed", "_dimmed-take4"), ("_dimmed", "-take3")]
)
def test_a_dimmers_soft_stop_and_other_setting_leave_it_its_own_watts(measured, taught, take):
    library = hil.teach(None, {"lamp": measured / f"switching/halogen_2{taught}-take1.npz"}).library
    usage = hil.detect(measured / f"switching/halogen_2{take}.npz", library=library).usage
    assert np.abs(usage.other).sum() < 0.1 * usage.watts.sum() and not usage.watts[-3:].any()


def test_a_magnetron_that_was_taught_in_pieces_keeps_its_whole_rise(measured):
    library = hil.teach(None, {"microwave": measured / "labs/starts/Microwave1-0312_1000.npz"}).library
    usage = hil.detect(measured / "labs/starts/Microwave3-0212_1400.npz", library=library).usage
    assert np.abs(usage.other).sum() < 0.05 * usage.watts.sum()


def test_the_published_identifiers_certainty_gives_no_appliance_an_untaught_loads_watts():
    appliances, steps = (
        {"kettle": "kettle", "untaught": "vacuum_cleaner"},
        [{"at": 1, "turn_on": "untaught"}],
    )
    keys = {"unmetered": ["untaught"], "sensor": {"range": 100}, "pipeline": {"identifier": "weighted-knn"}}
    result = hil.run({"appliances": appliances, "steps": steps, "duration": 10, **keys})
    assert result.events[0].appliance == "kettle" and result.energy[0].estimated_watt_hours < 0.1
