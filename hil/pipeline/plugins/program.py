"""A program in any language as a detector, in lockstep: one packet in, lines up to `ok` out."""

import hashlib
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hil.errors import PluginError
from hil.messages import Block, Edge, Frame, Gap
from hil.pipeline.plugins.validation import MOST_DECISIONS
from hil.pipeline.wire import LONGEST_ANSWER, Encoder

_EXIT_TIMEOUT = 1.0


def detector_running(path: Path, digest: str) -> type:
    class ProgramDetector(_Lockstep):
        def __init__(self, rate: float, **settings: object) -> None:
            if hashlib.sha256(path.read_bytes()).hexdigest() != digest:
                raise PluginError(f"{path} has changed since the scenario was loaded")
            super().__init__([str(path), *(f"{key}={value}" for key, value in settings.items())], rate)

    return ProgramDetector


class _Lockstep:
    """A detector that relays to a program. It runs in a child, whose deadline and end the program shares."""

    def __init__(self, command: list[str], rate: float) -> None:
        self._encoder = Encoder(rate)
        self._encoder.stream = 0
        try:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            raise PluginError(f"{command[0]} cannot be started: {error.strerror}") from error
        assert self._process.stdin and self._process.stdout
        self._packets, self._lines = self._process.stdin, self._process.stdout

    def detect(self, frame: Frame) -> list[Edge]:
        samples = frame.samples
        if isinstance(samples, Gap):
            samples = replace(samples, cause="")  # on a pipe, nothing would tell its length
        if isinstance(samples, Block | Gap):
            return [edge for packet in self._encoder.encode(samples) for edge in self._ask(packet)]
        edges = self._ask(self._encoder.end())
        with suppress(OSError):
            self._packets.close()
        if status := self._exit_status():
            raise PluginError(f"the program ended with status {status}")
        if rest := self._lines.readline(LONGEST_ANSWER).strip():
            raise PluginError(f"it wrote {_shown(rest)} after its last `ok`; write one `ok` for each packet")
        self._lines.close()
        return edges

    def _ask(self, packet: bytes) -> list[Edge]:
        with suppress(OSError):  # it has ended, as its output will tell
            self._packets.write(packet)
            self._packets.flush()
        edges: list[Edge] = []
        while len(edges) <= MOST_DECISIONS:
            if not (line := self._lines.readline(LONGEST_ANSWER)):
                raise PluginError(f"the program ended early, with status {self._exit_status()}")
            if line.strip() == b"ok":
                break
            edges.append(_edge(line))
        return edges

    def _exit_status(self) -> int:
        """Return its exit status. Firmware that has answered the end may loop for ever, without fault."""
        try:
            return self._process.wait(_EXIT_TIMEOUT)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
            return 0


def _edge(line: bytes) -> Edge:
    with suppress(ValueError):
        direction, time, watts = line.split()
        if direction in (b"on", b"off"):
            return Edge(float(time), "on" if direction == b"on" else "off", float(watts))
    raise PluginError(
        f"it wrote {_shown(line)}, not `on TIME WATTS`, `off TIME WATTS` or `ok`; "
        "other text belongs on standard error"
    )


def _shown(line: bytes) -> str:
    return repr(line.strip()[:60].decode(errors="replace"))
