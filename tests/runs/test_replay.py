import json
import subprocess
import time
from dataclasses import replace

import numpy as np
import pytest
from nptdms import TdmsFile

import hil
from hil.errors import RigError
from hil.formats.waveforms.channels import RecordingLayout
from hil.formats.waveforms.reading import open_recording
from hil.formats.waveforms.runs import read_run, write_recording
from hil.messages import Block, Calibration, Gap, Usage
from hil.report.folder import keep
from hil.report.records import event_record
from hil.runs.play import play
from hil.runs.testbed import Testbed
from tests.standin import STEPPED_HIL, StandIn

CALIBRATION = Calibration(2500.0, {"device": "Dev1", "current": {"channel": "ai1", "scale": 10}})


def as_a_rig(scenario, folder, after=lambda message: None, skip=()):
    """Keeps a simulated run as a rig's is kept."""

    def playing(record):
        def recording(message):
            if not isinstance(message, skip):
                record(message)
            after(message)

        record(CALIBRATION)
        return play(scenario, record=recording, testbed=Testbed(scenario, block_size=250))

    return keep(folder, scenario.header(), playing)


@pytest.fixture
def scenario(scenario_file):
    return hil.load(scenario_file())[0]


@pytest.mark.parametrize("source", ["run", "run/recording.tdms"])
def test_a_replay_gives_the_runs_events_and_metrics(scenario, tmp_path, source):
    first = hil.run(scenario, out=tmp_path / "run")
    (tmp_path / "run/library.json").unlink()
    again = hil.run(scenario, replay=tmp_path / source)
    assert (again.verdict, again.truth) == ("pass", first.truth)
    assert first.metrics["energy_accuracy"] > 0.9
    assert again.metrics == pytest.approx(first.metrics, abs=1e-9)
    for event, original in zip(again.events, first.events, strict=True):
        ours, theirs = event_record(event), event_record(original)
        assert ours.pop("phases") == theirs.pop("phases")
        assert ours == pytest.approx(theirs, abs=1e-9)


def test_a_replay_takes_the_scenarios_pipeline_and_its_copy_replays_too(scenario_file, tmp_path):
    hil.run(scenario_file(), out=tmp_path / "run")
    blind = hil.run(
        scenario_file(), replay=tmp_path / "run", set={"pipeline.detector": "none"}, out=tmp_path / "copy"
    )
    assert (blind.verdict, blind.metrics["missed"]) == ("fail", 3)
    assert hil.run(scenario_file(), replay=tmp_path / "copy").verdict == "pass"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"steps": [{"at": 2, "turn_on": "IB"}]}, "other steps"),
        ({"duration": 9}, "for 6 s, not 9 s"),
        ({"appliances": {"IB": "fan", "HD": "fan", "FAN": "fan"}}, "the appliances HD, IB"),
    ],
)
def test_another_scenarios_recording_is_refused(scenario, scenario_file, tmp_path, changes, cause):
    hil.run(scenario, out=tmp_path / "run")
    with pytest.raises(hil.InputError, match=f"not a recording of this scenario.*{cause}"):
        hil.run(scenario_file(**changes), replay=tmp_path / "run")


def test_other_stage_times_are_other_steps(scenario_file, tmp_path):
    file = scenario_file(appliances={"M": "microwave"}, steps=[{"at": 1, "turn_on": "M", "stages": [2]}])
    hil.run(file, out=tmp_path / "run")
    with pytest.raises(hil.InputError, match="other steps"):
        hil.run(file, replay=tmp_path / "run", set={"steps.0.stages": [3]})


def test_another_model_is_noted(scenario_file, tmp_path):
    def noted(**changes):
        notes = hil.run(scenario_file(), replay=tmp_path / "run", set=changes).notes
        return any("another model, `watts` or `phase` for HD;" in note for note in notes)

    hil.run(scenario_file(), out=tmp_path / "run")
    assert noted(**{"appliances.HD": "led_lamp"})
    assert noted(**{"appliances.HD.watts": 100})
    assert not noted(**{"appliances.HD.group": "dryers"})


@pytest.mark.parametrize("step", [{"random": {"until": 12}}, {"turn_on": "IB"}])
def test_a_rigs_recording_replays_though_a_refitted_model_moves_the_schedule(tmp_path, step):
    keys = {"sensor": {"rate": 2500}, "steps": [{"at": 1, **step}]}
    first = as_a_rig(hil.load(keys | {"appliances": {"IB": "incandescent_bulb"}})[0], tmp_path / "run")
    again = hil.run(keys | {"appliances": {"IB": "fan"}}, replay=tmp_path / "run")
    assert (again.truth, again.duration) == (first.truth, first.duration)


