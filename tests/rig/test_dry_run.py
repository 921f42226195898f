"""The virtual bench, as users meet it."""

import json
import math
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pytest
from nptdms import TdmsFile

import hil
from hil.formats.waveforms.runs import write_recording
from hil.messages import Block, Calibration
from hil.rig.guard import guarded
from hil.rig.lock import holding
from hil.rig.markers import Markers
from hil.rig.virtual.bench import Bench
from hil.rig.virtual.devices import VirtualDevices
from hil.rig.wiring import read_rig
from hil.runs.dry import usual_room

ROOT = Path(__file__).parents[2]
LINE, PLUG = {"line": "port0/line0"}, {"tasmota": "bulb"}
WITHOUT_DRIVERS = """
import sys
sys.modules.update(nidaqmx=None, grpc=None)
from hil.__main__ import main
main()
"""


def command(*words):
    program = [sys.executable, "-c", WITHOUT_DRIVERS, *map(str, words)]
    return subprocess.run(program, capture_output=True, text=True, stdin=subprocess.DEVNULL, cwd=ROOT)


def bulb(*times, **changes):
    steps = [{"at": at, "turn_off" if n % 2 else "turn_on": "IB"} for n, at in enumerate(times or (2, 5))]
    keys = {"appliances": {"IB": "incandescent_bulb"}, "steps": steps, "duration": steps[-1]["at"] + 2}
    expect = {"missed": {"max": 0}, "false_alarms": {"max": 0}}
    return keys | {"sensor": {"rate": 2500}, "pipeline": {"identifier": "none"}, "expect": expect} | changes


@pytest.fixture
def rig(tmp_path):
    def write(wiring=LINE, lines=1, others=None, **current):
        voltages = [{"channel": f"ai{2 * n}", "scale": 100} for n in range(lines)]
        currents = [{"channel": f"ai{2 * n + 1}", "scale": 10} | current for n in range(lines)]
        daq = {"device": tmp_path.name, "voltage": voltages, "current": currents}
        keys = {"daq": daq, "mqtt": {"host": "127.0.0.1"}, "appliances": {"IB": wiring} | (others or {})}
        (tmp_path / "rig.yaml").write_text(json.dumps(keys))
        return tmp_path / "rig.yaml"

    return write


def test_the_readmes_rig_example_runs_with_no_hardware():
    lines = re.findall(r"^hil (.*examples/rig\.yaml.*)", (ROOT / "README.md").read_text("utf-8"), re.M)
    with ThreadPoolExecutor() as threads:
        check, run, monitor = threads.map(lambda line: command(*shlex.split(line, comments=True)), lines)
    for done in (check, run, monitor):
        assert (done.returncode, done.stderr) == (0, "") and "DRY RUN" in done.stdout, done
    assert re.search(r"HD +line +yes +\d{3}\.\d W", check.stdout)
    assert "7 of 7 expectations met" in run.stdout
    assert re.search(r"0:00:02\.\d  on ", monitor.stdout)


@pytest.mark.parametrize(
    ("wiring", "delay", "warning"),
    [
        (LINE, 0.03, ""),
        (LINE | {"delay": 0.8}, 0.8, ""),
        (PLUG, 0.5, ""),
        ({"shelly": "bulb"}, 0.5, ""),
        ({"topic": {"command": "bulb/set"}}, 0.5, "IB cannot confirm that it is off"),
        ("manual", 3, "IB stays on if this process is killed: it is switched by hand"),
    ],
)
def test_each_kind_of_switch_moves_within_its_delay_and_its_window(wiring, delay, warning, rig, capfd):
    result = hil.run(bulb(2, 8, duration=13), rig=rig(wiring), dry_run=True)
    assert (result.verdict, result.rig.commands, result.rig.unverified_commands) == ("pass", 2, 0)
    for at, edge, event in zip((2, 8), result.truth, result.events, strict=True):
        assert at + delay / 10 - 0.02 < event.time < at + delay + 0.02
        assert edge.earliest - 0.02 < event.time < edge.latest + 0.02
    said = capfd.readouterr().err
    assert warning in said and bool(said) == bool(warning) and ">>>" not in said


