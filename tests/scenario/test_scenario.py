from itertools import pairwise
from textwrap import dedent

import pytest
from hypothesis import given, settings, strategies as st

import hil
from hil.formats.bundled import bundled


def mistakes(path, text=None, **options):
    if text:
        path.write_text(dedent(text))
    with pytest.raises(hil.InputError) as refusal:
        hil.load(path, **options)
    return [line.removeprefix(str(path.parent))[1:] for line in str(refusal.value).splitlines()]


def test_every_mistake_is_reported_at_once_with_file_line_and_nearest_name(tmp_path):
    (tmp_path / "own.yaml").write_text(
        "rated_voltage: 220\ncircuits:\n  a: {kind: motor, wats: 3}\nstages: [{circuits: [a]}]\n"
    )
    text = """\
        duration: 20
        mains: {frequncy: 50}
        appliances:
          FAN: fann
          OWN: own.yaml
          MC: microwave
        steps:
          - {at: two, turn_off: FANN}
          - {at: 4, turn_on: MC, stages: [5, 6]}
          - {at: 40, turn_off: MC}
        expect:
          mised: {max: 0}
        """
    assert mistakes(tmp_path / "s.yaml", text) == [
        "s.yaml:2: mains: unknown key 'frequncy'; did you mean 'frequency'?",
        "s.yaml:4: appliances.FAN: unknown model 'fann'; did you mean 'fan'?",
        "own.yaml:3: circuits.a: unknown key 'wats'; did you mean 'watts'?",
        "s.yaml:8: steps.0.at: should be a number, not 'two'",
        "s.yaml:8: steps.0.turn_off: unknown appliance 'FANN'; did you mean 'FAN'?",
        "s.yaml:9: steps.1.stages: MC turns on with 1 later edge, not 2",
        "s.yaml:10: steps.2: comes too late: the run's duration is 20 s",
        "s.yaml:12: expect: unknown key 'mised'; did you mean 'missed'?",
    ]


def test_many_mistakes_of_one_kind_are_counted_and_hide_no_other(tmp_path):
    steps = "".join(f"- {{at: {at}, turn_{'off' if at % 2 else 'on'}: A}}\n" for at in range(10, 50))
    text = f"duration: 5\nappliances: {{A: fan}}\nsteps:\n{steps}expect: {{mised: {{max: 0}}}}\n"
    assert mistakes(tmp_path / "s.yaml", text)[3:] == [
        "s.yaml:7: steps.3: comes too late: the run's duration is 5 s",
        "s.yaml:8: steps.4: comes too late: the run's duration is 5 s (35 more like it)",
        "s.yaml:44: expect: unknown key 'mised'; did you mean 'missed'?",
    ]


def test_one_typo_makes_one_mistake(tmp_path):
    text = bundled("scenarios")["paper_run"].read_text().replace("turn_off: FAN", "turn_off: FANN", 1)
    assert len(mistakes(tmp_path / "s.yaml", text)) == 1


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([{"at": 1, "turn_off": "IB"}], "IB is already off"),
        ([{"at": 1, "turn_on": "IB"}, {"at": 1, "turn_off": "IB"}], "another step has IB"),
        ([{"at": 1, "random": {"until": 5}}, {"at": 2, "turn_on": "HD"}], "another step has HD until 5 s"),
        (
            [{"at": 1, "repeat": {"times": 4, "every": 1, "steps": [{"at": 0, "turn_on": "IB"}]}}],
            "already on",
        ),
        ([{"at": 1, "random": {"until": 5}}, {"at": 4.9, "turn_on": "IB"}], "has IB until 5 s"),
        ([{"at": 1, "turn_on": "IB", "turn_off": "HD"}], "exactly one"),
        ([{"at": 2, "turn_on": "IB", "stages": [0.5]}], "times, not delays"),
        ([{"at": 1, "random": {"until": 2_000_000}}], "at most 200,000 switchings"),
    ],
)
def test_steps_that_cannot_be_played_are_refused(scenario_file, steps, cause):
    [mistake] = mistakes(scenario_file(steps=steps))
    assert cause in mistake


