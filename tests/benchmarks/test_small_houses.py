import pytest

import hil
from benchmarks.small_houses import KINDS, UNTAUGHT, House, edge_tally, small_house, small_houses


def test_a_house_is_scored_as_its_run_is():
    scenario = small_house(UNTAUGHT, 1, 150)
    house, result = House.of(scenario).detected().named(), hil.run(scenario)
    tally = edge_tally([house])
    assert (len(tally.matches), len(tally.missed)) == (len(result.matching.matches), result.metrics["missed"])
    accuracies = [max(result.appliances[name]["energy_accuracy"], 0) for name in house.usage.appliances]
    assert [accuracy for accuracy, _ in house.watts()] == pytest.approx(accuracies, abs=0.005)


def test_each_kind_of_house_has_a_row():
    [table] = small_houses(seeds=[1], seconds=130)
    assert [row[0] for row in table.rows] == list(KINDS) and all(
        row[-1].endswith("of 5") for row in table.rows
    )
