"""Folders with a subfolder for each appliance."""

import json

import numpy as np
import pytest

from hil.api.detection import detect

TIME = np.arange(16_000) / 4000
VOLTS = 325 * np.sin(100 * np.pi * TIME)


@pytest.mark.parametrize("flags", [[], ["--triggered"]])
def test_a_folder_teaches_and_is_named(hil, tmp_path, flags):
    def save(name, ohms):
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        current = VOLTS / ohms if flags else VOLTS / ohms * (TIME > 1.5)
        np.savez(file, voltage=VOLTS, current=current, rate=4000)

    for name, ohms in {
        "a/heater/1": 50,
        "a/lamp/1": 900,
        "b/Heater/1": 51,
        "b/lamp/1": 910,
        "b/lamp/2": 50,
    }.items():
        save(name, ohms)
    for stray in ("a/heater/README.txt", "a/.DS_Store", "b/lamp/._1.npz"):
        (tmp_path / stray).write_text("text")
    taught = hil("teach", "library.json", "a", *flags)
    assert taught.status == 0 and "README.txt" in taught.out and "Added 2 recordings" in taught.out
    found = detect("b", library="library.json", triggered=bool(flags))
    assert found.appliances == {"Heater": 1, "lamp": 0.5} and len(found.passed_over) == 1
    assert found.to_polars()["named"].to_list() == ["heater", "lamp", "heater"]
    assert "2 of 3 recordings" in found._repr_html_()
    (tmp_path / "b/lamp/3.npz").write_text("damaged")
    shown = hil("detect", "b", "--library", "library.json", *flags)
    assert shown.status == 2 and "3.npz: is damaged" in shown.err
    assert {"lamp/2.npz heater wrong", "lamp 3 33% heater (1), not read (1)"} <= set(shown.rows)
    assert (
        json.loads(hil("detect", "b", "--library", "library.json", "--json", *flags).out)["accuracy"] == 0.5
    )
    assert "give --library" in hil("detect", "b").err
    assert "needs a subfolder" in hil("teach", "library.json", "a/lamp").err


def test_labels_beside_a_recording_are_not_taken_for_one(hil, tmp_path):
    (folder := tmp_path / "a/kettle").mkdir(parents=True)
    (tmp_path / "k.yaml").write_text("appliances: {K: kettle}\nsteps: [{at: 2, turn_on: K}]")
    assert hil("simulate", "k.yaml", "--out", "a/kettle/1.npz").status == 0
    (folder / "1_Labels.csv").write_text("time,direction\n2,on\n")
    taught = hil("teach", "library.json", "a")
    assert taught.status == 0 and "Added 1 recording" in taught.out and "1.npz.labels.csv" in taught.out
    assert hil("detect", "a", "--library", "library.json").status == 0
