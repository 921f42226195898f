import asyncio
import os
from dataclasses import replace
from itertools import pairwise
from unittest.mock import Mock

import aiomqtt
import numpy as np
import pytest
from hypothesis import given, strategies as st

from hil.errors import RigError
from hil.messages import LINES, Block, Gap, StreamInfo
from hil.mqtt.address import Broker
from hil.mqtt.connection import CAPACITY, MqttConnection, MqttMessage
from hil.mqtt.subscription import Subscription, sample_topics
from hil.nilm.power.cycles import CycleMeter
from hil.pipeline.wire import Encoder
from hil.pipeline.wire_json import encode_phases
from hil.sinks.mqtt import SamplePublisher
from tests.broker import MOSQUITTO, RunningBroker, free_port


def ramp(number):
    """Each sample is its own index."""
    index = np.arange(10.0 * number, 10 * number + 10)
    return Block(10 * number, index, -index)


def sent(encoder, blocks):
    return [payload for number in range(blocks) for payload in encoder.encode(ramp(number))]


async def received_lines(payloads):
    async def messages():
        for each in payloads:
            yield each if isinstance(each, MqttMessage) else MqttMessage("t/samples", each)

    subscription = await Subscription(messages(), "t").open()
    return subscription, [*zip(*[samples async for samples in subscription], strict=True)]


async def received(payloads):
    subscription, [stream] = await received_lines(payloads)
    return subscription, stream


def published(blocks, phases=LINES, rate=1000):
    """What a sender of several lines publishes. A line's current tells which it is."""
    messages = []
    source = SamplePublisher(Mock(publish=lambda *sent, **_: messages.append(MqttMessage(*sent))), "t")
    source.on_start(StreamInfo(rate, phases=phases))
    for number in range(blocks):
        for place, line in enumerate(phases):
            source.on_samples(replace(ramp(number), current=np.full(10, place)), line)
    source.end()
    return messages


def spans(stream, kind=Block | Gap):
    return [(each.start, each.stop) for each in stream if isinstance(each, kind)]


def joins_up(stream):
    return stream[0].start == 0 and all(a.stop == b.start for a, b in pairwise(stream))


def is_true(stream):
    blocks = [each for each in stream if isinstance(each, Block)]
    return all(np.array_equal(each.voltage, np.arange(each.start, each.stop)) for each in blocks)


