from dataclasses import astuple
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import hil
from hil.messages import Block, Gap
from hil.rig.settings import RigFile
from hil.scenario.derived import rehearsal_of
from hil.sim.faults.kinds import Drift, Timed
from hil.sources.rig.schedule import refuse_unplayable
from hil.sources.simulation import Simulation
from tests.signals import Listener

RATE = 2500
EVERY_KIND = [
    {"kind": "noise_burst", "at": 0.31, "lasts": 0.4, "amps": 1, "volts": 2},
    {"kind": "clipping", "at": 1.2, "lasts": 0.3, "amps": 4},
    {"kind": "offset_drift", "at": 0.2, "lasts": 1, "amps": 1},
    {"kind": "clock_error", "ppm": 3000},
    {"kind": "dropout", "at": 0.73, "lasts": 0.21},
    {"kind": "sag", "at": 1.5, "lasts": 0.2, "depth": 1},
    {"kind": "frequency_drift", "at": 0.5, "lasts": 1, "hertz": 1},
    {"kind": "contact_bounce"},
    {"kind": "lost_blocks", "share": 0.1},
    {"kind": "repeated_blocks", "share": 0.5},
    {"kind": "late_blocks", "by": 0.4, "share": 0.1},
    {"kind": "reordered_blocks", "at": 2},
]


def kettle(*faults, **changes):
    steps = [{"at": 1.004, "turn_on": "K"}, {"at": 2.004, "turn_off": "K"}]
    keys = {"appliances": {"K": "kettle"}, "steps": steps, "duration": 3.03, "sensor.rate": RATE}
    return hil.load("clipping", set=keys | {"faults": list(faults)} | changes)[0]


class Heard:
    """What reaches the monitor, with NaN in the gaps, and the truth."""

    def __init__(self, scenario, size=10_000):
        bus = Listener(Simulation.of(scenario, block_size=size))
        self.stream, self.watts = bus.samples, np.concatenate([usage.watts[:, 0] for usage in bus.usages])
        assert self.stream[0].start == 0 and self.stream[-1].stop == bus.length
        assert all(a.stop == b.start for a, b in pairwise(self.stream))
        self.truth, self.gaps = tuple(bus.edges), [each for each in self.stream if isinstance(each, Gap)]
        self.voltage, self.current = self.signals = np.full((2, bus.length), np.nan)
        for block in self.stream:
            if isinstance(block, Block):
                self.signals[:, block.start : block.stop] = block.voltage, block.current

    def hertz(self, start, stop):
        volts = self.voltage[during(start, stop)]
        before = np.flatnonzero((volts[:-1] < 0) & (volts[1:] >= 0))
        crossings = before + volts[before] / (volts[before] - volts[before + 1])
        return RATE / np.diff(crossings).mean()


def during(start, stop):
    return slice(round(start * RATE), round(stop * RATE))


@pytest.fixture(scope="module")
def clean():
    return Heard(kettle())


@settings(max_examples=8)
@given(size=st.integers(25, 4000), seed=st.integers(0, 99))
def test_block_size_never_changes_what_faults_do(size, seed):
    scenario = kettle(*EVERY_KIND, seed=seed)
    whole, pieces = Heard(scenario), Heard(scenario, size)
    np.testing.assert_allclose(pieces.signals, whole.signals, atol=1e-6)
    np.testing.assert_allclose(pieces.watts, whole.watts, atol=1e-6)
    assert pieces.gaps == whole.gaps != []


def test_a_noise_burst_has_its_strength_and_leaves_the_rest_alone(clean):
    added = Heard(kettle({"kind": "noise_burst", "at": 0.2, "lasts": 0.6, "amps": 2})).current - clean.current
    assert added[during(0.2, 0.8)].std() == pytest.approx(2, rel=0.06)
    assert not added[during(0, 0.2)].any() and not added[during(0.8, 4)].any()