def test_a_seed_gives_one_result_however_slow_the_analysis_is(rig):
    class Slow(hil.Sink):
        def on_frame(self, frame):
            time.sleep(0.02)

    def play(seed, *sinks):
        result = hil.run(bulb(pipeline={}), seed=seed, rig=rig(), dry_run=True, sinks=sinks)
        return result.signal, list(result.truth), result.metrics, result.rig

    assert play(1) == play(1, Slow())
    assert play(1)[1] != play(2)[1]


def test_only_a_paced_run_takes_its_time_and_measures_wall_latency(rig):
    scenario, began = bulb(1, duration=1.5), time.monotonic()
    paced = hil.run(scenario, rig=rig(), dry_run=True, realtime=True)
    assert time.monotonic() - began > 1.5 and paced.rig.buffering_max is not None
    assert hil.run(scenario, rig=rig(), dry_run=True).rig.buffering_max is None


def test_min_off_and_max_on_hold_on_the_virtual_clock(rig, capfd):
    path = rig(LINE | {"min_off": 200, "max_on": 3})
    result = hil.run(bulb(), rig=path, dry_run=True)
    assert "Waiting 198 s for the min_off of IB" in capfd.readouterr().err
    hil.check_rig(rig(LINE | {"min_off": 8, "max_on": 4}), switch="IB", dry_run=True)
    assert "Waiting 8 s for the min_off of IB" in capfd.readouterr().err
    path = rig(LINE | {"min_off": 200, "max_on": 3})
    assert 4.85 < result.truth[1].latest < 4.95
    with pytest.raises(hil.InputError, match="longer than its max_on"):
        hil.run(bulb(2, 6), rig=path, dry_run=True)
    devices = VirtualDevices(read_rig(path), usual_room(read_rig(path)))
    limit = r"\[DRY RUN\] IB was still on at its time limit of 3 s"
    with pytest.raises(hil.RigError, match=limit), guarded(devices, devices.switches()) as interlock:
        devices.clock.sleep(200)
        interlock.turn_on("IB", 60)
        devices.clock.sleep(10)
    on, off = devices.bench.room.timelines["IB"].changes
    assert off.at - on.at == pytest.approx(3, abs=0.1)


def test_a_tasmota_is_switched_off_before_its_auto_off_which_rounds_down(rig):
    result = hil.run(bulb(1, 12.9), rig=rig(PLUG | {"max_on": 11.9}), dry_run=True)
    assert result.truth[1].latest < 1 + 11.1


def test_every_one_of_many_switchings_is_played_and_each_start_differs(rig):
    result = hil.run(bulb(*range(2, 82, 2)), rig=rig(), dry_run=True)
    assert (result.verdict, result.rig.commands, result.rig.unverified_commands) == ("pass", 40, 0)
    assert len({event.delta_watts for event in result.events}) == 40


def test_scales_ranges_and_lines_are_the_files(rig):
    narrow = hil.run(bulb(), rig=rig(range=0.02), dry_run=True)
    assert narrow.rig.clipped_samples > 3000
    assert "the current clips" in hil.check_rig(rig(range=0.02), switch="IB", dry_run=True).problems[0]
    on_l2 = bulb(mains={"phases": 3}, appliances={"IB": {"model": "incandescent_bulb", "phase": "L2"}})
    turned = hil.run(on_l2, rig=rig(lines=3, scale=-10), dry_run=True)
    assert (turned.verdict, turned.events[0].phases, turned.rig.clipped_samples) == ("pass", ("L2",), 0)
    for lines, volts in ((2, 120), (3, 230)):
        found = hil.check_rig(rig(lines=lines), dry_run=True)
        assert [each.volts for each in found.phases.values()] == pytest.approx([volts] * lines, rel=0.02)
        assert found.dry_run and not found.problems


