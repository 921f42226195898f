import csv
import re
from pathlib import Path

import numpy as np
import pytest

import hil
from hil.formats.labels import Label
from hil.messages import TrueEdge
from hil.nilm.identify.library import Library
from hil.nilm.identify.overlap import step
from hil.nilm.identify.parameters import PARAMETERS
from hil.nilm.identify.transitions import transitions
from hil.pipeline.settings import PipelineSettings
from hil.runs.labelled import learn_labelled
from tests.nilm.identify.loads import bulb, kettle, lamp, motor, screen
from tests.signals import Bus, cut_edges


def lesson(bus, *rows):
    labels = [
        Label(line, TrueEdge(time, time, direction, name, stage[0] if stage else None), None)
        for line, (time, direction, name, *stage) in enumerate(rows, 1)
    ]
    return learn_labelled(
        Path(), None, {"L1": list(cut_edges(bus.blocks(), bus.rate, PipelineSettings()))}, labels, (), 0.5
    )


def changes(taught, name):
    return [(example.before, example.after) for example in taught.examples if example.appliance == name]


def reasons(taught):
    return {label.line: reason for label, reason in taught.unused}


def test_late_labels_do_not_take_their_neighbours_edges():
    taught = lesson(kettle(bulb(Bus(4), 1.5), 2), (1.9, "on", "bulb"), (2.4, "on", "kettle"))
    watts = {example.appliance: example.watts for example in taught.examples}
    assert watts == pytest.approx({"bulb": 45, "kettle": 2000}, rel=0.03)


def test_a_misspelt_stop_does_not_make_the_next_start_a_stage():
    bus = kettle(kettle(Bus(9), 1.5, 3), 5, 7)
    taught = lesson(
        bus, (1.5, "on", "kettle"), (3, "off", "ketle"), (5, "on", "kettle"), (7, "off", "kettle")
    )
    assert changes(taught, "kettle") == [(0, 1), (0, 1), (1, 0)]


@pytest.mark.parametrize("watts", [40, 100])
def test_anothers_stop_without_a_start_does_not_part_two_stages(watts):
    bus = Bus(8)
    bus.linear(100 * bus.on(1.5, 6.5) + 300 * bus.on(4.5, 6.5) + watts * bus.on(-1, 3))
    taught = lesson(bus, (1.5, "on", "oven"), (3, "off", "lamp"), (4.5, "on", "oven"), (6.5, "off", "oven"))
    assert changes(taught, "oven") == [(0, 1), (1, 2), (2, 0)]


def test_anothers_stop_that_cannot_be_measured_does_not_part_two_stages(monkeypatch):
    monkeypatch.setattr("hil.runs.labelled.step", lambda cut: step(cut) if cut.edge.delta_watts > 0 else None)
    bus = Bus(8)
    bus.linear(100 * bus.on(1.5) + 300 * bus.on(4.5) + 40 * bus.on(-1, 3))
    taught = lesson(bus, (1.5, "on", "oven"), (3, "off", "lamp"), (4.5, "on", "oven"))
    assert changes(taught, "oven") == [(0, 1), (1, 2)]


def test_a_misspelt_stop_parts_two_starts_though_the_second_has_an_unlabelled_stage():
    bus = Bus(10)
    bus.linear(100 * (bus.on(1.5, 3) + bus.on(5, 8)) + 300 * bus.on(6, 8))
    taught = lesson(bus, (1.5, "on", "fan"), (3, "off", "fam"), (5, "on", "fan"), (8, "off", "fan"))
    assert changes(taught, "fan") == [(0, 1), (0, 1), (1, 2), (2, 0)]


def test_what_switches_between_two_stages_is_no_part_of_the_appliance():
    bus = Bus(8)
    kettle(bus.linear(100 * bus.on(1.5, 6.5) + 300 * bus.on(4.5, 6.5)), 3)
    taught = lesson(bus, (1.5, "on", "oven"), (3, "on", "kettle"), (4.5, "on", "oven"), (6.5, "off", "oven"))
    assert changes(taught, "oven") == [(0, 1), (1, 2), (2, 0)]
    implied = transitions(Library(taught.examples), PARAMETERS)
    [whole] = [each for each in implied if (each.appliance, each.before, each.after) == ("oven", 0, 2)][:1]
    assert whole.signature.steady[0] * whole.signature.volts == pytest.approx(400, rel=0.02)


