"""A sweep's paired changes in the terminal."""

import re

import pytest


@pytest.mark.usefixtures("pool_in_process")
def test_paired_changes_fit_eighty_columns_without_a_broken_word(hil):
    varied = "--vary", "sensor.snr_db=10", "--vary", "pipeline.detector=adaptive-wdsdm,cusum"
    rows = hil("sweep", "detector_alone", *varied).rows
    changes = rows[rows.index("10, cusum against adaptive-wdsdm") :]
    assert any(row.startswith("false_alarms 0.00 ") and row.endswith(" worse") for row in changes)


SCRIPT = """
import hil


class Script:
    def __init__(self, rate, *, edges: int = 2, wait: float = 0.05):
        self.times, self.wait = [1, 2][:edges], wait

    def detect(self, frame):
        due = [at for at in self.times if any(frame.cycles.start >= at + self.wait)]
        del self.times[: len(due)]
        return [hil.Edge(at, "on" if at == 1 else "off", 0) for at in due]
"""
SILENT = """
class Silent:
    def __init__(self, stage_watts): ...

    def disaggregate(self, frame): ...
"""
KETTLE = {
    "sensor": {"rate": 2000},
    "appliances": {"K": "kettle"},
    "steps": [{"at": 1, "turn_on": "K"}, {"at": 2, "turn_off": "K"}],
    "expect": {},
}


@pytest.mark.usefixtures("pool_in_process")
def test_a_loss_beside_a_gain_on_five_seeds_asks_for_more(hil, scenario_file, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    varied = "pipeline.detector={name: Script},{name: Script, edges: 1, wait: 0.01}"
    scenario = scenario_file(**KETTLE, pipeline={"identifier": "none"})
    done = hil("sweep", scenario, "--plugin", "script.py", "--vary", varied)
    assert "event_f1 1.000 0.667 -0.333 every seed too few seeds" in done.rows
    assert "beyond chance" not in done.out


@pytest.mark.usefixtures("pool_in_process")
def test_a_metric_that_only_the_baseline_measures_is_listed(hil, scenario_file, tmp_path):
    (tmp_path / "silent.py").write_text(SILENT)
    varied = "pipeline.disaggregator=super-state,none,Silent"
    done = hil("sweep", scenario_file(**KETTLE), "--plugin", "silent.py", "--vary", varied)
    assert done.rows.count("energy_accuracy on 5 seeds unmeasured") == 1
    assert any(re.match(r"energy_accuracy \S+ 0.500 ", row) for row in done.rows)  # no row is all off