def test_a_generator_that_is_always_on_the_bench_exports(rig):
    roof = {"model": "solar_inverter", "running": True}
    scenario = bulb(
        appliances={"IB": "incandescent_bulb", "roof": roof}, unmetered=["roof"], time_of_day="12:00"
    )
    watts = []

    class Watts(hil.Sink):
        def on_frame(self, frame):
            watts.extend(frame.cycles.watts)

    assert hil.run(scenario, rig=rig(), dry_run=True, sinks=[Watts()]).error is None
    assert max(watts) < -100


@pytest.mark.parametrize(
    ("wiring", "fail", "error", "alarm"),
    [
        (LINE, "stuck", "switched on at 2.0 s, but the current did not change", None),
        (LINE, "stuck:IB@3", "switched off at 5.0 s, but the current did not change", "IB MAY BE STUCK ON"),
        (LINE, "welded", "switched off at 5.0 s", "IB MAY BE STUCK ON"),
        (LINE, "blown:IB@6", "switched on at 8.0 s, but the current did not change", None),
        (LINE, "reversed", "a probe is reversed", None),
        (LINE, "lost@3", "the DAQ was lost", "NOT CONFIRMED OFF: IB"),
        (PLUG, "lost@3", "the DAQ was lost", None),
        (PLUG, "lost:IB@3", "does not confirm off on cmnd/bulb/POWER", "NOT CONFIRMED OFF: IB"),
        (PLUG, "lost:IB@9", "the plug is silent", "NOT CONFIRMED OFF: IB"),
    ],
)
def test_each_failure_gives_its_alarm_marked_as_dry(wiring, fail, error, alarm, rig):
    result = hil.run(bulb(2, 5, 8, 20), rig=rig(wiring), dry_run=True, fail=fail)
    assert result.verdict == "error" and error in result.error and result.rig.dry_run
    assert alarm in result.error if alarm else "CUT THE POWER" not in result.error
    assert all(line.count("[DRY RUN]") == 1 for line in result.error.split("\n"))
    assert result.error.count(error) == 1 and result.error.count("does not answer") < 2


def test_a_failures_time_counts_from_the_run_and_not_its_rehearsal(rig):
    scenario = bulb(pipeline={})
    result = hil.run(scenario, rig=rig(), dry_run=True, fail=["overrun@3.3", "overrun@6"])
    assert [(gap.start / 2500, gap.stop / 2500) for gap in result.gaps] == [(3.3, 3.5), (6, 6.2)]
    assert not any("rehearsal of" in note for note in result.notes)
    assert "in the rehearsal of IB" in hil.run(scenario, rig=rig(), dry_run=True, fail="blown").error
    assert len(hil.run(scenario, rig=rig(), dry_run=True, fail="lost@4").events) == 1


def test_a_check_finds_the_failures(rig):
    for fail, problem in {
        "reversed": "clamp is reversed",
        "blown": "drew nothing",
        "lost:IB": "silent",
    }.items():
        assert problem in hil.check_rig(rig(PLUG), switch="IB", dry_run=True, fail=fail).problems[0]
    with pytest.raises(hil.RigError, match=r"\[DRY RUN\] the DAQ was lost"):
        hil.check_rig(rig(), dry_run=True, fail="lost")
    for name in ("IB", "MC", "FAN", "ev_charger", "induction_hob"):
        with pytest.raises(hil.RigError, match=rf"\[DRY RUN\] {name} MAY BE STUCK ON"):
            hil.check_rig(
                rig(others={"IB": "simulated", name: LINE}), switch=name, dry_run=True, fail=f"welded:{name}"
            )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fail": "stuk"}, "did you mean 'stuck'"),
        ({"fail": "stuck@-1"}, "should be KIND"),
        ({"fail": "stuck:IB@soon"}, "0 or more seconds"),
        ({"fail": "stuck:TV"}, "unknown appliance 'TV'"),
        ({"fail": "stuck:LED"}, "LED is simulated"),
        ({"fail": "stuck:PC"}, "PC has no part"),
        ({"fail": "lost:IB"}, "IB is on no plug"),
        ({"fail": "overrun:IB"}, "name no appliance"),
        ({"fail": "reversed:L2"}, "this rig has L1"),
        ({"fail": "stuck", "dry_run": False}, "`fail` goes only with `dry_run`"),
        ({"rig": None}, "`dry_run` goes only with `rig`"),
        ({"mqtt": "bench"}, "leaves the rig's broker alone"),
    ],
)
def test_bad_options_are_refused(options, message, rig):
    path = rig(others={"LED": "simulated", "PC": "manual"})
    with pytest.raises(hil.InputError, match=message):
        hil.run(bulb(), **{"rig": path, "dry_run": True} | options)


