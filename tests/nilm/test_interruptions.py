"""Every bundled algorithm, on signals that end or lose samples anywhere."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from hil.messages import Block, Gap
from hil.nilm.homes.protocols import read_whole
from hil.pipeline import registry
from hil.pipeline.settings import PipelineSettings
from tests.nilm.baselines.test_dsm_ddl import home
from tests.nilm.identify import loads
from tests.signals import Bus, frames

RATE = 2500
FEWER = settings(max_examples=settings().max_examples // 2)
LOADS = (loads.lamp, loads.screen, loads.bulb, loads.motor, loads.kettle, loads.dimmer, loads.laptop)
DETECTORS, IDENTIFIERS, DISAGGREGATORS = (
    [name for name in registry.names(role) if name not in (registry.NONE, registry.TRUE_EDGES)]
    for role in ("detector", "identifier", "disaggregator")
)


def ramp(bus, start, stop):
    return bus.linear(900 * bus.ramp(start, start + 0.6) * bus.on(start, stop))


def interrupted(bus, end, holes=()):
    """The bus's samples up to the index `end`, with a gap for each (start, length) in `holes`."""
    whole, position = Block(0, bus.voltage, bus.current), 0
    for start, length in sorted(holes):
        if position <= start < end:
            if position < start:
                yield whole.cut(position, start)
            position = min(start + length, end)
            yield Gap(start, position, "dropout")
    if position < end:
        yield whole.cut(position, end)


def signed_events(blocks, triggered=False, **pipeline):
    """The chain's events, after asserting that they and its edges have watts of their own sign."""
    library = loads.taught(*LOADS, rate=RATE)
    found = list(frames(PipelineSettings(**pipeline), RATE, blocks, triggered, library))
    edges, events = ([each for frame in found for each in getattr(frame, key)] for key in ("edges", "events"))
    for each in edges + events:
        assert round(each.delta_watts if each.direction == "on" else -each.delta_watts, 1) > 0, each
    assert {(e.time, e.direction) for e in events} == {(e.time, e.direction) for e in edges}
    return events


@st.composite
def signals(draw):
    """Up to four loads, some on for only a few cycles. Cuts fall anywhere, and often beside an edge."""
    bus, edges = Bus(3, RATE, draw(st.sampled_from([50, 60])), seed=draw(st.integers(0, 99))), []
    for load in draw(st.lists(st.sampled_from([*LOADS, ramp]), min_size=1, max_size=4)):
        start = draw(st.integers(0, 2 * RATE))
        stop = start + draw(st.integers(1, RATE // 4) | st.integers(1, 3 * RATE))
        load(bus, start / RATE, stop / RATE)
        edges += [start, stop]
    length = len(bus.time)
    beside = st.tuples(st.sampled_from(edges), st.integers(-RATE // 10, RATE // 5)).map(sum)
    sample = beside.map(lambda index: min(max(index, 0), length)) | st.integers(0, length)
    holes = draw(st.lists(st.tuples(sample, st.integers(1, RATE // 5)), max_size=3))
    return list(interrupted(bus, draw(st.just(length) | sample), holes))


@pytest.mark.parametrize("chain", list(product(DETECTORS, IDENTIFIERS, DISAGGREGATORS)), ids="+".join)
@FEWER
@given(blocks=signals())
def test_no_chain_raises_or_contradicts_itself(chain, blocks):
    signed_events(blocks, **dict(zip(("detector", "identifier", "disaggregator"), chain, strict=True)))


@pytest.mark.parametrize("identifier", IDENTIFIERS)
@FEWER
@given(blocks=signals())
def test_no_triggered_clip_raises_or_contradicts_itself(identifier, blocks):
    signed_events(blocks, triggered=True, identifier=identifier)


@cache
def trained(method):
    return registry.find("method", method)(home(1), lambda share: None).model


@pytest.mark.parametrize("method", registry.names("method"))
@FEWER
@given(end=st.integers(0, 60), holes=st.lists(st.tuples(st.integers(0, 60), st.integers(1, 30)), max_size=3))
def test_a_meters_method_answers_every_reading(method, end, holes):
    lost = [row for start, length in holes for row in range(start, start + length)]
    mains = home(2).mains[np.setdiff1d(np.arange(end), lost).astype(int)]
    estimate = read_whole(trained(method).start(), mains)
    assert estimate.time.tolist() == mains.time.tolist() and np.isfinite(estimate.watts).all()


@pytest.mark.parametrize("ending", ["end", "gap"])
def test_a_stream_may_stop_in_any_cycle_after_a_second_step(ending):
    bus = Bus(2, RATE)
    bus.linear(100 * bus.on(0.5) + 300 * bus.on(1))
    for cut in range(RATE, int(1.1 * RATE), 20):
        blocks = interrupted(bus, cut) if ending == "end" else interrupted(bus, 2 * RATE, [(cut, 100)])
        times = [event.time for event in signed_events(blocks)]
        assert times == pytest.approx([0.5, 1], abs=0.02) or (cut < 1.04 * RATE and len(times) == 1)


@pytest.mark.parametrize("identifier", IDENTIFIERS)
@pytest.mark.parametrize("left", [-0.5, 0.02])
def test_a_step_that_does_not_last_keeps_the_detectors_watts(identifier, left):
    bus = Bus(2, RATE)
    bus.current[:] = 0
    bus.linear(100 + left * bus.on(1) + 300 * bus.on(1) * (1 - bus.ramp(1.1, 1.18)))
    first, *_ = signed_events(bus.blocks(), identifier=identifier, detector="cusum")
    assert first.delta_watts == pytest.approx(300, rel=0.05)


def test_cusum_gives_a_spike_that_has_passed_the_sign_of_its_direction():
    bus = Bus(2, RATE)
    bus.linear(100 + 500 * bus.on(1, 1.005) - 10 * bus.on(1))
    assert signed_events(bus.blocks(), detector="cusum")[0].direction == "on"


@pytest.mark.parametrize(("start", "found"), [(0.1, 1), (np.inf, 0)])
def test_a_triggered_clip_has_an_edge_only_if_power_is_drawn(start, found):
    bus = Bus(1, RATE)
    assert len(signed_events(bus.linear(60 * bus.on(start) - 0.5).blocks(), triggered=True)) == found
