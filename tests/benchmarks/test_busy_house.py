from benchmarks.busy_house import busy_house


def test_the_backgrounds_edges_are_scored_too_and_every_label_has_a_confidence():
    table, confidence = busy_house({"none": (), "fridge": ("fridge",)}, seeds=[1], seconds=140)
    alone, beside, small_sensor, sunny = (dict(zip(table.header, row, strict=True)) for row in table.rows)
    assert int(beside["Edges"]) == int(small_sensor["Edges"]) == int(alone["Edges"]) + 1
    assert float(alone["Found and named, %"]) == 100
    assert sunny["Edges"] == alone["Edges"]  # the panels are not scored
    assert float(alone["Worst"]) > 0.95
    assert sum(int(row[1]) for row in confidence.rows) == int(alone["Edges"]) + int(beside["Edges"])
