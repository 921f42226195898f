import gzip
import json
from pathlib import Path

import numpy as np
import pytest

DETECT = ("detect", "kept/recording.tdms", "--library", "kept/library.json")


@pytest.fixture(autouse=True)
def played(hil, scenario_file):
    faults = [{"kind": "dropout", "at": 5.02, "lasts": 0.26}]
    return json.loads(hil("run", scenario_file(faults=faults), "--out", "kept", "--json").out)


def test_the_rows_and_the_energy_are_the_runs(hil, played):
    found = json.loads(hil(*DETECT, "--out", "watts.csv", "--json").out)
    rows = np.genfromtxt("watts.csv", delimiter=",", names=True)
    assert rows.dtype.names == ("time", "HD", "IB", "other")
    assert rows["time"] == pytest.approx(np.arange(60) / 10)
    assert rows["time"][np.isnan(rows["IB"])][:3] == pytest.approx([5, 5.1, 5.2])
    energy = {each["appliance"]: each["estimated_watt_hours"] for each in found["energy"]}
    assert energy == pytest.approx({name: np.nansum(rows[name]) / 36_000 for name in energy}, abs=1e-5)
    for each in played["energy"][:2]:
        assert energy[each["appliance"]] == pytest.approx(each["estimated_watt_hours"], rel=1e-3)
    assert f"HD {energy['HD']:.3f}" in hil(*DETECT, "--out", "watts.csv.gz").rows
    assert gzip.decompress(Path("watts.csv.gz").read_bytes()) == Path("watts.csv").read_bytes()


def test_only_an_earlier_output_is_replaced_and_only_by_a_whole_one(hil):
    assert [hil(*DETECT, "--out", "watts.csv").status for _ in range(2)] == [0, 0]
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for words, cause in [
        ((*DETECT, "--out", "kept/labels.csv"), "exists and is not"),
        ((*DETECT, "--out", DETECT[1]), "the recording itself"),
        ((*DETECT, DETECT[1], "--out", "watts.csv"), "one file"),
        ((*DETECT[:2], "--out", "watts.csv"), "only with --library"),
        ((*DETECT, "--out", "watts.csv", "--voltage-scale", 0.01), "no mains voltage"),
    ]:
        done = hil(*words)
        assert done.status == 2 and cause in done.err
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_an_appliance_named_other_keeps_its_own_energy(hil, played):
    Path("mine.json").write_text(Path("kept/library.json").read_text().replace('"HD"', '"other"'))
    found = json.loads(hil(*DETECT[:3], "mine.json", "--out", "watts.csv", "--json").out)
    energy = {each["appliance"]: each["estimated_watt_hours"] for each in found["energy"]}
    [dryer] = [each["estimated_watt_hours"] for each in played["energy"] if each["appliance"] == "HD"]
    assert energy["other (appliance)"] == pytest.approx(dryer, rel=1e-3) and energy["other"] < dryer / 10
    assert Path("watts.csv").read_text().startswith("time,IB,other (appliance),other\n")