@pytest.mark.parametrize("name", ["=1+1", "lamp\x1b[2J"])
def test_a_name_that_a_spreadsheet_or_terminal_would_obey_is_refused(scenario_file, name):
    [mistake] = mistakes(scenario_file(appliances={name: "fan"}, steps=[]))
    assert "should start with a letter or digit" in mistake


@pytest.mark.parametrize("text", ["a: [1\nb: 2\n", "steps: []\nsteps: []\n", "steps:\n\t- at: 1\n"])
def test_broken_yaml_is_refused_with_its_line(tmp_path, text):
    [mistake] = mistakes(tmp_path / "s.yaml", text)
    assert mistake.startswith("s.yaml:2: ")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_a_windows_editor_loads(tmp_path, encoding):
    path = tmp_path / "s.yaml"
    path.write_text("appliances:\n  Föhn: hair_dryer\nsteps:\nexpect:\n", encoding=encoding, newline="\r\n")
    [scenario] = hil.load(path)
    assert scenario.switchings == {"Föhn": ()}


def test_set_reaches_keys_that_the_file_has_and_lacks():
    changes = {"sensor.snr_db": 20, "steps.0.at": 2.5, "pipeline.identifier": "none"}
    [scenario] = hil.load("paper_run", seed=7, set=changes)
    settings = scenario.settings
    assert (settings.seed, settings.sensor.snr_db, settings.sensor.rate) == (7, 20, 6250)
    assert scenario.switchings["LED"][0].at == 2.5
    assert settings.pipeline.identifier.is_none


def test_a_mistake_in_set_is_not_blamed_on_the_file():
    with pytest.raises(
        hil.InputError, match=r"^`set\['sensor.snr'\]`: unknown key 'snr'; did you mean 'snr_db'\?$"
    ):
        hil.load("paper_run", set={"sensor.snr": 20})


def test_a_repeat_shifts_its_steps_and_their_stages(scenario_file):
    once = [{"at": 1, "turn_on": "MC", "stages": [2]}, {"at": 5, "turn_off": "MC"}]
    steps = [{"at": 10, "repeat": {"times": 2, "every": 20, "steps": once}}]
    [scenario] = hil.load(scenario_file(appliances={"MC": "microwave"}, steps=steps, duration=None))
    assert [(s.at, s.on, s.stages) for s in scenario.switchings["MC"]] == [
        (11, True, (12,)),
        (15, False, None),
        (31, True, (32,)),
        (35, False, None),
    ]
    assert scenario.duration == 38