def test_an_offset_grows_and_stays(clean):
    added = Heard(kettle({"kind": "offset_drift", "at": 1, "lasts": 1, "amps": -2})).current - clean.current
    assert added[[RATE, 3 * RATE // 2, 3 * RATE]] == pytest.approx([0, -1, -2], abs=0.01)


def test_a_sag_lowers_the_voltage_and_the_true_watts(clean):
    sagged = Heard(kettle({"kind": "sag", "at": 1.3, "lasts": 0.2, "depth": 0.2}))
    inside = during(1.3, 1.5)
    assert sagged.voltage[inside].std() / clean.voltage[inside].std() == pytest.approx(0.8, abs=0.002)
    assert sagged.watts[12:16] / clean.watts[12:16] == pytest.approx([1, 0.64, 0.64, 1], abs=0.002)


def test_the_frequency_drifts_evenly_and_stays(clean):
    drifted = Heard(kettle({"kind": "frequency_drift", "at": 1, "lasts": 1, "hertz": 2}))
    moved = [drifted.hertz(start, start + 1) - clean.hertz(start, start + 1) for start in range(3)]
    assert moved == pytest.approx([0, 1, 2], abs=0.04)


def test_by_a_fast_clock_the_mains_is_slow_and_the_truth_still_fits_the_samples(clean):
    fast = Heard(kettle({"kind": "clock_error", "ppm": 20_000}))
    assert fast.hertz(0, 3) == pytest.approx(clean.hertz(0, 3) / 1.02, abs=0.01)
    flowing = np.flatnonzero(abs(fast.current) > 0.5) / RATE
    assert flowing[[0, -1]] == pytest.approx([edge.earliest for edge in fast.truth], abs=0.002)


def test_a_bouncing_contact_chatters_after_each_true_edge_and_the_true_watts_follow(clean):
    bouncing = Heard(kettle({"kind": "contact_bounce", "bounces": 2, "settles": 0.08}))
    assert bouncing.truth == clean.truth
    changed = abs(bouncing.current - clean.current) > 0.5
    for edge in (during(1.01, 1.085), during(2.01, 2.085)):
        assert 0.2 < changed[edge].mean() < 0.8
        changed[edge] = False
    assert not changed.any()
    sensed = (bouncing.voltage * bouncing.current)[during(0, 3)].reshape(30, -1).mean(axis=1)
    assert bouncing.watts == pytest.approx(sensed, abs=3)


@pytest.mark.parametrize(
    ("fault", "lost"),
    [
        ({"kind": "repeated_blocks"}, []),
        ({"kind": "reordered_blocks"}, []),
        ({"kind": "late_blocks", "at": 1, "lasts": 0.1, "by": 0.2}, []),
        ({"kind": "late_blocks", "at": 1, "lasts": 0.1, "by": 0.3}, [(2500, 2750)]),
        ({"kind": "lost_blocks", "at": 1.05, "lasts": 0.1}, [(2500, 3000)]),
        ({"kind": "lost_blocks", "at": 2.9}, [(7250, 7575)]),
        ({"kind": "lost_blocks"}, [(0, 7575)]),
        ({"kind": "dropout", "at": 1.05, "lasts": 0.1}, [(2625, 2875)]),
    ],
)
def test_samples_arrive_unchanged_or_are_reported_lost(clean, fault, lost):
    heard, expected = Heard(kettle(fault)), clean.signals.copy()
    assert [(gap.start, gap.stop) for gap in heard.gaps] == lost
    for start, stop in lost:
        expected[:, start:stop] = np.nan
    np.testing.assert_array_equal(heard.signals, expected)


def test_a_gap_makes_no_event_and_no_energy():
    result = hil.run(kettle({"kind": "dropout", "at": 0.9, "lasts": 1.3}))
    assert (result.events, result.metrics["missed"], result.metrics["lost_samples"]) == ((), 2, 3250)
    assert result.energy[0].estimated_watt_hours == 0 < result.energy[0].true_watt_hours


@pytest.mark.parametrize("cause", [{"faults": [{"kind": "clipping", "amps": 5}]}, {"sensor.range": 5}])
def test_clipping_is_counted_and_noted(clean, cause):
    result = hil.run(kettle(**cause))
    assert result.metrics["clipped_samples"] == pytest.approx((abs(clean.current) >= 5).sum(), abs=3)
    assert "The current clipped" in result.notes[0]


def test_a_faulty_run_replays_to_the_same_result(tmp_path):
    scenario = kettle(*EVERY_KIND)
    played, replayed = hil.run(scenario, out=tmp_path), hil.run(scenario, replay=tmp_path)
    assert replayed.metrics == pytest.approx(played.metrics, abs=1e-4)
    assert list(map(astuple, replayed.gaps)) == list(map(astuple, played.gaps))


def test_a_rehearsal_is_free_of_faults():
    faulty, sound = (Heard(rehearsal_of(scenario, "K")) for scenario in (kettle(*EVERY_KIND), kettle()))
    np.testing.assert_array_equal(faulty.signals, sound.signals)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"kind": "sagg"}, "did you mean 'sag'"),
        ({"at": 1}, "'kind' is missing"),
        ({"kind": "sag", "dept": 0.1}, "did you mean 'depth'"),
        ({"kind": "dropout", "at": 4}, "the run is over at 3.03 s"),
        ({"kind": "contact_bounce", "appliance": "FAN"}, "unknown appliance 'FAN'"),
    ],
)
def test_a_mistaken_fault_is_refused(fault, message):
    with pytest.raises(hil.InputError, match=f"(?i){message}"):
        kettle(fault)


def test_a_smart_meter_and_a_rig_refuse_faults():
    with pytest.raises(hil.InputError, match="act on waveforms"):
        hil.load("household_week", set={"faults": [{"kind": "dropout"}]})
    channels = {"voltage": {"channel": "ai0", "scale": 100}, "current": {"channel": "ai1", "scale": 10}}
    rig = RigFile.model_validate({"daq": {"device": "Dev1", **channels}, "appliances": {"K": "simulated"}})
    with pytest.raises(hil.InputError, match="faults are simulated"):
        refuse_unplayable([kettle({"kind": "dropout"})], rig)


@pytest.mark.parametrize(
    "fault",
    [each for each in EVERY_KIND if each["kind"] not in ("clock_error", "contact_bounce")],
    ids=lambda each: each["kind"],
)
def test_a_block_asks_only_the_faults_that_it_meets(fault, monkeypatch):
    scenario, asked = kettle(*(fault | {"at": 0.15 * n, "lasts": 0.05} for n in range(20))), []
    for kind, name in ((Timed, "span"), (Drift, "grown")):
        real = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *given, real=real: asked.append(1) or real(*given))
    Heard(scenario, size=250)
    assert len(asked) < 100 + 20 * 31 * (fault["kind"] == "clipping")  # the sensor asks each for its limit
