"""A plug's own connection to the broker, on its own thread, so that a command waits for nothing else."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Sequence

import aiomqtt

from hil.errors import HilError, RigError
from hil.mqtt.address import Broker
from hil.mqtt.client import DEADLINE, new_client, new_identifier

RECONNECT_PAUSE = 0.1

Answer = Callable[[str], bool]
"""Whether a message's text is the one that is waited for."""


class PlugConnection:
    """A connection that ignores retained messages, which may be stale. `will` is the plug's last will."""

    def __init__(self, broker: Broker, topics: Sequence[str], will: tuple[str, str] | None) -> None:
        self._broker, self._topics, self._will = broker, topics, will
        self._name = f"the broker at {broker.host}" + (f":{broker.port}" if broker.port else "")
        self._identifier = new_identifier()
        self._thread = threading.Thread(target=self._run, name="plug", daemon=True)
        self._connected: tuple[aiomqtt.Client, asyncio.AbstractEventLoop] | None = None
        self._listeners: list[queue.SimpleQueue[str]] = []
        self._tried, self._closed = threading.Event(), threading.Event()
        self.loss: HilError | None = None
        """The first thing that went wrong. It stands even after reconnecting, which serves only off."""

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    def open(self) -> None:
        self._thread.start()
        if not self._tried.wait(3 * DEADLINE):
            raise RigError(f"{self._name} does not answer")
        if self.loss:
            raise self.loss

    def send(
        self, topic: str, payload: str, answer: Answer | None, seconds: float, qos: int = 0
    ) -> str | None:
        """Publish once, and return the answer's text, or None if it is late. No broker repeats QoS 0."""
        if (connected := self._connected) is None:
            raise RigError(f"{self._name} cannot be reached")
        client, loop = connected
        deadline = time.monotonic() + seconds
        heard: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._listeners.append(heard)
        sending = asyncio.run_coroutine_threadsafe(client.publish(topic, payload, qos, retain=False), loop)
        try:
            sending.result(seconds)
            while answer:
                text = heard.get(timeout=max(0, deadline - time.monotonic()))
                if answer(text):
                    return text
        except queue.Empty:
            return None
        except (TimeoutError, aiomqtt.MqttError) as error:
            raise RigError(f"{self._name} does not take commands") from error
        finally:
            sending.cancel()
            self._listeners.remove(heard)
        return ""

    def close(self) -> None:
        self._closed.set()
        if self._thread.is_alive():
            self._thread.join(DEADLINE)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            runner.run(self._until_closed())

    async def _until_closed(self) -> None:
        connecting = asyncio.create_task(self._stay_connected())
        while not self._closed.is_set() and not connecting.done():
            await asyncio.wait([connecting], timeout=0.05)
        connecting.cancel()
        await asyncio.wait([connecting])

    async def _stay_connected(self) -> None:
        while not self._closed.is_set():
            try:
                await self._listen()
            except HilError as error:
                self.loss = self.loss or error
            except Exception as error:  # whatever it was, off still needs a connection
                what = "was lost" if self._tried.is_set() else f"cannot be reached: {error}"
                self.loss = self.loss or RigError(f"{self._name} {what}")
            self._tried.set()
            await asyncio.sleep(RECONNECT_PAUSE)

    async def _listen(self) -> None:
        async with new_client(self._broker, identifier=self._identifier) as client:
            for topic in self._topics:
                await client.subscribe(topic)
            self._connected = client, asyncio.get_running_loop()
            self._tried.set()
            try:
                async for message in client.messages:
                    if not message.retain and any(map(message.topic.matches, self._topics)):
                        self._hear(message.topic.value, bytes(message.payload).decode(errors="replace"))
            finally:
                self._connected = None

    def _hear(self, topic: str, text: str) -> None:
        if (topic, text) == self._will:
            self.loss = self.loss or RigError("the plug went offline")
        for listener in tuple(self._listeners):
            listener.put(text)