@pytest.mark.parametrize(("start", "stop"), [(1.5, 5), (1.9, 5), (1.5, 5.3), (1.9, 5.3)])
def test_unlabelled_stages_join_the_start_that_they_complete(start, stop):
    taught = lesson(screen(Bus(7), 1.5, 5), (start, "on", "screen"), (stop, "off", "screen"))
    assert changes(taught, "screen") == [(0, 1), (1, 2), (2, 1), (1, 0)]
    assert (len(taught.adopted), taught.unlabelled) == (2, ())


def test_an_unlabelled_appliance_is_not_taken_for_a_stage():
    taught = lesson(motor(bulb(Bus(7), 1.5, 5), 2.5, 6), (1.5, "on", "bulb"), (5, "off", "bulb"))
    assert (changes(taught, "bulb"), len(taught.unlabelled)) == ([(0, 1), (1, 0)], 2)


def test_labelled_starts_find_their_own_stops():
    bus = bulb(motor(bulb(Bus(9), 1.5, 5), 2.5, 4), 7)
    taught = lesson(bus, (1.5, "on", "bulb"), (2.5, "on", "motor"), (7, "on", "bulb"))
    assert [(round(edge.time), name) for edge, name in taught.adopted] == [(4, "motor"), (5, "bulb")]
    assert changes(taught, "bulb") == [(0, 1), (1, 0), (0, 1)]


def test_stages_take_the_labels_numbers_in_any_order():
    bus = Bus(8)
    bus.linear(100 * bus.on(1.5, 4.5) + 50 * bus.on(3, 4.5) + 300 * bus.on(6))
    rows = (1.5, "on", "fan", 2), (3, "on", "fan", 1), (4.5, "off", "fan", 1), (6, "on", "fan", 3)
    assert changes(lesson(bus, *rows), "fan") == [(0, 2), (2, 1), (1, 0), (0, 3)]


def test_two_appliances_on_one_edge_teach_neither():
    taught = lesson(motor(bulb(Bus(4), 1.5), 1.5), (1.5, "on", "bulb"), (1.6, "on", "motor"))
    assert taught.examples == ()
    assert reasons(taught) == {1: "may share its edge with line 2", 2: "matches no edge within 0.5 s"}


def test_swapped_names_teach_nothing():
    bus = kettle(bulb(Bus(7), 1.5, 4), 2.5, 5.5)
    rows = (1.5, "on", "bulb"), (2.5, "on", "kettle"), (4, "off", "kettle"), (5.5, "off", "bulb")
    assert reasons(lesson(bus, *rows)) == dict.fromkeys([1, 2, 3, 4], "its stop does not undo its start")


def test_one_measured_mix_with_rough_labels_names_the_others(measured, tmp_path):
    mixes, rng = measured / "mixes", np.random.default_rng(0)
    header, *rows = csv.reader((mixes / "mix1.csv").read_text().splitlines())
    rough = [[str(float(time) + rng.uniform(-0.4, 0.4)), *rest] for time, *rest in rows]
    (tmp_path / "rough.csv").write_text("\n".join(map(",".join, [header, *rough])))
    hil.teach(tmp_path / "home.json", mixes / "mix1.npz", truth=tmp_path / "rough.csv")
    for name in ("mix2", "mix3"):
        found = hil.detect(mixes / f"{name}.npz", library=tmp_path / "home.json", truth=mixes / f"{name}.csv")
        assert found.score.metrics["label_accuracy"] >= 0.97


