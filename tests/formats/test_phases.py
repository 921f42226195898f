import numpy as np
import pytest
import soundfile
from scipy.io import savemat

import hil
from hil.errors import InputError

pytestmark = pytest.mark.usefixtures("flags")
RATE = 2000
T = np.arange(5 * RATE) / RATE
V = np.array([325.3 * np.sin(2 * np.pi * (50 * T - line / 3)) for line in range(3)])
LEGS = np.array([V[0], -V[0]]) * 120 / 230
NOISE = np.random.default_rng(0).normal(0, 0.002, V.shape)


def drawing(watts, on=1.5, off=3.5, voltages=V):
    """The currents of a resistor on each line."""
    return np.c_[watts] * voltages / voltages.var() * ((on < T) & (off > T))


def saved(folder, currents, voltages=V, name="r.npz"):
    channels = {f"V{n}": each for n, each in enumerate(voltages, 1)}
    channels |= {f"I{n}": each + NOISE[n - 1] for n, each in enumerate(currents, 1)}
    np.savez(folder / name, rate=RATE, **channels)
    return folder / name


def steps(path, **options):
    return [(e.appliance, e.phases, round(e.delta_watts, -1)) for e in hil.detect(path, **options).events]


def switching(watts, *phases, name=None):
    return [(name, phases, watts), (name, phases, -watts)]


@pytest.mark.parametrize(
    "header",
    [
        "V1,V2,V3,I1,I2,I3",
        "Ua,Ub,Uc,Ia,Ib,Ic",
        "VR,VY,VB,IR,IY,IB",
        "Voltage_0,Voltage_1,Voltage_2,Current_0,Current_1,Current_2",
        "V_a,V_b,V_c,I_a,I_b,I_c",
        "L1 (V),L2 (V),L3 (V),L1 (A),L2 (A),L3 (A)",
        "U L1-N [V],U L2-N [V],U L3-N [V],I L1 [A],I L2 [A],I L3 [A]",
        "Phase A Voltage,Phase B Voltage,Phase C Voltage,Phase A Current,Phase B Current,Phase C Current",
        "voltage_1_V,voltage_2_V,voltage_3_V,current_1_A,current_2_A,current_3_A",
    ],
)
def test_names_that_pair_up_are_found_in_any_order(tmp_path, header):
    order, columns = [4, 0, 5, 2, 3, 1], np.vstack([V, drawing([0, 1000, 0]) + NOISE])
    names = ",".join(np.array(header.split(","))[order])
    np.savetxt(
        tmp_path / "r.csv", np.c_[T, columns[order].T], "%.4f", ",", header=f"time,{names}", comments=""
    )
    assert steps(tmp_path / "r.csv") == switching(1000, "L2")


@pytest.mark.parametrize("voltages", [V, LEGS])
def test_a_neutral_numbered_0_is_no_line(tmp_path, voltages):
    currents = drawing([0, 1000, 0][: len(voltages)], voltages=voltages)
    with np.load(saved(tmp_path, currents, voltages)) as channels:
        np.savez(tmp_path / "n.npz", V0=NOISE[0], I0=NOISE[1], **channels)
    assert steps(tmp_path / "n.npz") == switching(1000, "L2")


@pytest.mark.parametrize(("other", "warnings"), [(V[1], 1), (V[0] / 2, 0), (NOISE[0], 0)])
def test_another_lines_voltage_that_is_not_read_is_said(tmp_path, other, warnings):
    np.savez(tmp_path / "r.npz", voltage=V[0], voltage_0=other, current=drawing([500] * 3)[0], rate=RATE)
    said = hil.detect(tmp_path / "r.npz").summary.warnings
    assert sum("'voltage_0' seems another line's" in each for each in said) == warnings


@pytest.mark.parametrize("voltages", ["VAB,VBC,VCA", "U12,U23,U31", "U L1-L2 [V],U L2-L3 [V],U L3-L1 [V]"])
def test_voltages_between_lines_are_refused_for_the_lines_currents(tmp_path, voltages):
    between = dict(zip(voltages.split(","), V - np.roll(V, -1, 0), strict=True))
    np.savez(tmp_path / "r.npz", rate=RATE, **between, **dict(zip("abc", drawing([500] * 3), strict=True)))
    with pytest.raises(InputError, match="lie between lines"):
        steps(tmp_path / "r.npz", voltage=voltages, current="a,b,c")


def test_one_line_of_our_own_recording_may_export(tmp_path):
    recording = hil.Recording(V, drawing([-500, 0, 0]) + NOISE, RATE, wired_rightly=True)
    assert [watts for *_, watts in steps(recording, current="current L1")] == [-500, 500]


def test_other_formats_have_three_phases_too(tmp_path):
    currents, whole = drawing([2000] * 3) + NOISE, switching(6000, "L1", "L2", "L3")
    fields = dict(zip(["u1", "u2", "u3", "i1", "i2", "i3"], [*V, *currents], strict=True))
    savemat(tmp_path / "r.mat", {"data": fields, "fs": RATE})
    soundfile.write(tmp_path / "r.wav", np.vstack([V, currents]).T, RATE, "FLOAT")
    assert steps(tmp_path / "r.mat") == steps(tmp_path / "r.wav", voltage="1,2,3", current="4,5,6") == whole


def test_naming_one_channel_reads_its_line_alone(tmp_path):
    assert steps(saved(tmp_path, drawing([500, 1000, 0])), current="I2") == switching(1000, "L1")


