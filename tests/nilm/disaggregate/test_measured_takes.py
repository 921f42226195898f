import numpy as np
import pytest

import hil


@pytest.mark.parametrize("lamp", ["halogen_2", "halogen_2_dimmed"])
def test_a_dimmers_soft_stop_and_other_setting_leave_it_its_own_watts(measured, lamp):
    library = hil.teach(None, {"lamp": measured / f"switching/{lamp}-take1.npz"}).library
    usage = hil.detect(measured / f"switching/{lamp}-take4.npz", library=library).usage
    assert np.abs(usage.other).sum() < 0.1 * usage.watts.sum() and not usage.watts[-3:].any()


def test_a_magnetron_that_was_taught_in_pieces_keeps_its_whole_rise(measured):
    library = hil.teach(None, {"microwave": measured / "labs/starts/Microwave1-0312_1000.npz"}).library
    usage = hil.detect(measured / "labs/starts/Microwave3-0212_1400.npz", library=library).usage
    assert np.abs(usage.other).sum() < 0.05 * usage.watts.sum()