def test_it_runs_beside_a_real_run_and_leaves_its_markers_alone(rig, tmp_path):
    settings = read_rig(path := rig(others={"HD": {"line": "port0/line1"}}))
    markers = Markers(settings, ["IB", "HD"])
    markers.mark(["HD"])
    with holding(settings):
        assert hil.run(bulb(), rig=path, dry_run=True).verdict == "pass"
        assert "NOT CONFIRMED OFF" in hil.run(bulb(), rig=path, dry_run=True, fail="lost").error
        assert hil.check_rig(path, switch="IB", dry_run=True).warnings == ()
    assert markers.marked() == ["HD"]


def test_all_that_is_kept_says_that_it_is_dry(rig, tmp_path):
    (scenario := tmp_path / "bulb.yaml").write_text(json.dumps(bulb()))
    out, junit = tmp_path / "run", tmp_path / "junit.xml"
    done = command(
        "run", scenario, "--rig", rig("manual"), "--dry-run", "--json", "--out", out, "--junit", junit
    )
    assert done.returncode in (0, 1) and json.loads(done.stdout)["rig"]["dry_run"] is True
    assert all("DRY RUN" in file.read_text("utf-8") for file in (junit, out / "report.html"))
    properties = TdmsFile.read_metadata(out / "recording.tdms").properties
    assert "hil_dry_run" in properties and "hil_calibration" not in properties
    assert "which a dry run recorded" in hil.run(scenario, replay=out).notes[0]
    assert hil.run(scenario, out=out).rig is None


def test_a_real_recording_is_never_replaced_even_if_it_appears_meanwhile(rig, tmp_path):
    path, kept = tmp_path / "run/recording.tdms", []

    class RealRun(hil.Sink):
        def on_samples(self, samples, phase):
            if not kept:
                with write_recording(path, 2500) as record:
                    record(Calibration(2500, {}))
                    record(Block(0, samples.voltage, samples.current))
                kept.append(path.read_bytes())

    for sinks in ([RealRun()], []):
        with pytest.raises(hil.HilError, match="was recorded on a rig"):
            hil.run(bulb(), rig=rig(), dry_run=True, out=path.parent, sinks=sinks)
        assert [path.read_bytes()] == kept


@pytest.mark.parametrize(
    ("time_of_day", "off_at", "seed"), [("12:00", 2.76, 1), ("12:00", 2.9, 17100), ("02:00", 5, 1)]
)
def test_a_soft_start_a_cloud_or_the_night_is_no_failed_switch(time_of_day, off_at, seed, rig):
    roof = {"model": "solar_inverter", "watts": -1000}
    panels = bulb(2, off_at, appliances={"IB": roof}, time_of_day=time_of_day, seed=seed)
    assert hil.run(panels, rig=rig(), dry_run=True).error is None


@pytest.mark.parametrize(("model", "off_at"), [("ev_charger", 3.4), ("air_conditioner", 2.2)])
def test_a_load_that_climbs_or_fades_on_does_not_hide_its_weld(model, off_at, rig):
    scenario = bulb(1, off_at, appliances={"IB": model})
    assert hil.run(scenario, rig=rig(PLUG), dry_run=True).error is None
    assert "IB MAY BE STUCK ON" in hil.run(scenario, rig=rig(PLUG), dry_run=True, fail="welded:IB@2").error