def test_the_first_releases_recording_of_a_random_step_replays(tmp_path):
    keys = {"appliances": {"F": "fridge", "K": "kettle"}, "steps": [{"at": 1, "random": {"until": 16}}]}
    [scenario] = hil.load(keys, seed=17, set={"sensor.rate": 1000})
    header = replace(scenario.header(), steps="dd2c0b5a5ba35fd2", models=None)  # as 22aeb12 wrote it
    keep(tmp_path / "run", header, lambda record: play(scenario, record=record))
    assert hil.run(scenario, replay=tmp_path / "run").verdict == "pass"
    with pytest.raises(hil.InputError, match="other steps"):
        hil.run(keys, seed=17, set={"steps.0.at": 2}, replay=tmp_path / "run")


def test_a_replay_into_its_own_folder_leaves_the_recording_as_it_is(scenario_file, tmp_path):
    out, labels = tmp_path / "run", tmp_path / "mine.csv"
    hil.run(scenario_file(), out=out)
    recorded = (out / "recording.tdms").read_bytes()
    labels.write_text("time,direction,appliance\n3,on,HD\n")
    (tmp_path / "link.tdms").symlink_to(out / "recording.tdms")
    for options in (
        {"replay": out, "set": {"unmetered": ["HD"]}},
        {"replay": tmp_path / "link.tdms", "truth": labels},
    ):
        hil.run(scenario_file(), out=out, **options)
        assert (out / "recording.tdms").read_bytes() == recorded
        assert len(json.loads((out / "result.json").read_text())["truth"]) == 1


def test_no_output_replaces_the_labels_that_were_read(scenario, tmp_path):
    out, clip = tmp_path / "run", tmp_path / "clip.npz"
    hil.run(scenario, out=out)
    recording = out / "recording.tdms"
    with pytest.raises(hil.InputError, match="would replace the truth itself"):
        hil.run(scenario, replay=recording, truth=out / "labels.csv", out=out)
    labels = (out / "labels.csv").rename(f"{clip}.labels.csv")
    with pytest.raises(hil.InputError, match="would replace the truth itself"):
        hil.detect(recording, truth=labels, start=2, save=clip)


def test_a_folder_may_be_replayed_against_other_labels(scenario, tmp_path):
    first = hil.run(scenario, out=tmp_path / "run")
    again = hil.run(scenario, replay=tmp_path / "run", truth=tmp_path / "run/labels.csv")
    assert (len(again.events), again.metrics["missed"]) == (len(first.events), 0)


def test_a_recording_without_truth_is_refused(scenario, tmp_path):
    np.savez(tmp_path / "scope.npz", voltage=np.ones(9), current=np.ones(9), rate=5000)
    with pytest.raises(hil.InputError, match="holds no truth"):
        hil.run(scenario, replay=tmp_path / "scope.npz")


def test_missing_reference_watts_fail_an_expectation_on_energy(scenario_file, tmp_path):
    [scenario] = hil.load(scenario_file(expect={"energy_accuracy": {"min": 0.5}}))
    assert as_a_rig(scenario, tmp_path / "run", skip=Usage).verdict == "pass"
    again = hil.run(scenario, replay=tmp_path / "run")
    assert (again.verdict, again.metrics["energy_accuracy"]) == ("fail", None)


def test_the_read_back_rate_and_the_calibration_are_recorded(tmp_path):
    with write_recording(tmp_path / "r.tdms", 6000) as record:
        record(Calibration(6000.24, {"device": "Dev1"}))
        record(Block(0, np.ones(600), np.ones(600)))
        record(Gap(600, 700, "overrun"))
    with open_recording(tmp_path / "r.tdms", RecordingLayout()) as recording:
        assert (recording.rate, list(recording.blocks)[1]) == (6000.24, Gap(600, 700, "overrun"))
    stated = json.loads(TdmsFile.read(tmp_path / "r.tdms").properties["hil_calibration"])
    assert stated == {"rate": 6000.24, "settings": {"device": "Dev1"}}


def test_no_kind_of_run_overwrites_a_rigs_folder(scenario, scenario_file, tmp_path):
    out = tmp_path / "run"
    as_a_rig(scenario, out)
    before = {path: path.read_bytes() for path in out.iterdir()}
    meter = scenario_file("meter.yaml", sensor={"period": 1}, expect={}, duration=60)
    for run in (
        lambda: hil.run(scenario, out=out),
        lambda: hil.run(scenario, out=out, replay=out),
        lambda: hil.run(meter, out=out),
        lambda: keep(out, scenario.header(), lambda record: pytest.fail("it would have switched")),
    ):
        with pytest.raises(hil.InputError, match="never overwritten"):
            run()
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_a_refused_rig_run_leaves_nothing(scenario, tmp_path):
    def refuse(record):
        record(CALIBRATION)
        raise RigError("a plug is silent")

    with pytest.raises(RigError):
        keep(tmp_path / "run", scenario.header(), refuse)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("failure", [RigError("the DAQ was lost"), SystemExit(143)])
