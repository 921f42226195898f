import pytest

import hil
from hil.formats.bundled import bundled
from hil.rig.wiring import read_rig


@pytest.fixture
def initial(tmp_path):
    def write(scenario, **options):
        (path := tmp_path / "rig.yaml").write_text(hil.init_rig(scenario, **options), "ascii")
        return path

    return write


@pytest.mark.parametrize(
    "name", sorted(bundled("scenarios").keys() - {"household_week", "television_and_fridge"})
)
def test_the_rig_can_play_its_scenario(initial, name):
    rig = initial(name)
    faulty = bool(hil.load(name)[0].settings.faults)
    assert ("faults=[]" in rig.read_text()) == faulty
    hil.load(name, rig=rig, set={"faults": []})


@pytest.mark.parametrize("name", ["sixty_hertz", "overlap"])
def test_a_dry_run_passes_on_it_without_clipping(initial, name):
    result = hil.run(name, rig=initial(name), dry_run=True, traces=False)
    assert (result.verdict, result.rig.clipped_samples) == ("pass", 0)


def test_a_compressor_rests_or_is_simulated_as_is_what_no_switch_can_do(initial):
    models = {
        "cold": "fridge",
        "hasty": "fridge",
        "long": "fridge",
        "tea": "kettle",
        "roof": "solar_inverter",
    }
    models |= {"shower": "electric_shower", "hob": "induction_hob"}
    steps = [{"at": 1, "turn_on": name} for name in models]
    steps += [{"at": 9, "turn_off": name} for name in ("cold", "hasty", "tea", "shower")]
    steps += [{"at": 20, "turn_on": "hasty"}, {"at": 30, "turn_off": "hasty"}]
    steps += [{"at": 40, "set": "hob", "watts": 500}]
    wirings = read_rig(initial({"duration": 2000, "appliances": models, "steps": steps})).appliances
    real = {name: (each.max_on, each.min_off) for name, each in wirings.items() if each.line}
    assert real == {"cold": (15, 300), "tea": (15, 0)}


def test_names_stay_text(initial):
    names = ["on", "null", "1e3", "007", "a: b #c", 'say "\\n"', "x{y}", "Küche 🍳", "a, *b", "2024-01-01"]
    scenario = {
        "name": "x {0}",
        "duration": 5,
        "steps": [],
        "appliances": dict.fromkeys(names, "incandescent_bulb"),
    }
    assert list(read_rig(initial(scenario)).appliances) == names


def test_a_smart_meters_scenario_is_refused():
    with pytest.raises(hil.InputError, match="a rig samples waveforms"):
        hil.init_rig("household_week")
