"""What a user gives to a run is used or refused, and never dropped."""

import pytest

import hil
from hil.scenario.writing import scenario_text


def test_a_written_scenario_keeps_its_rehearsals(scenario_file, tmp_path):
    [scenario] = hil.load(scenario_file(), set={"rehearsals": 3})
    (path := tmp_path / "again.yaml").write_text(scenario_text(scenario))
    assert hil.load(path)[0].settings.rehearsals == 3


def test_a_replay_refuses_labels_that_are_all_of_other_files(scenario_file, tmp_path):
    hil.simulate(scenario := scenario_file(), out=(recording := tmp_path / "bus.npz"))
    (truth := tmp_path / "other.csv").write_text("file,time,direction\nelse.npz,1,on\n")
    with pytest.raises(hil.InputError, match="no row's `file` is"):
        hil.run(scenario, replay=recording, truth=truth)