def test_a_rig_run_that_breaks_keeps_its_recording_and_no_older_result(scenario, tmp_path, failure):
    def break_off(record):
        record(CALIBRATION)
        for number in range(12):
            record(Block(250 * number, np.ones(250), np.ones(250)))
        raise failure

    hil.run(scenario, out=tmp_path / "run")
    with pytest.raises(type(failure)):
        keep(tmp_path / "run", scenario.header(), break_off)
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["recording.tdms"]
    assert "cut short: it holds 1.2 s of 6 s" in hil.run(scenario, replay=tmp_path / "run").error


def test_a_run_that_ended_in_an_error_replays_as_one(scenario, tmp_path):
    def lose(message):
        if isinstance(message, Block) and message.stop > 12_000:
            raise RigError("the DAQ was lost")

    assert as_a_rig(scenario, tmp_path / "run", lose).verdict == "error"
    again = hil.run(scenario, replay=tmp_path / "run")
    assert (again.verdict, again.metrics["missed"]) == ("error", None)
    assert "the DAQ was lost" in again.error


def test_a_file_cut_at_any_byte_opens_and_never_passes(scenario, tmp_path):
    as_a_rig(scenario, tmp_path / "run")
    whole, cut = (tmp_path / "run/recording.tdms").read_bytes(), tmp_path / "cut.tdms"
    for length in np.linspace(len(whole) * 0.7, len(whole) - 1, 8).astype(int):
        cut.write_bytes(whole[:length])
        assert "cut short" in hil.run(scenario, replay=cut).error


@pytest.fixture
def bench(tmp_path):
    with StandIn({"HD": "hair_dryer"}, {"port0/line0": "HD"}, stepped=True) as device:
        appliances = {"HD": {"line": "port0/line0"}, "IB": "simulated"}
        (tmp_path / "rig.yaml").write_text(
            json.dumps({"daq": device.daq_settings(), "appliances": appliances})
        )
        yield device


def test_a_rigs_run_replays_to_the_same_figures(scenario, bench, tmp_path):
    library = hil.run(scenario).library
    first = hil.run(scenario, rig=tmp_path / "rig.yaml", library=library, out=tmp_path / "run")
    again = hil.run(scenario, replay=tmp_path / "run")
    unpaced = {name: None if name.startswith("wall_") else value for name, value in first.metrics.items()}
    assert first.metrics["energy_accuracy"] > 0.5
    assert (again.truth, again.metrics) == (first.truth, pytest.approx(unpaced, abs=1e-9))


def test_a_killed_rig_run_leaves_its_samples_truth_and_library(scenario, scenario_file, bench, tmp_path):
    hil.run(scenario, out=tmp_path / "taught")
    long = scenario_file(duration=3600)
    options = ["--rig", "rig.yaml", "--library", "taught/library.json", "--out", "run"]
    command = [*STEPPED_HIL, "run", long, *options]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        recording = tmp_path / "run/recording.tdms"
        try:
            while process.poll() is None and not (recording.exists() and read_run(recording).truth[2:]):
                time.sleep(0.1)
        finally:
            process.kill()
    assert read_run(recording).calibration.settings["current"]["scale"] == 10
    again = hil.run(long, replay=recording)
    assert (again.verdict, again.library.appliances) == ("error", ("HD", "IB"))
    assert [event.appliance for event in again.events[:2]] == ["IB", "HD"]


def test_a_rigs_recording_is_never_a_second_behind_on_disk(scenario, tmp_path):
    behind = []

    def look(message):
        if isinstance(message, Block):
            with open_recording(tmp_path / "run/recording.tdms", RecordingLayout()) as recording:
                behind.append(message.stop / 2500 - recording.duration)

    as_a_rig(scenario, tmp_path / "run", look)
    assert len(behind) == 60
    assert max(behind) <= 0.5


def test_a_replay_with_other_unmetered_appliances_says_how_it_differs(tmp_path):
    keys = {"appliances": {"fan": "fan", "kettle": "kettle"}, "steps": [{"at": 1, "turn_on": "fan"}]}
    hil.run(keys | {"unmetered": ["fan"]}, out=tmp_path / "run")
    notes = " ".join(hil.run(keys | {"unmetered": ["kettle"]}, replay=tmp_path / "run").notes)
    assert "Its library knows kettle" in notes and "no true watts of fan" in notes


def test_a_replayed_span_lists_no_event_outside_it(tmp_path):
    steps = [{"at": at, way: "fan"} for at, way in ((1, "turn_on"), (3, "turn_off"), (5, "turn_on"))]
    keys = {"appliances": {"fan": "fan"}, "steps": steps, "pipeline": {"identifier": "none"}}
    hil.run(keys, out=tmp_path / "run")
    [event] = hil.run(keys, replay=tmp_path / "run", start=1.05, stop=4.95).events
    assert event.direction == "off"
