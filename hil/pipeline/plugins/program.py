"""A program in any language as a detector, and an identifier too: one packet in, lines up to `ok` out."""

import hashlib
import json
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from hil.errors import PluginError
from hil.messages import Block, Edge, Frame, Gap, Statistic
from hil.nilm.identify.library import Library
from hil.pipeline.plugins.validation import MOST_DECISIONS, Naming
from hil.pipeline.wire import LONGEST_ANSWER, Encoder
from hil.text import ending

_EXIT_TIMEOUT = 1.0  # which firmware that loops for ever costs in each rehearsal too
_STRAY = "; other text belongs on standard error"
DECLARATION = b"hil identifier"
"""A program that names appliances writes this line. Its file so holds it, and need not be started to tell."""


def class_running(path: Path, digest: str) -> type:
    """Return the plug-in class that relays to a program."""
    if hashlib.sha256(content := path.read_bytes()).hexdigest() != digest:
        raise PluginError(f"{path} has changed since the scenario was loaded")
    names = DECLARATION in content

    class ProgramDetector(_Lockstep):
        def __init__(self, rate: float, library: Library | None = None, /, **settings: object) -> None:
            super().__init__([str(path), *map(_argument, settings.items())], rate, names)
            for example in library.examples if library else ():
                if self._ask(self._encoder.example(example)):
                    raise PluginError("it answered an example with more than `ok`")

    class ProgramMonitor(ProgramDetector):
        identify = _Lockstep.answer

    return ProgramMonitor if names else ProgramDetector


def _argument(setting: tuple[str, object]) -> str:
    key, value = setting
    if isinstance(value, bool | list | tuple | dict | None):
        value = json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=str)
    return f"{key}={value}"


class _Lockstep:
    """A detector that relays to a program. It runs in a child, whose deadline and end the program shares."""

    def __init__(self, command: list[str], rate: float, names: bool) -> None:
        self._encoder, self._names, self._name = Encoder(rate), names, Path(command[0]).name
        self._encoder.stream = 0
        try:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            raise PluginError(f"{command[0]} cannot be started: {error.strerror}") from error
        assert self._process.stdin and self._process.stdout
        self._packets, self._lines = self._process.stdin, self._process.stdout

    def detect(self, frame: Frame) -> list[Edge | Statistic]:
        return [each for each in self.answer(frame) if not isinstance(each, Naming)]

    def answer(self, frame: Frame) -> list[Edge | Naming | Statistic]:
        samples = frame.samples
        if isinstance(samples, Gap):
            samples = replace(samples, cause="")  # on a pipe, nothing would tell its length
        if isinstance(samples, Block | Gap):
            return [edge for packet in self._encoder.encode(samples) for edge in self._ask(packet)]
        edges = self._ask(self._encoder.end())
        with suppress(OSError):
            self._packets.close()
        if status := self._exit_status():
            raise PluginError(f"the program ended with {ending(status)}")
        if status is None:  # firmware may loop for ever, without fault
            late = (
                f"still ran {_EXIT_TIMEOUT:g} s after the end and was killed, so its exit status is unknown"
            )
            print(f"{self._name} {late}.", file=sys.stderr)
        if rest := self._lines.readline(LONGEST_ANSWER).strip():
            raise PluginError(f"it wrote {_shown(rest)} after its last `ok`; write one `ok` for each packet")
        self._lines.close()
        return edges

    def _ask(self, packet: bytes) -> list[Edge | Naming | Statistic]:
        with suppress(OSError):  # it has ended, as its output will tell
            self._packets.write(packet)
            self._packets.flush()
        answers: list[Edge | Naming | Statistic] = []
        for _ in range(MOST_DECISIONS + 2):
            if not (line := self._lines.readline(LONGEST_ANSWER)):
                if (status := self._exit_status()) is None:
                    raise PluginError("the program closed its standard output early, and was killed")
                raise PluginError(f"the program ended early, with {ending(status)}")
            if (line := line.strip()) == b"ok":
                return answers
            if (line == DECLARATION or line.startswith(b"name ")) and not self._names:
                raise PluginError(
                    f"it wrote {_shown(line)}, but its file does not hold the text `hil identifier`, by "
                    "which hil knows a program that names appliances; in a script, a comment will do"
                )
            if line.startswith(b"statistic "):
                answers.append(_statistic(line))
            elif line != DECLARATION:
                answers.append(
                    parse_naming(line)
                    if line.startswith(b"name") and self._names
                    else parse_edge(line, _STRAY)
                )
        raise PluginError(f"it gave more than {MOST_DECISIONS} decisions in one answer")

    def _exit_status(self) -> int | None:
        """Return its exit status, or None if it runs on and so is killed, with all that it started."""
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(_EXIT_TIMEOUT)
        program = psutil.Process(self._process.pid)
        for each in (program, *program.children(recursive=True)):
            with suppress(psutil.Error):
                each.kill()
        self._process.wait()
        return None


def parse_edge(line: bytes, remedy: str = "") -> Edge:
    with suppress(ValueError):
        direction, time, watts = line.split()
        if direction in (b"on", b"off"):
            return Edge(float(time), "on" if direction == b"on" else "off", float(watts))
    raise PluginError(f"it wrote {_shown(line)}, not `on TIME WATTS`, `off TIME WATTS` or `ok`{remedy}")


def parse_naming(line: bytes) -> Naming:
    with suppress(ValueError):
        match line.split(maxsplit=5):
            case [b"name", edge, watts]:
                return Naming(int(edge), float(watts), (None, 1, 0.0))
            case [b"name", edge, watts, stage, confidence, appliance]:
                return Naming(int(edge), float(watts), (appliance.decode(), int(stage), float(confidence)))
    raise PluginError(
        f"it wrote {_shown(line)}, not `name EDGE WATTS STAGE CONFIDENCE APPLIANCE` in UTF-8, "
        "or `name EDGE WATTS` for an unknown one"
    )


def _statistic(line: bytes) -> Statistic:
    with suppress(ValueError):
        _, time, value, threshold, name = line.split(maxsplit=4)
        return Statistic(
            name.decode(), float(time), float(value), None if threshold == b"-" else float(threshold)
        )
    raise PluginError(f"it wrote {_shown(line)}, not `statistic TIME VALUE THRESHOLD NAME`")


def _shown(line: bytes) -> str:
    return repr(line.strip()[:60].decode(errors="replace"))
