import asyncio
import gc
import os
import shutil
import socket
import ssl
import subprocess

import aiomqtt
import pytest

from hil.errors import RigError
from hil.mqtt.address import Broker
from hil.mqtt.connection import MqttConnection
from tests.broker import MOSQUITTO, RunningBroker

pytestmark = pytest.mark.skipif(
    bool(os.environ.get("HIL_TEST_AMQTT")) or not MOSQUITTO, reason="needs Mosquitto"
)


async def forward(reader, writer):
    while data := await reader.read(4096):
        writer.write(data)


async def test_the_will_of_a_dead_connection_does_not_follow_the_reconnection(broker):
    connections, tasks = [], []

    async def relay(client_reader, client_writer):
        broker_reader, broker_writer = await asyncio.open_connection(broker.host, broker.port)
        connections.append((client_writer, broker_writer))
        for ends in ((client_reader, broker_writer), (broker_reader, client_writer)):
            tasks.append(asyncio.create_task(forward(*ends)))

    async with (
        asyncio.timeout(20),
        await asyncio.start_server(relay, "127.0.0.1", 0) as proxy,
        MqttConnection(Broker(host=broker.host, port=broker.port), ["status"]) as watcher,
    ):
        try:
            async with MqttConnection(
                Broker(host="127.0.0.1", port=proxy.sockets[0].getsockname()[1]), [], "status"
            ):
                assert (await anext(watcher)).payload == b"online"
                [(to_client, to_broker)] = connections
                to_client.close()  # the broker does not notice
                heard = [(await anext(watcher)).payload]
                to_broker.get_extra_info("socket").shutdown(socket.SHUT_WR)  # as when its keep-alive ends
                heard.append((await anext(watcher)).payload)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            for pair in connections:
                for writer in pair:
                    writer.close()
    assert heard == [b"offline", b"online"]


async def test_messages_share_a_round_trip_and_keep_their_order(broker, monkeypatch):
    publish, waiting, most = aiomqtt.Client.publish, set(), []

    async def counted(client, topic, payload, *options):
        waiting.add(payload)
        most.append(len(waiting))
        await publish(client, topic, payload, *options)
        waiting.remove(payload)

    monkeypatch.setattr(aiomqtt.Client, "publish", counted)
    async with MqttConnection(Broker(host=broker.host, port=broker.port), ["t"]) as own, asyncio.timeout(20):
        for number in range(50):
            own.publish("t", str(number), qos=number % 2)
        assert [int((await anext(own)).payload) for _ in range(50)] == list(range(50))
    assert max(most) == 10


@pytest.mark.skipif(os.name == "nt", reason="its environment holds text")
async def test_a_password_need_not_be_utf_8(broker, monkeypatch):
    monkeypatch.setenv("HIL_MQTT_PASSWORD", os.fsdecode(b"caf\xe9"))
    async with MqttConnection(Broker(host=broker.host, port=broker.port, username="bench")) as connection:
        assert connection.connected


@pytest.fixture
def tls_broker(tmp_path, monkeypatch):
    """A broker for `localhost`, with certificates as in `man mosquitto-tls`, checked as by Python 3.13."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    for command in (
        f"req -new -x509 -extensions v3_ca {key} -keyout ca.key -out ca.crt -subj /CN=authority",
        f"req -new {key} -keyout server.key -out server.csr -subj /CN=localhost",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt",
    ):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    default_context = ssl.create_default_context

    def strict_context(**options):
        context = default_context(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict_context)
    files = f"certfile {tmp_path / 'server.crt'}\nkeyfile {tmp_path / 'server.key'}"
    running = RunningBroker(tmp_path, f"allow_anonymous true\n{files}")
    yield Broker(host="localhost", port=running.port, tls=True, ca_file=tmp_path / "ca.crt")
    running.stop()


async def test_a_ca_made_as_mosquittos_manual_says_is_accepted(tls_broker):
    async with MqttConnection(tls_broker, ["t"]) as connection, asyncio.timeout(20):
        connection.publish("t", "hello")
        assert (await anext(connection)).payload == b"hello"


@pytest.mark.parametrize(
    ("change", "cause"), [({"host": "127.0.0.1"}, "mismatch"), ({"ca_file": None}, "local issuer")]
)
async def test_another_host_name_or_an_unknown_ca_is_refused(tls_broker, change, cause):
    with pytest.raises(RigError, match=f"certificate verify failed.*{cause}"):
        async with MqttConnection(tls_broker.model_copy(update=change)):
            pass
    gc.collect()


async def test_the_end_of_another_run_does_not_leave_ours_offline(broker):
    address = Broker(host=broker.host, port=broker.port)
    async with asyncio.timeout(20), MqttConnection(address, ["status"]) as watcher:
        async with MqttConnection(address, [], "status"):
            async with MqttConnection(address, [], "status"):
                pass
            heard = [(await anext(watcher)).payload for _ in range(4)]
        heard.append((await anext(watcher)).payload)
    assert heard == [b"online", b"online", b"offline", b"online", b"offline"]