def test_one_leg_is_never_taken_for_both(tmp_path):
    channels = zip(["Current A", "Current B"], drawing([0, 900], voltages=LEGS) + NOISE[:2], strict=True)
    np.savez(tmp_path / "r.npz", rate=RATE, VoltageA=LEGS[0], **dict(channels))
    assert steps(tmp_path / "r.npz", current="Current A,-Current B") == switching(900, "L2")
    with pytest.raises(InputError, match="which channel is the current"):
        hil.detect(tmp_path / "r.npz")


def test_what_one_line_lacks_is_one_gap(tmp_path):
    currents = drawing([0, 1000, 0])
    currents[2, 5000:5200] = np.nan
    found = hil.detect(saved(tmp_path, currents))
    assert ([(gap.start, gap.stop) for gap in found.gaps], len(found.events)) == ([(5000, 5200)], 2)


@pytest.mark.parametrize(
    ("spoil", "cause", "remedy"),
    [
        (
            lambda v, i: (v, i * np.c_[[1, -1, 1]]),
            "on L2, .* --current 'I1,-I2,I3'",
            {"current": "I1,-I2,I3"},
        ),
        (
            lambda v, i: (v, i[[0, 2, 1]]),
            "on L2, .*'I2' seems paired with the wrong voltage.* with 'V3'",
            {"voltage": "V1,V2,V3", "current": "I1,I3,I2"},
        ),
        (lambda v, i: (v * np.c_[[1, 1, 0.01]], i), "on L3, 'V3' is 2.3 V rms", None),
        (lambda v, i: (v, i * np.c_[[1, 1, np.nan]]), "no samples that are numbers in 'I3'", None),
        (lambda v, i: (v, i[:2]), "which channel", None),
    ],
)
def test_a_fault_is_refused_with_its_line(tmp_path, spoil, cause, remedy):
    voltages, currents = spoil(V, drawing([1000] * 3))
    with pytest.raises(InputError, match=cause):
        hil.detect(saved(tmp_path, currents, voltages))
    assert not remedy or steps(tmp_path / "r.npz", **remedy) == switching(3000, "L1", "L2", "L3")


def test_three_currents_need_three_voltages(tmp_path):
    with pytest.raises(InputError, match="not 1 and 3"):
        hil.detect(saved(tmp_path, drawing([1000] * 3)), voltage="V1", current="I1,I2,I3")


def test_export_on_one_line_is_named_and_keeps_its_sign(tmp_path):
    path = saved(tmp_path, drawing([2000, 0, -500], -1, 9))
    with pytest.raises(InputError, match=r"on L3, .*-500 W.*--negative export"):
        hil.detect(path)
    summary = hil.detect(path, negative="export").summary
    assert summary.understood.endswith("1500 W on average (L1 2000 W, L2 0.0 W, L3 -500 W)")
    assert not summary.warnings
    [warning] = hil.detect(path, negative="export", voltage="V2,V1,V3", current="I1,I2,I3").summary.warnings
    assert "wrong voltage" in warning


@pytest.mark.parametrize("options", [{}, {"voltage": "V1", "current": "I1,-I2"}])
def test_a_240_volt_load_is_one_event_that_a_library_of_legs_or_of_their_sum_names(tmp_path, options):
    currents = drawing([1500, 1500], voltages=LEGS)
    path = saved(tmp_path, currents, LEGS)
    summed = saved(tmp_path, [currents[0] - currents[1]], LEGS[:1], "summed.npz")
    assert steps(path, **options) == switching(3000, "L1", "L2")
    for taught, phases in ((path, ("L1", "L2")), (summed, ("L1",))):
        library = taught.with_suffix(".json")
        hil.teach(library, {"dryer": taught})
        hil.teach(library, {"dryer": path}, **options)
        assert steps(path, library=library, **options) == switching(3000, *phases, name="dryer")
    with pytest.raises(InputError, match="on L2, the power of 'I2' is negative"):
        hil.detect(path, voltage="V1", current="I1,I2")


def test_an_appliance_is_taught_on_the_lines_that_switch_together(tmp_path):
    [taught] = hil.teach(tmp_path / "l.json", {"oven": saved(tmp_path, drawing([0, 1000, 1000]))})
    assert [example.phase for example in taught.examples] == ["L2", "L2", "L3", "L3"]
    two = saved(tmp_path, drawing([0, 1000, 0]) + drawing([100, 0, 0], 2, 4))
    with pytest.raises(InputError, match="L1 and L2 never switch together"):
        hil.teach(tmp_path / "l.json", {"oven": two})


def test_a_model_is_fitted_to_the_line_that_switched_or_to_both_legs(tmp_path):
    for path, watts, note in (
        (saved(tmp_path, drawing([0, 0, 800]) + drawing([60, 0, 0], -1, 9)), 800, "L3"),
        (saved(tmp_path, drawing([900, 900], voltages=LEGS), LEGS, "legs.npz"), 1800, "rated_voltage: 240"),
    ):
        fitted = hil.fit(path)
        assert fitted.stages[0].twin.watts == pytest.approx(watts, rel=0.02) and note in fitted.notes[0]
    with pytest.raises(InputError, match=r"L1, L2 and L3 switch.*--voltage"):
        hil.fit(saved(tmp_path, drawing([800] * 3)))


def test_a_measured_three_phase_file_is_read_whole_without_options(measured):
    found = hil.detect(measured / "formats/power-analyser/CFL_event1.txt")
    assert "122, 122, 122 V at 60.0 Hz" in found.summary.understood
    assert "(L1 18 W, L2 1.1 W" in found.summary.understood and not found.gaps


def test_a_current_numbered_0_is_not_passed_over(tmp_path):
    np.savez(tmp_path / "r.npz", V=V[0], I0=drawing([900] * 3)[0], I1=NOISE[1], rate=RATE)
    with pytest.raises(InputError, match="which channel is the current"):
        steps(tmp_path / "r.npz")