def test_the_manuals_example_learns_one_run_and_names_another(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/recordings.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    assert (names["taught"].unused, names["found"].score.metrics["stage_accuracy"]) == ((), 1)


@pytest.mark.parametrize("standing", [0, 400])
def test_a_generators_stop_is_not_learned_as_a_start(standing):
    bus = Bus(8)
    bus.linear(standing - 1000 * bus.ramp(-20, 5) * bus.on(0, 6))
    taught = lesson(bus, (0.1, "off", "roof"), (6, "on", "roof"))
    assert not taught.examples and reasons(taught)[2] == "seems to be a generator's stop"


def test_a_load_is_learned_under_export_and_a_generator_is_refused():
    roof, loaded = Bus(4), kettle(Bus(4).linear(-3000), 2)
    assert changes(lesson(loaded, (2, "on", "kettle")), "kettle") == [(0, 1)]
    roof.linear(-3000 * roof.on(0, 2))
    recordings = {"kettle": loaded, "roof": roof}
    with pytest.raises(hil.InputError, match=r"^[^\n]*roof seems to generate[^\n]*$"):
        hil.teach(
            None,
            {n: hil.Recording(b.voltage, b.current, b.rate) for n, b in recordings.items()},
            negative="export",
        )


def test_a_passing_cloud_is_no_part_of_a_load_under_solar_panels():
    bus = kettle(Bus(14), 2, 12)
    bus.linear(-4000 - 500 * bus.ramp(3.5, 11))
    taught = lesson(bus, (2, "on", "kettle"), (12, "off", "kettle"))
    [start] = [each for each in transitions(Library(taught.examples), PARAMETERS) if each.signature.inrush]
    assert (taught.examples[0].watts, start.entered.level[0] * 230) == pytest.approx((2000, 2000), rel=0.02)


def test_a_load_that_is_turned_down_on_a_steady_bus_keeps_its_course():
    bus = Bus(24)
    bus.linear(bus.on(2, 22) * (700 + 500 * bus.ramp(2, 7) - 500 * bus.ramp(12, 20)))
    taught = lesson(bus, (2, "on", "hob"), (22, "off", "hob"))
    assert taught.examples[0].watts == pytest.approx(1200, rel=0.05)


def test_a_load_that_takes_just_what_was_exported_is_no_generator():
    taught = lesson(kettle(Bus(6).linear(-2050), 2, 4), (2, "on", "kettle"), (4, "off", "kettle"))
    assert changes(taught, "kettle") == [(0, 1), (1, 0)]


def test_a_lamp_is_learned_though_a_computer_moves_by_more_than_it_draws():
    bus = lamp(Bus(12), 6, 10)
    bus.linear(120 + 12 * np.sin(2 * np.pi * 1.25 * bus.time + 2))
    assert changes(lesson(bus, (6, "on", "lamp"), (10, "off", "lamp")), "lamp") == [(0, 1), (1, 0)]


def test_a_last_stop_that_takes_far_more_than_was_added_teaches_nothing():
    bus = Bus(10)
    bus.linear(100 * bus.on(1.5, 8) + 200 * bus.on(3, 8)).linear(900 * bus.on(-1, 8), lag=40)
    taught = lesson(bus, (1.5, "on", "pump"), (3, "on", "pump"), (8, "off", "pump"))
    assert not taught.examples and set(reasons(taught).values()) == {"its stop does not undo its start"}


def test_a_fall_to_a_level_that_is_far_from_any_stage_is_a_new_one():
    bus = Bus(12)
    bus.linear(10 * bus.on(1.5, 10) + 2000 * bus.on(3, 8)).linear(600 * bus.on(3, 5.5), lag=40)
    rows = [(1.5, "on"), (3, "on"), (5.5, "off"), (8, "off"), (10, "off")]
    taught = lesson(bus, *((*row, "washer") for row in rows))
    assert [each.watts for each in taught.examples] == pytest.approx([10, 2610, 2010, 10, 0], rel=0.05)


def test_an_appliance_that_one_line_refuses_is_taught_on_none():
    cuts = {}
    for line, more in {"L1": 0, "L2": 4000}.items():
        bus = Bus(6)
        bus.linear(1000 * bus.on(2, 4) + more * bus.on(-1, 4))
        cuts[line] = list(cut_edges(bus.blocks(), bus.rate, PipelineSettings()))
    edges = (TrueEdge(time, time, way, "car", None, ("L1", "L2")) for time, way in ((2, "on"), (4, "off")))
    taught = learn_labelled(
        Path(), None, cuts, [Label(n, edge, None) for n, edge in enumerate(edges)], (), 0.5
    )
    assert not taught.examples and len(taught.unused) == 2


def test_a_load_that_rises_on_before_its_last_stop_is_taught():
    bus = Bus(30)
    bus.linear(1500 + 100 * bus.on(1.5, 28) + bus.on(3, 28) * (200 + 900 * bus.ramp(7, 25)))
    taught = lesson(bus, (1.5, "on", "pump"), (3, "on", "pump"), (28, "off", "pump"))
    assert changes(taught, "pump") == [(0, 1), (1, 2), (2, 0)]


def test_an_edge_whose_label_is_not_scored_is_not_called_unlabelled(tmp_path):
    steps = [
        {"at": at, way: name}
        for name, on in (("K", 2), ("F", 9))
        for at, way in ((on, "turn_on"), (on + 4, "turn_off"))
    ]
    house = {"appliances": {"K": "kettle", "F": "fan"}, "unmetered": ["F"], "steps": steps, "duration": 16}
    hil.simulate(house, out=tmp_path / "both.wav")
    [labels] = tmp_path.glob("*.csv")
    [result] = hil.teach(tmp_path / "library.json", tmp_path / "both.wav", truth=labels)
    assert {each.appliance for each in result.examples} == {"K"} and not result.unlabelled


def on_two_lines(first, second, rows, events=()):
    buses = {"L1": first, "L2": second}
    cuts = {line: list(cut_edges(bus.blocks(), bus.rate, PipelineSettings())) for line, bus in buses.items()}
    labels = [
        Label(n, TrueEdge(time, time, way, name, None, lines), None)
        for n, (time, way, name, lines) in enumerate(rows)
    ]
    return learn_labelled(Path(), None, cuts, labels, events, 0.5)


def test_matches_by_chance_are_judged_over_all_lines():
    second = Bus(12)
    second.linear(500 * (second.on(2, 3) + second.on(5, 6) + second.on(8, 9)))
    rows = [(1.5, "on", "bulb", ("L1",)), (4, "off", "bulb", ("L1",)), (10.5, "on", "bulb", ("L1",))]
    rows += [(at + n, way, "oven", ("L2",)) for at in (2, 5, 8) for n, way in enumerate(("on", "off"))]
    rows += [(at + n, way, "clock", ()) for at in (6.8, 9.7) for n, way in enumerate(("on", "off"))]
    assert changes(on_two_lines(bulb(Bus(12), 1.5, 4), second, sorted(rows)), "bulb") == [(0, 1), (1, 0)]


def test_a_well_labelled_line_does_not_vouch_for_anothers_matches_by_chance():
    second = Bus(12)
    second.linear(500 * (second.on(2, 3) + second.on(5, 6) + second.on(8, 9)))
    ways = list(enumerate(("on", "off")))
    rows = [(at + n, way, "oven", ("L2",)) for at in (2, 5, 8) for n, way in ways]
    rows += [(at + n, way, "iron", ("L1",)) for at in (1.5, 6.3, 9.3) for n, way in ways]
    taught = on_two_lines(bulb(Bus(12), 1.5, 4), second, sorted(rows))
    assert {each.appliance for each in taught.examples} == {"oven"}


def test_a_sags_answer_is_no_stop_between_two_stages_and_is_not_called_unlabelled():
    first = Bus(8)
    first.linear(100 * first.on(1.5, 6.5) + 300 * first.on(4.5, 6.5) + 30 * first.on(-1, 3))
    rows = [(at, way, "oven", ("L1",)) for at, way in ((1.5, "on"), (4.5, "on"), (6.5, "off"))]
    events = [hil.Event(at, way, None, None, 0.0, 0.0, at, at, phases=lines) for at, way, _, lines in rows]
    taught = on_two_lines(first, Bus(8), rows, events)
    assert (changes(taught, "oven"), taught.unlabelled) == ([(0, 1), (1, 2), (2, 0)], ())


@pytest.mark.parametrize("doubted", ["L1", "L2"])
def test_an_appliance_that_one_of_its_lines_doubts_is_learned_on_neither(doubted):
    sound, other = Bus(14), Bus(14)
    sound.linear(500 * sum(sound.on(at, at + 1) for at in (2, 5, 8, 11)))
    other.linear(500 * other.on(2, 3))
    ways = list(enumerate(("on", "off")))
    rows = [(at + n, way, "oven", ("L1", "L2")) for at in (2, 5, 8, 11) for n, way in ways]
    taught = on_two_lines(*((other, sound) if doubted == "L1" else (sound, other)), rows)
    assert not taught.examples
    assert reasons(taught)[0].startswith(f"on {doubted}, may match by chance")
