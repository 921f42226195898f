import json
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "my_method.py"


def test_the_example_method_trains_and_disaggregates(hil, tmp_path):
    table, model = tmp_path / "home.csv", tmp_path / "home.model"
    rows = (f"{60 * row},{100 + 2000 * (row % 10 < 3)},{2000 * (row % 10 < 3)}\n" for row in range(400))
    table.write_text("time,mains,heater\n" + "".join(rows))
    trained = hil("train", table, "--plugin", EXAMPLE, "--set", "levels=9", "--split", "25%", "--out", model)
    assert "Held out: the last 100 of 400" in trained.out and "Wrote the Lookup model" in trained.out
    result = json.loads(hil("disaggregate", table, "--model", model, "--plugin", EXAMPLE, "--json").out)
    assert result["method"] == "Lookup" and result["comparison"]["scores"]["overall"]["energy_accuracy"] == 1
    alone = hil("disaggregate", table, "--model", model)
    assert alone.status == 2 and "'Lookup'" in alone.err and "--plugin FILE" in alone.err
