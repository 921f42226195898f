import asyncio

import pytest

from hil.errors import ActorError, InputError
from hil.runtime import Actor, VirtualClock, WallClock
from hil.runtime.channel import Channel
from hil.runtime.graph import Graph

WAITER = Actor("waiter", lambda: asyncio.Event().wait())


async def supervise(actors):
    graph = Graph()
    graph.actors += actors
    await graph.run()


async def numbers():
    for number in range(5):
        yield number


async def test_the_graph_closes_what_an_actor_wrote_and_lists_its_edges():
    graph, sums = Graph(), []
    source = graph.actor("numbers", numbers)
    squares = graph.map("squares", lambda number: number**2, source)
    graph.optional(graph.zip("sums", lambda one, others: sums.append(one + others[0]), source, [squares]))
    await graph.run()
    assert sums == [0, 2, 6, 12, 20]
    assert list(graph.edges()) == [("numbers", "squares"), ("numbers", "sums"), ("squares", "sums")]


async def test_an_unconnected_channel_is_refused_before_anything_runs():
    unread, unwritten = Graph(), Graph()
    unread.actor("numbers", numbers)
    unwritten.optional(unwritten.map("squares", abs, Channel()))
    with pytest.raises(ValueError, match="no actor reads an output of numbers"):
        await unread.run()
    with pytest.raises(ValueError, match="no actor writes an input of squares"):
        await unwritten.run()


def raising(error):
    async def run():
        raise error

    return Actor("culprit", run)


async def test_a_failure_stops_the_others_and_names_its_actor_and_cause():
    with pytest.raises(ActorError, match="culprit failed: KeyError: 'key'"):
        await supervise([WAITER, raising(KeyError("key"))])
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_bad_input_stays_the_users_mistake():
    with pytest.raises(InputError, match=r"^no voltage$"):
        await supervise([WAITER, raising(InputError("no voltage"))])


async def test_an_interrupted_run_leaves_no_task():
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(supervise([WAITER, WAITER]), 0.01)
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_only_the_wall_clock_waits():
    await asyncio.wait_for(VirtualClock().wait_until(3600), 60)
    clock = WallClock()
    await clock.wait_until(0.1)
    assert clock.now() > 0.08  # timers are coarse on Windows
