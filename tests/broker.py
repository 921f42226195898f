"""A real broker on a free loopback port: Mosquitto where it is installed, else amqtt."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time

MOSQUITTO = shutil.which(
    "mosquitto", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/usr/local/sbin"])
)

_AMQTT = """
import asyncio, json, sys
from amqtt.broker import Broker

async def serve():
    await Broker(json.loads(sys.argv[1])).start()
    await asyncio.Event().wait()

asyncio.run(serve())
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class RunningBroker:
    """`extra` is more of Mosquitto's configuration. It can be stopped, and started again on the same port."""

    host = "127.0.0.1"

    def __init__(self, folder, extra="allow_anonymous true"):
        self.folder, self.port = folder, free_port()
        if MOSQUITTO and not os.environ.get("HIL_TEST_AMQTT"):
            config = folder / "mosquitto.conf"
            config.write_text(f"user root\nset_tcp_nodelay true\nlistener {self.port} {self.host}\n{extra}\n")
            self._command = [MOSQUITTO, "-c", str(config)]
        else:
            config = {
                "listeners": {"default": {"type": "tcp", "bind": f"{self.host}:{self.port}"}},
                "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
            }
            self._command = [sys.executable, "-c", _AMQTT, json.dumps(config)]
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        deadline = time.monotonic() + 30
        while self._process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex((self.host, self.port)) == 0:
                    return
            time.sleep(0.02)
        self.stop()
        raise RuntimeError("the broker did not start")

    def stop(self):
        self._process.kill()
        self._process.wait()