def test_a_generators_true_watts_stay_negative_however_it_was_taught(rig):
    panels = bulb(1, 3, appliances={"IB": "solar_inverter"}, pipeline={})
    load = hil.run(bulb(pipeline={})).library
    result = hil.run(panels, rig=rig(), dry_run=True, library=load)
    assert result.error is None and result.true_usage.watts.min() < 0 == result.true_usage.watts.max()


def test_solar_panels_that_give_nothing_at_noon_are_still_found(rig):
    panels = bulb(appliances={"IB": "solar_inverter"})
    assert "did not change" in hil.run(panels, rig=rig(), dry_run=True, fail="stuck:IB").error


def test_a_slow_contact_never_opens_at_the_moment_that_it_closes():
    for seed in range(12):
        room = Mock(timelines={"IB": None}, seed=seed)
        bench = Bench(room, Mock(now=lambda: 0.0), Mock(since=lambda *_: math.inf))
        bench.move("IB", True, 3), bench.move("IB", False, 3)
        on, off = (call.args[0] for call in room.switch.call_args_list)
        assert on + 0.29 < off <= 3


@pytest.mark.parametrize(("bulb_off", "fail"), [(8, []), (8.3, []), (7.8, []), (4, ["overrun@8.5"])], ids=str)
@pytest.mark.parametrize("stuck", [False, True])
def test_a_weld_is_found_once_all_is_off_though_its_off_could_not_be_checked(rig, bulb_off, fail, stuck):
    scenario = bulb(1, bulb_off, duration=12, expect={})
    scenario["appliances"]["K"] = "kettle"
    scenario["steps"] += [{"at": 2, "turn_on": "K"}, {"at": 8, "turn_off": "K"}]
    path = rig(others={"K": {"line": "port0/line1"}})
    result = hil.run(scenario, rig=path, dry_run=True, fail=fail + ["stuck:K@5"] * stuck)
    assert re.search("K(, IB)? MAY BE STUCK ON", result.error) if stuck else result.error is None
    assert not any("Make sure" in note for note in result.notes)


def test_a_weld_is_found_among_the_offs_at_the_end(rig):
    scenario = bulb(1, duration=6)
    scenario["appliances"]["K"] = "kettle"
    scenario["steps"] += [{"at": 2, "turn_on": "K"}]
    path = rig(others={"K": {"line": "port0/line1"}})
    assert hil.run(scenario, rig=path, dry_run=True).verdict == "pass"
    assert "K, IB MAY BE STUCK ON" in hil.run(scenario, rig=path, dry_run=True, fail="stuck:K@4").error


def test_an_off_that_nothing_confirms_is_named(rig):
    scenario = bulb(2, duration=6, expect={}, unmetered=["oven"])
    scenario["appliances"] |= {"K": "led_lamp", "oven": {"model": "standby", "watts": 900, "running": True}}
    scenario["steps"] += [{"at": 4, "turn_on": "K"}]
    result = hil.run(scenario, rig=rig(others={"K": {"line": "port0/line1"}}), dry_run=True)
    assert "Make sure that K is off: the current could not confirm it." in result.notes
    assert not any("with every switch off" in note for note in result.notes)


def test_a_weld_is_found_where_a_low_voltage_leaves_a_quarter_of_the_models_watts(rig):
    scenario = bulb(1, duration=6, mains={"voltage": 120, "frequency": 60})
    scenario["appliances"] |= {"IB": "electric_shower", "K": "kettle"}
    scenario["steps"] += [{"at": 4, "turn_on": "K"}]
    path = rig(others={"K": {"line": "port0/line1"}})
    assert "K MAY BE STUCK ON" in hil.run(scenario, rig=path, dry_run=True, fail="stuck:K@5").error


def test_a_low_voltage_or_a_start_that_is_cut_short_is_no_wrong_switch(rig):
    scenario = bulb(2, 4, mains={"voltage": 120, "frequency": 60}, pipeline={}, expect={})
    scenario["appliances"]["AC"] = "air_conditioner"
    result = hil.run(scenario, rig=rig(others={"AC": {"line": "port0/line1", "max_on": 3}}), dry_run=True)
    assert not result.error and not any("check its switch" in note for note in result.notes)
