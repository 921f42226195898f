import csv

import numpy as np
import pytest
from nptdms import TdmsFile

import hil
from hil.errors import InputError

SUPPLIES = {1: ("L1", "L1"), "split": ("L2", "L1-L2"), 3: ("L3", ["L1", "L2", "L3"])}


@pytest.fixture
def house(scenario_file):
    def write(supply, **changes):
        lamp, boiler = SUPPLIES[supply]
        rated = {"rated_voltage": 460} if supply == "split" else {}
        keys = {
            "duration": 9,
            "mains": {"phases": supply},
            "appliances": {
                "lamp": {"model": "incandescent_bulb", "phase": lamp},
                "boiler": {"model": "kettle", "watts": 3000, "phase": boiler, **rated},
            },
            "steps": [
                {"at": 1.5, "turn_on": "lamp"},
                {"at": 3, "turn_on": "boiler"},
                {"at": 5, "turn_off": "boiler"},
                {"at": 7, "turn_off": "lamp"},
            ],
        }
        return scenario_file(
            **{
                key: more | changes.pop(key, {}) if key == "appliances" else more
                for key, more in keys.items()
            }
            | changes
        )

    return write


def seen(events):
    return [(round(e.time, 6), e.appliance, e.phases, round(e.delta_watts, 3)) for e in events]


@pytest.mark.parametrize("supply", SUPPLIES)
def test_a_replay_and_a_detection_give_the_runs_events_on_every_supply(house, tmp_path, supply):
    path = house(
        supply,
        appliances={
            "car": {"model": "ev_charger", "watts": 1500, "running": True},
            "roof": {"model": "solar_inverter", "running": True, "phase": SUPPLIES[supply][0]},
            "fan": "fan",
        },
        unmetered=["roof", "fan"],
        steps=[
            {"at": 1.5, "turn_on": "boiler"},
            {"at": 3, "turn_on": "fan"},
            {"at": 5, "set": "car", "watts": 700},
            {"at": 7, "turn_on": "lamp"},
        ],
        faults=[
            {"kind": "dropout", "at": 4, "lasts": 0.2},
            {"kind": "clipping", "at": 8, "lasts": 0.2, "amps": 2},
        ],
    )
    run = hil.run(path, out=tmp_path / "run")
    again = hil.run(path, replay=tmp_path / "run")
    assert run.metrics["clipped_samples"] and run.metrics["energy_accuracy"] and len(run.gaps) == 1
    assert (seen(again.events), again.truth, again.gaps) == (seen(run.events), run.truth, run.gaps)
    assert again.metrics == pytest.approx(run.metrics)
    assert [e.phase for e in again.library.examples] == [e.phase for e in run.library.examples]
    found = hil.detect(tmp_path / "run/recording.tdms", library=run.library)
    assert seen(found.events) == seen(run.events) and found.watt_hours["other"] < 0
    names = [channel.name for channel in TdmsFile.read(tmp_path / "run/recording.tdms")["samples"].channels()]
    assert names[-2:] == {1: ["voltage", "current"]}.get(
        supply, [f"{q} {SUPPLIES[supply][0]}" for q in ("voltage", "current")]
    )


@pytest.mark.parametrize("with_lines", [True, False])
def test_labels_teach_each_line_whether_or_not_they_name_it(house, tmp_path, with_lines):
    run = hil.run(house(3), out=tmp_path)
    recording, labels, library = (tmp_path / name for name in ("recording.tdms", "labels.csv", "mine.json"))
    rows = list(csv.reader(labels.read_text().splitlines()))
    assert [row[-1] for row in rows] == ["phases", "L3", "L1+L2+L3", "L1+L2+L3", "L3"]
    labels.write_text("\n".join(",".join(row if with_lines else row[:-1]) for row in rows))
    [taught] = hil.teach(library, recording, truth=labels)
    assert not (taught.unused or taught.unlabelled)
    assert sorted((e.appliance, e.phase) for e in taught.examples) == sorted(
        (e.appliance, e.phase) for e in run.library.examples
    )
    assert hil.detect(recording, library=library, truth=labels).score.metrics["label_accuracy"] == 1


@pytest.mark.parametrize(("cell", "cause"), [("L3", "has no line L3"), ("red", "phases should be lines")])
def test_a_label_on_a_line_that_is_not_there_is_refused(house, tmp_path, cell, cause):
    hil.run(house("split"), out=tmp_path)
    (tmp_path / "mine.csv").write_text(f"time,direction,phases\n1.5,on,l2\n3,on,{cell}\n")
    with pytest.raises(InputError, match=rf"mine\.csv:3: .*{cause}"):
        hil.detect(tmp_path / "recording.tdms", truth=tmp_path / "mine.csv")


def test_the_traces_have_each_line_their_sum_and_loops_from_the_right_line(house, tmp_path):
    faults = [
        {"kind": "dropout", "at": 4, "lasts": 0.2},
        {"kind": "sag", "at": 7.6, "lasts": 0.5, "depth": 1, "phase": "L2"},
    ]
    traces = hil.run(house(3, faults=faults), out=tmp_path).traces
    assert [traces.lines[line].high[200] > 30 for line in ("L1", "L2", "L3")] == [False, False, True]
    assert traces.power.high[450] == pytest.approx(sum(line.high[450] for line in traces.lines.values()))
    assert np.nanmin(traces.power.low[320:480]) > 2800  # no dip beside the gap
    assert np.isnan(traces.power.high[410]) and np.isfinite(traces.power.high[770:800]).all()
    added = {loop.event.appliance: (loop.voltage[1] * loop.current[1]).real for loop in traces.loops}
    assert added["boiler"] == pytest.approx(1000, rel=0.1) and added["lamp"] > 30


@pytest.mark.parametrize("file", ["run/recording.tdms", "unmarked.npz"])
@pytest.mark.parametrize("phase", ["L1", "L2"])
def test_legs_that_are_added_up_get_their_clipped_crests_back(tmp_path, phase, file):
    single = {"appliances": {"K": "kettle"}, "steps": [{"at": 1.5, "turn_on": "K"}], "duration": 3}
    whole = hil.run(single)
    split = {"mains.phases": "split", "appliances.K.phase": phase, "sensor.range": 9}  # of 12 A
    hil.run(single, set=split, out=tmp_path / "run")
    hil.simulate(single, set=split, out=tmp_path / "unmarked.npz")
    found = hil.detect(tmp_path / file, library=whole.library)
    assert found.phases == ("L1",) and [event.appliance for event in found.events] == ["K"]
    assert found.events[0].delta_watts == pytest.approx(whole.events[0].delta_watts, rel=0.03)