@settings(max_examples=6)
@given(seed=st.integers(0, 2**40))
def test_random_steps_follow_the_seed_keep_their_pause_and_end_with_everything_off(seed):
    [first], [again], [other] = (hil.load("overlap", seed=n) for n in (seed, seed, seed + 1))
    assert first.switchings == again.switchings != other.switchings
    for own in first.switchings.values():
        assert [switching.on for switching in own] == [True, False] * (len(own) // 2)
    times = sorted(switching.at for own in first.switchings.values() for switching in own)
    assert 2 <= times[0] < times[-1] < 118
    assert all(later - earlier > 0.999 for earlier, later in pairwise(times))


def at_random(seed, until, **appliances):
    steps = [{"at": 1, "random": {"until": until}}]
    return hil.load({"sensor": {"rate": 1000}, "appliances": appliances, "steps": steps}, seed=seed)[0]


@pytest.mark.parametrize("seed", range(1, 5))
def test_a_random_step_goes_on_with_the_appliances_that_fit(seed):
    scenario = at_random(seed, 60, F="fridge_freezer", K="kettle", L="led_lamp")
    times = sorted(each.at for own in scenario.switchings.values() for each in own)
    assert 50 < times[-1] < 60
    assert all(later - earlier > 0.999 for earlier, later in pairwise(times))
    assert [each.on for each in at_random(seed, 3.5, L="led_lamp").switchings["L"]] == [True, False]


@pytest.mark.parametrize("others", [{}, {"L": "led_lamp"}])
def test_a_run_says_which_appliance_a_random_step_never_switches(others):
    result = hil.run(at_random(1, 5, F="fridge_freezer", **others), library=hil.Library())
    assert any(
        note.startswith("A `random` step of 4 s never switches F, which needs") for note in result.notes
    )


def test_a_random_step_with_only_running_appliances_is_refused():
    with pytest.raises(hil.InputError, match="has no appliance to switch"):
        at_random(1, 60, L={"model": "led_lamp", "running": True})


def test_a_step_for_an_appliance_under_an_empty_section_is_refused_with_its_line(tmp_path):
    (tmp_path / "empty.yaml").write_text("appliances:\nsteps:\n  - {at: 2, turn_on: K}\n")
    with pytest.raises(hil.InputError, match=r"empty.yaml:3: .*unknown appliance 'K'"):
        hil.load(tmp_path / "empty.yaml")


def test_a_model_file_is_read_again_once_it_has_changed(tmp_path):
    model = tmp_path / "own.yaml"
    for watts in (10, 20):
        circuits = f"circuits: {{a: {{kind: resistive, watts: {watts}}}}}"
        model.write_text(f"rated_voltage: 230\n{circuits}\nstages: [{{circuits: [a]}}]\n")
        [scenario] = hil.load({"appliances": {"own": str(model)}, "steps": []})
        assert scenario.models["own"].watts == watts


def test_a_step_may_start_where_a_drawn_one_ends():
    steps = [{"at": 0, "daily": {"until": 86400}}, {"at": 86400, "daily": {"until": 172800}}]
    days = hil.simulate({"sensor": {"period": 60}, "appliances": {"fridge": "fridge"}, "steps": steps})
    assert days.watts[:1440].any() and days.watts[1440:].any()


@pytest.mark.parametrize(
    ("daily", "cause"),
    [
        ({"use": {"tv": [{"between": ["19:00", "20:00"], "lasts": 600}]}}, "has no effect"),
        ({}, "no appliance"),
    ],
)
def test_a_daily_step_that_cannot_switch_what_it_names_is_refused(daily, cause):
    appliances = {"tv": {"model": "television", "running": True}}
    with pytest.raises(hil.InputError, match=cause):
        hil.load({"appliances": appliances, "steps": [{"at": 0, "daily": {"until": 60, **daily}}]})


def test_a_daily_step_that_switches_nothing_is_noted():
    result = hil.run({"appliances": {"K": "kettle"}, "steps": [{"at": 0, "daily": {"until": 5}}]})
    assert not result.truth and "nothing was switched" in result.notes[-1]


def test_a_folder_stands_for_its_scenarios_and_names_its_subfolders(scenario_file, command_line, tmp_path):
    for folder in ("suite/more", "suite/models"):
        (tmp_path / folder).mkdir(parents=True)
    for name in ("suite/own.yaml", "suite/models/fan.yaml"):
        (tmp_path / name).write_text(bundled("appliance_models")["fan"].read_text())
    for name in ("suite/a.yaml", "suite/more/b.yaml"):
        scenario_file(name)
    done = command_line("run", tmp_path / "suite")
    assert done.status == 0 and done.err.endswith(f"must be named: {tmp_path / 'suite/more'}\n")
    assert not command_line("run", tmp_path / "suite", tmp_path / "suite/more").err


@pytest.mark.parametrize(
    "key",
    [
        "sensor.noise_amps",
        "steps.0.at",
        "expect.event_f1.min",
        "appliances.HD.watts",
        "pipeline.detector.threshold",
    ],
)
def test_true_is_no_number(key):
    with pytest.raises(hil.InputError, match=f"{key}.*should be a number, not true"):
        hil.load("paper_run", set={key: True})


def test_false_may_stand_for_zero():
    [scenario] = hil.load("paper_run", set={"sensor.noise_amps": False})
    assert scenario.settings.sensor.noise_amps == 0
