import asyncio

import pytest

from hil.runtime import Channel, Inbox, channel


async def test_messages_and_the_end_arrive_in_order_at_every_reader():
    output = Channel(4)
    first, second = Inbox([output]), Inbox([output])
    for message in (1, None, 3):
        await output.send(message)
    await output.close()
    assert [message async for message in first] == [message async for message in second] == [1, None, 3]
    assert [message async for message in first] == []


async def test_a_full_channel_holds_its_sender_back_until_there_is_room():
    output = Channel(1)
    inbox = Inbox([output])
    await output.send("first")
    second = asyncio.create_task(output.send("second"))
    await asyncio.sleep(0)
    assert not second.done()
    assert await anext(inbox) == "first"
    await second
    assert await anext(inbox) == "second"


async def test_an_inbox_of_several_channels_ends_with_the_last():
    one, other = Channel(), Channel()
    inbox = Inbox([one, other])
    await one.close()
    await other.send("late")
    await other.close()
    assert [(message, inbox.origin) async for message in inbox] == [("late", other)]


async def test_a_lossy_inbox_drops_and_counts_but_keeps_the_end(monkeypatch):
    monkeypatch.setattr(channel, "LOSSY_CAPACITY", 3)
    output = Channel()
    inbox = Inbox([output], lossy=True)
    for message in range(5):
        await output.send(message)
    await output.close()
    assert ([message async for message in inbox], inbox.dropped) == ([0, 1, 2], 2)


def test_no_channel_is_unbounded():
    with pytest.raises(ValueError, match="at least one"):
        Channel(0)