def at(broker):
    return Broker(host=broker.host, port=broker.port)


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@given(st.lists(st.integers(0, 7)))
def test_messages_are_put_back_in_order_and_lost_ones_leave_gaps_and_never_wrong_samples(order):
    encoder = Encoder(1000)
    payloads = sent(encoder, 8)
    _, stream = asyncio.run(received([*(payloads[n] for n in order), encoder.end()]))
    in_time = {n for n in order if n >= order[0]}
    assert {each.start // 10 for each in stream if isinstance(each, Block)} == in_time
    assert joins_up(stream) and is_true(stream) and stream[-1].stop == 80


async def test_a_message_that_is_overtaken_by_more_than_a_quarter_second_is_a_gap():
    encoder = Encoder(100)
    payloads = sent(encoder, 8)
    subscription, stream = await received([*(payloads[n] for n in (0, 2, 3, 4, 1, 6, 7, 5)), encoder.end()])
    assert [(each.start, each.stop) for each in stream if isinstance(each, Gap)] == [(10, 20)]
    assert joins_up(stream) and is_true(stream) and subscription.stale == 1


async def test_a_restarted_sender_carries_on_after_a_gap_and_its_old_messages_are_dropped():
    old, new = sent(Encoder(1000), 3), Encoder(1000)
    first, second = sent(new, 2)
    subscription, stream = await received([*old[:2], first, old[2], second, new.end()])
    assert [type(each) for each in stream] == [Block, Block, Gap, Block, Block]
    assert joins_up(stream) and stream[2].cause == "the sender started again" and subscription.stale == 1


async def test_a_sender_that_changes_its_rate_is_an_error():
    with pytest.raises(RigError, match="1000 to 2000 Hz"):
        await received([*sent(Encoder(1000), 1), *sent(Encoder(2000), 1)])


async def test_malformed_and_retained_messages_are_counted_and_dropped():
    encoder = Encoder(1000)
    [good], retained = sent(encoder, 1), MqttMessage("t/samples", Encoder(50).end(), retained=True)
    subscription, stream = await received([retained, b"", good[:-1], good, encoder.end()])
    assert (subscription.rate, subscription.malformed, subscription.stale, len(stream)) == (1000, 2, 1, 1)


@given(st.sampled_from([LINES[:2], LINES]), st.sets(st.integers(2, 23)), st.sampled_from([10, 1000]))
def test_whatever_is_lost_on_one_line_is_the_same_gap_on_all(phases, lost, rate):
    messages, each = published(8, phases, rate), len(phases) + 1
    _, lines = asyncio.run(received_lines([m for n, m in enumerate(messages) if n not in lost]))
    whole = [10 * n for n in range(8) if lost.isdisjoint(range(each * n + 1, each * n + each))]
    assert len(lines) == len(phases)
    for place, stream in enumerate(lines):
        assert spans(stream) == spans(lines[0]) and [start for start, _ in spans(stream, Block)] == whole
        assert joins_up(stream) and is_true(stream) and stream[-1].stop == 80
        assert all((block.current == place).all() for block in stream if isinstance(block, Block))


async def test_a_silent_line_is_named_without_waiting_for_the_end():
    messages = [each for each in published(8, rate=10) if each.topic != "t/L3/samples"]
    subscription, lines = await received_lines(messages)
    assert (subscription.phases, spans(lines[0])) == (LINES, [(0, 20), (20, 40), (40, 60), (60, 80)])
    assert all(gap.cause == "lost on the way through the broker, on L3" for gap in lines[0])


async def test_a_receiver_that_joins_late_waits_to_be_told_the_lines_and_trusts_nothing_retained():
    stale = MqttMessage("t/phases", encode_phases(LINES[:2]), retained=True)
    wrong = MqttMessage("t/phases", b'{"version": 1, "phases": ["L1", "#"]}')
    subscription, lines = await received_lines([stale, wrong, *published(3)[2:]])
    assert (subscription.phases, subscription.stale, subscription.malformed) == (LINES, 1, 1)
    assert spans(lines[2], Block) == [(10, 20), (20, 30)]


async def test_a_restarted_sender_keeps_its_lines_in_step_and_may_not_change_them():
    _, lines = await received_lines([*published(2)[:6], *published(2)])
    assert spans(lines[0]) == spans(lines[2]) and len(spans(lines[2], Block)) == 3 and joins_up(lines[2])
    for phases in (LINES[:1], LINES[:2]):
        with pytest.raises(RigError, match=f"changed from 3 to {len(phases)}"):
            await received_lines([*published(2)[:6], *published(2, phases)])


async def test_a_broker_restart_loses_no_sample_unreported(broker):
    stream = []

    async def produce():
        source.on_samples(ramp(0), "L1")
        await until(lambda: stream)
        broker.stop()
        for number in range(1, CAPACITY + 50):
            source.on_samples(ramp(number), "L1")
        await asyncio.to_thread(broker.start)
        await until(lambda: sender.reconnections and receiver.reconnections)
        source.on_samples(ramp(CAPACITY + 50), "L1")
        source.end()

    async def collect():
        async for [each] in await Subscription(receiver, "t").open():
            stream.append(each)

    async with (
        MqttConnection(at(broker), sample_topics("t")) as receiver,
        MqttConnection(at(broker)) as sender,
    ):
        source = SamplePublisher(sender, "t")
        source.on_start(StreamInfo(1000))
        await asyncio.gather(produce(), collect())
    assert joins_up(stream) and is_true(stream) and stream[-1].stop == 10 * (CAPACITY + 51)
    assert any(isinstance(each, Gap) for each in stream) and sender.dropped_outgoing


async def test_a_message_at_qos_1_waits_until_the_broker_has_confirmed_it(broker):
    async with MqttConnection(at(broker), ["t"]) as connection, asyncio.timeout(20):
        broker.stop()  # which the connection has yet to notice
        connection.publish("t", "event", qos=1)
        await asyncio.to_thread(broker.start)
        assert ((await anext(connection)).payload, connection.dropped_outgoing) == (b"event", 0)


@pytest.mark.skipif(not MOSQUITTO or "HIL_TEST_AMQTT" in os.environ, reason="needs Mosquitto's size limit")
async def test_a_message_that_the_broker_hangs_up_on_holds_up_no_other(tmp_path):
    strict = RunningBroker(tmp_path, "allow_anonymous true\nmax_packet_size 200")
    try:
        async with MqttConnection(at(strict), ["t"]) as connection, asyncio.timeout(20):
            connection.publish("t", "long" * 100, qos=1)
            connection.publish("t", "short")
            assert ((await anext(connection)).payload, connection.dropped_outgoing) == (b"short", 1)
    finally:
        strict.stop()


async def test_the_last_messages_wait_as_long_as_a_slow_broker_takes_them(broker, monkeypatch):
    async def slowly(*message, publish=aiomqtt.Client.publish):
        await asyncio.sleep(0.03)
        await publish(*message)

    monkeypatch.setattr("hil.mqtt.connection.FLUSH_TIMEOUT", 0.5)
    monkeypatch.setattr(aiomqtt.Client, "publish", slowly)
    async with MqttConnection(at(broker)) as connection:
        for number in range(25):
            connection.publish("t", str(number), qos=1)
        assert await connection.flush() == 0


async def test_a_link_says_when_it_comes_and_goes_and_delivers_what_waits(broker):
    async with MqttConnection(at(broker), ["status", "t"]) as watcher, asyncio.timeout(20):
        async with MqttConnection(at(broker), [], "status") as connection:
            connection.publish("t", "last words")
        heard = [(await anext(watcher)).payload for _ in range(3)]
    assert heard == [b"online", b"last words", b"offline"]


async def test_a_reader_that_falls_behind_loses_the_oldest_messages_and_they_are_counted(broker, monkeypatch):
    monkeypatch.setattr("hil.mqtt.connection.CAPACITY", 3)
    async with MqttConnection(at(broker), ["t"]) as connection:
        for number in range(5):
            connection.publish("t", str(number))
            await asyncio.sleep(0.01)
        await until(lambda: connection.dropped_incoming + connection.dropped_outgoing == 2)
        assert [(await anext(connection)).payload for _ in range(3)][-1] == b"4"


async def test_a_broker_that_stays_away_is_an_error_and_leaves_no_task(broker):
    with pytest.raises(RigError, match="did not come back"):
        async with MqttConnection(at(broker), ["t"], timeout=0.1) as connection:
            broker.stop()
            await anext(connection)
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_a_broker_that_was_never_there_is_an_error_at_once():
    with pytest.raises(RigError, match="cannot be reached"):
        async with asyncio.timeout(10), MqttConnection(Broker(host="127.0.0.1", port=free_port())):
            pass


@pytest.mark.parametrize("limit", [9, 20])
def test_a_clipped_current_is_marked_again_and_so_keeps_its_watts(limit):
    wave = np.sqrt(2) * np.sin(np.arange(6000) * 2 * np.pi * 50.1 / 6000)
    whole, encoder = Block(0, 230 * wave, np.clip(9 * wave, -limit, limit)), Encoder(6000)
    payloads = [each for start in range(0, 6000, 60) for each in encoder.encode(whole.cut(start, start + 60))]
    subscription, stream = asyncio.run(received([*payloads, encoder.end()]))
    cycles = CycleMeter(6000).measure(Block.joined(stream))
    assert cycles.watts[1:] == pytest.approx(230 * 9, rel=0.01)
    assert subscription.clipped == pytest.approx(np.sum(abs(whole.current) == limit), rel=0.02)
